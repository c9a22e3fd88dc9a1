"""Exported models give Python's results, on each target's own instructions."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import brazier as bz
from tests.export.models import MODELS, captured
from tests.export.running import NATIVE, require, run

TARGETS = [*NATIVE, "wasm32"]


def marks(name, target):
    if name == "mnist" and target == "host":
        return []
    return [pytest.mark.wide if name in ("mnist", "transformer") or target == "thumbv7em" else pytest.mark.thorough]


@pytest.mark.parametrize(("name", "target"), [pytest.param(n, t, marks=marks(n, t)) for n in MODELS for t in TARGETS])
def test_a_model_gives_pythons_outputs_in_the_memory_that_it_states(name, target, tmp_path):
    program, inputs, expected = captured(name)
    outputs, report, status, stack_bytes = run(program, target, inputs, tmp_path)
    assert (status, report.needs) == (0, ())
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4, strict=True)
    assert stack_bytes <= (report.stack_bytes or 0) <= stack_bytes + 64
    assert report.arena_bytes <= 1.2 * report.live_bytes + 256
    assert name != "mnist" or report.code_bytes < 100_000


@pytest.mark.parametrize(("target", "file"), [("wasm32", "model.wasm"), ("webgpu", "model.bin")])
def test_a_module_refuses_another_models_binary(target, file, tmp_path):
    require("node")
    pytest.importorskip("ziglang", reason="needs the export extra")
    for size in (2, 3):
        bz.export.build(bz.export.export(bz.neg, (bz.ones(size),)), target, tmp_path / str(size))
    script = "await (await import(process.argv[1])).load(process.argv[2])"
    places = [(tmp_path / "2/model.mjs").as_uri(), (tmp_path / "3" / file).as_uri()]
    node = subprocess.run(["node", "--input-type=module", "-e", script, *places], capture_output=True, text=True)
    assert f"This is not the whole {file} that was exported with this module" in node.stderr


def test_quantized_weights_stay_packed(tmp_path):
    sizes = [bz.export.build(captured(name)[0], "host", tmp_path).weight_bytes for name in ("mnist", "mnist in int8")]
    assert sizes[1] < 0.3 * sizes[0]


def test_a_weight_that_many_products_read_is_stored_once(tmp_path):
    layer = bz.nn.Linear(64, 64, bias=False)
    program = bz.export.export(lambda x: layer(layer(layer(x))), (bz.ones(8, 64),))
    assert bz.export.build(program, "host", tmp_path).weight_bytes == 4 * 64 * 64


@pytest.mark.wide
def test_layers_share_one_table_of_sines_and_one_of_cosines(tmp_path):
    rotary = bz.nn.RotaryEncoding(32)
    program = bz.export.export(lambda x: rotary(rotary(rotary(x))), (bz.ones(64, 32),))
    assert bz.export.build(program, "host", tmp_path).weight_bytes == 2 * 4 * 64 * 16


@pytest.mark.wide
@pytest.mark.parametrize("language", [("c", "c99"), ("c++", "c++11")])
def test_the_header_is_strict_c99_and_cpp(language, tmp_path):
    tool = Path(pytest.importorskip("ziglang", reason="needs the export extra").__file__).with_name("zig")
    program = bz.export.export(lambda x, at: (x[at], x.half(), x > 0), (bz.ones(3), bz.tensor([0])))
    bz.export.build(program, "host", tmp_path)
    (tmp_path / "user").write_text(
        '#include "model.h"\n#include "model.h"\nint f(void) { return model_run(0, 0, 0, 0, 0, 0); }\n'
    )
    options = ["-x", language[0], f"-std={language[1]}", "-ffreestanding", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    command = [tool, "clang", *options, "-isystem", tool.parent / "lib/include", "-S", "user", "-o", "-"]
    assert re.search(r"\b_?model_run\b", subprocess.check_output(command, cwd=tmp_path, text=True))  # Not mangled.


def test_a_bad_index_is_reported_and_named_in_the_header(tmp_path):
    program = bz.export.export(bz.nn.Embedding(5, 3), (bz.tensor([0, 1]),))
    assert run(program, "host", [bz.tensor([0, 5])], tmp_path).status == 1
    assert "1: embedding: an index is out of range for a dimension of size 5" in (tmp_path / "model.h").read_text()


@pytest.mark.wide
def test_a_bad_index_is_a_range_error_in_javascript(tmp_path):
    program = bz.export.export(bz.nn.Embedding(5, 3), (bz.tensor([0, 1]),))
    with pytest.raises(AssertionError, match="RangeError: embedding: an index is out of range"):
        run(program, "wasm32", [bz.tensor([0, -1])], tmp_path)
    with pytest.raises(AssertionError, match="TypeError: input must be a BigInt64Array of 2 elements"):
        run(program, "wasm32", [bz.tensor([0.0, 1.0])], tmp_path)


def test_routines_that_a_microcontroller_lacks_are_named(tmp_path):
    pytest.importorskip("elftools", reason="needs the export extra")
    report = bz.export.build(bz.export.export(lambda x: x * x, (bz.ones(3).double(),)), "thumbv7em", tmp_path)
    assert report.needs == ("__aeabi_dmul",)
    assert "__aeabi_dmul" in str(report) and "__aeabi_dmul" in (tmp_path / "model.h").read_text()


@pytest.mark.wide
@pytest.mark.parametrize("target", ["thumbv7em", "riscv32"])
def test_a_microcontroller_rounds_64_bit_integers_without_a_library(target, tmp_path):
    near_ties = [(1 << n) + (odd << n - 24) + off for n in range(25, 64) for odd in (0, 1, 3) for off in (-1, 0, 1)]
    unsigned = np.array([0, 1, 2**64 - 1, *near_ties], np.uint64)
    arrays = [unsigned, unsigned.view(np.int64), -unsigned.view(np.int64)]
    inputs = list(map(bz.tensor, arrays))
    result = run(bz.export.export(lambda *xs: [x.float() for x in xs], inputs), target, inputs, tmp_path)
    assert result.report.needs == ()
    np.testing.assert_array_equal(result.outputs, [array.astype(np.float32) for array in arrays])


@pytest.mark.parametrize("target", ["host", "wasm32"])
def test_names_from_a_model_stay_text(target, tmp_path):
    name = '*/ #error\n"; throw 1; `${x}` </script> \\ ??/ \u2028'
    program = bz.export.export(lambda **named: named[name] + 1, (), {name: bz.zeros(2)})
    assert run(program, target, [bz.ones(2)], tmp_path).outputs[0].tolist() == [2, 2]
    if target == "wasm32":
        require("node")
        script = "process.stdout.write((await import(process.argv[1])).inputs[0].name)"
        command = ["node", "--input-type=module", "-e", script, (tmp_path / "model.mjs").as_uri()]
        assert subprocess.check_output(command).decode() == name


@pytest.mark.parametrize(("options", "cause"), [({"target": "x86"}, "no target"), ({"name": "a-b"}, "C identifier")])
def test_bad_options_write_nothing(options, cause, tmp_path):
    program = bz.export.export(bz.neg, (bz.ones(1),))
    with pytest.raises(ValueError, match=cause):
        bz.export.build(program, directory=tmp_path / "out", **{"target": "host"} | options)
    assert not (tmp_path / "out").exists()


def test_a_missing_linker_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr("brazier._core.extras.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"ziglang.*brazier-ml\[export\]"):
        bz.export.build(bz.export.export(bz.neg, (bz.ones(1),)), "wasm32", tmp_path)
