"""All that a distribution computes without drawing is what PyTorch computes, with the same gradients."""

import pytest

import brazier as bz
from brazier import distributions as D
from tests.distributions.families import CONTINUOUS, DISCRETE, assert_same, build, each

pytestmark = pytest.mark.usefixtures("each_device")


def values_from(torch, code, dtype="float64"):
    torch.manual_seed(0)
    return build(torch, code, dtype)[0].sample((2,)).numpy()


@each(CONTINUOUS + DISCRETE)
def test_statistics(torch, code):
    for name in "mean", "variance", "stddev":
        assert_same(torch, lambda t, d, name=name: getattr(d, name), code)
    assert_same(torch, lambda t, d: d.mode, code, gradients=False)
    assert_same(torch, lambda t, d: d.entropy(), code)
    # PyTorch takes one term of a multinomial's entropy in float32, and the exponential magnifies that error.
    assert_same(torch, lambda t, d: d.perplexity(), code, tolerance=1e-5)


@each(CONTINUOUS + DISCRETE)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 5e-4)])
def test_log_prob(torch, code, dtype, tolerance):
    values = values_from(torch, code, dtype)
    assert_same(torch, lambda t, d: d.log_prob(t.tensor(values)), code, dtype, tolerance)


@each([code for code in CONTINUOUS if "Stick" not in code and "Independent" not in code])
def test_cdf_and_its_inverse(torch, code):
    values = values_from(torch, code)
    # PyTorch has no gradient of the incomplete gamma function by its first argument.
    assert_same(torch, lambda t, d: d.cdf(t.tensor(values)), code, gradients=not code.startswith(("Gamma", "Chi2")))
    chances = (abs(values) % 0.9) + 0.05
    assert_same(torch, lambda t, d: d.icdf(t.tensor(chances)), code)


@each(CONTINUOUS + DISCRETE)
def test_shapes_and_flags(torch, code):
    def facts(t):
        d, _ = build(t, code)
        wide = d.expand((4, *d.batch_shape))
        draw = wide.sample((5,))
        shapes = d.batch_shape, d.event_shape, d.sample().shape, draw.shape, wide.log_prob(draw).shape
        flags = d.has_rsample, d.has_enumerate_support, d.support.is_discrete, d.support.event_dim, draw.requires_grad
        return [*map(tuple, shapes), *flags, str(draw.dtype).split(".")[1], bool(d.support.check(draw).all())]

    assert facts(bz) == facts(torch)


@each(DISCRETE)
@pytest.mark.parametrize("expand", [False, True])
def test_enumerate_support(torch, code, expand):
    assert_same(torch, lambda t, d: d.enumerate_support(expand), code)


@each("""
Categorical(logits=T([0.0, -inf, 1.0])).entropy()
Categorical(logits=T([0.0, -inf, 1.0])).log_prob(T([[1], [2]]))
Categorical(logits=real.masked_fill(real > 0.5, -inf)).entropy()
Categorical(T([0.0, 1.0])).log_prob(T(0))
Categorical(chance).logits + Categorical(logits=real).probs
Bernoulli(chance).logits + Bernoulli(logits=real).probs
Bernoulli(T([0.0, 1.0])).log_prob(T([[0.0], [1.0]]))
Bernoulli(logits=T([-200.0, 200.0])).log_prob(T(1.0))
Bernoulli(logits=real * 0).log_prob(chance.detach().round())
Bernoulli(logits=real, validate_args=False).log_prob(chance)
Poisson(T([0.0, 2.0])).log_prob(T(0.0))
Geometric(T(1.0)).log_prob(T(0.0))
Multinomial(2, logits=T([0.0, -inf, 1.0])).log_prob(T([1.0, 0, 1]))
Uniform(0, 1, validate_args=False).log_prob(T([-1.0, 0, 1]))
Beta(1.0, 1.0).log_prob(T([0.0, 1.0]))
Normal(0, 1).log_prob(T([1, 2]))
Normal(0, 1, validate_args=False).log_prob(0.5)
Normal(real[:0], 1).log_prob(real[:0])
Laplace(real, other).cdf(real.detach())
MultivariateNormal(real, matrix.detach()).precision_matrix + MultivariateNormal(real, matrix.detach()).scale_tril
MultivariateNormal(real, scale_tril=matrix.tril()).covariance_matrix
Chi2(other).df + LogNormal(real, other).loc + HalfNormal(other).scale
""")
def test_edges_and_derived_parameters(torch, code):
    assert_same(torch, lambda t, result: result, code, "float32", 1e-5)


