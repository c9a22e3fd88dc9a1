"""The disk cache saves time and changes no result, whatever state it is in."""

import errno
import os
import shutil
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import brazier as bz
from brazier._cli import main
from brazier._core import settings
from brazier._runtime import disk_cache
from tests.jit.tools import counting, run_python
from tests.soak.tools import sized

NAME, OTHER = disk_cache.key("one"), disk_cache.key("another")
posix = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="this system has no owners and modes")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The folder of a cache of its own, which holds one entry."""
    assert (bz.ones(1, device="cpu") + 1).item() == 2  # The scheduler is compiled once, and not into this cache.
    monkeypatch.setattr(settings, "cache_dir", lambda: tmp_path / "cache")
    disk_cache.write(NAME, b"code")
    assert disk_cache.read(NAME) == b"code"
    return disk_cache.folder()


def compiled():
    """Computes as a new process would, and says how many kernels that compiled."""
    backend = bz.device("cpu")._backend
    backend.forget_plans()
    backend._codes.clear()
    with counting() as grown:
        assert (bz.tensor([1, 2, 3], device="cpu") * 2).tolist() == [2, 4, 6]
    return grown["compiled"]


@pytest.fixture(autouse=True)
def other_tests_keep_their_kernels(monkeypatch):
    backend = bz.empty(0, device="cpu").device._backend
    monkeypatch.setattr(backend, "_codes", type(backend._codes)(backend._codes.limit))
    monkeypatch.setattr(backend, "_plans", backend._plans)


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_an_entry_under_another_name_is_refused(folder):
    shutil.copy(folder / NAME, folder / OTHER)
    assert disk_cache.read(OTHER) is None


def test_a_folder_that_is_deleted_comes_back(folder):
    assert (compiled(), compiled()) == (1, 0)
    shutil.rmtree(folder.parent)
    assert (compiled(), compiled()) == (1, 0)


def test_a_file_in_the_folders_place(folder):
    shutil.rmtree(folder)
    folder.write_text("mine")
    assert (compiled(), compiled(), folder.read_text()) == (1, 1, "mine")


def test_a_read_only_cache_still_serves(folder, monkeypatch):
    assert compiled() == 1
    monkeypatch.setattr(tempfile, "mkstemp", failing(errno.EROFS))  # A mode would not stop the superuser.
    assert compiled() == 0
    disk_cache.trim(0)
    assert (compiled(), compiled()) == (1, 1)


@posix
def test_a_write_that_runs_out_of_room_leaves_nothing(folder):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
    try:
        counts = compiled(), compiled()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (counts, os.listdir(folder)) == ((1, 1), [NAME])


@posix
def test_the_cache_is_private_whatever_the_umask(folder):
    shutil.rmtree(folder)
    usual = os.umask(0)
    try:
        disk_cache.write(NAME, b"code")
    finally:
        os.umask(usual)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / NAME)] == [0o700, 0o600]


@posix
@pytest.mark.parametrize("mode", [0o770, 0o707, None], ids=["group", "others", "owner"])
def test_a_folder_that_another_user_can_write_to_is_left_alone(mode, folder, monkeypatch):
    if mode:
        folder.chmod(mode)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert (disk_cache.read(NAME), compiled()) == (None, 1)
    cause = "other users can write to it" if mode else "it belongs to another user"
    assert f"not used: {cause}" in CliRunner().invoke(main, ["cache"]).output
    refusal = CliRunner().invoke(main, ["cache", "clear"])
    assert (refusal.exit_code, refusal.output) == (1, f"Error: Cannot clear {folder}: {cause}.\n")
    assert os.listdir(folder) == [NAME]


@posix
@pytest.mark.parametrize("kind", ["writable", "another user's", "link", "pipe", "huge"])
def test_an_entry_that_cannot_be_trusted_is_replaced(kind, folder):
    entry = folder / NAME
    if kind == "writable":
        entry.chmod(0o666)
    elif kind == "another user's":
        if os.geteuid():
            pytest.skip("only the superuser can give a file away")
        os.chown(entry, 1, 1)
    elif kind == "link":
        entry.symlink_to(entry.rename(folder.parent / "elsewhere"))
    elif kind == "pipe":
        entry.unlink()
        os.mkfifo(entry, 0o600)
    else:
        os.truncate(entry, 1 << 36)
    assert disk_cache.read(NAME) is None
    disk_cache.write(NAME, b"new code")
    assert disk_cache.read(NAME) == b"new code"


def test_the_limit_holds_and_spares_what_is_in_use(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", 100_000)
    os.utime(folder / NAME, (2**31 - 1, 0))  # Written first, and read last.
    (folder / "notes.txt").write_text("mine")
    (partial := folder / "tmpabcd.partial").write_bytes(b"left by a writer that was killed")
    os.utime(partial, (0, 0))
    for n in range(10):
        disk_cache.write(disk_cache.key(str(n)), bytes(20_000))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 100_000
    assert (disk_cache.read(NAME), (folder / "notes.txt").exists(), partial.exists()) == (b"code", True, False)
    assert len(disk_cache.entries()) == 5


@sized("blocks", 2048, quick=4)
def test_small_entries_count_as_the_blocks_that_they_fill(blocks, folder, monkeypatch):
    """At the larger size, only one write in eight checks the limit."""
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", blocks * 4096)
    for n in range(2 * blocks):
        disk_cache.write(disk_cache.key(str(n)), b"1")
    assert blocks <= len(os.listdir(folder)) <= blocks * 1.03


def test_the_command_shows_and_clears(folder):
    def run(*args):
        return CliRunner().invoke(main, ["cache", *args], catch_exceptions=False).output.splitlines()

    (datasets := folder.parent / "datasets").mkdir()
    (datasets / "digits.gz").write_bytes(bytes(1 << 19))
    disk_cache.write(OTHER, bytes(1 << 20))
    assert run() == [
        f"Kernels and tuning results: {folder}",
        "  2 entries, 1.0 MiB of at most 1,024.0 MiB",
        f"Downloaded data sets: {datasets}",
        "  1 files, 0.5 MiB",
    ]
    assert run("clear")[1::2] == ["  0 entries, 0.0 MiB of at most 1,024.0 MiB", "  1 files, 0.5 MiB"]
    assert run("clear", "--datasets")[3] == run("clear", "--datasets")[3] == "  0 files, 0.0 MiB"
    assert [path.name for path in folder.parent.rglob("*")] == ["kernels"]


SHARER = """
from brazier._runtime import disk_cache
from tests.conformance.programs import check

disk_cache.LIMIT_BYTES = {limit}
for seed in range({programs}):
    check(seed, "cpu")
print("agreed")
"""


@sized("programs", 12, wide=1)
@pytest.mark.parametrize("limit", [1 << 30, pytest.param(1 << 16, marks=pytest.mark.soak)], ids=["roomy", "evicting"])
def test_four_processes_share_a_cache(programs, limit, tmp_path):
    source = SHARER.format(limit=limit, programs=programs)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda _: run_python(source, cache_dir=tmp_path).stdout, range(4)))
    assert outputs == ["agreed\n"] * 4
    assert {len(name) for name in os.listdir(tmp_path / "kernels")} == {40}
