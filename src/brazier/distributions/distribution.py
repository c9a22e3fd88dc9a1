"""The interface of every distribution, with its checks of parameters and samples."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Self

from brazier._autodiff.modes import no_grad
from brazier._core.shapes import Size
from brazier._tensor.tensor import Tensor
from brazier.distributions import constraints
from brazier.distributions.utils import broadcast_all, lazy_property

Shape = Sequence[int]


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    Unless `validate_args=False`, parameters and the values given to `log_prob` are checked, which reads them.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Mapping[str, constraints.Constraint] = {}
    _validate_args = __debug__

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        if not isinstance(value, bool):
            raise ValueError(f"set_default_validate_args: give True or False, not {value!r}.")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def support(self) -> constraints.Constraint:
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """A sample through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value along a new first dimension. Without `expand`, the batch's dimensions have size 1."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        """The same distribution, broadcast to `batch_shape`."""
        new = object.__new__(type(self)) if _instance is None else _instance
        vars(new).update(vars(self) | self._expanded(Size(batch_shape)) | vars(new), _batch_shape=Size(batch_shape))
        return new

    def __repr__(self) -> str:
        shown = [
            f"{name}: {value.item() if value.numel() == 1 else value.shape}"
            for name, value in self._parameters().items()
            if isinstance(value, Tensor)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _expanded(self, batch_shape: Size) -> dict[str, Any]:
        """The attributes that `expand` must replace."""
        if not (parameters := self._parameters()):
            raise self._lacks("expand")
        rank = len(self.batch_shape)
        return {name: x.expand(batch_shape + x.shape[rank:]) for name, x in parameters.items() if name in vars(self)}

    def _parameters(self) -> dict[str, Any]:
        """The parameters, less those that would first have to be derived from others."""
        return {
            name: getattr(self, name)
            for name in self.arg_constraints
            if name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property)
        }

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no `{name}`.")

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _get_checked_instance(self, cls: type, _instance: Self | None = None) -> Self:
        """The empty object that an `expand` in PyTorch's manner fills."""
        return object.__new__(type(self)) if _instance is None else _instance

    def _broadcast(self, validate_args: bool | None, **parameters: Any) -> None:
        """Initialises a distribution of numbers, with its parameters broadcast to the batch."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors, strict=True))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    def _listed(self, values: Tensor, expand: bool) -> Tensor:
        """`values`, one a row, in the shape that `enumerate_support` gives."""
        values = values.reshape(-1, *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape([len(values)])) if expand else values

    def _validate_parameters(self) -> None:
        parameters, sets = self._parameters(), self.arg_constraints
        checked = [name for name in parameters if sets[name] is not constraints.dependent]
        verdicts = {name: sets[name].check(*broadcast_all(parameters[name])).all() for name in checked}
        if verdicts and not functools.reduce(operator.and_, verdicts.values()):  # One read for all.
            name = next(name for name, verdict in verdicts.items() if not verdict)
            raise ValueError(f"{type(self).__name__}: {name} must satisfy {sets[name]}, but is {parameters[name]}.")

    def _validate_sample(self, value: Tensor) -> None:
        name = type(self).__name__
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a tensor, not {type(value).__name__}.")
        shape = self._extended_shape()
        fits = all(1 in pair or pair[0] == pair[1] for pair in zip(value.shape[::-1], shape[::-1], strict=False))
        if not fits or value.shape[value.ndim - len(self.event_shape) :] != self.event_shape:
            raise ValueError(
                f"{name}: a value of shape {tuple(value.shape)} does not fit a batch of {tuple(self.batch_shape)} "
                f"with events of {tuple(self.event_shape)}."
            )
        if not self.support.check(value).all():
            raise ValueError(f"{name}: the value must lie in the support, {self.support}, but is {value}.")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value


def require_one(name: str, **choices: Tensor | float | None) -> tuple[str, Any]:
    """The name and value of the one argument that was given, of several that say the same."""
    given = [pair for pair in choices.items() if pair[1] is not None]
    if len(given) != 1:
        raise ValueError(f"{name}: give exactly one of {', '.join(choices)}.")
    return given[0]
