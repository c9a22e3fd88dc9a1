"""Attention, losses and padding, against PyTorch."""

import numpy as np
import pytest

import brazier as bz
from brazier.nn import functional as F
from tests.nn.twins import assert_close, assert_same_run, normal

QUERY, KEY, VALUE = normal(2, 4, 3, 8), normal(2, 4, 5, 8), normal(2, 4, 5, 6)
SEES = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]], bool)
LOGITS, CLASSES, WEIGHT = normal(3, 4), np.array([2, 0, 3]), np.float32([0.5, 1, 2, 3])

ATTENTION = {
    "plain": ((QUERY, KEY, VALUE), {}),
    "causal": ((QUERY, KEY, VALUE), {"is_causal": True, "scale": 0.2}),
    "one query": ((QUERY[:, :, :1], KEY, VALUE), {}),
    "bool mask": ((QUERY, KEY, VALUE, SEES), {}),
    "learned mask": ((QUERY, KEY, VALUE, normal(4, 1, 5)), {}),
    "grouped": ((QUERY, KEY[:, :2], VALUE[:, :2]), {"enable_gqa": True}),
    "broadcast": ((QUERY, KEY[:1], VALUE[0]), {}),
}


@pytest.mark.parametrize(("arrays", "options"), ATTENTION.values(), ids=ATTENTION)
def test_attention(torch, arrays, options):
    assert_same_run(torch, lambda t, *x: t.nn.functional.scaled_dot_product_attention(*x, **options), *arrays)


def test_a_key_with_all_the_weight_gets_no_gradient(device):
    query, key, value = (bz.tensor(normal(3, 8, seed=n) * 9, device=device, requires_grad=True) for n in range(3))
    mask = (bz.eye(3, device=device) * 1e4).requires_grad_()
    F.scaled_dot_product_attention(query, key, value, mask).backward(value.detach())
    assert not any(x.grad.any() for x in (query, key, mask))


def test_attention_dropout_drops_weights():
    query, key, value = bz.tensor(QUERY, requires_grad=True), bz.tensor(KEY), bz.eye(5)
    weights = F.scaled_dot_product_attention(query, key, value, is_causal=True).detach().numpy()
    dropped = F.scaled_dot_product_attention(query, key, value, dropout_p=0.5, is_causal=True)
    kept = dropped.detach().numpy() != 0
    assert 0.25 < kept.sum() / np.count_nonzero(weights) < 0.75
    np.testing.assert_allclose(dropped.detach().numpy(), 2 * weights * kept, rtol=1e-5)
    dropped.sum().backward()
    assert query.grad.any()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    ("loss", "target", "options"),
    [
        ("CrossEntropyLoss", CLASSES, {}),
        ("CrossEntropyLoss", CLASSES, {"ignore_index": 0}),
        ("CrossEntropyLoss", np.array([2, -100, 3]), {"weight": WEIGHT, "label_smoothing": 0.2}),
        ("CrossEntropyLoss", np.abs(normal(3, 4, seed=1)), {"weight": WEIGHT, "label_smoothing": 0.2}),
        ("NLLLoss", CLASSES, {"weight": WEIGHT, "ignore_index": 3}),
        ("MSELoss", normal(3, 4, seed=1), {}),
        ("L1Loss", normal(3, 4, seed=1), {}),
    ],
)
def test_loss(torch, loss, target, options, reduction):
    def run(t, x, target):
        given = {key: t.tensor(value) if key == "weight" else value for key, value in options.items()}
        return getattr(t.nn, loss)(**given, reduction=reduction)(x, target)

    assert_same_run(torch, run, LOGITS, target)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize(
    "arrays",
    [(normal(3, 4, 2), np.array([[0, 1], [3, -100], [2, 2]])), (LOGITS[0], np.array(2)), (LOGITS[0], WEIGHT / 6.5)],
    ids=["classes second", "unbatched", "unbatched probabilities"],
)
def test_cross_entropy_at_other_ranks(torch, arrays, smoothing):
    assert_same_run(torch, lambda t, *x: t.nn.functional.cross_entropy(*x, label_smoothing=smoothing), *arrays)


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss"])
def test_weighted_regression_loss(torch, name):
    def run(t, *x):
        return getattr(t.nn.functional, name)(*x, weight=t.tensor(np.abs(LOGITS)))

    assert_same_run(torch, run, LOGITS, normal(3, 4, seed=1))


def test_a_loss_warns_when_it_broadcasts():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        F.mse_loss(bz.ones(3, 1), bz.ones(3))


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("widths", [(2, 1, 0, 3), (-1, 2, 1, -2)], ids=str)
def test_pad(torch, mode, widths):
    value = 1.5 if mode == "constant" else None
    assert_same_run(torch, lambda t, x: t.nn.functional.pad(x, widths, mode, value), normal(2, 5, 6))


def test_pad_keeps_integers_and_never_aliases():
    x = bz.tensor([1, 2])
    assert F.pad(x, (1, 0), value=-100).tolist() == [-100, 1, 2]
    F.pad(x, (0, 0)).zero_()
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("p", [1, 2, 3, float("inf")])
def test_normalize(torch, p):
    assert_same_run(torch, lambda t, x: t.nn.functional.normalize(x, p), LOGITS)


@pytest.mark.parametrize("classes", [-1, 6])
def test_one_hot(torch, classes):
    assert_close(F.one_hot(bz.tensor(CLASSES), classes), torch.nn.functional.one_hot(torch.tensor(CLASSES), classes))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: F.cross_entropy(x, bz.tensor([0, 1, 4])), IndexError, "cross_entropy: index 4"),
        (lambda x: F.cross_entropy(x, bz.tensor([0, 1])), ValueError, r"must be \(3,\), not \(2,\)"),
        (lambda x: F.cross_entropy(x, bz.ones(3)), RuntimeError, "cross_entropy"),
        (lambda x: F.nll_loss(x, bz.tensor([0, 1, -1])), IndexError, "nll_loss: index -1"),
        (lambda x: F.mse_loss(x, x, reduction="average"), ValueError, "reduction"),
        (lambda x: F.one_hot(bz.tensor([4]), 4), IndexError, "one_hot: index 4"),
        (lambda x: F.pad(x, (4, 0), "reflect"), RuntimeError, "too short"),
        (lambda x: F.scaled_dot_product_attention(x, x.T, x), RuntimeError, r"key \(4, 3\)"),
        (lambda x: F.scaled_dot_product_attention(x, x, x, bz.ones(2, 3)), RuntimeError, "broadcast"),
    ],
)
def test_a_mistake_is_named_at_once(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(bz.tensor(LOGITS))
