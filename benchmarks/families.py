"""Workloads of other families, which show whether a gain is general."""

import itertools

from framework import DEVICE, F, compiled, integers, nn, normal, prepared, size, t
from models import Transformer, mlp
from workloads import inference, training


def unit(inputs, outputs, kernel=1, stride=1, groups=1):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU6())


class InvertedResidual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        wide, self.adds = 6 * inputs, stride == 1 and inputs == outputs
        self.layers = nn.Sequential(unit(inputs, wide), unit(wide, wide, 3, stride, wide), *unit(wide, outputs)[:2])

    def forward(self, x):
        return x + self.layers(x) if self.adds else self.layers(x)


def mobile_net(stages):
    layers, width = [unit(3, 16, 3, 2)], 16
    for outputs, count, stride in stages:
        layers += [InvertedResidual(outputs if n else width, outputs, 1 if n else stride) for n in range(count)]
        width = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))


class LlamaBlock(nn.Module):
    """With its norms, rotary positions and attention written by hand."""

    def __init__(self, width):
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(width, 3 * width, bias=False) for _ in range(2))
        self.down = nn.Linear(3 * width, width, bias=False)
        self.gain1, self.gain2 = (nn.Parameter(t.ones(width)) for _ in range(2))

    def forward(self, x):
        batch, length, width = x.shape
        angles = t.outer(t.arange(length, device=x.device), 1e4 ** (-t.arange(32, device=x.device) / 32)).repeat(1, 2)
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)

        def normed(x, gain):
            return x * t.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6).to(x.dtype) * gain

        def rotated(x):
            return x * cos + t.cat([-x[..., 32:], x[..., :32]], -1) * sin

        h = normed(x, self.gain1)
        q, k, v = (layer(h).view(batch, length, -1, 64).transpose(1, 2) for layer in (self.q, self.k, self.v))
        hidden = t.ones(length, length, dtype=t.bool, device=x.device).triu(1)
        scores = (rotated(q) @ rotated(k).transpose(2, 3) / 8).masked_fill(hidden, float("-inf"))
        x = x + self.o((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, width))
        h = normed(x, self.gain2)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class UNet(nn.Module):
    def __init__(self, width):
        super().__init__()

        def level(inputs, outputs):
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU())

        self.down = nn.ModuleList([level(3, width), level(width, 2 * width), level(2 * width, 4 * width)])
        self.up = nn.ModuleList([level(6 * width, 2 * width), level(3 * width, width)])
        self.head = nn.Conv2d(width, 10, 1)

    def forward(self, x):
        skips = [self.down[0](x)]
        for level in self.down[1:]:
            skips.append(level(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for level in self.up:
            x = level(t.cat([F.interpolate(x, scale_factor=2.0), skips.pop()], 1))
        return self.head(x).permute(0, 2, 3, 1)


def mobile_infer():
    model = prepared(mobile_net([(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2)])).eval()
    return inference(model, lambda: (normal(size(1, 64), 3, 224, 224),))


def mobile_train():
    batch, side = size((16, 64), (128, 224))
    model = mobile_net([(24, 2, 2), (32, 2, 2)])
    return training(model, lambda: (normal(batch, 3, side, side), integers(10, batch)))


def llama_train():
    width, shape = size((256, (4, 128)), (1024, (8, 512)))
    model = nn.Sequential(nn.Embedding(1000, width), LlamaBlock(width), LlamaBlock(width), nn.Linear(width, 1000))
    return training(model, lambda: (integers(1000, *shape), integers(1000, *shape)))


def unet_train():
    width, batch, side = size((16, 4, 64), (64, 16, 128))
    return training(UNet(width), lambda: (normal(batch, 3, side, side), integers(10, batch, side, side)))


def odd_train():
    widths, batch = size(((301, 517, 259, 13), 123), ((1001, 2051, 1027, 13), 3001))
    return training(mlp(*widths), lambda: (normal(batch, widths[0]), integers(13, batch)))


def varying_lengths():
    """Each step encodes sequences of five lengths, which differ from those of the step before."""
    model = prepared(Transformer(1000, size(256, 768), 4, causal=False)).eval()
    run, batches = compiled(model, dynamic=True), [integers(1000, size(2, 8), length) for length in range(23, 200, 12)]
    turns = itertools.cycle(batches[start::3] for start in range(3))
    return t.no_grad()(lambda: t.stack([run(ids).mean(1) for ids in next(turns)]))


def bert_bfloat16():
    model = prepared(Transformer(30522, 768, 4, causal=False)).eval().to(t.bfloat16)
    return inference(model, lambda: (integers(30522, size(1, 8), 128),))


def autocast_train():
    """Weights and optimizer in float32, and products in bfloat16."""
    sizes, shape = size(((2048, 256, 2), (4, 128)), ((50304, 768, 12), (16, 1024)))
    model = prepared(Transformer(*sizes)).to(t.float32)
    batches = itertools.cycle([(integers(sizes[0], *shape), integers(sizes[0], *shape)) for _ in range(2)])
    optimizer = t.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    loss_of = compiled(lambda x, y: F.cross_entropy(model(x).flatten(0, -2), y.flatten()))

    def step():
        optimizer.zero_grad()
        with t.autocast(DEVICE, t.bfloat16):
            loss = loss_of(*next(batches))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
