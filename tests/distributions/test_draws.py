"""Samples are distributed as PyTorch's are, and their gradients estimate the same derivatives."""

import numpy as np
import pytest

import brazier as bz
from brazier import distributions as D
from tests.distributions.families import CONTINUOUS, DISCRETE, build, each

COUNT = 2000


@each(CONTINUOUS + DISCRETE)
def test_samples_are_distributed_as_pytorchs(torch, code):
    torch.manual_seed(0)
    ours, theirs = (
        build(t, code, "float32")[0].sample((COUNT,)).double().numpy().reshape(COUNT, -1) for t in (bz, torch)
    )
    # The sum also depends on how the columns vary together.
    for a, b in [*zip(ours.T, theirs.T, strict=True), (ours.sum(1).round(3), theirs.sum(1).round(3))]:
        below = [np.searchsorted(np.sort(x), np.concatenate([a, b]), "right") / COUNT for x in (a, b)]
        assert abs(below[0] - below[1]).max() < 2.5 * (2 / COUNT) ** 0.5  # Kolmogorov-Smirnov, at a level of 1e-5.


@each(
    [
        pytest.param(code, marks=[] if code.startswith(("Normal", "Beta")) else [pytest.mark.thorough])
        for code in CONTINUOUS
        if not code.startswith(("Mixture", "Normal(0"))
    ]
)
def test_gradients_of_samples_estimate_what_pytorchs_do(torch, code):
    def estimates(t):
        for _ in range(8):
            d, leaves = build(t, code)
            grads = t.autograd.grad(d.rsample((100,)).atan().square().sum(), leaves, materialize_grads=True)
            yield np.concatenate([grad.numpy().ravel() for grad in grads])

    torch.manual_seed(0)
    ours, theirs = np.array(list(estimates(bz))), np.array(list(estimates(torch)))
    error = np.sqrt((ours.var(0, ddof=1) + theirs.var(0, ddof=1)) / len(ours))
    assert ours.any()
    assert (abs(ours.mean(0) - theirs.mean(0)) <= 6 * error + 1e-9).all()


def test_a_gamma_draw_moves_with_its_shape_at_a_fixed_quantile(torch):
    shape = bz.tensor([1.0, 3.0, 40.0, 900.0], dtype=bz.float64, requires_grad=True)
    draw = D.Gamma(shape, 1.0).rsample()
    draw.sum().backward()
    expected = torch._standard_gamma_grad(*(torch.tensor(x.detach().numpy()) for x in (shape, draw)))
    np.testing.assert_allclose(shape.grad.numpy(), expected, rtol=2e-3)


def test_a_straight_through_sample_has_the_gradient_of_its_chances():
    logits = bz.tensor([0.0, 0.0], requires_grad=True)
    draw = D.OneHotCategoricalStraightThrough(logits=logits).rsample()
    draw[0].backward()
    assert (sorted(draw.tolist()), logits.grad.tolist()) == ([0, 1], [0.25, -0.25])


def test_what_has_no_chance_is_never_drawn():
    assert set(D.Categorical(bz.tensor([0, 1.0, 0, 1.0, 0])).sample((500,)).tolist()) == {1, 3}
    assert D.Binomial(bz.tensor([9, 9, 0]), bz.tensor([0, 1, 0.5])).sample((50,)).unique(dim=0).tolist() == [[0, 9, 0]]
    assert D.Multinomial(0, bz.ones(2)).sample().tolist() == [0, 0]
    assert D.Categorical(bz.ones(0, 3)).sample((2,)).shape == (2, 0)


@each(["Gamma(1e-3, 1.0)", "Beta(1e-3, 1e-3)", "Dirichlet(t.full((4,), 1e-3))"])
def test_draws_of_tiny_concentrations_have_a_finite_density(code):
    d, _ = build(bz, code)
    assert d.log_prob(d.sample((200,))).isfinite().all()


@pytest.mark.parametrize(
    "code",
    [x if x == "Categorical(chance)" else pytest.param(x, marks=pytest.mark.thorough) for x in CONTINUOUS + DISCRETE],
)
def test_every_device_draws_the_same(code, jit_device):
    def drawn(device):
        bz.set_default_device(device)
        bz.manual_seed(1)
        return build(bz, code)[0].sample((3,)).numpy()

    np.testing.assert_allclose(drawn(jit_device), drawn("numpy"), rtol=1e-4, atol=1e-6)
