"""Reads a client's plain data as the types that ops take. Whatever is not exactly of its type is refused.

So only numbers, dtypes, ops and a few known words can reach a code generator.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.shapes import Size
from brazier._ops.backward import Step
from brazier._ops.elementwise import Elementwise
from brazier._ops.indexing import Lookup
from brazier._ops.op import OPS, Op
from brazier._ops.products import Roles
from brazier._ops.quantized import Packing, QuantValue
from brazier._ops.windows import Window

Reader: TypeAlias = Callable[[Any], Any]


class MalformedError(Exception):
    """No correct client sends this."""


def unexpected(wanted: str, data: Any) -> MalformedError:
    return MalformedError(f"expected {wanted}, not {reprlib.repr(data)}")


def integer(data: Any) -> int:
    if type(data) is not int or not -1 << 63 <= data < 1 << 63:
        raise unexpected("an integer", data)
    return data


def flag(data: Any) -> bool:
    if type(data) not in (bool, int) or data not in (0, 1):
        raise unexpected("true or false", data)
    return bool(data)


def number(data: Any) -> Any:
    if type(data) not in (bool, int, float):
        raise unexpected("a number", data)
    return data


def label(data: Any) -> str:
    """What an index error calls its op. It stays in the plan, and no kernel has it."""
    if type(data) is not str or len(data) > 200 or not data.isprintable():
        raise unexpected("a short label", data)
    return data


def one_of(known: Mapping[str, Any]) -> Reader:
    def read(data: Any) -> Any:
        if type(data) is not str or data not in known:
            raise unexpected("a known name", data)
        return known[data]

    return read


def optional(inner: Reader) -> Reader:
    return lambda data: None if data is None else inner(data)


def many(inner: Reader, make: Reader = tuple) -> Reader:
    def read(data: Any) -> Any:
        if type(data) is not list:
            raise unexpected("a list", data)
        return make(map(inner, data))

    return read


def record(*fields: Reader, make: Callable[..., Any] = lambda *items: items) -> Reader:
    def read(data: Any) -> Any:
        if type(data) is not list or len(data) != len(fields):
            raise unexpected(f"a list of {len(fields)}", data)
        return make(*[field(item) for field, item in zip(fields, data, strict=True)])

    return read


def unread(data: Any) -> Any:
    """For a field whose type depends on another."""
    return data


integers, size, dtype = many(integer), many(integer, Size), one_of(dtypes.BY_NAME)


class Ops:
    """The ops that a client may name, each with the types of its attributes. Users' kernels are not among them."""

    def __init__(self, device: Device) -> None:
        here = record(make=lambda: device)
        span = (integer, record(integer, integer, make=lambda *bounds: Size(bounds)), integer)
        window = record(*[integer] * 5, make=Window)
        windows = many(window)
        lookup = record(size, many(optional(integer)), label, flag, make=Lookup)
        quant_value = one_of({each.value: each for each in QuantValue})
        packing = record(quant_value, integers, make=Packing)
        view = one_of({name: OPS[name] for name in ("reshape", "permute", "expand", "slice")})
        chain = many(record(view, unread, make=lambda op, attrs: (op, self.attributes(op, attrs))))
        outline = record(size, dtype)
        step_fields = (many(optional(outline)), many(outline), many(optional(integer)), integers, flag)
        step = record(optional(self.named), unread, *step_fields, make=self._step)
        types: dict[str, tuple[Reader, ...]] = {
            "matmul linear silu hardtanh fixed_normalize": (),
            "cast uniform normal": (dtype,),
            "bitcast": (dtype, dtype),
            "unpack": (quant_value,),
            "reshape expand": (size,),
            "permute softmax log_softmax running_statistics": (integers,),
            "slice": span,
            "pad": (size, number),
            "paste": (many(many(record(*span))),),
            "full iota": (size, dtype, here),
            "sum prod amax amin mean logsumexp normalize": (integers, flag),
            "argmax argmin argsort": (integer, flag),
            "cumsum cat": (integer,),
            "contract": (record(integer, integer, integer, optional(integers), make=Roles),),
            "attention attention_backward gelu searchsorted": (flag,),
            "take": (lookup,),
            "put": (lookup, flag),
            "embedding": (optional(integer),),
            "view write": (chain,),
            "backward": (many(step), integers),
            "unfold": (integer, window, size),
            "max_pool": (windows, flag),
            "avg_pool": (windows, flag, flag, optional(integer)),
            "convolution conv_weight": (windows, integer),
            "conv_transpose": (windows, integer, size),
            "cross_entropy": (one_of({name: name for name in ("none", "mean", "sum")}),),
            "sgd_update adam_update": (integer, record(flag, flag, flag)),
            "dequantize": (packing, size),
            "quantized_linear": (packing,),
        }
        self._readers: dict[Op, Reader] = {op: record() for op in OPS.values() if isinstance(op, Elementwise)}
        self._readers |= {OPS[name]: record(*fields) for names, fields in types.items() for name in names.split()}
        self._readers[OPS["copy"]] = lambda data: record(integers)(data) if data != [] else ()
        self._named = one_of({op.name: op for op in self._readers})

    def named(self, data: Any) -> Op:
        return self._named(data)

    def attributes(self, op: Op, data: Any) -> tuple[Any, ...]:
        return self._readers[op](data)

    def _step(self, op: Op | None, attrs: Any, *rest: Any) -> Step:
        if op is not None and not op.has_gradient:  # So a backward pass cannot hold another.
            raise unexpected("an op with a gradient rule", op.name)
        return Step(op, record()(attrs) if op is None else self.attributes(op, attrs), *rest)
