"""Making, finding and destroying groups."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from collections.abc import Callable, Iterable
from datetime import timedelta
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeAlias, TypeVar

from brazier._backends import registry
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._distributed.group import BY_DEVICE, ProcessGroup
from brazier._distributed.job import joined
from brazier._distributed.work import seconds_of

P = ParamSpec("P")
T = TypeVar("T")
#: None means the group of all ranks, and the number a group that this rank is not in.
Group: TypeAlias = ProcessGroup | int | None

_DEFAULT_SECONDS = 1800.0
#: Scripts name "gloo" to mean the CPU's engine.
_BACKENDS = (BY_DEVICE, "mpi", "gloo", "nccl")


class GroupMember:
    """`WORLD` is the group of all ranks, while there is one."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER = -100


_subgroups: list[ProcessGroup] = []


def resolved(name: str, group: Group) -> ProcessGroup:
    if group is None:
        if GroupMember.WORLD is None:
            raise ValueError(f"{name}: there is no process group. Call `distributed.init_process_group()` first.")
        return GroupMember.WORLD
    if not isinstance(group, ProcessGroup):
        raise ValueError(f"{name}: expected a group that this rank is in, not {group!r}.")
    return group


def for_members(function: Callable[P, T]) -> Callable[P, T | None]:
    """As in PyTorch, a collective on a group that this rank is not in warns and does nothing."""
    position = list(inspect.signature(function).parameters).index("group")

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        if (args[position] if len(args) > position else kwargs.get("group")) == GroupMember.NON_GROUP_MEMBER:
            warnings.warn(f"{function.__name__}: rank {get_rank()} is not in this group.", stacklevel=2)
            return None
        return function(*args, **kwargs)

    return guarded


def root_of(name: str, group: ProcessGroup, in_job: int | None, in_group: int | None) -> int:
    """A root's rank in the group, from one of PyTorch's two ways of naming it."""
    if (in_job is None) == (in_group is None):
        raise ValueError(f"{name}: name the root by its rank in the job or by its rank in the group, and not by both.")
    given, known = (in_job, group._channel.ranks) if in_group is None else (in_group, list(range(group.size())))
    if given not in known:
        raise ValueError(f"{name}: the root must be one of the ranks {known}, not {given!r}.")
    return known.index(given)


def _backend_named(name: str, backend: str) -> str:
    if not isinstance(backend, str) or backend.lower() not in _BACKENDS:
        raise ValueError(f"{name}: `backend` must be None or one of {_BACKENDS}, not {backend!r}.")
    return backend.lower()


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: Device | int | None = None,
) -> None:
    """Joins the ranks that `brazier run`, `mpirun` or Slurm started. A process that was started alone is one rank.

    Call it before making tensors, since it divides a machine's cores and GPUs among its ranks. `timeout` limits how
    long a rank waits for the others to reach a collective. `world_size` and `rank` must be the launcher's, if given.
    """
    if GroupMember.WORLD is not None:
        raise ValueError("init_process_group: it was called already. Call `destroy_process_group()` first.")
    if init_method not in (None, "env://"):
        raise ValueError(f"init_process_group: ranks find each other through their launcher, not by {init_method!r}.")
    backend, seconds = _backend_named("init_process_group", backend or BY_DEVICE), seconds_of(timeout, _DEFAULT_SECONDS)
    job = joined()
    if world_size not in (-1, job.size) or rank not in (-1, job.rank):
        raise ValueError(
            f"init_process_group: this is rank {job.rank} of {job.size}, not rank {rank} of {world_size}. "
            "Start the ranks with `brazier run -n`, and leave both arguments out."
        )
    if device_id is not None:
        device = registry.resolve(Device("cuda", device_id) if isinstance(device_id, int) else device_id)
        if device.type != "cuda":
            raise DeviceError(f'init_process_group: `device_id` must be a GPU such as "cuda:0", not "{device}".')
        registry.set_current("cuda", device.index or 0)
    channel = job.channel(job.mpi.COMM_WORLD.Dup(), list(range(job.size)), seconds)
    GroupMember.WORLD = ProcessGroup(channel, backend)


def new_group(
    ranks: Iterable[int] | None = None, timeout: timedelta | None = None, backend: str | None = None
) -> ProcessGroup | int:
    """A group of some ranks. Every rank of the job calls it, and the others get `GroupMember.NON_GROUP_MEMBER`."""
    world = resolved("new_group", None)
    members, parent = sorted(range(world.size()) if ranks is None else ranks), world._channel
    if not members or len(set(members)) < len(members) or not set(members) <= set(parent.ranks):
        raise ValueError(f"new_group: expected different ranks from 0 to {world.size() - 1}, not {members}.")
    backend, seconds = _backend_named("new_group", backend or world._backend), seconds_of(timeout, parent.seconds)
    colour = 0 if world.rank() in members else parent.mpi.UNDEFINED
    comm = parent.submit(f"new_group of {members}", lambda: parent.comm.Split(colour, parent.rank)).result()
    if world.rank() not in members:
        return GroupMember.NON_GROUP_MEMBER
    _subgroups.append(ProcessGroup(joined().channel(comm, members, seconds), backend))
    return _subgroups[-1]


def destroy_process_group(group: Group = None) -> None:
    """Ends a group, or else all of them. The end of the program does so too."""
    if group == GroupMember.NON_GROUP_MEMBER:
        return
    ending = [resolved("destroy_process_group", group)]
    if ending[0] is GroupMember.WORLD:
        ending, GroupMember.WORLD = [*_subgroups, *ending], None
    _subgroups[:] = [each for each in _subgroups if each not in ending]
    for each in ending:
        each._settle()
        each._channel.close()  # Without waiting: in a `finally` block, that would hold back the rank's error.


def is_available() -> bool:
    """Whether the `distributed` extra is installed."""
    return find_spec("mpi4py") is not None


def is_initialized() -> bool:
    return GroupMember.WORLD is not None


def get_rank(group: Group = None) -> int:
    """This process's place in the group, or -1 if it has none."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else resolved("get_rank", group).rank()


def get_world_size(group: Group = None) -> int:
    """The number of ranks in the group, or -1 if this process is not one of them."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else resolved("get_world_size", group).size()


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's place among the ranks of its machine."""
    local: Any = os.environ.get("LOCAL_RANK", fallback_rank)
    if local is None:
        raise RuntimeError("get_node_local_rank: LOCAL_RANK is not set. Call `init_process_group()` first.")
    return int(local)


def get_backend(group: Group = None) -> str:
    return resolved("get_backend", group)._backend


def get_process_group_ranks(group: Group) -> list[int]:
    """The members' ranks in the whole job."""
    return list(resolved("get_process_group_ranks", group)._channel.ranks)
