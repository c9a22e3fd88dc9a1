"""Ten times the ops, or the data, is about ten times the work. Work is counted, as a clock would be noisy."""

import sys

import pytest

import brazier as bz
from brazier._backends.cpu import CpuBackend
from brazier.nn import functional as F
from tests.jit.tools import normal
from tests.soak.tools import lines_run_by


def repeated(step, x, count):
    for _ in range(count):
        x = step(x)
    return x


def trained(step):
    def program(x, count):
        repeated(step, x.requires_grad_(), count).sum().backward()
        return x.grad

    return program


def written(x, count):
    rows = bz.zeros(count, 8, device=x.device)
    for n in range(count):
        rows[n] = x[n % 8] * 2
    return rows


def recurrent(x, count):
    state, weight = x[0], x.clone().requires_grad_()
    for row in normal(x.device, count, 8).unbind():
        state = (state @ weight + row).tanh()
    state.sum().backward()
    return weight.grad


def optimised(x, count):
    parameters = [(x + n).requires_grad_() for n in range(count)]
    for parameter in parameters:
        parameter.grad = x
    bz.nn.utils.clip_grad_norm_(parameters, 1.0)
    bz.optim.AdamW(parameters).step()
    return parameters


PROGRAMS = {
    "a chain": lambda x, count: repeated(lambda y: y * y + x, x, count),
    "a chain that is held": lambda x, count: [x := x * 2 for _ in range(count)],
    "views": lambda x, count: repeated(lambda y: y.T.flip(0) + x, x, count),
    "views of a view": lambda x, count: repeated(lambda y: y.T[None][0], x, count) * 2,
    "reductions": lambda x, count: repeated(lambda y: y - y.mean(0) - y.amax(1), x, count),
    "products": lambda x, count: repeated(lambda y: (y @ x).relu(), x, count),
    "lookups": lambda x, count: repeated(lambda y: y[y.argmax(0)], x, count),
    "attention": lambda x, count: repeated(lambda y: F.scaled_dot_product_attention(y, y, y), x[None], count),
    "independent results": lambda x, count: [(x * n).sum(0) for n in range(count)],
    "independent inputs": lambda x, count: [normal(x.device, 8, seed=n) * 2 for n in range(count)],
    "a sum of many": lambda x, count: sum((x * n).sum() for n in range(count)),
    "a stack": lambda x, count: bz.stack([x * n for n in range(count)]),
    "a growing cat": lambda x, count: repeated(lambda y: bz.cat([y, y[-1:] * 2]), x, count),
    "writes": written,
    "a chain's gradient": trained(lambda y: y * y),
    "layers' gradient": trained(lambda y: y + F.layer_norm(y @ y, (8,))),
    "recurrence": recurrent,
    "an optimizer": optimised,
}


@pytest.fixture
def work(monkeypatch, interpreted):
    """Counts the lines that record, plan and run a program. Compiling is left out, as a cache decides what it costs."""
    compile = CpuBackend.compile

    def uncounted(*arguments):
        counter = sys.gettrace()
        sys.settrace(None)
        try:
            return compile(*arguments)
        finally:
            sys.settrace(counter)

    def measure(program):
        bz.synchronize()
        bz.empty(0, device="cpu").device._backend.forget_plans()
        return lines_run_by(lambda: (program(), bz.synchronize()))

    monkeypatch.setattr(CpuBackend, "compile", uncounted)
    return measure


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.wide if name == "attention" else pytest.mark.soak) for name in PROGRAMS],
)
def test_ten_times_the_ops(name, work):
    few = work(lambda: PROGRAMS[name](normal("cpu", 8, 8), 60))
    assert work(lambda: PROGRAMS[name](normal("cpu", 8, 8), 600)) < 14 * few


@pytest.mark.soak
@pytest.mark.parametrize("name", ["a chain", "reductions", "lookups", "a stack", "a chain's gradient"])
def test_ten_times_the_data_is_no_more_work_for_python(name, work):
    """What the kernels take is a matter of time, which benchmarks/scaling.py measures."""
    small, large = (normal("cpu", size, size) / 4 for size in (316, 1000))
    PROGRAMS[name](normal("cpu", 8, 8), 10)
    assert work(lambda: PROGRAMS[name](large, 10)) < 1.5 * work(lambda: PROGRAMS[name](small, 10))
