"""The style loss, against its formula."""

import numpy as np
import pytest

import brazier as bz


def features(images):
    return {"pixels": images, "edges": images[:, :2, 1:] - images[:, :2, :-1]}


def layer_losses(ours, theirs):
    a, b = (np.einsum("nchw,ndhw->ncd", x, x) / x[0].size for x in (ours, theirs))
    return ((a - b) ** 2).sum((1, 2)) / 4


def test_weighted_layers_of_images_that_differ_in_size(device, rng):
    images, style = rng.standard_normal((2, 3, 4, 5)), rng.standard_normal((1, 3, 6, 2))
    pixels, edges = map(layer_losses, features(images).values(), features(style).values())
    loss = bz.vision.GramMatrixLoss(features, [2.0, 0.5], "none")
    found = loss(bz.tensor(images, device=device), bz.tensor(style, device=device))
    np.testing.assert_allclose(found.numpy(), 2 * pixels + edges / 2)


def test_descent_moves_an_image_towards_the_style():
    loss = bz.vision.GramMatrixLoss(bz.nn.Conv2d(3, 4, 2, device="numpy").requires_grad_(False))
    image, style = bz.randn(2, 1, 3, 5, 5, device="numpy")
    before, slope = bz.value_and_grad(loss)(image, style)
    assert loss(image - slope, style) < before
    assert loss(style, style).item() == 0


def test_each_layer_needs_a_weight():
    images = bz.ones(1, 3, 2, 2, device="numpy")
    with pytest.raises(bz.ShapeError, match="have one weight"):
        bz.vision.GramMatrixLoss(features, [1.0])(images, images)
