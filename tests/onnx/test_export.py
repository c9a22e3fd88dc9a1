"""`onnx.export` on whole models: their outputs in ONNX Runtime, their names and files, and what is refused."""

import io

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from brazier._cli import char_gpt
from brazier.nn import functional as F
from brazier.quantization import QuantScheme, quantize_weights
from examples import gpt2, resnet
from tests.onnx.graphs import onnx, ops_of
from tests.onnx.runtime import operators, run


def on_numpy(x):
    return x.to("numpy")


def assert_same(model, example, other, tolerance=1e-5, **options):
    """Exports with one input and compares on another. Returns the proto, and leaves the model on `numpy`."""
    proto = bz.onnx.export(model.eval(), (example,), **options)
    with bz.no_grad():
        expected = model.to("numpy")(on_numpy(other)).numpy()
        loaded = bz.onnx.load(proto, device="numpy")(on_numpy(other)).numpy()
    for found in (*run(proto, other.numpy()), loaded):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, strict=True)
    return proto


def floats(rng, *shape, dtype=np.float32):
    return bz.tensor(rng.standard_normal(shape).astype(dtype))


def built(kind, *args):
    """A module with a different number in every place. It is made on `numpy`, so that nothing is compiled."""
    before = bz.get_default_device()
    bz.set_default_device("numpy")
    try:
        module = kind(*args)
    finally:
        bz.set_default_device(before)
    for x in module.state_dict().values():
        if x.is_floating_point():
            x.add_(bz.rand_like(x) / 10)
    return module.to("cpu")


@pytest.mark.parametrize("opset", [None, pytest.param(14, marks=pytest.mark.wide)])
def test_a_resnet(rng, opset):
    model = built(resnet.ResNet, (1, 1, 1, 1), 2, 5)
    proto = assert_same(model, floats(rng, 2, 3, 32, 32), floats(rng, 2, 3, 32, 32), opset_version=opset)
    assert set(operators(proto)) == {"Conv", "BatchNormalization", "Relu", "MaxPool", "Add", "ReduceMean", "Gemm"}
    keys = {key for key in model.state_dict() if not key.endswith("num_batches_tracked")}
    assert bz.onnx.load(proto, device="numpy").state_dict().keys() == keys


@pytest.mark.parametrize("opset", [None, pytest.param(14, marks=pytest.mark.wide)])
def test_a_gpt(rng, opset):
    model = built(char_gpt.CharGPT, char_gpt.Config(11, window=6, width=8, heads=2, layers=2))
    proto = assert_same(model, *bz.tensor(rng.integers(0, 11, (2, 3, 6))), opset_version=opset)
    coarse = {"Gather", "Gemm", "MatMul", "Softmax"} | (set() if opset else {"LayerNormalization", "Gelu"})
    assert coarse <= set(operators(proto))
    assert ops_of(bz.onnx.load(proto, device="numpy")).count("attention") == 2


class Decoder(nn.Module):
    """One step of GPT-2, with its caches among the inputs and outputs."""

    def __init__(self):
        super().__init__()
        self.model = gpt2.GPT2(gpt2.Config(vocabulary=19, positions=8, width=8, heads=2, layers=2))

    def forward(self, ids, past):
        caches = self.model.new_caches()
        for cache, (keys, values) in zip(caches, past, strict=True):
            cache.extend(keys, values)
        return self.model(ids, caches), [(cache.keys, cache.values) for cache in caches]


@pytest.mark.wide
def test_a_step_of_decoding_with_a_cache_and_a_tied_weight(rng):
    model, ids = built(Decoder), bz.tensor([[7]])
    past = [(floats(rng, 1, 2, 3, 4), floats(rng, 1, 2, 3, 4)) for _ in range(2)]
    proto = bz.onnx.export(model, (ids, past))
    with bz.no_grad():
        logits, present = model(ids, past)
    found = run(proto, ids.numpy(), *[x.numpy() for pair in past for x in pair])
    for actual, expected in zip(found, [logits, *present[0], *present[1]], strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), atol=1e-5, strict=True)
    assert sum(np.prod(x.dims) == 19 * 8 for x in proto.graph.initializer) == 1


class First(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)[0]


LAYERS = {
    "ConvTranspose": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5, 5)),
    "AveragePool": (lambda: nn.AvgPool2d(3, 2, 1), (2, 3, 7, 7)),
    "InstanceNormalization": (lambda: nn.InstanceNorm2d(3, affine=True), (2, 3, 5, 5)),
    "LayerNormalization": (lambda: nn.GroupNorm(2, 4), (2, 4, 5, 5)),
    "Gather": (
        lambda: nn.Sequential(nn.ReflectionPad2d(1), nn.Upsample(scale_factor=2, mode="bilinear")),
        (1, 2, 4, 4),
    ),
    "Tanh": (lambda: First(nn.LSTM(4, 3, bidirectional=True)), (3, 2, 4)),
    "Softmax": (lambda: nn.TransformerEncoderLayer(8, 2, 16), (5, 2, 8)),
}


@pytest.mark.wide
@pytest.mark.parametrize("operator", LAYERS)
def test_layers(rng, operator):
    make, shape = LAYERS[operator]
    assert operator in operators(assert_same(built(make), floats(rng, *shape), floats(rng, *shape)))


