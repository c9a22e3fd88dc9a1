"""What is saved comes back."""

import io
import math
import tracemalloc
from collections import Counter, OrderedDict

import numpy as np
import pytest
import safetensors.numpy

import brazier as bz
from brazier._core.dtypes import BY_NAME
from brazier._store.errors import MAX_DEPTH
from brazier.optim import lr_scheduler


def saved(obj):
    file = io.BytesIO()
    bz.save(obj, file)
    file.seek(0)
    return file


def round_trip(obj, **options):
    return bz.load(saved(obj), **options)


@pytest.mark.parametrize(
    "value",
    [
        None,
        [True, 1, 1.0, -0.0, 1e-310, 2**80, "1", "", "h\xe9 \ud800"],
        (math.nan, math.inf, -math.inf),
        {1: "int", "1": "str", (1, 2): "tuple", None: [], 0.5: ()},
        OrderedDict(b=1, a={"tuple": [1], "tensor": 0}),
        Counter({30: 1, 80: 2}),
        {3},
        [bz.Size((2, 3)), bz.bfloat16, bz.device("cuda:1")],
    ],
    ids=ascii,
)
def test_plain_values_keep_their_types_and_order(value):
    loaded = round_trip(value)
    assert type(loaded) is type(value)
    assert repr(loaded) == repr(value)


def test_numpy_scalars_become_python_numbers():
    assert repr(round_trip([np.float32(0.5), np.float64("inf"), np.int64(3), np.True_])) == "[0.5, inf, 3, True]"


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_every_dtype_comes_back_bit_for_bit(dtype, device, rng):
    raw = rng.integers(2 if dtype is bz.bool else 256, size=(3, 5 * dtype.itemsize), dtype=np.uint8)
    x = bz.tensor(raw.view(dtype.numpy), device=device)
    loaded = round_trip(x)
    assert (loaded.dtype, loaded.shape, loaded.device) == (dtype, x.shape, x.device)
    assert loaded.numpy().tobytes() == x.numpy().tobytes()


@pytest.mark.parametrize("unit", [np.float32(1), np.complex64(1 + 2j), np.complex128(1 + 2j)], ids=repr)
def test_scalars_empty_tensors_and_views(device, unit):
    x = bz.tensor(np.arange(12, dtype=np.float32) * unit, device=device).view(3, 4)
    tensors = [x[1, 2], x[:0], x.T, x[:, ::2], x[0], x[1], x[:1].expand(2, 4)]
    for loaded, original in zip(round_trip(tensors), tensors, strict=True):
        np.testing.assert_array_equal(loaded.numpy(), original.numpy(), strict=True)


def test_parameters_and_requires_grad():
    x = bz.ones(2, requires_grad=True)
    loaded = round_trip([bz.nn.Parameter(bz.ones(2)), bz.nn.Parameter(bz.ones(2), False), x * 2, bz.ones(2)])
    assert [type(each) for each in loaded] == [bz.nn.Parameter, bz.nn.Parameter, bz.Tensor, bz.Tensor]
    assert [each.requires_grad for each in loaded] == [True, False, True, False]
    assert all(each.is_leaf for each in loaded)


@pytest.mark.parametrize("dtype", [bz.complex64, bz.complex128], ids=str)
def test_complex_parameters(dtype):
    loaded = round_trip(bz.nn.Parameter(bz.tensor([1j], dtype=dtype)))
    assert (type(loaded), loaded.dtype, loaded.requires_grad, loaded.tolist()) == (bz.nn.Parameter, dtype, True, [1j])


def test_tied_tensors_stay_tied_and_are_stored_once(device):
    x = bz.zeros(3, device=device)
    file = saved({"a": x, "same": x, "alias": x.detach(), "copy": x.clone()})
    assert set(safetensors.numpy.load(file.getvalue())) == {"a", "copy"}
    loaded = bz.load(file)
    loaded["a"].add_(1)
    assert loaded["same"] is loaded["a"]
    assert loaded["alias"].tolist() == [1, 1, 1]
    assert loaded["copy"].tolist() == [0, 0, 0]


