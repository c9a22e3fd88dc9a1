"""Layers give PyTorch's values, gradients, state and `repr`."""

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from tests.nn.twins import assert_close, assert_same_run, assert_same_state, normal, twin_modules

ROWS, SIGNAL, IMAGE, VOLUME = normal(3, 4), normal(2, 4, 7), normal(2, 4, 7, 6), normal(2, 4, 3, 4, 5)
IDS = np.array([[0, 2, 2], [4, 1, 2]])

LAYERS = [
    ("Linear", (4, 5), {}, SIGNAL.swapaxes(1, 2)),
    ("Linear", (4, 5), {"bias": False}, ROWS),
    ("Embedding", (5, 4), {}, IDS),
    ("Embedding", (5, 4), {"padding_idx": -3}, IDS),
    ("Embedding", (5, 4), {"max_norm": 0.8, "scale_grad_by_freq": True}, IDS),
    ("LayerNorm", (4,), {}, ROWS),
    ("LayerNorm", (4,), {"bias": False, "eps": 0.1}, ROWS),
    ("LayerNorm", ([4, 7],), {"elementwise_affine": False}, SIGNAL),
    ("RMSNorm", (4,), {}, ROWS),
    ("GroupNorm", (2, 4), {}, IMAGE),
    ("GroupNorm", (1, 4), {"affine": False}, ROWS),
    ("BatchNorm1d", (4,), {}, ROWS),
    ("BatchNorm2d", (4,), {}, IMAGE),
    ("BatchNorm3d", (4,), {"affine": False}, VOLUME),
    ("Conv1d", (4, 6, 3), {"stride": 2, "padding": 1}, SIGNAL),
    ("Conv1d", (4, 6, 3), {"padding": "valid", "bias": False}, SIGNAL[0]),
    ("Conv1d", (4, 6, 4), {"padding": "same", "padding_mode": "reflect"}, SIGNAL),
    ("Conv2d", (4, 6, 3), {"padding": 1}, IMAGE),
    ("Conv2d", (4, 6, (3, 2)), {"stride": (2, 1), "dilation": 2, "groups": 2}, IMAGE),
    ("Conv2d", (4, 8, 3), {"stride": 2, "padding": 1, "groups": 4}, IMAGE),
    ("Conv2d", (4, 6, 2), {"padding": "same"}, IMAGE),
    ("Conv2d", (4, 6, 3), {"padding": (1, 2), "padding_mode": "circular"}, IMAGE),
    ("Conv3d", (4, 2, 2), {"stride": (1, 2, 1)}, VOLUME),
    ("MaxPool1d", (2,), {"dilation": 2, "ceil_mode": True}, SIGNAL),
    ("MaxPool2d", (3, 2, 1), {}, IMAGE),
    ("MaxPool2d", (2,), {}, IMAGE[0]),
    ("MaxPool3d", (2,), {}, VOLUME),
    ("AvgPool1d", ((3,), (2,), (1,)), {"count_include_pad": False}, SIGNAL),
    ("AvgPool2d", (3, 2, 1), {"ceil_mode": True}, IMAGE),
    ("AvgPool3d", (2,), {"divisor_override": 3}, VOLUME),
    ("AdaptiveAvgPool1d", (3,), {}, SIGNAL),
    ("AdaptiveAvgPool2d", (1,), {}, IMAGE),
    ("AdaptiveAvgPool2d", ((None, 3),), {}, IMAGE),
    ("AdaptiveAvgPool3d", (2,), {}, VOLUME),
    ("ReLU", (), {}, ROWS),
    ("ReLU", (), {"inplace": True}, ROWS),
    ("LeakyReLU", (0.2,), {}, ROWS),
    ("LeakyReLU", (), {"inplace": True}, ROWS),
    ("SiLU", (), {}, ROWS),
    ("SiLU", (), {"inplace": True}, ROWS),
    ("GELU", (), {}, ROWS),
    ("GELU", ("tanh",), {}, ROWS),
    ("Tanh", (), {}, ROWS),
    ("Sigmoid", (), {}, ROWS),
    ("Softmax", (0,), {}, ROWS),
    ("LogSoftmax", (-1,), {}, ROWS),
    ("Dropout", (1.0,), {}, ROWS),
    ("Identity", (7,), {}, ROWS),
    ("Flatten", (), {}, SIGNAL),
    ("Unflatten", (1, (2, 2)), {}, ROWS),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "args", "options", "x"), LAYERS, ids=[f"{n}{a}{o}" for n, a, o, _ in LAYERS])
def test_layer_matches_pytorch(torch, name, args, options, x):
    ours, theirs = twin_modules(torch, lambda nn: getattr(nn, name)(*args, **options))
    assert_same_run(torch, lambda framework, x: (ours if framework is bz else theirs)(x.clone()), x)
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(mine.grad, other.grad)
    assert_same_state(ours, theirs)
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"track_running_stats": False}], ids=str)
def test_batch_norm_evaluates_with_what_it_saw_in_training(torch, options):
    ours, theirs = twin_modules(torch, lambda nn: nn.BatchNorm1d(4, **options))
    for step in range(3):
        assert_close(ours(bz.tensor(ROWS * (step + 1))), theirs(torch.tensor(ROWS * (step + 1))))
    assert_same_run(torch, lambda framework, x: (ours if framework is bz else theirs).eval()(x), ROWS)
    assert_close(ours.weight.grad, theirs.weight.grad)
    assert_same_state(ours, theirs)


