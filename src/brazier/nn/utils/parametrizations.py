"""Ready-made parametrizations of a weight."""

from __future__ import annotations

from brazier._autodiff.modes import no_grad
from brazier._core.shapes import wrap_dim
from brazier._ops.elementwise import cast
from brazier._tensor.random import randn
from brazier._tensor.statistics import vector_norm
from brazier._tensor.tensor import Tensor
from brazier.nn._module import Module
from brazier.nn.functional._distances import normalize
from brazier.nn.utils.parametrize import M, register_parametrization

__all__ = ["spectral_norm", "weight_norm"]


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def _lengths(self, v: Tensor) -> Tensor:
        """As in PyTorch, a `dim` of -1 stands for the whole tensor, and not for its last dimension."""
        if self.dim == -1:
            return vector_norm(v, 2)
        kept = wrap_dim("weight_norm", self.dim, v.ndim)
        others = [dim for dim in range(v.ndim) if dim != kept]
        return vector_norm(v, 2, others, keepdim=True) if others else v.abs()

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return cast(weight_v * (weight_g / self._lengths(weight_v)), weight_v.dtype)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return cast(self._lengths(weight), weight.dtype.real), weight


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learns the length of each slice along `dim` apart from its direction. It also loads `weight_g` and `weight_v`."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(_OlderKeys(name))
    return module


class _OlderKeys:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, module: Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        for n, part in enumerate("gv"):
            if (key := f"{prefix}{self._name}_{part}") in state:
                state[f"{prefix}parametrizations.{self._name}.original{n}"] = state.pop(key)


class PowerIteration:
    """Estimates a weight's largest singular value, as a matrix with `dim` for its rows."""

    def __init__(self, module: Module, n_power_iterations: int, eps: float, dim: int | None) -> None:
        if n_power_iterations < 1:
            raise ValueError(f"spectral_norm: n_power_iterations must be positive, but is {n_power_iterations}.")
        self.count = n_power_iterations
        self.eps = eps
        self.dim = int(getattr(module, "transposed", False)) if dim is None else dim

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.unsqueeze(-1).movedim(wrap_dim("spectral_norm", self.dim, weight.ndim), 0).flatten(1)

    def unit(self, x: Tensor) -> Tensor:
        return normalize(x, dim=0, eps=self.eps)

    def start(self, weight: Tensor) -> list[Tensor]:
        """Random left and right singular vectors."""
        return [self.unit(randn(n, dtype=weight.dtype, device=weight.device)) for n in self._matrix(weight).shape]

    def refine(self, weight: Tensor, u: Tensor, v: Tensor, count: int, left_first: bool) -> None:
        with no_grad():
            matrix = self._matrix(weight)
            for target, factor, source in [(u, matrix, v), (v, matrix.H, u)][:: 1 if left_first else -1] * count:
                target.copy_(self.unit(factor.mv(source)))

    def normalized(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        # With copies, a second call can refine the vectors before the first one's backward pass, as in a GAN.
        return weight / u.clone().vdot(self._matrix(weight).mv(v.clone()))


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, iteration: PowerIteration) -> None:
        super().__init__()
        self._iteration = iteration
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), iteration.start(weight), strict=True):
                self.register_buffer(name, vector)
            iteration.refine(weight, self._u, self._v, 15, left_first=True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return self._iteration.unit(weight)
        if self.training:
            self._iteration.refine(weight, self._u, self._v, self._iteration.count, left_first=True)
        return self._iteration.normalized(weight, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divides a weight by its largest singular value. In training, each use refines the estimate of that."""
    iteration = PowerIteration(module, n_power_iterations, eps, dim)
    return register_parametrization(module, name, _SpectralNorm(getattr(module, name), iteration))
