"""Collectives among the processes of a job, with PyTorch's names. They need the `distributed` extra."""

from brazier._distributed.channel import DistError
from brazier._distributed.collectives import (
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    barrier,
    broadcast,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
)
from brazier._distributed.engine import ReduceOp
from brazier._distributed.group import ProcessGroup
from brazier._distributed.objects import all_gather_object, broadcast_object_list, gather_object, scatter_object_list
from brazier._distributed.work import Work
from brazier._distributed.world import (
    GroupMember,
    destroy_process_group,
    get_backend,
    get_node_local_rank,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    init_process_group,
    is_available,
    is_initialized,
    new_group,
)
from brazier.distributed import optim

group = GroupMember

__all__ = [
    "DistError",
    "GroupMember",
    "ProcessGroup",
    "ReduceOp",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_reduce",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "gather_object",
    "get_backend",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_initialized",
    "new_group",
    "optim",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter_object_list",
]
