"""An optimizer whose state is dealt out among the ranks."""

from __future__ import annotations

from typing import Any

from brazier._distributed.flat import broadcast_all
from brazier._distributed.group import ProcessGroup
from brazier._distributed.world import resolved, root_of
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves
from brazier.optim import LBFGS
from brazier.optim.optimizer import Closure, Group, Optimizer, Params

__all__ = ["ZeroRedundancyOptimizer"]

_NAME = "ZeroRedundancyOptimizer"


def _options(group: Group) -> Group:
    return {key: value for key, value in group.items() if key not in ("params", "param_names")}


class ZeroRedundancyOptimizer(Optimizer):
    """Each rank updates its share of the parameters with `optimizer_class(share, **defaults)`, and sends them round.

    The gradients must be equal on all ranks, as `DistributedDataParallel` leaves them. The saved state is that of
    `optimizer_class` over all the parameters, so it loads under any number of ranks, and into a plain optimizer.
    `parameters_as_bucket_view` is a hint about speed, and changes nothing.
    """

    def __init__(
        self,
        params: Params,
        optimizer_class: type[Optimizer],
        process_group: ProcessGroup | None = None,
        parameters_as_bucket_view: bool = False,
        **defaults: Any,
    ) -> None:
        if isinstance(optimizer_class, type) and issubclass(optimizer_class, LBFGS):
            raise ValueError(f"{_NAME}: LBFGS treats all parameters as one vector, so they cannot be dealt out.")
        self.process_group = resolved(_NAME, process_group)
        #: This rank's own optimizer. It has every group, each with the rank's share of the parameters.
        self.optim = optimizer_class([{"params": []}], **defaults)
        self.optim.param_groups.clear()
        self._shares: list[list[Tensor]] = [[] for _ in range(self.process_group.size())]
        self._consolidated: dict[int, Any] | None = None
        super().__init__(params, self.optim.defaults)

    def add_param_group(self, param_group: Group) -> None:
        """The largest parameter goes first, each to the rank that has the fewest elements so far."""
        super().add_param_group(param_group)
        loads = [sum(x.numel() for x in share) for share in self._shares]
        for x in sorted(param_group["params"], key=lambda x: -x.numel()):
            rank = loads.index(min(loads))
            self._shares[rank].append(x)
            loads[rank] += x.numel()
        own = set(map(id, self._shares[self.process_group.rank()]))
        self.optim.add_param_group(
            _options(param_group) | {"params": [x for x in param_group["params"] if id(x) in own]}
        )
        self._consolidated = None

    def step(self, closure: Closure | None = None) -> Any:
        for whole, own in zip(self.param_groups, self.optim.param_groups, strict=True):
            own.update(_options(whole))
        loss, self._consolidated = self.optim.step(closure), None
        for whole, own in zip(self.param_groups, self.optim.param_groups, strict=True):
            whole.update(_options(own))
        changed = [[x for x in share if x.requires_grad or x.grad is not None] for share in self._shares]
        broadcast_all(self.process_group, f"{_NAME}.step", changed)
        return loss

    def _positions(self) -> list[int]:
        """Where each parameter of this rank's optimizer stands among them all."""
        places = {id(x): n for n, x in enumerate(x for group in self.param_groups for x in group["params"])}
        return [places[id(x)] for group in self.optim.param_groups for x in group["params"]]

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Copies all the state to the host's memory of the group's rank `to`. Every rank calls it."""
        group, positions = self.process_group, self._positions()
        root = root_of("consolidate_state_dict", group, None, to)
        own = {positions[n]: state for n, state in self.optim.state_dict()["state"].items()}
        shares = group._gather(f"consolidate_state_dict to {to}", map_leaves(lambda x: x.to("cpu"), own), root)
        self._consolidated = dict(sorted(item for share in shares for item in share.items())) if shares else None

    def state_dict(self) -> dict[str, Any]:
        if self._consolidated is None:
            raise RuntimeError(
                f"{_NAME}.state_dict: this rank has only its share. After the latest step, call "
                f"`consolidate_state_dict(to={self.process_group.rank()})` on every rank."
            )
        return super().state_dict() | {"state": self._consolidated}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Every rank is given the whole state, and keeps its share."""
        super().load_state_dict(state_dict | {"state": {}})
        keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        own = [keys[position] for position in self._positions()]
        groups = [
            _options(whole) | {"params": [key for key in saved["params"] if key in own]}
            for whole, saved in zip(self.param_groups, state_dict["param_groups"], strict=True)
        ]
        state = {key: state_dict["state"][key] for key in own if key in state_dict["state"]}
        self.optim.load_state_dict({"state": state, "param_groups": groups})
        self._consolidated = None
