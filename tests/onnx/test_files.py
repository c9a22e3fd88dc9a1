"""Where a model comes from, and what is said about one that cannot be loaded."""

import io
import random

import numpy as np
import pytest

import brazier as bz
from tests.onnx.graphs import load, model_of, onnx

WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def model():
    return model_of("g (float[n, 2] x) => (float[n, 3] y) { h = MatMul(x, w) y = Softmax<axis = 1>(h) }", w=WEIGHT)


@pytest.fixture
def external(model, tmp_path):
    """The path of a model whose weight is in `weights.bin`."""
    path = tmp_path / "model" / "model.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_a_model_comes_from_a_path_a_file_or_a_message(model, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model, path)
    for source in (path, str(path), io.BytesIO(path.read_bytes()), model):
        np.testing.assert_array_equal(bz.onnx.load(source).w.detach().numpy(), WEIGHT)
    with pytest.raises(TypeError, match="a path, a binary file or a ModelProto, not bytes"):
        bz.onnx.load(path.read_bytes())
    with pytest.raises(FileNotFoundError, match="absent"):
        bz.onnx.load(tmp_path / "absent.onnx")


def test_external_data_is_found_beside_the_model(external):
    np.testing.assert_array_equal(bz.onnx.load(external).w.detach().numpy(), WEIGHT)
    with pytest.raises(bz.onnx.ModelError, match="Load the model by its path"):
        bz.onnx.load(onnx.load(external, load_external_data=False))


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"\0" * 8)])
def test_missing_or_short_external_data_is_named(external, damage):
    damage(external.with_name("weights.bin"))
    with pytest.raises(bz.onnx.ModelError, match=r"model\.onnx\. Cannot read the tensor 'w'"):
        bz.onnx.load(external)


def test_external_data_outside_the_model_s_folder_is_refused(external, tmp_path):
    outside = external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    model = onnx.load(external, load_external_data=False)
    (entry,) = (entry for entry in model.graph.initializer[0].external_data if entry.key == "location")
    for entry.value in ("../weights.bin", str(outside)):
        external.write_bytes(model.SerializeToString())
        with pytest.raises(bz.onnx.ModelError, match="Cannot read the tensor 'w'"):
            bz.onnx.load(external)


def test_a_sparse_initializer_is_made_dense():
    model = model_of("g (float[2, 2] x) => (y) { y = Add(x, w) }")
    values, indices = (
        onnx.numpy_helper.from_array(np.float32([5, 7]), "w"),
        onnx.numpy_helper.from_array(np.array([1, 2])),
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    assert bz.onnx.load(model)([[0, 0], [0, 0]]).tolist() == [[0, 5], [7, 0]]
    model.graph.sparse_initializer[0].dims[0] = 1
    with pytest.raises(bz.onnx.ModelError, match="Cannot read the sparse tensor 'w'"):
        bz.onnx.load(model)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "an HTML or XML page"),
        (b'<?xml version="1.0"?><Error></Error>', "an HTML or XML page"),
        (b"\x1f\x8b" + bytes(40), "compressed with gzip"),
        (b"PK\x03\x04" + bytes(40), "a zip archive"),
        (b"some text", "cut short, or another kind of file"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, data, cause):
    path = tmp_path / "wrong.onnx"
    path.write_bytes(data)
    with pytest.raises(bz.onnx.ModelError, match=rf"wrong\.onnx\. It is not an ONNX model: it is {cause}"):
        bz.onnx.load(path)


def test_a_file_that_is_cut_anywhere_is_refused(model):
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(bz.onnx.ModelError):
            bz.onnx.load(io.BytesIO(data[:length]))


def test_a_changed_byte_raises_only_the_documented_errors(model):
    data, choices, refused = model.SerializeToString(), random.Random(0), 0
    for position in range(len(data)):
        for byte in (0, 255, choices.randrange(256)):
            try:
                bz.onnx.load(io.BytesIO(data[:position] + bytes([byte]) + data[position + 1 :]), device="numpy")
            except (bz.onnx.ModelError, NotImplementedError):
                refused += 1
    assert refused > len(data)


def test_absurd_sizes_are_refused_without_allocating(model):
    model.graph.initializer[0].dims[0] = 2**50
    with pytest.raises(bz.onnx.ModelError, match="Cannot read the tensor 'w'"):
        bz.onnx.load(model)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Add(x, unknown)", "uses 'unknown' before anything defines it"),
        ("y = Add(x)", "the Add node 'y' lacks its input B"),
        ("y = Relu(x, x)", "has 2 inputs, but takes at most 1"),
        ("y = Concat(x, x)", "lacks the attribute axis"),
        ('y = Softmax<axis = "last">(x)', "must have a value of the type INT for axis"),
        ("y = Cast<to = 999>(x)", "999 is not one of ONNX's element types"),
        ("y = Constant()", "must have one attribute"),
    ],
)
def test_a_malformed_node_is_found_when_loading(node, message):
    with pytest.raises(bz.onnx.ModelError, match=message):
        load(f"g (float[2] x) => (y) {{ {node} }}")


def test_all_that_is_unsupported_is_listed_in_one_error():
    text = """g (bool c, float[2] x, string[1] s) => (y, map(int64, float) m) {
        a = Mystery(x)
        b = Mystery(a)
        d = com.example.Fused(b)
        e = Relu<slope = 2.0>(d)
        m = ai.onnx.ml.ZipMap(e)
        y = If(c) <then_branch = t () => (p) { p = Hidden(e) }, else_branch = f () => (q) { q = Identity(e) }>
    }"""
    with pytest.raises(NotImplementedError) as caught:
        load(text, opset=99)
    assert str(caught.value).partition("supported: ")[2] == (
        "Hidden, Mystery (x2), Relu with slope, a tensor of strings, a value of map_type, ai.onnx.ml.ZipMap, "
        "com.example.Fused, opset 99 (the newest is 29)."
    )


def test_external_data_may_be_a_link_only_to_where_the_model_lies(external, tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    for n, file in enumerate([external.with_name("weights.bin"), external]):
        file.symlink_to(file.rename(blobs / str(n)))
        if file is not external:
            with pytest.raises(bz.onnx.ModelError, match="leads out of the model's folder"):
                bz.onnx.load(external)
    np.testing.assert_array_equal(bz.onnx.load(external).w.detach().numpy(), WEIGHT)


def test_the_loader_of_checkpoints_points_here(external):
    with pytest.raises(bz.CheckpointError, match=r"brazier\.onnx\.load"):
        bz.load(external)
