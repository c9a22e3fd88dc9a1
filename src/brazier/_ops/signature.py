"""An op applied to operands of known shapes: everything about a call that does not depend on the data.

Working a signature out is slow, and finding it again is one dict look-up. That is what makes recording cheap.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError, DTypeError
from brazier._core.memo import Memo
from brazier._core.shapes import Shape, Size
from brazier._core.sizes import Extent
from brazier._ops.op import Op


class Spec:
    """A tensor's shape, dtype and device. Equal specs are nearly always one object, and hash by identity."""

    __slots__ = ("device", "dtype", "shape", "weak")

    def __init__(self, shape: Shape, dtype: DType, device: Any, weak: bool = False) -> None:
        self.shape = Size(shape)
        self.dtype = dtype
        self.device: Device = device
        self.weak = weak

    def __repr__(self) -> str:
        return self.dtype.name if self.weak else f"{self.dtype.name}{list(self.shape)}"


_SPECS: Memo[tuple[Shape, DType, Device], Spec] = Memo(1 << 15)
#: The specs of Python numbers, by type.
NUMBERS = {kind: Spec((), dtype, None, weak=True) for kind, dtype in dtypes.OF_PYTHON_TYPE.items()}


def spec_of(shape: Shape, dtype: DType, device: Device) -> Spec:
    key = (shape, dtype, device)
    return _SPECS.get(key) or _SPECS.keep(key, Spec(shape, _supported(dtype, device), device))


def _supported(dtype: DType, device: Device) -> DType:
    if dtype.real in device._backend.lacks:
        other = "`.float()`" if dtype.is_floating_point else "`.cfloat()`" if dtype.is_complex else "`.long()`"
        raise DTypeError(f"The {device} device has no {dtype.name}. Convert with {other} first, or use another device.")
    return dtype


class Boxed:
    """An attribute that is too large to hash on every call. It hashes by identity, and ops see its content."""

    __slots__ = ("content",)

    def __init__(self, content: Any) -> None:
        self.content = content


class Form:
    """What the signatures that can share a plan have in common: all but the sizes above 1."""

    __slots__ = ()


_FORMS: Memo[tuple[Any, ...], Form] = Memo(1 << 14)


class Signature:
    __slots__ = (
        "attrs",
        "device",
        "form",
        "inputs",
        "is_complex",
        "kept",
        "numbers",
        "op",
        "outputs",
        "returns_list",
        "run",
        "seconds",
        "sizes",
        "tapes",
    )

    #: Set by `complex`, whose rules need signatures themselves.
    run_on_pairs: ClassVar[Any]

    def __init__(self, op: Op, attrs: tuple[Any, ...], inputs: tuple[Spec, ...]) -> None:
        self.op = op
        self.attrs = tuple(attr.content if isinstance(attr, Boxed) else attr for attr in attrs)
        self.inputs = inputs
        self.device = _common_device(op, self.attrs, inputs)
        results = op.infer(*inputs, *self.attrs)
        self.outputs = [
            spec_of(shape, dtype, self.device) for shape, dtype in (results if op.returns_list else [results])
        ]
        self.is_complex = any(spec.dtype.is_complex for spec in (*inputs, *self.outputs))
        backend = self.device._backend
        self.run = self.run_on_pairs if self.is_complex else backend.runner(self)
        self.seconds: float = backend.estimate(self)
        self.returns_list = op.returns_list
        #: Whether it goes on the tape when an operand needs a gradient.
        self.tapes = op.differentiable and bool(self.outputs) and self.outputs[0].dtype.is_inexact
        #: Which operands are Python numbers.
        self.numbers = [position for position, spec in enumerate(inputs) if spec.weak]
        #: The integers in the attributes' `Size`s.
        self.sizes: list[int] = []
        outlines = [(spec.dtype, spec.weak, _outline(spec.shape, [])) for spec in (*inputs, *self.outputs)]
        key = (op, _outline(self.attrs, self.sizes), *outlines)
        self.form = _FORMS.get(key) or _FORMS.keep(key, Form())
        #: Autodiff's memo of what to save, by which inputs need a gradient.
        self.kept: dict[int, tuple[int, ...]] = {}

    def seconds_at(self, flops_per_second: float, bytes_per_second: float, least_flops: int = 1) -> float:
        """Roughly what a heavy op takes on a device with these rates. One with less arithmetic gives 0."""
        flops = self.op.flops(*self.inputs, *self.attrs)
        if flops < least_flops:
            return 0
        nbytes = sum(spec.shape.numel() * spec.dtype.itemsize for spec in (*self.inputs, *self.outputs))
        return 3e-6 + flops / flops_per_second + nbytes / bytes_per_second

    def __repr__(self) -> str:
        attrs = repr(self.attrs)
        shown = "" if not self.attrs else f" {attrs}" if len(attrs) < 120 else f" {attrs[:117]}..."
        return f"{self.op}({', '.join(map(repr, self.inputs))}){shown} -> {', '.join(map(repr, self.outputs))}"


#: Keyed by `(op, attrs, *input specs)`.
SIGNATURES: Memo[tuple[Any, ...], Signature] = Memo(1 << 15)


def signature_of(op: Op, attrs: tuple[Any, ...], *inputs: Spec) -> Signature:
    key = (op, attrs, *inputs)
    return SIGNATURES.get(key) or SIGNATURES.keep(key, Signature(op, attrs, inputs))


def device_mismatch(op: str, specs: Sequence[Spec]) -> DeviceError:
    """The error for operands on several devices. It shows the first operand on each."""
    firsts: dict[Device, Spec] = {}
    for spec in specs:
        firsts.setdefault(spec.device, spec)
    listed = " and ".join(f"{tuple(spec.shape)} on {device}" for device, spec in firsts.items())
    fix = f'Move them all to one device, as in `x.to("{specs[0].device}")` or `model.to("{specs[0].device}")`.'
    return DeviceError(f"{op}: the operands are {listed}. {fix}")


def _common_device(op: Op, attrs: tuple[Any, ...], inputs: tuple[Spec, ...]) -> Device:
    devices = list(dict.fromkeys(spec.device for spec in inputs if not spec.weak))
    if len(devices) > 1:
        raise device_mismatch(op.public_name(attrs), [spec for spec in inputs if not spec.weak])
    found = devices or [attr for attr in attrs if isinstance(attr, Device)]
    if not found:
        raise TypeError(f"{op}: at least one operand must be a tensor.")
    return found[0]


def _outline(attr: Any, sizes: list[int]) -> Any:
    """`attr` with its sizes above 1 blanked out. All its sizes are appended to `sizes`."""
    if type(attr) is Size:
        sizes += attr
        return tuple([size if 0 <= size <= 1 else None for size in attr])
    return tuple([_outline(item, sizes) for item in attr]) if isinstance(attr, tuple) else attr


def with_sizes(attr: Any, sizes: Iterator[Extent]) -> Any:
    """`attr` with each of its sizes replaced by the next of `sizes`."""
    if type(attr) is Size:
        return Size([next(sizes) for _ in attr])
    if isinstance(attr, tuple):
        return tuple.__new__(type(attr), [with_sizes(item, sizes) for item in attr])
    return attr