@each("""
Normal(real, other), Normal(other, positive)
Laplace(real, other), Laplace(other, positive)
Cauchy(real, other), Cauchy(other, positive)
Gumbel(real, other), Gumbel(other, positive + 1)
Uniform(real, real + 1), Uniform(-1, other + 1)
Exponential(positive), Exponential(other)
Gamma(positive, other), Gamma(other, chance)
Chi2(positive), Exponential(other)
Beta(positive, other), Beta(other, chance)
Beta(positive, other), Exponential(other)
Dirichlet(positive), Dirichlet(other)
LogNormal(real, other), LogNormal(other, positive)
HalfNormal(other), HalfNormal(positive)
MultivariateNormal(real, scale_tril=matrix.tril()), MultivariateNormal(other, (matrix + matrix.T))
Independent(Normal(real, other), 1), Independent(Normal(other, positive), 1)
Beta(positive, other), Normal(real, other)
Exponential(positive), Normal(real, other)
Gamma(positive, other), Normal(real, other)
Gumbel(real, positive), Normal(chance, other)
Laplace(real, positive), Normal(chance, other)
Uniform(real, real + other), Normal(chance, other)
Normal(real, positive), Laplace(chance, other)
Bernoulli(chance), Bernoulli(logits=real)
Bernoulli(T([0.0, 1.0, 0.5, 0.5, 1.0])), Bernoulli(T([0.0, 1.0, 0.0, 1.0, 0.0]))
Binomial(4, chance), Binomial(4, logits=real)
Geometric(chance), Geometric(logits=real)
Poisson(positive), Poisson(other)
Categorical(chance), Categorical(logits=other)
Categorical(T([[0.0, 1.0], [0.5, 0.5]])), Categorical(T([0.0, 1.0]))
OneHotCategorical(chance), OneHotCategorical(logits=real)
""")
def test_kl_divergence(torch, code):
    assert_same(torch, lambda t, pair: t.distributions.kl_divergence(*pair), code)


TRANSFORMS = """
ExpTransform()
SigmoidTransform()
SoftplusTransform()
TanhTransform(cache_size=1)
AbsTransform()
PowerTransform(other)
AffineTransform(other, -positive, event_dim=1)
SoftmaxTransform()
StickBreakingTransform()
ReshapeTransform((3,), (1, 3))
IndependentTransform(ExpTransform(), 1)
ComposeTransform([AffineTransform(other, 2), StickBreakingTransform(), ExpTransform().inv])
ComposeTransform([SigmoidTransform(), AffineTransform(1, -2)]).inv.with_cache()
LowerCholeskyTransform()
identity_transform
"""


@each(TRANSFORMS)
def test_transforms(torch, code):
    code = f"{code}, {'matrix' if 'Cholesky' in code else 'chance'}"
    assert_same(torch, lambda t, pair: pair[0](pair[1]), code)
    assert_same(torch, lambda t, pair: pair[0].inv(pair[0](pair[1]) + 0), code)
    assert_same(torch, lambda t, pair: pair[0].log_abs_det_jacobian(pair[1], pair[0](pair[1])), code)
    ours, theirs = (build(t, code)[0][0] for t in (bz, torch))
    facts = [(f.bijective, f.domain.event_dim, f.codomain.event_dim, f.forward_shape((2, 3))) for f in (ours, theirs)]
    assert facts[0] == facts[1]


@pytest.mark.parametrize("name", [x for x in D.constraints.__all__ if x not in ("Constraint", "dependent")])
def test_constraints(torch, name):
    rows = [[[1, 0], [0, 1]], [[0.5, 0.5], [0.5, 0.25]], [[2, 0], [-1, 3]], [[0, 1], [float("nan"), -1]]]
    arguments = {"multinomial": [2], "independent": None}.get(name, [0, 1] if "interval" in name else [1])

    def verdicts(t):
        sets = t.distributions.constraints
        chosen = getattr(sets, name)
        if isinstance(chosen, type):
            chosen = chosen(*(arguments or [sets.positive, 1]))
        matrices = t.tensor(rows[:3] if name == "positive_definite" else rows)
        return [chosen.check(x).tolist() for x in matrices], chosen.is_discrete, chosen.event_dim

    assert verdicts(bz) == verdicts(torch)
