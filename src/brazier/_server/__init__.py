"""What `brazier serve` runs.

`front` admits clients and relays their bytes, unread, to one `worker` process each. There a `session` obeys the
commands, and keeps the client's `definitions` of ops and traces. Nothing reaches a device until `decoding` has checked
its types and `audit` has checked it against the shape rules and the `premises` that they take for granted.
"""

from __future__ import annotations

import os

from brazier._backends.registry import DeviceLike
from brazier._core.extras import require_extra

__all__ = ["serve"]


def serve(
    device: DeviceLike = None,
    host: str = "127.0.0.1",
    port: int = 8765,
    *,
    certificate: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    max_clients: int = 8,
    max_memory: int = 16 << 30,
) -> None:
    """Lends a device to other programs, as `ws://host:port`, until Ctrl-C or SIGTERM.

    Clients need the token in BRAZIER_TOKEN. If that is not set, one is made and printed. With a `certificate` in PEM
    form, and its `key` if that is another file, the address is `wss://`. Port 0 takes any free port. `max_memory` is
    the bytes of tensors that each client may hold.

    Each client gets a process through `multiprocessing`, so a script must call this under `if __name__ == "__main__"`.
    """
    require_extra("remote", "msgpack")
    require_extra("remote", "websockets")
    from brazier._server import front

    front.serve(device, host, port, certificate, key, max_clients, max_memory)
