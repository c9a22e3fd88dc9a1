"""Seeded damage to what a real client sends."""

import contextlib
import copy
import random

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from tests.remote.servers import Server, define, msgpack

F = nn.functional
ODD = [None, True, -1, 0, 1, 2, 3, 7, 64, 1 << 31, 1 << 62, -(1 << 63), 0.5, "", "int8", "add", b"", [], [0], {}]


def ones(device, *shape, dtype=np.float32):
    return bz.tensor(np.ones(shape, dtype), device=device)


def trained(x, function):
    function(x.requires_grad_()).sum().backward()
    return x.grad


PROGRAMS = [
    lambda d: ones(d, 4, 6)[1:, ::2].T.flip(0) * 2,
    lambda d: bz.cat([ones(d, 2, 3), F.pad(ones(d, 2, 1), (1, 1))]).cumsum(1).argsort(0),
    lambda d: (
        ones(d, 5, 3).index_add(0, ones(d, 2, dtype=np.int64), ones(d, 2, 3)).gather(1, ones(d, 2, 2, dtype=np.int64))
    ),
    lambda d: trained(ones(d, 1, 2, 6, 6), lambda x: F.max_pool2d(F.conv2d(x, ones(d, 4, 2, 3, 3), padding=1), 2)),
    lambda d: trained(ones(d, 2, 3, 4), lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True)),
    lambda d: trained(
        ones(d, 3, 4), lambda x: F.cross_entropy(F.layer_norm(x @ x.T, (3,)), ones(d, 3, dtype=np.int64))
    ),
    lambda d: F.linear(ones(d, 2, 64), ones("cpu", 3, 64).quantize(bz.quantization.QuantScheme("int4")).to(d)),
]


def commands_of(program, address):
    """What it sends on a connection of its own, with the definitions unpacked."""
    from brazier._backends.remote import protocol

    link, said = bz.empty(0, device=address).device._backend.link, []
    bz.synchronize()
    with pytest.raises(bz.DeviceError):  # The next tensor gets a new connection.
        link.request(0, "no such command").result()
    pack = protocol.pack
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(protocol, "pack", lambda *items: said.append(pack(*items)) or said[-1])
        program(address).tolist()
    commands = [c for c in map(msgpack.unpackb, said) if c[0] not in ("op", "trace")]
    return [["define", msgpack.unpackb(c[1])] if c[0] == "define" else c for c in commands]


@pytest.fixture(scope="module")
def conversations(server):
    return [commands_of(program, server.address) for program in PROGRAMS]


def places(tree):
    for position, item in enumerate(tree):
        yield tree, position
        if isinstance(item, list):
            yield from places(item)


def damaged(commands, rng):
    """A message with one value changed or, one time in five, with some of its bytes changed."""
    commands = copy.deepcopy(commands)
    holder, position = rng.choice(list(places(commands)))
    old = holder[position]
    if (dice := rng.random()) < 0.1:
        del holder[position]
    elif dice < 0.6 and type(old) is int:
        holder[position] = old + rng.choice([-3, -2, -1, 1, 2, 50])
    elif dice < 0.8:
        holder[position] = rng.choice(ODD)
    packed = [
        define(*c[1]) if isinstance(c, list) and c[:1] == ["define"] and isinstance(c[-1], list) else c
        for c in commands
    ]
    message = bytearray(b"".join(map(msgpack.packb, packed)))
    if dice >= 0.8:
        start = rng.randrange(len(message))
        message[start : start + rng.randrange(9)] = rng.randbytes(rng.randrange(9))
    return bytes(message)


def outcome(server, message):
    """A worker that crashed would close the connection without a word, which raises here."""
    from websockets.exceptions import ConnectionClosed

    with server.conversation() as talk:
        talk.socket.send(message + msgpack.packb(["synchronize", 1 << 40]))
        with contextlib.suppress(ConnectionClosed):
            talk.socket.send(b"")  # It ends a connection whose last command swallowed the one above.
        while (reply := talk.hear())[0] != "goodbye":
            if reply[1] == 1 << 40:
                return "obeyed"
    return "refused"


@pytest.mark.parametrize(
    "count", [30, pytest.param(300, marks=pytest.mark.wide), pytest.param(10_000, marks=pytest.mark.soak)]
)
def test_the_server_survives_malformed_messages_with_flat_memory(conversations, count):
    rng, refused, sizes = random.Random(count), 0, []
    with Server("--max-memory", "0.25") as server, server.conversation() as bystander:
        while refused < count:
            refused += outcome(server, damaged(rng.choice(conversations), rng)) == "refused"
            if refused >= count // 3:
                sizes.append(server.resident_bytes())
        server.wait_for_workers(1)
        bystander.say(["synchronize", 0])
        assert bystander.hear() == ["done", 0]
    assert max(sizes) - sizes[0] < 8 << 20
