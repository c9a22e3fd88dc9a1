"""Devices of different backends, numbered as one list."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from brazier._backends.registry import resolve
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._tensor.trees import map_leaves

if TYPE_CHECKING:
    from brazier.nn import Module

M = TypeVar("M", bound="Module")


def _device_of(module: Module) -> Device | None:
    return next((x.device for x in itertools.chain(module.parameters(), module.buffers())), None)


def _bring_inputs(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """It asks the weights where they are, so that it still holds after the module is moved, copied or unpickled."""
    device = _device_of(module)
    return map_leaves(lambda x: x.to(device), (args, kwargs))


class Router(tuple[Device, ...]):
    """Open devices of any backends, so that a program can place its parts by number: `x.to(router[1])`.

    Each op runs on the device of its operands, and `to` carries values and gradients between any two backends.
    """

    __slots__ = ()

    def __new__(cls, devices: Iterable[Device | str]) -> Router:
        if isinstance(devices, str | Device):
            raise DeviceError(f'Router: give a list of devices, such as ["{devices}"].')
        router = super().__new__(cls, map(resolve, devices))
        if not router:
            raise DeviceError("Router: the list of devices is empty. `brazier.devices()` has those that work here.")
        return router

    def place(self, module: M, index: int) -> M:
        """Moves a module to one of the devices, and returns it. Each call of it then brings its tensor arguments there.

        Its results stay there. A slice of a `Sequential` is a new module, which the model never calls: place its items.
        """
        if type(index) is not int or not -len(self) <= index < len(self):
            raise DeviceError(f"Router.place: {self} has no device {index!r}. Give a number below {len(self)}.")
        if _device_of(module) is None:
            raise ValueError(
                f"Router.place: {type(module).__name__} has no parameters or buffers, so it runs wherever its "
                "arguments are. Place the modules that have some."
            )
        module.to(self[index])
        if all(hook is not _bring_inputs for hook, _ in module._forward_pre_hooks.values()):
            module.register_forward_pre_hook(_bring_inputs, prepend=True, with_kwargs=True)
        return module

    def __repr__(self) -> str:
        return f"Router({list(map(str, self))})"
