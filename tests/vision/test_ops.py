"""Boxes, deformable convolution, colours and grids, against torchvision."""

import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brazier as bz
from brazier import vision


@pytest.fixture(scope="module")
def tv(torchvision):
    if not torchvision.extension._has_ops():
        pytest.skip("this torchvision's native ops were built for another PyTorch")
    return torchvision


def random_boxes(rng, count):
    corners = rng.uniform(0, 100, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0, 30, (count, 2))]).astype(np.float32)


def test_nms_and_box_iou(device, rng, torch, tv):
    boxes, scores = random_boxes(rng, 80), rng.random(80, np.float32)
    ours, theirs = bz.tensor(boxes, device=device), torch.tensor(boxes)
    kept = vision.nms(ours, bz.tensor(scores, device=device), 0.2)
    assert (kept.device, kept.dtype) == (ours.device, bz.int64)
    assert kept.tolist() == tv.ops.nms(theirs, torch.tensor(scores), 0.2).tolist()
    assert_allclose(vision.box_iou(ours[:7], ours).numpy(), tv.ops.box_iou(theirs[:7], theirs), atol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 1500])
def test_nms_with_categories_a_threshold_and_a_cap(count, rng, torch, tv):
    arrays = random_boxes(rng, count), rng.random(count, np.float32), rng.integers(0, 3, count)
    boxes, scores, kinds = (bz.tensor(array, device="numpy") for array in arrays)
    by_kind = tv.ops.batched_nms(*map(torch.tensor, arrays), 0.4).tolist()
    assert vision.batched_nms(boxes, scores, kinds, 0.4).tolist() == by_kind
    kept = tv.ops.nms(*map(torch.tensor, arrays[:2]), 0.4).tolist()
    assert vision.nms(boxes, scores, 0.4, score_threshold=0.3).tolist() == [n for n in kept if arrays[1][n] >= 0.3]
    for cap in 0, 10, 500:
        assert vision.nms(boxes, scores, 0.4, max_output_boxes=cap).tolist() == kept[:cap]


def test_half_precision_areas_do_not_overflow():
    boxes = bz.tensor([[0, 0, 900, 900], [0, 0, 900, 450]], dtype=bz.float16, device="numpy")
    assert vision.box_iou(boxes, boxes).tolist() == [[1, 0.5], [0.5, 1]]


def check_deformable(device, rng, torch, tv, groups, fields, spread, **geometry):
    x, weight, bias = rng.normal(size=(2, 4, 6, 7)), rng.normal(size=(6, 4 // groups, 3, 2)), rng.normal(size=6)
    places = torch.conv2d(torch.tensor(x), torch.tensor(weight), groups=groups, **geometry).shape[2:]
    offset, mask = rng.normal(0, spread, (2, 12 * fields, *places)), rng.random((2, 6 * fields, *places))
    found = []
    for library, op, place in (bz, vision.deform_conv2d, device), (torch, tv.ops.deform_conv2d, "cpu"):
        inputs = [
            library.tensor(array, dtype=library.float32, device=place, requires_grad=True)
            for array in (x, offset, weight, bias, mask)
        ]
        result = op(*inputs[:4], mask=inputs[4], **geometry)
        result.square().sum().backward()
        found.append([result.detach().numpy(), *(each.grad.numpy() for each in inputs)])
    for ours, theirs in zip(*found, strict=True):
        assert_allclose(ours, theirs, atol=1e-5 * abs(theirs).max())


def test_deformable_convolution_and_its_gradients(device, rng, torch, tv):
    check_deformable(device, rng, torch, tv, 2, 2, 2.0, stride=(2, 1), padding=(1, 2), dilation=(1, 2))


@pytest.mark.parametrize(("groups", "fields", "spread"), [(1, 1, 0.0), (1, 4, 1.0), (2, 1, 9.0)])
def test_deformable_groups_and_offsets(groups, fields, spread, rng, torch, tv):
    check_deformable("numpy", rng, torch, tv, groups, fields, spread, padding=1)


def test_the_deformable_layer_without_offsets_is_a_convolution(tv):
    layer, theirs = vision.DeformConv2d(4, 6, 3, padding=1, groups=2, device="numpy"), tv.ops.DeformConv2d(4, 6, 3)
    assert list(layer.state_dict()) == list(theirs.state_dict())
    x = bz.randn(2, 4, 5, 5, device="numpy")
    plain = bz.nn.functional.conv2d(x, layer.weight, layer.bias, padding=1, groups=2)
    assert bz.allclose(layer(x, x.new_zeros(2, 18, 5, 5)), plain, atol=1e-5)


def test_colour_conversions(device, rng, torch, tv):
    rgb = rng.random((2, 3, 4, 5), np.float32)
    rgb[0, :, 0, :4] = [[0, 0.5, 1, 0], [0, 0.5, 1, 1], [0, 0.5, 0, 1]]  # Black, grey, and ties for the maximum.
    x = bz.tensor(rgb, device=device)
    hsv = np.apply_along_axis(lambda pixel: colorsys.rgb_to_hsv(*pixel), 1, rgb)
    assert_allclose(vision.rgb_to_hsv(x).numpy(), hsv, atol=1e-6)
    assert_allclose(vision.hsv_to_rgb(x.new_tensor(hsv)).numpy(), rgb, atol=2e-6)
    grey = tv.transforms.functional.rgb_to_grayscale(torch.tensor(rgb), 3)
    assert_allclose(vision.grayscale_to_rgb(vision.rgb_to_grayscale(x)).numpy(), grey, atol=1e-6)


def test_grey_and_black_have_finite_gradients():
    x = bz.tensor([[[0, 0.5]]] * 3, device="numpy", requires_grad=True)
    vision.rgb_to_hsv(x).sum().backward()
    assert x.grad.isfinite().all()


def test_make_grid(device, rng, torch, tv):
    images, options = rng.normal(size=(5, 1, 4, 3)).astype(np.float32), {"nrow": 3, "normalize": True, "pad_value": 0.5}
    grid = vision.make_grid(bz.tensor(images, device=device), **options)
    assert_allclose(grid.numpy(), tv.utils.make_grid(torch.tensor(images), **options), atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 3), (1, 4, 3), (1, 3, 4, 3), (3, 3, 4, 3), (9, 4, 2, 2)])
