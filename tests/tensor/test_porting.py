"""Older spellings, rarer names and refusals that scripts written for PyTorch rely on."""

import copy
import importlib

import numpy as np
import pytest

import brazier as bz
from brazier.nn import functional as F
from brazier.optim.optimizer import Optimizer, required
from tests.tensor.snippets import as_in_pytorch

FILLS = {
    "tensor": lambda t, x, v: t.tensor([0, v], dtype=x.dtype),
    "array": lambda t, x, v: t.tensor(np.array([v]), dtype=x.dtype),
    "full": lambda t, x, v: t.full((2,), v, dtype=x.dtype),
    "scalar": lambda t, x, v: t.full((), v, dtype=x.dtype),
    "fill_": lambda t, x, v: x.fill_(v),
    "masked_fill": lambda t, x, v: x.masked_fill(x == 0, v),
    "index_fill": lambda t, x, v: x.index_fill(0, t.tensor([0]), v),
    "scatter": lambda t, x, v: x.scatter(0, t.tensor([0]), v),
    "setitem": lambda t, x, v: x.__setitem__(0, v),
    "pad": lambda t, x, v: t.nn.functional.pad(x, (1, 0), value=abs(v)),
}
EXTREMES = {
    "uint8": [255, 300, -1, -300, -1.0, 255.5],
    "int32": [2**31, -(2**31), bz.nan],
    "float16": [65504.0, 70000, -1e9, -bz.inf, bz.nan],
    "bfloat16": [3.4e38],
    "float32": [1e39],
}


@pytest.fixture(autouse=True)
def on_numpy():
    before = bz.get_default_device()
    bz.set_default_device("numpy")
    yield
    bz.set_default_device(before)


@pytest.mark.parametrize("name", FILLS)
def test_a_number_that_overflows_is_refused_where_pytorch_refuses_it(name, torch):
    def is_refused(t, dtype, value):
        try:
            FILLS[name](t, t.zeros(2, dtype=getattr(t, dtype)), value)
        except RuntimeError:
            return True
        return False

    cases = [(dtype, value) for dtype, values in EXTREMES.items() for value in values]
    assert [case for case in cases if is_refused(bz, *case)] == [case for case in cases if is_refused(torch, *case)]


def test_an_integer_bound_does_not_wrap():
    x = bz.tensor([100], dtype=bz.uint8)
    for call in (lambda: x.clamp(max=300), lambda: x.clamp_min(300), lambda: bz.where(x > 0, 300, x)):
        with pytest.raises(bz.DTypeError, match="cannot hold 300"):
            call()


def test_python_s_types_are_dtypes():
    x = bz.ones(2)
    for kind, dtype in {bool: bz.bool, int: bz.int64, float: bz.float64, complex: bz.complex128}.items():
        made = [bz.tensor([1], dtype=kind), bz.zeros(1, dtype=kind), bz.eye(1, dtype=kind), x.new_ones(1, dtype=kind)]
        assert {each.dtype for each in (*made, x.to(kind), x.to(dtype=kind), bz.as_tensor(x, kind))} == {dtype}
    floats = [bz.rand(1, dtype=float), x.sum(dtype=float), x.norm(dtype=float), bz.nn.Linear(1, 1).to(float).weight]
    integers = [bz.arange(2, dtype=int), bz.randint(2, (1,), dtype=int), bz.randperm(2, dtype=int)]
    assert ({each.dtype for each in floats}, {each.dtype for each in integers}) == ({bz.float64}, {bz.int64})
    assert bz.tensor(0.1, dtype=float).item() == 0.1
    with pytest.raises(TypeError, match="Expected a dtype"):
        x.to(str)


def test_a_factor_may_come_before_the_tensors():
    a, b = bz.tensor([6.0]), bz.tensor([2.0])
    assert bz.zeros(1).add_(-1, a).sub_(2, b).addcmul_(3, a, b).addcdiv_(4, a, b).item() == -6 - 4 + 36 + 12
    for call in (lambda: a.add(b, 2), lambda: a.add(2, b, alpha=3), lambda: a.addcmul(a, b, 2)):
        with pytest.raises(TypeError, match="too many positional"):
            call()


def test_augmented_assignment_takes_an_array():
    x = bz.ones(2)
    x += np.array([1, 2])
    x **= np.array([2, 1])
    x[:1] *= np.array([0.5])
    assert x.tolist() == [2, 3]


def test_a_tensor_of_rank_0_is_a_window_size():
    x, size = bz.ones(1, 1, 6, 6), bz.tensor(2)
    assert F.max_pool2d(x, size).shape == (1, 1, 3, 3)
    assert F.max_pool2d(x, size.add_(1)).shape == (1, 1, 2, 2)
    assert F.adaptive_avg_pool2d(x, size).shape == (1, 1, 3, 3)


def test_an_array_holds_a_layer_s_sizes():
    x, sizes = bz.ones(1, 2, 3), np.array([2, 3])
    assert bz.nn.LayerNorm(sizes)(x).equal(x * 0)
    assert bz.nn.RMSNorm(sizes, eps=0)(x).equal(x)
    assert bz.nn.ZeroPad1d(sizes)(x)[0, 0].tolist() == [0, 0, 1, 1, 1, 0, 0, 0]


