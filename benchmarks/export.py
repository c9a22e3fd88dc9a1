"""Exported models on one thread: `host` beside the JIT, and `wasm32` beside onnxruntime-web in Node.

The contenders take turns, and each figure is the median run of the best round. All outputs are checked against
Python's. Needs the `export` and `examples` extras, a C compiler, and `npm install onnxruntime-web` in --modules.
"""

import argparse
import ctypes
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import median_seconds

import brazier as bz
from brazier import nn
from brazier._cli.char_gpt import CharGPT, Config

sys.path.append(str(Path(__file__).parents[1] / "examples"))
ROUNDS, SECONDS = 5, 0.5


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.main = nn.Sequential(*normed(inputs, outputs, 3, stride), nn.ReLU(), *normed(outputs, outputs, 3, 1))
        self.skip = nn.Sequential(*normed(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.main(x) + self.skip(x)).relu()


def normed(inputs, outputs, kernel, stride):
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = [Residual(widths[n], widths[n + 1], widths[n + 1] // widths[n]) for n in range(8)]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    stem = *normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*stem, *blocks, *head), bz.randn(1, 3, 224, 224)


def mnist():
    from mnist import network

    return network(), bz.rand(1, 1, 28, 28)


def transformer():
    return CharGPT(Config(96)), bz.randint(96, (1, 64))


def on_host(model, program, x, expected, folder):
    report = bz.export.build(program, "host", folder)
    subprocess.run(["cc", "-shared", folder / "model.o", "-o", folder / "model.so"], check=True)
    arrays = x.numpy(), np.empty_like(expected), np.empty(report.arena_bytes + 64, np.uint8)
    addresses = [each.ctypes.data for each in arrays]
    arguments = list(map(ctypes.c_void_p, [*addresses[:2], addresses[2] + -addresses[2] % 64]))
    function = ctypes.CDLL(folder / "model.so").model_run
    rounds = [
        (median_seconds(lambda: function(*arguments), SECONDS), median_seconds(lambda: model(x).numpy(), SECONDS))
        for _ in range(ROUNDS)
    ]
    np.testing.assert_allclose(arrays[1], expected, 1e-4, 1e-4)
    return map(min, zip(*rounds, strict=True))


def in_node(program, x, expected, folder, modules):
    bz.export.build(program, "wasm32", folder)
    bz.onnx.export(program, f=folder / "model.onnx")
    x.numpy().tofile(folder / "input")
    command = ["node", Path(__file__).with_suffix(".mjs"), folder, modules, str(ROUNDS), str(SECONDS)]
    results = json.loads(subprocess.check_output(command))
    for result in results:
        np.testing.assert_allclose(result["output"], expected.ravel(), 1e-4, 1e-4)
    return [result["seconds"] for result in results]


@bz.no_grad()
def main():
    makers = {make.__name__: make for make in (mnist, resnet18, transformer)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(makers), help=", ".join(makers))
    parser.add_argument("--modules", type=Path, help="the folder with node_modules. Without it, only `host` runs")
    options = parser.parse_args()
    bz.set_num_threads(1)
    for name in options.models:
        model, x = makers[name]()
        program, expected = bz.export.export(model.eval(), (x,)), model(x).numpy()
        with tempfile.TemporaryDirectory() as folder:
            pairs = {("host", "JIT"): on_host(model, program, x, expected, Path(folder))}
            if options.modules:
                pairs["wasm32", "onnxruntime-web"] = in_node(
                    program, x, expected, Path(folder), options.modules.resolve()
                )
        for (ours, peer), (mine, theirs) in pairs.items():
            print(f"{name:12}{ours:7}{mine * 1e3:9.3f} ms  {peer:16}{theirs * 1e3:9.3f} ms  {theirs / mine:5.2f}x")


if __name__ == "__main__":
    main()
