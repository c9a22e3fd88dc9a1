"""The demo's model: a small GPT over characters, with its training loop and its sampler."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import brazier as bz
from brazier import nn
from brazier.nn import functional as F


@dataclass(frozen=True)
class Config:
    """With these sizes a training step is about 4 GFLOP."""

    vocabulary: int
    window: int = 64
    width: int = 128
    heads: int = 4
    layers: int = 3
    batch: int = 16
    peak_learning_rate: float = 4e-3


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.heads
        self.attention_norm = nn.LayerNorm(config.width)
        self.query_key_value = nn.Linear(config.width, 3 * config.width)
        self.projection = nn.Linear(config.width, config.width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, 4 * config.width),
            nn.GELU(approximate="tanh"),
            nn.Linear(4 * config.width, config.width),
        )

    def forward(self, x: bz.Tensor) -> bz.Tensor:
        batch, length, width = x.shape
        packed = self.query_key_value(self.attention_norm(x)).view(batch, length, 3, self.heads, -1)
        query, key, value = packed.permute(2, 0, 3, 1, 4).unbind(0)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(x)


class CharGPT(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.characters = nn.Embedding(config.vocabulary, config.width)
        self.positions = nn.Parameter(0.1 * bz.randn(config.window, config.width))
        self.blocks = nn.Sequential(*(Block(config) for _ in range(config.layers)))
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, config.vocabulary)
        nn.init.normal_(self.characters.weight, std=0.1)

    def forward(self, ids: bz.Tensor) -> bz.Tensor:
        """From characters (batch, window) to the logits of each one's successor (batch, window, vocabulary)."""
        return self.head(self.norm(self.blocks(self.characters(ids) + self.positions)))


def train(model: CharGPT, text: bz.Tensor, steps: int) -> Iterator[float]:
    """Trains on random windows of `text`, and yields the loss of each step."""
    config = model.config
    optimizer = bz.optim.AdamW(model.parameters(), betas=(0.9, 0.99))
    offsets = bz.arange(config.window + 1, device=text.device)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = config.peak_learning_rate * _warm_up_and_decay(step, steps)
        windows = text[bz.randint(len(text) - config.window, (config.batch, 1), device=text.device) + offsets]
        loss = F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def _warm_up_and_decay(step: int, steps: int) -> float:
    return min(1, 20 * (step + 1) / steps) * (0.55 + 0.45 * math.cos(math.pi * step / steps))


def sample(model: CharGPT, start: list[int], length: int, temperature: float = 0.7) -> list[int]:
    """`length` characters that follow `start`. It must fill the window, so that every step has the same shapes."""
    ids = list(start)
    with bz.no_grad():
        for _ in range(length):
            window = bz.tensor([ids[-model.config.window :]], device=model.positions.device)
            chances = bz.softmax(model(window)[0, -1] / temperature, dim=-1)
            ids.append(int(bz.multinomial(chances, 1).item()))
    return ids[len(start) :]
