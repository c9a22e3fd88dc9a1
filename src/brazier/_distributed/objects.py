"""Collectives on Python objects. They are pickled, so the ranks must trust each other, and always travel by MPI."""

from __future__ import annotations

from typing import Any

from brazier._distributed.group import ProcessGroup
from brazier._distributed.world import Group, for_members, resolved, root_of


def _one_each(name: str, group: ProcessGroup, items: list[Any] | None) -> list[Any]:
    if not isinstance(items, list) or len(items) != group.size():
        raise ValueError(f"{name}: expected a list with a place for each of {group.size()} ranks, not {items!r}.")
    return items


@for_members
def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Fills the list with each rank's object."""
    members = resolved("all_gather_object", group)
    _one_each("all_gather_object", members, object_list)
    object_list[:] = members._all_gather("all_gather_object", obj)


@for_members
def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Fills the list of rank `dst`, by default 0, with each rank's object. The others give no list."""
    members = resolved("gather_object", group)
    root = root_of("gather_object", members, 0 if dst is None and group_dst is None else dst, group_dst)
    if members.rank() != root and object_gather_list:
        raise ValueError("gather_object: only the rank that receives may give a list.")
    places = _one_each("gather_object", members, object_gather_list) if members.rank() == root else []
    places[:] = members._gather(f"gather_object to rank {members._channel.ranks[root]}", obj, root)


@for_members
def broadcast_object_list(
    object_list: list[Any], src: int | None = None, group: Group = None, *, group_src: int | None = None
) -> None:
    """Fills every rank's list with the objects of rank `src`, by default 0. All lists have one length."""
    members = resolved("broadcast_object_list", group)
    root = root_of("broadcast_object_list", members, 0 if src is None and group_src is None else src, group_src)
    call = f"broadcast_object_list of {len(object_list)} from rank {members._channel.ranks[root]}"
    object_list[:] = members._broadcast(call, object_list, root)


@for_members
def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Each rank's first output becomes the object at its place among the inputs of rank `src`, by default 0."""
    name = "scatter_object_list"
    members = resolved(name, group)
    root = root_of(name, members, 0 if src is None and group_src is None else src, group_src)
    if not isinstance(scatter_object_output_list, list) or not scatter_object_output_list:
        raise ValueError(f"{name}: the output must be a list with at least one place, such as `[None]`.")
    items = _one_each(name, members, scatter_object_input_list) if members.rank() == root else []
    scatter_object_output_list[0] = members._scatter(f"{name} from rank {members._channel.ranks[root]}", items, root)
