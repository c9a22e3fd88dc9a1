"""The recorder becomes native by itself, and nothing but its speed changes."""

import gc
import inspect
import pickle
import sys
import threading
import weakref

import pytest

import brazier as bz
from brazier import nn
from brazier._core.native import MARKED, STAMPS
from brazier._native import INSTALLER
from brazier._native.installing import obstacle
from brazier._runtime.cpu import jit
from tests.jit.tools import run_python

pytestmark = pytest.mark.skipif(bool(obstacle([])), reason=str(obstacle([])))

BUSY = """
import logging, sys
import brazier as bz
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
x = bz.zeros(3)
for _ in range({steps}):
    for _ in range(100):
        x = x.view(3, 1).flatten()
        x * 2.0
    (x + 1).tolist()
"""


@pytest.mark.parametrize(
    ("setting", "steps", "is_native"), [("", 3, False), ("", 200, True), ("0", 200, False), ("1", 1, True)]
)
def test_only_a_busy_program_pays_for_the_compiler(setting, steps, is_native):
    assert ("became native" in run_python(BUSY.format(steps=steps), native=setting).stdout) == is_native


def test_source_that_has_changed_since_its_import_is_not_compiled(monkeypatch):
    assert obstacle(MARKED) is None
    monkeypatch.setitem(STAMPS, MARKED[0].__code__.co_filename, 0)
    assert "has changed" in obstacle(MARKED)


def trained(device):
    bz.manual_seed(0)
    layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU6(), nn.Flatten(2), nn.Linear(9, 8), nn.LayerNorm(8)]
    model, x = nn.Sequential(*layers).to(device), bz.randn(3, 2, 5, 5, device=device)
    optimizer = bz.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        a, b = model(x).chunk(2, -1)
        mixed = nn.functional.scaled_dot_product_attention(a, b.transpose(1, 2), bz.cat([a, b], 2)[..., 1:5])
        (mixed.sigmoid() * 2).sum().backward()
        optimizer.step()
    return [each.tolist() for each in model.state_dict().values()]


def test_both_versions_record_the_same_traces(jit_device, recorder):
    bz.synchronize()  # Ops that earlier tests left would join the first trace.
    expected, planned = trained(jit_device), bz.stats()["planned"]
    INSTALLER.switch(is_native=not recorder)
    assert trained(jit_device) == expected
    assert bz.stats()["planned"] == planned


def test_a_thread_may_run_the_trace_that_another_is_recording(jit_device, recorder):
    latest, is_done, wrong = [(0, bz.zeros(2, device=jit_device))], threading.Event(), []

    class Litter:
        """Its finalizer is interpreted, so the collector lets other threads in."""

        def __del__(self):
            sum(range(3))

    def read():
        while not is_done.is_set():
            count, x = latest[0]
            if x.tolist() != [count] * 2:
                wrong.append(count)

    start, reader = latest[0][1], threading.Thread(target=read)
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(1e-6)
    gc.set_threshold(3, 1000, 1000)
    reader.start()
    try:
        for count in range(1500):
            litter = Litter()
            litter.itself = litter
            latest[0] = count, start + float(count)
            if count % 4 == 0:
                bz.synchronize()
    finally:
        is_done.set()
        reader.join()
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
    assert not wrong


def test_a_proxy_of_a_tensor_is_an_operand(recorder):
    x = bz.ones(2)
    assert (x + weakref.proxy(x)).tolist() == [2, 2]


def test_functions_and_methods_are_pickled_by_name(recorder):
    public = [getattr(owner, name) for owner in (bz, nn.functional) for name in owner.__all__]
    functions = [each for each in public if inspect.isfunction(each)]
    for function in (*functions, *dict(inspect.getmembers(bz.Tensor, inspect.isfunction)).values()):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_signal_handlers_error_is_not_taken_for_the_compilers(monkeypatch):
    def handler(*_, **__):
        raise RuntimeError("timed out")

    with pytest.raises(bz.KernelError, match="could not be loaded"):
        jit.load_extension("not assembly")
    monkeypatch.setattr(jit, "optimised", handler)
    with pytest.raises(RuntimeError, match=r"^timed out$"):
        jit.load_extension("not assembly")


GREENLETS = """
import threading

class Shared:
    \"\"\"Like gevent's, it has other attributes for each greenlet of one thread.\"\"\"
    greenlet, kept = 0, {}

    def __getattribute__(self, name):
        if (key := (id(self), Shared.greenlet)) not in Shared.kept:
            Shared.kept[key] = {}
            type(self).__init__(self)
        own = Shared.kept[key]
        return own if name == "__dict__" else own[name] if name in own else object.__getattribute__(self, name)

    def __setattr__(self, name, value):
        self.__dict__[name] = value

import numpy
threading.local = Shared
import brazier as bz
weight = bz.ones(2, requires_grad=True)
print([(weight * 2).requires_grad for _ in range(3)][-1])
Shared.greenlet = 1
with bz.no_grad():
    print((weight * 2).requires_grad)
"""


def test_a_library_may_replace_the_class_of_thread_locals():
    assert run_python(GREENLETS, native=1).stdout.split() == ["True", "False"]


def test_nothing_is_compiled_in_the_middle_of_an_import():
    source = """
import brazier as bz
from brazier._core import native
mark = native.native
native.native = lambda function: (mark(function), (bz.ones(1) + 1).item())[0]
print(bz.nn.Linear(2, 3)(bz.ones(2)).shape)
"""
    assert "[3]" in run_python(source, native=1).stdout
