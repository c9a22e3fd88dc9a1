"""When recorded work runs, how results are read, and the settings of the whole process."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from brazier._backends import registry
from brazier._backends.registry import synchronize
from brazier._core import dtypes, settings
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError
from brazier._ops.op import Array
from brazier._ops.signature import SIGNATURES
from brazier._runtime.cpu import cores
from brazier._tensor.base import require_tensor
from brazier._tensor.conversion import download

if TYPE_CHECKING:
    from concurrent.futures import Future

    from brazier._tensor.tensor import Tensor


def _open_backends() -> list[Any]:
    return [device._backend for device in registry.opened()]


def flush() -> None:
    """Starts the work that this thread has recorded. A GPU runs it in the background; `cpu` runs it now."""
    for backend in _open_backends():
        backend.flush()


def empty_cache() -> None:
    """Gives back the pooled memory that no tensor holds, on every device."""
    for backend in _open_backends():
        if hasattr(backend, "release_memory"):
            backend.release_memory()
        elif hasattr(backend, "pool"):
            backend.pool.release()


def _started(op: str, tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """Copies, so that views are computed in the same plan as the rest, and later writes do not show."""
    for x in tensors:
        require_tensor(op, x)
    copies = [x.detach().clone() for x in tensors]
    flush()
    return copies


def fetch(*tensors: Tensor) -> tuple[Array, ...]:
    """A NumPy array for each tensor. All are computed by one plan, and so with one wait."""
    return tuple(map(download, _started("fetch", tensors)))


def fetch_async(*tensors: Tensor) -> Future[tuple[Array, ...]]:
    """A future of what `fetch` would give now."""
    from concurrent.futures import Future  # Slow to import.

    copies = _started("fetch_async", tensors)
    future: Future[tuple[Array, ...]] = Future()
    future.set_running_or_notify_cancel()

    def read() -> None:
        try:
            future.set_result(tuple(map(download, copies)))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=read, name="brazier-fetch").start()
    return future


def set_default_dtype(d: DType) -> None:
    """Changes the dtype of Python floats, of the factories, and of integer division."""
    if not isinstance(d, DType) or not d.is_floating_point:
        raise DTypeError(f"set_default_dtype: the default must be a floating-point dtype, not {d!r}.")
    if d is not dtypes.default:
        synchronize()  # What was recorded under the old default must be planned under it.
        dtypes.default = d
        SIGNATURES.clear()


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` last chose. At first it is "highest"."""
    return settings.MATMUL_PRECISION


def set_float32_matmul_precision(precision: str) -> None:
    """Lets a GPU's tensor cores multiply float32 matrices, keeping about 15 bits ("high") or 8 bits ("medium")."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"set_float32_matmul_precision: use 'highest', 'high' or 'medium', not {precision!r}.")
    if precision != settings.MATMUL_PRECISION:
        synchronize()
        settings.MATMUL_PRECISION = precision
        for backend in _open_backends():
            backend.forget_plans()


def get_num_threads() -> int:
    """The number of threads that the `cpu` device computes with."""
    return cores.thread_count()


def set_num_threads(count: int, /) -> None:
    """Like BRAZIER_NUM_THREADS. The count is fixed once the first `cpu` tensor is made."""
    if type(count) is not int or count < 1:
        raise ValueError(f"set_num_threads: the count must be a positive whole number, not {count!r}.")
    if Device("cpu")._backend is not None and count != cores.thread_count():
        raise RuntimeError(
            f"set_num_threads: the cpu device already runs on {cores.thread_count()}. "
            "Call this before making any tensor, or set BRAZIER_NUM_THREADS."
        )
    settings.NUM_THREADS = count
    cores.thread_count.cache_clear()


def compile(model: Callable[..., Any] | None = None, **hints: Any) -> Any:
    """Returns `model` itself, as all code is compiled anyway. Without one, it gives a decorator."""
    return compile if model is None else model


def _assert(condition: object, message: str) -> None:
    """`assert`, which also runs under `python -O`. A tensor is read."""
    if not condition:
        raise AssertionError(message)
