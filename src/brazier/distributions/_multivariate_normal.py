"""The Gaussian of vectors. Its factorisations and solves run on the host, as all of LAPACK's do."""

from __future__ import annotations

from collections.abc import Mapping

from brazier import linalg
from brazier._core.shapes import broadcast_shapes
from brazier._tensor import creation
from brazier._tensor.autocasting import exempt
from brazier._tensor.tensor import Tensor
from brazier.distributions import _draws, constraints
from brazier.distributions._location_scale import HALF_LOG_TAU
from brazier.distributions.distribution import Distribution, Shape, require_one
from brazier.distributions.utils import lazy_property


def _inverse_of_lower(lower: Tensor) -> Tensor:
    identity = creation.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    return linalg.solve_triangular(lower, identity, upper=False)


class MultivariateNormal(Distribution):
    """Given by its mean and one of: its covariance, the inverse of that, or its lower Cholesky factor."""

    arg_constraints: Mapping[str, constraints.Constraint] = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {"covariance_matrix": covariance_matrix, "precision_matrix": precision_matrix, "scale_tril": scale_tril}
        name, matrix = require_one("MultivariateNormal", **forms)
        if not loc.ndim or matrix.shape[-2:] != (loc.shape[-1], loc.shape[-1]):
            raise ValueError(
                f"MultivariateNormal: loc must end in (n,) and {name} in (n, n), "
                f"but they are {tuple(loc.shape)} and {tuple(matrix.shape)}."
            )
        batch_shape = broadcast_shapes("MultivariateNormal", loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        setattr(self, name, matrix.expand(*batch_shape, -1, -1))
        super().__init__(batch_shape, loc.shape[-1:], validate_args)

        # Not broadcast, so that a matrix which the batch shares is factored and inverted once.
        self._factor: Tensor = matrix
        if covariance_matrix is not None:
            self._factor = linalg.cholesky(matrix)
        elif precision_matrix is not None:
            # In reverse order, Cholesky gives precision = U @ U.T with U upper. The factor is the inverse of U.T.
            self._factor = _inverse_of_lower(linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._factor.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return (self._factor @ self._factor.mT).expand(*self.batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        whitening = _inverse_of_lower(self._factor)
        return (whitening.mT @ whitening).expand(*self.batch_shape, -1, -1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = _draws.normal(self._extended_shape(sample_shape), self.loc)
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        offsets = (self._checked(value) - self.loc).unsqueeze(-2)
        return -self._squared_distance(offsets) / 2 - self._log_normalizer()

    def entropy(self) -> Tensor:
        return (self._log_normalizer() + self.event_shape[0] / 2).expand(self.batch_shape)

    @exempt()
    def _squared_distance(self, rows: Tensor) -> Tensor:
        """Mahalanobis's, summed over the rows of each matrix."""
        return (rows @ _inverse_of_lower(self._factor).mT.to(rows.dtype)).square().sum((-2, -1))

    def _log_normalizer(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1) + self.event_shape[0] * HALF_LOG_TAU
