"""A `brazier serve` process on a free loopback port, and a client that speaks the protocol by hand."""

import contextlib
import os
import re
import subprocess
import sys
import time

import pytest

msgpack = pytest.importorskip("msgpack", reason="needs the remote extra")
client = pytest.importorskip("websockets.sync.client", reason="needs the remote extra")
psutil = pytest.importorskip("psutil")

TOKEN = "a token for tests"


class Server:
    def __init__(self, *options, token=TOKEN):
        command = [sys.executable, "-c", "from brazier._cli import main; main()", "serve", "--port", "0", *options]
        environment = {**os.environ, "BRAZIER_TOKEN": token}
        self.process = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.address = re.search(r"wss?://\S+", self.process.stdout.readline())[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=20)

    def workers(self):
        """They are children of the process that forks them."""
        return [each for child in psutil.Process(self.process.pid).children() for each in child.children()]

    def resident_bytes(self):
        front = psutil.Process(self.process.pid)
        return sum(each.memory_info().rss for each in (front, *front.children()))

    def wait_for_workers(self, count):
        deadline = time.monotonic() + 20
        while len(self.workers()) != count and time.monotonic() < deadline:
            time.sleep(0.02)
        assert len(self.workers()) == count

    def socket(self, token=TOKEN, version="brazier.v1"):
        headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        return client.connect(
            self.address, subprotocols=[version], additional_headers=headers, proxy=None, ping_interval=None
        )

    @contextlib.contextmanager
    def conversation(self):
        with self.socket() as socket:
            talk = Conversation(socket)
            assert talk.hear()[0] == "hello"
            yield talk


class Conversation:
    def __init__(self, socket):
        self.socket = socket

    def say(self, *commands):
        self.socket.send(b"".join(map(msgpack.packb, commands)))

    def hear(self):
        while (reply := msgpack.unpackb(self.socket.recv(timeout=60))) == ["alive"]:
            pass
        return reply


def define(*parts):
    return ["define", msgpack.packb(parts)]
