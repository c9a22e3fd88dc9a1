"""`quantize_weights` on an ONNX module, whose matrices are mostly (in, out)."""

import io

import pytest

import brazier as bz
from brazier._tensor.packed import PackedCell
from brazier.quantization import QuantizedTensor, QuantScheme, quantize_weights
from brazier.testing import assert_close
from tests.onnx.graphs import floats, load

GRAPH = """g (float[n, 32] x) => (y) {
    p = MatMul(x, a) q = Add(p, bias) r = MatMul(q, b) s = Gemm(r, c) y = Gemm<transB = 1>(s, d)
}"""


def test_each_product_is_calibrated_and_reads_packed_weights(rng, device, monkeypatch):
    shapes = {"a": (32, 32), "bias": (32,), "b": (32, 16), "c": (16, 8), "d": (4, 8)}
    weights = {name: floats(rng, *shape) / 4 for name, shape in shapes.items()}
    model, fresh = (load(GRAPH, device=device, **weights) for _ in range(2))
    x = floats(rng, 2, 32)
    expected = model(x)
    quantize_weights(model, QuantScheme("int8", 16), run=lambda: model(x))
    assert [QuantizedTensor(getattr(model, name)).outer_scale.shape[0] for name in "abcd"] == [32, 32, 16, 8]
    assert_close(model.b.cpu(), bz.tensor(weights["b"], device="cpu"), atol=0.02, rtol=0)
    bz.save(model.state_dict(), file := io.BytesIO())
    bz.store.load_module(fresh, file.getvalue())
    monkeypatch.setattr(PackedCell, "value", property(lambda _: pytest.fail("A whole weight was decoded.")))
    assert_close(model(x), expected, atol=0.05, rtol=0)
    assert bz.equal(fresh(x), model(x))
