"""The sets in which parameters and samples lie."""

# ruff: noqa: N801
from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from brazier import linalg
from brazier._tensor.base import TensorOrNumber
from brazier._tensor.tensor import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "dependent",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "real",
    "real_vector",
    "simplex",
    "symmetric",
    "unit_interval",
]


class Constraint:
    """A set whose members each span the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each member of the batch lies in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define `check`.")


class _Named(Constraint):
    """A set without parameters."""

    def __init__(self, name: str, test: Callable[[Tensor], Tensor], event_dim: int = 0, discrete: bool = False) -> None:
        self._name, self._test, self.event_dim, self.is_discrete = name, test, event_dim, discrete

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name  # Pickled and copied by name, so it stays the one object.


@dataclass(eq=False)
class greater_than(Constraint):
    lower_bound: TensorOrNumber

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


@dataclass(eq=False)
class greater_than_eq(Constraint):
    lower_bound: TensorOrNumber

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


@dataclass(eq=False)
class less_than(Constraint):
    upper_bound: TensorOrNumber

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


@dataclass(eq=False)
class interval(Constraint):
    """The numbers between two bounds, both included."""

    lower_bound: TensorOrNumber
    upper_bound: TensorOrNumber

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """An interval without its upper bound."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _is_whole(value) & super().check(value)


@dataclass(eq=False)
class multinomial(Constraint):
    """Vectors of counts that add up to no more than `upper_bound`."""

    upper_bound: int
    is_discrete = True
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


@dataclass(eq=False)
class independent(Constraint):
    """Arrays of `reinterpreted_batch_ndims` dimensions, all of whose items lie in `base_constraint`."""

    base_constraint: Constraint
    reinterpreted_batch_ndims: int

    def __post_init__(self) -> None:
        self.is_discrete = self.base_constraint.is_discrete
        self.event_dim = self.base_constraint.event_dim + self.reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"{self} needs at least {self.event_dim} dimensions, but the value has {value.ndim}.")
        inside = self.base_constraint.check(value)
        return inside.flatten(-self.reinterpreted_batch_ndims).all(-1) if self.reinterpreted_batch_ndims else inside


def _is_whole(x: Tensor) -> Tensor:
    return (x % 1 if x.is_floating_point() else x.long() * 0) == 0


def _unknown(x: Tensor) -> Any:
    raise ValueError("This constraint depends on other parameters, so a value alone cannot be checked against it.")


def _is_symmetric(x: Tensor) -> Tensor:
    if x.shape[-1] != x.shape[-2]:
        return x.new_zeros(x.shape[:-2]).bool()
    return x.isclose(x.mT, atol=1e-6).flatten(-2).all(-1)


def _is_positive_definite(x: Tensor) -> Tensor:
    mirrored = _is_symmetric(x)
    return mirrored & (linalg.cholesky_ex(x).info == 0) if x.shape[-1] == x.shape[-2] else mirrored


dependent = _Named("dependent", _unknown)
real = _Named("real", lambda x: ~x.isnan())
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = _Named("boolean", lambda x: (x == 0) | (x == 1), discrete=True)
nonnegative_integer = _Named("nonnegative_integer", lambda x: _is_whole(x) & (x >= 0), discrete=True)
positive_integer = _Named("positive_integer", lambda x: _is_whole(x) & (x >= 1), discrete=True)
one_hot = _Named("one_hot", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1, discrete=True)
simplex = _Named("simplex", lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6), 1)
lower_triangular = _Named("lower_triangular", lambda x: (x.tril() == x).flatten(-2).all(-1), 2)
lower_cholesky = _Named("lower_cholesky", lambda x: lower_triangular.check(x) & (x.diagonal(0, -2, -1) > 0).all(-1), 2)
symmetric = _Named("symmetric", _is_symmetric, 2)
positive_definite = _Named("positive_definite", _is_positive_definite, 2)
