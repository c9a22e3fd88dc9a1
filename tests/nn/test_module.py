"""Registering, walking, converting, copying and hooking modules."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import brazier as bz
from brazier import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 4)
        self.norm = nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 5, bias=False)
        self.head.weight = self.embed.weight
        self.scale = nn.Buffer(bz.ones(()), persistent=False)

    def forward(self, ids):
        return self.head(self.norm(self.embed(ids))) * self.scale


def nested(t):
    model = t.nn.Module()
    model.register_parameter("absent", None)
    model.blocks = t.nn.ModuleList([*(t.nn.Linear(2, 2) for _ in range(3)), t.nn.BatchNorm1d(2)])
    model.steps = t.nn.Buffer(t.zeros(1))
    model.gain = t.nn.Parameter(t.ones(2))
    model.register_buffer("cache", t.zeros(1), persistent=False)
    model.parts = t.nn.ModuleDict({"shared": model.blocks[0], "chain": t.nn.Sequential(t.nn.ReLU(), t.nn.LayerNorm(2))})
    model.blocks[1].weight = model.blocks[0].weight
    return model


@pytest.mark.parametrize("walk", ["named_parameters", "named_buffers", "named_modules", "named_children"])
def test_walks_give_pytorchs_names(torch, walk):
    assert list(dict(getattr(nested(bz), walk)())) == list(dict(getattr(nested(torch), walk)()))


def test_state_keys_and_repr_are_pytorchs(torch):
    assert list(nested(bz).state_dict()) == list(nested(torch).state_dict())
    assert repr(nested(bz)) == repr(nested(torch))


def test_assigning_replaces_a_member_where_it_is():
    layer = nn.Linear(2, 2)
    layer.weight = weight = nn.Parameter(bz.ones(2, 2))
    assert next(layer.parameters()) is weight
    with pytest.raises(TypeError, match="takes a Parameter or None"):
        layer.weight = bz.ones(2, 2)
    assert layer.weight is weight
    layer.bias = None
    del layer.weight
    assert not layer.state_dict()
    assert not hasattr(layer, "weight")


def test_a_buffer_stays_one_when_it_is_assigned():
    model = Tied()
    model.scale = model.scale * 2
    assert model.get_buffer("scale").item() == 2
    assert "scale" not in model.state_dict()


def test_writes_to_the_tables_reach_the_attributes():
    model = Tied()
    model._modules["norm"] = layer = nn.Identity()
    assert model.norm is model.get_submodule("norm") is layer
    del model.head._parameters["weight"]
    assert not hasattr(model.head, "weight")


def test_bad_registrations_are_refused():
    class Hasty(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__\(\)"):
        Hasty()
    with pytest.raises(KeyError, match="dot"):
        nn.Module().add_module("a.b", nn.ReLU())
    with pytest.raises(KeyError, match="already has"):
        nn.Module().register_buffer("training", bz.ones(1))
    with pytest.raises(NotImplementedError, match="forward"):
        nn.ModuleList()(1)


def test_modes_reach_every_module():
    model, visited = Tied(), []
    assert model.eval().requires_grad_(False).apply(visited.append) is model
    assert visited == [model.embed, model.norm, model.head, model]
    assert not any(module.training for module in visited)
    assert not model(bz.tensor([0, 1])).requires_grad


def test_converting_keeps_parameters_ties_and_gradients():
    model = Tied()
    weight = model.embed.weight
    model(bz.tensor([0, 1])).sum().backward()
    assert model.double() is model
    assert model.head.weight is model.embed.weight is weight
    assert weight.dtype is weight.grad.dtype is model.scale.dtype is model.norm.running_mean.dtype is bz.float64
    assert model.norm.num_batches_tracked.dtype is bz.int64
    model.zero_grad(set_to_none=False)
    assert not weight.grad.any()
    model(bz.tensor([0, 1])).square().sum().backward()
    assert weight.grad.any()
    model.zero_grad()
    assert weight.grad is None


def test_complex_members_follow_to_but_not_double():
    layer = nn.BatchNorm1d(2).to(bz.complex64)
    assert layer.double().weight.dtype is layer.running_var.dtype is bz.complex64
    assert layer.to(bz.complex128).weight.dtype is bz.complex128
    assert layer.num_batches_tracked.dtype is bz.int64


def test_type_converts_integers_too():
    assert {x.dtype for x in nn.BatchNorm1d(2).type(bz.DoubleTensor).state_dict().values()} == {bz.float64}


def test_a_subclass_chooses_its_repr():
    class Scale(nn.Module):
        def _get_name(self):
            return "Gain"

        def extra_repr(self):
            return "by=2"

    assert repr(Scale()) == "Gain(by=2)"


def test_moving(device):
    model = Tied().to(device)
    assert {str(x.device) for x in (*model.parameters(), *model.buffers())} == {device}
    assert model(bz.tensor([0, 1], device=device)).shape == (2, 5)


def test_writes_to_the_state_reach_the_model():
    layer = nn.Linear(2, 2)
    layer.state_dict()["bias"].fill_(3)
    assert layer.bias.tolist() == [3, 3]


def test_loading_copies_and_reports_keys():
    layer, weight = nn.Linear(2, 2), bz.ones(2, 2, dtype=bz.float64)
    state = {"weight": weight, "extra": weight}
    with pytest.raises(RuntimeError, match=r"(?s)Missing key.*bias.*Unexpected key.*extra"):
        layer.load_state_dict(state)
    result = layer.load_state_dict(state, strict=False)
    weight.zero_()
    assert (result.missing_keys, result.unexpected_keys) == (["bias"], ["extra"])
    assert (layer.weight.sum().item(), layer.weight.dtype) == (4, bz.float32)
    with pytest.raises(RuntimeError, match=r"bias: size mismatch.*\(3,\).*\(2,\)"):
        layer.load_state_dict({"bias": bz.ones(3)}, strict=False)
    layer.load_state_dict(state, strict=False, assign=True)
    assert layer.weight.dtype is bz.float64
    assert layer.weight.requires_grad


def test_a_checkpoint_may_lack_the_batch_count():
    state = nn.BatchNorm1d(2).state_dict()
    del state["num_batches_tracked"]
    assert nn.BatchNorm1d(2).load_state_dict(state) == ([], [])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
def test_a_duplicate_is_equal_tied_and_separate(duplicate):
    model, ids = Tied(), bz.tensor([0, 1])
    twin = duplicate(model)
    assert bz.equal(twin(ids), model(ids))
    assert twin.head.weight is twin.embed.weight is next(twin.parameters())
    assert isinstance(twin.head.weight, nn.Parameter)
    nn.init.zeros_(twin.head.weight)
    assert model.head.weight.any()


def test_a_shallow_copy_registers_by_itself():
    layer = nn.Linear(2, 2)
    twin = copy.copy(layer)
    twin.bias = None
    assert twin.weight is layer.weight
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_a_model_is_freed_without_the_garbage_collector():
    model = Tied()
    model(bz.tensor([0, 1])).sum().backward()
    weight = weakref.ref(model.head.weight)
    gc.disable()
    try:
        del model
        assert weight() is None
    finally:
        gc.enable()


def test_hooks_replace_arguments_and_results_until_removed():
    layer = nn.Identity()
    with (
        layer.register_forward_pre_hook(lambda module, args: args[0] + "b"),
        layer.register_forward_pre_hook(lambda m, a, k: ((k["input"] + "a",), {}), prepend=True, with_kwargs=True),
        layer.register_forward_hook(lambda module, args, output: None),
        layer.register_forward_hook(lambda module, args, output: output + "c"),
    ):
        assert layer(input="") == "abc"
    assert layer("") == ""


def test_a_hook_can_run_after_an_error():
    layer, outputs = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda module, args, output: outputs.append(output), always_call=True)
    with pytest.raises(bz.ShapeError):
        layer(bz.ones(3))
    assert outputs == [None]


@pytest.mark.parametrize("build", [nn.ModuleList, lambda layers: nn.Sequential(*layers)], ids=["list", "sequential"])
def test_sequences_behave_as_lists(build):
    a, b, c, d = (nn.ReLU() for _ in range(4))
    layers = build(layer for layer in (a, b))
    layers.append(c).insert(0, d)
    assert (list(layers), list(layers[1:3]), layers[-1]) == ([d, a, b, c], [a, b], c)
    assert layers.pop(1) is a
    layers[0] = a
    assert list(layers.named_children()) == [("0", a), ("1", b), ("2", c)]
    assert list(layers[1:].append(d)) == [b, c, d]
    with pytest.raises(IndexError):
        layers[3]


def test_named_containers():
    chain = nn.Sequential(OrderedDict(first=nn.ReLU(), second=nn.Linear(2, 2)))
    assert list(chain[1:].state_dict()) == ["second.weight", "second.bias"]
    parts = nn.ModuleDict(chain.named_children())
    assert parts["first"] is parts.first is parts.pop("first")
    assert (list(parts), "first" in parts) == (["second"], False)


def test_a_repeated_sequence_shares_its_layers():
    chain = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    assert list(chain * 2) == list(2 * chain) == list(chain + chain) == [*chain, *chain]
    assert list((chain * 2).modules(remove_duplicate=False))[1:] == [*chain, *chain]


def test_a_parameter_dict_registers_what_pytorchs_does(torch):
    def changed(framework):
        values = framework.nn.ParameterDict({name: framework.ones(1) for name in "cab"})
        values["d"], values["note"] = values.pop("a"), "not a tensor"
        return list(values), list(values.state_dict()), values["b"].requires_grad, values.get("a")

    assert changed(bz) == changed(torch)


def test_a_parameter_list_registers_plain_tensors():
    values = nn.ParameterList([bz.ones(1)]).append(nn.Parameter(bz.ones(2)))
    assert list(values.state_dict()) == ["0", "1"]
    assert all(value.requires_grad for value in values)
    assert values[1:][0] is values[-1]


def test_a_container_that_refuses_an_item_stays_as_it_was():
    values, named, layers = nn.ParameterList(), nn.ParameterDict(), nn.Sequential(nn.ReLU())
    with pytest.raises(bz.DTypeError):
        values.append(bz.tensor([1]))
    with pytest.raises(KeyError, match="already has an attribute `training`"):
        named["training"] = bz.ones(1)
    for index, item in [(0.5, nn.Tanh()), (0, "tanh")]:
        with pytest.raises(TypeError):
            layers.insert(index, item)
    assert (list(values), list(named.eval()), len(layers)) == ([], [], 1)


@pytest.mark.parametrize("recurse", [True, False])
def test_to_empty_takes_gradients_along(recurse):
    layer = nn.Linear(2, 2, device="numpy")
    layer(bz.ones(2, device="numpy")).sum().backward()
    layer.to_empty(device="cpu", recurse=recurse)
    assert layer.weight.device is layer.weight.grad.device is bz.device("cpu")


def test_a_submodule_is_set_by_its_path():
    model, layer = nn.Sequential(nn.Sequential(nn.ReLU())), nn.Tanh()
    model.set_submodule("0.0", layer, strict=True)
    assert model[0][0] is layer
    with pytest.raises(AttributeError, match="absent"):
        model.set_submodule("0.absent", layer, strict=True)


def test_a_recurrent_layer_lists_its_weights_by_layer_and_direction():
    layer = nn.LSTM(2, 3, num_layers=2, bidirectional=True)
    layer.flatten_parameters()
    assert [len(weights) for weights in layer.all_weights] == [4] * 4
    assert [id(x) for weights in layer.all_weights for x in weights] == [id(x) for x in layer.parameters()]
