"""Models of several kinds, each with its example inputs."""

import brazier as bz
from brazier import nn
from brazier._cli.char_gpt import CharGPT, Config
from brazier.quantization import QuantScheme, quantize_weights

F = nn.functional


def mnist():
    layers = []
    for inputs, outputs in ((1, 16), (16, 32), (32, 64)):
        norm = nn.BatchNorm2d(outputs)
        for x in (norm.running_mean, norm.running_var, norm.weight.data, norm.bias.data):
            x.uniform_(0.5, 1.5)
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.MaxPool2d(2), norm, nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(), nn.Linear(576, 10)).eval(), [bz.rand(1, 1, 28, 28)]


def transformer():
    return CharGPT(Config(37, window=13, width=32, heads=2, layers=2)).eval(), [bz.randint(37, (2, 13))]


def quantized(make, *scheme):
    def made():
        model, inputs = make()
        return quantize_weights(model, QuantScheme(*scheme)), inputs

    return made


def recurrent():
    lstm = nn.LSTM(7, 9, batch_first=True, bidirectional=True)
    return lambda x: lstm(x), [bz.randn(3, 4, 7)]


def positions():
    rotary, added = nn.RotaryEncoding(8), nn.PositionalEncoding(8)
    return lambda x: (rotary(x, 100_000), rotary(added(x), 100_000)), [bz.randn(2, 5, 8)]


def corners():
    weight, empty = bz.randn(4, 3), bz.zeros(0, 3)

    def model(x, unused, none, scalar):
        constants = weight.T, weight[1, 1], bz.arange(3), empty
        twice = x + scalar
        return *constants, twice, twice, twice[1:], scalar, none + 1, none.sum(), none.T @ none, x @ empty.T

    return model, [bz.randn(3), bz.randn(7), bz.zeros(0, 3), bz.tensor(2.0)]


def images():
    layers = [nn.Conv2d(3, 10, 5, 2), nn.Hardswish(), nn.Conv2d(10, 10, 3, groups=10), nn.GroupNorm(2, 10)]
    layers += [nn.ConvTranspose2d(10, 6, 3, 2), nn.Conv2d(6, 4, 3, groups=2, dilation=2), nn.Upsample(scale_factor=2)]
    return nn.Sequential(*layers, nn.AvgPool2d(3)), [bz.randn(2, 3, 17, 19)]


def large_convolution():
    return nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 5, 1)), [bz.randn(1, 64, 23, 22)]


def assorted():
    weight = bz.randn(5, 6)

    def model(x, counts, flags):
        waves = x.sin() + x.cos() * bz.atan2(x, x.flip(0)) + x.abs() ** 1.5 + (3 * x).floor() + x.round() + x.erf()
        halves = (x.half() + x.bfloat16()).float()
        products = x @ x.T @ x, (x @ weight).T, weight, x
        return waves, halves, *products, x.cumsum(1), *x.topk(2), counts % 3, bz.where(flags, x, 0).argmax(1), x > 0

    return model, [bz.randn(4, 5), bz.arange(-3, 4, dtype=bz.int32), bz.rand(4, 5) > 0.5]


MODELS = {
    "mnist": mnist,
    "transformer": transformer,
    "mnist in int8": quantized(mnist, "int8", -1),
    "transformer in int4": quantized(transformer, "int4", 16, bz.float16),
    "recurrent": recurrent,
    "positions": positions,
    "corners": corners,
    "images": images,
    "large convolution": large_convolution,
    "assorted": assorted,
}


def captured(name):
    """The program, its inputs, and what Python gives for them."""
    from brazier._tensor.trees import tensors_in

    model, inputs = MODELS[name]()
    with bz.no_grad():
        expected = [x.numpy() for x in tensors_in(model(*inputs))]
    return bz.export.export(model, [bz.zeros_like(x) for x in inputs]), inputs, expected
