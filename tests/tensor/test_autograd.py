"""How the tape behaves. The derivatives of single ops are checked in the conformance suite."""

import gc
import math
import threading
import weakref

import pytest

import brazier as bz
from tests.tensor.snippets import as_in_pytorch

pytestmark = pytest.mark.usefixtures("default_device")


@pytest.fixture
def x(default_device):
    return bz.tensor([1.0, 2.0], requires_grad=True)


test_behaviour = as_in_pytorch("""
    [(y.requires_grad, y.is_leaf) for y in (w, w * 2, w[1:], w.detach(), w > 0, w.long(), w.double(), w.data, m + 1)]
    (w * w).backward(grid(6)); g = w.grad; w.sum().backward(); g, g is w.grad
    y = grid(6, grad=True); (w + y).sum().backward(); w.grad.zero_(); y.grad
    seed = grid(6); w.backward(seed); w.grad.add_(1); seed, w.grad
    y = grid(6, grad=True); (w * y).sum().backward(inputs=[y]); w.grad, y.grad
    h = w * 2; h.retain_grad(); (h * h).sum().backward(); h.grad, w.grad
    h = w * 2; h.retain_grad(); h.mul_(3); h.sum().backward(); h.grad, w.grad
    h = w * 2; t.autograd.grad([h.sum(), (h * h).sum(), h.sum()], [h, w, w])
    y = (w * w).sum(); t.autograd.backward([y, y]); w.grad
    y = m[1].requires_grad_(); (y * y).sum().backward(); y.is_leaf, y.grad, m.requires_grad
    y = m[1]; m.requires_grad_(); y.requires_grad, m.is_leaf
    y = w * 2; w.requires_grad_(False); z = w * 2; y.requires_grad, z.requires_grad
    y = (w * 2).sum(); w.requires_grad_(False); y.backward(); w.grad
    y = w * 2; y.detach_(); y.requires_grad, y.is_leaf
    y = (w * w).sum(); w.data.mul_(1); y.backward(); w.grad
    y = w + 1; y.sum().backward(); y.sum().backward(); w.grad
    w.grad = t.ones(6); w.sum().backward(); g = w.grad; w.grad = None; g, w.grad
    w.register_hook(lambda g: g * 2); w.register_hook(lambda g: g + 1); (w + w).sum().backward(); w.grad
    h = w * 2; h.register_hook(lambda g: g * 5); h.mul_(3); h[1:].sum().backward(); w.grad
    (g,) = t.autograd.grad((w**3).sum(), w, create_graph=True); g, grads(g * g, w)
    (g,) = t.autograd.grad(w[1:].exp().sum() * w[0], w, create_graph=True); grads(g * w, w)
    seed = grid(6, grad=True); (g,) = t.autograd.grad(w.tanh(), w, seed, create_graph=True); grads(g, seed)
    t.autograd.grad(w.sum(), [w, grid(2, grad=True)], allow_unused=True)
""")


def test_gradients_accumulate(x):
    for _ in range(3):
        (x * x).sum().backward()
    assert x.grad.tolist() == [6, 12]


def test_a_second_pass_needs_retain_graph(x):
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.tolist() == [4, 8]
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()


def test_create_graph_makes_grad_differentiable(x):
    (x**3).sum().backward(create_graph=True)
    assert bz.autograd.grad(x.grad.sum(), x)[0].tolist() == [6, 12]


def test_a_hook_sees_the_summed_gradient_until_it_is_removed(x):
    seen, h = [], x * 2
    with h.register_hook(lambda grad: seen.append(grad.tolist())):
        (h.sum() + h[0]).backward()
    h.sum().backward()
    assert seen == [[2, 1]]


def test_an_error_in_a_hook_leaves_the_mode_and_the_gradient_alone(x):
    x.register_hook(lambda grad: grad[:1])
    with pytest.raises(RuntimeError, match="hook"):
        x.sum().backward()
    assert bz.is_grad_enabled()
    assert x.grad is None


