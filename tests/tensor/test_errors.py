"""A mistake raises at the user's line, and names the op, the shapes and the fix."""

import re

import pytest

import brazier as bz
from tests.tensor.snippets import run

pytestmark = pytest.mark.usefixtures("default_device")

#: In the code, `x` is (3, 4, 5), `m` is (3, 4), `v` is (4,), and `w` is a leaf of (6,) that requires grad.
MISTAKES = [
    ("m + x", bz.ShapeError, "add", "(3, 4) and (3, 4, 5)", "unsqueeze"),
    ("m @ m", bz.ShapeError, "matmul", "(3, 4) by (3, 4)", "right.mT"),
    ("m @ v.double()", bz.DTypeError, "matmul", "(4,) is brazier.float64", ".to("),
    ("x.mm(m)", bz.ShapeError, "mm", "(3, 4, 5)", "matmul"),
    ("m.view(6 / 2, 4)", TypeError, "view", "(3.0, 4)", "//"),
    ("m.isclose(m, atol=-1)", ValueError, "isclose", "negative"),
    ("m.view(t.int16)", NotImplementedError, "view", "same width", "`to`"),
    ("m.max(v, dim=0)", TypeError, "max", "either"),
    ("v.repeat(1.5)", TypeError, "repeat", "integers"),
    ("m.view(5, 2)", bz.ShapeError, "view", "(3, 4)", "(5, 2)", "-1"),
    ("m.reshape(5, -1)", bz.ShapeError, "reshape", "(3, 4)", "divides"),
    ("m.expand(3, 8)", bz.ShapeError, "expand", "(3, 4) to (3, 8)", "sizes of 1"),
    ("m[:1].expand(3, 4).expand(5, 4)", bz.ShapeError, "expand", "(3, 4) to (5, 4)"),
    ("m.expand(4)", bz.ShapeError, "expand", "(3, 4)"),
    ("m.permute(0, 0)", bz.ShapeError, "permute", "(3, 4)"),
    ("x.mT.permute(1, 0)", bz.ShapeError, "permute", "(3, 5, 4)"),
    ("m.view(12).view(5, 2)", bz.ShapeError, "view", "(12,)"),
    ("x.unflatten(1, (3, 2))", bz.ShapeError, "(3, 4, 5)", "same product"),
    ("m.narrow(1, 3, 2)", bz.ShapeError, "narrow", "(3, 4)"),
    ("m.split([1, 1])", bz.ShapeError, "split", "(3, 4)"),
    ("t.cat([m, m.t()])", bz.ShapeError, "cat", "(3, 4) and (4, 3)", "equal"),
    ("t.stack([m, v])", bz.ShapeError, "stack", "(3, 4) and (4,)"),
    ("m.sum(2)", IndexError, "sum", "-2 to 1"),
    ("m.sum((0, -2))", bz.ShapeError, "sum", "twice"),
    ("m[:0].amax(0)", IndexError, "amax", "(0, 4)"),
    ("m.long().mean()", bz.DTypeError, "mean", "(3, 4)", ".float()"),
    ("m & m", bz.DTypeError, "bitwise_and", "float32", ".long()"),
    ("-(m > 0)", bz.DTypeError, "neg", "bool", "~"),
    ("t.where(m, m, m)", bz.DTypeError, "where", "bool", "!= 0"),
    ("m.add([1])", TypeError, "add", "list", "brazier.tensor"),
    ("m + 2**70", OverflowError, "add", "float"),
    ("m.item()", bz.ShapeError, "item", "(3, 4)", "tolist"),
    ("bool(m)", bz.ShapeError, "(3, 4)", "any"),
    ("t.zeros(-1)", bz.ShapeError, "(-1,)", "negative"),
    ("t.rand(-1)", bz.ShapeError, "(-1,)", "negative"),
    ("t.arange(0, 5, -1)", bz.ShapeError, "arange", "sign"),
    ("T([[1], [1, 2]])", bz.ShapeError, "tensor", "Pad"),
    ("t.zeros(1, device='abacus')", bz.DeviceError, "abacus", "numpy"),
    ("t.full((1,), 300, dtype=t.uint8)", RuntimeError, "full", "300", "uint8"),
    ("t.randint(300, (1,), dtype=t.uint8)", ValueError, "randint", "300", "uint8"),
    ("v.add_(m)", bz.ShapeError, "add_", "(3, 4)", "(4,)", "Use `add`"),
    ("m.long().div_(2)", bz.DTypeError, "div_", "int64", "Use `div`"),
    ("v.copy_(m)", bz.ShapeError, "copy_", "(3, 4) into (4,)"),
    ("m[0] = m; m", bz.ShapeError, "(3, 4)", "(4,)"),
    ("v.expand(2, 4).add_(1)", RuntimeError, "add_", "(2, 4)", "clone()"),
    ("w.add_(1)", RuntimeError, "add_", "leaf", "no_grad()"),
    ("w[1:].zero_()", RuntimeError, "view of a leaf", "no_grad()"),
    ("w.numpy()", RuntimeError, "detach()"),
    ("(w * 2).backward()", bz.ShapeError, "backward", "(6,)", "sum()"),
    ("w.backward(v)", bz.ShapeError, "backward", "(4,)", "(6,)"),
    ("m.sum().backward()", RuntimeError, "backward", "requires_grad=True"),
    ("m.long().requires_grad_()", bz.DTypeError, "int64", ".float()"),
    ("t.autograd.grad(w.sum(), grid(1, grad=True))", RuntimeError, "input 0", "allow_unused=True"),
    ("m[3]", IndexError, "3", "(3, 4)"),
    ("m[0, 0, 0]", IndexError, "too many", "(3, 4)"),
    ("m[1.0]", IndexError, "1.0", "integer"),
    ("m[v]", IndexError, "float32", ".long()"),
    ("m[v > 0]", IndexError, "mask (4,)", "(3, 4)"),
    ("m[[0, 1], [0, 1, 2]]", IndexError, "(2,) and (3,)"),
    ("m[:0][[0]]", IndexError, "size 0"),
    ("m.gather(0, T([0]))", bz.ShapeError, "gather", "(1,)", "(3, 4)"),
    ("v.gather(0, v)", bz.DTypeError, "gather", ".long()"),
    ("v.masked_select(T([0, 1, 0, 1]))", bz.DTypeError, "masked_select", "bool"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[0])
def test_a_mistake_raises_before_anything_is_read(mistake):
    code, error, *phrases = mistake
    with pytest.raises(error) as caught:
        run(bz, code)
    for phrase in phrases:
        assert phrase in str(caught.value)


def test_operands_on_two_devices_are_named(jit_device):
    with pytest.raises(
        bz.DeviceError, match=re.escape(f"add: the operands are (2,) on {jit_device} and (2,) on numpy")
    ):
        bz.ones(2, device=jit_device) + bz.ones(2, device="numpy")


USES = {
    "index": lambda x, index: x[index],
    "gather": lambda x, index: x.gather(0, index),
    "index_select": lambda x, index: x.index_select(0, index),
    "scatter": lambda x, index: x.scatter(0, index, 1.0),
    "scatter_add": lambda x, index: x.scatter_add(0, index, x),
    "index_add": lambda x, index: x.index_add(0, index, x[:2]),
}


@pytest.mark.parametrize("bad", [5, -6, 1 << 32, -(1 << 62)])
@pytest.mark.parametrize("op", USES)
def test_a_given_bad_index_raises_at_once(op, bad):
    with pytest.raises(IndexError, match=f"{op}: index {bad} .* size 5"):
        USES[op](bz.ones(5), bz.tensor([0, bad]))


@pytest.mark.parametrize("bad", [5, -6, 1 << 32, -(1 << 62)])
@pytest.mark.parametrize("op", USES)
def test_a_computed_bad_index_raises_by_the_read_and_harms_nothing_else(op, bad):
    x = bz.arange(5.0)
    unrelated = x * 2
    index = bz.tensor([0.0, 1.0]).sqrt().long() * bad
    with pytest.raises(IndexError, match=f"{op}: .* size 5"):
        (USES[op](x, index) + 1).sum().item()
    assert unrelated.tolist() == [0, 2, 4, 6, 8]
    assert x[index.clamp(0, 4) * 0 + 1].tolist() == [1, 1]


def test_only_keys_count_negative_indices_from_the_end():
    x, index = bz.arange(5), bz.tensor([-1])
    assert x[index].item() == 4
    with pytest.raises(IndexError, match="gather"):
        x.gather(0, index).item()


def test_a_refused_write_changes_nothing():
    x = bz.ones(3)
    with pytest.raises(IndexError):
        x[[0, 3]] = 5
    with pytest.raises(bz.ShapeError):
        x += bz.ones(2, 3)
    assert x.tolist() == [1, 1, 1]
