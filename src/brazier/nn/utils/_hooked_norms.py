"""The older forms of weight and spectral normalisation, which set the weight before each call of the module.

They keep the `state_dict` keys of many published checkpoints.
"""

from __future__ import annotations

from typing import Any

from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor
from brazier.nn._module import Module
from brazier.nn.utils.parametrizations import PowerIteration, _WeightNorm
from brazier.nn.utils.parametrize import M


class _Recompute:
    """A forward pre-hook that computes the attribute `name` from members named `name` and a suffix."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    def parts(self, module: Module) -> list[Any]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def compute(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self.name, self.compute(module, module.training))

    def install(self, module: M, *parts: Tensor) -> M:
        original = module.get_parameter(self.name)
        delattr(module, self.name)
        for suffix, part in zip(self.suffixes, parts, strict=True):
            register: Any = module.register_parameter if isinstance(part, Parameter) else module.register_buffer
            register(self.name + suffix, part)
        # Scripts initialise `weight` after this, and expect that to reach `weight_orig`.
        setattr(module, self.name, original.data)
        module.register_forward_pre_hook(self)
        return module

    @classmethod
    def remove(cls, op: str, module: M, name: str) -> M:
        for key, (hook, _) in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = hook.compute(module, training=False)
                for suffix in hook.suffixes:
                    delattr(module, name + suffix)
                del module._forward_pre_hooks[key]
                setattr(module, name, Parameter(weight))
                return module
        raise ValueError(f"{op}: `{name}` of {type(module).__name__} does not have that normalisation.")


class _WeightNormHook(_Recompute):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, norm: _WeightNorm) -> None:
        super().__init__(name)
        self._norm = norm

    def compute(self, module: Module, training: bool) -> Tensor:
        return self._norm(*self.parts(module))


class _SpectralNormHook(_Recompute):
    suffixes = ("_orig", "_u", "_v")

    def __init__(self, name: str, iteration: PowerIteration) -> None:
        super().__init__(name)
        self._iteration = iteration

    def compute(self, module: Module, training: bool) -> Tensor:
        weight, u, v = self.parts(module)
        if training:
            self._iteration.refine(weight, u, v, self._iteration.count, left_first=False)
        return self._iteration.normalized(weight, u, v)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learns the length of each slice along `dim`, as `weight_g`, apart from its direction, as `weight_v`."""
    norm = _WeightNorm(dim)
    lengths, directions = norm.right_inverse(module.get_parameter(name))
    return _WeightNormHook(name, norm).install(module, Parameter(lengths), Parameter(directions.clone()))


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Makes the weight a plain parameter again, with its present value."""
    return _WeightNormHook.remove("remove_weight_norm", module, name)


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divides `weight_orig` by its largest singular value. In training, each call refines the estimate of that."""
    weight, iteration = module.get_parameter(name), PowerIteration(module, n_power_iterations, eps, dim)
    return _SpectralNormHook(name, iteration).install(module, weight, *iteration.start(weight))


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Makes the weight a plain parameter again, with its present value."""
    return _SpectralNormHook.remove("remove_spectral_norm", module, name)
