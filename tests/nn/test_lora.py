"""Low-rank adaptation, over plain and quantized weights."""

import copy
import pickle

import pytest

import brazier as bz
from brazier import nn
from brazier.nn import functional as F
from brazier.nn.utils import ParamGroup, apply_lora, apply_qlora, merge_lora
from brazier.quantization import QuantScheme
from tests.nn.twins import assert_close

pytestmark = pytest.mark.usefixtures("on_numpy")

IDS = [[0, 3, 1], [4, 2, 2]]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 4)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.head = nn.Linear(4, 5)
        self.head.weight = self.embed.weight

    def forward(self):
        x = self.embed(bz.tensor(IDS))
        return self.head(x + self.attention(x, x, x, need_weights=False)[0])


def learned(model):
    return {name: x for name, x in model.named_parameters() if x.requires_grad}


def train(model):
    optimizer, losses = bz.optim.Adam(learned(model).values(), lr=0.02), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(F.cross_entropy(model().mT, bz.tensor(IDS).flip(1)))
        losses[-1].backward()
        optimizer.step()
    return losses


def test_at_first_nothing_changes_and_only_the_factors_are_learned():
    model = Model()
    before = model()
    assert apply_lora(model, rank=2) is model
    assert_close(model(), before)
    assert [name.rpartition(".")[2] for name in learned(model)] == ["lora_A", "lora_B"] * 3


def test_a_linear_layer_adds_the_scaled_product(use_device, device):
    use_device(device)
    layer, x = nn.Linear(4, 3), bz.randn(5, 4)
    weight = layer.weight
    a, b = learned(apply_lora(layer, rank=2, alpha=6)).values()
    nn.init.normal_(b)
    found, expected = layer(x), F.linear(x, weight + 3 * b @ a, layer.bias)
    assert_close(found, expected)
    for ours, theirs in zip(*[bz.autograd.grad(y.sum(), (a, b)) for y in (found, expected)], strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("adapt", [apply_lora, apply_qlora])
def test_training_and_then_merging_gives_a_plain_tied_model(adapt):
    model = adapt(Model(), rank=2)
    frozen = {name: x.clone() for name, x in model.named_parameters() if not x.requires_grad}
    first, *_, last = train(model)
    assert last < first
    assert all(bz.equal(x, model.get_parameter(name)) for name, x in frozen.items())
    adapted = model()
    assert merge_lora(model) is model
    assert_close(model(), adapted)
    assert type(model.head) is nn.Linear
    assert model.head.weight is model.embed.weight
    assert set(model.state_dict()) == set(Model().state_dict())


@pytest.mark.parametrize("adapt", [apply_lora, apply_qlora])
def test_an_adapted_model_can_be_copied_and_loaded(adapt):
    model, fresh = adapt(Model(), rank=2), adapt(Model(), rank=2)
    train(model)
    fresh.load_state_dict(model.state_dict())
    for twin in (fresh, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(), model())
        assert list(learned(twin)) == list(learned(model))


def test_groups_can_have_ranks_of_their_own():
    model = apply_lora(Model(), rank=1, group="attention.out_proj")
    apply_lora(model, rank=3, group=ParamGroup(regex="in_proj"))
    assert [tuple(x.shape) for x in learned(model).values()] == [(1, 4), (4, 1), (3, 4), (12, 3)]


@pytest.mark.parametrize(("bits", "steps"), [(4, 7), (8, 127)])
def test_a_quantized_weight_is_small_and_within_half_a_step(bits, steps):
    layer = nn.Linear(9, 7, bias=False)
    nn.init.zeros_(layer.weight[:2])
    before = layer.weight.detach().clone()
    apply_qlora(layer, scheme=QuantScheme(f"int{bits}_symmetric", 16))
    assert (layer.weight - before).abs().max() <= before.abs().max() / steps / 2 + 1e-6
    assert layer.parametrizations.weight.original.nbytes == 7 * 4 * (-(-9 * bits // 32) + 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: apply_lora(model, rank=0), "rank must be positive"),
        (lambda model: apply_lora(model, group="head.bias"), "no plain weight"),
        (lambda model: apply_qlora(model, scheme=QuantScheme("int4", (2, 2, 2))), "too few dimensions"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, message):
    model = Model()
    with pytest.raises(ValueError, match=message):
        mistake(model)
    assert list(learned(model)) == list(learned(Model()))
