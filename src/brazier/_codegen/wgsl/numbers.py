"""Every dtype in the few that WGSL has. Each method gives a template, with `{0}`, `{1}`, ... for the operands.

Narrow integers are held in 32 bits, half types as their bits, and 64-bit integers as two words. Without the adapter's
support, float64 is held as float32: tensors cannot have it then, but Python's numbers and some formulas do.
"""

from __future__ import annotations

import struct

import numpy as np

from brazier._codegen.wgsl.features import Features
from brazier._core import dtypes
from brazier._core.dtypes import DType, Number

#: The upper half of the number of tasks. No compiler knows that it is zero, so none folds what it is mixed into.
_ZERO = "words[0].y"
_SIGNS = dict(zip(("add", "sub", "mul", "div", "and", "or", "xor"), "+-*/&|^", strict=True))
_SIGNS |= {"shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "=="}


def _is_long(dtype: DType) -> bool:
    return dtype.is_integer and dtype.bits == 64


def _wrapped(template: str, dtype: DType) -> str:
    """Brings a result back into the range of a narrow integer."""
    spare = 32 - dtype.bits
    if not dtype.is_integer or spare <= 0:
        return template
    return f"((({template}) << {spare}u) >> {spare}u)" if dtype.is_signed else f"(({template}) & {dtype.highest}u)"


class Numbers:
    def __init__(self, features: Features) -> None:
        self._features = features

    def type(self, dtype: DType) -> str:
        if dtype.is_floating_point:
            is_double = dtype is dtypes.float64 and self._features.has_float64
            return "u32" if dtype.is_half else "f64" if is_double else "f32"
        if dtype is dtypes.bool_:
            return "bool"
        return "vec2u" if _is_long(dtype) else "i32" if dtype.is_signed else "u32"

    def literal(self, number: Number, dtype: DType) -> str:
        """Shader compilers assume that no number is infinite, and drop or regroup arithmetic on the constants that
        they can see. So floats are hidden from them."""
        type = self.type(dtype)
        if type == "bool":
            return str(bool(number)).lower()
        if dtype.is_integer:
            high, low = divmod(int(number) % (1 << 64), 1 << 32)
            return f"vec2u({low}u, {high}u)" if type == "vec2u" else f"{type}({number})"
        if type == "f32":
            with np.errstate(over="ignore"):
                return f"bitcast<f32>({np.float32(number).view(np.uint32):#x}u ^ {_ZERO})"
        low, high = struct.unpack("<II", struct.pack("<d", number))
        return f"bitcast<f64>(joined(vec2u({low:#x}u, {high:#x}u ^ {_ZERO})))"

    def hidden(self, dtype: DType) -> str:
        """A float, of whose origin the compiler knows nothing."""
        if self.type(dtype) == "f32":
            return f"bitcast<f32>(bitcast<u32>({{0}}) ^ {_ZERO})"
        return f"bitcast<f64>(bitcast<u64>({{0}}) ^ u64({_ZERO}))"

    def choice(self, dtype: DType) -> str:
        """`{1}` if `{0}`, else `{2}`. A compiler that saw the compared floats chosen would drop NaN, as `min` does."""
        is_float = self.type(dtype) in ("f32", "f64")
        return f"select({{2}}, {self.hidden(dtype).format('{1}') if is_float else '{1}'}, {{0}})"

    def operation(self, op: str, dtype: DType) -> str:
        """Arithmetic and comparisons on operands of `dtype`."""
        type, sign = self.type(dtype), "signed" if dtype.is_signed else "unsigned"
        if op == "ne":  # WGSL's own may be false for NaN.
            return f"!({self.operation('eq', dtype)})"
        if op in ("min", "max"):
            less = self.operation("lt", dtype)
            return self.choice(dtype).format(less if op == "min" else less.format("{1}", "{0}"), "{0}", "{1}")
        if op == "rem":
            product = self.operation("mul", dtype).format(f"({self.operation('div', dtype)})", "{1}")
            return self.operation("sub", dtype).format("{0}", f"({product})")
        if op == "neg":
            if dtype.is_floating_point:
                return "-{0}"
            return self.operation("sub", dtype).format(f"{type}()", "{0}")
        if type == "vec2u":
            return {
                **{name: f"long_{name}({{0}}, {{1}})" for name in ("add", "sub", "mul")},
                **{name: f"{sign}_{name}({{0}}, {{1}})" for name in ("div", "lt")},
                "le": f"!{sign}_lt({{1}}, {{0}})",
                "eq": "all({0} == {1})",
                "shl": "long_shl({0}, {1}.x)",
                "shr": f"{sign}_shr({{0}}, {{1}}.x)",
            }.get(op, f"{{0}} {_SIGNS[op]} {{1}}")
        if type == "bool":
            return {"lt": "!{0} & {1}", "le": "!{0} | {1}", "xor": "{0} != {1}"}.get(op, f"{{0}} {_SIGNS[op]} {{1}}")
        if op == "div" and type == "f32" and self._features.estimates_quotients:
            return "f32_quotient({0}, {1})"
        template = f"{{0}} {_SIGNS[op]} {'(u32({1}) & 31u)' if op in ('shl', 'shr') else '{1}'}"
        return _wrapped(template, dtype) if op in ("add", "sub", "mul", "div", "shl") else template

    def function(self, name: str, dtype: DType, arity: int) -> str:
        if name == "sqrt" and self.type(dtype) == "f32" and self._features.estimates_quotients:
            return "f32_root({0})"
        name = {"fabs": "abs", "roundeven": "round", "fast_exp2": "exp2", "fmax": "max"}.get(name, name)
        return f"{name}({', '.join(f'{{{n}}}' for n in range(arity))})"

    def cast(self, source: DType, target: DType) -> str:
        old, new = self.type(source), self.type(target)
        if source.is_half or target.is_half:
            return f"from_{source.name}({{0}})" if source.is_half else f"to_{target.name}({{0}})"
        if old == new:
            return _wrapped("{0}", target)
        if old == "vec2u" and new == "f32":
            return f"{'signed' if source.is_signed else 'unsigned'}_to_f32({{0}})"
        if old == "vec2u" and new == "f64":
            return f"f64({'i64' if source.is_signed else 'u64'}(joined({{0}})))"
        if old == "vec2u":
            return _wrapped(f"{new}({{0}}.x)", target)
        if new == "vec2u" and source.is_floating_point:
            return f"{old}_to_long({{0}})"
        if new == "vec2u":
            return "vec2u(u32({0}), u32({0} >> 31u))" if old == "i32" else "vec2u(u32({0}), 0u)"
        if source.is_floating_point and new == "u32":  # So that negative numbers wrap, as on a CPU.
            return _wrapped(f"{old}_to_long({{0}}).x", target)
        return _wrapped(f"{new}(u32({{0}}))" if old == "bool" else f"{new}({{0}})", target)

    def bits(self, dtype: DType) -> str:
        """A value as it is stored: in the low bits of a `u32`, or in a `vec2u`."""
        type = self.type(dtype)
        if type == "f32":
            return "vec2u(bitcast<u32>({0}), 0u)" if dtype.bits == 64 else "bitcast<u32>({0})"
        if type == "i32":
            return _wrapped("u32({0})", dtypes.integer(dtype.bits, signed=False))
        return {"f64": "f64_bits({0})", "bool": "u32({0})"}.get(type, "{0}")

    def from_bits(self, dtype: DType) -> str:
        """The reverse. Higher bits are ignored."""
        type = self.type(dtype)
        if type == "f32":
            return "bitcast<f32>({0}.x)" if dtype.bits == 64 else "bitcast<f32>({0})"
        if type == "bool" or dtype.is_half:
            return "({0} & 0xFFFFu)" if dtype.is_half else "({0} & 0xFFu) != 0u"
        return "bitcast<f64>(joined({0}))" if type == "f64" else _wrapped("i32({0})" if type == "i32" else "{0}", dtype)

    def argument(self, dtype: DType) -> str:
        """A parameter, from its int64 or float64."""
        if dtype.is_floating_point:
            return "bitcast<f64>(joined({0}))" if self.type(dtype) == "f64" else "narrowed({0})"
        return "{0}.x != 0u" if dtype is dtypes.bool_ else self.cast(dtypes.int64, dtype)
