import copy
import pickle

import pytest

import brazier as bz
from brazier import nn
from brazier.quantization import QuantizedTensor, QuantScheme, quantize_weights
from brazier.testing import assert_close

SCHEME = QuantScheme("int4", 16, bz.float16)


@pytest.fixture(autouse=True)
def on_numpy():
    before = bz.get_default_device()
    bz.set_default_device("numpy")
    yield
    bz.set_default_device(before)


def tied_model():
    model = nn.Sequential(nn.Embedding(20, 32), nn.Linear(32, 32), nn.LayerNorm(32), nn.Linear(32, 20))
    model[3].weight = model[0].weight
    return model


def test_weights_shrink_in_place_and_the_rest_still_trains():
    model = tied_model()
    expected = model(bz.arange(5))
    assert quantize_weights(model, QuantScheme("int8", 16)) is model
    assert [name for name, x in model.named_parameters() if x.is_quantized] == ["0.weight", "1.weight"]
    assert model[3].weight is model[0].weight
    assert model[1].weight.nbytes == 32 * 32 + 64 * 4
    assert_close(model(bz.arange(5)), expected, atol=0.2, rtol=0)
    model(bz.arange(5)).sum().backward()
    assert (model[1].weight.grad, model[1].bias.grad.shape) == (None, (32,))
    assert model.half()[1].weight.is_quantized
    assert model(bz.arange(5)).dtype is bz.float16


def test_groups_can_have_schemes_of_their_own():
    model = quantize_weights(quantize_weights(tied_model(), SCHEME, "1"), QuantScheme("e4m3"))
    assert [QuantizedTensor(model[n].weight).scheme for n in (0, 1)] == [QuantScheme("e4m3"), SCHEME]
    with pytest.raises(ValueError, match="no float weight"):
        quantize_weights(model, SCHEME)


def test_sample_inputs_protect_the_columns_that_meet_large_features():
    layer, x = nn.Linear(64, 256), bz.randn(100, 64) * bz.where(bz.arange(64) % 16 == 0, 100, 1)
    plain, calibrated = quantize_weights(copy.deepcopy(layer), SCHEME), copy.deepcopy(layer)
    quantize_weights(calibrated, SCHEME, run=lambda: calibrated(x[:20]))
    assert (calibrated(x) - layer(x)).norm() < 0.6 * (plain(x) - layer(x)).norm()
    with pytest.raises(ValueError, match="Call the model"):
        quantize_weights(layer, SCHEME, run=lambda: None)


def test_a_quantized_model_is_saved_small_and_comes_back_exactly(tmp_path):
    model, path = quantize_weights(tied_model(), SCHEME), tmp_path / "model.safetensors"
    bz.save(model.state_dict(), path)
    state = bz.load(path)
    assert state["0.weight"].scheme == SCHEME
    assert state["0.weight"]._cell is state["3.weight"]._cell
    twins = [quantize_weights(tied_model(), QuantScheme()), tied_model(), tied_model()]
    for twin, assign in zip(twins, (False, True, False), strict=True):
        twin.load_state_dict(state, assign=assign)
    twins += [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    assert [twin[1].weight.is_quantized for twin in twins] == [True, True, False, True, True]
    for twin in twins:
        assert bz.equal(twin(bz.arange(5)), model(bz.arange(5)))


def test_a_file_whose_parts_do_not_fit_is_refused(tmp_path):
    path = tmp_path / "weight.safetensors"
    bz.save(bz.ones(4, 32).quantize(SCHEME), path)
    path.write_bytes(path.read_bytes().replace(b"[4,32]", b"[4,64]"))
    with pytest.raises(bz.CheckpointError, match=r"weight\.safetensors.*words"):
        bz.load(path)


def test_a_store_loads_a_quantized_model_and_keeps_its_ties(tmp_path):
    model, path = quantize_weights(tied_model(), SCHEME), tmp_path / "model.safetensors"
    bz.save(model.state_dict(), path)
    for twin in (tied_model(), quantize_weights(tied_model(), QuantScheme())):
        weight = twin[0].weight
        bz.store.load_module(twin, path)
        assert twin[0].weight is twin[3].weight is weight
        assert (QuantizedTensor(weight).scheme, weight.requires_grad) == (SCHEME, False)
        assert bz.equal(twin(bz.arange(5)), model(bz.arange(5)))
    assert bz.equal(bz.tensor(bz.store.Store(path).snapshots()[0].read()), model[0].weight)
    bz.store.save_module(floats := tied_model(), path)
    bz.store.load_module(model, path)
    assert bz.equal(model[1].weight, floats[1].weight.quantize(SCHEME))
    with pytest.raises(NotImplementedError, match=r"brazier\.save"):
        bz.store.save_module(model, path)


@pytest.mark.parametrize("size", [1, 3])
def test_a_convolution_shrinks_as_much_as_a_matrix(size, device):
    layer, x = nn.Conv2d(32, 4, size, device=device), bz.randn(1, 32, 3, 3, device=device)
    expected, floats = layer(x), layer.weight.detach().clone()
    quantize_weights(layer, QuantScheme("int8", 32))
    assert layer.weight.nbytes == floats.numel() * (1 + 4 / 32)
    assert_close(layer(x), expected, atol=0.02, rtol=0)
    for twin in (pickle.loads(pickle.dumps(layer.weight)), copy.deepcopy(layer.weight).copy_(floats)):
        assert (twin.nbytes, twin.tolist()) == (layer.weight.nbytes, layer.weight.tolist())


def test_lora_s_factors_stay_floats_that_train():
    model = quantize_weights(nn.utils.apply_lora(nn.Sequential(nn.Linear(32, 32))), SCHEME)
    assert [name[-6:] for name, x in model.named_parameters() if x.requires_grad] == ["lora_A", "lora_B"]
    assert sum(x.is_quantized for x in model.parameters()) == 1


def test_autocast_gives_the_dtype_that_a_plain_layer_gives(device):
    layer, x = nn.Linear(32, 4, device=device), bz.randn(2, 32, device=device)
    quantize_weights(layer, SCHEME, run=lambda: layer(x))
    expected = layer(x).bfloat16()
    with bz.autocast(device, bz.bfloat16):
        for given in (x, x.bfloat16()):
            assert_close(layer(given), expected, atol=0.03, rtol=0)
