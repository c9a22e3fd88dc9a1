"""From equal weights, layers and losses follow PyTorch's over several optimizer steps."""

import copy
import pickle

import pytest

import brazier as bz
from tests.nn.arrays import ARRAYS
from tests.nn.twins import Names, assert_all_close, assert_same_state, on_devices, twin_modules, weighted_total

#: Layers of one image, apart by spaces.
PLAIN = """
ReLU6() ELU(0.5) CELU(2.0) SELU(True) Mish() GLU() LogSigmoid() Tanhshrink() Softsign() Hardtanh(-0.5,2.0) Hardsigmoid()
Hardswish() Hardshrink(0.3) Softshrink(0.3) Softplus(2.0) Threshold(0.1,-2) Softmin(1) Softmax2d() PReLU() PReLU(4)
RReLU().eval() Dropout2d(1.0) Dropout3d(1.0) AlphaDropout(1.0) FeatureAlphaDropout(0.0)
InstanceNorm2d(4) InstanceNorm2d(4,affine=True,track_running_stats=True) LocalResponseNorm(3,0.5)
ConvTranspose2d(4,6,3,2,1,1) ConvTranspose2d(4,6,(2,3),groups=2,bias=False,dilation=2)
AdaptiveMaxPool2d((3,2),True) LPPool2d(2,2) Upsample(scale_factor=2) Upsample((5,9),mode='bicubic')
UpsamplingNearest2d(5) UpsamplingBilinear2d(scale_factor=1.5) PixelShuffle(2) ChannelShuffle(2) Unfold(2,padding=1)
ZeroPad1d(1) ZeroPad2d((1,0,2,1)) ZeroPad3d(1) ConstantPad1d((0,2),1.5) ConstantPad2d(1,2.0) ConstantPad3d(1,3.0)
ReflectionPad2d(2) ReplicationPad2d(2) CircularPad2d((1,2,0,1)) ReflectionPad3d(1) ReplicationPad3d(1) CircularPad3d(1)
"""

PACKED = "nn.utils.rnn.pack_padded_sequence(sequence, [3, 5, 1], enforce_sorted=False)"
SMALL = "4, 2, 6, 0.0"

