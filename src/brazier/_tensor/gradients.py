"""Runs backward passes, and gives users their handles on the tape."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from brazier._autodiff.custom import CallNode
from brazier._autodiff.modes import set_grad_enabled
from brazier._autodiff.passes import Pass, plan_pass
from brazier._autodiff.segments import LISTENERS, ready_places, segments_of
from brazier._autodiff.tape import Node, Watch, new_leaf, saved_values, tick
from brazier._core.errors import DeviceError, DTypeError, ShapeError
from brazier._core.memo import Memo
from brazier._core.mode import MODE
from brazier._core.native import native
from brazier._ops.arithmetic import add
from brazier._ops.backward import BACKWARD, propagate
from brazier._ops.chains import VIEW
from brazier._ops.creation import FULL
from brazier._ops.op import OUT
from brazier._ops.signature import NUMBERS, Boxed, Signature, signature_of
from brazier._ops.value import Value
from brazier._tensor import anomalies, autocasting, conversion, writes
from brazier._tensor.base import TensorBase, apply, node_of, value_of, wrap

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

    Tensors = Tensor | Sequence[Tensor]
    Seeds = Tensor | Sequence[Tensor | None] | None

#: The steps decide the specs of what was saved, so this key can leave those out.
_SIGNATURES: Memo[tuple[Any, ...], Signature] = Memo(256)


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, TensorBase) else list(tensors)


def _tracked_node(op: str, x: Tensor) -> Node:
    node = node_of(x)
    if node is None:
        raise RuntimeError(
            f"{op}: this {tuple(x.shape)} tensor does not require grad. Compute it outside `no_grad()`, "
            "from tensors that have `requires_grad=True`."
        )
    return node


def _seed(op: str, output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        spec = output._spec
        if spec.shape and spec.shape.numel() != 1:
            raise ShapeError(
                f"{op}: the output is {tuple(spec.shape)}, not a scalar. Reduce it, as with `sum()`, or pass "
                "its gradient."
            )
        if spec.dtype.is_complex:
            raise DTypeError(f"{op}: the output is complex. Take a real loss, as with `abs()`, or pass its gradient.")
        return apply(FULL, (spec.shape, spec.dtype, spec.device), 1.0)
    if given.shape != output.shape:
        raise ShapeError(
            f"{op}: the gradient is {tuple(given.shape)}, but must be {tuple(output.shape)} like its output."
        )
    return conversion.to(given, output)


@native
def _run_as_one_op(steps: Boxed, saving: Sequence[Node], seeds: list[tuple[int, Tensor]], frees: bool) -> list[Any]:
    inputs = [*[value_of(seed) for _, seed in seeds], *saved_values(*saving)]
    seeded = tuple([step for step, _ in seeds])
    key = (steps, seeded, *[seed._spec for _, seed in seeds])
    if (signature := _SIGNATURES.get(key)) is None:
        specs = [x.spec if type(x) is Value else NUMBERS[type(x)] for x in inputs]
        signature = _SIGNATURES.keep(key, signature_of(BACKWARD, (steps, seeded), *specs))
    grads = [wrap(value) for value in signature.run(signature, inputs)]
    _free(saving if frees else ())
    return grads


def _run_in_segments(
    backward_pass: Pass, seeds: list[tuple[int, Tensor]], cuts: tuple[int, ...], frees: bool
) -> Iterator[int]:
    """One op for each segment. After each, it adds the complete gradients to `grad`, and gives the place reached."""
    nodes, ready = backward_pass.nodes, ready_places(backward_pass.steps)
    for steps, end, numbers, saving, results in segments_of(backward_pass.steps, cuts):
        own = [(numbers[position], grad) for position, grad in seeds if position in numbers]
        seeds = [each for each in seeds if each[0] not in numbers]
        if results:
            seeds += zip(results, _run_as_one_op(steps, [nodes[n] for n in saving], own, frees), strict=True)
        _accumulate([(nodes[n], grad) for n, grad in seeds if ready.get(n, end + 1) <= end], create_graph=False)
        seeds, own = [each for each in seeds if ready.get(each[0], end + 1) > end], []
        yield end


def _run_hooks(watch: Watch, grad: Tensor) -> Tensor:
    for hook in list(watch.hooks.values()):
        replacement = hook(grad)
        if replacement is not None:
            if (replacement.shape, replacement.dtype) != (grad.shape, grad.dtype):
                raise ShapeError(f"A hook was given a gradient {grad._spec}, but returned {replacement._spec}.")
            grad = replacement
    return grad


@native
def _free(nodes: Iterable[Node]) -> None:
    for node in nodes:
        if len(node.kept) > len(node.signature.numbers):
            node.saved = None


def _saved_tensors(nodes: Sequence[Node], frees: bool) -> Iterator[Any]:
    """Each node lets go of its operands as the pass reaches it, which makes room for what a checkpoint recomputes."""
    for node in nodes:
        items = saved_values(node)
        _free([node] if frees else ())
        for position in node.kept:
            source = node.sources[position] if position >= 0 else node if position == OUT else None
            yield wrap(items.pop(0), source) if type(items[0]) is Value else items.pop(0)


def _run_call(call: CallNode, frees: bool, grads: Sequence[tuple[int, Any]]) -> Sequence[Any]:
    by_inputs = call.rule(grads)
    if frees:
        call.release()
    return by_inputs


def _run_rule_by_rule(
    backward_pass: Pass, seeds: list[tuple[int, Tensor]], create_graph: bool, frees: bool
) -> list[Any]:
    """On tensors, so that the pass can itself go on the tape, and can call users' code."""
    saved: Any = _saved_tensors(backward_pass.saving, frees)
    watches = {step: node.watch for step, node in enumerate(backward_pass.nodes) if node.watch and node.watch.hooks}
    hooks: dict[int, Any] = {step: functools.partial(_run_hooks, watch) for step, watch in watches.items()}
    rules: dict[int, Any] = {
        step: functools.partial(_run_call, node, frees)
        for step, node in enumerate(backward_pass.nodes)
        if isinstance(node, CallNode)
    }
    steps = backward_pass.steps.content
    if anomalies.is_anomaly_enabled():
        rules = {step: anomalies.checked_rule(backward_pass.nodes[step], rule) for step, rule in rules.items()}
        steps = [
            step._replace(op=anomalies.CheckedOp(node))
            if step.op is not VIEW and hasattr(step.op, "gradient")
            else step
            for step, node in zip(steps, backward_pass.nodes, strict=True)
        ]
    with set_grad_enabled(create_graph), autocasting.suspended(), anomalies.in_rule(True):
        grads = propagate(steps, seeds, saved, hooks, rules)
        # Rules may hand one tensor to several inputs, or give back a seed.
        return [None if grad is None else conversion.clone(grad) for grad in grads]


