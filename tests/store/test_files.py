"""Where a save goes, and what a failed one leaves behind."""

import errno
import io
import os
import signal
import stat
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import brazier as bz

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "checkpoint"
    bz.save("old", path)
    return path


def assert_untouched(path):
    assert bz.load(path) == "old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("value", [print, np.array(["a"]), defaultdict(list)], ids=lambda value: type(value).__name__)
def test_an_unsupported_value_is_named_with_its_place(value, old):
    with pytest.raises(TypeError, match=rf"obj\['run'\]\[1\] is of type {type(value).__name__}"):
        bz.save({"run": [bz.ones(1), value]}, old)
    assert_untouched(old)


def test_a_module_is_pointed_to_its_state_dict(old):
    with pytest.raises(TypeError, match=r"Save its `state_dict\(\)`"):
        bz.save(bz.nn.Linear(1, 1), old)


def test_a_list_that_contains_itself(old):
    loop = []
    loop += [loop, loop]
    with pytest.raises(ValueError, match="contains itself"):
        bz.save(loop, old)
    assert_untouched(old)


@posix_only
def test_a_write_that_runs_out_of_room_leaves_the_old_file(old):
    import resource

    big = bz.tensor(np.zeros(1 << 23, np.uint8), device="numpy")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, limits[1]))
    try:
        with pytest.raises(OSError, match="Nothing was overwritten") as caught:
            bz.save(big, old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert_untouched(old)


@posix_only
def test_a_process_that_is_killed_while_it_writes_leaves_the_old_file(old):
    # The system ends the process at the write that passes the limit, so none of its clean-up runs.
    program = """
import resource, signal, sys, brazier
big = brazier.ones(1 << 21, device="numpy")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, 1 << 22))
brazier.save(big, sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", program, old]).returncode == -signal.SIGXFSZ
    assert bz.load(old) == "old"
    bz.save("new", old)
    assert bz.load(old) == "new"


@posix_only
def test_permissions_follow_the_umask_and_then_the_old_file(old):
    ordinary = old.with_name("ordinary")
    ordinary.touch()
    assert old.stat().st_mode == ordinary.stat().st_mode
    old.chmod(0o640)
    bz.save("new", old)
    assert (bz.load(old), stat.S_IMODE(old.stat().st_mode)) == ("new", 0o640)


@posix_only
def test_a_symbolic_link_is_followed(old):
    link = old.with_name("latest")
    link.symlink_to(old)
    bz.save("new", link)
    assert link.is_symlink()
    assert bz.load(old) == "new"


@posix_only
def test_a_pipe_is_streamed_through(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(bz.load, pipe)
        bz.save([1, 2], pipe)
        assert received.result() == [1, 2]
    assert pipe.is_fifo()


def test_open_files_are_used_from_their_position(tmp_path):
    with open(tmp_path / "bundle", "w+b") as file:
        file.write(b"prefix")
        bz.save([1, 2], file)
        file.seek(len(b"prefix"))
        assert bz.load(file) == [1, 2]


def test_wrong_places(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        bz.load(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="Create it first"):
        bz.save(1, tmp_path / "nowhere" / "file")
    with pytest.raises(OSError, match=tmp_path.name):
        bz.save(1, tmp_path)
    with pytest.raises(TypeError, match='opened with "wb", not StringIO'):
        bz.save(1, io.StringIO())
    with pytest.raises(TypeError, match='opened with "rb", not bytes'):
        bz.load(b"contents")