@pytest.mark.wide
def test_a_float16_model_has_no_casts(rng):
    model = built(lambda: nn.Sequential(nn.Conv1d(3, 4, 3), nn.ReLU(), nn.LayerNorm(5), nn.Linear(5, 2))).half()
    example, other = (floats(rng, 2, 3, 7, dtype=np.float16) for _ in range(2))
    assert "Cast" not in operators(assert_same(model, example, other, tolerance=4e-3))


@pytest.mark.wide
def test_quantized_weights_stay_packed(rng):
    model = built(nn.Linear, 256, 64)
    quantize_weights(model, QuantScheme("int4", 32, bz.float16))
    proto = assert_same(model, floats(rng, 2, 256), floats(rng, 2, 256))
    assert proto.ByteSize() < 256 * 64


def test_topk_sorts_only_what_it_returns(rng):
    x = floats(rng, 2, 9)
    proto = bz.onnx.export(lambda x: x.topk(3), x)
    assert operators(proto) == ["TopK", "GatherElements"]
    np.testing.assert_array_equal(run(proto, x.numpy())[1], np.argsort(-x.numpy())[:, :3])


def names(ports):
    return [port.name for port in ports]


def test_inputs_are_named_after_parameters_unless_names_are_given(rng):
    def model(a, b, *, c, scale):
        return {"sum": a + b * scale, "rest": (c, c)}

    x = floats(rng, 2, 9)
    graph = bz.onnx.export(model, (x, x), kwargs={"c": x, "scale": 2}).graph
    assert (names(graph.input), names(graph.output)) == (["a", "b", "c"], ["output_0", "output_1", "output_2"])
    proto = bz.onnx.export(model, (x, x), kwargs={"c": x, "scale": 2}, input_names=["Mul_0"], output_names=["y", "z"])
    assert (names(proto.graph.input), names(proto.graph.output)) == (["Mul_0", "b", "c"], ["y", "z", "output_2"])
    found = run(proto, *np.float32([1, 2, 3])[:, None, None] * np.ones(x.shape, np.float32))
    assert [y[0, 0] for y in found] == [5, 3, 3]


def test_a_weight_gives_way_to_an_input_of_its_name(rng):
    x = floats(rng, 2, 9)
    assert_same(built(nn.Linear, 9, 3), x, x, input_names=["weight"], output_names=["bias"])


def test_a_path_and_a_binary_file_get_the_model(rng, tmp_path):
    program, file = bz.export.export(built(nn.Linear, 9, 3), floats(rng, 2, 9)), io.BytesIO()
    proto = bz.onnx.export(program, f=file, opset_version=17)
    bz.onnx.export(program, f=tmp_path / "model.onnx", opset_version=17)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert file.getvalue() == (tmp_path / "model.onnx").read_bytes() == proto.SerializeToString()
    assert [opset.version for opset in proto.opset_import] == [17]


@pytest.mark.parametrize("is_asked_for", [True, False])
def test_external_data(rng, tmp_path, monkeypatch, is_asked_for):
    model, x, path = built(lambda: nn.Sequential(nn.Linear(9, 50), nn.Linear(50, 9))), floats(rng, 2, 9), tmp_path / "m"
    if not is_asked_for:
        monkeypatch.setattr("brazier.onnx._export.files._MOST_INLINE", 2000)
        for options in ({}, {"f": io.BytesIO()}, {"f": path, "external_data": False}):
            with pytest.raises(ValueError, match="too much for one ONNX file"):
                bz.onnx.export(model, x, **options)
    bz.onnx.export(model, x, path, external_data=is_asked_for or None)
    assert path.stat().st_size < 2 * 9 * 50 * 4 < (tmp_path / "m.data").stat().st_size
    expected = model.to("numpy")(on_numpy(x)).detach().numpy()
    for found in (*run(path, x.numpy()), bz.onnx.load(path, device="numpy")(on_numpy(x)).detach().numpy()):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dynamic_axes": {"x": [0]}}, NotImplementedError, "dynamic_axes is not supported"),
        ({"dynamic_shapes": ({0: "batch"},)}, NotImplementedError, "dynamic_shapes is not supported"),
        ({"opset_version": 13}, ValueError, "opset_version must be from 14"),
        ({"opset_version": onnx.defs.onnx_opset_version() + 1}, ValueError, "opset_version must be from 14"),
        ({"input_names": "x"}, TypeError, "input_names must be a list"),
        ({"input_names": ["a", "b"]}, ValueError, "input_names has 2 names, but the model has only 1"),
        ({"output_names": ["x"]}, ValueError, "two inputs or outputs are named 'x'"),
        ({"f": io.BytesIO(), "external_data": True}, ValueError, "`f` must be a path"),
        ({"f": io.StringIO()}, TypeError, 'opened with "wb"'),
    ],
)
def test_wrong_arguments_are_refused(rng, options, error, message):
    with pytest.raises(error, match=message):
        bz.onnx.export(lambda x: -x, floats(rng, 2, 9), **options)


def test_a_captured_program_takes_no_more_inputs(rng):
    x = floats(rng, 2, 9)
    with pytest.raises(TypeError, match="has its inputs already"):
        bz.onnx.export(bz.export.export(F.relu, x), x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x.view(bz.int32), "cannot export bitcast. BitCast is not in opset 20. Pass opset_version=26"),
        (F.dropout, "draws random numbers"),
    ],
)
def test_a_refused_model_leaves_the_file_as_it_was(rng, tmp_path, model, message):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(bz.export.ExportError, match=message):
        bz.onnx.export(model, floats(rng, 2, 9), path)
    assert path.read_bytes() == b"earlier"
