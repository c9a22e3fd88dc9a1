"""Snapshots out of modules and into them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from brazier._core.dtypes import can_cast
from brazier._store import files
from brazier._store.errors import CheckpointError
from brazier._store.files import FileLike
from brazier._store.formats import burnpack
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.store._adapters import Adapter
from brazier.store._snapshot import TensorSnapshot, by_name
from brazier.store._stores import BurnpackStore, SafetensorsStore, Store
from brazier.store._writing import overwrite

Filter: TypeAlias = Callable[[str], bool]
Remap: TypeAlias = Callable[[Iterable[TensorSnapshot]], Iterable[TensorSnapshot]]

_MAX_NAMES_SHOWN = 10


@dataclass(frozen=True)
class LoadResult:
    """What became of each name."""

    #: The module's tensors that were loaded, directly or through one that they are tied to.
    applied: list[str] = field(default_factory=list)
    #: Left out by the filter or the adapter.
    skipped: list[str] = field(default_factory=list)
    #: In the module, but not among the snapshots.
    missing: list[str] = field(default_factory=list)
    #: Among the snapshots, but not in the module.
    unused: list[str] = field(default_factory=list)
    #: In both, but of the wrong shape or kind of number, with the reason.
    errors: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"applied: {len(self.applied)}"] if self.applied else []
        misfits = [f"{name} ({reason})" for name, reason in self.errors.items()]
        groups = {"skipped": self.skipped, "missing": self.missing, "unused": self.unused, "errors": misfits}
        for label, names in groups.items():
            if names:
                more = f", and {len(names) - _MAX_NAMES_SHOWN} more" if len(names) > _MAX_NAMES_SHOWN else ""
                lines.append(f"{label}: {', '.join(names[:_MAX_NAMES_SHOWN])}{more}")
        return "\n".join(lines)


class _Slot(NamedTuple):
    name: str
    tensor: Tensor
    layer: Module
    is_optional: bool

    @property
    def elements(self) -> object:
        """Equal for tensors that are tied."""
        return self.tensor._cell, self.tensor._view and self.tensor._view.chain


def _layers(op: str, module: Module) -> dict[str, Module]:
    if not isinstance(module, Module):
        raise TypeError(f"{op}: expected a module, not {type(module).__name__}.")
    layers = dict(module.named_modules(remove_duplicate=False))
    for layer in layers.values():
        if _customises_state(layer):
            raise NotImplementedError(
                f"{op}: {type(layer).__name__} has extra state or changes its `state_dict`, but a store sees only "
                "parameters and buffers. Use `state_dict` with `brazier.save` and `brazier.load`."
            )
    return layers


def _customises_state(layer: Module) -> bool:
    return (
        hasattr(layer, "get_extra_state")
        or any(
            getattr(type(layer), name) is not getattr(Module, name) for name in ("state_dict", "_save_to_state_dict")
        )
        or any(layer._hooks_at(moment) for moment in ("before save", "after save"))
    )


def _slots(layers: Mapping[str, Module]) -> Iterator[_Slot]:
    for path, layer in layers.items():
        for name, tensor in layer._own_state():
            yield _Slot(f"{path}.{name}" if path else name, tensor, layer, name in layer._optional_state)


def collect(
    module: Module, *, filter: Filter | None = None, adapter: Adapter | None = None, remap: Remap | None = None
) -> list[TensorSnapshot]:
    """The parameters and persistent buffers as they are now: filtered by name, then adapted, then renamed."""
    slots = [slot for slot in _slots(_layers("collect", module)) if filter is None or filter(slot.name)]
    for slot in slots:
        if slot.tensor.is_quantized:
            raise NotImplementedError(
                f"collect: {slot.name!r} is quantized, but a store writes only plain tensors. "
                "Use `brazier.save(module.state_dict(), path)`, which `load_module` reads."
            )
    snapshots = [TensorSnapshot.of(slot.name, slot.tensor, slot.layer) for slot in slots]
    if adapter is not None:
        snapshots = [adapted for adapted in map(adapter.adapt, snapshots) if adapted is not None]
    return list(by_name("collect", snapshots if remap is None else remap(snapshots)).values())


def apply(
    module: Module,
    snapshots: Iterable[TensorSnapshot],
    *,
    remap: Remap | None = None,
    adapter: Adapter | None = None,
    filter: Filter | None = None,
) -> LoadResult:
    """Writes each snapshot that fits to the tensor of its name, which keeps its dtype and device, and reports on all.

    Snapshots are renamed, then adapted, then filtered, so `filter` sees the module's names. Only those that are used
    are read.
    """
    result, pairs = _match("apply", module, snapshots, remap, adapter, filter)
    overwrite(pairs)
    return result


def _match(
    op: str,
    module: Module,
    snapshots: Iterable[TensorSnapshot],
    remap: Remap | None,
    adapter: Adapter | None,
    filter: Filter | None,
) -> tuple[LoadResult, list[tuple[Tensor, TensorSnapshot]]]:
    layers, kept, dropped = _layers(op, module), [], set()
    for name, snapshot in by_name(op, snapshots if remap is None else remap(snapshots)).items():
        placed = replace(snapshot, module=layers.get(name.rpartition(".")[0]))
        if (adapted := placed if adapter is None else adapter.adapt(placed)) is None:
            dropped.add(name)
        else:
            kept.append(adapted)
    offered, slots = by_name(op, kept), {slot.name: slot for slot in _slots(layers)}

    result, pairs, absent = LoadResult(), [], []
    for name in dict.fromkeys([*slots, *offered, *sorted(dropped)]):
        if (name in dropped and name not in offered) or (filter is not None and not filter(name)):
            result.skipped.append(name)
        elif name not in slots:
            result.unused.append(name)
        elif name not in offered:
            absent.append(slots[name])
        elif reason := _misfit(slots[name].tensor, fitted := _as_scalar_for(slots[name].tensor, offered[name])):
            result.errors[name] = reason
        else:
            result.applied.append(name)
            pairs.append((slots[name].tensor, fitted))
    written = {slots[name].elements: snapshot for name, (_, snapshot) in zip(result.applied, pairs, strict=True)}
    for slot in absent:
        if slot.elements in written:
            result.applied.append(slot.name)
            pairs.append((slot.tensor, written[slot.elements]))  # If it becomes quantized, its twin must follow.
        elif not slot.is_optional:
            result.missing.append(slot.name)
    return result, pairs


def _as_scalar_for(tensor: Tensor, snapshot: TensorSnapshot) -> TensorSnapshot:
    """Burn and old versions of PyTorch store a scalar with one dimension."""
    if not tensor.shape and snapshot.shape == (1,):
        return snapshot.map(lambda array: array.reshape(()), shape=())
    return snapshot


def _misfit(tensor: Tensor, snapshot: TensorSnapshot) -> str | None:
    if snapshot.shape != tensor.shape:
        return f"it is {tuple(snapshot.shape)}, but the module's is {tuple(tensor.shape)}"
    if not can_cast(snapshot.dtype, tensor.dtype):
        return f"it is {snapshot.dtype.name}, which the module's {tensor.dtype.name} cannot hold"
    return None


def save_module(
    module: Module,
    store: Store | FileLike,
    *,
    filter: Filter | None = None,
    adapter: Adapter | None = None,
    remap: Remap | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes what `collect` gives. A path that ends in .bpk gets Burnpack, and any other file safetensors."""
    if not isinstance(store, Store):
        is_burnpack = isinstance(store, str | os.PathLike) and Path(store).suffix == burnpack.SUFFIX
        store = BurnpackStore(store) if is_burnpack else SafetensorsStore(store)
    store.write(collect(module, filter=filter, adapter=adapter, remap=remap), metadata)


def load_module(
    module: Module,
    store: Store | FileLike | bytes,
    *,
    strict: bool = True,
    remap: Remap | None = None,
    adapter: Adapter | None = None,
    filter: Filter | None = None,
) -> LoadResult:
    """Applies a file of any format to a module, or raises `CheckpointError` before changing it if they do not fit.

    With `strict=False`, missing and unused names are only reported. A tensor of the wrong shape must be filtered out.
    A weight that is quantized in the file becomes so in the module, and is frozen.
    """
    store = store if isinstance(store, Store) else Store(store)
    result, pairs = _match("load_module", module, store.snapshots(), remap, adapter, filter)
    if result.errors or (strict and (result.missing or result.unused)):
        fix = "Leave the errors out with `filter`" if result.errors else "Pass `strict=False` to load the rest"
        raise CheckpointError(
            f"load_module: {files.describe(store.file)} does not fit {type(module).__name__}, so nothing was loaded.\n"
            f"{replace(result, applied=[], skipped=[])}\n{fix}, or use `remap`, `adapter` or the store's `key`."
        )
    overwrite(pairs)
    return result