@pytest.mark.parametrize("write", [lambda h: h.add_(1), lambda h: h[0].zero_(), lambda h: h.detach().mul_(2)])
@pytest.mark.parametrize("saves", [lambda h: (h, h.sin()), lambda h: (h, h[1:].sin()), lambda h: (h.exp(),) * 2])
def test_a_write_over_a_saved_value_is_caught(x, saves, write):
    saved, y = saves(x * 2)
    loss = y.sum()
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def gradient_after_a_write(function, written):
    x = bz.tensor([0.25, 0.5], requires_grad=True)
    operand = x * 1
    result = function(operand)
    {"operand": operand, "result": result, None: x * 1}[written].add_(1)
    result.sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize(
    ("function", "written"),
    [
        *[(each, "operand") for each in (bz.reciprocal, bz.tan, bz.exp2, bz.special.ndtri, lambda x: 2 / x)],
        *[(each, "result") for each in (lambda x: x**0.5, lambda x: x**-0.5)],
    ],
)
def test_a_write_that_pytorch_allows_leaves_the_gradient_as_it_was(function, written):
    assert gradient_after_a_write(function, written) == gradient_after_a_write(function, None)


def test_a_write_over_a_value_that_nothing_saved_is_fine(x):
    h = x * 2
    loss = (h + 1).sum()
    h.zero_()
    loss.backward()
    assert x.grad.tolist() == [2, 2]


def test_modes_nest_and_decorate(x):
    with bz.no_grad():
        x -= 1
        assert not (x * 2).requires_grad
        with bz.enable_grad():
            assert (x * 2).requires_grad
    for decorator in (bz.no_grad, bz.no_grad(), bz.inference_mode(), bz.set_grad_enabled(False)):
        assert not decorator(lambda: x * 2)().requires_grad
    assert x.is_leaf and (x * 2).requires_grad


def test_a_decorated_generator_switches_only_its_own_code():
    @bz.no_grad()
    def modes():
        yield bz.is_grad_enabled()
        yield bz.is_grad_enabled()

    assert [(inside, bz.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_each_thread_has_its_own_mode(x):
    results = []
    with bz.no_grad():
        thread = threading.Thread(target=lambda: results.append((x * 3).sum()))
        thread.start()
        thread.join()
    results[0].backward()
    assert x.grad.tolist() == [3, 3]


def test_gradients_cross_devices(jit_device):
    x = bz.tensor([1.0, 2.0], device="numpy", requires_grad=True)
    (x.to(jit_device) ** 2).sum().backward()
    assert (x.grad.device, x.grad.tolist()) == (x.device, [2, 4])


def test_a_long_tape_needs_no_recursion():
    x = y = bz.ones(1, device="numpy", requires_grad=True)
    for _ in range(5000):
        y = y + x
    y.backward()
    assert x.grad.item() == 5001


def test_functional_gradients_to_the_third_order():
    function, at = lambda x: x.sin() * x, 0.7
    sin, cos = math.sin(at), math.cos(at)
    for expected in (sin + at * cos, 2 * cos - at * sin, -3 * sin - at * cos):
        function = bz.grad(function)
        result = function(bz.tensor(at, dtype=bz.float64))
        assert result.item() == pytest.approx(expected, rel=1e-12)
        assert not result.requires_grad


def test_a_derivative_past_the_degree_is_zero():
    assert bz.grad(bz.grad(bz.grad(lambda x: x * x)))(bz.tensor(3.0)).item() == 0


def test_an_inner_gradient_does_not_confuse_its_variable_with_the_outer():
    assert bz.grad(lambda x: x * bz.grad(lambda y: x + y)(x))(bz.tensor(2.0)).item() == 1


def test_functional_gradients_follow_the_structure_of_their_arguments():
    parameters, scale = {"a": bz.tensor(2.0), "b": [bz.tensor(3.0), bz.ones(2)]}, bz.tensor(5.0)
    value, (by_parameters, by_scale) = bz.value_and_grad(lambda p, s: p["a"] * p["b"][0] * s, (0, 1))(parameters, scale)
    assert (value.item(), by_scale.item(), by_parameters["a"].item()) == (30, 6, 15)
    assert [grad.tolist() for grad in by_parameters["b"]] == [10, [0, 0]]
    assert not scale.requires_grad


def test_nothing_waits_for_the_garbage_collector():
    def step():
        x = bz.ones(4, requires_grad=True)
        h = x.exp().clone()
        h[1:].mul_(x[:3])
        h.retain_grad()
        h.softmax(0)[0].backward()
        assert x.grad.shape == (4,) and math.isfinite(x.grad.sum().item())
        return [weakref.ref(each) for tensor in (x, h, x.grad) for each in (tensor, tensor._cell.value)]

    step()  # Planning and compiling happen here.
    gc.disable()
    try:
        assert [reference() for reference in step()] == [None] * 6
    finally:
        gc.enable()
