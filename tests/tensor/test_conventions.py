"""What cuts across the functions: common keywords, in-place forms, old constructors, settings and errors."""

import copy
import inspect
import os
import subprocess
import sys

import numpy as np
import pytest

import brazier as bz
from brazier._tensor.in_place_methods import InPlaceMethods
from tests.tensor.snippets import assert_same, run
from tests.tensor.tables import like_pytorch

test_keywords = like_pytorch("""
    x.sum(axis=1, keepdims=True), x.mean(axis=(0, 1)), x.max(axis=0), x.argmax(axis=1), x.softmax(axis=1)
    m.max(other=v)
    t.cat([m, m], axis=1), t.stack([m, m], axis=1), m.unsqueeze(axis=0), m[:1].squeeze(axis=0), m.chunk(2, axis=1)
    *y = t.empty(0); t.add(m, v, out=y) is y, y, t.exp(v, out=x[0, 0, 1:]), x, t.matmul(m, v, out=t.empty(3))
    y = t.empty(4), t.empty(4).long(); t.max(m, 0, out=y).indices is y[1], y, t.sum(m, 0, out=v)
    t.ones(2, out=i[0, :2])
    [f(m, v, out=t.empty(0)) for f in (t.sub, t.mul, t.div, t.pow)], t.where(m > 0, m, v, out=t.empty(0))
""")

test_making = like_pytorch("""
    t.logspace(0, 2, 5), t.logspace(1, 3, 3, 2, dtype=t.float64), t.scalar_tensor(3), t.arange(3.1, dtype=t.long)
    t.frombuffer(bytearray(range(12)), dtype=t.int16, count=3, offset=2), t.asarray([1, 2]), t.asarray(v) is v
    t.asarray(v, copy=True).zero_(), v, t.asarray(m, dtype=t.float64, requires_grad=True)
    t.LongTensor([1, 2]), t.FloatTensor(2, 3).shape, t.BoolTensor([1, 0]), t.IntTensor(m.shape).shape, t.DoubleTensor()
    [c([1]) for c in (t.ByteTensor, t.CharTensor, t.ShortTensor, t.HalfTensor, t.BFloat16Tensor)]
    i.new([7]), m.new(2).shape
    isinstance(i, t.LongTensor), isinstance(m, t.LongTensor), isinstance(None, t.FloatTensor | None)
    m.type(t.int32), m.type(t.LongTensor), i.type(m.type()), m.type("torch.HalfTensor"), m.type().split(".")[1]
    t.numel(m), t.is_floating_point(i), t.is_nonzero(v[:1]), m.nbytes, m.itemsize, m.ndimension(), m.nelement()
    m.is_signed(), m.is_sparse, m.is_meta, t.can_cast(t.float32, t.int64), t.finfo(t.half).resolution
    t.promote_types(t.uint8, t.int8) is t.int16, t.promote_types(t.half, t.bfloat16) is t.float32
    t.result_type(i, 1.0) is t.float32, t.result_type(m, T(1j)) is t.cfloat, t.result_type(m.double(), 1j) is t.cdouble
""")

test_shapes_in_place = like_pytorch("""
    y = m[:]; m.unsqueeze_(0) is m, m.transpose_(0, 2).squeeze_().t_()[0].zero_(), m, y
    y = r * 2; y.t_().unsqueeze_(0)[0, 1].mul_(3); both(y, r)
""")

_NOT_OF_ONE_FUNCTION = {"copy", "fill", "zero", "fill_diagonal", "squeeze", "unsqueeze", "transpose", "t", "bernoulli"}
_MATRIX, _INDEX = "m[:, :3] + 1.1", "T([2, 0, 1])"
_ARGUMENTS = {
    **dict.fromkeys(("scatter", "scatter_add"), f"0, {_INDEX}[None], y"),
    **dict.fromkeys(("index_add", "index_copy"), f"0, {_INDEX}, y"),
    **dict.fromkeys(("addcmul", "addcdiv", "lerp", "addmm"), "y, y"),
    **dict.fromkeys(("clamp", "clip", "cumsum", "cumprod", "mvlgamma"), "1"),
    "scatter_reduce": f"0, {_INDEX}[None], y, 'prod'",
    "index_reduce": f"0, {_INDEX}, y, 'amax'",
    "index_put": f"({_INDEX},), y",
    "index_fill": "0, T([1]), 5",
    "put": f"{_INDEX}, y[0]",
    "masked_fill": "y > 1, 5",
    "masked_scatter": "y > 1, y",
    "renorm": "2, 0, 1",
    "addmv": "y, y[0]",
    "addr": "y[0], y[1]",
    "addbmm": "y[None], y[None]",
    "baddbmm": "y[None], y[None]",
}


