"""Decides when the marked functions are compiled."""

from __future__ import annotations

import importlib.util
import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from brazier._core import settings
from brazier._core.errors import KernelError
from brazier._core.native import MARKED, STAMPS

_LOG = logging.getLogger("brazier.compile")
#: In entries of traces. A program that has recorded so many is likely to go on for long enough to repay the compiler.
_BUSY = 1 << 16


def obstacle(functions: Sequence[Any]) -> str | None:
    """Why they cannot be compiled, if there is a reason."""
    is_known = sys.implementation.name == "cpython" and sys.version_info < (3, 16) and sys.byteorder == "little"
    # Builds for 32 bits or without the GIL have other headers, and one for debugging counts all references.
    if not is_known or object.__basicsize__ != 16 or hasattr(sys, "gettotalrefcount"):
        return "this interpreter's objects are laid out in an unknown way"
    if importlib.util.find_spec("llvmlite") is None:
        return "llvmlite is not installed"
    for path in {function.__code__.co_filename for function in functions}:
        if not (path.endswith(".py") and os.path.isfile(path) and os.stat(path).st_mtime_ns == STAMPS.get(path)):
            return f"{path} is missing, or has changed since it was imported"
    return None


def _is_importing() -> bool:
    """A module that another thread is still importing has marked functions whose globals do not exist yet."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("brazier")]
    return any(getattr(module.__spec__, "_initializing", False) for module in modules)


class Installer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries = _BUSY if settings.NATIVE else 0
        #: The interpreted and the native version of each function that has been compiled.
        self._versions: list[tuple[Any, Any]] = []
        self.is_wanted = settings.NATIVE is not False

    def note_work(self, entries: int) -> None:
        """Counts what was recorded, and compiles when that is enough. Modules that are imported later follow suit."""
        self._entries += entries
        if self._entries >= _BUSY and self.is_wanted and len(self._versions) < len(MARKED):
            self._entries = _BUSY if settings.NATIVE else 0
            self.switch(is_native=True)

    def hurry(self) -> None:
        """Compiles now, for a device that would soon wait for Python."""
        self.note_work(_BUSY)

    def switch(self, *, is_native: bool) -> None:
        """A function that is running meanwhile ends as it began."""
        if self._lock.locked():  # Another thread is at it.
            return
        with self._lock:
            self.is_wanted = is_native
            if is_native and (functions := MARKED[len(self._versions) :]) and not _is_importing():
                self._compile(functions)
            # An atomic function relies on those that it calls being native, and they are defined before it.
            for versions in self._versions if is_native else reversed(self._versions):
                versions[is_native].install()

    def _compile(self, functions: Sequence[Any]) -> None:
        started = time.perf_counter()
        if (reason := obstacle(functions)) is None:
            from brazier._native.linking import Version, compiled

            try:
                self._versions += list(zip(map(Version.of, functions), compiled(functions), strict=True))
            except KernelError as error:  # The program is right without it.
                reason = str(error)
        if reason is None:
            _LOG.info("%d functions became native in %.3f s", len(functions), time.perf_counter() - started)
        else:
            _LOG.info("Recording stays interpreted, as %s.", reason)
            self.is_wanted = False


INSTALLER = Installer()
