"""The bytes on disk: the documented format, other programs' files, and files that are broken."""

import gzip
import io
import json
import math
import pickle
import struct
import subprocess
import sys
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.numpy

import brazier as bz

TWO_FLOATS = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
ENTRY = {"name": "w", "device": "numpy", "requires_grad": False, "parameter": False}


def file_of(header, elements=bytes(8)):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + elements


def with_structure(text, tensor=TWO_FLOATS):
    return file_of({"__metadata__": {"brazier": text}, "w": tensor})


def with_root(root, tensor=TWO_FLOATS, **entry):
    return with_structure(json.dumps({"version": 1, "tensors": [ENTRY | entry], "root": root}), tensor)


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("photos/cat.jpg", "")
    return file.getvalue()


def test_a_version_1_file_built_byte_by_byte():
    structure = """{"version": 1,
        "tensors": [{"name": "w", "device": "numpy", "requires_grad": true, "parameter": true},
                    {"name": "w", "device": "numpy", "requires_grad": false, "parameter": false},
                    {"name": "h", "device": "numpy", "requires_grad": false, "parameter": false}],
        "root": {"ordered_dict": [
            ["tensors", [{"tensor": 0}, {"tensor": 1}, {"tensor": 2}]],
            [7, {"tuple": [null, true, 1, 1.0, "s", {"float": "-inf"}]}],
            ["rest", {"dict": [[{"size": [2]}, {"dtype": "int8"}], [{"device": "cpu"}, {"set": [1]}],
                               ["counts", {"counter": [[5, 2]]}]]}]]}}"""
    header = {
        "__metadata__": {"format": "pt", "brazier": structure},
        "w": TWO_FLOATS,
        "h": {"dtype": "BF16", "shape": [], "data_offsets": [8, 10]},
    }
    loaded = bz.load(io.BytesIO(file_of(header, b"\x00\x00\xc0\x3f" + b"\x00\x00\x00\xc0" + b"\x40\x40")))

    assert type(loaded) is OrderedDict
    weight, tied, half = loaded["tensors"]
    assert (type(weight), weight.requires_grad, weight.tolist()) == (bz.nn.Parameter, True, [1.5, -2.0])
    assert (half.dtype, half.shape, half.item()) == (bz.bfloat16, (), 3.0)
    tied.zero_()
    assert weight.tolist() == [0, 0]
    assert repr(loaded[7]) == repr((None, True, 1, 1.0, "s", -math.inf))
    assert loaded["rest"] == {(2,): bz.int8, bz.device("cpu"): {1}, "counts": {5: 2}}


def test_other_programs_read_a_state_dict(tmp_path):
    state = bz.nn.Sequential(bz.nn.Linear(2, 3), bz.nn.LayerNorm(3)).state_dict()
    bz.save(state, tmp_path / "model")
    arrays = safetensors.numpy.load_file(tmp_path / "model")
    assert set(arrays) == {"0.weight", "0.bias", "1.weight", "1.bias"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, state[name].numpy(), strict=True)


def test_other_programs_read_complex_tensors(tmp_path):
    bz.save({"single": bz.tensor([1 + 2j]), "double": bz.tensor([1 + 2j], dtype=bz.complex128)}, tmp_path / "z")
    arrays = safetensors.numpy.load_file(tmp_path / "z")
    np.testing.assert_array_equal(arrays["single"], np.array([1 + 2j], np.complex64), strict=True)
    np.testing.assert_array_equal(arrays["double"], np.array([[1.0, 2.0]]), strict=True)


def test_another_programs_file_is_a_flat_dict():
    data = safetensors.numpy.save({"a.b": np.arange(3, dtype=np.int16)}, {"format": "np"})
    ((name, tensor),) = bz.load(io.BytesIO(data)).items()
    assert (name, tensor.dtype, tensor.device, tensor.tolist()) == ("a.b", bz.int16, bz.get_default_device(), [0, 1, 2])


def test_bfloat16_loads_in_a_process_that_has_not_used_it(tmp_path):
    (tmp_path / "h").write_bytes(file_of({"h": {"dtype": "BF16", "shape": [], "data_offsets": [0, 2]}}, b"\x40\x40"))
    program = "import sys, brazier; print(brazier.load(sys.argv[1], 'numpy')['h'].item())"
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "h"], text=True).strip() == "3.0"


