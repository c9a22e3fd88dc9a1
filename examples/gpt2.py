"""Continues a prompt with the real GPT-2, decoding greedily with a key-value cache.

    pip install "brazier-ml[examples]"
    python examples/gpt2.py --prompt "The capital of France is" --tokens 20

The model is ordinary PyTorch-style code. Brazier compiles it during the first few tokens, with no call to ask for it.
"""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

import click

import brazier as bz
from brazier import nn
from brazier.nn import functional as F
from brazier.quantization import QuantScheme, quantize_weights

REPOSITORY = "openai-community/gpt2"
SCHEMES = {"int8": QuantScheme("int8", 64, bz.float16), "int4": QuantScheme("int4", 32, bz.float16)}
#: Shows quantization which of each layer's inputs are large. Any ordinary text would do.
SAMPLE = (
    "The farmers of the valley brought in their harvest early that year. In 1905, Einstein published four papers that "
    'changed physics. "Where are you going?" she asked. The committee will meet on Tuesday to discuss the budget.'
)


@dataclass(frozen=True)
class Config:
    vocabulary: int = 50257
    positions: int = 1024
    width: int = 768
    heads: int = 12
    layers: int = 12
    end_of_text: int | None = 50256


class Cache:
    """One layer's keys and values for the tokens so far, each (batch, heads, length, head width)."""

    def __init__(self) -> None:
        self.keys = self.values = None

    def __len__(self) -> int:
        return 0 if self.keys is None else self.keys.shape[2]

    def extend(self, keys: bz.Tensor, values: bz.Tensor) -> tuple[bz.Tensor, bz.Tensor]:
        if self.keys is not None:
            keys, values = bz.cat([self.keys, keys], dim=2), bz.cat([self.values, values], dim=2)
        self.keys, self.values = keys, values
        return keys, values


# The layers' attributes are named as in the published checkpoint.
class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.heads
        self.c_attn = nn.Linear(config.width, 3 * config.width)
        self.c_proj = nn.Linear(config.width, config.width)

    def forward(self, x: bz.Tensor, cache: Cache) -> bz.Tensor:
        batch, length, width = x.shape
        queries, keys, values = (
            part.view(batch, length, self.heads, -1).transpose(1, 2) for part in self.c_attn(x).split(width, dim=2)
        )
        # The prompt needs the causal mask. After it tokens come one at a time, and each may see all before it.
        is_prompt = len(cache) == 0
        keys, values = cache.extend(keys, values)
        attended = F.scaled_dot_product_attention(queries, keys, values, is_causal=is_prompt)
        return self.c_proj(attended.transpose(1, 2).reshape(batch, length, width))


class MLP(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.c_fc = nn.Linear(config.width, 4 * config.width)
        self.c_proj = nn.Linear(4 * config.width, config.width)

    def forward(self, x: bz.Tensor) -> bz.Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(config.width)
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(config.width)
        self.mlp = MLP(config)

    def forward(self, x: bz.Tensor, cache: Cache) -> bz.Tensor:
        x = x + self.attn(self.ln_1(x), cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.wte = nn.Embedding(config.vocabulary, config.width)
        self.wpe = nn.Embedding(config.positions, config.width)
        self.h = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.ln_f = nn.LayerNorm(config.width)

    def new_caches(self) -> list[Cache]:
        return [Cache() for _ in self.h]

    def hidden(self, ids: bz.Tensor, caches: list[Cache]) -> bz.Tensor:
        start = len(caches[0])
        x = self.wte(ids) + self.wpe(bz.arange(start, start + ids.shape[1], device=ids.device))
        for block, cache in zip(self.h, caches, strict=True):
            x = block(x, cache)
        return x

    def forward(self, ids: bz.Tensor, caches: list[Cache]) -> bz.Tensor:
        """The logits (batch, vocabulary) of the token after `ids` (batch, length): a prompt, or one more token."""
        return F.linear(self.ln_f(self.hidden(ids, caches)[:, -1]), self.wte.weight)

    def all_logits(self, ids: bz.Tensor) -> bz.Tensor:
        """The logits (batch, length, vocabulary) of the token after each position."""
        return F.linear(self.ln_f(self.hidden(ids, self.new_caches())), self.wte.weight)


def load_model(path: str, config: Config) -> GPT2:
    """A model with the weights of a published checkpoint, on the default device."""
    # The checkpoint also holds each layer's causal mask, and stores the layers' matrices as (inputs, outputs).
    weights = {
        name: tensor.T if name.startswith("h.") and tensor.ndim == 2 else tensor
        for name, tensor in bz.load(path, map_location=bz.get_default_device()).items()
        if not name.endswith(".attn.bias")
    }
    model = GPT2(config)
    model.load_state_dict(weights)
    return model.eval()


def quantize(model: GPT2, name: str, sample: list[int]) -> None:
    def run() -> None:
        model.all_logits(bz.tensor([sample], device=model.wte.weight.device))

    quantize_weights(model, SCHEMES[name], "h", run=run)
    # The token table also makes the logits, which are too sensitive for fewer than 8 bits.
    quantize_weights(model, SCHEMES["int8"], "wte", run=run)


def check_request(prompt: list[int], count: int, config: Config) -> None:
    if not prompt:
        raise click.UsageError("The prompt is empty. Give --prompt some text to continue.")
    if len(prompt) + count > config.positions:
        raise click.UsageError(
            f"GPT-2 has {config.positions} positions, but the prompt takes {len(prompt)} and --tokens asks for "
            f"{count} more. Shorten the prompt or ask for fewer tokens."
        )


def generate(model: GPT2, prompt: list[int], count: int) -> Iterator[int]:
    """Yields the likeliest next token `count` times, or until the model ends the text."""
    caches, unseen = model.new_caches(), prompt
    for _ in range(count):
        with bz.no_grad():
            token = model(bz.tensor([unseen], device=model.wte.weight.device), caches).argmax().item()
        yield token
        if token == model.config.end_of_text:
            return
        unseen = [token]


def download(filename: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(REPOSITORY, filename)
    except OSError as error:
        raise click.ClickException(f"Cannot download {filename} of {REPOSITORY}: {error}") from None


@click.command(context_settings={"show_default": True})
@click.option("--prompt", default="The capital of France is", help="The text to continue.")
@click.option("--tokens", "count", type=click.IntRange(min=1), default=20, help="How many tokens to add.")
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
@click.option("--quantize", "scheme", type=click.Choice(list(SCHEMES)), help="Store the weights in fewer bits.")
def main(prompt: str, count: int, device: str | None, scheme: str | None) -> None:
    """Continue a prompt with GPT-2."""
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    try:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    except ModuleNotFoundError as error:
        raise click.ClickException(f'{error}. Install it with `pip install "brazier-ml[examples]"`.') from None

    config, ids = Config(), tokenizer.encode(prompt).ids
    check_request(ids, count, config)
    model = load_model(download("model.safetensors"), config)
    if scheme:
        quantize(model, scheme, tokenizer.encode(SAMPLE).ids)
    bz.synchronize()

    added, seconds, before = [], [], time.perf_counter()
    for token in generate(model, ids, count):
        added.append(token)
        seconds.append(time.perf_counter() - before)
        before = time.perf_counter()

    click.echo(tokenizer.decode(ids + added))
    click.echo(
        f"\n{1 / statistics.median(seconds):.1f} tokens per second (the median step; "
        f"all {len(added)} took {sum(seconds):.2f} s with the prompt and compilation)"
    )


if __name__ == "__main__":
    main()
