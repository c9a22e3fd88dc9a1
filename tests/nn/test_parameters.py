"""Choosing, freezing and flattening a model's parameters."""

import pytest

import brazier as bz
from brazier import nn
from brazier.nn import utils
from brazier.nn.utils import ParamGroup

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.fixture
def model():
    model = nn.ModuleDict({"a": nn.Linear(2, 2), "ab": nn.LayerNorm(2), "tied": nn.Linear(2, 2, bias=False)})
    model.tied.weight = model.a.weight
    return model


@pytest.mark.parametrize(
    ("group", "names"),
    [
        (ParamGroup(), "a.weight a.bias ab.weight ab.bias"),
        (ParamGroup("a"), "a.weight a.bias"),
        (ParamGroup("tied", "ab.bias"), "ab.bias tied.weight"),
        (ParamGroup("ab", regex="bias$"), "ab.bias"),
        (ParamGroup(predicate=lambda name, x: x.ndim == 2), "a.weight"),
        (ParamGroup("ab") | ParamGroup(regex="bias"), "a.bias ab.weight ab.bias"),
        (ParamGroup("ab") & ~ParamGroup(regex="bias"), "ab.weight"),
    ],
)
def test_a_group_chooses_each_parameter_once(model, group, names):
    assert [name for name, _ in group.named_parameters(model)] == names.split()
    assert list(map(id, group.parameters(model))) == [id(model.get_parameter(name)) for name in names.split()]


def test_freezing_drops_gradients_and_can_be_undone(model):
    model.a(bz.ones(2)).sum().backward()
    assert utils.freeze(model) is model
    assert model.a.weight.grad is None
    utils.unfreeze(model, "ab")
    assert [x.requires_grad for x in model.parameters()] == [False, False, True, True]
    with pytest.raises(ValueError, match="no parameter of ModuleDict"):
        utils.freeze(model, "b")


def test_parameters_go_to_a_vector_and_back(model):
    utils.vector_to_parameters(bz.arange(10.0), model.parameters())
    assert model.tied.weight.tolist() == [[0, 1], [2, 3]]
    assert utils.parameters_to_vector(model.parameters()).tolist() == list(range(10))
    with pytest.raises(bz.ShapeError, match=r"must be \(10,\)"):
        utils.vector_to_parameters(bz.ones(9), model.parameters())


def test_skipping_the_initialisation_draws_nothing():
    state = bz.get_rng_state()
    layer = utils.skip_init(nn.Linear, 3, out_features=2)
    assert layer.weight.shape == (2, 3)
    assert bz.equal(bz.get_rng_state(), state)
    assert nn.Linear(3, 2).weight.any()
