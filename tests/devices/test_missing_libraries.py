"""Processes in which a device's library cannot be imported."""

from tests.jit.tools import run_python


def without(modules, source, **settings):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"
    return run_python(blocked + source, **settings).stdout.splitlines()


ON_NUMPY = """
import io
import numpy as np
import brazier as bz
from brazier import nn

bz.manual_seed(0)
bz.set_num_threads(1)
points = bz.from_dlpack(np.random.default_rng(0).standard_normal((32, 4), np.float32))
loader = bz.data.DataLoader(bz.data.TensorDataset(points, points.argmax(1)), batch_size=16, shuffle=True)
model = nn.Sequential(nn.Linear(4, 16), nn.GELU(), nn.Linear(16, 4)).cpu()
optimizer = bz.optim.Adam(model.parameters(), lr=0.05)
for epoch in range(20):
    for x, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
file = io.BytesIO()
bz.save(model.state_dict(), file)
file.seek(0)
model.load_state_dict(bz.load(file, map_location=lambda x, saved_on: x))
print((model(points).argmax(1) == points.argmax(1)).all().cpu())
print(points.device, bz.devices("cpu"), bz.get_num_threads())
try:
    points.to("cpu")
except bz.DeviceError as error:
    print(error)
"""

ON_EACH = """
import brazier as bz

x = bz.ones(1, device="numpy")
print(repr(x))
for call in (lambda: bz.ones(1), x.cpu, lambda: x.to("torch"), lambda: x.to("candle")):
    try:
        call()
    except bz.DeviceError as error:
        print(error)
"""


def test_numpy_trains_without_llvmlite():
    fitted, devices, refusal = without(["llvmlite"], ON_NUMPY, device="numpy")
    assert (fitted, devices) == ("tensor(True)", "numpy [] 1")
    assert 'pip install "llvmlite"' in refusal


def test_no_device_stands_in_for_a_missing_one():
    printed, default, cpu, torch, candle = without(["llvmlite", "torch", "candle"], ON_EACH, device="cpu")
    assert printed == "tensor([1.], device='numpy')"
    assert default == cpu
    assert cpu.endswith('Run `pip install "llvmlite"`, or set BRAZIER_DEVICE=numpy.')
    assert "brazier-ml[torch]" in torch
    assert "brazier-ml[candle]" in candle
