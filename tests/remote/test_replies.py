"""A mock server on loopback sends malformed and wrong replies. Each must give a clear error, soon, in little memory."""

import contextlib
import random
import re
import threading
import time
import tracemalloc

import pytest

import brazier as bz
from tests.remote.servers import msgpack, psutil
from tests.soak.tools import sized

pytest.importorskip("resource", reason="the fuzzers' shared module needs it")
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from brazier._backends.remote import link, protocol
from tests.soak.fuzzing import damaged_bytes, damaged_tree

HELLO, DONE = ["hello", "a mock", ["float64"]], ["done", 0]
#: What a real server may say to a client whose first request is for eight bytes.
CONVERSATIONS = [
    [HELLO, ["piece", 0, bytes(8)], DONE],
    [["alive"], HELLO, ["piece", 0, bytes(7)], ["alive"], ["piece", 0, bytes(1)], DONE],
    [HELLO, ["error", 0, "IndexError", "an index is out of range"]],
    [HELLO, ["goodbye", "the server refused a message"]],
]
ODD = [None, True, -1, 1, 1 << 62, 0.5, "", "done", "hello", "\x1b[2J", "x" * 9999, b"", bytes(9), [], [[]], {}]
#: In a script, where the mock waits for the client's request.
REQUEST = object()
PATIENCE_SECONDS = 10


class Mock:
    """Plays `script` to each client, and then stays connected: the client must end the wait by itself."""

    def __init__(self, script=(), subprotocols=(protocol.VERSION,), **options):
        self.script = script
        self._server = serve(self._play, "127.0.0.1", 0, subprotocols=subprotocols, compression=None, **options)
        self.address = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        with contextlib.suppress(bz.DeviceError):  # Or the loss would be reported to a later test.
            bz.synchronize()

    def _play(self, socket):
        with contextlib.suppress(ConnectionClosed, TimeoutError):
            for step in self.script:
                if step is REQUEST:
                    socket.recv(PATIENCE_SECONDS)
                else:
                    socket.send(msgpack.packb(step) if isinstance(step, list) else step)
            while True:
                socket.recv(PATIENCE_SECONDS)
        socket.close(reason="the client hung")


def read_from(mock):
    return bz.tensor([1, 2], dtype=bz.int32, device=mock.address).tolist()


def assert_clear(error):
    text = str(error)
    assert text.isprintable() and 0 < len(text) < 2200, text[:300]
    assert not re.search(r"\w(Error|Data)\(|: \.$|the client hung", text), text[:300]


def links_alive():
    """After the threads of the connections that have failed have had time to end."""
    links = [thread for thread in threading.enumerate() if thread.name == "brazier-remote"]
    deadline = time.monotonic() + 0.1
    for thread in links:
        thread.join(max(deadline - time.monotonic(), 0))
    return sum(thread.is_alive() for thread in links)


def nested_lists(depth):
    """A tree of 16 ** depth empty lists, each of which is one byte here and 56 in Python."""
    return b"\x90" if depth == 0 else b"\xdc\x00\x10" + nested_lists(depth - 1) * 16


WRONG_GREETINGS = {
    "text": ("hello", "not in the protocol"),
    "empty": (b"", "not in the protocol"),
    "trailing bytes": (msgpack.packb(HELLO) + bytes(9999), "not in the protocol"),
    "bad UTF-8": (b"\x91\xda\x27\x10" + b"\xff" * 10_000, "not in the protocol"),
    "unknown dtype": (["hello", "a mock", ["\x1b[2J"]], "not in the protocol"),
    "list as a dtype": (["hello", "a mock", [[]]], "not in the protocol"),
    "unasked": (DONE, "a request that is not open"),
    "goodbye without a cause": (["goodbye", ""], "no reason"),
    "lists that claim to be long": (b"\xdd\x00\x08\x00\x00" * 100 + bytes(1 << 19), "not in the protocol"),
    "many lists": (b"\x9c" + nested_lists(4) * 12, "not in the protocol"),
    "too long": (bytes(protocol.PIECE_BYTES + 4096), "too big"),
}
WRONG_ANSWERS = {
    "second greeting": ([HELLO], "not in the protocol"),
    "short": ([["piece", 0, bytes(7)], DONE], "7 bytes in place of 8"),
    "long": ([["piece", 0, bytes(9)]], "more than the 8 bytes"),
    "one byte more": ([["piece", 0, bytes(8)], ["piece", 0, bytes(1)]], "more than the 8 bytes"),
    "empty piece": ([["piece", 0, b""]], "not in the protocol"),
    "another request": ([["piece", 1, bytes(8)]], "a request that is not open"),
    "unknown error": ([["error", 0, "SystemExit", "bye"]], "not in the protocol"),
    "error without words": ([["error", 0, "DeviceError", ""], ["goodbye", "bye"]], "no reason"),
}


