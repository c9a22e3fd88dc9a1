"""How ops are applied. Each thread has its own setting."""

import threading
from collections.abc import Callable
from typing import Any


class _Mode(threading.local):
    def __init__(self) -> None:
        #: Whether they are put on the tape.
        self.enabled = True
        #: Functions that stand in for `apply`, the innermost last. Each runs with only the ones before it in force.
        self.interceptors: tuple[Callable[..., Any], ...] = ()


MODE = _Mode()
