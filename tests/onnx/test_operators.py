"""Old opsets, and the corners of operators. `test_conformance` has the standard's own cases."""

import math

import numpy as np
import pytest

import brazier as bz
from tests.onnx.graphs import assert_like_reference, floats, load, model_of

SQUARE = [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("opset", "nodes", "x", "expected"),
    [
        (
            6,
            "c = Constant<value = float[2] {10, 20}>() y = Add<broadcast = 1, axis = 0>(x, c)",
            SQUARE,
            [[11, 12], [23, 24]],
        ),
        (6, "y = Clip<min = 2.0, max = 3.0>(x)", SQUARE, [[2, 2], [3, 3]]),
        (1, "y = Reshape<shape = [4]>(x)", SQUARE, [1, 2, 3, 4]),
        (1, 'y = Cast<to = "INT32">(x)', [1.5], [1]),
        (9, "y = Slice<starts = [1], ends = [9], axes = [1]>(x)", SQUARE, [[2], [4]]),
        (9, "y = Pad<pads = [1, 0], value = 7.0>(x)", [1], [7, 1]),
        (9, "y, at = TopK<k = 1>(x)", SQUARE, [[2], [4]]),
        (7, "y = Upsample<scales = [1.0, 2.0]>(x)", SQUARE, [[1, 1, 2, 2], [3, 3, 4, 4]]),
        (11, "y = Unsqueeze<axes = [0]>(x)", [1], [[1]]),
        (11, "y = ReduceSum<axes = [0], keepdims = 0>(x)", SQUARE, [4, 6]),
        (11, "y, rest = Split<split = [1, 2]>(x)", [1, 2, 3], [1]),
        (11, "y = Softmax(x)", [[[0, 0], [0, 0]]], [[[0.25, 0.25], [0.25, 0.25]]]),
        (13, "y = Softmax(x)", [[[0, 0], [0, 0]]], [[[0.5, 0.5], [0.5, 0.5]]]),
        (9, "y = Shrink<lambd = 1.5, bias = 1.0>(x)", [-2, 1, 3], [-1, 0, 2]),
        (9, "y = Pad<pads = [-4, 2], value = 7.0>(x)", [1, 2, 3], [7]),
        (28, "y = Cast<to = 22>(x)", [-9, -8.5, 7.9, 8], [0, -8, 7, 0]),
        (28, "i = Cast<to = 7>(x) y = Cast<to = 22>(i)", [-9, 8], [7, -8]),
        (11, "q, y, zero = DynamicQuantizeLinear(x)", [0, 0], 1),
        (
            29,
            'i = Constant<value_ints = [0, 0]>() y = ScatterElements<reduction = "mean">(x, i, x)',
            [3, 6],
            [4, 6],
        ),
        (29, "w = Constant<value = float[2, 1] {1, 10}>() y = Gemm<transA = 1>(x, w)", [SQUARE], [[[31], [42]]]),
    ],
)
def test_an_operator_has_the_meaning_of_its_opset(opset, nodes, x, expected):
    assert load(f"g (float[] x) => (y) {{ {nodes} }}", opset)(x).tolist() == expected


def test_integers_divide_towards_zero_on_the_host_and_on_the_device(device):
    constants = "a = Constant<value_ints = [-7, 7]>() b = Constant<value_ints = [2, -2]>()"
    model = load(f"g (int64[2] x) => (y, z) {{ {constants} y = Div(a, b) z = Div(x, b) }}", device=device)
    assert [y.tolist() for y in model([-7, 7])] == [[-3, -3]] * 2


def test_log_softmax_is_accurate_near_zero_and_has_the_usual_gradient(device):
    x = bz.tensor([[0, -18, -18], [2, 2, -math.inf]], device=device, requires_grad=True)
    y = load("g (float[2, 3] x) => (y) { y = LogSoftmax(x) }", device=device)(x)
    expected = [[-2 * math.exp(-18), -18, -18], [-math.log(2), -math.log(2), -math.inf]]
    np.testing.assert_allclose(y.detach().numpy(), expected, rtol=1e-5)
    y[:, 1].sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), [[-1, 1, 0], [-0.5, 0.5, 0]], atol=1e-6)


@pytest.mark.parametrize(("node", "expected"), [("LRN<size = 1>", 300 / 10**0.75), ("ReduceL2", 300)])
def test_squares_of_half_precision_do_not_overflow(node, expected):
    y = load(f"g (float16[1, 1, 1, 1] x) => (y) {{ y = {node}(x) }}")(np.full((1, 1, 1, 1), 300, np.float16))
    assert y.dtype is bz.float16
    assert y.item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ('Conv<auto_pad = "SAME_LOWER", strides = [2, 1]>(a, b)', [(1, 2, 5, 4), (3, 2, 2, 2)]),
        ("ConvTranspose<pads = [1, 0, 0, 1], strides = [2, 2]>(a, b)", [(1, 2, 3, 3), (2, 3, 3, 3)]),
        ("DeformConv<pads = [1, 1, 1, 1], offset_group = 2>(a, b, c)", [(2, 2, 3, 4), (3, 2, 2, 2), (2, 16, 4, 5)]),
        ("AveragePool<kernel_shape = [2, 2], pads = [0, 1, 1, 0]>(a)", [(1, 2, 3, 3)]),
        ("GRU<hidden_size = 2>(a, b, c)", [(3, 2, 4), (1, 6, 4), (1, 6, 2)]),
        ("LSTM<hidden_size = 2>(a, b, c)", [(3, 2, 4), (1, 8, 4), (1, 8, 2)]),
        ("Attention<is_causal = 1>(a, b, c)", [(1, 4, 3, 8), (1, 2, 3, 8), (1, 2, 3, 8)]),
    ],
    ids=lambda case: case.partition("<")[0] if isinstance(case, str) else "",
)
def test_a_layer_matches_the_reference(rng, node, shapes):
    inputs = ", ".join(f"float[] {name}" for name in "abc"[: len(shapes)])
    model = model_of(f"g ({inputs}) => (y) {{ y = {node} }}", 23)
    assert_like_reference(model, "numpy", *[floats(rng, *shape) for shape in shapes])


def test_dropout_follows_the_graph_and_not_the_module_s_mode():
    model = load('g (float[n] x, bool training) => (y) { y = Dropout(x, "", training) }')
    ones = np.ones(1000, np.float32)
    assert set(model.train()(ones, False).tolist()) == {1}
    assert set(model.eval()(ones, True).tolist()) == {0, 2}


def test_random_numbers_are_new_in_each_call_and_a_seed_repeats_them():
    text = "g () => (y) { y = RandomNormal<shape = [4], seed = 3.0>() }"
    model = load(text)
    first = model().tolist()
    assert model().tolist() != first
    assert load(text)().tolist() == first


def test_an_attribute_value_that_is_unsupported_is_named():
    with pytest.raises(NotImplementedError, match="mode is 'mirror'"):
        load('g (float[2] x) => (y) { y = Pad<pads = [1, 1], mode = "mirror">(x) }', 9)([1, 2])
