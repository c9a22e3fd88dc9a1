"""What a client and a server say to each other. `docs/remote.md` describes each command and reply."""

from __future__ import annotations

import enum
import itertools
from typing import Any

import msgpack
import numpy as np

from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError, DTypeError, KernelError, OutOfMemoryError, ShapeError
from brazier._ops.op import Op

#: The WebSocket subprotocol. Ops are sent by name, so a change to an op's operands or attributes needs a new one.
VERSION = "brazier.v1"
MAX_MESSAGE_BYTES = 16 << 20
#: Tensors travel in pieces, so that neither side buffers a second copy and heartbeats get through.
PIECE_BYTES = 1 << 20
#: The longest reply is a piece with its header.
MAX_REPLY_BYTES = PIECE_BYTES + 1024
HEARTBEAT_SECONDS = 1.0
#: Before a trace, a client whose definitions weigh more than the first makes the server forget them all.
FORGET_WEIGHT, MAX_WEIGHT = 4 << 20, 24 << 20
#: The errors that keep their type on the way to the client, most specific first. Any other becomes the last.
ERRORS: dict[str, type[Exception]] = {
    each.__name__: each
    for each in (ShapeError, DTypeError, OutOfMemoryError, DeviceError, KernelError, IndexError, RuntimeError)
}


def weight(definition: bytes) -> int:
    return len(definition) + 256


def pack(*items: Any) -> bytes:
    """One command or reply."""
    return msgpack.packb(items, default=_plain)


def unpack_reply(message: bytes | str) -> Any:
    """None if it is malformed. Lists are bounded in length and number, as each takes far more memory than its bytes."""
    lists = itertools.count(1)

    def counted(items: list[Any]) -> list[Any]:
        if next(lists) > 2:  # A greeting has one inside another.
            raise ValueError("too many lists")
        return items

    try:
        return msgpack.unpackb(message, list_hook=counted, max_array_len=64, max_map_len=0, max_ext_len=0)
    except (ValueError, TypeError):
        return None


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, Op | DType):
        return attribute.name
    if isinstance(attribute, enum.Enum):
        return attribute.value
    if isinstance(attribute, np.generic):
        return attribute.item()
    if isinstance(attribute, Device):
        return ()  # The server puts in its own.
    raise TypeError(f"{attribute!r} cannot be sent to a remote device.")