@native
def _is_plain(backward_pass: Pass, seeds: list[tuple[int, Tensor]]) -> bool:
    """Whether it is real, stays on one device, and calls no code of the user's."""
    for _, seed in seeds:
        if seed._spec.dtype.is_complex or seed._spec.device is not seeds[0][1]._spec.device:
            return False
    if not backward_pass.is_ordinary or [node for node in backward_pass.nodes if node.watch and node.watch.hooks]:
        return False
    return bool(seeds) and not (MODE.interceptors and anomalies.is_anomaly_enabled())


def _planned(
    op: str, outputs: Tensors, given: Seeds, targets: Collection[Node] | None, stops: bool = False
) -> tuple[Pass, list[tuple[int, Tensor]]]:
    if isinstance(outputs, TensorBase) and given is None and targets is None:  # The usual call, without the lists.
        root, seed = _tracked_node(op, outputs), _seed(op, outputs, None)
        return plan_pass((root,), (outputs._spec,), None), [(0, seed)]  # No node is later than the root.
    listed = _listed(outputs)
    roots = [_tracked_node(op, output) for output in listed]
    starts = [None] * len(listed) if given is None else _listed(given)
    if len(starts) != len(listed):
        raise ValueError(f"{op}: there are {len(listed)} outputs but {len(starts)} gradients for them.")
    every_seed = [_seed(op, output, start) for output, start in zip(listed, starts, strict=True)]
    backward_pass = plan_pass(roots, [output._spec for output in listed], targets, stops)
    seeds = [(step, seed) for step, seed in zip(backward_pass.seeded, every_seed, strict=True) if step is not None]
    return backward_pass, seeds


