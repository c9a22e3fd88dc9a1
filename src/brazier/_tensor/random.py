"""Random numbers. The n-th draw is a hash of the seed and n, so it is the same on every device, fused or not."""

from __future__ import annotations

import hashlib
import math
import operator
import secrets
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brazier._backends.registry import DeviceLike, resolve
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import Size
from brazier._ops import arithmetic, transcendental
from brazier._ops.complex import make_complex
from brazier._ops.creation import IOTA, NORMAL, UNIFORM, random_bits
from brazier._ops.sorting import SEARCHSORTED
from brazier._tensor import conversion, creation, reductions, writes
from brazier._tensor.base import TensorOrNumber, apply
from brazier._tensor.keywords import common_keywords, written_to

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_STATE_VERSION = 1
_lock = threading.Lock()


class Generator:
    """A seed and a count of the numbers drawn. One generator serves every device, whichever is named."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device(device or "cpu")
        self._seed = 67280421310721
        self._drawn = 0

    def manual_seed(self, seed: int) -> Generator:
        self._seed, self._drawn = int(seed) % (1 << 64), 0
        return self

    def seed(self) -> int:
        """Starts again from a seed that the operating system picks, and returns it."""
        return self.manual_seed(secrets.randbits(64))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        """24 bytes: the format's version, the seed and the count, each as a little-endian uint64."""
        return creation.tensor(np.array([_STATE_VERSION, self._seed, self._drawn], "<u8").view(np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        state = conversion.download(new_state)
        if state.dtype != np.uint8 or state.shape != (24,) or state.view("<u8")[0] != _STATE_VERSION:
            raise ValueError("set_state: this is not a state that `get_state` of this version of Brazier gave.")
        _, self._seed, self._drawn = state.view("<u8").tolist()
        return self

    def _fraction(self) -> float:
        """One draw from [0, 1) for the host's own choices, at a hundredth of a tensor's cost."""
        with _lock:
            position, self._drawn = self._drawn, self._drawn + 1
        digest = hashlib.blake2b(b"%d %d" % (self._seed, position), digest_size=8).digest()
        return (int.from_bytes(digest) >> 11) / 2**53

    def _bits(self, shape: Size, device: DeviceLike) -> Tensor:
        counters = apply(IOTA, (shape, dtypes.int64, resolve(device)))
        with _lock:
            first, self._drawn = self._drawn, self._drawn + shape.numel()
        return apply(random_bits, (), counters + first, self._seed - (self._seed >> 63 << 64))


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seeds the default generator, for all devices."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seeds the default generator from the operating system, and returns the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    default_generator.set_state(new_state)


def _draw(
    op: Any,
    shape: Size,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    if out is not None:
        return written_to(out, _draw(op, shape, generator=generator, **creation.like(out, dtype, device)), op.name)
    dtype = conversion.as_dtype(dtype or creation.get_default_dtype())
    if dtype.is_complex:
        real, imag = (_draw(op, shape, generator=generator, dtype=dtype.real, device=device) for _ in range(2))
        # Each part of a standard complex normal has half of the variance.
        draw = make_complex(real, imag) * (math.sqrt(0.5) if op is NORMAL else 1)
        return creation.finished(draw, None, requires_grad)
    if not dtype.is_floating_point:
        raise DTypeError(f"{op}: draws floating-point numbers, not {dtype}. Use `randint`.")
    bits = (generator or default_generator)._bits(shape, device)
    return creation.finished(apply(op, (dtype,), bits), None, requires_grad)


def rand(*sizes: Any, size: Sequence[int] | None = None, **options: Any) -> Tensor:
    """Uniform in [0, 1). The options are `generator`, `dtype`, `device` and `requires_grad`."""
    return _draw(UNIFORM, creation.shape_from(sizes, size), **options)


def randn(*sizes: Any, size: Sequence[int] | None = None, **options: Any) -> Tensor:
    """Standard normal. It takes the options of `rand`."""
    return _draw(NORMAL, creation.shape_from(sizes, size), **options)


def rand_like(input: Tensor, **options: Any) -> Tensor:
    return rand(input.shape, **creation.like(input, **options))


def randn_like(input: Tensor, **options: Any) -> Tensor:
    return randn(input.shape, **creation.like(input, **options))


@common_keywords
def randint(
    *args: Any,
    low: int = 0,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randint([low,] high, size)`: whole numbers from `low` up to but without `high`."""
    given: list[Any] = [*args, *[each for each in (high, size) if each is not None]]
    if len(given) not in (2, 3) or not isinstance(given[-1], tuple | list):
        raise TypeError(
            "randint: call it as `randint(high, size)` or `randint(low, high, size)`, with a tuple as size."
        )
    first, last = map(operator.index, [low, *given][-3:-1])
    if first >= last:
        raise ValueError(f"randint: no whole number lies from {first} up to {last}. Make high greater than low.")
    dtype = dtype and conversion.as_dtype(dtype)
    if dtype is not None and not dtype.lowest <= first <= last - 1 <= dtype.highest:
        raise ValueError(f"randint: {dtype} cannot hold the numbers from {first} up to {last}. Use a wider dtype.")
    bits = (generator or default_generator)._bits(creation.shape_from((given[-1],)), device)
    span: TensorOrNumber = last - first
    if span >= 1 << 63:
        span = creation.tensor(span, dtype=dtypes.uint64, device=device)
        bits = conversion.converted(bits, dtypes.uint64)
    offsets = conversion.converted(arithmetic.remainder(bits, span), dtypes.int64)
    return creation.finished(offsets + first, dtype, requires_grad)


def uniform_(self: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    if a > b:
        raise ValueError(f"uniform_: the range from {a} to {b} is empty. Swap its ends.")
    start: Any = complex(a, a) if self.dtype.is_complex else a
    return writes.copy_(self, rand_like(self, generator=generator) * (b - a) + start)


def normal_(self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    if std < 0:
        raise ValueError(f"normal_: std cannot be negative, but is {std}.")
    centre: Any = complex(mean, mean) if self.dtype.is_complex else mean  # As in PyTorch, both parts move.
    return writes.copy_(self, randn_like(self, generator=generator) * std + centre)


def _coins(x: Tensor, p: TensorOrNumber, generator: Generator | None) -> Tensor:
    if isinstance(p, int | float) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli: a probability lies from 0 to 1, but p is {p}.")
    return conversion.converted(rand(x.shape, dtype=dtypes.float32, device=x.device, generator=generator) < p, x.dtype)


@common_keywords
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `input`, or with the probability `p`, and zeros otherwise."""
    return _coins(input, input if p is None else p, generator)


def bernoulli_(self: Tensor, p: TensorOrNumber = 0.5, *, generator: Generator | None = None) -> Tensor:
    return writes.copy_(self, _coins(self, p, generator))


@common_keywords
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices along the last dimension, drawn in proportion to the weights in `input`."""
    if len(input.shape) not in (1, 2) or num_samples < 1 or (not replacement and num_samples > input.shape[-1]):
        raise ShapeError(
            f"multinomial: cannot draw {num_samples} from {tuple(input.shape)}. The weights need one or two "
            "dimensions and, unless `replacement=True`, at least as many columns as samples."
        )
    weights = conversion.converted(conversion.detach(input), input.dtype.widened)
    totals = reductions.sum(weights, -1)
    if not (reductions.all(weights >= 0) & reductions.all((totals > 0) & (totals < float("inf")))):
        raise RuntimeError("multinomial: the weights must be finite and not negative, and each row must have some.")
    if replacement and num_samples > 1:
        ends = reductions.cumsum(weights, -1, dtype=input.device._widest_float)
        draws = rand(*input.shape[:-1], num_samples, dtype=ends.dtype, device=input.device, generator=generator)
        return apply(SEARCHSORTED, (False,), ends, (1 - draws) * ends[..., -1:])
    # Each index runs a race with an exponential time, at a speed that is its weight.
    times = 1e-20 - transcendental.log(
        1 - rand(input.shape, dtype=weights.dtype, device=input.device, generator=generator)
    )
    speeds = weights / times
    return reductions.argmax(speeds, -1, keepdim=True) if num_samples == 1 else speeds.topk(num_samples).indices
