"""A loaded model is a module like any other."""

import copy

import numpy as np
import pytest

import brazier as bz
from brazier.nn import functional as F
from tests.onnx.graphs import floats, load, model_of, onnx

DIFFERENCE = "g (float[n, 2] a, float[n, 2] b) => (float[n, 2] y, float[n, 2] z) { y = Sub(a, b) z = Neg(b) }"
MLP = """g (float[n, 4] x) => (float[n, 2] y) {
    h = Gemm<transB = 1>(x, "first.weight", "first.bias")
    a = Tanh(h)
    y = MatMul(a, last)
}"""
HEADS = """g (float[batch, length, 8] x) => (float[batch, length, 2, 4] y) {
    zero = Constant<value = int64[1] {0}>()
    two = Constant<value = int64[1] {2}>()
    shape = Shape(x)
    outer = Slice(shape, zero, two)
    width = Gather(shape, two)
    size = Div(width, two)
    target = Concat<axis = 0>(outer, two, size)
    e = Exp(x)
    r = Reshape(e, target)
    y = Neg(r)
}"""


def mlp(rng, device):
    weights = {"first.weight": floats(rng, 8, 4), "first.bias": floats(rng, 8), "last": floats(rng, 8, 2)}
    return load(MLP, device=device, **weights)


def test_inputs_go_by_position_or_name_and_may_be_arrays_or_lists():
    model, a, b = load(DIFFERENCE), bz.tensor([[5.0, 7.0]], device="numpy"), np.array([[1, 2]], np.float32)
    assert (model.input_names, model.output_names) == (("a", "b"), ("y", "z"))
    for y, z in (model(a, b), model(a, b=b), model(b=[[1, 2]], a=a)):
        assert (y.tolist(), z.tolist()) == ([[4, 5]], [[-1, -2]])


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ([[[1, 2]]], {}, TypeError, r"was not given b\. It takes \(a: float\[n, 2\], b: "),
        ([[[1, 2]]] * 3, {}, TypeError, "was given 3 inputs"),
        ([[[1, 2]]] * 2, {"c": 1}, TypeError, "has no input c"),
        ([[[1, 2]]] * 2, {"a": 1}, TypeError, "was given a twice"),
        ([[[1, 2]], "text"], {}, TypeError, "takes a tensor, not str"),
        ([[[1, 2]], np.zeros((1, 2))], {}, bz.DTypeError, "`b: .*` was given brazier.float64"),
        ([[[1, 2]], [[1, 2, 3]]], {}, bz.ShapeError, r"`b: .*` was given the shape \(1, 3\)"),
    ],
)
def test_a_wrong_call_names_the_input(args, kwargs, error, message):
    with pytest.raises(error, match=message):
        load(DIFFERENCE)(*args, **kwargs)


def test_an_error_in_a_call_names_the_node():
    with pytest.raises(bz.ShapeError, match=r"In the ONNX node 'y' \(Sub\)"):
        load(DIFFERENCE)([[1, 2]] * 2, [[1, 2]] * 3)


def test_the_model_follows_to(rng, jit_device):
    model, x = mlp(rng, "numpy"), floats(rng, 3, 4)
    expected = model(x).detach().numpy()
    model.to(jit_device)
    np.testing.assert_allclose(model(x).detach().numpy(), expected, atol=1e-5)
    with pytest.raises(bz.DeviceError, match="is on numpy"):
        model(bz.tensor(x, device="numpy"))


def test_gradients_are_those_of_the_same_code_by_hand(rng, device):
    model, x = mlp(rng, device), bz.tensor(floats(rng, 3, 4), device=device, requires_grad=True)
    leaves = [x, *model.parameters()]
    by_hand = F.linear(x, model.first.weight, model.first.bias).tanh() @ model.last
    for actual, expected in zip(
        *[bz.autograd.grad(y.square().sum(), leaves) for y in (model(x), by_hand)], strict=True
    ):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-5, atol=1e-5)


