"""Work that goes to another thread, if there can be one."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


def submitted(threads: Executor, function: Callable[..., T], *args: Any) -> Future[T]:
    """No thread can start once the main one has ended. The work is then done here and now."""
    try:
        return threads.submit(function, *args)
    except RuntimeError:
        done: Future[T] = Future()
    done.set_result(function(*args))
    return done
