"""What changes from step to step soon stops costing plans and kernels."""

import pytest

import brazier as bz
from brazier import nn
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import counting, normal
from tests.soak.tools import sized


@sized("count", 300)
@pytest.mark.parametrize("order", ["rising", "shuffled"])
def test_sequence_lengths(order, count, jit_device, rng):
    backend = bz.empty(0, device=jit_device).device._backend
    layer = nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True, norm_first=True)
    model = nn.ModuleList([nn.Embedding(20, 32), layer, nn.Linear(32, 20)]).to(jit_device)
    optimizer, kernels, plans = bz.optim.AdamW(model.parameters()), [], []
    for length in range(1, count + 1) if order == "rising" else rng.permutation(count) + 1:
        tokens = bz.tensor(rng.integers(20, size=(2, length)), device=jit_device)
        mask = nn.Transformer.generate_square_subsequent_mask(int(length), device=jit_device)
        logits = model[2](model[1](model[0](tokens), mask, is_causal=True))
        loss = F.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        kernels.append(len(backend._codes))  # Unlike `compiled`, it counts those from the disk cache too.
        plans.append(bz.stats()["planned"])
    assert (kernels[count // 10], plans[count // 10]) == (kernels[-1], plans[-1])
    assert loss.item() < 0.1


def stepped(optimizer_type, key):
    def step(x, s):
        optimizer = optimizer_type([parameter := x.clone().requires_grad_()], **{"lr": 0.1, key: s / 10})
        parameter.grad = x * x
        optimizer.step()
        return parameter.detach()

    return step


SCALARS = {
    "arithmetic": lambda x, s: (s - x) * s / (s + 1) + s / (x + 9) + x.add(x, alpha=s),
    "rounded division": lambda x, s: x % s + x // s + x.fmod(s),
    "an exponent": lambda x, s: x.abs() ** s,
    "a base": lambda x, s: s**x,
    "comparisons": lambda x, s: bz.where(x > s, x, s).masked_fill(x < -s, s),
    "clamp": lambda x, s: x.clamp(-s, s),
    "full": lambda x, s: bz.full_like(x, s) + x.clone().fill_(s) + bz.tensor(s, device=x.device),
    "lerp": lambda x, s: x.lerp(x * x, s).addcmul(x, x, value=s).addcdiv(x, x + 9, value=s),
    "addmm": lambda x, s: x.addmm(x, x, beta=s, alpha=s),
    "linspace": lambda x, s: x + bz.linspace(-s, s, 4, device=x.device),
    "arange": lambda x, s: x + bz.arange(s, s + 3.5, device=x.device),
    "pad": lambda x, s: F.pad(x, (1, 1), value=s),
    "nan_to_num": lambda x, s: x.log().nan_to_num(s),
    "leaky_relu": lambda x, s: F.leaky_relu(x, s),
    "elu": lambda x, s: F.elu(x, s) + F.celu(x, s),
    "softplus": lambda x, s: F.softplus(x, s),
    "hardtanh": lambda x, s: F.hardtanh(x, -s, s) + F.threshold(x, s, s) + F.softshrink(x, s),
    "dropout": lambda x, s: F.dropout(x, s / 10),
    "draws": lambda x, s: x.clone().normal_(s, s) + x.clone().uniform_(-s, s) + x.clone().bernoulli_(s / 10),
    "gumbel_softmax": lambda x, s: F.gumbel_softmax(x, s),
    "label_smoothing": lambda x, s: F.cross_entropy(x, x.argmax(1), label_smoothing=s / 10),
    "ignore_index": lambda x, s: F.cross_entropy(x, x.argmax(1), ignore_index=int(s * 100) % 6),
    "huber_loss": lambda x, s: F.huber_loss(x, x * x, delta=s) + F.smooth_l1_loss(x, x * x, beta=s),
    "attention's scale": lambda x, s: F.scaled_dot_product_attention(x[None], x[None], x[None], scale=s),
    "attention's dropout": lambda x, s: F.scaled_dot_product_attention(x[None], x[None], x[None], dropout_p=s / 10),
    "layer_norm's eps": lambda x, s: F.layer_norm(x, (4,), eps=s) + F.rms_norm(x, (4,), eps=s),
    "batch_norm": lambda x, s: F.batch_norm(x, x[0].clone(), x[1].abs(), training=True, momentum=s / 10, eps=s),
    "a norm's order": lambda x, s: x.norm(s + 2),
    "quantile": lambda x, s: x.quantile(s / 10),
    "an integer": lambda x, s: x.long() * int(s * 100) + x.long() // int(s * 100),
    "a diagonal": lambda x, s: x.tril(int(s * 100) % 7 - 3),
    "randint": lambda x, s: bz.randint(int(s * 100), (4,), device=x.device),
    "SGD's momentum": stepped(bz.optim.SGD, "momentum"),
    "AdamW's decay": stepped(bz.optim.AdamW, "weight_decay"),
    "RMSprop's rate": stepped(bz.optim.RMSprop, "lr"),
}


@pytest.mark.parametrize(
    "name", [name if name == "pad" else pytest.param(name, marks=pytest.mark.soak) for name in SCALARS]
)
def test_a_changing_scalar_compiles_nothing(name, jit_device):
    def results(device, scalars):
        bz.manual_seed(0)
        return [SCALARS[name](normal(device, 4, 4), s).numpy() for s in scalars]

    results(jit_device, [0.31])
    scalars = [0.43, 0.57, 0.99, 1.37, 2.9]
    with counting() as grown:
        actual = results(jit_device, scalars)
    assert (grown["planned"], grown["compiled"]) == (0, 0)
    for ours, theirs in zip(actual, results("numpy", scalars), strict=True):
        assert_close(ours, theirs, summed=True, slack=10)
