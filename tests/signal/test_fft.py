"""Fourier transforms: the API against PyTorch, and the accuracy against NumPy in double precision."""

import numpy as np
import pytest

import brazier as bz
from brazier._signal import transform
from tests.linalg.twins import as_in_pytorch, refuses

TestTransforms = as_in_pytorch("""
    *t.fft.irfft(t.fft.rfft(real(3, 40)) * r(21))
    t.fft.fft(r(2, 7)), t.fft.fft(r(5, 3), 8, 0, "ortho"), t.fft.ifft(r(2, 72), 66), t.fft.ifft(r(1), norm="forward")
    t.fft.fft(r(2, 257)), t.fft.ifft(r(514), norm="ortho")
    t.fft.fft2(r(2, 3, 4)), t.fft.ifft2(r(3, 4), (2, 6))
    t.fft.fftn(r(2, 3, 4)), t.fft.ifftn(r(2, 3, 4), (-1, 5), (2, 0))
    t.fft.rfft(real(2, 7)), t.fft.rfft(real(6, 2), 4, 0, "forward")
    t.fft.rfft2(real(3, 4)), t.fft.rfftn(real(2, 3, 4), (5, 3))
    t.fft.irfft(r(2, 5)), t.fft.irfft(r(5, 2), 7, 0), t.fft.irfft(r(3), 12, norm="ortho"), t.fft.irfft(r(3), 1)
    t.fft.irfft2(r(3, 4)), t.fft.irfftn(r(2, 3, 4), (3, 5), (2, 0), "forward")
    t.fft.hfft(r(2, 5), 9), t.fft.hfft2(r(3, 4), norm="ortho"), t.fft.hfftn(r(2, 3, 4))
    t.fft.ihfft(real(2, 5)), t.fft.ihfft2(real(3, 4), norm="forward"), t.fft.ihfftn(real(2, 3, 4), dim=(2, 0))
    t.fft.fftshift(r(3, 4)), t.fft.ifftshift(r(3, 5), 1)
""")

TestWithoutGradients = as_in_pytorch(
    """
    t.fft.fftfreq(5, device=device), t.fft.fftfreq(4, 0.1, dtype=t.float64, device=device), t.fft.fftfreq(0)
    t.fft.rfftfreq(5, device=device), t.fft.rfftfreq(4, d=2, device=device)
    t.fft.fft(t.arange(6, device=device)), t.fft.irfft(t.arange(4, device=device) > 1), t.fft.fft(r(0), 3)
    """,
    dtypes=("float64",),
    orders=0,
)

test_bad_input = refuses("""
    t.fft.fft(r(3), 0) -> t.ShapeError: fft.fft: cannot transform (0,) samples
    t.fft.irfft(r(1)) -> t.ShapeError: cannot transform
    t.fft.fft(r()) -> t.ShapeError: distinct dimensions of ()
    t.fft.fft2(r(3)) -> IndexError: fft.fft2: dimension -2
    t.fft.fftn(r(3, 3), dim=(0, -2)) -> t.ShapeError: distinct dimensions
    t.fft.fftn(r(3, 3), (2,), (0, 1)) -> t.ShapeError: one for each size
    t.fft.rfft(r(3) * 1j) -> t.DTypeError: needs a real tensor
    t.fft.fft(r(3), norm="unit") -> ValueError: norm must be
""")


def assert_accurate(length, dtype, device, rng):
    x = (rng.standard_normal((2, length)) + 1j * rng.standard_normal((2, length))).astype(dtype)
    expected = np.fft.fft(x.astype(np.complex128))
    error = np.linalg.norm(bz.fft.fft(bz.tensor(x, device=device)).numpy() - expected) / np.linalg.norm(expected)
    assert error < 6 * np.finfo(dtype).eps, length


SHORT, LONG = [*range(1, 70), 251, 257, 400, 1024, 3**7, 2 * 1009], [257 * 263, 1 << 16, 65537]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("lengths", [SHORT, pytest.param(LONG, marks=pytest.mark.thorough)], ids=["short", "long"])
def test_every_kind_of_length_is_accurate(lengths, dtype, rng):
    for length in lengths:
        assert_accurate(length, dtype, "numpy", rng)


@pytest.mark.parametrize("length", [1024, pytest.param(2 * 263, marks=pytest.mark.thorough)])
def test_compiled_accuracy(length, jit_device, rng):
    assert_accurate(length, np.complex64, jit_device, rng)


def test_the_work_for_each_element_grows_as_the_logarithm():
    for length in (1 << 20, 3**13, 10**6, 2 * 3 * 5 * 7 * 11 * 13 * 17):
        assert sum(transform._stages(length)) < 16 * np.log2(length)


def test_the_frequencies_without_a_mirror_image_are_real():
    assert bz.fft.rfft(bz.randn(66, device="numpy")).imag[[0, -1]].tolist() == [0, 0]


def test_half_types_and_empty_batches():
    assert bz.fft.rfft(bz.ones(4, dtype=bz.bfloat16, device="numpy")).tolist() == [4, 0, 0]
    assert bz.fft.irfft(bz.fft.rfft(bz.ones(0, 4, device="numpy"))).shape == (0, 4)


def test_a_result_is_never_the_input():
    x = bz.ones(1, dtype=bz.complex64, device="numpy")
    for function in (bz.fft.fft, bz.fft.rfft, bz.fft.fftshift):
        function(x.real if function is bz.fft.rfft else x).zero_()
    assert x.tolist() == [1]
