import pytest
from click.testing import CliRunner

import brazier as bz
from brazier._cli import main

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")


@pytest.fixture
def export(tmp_path):
    model = bz.onnx.export(bz.nn.Linear(64, 64), (bz.ones(1, 64),), tmp_path / "m.onnx", input_names=["x"])
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "m.onnx")
    return lambda *options: CliRunner().invoke(
        main, ["export", f"{tmp_path}/m.onnx", "-o", f"{tmp_path}/out", *options]
    )


def test_it_writes_the_files_and_prints_flash_and_ram(export, tmp_path):
    pytest.importorskip("elftools", reason="needs the export extra")
    result = export("--target", "riscv32", "--shape", "x=1x64", "--quantize", "int8", "--name", "net")
    assert result.exit_code == 0, result.output
    assert "weights 4,608" in result.output and "Flash: " in result.output and "RAM: " in result.output
    assert "int net_run(const float *input0, float *output0, void *arena);" in (tmp_path / "out/net.h").read_text()


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((), '--shape "x=..."'),
        (("--shape", "y=1"), "no input 'y'"),
        (("--shape", "x=1,5"), "float[batch, 64]"),
        (("--shape", "x"), "write it like"),
    ],
)
def test_free_or_wrong_sizes_are_explained(export, shape, cause):
    result = export("--target", "host", *shape)
    assert result.exit_code != 0 and cause in result.output


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("NonZero(x)", "Error: In the ONNX node 'culprit' (NonZero). It reads a tensor that depends on"),
        ("RandomUniformLike(x)", "Error: In the ONNX node 'culprit' (RandomUniformLike). It draws random numbers"),
        ("Gather(table, at)", "index 5 is out of range"),
    ],
)
def test_a_node_that_cannot_be_compiled_is_explained(node, cause, tmp_path):
    graph = f"g(float[] x) => (float[] y) <float[1] table = {{0}}, int64 at = {{5}}> {{ y = {node} }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> {graph}')
    model.graph.node[0].name = "culprit"
    onnx.save(model, tmp_path / "m.onnx")
    options = ["--target", "host", "-o", f"{tmp_path}/out", "--shape", "x=[]"]
    result = CliRunner().invoke(main, ["export", f"{tmp_path}/m.onnx", *options])
    assert result.exit_code == 1 and cause in result.output