@pytest.mark.parametrize("x", [IMAGE, np.full_like(IMAGE, -np.inf)], ids=["finite", "minus infinity"])
def test_max_pool_tells_where_its_peaks_are(torch, x):
    ours, theirs = twin_modules(torch, lambda nn: nn.MaxPool2d(3, 2, 1, (1, 2), return_indices=True))
    for mine, other in zip(ours(bz.tensor(x)), theirs(torch.tensor(x)), strict=True):
        assert_close(mine, other)


def test_dropout_keeps_the_mean_in_training_and_does_nothing_in_evaluation():
    layer, x = nn.Dropout(0.25), bz.ones(10_000, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    np.testing.assert_allclose(np.unique(y.detach().numpy()), [0, 4 / 3])
    assert y.mean().item() == pytest.approx(1, abs=0.03)
    assert bz.equal(x.grad, y)
    assert layer.eval()(x) is x


def test_layers_start_as_pytorch_starts_them():
    for layer in (nn.Linear(100, 50), nn.Conv2d(4, 50, 5)):
        assert 0.099 < layer.weight.abs().max().item() <= 0.1
        assert 0.05 < layer.bias.abs().max().item() <= 0.1
    table = nn.Embedding(100, 50, padding_idx=1).weight
    assert table.std().item() == pytest.approx(1, abs=0.05)
    assert not table[1].any()


def test_a_recurrent_layer_names_its_mode():
    layers = nn.RNN(1, 1), nn.RNN(1, 1, nonlinearity="relu"), nn.GRU(1, 1), nn.LSTM(1, 1)
    assert [layer.mode for layer in layers] == ["RNN_TANH", "RNN_RELU", "GRU", "LSTM"]


def test_a_pretrained_embedding_is_frozen():
    layer = nn.Embedding.from_pretrained(bz.tensor(ROWS), padding_idx=0)
    assert not layer.weight.requires_grad
    np.testing.assert_array_equal(layer(bz.tensor([2, 0])).numpy(), ROWS[[2, 0]])


@pytest.mark.parametrize("dtype", [bz.bfloat16, bz.float64], ids=str)
def test_layers_keep_their_dtype(dtype):
    model = nn.Sequential(nn.Linear(4, 4, dtype=dtype), nn.RMSNorm(4, dtype=dtype), nn.BatchNorm1d(4, dtype=dtype))
    loss = nn.CrossEntropyLoss(label_smoothing=0.1)(model(bz.tensor(ROWS, dtype=dtype)), bz.tensor([0, 1, 2]))
    loss.backward()
    assert {loss.dtype, model[2].running_var.dtype, *[p.grad.dtype for p in model.parameters()]} == {dtype}


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: nn.Linear(5, 2)(bz.ones(3, 4)), RuntimeError, r"linear: .*\(3, 4\).*\(2, 5\)"),
        (lambda: nn.LayerNorm(5)(bz.ones(3, 4)), RuntimeError, r"layer_norm: .*\(3, 4\).*\(5,\)"),
        (lambda: nn.BatchNorm1d(5)(bz.ones(3, 4)), RuntimeError, r"batch_norm: .*\(3, 4\).*\(5,\)"),
        (lambda: nn.BatchNorm1d(4)(bz.ones(1, 4)), ValueError, "more than one value"),
        (lambda: nn.BatchNorm2d(4)(bz.ones(3, 4)), ValueError, "needs 4 dimensions"),
        (lambda: nn.GroupNorm(3, 4), ValueError, "3 groups"),
        (lambda: nn.Conv2d(3, 4, 3)(bz.ones(1, 2, 5, 5)), RuntimeError, "conv2d: .*3 channels, not 2"),
        (lambda: nn.Conv2d(3, 4, 3)(bz.ones(1, 3, 2, 2)), RuntimeError, "smaller than the kernel"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), ValueError, "2 groups"),
        (lambda: nn.Conv2d(3, 4, 3, stride=2, padding="same"), ValueError, "stride of 1"),
        (lambda: nn.MaxPool2d(2)(bz.ones(3, 4)), RuntimeError, "3 or 4 dimensions"),
        (lambda: nn.Embedding(5, 4)(bz.tensor([5])), IndexError, "embedding: index 5"),
        (lambda: nn.Embedding(5, 4)(bz.tensor([-1])), IndexError, "embedding: index -1"),
        (lambda: nn.Embedding(5, 4)(bz.tensor([1.0])), RuntimeError, "embedding"),
        (lambda: nn.Dropout(1.5), ValueError, "from 0 to 1"),
    ],
)
def test_a_mistake_is_named_at_once(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
