"""Named tensors: the names of results, and the mistakes that names catch."""

import numpy as np
import pytest

import brazier as bz
from brazier.named import NamedTensor


def named(names, *shape, device="numpy"):
    return NamedTensor(bz.randn(*shape, device=device), names.split())


def assert_is(x, names, expected):
    assert x.names == tuple(names.split())
    np.testing.assert_allclose(x.tensor.detach().numpy(), expected.detach().numpy(), rtol=1e-6, strict=True)


def test_asking():
    x = named("row column", 2, 3)
    assert (x.shape, x.size("column"), x.dtype, x.device) == ((2, 3), 3, bz.float32, bz.device("numpy"))
    assert repr(x) == f"NamedTensor({x.tensor!r}, names=('row', 'column'))"


def test_arithmetic_broadcasts_from_the_last_name():
    x, y = named("batch model", 2, 3), named("model", 3)
    a, b = x.tensor, y.tensor
    assert_is(y.mul(x), "batch model", a * b)
    assert_is((1 - x) / y + np.float32(2) * -x - 3 / y, "batch model", (1 - a) / b + 2 * -a - 3 / b)


def test_shaping_and_reducing():
    x = named("a b c", 2, 3, 4)
    assert_is(x.transpose("c", "a"), "c b a", x.tensor.transpose(0, 2))
    assert_is(x.permute("b", "c", "a").rename(a="b", b="a"), "a c b", x.tensor.permute(1, 2, 0))
    assert_is(x.reshape((6, -1), ("ab", "c")), "ab c", x.tensor.view(6, 4))
    assert_is(x.sum("c", "a"), "b", x.tensor.sum((0, 2)))
    assert_is(x.mean(), "", x.tensor.mean())


def test_matmul_and_its_gradient(device):
    x, w = named("batch time model", 2, 3, 4, device=device), named("model hidden", 4, 5, device=device)
    w.tensor.requires_grad_()
    assert_is(x @ w, "batch time hidden", x.tensor @ w.tensor)
    x.matmul(w).sum().tensor.backward()
    np.testing.assert_allclose(w.tensor.grad[:, 0].numpy(), x.tensor.numpy().sum((0, 1)), atol=1e-5)


def test_matmul_of_vectors():
    m, v = named("out in", 2, 3), named("in", 3)
    assert [(m @ v).names, (v @ m.transpose("in", "out")).names, (v @ v).names] == [("out",), ("out",), ()]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x * x.transpose("a", "b"), r"mul: the names of \(a=2, b=2\) and \(b=2, a=2\) do not agree"),
        (lambda x: x @ x, "rows have different names"),
        (lambda x: x @ x.transpose("a", "b"), r"the names \('a', 'a'\)"),
        (lambda x: named("p a b", 2, 2, 2) @ named("q b c", 2, 2, 2), "do not agree"),
        (lambda x: x.transpose("a", "c"), "has no dimension 'c'"),
        (lambda x: x.reshape((4,), ("a", "b")), "needs 1 distinct names"),
        (lambda x: x.rename(a="b"), "needs 2 distinct names"),
    ],
)
def test_names_that_do_not_fit(mistake, message):
    with pytest.raises(bz.ShapeError, match=message):
        mistake(named("a b", 2, 2))


def test_what_has_no_names_is_refused():
    x = named("a b", 2, 2)
    for mistake in (lambda: x * x.tensor, lambda: x.tensor * x, lambda: x @ x.tensor):
        with pytest.raises(TypeError, match="expected a NamedTensor"):
            mistake()
    with pytest.raises(TypeError, match="sequence of strings"):
        NamedTensor(x.tensor, "ab")
