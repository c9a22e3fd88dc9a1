"""Gradients of a case's first result, by either library."""

import numpy as np

import brazier as bz
from tests.conformance.cases import cases_for
from tests.conformance.compare import to_numpy


def variables(inputs):
    return [x for x in inputs if getattr(x, "requires_grad", False)]


def cotangent(library, out, **options):
    """Fixed weights for the elements of `out`, which every float dtype holds exactly."""
    weights = np.random.default_rng(1).integers(-8, 9, tuple(out.shape)) / 8
    return library.tensor(weights, dtype=out.dtype, **options)


def gradients(case, device):
    inputs = case.inputs(device, requires_grad=True)
    out = case.apply(inputs, device)[0]
    if not out.requires_grad:  # A constant, such as a sum of no elements.
        return [bz.zeros_like(x) for x in variables(inputs)]
    return bz.autograd.grad(out, variables(inputs), cotangent(bz, out, device=device), materialize_grads=True)


def smooth_cases(op, dtype):
    """The cases that have derivatives: ordinary data, inside the op's domain."""
    for case in cases_for(op, dtype):
        if op.differentiable and case.is_smooth:
            out = case.run("numpy")[0]
            if out.is_floating_point() and np.isfinite(to_numpy(out.double())).all():
                yield case
