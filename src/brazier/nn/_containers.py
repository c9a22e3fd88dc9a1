"""Modules that hold other modules or parameters, as a list or a dict does."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, MutableMapping, ValuesView
from typing import Any, Self

from brazier._core.native import native
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor
from brazier.nn._module import Module

_PLAIN_CALL = Module.__call__


def _position(container: Any, index: int) -> int:
    index, length = operator.index(index), len(container)
    if not -length <= index < length:
        raise IndexError(f"{type(container).__name__}: index {index} is out of range for a length of {length}.")
    return index % length


def _learned(value: Any) -> Any:
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def _parameter_lines(module: Module) -> str:
    return "\n".join(f"({name}): Parameter {x._spec}" for name, x in module.named_parameters(recurse=False))


class _ModuleSequence(Module):
    """Children in order. Inserting or deleting one names them all by their positions again."""

    def __len__(self) -> int:
        return len(self._module_table)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._module_table.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._from_items(list(self._module_table.items())[index])
        return list(self._module_table.values())[_position(self, index)]

    def _from_items(self, items: list[tuple[str, Module]]) -> Module:
        raise NotImplementedError

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(list(self._module_table)[_position(self, index)], module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._refill(modules)

    def _refill(self, modules: list[Module]) -> None:
        self._modules.clear()
        self.extend(modules)

    def append(self, module: Module) -> Self:
        # A slice of a `Sequential` keeps its names, so the name of the next position may be taken.
        name = next(name for name in map(str, itertools.count(len(self))) if name not in self._module_table)
        self.add_module(name, module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        modules = list(self)
        modules.insert(index, module)
        self.append(module)  # So that what is no module is refused before any is taken out.
        self._refill(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        module = self[key]
        del self[key]
        return module

    __iadd__ = extend


class Sequential(_ModuleSequence):
    """Calls its modules in turn, each on the result of the one before. An `OrderedDict` gives them names."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)

    def _from_items(self, items: list[tuple[str, Module]]) -> Module:
        return type(self)(OrderedDict(items))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        """The same modules over again, and so with shared parameters."""
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    @native
    def forward(self, input: Any) -> Any:
        for module in self._module_table.values():
            # Without hooks, `Module.__call__` would only pass the input on, at a fifth of a small layer's cost.
            is_plain = type(module).__call__ is _PLAIN_CALL and not (
                module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
            )
            input = module.forward(input) if is_plain else module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _from_items(self, items: list[tuple[str, Module]]) -> Module:
        return ModuleList(module for _, module in items)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _child_lines(self) -> list[str]:
        """A run of equal layers is shown once."""
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({start}): {text}" if count == 1 else f"({start}-{start + count - 1}): {count} x {text}")
            start += count
        return lines


class ModuleDict(Module):
    """A dict whose modules are registered."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Any:
        return self._module_table[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._module_table)

    def __iter__(self) -> Iterator[str]:
        return iter(self._module_table)

    def __contains__(self, key: str) -> bool:
        return key in self._module_table

    def keys(self) -> KeysView[str]:
        return self._module_table.keys()

    def values(self) -> ValuesView[Any]:
        return self._module_table.values()

    def items(self) -> ItemsView[str, Any]:
        return self._module_table.items()

    def pop(self, key: str) -> Any:
        return self._modules.pop(key)

    def clear(self) -> None:
        self._modules.clear()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        for key, module in dict(modules).items():
            self[key] = module


class ParameterList(Module):
    """A list whose parameters are registered. A plain tensor that is put in becomes a parameter."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._length = 0
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._length))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ParameterList(list(self)[index])
        return getattr(self, str(_position(self, index)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(self, index)), _learned(value))

    def append(self, value: Any) -> Self:
        setattr(self, str(self._length), _learned(value))
        self._length += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        if isinstance(values, Tensor):
            raise TypeError("ParameterList: expected several parameters, not one tensor. Put it in a list.")
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    extra_repr = _parameter_lines


class ParameterDict(Module, MutableMapping[str, Any]):
    """A dict whose parameters are registered. As in PyTorch, the keys of a plain dict are taken in sorted order."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        self.update(() if parameters is None else parameters)

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self._keys and key not in self._parameter_table and hasattr(self, key):
            raise KeyError(f"{type(self).__name__} already has an attribute `{key}`. Choose another name.")
        setattr(self, key, _learned(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def update(self, parameters: Any) -> None:  # type: ignore[override]
        super().update(sorted(parameters.items()) if type(parameters) is dict else parameters)

    __eq__, __hash__ = object.__eq__, object.__hash__
    extra_repr = _parameter_lines
