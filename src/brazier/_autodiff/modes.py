"""The switches that say whether ops are put on the tape."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

from brazier._core.mode import MODE

F = TypeVar("F", bound=Callable[..., Any])


def is_grad_enabled() -> bool:
    """Whether ops in this thread are recorded for `backward`."""
    return MODE.enabled


def set_interceptor(function: Callable[..., Any], present: bool, *, outermost: bool = False) -> None:
    """Adds or removes one of this thread's interceptors. The outermost is the first to see an op."""
    others = tuple(each for each in MODE.interceptors if each is not function)
    MODE.interceptors = others if not present else (*others, function) if outermost else (function, *others)


class Setter:
    """Calls `configure`, which returns the arguments that undo it. As a context manager, it undoes it on leaving."""

    def __init__(self, configure: Callable[..., tuple[Any, ...]], *args: Any) -> None:
        self._undo = functools.partial(configure, *configure(*args))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._undo()


class _Switch:
    """A context manager that is also a decorator, with or without parentheses."""

    enables: bool

    @overload
    def __new__(cls) -> Self: ...

    @overload
    def __new__(cls, function: F) -> F: ...  # type: ignore[misc]

    def __new__(cls, function: Any = None, **_: Any) -> Any:
        return cls()(function) if callable(function) else super().__new__(cls)

    def __enter__(self) -> None:
        self._before, MODE.enabled = MODE.enabled, self.enables

    def __exit__(self, *_: object) -> None:
        MODE.enabled = self._before

    def __call__(self, function: F) -> F:
        enables = self.enables

        def switching(call: Callable[..., Any]) -> Callable[..., Any]:
            def switched(*args: Any, **kwargs: Any) -> Any:
                before, MODE.enabled = MODE.enabled, enables
                try:
                    return call(*args, **kwargs)
                finally:
                    MODE.enabled = before

            return switched

        def generating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator, sent = function(*args, **kwargs), None
            try:
                while True:
                    sent = yield switching(generator.send)(sent)
            except StopIteration as stop:
                return stop.value
            finally:
                switching(generator.close)()

        wrapper = generating if inspect.isgeneratorfunction(function) else switching(function)
        return cast(F, functools.wraps(function)(wrapper))


class no_grad(_Switch):  # noqa: N801
    """Inside it, results do not require gradients and nothing is saved for `backward`."""

    enables = False


class enable_grad(_Switch):  # noqa: N801
    """Undoes an enclosing `no_grad`."""

    enables = True


class inference_mode(_Switch):  # noqa: N801
    """The same as `no_grad`. With `mode=False`, the same as `enable_grad`."""

    def __init__(self, mode: bool = True) -> None:
        self.enables = not mode


class set_grad_enabled(_Switch):  # noqa: N801
    """Sets the mode at once. As a context manager, it restores the earlier mode on leaving."""

    def __init__(self, mode: bool) -> None:
        self.enables = bool(mode)
        super().__enter__()

    def __enter__(self) -> None:
        MODE.enabled = self.enables

    def __call__(self, function: F) -> F:
        MODE.enabled = self._before
        return super().__call__(function)
