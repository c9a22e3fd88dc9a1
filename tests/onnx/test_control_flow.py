"""Branches, loops, sequences and functions."""

import numpy as np
import pytest

import brazier as bz
from tests.onnx.graphs import assert_like_reference, floats, load, model_of

POWERS = """g (int64 n, float[2] x) => (float[2] y, float[n, 2] steps) {
    y, steps = Loop(n, "", x) <body = body (int64 i, bool go, float[2] v) => (again, next, float[2] seen) {
        again = Identity(go)
        next = Mul(v, w)
        seen = Identity(v)
    }>
}"""


def test_a_branch_sees_the_values_around_it_and_may_reuse_the_other_s_names(device):
    model = load(
        """g (float[2] x) => (y) {
            zero = Constant<value = float {0}>()
            total = ReduceSum<keepdims = 0>(x)
            positive = Greater(total, zero)
            y = If(positive) <then_branch = a () => (r) { r = Mul(x, total) }, else_branch = b () => (r) { r = Neg(x) }>
        }""",
        device=device,
    )
    assert [model(x).tolist() for x in ([1, 2], [1, -2])] == [[3, 6], [-1, 2]]


def test_a_branch_that_is_not_taken_may_be_wrong():
    model = load(
        """g (bool c) => (y) {
            k = Constant<value = int64[2] {7, 8}>()
            i = Constant<value = int64 {5}>()
            y = If(c) <then_branch = a () => (r) { r = Identity(k) }, else_branch = b () => (r) { r = Gather(k, i) }>
        }"""
    )
    assert model(True).tolist() == [7, 8]
    with pytest.raises(IndexError, match="Gather"):
        model(False)


def test_gradients_flow_through_a_loop(device):
    model = load(POWERS, device=device, w=np.float32([2, 3]))
    y, steps = model(3, [1, 1])
    y.sum().backward()
    assert (y.tolist(), steps.tolist()) == ([8, 27], [[1, 1], [2, 3], [4, 9]])
    assert model.w.grad.tolist() == [12, 27]


def test_a_loop_may_run_no_rounds():
    y, steps = load(POWERS, w=np.float32([2, 3]))(0, [4, 5])
    assert (y.tolist(), steps.shape) == ([4, 5], (0, 2))


def test_a_loop_runs_until_its_data_says_stop(device):
    model = load(
        """g (float x, float limit) => (y) {
            start = Less(x, limit)
            y = Loop("", start, x) <body = body (int64 i, bool go, float v) => (bool again, float next) {
                next = Add(v, v)
                again = Less(next, limit)
            }>
        }""",
        device=device,
    )
    assert [model(3.0, limit).item() for limit in (1.0, 20.0)] == [3, 24]


def test_scan_runs_backwards_along_any_axis(device):
    model = load(
        """g (float[2] start, float[2, 3] x) => (total, sums) {
            total, sums = Scan(start, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [1], scan_output_directions = [1],
                body = body (float[2] s, float[2] item) => (t, u) { t = Add(s, item) u = Identity(t) }
            >
        }""",
        device=device,
    )
    total, sums = model([0, 0], [[1, 2, 3], [4, 5, 6]])
    assert (total.tolist(), sums.tolist()) == ([6, 15], [[6, 5, 3], [15, 11, 6]])


def test_a_sequence_is_a_list_and_an_optional_may_be_left_out():
    model = load(
        """g (seq(float[n]) items, optional(float[1]) extra) => (longer, given) {
            first = Constant<value = int64 {0}>()
            item = SequenceAt(items, first)
            longer = SequenceInsert(items, item)
            given = OptionalHasElement(extra)
        }"""
    )
    longer, given = model([[1], [2, 3]])
    assert ([x.tolist() for x in longer], given.item()) == ([[1], [2, 3], [1]], False)
    assert model([[1]], [0])[1].item()


def test_a_model_s_own_functions_are_inlined():
    model = model_of(
        """g (float[3] x) => (float[3] y) { y = local.Leak<slope = 0.25>(x) }
        <domain: "local", opset_import: ["": 17]>
        Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    )
    assert bz.onnx.load(model)([-4, 0, 4]).tolist() == [-1, 0, 4]


def test_a_standard_operator_without_a_converter_runs_its_body(rng, device):
    model = model_of("g (float[4, 3] x, int64[4] labels) => (float y) { y = SoftmaxCrossEntropyLoss(x, labels) }")
    assert_like_reference(model, device, floats(rng, 4, 3), np.array([0, 2, 1, 2]))


def test_a_function_that_calls_itself_is_refused():
    model = model_of(
        """g (float[3] x) => (float[3] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Again (a) => (b) { b = local.Again(a) }"""
    )
    with pytest.raises(bz.onnx.ModelError, match="Cannot inline"):
        bz.onnx.load(model)
