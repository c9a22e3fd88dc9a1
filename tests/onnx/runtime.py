"""Runs exported models in ONNX Runtime. Importing this skips a test file if that is absent."""

import ctypes

import numpy as np
import pytest

from tests.onnx.graphs import onnx

onnxruntime = pytest.importorskip("onnxruntime", reason="ONNX Runtime, the oracle of exported models, is not installed")


def run(model, *inputs):
    """The outputs of a `ModelProto` or a path, which must also pass ONNX's checker."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    feeds = {port.name: _value(x) for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return list(map(_array, session.run_with_ort_values(None, feeds)))


# These go by the bytes, as ONNX Runtime does not know NumPy's bfloat16.
def _value(array):
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(np.array(array, order="C"), element)


def _array(value):
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, onnx.helper.tensor_dtype_to_np_dtype(value.element_type())).reshape(value.shape())


def operators(model):
    return [node.op_type for node in model.graph.node]
