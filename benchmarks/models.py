"""Ordinary PyTorch-style models. The same text runs on every contender."""

import itertools

from framework import F, nn, t


def mlp(*widths):
    layers = [layer for a, b in itertools.pairwise(widths) for layer in (nn.Linear(a, b), nn.GELU())]
    return nn.Sequential(*layers[:-1])


def conv_bn(inputs, outputs, kernel, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.a, self.b, self.c = (
            conv_bn(inputs, width, 1),
            conv_bn(width, width, 3, stride),
            conv_bn(width, 4 * width, 1),
        )
        self.skip = nn.Identity() if inputs == 4 * width else conv_bn(inputs, 4 * width, 1, stride)

    def forward(self, x):
        return F.relu(self.c(F.relu(self.b(F.relu(self.a(x))))) + self.skip(x))


class ResNet(nn.Module):
    def __init__(self, depths=(3, 4, 6, 3), width=64, classes=1000):
        super().__init__()
        self.stem = conv_bn(3, width, 7, 2)
        blocks, inputs = [], width
        for stage, depth in enumerate(depths):
            for index in range(depth):
                blocks.append(Bottleneck(inputs, width << stage, 2 if stage and not index else 1))
                inputs = 4 * width << stage
        self.blocks, self.head = nn.Sequential(*blocks), nn.Linear(inputs, classes)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.stem(x)), 3, 2, 1)
        return self.head(self.blocks(x).mean((2, 3)))


class Block(nn.Module):
    def __init__(self, width, causal):
        super().__init__()
        self.causal = causal
        self.norm1, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm2, self.mlp = nn.LayerNorm(width), mlp(width, 4 * width, width)

    def forward(self, x, past=None):
        batch, length, width = x.shape
        q, k, v = (part.view(batch, length, -1, 64).transpose(1, 2) for part in self.qkv(self.norm1(x)).chunk(3, -1))
        if past is not None:
            k, v = t.cat([past[0], k], 2), t.cat([past[1], v], 2)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal and past is None)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(self.norm2(x)), (k, v)


class Transformer(nn.Module):
    def __init__(self, vocabulary, width, depth, causal=True):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(1024, width)
        self.blocks, self.norm = nn.ModuleList(Block(width, causal) for _ in range(depth)), nn.LayerNorm(width)

    def hidden(self, ids, cache=None):
        start = cache[0][0].shape[2] if cache else 0
        x = self.tokens(ids) + self.positions(t.arange(start, start + ids.shape[1], device=ids.device))
        new_cache = []
        for index, block in enumerate(self.blocks):
            x, keys_values = block(x, cache[index] if cache else None)
            new_cache.append(keys_values)
        return self.norm(x), new_cache

    def forward(self, ids):
        x, _ = self.hidden(ids)
        return F.linear(x, self.tokens.weight) if self.blocks[0].causal else x


class NormLSTM(nn.Module):
    """A recurrent cell that no library ships, as a researcher would write it."""

    def __init__(self, width, classes):
        super().__init__()
        self.input, self.state = nn.Linear(width, 4 * width), nn.Linear(width, 4 * width, bias=False)
        self.norm, self.head = nn.LayerNorm(4 * width), nn.Linear(width, classes)

    def forward(self, x):
        h = c = t.zeros_like(x[:, 0])
        for projected in self.input(x).unbind(1):
            i, f, g, o = self.norm(projected + self.state(h)).chunk(4, -1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return self.head(h)
