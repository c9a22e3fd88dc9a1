"""A user's kernel as IR, for one choice of dtypes, ranks, constants and threads.

The IR is built at the launch, so that a mistake is raised there, and serves every device and every size. Its
parameters are, in order: the flags and the first one's offset; the grid's sizes; and for each run-time argument,
either the number or an array's memory, offset, shape and strides.
"""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from brazier import _lang as lang
from brazier._core.dtypes import DType, int32, int64
from brazier._core.errors import KernelError
from brazier._custom.arrays import Array, is_written
from brazier._custom.parameters import Parameter
from brazier._custom.scope import Scope, entered
from brazier._lang import Pointer, Value, ir, syntax
from brazier._lang.builder import active
from brazier._lang.threads import holds, serialise_threads, threads_meet

# Integers are as wide on every device, so that a kernel that compiles and is right on one is so on all.
_DIALECT = lang.Dialect(int64, has_math=True)
_PACKAGE = Path(__file__).parent.parent


class _Words:
    """Hands out a kernel's parameters in order."""

    def __init__(self) -> None:
        self.count = 0

    def _next(self) -> int:
        self.count += 1
        return self.count - 1

    def number(self, dtype: DType) -> Value:
        return lang.parameter(self._next(), dtype.widened).to(dtype)

    def sizes(self, count: int) -> list[Value]:
        return [self.number(int64) for _ in range(count)]

    def pointer(self, dtype: DType) -> Pointer:
        return lang.pointer_parameter(self._next(), dtype) + self.number(int64)

    def array(self, name: str, dtype: DType, ndim: int) -> Array:
        pointer, first = self.pointer(dtype), self.count
        return Array(f"array `{name}`", pointer, self.sizes(ndim), self.sizes(ndim), first)


class Specialisation:
    def __init__(
        self,
        source: Callable[..., None],
        arguments: Sequence[tuple[Parameter, Any]],
        axes: int,
        threads: tuple[int, ...],
        *,
        checked: bool,
    ) -> None:
        """`source` takes the arguments as a list. `axes` is the number of the grid's dimensions."""
        self.name = source.__name__
        self.threads = math.prod(threads)
        words = _Words()
        with lang.building("custom", _DIALECT) as function:
            flags = words.pointer(int32)
            scope = Scope(words.sizes(axes), threads, flags if checked else None)
            with entered(scope):
                values = [_inside_kernel(parameter, x, words) for parameter, x in arguments]
                _run(source, values)
        if not _is_well_scoped(function.body, set()):
            raise KernelError(
                f"{self.name}: a value is used outside the run-time loop or branch that computes it. Assign it to a "
                "name that has a value before that statement."
            )
        self._body = function.body
        self.checks = scope.checks
        operands = [x for x, (parameter, _) in zip(values, arguments, strict=True) if parameter.kind != "constant"]
        #: Among the run-time arguments, the positions of the arrays that the kernel writes to.
        self.written = [position for position, x in enumerate(operands) if isinstance(x, Array) and is_written(x)]
        #: Whether some threads may wait for each other after others have returned.
        self.meets_after_return = holds(self._body, "return") and threads_meet(self._body)

    def __repr__(self) -> str:
        return self.name

    def with_parallel_threads(self) -> None:
        """The source of the kernel for a GPU."""
        active().function.body.extend(self._body)

    def with_serial_threads(self) -> None:
        """The source of the kernel for a CPU."""
        serialise_threads(self._body, self.threads)


def _inside_kernel(parameter: Parameter, x: Any, words: _Words) -> Any:
    if parameter.kind == "array":
        return words.array(parameter.name, x.dtype, len(x.shape))
    return x if parameter.dtype is None else words.number(parameter.dtype)


def _run(source: Callable[..., None], values: list[Any]) -> None:
    """Whatever Python refuses to do with a run-time value is something that the language lacks."""
    try:
        source(values)
    except KernelError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if _PACKAGE not in Path(frame.filename).parents]
        if not own:
            raise
        raise syntax.located(f"{type(error).__name__}: {error}", own[-1].filename, own[-1].lineno or 0) from error


def _is_well_scoped(block: ir.Block, outer: set[ir.Register]) -> bool:
    """Python can carry a register out of its block, as by `list.append`, and no compiler could make sense of that."""
    for instruction in block:
        if not outer.issuperset(instruction.args):
            return False
        if not all(_is_well_scoped(inner, outer) for inner in instruction.blocks):
            return False
        outer.add(instruction.result)
    outer.difference_update(instruction.result for instruction in block)
    return True
