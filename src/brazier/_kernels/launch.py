"""A call of a kernel, split into what is compiled in and what is passed at run time.

A kernel is called with nested tuples. Buffers, the user's numbers, varying sizes and whatever is marked `Runtime`
become parameters; everything else is a compile-time constant. Calls that differ only in parameters share code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape
from brazier._core.sizes import Extent, Varying
from brazier._lang import ir


class Buffer:
    """Device memory that a plan will provide."""

    __slots__ = ("data", "dtype", "nbytes")

    def __init__(self, dtype: DType, count: Extent, data: Any = None) -> None:
        #: Its elements as a flat array, if they are known before the plan runs, as an exported model's weights are.
        self.data = data
        self.dtype = dtype
        self.nbytes = count * dtype.itemsize


class Scalar(NamedTuple):
    """One of the Python numbers in a trace."""

    position: int
    dtype: DType


class View(NamedTuple):
    """A buffer as elements of some dtype. A result may have taken over the memory of another dtype."""

    buffer: Buffer
    dtype: Any


class Runtime:
    """An integer that is not worth a kernel of its own, such as the offset of a slice."""

    __slots__ = ("value",)

    def __init__(self, value: Extent) -> None:
        self.value = value


class Strided(NamedTuple):
    """Where a tensor's elements lie. Inside a kernel, `buffer` is a pointer."""

    buffer: Any
    offset: Any
    strides: Shape


def address(offset: Extent) -> Any:
    """An offset into a buffer, as a kernel should be given it."""
    return 0 if offset == 0 else Runtime(offset)


class TensorMap(NamedTuple):
    """A tensor as a GPU's copy engine reads it, in boxes. Inside a kernel it is a pointer."""

    buffer: Any
    offset: Any
    #: The adjacent axis comes first, and has no stride.
    sizes: Shape
    strides: Shape
    box: tuple[int, ...]


class Cases(NamedTuple):
    """Arguments that differ only in their parameters. Inside a kernel it is a function from a number to that case."""

    each: Sequence[Any]


class _Cases(NamedTuple):
    template: Any
    #: The position of the first case's parameters, and how many each case has.
    first: int
    width: int


class _Map(NamedTuple):
    number: int


class _Parameter(NamedTuple):
    position: int
    #: None for a size.
    dtype: DType | None
    is_pointer: bool


class Kernel(NamedTuple):
    """A kernel's source with its compile-time arguments: all that decides its code."""

    source: Callable[..., None]
    arguments: tuple[Any, ...]
    #: Threads in a block, on targets that have blocks.
    threads: int = 1

    def build(self, dialect: lang.Dialect) -> ir.Function:
        def bound(x: Any, beyond: lang.Value | None = None) -> Any:
            if type(x) is _Parameter:
                read = lang.pointer_parameter if x.is_pointer else lang.parameter
                return read(x.position, x.dtype or dialect.index, beyond)
            if type(x) is _Map:
                return lang.tensor_map(x.number)
            if type(x) is _Cases:
                return lambda number: bound(x.template, x.first + number * x.width)
            return tuple.__new__(type(x), [bound(item, beyond) for item in x]) if isinstance(x, tuple) else x

        with lang.building(self.source.__name__, dialect) as function:
            function.threads = self.threads
            self.source(*bound(self.arguments))
        return function


class Offer(NamedTuple):
    """A launch's work, as a vendor's library could do it."""

    problem: Any
    #: The positions of the problem's operands among the launch's parameters.
    operands: tuple[int, ...]


class Launch(NamedTuple):
    kernel: Kernel
    #: Each is a `Buffer`, a `Scalar` or a size.
    parameters: tuple[Any, ...]
    #: How many tasks or blocks run the kernel.
    tasks: Extent
    #: Roughly, the arithmetic that it does.
    work: int
    #: Other launches that give the same bits, for autotune to try, and a name for the problem that they solve.
    rivals: tuple[Launch, ...] = ()
    problem: str = ""
    #: Their buffers, offsets, sizes and strides are given as positions among the parameters.
    maps: tuple[TensorMap, ...] = ()
    #: If it has rivals or an offer, the buffers that it writes to.
    results: tuple[Buffer, ...] = ()
    offer: Offer | None = None

    def arguments(self) -> tuple[Any, ...]:
        """Those of a launch with neither maps nor `Cases`. Each buffer comes as a `View` of the dtype that is used."""
        given: list[Any] = [Runtime(x) if type(x) is int else x for x in self.parameters]

        def restored(x: Any) -> Any:
            if type(x) is _Parameter:
                return View(given[x.position], x.dtype) if x.is_pointer else given[x.position]
            return tuple.__new__(type(x), map(restored, x)) if isinstance(x, tuple) else x

        return restored(self.kernel.arguments)


def launch(source: Callable[..., None], *arguments: Any, tasks: Extent, work: int, threads: int = 1) -> Launch:
    """The launch of `source(*arguments)`."""
    parameters: dict[Any, _Parameter] = {}
    values: list[Any] = []
    maps: list[TensorMap] = []

    def position(x: Any) -> int:
        return lifted(Runtime(x) if type(x) is int else x).position

    def lifted(x: Any) -> Any:
        kind = type(x)
        if kind is TensorMap:
            sizes, strides = (tuple(map(position, each)) for each in (x.sizes, x.strides))
            maps.append(TensorMap(position(x.buffer), position(x.offset), sizes, strides, x.box))
            return _Map(len(maps) - 1)
        if kind is Cases:
            cases, first = [launch(source, case, tasks=0, work=0) for case in x.each], len(values)
            assert all(case.kernel == cases[0].kernel for case in cases)
            values.extend(value for case in cases for value in case.parameters)
            return _Cases(cases[0].kernel.arguments[0], first, len(cases[0].parameters))
        if kind in (Buffer, View, Scalar, Varying, Runtime):
            if x not in parameters:
                parameters[x] = _Parameter(len(values), getattr(x, "dtype", None), kind in (Buffer, View))
                values.append(x.value if kind is Runtime else x.buffer if kind is View else x)
            return parameters[x]
        return tuple.__new__(kind, map(lifted, x)) if isinstance(x, tuple) else x

    kernel = Kernel(source, lifted(arguments), threads)
    return Launch(kernel, tuple(values), tasks, work, maps=tuple(maps))
