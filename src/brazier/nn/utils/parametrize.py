"""Makes a module's parameter or buffer a function of other tensors, which is computed each time that it is read.

The module gets a subclass of its class with a property of that name. The tensors behind it move to
`module.parametrizations[name]`, as `original` or as `original0`, `original1`, and so on.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from brazier._autodiff.modes import no_grad
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor
from brazier.nn._containers import ModuleDict, ModuleList
from brazier.nn._module import Module

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

M = TypeVar("M", bound=Module)
_CACHE: contextvars.ContextVar[dict[Module, Tensor] | None] = contextvars.ContextVar("cache", default=None)


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Inside it, each parametrized tensor is computed once, as suits a recurrent network."""
    outer = _CACHE.get()
    token = _CACHE.set({} if outer is None else outer)
    try:
        yield
    finally:
        _CACHE.reset(token)


def _inverse(parametrization: Module, value: Any) -> Any:
    """Without a `right_inverse`, the value is taken to be its own."""
    with no_grad(), contextlib.suppress(NotImplementedError):
        return parametrization.right_inverse(value) if hasattr(parametrization, "right_inverse") else value
    return value


def _require_alike(name: str, result: Tensor, original: Tensor) -> None:
    if (result.shape, result.dtype) != (original.shape, original.dtype):
        raise ValueError(
            f"register_parametrization: `{name}` is {original._spec}, but the parametrization gives {result._spec}. "
            "Pass `unsafe=True` to allow that."
        )


class ParametrizationList(ModuleList):
    """The tensors behind one parametrized tensor, and the modules that are applied to them in turn."""

    def __init__(self, modules: Iterable[Module], original: Tensor) -> None:
        super().__init__(modules)
        self._is_learned = isinstance(original, Parameter)
        parts: Any = functools.reduce(lambda value, each: _inverse(each, value), list(self)[::-1], original)
        self.is_tensor = isinstance(parts, Tensor)
        if self.is_tensor:  # It stays the same object, so that optimizers and ties still hold.
            original.data, parts = parts, [original]
        elif self._is_learned:
            parts = [Parameter(x, original.requires_grad and x.dtype.is_inexact) for x in parts]
        self._names = ["original"] if self.is_tensor else [f"original{n}" for n in range(len(parts))]
        for name, part in zip(self._names, parts, strict=True):
            _register(self, name, part)

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names]

    def _through(self, modules: Sequence[Module]) -> Tensor:
        values = self._originals()
        for module in modules:
            values = [module(*values)]
        return values[0]

    def forward(self) -> Tensor:
        return self._through(list(self))

    def right_inverse(self, value: Any) -> None:
        """Sets the originals so that `forward` gives this value."""
        with no_grad():
            for module in list(self)[::-1]:
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(f"Cannot assign through {type(module).__name__}: it has no `right_inverse`.")
                value = module.right_inverse(value)
            for original, part in zip(self._originals(), [value] if self.is_tensor else value, strict=True):
                original.copy_(part)


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _computed(name: str) -> property:
    def get(module: Module) -> Tensor:
        chain, cache = module.parametrizations[name], _CACHE.get()
        if cache is None:
            return chain()
        return cache[chain] if chain in cache else cache.setdefault(chain, chain())

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


@functools.lru_cache(1 << 10)
def _class_with(base: type, names: tuple[str, ...]) -> type[Module]:
    """These classes never change, so copies of a module can share one."""
    members: dict[str, Any] = {name: _computed(name) for name in names}
    members["__reduce_ex__"] = lambda module, _: (_blank, (base, names), vars(module))
    return type(f"Parametrized{base.__name__}", (base,), members) if names else base


def _blank(base: type, names: tuple[str, ...]) -> Module:
    return object.__new__(_class_with(base, names))


def _set_class(module: Module, base: type) -> None:
    module.__class__ = _class_with(base, tuple(module.parametrizations) if is_parametrized(module) else ())


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module is parametrized or, without a name, any is."""
    chains = module._module_table.get("parametrizations")
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def type_before_parametrizations(module: Module) -> type[Module]:
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def _install(module: Module, name: str, chain: ParametrizationList) -> None:
    base = type_before_parametrizations(module)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    if not is_parametrized(module, name):
        delattr(module, name)
    module.parametrizations[name] = chain
    _set_class(module, base)


def register_parametrization(module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False) -> M:
    """From now on, the module's tensor is `parametrization` of what it was.

    If the parametrization has a `right_inverse`, that gives the starting values, and serves assignments. The first
    one of a tensor may split it into several. Unless it is `unsafe`, the shape and dtype must stay the same.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            _require_alike(tensor_name, parametrization(before), before)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    original = module._parameter_table.get(tensor_name, module._buffer_table.get(tensor_name))
    if original is None:
        raise ValueError(
            f"register_parametrization: {type(module).__name__} has no parameter or buffer `{tensor_name}`."
        )
    before = original.detach()
    chain = ParametrizationList([parametrization], original)
    try:
        if not unsafe:
            _require_alike(tensor_name, chain(), before)
    except Exception:
        original.data = before
        raise
    _install(module, tensor_name, chain)
    return module


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Makes the tensor a plain one again, with its present value or else with its original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"remove_parametrizations: `{tensor_name}` of {type(module).__name__} is not parametrized.")
    _uninstall(module, tensor_name, _settled(module.parametrizations[tensor_name], leave_parametrized))
    return module


def _settled(chain: ParametrizationList, leave_parametrized: bool) -> Tensor:
    if not (chain.is_tensor or leave_parametrized):
        raise ValueError("remove_parametrizations: there are several originals. Pass `leave_parametrized=True`.")
    with no_grad():
        value = chain() if leave_parametrized else chain.original
    if chain.is_tensor:
        chain.original.data = value
        return chain.original
    return Parameter(value, any(x.requires_grad for x in chain._originals())) if chain._is_learned else value


def _uninstall(module: Module, name: str, tensor: Tensor) -> None:
    base = type_before_parametrizations(module)
    del module.parametrizations[name]
    if not module.parametrizations:
        del module.parametrizations
    _set_class(module, base)
    _register(module, name, tensor)