def test_the_older_choice_of_reduction_takes_any_truth_value():
    x, y = bz.ones(2), bz.zeros(2)
    assert F.l1_loss(x, y, reduce=0).tolist() == [1, 1]
    assert [F.l1_loss(x, y, size_average=each).item() for each in (False, 0, np.False_, 1)] == [2, 2, 2, 1]


def test_only_inputs():
    x = bz.ones((), requires_grad=True)
    assert bz.autograd.grad(x * 3, x, only_inputs=True)[0].item() == 3
    with pytest.raises(NotImplementedError, match="only_inputs"):
        bz.autograd.grad(x * 3, x, only_inputs=False)


def test_a_deep_copy_keeps_ties():
    x = bz.zeros(2)
    first, second = copy.deepcopy([x.detach(), x.detach()])
    first.add_(1)
    assert (second.tolist(), x.tolist()) == ([1, 1], [0, 0])


def test_an_optimizer_s_saved_step_keeps_pace_with_its_moments(device):
    x = bz.ones(1, device=device, requires_grad=True)
    x.grad, optimizer = bz.ones_like(x), bz.optim.Adam([x])
    optimizer.step()
    live = optimizer.state_dict()["state"][0]
    kept = copy.deepcopy(live)
    optimizer.step()
    assert (kept["step"].item(), kept["exp_avg"].item()) == (1, pytest.approx(0.1))
    assert (live["step"].item(), live["exp_avg"].item()) == (2, pytest.approx(0.19))
    live["step"].zero_()
    assert optimizer.state[x]["step"] == 0


def test_a_required_option():
    x = bz.ones(1, requires_grad=True)
    assert Optimizer([{"params": [x], "lr": 1}], {"lr": required}).param_groups[0]["lr"] == 1
    with pytest.raises(ValueError, match="required option 'lr'"):
        Optimizer([x], {"lr": required})


def test_random_state_is_forked_and_restored():
    states = bz.cuda.get_rng_state_all()
    with bz.random.fork_rng(devices=[]):
        inside = bz.rand(2)
    bz.cuda.set_rng_state_all(states)
    with bz.random.fork_rng(enabled=False):
        assert bz.equal(bz.rand(2), inside)
    assert not bz.equal(bz.rand(2), inside)
    assert (len(states), bz.cuda.is_bf16_supported()) == (bz.cuda.device_count(), bz.cuda.is_available())


def test_import_paths_and_assert():
    for module, name in {"clip_grad": "clip_grad_norm_", "weight_norm": "weight_norm"}.items():
        assert getattr(importlib.import_module(f"brazier.nn.utils.{module}"), name) is getattr(bz.nn.utils, name)
    bz._assert(bz.ones(()), "fine")
    with pytest.raises(AssertionError, match="wrong"):
        bz._assert(False, "wrong")


test_sizes_stay_sizes = as_in_pytorch("""
    [s.numel() for s in (x.shape[1:], x.size()[:0], x.shape + (2,), (2,) + x.shape, x.shape[:1] * 2, 2 * x.shape[::2])]
    [isinstance(x.shape[1:][1:], t.Size), x.shape[1:] == (4, 5), hash(x.shape[1:]) == hash((4, 5)), x.shape[-1]]
    import numpy; [(x.shape[1:] * numpy.array([0.5, 2]) * 2).tolist(), (x.shape[1:] * numpy.int64(2)).numel()]
    x.new(x.shape[1:]).zero_()
    x.view(x.shape[:-2] + (-1,))
    import copy, pickle; [type(s) is t.Size for s in (pickle.loads(pickle.dumps(x.shape[1:])), copy.copy(x.shape[1:]))]
""")

test_keys_that_stand_for_tuples = pytest.mark.filterwarnings("ignore:Using a non-tuple")(
    as_in_pytorch("""
        x[t.Size([1, 2])]
        import collections; x[collections.namedtuple("Place", "row column")(1, slice(2))]
        x[[[0, 1], [1, 2]]]
        x[[T([0, 1]), T([1, 2])]]
        x[[np.array([0, 1]), np.array([1, 2])]]
        x[[slice(None), 0]]
        x[[0, None, ...]]
        x[[0, 2]]
        x[[[0, 1]] * 32]
        x[[slice(1), [0, 3]]] = 7; x
    """)
)

test_grad_modes = as_in_pytorch("""
    t.no_grad()(t.inference_mode(False)(lambda: w * 2))()
    y = w * 2; before = y.retains_grad; y.retain_grad(); w.retain_grad(); [before, y.retains_grad, w.retains_grad]
""")


def test_a_slice_of_a_size_is_stored_as_a_size(tmp_path):
    bz.save({"shape": bz.zeros(2, 3, 4).shape[1:]}, tmp_path / "shape.safetensors")
    assert repr(bz.load(tmp_path / "shape.safetensors")["shape"]) == "brazier.Size([3, 4])"