#: A module, and its arguments.
MODULES = [
    *[(layer, "image.clone()") for layer in PLAIN.split()],
    *[(f"{kind}Pad1d(2)", "signal") for kind in ("Reflection", "Replication", "Circular")],
    ("InstanceNorm1d(4, track_running_stats=True, momentum=0.3)", "signal[0]"),
    ("Sequential(nn.Embedding(3, 4, 0), nn.LayerNorm(4), nn.Linear(4, 6), nn.GELU(), nn.RMSNorm(6))", "IDS"),
    ("Sequential(nn.Conv1d(4, 4, 2, bias=False), nn.BatchNorm1d(4), nn.SiLU(), nn.AvgPool1d(2))", "signal"),
    ("Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 2, 3, padding='same'), nn.ReLU(), nn.MaxPool2d(2))", "image"),
    ("Sequential(nn.Conv3d(4, 4, 2, groups=2), nn.GroupNorm(2, 4), nn.BatchNorm3d(4))", "volume"),
    ("Dropout1d(1.0)", "signal"),
    ("InstanceNorm3d(4, affine=True)", "volume"),
    ("ConvTranspose1d(4, 2, 3, 3)", "signal, (2, 2, 23)"),
    ("ConvTranspose3d(4, 2, 2, (1, 2, 1))", "volume"),
    ("AdaptiveMaxPool1d(3)", "signal"),
    ("AdaptiveMaxPool3d(2)", "volume"),
    ("FractionalMaxPool2d(2, 3, _random_samples=DRAWS[..., :2].contiguous())", "image"),
    ("FractionalMaxPool3d((1, 2, 2), 2, _random_samples=DRAWS)", "volume"),
    ("LPPool1d(4, 3, 2)", "signal"),
    ("LPPool3d(2, 2)", "volume"),
    ("MaxUnpool1d(2)", "*F.max_pool1d(signal, 2, return_indices=True), (7,)"),
    ("MaxUnpool2d(2)", "*F.max_pool2d(image, 2, return_indices=True)"),
    ("MaxUnpool3d(2)", "*F.max_pool3d(volume, 2, return_indices=True), volume.shape"),
    ("PixelUnshuffle(2)", "image[:, :, 1:]"),
    ("Fold((3, 4), 2)", "signal[..., :6]"),
    ("Bilinear(4, 4, 2)", "x, y"),
    ("EmbeddingBag(3, 4, padding_idx=0)", "IDS, OFFSETS"),
    ("EmbeddingBag(3, 4, 1.0, mode='max')", "IDS.view(2, 3)"),
    ("CosineSimilarity(0)", "x, y"),
    ("PairwiseDistance(3.0)", "x, y"),
    ("RNNCell(4, 6, nonlinearity='relu')", "x"),
    ("GRUCell(4, 6, bias=False)", "x[0], state[0, 0]"),
    ("LSTMCell(4, 6)", "x, (state[0], state[1])"),
    ("RNN(4, 6, 2)", "sequence"),
    ("RNN(4, 6, 1, 'relu', False, True)", "sequence[0], state[:1, 0]"),
    ("GRU(4, 6, batch_first=True)", "sequence"),
    ("GRU(4, 6, 2, bidirectional=True)", f"{PACKED}, state"),
    ("LSTM(4, 6)", "short"),
    ("LSTM(4, 6, 2, dropout=1.0, batch_first=True)", "sequence"),
    ("LSTM(4, 6, 2, bidirectional=True, proj_size=2)", "sequence, (state[..., :2], state)"),
    ("LSTM(4, 6, bidirectional=True, proj_size=3)", PACKED),
    ("MultiheadAttention(4, 2)", "sequence, sequence, sequence, PADDING, True, FUTURE"),
    ("MultiheadAttention(4, 2)", "short, sequence, other, attn_mask=bias, average_attn_weights=False"),
    ("MultiheadAttention(4, 1)", "sequence, sequence, sequence, None, False, FUTURE, is_causal=True"),
    ("MultiheadAttention(4, 2, bias=False)", "short[:, 0], other[:, 0], other[:, 0], PADDING[0]"),
    ("MultiheadAttention(4, 2, 0.0, True, True, True)", "sequence, other, other, PADDING, False"),
    ("MultiheadAttention(4, 2, kdim=3, vdim=2, batch_first=True)", "sequence, other[..., :3], other[..., :2]"),
    (f"TransformerEncoderLayer({SMALL})", "sequence, FUTURE, PADDING"),
    (f"TransformerEncoderLayer({SMALL}, 'gelu', 0.1, True, True, False)", "sequence"),
    (f"TransformerDecoderLayer({SMALL}, nn.SiLU(), norm_first=True)", "short, sequence, memory_mask=bias"),
    (f"TransformerEncoder(nn.TransformerEncoderLayer({SMALL}), 2, nn.LayerNorm(4))", "sequence, FUTURE, None, True"),
    (f"TransformerDecoder(nn.TransformerDecoderLayer({SMALL}), 2)", "sequence, other, FUTURE, None, PADDING, PADDING"),
    ("Transformer(4, 2, 1, 1, 6, 0.0)", "short, sequence, tgt_mask=nn.Transformer.generate_square_subsequent_mask(5)"),
    ("utils.weight_norm(nn.Conv1d(4, 2, 3))", "signal"),
    ("utils.weight_norm(nn.GRU(4, 6), 'weight_hh_l0', None)", "sequence"),
    ("utils.spectral_norm(nn.Linear(4, 3))", "x"),
    ("utils.spectral_norm(nn.ConvTranspose1d(4, 2, 3), n_power_iterations=2)", "signal"),
    ("utils.parametrizations.weight_norm(nn.Conv1d(4, 2, 3), dim=2)", "signal"),
    ("utils.parametrizations.weight_norm(nn.Linear(4, 3), 'bias')", "x"),
    ("utils.parametrizations.spectral_norm(nn.Conv2d(4, 2, 3))", "image"),
    ("utils.parametrize.register_parametrization(nn.Linear(4, 3), 'weight', nn.Linear(4, 4))", "x"),
]