BROKEN = {
    "empty": (b"", "it is empty"),
    "text": (b"not a checkpoint at all", "not a safetensors, PyTorch or Burnpack file"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
    "html": (b"\n<!DOCTYPE html><html>Not found</html>", "HTML page"),
    "numpy": (b"\x93NUMPY\x01\x00v\x00{'descr'", "a NumPy array"),
    "keras": (b"\x89HDF\r\n\x1a\n" + bytes(32), "an HDF5 file"),
    "gguf": (b"GGUF\x03" + bytes(32), "a GGUF model"),
    "xz": (b"\xfd7zXZ" + bytes(32), "compressed with xz"),
    "gzip": (gzip.compress(b"weights"), "compressed with gzip"),
    "other zip": (zipped(), "zip archive, but `torch.save` did not write it"),
    "other pickle": (pickle.dumps({"a": 1}, 2), "pickle, but `torch.save` did not write it"),
    "huge header": (struct.pack("<Q", 1 << 62) + b"{}", "truncated"),
    "huge shape": (file_of({"w": TWO_FLOATS | {"shape": [1 << 40, 1 << 40]}}), "damaged"),
    "huge empty shape": (
        file_of({"w": {"dtype": "F32", "shape": [0, 1 << 63], "data_offsets": [0, 0]}}, b""),
        "damaged",
    ),
    "many dimensions": (file_of({"w": TWO_FLOATS | {"shape": [2] + [1] * 100}}), "damaged"),
    "foreign dtype": (file_of({"w": TWO_FLOATS | {"dtype": "F8_E4M3", "shape": [8]}}), "holds F8_E4M3"),
    "bad bool": (file_of({"w": TWO_FLOATS | {"dtype": "BOOL", "shape": [8]}}, b"\x02" * 8), "other than 0 and 1"),
    "newer": (with_structure('{"version": 2}'), "format version 2.*Upgrade"),
    "no version": (with_structure("[]"), "lacks a valid version"),
    "not json": (with_structure("{"), "not JSON"),
    "deep": (with_root(json.loads("[" * 101 + "]" * 101)), "nested more than 100"),
    "very deep": (with_structure("[" * 1_000_000), "nested more than 100"),
    "unknown tag": (with_root({"call": "print"}), "not in the format"),
    "bad index": (with_root({"tensor": -1}), "not in the format"),
    "bad pair": (with_root({"dict": ["ab"]}), "not in the format"),
    "bad entry": (with_root(None, name=3), "not in the format"),
    "list as key": (with_root({"dict": [[[], 1]]}), "unhashable"),
    "unknown dtype": (with_root({"dtype": "float3"}), "float3"),
    "bad bytes": (with_root({"bytes": "\xe9"}), "not in the format"),
    "bad complex": (with_root({"complex": "one"}), "not in the format"),
    "bad device": (with_root({"tensor": 0}, device="cp:u"), "device is 'cp:u'"),
    "onnx": (b"\x08\x08\x12\x07pytorch", "ONNX model. Load it with `brazier.onnx.load`"),
    "missing tensor": (with_root({"tensor": 0}, name="gone"), "'gone' is missing"),
    "pairs of float32": (with_root(None, paired=True), "not pairs of F64"),
    "half a pair": (with_root(None, TWO_FLOATS | {"dtype": "F64", "shape": [1]}, paired=True), "not pairs of F64"),
    "bad pairing": (with_root(None, paired="yes"), "not in the format"),
    "integer gradient": (with_root(None, TWO_FLOATS | {"dtype": "I32"}, requires_grad=True), "requires grad"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_named_with_its_cause(case, tmp_path):
    contents, cause = BROKEN[case]
    (tmp_path / "model.bin").write_bytes(contents)
    with pytest.raises(bz.CheckpointError, match=rf'load: cannot read ".*model\.bin": .*{cause}'):
        bz.load(tmp_path / "model.bin")


def test_a_file_cut_anywhere_is_refused():
    whole = with_root({"tensor": 0})
    assert bz.load(io.BytesIO(whole)).tolist() == [0, 0]
    for length in range(1, len(whole)):
        with pytest.raises(bz.CheckpointError, match="truncated"):
            bz.load(io.BytesIO(whole[:length]))


def test_a_saved_device_that_is_absent_asks_for_map_location():
    contents = with_root({"tensor": 0}, device="abacus:3")
    with pytest.raises(
        bz.DeviceError, match='the file object: a tensor was saved from "abacus:3", so pass `map_location`'
    ):
        bz.load(io.BytesIO(contents))
    assert bz.load(io.BytesIO(contents), {"abacus:3": "numpy"}).tolist() == [0, 0]
