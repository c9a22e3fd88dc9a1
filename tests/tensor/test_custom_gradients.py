"""`autograd.Function`. Each scenario runs with Brazier and with PyTorch as `t`."""

import gc
import weakref

import pytest

import brazier as bz
from tests.tensor.snippets import assert_same


def function(t, forward, backward=None, **more):
    methods = {"forward": forward, **({"backward": backward} if backward else {}), **more}
    return type("Mine", (t.autograd.Function,), {name: staticmethod(each) for name, each in methods.items()}).apply


def leaf(t):
    return t.tensor([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]], requires_grad=True)


def exp(t):
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        return y

    return function(t, forward, lambda ctx, grad: grad * ctx.saved_tensors[0])


def product(t):
    def forward(ctx, a, scale, b):
        ctx.save_for_backward(a, None, b)
        ctx.scale = scale
        return a * b * scale

    def backward(ctx, grad):
        a, nothing, b = ctx.saved_tensors
        return grad * b * ctx.scale, nothing, grad * a * ctx.scale if ctx.needs_input_grad[2] else None

    return function(t, forward, backward)


def sin_and_cos(t):
    def forward(ctx, x):
        both = x.sin(), x.cos()
        ctx.save_for_backward(*both)
        return both

    return function(t, forward, lambda ctx, a, b: a * ctx.saved_tensors[1] - b * ctx.saved_tensors[0])


def relu_in_place(t):
    def forward(ctx, x):
        ctx.mark_dirty(x.relu_())
        ctx.save_for_backward(x)
        return x

    return function(t, forward, lambda ctx, grad: grad * (ctx.saved_tensors[0] > 0) * 3)


def broadcast_inputs_and_plain_arguments(t):
    x, row = leaf(t), t.tensor([1.0, 2.0, 3.0], dtype=t.float64, requires_grad=True)
    y = product(t)(x.T.T * 2, 3, row)
    y.square().sum().backward()
    return y, x.grad, row.grad, y.grad_fn.name()


def what_forward_sees(t):
    seen = []

    def forward(ctx, *args):
        seen.append((ctx.needs_input_grad, t.is_grad_enabled(), args[0].requires_grad))
        return args[0]

    apply = function(t, forward)
    results = [apply(leaf(t), 2, t.ones(1)), apply(t.ones(2))]
    with t.no_grad():
        results.append(exp(t)(leaf(t)))
    return seen, results


def setup_context_with_defaults(t):
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0], output)
        ctx.power = inputs[1]

    def backward(ctx, grad):
        x, y = ctx.saved_tensors
        return grad * ctx.power * y / x, None

    apply, x = function(t, lambda x, power=3: x**power, backward, setup_context=setup_context), leaf(t)
    return t.autograd.grad((apply(x) + apply(x, power=2)).sum(), x)


def third_derivatives(t):
    x = leaf(t)
    y, results = product(t)(exp(t)(x), 0.5, x[0]) + sin_and_cos(t)(x)[0], []
    for _ in range(3):
        (y,) = t.autograd.grad(y.sum(), x, create_graph=True)
        results.append(y)
    return results


def several_results_with_hooks(t):
    x = leaf(t)
    a, b = sin_and_cos(t)(x)
    a.register_hook(lambda grad: grad * 2)
    b.retain_grad()
    (a * b + a[0]).sum().backward(retain_graph=True)
    return x.grad, b.grad.clone(), t.autograd.grad((a * b).sum(), a)


def results_without_gradients(t):
    seen = []

    def forward(ctx, x, materialize):
        ctx.set_materialize_grads(materialize)
        marked = x + 1
        ctx.mark_non_differentiable(marked)
        return x * 2, x * 3, marked, x.argmax(), "text"

    def backward(ctx, *grads):
        seen.append(grads)
        return grads[0] * 2, None, None

    for materialize in (True, False):
        results = function(t, forward, backward)(leaf(t), materialize)
        results[0].sum().backward()
    return seen, results


def none_as_a_gradient(t):
    x, other = leaf(t), leaf(t)
    blocked = function(t, lambda ctx, a, b: a + b, lambda ctx, grad: (None, None))
    blocked(x * 2, exp(t)(other)).sum().backward()
    return x.grad, other.grad


