"""The demo's model: a small GPT over characters, with its training and its sampler."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import brazier as bz
from brazier import nn, train
from brazier.nn import functional as F
from brazier.train import metrics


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


@dataclass
class Windows:
    """So many batches of random windows of a text, each with the characters that follow."""

    text: bz.Tensor
    config: Config
    batches: int

    def __len__(self) -> int:
        return self.batches

    def __iter__(self) -> Iterator[tuple[bz.Tensor, bz.Tensor]]:
        text, window = self.text, self.config.window
        offsets = bz.arange(window + 1, device=text.device)
        for _ in range(self.batches):
            windows = text[bz.randint(len(text) - window, (self.config.batch, 1), device=text.device) + offsets]
            yield windows[:, :-1], windows[:, 1:]


def predict_next(model: CharGPT, batch: tuple[bz.Tensor, bz.Tensor]) -> train.Output:
    logits, following = model(batch[0]), batch[1]
    return train.SequenceOutput(F.cross_entropy(logits.flatten(0, 1), following.flatten()), logits, following)


def fit(model: CharGPT, text: bz.Tensor, steps: int) -> train.LearnerSummary:
    """Trains in up to ten epochs, and validates on the text's last twentieth."""
    config, held_out = model.config, len(text) // 20
    epochs = max(count for count in range(1, 11) if steps % count == 0)
    optimizer = bz.optim.AdamW(model.parameters(), lr=config.peak_learning_rate, betas=(0.9, 0.99))
    scheduler = bz.optim.lr_scheduler.LambdaLR(optimizer, lambda step: _warm_up_and_decay(step, steps))
    shown = [metrics.Accuracy(), metrics.LearningRate(), metrics.IterationSpeed(name="Speed")]
    learner = train.Learner(model, optimizer, step=predict_next, scheduler=scheduler, metrics=shown)
    data = Windows(text[:-held_out], config, steps // epochs), Windows(text[-held_out:], config, 1 + steps // 125)
    return learner.fit(*data, epochs=epochs)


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
