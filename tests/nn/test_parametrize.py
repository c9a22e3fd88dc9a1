"""Adding and removing parametrizations. `test_training` follows the ready-made ones over several steps."""

import pytest

import brazier as bz
from brazier import nn
from brazier.nn.utils import parametrizations, parametrize
from tests.nn.twins import assert_close, assert_same_state, normal, twin_modules

pytestmark = [pytest.mark.usefixtures("on_numpy"), pytest.mark.filterwarnings("ignore::FutureWarning")]


class Scaled(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * 2

    def right_inverse(self, x):
        return x / 2


def test_a_tensor_is_computed_from_its_original_which_stays_the_same_object():
    layer = nn.Linear(2, 2)
    original = layer.weight
    parametrize.register_parametrization(layer, "weight", nn.Tanh())
    parametrize.register_parametrization(layer, "weight", Scaled())
    assert isinstance(layer.parametrizations.weight, parametrize.ParametrizationList)
    assert layer.parametrizations.weight.original is original
    assert_close(layer.weight, original.tanh() * 2)
    assert [parametrize.is_parametrized(layer, name) for name in (None, "weight", "bias")] == [True, True, False]
    assert parametrize.type_before_parametrizations(layer) is nn.Linear


def test_a_right_inverse_keeps_the_value_and_serves_assignments():
    layer = nn.BatchNorm1d(2)
    parametrize.register_parametrization(layer, "running_var", Scaled())
    assert layer.running_var.tolist() == [1, 1]
    layer.running_var = bz.tensor([4.0, 6.0])
    assert layer.get_buffer("parametrizations.running_var.original").tolist() == [2, 3]


@pytest.mark.parametrize(("leave", "value"), [(True, 1), (False, 0.5)])
def test_removing_leaves_a_plain_layer(leave, value):
    layer = nn.LayerNorm(2)
    original = layer.weight
    parametrize.register_parametrization(layer, "weight", Scaled())
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=leave)
    assert (type(layer), list(layer.state_dict())) == (nn.LayerNorm, ["bias", "weight"])
    assert layer.weight is original
    assert original.tolist() == [value] * 2


def test_a_cached_tensor_is_computed_once():
    scaled = Scaled()
    layer = parametrize.register_parametrization(nn.Linear(2, 2), "weight", scaled, unsafe=True)
    with parametrize.cached():
        assert layer.weight is layer.weight
    assert scaled.calls == 1
    assert layer.weight is not layer.weight


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda layer: parametrize.register_parametrization(layer, "weight", nn.Flatten(0)), "unsafe=True"),
        (lambda layer: parametrize.register_parametrization(layer, "gain", Scaled()), "no parameter or buffer"),
        (lambda layer: parametrize.remove_parametrizations(layer, "weight"), "not parametrized"),
        (nn.utils.remove_weight_norm, "does not have that normalisation"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, message):
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match=message):
        mistake(layer)
    assert (type(layer), list(layer.state_dict())) == (nn.Linear, ["weight", "bias"])


@pytest.mark.parametrize("norm", ["weight_norm", "spectral_norm"])
def test_removing_a_norm_leaves_pytorchs_weight(torch, norm):
    layers = twin_modules(torch, lambda nn: getattr(nn.utils, norm)(nn.Linear(4, 3)))
    for framework, layer in zip((bz, torch), layers, strict=True):
        layer(framework.tensor(normal(4)))
        getattr(framework.nn.utils, f"remove_{norm}")(layer)
    assert_same_state(*layers)
    assert layers[0](bz.ones(4)).requires_grad


def test_weight_norm_loads_the_keys_of_its_older_form():
    older, newer = nn.utils.weight_norm(nn.Linear(4, 3)), parametrizations.weight_norm(nn.Linear(4, 3))
    newer.load_state_dict(older.state_dict())
    assert_close(newer.weight, older.weight)
    with pytest.raises(ValueError, match="several originals"):
        parametrize.remove_parametrizations(newer, "weight", leave_parametrized=False)
    assert_close(parametrize.remove_parametrizations(newer, "weight").get_parameter("weight"), older.weight)


def test_spectral_norm_brings_the_largest_singular_value_to_one():
    layer = parametrizations.spectral_norm(nn.Linear(4, 3), n_power_iterations=50)
    assert bz.linalg.svdvals(layer.weight)[0].item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("utils", [nn.utils, parametrizations])
@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_dim_that_the_weight_lacks_is_refused(utils, name):
    layer = nn.Linear(2, 3)
    with pytest.raises(IndexError, match=f"{name}: dimension 2 is out of range"):
        getattr(utils, name)(layer, dim=2)
    assert list(layer.state_dict()) == ["weight", "bias"]
