"""What the server does with clients that are wrong, broken or gone."""

import os
import subprocess
import sys

import numpy as np
import pytest

import brazier as bz
from brazier._ops.op import OPS
from tests.remote.servers import Server, client, define

FOUR = np.arange(4, dtype=np.float32).tobytes()
UPLOAD = [["upload", 0, "float32", [4]], ["piece", FOUR]]


@pytest.mark.parametrize("token", [None, "", "another token", "a token for test"])
def test_a_missing_or_wrong_token_gets_nothing(server, token):
    from websockets.exceptions import InvalidStatus

    workers = len(server.workers())
    with pytest.raises(InvalidStatus) as caught:
        server.socket(token)
    assert caught.value.response.status_code == 401
    assert b"brazier.v1" not in caught.value.response.serialize() and len(server.workers()) <= workers


@pytest.mark.parametrize(("token", "cause"), [("", "BRAZIER_TOKEN is not set"), ("wrong", "The token is wrong")])
def test_the_client_says_what_is_wrong_with_its_token(server, monkeypatch, token, cause):
    from brazier._backends.remote.link import Link

    monkeypatch.setenv("BRAZIER_TOKEN", token)
    with pytest.raises(bz.DeviceError, match=cause):
        Link(bz.device(server.address))


def test_another_version_is_told_which_one_the_server_speaks(server):
    from websockets.exceptions import InvalidStatus

    with pytest.raises(InvalidStatus) as caught:
        server.socket(version="brazier.v2")
    assert b"brazier.v1" in caught.value.response.body


def test_it_listens_on_loopback_alone(server):
    from tests.remote.servers import psutil

    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_one_client_cannot_read_anothers_tensors(server):
    with server.conversation() as owner, server.conversation() as other:
        owner.say(*UPLOAD, ["synchronize", 0])
        assert owner.hear() == ["done", 0]
        other.say(["drop", [0]], ["read", 0, 0])
        assert other.hear()[0] == "goodbye"
        owner.say(["read", 1, 0])
        assert owner.hear() == ["piece", 1, FOUR]


X, INDEX = ["float32", [4]], ["int64", [4]]
UNSAFE = {
    "slice past the end": ("slice", [0, [2, 4], 1], [X]),
    "slice before the start": ("slice", [0, [1, 3], -1], [X]),
    "the same in a view": ("view", [[["reshape", [[2, 2]]], ["slice", [1, [0, 99], 1]]]], [X]),
    "negative sizes": ("reshape", [[-2, -2]], [X]),
    "negative margin": ("pad", [[-9, 20], 0], [X]),
    "paste outside": ("paste", [[[[0, [3, 4], 1]]]], [X, X]),
    "window outside": ("unfold", [0, [3, 1, 0, 0, 1], [9]], [X]),
    "take along a longer axis": ("take", [[[99], [0], "take", False]], [X]),
    "unequal inner sizes": ("contract", [[0, 1, 1, None]], [["float32", [2, 2]], ["float32", [2, 50]]]),
    "kernel larger than its weight": ("convolution", [[[3, 1, 0, 0, 1]], 1], [["float32", [1, 1, 4]]] * 2),
    "unequal parts": ("cat", [0], [["float32", [2, 2]], ["float32", [2, 1]]]),
    "too few words": ("dequantize", [["int8", [64]], [64]], [["int32", [4]], ["float32", [1]]]),
    "a width that is not the source's": ("bitcast", ["float64", "int32"], [X]),
    "too few operands": ("add", [], [X]),
    "no such dimension": ("cumsum", [3], [X]),
}


@pytest.mark.parametrize(("op", "attrs", "operands"), UNSAFE.values(), ids=UNSAFE)
def test_an_op_that_would_leave_its_buffers_fails_like_any_other(server, op, attrs, operands):
    uploads = []
    for handle, (dtype, shape) in enumerate(operands):
        uploads += [["upload", handle, dtype, shape], ["piece", np.zeros(shape, dtype).tobytes()]]
    handles = list(range(len(operands)))
    with server.conversation() as talk:
        trace = define("trace", [[0, *[~n for n in handles]]])
        talk.say(*uploads, define("op", op, attrs, operands, 1), trace, ["run", 1, handles, [], [0], 9, []])
        talk.say(["read", 0, 9])
        assert talk.hear()[:3] == ["error", 0, "ShapeError"]


@pytest.mark.parametrize(
    "command",
    [
        define("op", "custom_kernel", [], [X], 1),
        define("op", "pad", [[1, 1], "0); abort("], [X], 1),
        define("op", "cast", ["float; abort()"], [X], 1),
        define("op", "cross_entropy", ["anything"], [X, INDEX, INDEX], 1),
        define("trace", [[5, -1]]),
        ["piece", b"x"],
        ["upload", 0, "float32", [-1]],
        ["run", 0, [], [], [0], 0, []],
        ["__class__"],
        5,
    ],
)
def test_a_malformed_message_ends_its_connection_and_says_why(server, command):
    with server.conversation() as talk:
        talk.say(command)
        kind, cause = talk.hear()
    assert kind == "goodbye" and cause.startswith("the server refused a message: ")


def test_a_message_past_the_limit_is_refused(server):
    from websockets.exceptions import ConnectionClosed

    with server.conversation() as talk, pytest.raises(ConnectionClosed):
        talk.say(["upload", 0, "uint8", [17 << 20]], ["piece", bytes(17 << 20)], ["synchronize", 0])
        talk.hear()


def test_every_op_that_reaches_a_device_can_be_sent():
    from brazier._server.decoding import Ops

    above_devices = {"part", "complex", "custom_kernel"}
    assert set(OPS) - above_devices == {op.name for op in Ops(bz.device("cpu"))._readers}


@pytest.mark.wide
def test_clients_past_the_limit_wait_for_one_to_leave():
    from tests.remote.servers import Conversation

    with Server("--device", "numpy", "--max-clients", "1") as server:
        with server.conversation(), server.socket() as second:
            assert Conversation(second).hear() == ["goodbye", "the server has its 1 clients already"]
        server.wait_for_workers(0)
        with server.conversation() as third:
            assert isinstance(third.socket, client.ClientConnection)


ENDLESS = """
import sys, brazier as bz
x = bz.ones(2000, 2000, device=sys.argv[1])
while True:
    x = x * 0.5 + 1
    print(x[0, 0].item(), flush=True)
"""


@pytest.mark.wide
def test_clients_killed_in_mid_step_leave_nothing_behind():
    with Server() as server:
        sizes = []
        for _ in range(6):
            with subprocess.Popen(
                [sys.executable, "-c", ENDLESS, server.address], stdout=subprocess.PIPE, env=os.environ
            ) as program:
                assert [float(program.stdout.readline()) for _ in range(3)] == [1.5, 1.75, 1.875]
                program.kill()
            server.wait_for_workers(0)
            sizes.append(server.resident_bytes())
    assert sizes[-1] - sizes[0] < 4 << 20
