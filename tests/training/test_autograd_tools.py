"""Jacobians and Hessians, gradient checks, hooks and anomaly mode."""

import sys

import pytest

import brazier as bz
from brazier import autograd
from brazier.autograd.function import once_differentiable
from brazier.utils.checkpoint import checkpoint
from tests.tensor.snippets import assert_same, run

SETUP = "A = t.autograd.functional; f = lambda a, b: (a.sin() @ b, b * 2); g = lambda a, b: (a @ b).tanh().sum(); "
FUNCTIONAL = """
A.jacobian(f, (m, v))
A.jacobian(t.exp, m, vectorize=True)
A.jacobian(lambda a: a.sum(), v[0])
grads(A.jacobian(lambda a: a**3, w, create_graph=True), w)
A.hessian(g, (m, v))
A.hessian(lambda a: a.sum(), v)
A.vjp(f, (m, v), (v[:3], v))
A.vjp(t.sum, w)
A.jvp(f, (m, v), (m, v))
A.jvp(lambda a: v * 2, w, w)
A.hvp(g, (m, v), (m, v))
A.vhp(g, (m, v), (m, v))
grads(A.hvp(lambda a: (a**4).sum(), w, w.detach(), create_graph=True)[1], w)
""".strip().splitlines()


@pytest.mark.parametrize("code", FUNCTIONAL)
def test_functional_derivatives_match_pytorch(torch, code):
    assert_same(run(bz, SETUP + code), run(torch, SETUP + code), code)


def test_a_jacobian_is_compiled(jit_device):
    x = bz.arange(3.0, device=jit_device)
    assert autograd.functional.jacobian(bz.square, x).tolist() == [[0, 0, 0], [0, 2, 0], [0, 0, 4]]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("A.jacobian(f, (m, v), strict=True)", "independent"),
        ("A.hessian(t.exp, v)", "one element"),
        ("A.jvp(t.exp, v, m)", r"shapes \[\(4,\)\]"),
    ],
)
def test_functional_mistakes_are_named(code, message):
    with pytest.raises(RuntimeError, match=message):
        run(bz, SETUP + code)


def cube(slope, decorate=lambda backward: backward):
    class Cube(autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x * x

        @staticmethod
        @decorate
        def backward(ctx, grad):
            return grad * slope(*ctx.saved_tensors)

    return Cube.apply


@pytest.mark.parametrize("fast_mode", [False, True])
def test_checks_tell_right_from_wrong(fast_mode):
    x, z = (
        bz.tensor(values, dtype=dtype, requires_grad=True)
        for values, dtype in (([1, -2], bz.double), ([1j, 2], bz.complex128))
    )
    assert autograd.gradcheck(lambda a, n, b: (a * b.exp() * n, b.abs(), a > 0), (x, 3, z), fast_mode=fast_mode)
    assert autograd.gradgradcheck(cube(lambda x: 3 * x * x), x, fast_mode=fast_mode)
    assert not autograd.gradgradcheck(cube(lambda x: 3 * x * x.detach()), x, fast_mode=fast_mode, raise_exception=False)
    with pytest.raises(autograd.GradcheckError, match="Jacobian mismatch for input 0"):
        autograd.gradcheck(cube(lambda x: 2 * x * x), x, fast_mode=fast_mode)
    with pytest.raises(autograd.GradcheckError, match="two backward passes"):
        autograd.gradcheck(cube(bz.rand_like), x, fast_mode=fast_mode)
    assert (x.tolist(), x.grad) == ([1, -2], None)


def test_a_rule_that_is_once_differentiable_refuses_a_second_time():
    x = bz.tensor(2.0, requires_grad=True)
    (first,) = autograd.grad(cube(lambda x: 3 * x.numpy() ** 2, once_differentiable)(x), x, create_graph=True)
    assert first.item() == 12
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.backward()


def test_a_hook_sees_the_accumulated_gradient():
    x, seen = bz.ones(1, requires_grad=True), []
    with x.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.sub_(leaf.grad).item())):
        (x * 2).backward()
        autograd.grad(x * 2, x)
        (x * 3).backward()
    x.backward()
    assert seen == [-1, -6]


def test_a_forward_nan_names_its_line(device):
    x = bz.tensor([-1.0], device=device)
    with (
        autograd.detect_anomaly(),
        pytest.raises(RuntimeError, match=r"(?s)log returned nan.*tools.py.*\(x \* 2\).log"),
    ):
        (x * 2).log()
    assert x.log().isnan().item()
    assert sys.getprofile() is None


def test_nan_that_is_given_or_masked_is_no_anomaly():
    assert not bz.is_anomaly_enabled()
    with autograd.set_detect_anomaly(True):
        assert bz.is_anomaly_enabled() and bz.is_anomaly_check_nan_enabled()
        assert (bz.full((1,), bz.nan) + 1).isnan().item()
        assert bz.special.xlogy(bz.zeros(1), bz.zeros(1)).item() == 0


@pytest.mark.parametrize("run", [lambda f, x: f(x), checkpoint])
def test_a_backward_nan_names_its_forward_line(device, run):
    def norm(x):
        squares = x * x
        return squares.sqrt() * 0

    with autograd.detect_anomaly(), pytest.raises(RuntimeError, match=r"(?s)SqrtBackward returned nan.*squares.sqrt"):
        run(norm, bz.zeros(1, device=device, requires_grad=True)).backward()


def test_an_error_in_a_rule_names_its_forward_line():
    x = bz.zeros(1, requires_grad=True)
    with autograd.detect_anomaly(check_nan=False):
        (x.sqrt() * 0).backward()
        y = cube(lambda x: 1 / 0)(x)
        with pytest.raises(ZeroDivisionError, match=r"(?s)CubeBackward.*y = cube"):
            y.backward()


def test_scripting_changes_nothing():
    jit, layer = bz.jit, bz.nn.Linear(2, 2)
    assert not jit.is_tracing()
    assert not jit.is_scripting()
    assert jit.trace(layer, bz.ones(2)) is jit.annotate(bz.nn.Module, layer) is layer
    for decorate in (jit.script, jit.export, jit.unused, jit.script_if_tracing, jit.ignore, jit.ignore(drop=True)):
        assert decorate(abs) is abs
