"""Puts snapshots into tensors, with no op recorded, no kernel compiled and no second copy kept.

Only floats that go into a view or into a quantized tensor need ops.
"""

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
    packed = {cell: wholes.pop(cell) for cell, pair in list(wholes.items()) if pair[0].is_quantized or pair[1].packed}
    # Uploads cut the trace, which would compute every pending value that is still held. So first let go of them all.
    for cell, (_, snapshot) in wholes.items():
        if cell.value.buffer is None:
            lost = RuntimeError(f"{snapshot.name!r} has no value, because loading it was stopped. Load it again.")
            _rebind(cell, Value(cell.value.spec, lost))
    # A tensor is resident twice while it is copied, so the largest go first, when little else is.
    for tensor, snapshot in sorted(wholes.values(), key=lambda pair: -pair[1].nbytes):
        _rebind(tensor._cell, value_of(snapshot.to(tensor.dtype).tensor(tensor.device)))
    holders = [(tensor, tensor._cell) for tensor, _ in pairs if tensor._view is None and tensor._cell in packed]
    quantized = {cell: _quantized(*pair) for cell, pair in packed.items()}
    for tensor, cell in holders:
        if quantized[cell].is_quantized:
            tensor.requires_grad_(False).grad = None
        tensor.data = quantized[cell]
    for tensor, snapshot in pairs:
        if tensor._view is not None:
            tensor.detach().copy_(snapshot.tensor(tensor.device))


def _quantized(tensor: Tensor, snapshot: TensorSnapshot) -> Tensor:
    """A quantized snapshot is taken as it is. Any other gets the scheme of its tensor, as in `copy_`."""
    source = snapshot.to(tensor.dtype).tensor(tensor.device)
    if not tensor.is_quantized:
        return source
    tensor.detach().copy_(source)
    tensor.device._backend.flush()  # Frees the floats before the next are read.
    return tensor


def _rebind(cell: Cell, value: Value) -> None:
    cell.value.overwritten = tick()
    cell.value = value
