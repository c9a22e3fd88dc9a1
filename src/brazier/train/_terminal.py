"""The training process's side of the dashboard."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from multiprocessing.connection import Client
from typing import Any

from brazier._core import settings
from brazier._core.extras import require_extra
from brazier.train._records import MetricInfo, Progress, Record
from brazier.train._renderers import CliRenderer, NotebookRenderer, Renderer, in_notebook
from brazier.train._stopping import Interrupter

_LIBRARIES = ("textual", "textual_plotext", "psutil", "pynvml")
_EXIT_SECONDS = 10


def _owns_a_terminal() -> bool:
    """A job in the background would be suspended as soon as it read a key."""
    try:
        is_usable = sys.stdout.isatty() and os.isatty(2) and os.environ.get("TERM") != "dumb"
        return is_usable and os.tcgetpgrp(0) == os.getpgrp()
    except (OSError, AttributeError):
        return False


def can_show_dashboard() -> bool:
    return (_owns_a_terminal() or settings.DASHBOARD is not None) and all(map(find_spec, _LIBRARIES))


def open_dashboard(descriptor: int, stack: contextlib.ExitStack) -> subprocess.Popen[bytes]:
    """Starts the process that draws what arrives on a socket. This one's output is held back until the stack closes."""
    # With -P, a script in the working folder cannot hide a library.
    command = [sys.executable, "-P", "-m", "brazier.train._dashboard", str(descriptor)]
    # These would fix the size, whatever the window's.
    env = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    process = subprocess.Popen(command, env=env, pass_fds=[descriptor])
    stack.enter_context(_held_back(1))
    stack.enter_context(_held_back(2))
    return process


def default_renderer() -> Renderer:
    if in_notebook():
        return NotebookRenderer()
    return TuiRenderer() if can_show_dashboard() else CliRenderer()


class TuiRenderer(Renderer):
    """A full-screen dashboard. What the program prints meanwhile is held back, and appears when it closes.

    Another process draws it, so it never holds this one's GIL, and it restores the terminal if this one is killed.
    A rank has no terminal, so `brazier run` starts that process for it.
    """

    def __init__(self) -> None:
        for library in _LIBRARIES:
            require_extra("train", library)

    def start(self, info: Mapping[str, MetricInfo], history: Sequence[Record], interrupter: Interrupter) -> None:
        if not can_show_dashboard():
            raise RuntimeError("TuiRenderer: this process has no terminal in the foreground. Use `CliRenderer`.")
        with contextlib.ExitStack() as stack:
            if settings.DASHBOARD is not None:
                self._pipe, process = Client(settings.DASHBOARD), None
            else:
                self._pipe, theirs = multiprocessing.Pipe()
                with theirs:
                    process = open_dashboard(theirs.fileno(), stack)
            listener = threading.Thread(target=self._listen, args=(interrupter,), daemon=True)
            listener.start()
            stack.callback(self._end, process, listener)
            self._send((dict(info), list(history)))
            self._exits = stack.pop_all()

    def show(self, progress: Progress, record: Record) -> None:
        self._send((progress, record))

    def close(self) -> None:
        self._exits.close()

    def _send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # A display that has failed is no reason to lose the run.
            self._pipe.send(message)

    def _listen(self, interrupter: Interrupter) -> None:
        with contextlib.suppress(EOFError, OSError):
            while self._pipe.recv():
                if interrupter.should_stop:
                    os.kill(os.getpid(), signal.SIGINT)
                interrupter.stop("asked for in the dashboard")

    def _end(self, process: subprocess.Popen[bytes] | None, listener: threading.Thread) -> None:
        self._send(None)
        try:
            if process is not None:
                process.wait(_EXIT_SECONDS)
        finally:
            if process is not None:
                process.kill()
            listener.join(_EXIT_SECONDS)
            self._pipe.close()


@contextlib.contextmanager
def _held_back(descriptor: int) -> Iterator[None]:
    """By descriptor, so that the output of loaders' workers and of native code is held too."""
    stream = sys.stdout if descriptor == 1 else sys.stderr
    stream.flush()
    with os.fdopen(os.dup(descriptor), "wb") as terminal, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), descriptor)
        try:
            yield
        finally:
            stream.flush()
            os.dup2(terminal.fileno(), descriptor)
            held.seek(0)
            shutil.copyfileobj(held, terminal)
