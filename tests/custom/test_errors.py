"""Mistakes in a kernel are refused at the author's line, and mistakes in a launch at the launch."""

import math
import re

import pytest

import brazier as bz
from brazier import lang
from brazier.lang import Array
from tests.custom import kernels


def with_continue(x: Array):
    for _ in range(3):
        continue


def with_try(x: Array):
    try:
        x[0] = 1
    finally:
        pass


def without_annotation(x: Array, n):
    pass


def without_array(n: int):
    pass


def with_bad_limits(x: Array[1, 2]):
    pass


def with_varargs(*xs: Array):
    pass


def at_line(message, line):
    return f'(?s){message}.*File ".*test_errors.py", line \\d+\n +{re.escape(line)}'


@pytest.mark.parametrize(
    ("function", "message", "line"),
    [
        (with_continue, "no `continue`", "continue"),
        (with_try, "no `try`", "try:"),
        (without_annotation, "Annotate `n`", "def without_annotation"),
        (without_array, "needs an array", "def without_array"),
        (with_bad_limits, "takes a dtype and a number", "def with_bad_limits"),
        (with_varargs, "fixed number", "def with_varargs"),
    ],
)
def test_refused_when_defined(function, message, line):
    with pytest.raises(bz.KernelError, match=at_line(message, line)):
        bz.kernel(function)


def python_math(x: Array):
    x[0] = math.exp(x[0])


def unknown_name(x: Array):
    x[0] = missing  # noqa: F821


def too_many_indices(x: Array):
    x[0, 0] = 1


def sliced(x: Array):
    x[:2] = 1


def run_time_size(x: Array):
    lang.shared(x.shape[0])


def too_much_shared(x: Array):
    lang.shared((200, 200))


def partial_warp(x: Array):
    x[0] = lang.warp_sum(x[0])


def narrow_atomic(x: Array):
    lang.atomic_add(lang.shared(1, bz.float16), 0, 1)


def iterated(x: Array):
    x[0] = sum(x)


@pytest.mark.parametrize(
    ("function", "message", "line"),
    [
        (python_math, "TypeError", "x[0] = math.exp(x[0])"),
        (unknown_name, "NameError", "x[0] = missing"),
        (too_many_indices, "array `x` takes 1 indices, not 2", "x[0, 0] = 1"),
        (sliced, "must be an integer, not slice", "x[:2] = 1"),
        (run_time_size, "known at compile time", "lang.shared(x.shape[0])"),
        (too_much_shared, "160000 bytes", "lang.shared((200, 200))"),
        (partial_warp, "multiple of 32 threads", "x[0] = lang.warp_sum"),
        (narrow_atomic, "32 or 64 bits", "lang.atomic_add"),
        (iterated, "cannot be iterated", "x[0] = sum(x)"),
    ],
)
def test_refused_when_launched(jit_device, function, message, line):
    x = bz.ones(4, device=jit_device)
    with pytest.raises(bz.KernelError, match=at_line(message, line)):
        bz.kernel(function)[1, 4](x)
    assert x.tolist() == [1] * 4


def test_a_value_cannot_leave_its_loop_in_a_list(jit_device):
    @bz.kernel
    def leak(x: Array):
        found = []
        for i in range(x.shape[0]):
            found.append(x[i])
        x[0] = found[0]

    with pytest.raises(bz.KernelError, match="leak: a value is used outside"):
        leak[1, 1](bz.ones(2, device=jit_device))


def test_a_kernel_returns_nothing(jit_device):
    @bz.kernel
    def first(x: Array):
        return x[0]

    with pytest.raises(bz.KernelError, match="first: a kernel returns nothing"):
        first[1, 1](bz.ones(2, device=jit_device))


@pytest.mark.parametrize(
    ("launch", "error", "message"),
    [
        (lambda x: kernels.axpy(x, x, 1), TypeError, r"axpy\[blocks, threads\]"),
        (lambda x: kernels.axpy[1](x, x, 1), TypeError, r"axpy\[blocks, threads\]"),
        (lambda x: kernels.axpy[1.5, 4](x, x, 1), TypeError, "the blocks must be an integer"),
        (lambda x: kernels.axpy[-1, 4](x, x, 1), ValueError, "the blocks must be"),
        (lambda x: kernels.axpy[1, (64, 32)](x, x, 1), ValueError, "the threads must be .* 1024"),
        (lambda x: kernels.axpy[1, 4](x, x), TypeError, "axpy: missing .* 'alpha'"),
        (lambda x: kernels.axpy[1, 4](x, [1.0], 1), TypeError, "`x` must be a tensor"),
        (lambda x: kernels.axpy[1, 4](x, x, x), TypeError, "`alpha` must be a Python number"),
        (lambda x: kernels.axpy[1, 4](x, x[None], 1), bz.ShapeError, r"`x` must have 1 dimensions, but is \(1, 4\)"),
        (lambda x: kernels.axpy[1, 4](x[:1].expand(4), x, 1), RuntimeError, "`y`, several of whose elements"),
        (lambda x: kernels.axpy[1, 4](x, x.to("numpy"), 1), bz.DeviceError, "axpy: the operands are"),
        (lambda x: kernels.axpy[1, 4](*[x.to("numpy")] * 2, 1), bz.DeviceError, "numpy device has no compiler"),
        (lambda x: kernels.warps_apart[1, 32](x, x), bz.DTypeError, "`out` must be brazier.int64"),
        (lambda x: kernels.apply[1, 4](x, x, [1]), TypeError, "`function` is compiled in"),
        (lambda x: kernels.reverse_blocks[1, 4](x, 1.5), TypeError, "`count` must be a Python number"),
        (lambda x: kernels.numbers[1, 1](x.double(), 0, 0, True, 0, 256), OverflowError, "`e` is 256"),
    ],
)
def test_bad_launches(jit_device, launch, error, message):
    with pytest.raises(error, match=message):
        launch(bz.ones(4, device=jit_device))


def test_a_configuration_sets_only_constants():
    with pytest.raises(bz.KernelError, match="sets `x`, which is no"):
        bz.kernel(configs=[lang.Config(32, x=1)])(sliced)


def test_the_language_works_only_in_a_kernel():
    with pytest.raises(bz.KernelError, match="only inside a kernel"):
        lang.thread_index()
