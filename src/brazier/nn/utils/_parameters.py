"""Picks, freezes and flattens a model's parameters."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from brazier._core.errors import ShapeError
from brazier._tensor.parameter import Parameter
from brazier._tensor.shaping import cat
from brazier._tensor.tensor import Tensor
from brazier.nn import init
from brazier.nn._module import Module
from brazier.nn.utils.parametrize import M


class ParamGroup:
    """A choice among any model's parameters, by their dotted names. With no arguments, it is all of them.

    A parameter must pass each test that is given: it is at or below one of the `paths`, its name contains a match of
    `regex`, and `predicate(name, parameter)` holds. Groups combine with `|`, `&` and `~`.

    >>> decayed = ParamGroup("encoder") & ~ParamGroup(regex="bias|norm")
    """

    def __init__(
        self,
        *paths: str,
        regex: str | re.Pattern[str] | None = None,
        predicate: Callable[[str, Tensor], bool] | None = None,
    ) -> None:
        self._prefixes = tuple(f"{path}." for path in paths)
        self._pattern = None if regex is None else re.compile(regex)
        self._predicate = predicate

    def matches(self, name: str, parameter: Tensor) -> bool:
        return (
            (not self._prefixes or f"{name}.".startswith(self._prefixes))
            and (self._pattern is None or self._pattern.search(name) is not None)
            and (self._predicate is None or bool(self._predicate(name, parameter)))
        )

    def named_parameters(self, module: Module) -> Iterator[tuple[str, Parameter]]:
        """Each chosen parameter once. A tied one is chosen if any of its names is."""
        seen = set()
        for name, parameter in module.named_parameters(remove_duplicate=False):
            if parameter not in seen and self.matches(name, parameter):
                seen.add(parameter)
                yield name, parameter

    def parameters(self, module: Module) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters(module)]

    def __or__(self, other: ParamGroup) -> ParamGroup:
        return ParamGroup(predicate=lambda *given: self.matches(*given) or other.matches(*given))

    def __and__(self, other: ParamGroup) -> ParamGroup:
        return ParamGroup(predicate=lambda *given: self.matches(*given) and other.matches(*given))

    def __invert__(self) -> ParamGroup:
        return ParamGroup(predicate=lambda *given: not self.matches(*given))


def group_of(choice: ParamGroup | str | None) -> ParamGroup:
    return ParamGroup() if choice is None else ParamGroup(choice) if isinstance(choice, str) else choice


def _chosen(op: str, module: Module, group: ParamGroup | str | None) -> list[Parameter]:
    chosen = group_of(group).parameters(module)
    if not chosen and group is not None:
        raise ValueError(f"{op}: the group has no parameter of {type(module).__name__}. See its `named_parameters()`.")
    return chosen


def freeze(module: M, group: ParamGroup | str | None = None) -> M:
    """Stops the training of all parameters, of a group, or of those below a path. It drops their gradients."""
    for parameter in _chosen("freeze", module, group):
        parameter.requires_grad_(False).grad = None
    return module


def unfreeze(module: M, group: ParamGroup | str | None = None) -> M:
    """Undoes `freeze`. Integer and quantized parameters cannot be trained, and stay as they are."""
    for parameter in _chosen("unfreeze", module, group):
        parameter.requires_grad_(parameter.dtype.is_inexact and not parameter.is_quantized)
    return module


def skip_init(module_cls: Callable[..., M], *args: Any, **kwargs: Any) -> M:
    """Builds a module while the random functions of `nn.init` do nothing, for weights that will be loaded."""
    token = init._SKIPPING.set(True)
    try:
        return module_cls(*args, **kwargs)
    finally:
        init._SKIPPING.reset(token)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return cat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copies consecutive pieces of a vector into the parameters."""
    listed = list(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if vec.shape != (sum(sizes),):
        raise ShapeError(f"vector_to_parameters: the vector is {tuple(vec.shape)}, but must be ({sum(sizes)},).")
    for parameter, piece in zip(listed, vec.detach().split(sizes), strict=True):
        parameter.data.copy_(piece.view(parameter.shape))
