"""What a program sees of a remote device."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from tests.remote.servers import TOKEN, Server, psutil


def backend_of(name):
    return bz.empty(0, device=name).device._backend


def trainer(device):
    bz.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4)).to(device)
    optimizer, rng = bz.optim.AdamW(model.parameters(), lr=0.01), np.random.default_rng(0)

    def step():
        x = bz.tensor(rng.standard_normal((32, 8), np.float32), device=device)
        loss = nn.functional.cross_entropy(model(x), x[:, :4].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return step


def test_training_gives_the_local_result(remote):
    there, here = trainer(remote), trainer("numpy")
    np.testing.assert_allclose([there().item() for _ in range(8)], [here().item() for _ in range(8)], rtol=1e-4)


def test_a_steady_step_defines_nothing_and_only_a_read_waits(remote):
    step, backend = trainer(remote), backend_of(remote)
    for _ in range(4):
        step().item()
    defined, trips = len(backend._session._defined), backend.link.round_trips
    for _ in range(5):
        step().item()
    assert (len(backend._session._defined), backend.link.round_trips) == (defined, trips + 5)
    for _ in range(5):
        step()
    assert backend.link.round_trips == trips + 5


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 1 << 20)])
def test_tensors_of_any_size_travel_whole(remote, rng, shape):
    array = np.asarray(rng.standard_normal(shape), np.float32)
    np.testing.assert_array_equal(bz.tensor(array, device=remote).numpy(), array)


def test_a_step_past_the_end_is_no_fault(remote):
    x = bz.arange(5, device=remote)
    assert [x[1::step].tolist() for step in (1 << 50, sys.maxsize, 1 << 70)] == [[1]] * 3


def test_failed_attempts_to_connect_leave_no_file_open():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        before, errors = psutil.Process().num_fds(), []
        for _ in range(5):
            with pytest.raises(bz.DeviceError, match="cannot connect") as caught:
                bz.ones(1, device=f"ws://127.0.0.1:{unheard.getsockname()[1]}")
            errors.append(caught)  # They keep the links from being collected.
        assert psutil.Process().num_fds() <= before


def test_a_failed_op_raises_and_spoils_only_its_results(remote):
    x = bz.arange(4, device=remote)
    bad, good = x[x + 2] * 2, x + 1
    with pytest.raises(IndexError, match="out of range"):
        bad.tolist()
    assert good.tolist() == [1, 2, 3, 4]


def test_memory_is_limited_and_dropped_tensors_are_freed(remote):
    for _ in range(3):
        large = bz.ones(40 << 20, device=remote)
        assert large[-1].item() == 1
        with pytest.raises(bz.OutOfMemoryError, match="--max-memory"):
            (large + 1).numpy()
        del large


def test_the_server_follows_the_default_dtype(remote):
    try:
        bz.set_default_dtype(bz.float64)
        assert (bz.arange(1, 2, device=remote) / 3).item() == 1 / 3
    finally:
        bz.set_default_dtype(bz.float32)
    assert (bz.arange(1, 2, device=remote) / 3).item() == np.float32(1 / 3)


def test_definitions_past_their_limit_are_forgotten_and_sent_again(remote, monkeypatch):
    monkeypatch.setattr("brazier._backends.remote.protocol.FORGET_WEIGHT", 2000)
    kept = bz.arange(12, device=remote)
    assert [(kept[:n] + 1).tolist() for n in [*range(2, 12), 2]] == [list(range(1, n + 1)) for n in [*range(2, 12), 2]]
    assert len(backend_of(remote)._session._defined) < 12


def test_threads_share_the_connection(remote):
    def count(start):
        x = bz.full((3,), start, device=remote)
        for _ in range(20):
            x = x + 1
            x.tolist()
        return x.tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count, range(4))) == [[n + 20] * 3 for n in range(4)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_a_connection_of_its_own(remote):
    inherited = bz.tensor([1, 2], device=remote)

    def child():
        with pytest.raises(bz.DeviceError, match="forked child"):
            inherited.tolist()
        assert bz.tensor([3], device=remote).tolist() == [3]

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert (process.exitcode, inherited.tolist()) == (0, [1, 2])


def test_a_custom_kernel_is_refused(remote):
    @bz.kernel
    def fill(out: bz.lang.Array):
        out[0] = 1.0

    with pytest.raises(bz.DeviceError, match="custom kernel"):
        fill[1, 1](bz.zeros(1, device=remote))


def test_a_checkpoint_cannot_choose_a_server(remote, server, tmp_path):
    bz.save({"x": bz.ones(2, device=remote)}, tmp_path / "x.safetensors")
    assert str(bz.load(tmp_path / "x.safetensors")["x"].device) == remote
    code = f"import brazier; brazier.load({str(tmp_path / 'x.safetensors')!r})"
    assert "pass `map_location`" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize("name", ["ws", "ws:5", "ws://me:secret@127.0.0.1:1", "ws://127.0.0.1:1/path"])
def test_a_name_holds_only_a_host_and_a_port(name):
    with pytest.raises(bz.DeviceError, match="with nothing more") as caught:
        bz.ones(1, device=name)
    assert "secret" not in str(caught.value)


@pytest.mark.wide
@pytest.mark.parametrize("how", ["kill", "suspend"])
def test_a_lost_server_raises_once_and_other_work_goes_on(how):
    with Server("--device", "numpy") as server:
        x = bz.ones(3, device=server.address)
        assert x.sum().item() == 3
        server.process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGSTOP)
        try:
            with pytest.raises(bz.DeviceError, match=r"connection is lost|cannot connect"):
                bz.tensor(np.ones(1 << 24, np.float32), device=server.address).sum().item()
        finally:
            server.process.kill()
    with pytest.raises(bz.DeviceError, match="connection is lost"):
        x.tolist()
    bz.synchronize()


@pytest.mark.wide
def test_a_server_that_restarts_serves_new_tensors():
    with Server("--device", "numpy") as server:
        old = bz.ones(3, device=server.address)
        bz.synchronize()
    with pytest.raises(bz.DeviceError, match="the server has stopped"):
        old.tolist()
    with Server("--device", "numpy", "--port", server.address.rpartition(":")[2]):
        assert bz.ones(2, device=server.address).tolist() == [1, 1]
        bz.synchronize()


@pytest.mark.wide
def test_new_tensors_work_after_a_worker_dies():
    with Server("--device", "numpy") as server:
        old = bz.ones(3, device=server.address)
        assert old.tolist() == [1, 1, 1]
        (worker,) = server.workers()
        worker.kill()
        with pytest.raises(bz.DeviceError, match="connection is lost"):
            old.tolist()
        assert bz.ones(2, device=server.address).tolist() == [1, 1]
        bz.synchronize()


@pytest.mark.wide
def test_a_busy_server_is_not_taken_for_a_lost_one():
    with Server("--device", "numpy") as server:
        x = bz.ones(3, device=server.address)
        bz.synchronize()
        (worker,) = server.workers()
        worker.suspend()
        answer = bz.fetch_async(x + 1)
        time.sleep(6)
        worker.resume()
        assert answer.result()[0].tolist() == [2, 2, 2]
        bz.synchronize()


@pytest.mark.wide
def test_a_server_without_a_token_makes_one_and_prints_it(monkeypatch):
    with Server("--device", "numpy", token="") as server:
        made = server.process.stdout.readline().partition("BRAZIER_TOKEN=")[2].strip()
        assert len(made) >= 32 and made != TOKEN
        monkeypatch.setenv("BRAZIER_TOKEN", made)
        assert bz.ones(1, device=server.address).item() == 1
        bz.synchronize()


@pytest.mark.wide
def test_a_certificate_gives_wss_and_must_be_trusted(tmp_path, monkeypatch):
    authority = pytest.importorskip("trustme").CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with Server("--device", "numpy", "--certificate", tmp_path / "server.pem") as server:
        assert server.address.startswith("wss://127.0.0.1:")
        with pytest.raises(bz.DeviceError, match="certificate verify failed"):
            bz.ones(1, device=server.address)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert bz.ones(1, device=server.address).item() == 1
        bz.synchronize()