def test_the_mock_can_answer_rightly():
    with Mock([HELLO, REQUEST, ["piece", 0, b"\3\0\0\0\4\0\0\0"], DONE, ["goodbye", "bye"]]) as mock:
        assert read_from(mock) == [3, 4]


@pytest.mark.parametrize("name", WRONG_GREETINGS)
def test_a_wrong_greeting_is_refused_in_little_memory(name):
    greeting, words = WRONG_GREETINGS[name]
    with Mock([greeting]) as mock:
        tracemalloc.start()
        try:
            with pytest.raises(bz.DeviceError, match=f"cannot connect: .*{words}") as caught:
                read_from(mock)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert_clear(caught.value)
    assert peak < 16 << 20


@pytest.mark.parametrize("name", WRONG_ANSWERS)
def test_a_wrong_answer_is_refused(name):
    answers, words = WRONG_ANSWERS[name]
    with Mock([HELLO, REQUEST, *answers]) as mock, pytest.raises(bz.DeviceError, match=words) as caught:
        read_from(mock)
    assert_clear(caught.value)


def test_heartbeats_do_not_stand_in_for_a_greeting(monkeypatch):
    monkeypatch.setattr(link, "_GREETING_SECONDS", 0)
    with Mock([["alive"]] * 3) as mock, pytest.raises(bz.DeviceError, match="did not open its device"):
        read_from(mock)


def test_a_server_of_another_protocol_is_refused():
    with Mock([HELLO], subprotocols=None) as mock, pytest.raises(bz.DeviceError, match="not a Brazier server"):
        read_from(mock)


def test_a_wrong_header_is_quoted_in_brief():
    def spoil(connection, request, response):
        del response.headers["Upgrade"]
        response.headers["Upgrade"] = "a\tb" * 2000

    with Mock(process_response=spoil) as mock, pytest.raises(bz.DeviceError, match="Upgrade") as caught:
        read_from(mock)
    assert_clear(caught.value)


def damaged_script(rng):
    """It ends with a goodbye, as a server that only leaves an answer out cannot be told from a busy one."""
    replies = rng.choice(CONVERSATIONS)
    asked = replies.index(HELLO) + 1
    if rng.random() < 0.7:
        messages = [msgpack.packb(each, default=float) for each in damaged_tree(replies, rng, ODD)]  # Past 64 bits.
    else:
        messages, place = list(map(msgpack.packb, replies)), rng.randrange(len(replies))
        messages[place] = damaged_bytes(messages[place], rng)
    is_greeted = messages[:asked] == list(map(msgpack.packb, replies[:asked]))
    return [*messages[:asked], *[REQUEST] * is_greeted, *messages[asked:], ["goodbye", "that is all"]]


def outcome(mock):
    try:
        data = link.Link(bz.device(mock.address)).request(8, "read", 0).result()
    except tuple(protocol.ERRORS.values()) as error:
        assert_clear(error)
        return "refused"
    assert len(data) == 8
    return "read"


@sized("count", 10_000, wide=1000, quick=100)
def test_the_client_survives_damaged_replies_with_flat_memory(count):
    outcomes, sizes, links = set(), [], links_alive()
    with Mock() as mock:
        for seed in range(count):
            mock.script = damaged_script(random.Random(seed))
            try:
                outcomes.add(outcome(mock))
            except Exception as error:
                raise AssertionError(f"at seed {seed}") from error
            if seed >= count // 3:
                sizes.append(psutil.Process().memory_info().rss)
    assert outcomes == {"read", "refused"}
    assert max(sizes) - sizes[0] < 16 << 20
    assert links_alive() <= links
