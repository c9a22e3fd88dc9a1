"""Puts snapshots into tensors, with no op recorded, no kernel compiled and no second copy kept."""

from __future__ import annotations

from collections.abc import Sequence

from brazier._autodiff.tape import tick
from brazier._ops.value import Value
from brazier._tensor.base import Cell, value_of
from brazier._tensor.tensor import Tensor
from brazier.store._snapshot import TensorSnapshot


def overwrite(pairs: Sequence[tuple[Tensor, TensorSnapshot]]) -> None:
    """Each snapshot has its tensor's shape. Of several for one tensor the last counts, as in `load_state_dict`."""
    wholes = {tensor._cell: (tensor, snapshot) for tensor, snapshot in pairs if tensor._view is None}
    # Uploads cut the trace, which would compute every pending value that is still held. So first let go of them all.
    for cell, (_, snapshot) in wholes.items():
        if cell.value.buffer is None:
            lost = RuntimeError(f"{snapshot.name!r} has no value, because loading it was stopped. Load it again.")
            _rebind(cell, Value(cell.value.spec, lost))
    # A tensor is resident twice while it is copied, so the largest go first, when little else is.
    for tensor, snapshot in sorted(wholes.values(), key=lambda pair: -pair[1].nbytes):
        _rebind(tensor._cell, value_of(snapshot.to(tensor.dtype).tensor(tensor.device)))
    for tensor, snapshot in pairs:
        if tensor._view is not None:
            tensor.detach().copy_(snapshot.tensor(tensor.device))


def _rebind(cell: Cell, value: Value) -> None:
    cell.value.overwritten = tick()
    cell.value = value