@pytest.mark.parametrize(
    "options", [{"padding": 0}, {"normalize": True, "scale_each": True}, {"normalize": True, "value_range": (-1, 1)}]
)
def test_make_grid_shapes_and_options(shape, options, rng, torch, tv):
    images = rng.normal(size=shape)
    grid = vision.make_grid(bz.tensor(images, device="numpy"), **options)
    assert_allclose(grid.numpy(), tv.utils.make_grid(torch.tensor(images), **options), atol=1e-6)


def test_a_list_of_images_is_a_batch():
    images = bz.randint(256, (3, 3, 2, 2), dtype=bz.uint8, device="numpy")
    assert_array_equal(vision.make_grid(list(images)).numpy(), vision.make_grid(images).numpy(), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: vision.nms(z(3, 5), z(3), 0.5), r"nms: the boxes are \(3, 5\)"),
        (lambda z: vision.batched_nms(z(3, 4), z(3), z(2), 0.5), r"batched_nms: .* \(3,\) and \(2,\)"),
        (lambda z: vision.box_iou(z(4), z(2, 4)), r"box_iou: the boxes are \(4,\)"),
        (lambda z: vision.deform_conv2d(z(1, 2, 5, 5), z(1, 18, 5, 5), z(2, 2, 3, 3)), r"offset_groups, 3, 3\)"),
        (lambda z: vision.deform_conv2d(z(1, 3, 5, 5), z(1, 18, 3, 3), z(2, 2, 3, 3)), "does not fit the input"),
        (lambda z: vision.rgb_to_hsv(z(8, 8, 3)), "rgb_to_hsv: .*movedim"),
        (lambda z: vision.rgb_to_hsv(z(3, 8, 8).byte()), "rgb_to_hsv: needs a floating-point"),
        (lambda z: vision.make_grid(z(2, 3, 4, 4), value_range=(0, 1)), "normalize=True"),
        (lambda z: vision.erode(z(4, 4), z(3, 3), anchor=(3, 0)), "erode: the anchor"),
        (lambda z: vision.dilate(z(4, 4), border="reflect", border_value=1), "dilate: only the border"),
        (lambda z: vision.filter2d(z(4, 4), z(3)), r"filter2d: the kernel is \(3,\)"),
        (lambda z: vision.filter2d(z(4, 4), z(3, 3), border="mirror"), "filter2d: the border must be"),
        (lambda z: vision.median_blur(z(4, 4), 2), "median_blur: .* odd"),
        (lambda z: vision.structuring_element("disc", 3), "structuring_element: the shape"),
        (lambda z: vision.connected_components(z(4, 4), 6), "connectivity must be 4 or 8"),
        (lambda z: vision.Transform2D.scale(0)(z(4, 4)), "flattens"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(lambda *shape: bz.zeros(shape, device="numpy"))
