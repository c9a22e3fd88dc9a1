"""`autograd.Function`: an operation with a gradient rule that the user writes."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from brazier._autodiff.custom import CallNode
from brazier._autodiff.modes import no_grad
from brazier._autodiff.tape import Node, tick
from brazier._core.errors import DeviceError, ShapeError
from brazier._core.mode import MODE
from brazier._core.shapes import broadcasts_to
from brazier._ops.creation import FULL
from brazier._ops.signature import NUMBERS, Spec
from brazier._tensor import anomalies, conversion, writes
from brazier._tensor.base import TensorBase, alias, apply, node_of, require_tensor, value_of, wrap

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def _among(x: Any, items: Sequence[Any]) -> bool:
    return any(x is item for item in items)


class SavedTensor:
    """A tensor as it was when `forward` ended. It holds neither the tensor nor the call, which both may lead here."""

    def __init__(self, x: Tensor, position: int | None) -> None:
        self._original = weakref.ref(x)
        self._value, self._view, self._time = x._cell.value, x._view, tick()
        #: Which of the call's results it is, if it is one with a gradient.
        self._position = position
        self._node = node_of(x) if position is None else None

    def restored(self, name: str, call: CallNode | None) -> Tensor:
        if self._value.overwritten > self._time:
            raise RuntimeError(
                f"{name}: a tensor {(self._view or self._value).spec} that was saved for backward has been modified "
                "by an inplace operation. Use the out-of-place op, or write to a `clone()`."
            )
        return self.as_it_was(call)

    def as_it_was(self, call: CallNode | None = None) -> Tensor:
        node = self._node if self._position is None or call is None else call.result(self._position)
        x = self._original()
        if x is None or x._cell.value is not self._value or node_of(x) is not node:
            x = wrap(self._value, node)
            x._view, x._spec = self._view, (self._view or self._value).spec
        return x


class FunctionCtx:
    """What `forward` hands to `backward`. Tensors go through `save_for_backward`, and all else as attributes."""

    def __init__(self, name: str, needs_input_grad: tuple[bool, ...]) -> None:
        #: For each argument of `apply`, whether it is a tensor that requires grad.
        self.needs_input_grad = needs_input_grad
        self._function_name = name
        self._to_save: Sequence[Tensor | None] = ()
        self._dirty: Sequence[Tensor] = ()
        self._non_differentiable: Sequence[Tensor] = ()
        self._materializes_grads = True
        #: None once they are freed.
        self._saved_states: Sequence[SavedTensor | None] | None = ()
        self._call_node: weakref.ref[CallNode] | None = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`. Writing to one before the backward pass is then an error."""
        for x in tensors:
            if x is not None and not isinstance(x, TensorBase):
                raise TypeError(
                    f"{self._function_name}: save_for_backward takes tensors and None, not {type(x).__name__}. "
                    "Keep other things as attributes of `ctx`."
                )
        self._to_save = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Names the inputs that `forward` changed in place. It has to return them too."""
        for x in tensors:
            require_tensor("mark_dirty", x)
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names the results that do not require grad. `backward` still has an argument for each."""
        for x in tensors:
            require_tensor("mark_non_differentiable", x)
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for a result that has no gradient."""
        self._materializes_grads = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What was given to `save_for_backward`."""
        if self._saved_states is None:
            raise RuntimeError(
                f"backward: the tensors that {self._function_name} saved were freed by an earlier backward pass. "
                "Pass `retain_graph=True` to that pass, or `detach()` what is carried from one step to the next."
            )
        call = None if self._call_node is None else self._call_node()
        return tuple(saved and saved.restored(self._function_name, call) for saved in self._saved_states)


class _FunctionNode(CallNode):
    __slots__ = ("_ctx", "_function", "_returned")

    def __init__(
        self,
        function: type[Function],
        ctx: FunctionCtx,
        args: Sequence[Any],
        sources: Sequence[Node | None],
        results: Sequence[Any],
        differentiable: Sequence[int],
    ) -> None:
        inputs = tuple(x._spec if isinstance(x, TensorBase) else NUMBERS[float] for x in args)
        super().__init__(inputs, sources, {position: results[position]._spec for position in differentiable})
        self._function, self._ctx = function, ctx
        self._returned = [x._spec if isinstance(x, TensorBase) else None for x in results]
        ctx._call_node = weakref.ref(self)
        anomalies.note_origin(self, self.time - 1)

    def name(self) -> str:
        return f"{self._function.__name__}Backward"

    def release(self) -> None:
        if self._ctx._saved_states:
            self._ctx._saved_states = None

    def rule(self, grads: Sequence[tuple[int, Any]]) -> Sequence[Any]:
        given = dict(grads)
        for position, spec in enumerate(self._returned):
            if position not in given and spec is not None and self._ctx._materializes_grads:
                given[position] = apply(FULL, (spec.shape, spec.dtype, spec.device), 0)
        returned = self._function.backward(self._ctx, *map(given.get, range(len(self._returned))))
        by_inputs = returned if isinstance(returned, tuple) else (returned,)
        count = len(self.sources)
        if len(by_inputs) < count or any(extra is not None for extra in by_inputs[count:]):
            raise RuntimeError(
                f"{self._function.__name__}.backward returned {len(by_inputs)} gradients for {count} inputs. "
                "Return one for each argument of `apply`, with None for those that need none."
            )
        return [self._checked(n, spec, by_inputs[n]) for n, spec in enumerate(self.signature.inputs)]

    def _checked(self, position: int, spec: Spec, grad: Any) -> Tensor | None:
        if grad is None or (self.sources[position] is None and not spec.weak):
            return None
        start = f"{self._function.__name__}.backward: the gradient of input {position}"
        if spec.weak:
            raise RuntimeError(f"{start} must be None, as that input is not a tensor.")
        if not isinstance(grad, TensorBase):
            raise TypeError(f"{start} is a {type(grad).__name__}. Return a tensor or None.")
        if not broadcasts_to(spec.shape, grad.shape):
            raise ShapeError(
                f"{start} is {tuple(grad.shape)}, but that input is {tuple(spec.shape)}. Give it the input's shape, "
                "or one that the input broadcasts to."
            )
        if grad.shape and grad.device is not spec.device:
            raise DeviceError(f"{start} is on {grad.device}, but that input is on {spec.device}. Move it with `to`.")
        return conversion.moved(grad, spec.device)  # type: ignore[arg-type]


