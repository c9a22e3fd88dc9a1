"""Layers that exporters write out become coarse ops, and what only looks like one keeps its meaning."""

import numpy as np
import pytest

from tests.onnx.graphs import assert_like_reference, floats, model_of, ops_of

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "root": 2**0.5, "epsilon": 1e-5}
GELU = "d = Div(x, root) e = Erf(d) gate = Add(e, one) m = Mul(x, gate) y = Mul(m, half)"
LAYER_NORM = """mean = ReduceMean<axes = [-1]>(x) c = Sub(x, mean) s = Pow(c, two) v = ReduceMean<axes = [-1]>(s)
    ve = Add(v, epsilon) sd = Sqrt(ve) n = Div(c, sd) m = Mul(n, b) y = Add(m, b)"""
LOG_SOFTMAX = """peak = ReduceMax<axes = [1]>(x) c = Sub(x, peak) e = Exp(c) axes = Constant<value_ints = [1]>()
    s = ReduceSum(e, axes) l = Log(s) y = Sub(c, l)"""
ATTENTION = """k = Transpose<perm = [0, 2, 1]>(x) p = MatMul(x, k) s = Div(p, two) masked = Add(s, mask)
    a = Softmax(masked) y = MatMul(a, x)"""


def run(rng, device, nodes, outputs="y", opset=17, mask=(2, 1, 3)):
    stored = {name: np.array(x, np.float32) for name, x in NUMBERS.items()}
    stored |= {"w": floats(rng, 4, 4), "b": floats(rng, 4), "mask": floats(rng, *mask)}
    model = model_of(f"g (float[2, 3, 4] x) => ({outputs}) {{ {nodes} }}", opset, **stored)
    return ops_of(assert_like_reference(model, device, floats(rng, 2, 3, 4)))


@pytest.mark.parametrize(
    ("nodes", "ops"),
    [
        (GELU, ["gelu"]),
        ("d = Div(x, root) e = Erf(d) gate = Add(one, e) m = Mul(half, x) y = Mul(gate, m)", ["gelu"]),
        (LAYER_NORM, ["layer_norm"]),
        (LOG_SOFTMAX, ["log_softmax"]),
        (ATTENTION, ["Transpose", "attention"]),
        ("p = MatMul(x, w) y = Add(b, p)", ["linear"]),
    ],
    ids=["gelu", "gelu reordered", "layer norm", "log softmax", "attention", "linear"],
)
def test_a_layer_becomes_one_op(rng, device, nodes, ops):
    assert run(rng, device, nodes) == ops


def test_layer_norm_is_found_with_its_axes_as_an_input(rng):
    nodes = "last = Constant<value_ints = [-1]>() " + LAYER_NORM.replace("<axes = [-1]>(x)", "(x, last)")
    assert run(rng, "numpy", nodes.replace("<axes = [-1]>(s)", "(s, last)"), opset=18) == ["layer_norm"]


@pytest.mark.parametrize(
    "nodes",
    [
        GELU.replace("root", "two"),
        LAYER_NORM.replace("[-1]", "[1]"),
        LAYER_NORM.replace("[-1]>(s)", "[0]>(s)"),
        LOG_SOFTMAX.replace("value_ints = [1]", "value_ints = [2]"),
        ATTENTION.replace("Softmax", "Softmax<axis = 1>"),
    ],
    ids=["another constant", "another axis", "two axes", "sum along another axis", "softmax along queries"],
)
def test_a_lookalike_keeps_its_meaning(rng, nodes):
    assert {"gelu", "layer_norm", "log_softmax"}.isdisjoint(run(rng, "numpy", nodes))


def test_a_mask_may_widen_the_scores(rng):
    assert "attention" in run(rng, "numpy", ATTENTION, mask=(5, 2, 3, 3))


def test_a_layer_stays_as_it_is_if_a_value_inside_it_is_used(rng):
    assert "attention" not in run(rng, "numpy", ATTENTION, outputs="y, a")
