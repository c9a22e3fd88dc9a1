"""Collectives on tensors. Each writes in place and off the tape, or with `async_op` gives a `Work` that will."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from datetime import timedelta

from brazier._backends.registry import synchronize
from brazier._core.errors import DeviceError, DTypeError, ShapeError
from brazier._distributed.engine import Kind, ReduceOp
from brazier._distributed.group import ProcessGroup
from brazier._distributed.work import Work
from brazier._distributed.world import Group, for_members, resolved, root_of
from brazier._tensor.base import require_tensor
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier._tensor.writes import adopt


def _ready(name: str, group: Group, *tensors: Tensor) -> ProcessGroup:
    """The group, once these tensors are known to be of one kind, and hold the results of its earlier collectives."""
    members = resolved(name, group)
    for x in tensors:
        require_tensor(name, x)
        if x.dtype is not tensors[0].dtype:
            raise DTypeError(f"{name}: the tensors must have one dtype, not {tensors[0].dtype} and {x.dtype}.")
        if x.device is not tensors[0].device:
            raise DeviceError(f"{name}: the tensors must be on one device, not on {tensors[0].device} and {x.device}.")
    members._settle(tensors)
    return members


def _require_one_each(name: str, group: ProcessGroup, parts: Sequence[Tensor], part: Tensor) -> None:
    if len(parts) != group.size() or any(x.shape != part.shape for x in parts):
        raise ShapeError(
            f"{name}: the list must have {group.size()} tensors of {tuple(part.shape)}, one for each rank, "
            f"but has {[tuple(x.shape) for x in parts]}."
        )


def _require_joined(name: str, group: ProcessGroup, whole: Tensor, part: Tensor) -> None:
    first, *rest = part.shape or (1,)
    stacked, joined = (group.size(), *part.shape), (group.size() * first, *rest)
    if tuple(whole.shape) not in (stacked, joined):
        raise ShapeError(
            f"{name}: {group.size()} parts of {tuple(part.shape)} make {joined} or {stacked}, not {tuple(whole.shape)}."
        )


def _handed(group: ProcessGroup, work: Work, async_op: bool) -> Work | None:
    if async_op:
        return work
    group._settle()
    return None


def _in_place(
    kind: Kind, x: Tensor, group: ProcessGroup, op: ReduceOp | None, root: int | None, async_op: bool
) -> Work | None:
    work = group._start(kind, kind, x, functools.partial(adopt, kind, x), targets=[x], op=op, root=root)
    return _handed(group, work, async_op)


@for_members
def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Work | None:
    """Every rank's tensor becomes the reduction of them all."""
    return _in_place("all_reduce", tensor, _ready("all_reduce", group, tensor), op, None, async_op)


@for_members
def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """The tensor of rank `dst` becomes the reduction of them all. The others stay as they are."""
    members = _ready("reduce", group, tensor)
    return _in_place("reduce", tensor, members, op, root_of("reduce", members, dst, group_dst), async_op)


@for_members
def broadcast(
    tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False, group_src: int | None = None
) -> Work | None:
    """Every rank's tensor becomes that of rank `src`."""
    members = _ready("broadcast", group, tensor)
    return _in_place("broadcast", tensor, members, None, root_of("broadcast", members, src, group_src), async_op)


@for_members
def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False) -> Work | None:
    """Each tensor in the list becomes that of the rank at its place. All have one shape."""
    name, targets = "all_gather", list(tensor_list)
    members = _ready(name, group, tensor, *targets)
    _require_one_each(name, members, targets, tensor)

    def deliver(gathered: Tensor) -> None:
        for target, part in zip(targets, gathered.unbind(), strict=True):
            adopt(name, target, part)

    return _handed(members, members._start(name, "all_gather", tensor, deliver, targets=targets), async_op)


@for_members
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """The output becomes the ranks' inputs, joined or stacked along the first dimension."""
    name = "all_gather_into_tensor"
    members = _ready(name, group, input_tensor, output_tensor)
    _require_joined(name, members, output_tensor, input_tensor)

    def deliver(gathered: Tensor) -> None:
        adopt(name, output_tensor, gathered.reshape(output_tensor.shape))

    return _handed(
        members, members._start(name, "all_gather", input_tensor, deliver, targets=[output_tensor]), async_op
    )


def _scatter(name: str, output: Tensor, parts: Tensor, op: ReduceOp, group: ProcessGroup) -> Work:
    return group._start(name, "reduce_scatter", parts, functools.partial(adopt, name, output), targets=[output], op=op)


@for_members
def reduce_scatter(
    output: Tensor, input_list: list[Tensor], op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Each rank's output becomes the reduction of the tensors at its place in all the lists."""
    name = "reduce_scatter"
    members = _ready(name, group, output, *input_list)
    _require_one_each(name, members, input_list, output)
    return _handed(members, _scatter(name, output, stack(input_list), op, members), async_op)


@for_members
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Like `reduce_scatter`, with the list joined or stacked along the first dimension."""
    name = "reduce_scatter_tensor"
    members = _ready(name, group, output, input)
    _require_joined(name, members, input, output)
    return _handed(members, _scatter(name, output, input.reshape(members.size(), *output.shape), op, members), async_op)


@for_members
def barrier(
    group: Group = None, async_op: bool = False, device_ids: list[int] | None = None, timeout: timedelta | None = None
) -> Work | None:
    """Waits until every rank has finished its earlier collectives and computed its tensors, and has come here.

    It covers every device, so it needs no `device_ids`.
    """
    members = resolved("barrier", group)
    if async_op:
        if timeout is not None:
            raise ValueError("barrier: with `async_op`, give the timeout to `wait`.")
        return members._meet("barrier")
    members._settle()
    synchronize()
    members._meet("barrier").wait(timeout)
    return None
