"""Clipping gradients."""

import math

import pytest

import brazier as bz
from brazier.nn.utils import clip_grad_norm_, clip_grad_value_, clip_grads_with_norm_, get_total_norm
from tests.nn.twins import assert_close, normal


def with_grad(t, grad):
    parameter = t.zeros(len(grad), requires_grad=True)
    parameter.grad = t.tensor(grad)
    return parameter


@pytest.mark.parametrize(("max_norm", "norm_type"), [(0.5, 2), (100, 2), (0.5, 1), (0.5, "inf")])
def test_clipping_by_norm_matches_pytorch(torch, max_norm, norm_type):
    found = []
    for t in (bz, torch):
        parameters = [with_grad(t, normal(3)), with_grad(t, normal(5))]
        norm = t.nn.utils.clip_grad_norm_([*parameters, t.ones(1, requires_grad=True)], max_norm, norm_type)
        found.append([norm, *[parameter.grad for parameter in parameters]])
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs)


def test_the_norm_and_the_scaling_can_be_taken_apart():
    parameters = [with_grad(bz, [3.0]), with_grad(bz, [4.0])]
    norm = get_total_norm([parameter.grad for parameter in parameters])
    clip_grads_with_norm_(parameters, 1, norm)
    assert [norm.item(), *[parameter.grad.item() for parameter in parameters]] == pytest.approx([5, 0.6, 0.8])


def test_an_infinite_norm_can_be_an_error():
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(with_grad(bz, [math.inf, 1.0, 1.0]), 1, error_if_nonfinite=True)


def test_clipping_by_value():
    parameter = with_grad(bz, [-3.0, 0.5, 2.0])
    clip_grad_value_(parameter, 1)
    assert parameter.grad.tolist() == [-1, 0.5, 1]
