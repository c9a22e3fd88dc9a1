"""Models from ONNX's text syntax, and their oracle. Importing this skips a test file if `onnx` is absent."""

import numpy as np
import pytest

import brazier as bz

onnx = pytest.importorskip("onnx", reason="the `onnx` extra is not installed")
reference = pytest.importorskip("onnx.reference")


def model_of(text, opset=17, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in initializers.items())
    return model


def load(text, opset=17, device="numpy", **initializers):
    return bz.onnx.load(model_of(text, opset, **initializers), device=device)


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def assert_like_reference(model, device, *inputs):
    """Runs a model beside ONNX's reference evaluator, and returns its module."""
    module = bz.onnx.load(model, device=device)
    expected = reference.ReferenceEvaluator(model).run(None, dict(zip(module.input_names, inputs, strict=True)))
    results = module(*inputs)
    for result, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
        np.testing.assert_allclose(result.detach().numpy(), wanted, rtol=1e-5, atol=1e-5, strict=True)
    return module


def ops_of(module):
    """The operator of each step of a call."""
    return [step.op for step in module._block.steps]
