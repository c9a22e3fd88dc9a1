"""The process that serves one client. When it ends, the system takes back all that the client had."""

from __future__ import annotations

import contextlib
import signal
import socket
import struct
from typing import Any, NamedTuple

from brazier._backends import registry
from brazier._backends.remote import protocol
from brazier._core import settings
from brazier._core.errors import DeviceError
from brazier._server.session import Session

#: Between the front and a worker, each message follows its length.
LENGTH = struct.Struct("<I")


class Terms(NamedTuple):
    """What every client gets."""

    device: str
    max_memory: int
    threads: int | None


def work(channel: socket.socket, terms: Terms) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group. The front acts on it.
    channel.setblocking(True)
    with contextlib.suppress(ConnectionError):
        cause = _converse(channel, terms)
        _send(channel, protocol.pack("goodbye", cause[:2000]))
        channel.shutdown(socket.SHUT_WR)
        while channel.recv(protocol.PIECE_BYTES):  # Closing with bytes unread would lose those just sent.
            pass


def _send(channel: socket.socket, message: bytes) -> None:
    channel.sendall(LENGTH.pack(len(message)) + message)


def _converse(channel: socket.socket, terms: Terms) -> str:
    """Returns why it stopped."""
    settings.NUM_THREADS = terms.threads
    try:
        device = registry.resolve(terms.device)
    except DeviceError as error:
        return str(error)
    backend: Any = device._backend
    if hasattr(backend, "pool"):
        backend.pool.limit = terms.max_memory
    session = Session(device, terms.max_memory, lambda message: _send(channel, message))
    _send(channel, protocol.pack("hello", f"{device}: {backend.hardware}", list(backend.lacks)))
    with channel.makefile("rb") as messages:
        while len(header := messages.read(LENGTH.size)) == LENGTH.size:
            try:
                session.obey(messages.read(*LENGTH.unpack(header)))
            except Exception as error:
                return f"the server refused a message: {str(error) or type(error).__name__}"
    return "the server is stopping"
