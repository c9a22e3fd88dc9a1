"""What PyTorch lacks, against formulas that are written in what it has."""

import pytest

import brazier as bz
from brazier import nn
from tests.nn.arrays import ARRAYS
from tests.nn.twins import Names, assert_all_close, leaves, on_devices, weighted_total

#: Each call, and its formula.
FORMULAS = {
    "F.shrink(kinks, 0.5, 0.2)": "(kinks - 0.2 * kinks.sign()) * (kinks.abs() > 0.5)",
    "nn.Shrink(1.0, 0.3)(x)": "(x - 0.3 * x.sign()) * (x.abs() > 1)",
    "F.quiet_softmax(x, 0)": "F.pad(x, (0, 0, 0, 1)).softmax(0)[:-1]",
    "F.quiet_softmax(kinks), F.quiet_softmax(x - 200)": "kinks.softmax(0), x * 0",
    "nn.LpLoss(3)(x, y)": "(x - y).abs().pow(3).mean()",
    "nn.LpLoss(0.5, 'none')(x, x.detach())": "x * 0",
    "F.scaled_dot_product_attention(x, y, z, softcap=0.5)": "((x @ y.T).tanh() / 2).softmax(1) @ z",
    "F.scaled_dot_product_attention(x, y, z, is_causal=True, softcap=0.5)": (
        "((x @ y.T).tanh() / 2).masked_fill(FUTURE[:3, :3], -inf).softmax(1) @ z"
    ),
}


def run(call):
    names = Names(bz, ARRAYS)
    results = leaves(eval(call, {}, names))
    weighted_total(bz, results).backward()
    return results, names.grads()


@pytest.mark.parametrize(("call", "device"), on_devices(FORMULAS))
def test_values_and_gradients(use_device, call, device):
    use_device(device)
    assert_all_close(run(call), run(FORMULAS[call]))


def test_feed_forward_blocks(on_numpy):
    x, gated, plain = bz.randn(3, 4), nn.SwiGLU(4, 6), nn.PositionWiseFeedForward(4, 6, 1.0, "relu")
    gate = x @ gated.gate.weight.T
    assert_all_close(gated(x), gate * gate.sigmoid() * (x @ gated.value.weight.T))
    assert_all_close(plain(x), plain.linear2.bias.expand(3, 4))
    assert_all_close(plain.eval()(x), plain.linear2(plain.linear1(x).relu()))


def test_an_lstm_with_coupled_gates_a_clipped_cell_and_other_activations(on_numpy):
    layer = nn.LSTM(4, 3, bias=False, cell_clip=0.2, coupled_gates=True, activations=(bz.cos, bz.sin, bz.neg))
    x, hidden, cell = bz.randn(1, 4), bz.randn(1, 3), bz.randn(1, 3) / 4
    write, _, candidate, read = (x @ layer.weight_ih_l0.T + hidden @ layer.weight_hh_l0.T).chunk(4, 1)
    expected = cell.lerp(candidate.sin(), write.cos()).clamp(-0.2, 0.2)
    assert_all_close(layer(x, (hidden, cell))[1], (-expected * read.cos(), expected))