def test_names_that_clash_or_are_reserved():
    one, two, three, four, five = (bz.tensor(n) for n in range(1, 6))
    loaded = round_trip({"a.b": one, "a": {"b": two}, "__metadata__": three, "\ud800": four, "": five})
    found = [loaded["a.b"], loaded["a"]["b"], loaded["__metadata__"], loaded["\ud800"], loaded[""]]
    assert [each.item() for each in found] == [1, 2, 3, 4, 5]


def test_the_deepest_allowed_nesting():
    value = 0
    for _ in range(MAX_DEPTH):
        value = {"in": value}
    assert round_trip(value) == value
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        saved([value])


def test_training_resumes_exactly(tmp_path):
    def start():
        model = bz.nn.Linear(3, 2)
        return model, bz.optim.AdamW(model.parameters(), lr=0.1)

    def step(model, optimizer):
        optimizer.zero_grad()
        model(bz.randn(4, 3)).square().mean().backward()
        optimizer.step()
        return model.weight.tolist()

    model, optimizer = start()
    step(model, optimizer)
    bz.save([model.state_dict(), optimizer.state_dict(), bz.get_rng_state()], tmp_path / "run")
    expected = step(model, optimizer)

    model, optimizer = start()
    weights, moments, random_state = bz.load(str(tmp_path / "run"), weights_only=True)
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
    bz.set_rng_state(random_state)
    np.testing.assert_allclose(step(model, optimizer), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [1, 4]),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: 0.5**step),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=10),
        lambda optimizer: lr_scheduler.SequentialLR(
            optimizer, [lr_scheduler.LinearLR(optimizer), lr_scheduler.CosineAnnealingLR(optimizer, 5)], [3]
        ),
    ],
)
def test_a_schedule_resumes_exactly(make):
    def start():
        optimizer = bz.optim.SGD([bz.nn.Parameter(bz.ones(1))], lr=0.1, momentum=0.9)
        return optimizer, make(optimizer)

    def rates(optimizer, scheduler):
        for _ in range(3):
            optimizer.step()
            scheduler.step()
            yield scheduler.get_last_lr()

    first, second = start(), start()
    list(rates(*first))
    for each, state in zip(second, round_trip([each.state_dict() for each in first]), strict=True):
        each.load_state_dict(state)
    assert list(rates(*second)) == list(rates(*first))


def test_map_location_as_a_device_or_a_dict(device):
    x = bz.ones(2, device="numpy")
    for map_location in (device, bz.device(device), {"numpy": device}, {bz.device("numpy"): device}):
        assert round_trip(x, map_location=map_location).device == bz.device(device)
    assert round_trip(x, map_location={"cuda:0": device}).device == x.device
    with pytest.raises(TypeError, match="map_location must be"):
        round_trip(x, map_location=0)


def test_map_location_as_a_function():
    x = bz.ones(2, device="numpy")
    assert round_trip(x, map_location=lambda tensor, name: tensor).device == bz.device("cpu")
    assert round_trip(x, map_location=lambda tensor, name: tensor.to(name)).device == x.device
    assert round_trip(x, map_location=lambda tensor, name: None).device == x.device


def test_loading_holds_only_one_tensor_twice(tmp_path):
    count, size = 16, 1 << 20
    bz.save([bz.tensor(np.ones(size, np.uint8), device="numpy") for _ in range(count)], tmp_path / "big")
    tracemalloc.start()
    try:
        loaded = bz.load(tmp_path / "big")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(loaded) == count
    assert count * size <= peak < (count + 1.5) * size


def test_numpy_arrays_and_rarer_plain_values_come_back_as_they_were():
    arrays = [np.arange(6, dtype=">i2").reshape(2, 3).T, np.array(1j), np.zeros((0, 2), bool)]
    plain = [b"\xff", bytearray(b"a"), complex(-0.0, float("inf")), frozenset([2]), {b"key": 1j}]
    file = io.BytesIO()
    bz.save([np.random.RandomState(0).get_state(), arrays, plain], file, _use_new_zipfile_serialization=False)
    state, loaded, values = bz.load(io.BytesIO(file.getvalue()))
    (generator := np.random.RandomState()).set_state(state)
    assert generator.rand() == np.random.RandomState(0).rand()
    assert repr(values) == repr(plain)
    for array, original in zip(loaded, arrays, strict=True):
        assert (type(array), array.dtype.name, array.flags.writeable) == (np.ndarray, original.dtype.name, True)
        np.testing.assert_array_equal(array, original)