@pytest.mark.parametrize(
    "name", [n[:-1] for n in vars(InPlaceMethods) if hasattr(bz.Tensor, n[:-1]) and n[:-1] not in _NOT_OF_ONE_FUNCTION]
)
def test_an_in_place_method_writes_the_result_of_its_function(name, monkeypatch):
    monkeypatch.setattr(bz, "tensor", lambda *args, make=bz.tensor, **options: make(*args, **options, device="numpy"))
    parameters = inspect.signature(getattr(bz.Tensor, name)).parameters.values()
    arguments = _ARGUMENTS.get(name, "y" * (sum(p.default is p.empty for p in parameters) - 1))
    start = "(m[:, :3] * 4 + 5).long()" if name.startswith(("bitwise", "gcd", "lcm")) else _MATRIX
    part = {"addmv": "[0]", "baddbmm": "[None]"}.get(name, "")
    code = f"y = {start}; a = y.clone(){part}; b = a.{name}({arguments}); a.{name}_({arguments}) is a, a, b.to(a)"
    is_same, written, expected = run(bz, code)
    assert is_same
    assert_same(written, expected, name)


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("t.einsum('ij,jk', m, m)", bz.ShapeError, r"einsum.*\(3, 4\).*sizes of j"),
        ("t.einsum('ij->k', m)", bz.ShapeError, "letter of the result"),
        ("t.einsum('i', m)", bz.ShapeError, "one letter for each"),
        ("m.topk(5)", bz.ShapeError, "topk"),
        ("m.unfold(0, 4, 1)", bz.ShapeError, "unfold"),
        ("m.diagonal(0, 1, -1)", bz.ShapeError, "diagonal"),
        ("m.movedim((0, 1), (1, 1))", bz.ShapeError, "movedim"),
        ("m.masked_scatter(m > 0, v).sum().item()", IndexError, "masked_scatter"),
        ("v.scatter_reduce(0, T([4]), v, 'amax').sum().item()", IndexError, "scatter_reduce"),
        ("v.scatter_reduce(0, T([0]), v, 'max')", ValueError, "amax"),
        ("v.repeat_interleave(T([1, -1, 1, 1]))", ValueError, "negative"),
        ("T([-1]).bincount()", ValueError, "negative"),
        ("t.add(w, w, out=t.empty(6))", RuntimeError, "out="),
        ("t.exp(v, out=t.empty(4).long())", bz.DTypeError, "cannot hold"),
        ("m.sum(dim=0, axis=1)", TypeError, "only one"),
        ("w.unsqueeze_(0)", RuntimeError, "leaf"),
        ("m.to(99)", bz.DeviceError, "GPU|cuda"),
        ("t.set_default_dtype(t.int32)", bz.DTypeError, "floating-point"),
        ("t.frombuffer(b'abc', dtype=t.int16)", bz.ShapeError, "frombuffer"),
    ],
)
def test_errors(code, error, words, default_device):
    with pytest.raises(error, match=words):
        run(bz, code)


def test_the_default_dtype(default_device):
    before = bz.arange(3) / 3
    bz.set_default_dtype(bz.float64)
    try:
        whole = bz.arange(3)
        made = [whole / 3, whole * 0.1, whole.exp(), bz.tensor(0.1), bz.rand(2), bz.Tensor([1]), whole.atan()]
        assert {x.dtype for x in made} == {bz.get_default_dtype()} == {bz.float64}
        assert made[0].tolist() == [0, 1 / 3, 2 / 3]
    finally:
        bz.set_default_dtype(bz.float32)
    assert before.dtype is (bz.arange(3) / 3).dtype is bz.float32
    assert made[1].tolist() == [0, 0.1, 0.2]


