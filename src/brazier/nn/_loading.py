"""Puts the tensors of a `state_dict` into a module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier._autodiff.modes import no_grad
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor

if TYPE_CHECKING:
    from brazier.nn._module import Module

#: The name under which the result of a module's `get_extra_state` is saved, for its `set_extra_state`.
EXTRA_STATE = "_extra_state"
_ASSIGN = "assign_to_params_buffers"


class IncompatibleKeys(NamedTuple):
    """The keys that the module has and the `state_dict` lacks, and the other way round."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def load_state(root: Module, given: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(given, Mapping):
        raise TypeError(f"load_state_dict: expected a mapping from names to tensors, not {type(given).__name__}.")
    keys, faults = IncompatibleKeys([], []), list[str]()
    _load_tree(root, dict(given), "", assign, keys, faults)
    for label, names in zip(("Missing", "Unexpected"), keys, strict=True):
        if strict and names:
            faults.append(f"{label} key(s): {', '.join(map(str, names))}. Pass `strict=False` to skip them.")
    if faults:
        raise RuntimeError("\n  ".join([f"load_state_dict: the state does not fit {type(root).__name__}.", *faults]))
    return keys


def _load_tree(
    module: Module, state: dict[str, Any], prefix: str, assign: bool, keys: IncompatibleKeys, faults: list[str]
) -> None:
    module._load_from_state_dict(state, prefix, {_ASSIGN: assign}, True, *keys, faults)
    parts: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in state.items():
        parts[str(key)[len(prefix) :].partition(".")[0]][key] = value
    for name, child in module._module_table.items():
        if child is not None:
            _load_tree(child, parts[name], f"{prefix}{name}.", assign, keys, faults)
    for hook in module._hooks_at("after load"):
        hook(module, keys)


def load_own_state(
    self: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Loads one module without its children. A subclass may override it to read an older layout."""
    for hook in self._hooks_at("before load"):
        hook(self, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
    own = dict(self._own_state())
    names = [*own, EXTRA_STATE] if hasattr(self, "set_extra_state") else own
    for name in names:
        if (key := prefix + name) not in state_dict:
            if strict and name not in self._optional_state:
                missing_keys.append(key)
        elif name not in own:
            self.set_extra_state(state_dict[key])
        elif fault := _load_tensor(self, name, own[name], state_dict[key], local_metadata.get(_ASSIGN, False)):
            error_msgs.append(f"{key}: {fault}")
    for key in state_dict if strict else ():
        if str(key).startswith(prefix):
            name, dot, _ = str(key)[len(prefix) :].partition(".")
            if self._module_table.get(name) is None if dot else name not in names:
                unexpected_keys.append(key)


def _load_tensor(module: Module, name: str, own: Tensor, source: Any, assign: bool) -> str | None:
    """Returns what is wrong with `source`, if it cannot be loaded."""
    if not isinstance(source, Tensor):
        return f"expected a tensor, not {type(source).__name__}. Convert it with `brazier.tensor`."
    if not own.shape and source.shape == (1,):  # Old checkpoints store a scalar with one dimension.
        source = source[0]
    if source.shape != own.shape:
        return f"size mismatch: the state has {tuple(source.shape)}, but the module has {tuple(own.shape)}."
    if not assign:
        with no_grad():
            own.copy_(source)
    elif isinstance(own, Parameter):
        parameter = source if isinstance(source, Parameter) else Parameter(source, requires_grad=False)
        module._parameters[name] = parameter.requires_grad_(own.requires_grad and not source.is_quantized)
    else:
        module._buffers[name] = source
    return None
