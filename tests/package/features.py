"""A small use of each extra, which reaches every library that it installs. `check.py` runs one in each environment."""

import functools
import http.server
import importlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import brazier as bz
from brazier import nn

ROOT = Path(__file__).resolve().parents[2]


def python(*arguments: str | Path) -> str:
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def computes_on(device: str) -> None:
    x = bz.tensor([1.0, 2.0], device=device, requires_grad=True)
    (x * x).sum().backward()
    assert x.grad.tolist() == [2, 4]


def downloads_for(extra: str) -> None:
    """As the extra's data sets do, with a progress bar, but from a server of this process."""
    from brazier.data._download import fetch

    Path("served.txt").write_text("content")
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        path = fetch(extra, f"http://127.0.0.1:{server.server_port}/served.txt", Path(extra), "copy.txt", None)
    assert path.read_text() == "content"


def use_audio() -> None:
    sound = bz.linspace(-0.5, 0.5, 80)[None]
    bz.audio.save("sound.flac", sound, 8000)
    assert bz.allclose(bz.audio.load("sound.flac")[0], sound, atol=1e-3)
    downloads_for("audio")


def use_vision() -> None:
    bz.vision.save_image(bz.ones(3, 4, 4), "white.png")
    assert bz.vision.read_image("white.png").min().item() == 255
    assert bz.vision.connected_components(bz.tensor([[True, False, True]])).tolist() == [[1, 0, 2]]
    downloads_for("vision")


def use_data() -> None:
    Path("table.csv").write_text("name;day;size\nRenée;3 May 2020;1\nZoë;4 May 2020;2\n", "cp1252")
    assert [row["size"] for row in bz.data.InMemoryDataset.from_csv("table.csv")] == [1, 2]
    Path("rows.jsonl").write_text('{"size": 3}\n')
    os.environ["HF_HUB_OFFLINE"] = "1"
    assert bz.data.HuggingFaceDataset("json", data_files="rows.jsonl", cache_dir="hub")[0]["size"] == 3
    assert bz.data.DataFrameDataset(importlib.import_module("polars").DataFrame({"size": [4]}))[0]["size"] == 4
    downloads_for("data")


def use_train() -> None:
    metrics, model = bz.train.metrics, nn.Linear(2, 1)
    bz.train.TuiRenderer()
    importlib.import_module("brazier.train._dashboard")
    metrics.WordErrorRate()
    optimizer = bz.optim.SGD(model.parameters(), lr=0.1)
    learner = bz.train.Learner(model, optimizer, nn.functional.mse_loss, metrics=[metrics.CpuMemory()])
    learner.fit([(bz.ones(4, 2), bz.ones(4, 1))], epochs=1, loggers=[bz.train.TensorBoardLogger("board")])
    assert any(Path("board").rglob("events.*"))


def use_rl() -> None:
    environment = bz.rl.GymnasiumEnvironment("CartPole-v1")
    environment.reset(seed=0)
    assert environment.step(0).reward == 1


def use_onnx() -> None:
    model, x = nn.Linear(2, 3), bz.ones(1, 2)
    bz.onnx.export(model, (x,), "model.onnx")
    assert bz.allclose(bz.onnx.load("model.onnx")(x), model(x), atol=1e-6)


def use_export() -> None:
    program = bz.export.export(nn.Linear(2, 3), (bz.ones(1, 2),))
    for target in bz.export.TARGETS:
        assert all(path.stat().st_size for path in bz.export.build(program, target, target).files)
    use_onnx()


def use_remote() -> None:
    os.environ["BRAZIER_TOKEN"] = "a token for this check"
    command = [sys.executable, "-m", "brazier", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            computes_on(re.search(r"ws://\S+", server.stdout.readline())[0])
        finally:
            server.terminate()


def use_distributed() -> None:
    Path("rank.py").write_text(
        "import brazier as bz\n"
        "bz.distributed.init_process_group()\n"
        "bz.distributed.all_reduce(x := bz.ones(1))\n"
        "print(x.item())\n"
    )
    assert python("-m", "brazier", "run", "-n", "2", "rank.py").count("2.0") == 2


def use_cuda() -> None:
    """The compiler needs no GPU."""
    from brazier._codegen.cpp import header
    from brazier._runtime.cuda.compiler import compile_all

    unique = os.urandom(8).hex()  # Or the disk cache would answer.
    (code,) = compile_all([header("cpp.h") + header("cuda.cuh") + f"\n__global__ void kernel_{unique}() {{}}"], 90)
    assert unique.encode() in code
    for device in bz.devices("cuda"):
        computes_on(str(device))


def use_nccl() -> None:
    from brazier._distributed.nccl import _library

    assert _library().ncclGetErrorString(0) == b"no error"
    use_cuda()
    use_distributed()


def use_wgpu() -> None:
    """Without an adapter, only the library's loading is checked."""
    if bz.devices("wgpu"):
        computes_on("wgpu")
    else:
        importlib.import_module("wgpu.backends.wgpu_native")


def use_torch() -> None:
    computes_on("torch")
    assert bz.from_torch(bz.to_torch(bz.ones(1))).item() == 1


def use_candle() -> None:
    computes_on("candle")


def use_examples() -> None:
    """Each is imported, and those that read data from a library are run."""
    sys.path.append(str(ROOT / "examples"))
    for path in (ROOT / "examples").glob("*.py"):
        if path.stem not in ("ship_digits", "custom_wgsl"):  # Each needs a further extra, as their README says.
            importlib.import_module(path.stem)
    for name in ("mnist", "csv_regression"):
        assert "Loss" in python(ROOT / "examples" / f"{name}.py", "--epochs", "1")


def use_all() -> None:
    for extra in ("audio", "data", "distributed", "export", "remote", "rl", "train", "vision", "wgpu"):
        USES[extra]()


def use_test() -> None:
    assert "tests collected" in python(
        "-m", "pytest", "--collect-only", "--quiet", "-p", "no:cacheprovider", ROOT / "tests"
    )


def use_dev() -> None:
    for command in ("ruff", "mypy", "lint-imports"):
        subprocess.run([command, "--help"], check=True)
    use_test()


def use_docs() -> None:
    python(
        "-m", "mkdocs", "build", "--strict", "--config-file", ROOT / "mkdocs.yml", "--site-dir", Path("site").absolute()
    )
    assert Path("site", "index.html").exists()


def use_bench() -> None:
    for name in ("matplotlib", "onnxruntime", "torch"):
        importlib.import_module(name)
    python(ROOT / "benchmarks" / "compare.py", "--help")


def use_without_extras() -> None:
    """Each feature's error names its extra."""
    devices = {"cuda": "cuda", "wgpu": "wgpu", "torch": "torch", "candle": "candle", "remote": "ws://127.0.0.1:1"}
    uses = {extra: USES[extra] for extra in ("audio", "data", "export", "onnx", "rl", "train", "vision")}
    uses |= {extra: functools.partial(computes_on, device) for extra, device in devices.items()}
    uses["distributed"] = bz.distributed.init_process_group
    for extra, use in uses.items():
        try:
            use()
        except (ImportError, bz.DeviceError) as error:
            assert f"brazier-ml[{extra}]" in str(error), f"{extra}: {error}"
        else:
            raise AssertionError(f"{extra} works without its libraries")


USES: dict[str, Callable[[], None]] = {
    name.removeprefix("use_"): use for name, use in globals().items() if name.startswith("use_")
}

if __name__ == "__main__":
    if sys.argv[1] not in USES:
        sys.exit(f"Add `use_{sys.argv[1]}` to {__file__}.")
    USES[sys.argv[1]]()
