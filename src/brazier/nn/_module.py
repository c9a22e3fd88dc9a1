"""The base class of layers and models."""

from __future__ import annotations

import builtins
import itertools
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from brazier._autodiff.modes import is_grad_enabled, no_grad
from brazier._backends.registry import DeviceLike, host
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.native import native
from brazier._tensor.conversion import MemoryFormat, parse_target
from brazier._tensor.gradients import RemovableHandle
from brazier._tensor.parameter import Buffer, Parameter
from brazier._tensor.tensor import Tensor
from brazier.nn._backward_hooks import BackwardHooks
from brazier.nn._loading import EXTRA_STATE, IncompatibleKeys, load_own_state, load_state
from brazier.nn._members import Members

_TABLES = ("_parameter_table", "_buffer_table", "_module_table")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_hooks", "_state_hooks")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _add_hook(hooks: dict[int, Any], entry: Any, prepend: bool) -> RemovableHandle:
    handle = RemovableHandle(hooks, entry)
    for key in list(hooks)[:-1] if prepend else ():
        hooks[key] = hooks.pop(key)
    return handle


class Module:
    """A function with state. Assign parameters, buffers and other modules in `__init__`, and define `forward`.

    Members are ordinary attributes and the class has no `__getattr__`, so `self.weight` costs what any attribute does.
    """

    training: bool
    _parameter_table: dict[str, Parameter | None]
    _buffer_table: dict[str, Tensor | None]
    _module_table: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: dict[int, tuple[Callable[..., Any], bool]]
    _forward_hooks: dict[int, tuple[Callable[..., Any], bool, bool]]
    #: Each hook, and whether it runs before the module's backward pass.
    _backward_hooks: dict[int, tuple[Callable[..., Any], bool]]
    #: Each hook, and its moment: "before save", "after save", "before load" or "after load".
    _state_hooks: dict[int, tuple[Callable[..., Any], str]]
    #: The names that a `state_dict` may lack, even when it is loaded strictly.
    _optional_state: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        vars(self).update(
            {table: {} for table in (*_TABLES, *_HOOKS)},
            training=True,
            _non_persistent_buffers_set=set(),
        )

    # Calling

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot be called, as it does not define `forward`.")

    forward: Callable[..., Any] = _missing_forward

    @native
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks or self._forward_pre_hooks or self._backward_hooks:
            return self._call_with_hooks(args, kwargs)
        return self.forward(args[0]) if len(args) == 1 and not kwargs else self.forward(*args, **kwargs)

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        output, waiting = None, list(self._forward_hooks.values())
        try:
            for hook, with_kwargs in list(self._forward_pre_hooks.values()):
                changed = hook(self, args, kwargs) if with_kwargs else hook(self, args)
                if changed is not None and with_kwargs:
                    args, kwargs = changed
                elif changed is not None:
                    args = changed if isinstance(changed, tuple) else (changed,)
            backward = BackwardHooks(self) if self._backward_hooks and is_grad_enabled() else None
            args = args if backward is None else backward.watch_inputs(args)
            output = self.forward(*args, **kwargs)
            while waiting:
                hook, with_kwargs, _ = waiting.pop(0)
                changed = hook(self, args, kwargs, output) if with_kwargs else hook(self, args, output)
                output = output if changed is None else changed
            return output if backward is None else backward.watch_output(output)
        except Exception:
            for hook, with_kwargs, always_call in waiting:
                if always_call:
                    hook(self, args, *([kwargs] if with_kwargs else []), output)
            raise

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs])` before `forward`. What it returns replaces the arguments."""
        return _add_hook(self._forward_pre_hooks, (hook, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs], output)` after `forward`. What it returns replaces the output."""
        return _add_hook(self._forward_hooks, (hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_output)` before the module's backward pass. It may return other gradients."""
        return _add_hook(self._backward_hooks, (hook, True), prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` after it. What it returns replaces `grad_input`."""
        return _add_hook(self._backward_hooks, (hook, False), prepend)

    register_backward_hook = register_full_backward_hook

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing, as every module is compiled."""

    # Registering

    @property
    def _parameters(self) -> Members:
        return Members(self._parameter_table, vars(self))

    @property
    def _buffers(self) -> Members:
        return Members(self._buffer_table, vars(self))

    @property
    def _modules(self) -> Members:
        return Members(self._module_table, vars(self))

    def _register(self, table: str, kind: builtins.type, name: str, member: Any) -> None:
        attributes = vars(self)
        if table not in attributes:
            raise AttributeError(f"Cannot set `{name}` yet. Call `super().__init__()` first in {type(self).__name__}.")
        if not isinstance(name, str):
            raise TypeError(f"The name of a member must be a string, not {type(name).__name__}.")
        if not name or "." in name:
            raise KeyError(f"The name of a member cannot be empty or have a dot, but is {name!r}.")
        if member is not None and not isinstance(member, kind):
            raise TypeError(f"`{name}` takes a {kind.__name__} or None, not {type(member).__name__}.")
        if name not in attributes[table] and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute `{name}`. Choose another name.")
        attributes[table][name] = attributes[name] = member

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register("_parameter_table", Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register("_buffer_table", Tensor, name, tensor)
        transient = self._non_persistent_buffers_set
        (transient.discard if persistent else transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register("_module_table", Module, name, module)

    register_module = add_module

    def _forget(self, name: str, unless_in: str | None = None) -> None:
        """Frees a name. One that stays in its table keeps its place in the `state_dict`."""
        attributes = vars(self)
        if unless_in is None or name not in attributes.get(unless_in, ()):
            attributes.pop(name, None)
            attributes.get("_non_persistent_buffers_set", set()).discard(name)
            for table in _TABLES:
                attributes.get(table, {}).pop(name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if isinstance(value, Parameter) or name in attributes.get("_parameter_table", ()):
            self._forget(name, unless_in="_parameter_table")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in attributes.get("_module_table", ()):
            self._forget(name, unless_in="_module_table")
            if hasattr(type(self), name) and "_module_table" in attributes:  # As after `head = None` in the class.
                self._module_table.setdefault(name, None)
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self._forget(name, unless_in="_buffer_table")
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_buffer_table", ()):
            self._register("_buffer_table", Tensor, name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._forget(name)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __copy__(self) -> Self:
        """The same members in tables of its own, as the tables must agree with the attributes."""
        twin = object.__new__(type(self))
        tables = {table: vars(self)[table].copy() for table in (*_TABLES, "_non_persistent_buffers_set")}
        vars(twin).update(vars(self), **tables)
        return twin

    # Walking

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each before its children."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            for name, child in self._module_table.items():
                if child is not None:
                    yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _named_members(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners: Iterable[tuple[str, Module]] = (
            self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        )
        for path, owner in owners:
            for name, member in vars(owner)[table].items():
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen.add(id(member))
                    yield _joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members("_parameter_table", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members("_buffer_table", prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return self._named_members("_module_table", "", recurse=False, remove_duplicate=True)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once, however many modules share it."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def _find(self, target: str, table: str, kind: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        member = vars(owner)[table].get(name)
        if member is None:
            raise AttributeError(f"{type(owner).__name__} has no {kind} `{name}`. It has {list(vars(owner)[table])}.")
        return member

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path, such as `blocks.0.attention`."""
        return self._find(target, "_module_table", "submodule") if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts a module at a dotted path. With `strict`, one must be there already."""
        path, _, name = target.rpartition(".")
        if strict:
            self.get_submodule(target)
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        return self._find(target, "_parameter_table", "parameter")

    def get_buffer(self, target: str) -> Tensor:
        return self._find(target, "_buffer_table", "buffer")

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be True or False, not {mode!r}.")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if (grad := parameter.grad) is not None:
                parameter.grad = None if set_to_none else grad.detach_().zero_()

    # State

    def _own_state(self) -> list[tuple[str, Tensor]]:
        members = itertools.chain(self._parameter_table.items(), self._buffer_table.items())
        return [(name, x) for name, x in members if x is not None and name not in self._non_persistent_buffers_set]

    def _hooks_at(self, moment: str) -> list[Callable[..., Any]]:
        return [hook for hook, when in self._state_hooks.values() if when == moment]

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before the state is collected."""
        return RemovableHandle(self._state_hooks, (hook, "before save"))

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, metadata)`, which may edit the state."""
        return RemovableHandle(self._state_hooks, (hook, "after save"))

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, *arguments of _load_from_state_dict)`, which may edit the state before it is loaded."""
        return RemovableHandle(self._state_hooks, (hook, "before load"))

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)`, which may edit the two lists."""
        return RemovableHandle(self._state_hooks, (hook, "after load"))

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._own_state():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if hasattr(self, "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    _load_from_state_dict = load_own_state

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name. Writes to the values reach the module."""
        state = OrderedDict() if destination is None else destination
        for hook in self._hooks_at("before save"):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._module_table.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._hooks_at("after save"):
            hook(self, state, prefix, {})
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies the given tensors in. With `assign`, they replace the module's own, with their dtype and device."""
        return load_state(self, state_dict, strict, assign)

    # Converting

    def _apply(self, fn: Callable[[Tensor], Tensor]) -> Self:
        """Parameters stay the same objects, so that ties and optimizers still hold."""
        with no_grad():
            for parameter in self.parameters():
                parameter.data = fn(parameter)
                if (grad := parameter.grad) is not None:
                    grad.data = fn(grad)
        converted = {buffer: fn(buffer) for buffer in self.buffers()}
        for module in self.modules():
            module._buffers.update({name: converted[x] for name, x in module._buffer_table.items() if x is not None})
        return self

    def to(
        self,
        *args: Any,
        device: DeviceLike = None,
        dtype: DType | None = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> Self:
        """Moves all parameters and buffers to a device, converts all but the integers to a dtype, or both."""
        target, dtype = parse_target(args, device, dtype)
        if dtype is not None and not dtype.is_inexact:
            raise TypeError(f"to: a module takes only a floating-point or complex dtype, not {dtype}.")
        return self._apply(lambda x: x.to(device=target, dtype=dtype if x.dtype.is_inexact else None))

    def to_empty(self, *, device: DeviceLike, recurse: bool = True) -> Self:
        """Gives all parameters and buffers zeros on a device, and copies nothing."""
        own = {*self.parameters(recurse), *self.buffers(recurse)}
        own |= {grad for parameter in self.parameters(recurse) if (grad := parameter.grad) is not None}
        return self._apply(lambda x: x.new_empty(x.shape, device=device) if recurse or x in own else x)

    def type(self, dst_type: DType | builtins.type | str) -> Self:
        """Converts all parameters and buffers, the integer ones too."""
        return self._apply(lambda x: x.type(dst_type))

    def cpu(self) -> Self:
        return self.to(host())

    def cuda(self, device: int | DeviceLike = None) -> Self:
        return self.to(device if isinstance(device, str | Device) else Device("cuda", device))

    def _to_real(self, dtype: DType) -> Self:
        """Unlike `to`, it leaves complex tensors as they are."""
        return self._apply(lambda x: x.to(dtype) if x.dtype.is_floating_point else x)

    def half(self) -> Self:
        return self._to_real(dtypes.float16)

    def bfloat16(self) -> Self:
        return self._to_real(dtypes.bfloat16)

    def float(self) -> Self:
        return self._to_real(dtypes.float32)

    def double(self) -> Self:
        return self._to_real(dtypes.float64)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def _settings(self, *names: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _changed_settings(self, **defaults: Any) -> str:
        """The settings that differ from their defaults, each after a comma."""
        return "".join(f", {name}={own}" for name, value in defaults.items() if (own := getattr(self, name)) != value)

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._module_table.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr().splitlines(), self._child_lines()
        if not children and len(extra) <= 1:
            return f"{self._get_name()}({''.join(extra)})"
        body = textwrap.indent("\n".join(extra + children), "  ")
        return f"{self._get_name()}(\n{body}\n)"