def an_input_returned_as_it_is(t):
    x = leaf(t)
    y = function(t, lambda ctx, x: x.view_as(x), lambda ctx, grad: -grad)(x)
    z = function(t, lambda ctx, x: x, lambda ctx, grad: 5 * grad)(x)
    total = (y + z).sum()
    total.backward()
    total.backward()
    return x.grad, x.is_leaf, z is x


def dirty_inputs(t):
    x = leaf(t)
    whole, part = x * 2, x * 3
    same = relu_in_place(t)(whole) is whole
    relu_in_place(t)(part[:, 1:])
    (whole + part).sum().backward()
    return same, whole, part, x.grad


def a_write_to_a_result(t):
    x = leaf(t)
    y = product(t)(x, 2, x)
    y[0].mul_(4)
    return y, t.autograd.grad(y.sum(), x)


def backward_inside_backward(t):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.tanh()

    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with t.enable_grad():
            return t.autograd.grad(x.tanh(), x, grad)

    x = leaf(t)
    return t.autograd.grad(function(t, forward, backward)(x * x).sum(), x)


@pytest.mark.parametrize(
    "scenario",
    [
        broadcast_inputs_and_plain_arguments,
        what_forward_sees,
        setup_context_with_defaults,
        third_derivatives,
        several_results_with_hooks,
        results_without_gradients,
        none_as_a_gradient,
        an_input_returned_as_it_is,
        dirty_inputs,
        a_write_to_a_result,
        backward_inside_backward,
    ],
)
def test_as_in_pytorch(scenario, torch, default_device):
    if scenario is setup_context_with_defaults and torch.__version__ < "2.13":
        pytest.skip("the oracle's `apply` takes no keywords in older versions")
    assert_same(scenario(bz), scenario(torch), scenario.__name__)


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, grad: grad, RuntimeError, "returned 1 gradients for 2 inputs"),
        (lambda ctx, grad: (grad, None, grad), RuntimeError, "returned 3 gradients for 2 inputs"),
        (lambda ctx, grad: (grad.T, None), bz.ShapeError, r"input 0 is \(3, 2\), but that input is \(2, 3\)"),
        (lambda ctx, grad: (grad, grad), RuntimeError, "input 1 must be None"),
        (lambda ctx, grad: (1.0, None), TypeError, "input 0 is a float"),
        (lambda ctx, grad: (grad.to("numpy"), None), bz.DeviceError, "input 0 is on numpy"),
        (None, NotImplementedError, "has to define `backward`"),
    ],
)
def test_wrong_gradients_are_refused(backward, error, message):
    y = function(bz, lambda ctx, x, scale: x * scale, backward)(leaf(bz).cpu(), 2)
    with pytest.raises(error, match=f"Mine.*{message}"):
        y.sum().backward()


def test_mistakes_in_forward_are_refused():
    with pytest.raises(TypeError, match="takes tensors and None, not int"):
        function(bz, lambda ctx, x: ctx.save_for_backward(3))(leaf(bz))
    with pytest.raises(RuntimeError, match="must return it"):
        function(bz, lambda ctx, x: ctx.mark_dirty(x) or x * 2)(leaf(bz) * 2)
    with pytest.raises(RuntimeError, match="Mine: a leaf tensor"):
        relu_in_place(bz)(leaf(bz))


def test_a_write_to_a_saved_tensor_is_noticed():
    x = leaf(bz) * 2
    from_input, from_result = product(bz)(x[0], 1, x[1]), exp(bz)(x)
    x.add_(1)
    for y in (from_input, from_result.add_(1)):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_saved_tensors_are_freed_by_the_pass():
    total = exp(bz)(leaf(bz)).sum()
    total.backward()
    with pytest.raises(RuntimeError, match="Mine saved were freed"):
        total.backward()


@pytest.mark.parametrize("runs_backward", [False, True])
def test_nothing_waits_for_the_collector(runs_backward):
    held = []

    def forward(ctx, x):
        ctx.kept = y = x * 2
        ctx.mark_dirty(x.add_(1))
        ctx.save_for_backward(x, y)
        held.extend(map(weakref.ref, (ctx, x, y)))
        return x, y

    gc.disable()
    try:
        a, b = function(bz, forward, lambda ctx, a, b: a + b * ctx.saved_tensors[1])(leaf(bz) * 2)
        if runs_backward:
            (a + b).sum().backward()
        del a, b
        assert [each() for each in held] == [None] * 3
    finally:
        gc.enable()