#: A loss without its reduction, and its arguments. `h` is a layer's result.
LOSSES = [
    ("CrossEntropyLoss(WEIGHT, ignore_index=0, label_smoothing=0.1, ", "h, CLASSES"),
    ("NLLLoss(", "h.log_softmax(1), CLASSES"),
    ("MSELoss(", "h, y"),
    ("L1Loss(", "h, y"),
    ("HuberLoss(delta=0.5, ", "h, y"),
    ("SmoothL1Loss(beta=2.0, ", "h, y"),
    ("BCELoss(WEIGHT, ", "h.sigmoid(), BITS"),
    ("BCEWithLogitsLoss(pos_weight=WEIGHT, ", "h, BITS"),
    ("KLDivLoss(", "h.log_softmax(1), chance"),
    ("PoissonNLLLoss(full=True, ", "h, COUNTS"),
    ("GaussianNLLLoss(", "h, y, h.sigmoid()"),
    ("SoftMarginLoss(", "h, SIGNS"),
    ("HingeEmbeddingLoss(0.5, ", "h, SIGNS"),
    ("MarginRankingLoss(0.5, ", "h, y, SIGNS"),
    ("CosineEmbeddingLoss(-0.5, ", "h, y, SIGNS[:, 0]"),
    ("MultiMarginLoss(weight=WEIGHT, ", "h, CLASSES"),
    ("MultiLabelMarginLoss(", "h, LABELS"),
    ("MultiLabelSoftMarginLoss(WEIGHT, ", "h, BITS"),
    ("TripletMarginLoss(2.0, 1.0, swap=True, ", "h, y, z"),
    ("TripletMarginWithDistanceLoss(distance_function=nn.CosineSimilarity(), ", "h, y, z"),
    ("CTCLoss(", "(frames + h).log_softmax(2), TEXTS, (7, 6, 4), (3, 2, 1)"),
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def twins(torch, code):
    return twin_modules(torch, lambda nn: eval(f"nn.{code}", {}, Names(bz if nn is bz.nn else torch, ARRAYS)))


def train(framework, module, call, steps):
    """Each step's results and gradients of the inputs, and the results in evaluation at the end."""
    parameters, seen = list(module.parameters()), []
    for step in range(steps + 1):
        names = Names(framework, ARRAYS)
        names["m"] = module if step < steps else module.eval()
        result = eval(call, {}, names)
        module.zero_grad()
        weighted_total(framework, result).backward()
        seen.append((result, names.grads()))
        if parameters:
            framework.optim.SGD(parameters, lr=0.01).step()
    return seen


@pytest.mark.parametrize("code", dict(MODULES))
def test_a_layer_prints_as_in_pytorch(torch, code):
    ours, theirs = twins(torch, code)
    assert repr(ours) == repr(theirs).replace("NonDynamicallyQuantizableLinear", "Linear")


@pytest.mark.parametrize(
    ("row", "device"), on_devices(MODULES, ["LSTM(4, 6)", "MultiheadAttention(4, 1)"], name=" of ".join)
)
def test_a_layer_trains_as_in_pytorch(torch, use_device, row, device):
    use_device(device)
    code, arguments = row
    ours, theirs = twins(torch, code)
    assert [name for name, _ in ours.named_parameters()] == [name for name, _ in theirs.named_parameters()]
    ours = pickle.loads(pickle.dumps(copy.deepcopy(ours)))
    steps = 3 if ours.state_dict() else 1
    assert_all_close(train(bz, ours, f"m({arguments})", steps), train(torch, theirs, f"m({arguments})", steps))
    assert_same_state(ours, theirs)


@pytest.mark.parametrize("reduction", ["mean", pytest.param("sum", marks=pytest.mark.thorough), "none"])
@pytest.mark.parametrize(("row", "device"), on_devices(LOSSES, name=lambda row: row[0]))
def test_a_loss_trains_as_in_pytorch(torch, use_device, row, device, reduction):
    use_device(device)
    loss, arguments = row
    ours, theirs = twins(torch, f"ModuleList([nn.Linear(4, 4), nn.{loss}reduction='{reduction}')])")
    call = f"(h := m[0](x), m[1]({arguments}))[1]"
    assert_all_close(train(bz, ours, call, 3), train(torch, theirs, call, 3))
    assert_same_state(ours, theirs)


@pytest.mark.parametrize(
    "code", ["LSTM(30, 50)", "GRUCell(30, 50)", "Bilinear(20, 9, 200)", "ConvTranspose1d(9, 200, 3)"]
)
def test_starting_values_spread_as_in_pytorch(torch, on_numpy, code):
    torch.manual_seed(0)
    for ours, theirs in zip(*[eval(f"nn.{code}", {"nn": t.nn}).parameters() for t in (bz, torch)], strict=True):
        assert ours.abs().max().item() == pytest.approx(theirs.abs().max().item(), rel=0.05)