def test_fetch_gives_the_values_at_the_call(default_device):
    x = bz.arange(3.0, requires_grad=True) * 2
    now, later = bz.fetch(x, x[1:].long()), bz.fetch_async(x, x[1:].long())
    x.zero_()
    for arrays in (now, later.result(30)):
        assert [array.tolist() for array in arrays] == [[0, 2, 4], [2, 4]]


def test_flush_and_empty_cache_keep_what_is_held(jit_device):
    x = bz.ones(1000, device=jit_device) * 3
    launched = bz.stats()["launched"]
    bz.flush()
    assert bz.stats()["launched"] > launched
    bz.empty_cache()
    assert x[0].item() == 3


def test_hints_change_nothing():
    x = bz.ones(1)
    assert bz.compile(abs, mode="default") is bz.compile(dynamic=True)(abs) is abs
    assert x.pin_memory() is x
    assert x.to(memory_format=bz.channels_last) is x and x.clone(memory_format=bz.preserve_format).equal(x)
    assert x.device.supports_dtype(bz.bfloat16)
    assert x.cpu().is_cpu
    assert x.cpu().get_device() == -1


def test_the_thread_count_is_set_before_the_first_tensor():
    code = "import brazier as b; b.set_num_threads(3); b.ones(1); print(b.get_num_threads()); b.set_num_threads(2)"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | {"BRAZIER_DEVICE": "cpu"}
    )
    assert done.stdout == "3\n"
    assert "before making any tensor" in done.stderr


def test_print_options():
    x = bz.arange(10) / 3
    try:
        bz.set_printoptions(precision=1, threshold=5, edgeitems=1)
        assert repr(x) == "tensor([0., ..., 3.])"
        bz.set_printoptions(sci_mode=True)
        assert repr(x[1]) == "tensor(3.3e-01)"
    finally:
        bz.set_printoptions(profile="default")
    assert repr(x[1]) == "tensor(0.3333)"


def test_every_listed_name_exists():
    assert all(hasattr(bz, name) for name in bz.__all__)
    assert bz.eye(2).det().item() == 1  # A method from a higher layer.


def test_importing_loads_no_heavy_part():
    heavy = ["llvmlite", "ml_dtypes", "torch", *[f"brazier.{name}" for name in bz._LAZY]]
    code = "import sys, brazier as b; print(*sys.modules); b.distributions.Normal, b.profiler.profile, b.amp.GradScaler"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(heavy) & set(loaded)


def test_a_router_numbers_devices_between_which_gradients_pass():
    router = bz.Router(["numpy", bz.device("cpu")])
    x = bz.tensor([1.0, 2.0], device=router[0], requires_grad=True)
    y = (x * x).to(router[1]).sum()
    y.backward()
    assert (y.device, y.item(), x.grad.device, x.grad.tolist()) == (router[1], 5, router[0], [2, 4])
    assert repr(copy.deepcopy(router)) == "Router(['numpy', 'cpu'])"
    for devices, words in [("cpu", "list of devices"), ([], "empty"), (["cpu", "tpu"], 'no device called "tpu"')]:
        with pytest.raises(bz.DeviceError, match=words):
            bz.Router(devices)


def test_assert_close():
    x, close = bz.tensor([1.0, float("nan")]), bz.testing.assert_close
    close({"a": [x + 1e-6, 2, np.ones(2), None]}, {"a": [x, 2.0, np.ones(2), None]}, equal_nan=True)
    close(x[:1].bfloat16(), x[:1] + 0.01, check_dtype=False)
    close(x[0], x[0] + 1, rtol=0, atol=1)
    for pair, words in [
        ((x, x), r"1 of 2 elements.*at \(1,\)"),
        (([x[0]], [x[0] + 1e-3]), r"Item \[0\]"),
        ((x, x.double()), "dtype"),
        ((x, x[:1]), "shape"),
        ((bz.tensor(2**60), bz.tensor(2**60 + 1)), "1 of 1"),
        (({"a": 1}, {"b": 1}), "keys"),
    ]:
        with pytest.raises(AssertionError, match=words):
            close(*pair)
    with pytest.raises(AssertionError, match=r"^mine$"):
        close(1, 2, msg="mine")
    with pytest.raises(TypeError, match="cannot compare"):
        close(x, 1.0)
