"""Decorators that tell an `autograd.Function` how to behave under autocast."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from brazier._core.dtypes import DType
from brazier._tensor.autocasting import autocast, converted_on, get_autocast_dtype, is_autocast_enabled


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None) -> Any:
    """For `forward`. Under autocast, `cast_inputs` gives it its tensors in that dtype and turns autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled = is_autocast_enabled(device_type)
        ctx._autocast = autocast(device_type, get_autocast_dtype(device_type), enabled and cast_inputs is None)
        with ctx._autocast:
            if enabled and cast_inputs is not None:
                args, kwargs = converted_on(device_type, cast_inputs, (args, kwargs))
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For `backward`, which then runs under the autocast that the `custom_fwd` ran under."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        if not hasattr(ctx, "_autocast"):
            raise RuntimeError(f"custom_bwd: decorate {ctx._function_name}.forward with `custom_fwd` too.")
        with ctx._autocast:
            return bwd(ctx, *grad_outputs)

    return backward
