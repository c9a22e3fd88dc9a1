"""Distributions as objects: checked, copied, printed and subclassed."""

import copy
import pickle

import pytest

import brazier as bz
from brazier import distributions as D
from tests.distributions.families import CONTINUOUS, DISCRETE, build, each


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("Normal(0, -1)", ValueError, "scale must satisfy"),
        ("Normal(t.nan, 1)", ValueError, "loc must satisfy"),
        ("Normal([0], 1)", ValueError, "tensor or a number, not list"),
        ("Normal(real, t.ones(2))", bz.ShapeError, r"\(2, 3\).*\(2,\)"),
        ("Normal(real, 1).log_prob(t.ones(2))", ValueError, "does not fit"),
        ("Uniform(1, 0)", ValueError, "low must satisfy"),
        ("Bernoulli(0.5, 0.5)", ValueError, "exactly one"),
        ("Bernoulli(0.5).log_prob(T(0.5))", ValueError, "support"),
        ("Geometric(0.0)", ValueError, "positive"),
        ("Categorical(T([-1.0, 2.0]))", ValueError, "simplex"),
        ("Categorical(T(1.0))", ValueError, "dimension"),
        ("Categorical(chance).log_prob(T(3))", ValueError, "support"),
        ("Categorical(chance).rsample()", NotImplementedError, "Categorical has no `rsample`"),
        ("MultivariateNormal(real, -matrix)", ValueError, "positive_definite"),
        ("MultivariateNormal(real, t.eye(2))", ValueError, r"\(n, n\)"),
        ("Independent(Normal(0, 1), 1)", ValueError, "no 1 dimensions"),
        ("MixtureSameFamily(Categorical(other[:2]), Normal(real, 1))", ValueError, "do not fit"),
        ("TransformedDistribution(Normal(0, 1), abs)", ValueError, "Transform"),
        ("kl_divergence(Normal(0, 1), Poisson(1))", NotImplementedError, "register_kl"),
    ],
)
def test_a_mistake_is_named(code, error, words):
    with pytest.raises(error, match=words):
        build(bz, code)


def test_without_validation_nothing_is_read(jit_device):
    logits = bz.ones(3, device=jit_device) * 2
    launched = bz.stats()["launched"]
    D.Distribution.set_default_validate_args(False)
    try:
        policy, noise = D.Categorical(logits=logits), D.Normal(logits, -logits)
        score = policy.log_prob(policy.sample()) + noise.log_prob(noise.rsample())
    finally:
        D.Distribution.set_default_validate_args(True)
    assert (score.shape, bz.stats()["launched"]) == ((3,), launched)


@each(CONTINUOUS + DISCRETE)
def test_copies_agree_with_the_original(code):
    with bz.no_grad():
        d, _ = build(bz, code)
    draw = d.sample()
    for twin in copy.deepcopy(d), pickle.loads(pickle.dumps(d)):
        assert twin.log_prob(draw).equal(d.log_prob(draw))
        assert repr(twin) == repr(d)


def test_a_derived_parameter_first_read_without_gradients_still_has_them():
    d = D.Categorical(logits=bz.zeros(2, requires_grad=True))
    with bz.no_grad():
        d.sample()
    assert d.probs.requires_grad


def test_a_cache_inverts_what_has_rounded():
    squashed = D.TransformedDistribution(D.Normal(30.0, 1.0), D.TanhTransform(cache_size=1))
    draw = squashed.rsample()
    assert draw.item() == 1 and squashed.log_prob(draw).isfinite()


def test_a_users_own_distribution_and_divergence():
    class Shifted(D.Distribution):
        arg_constraints = {"shift": D.constraints.positive}  # noqa: RUF012
        support = D.constraints.real

        def __init__(self, shift):
            (self.shift,) = D.utils.broadcast_all(shift)
            super().__init__(self.shift.shape)

        def rsample(self, sample_shape=()):
            return self.shift.expand(self._extended_shape(sample_shape))

    D.register_kl(Shifted, D.Distribution)(lambda p, q: p.shift - q.mean)
    assert D.kl_divergence(Shifted(3), D.Normal(1, 1)).item() == 2
    assert Shifted(3).expand((2,)).sample((1,)).tolist() == [[3, 3]]
    assert repr(Shifted(3)) == "Shifted(shift: 3.0)"
    with pytest.raises(ValueError, match="shift must satisfy"):
        Shifted(-1)


def test_each_class_is_also_in_pytorchs_module_for_it():
    from brazier.distributions.multivariate_normal import MultivariateNormal
    from brazier.distributions.studentT import StudentT

    assert (MultivariateNormal, StudentT, D.normal.Normal) == (D.MultivariateNormal, D.StudentT, D.Normal)