def _tied(name: str, x: Tensor, node: Node | None, args: Sequence[Any], is_dirty: bool) -> Tensor:
    """What the caller gets for a tensor that `forward` returned."""
    if is_dirty:
        base = x if x._link is None else x._link[0]
        if base._node is not None and base._node.signature is None:
            raise RuntimeError(
                f"{name}: a leaf tensor that requires grad cannot be changed in place. Pass a `clone()`."
            )
        return x.detach_() if node is None and base is x else writes.copy_(x, wrap(value_of(x), node))
    result = alias(x)
    if node is not None and any(isinstance(arg, TensorBase) and arg._cell is x._cell for arg in args):
        result = conversion.clone(result)  # A write through a shared cell would change the input behind its node.
    result._node = node
    return result


def _record(
    function: type[Function], ctx: FunctionCtx, args: Sequence[Any], sources: Sequence[Node | None], returned: Any
) -> Any:
    """Puts a finished `forward` on the tape. Returns what `apply` does."""
    name, raw = function.__name__, returned if isinstance(returned, tuple) else (returned,)
    if not all(_among(x, raw) and _among(x, args) for x in ctx._dirty):
        raise RuntimeError(f"{name}: a tensor given to mark_dirty must be an input, and `forward` must return it.")
    tensors = {position: x for position, x in enumerate(raw) if isinstance(x, TensorBase)}
    differentiable = [
        position for position, x in tensors.items() if x.dtype.is_inexact and not _among(x, ctx._non_differentiable)
    ]
    call = _FunctionNode(function, ctx, args, sources, raw, differentiable) if differentiable else None
    results = list(raw)
    for position in tensors:
        node = call.result(position) if call is not None and position in differentiable else None
        results[position] = _tied(name, raw[position], node, args, _among(raw[position], ctx._dirty))
    # An input that is returned unchanged is still saved as the input.
    places = {id(raw[n]): n for n in differentiable if not _among(raw[n], args) or _among(raw[n], ctx._dirty)}
    ctx._saved_states = [None if x is None else SavedTensor(x, places.get(id(x))) for x in ctx._to_save]
    if not isinstance(returned, tuple):
        return results[0]
    return returned._make(results) if hasattr(returned, "_make") else tuple(results)


class Function:
    """An operation with its own gradient rule. Subclass it, and call `apply`.

    >>> class Exp(Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         y = x.exp()
    ...         ctx.save_for_backward(y)
    ...         return y
    ...
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         (y,) = ctx.saved_tensors
    ...         return grad * y

    A `backward` that is written with tensor ops can be differentiated again. Where an input that requires grad, or
    a view of one, is returned without `mark_dirty`, the caller gets a copy.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """`forward(ctx, *args)`, or `forward(*args)` beside `setup_context`. It runs without recording gradients."""
        raise NotImplementedError("A subclass of `autograd.Function` has to define `forward`.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fills `ctx`, for a `forward` that does not take it."""
        raise NotImplementedError("This `autograd.Function` fills its `ctx` in `forward`.")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """From a gradient for each result of `forward`, a gradient or None for each of its arguments."""
        raise NotImplementedError(f"{ctx._function_name} has to define `backward` for gradients to pass through it.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and ties its results to `backward`."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            bound = inspect.signature(cls.forward).bind(*[None] * takes_ctx, *args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args[takes_ctx:], bound.kwargs
        sources = [node_of(x) if isinstance(x, TensorBase) else None for x in args]
        ctx = FunctionCtx(cls.__name__, tuple(source is not None for source in sources))
        try:
            with no_grad():
                returned = cls.forward(ctx, *args, **kwargs) if takes_ctx else cls.forward(*args, **kwargs)
                if not takes_ctx:
                    cls.setup_context(ctx, args, returned)
            if MODE.enabled and any(ctx.needs_input_grad):
                return _record(cls, ctx, args, sources, returned)
            if isinstance(returned, tuple):
                cut = [_untracked(x, ctx) for x in returned]
                return returned._make(cut) if hasattr(returned, "_make") else tuple(cut)
            return _untracked(returned, ctx)
        finally:
            ctx._to_save = ctx._dirty = ctx._non_differentiable = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"A `Function` is not called through an instance. Use `{type(self).__name__}.apply(...)`.")


def _untracked(x: Any, ctx: FunctionCtx) -> Any:
    is_tracked = isinstance(x, TensorBase) and node_of(x) is not None
    return alias(x) if is_tracked and not _among(x, ctx._dirty) else x
