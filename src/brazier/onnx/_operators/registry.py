"""The table of converters.

A converter is a function of tensors. It gets a node's inputs by position, and its attributes by keyword, in snake case.
So where a later opset made an attribute an input, one parameter serves both. It returns a value, or a tuple with one
for each output. Three keywords are filled in if it has them: `outputs`, their number; `generator`, from the attribute
`seed`; and `frame`, the state of the call, which has the device.
"""

from __future__ import annotations

import enum
import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import brazier as bz

#: A later opset may change what an operator means.
NEWEST_OPSET = 29

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Choice = TypeVar("_Choice")


class Runs(enum.Enum):
    """Where an operator runs when all its inputs are on the host."""

    ON_HOST = enum.auto()
    #: Its result may be far larger than its inputs, so the host computes it only as part of a shape.
    ON_HOST_IF_WANTED = enum.auto()
    #: It is random, runs a subgraph, or has a result that is not one array.
    ON_DEVICE = enum.auto()


class Converter:
    """A function, and how it takes its inputs. `reads`, `numbers` and `fixed` list names of its parameters.

    `passes_on` is where the function's `**` parameter goes, which tells the attributes that it takes.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        reads: str = "",
        numbers: str = "",
        fixed: str = "",
        raw: bool = False,
        runs: Runs = Runs.ON_HOST,
        on_host: Callable[..., Any] | None = None,
        passes_on: Callable[..., Any] | None = None,
    ) -> None:
        names = [name for each in (function, passes_on) if each for name in inspect.signature(each).parameters]
        self.function = function
        self.parameters = {*names, "seed"} if "generator" in names else set(names)
        #: The inputs that it gets as Python numbers and lists, even if a device must be read for that.
        self.reads = tuple(map(names.index, reads.split()))
        #: The inputs that it gets as Python numbers if they are scalars on the host.
        self.numbers = tuple(map(names.index, numbers.split()))
        #: The inputs that are not to be learned.
        self.fixed = tuple(map(names.index, fixed.split()))
        #: Whether its other inputs are left where they are, on the host or on the device.
        self.raw = raw
        self.runs = runs
        #: The same function of NumPy arrays, as a shortcut for the operators that shapes are computed with.
        self.on_host = on_host

    def keywords(self, attributes: dict[str, Any], outputs: int) -> dict[str, Any]:
        keywords = dict(attributes)
        if "outputs" in self.parameters:
            keywords["outputs"] = outputs
        if "seed" in keywords:
            keywords["generator"] = bz.Generator().manual_seed(hash(keywords.pop("seed")))
        return keywords


_CONVERTERS: defaultdict[str, dict[int, Converter]] = defaultdict(dict)


def converts(*ops: str, since: int = 1, **options: Any) -> Callable[[_Function], _Function]:
    """Registers a converter for the opsets from `since` to that of the next one. It takes `Converter`'s options."""

    def register(function: _Function) -> _Function:
        for op in ops:
            _CONVERTERS[op][since] = Converter(function, **options)
        return function

    return register


def is_registered(op: str) -> bool:
    return op in _CONVERTERS


def find_converter(op: str, opset: int) -> Converter | None:
    versions = [since for since in _CONVERTERS.get(op, ()) if since <= opset]
    return _CONVERTERS[op][max(versions)] if versions else None


def choose(attribute: str, value: Any, choices: Mapping[Any, _Choice]) -> _Choice:
    if value not in choices:
        raise NotImplementedError(f"onnx: {attribute} is {value!r}, but must be one of {', '.join(map(str, choices))}.")
    return choices[value]


def one(value: Any) -> Any:
    """An input that was read, as a number. Exporters often give a scalar one dimension."""
    while isinstance(value, list):
        (value,) = value
    return value
