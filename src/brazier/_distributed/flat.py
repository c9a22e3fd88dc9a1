"""Many tensors in one message, since each message costs a meeting of the ranks."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from brazier._autodiff.modes import no_grad
from brazier._distributed.group import ProcessGroup
from brazier._distributed.work import Work
from brazier._tensor.packed import is_quantized
from brazier._tensor.shaping import cat
from brazier._tensor.tensor import Tensor

# A broadcast needs room for two copies of a message.
_BROADCAST_BYTES = 256 << 20


def in_buckets(tensors: Iterable[Tensor], nbytes: float) -> list[list[Tensor]]:
    """Buckets of one dtype and device, each closed once it has `nbytes`, in the order of their last tensors."""
    closed: list[list[Tensor]] = []
    filling: dict[object, tuple[list[Tensor], int]] = {}
    for x in tensors:
        bucket, size = filling.pop((x.dtype, x.device), ([], 0))
        bucket.append(x)
        size += x.numel() * x.dtype.itemsize
        if size >= nbytes:
            closed.append(bucket)
        else:
            filling[x.dtype, x.device] = bucket, size
    return closed + [bucket for bucket, _ in filling.values()]


def flattened(tensors: Iterable[Tensor]) -> Tensor:
    return cat([x.reshape(-1) for x in tensors])


def unflattened(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Views of its first elements."""
    parts, start = [], 0
    for x in like:
        parts.append(flat[start : start + x.numel()].reshape(x.shape))
        start += x.numel()
    return parts


def _write(targets: Sequence[Tensor], flat: Tensor) -> None:
    for target, part in zip(targets, unflattened(flat, targets), strict=True):
        target.data.copy_(part)  # Through `data`, so that a tape which saved the old value still runs.


@no_grad()
def broadcast_all(group: ProcessGroup, name: str, tensors_by_root: Sequence[Sequence[Tensor]]) -> None:
    """Every rank's tensors in the first list become those of rank 0, in the second those of rank 1, and so on."""
    earlier: Work | None = None
    for root, tensors in enumerate(tensors_by_root):
        for x in filter(is_quantized, tensors):
            x.copy_(group._broadcast(name, x.detach().to("cpu"), root))
        for bucket in in_buckets((x for x in tensors if not is_quantized(x)), _BROADCAST_BYTES):
            work = group._start(name, "broadcast", flattened(bucket), functools.partial(_write, bucket), root=root)
            if earlier is not None:
                earlier.wait()
            earlier = work
    if earlier is not None:
        earlier.wait()
