"""The discrete Fourier transform along one dimension, at any length, in O(n log n).

The length is split into a few factors. Each factor is one stage: a product with a small DFT matrix, which the device's
matrix kernel runs, and then a twiddle. A large prime factor is a convolution instead (Bluestein's algorithm).
The tables are made in double precision, once for each length, dtype and device.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._ops.op import Array
from brazier._ops.products import Roles, contract
from brazier._ops.views import pad
from brazier._tensor import complex as complex_numbers
from brazier._tensor import creation
from brazier._tensor.autocasting import exempt
from brazier._tensor.conversion import upload
from brazier._tensor.tensor import Tensor

FORWARD, INVERSE = -1, 1
#: The factor that stages aim to stay within. A stage costs that many multiplications for each element.
_RADIX = 32
#: For a larger prime, the two longer transforms of a convolution cost less than its matrix.
_LARGEST_DIRECT = 256
_TABLES_KEPT = 64


@functools.lru_cache(1 << 10)
def _stages(length: int) -> tuple[int, ...]:
    """Factors of `length`, as even as its primes allow: a narrow product would waste the kernel's vectors."""
    primes, divisor = [], 2
    while length > 1:
        divisor = divisor if divisor * divisor <= length else length
        while length % divisor == 0:
            primes.append(divisor)
            length //= divisor
        divisor += 1
    small = [prime for prime in primes if prime <= _RADIX]
    factors = [1] * math.ceil(math.log2(math.prod(small)) / math.log2(_RADIX))
    for prime in reversed(small):
        factors[factors.index(min(factors))] *= prime
    return (*[factor for factor in factors if factor > 1], *primes[len(small) :])


def _roots(powers: Array, order: int, sign: int) -> Array:
    """Powers of a root of unity. Quarter turns are exact, and the rest lose nothing to a large angle."""
    quarters, rest = np.divmod(4 * (powers % order), order)
    roots = np.array([1, 1j, -1, -1j])[quarters] * np.exp(0.5j * np.pi * rest / order)
    return roots if sign == INVERSE else roots.conj()


@functools.lru_cache(_TABLES_KEPT)
def _table(rows: int, columns: int, order: int, sign: int, dtype: DType, device: Device) -> Tensor:
    return upload(_roots(np.outer(np.arange(rows), np.arange(columns)), order, sign).astype(dtype.numpy), device)


@functools.lru_cache(_TABLES_KEPT)
def _chirp(length: int, sign: int, dtype: DType, device: Device) -> tuple[Tensor, Tensor]:
    """The chirp, and the spectrum of the filter that is its conjugate, scaled for the inverse transform."""
    chirp = _roots(np.arange(length) ** 2, 2 * length, sign)
    padded = min(odd << ((2 * length - 2) // odd).bit_length() for odd in (1, 3, 5, 7, 9))
    taps = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = np.fft.fft(taps) / padded
    return upload(chirp.astype(dtype.numpy), device), upload(spectrum.astype(dtype.numpy), device)


def resized(x: Tensor, dim: int, length: int) -> Tensor:
    """`x` with one dimension cut to `length`, or filled up to it with zeros."""
    return pad(x, {dim % x.ndim: (0, length - x.shape[dim])})


def _stage(x: Tensor, sign: int) -> Tensor:
    """The transform of the last dimension, whose length is not split further."""
    length, dtype = x.shape[-1], dtypes.complex_of(x.dtype)
    if length <= _LARGEST_DIRECT:
        return contract(x, _table(length, length, length, sign, dtype, x.device), Roles(0, x.ndim - 1, 1))
    # As 2jk = j^2 + k^2 - (k - j)^2, the sum over j is a convolution between two multiplications by a chirp.
    chirp, spectrum = _chirp(length, sign, dtype, x.device)
    filtered = transform(resized(x * chirp, -1, len(spectrum)), -1, FORWARD) * spectrum
    return transform(filtered, -1, INVERSE)[..., :length] * chirp


@exempt()
def transform(x: Tensor, dim: int, sign: int) -> Tensor:
    """`sum(x[j] * exp(sign * 2j * pi * j * k / n))` for each `k`. A real `x` halves the work of the first stage."""
    dtype, length = dtypes.complex_of(x.dtype), x.shape[dim]
    if length == 1 or 0 in x.shape:
        return x.to(dtype, copy=True)
    lines = x.transpose(dim, -1)
    count, z, done = lines.numel() // length, lines, 1
    # Each line is (samples left, frequencies done). A stage turns the samples' top digit into the frequencies'.
    for factor in _stages(length):
        left = length // (done * factor)
        z = _stage(z.reshape(count, factor, left * done).mT, sign).reshape(count, left, done, factor).mT
        if left > 1:
            z = z * _table(left, factor, left * factor, sign, dtype, x.device).unsqueeze(-1)
        done *= factor
    return z.reshape(lines.shape).transpose(dim, -1)


def _is_unpaired(x: Tensor, dim: int, length: int) -> Tensor:
    """Marks the frequencies along `dim` that are their own mirror image: zero, and half of an even `length`."""
    frequencies = creation.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.ndim - 1 - dim % x.ndim))
    return (frequencies == 0) | (2 * frequencies == length)


def from_real(x: Tensor, dim: int, sign: int) -> Tensor:
    """The first half of the transform of a real signal. The rest is its conjugate."""
    half = transform(x, dim, sign).narrow(dim, 0, x.shape[dim] // 2 + 1)
    return complex_numbers.complex(half.real, half.imag.masked_fill(_is_unpaired(half, dim, x.shape[dim]), 0))


def to_real(half: Tensor, dim: int, length: int, sign: int) -> Tensor:
    """The transform, which is real, of the Hermitian signal of `length` samples that begins with `half`."""
    half = resized(half, dim, length // 2 + 1)
    folded = half.real.where(_is_unpaired(half, dim, length), 2 * half)  # A sample stands in for its mirror image too.
    return transform(resized(folded, dim, length), dim, sign).real


def in_full_precision(x: Tensor) -> Tensor:
    """`x` in a dtype that transforms are computed in."""
    return x.to(x.dtype.widened if x.dtype.is_inexact else creation.get_default_dtype())
