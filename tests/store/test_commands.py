"""`brazier inspect` and `brazier convert`."""

import io

import pytest
import safetensors.numpy
from click.testing import CliRunner

import brazier as bz
from brazier._cli import main
from tests.store.builders import SAMPLES, called, dict_of, float_tensor, torch_zip


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def checkpoint(tmp_path):
    weight = bz.arange(6.0).view(2, 3)
    model = {"embed": weight, "head": weight.detach(), "count": bz.tensor(7)}
    bz.save({"model": model, "step": 3, "note": "first"}, tmp_path / "run")
    return tmp_path / "run"


def test_inspect_lists_tensors_ties_and_values(checkpoint):
    summary, *lines = run("inspect", checkpoint).output.splitlines()
    assert summary == f"{checkpoint}: safetensors; tensors: 3; elements: 7 (32 bytes)"
    assert {" ".join(line.split()) for line in lines} >= {
        "model.embed float32 (2, 3) 24 bytes",
        "model.head float32 (2, 3) tied to model.embed",
        "step 3",
        "note 'first'",
    }


def test_inspect_shows_what_cannot_be_loaded_and_no_control_codes(tmp_path):
    (tmp_path / "run").write_bytes(torch_zip(dict_of(**{"\x1b[2J": float_tensor()}, args=called("argparse.Namespace"))))
    output = run("inspect", tmp_path / "run").output
    assert "args  not loadable: the Python object 'argparse.Namespace'" in output
    assert r"'\x1b[2J'" in output


@pytest.mark.parametrize("suffix", [".safetensors", ".bpk"])
@pytest.mark.parametrize("kind", SAMPLES)
def test_convert_from_each_format_to_each(kind, suffix, tmp_path):
    (tmp_path / "in").write_bytes(SAMPLES[kind])
    assert run("convert", tmp_path / "in", target := tmp_path / f"out{suffix}").exit_code == 0
    reader = bz.store.BurnpackStore if suffix == ".bpk" else bz.store.SafetensorsStore
    assert [(each.name, each.read().tolist()) for each in reader(target).snapshots()] == [("w", [[0, 1, 2], [3, 4, 5]])]


def test_convert_keeps_nesting_and_ties(checkpoint):
    run("convert", checkpoint, target := checkpoint.with_suffix(".safetensors"), "--dtype", "bfloat16")
    loaded = bz.load(target)
    loaded["model"]["embed"].add_(1)
    assert (loaded["model"]["head"].dtype, loaded["model"]["head"].tolist()) == (bz.bfloat16, [[1, 2, 3], [4, 5, 6]])
    assert (loaded["model"]["count"].dtype, loaded["step"], loaded["note"]) == (bz.int64, 3, "first")


def test_convert_one_part_for_other_readers_even_in_place(checkpoint):
    path = checkpoint.rename(checkpoint.with_suffix(".safetensors"))
    run("convert", path, path, "--key", "model", "--dtype", "float16")
    dtypes = {name: array.dtype.name for name, array in safetensors.numpy.load_file(path).items()}
    assert dtypes == {"embed": "float16", "head": "float16", "count": "int64"}


def test_convert_writes_a_strided_tensor_in_row_major_order(tmp_path):
    contents = torch_zip(dict_of(t=float_tensor((3, 2), (1, 3)), column=float_tensor((2,), (3,), 1)))
    (tmp_path / "in").write_bytes(contents)
    expected = {name: tensor.tolist() for name, tensor in bz.load(io.BytesIO(contents), "numpy").items()}
    assert expected == {"t": [[0, 3], [1, 4], [2, 5]], "column": [1, 4]}
    for target in (tmp_path / "out.bpk", tmp_path / "out.safetensors"):
        run("convert", tmp_path / "in", target)
        assert {name: tensor.tolist() for name, tensor in bz.load(target).items()} == expected


def test_errors_are_one_line_and_write_nothing(checkpoint, tmp_path):
    (page := tmp_path / "page").write_text("<html>")
    failures = {
        'page": it is an HTML page': ["inspect", page],
        "must end in .safetensors or .bpk": ["convert", checkpoint, tmp_path / "out.pt"],
        "'note' is 'first', but Burnpack holds only": ["convert", checkpoint, tmp_path / "out.bpk"],
        "no top-level key 'net'": ["convert", checkpoint, tmp_path / "out.bpk", "--key", "net"],
        "the folder does not exist": ["convert", checkpoint, tmp_path / "nowhere" / "out.safetensors"],
    }
    for cause, arguments in failures.items():
        result = run(*arguments)
        assert (result.exit_code, result.output.count("\n")) == (1, 1)
        assert cause in result.output
    assert set(tmp_path.iterdir()) == {checkpoint, page}


def test_convert_refuses_to_overflow_and_says_what_vanishes(tmp_path):
    source, target = tmp_path / "in", tmp_path / "out.safetensors"
    bz.save({"state": {"step": bz.tensor(100001.0)}, "model": {"w": bz.tensor([1e-9, 0, 1, bz.inf])}}, source)
    result = run("convert", source, target, "--dtype", "float16")
    assert (result.exit_code, target.exists()) == (1, False)
    assert "'state.step' holds 100001, which is too large for float16" in result.output
    assert "became zero: 1 in 'w'." in run("convert", source, target, "--dtype", "float16", "--key", "model").output
    assert bz.load(target)["w"].tolist() == [0, 0, 1, bz.inf]
    assert "Warning" not in run("convert", source, target, "--dtype", "bfloat16").output
