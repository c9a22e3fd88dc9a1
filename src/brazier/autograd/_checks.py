"""Checks gradient rules against finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from brazier._autodiff.modes import enable_grad
from brazier._core import dtypes
from brazier._ops.op import Array
from brazier._tensor import gradients
from brazier._tensor.complex import view_as_real
from brazier._tensor.conversion import plain_array
from brazier._tensor.creation import tensor
from brazier._tensor.shaping import cat
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import tensors_in
from brazier.autograd.functional import unit_tensors


class GradcheckError(RuntimeError):
    """A gradient differs from its finite difference."""


def _reals(x: Tensor) -> Tensor:
    return (view_as_real(x) if x.dtype.is_complex else x).reshape(-1)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _is_variable(x: Any) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


def _directions(x: Tensor, fast: bool) -> Iterator[Tensor]:
    """Along each real number in `x` or, if `fast`, one at random."""
    if fast:
        direction = _noise(x)
        yield direction / direction.abs().square().sum().sqrt()
        return
    for unit in unit_tensors(x):
        yield from (unit, unit * 1j) if x.dtype.is_complex else (unit,)


def _noise(like: Tensor) -> Tensor:
    """It leaves the user's random numbers as they are."""
    parts = np.random.default_rng(like.shape).standard_normal((2, *like.shape))
    return tensor(parts[0] + 1j * parts[1] if like.dtype.is_complex else parts[0], dtype=like.dtype, device=like.device)


def _differences(run: Callable[[], list[Tensor]], x: Tensor, direction: Tensor, eps: float) -> Array:
    """`x` itself is moved, since the function may reach it by another way than its arguments."""
    own, ends = x.data, []
    try:
        for step in (eps, -eps):
            x.data = own + direction * step
            ends.append(plain_array(cat([_reals(y).double() for y in run()])))
    finally:
        x.data = own
    return (ends[0] - ends[1]) / (2 * eps)


def _analytical(outputs: Sequence[Tensor], x: Tensor, seeds: Sequence[Sequence[Tensor]]) -> Array:
    """A row for each seed of each output."""
    rows = [
        plain_array(_reals(gradients.grad(y, x, seed, True, materialize_grads=True)[0]))
        if y.requires_grad
        else np.zeros(len(_reals(x)))
        for y, own in zip(outputs, seeds, strict=True)
        for seed in own
    ]
    return np.stack(rows)


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """Whether the gradients by the inputs that require them agree with central differences. Use float64.

    Two backward passes must also agree within `nondet_tol`. `fast_mode` checks one random direction, not them all.
    """
    args = _listed(inputs)
    variables = {position: x for position, x in enumerate(args) if _is_variable(x)}
    if not variables:
        raise ValueError("gradcheck: no input requires grad. Make one with `requires_grad=True`.")
    if any(x.dtype not in (dtypes.float64, dtypes.complex128) for x in variables.values()):
        warnings.warn("gradcheck: finite differences need float64 or complex128, so this may fail.", stacklevel=3)

    def run() -> list[Tensor]:
        return [y for y in tensors_in(func(*args)) if y.dtype.is_inexact and y.numel()]

    for position, x in variables.items():
        if not (x.numel() and (outputs := run())):
            continue
        seeds, directions = [list(_directions(y, fast_mode)) for y in outputs], list(_directions(x, fast_mode))
        found, again = (_analytical(outputs, x, seeds) for _ in range(2))
        drift = np.abs(found - again).max()
        expected = np.stack([_differences(run, x, direction, eps) for direction in directions], axis=1)
        if fast_mode:
            found = found @ plain_array(_reals(directions[0]))
            weights = [plain_array(_reals(seed)) for (seed,) in seeds]
            parts = np.split(expected[:, 0], np.cumsum([len(each) for each in weights])[:-1])
            expected = np.array([each @ part for each, part in zip(weights, parts, strict=True)])
        if drift > nondet_tol:
            problem = f"two backward passes give input {position} gradients that differ by {drift}"
        elif not np.allclose(found, expected, rtol, atol):
            problem = f"Jacobian mismatch for input {position}.\nnumerical:\n{expected}\nanalytical:\n{found}"
        else:
            continue
        if raise_exception:
            raise GradcheckError(f"gradcheck: {problem}")
        return False
    return True


@enable_grad()
def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck`, with its options, of the gradients of `func`. The outputs' gradients are random by default."""
    args = _listed(inputs)

    def outputs(*given: Any) -> list[Tensor]:
        return [y for y in tensors_in(func(*given)) if y.requires_grad]

    def first_order(*given: Any) -> Any:
        own, seeds = given[: len(args)], given[len(args) :]
        variables = [x for x in own if _is_variable(x)]
        return gradients.grad(outputs(*own), variables, seeds, create_graph=True, materialize_grads=True)

    seeds = [_noise(y).requires_grad_() for y in outputs(*args)] if grad_outputs is None else _listed(grad_outputs)
    return gradcheck(first_order, [*args, *seeds], **options)
