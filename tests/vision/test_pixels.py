"""Morphology, filters, regions and warps, against OpenCV and SciPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brazier as bz
from brazier import vision

cv2 = pytest.importorskip("cv2", reason="OpenCV, the oracle of these tests, is not installed")
ndimage = pytest.importorskip("scipy.ndimage", reason="SciPy is not installed")

BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
    "replicate": cv2.BORDER_REPLICATE,
}
KERNEL = np.array([[1, 0, 0, 1], [1, 1, 0, 0], [0, 1, 1, 1]], np.uint8)


def host(array):
    return bz.tensor(array, device="numpy")


@pytest.fixture
def image(rng):
    return rng.integers(0, 256, (9, 12), np.uint8)


def test_structuring_elements():
    shapes = {"rectangle": cv2.MORPH_RECT, "cross": cv2.MORPH_CROSS, "ellipse": cv2.MORPH_ELLIPSE}
    for (name, code), height, width in itertools.product(shapes.items(), range(1, 12), range(1, 12)):
        element = vision.structuring_element(name, (height, width), device="numpy")
        assert_array_equal(
            element.numpy(), cv2.getStructuringElement(code, (width, height)), f"{name} {height} {width}"
        )
    cross = vision.structuring_element("cross", (3, 4), (0, 1), device="numpy")
    assert_array_equal(cross.numpy(), cv2.getStructuringElement(cv2.MORPH_CROSS, (4, 3), (1, 0)))


def test_morphology(device, image):
    x = bz.tensor(image, device=device)
    assert_array_equal(vision.erode(x, KERNEL).numpy(), cv2.erode(image, KERNEL), strict=True)
    assert_array_equal(vision.dilate(x > 220).numpy(), cv2.dilate(image, None) > 220, strict=True)


@pytest.mark.parametrize("name", ["erode", "dilate"])
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_morphology_anchors_iterations_and_borders(name, border, dtype, image):
    image, value = image.astype(dtype), 100 if border == "constant" else None
    ours = getattr(vision, name)(host(image), host(KERNEL), (2, 1), 2, border, value)
    theirs = getattr(cv2, name)(image, KERNEL, anchor=(1, 2), iterations=2, borderType=BORDERS[border], borderValue=100)
    assert_array_equal(ours.numpy(), theirs, strict=True)


def test_filters(device, image, rng):
    x, kernel = bz.tensor(image, device=device), rng.normal(size=(3, 4)).astype(np.float32)
    assert_allclose(vision.filter2d(x.float(), kernel).numpy(), cv2.filter2D(image, cv2.CV_32F, kernel), atol=1e-3)
    assert_array_equal(vision.box_blur(x, (3, 5)).numpy(), cv2.blur(image, (5, 3)), strict=True)
    assert_array_equal(vision.median_blur(x, 3).numpy(), cv2.medianBlur(image, 3), strict=True)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("size", [(9, 12), (2, 2)])
def test_filtered_bytes_round_and_saturate(border, size, rng):
    images, kernel = rng.integers(0, 256, (*size, 3), np.uint8), rng.normal(0.05, 0.3, (5, 4))
    ours = vision.filter2d(host(images).movedim(-1, 0), kernel, (4, 0), border).movedim(0, -1)
    assert_array_equal(ours.numpy(), cv2.filter2D(images, -1, kernel, anchor=(0, 4), borderType=BORDERS[border]))


def test_a_circular_border(rng):
    image, kernel = rng.random((5, 6)), rng.random((3, 5))
    ours = vision.filter2d(host(image), kernel, border="circular")
    assert_allclose(ours.numpy(), ndimage.correlate(image, kernel, mode="wrap"))


@pytest.mark.parametrize(
    "op",
    [
        lambda x, kernel: vision.filter2d(x, kernel),
        lambda x, kernel: vision.erode(x, KERNEL) + vision.median_blur(x, 3) * kernel.sum(),
        lambda x, kernel: vision.Transform2D.rotation(20)(x) * kernel.sum(),
    ],
)
def test_gradients(op, rng):
    assert bz.autograd.gradcheck(op, [host(rng.random(shape)).requires_grad_() for shape in ((4, 4), (2, 3))])


@pytest.mark.parametrize("connectivity", [4, 8])
def test_connected_components(device, connectivity, rng):
    masks = rng.random((3, 14, 17)) < np.array([0.4, 0.15, 0])[:, None, None]
    x = bz.tensor(masks, device=device)
    labels, stats = vision.connected_components_with_stats(x, connectivity)
    assert labels.device == stats.area.device == x.device
    assert_array_equal(vision.connected_components(x, connectivity).numpy(), labels.numpy())
    for mask, ours, regions, area, boxes in zip(masks, labels.numpy(), *(each.numpy() for each in stats), strict=True):
        count, theirs, table, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=connectivity)
        renamed = np.zeros(count, int)  # OpenCV numbers regions in another order.
        renamed[theirs] = ours
        assert regions == count - 1 == ours.max()
        assert_array_equal(renamed[theirs], ours)
        assert_array_equal(area[renamed], table[:, 4])
        assert_array_equal(boxes[renamed], np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]]))
        assert not area[count:].any()


def test_a_full_mask_has_no_background():
    _, stats = vision.connected_components_with_stats(host(np.ones((2, 3))))
    assert [each.tolist() for each in stats] == [1, [0, 6], [[0, 0, 0, 0], [0, 0, 3, 2]]]


def test_warps(device, rng):
    image, make = rng.random((9, 12), np.float32), vision.Transform2D
    warp = make.translation(1, -2) @ make.rotation(25) @ make.scale(1.2, 0.8, (1, 1)) @ make.shear(0.2, -0.1)
    # SciPy maps a (row, column) of the result to one of the source, from the first pixel's centre.
    back = (make.translation(5.5, 4) @ warp.inverse() @ make.translation(-4.5, -3)).matrix
    expected = ndimage.affine_transform(image, back[::-1, 1::-1], back[::-1, 2], (7, 10), order=1, mode="grid-constant")
    assert_allclose(warp(bz.tensor(image, device=device), (7, 10)).numpy(), expected, atol=1e-5)


def test_the_directions_of_warps(image):
    make = vision.Transform2D
    turn = make.rotation(30, (2, 3)) @ make.scale(1.5, center=(2, 3))
    assert_allclose(turn.matrix, cv2.getRotationMatrix2D((2, 3), 30, 1.5))
    assert_array_equal(make.rotation(90)(host(image), (12, 9)).numpy(), np.rot90(image), strict=True)
    assert_array_equal(make.translation(2, 1)(host(image)).numpy()[1:, 2:], image[:-1, :-2])
