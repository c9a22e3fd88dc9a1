"""Admits clients, and relays bytes between each one and its worker. It parses nothing that a client sends."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import logging
import multiprocessing
import os
import secrets
import signal
import socket
import ssl
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

import msgpack
from websockets.asyncio import server
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from brazier._backends import registry
from brazier._backends.remote import protocol
from brazier._core import settings
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._server.worker import LENGTH, Terms, work

_LOG = logging.getLogger("brazier.serve")
_Path = str | os.PathLike[str]


class _Worker:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def send(self, message: bytes) -> None:
        self._writer.write(LENGTH.pack(len(message)) + message)
        await self._writer.drain()

    async def receive(self) -> bytes | None:
        """None once the process has ended."""
        try:
            return await self._reader.readexactly(*LENGTH.unpack(await self._reader.readexactly(LENGTH.size)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None


def _processes() -> Any:
    """Where it can, it forks workers from a process that has done the imports and has seen no client."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["brazier._server.worker", "brazier._backends.cpu"])
    return context


@contextlib.asynccontextmanager
async def _started(terms: Terms) -> AsyncIterator[_Worker]:
    ours, theirs = socket.socketpair()
    process = _processes().Process(target=work, args=(theirs, terms), name="brazier-worker", daemon=True)
    with theirs:
        process.start()
    reader, writer = await asyncio.open_connection(sock=ours, limit=protocol.PIECE_BYTES)
    try:
        yield _Worker(reader, writer)
    finally:
        process.kill()
        writer.transport.abort()
        await asyncio.to_thread(process.join)


class _Front:
    def __init__(self, terms: Terms, token: str, max_clients: int) -> None:
        self._terms, self._max_clients = terms, max_clients
        self._authorization = f"Bearer {token}".encode()
        self._clients = 0

    def admit(self, connection: server.ServerConnection, request: Request) -> Response | None:
        """The token comes first, so that a stranger learns nothing else."""
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if not hmac.compare_digest(given, self._authorization):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "The token is wrong. Set BRAZIER_TOKEN.\n")
        offered = ",".join(request.headers.get_all("Sec-WebSocket-Protocol")).split(",")
        if protocol.VERSION not in map(str.strip, offered):
            text = f"This server speaks {protocol.VERSION}. Install the same version of Brazier on both sides.\n"
            return connection.respond(HTTPStatus.BAD_REQUEST, text)
        return None

    async def serve(self, client: server.ServerConnection) -> None:
        if self._clients >= self._max_clients:
            with contextlib.suppress(ConnectionClosed):
                await client.send(protocol.pack("goodbye", f"the server has its {self._max_clients} clients already"))
            return
        self._clients += 1
        _LOG.info("%s joined", client.remote_address[:2])
        try:
            async with _started(self._terms) as worker:
                duties = [_forward(client, worker), _answer(client, worker), _beat(client)]
                tasks = list(map(asyncio.create_task, duties))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            self._clients -= 1
            _LOG.info("%s left", client.remote_address and client.remote_address[:2])
        await client.close(CloseCode.GOING_AWAY, "this client's process on the server has ended")


async def _forward(client: server.ServerConnection, worker: _Worker) -> None:
    async for message in client:
        with contextlib.suppress(ConnectionError):  # `_answer` has the worker's last words to pass on.
            await worker.send(message if isinstance(message, bytes) else b"")


async def _answer(client: server.ServerConnection, worker: _Worker) -> None:
    while (message := await worker.receive()) is not None:
        await client.send(message)


async def _beat(client: server.ServerConnection) -> None:
    """It tells the client that a long computation is no lost server. Sending it also finds out a client that died."""
    while True:
        await asyncio.sleep(protocol.HEARTBEAT_SECONDS)
        await client.send(protocol.pack("alive"))


async def _hardware(terms: Terms) -> str:
    """A worker opens the device once, so that a mistake shows before any client comes."""
    async with _started(terms) as worker:
        kind, words, *_ = msgpack.unpackb(
            await worker.receive() or protocol.pack("goodbye", "A worker failed to start.")
        )
    if kind != "hello":
        raise DeviceError(words)
    return words


async def _listen(terms: Terms, host: str, port: int, tls: ssl.SSLContext | None, max_clients: int) -> None:
    token, hardware = settings.token() or secrets.token_urlsafe(24), await _hardware(terms)
    front, stopped = _Front(terms, token, max_clients), asyncio.Event()
    with contextlib.suppress(NotImplementedError, RuntimeError):  # On Windows, and outside the main thread.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with server.serve(
        front.serve,
        host,
        port,
        ssl=tls,
        process_request=front.admit,
        subprotocols=[Subprotocol(protocol.VERSION)],
        server_header=None,
        compression=None,
        max_size=protocol.MAX_MESSAGE_BYTES,
        max_queue=4,
        ping_interval=None,  # The answer would queue behind commands that a busy worker has not read yet.
        close_timeout=1,
    ) as listener:
        address = f"{'wss' if tls else 'ws'}://{f'[{host}]' if ':' in host else host}"
        print(f"Serving {hardware} at {address}:{next(iter(listener.sockets)).getsockname()[1]}", flush=True)
        if token != settings.token():
            print(f"Clients need BRAZIER_TOKEN={token}", flush=True)
        await stopped.wait()


def _tls(certificate: _Path | None, key: _Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise ValueError("serve: a key needs its certificate.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise ValueError(
            f"serve: cannot read a certificate and its key, in PEM form, from {certificate}: {error}"
        ) from None
    return context


def serve(
    device: registry.DeviceLike,
    host: str,
    port: int,
    certificate: _Path | None,
    key: _Path | None,
    max_clients: int,
    max_memory: int,
) -> None:
    if min(max_clients, max_memory) < 1 or not host:
        raise ValueError("serve: it needs a host, and max_clients and max_memory must be positive.")
    terms = Terms(str(Device(device or registry.default_name())), int(max_memory), settings.NUM_THREADS)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_listen(terms, host, port, _tls(certificate, key), max_clients))
