"""Puts the tensors of a `state_dict` into a module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from brazier._autodiff.modes import no_grad
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor

if TYPE_CHECKING:
    from brazier.nn._module import Module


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
    known, missing, faults = set(), [], []
    for path, module in root.named_modules(remove_duplicate=False):
        for name, own in module._own_state():
            key = f"{path}.{name}" if path else name
            known.add(key)
            if key not in given:
                if name not in module._optional_state:
                    missing.append(key)
            elif fault := _load_tensor(module, name, own, given[key], assign):
                faults.append(f"{key}: {fault}")
    unexpected = [key for key in given if key not in known]
    for label, keys in (("Missing", missing), ("Unexpected", unexpected)):
        if strict and keys:
            faults.append(f"{label} key(s): {', '.join(map(str, keys))}. Pass `strict=False` to skip them.")
    if faults:
        raise RuntimeError("\n  ".join([f"load_state_dict: the state does not fit {type(root).__name__}.", *faults]))
    return IncompatibleKeys(missing, unexpected)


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
        module._parameters[name] = parameter.requires_grad_(own.requires_grad)
    else:
        module._buffers[name] = source
    return None
