"""Limited-memory BFGS."""

from __future__ import annotations

from typing import Any

from brazier._autodiff.modes import enable_grad, no_grad
from brazier._tensor.creation import zeros_like
from brazier._tensor.shaping import cat
from brazier._tensor.tensor import Tensor
from brazier.optim._fused import as_real, assign, require_not_negative
from brazier.optim._line_search import Point, strong_wolfe
from brazier.optim.optimizer import Closure, Optimizer, Params


def _dot(a: Tensor, b: Tensor) -> float:
    return float((a * b).sum())


def _largest(x: Tensor) -> float:
    return float(x.abs().max())


def _remember(state: dict[str, Any], grad: Tensor, history_size: int) -> None:
    """Adds the last step and its change of gradient to the history, if they show a positive curvature."""
    change, step = grad - state["prev_flat_grad"], state["d"] * float(state["t"])
    curvature = _dot(change, step)
    if curvature > 1e-10:
        for name, entry in (("old_dirs", change), ("old_stps", step), ("ro", 1 / curvature)):
            state[name] = [*state[name], entry][-history_size:]
        state["H_diag"] = curvature / _dot(change, change)


def _direction(state: dict[str, Any], grad: Tensor) -> Tensor:
    """The two-loop recursion. Each coefficient is read, so that a history of any length runs the same few plans."""
    history = list(zip(state["old_dirs"], state["old_stps"], map(float, state["ro"]), strict=True))
    direction, shares = -grad, []
    for change, step, inverse in reversed(history):
        shares.append(_dot(step, direction) * inverse)
        direction = direction - shares[-1] * change
    state["al"] = shares[::-1]
    direction = direction * float(state["H_diag"])
    for (change, step, inverse), share in zip(history, state["al"], strict=True):
        direction = direction + (share - _dot(change, direction) * inverse) * step
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for one group of parameters on one device. Each `step(closure)` iterates many times.

    `line_search_fn` is None, for steps of `lr`, or "strong_wolfe". The history takes `2 * history_size` times the
    memory of the parameters.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        require_not_negative(self, lr=lr)
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', not {line_search_fn!r}.")
        if history_size < 1:
            raise ValueError(f"LBFGS: history_size must be at least 1, not {history_size}.")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS: all parameters are one vector to it, so it cannot have several groups.")
        super().add_param_group(param_group)

    @property
    def _params(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    def _flat_grad(self) -> Tensor:
        return cat([as_real(zeros_like(x) if x.grad is None else x.grad).reshape(-1) for x in self._params])

    def _move(self, origins: list[Tensor], change: Tensor) -> None:
        pieces = change.split([origin.numel() for origin in origins])
        for parameter, origin, piece in zip(self._params, origins, pieces, strict=True):
            assign(parameter, origin + piece.reshape(origin.shape))

    def _advance(self, closure: Closure, state: dict[str, Any], start: Point, tries: int, is_last: bool) -> Point:
        """Moves the parameters along `state["d"]`. Without a search, the last iteration's point is not evaluated."""
        group, direction = self.param_groups[0], state["d"]
        origins = [as_real(x).clone() for x in self._params]

        def evaluate(step: float) -> Point:
            self._move(origins, direction * step)
            loss, grad = float(closure()), self._flat_grad()
            state["func_evals"] += 1
            return Point(step, loss, _dot(grad, direction), grad)

        if group["line_search_fn"]:
            point = strong_wolfe(evaluate, start, state["t"], 1e-9 / _largest(direction), tries)
        elif is_last:
            point = start._replace(step=state["t"])
        else:
            return evaluate(state["t"])
        self._move(origins, direction * point.step)
        return point

    @no_grad()
    def step(self, closure: Closure | None = None) -> Any:
        """`closure` clears the gradients, computes the loss, calls `backward` and returns the loss."""
        if closure is None:
            raise TypeError("LBFGS: `step` needs a closure that recomputes the loss and its gradients.")
        closure, group, state = enable_grad()(closure), self.param_groups[0], self.state[self._params[0]]
        first_loss = closure()
        budget = state.setdefault("func_evals", 0) + group["max_eval"]
        state.update(func_evals=state["func_evals"] + 1, n_iter=state.get("n_iter", 0))
        loss, grad, tolerance = float(first_loss), self._flat_grad(), group["tolerance_change"]
        for iteration in range(group["max_iter"]):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            if state["n_iter"] == 1:
                state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
                caution = 1 / max(1.0, float(grad.abs().sum()))
            else:
                _remember(state, grad, group["history_size"])
                caution = 1.0
            state.update(d=_direction(state, grad), t=float(group["lr"]) * caution, prev_flat_grad=grad, prev_loss=loss)
            start = Point(0.0, loss, _dot(grad, state["d"]), grad)
            if start.slope > -tolerance:
                break
            is_last = iteration == group["max_iter"] - 1
            state["t"], loss, _, grad = self._advance(closure, state, start, budget - state["func_evals"], is_last)
            if state["func_evals"] >= budget or abs(loss - start.loss) < tolerance:
                break
            if _largest(state["d"]) * abs(state["t"]) <= tolerance:
                break
        return first_loss