def _frees(retain_graph: bool | None, create_graph: bool) -> bool:
    return not (create_graph if retain_graph is None else retain_graph)


def _run_whole(
    backward_pass: Pass, seeds: list[tuple[int, Tensor]], frees: bool, create_graph: bool
) -> Iterable[tuple[Node, Tensor | None]]:
    if not backward_pass.wanted:
        return ()
    if not create_graph and _is_plain(backward_pass, seeds):
        grads = _run_as_one_op(backward_pass.steps, backward_pass.saving, seeds, frees)
    else:
        grads = _run_rule_by_rule(backward_pass, seeds, create_graph, frees)
    return zip(backward_pass.wanted, grads, strict=True)


def run_pass(
    op: str,
    outputs: Tensors,
    given: Seeds,
    targets: Collection[Node] | None,
    retain_graph: bool | None,
    create_graph: bool,
    stops: bool = False,
) -> dict[Node, Tensor | None]:
    """The gradient at each target that the outputs depend on. See `plan_pass` for `targets` and `stops`."""
    planned = _planned(op, outputs, given, targets, stops)
    return dict(_run_whole(*planned, _frees(retain_graph, create_graph), create_graph))


def _run_with_listeners(backward_pass: Pass, seeds: list[tuple[int, Tensor]], frees: bool, create_graph: bool) -> None:
    nodes = backward_pass.nodes
    ready = {nodes[position]: place for position, place in ready_places(backward_pass.steps).items()}
    wishes = [(each, cuts) for each in list(LISTENERS.values()) if (cuts := each.cuts(ready)) is not None]
    places = tuple(sorted({int(cut) for _, cuts in wishes for cut in cuts if 0 < cut < len(nodes)}))
    if places and not create_graph and _is_plain(backward_pass, seeds):
        for place in _run_in_segments(backward_pass, seeds, places, frees):
            for listener, _ in wishes:
                listener.reached(place)
    else:
        _accumulate(_run_whole(backward_pass, seeds, frees, create_graph), create_graph)
    for listener, _ in wishes:
        listener.finish()


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` to the `.grad` of every leaf behind them, or of `inputs` alone."""
    targets = None if inputs is None else {_tracked_node("backward", x) for x in _listed(inputs)}
    (backward_pass, seeds), frees = (
        _planned("backward", tensors, grad_tensors, targets),
        _frees(retain_graph, create_graph),
    )
    if LISTENERS:
        _run_with_listeners(backward_pass, seeds, frees, create_graph)
    else:
        _accumulate(_run_whole(backward_pass, seeds, frees, create_graph), create_graph)


@native
def _accumulate(grads: Iterable[tuple[Node, Tensor | None]], create_graph: bool) -> None:
    for node, grad in grads:
        watch = node.watch or _watch(node)
        if watch.grad is None:
            watch.grad = grad
        elif grad is not None:
            with set_grad_enabled(create_graph):
                total = apply(add, (), watch.grad, grad)
                watch.grad = total if create_graph else writes.copy_(watch.grad, total)
        if watch.accumulation_hooks and grad is not None:
            with set_grad_enabled(create_graph):
                for hook in list(watch.accumulation_hooks.values()):
                    hook()


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`. No `.grad` changes."""
    if not only_inputs:
        raise NotImplementedError("grad: `only_inputs` must be True. To add to the leaves' `.grad`, use `backward`.")
    listed = _listed(inputs)
    targets = [_tracked_node("grad", x) for x in listed]
    found = run_pass("grad", outputs, grad_outputs, set(targets), retain_graph, create_graph)
    results = [found.get(node) for node in targets]
    for position, x in enumerate(listed):
        if results[position] is None and materialize_grads:
            results[position] = apply(FULL, (x.shape, x.dtype, x.device), 0)
        elif results[position] is None and not allow_unused:
            raise RuntimeError(f"grad: the outputs do not depend on input {position}. Pass `allow_unused=True`.")
    return tuple(results)


def _watch(node: Node) -> Watch:
    if node.watch is None:
        node.watch = Watch(keeps_grad=False)
    return node.watch


def is_leaf(x: Tensor) -> bool:
    node = node_of(x)
    return node is None or node.signature is None


def _dormant_leaf(x: Tensor) -> Node:
    """Holds `.grad` for a tensor while it does not require one."""
    if "_leaf" not in x.__dict__:
        x.__dict__["_leaf"] = new_leaf()
    return x.__dict__["_leaf"]


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Makes a leaf collect gradients, or stop doing so."""
    if not is_leaf(self):
        if not requires_grad:
            raise RuntimeError("requires_grad_: only a leaf can stop requiring grad. Use `detach()`.")
    elif requires_grad and self._node is None:
        if not self.dtype.is_inexact:
            raise DTypeError(f"requires_grad_: {self.dtype} cannot have gradients. Convert with `.float()`.")
        self._node, self._link = self.__dict__.pop("_leaf", None) or new_leaf(), None
        _watch(self._node).keeps_grad = True
    elif not requires_grad and self._node is not None:
        _watch(self._node).keeps_grad = False  # Tapes that were recorded earlier still lead to it.
        self.__dict__["_leaf"], self._node = self._node, None
    return self


