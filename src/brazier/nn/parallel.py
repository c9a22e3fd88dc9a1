"""Training one model in several processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from brazier._autodiff.modes import is_grad_enabled
from brazier._backends.registry import resolve
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._distributed.flat import broadcast_all
from brazier._distributed.group import ProcessGroup
from brazier._distributed.reducer import Reducer
from brazier._distributed.world import resolved
from brazier._tensor.trees import map_leaves
from brazier.nn._module import Module

__all__ = ["DistributedDataParallel"]

_NAME = "DistributedDataParallel"


def _device(given: int | str | Device) -> Device:
    return resolve(Device("cuda", given) if isinstance(given, int) else given)


class DistributedDataParallel(Module):
    """A copy of `module` on each rank. They start from the first rank's state, and `backward` averages their gradients.

    Gradients travel in buckets of about `bucket_cap_mb` MiB, 25 by default, while the backward pass goes on.
    With `device_ids`, which names the module's device, inputs are moved there, and outputs to `output_device`.

    The tape shows which parameters a pass uses, so unused ones are always found. `find_unused_parameters`,
    `gradient_as_bucket_view` and `static_graph` are hints about speed, and change nothing.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[int | str | Device] | None = None,
        output_device: int | str | Device | None = None,
        *,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        self.module, self.process_group = module, resolved(_NAME, process_group)
        self.broadcast_buffers, self.require_backward_grad_sync = broadcast_buffers, True
        if not any(x.requires_grad for x in module.parameters()):
            raise RuntimeError(f"{_NAME}: no parameter of this module requires grad, so there is nothing to average.")
        self._input_device = self._only_device(device_ids) if device_ids else None
        self._output_device = None if output_device is None else _device(output_device)
        self._reducer = Reducer(self.process_group, module.parameters(), bucket_cap_mb)
        #: Whether a forward pass may have changed the buffers since they were last made equal.
        self._has_own_buffers = False
        if init_sync:
            self._require_one_model()
            broadcast_all(self.process_group, f"the start of {_NAME}", [list(module.parameters())])
            self._share_buffers()

    def _only_device(self, device_ids: Sequence[int | str | Device]) -> Device:
        named, used = list(map(_device, device_ids)), {x.device for x in self.module.parameters()}
        if len(named) > 1 or used != set(named):
            raise DeviceError(
                f"{_NAME}: `device_ids` must name the one device of the module, or be None. It has "
                f"{', '.join(map(str, named))}, and the module is on {', '.join(sorted(map(str, used)))}."
            )
        return named[0]

    def _require_one_model(self) -> None:
        named = [*self.module.named_parameters(), *(self.module.named_buffers() if self.broadcast_buffers else ())]
        ours = [f"{name} {tuple(x.shape)} {x.dtype}{'' if x.requires_grad else ' without grad'}" for name, x in named]
        first, *others = self.process_group._all_gather(f"the start of {_NAME}", [*ours, "nothing more"])
        for rank, other in enumerate(others, 1):
            for expected, found in zip(first, other, strict=False):
                if expected != found:
                    raise RuntimeError(
                        f"{_NAME}: where rank 0 has {expected}, rank {rank} has {found}. Build the same model on all."
                    )

    def _share_buffers(self) -> None:
        if self.broadcast_buffers:
            broadcast_all(self.process_group, "the broadcast of buffers", [list(self.module.buffers())])

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._has_own_buffers:
            self._share_buffers()
        # As in PyTorch, the first pass after training still meets the other ranks, and later ones without grad do not.
        self._has_own_buffers = is_grad_enabled() and self.require_backward_grad_sync
        if is_grad_enabled():
            self._reducer.is_on = self.require_backward_grad_sync
        if self._input_device is not None:
            args, kwargs = map_leaves(lambda x: x.to(self._input_device), (args, kwargs))
        output = self.module(*args, **kwargs)
        return output if self._output_device is None else map_leaves(lambda x: x.to(self._output_device), output)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes made inside stay on their rank, until a pass outside averages them too."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before
