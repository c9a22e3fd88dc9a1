"""The most memory that a load takes, as the operating system counts it: mapped pages included."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import brazier as bz
from tests.store.builders import dict_of, float_tensor, torch_zip

has_peak = sys.platform == "linux" and Path("/proc/self/clear_refs").exists()
pytestmark = pytest.mark.skipif(not has_peak, reason="needs Linux's count of peak memory")

WIDTH = 512
#: The largest tensor is most of the file, and comes last.
ROWS = [1024] * 4 + [20480]

PROGRAM = """
import re, sys
from pathlib import Path
import brazier as bz
from brazier import nn, store

def resident(kind):
    return 1024 * int(re.search(kind + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

def into_module(path):
    shapes = {each.name: each.shape for each in store.Store(path).snapshots()}
    model = nn.ParameterDict({name: nn.Parameter(bz.randn(shape)) for name, shape in shapes.items()})
    store.load_module(model, path)
    return model

bz.set_default_device("cpu")
bz.synchronize()
bz.tensor([1.0]).item()
store.Store(sys.argv[1]).snapshots()  # Imports the format's libraries.
Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
before = resident("VmRSS")
listed = store.Store(sys.argv[1]).snapshots()
print(resident("VmHWM") - before)
loaded = into_module(sys.argv[1]) if sys.argv[2] == "module" else bz.load(sys.argv[1])
bz.synchronize()
print(resident("VmHWM") - before)
"""


def write_weights(path):
    arrays = {f"w{index}": np.ones((rows, WIDTH), np.float32) for index, rows in enumerate(ROWS)}
    if path.suffix == ".pt":
        tensors = {name: float_tensor(x.shape, (WIDTH, 1), length=x.size, key=name) for name, x in arrays.items()}
        path.write_bytes(torch_zip(dict_of(**tensors), **{f"data/{name}": x.tobytes() for name, x in arrays.items()}))
    else:
        kind = bz.store.BurnpackStore if path.suffix == ".bpk" else bz.store.SafetensorsStore
        kind(path).write(bz.store.TensorSnapshot(name, x.shape, bz.float32, x.view) for name, x in arrays.items())


@pytest.mark.parametrize(
    ("suffix", "way"), [(".safetensors", "load"), (".safetensors", "module"), (".pt", "load"), (".bpk", "module")]
)
def test_a_load_peaks_below_1_3_times_the_file(suffix, way, tmp_path):
    write_weights(path := tmp_path / f"model{suffix}")
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, path, way])
    listing, loading = (int(peak) / path.stat().st_size for peak in output.split())
    assert listing < 0.15
    assert 0.95 < loading < 1.3
