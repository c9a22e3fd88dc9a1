"""One connection to a server. A thread of its own listens, so a lost server ends every wait within seconds."""

from __future__ import annotations

import asyncio
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from brazier._backends.remote import protocol
from brazier._core import dtypes, settings
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._core.interrupts import uninterrupted
from brazier._ops.op import Array

# Silence must last through two waits, so that a client which was itself suspended does not blame the server.
_PATIENCE_SECONDS = 2.5 * protocol.HEARTBEAT_SECONDS
# Heartbeats excuse a long computation, but opening a device takes only so long.
_GREETING_SECONDS = 120
_NOT_IN_PROTOCOL = "the server sent a reply that is not in the protocol"
_NO_REASON = "the server gave no reason"


class _Direct(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """The token goes to the host that the user named, and to no other."""
        return exc


class Reply(Future[Array]):
    """The bytes that answer a request."""

    def __init__(self, nbytes: int) -> None:
        super().__init__()
        self._data = np.empty(nbytes, np.uint8)
        self._filled = 0

    def add(self, piece: bytes) -> None:
        if (end := self._filled + len(piece)) > len(self._data):
            raise DeviceError(f"the server sent more than the {len(self._data)} bytes that were asked for")
        self._data[self._filled : end] = np.frombuffer(piece, np.uint8)
        self._filled = end

    def finish(self) -> None:
        if self._filled != len(self._data):
            raise DeviceError(f"the server sent {self._filled} bytes in place of {len(self._data)}")
        self.set_result(self._data)


class Link:
    def __init__(self, device: Device) -> None:
        self._device = device
        #: Why the connection ended, once it has.
        self.failure: str | None = None
        #: How many times the client has waited for the server.
        self.round_trips = 0
        self._queued: list[bytes] = []
        self.queued_bytes = 0
        self._numbers = itertools.count()
        self._replies: dict[int, Reply] = {}
        #: Everything that a thread waits for. The lock keeps a wait from beginning while the connection ends.
        self._waits: set[Future[Any]] = set()
        self._lock = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._outbox: asyncio.Queue[tuple[bytes, Future[None]]] = asyncio.Queue()
        self._greeting: Future[tuple[str, list[str]]] = self._watched(Future())
        threading.Thread(target=self._run, name="brazier-remote", daemon=True).start()
        try:
            self.hardware, self.lacks = self._greeting.result()
        except KeyboardInterrupt:
            self._in_loop(lambda: [task.cancel() for task in asyncio.all_tasks()])
            raise

    # In the threads of the program, one at a time

    def queue(self, *command: Any) -> None:
        """Adds a command to the next message."""
        packed = protocol.pack(*command)
        self.queued_bytes += len(packed)
        self._queued.append(packed)

    def send(self) -> None:
        """Sends what is queued. It waits only until the network has taken it, which slows a client that runs ahead."""
        while self._queued:
            with uninterrupted():
                ends = itertools.accumulate(map(len, self._queued))
                count = max(1, sum(end <= protocol.MAX_MESSAGE_BYTES for end in ends))
                message, self._queued[:count] = b"".join(self._queued[:count]), []
                self.queued_bytes = sum(map(len, self._queued))
                sent: Future[None] = self._watched(Future())
                self._in_loop(self._outbox.put_nowait, (message, sent))
            sent.result()

    def request(self, nbytes: int, name: str, *arguments: Any) -> Reply:
        """Sends a command that has a reply of so many bytes."""
        number = next(self._numbers)
        reply = self._replies[number] = self._watched(Reply(nbytes))
        self.round_trips += 1
        self.queue(name, number, *arguments)
        self.send()
        return reply

    def _in_loop(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Once the connection has ended it does nothing, and every wait raises."""
        with self._lock:
            if self.failure is None:
                self._loop.call_soon_threadsafe(function, *arguments)

    def _watched(self, wait: Any) -> Any:
        with self._lock:
            if self.failure is not None:
                raise DeviceError(self.failure)
            self._waits.add(wait)
        wait.add_done_callback(self._waits.discard)
        return wait

    # In the link's own thread

    def _run(self) -> None:
        cause = "the connection was interrupted"
        try:
            self._loop.run_until_complete(self._converse())
        except asyncio.CancelledError:
            pass
        except InvalidStatus as error:
            body = _printable(error.response.body.decode(errors="replace"))
            cause = f"the server answered {error.response.status_code}. {body}"
        except TimeoutError:
            cause = f"the server was silent for {2 * _PATIENCE_SECONDS:g} seconds"
        except ConnectionClosed as error:
            cause = _why_closed(error)
        except (OSError, WebSocketException, DeviceError) as error:
            cause = _printable(str(error))
        except Exception as error:
            cause = f"the server's reply makes no sense ({_printable(repr(error))})"
        finally:
            self._end(cause.rstrip(". "))

    def _end(self, cause: str) -> None:
        failure = f"{self._device}: cannot connect: {cause}."
        if self._greeting.done():
            failure = f"{self._device}: the connection is lost, and its tensors with it: {cause}."
        with self._lock:
            self.failure = failure
            self._loop.close()
        for wait in list(self._waits):
            wait.set_exception(DeviceError(failure))
        self._replies.clear()

    async def _converse(self) -> None:
        if not (token := settings.token()):
            raise DeviceError("BRAZIER_TOKEN is not set. Set it to the token that the server printed or was given")
        socket = await _Direct(
            str(self._device),
            subprotocols=[Subprotocol(protocol.VERSION)],
            additional_headers={"Authorization": f"Bearer {token}"},
            proxy=None,
            compression=None,
            max_size=protocol.MAX_REPLY_BYTES,
            open_timeout=2 * _PATIENCE_SECONDS,
            ping_interval=None,  # A ping would queue behind commands that a busy server has not read yet.
        )
        writer = asyncio.create_task(self._write(socket))
        deadline = time.monotonic() + _GREETING_SECONDS
        try:
            if socket.subprotocol != protocol.VERSION:
                raise DeviceError(f"it is not a Brazier server, as it does not speak {protocol.VERSION}")
            while True:
                try:
                    message = await asyncio.wait_for(socket.recv(), _PATIENCE_SECONDS)
                except TimeoutError:
                    message = await asyncio.wait_for(socket.recv(), _PATIENCE_SECONDS)
                self._receive(protocol.unpack_reply(message))
                if not self._greeting.done() and time.monotonic() >= deadline:
                    raise DeviceError(f"the server did not open its device in {_GREETING_SECONDS} seconds")
        finally:
            writer.cancel()
            socket.transport.abort()
            await asyncio.gather(writer, socket.wait_closed(), return_exceptions=True)

    async def _write(self, socket: ClientConnection) -> None:
        while True:
            message, sent = await self._outbox.get()
            await socket.send(message)
            sent.set_result(None)

    def _receive(self, message: Any) -> None:
        match message:
            case ["alive"]:
                pass
            case ["hello", str(hardware), list(lacks)] if not self._greeting.done() and all(map(_is_dtype, lacks)):
                self._greeting.set_result((_printable(hardware), lacks))
            case ["piece", int(number), bytes(piece)] if piece:
                self._open_reply(number).add(piece)
            case ["done", int(number)]:
                self._open_reply(number).finish()
                del self._replies[number]
            case ["error", int(number), str(kind), str(text)] if kind in protocol.ERRORS:
                self._open_reply(number).set_exception(protocol.ERRORS[kind](_printable(text) or _NO_REASON))
                del self._replies[number]
            case ["goodbye", str(cause)]:
                raise DeviceError(_printable(cause) or _NO_REASON)
            case _:
                raise DeviceError(_NOT_IN_PROTOCOL)

    def _open_reply(self, number: int) -> Reply:
        if number not in self._replies:
            raise DeviceError(f"the server answered a request that is not open, number {number}")
        return self._replies[number]


def _is_dtype(name: Any) -> bool:
    return isinstance(name, str) and name in dtypes.BY_NAME


def _why_closed(error: ConnectionClosed) -> str:
    if error.sent is not None and not error.rcvd_then_sent:
        return f"{_NOT_IN_PROTOCOL}: {_printable(str(error.sent))}"
    if error.rcvd is None:
        return "the server or the network dropped it"
    return _printable(error.rcvd.reason) or "the server has stopped"


def _printable(text: str) -> str:
    """A server's words, without anything that a terminal would act on."""
    return "".join(c if c.isprintable() else " " for c in text[:2000]).strip()
