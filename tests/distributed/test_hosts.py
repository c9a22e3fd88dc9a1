"""Two ranks on two hosts, which are network namespaces with one cable between them and no other way out."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import brazier as bz
from brazier import distributed as dist
from brazier._cli.run import _launcher

from . import ranks, test_parallel
from .ranks import finish, needs_mpi, require_mpich, require_passed, start

pytestmark = [needs_mpi, pytest.mark.wide]
#: From the range that is kept for documentation.
ADDRESSES = ("198.51.100.1", "198.51.100.2")
ELEMENTS = 1 << 20


def ip(*arguments):
    return subprocess.run(["ip", *arguments], capture_output=True, text=True, check=True).stdout


def cable_of(host):
    return json.loads(ip("-n", host, "-json", "-statistics", "link", "show", "cable"))[0]


@pytest.fixture
def hosts():
    """The namespaces' names. Each has its address on the interface `cable`."""
    if shutil.which("ip") is None:
        pytest.skip("iproute2 is not installed")
    names = [f"brazier-{os.getpid()}-{address}" for address in ADDRESSES]
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
            ip("-n", names[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", names[1])
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for interface in ("lo", "cable"):
                ip("-n", name, "link", "set", interface, "up")
        deadline = time.monotonic() + 10
        while any(cable_of(name)["operstate"] != "UP" for name in names):  # It takes the kernel up to a second.
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield names


def check_across_hosts(device, rank, size):
    assert (size, dist.get_node_local_rank()) == (2, 0)
    assert ADDRESSES[rank] in ip("address", "show", "cable")
    test_parallel.check_weights_are_those_of_one_process(device, rank, size)
    dist.all_reduce(x := bz.full((ELEMENTS,), rank + 1.0, device=device))
    assert (x == 3).all()


def test_two_hosts_give_the_weights_of_one_process(hosts, tmp_path):
    require_mpich("the options are those of MPICH's launcher")
    login = tmp_path / "login"  # In place of `rsh HOST COMMAND`.
    login.write_text(f'#!/bin/sh\nhost=$1\nshift\nexec ip netns exec "brazier-{os.getpid()}-$host" sh -c "$*"\n')
    login.chmod(0o755)
    launcher = [_launcher(), "-launcher", "rsh", "-launcher-exec", login, "-hosts", ",".join(ADDRESSES)]
    launcher += ["-localhost", ADDRESSES[0], "-n", 2]
    program = [sys.executable, "-m", ranks.__name__, __name__, "cpu"]
    # Whichever library MPICH was built on, it must not find that the hosts share memory.
    by_cable = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "cable", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "cable"}
    job = finish(start("ip", "netns", "exec", hosts[0], *launcher, *program, **by_cable))
    require_passed(job, "check_across_hosts")
    assert job[0] == 0, job[1]
    assert min(cable_of(hosts[1])["stats64"][way]["bytes"] for way in ("rx", "tx")) >= 4 * ELEMENTS
