"""The first and second derivatives of every differentiable op, against central differences in float64."""

import numpy as np
import pytest

import brazier as bz
from tests.conformance.cases import OPS
from tests.conformance.derivatives import cotangent, smooth_cases, variables

STEP = 1e-6


def loss(case, inputs):
    """Not linear in the result, so that the second derivative also passes through the rule's incoming gradient."""
    out = case.apply(inputs, "numpy")[0]
    return (cotangent(bz, out, device="numpy") * (out + 0.1 * out * out)).sum()


def derivatives(value, inputs, create_graph=False):
    if not value.requires_grad:  # A constant, such as a sum of no elements.
        return [bz.zeros_like(x) for x in variables(inputs)]
    return bz.autograd.grad(value, variables(inputs), create_graph=create_graph, materialize_grads=True)


def slope(case, inputs):
    """The gradient of `loss`, reduced to one number that can be differentiated again."""
    grads = derivatives(loss(case, inputs), inputs, create_graph=True)
    return sum((grad * cotangent(bz, grad, device="numpy")).sum() for grad in grads)


def moved(inputs, x, offset):
    return [(x + offset).detach().requires_grad_() if each is x else each for each in inputs]


@pytest.mark.parametrize("function", [loss, slope], ids=["first", "second"])
@pytest.mark.parametrize("op", [op for op in OPS.values() if op.differentiable], ids=str)
def test_derivative(op, function, rng):
    cases = list(smooth_cases(op, bz.float64))
    assert cases, f"Add a case of {op} with ordinary data."
    for case in cases:
        inputs = case.inputs("numpy", requires_grad=True)
        value = function(case, inputs)
        grads = derivatives(value, inputs)
        for position, (x, grad) in enumerate(zip(variables(inputs), grads, strict=True)):
            # Relative to each element, so that no step crosses a kink or a pole at zero.
            size = np.minimum(np.abs(x.detach().numpy()), 1)
            direction = bz.tensor(rng.standard_normal(x.shape) * size, device="numpy")
            ahead, behind = (function(case, moved(inputs, x, direction * step)).item() for step in (STEP, -STEP))
            rounding = 1e-13 * max(abs(value.item()), 1) / STEP
            expected = pytest.approx((ahead - behind) / (2 * STEP), rel=1e-5, abs=rounding)
            assert (grad * direction).sum().item() == expected, f"input {position}, {case}"