def test_it_trains_and_its_state_moves_to_a_copy(rng, device):
    model, x = mlp(rng, device), bz.tensor(floats(rng, 16, 4), device=device)
    untrained, optimizer = copy.deepcopy(model), bz.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(40):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    assert model(x).square().mean() < untrained(x).square().mean() / 10
    assert set(model.state_dict()) == {"first.weight", "first.bias", "last"}
    untrained.load_state_dict(model.state_dict())
    assert bz.equal(untrained(x), model(x))


def test_only_weights_are_parameters():
    ones = np.ones(2, np.float32)
    model = load(
        """g (float[n, 2] x) => (y) {
            normal = BatchNormalization(x, scale, bias, mean, variance)
            shifted = Sum(normal, epsilon, mask)
            y = Reshape(shifted, shape)
        }""",
        **dict.fromkeys(["scale", "bias", "mean", "variance"], ones),
        epsilon=np.array(1e-5, np.float32),
        mask=np.array([0, -np.inf], np.float32),
        shape=np.array([-1]),
    )
    assert [name for name, _ in model.named_parameters()] == ["scale", "bias"]
    assert list(model.state_dict()) == ["scale", "bias", "mean", "variance", "mask"]


def test_a_weight_may_have_the_name_of_a_method_or_of_another_weight_s_parent():
    weights = {name: np.full(1, 10**n, np.float32) for n, name in enumerate(["forward", "a", "a.b"])}
    model = load('g (float[1] x) => (y) { y = Sum(x, forward, a, "a.b") }', **weights)
    assert model([0]).tolist() == [111]
    assert len(list(model.parameters())) == 3


def test_a_write_to_an_output_leaves_the_model_s_constants_alone(device):
    model = load("g (int64[1] s) => (y) { c = Constant<value = float[2] {1, 2}>() y = Reshape(c, s) }", device=device)
    model([2]).zero_()
    assert model([2]).tolist() == [1, 2]


def test_autocast_reaches_into_the_model(rng):
    model, x = mlp(rng, "numpy"), floats(rng, 3, 4)
    with bz.autocast("numpy", dtype=bz.bfloat16):
        y = model(x)
    assert y.dtype is bz.bfloat16
    np.testing.assert_allclose(y.detach().float().numpy(), model(x).detach().numpy(), atol=0.1)


def test_shape_arithmetic_launches_nothing_and_new_sizes_stop_compiling(rng, jit_device):
    model, counts = load(HEADS, device=jit_device), []
    for length in range(20, 28):
        x = floats(rng, 3, length, 8)
        tensor = bz.tensor(x, device=jit_device)
        bz.synchronize()
        before = bz.stats()
        np.testing.assert_allclose(model(tensor).numpy(), -np.exp(x).reshape(3, length, 2, 4), rtol=1e-5)
        counts.append([bz.stats()[key] - before[key] for key in ("launched", "compiled")])
    assert counts[-4:] == [[1, 0]] * 4


def test_a_size_may_come_from_an_input_s_elements(device):
    model = load("g (float[6] x, int64[2] s) => (y) { y = Reshape(x, s) }", device=device)
    assert [model(np.zeros(6, np.float32), shape).shape for shape in ([2, 3], [-1, 1])] == [(2, 3), (6, 1)]


def test_the_backend_takes_and_gives_arrays():
    backend, a = bz.onnx.backend, np.array([[3, 4]], np.float32)
    prepared = backend.prepare(model_of(DIFFERENCE), "CPU")
    for outputs in (prepared.run([a, 2 * a]), prepared.run({"b": 2 * a, "a": a})):
        np.testing.assert_array_equal(outputs[0], -a, strict=True)
        np.testing.assert_array_equal(outputs["z"], -2 * a, strict=True)
    np.testing.assert_array_equal(backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [a])[0], -a)
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    assert backend.is_compatible(model_of(DIFFERENCE))
    assert not backend.is_compatible(model_of("g (float x) => (y) { y = Unknown(x) }"))
