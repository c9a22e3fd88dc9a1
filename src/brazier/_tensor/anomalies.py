"""Anomaly mode: finds the line of the user's program that made a NaN, in a forward or a backward pass."""

from __future__ import annotations

import contextlib
import linecache
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from brazier._autodiff.modes import Setter, set_interceptor
from brazier._autodiff.tape import Node, tick
from brazier._ops.op import Op
from brazier._tensor import conversion
from brazier._tensor.base import TensorBase, apply
from brazier._tensor.trees import tensors_in

# Frames of these packages are never what the user wants to be shown.
_LIBRARIES = ("brazier", "contextlib")


class _State(threading.local):
    enabled = False
    checks_nan = True
    #: Set while the ops that run are a gradient rule's, whose result alone counts.
    in_rule = False


_STATE = _State()


class Origin(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        return f'\n  File "{self.file}", line {self.line}, in {self.function}\n    {source}'.rstrip()


def _entry() -> tuple[FrameType, Origin]:
    """The frame by which the user's code entered Brazier, and the line that called it."""
    frame = sys._getframe()
    while frame.f_back and frame.f_back.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    caller = frame.f_back or frame
    return frame, Origin(caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name)


def _has_nan(x: Any) -> bool:
    if not isinstance(x, TensorBase):
        return x is not None and x != x
    return x.dtype.is_inexact and bool(np.isnan(conversion.download(x)).any())  # type: ignore[arg-type]


def _raise_if_returned(entry: FrameType, error: RuntimeError) -> None:
    """A function such as `xlogy` makes NaN and then masks it. So what counts is what the user's call returns."""
    if sys.getprofile() is not None:
        if getattr(sys.getprofile(), "__module__", None) == __name__:
            return  # An earlier NaN is being followed.
        raise error

    def on_event(frame: FrameType, event: str, returned: Any) -> None:
        if frame is entry and event == "return":
            sys.setprofile(None)
            if any(map(_has_nan, tensors_in(returned))):
                raise error

    sys.setprofile(on_event)


def note_origin(node: Node | None, since: int) -> None:
    """Gives the user's line to `node`, and to the nodes behind it that were made after `since`."""
    pending, origin = [node], _entry()[1] if _STATE.enabled else None
    while origin and pending:
        node = pending.pop()
        if node is not None and node.time > since and not hasattr(node, "origin"):
            node.origin = origin
            pending += node.sources


def _intercept(op: Op, attrs: tuple[Any, ...], *operands: Any) -> Any:
    start, result = tick(), apply(op, attrs, *operands)
    first = result[0] if op.returns_list else result
    note_origin(first._node, start)
    if _STATE.checks_nan and not _STATE.in_rule and _has_nan(first) and not any(map(_has_nan, operands)):
        entry, origin = _entry()
        message = f"Anomaly: {op.public_name(attrs)} returned nan values from operands that had none, at:{origin}"
        _raise_if_returned(entry, RuntimeError(message))
    return result


@contextlib.contextmanager
def in_rule(is_rule: bool) -> Iterator[None]:
    before, _STATE.in_rule = _STATE.in_rule, is_rule
    try:
        yield
    finally:
        _STATE.in_rule = before


def checked_rule(node: Node, rule: Callable[..., Sequence[Any]]) -> Callable[..., Sequence[Any]]:
    """A node's gradient rule, whose errors and NaN name the line of the forward call."""
    origin = getattr(node, "origin", None)
    where = (
        f"Its forward call is at:{origin}" if origin else "Run the forward pass in anomaly mode too, to see its line."
    )

    def checked(*args: Any) -> Sequence[Any]:
        try:
            grads = rule(*args)
        except Exception as error:
            error.add_note(f"This was in {node.name()}. {where}")
            raise
        for position, (source, grad) in enumerate(zip(node.sources, grads, strict=True)):
            if _STATE.checks_nan and source is not None and _has_nan(grad):
                raise RuntimeError(f"Anomaly: {node.name()} returned nan values for its input {position}. {where}")
        return grads

    return checked


class CheckedOp:
    """Stands in a step of a backward pass for a node's op."""

    def __init__(self, node: Node) -> None:
        self.is_holomorphic = node.signature.op.is_holomorphic
        self.gradient = checked_rule(node, node.signature.op.gradient)


def is_anomaly_enabled() -> bool:
    return _STATE.enabled


def is_anomaly_check_nan_enabled() -> bool:
    return _STATE.checks_nan


def _configure(enabled: bool, checks_nan: bool) -> tuple[bool, bool]:
    before = _STATE.enabled, _STATE.checks_nan
    _STATE.enabled, _STATE.checks_nan = enabled, checks_nan
    set_interceptor(_intercept, enabled)
    return before


class set_detect_anomaly(Setter):  # noqa: N801
    """Turns `detect_anomaly` on or off for this thread, at once. As a context manager, it restores the mode."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(_configure, bool(mode), check_nan)


class detect_anomaly:  # noqa: N801
    """Inside it, a call that turns numbers into NaN raises, as does a gradient rule. The error names the user's line.

    Every op then runs at once and is read back, so it is slow. Without `check_nan`, it only adds the line of the
    forward call to errors in the backward pass.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan

    def __enter__(self) -> None:
        self._before = _configure(True, self.check_nan)

    def __exit__(self, *_: object) -> None:
        _configure(*self._before)
