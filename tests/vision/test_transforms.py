"""Transforms of Pillow's images and of tensors, against torchvision."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brazier as bz
from brazier.vision import transforms as T

Image = pytest.importorskip("PIL.Image", reason="Pillow, from the `vision` extra, is not installed")

#: Ranges hold one value each, so that both libraries make the same choice.
FIXED = {
    "shorter side": lambda t: t.Resize(11),
    "max_size": lambda t: t.Resize(30, max_size=33),
    "bicubic": lambda t: t.Resize((9, 40), t.InterpolationMode.BICUBIC),
    "nearest": lambda t: t.Resize((9, 40), Image.NEAREST),
    "center": lambda t: t.CenterCrop((10, 12)),
    "center of a small image": lambda t: t.CenterCrop((20, 8)),
    "filled": lambda t: t.RandomCrop((23, 27), (1, 2, 3, 4), fill=1),
    "reflected": lambda t: t.RandomCrop((21, 25), (1, 2), padding_mode="reflect"),
    "symmetric": lambda t: t.RandomCrop((21, 27), 2, padding_mode="symmetric"),
    "edge": lambda t: t.RandomCrop((21, 27), 2, padding_mode="edge"),
    "no crop fits": lambda t: t.RandomResizedCrop(8, scale=(2, 2), ratio=(0.5, 0.7)),
    "flips": lambda t: t.Compose([t.RandomHorizontalFlip(1), t.RandomVerticalFlip(1), t.RandomVerticalFlip(0)]),
    "turn": lambda t: t.RandomRotation((33, 33), center=(4, 6), fill=1),
    "expand": lambda t: t.RandomRotation((-50, -50), t.InterpolationMode.BILINEAR, expand=True),
    "affine": lambda t: t.RandomAffine((21, 21), None, (0.8, 0.8), (9, 9, -5, -5), Image.BILINEAR, 1, (7, 5)),
    "shear": lambda t: t.RandomAffine(0, shear=(13, 13)),
    "brightness": lambda t: t.ColorJitter(brightness=(1.3, 1.3)),
    "contrast": lambda t: t.ColorJitter(contrast=(0.6, 0.6)),
    "saturation": lambda t: t.ColorJitter(saturation=(1.7, 1.7)),
    "hue": lambda t: t.ColorJitter(hue=(-0.2, -0.2)),
    "grey": lambda t: t.Grayscale(),
}


@pytest.fixture(scope="module")
def theirs(torchvision):
    return torchvision.transforms


@pytest.fixture
def picture(rng):
    return Image.fromarray(rng.integers(0, 256, (17, 23, 3), np.uint8))


def augmentation():
    return T.Compose(
        [
            T.RandomResizedCrop(12),
            T.RandomCrop(12, 2),
            T.RandomHorizontalFlip(),
            T.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), 5),
            T.ColorJitter(0.2, 0.2, 0.2, 0.1),
            T.BoxBlur(3, 5),
            T.MedianBlur(),
        ]
    )


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("case", FIXED)
def test_pictures(case, mode, picture, theirs):
    ours, expected = (FIXED[case](library)(picture.convert(mode)) for library in (T, theirs))
    assert ours.mode == expected.mode
    assert_array_equal(ours, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("shape", [(2, 3, 17, 23), (1, 17, 23)])
@pytest.mark.parametrize("case", FIXED)
def test_tensors(case, shape, dtype, rng, torch, theirs):
    pixels = (rng.random(shape) * (256 if dtype is np.uint8 else 1)).astype(dtype)
    ours = FIXED[case](T)(bz.tensor(pixels, device="numpy")).numpy()
    # A byte may round the other way.
    assert_allclose(
        ours, FIXED[case](theirs)(torch.tensor(pixels)).numpy(), 0, 1 if dtype is np.uint8 else 2e-5, strict=True
    )


def test_a_chain_on_each_device(device, rng, torch, theirs):
    def chain(t):
        steps = [FIXED[case](t) for case in ("reflected", "flips", "affine", "contrast", "hue", "shorter side")]
        return t.Compose([*steps, t.Normalize((0.5, 0.4, 0.3), (0.5, 1, 2)), t.Lambda(lambda x: -x)])

    pixels = rng.random((3, 17, 23), np.float32)
    ours = chain(T)(bz.tensor(pixels, device=device))
    assert ours.device == bz.device(device)
    assert_allclose(ours.numpy(), chain(theirs)(torch.tensor(pixels)), atol=1e-4)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I", "F"])
def test_conversions(mode, picture, theirs):
    picture = picture.convert(mode)
    ours, expected = T.ToTensor()(picture), theirs.ToTensor()(picture)
    assert_array_equal(ours.numpy(), expected.numpy(), strict=True)
    back, expected = T.ToPILImage()(ours), theirs.ToPILImage()(expected if mode != "F" else expected.clamp(0, 1))
    assert back.mode == expected.mode
    assert_array_equal(back, expected)


def test_arrays_have_their_channels_last(picture):
    assert bz.equal(T.ToTensor()(np.asarray(picture)), T.ToTensor()(picture))
    assert T.ToPILImage()(np.asarray(picture)) == T.ToPILImage()(T.PILToTensor()(picture)) == picture


def test_grey_in_three_channels(picture, theirs):
    assert T.Grayscale(3)(picture) == theirs.Grayscale(3)(picture)
    assert T.Grayscale(3)(bz.zeros(1, 4, 5, device="numpy")).shape == (3, 4, 5)


def test_normalize_in_place():
    x = bz.ones(2, 1, 1, device="numpy")
    assert T.Normalize(0.5, (0.5, 0.25), inplace=True)(x) is x
    assert x.flatten().tolist() == [1, 2]


def test_padding_keeps_colours(picture):
    indexed = picture.convert("P")
    padded = T.RandomCrop((19, 25), 1, padding_mode="edge")(indexed)
    assert_array_equal(np.asarray(padded.convert("RGB"))[1:-1, 1:-1], indexed.convert("RGB"))
    pad = T.RandomCrop((19, 25), 1, fill=(1, 2, 3))
    assert T.ToPILImage()(pad(T.PILToTensor()(picture).to("numpy"))) == pad(picture)


def test_blurs_treat_both_kinds_alike(picture):
    x = T.PILToTensor()(picture).to("numpy")
    for kind, blur in (T.BoxBlur, bz.vision.box_blur), (T.MedianBlur, bz.vision.median_blur):
        assert kind(5, p=1)(picture) == T.ToPILImage()(kind(5, p=1)(x)) == T.ToPILImage()(blur(x, 5))
        assert kind(p=0)(x) is x


def test_a_seed_repeats_the_choices(picture):
    def run(seed):
        bz.manual_seed(seed)
        return [pickle.loads(pickle.dumps(augmentation()))(picture).tobytes() for _ in range(4)]

    assert run(1) == run(1) != run(2)
    assert len(set(run(1))) == 4


def test_draws_cover_their_ranges(picture):
    assert {T.RandomCrop.get_params(picture, (16, 21))[:2] for _ in range(80)} == set(np.ndindex(2, 3))
    large = picture.resize((300, 200))
    top, left, height, width = np.transpose(
        [T.RandomResizedCrop.get_params(large, (0.1, 0.3), (1, 2)) for _ in range(80)]
    )
    assert max(top + height) <= 200 and max(left + width) <= 300
    assert_allclose(np.quantile(height * width / 60000, [0, 1]), [0.1, 0.3], atol=0.02)
    assert_allclose(np.quantile(width / height, [0, 1]), [1, 2], atol=0.1)
    assert T.RandomCrop(40, pad_if_needed=True)(picture).size == (40, 40)


def test_pictures_launch_no_kernel(picture):
    before = bz.stats()["launched"]
    T.ToTensor()(augmentation()(picture)).numpy()
    assert bz.stats()["launched"] == before


def test_new_sizes_stop_compiling(jit_device, rng):
    chain = T.Compose([T.Resize(16), T.CenterCrop(12), T.Normalize(0.5, 0.5)])

    def compiled(count):
        before = bz.stats()["compiled"]
        for height, width in rng.integers((40, 70), (64, 120), (count, 2)):
            chain(bz.tensor(rng.random((3, height, width), np.float32), device=jit_device)).numpy()
        return bz.stats()["compiled"] - before

    compiled(12)
    assert compiled(30) <= 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: T.Normalize(0, 1)(p), r"Normalize: .* Put `ToTensor\(\)` before"),
        (lambda p: T.Normalize((0, 0, 0), 1)(bz.zeros(1, 4, 4)), r"Normalize: the image is \(1, 4, 4\), with 3"),
        (lambda p: T.ToTensor()(bz.zeros(3, 4, 4)), "Leave out"),
        (lambda p: T.ToPILImage()(bz.zeros(8, 8, 3, device="numpy")), r"ToPILImage: \(8, 8, 3\)"),
        (lambda p: T.Resize(4)(np.asarray(p)), "Resize: expected a Pillow image or a tensor, not ndarray"),
        (lambda p: T.Resize(4, "smooth"), "Resize: interpolation"),
        (lambda p: T.Resize((4, 4), max_size=8), "Resize: max_size"),
        (lambda p: T.RandomCrop(20)(p), r"RandomCrop: .*\(17, 23\).*pad_if_needed"),
        (lambda p: T.RandomRotation(5, fill=(1, 2))(p), "RandomRotation: fill"),
        (lambda p: T.ColorJitter(hue=0.6), "ColorJitter: hue"),
        (lambda p: T.MedianBlur(4), "MedianBlur: .* odd"),
        (lambda p: T.Compose([T.ToTensor]), r"such as `ToTensor\(\)`"),
    ],
)
def test_mistakes_are_named(call, message, picture):
    with pytest.raises((ValueError, TypeError), match=message):
        call(picture)
