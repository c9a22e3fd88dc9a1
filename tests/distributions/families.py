"""Distributions as lines of code that both libraries can run."""

import types

import numpy as np
import pytest

import brazier as bz

#: `real`, `positive` and `chance` are (2, 3), `other` is positive and (3,), and `matrix` is positive definite.
_PARAMETERS = {
    "real": [[0.3, -1.2, 2.0], [-0.4, 0.1, 0.9]],
    "positive": [[0.4, 1.5, 6.0], [2.5, 0.8, 12.0]],
    "other": [1.3, 0.6, 2.2],
    "chance": [[0.2, 0.55, 0.9], [0.7, 0.05, 0.35]],
    "matrix": [[2.0, 0.3, -0.4], [0.3, 1.0, 0.2], [-0.4, 0.2, 1.5]],
}

CONTINUOUS = """
Normal(real, other)
Normal(0.5, 2)
Laplace(real, other)
Cauchy(real, other)
Gumbel(real, other)
StudentT(positive, real, other)
Uniform(real, real + other)
Exponential(positive)
Gamma(positive, other)
Chi2(positive)
Beta(positive, other)
Dirichlet(positive)
LogNormal(real, other / 4)
HalfNormal(positive)
MultivariateNormal(real, (matrix + matrix.T) / 2)
MultivariateNormal(real, precision_matrix=(matrix + matrix.T) / 2)
MultivariateNormal(other, scale_tril=matrix.tril() * positive[..., None])
Independent(Normal(real, other), 1)
MixtureSameFamily(Categorical(chance), Normal(real, other))
MixtureSameFamily(Categorical(other[:2]), Independent(Laplace(real, other), 1))
TransformedDistribution(Normal(real, 0.5), [TanhTransform(), AffineTransform(other, -2)])
TransformedDistribution(Normal(0.0, 1.0), [AffineTransform(real, other), SigmoidTransform()])
TransformedDistribution(Normal(real, other), StickBreakingTransform())
TransformedDistribution(Exponential(other), PowerTransform(other))
TransformedDistribution(Normal(real, other), [ReshapeTransform((2, 3), (6,)), SoftplusTransform()])
""".strip().splitlines()

DISCRETE = """
Bernoulli(chance)
Bernoulli(logits=real)
Binomial(7, chance)
Binomial((positive * 30).detach().round(), logits=real)
Geometric(chance)
Geometric(logits=real)
Poisson(positive)
Categorical(chance)
Categorical(logits=real)
OneHotCategorical(logits=real)
OneHotCategoricalStraightThrough(chance)
Multinomial(5, chance)
Independent(Bernoulli(chance), 2)
""".strip().splitlines()


def build(t, code, dtype="float64"):
    """What the code gives with the library `t`, and the parameters, which require grad."""
    leaves = {name: t.tensor(x, dtype=getattr(t, dtype), requires_grad=True) for name, x in _PARAMETERS.items()}
    names = {name: x for name, x in vars(t.distributions).items() if not isinstance(x, types.ModuleType)}
    return eval(code, names | leaves | {"t": t, "T": t.tensor, "inf": np.inf}), list(leaves.values())


def assert_same(torch, ask, code, dtype="float64", tolerance=1e-6, gradients=True):
    """`ask(t, built)` has PyTorch's value and gradients, or is missing from both libraries."""
    answers = []
    for t in torch, bz:
        built, leaves = build(t, code, dtype)
        try:
            result = ask(t, built)
        except NotImplementedError:
            if t is bz:
                assert not answers, f"{code}: only Brazier lacks this"
                return
            continue
        grads = []
        if gradients and result.requires_grad and result.isfinite().all():
            grads = t.autograd.grad((result * result.detach().cos()).sum(), leaves, materialize_grads=True)
        answers.append([x.detach().numpy() for x in (result, *grads)])
    for expected, actual in zip(*answers, strict=True) if len(answers) == 2 else ():
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True, err_msg=code)


def each(codes):
    return pytest.mark.parametrize("code", codes.strip().splitlines() if isinstance(codes, str) else codes)
