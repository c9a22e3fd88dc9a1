"""Mixed precision: an interceptor that converts the operands of some ops. Each thread has its own settings."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from brazier._autodiff.modes import set_interceptor
from brazier._backends import registry
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.mode import MODE
from brazier._ops.elementwise import CAST
from brazier._ops.op import Op
from brazier._tensor.base import TensorBase, apply
from brazier._tensor.trees import map_leaves

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

EVERYWHERE = frozenset(registry.TYPES)
GPUS = EVERYWHERE & {"cuda", "rocm", "wgpu", "vulkan", "metal"}
_DEFAULT_DTYPES = {type: dtypes.float16 if type in GPUS else dtypes.bfloat16 for type in registry.TYPES}
_NARROW = (dtypes.float16, dtypes.bfloat16)
_ELIGIBLE = (*_NARROW, dtypes.float32)


class _Policy(NamedTuple):
    #: Whether the op runs in float32, or else in autocast's dtype.
    widens: bool
    device_types: frozenset[str] = EVERYWHERE
    #: How many of the first operands are converted, if not all.
    operands: int | None = None


#: By the op's name. These are PyTorch's lists, which widen far more ops on a GPU.
_POLICIES = {
    **dict.fromkeys(("linear", "matmul", "contract", "convolution", "conv_transpose"), _Policy(False)),
    "attention": _Policy(False, operands=3),  # The mask is added in float32.
    **dict.fromkeys(("cross_entropy", "prod"), _Policy(True)),
    **dict.fromkeys(("exp", "expm1", "log", "log1p", "log2", "log10", "pow", "rsqrt"), _Policy(True, GPUS)),
    **dict.fromkeys(("acos", "asin", "cosh", "sinh", "tan", "erfinv", "cumprod"), _Policy(True, GPUS)),
    **dict.fromkeys(("sum", "cumsum", "logsumexp", "softmax", "log_softmax", "normalize"), _Policy(True, GPUS)),
}


class Setting(NamedTuple):
    enabled: bool
    dtype: DType


#: By device type. It is replaced, never changed.
Settings: TypeAlias = Mapping[str, Setting]


class _State(threading.local):
    def __init__(self) -> None:
        self.settings: Settings = {name: Setting(False, dtype) for name, dtype in _DEFAULT_DTYPES.items()}


STATE = _State()


def _converted(x: Any, dtype: DType) -> Any:
    is_eligible = isinstance(x, TensorBase) and x._spec.dtype is not dtype and x._spec.dtype in _ELIGIBLE
    return apply(CAST, (dtype,), x) if is_eligible else x


def _intercept(op: Op, attrs: tuple[Any, ...], *operands: Any) -> Any:
    policy = _POLICIES.get(op.name)
    if policy is None or (op.name == "normalize" and attrs[1]):  # Batch and instance norm keep their input's dtype.
        return apply(op, attrs, *operands)
    first = operands[0] if isinstance(operands[0], TensorBase) else operands[1]
    device_type = first._spec.device.type
    if device_type not in policy.device_types or not (setting := STATE.settings[device_type]).enabled:
        return apply(op, attrs, *operands)
    # No converted weight is cached, since the planner merges equal conversions.
    dtype = dtypes.float32 if policy.widens else setting.dtype
    converted = [_converted(x, dtype) for x in operands[: policy.operands]]
    return apply(op, attrs, *converted, *operands[len(converted) :])


def product_dtype(x: TensorBase) -> DType:
    """The dtype in which a product would read `x` now."""
    setting = STATE.settings.get(x._spec.device.type)
    return setting.dtype if setting and setting.enabled and x._spec.dtype in _ELIGIBLE else x._spec.dtype


def narrowed(x: T) -> T:
    """`x` as a product would read it now, for an operand of a function that autocast treats as one product."""
    return cast(T, _converted(x, product_dtype(x))) if MODE.interceptors and isinstance(x, TensorBase) else x


def _install(settings: Settings) -> None:
    STATE.settings = settings
    set_interceptor(_intercept, any(setting.enabled for setting in settings.values()), outermost=True)


@contextlib.contextmanager
def using(settings: Settings) -> Iterator[None]:
    """Runs a block under settings that were taken from `STATE`."""
    before = STATE.settings
    _install(settings)
    try:
        yield
    finally:
        _install(before)


def suspended() -> contextlib.AbstractContextManager[None]:
    return using({name: Setting(False, setting.dtype) for name, setting in STATE.settings.items()})


def converted_on(device_type: str, dtype: DType, tree: Any) -> Any:
    """`tree` with its float32 and half tensors on one type of device in `dtype`."""
    return map_leaves(lambda x: _converted(x, dtype) if x.device.type == device_type else x, tree)


def exempt(widens_on: frozenset[str] = EVERYWHERE) -> Callable[[F], F]:
    """For a function made of several ops that autocast must not look into. On some devices it gets float32."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            enabled = MODE.interceptors and {name for name, setting in STATE.settings.items() if setting.enabled}
            if not enabled:
                return function(*args, **kwargs)
            with suspended():
                for device_type in enabled & widens_on:
                    args, kwargs = converted_on(device_type, dtypes.float32, (args, kwargs))
                return function(*args, **kwargs)

        return cast(F, guarded)

    return decorate


def _setting(op: str, device_type: str) -> Setting:
    if not isinstance(device_type, str):
        raise ValueError(f"{op}: device_type must be a string, not {device_type!r}. Pass `device.type`.")
    if not is_autocast_available(device_type):
        raise RuntimeError(f"{op}: device_type must be one of {', '.join(_DEFAULT_DTYPES)}, not {device_type!r}.")
    return STATE.settings[device_type.partition(":")[0]]


def is_autocast_available(device_type: str) -> bool:
    return device_type.partition(":")[0] in _DEFAULT_DTYPES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` for the type of device."""
    return _setting("is_autocast_enabled", device_type).enabled


def get_autocast_dtype(device_type: str) -> DType:
    """The dtype that `autocast` runs products in."""
    return _setting("get_autocast_dtype", device_type).dtype


class autocast:  # noqa: N801
    """Inside it, products, convolutions and attention run in `dtype`, and ops that need the range in float32.

    It is a context manager and a decorator, and touches only tensors on `device_type` that are not float64. The
    default dtype is float16 on GPUs and bfloat16 elsewhere. A backward pass uses the dtypes of its forward pass.
    """

    def __init__(
        self, device_type: str, dtype: DType | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        present = _setting("autocast", device_type)
        self.fast_dtype = dtype or present.dtype
        if enabled and self.fast_dtype not in (_ELIGIBLE if device_type.partition(":")[0] in GPUS else _NARROW):
            warnings.warn(f"autocast: {dtype} is neither float16 nor bfloat16, so autocast is off.", stacklevel=2)
            enabled = False
        self.device, self._enabled = device_type.partition(":")[0], bool(enabled)
        self._outer: list[Settings] = []

    def _applied(self) -> Settings:
        return {**STATE.settings, self.device: Setting(self._enabled, self.fast_dtype)}

    def __enter__(self) -> autocast:
        self._outer.append(STATE.settings)
        _install(self._applied())
        return self

    def __exit__(self, *_: object) -> None:
        _install(self._outer.pop())

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def casting(*args: Any, **kwargs: Any) -> Any:
            with using(self._applied()):
                return function(*args, **kwargs)

        return cast(F, casting)
