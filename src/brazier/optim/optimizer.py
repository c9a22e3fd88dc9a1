"""The base class of optimizers: parameter groups and their state."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeAlias

from brazier._core.native import native
from brazier._tensor.gradients import RemovableHandle
from brazier._tensor.tensor import Tensor
from brazier.optim._host_numbers import as_tensor

Group: TypeAlias = dict[str, Any]
Params: TypeAlias = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]
Closure: TypeAlias = Callable[[], Any]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


#: As an option's default, it makes each group give that option.
required = _Required()


def _flushing(step: Callable[..., Any]) -> Callable[..., Any]:
    """A step ends an iteration, so it is where a trace that repeats is cut and started."""

    @functools.wraps(step)
    def flushed(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if self._is_stepping:  # A subclass calls its parent's step.
            return step(self, *args, **kwargs)
        has_hooks = "_hooks" in self.__dict__
        for hook in self._hooks_for("step_pre") if has_hooks else ():
            (_, *args), kwargs = hook(self, (self, *args), kwargs) or ((self, *args), kwargs)  # type: ignore[assignment]
        self._is_stepping = True
        try:
            loss = step(self, *args, **kwargs)
        finally:
            self._is_stepping = False
        for hook in self._hooks_for("step_post") if has_hooks else ():
            hook(self, (self, *args), kwargs)
        for device in {parameter._spec.device for group in self.param_groups for parameter in group["params"]}:
            device._backend.flush()
        return loss

    return flushed


def _placed_like(parameter: Tensor, value: Any, keeps_dtype: bool = False) -> Any:
    """A copy of saved state, with its tensors on the parameter's device and its floats in the parameter's dtype."""
    if isinstance(value, Tensor):
        converts = value.is_floating_point() and parameter.is_floating_point() and not keeps_dtype
        return value.detach().to(parameter.device, parameter.dtype if converts else None, copy=True)
    if isinstance(value, dict):
        return {key: _placed_like(parameter, item, key == "step") for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_placed_like(parameter, item) for item in value)
    return copy.deepcopy(value)


class Optimizer:
    """Changes parameters by their gradients. A subclass passes its options as `defaults`, and defines `step`.

    `params` is parameters, (name, parameter) pairs, or groups: dicts with "params" and the options that differ.
    """

    #: Entries of `state` that are Python numbers, so that no step waits for the device, and tensors in `state_dict`.
    _host_numbers: ClassVar[dict[str, Callable[[Any], Any]]] = {}
    _is_stepping = False

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if isinstance(params, Tensor):
            raise TypeError(f"{name}: expected several parameters or groups, not one tensor. Put it in a list.")
        if not hasattr(params, "__iter__") and callable(params):
            raise TypeError(f"{name}: expected parameters, not a {type(params).__name__}. Pass `model.parameters()`.")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError(f"{name}: got an empty parameter list. A generator of parameters can be used only once.")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _flushing(cls.step)  # type: ignore[method-assign]

    def step(self, closure: Closure | None = None) -> Any:
        """Updates the parameters that have a gradient. `closure` recomputes the loss, which is then returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define `step`.")

    @native
    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients or, with `set_to_none=False`, fills them with zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                node = parameter._node
                if set_to_none and node is not None and node.watch is not None:
                    node.watch.grad = None
                elif (grad := parameter.grad) is not None:
                    parameter.grad = None if set_to_none else grad.detach_().zero_()

    def add_param_group(self, param_group: Group) -> None:
        """Adds parameters, with the defaults for the options that the group leaves out."""
        name = type(self).__name__
        if not isinstance(param_group, dict):
            raise TypeError(f"{name}: a parameter group is a dict, not {type(param_group).__name__}.")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError(f"{name}: a set has no fixed order, which saved state relies on. Use a list.")
        listed = [given] if isinstance(given, Tensor) else list(given)
        names = [item[0] for item in listed if isinstance(item, tuple)]
        parameters = [item[1] if isinstance(item, tuple) else item for item in listed]
        if names and len(names) != len(parameters):
            raise ValueError(f"{name}: only some parameters of the group have names. Name all of them, or none.")
        taken = {id(parameter) for group in self.param_groups for parameter in group["params"]}
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"{name}: only tensors can be optimized, not {type(parameter).__name__}.")
            if not parameter.is_leaf and not self.defaults.get("differentiable"):
                raise ValueError(f"{name}: cannot optimize a non-leaf tensor. Use `detach().requires_grad_()`.")
            if id(parameter) in taken:
                raise ValueError(f"{name}: a parameter {tuple(parameter.shape)} is in more than one parameter group.")
        if len(set(map(id, parameters))) != len(parameters):
            warnings.warn(f"{name}: the group has duplicate parameters. List each one once.", stacklevel=3)
        param_group["params"] = parameters
        if names:
            param_group["param_names"] = names
        for option, default in self.defaults.items():
            if default is required and option not in param_group:
                raise ValueError(f"{name}: a parameter group does not give the required option {option!r}.")
            param_group.setdefault(option, default)
        self.param_groups.append(param_group)

    def state_dict(self) -> dict[str, Any]:
        """The groups and the state, with each parameter replaced by its position among all groups.

        Its tensors follow later steps. To keep them as they are, save it or `deepcopy` it.
        """
        for hook in self._hooks_for("state_dict_pre"):
            hook(self)
        positions: dict[Tensor, int] = {}
        for position, parameter in enumerate(x for group in self.param_groups for x in group["params"]):
            positions.setdefault(parameter, position)
        groups = [
            {
                **{key: value for key, value in group.items() if key != "params"},
                "params": [*map(positions.get, group["params"])],
            }
            for group in self.param_groups
        ]
        state = {positions.get(key, key): copy.copy(value) for key, value in self.state.items()}
        for parameter, position in positions.items():
            for name in self._host_numbers.keys() & state.get(position, ()):
                kind = self._host_numbers[name]
                state[position][name] = as_tensor(self.state[parameter], name, kind, parameter.device)
        saved = {"state": state, "param_groups": groups}
        for hook in self._hooks_for("state_dict_post"):
            saved = hook(self, saved) or saved
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes the options and a copy of the state from an optimizer whose groups had the same sizes."""
        state_dict = dict(state_dict)
        for hook in self._hooks_for("load_state_dict_pre"):
            state_dict = hook(self, state_dict) or state_dict
        saved = copy.deepcopy(state_dict["param_groups"])
        theirs, ours = ([len(group["params"]) for group in groups] for groups in (saved, self.param_groups))
        if theirs != ours:
            raise ValueError(
                f"load_state_dict: the saved groups have {theirs} parameters, but this optimizer's have {ours}. "
                "Build it with the same groups."
            )
        parameters: dict[Any, Tensor] = {}
        for group, own in zip(saved, self.param_groups, strict=True):
            parameters.update(zip(group["params"], own["params"], strict=True))
            group.update({**own, **group, "params": own["params"]})
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in parameters:
                numbers = {name: kind(value[name]) for name, kind in self._host_numbers.items() if name in value}
                value = _placed_like(parameters[key], value | numbers if numbers else value)
            state[parameters.get(key, key)] = value
        self.__setstate__({"state": state, "param_groups": saved})
        for hook in self._hooks_for("load_state_dict_post"):
            hook(self)

    def _hooks_for(self, event: str) -> list[Callable[..., Any]]:
        return [*vars(self)["_hooks"][event].values()] if "_hooks" in vars(self) else []

    def _register(self, event: str, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        hooks = vars(self).setdefault("_hooks", defaultdict(OrderedDict))[event]
        handle = RemovableHandle(hooks, hook)
        hooks.move_to_end(handle.id, last=not prepend)
        return handle

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` before each step. It may return other `(args, kwargs)`."""
        return self._register("step_pre", hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` after each step."""
        return self._register("step_post", hook)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` before the state is collected."""
        return self._register("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` with the collected state. It may return a replacement."""
        return self._register("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` before loading. It may return a replacement."""
        return self._register("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` after loading."""
        return self._register("load_state_dict_post", hook, prepend)

    def __getstate__(self) -> dict[str, Any]:
        """Hooks stay with the original."""
        return {name: value for name, value in vars(self).items() if name not in ("_hooks", "_is_stepping")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        groups = []
        for number, group in enumerate(self.param_groups):
            options = [f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params"]
            groups.append(f"\nParameter Group {number}\n{''.join(options)}")
        return f"{type(self).__name__} ({''.join(groups)})"