@native
def get_grad(x: Tensor) -> Tensor | None:
    node = x._node or x.__dict__.get("_leaf")
    return None if node is None or node.watch is None else node.watch.grad


def set_grad(x: Tensor, grad: Tensor | None) -> None:
    if grad is not None and (grad.shape, grad.dtype, grad.device) != (x.shape, x.dtype, x.device):
        error = ShapeError if grad.shape != x.shape else DTypeError if grad.dtype is not x.dtype else DeviceError
        raise error(
            f"grad: {grad._spec} on {grad.device} cannot be the gradient of {x._spec} on {x.device}. "
            "Give it the same shape, dtype and device."
        )
    _watch(x._node or _dormant_leaf(x)).grad = grad


def retain_grad(self: Tensor) -> None:
    """Makes `backward` fill `.grad` of a tensor that is not a leaf."""
    _watch(_tracked_node("retain_grad", self)).keeps_grad = True


def retains_grad(x: Tensor) -> bool:
    """Whether it is no leaf, and `backward` fills its `.grad` all the same."""
    node = node_of(x)
    return node is not None and node.signature is not None and node.watch is not None and node.watch.keeps_grad


class RemovableHandle:
    """Takes a hook away again, by `remove()` or at the end of a `with` block."""

    def __init__(self, hooks: dict[int, Any], hook: Any) -> None:
        self._hooks = hooks
        self.id = tick()
        hooks[self.id] = hook

    def remove(self) -> None:
        self._hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Calls `hook` with this tensor's gradient in each backward pass. A returned tensor replaces the gradient."""
    return RemovableHandle(_watch(_tracked_node("register_hook", self)).hooks, hook)


def register_post_accumulate_grad_hook(self: Tensor, hook: Callable[[Tensor], object]) -> RemovableHandle:
    """Calls `hook` with this leaf each time that `backward` has added to its `.grad`."""
    node, leaf = _tracked_node("register_post_accumulate_grad_hook", self), weakref.ref(self)
    if not is_leaf(self):
        raise RuntimeError("register_post_accumulate_grad_hook: only a leaf accumulates. Use `register_hook`.")

    def call() -> None:
        if (x := leaf()) is not None and hook(x) is not None:
            raise RuntimeError("A post-accumulate hook cannot return a gradient. Let it change `.grad` instead.")

    return RemovableHandle(_watch(node).accumulation_hooks, call)
