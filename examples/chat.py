"""Chats with a language model of the Llama family, by default SmolLM2 with 135 million parameters.

    pip install "brazier-ml[examples]"
    python examples/chat.py
    python examples/chat.py --prompt "What is the capital of France?"

The weights go from the published files into the model one tensor at a time, and no random ones are drawn first.
"""

import json
import statistics
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import click

import brazier as bz
from brazier import nn
from brazier.nn import functional as F

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model*.safetensors*"]


@dataclass(frozen=True)
class Config:
    vocabulary: int
    positions: int
    width: int
    hidden_width: int
    layers: int
    heads: int
    key_heads: int
    head_width: int
    rotary_base: float
    epsilon: float
    is_tied: bool
    end_tokens: tuple[int, ...]


def read_config(folder: Path) -> Config:
    given = json.loads((folder / "config.json").read_bytes())
    rotary = given.get("rope_scaling") or given.get("rope_parameters") or {}
    variant = (given.get("model_type"), given.get("hidden_act"), rotary.get("rope_type", rotary.get("type", "default")))
    if variant != ("llama", "silu", "default"):
        raise click.ClickException(
            f"This example runs Llama with SiLU and unscaled rotary positions, but the model is {variant}."
        )
    heads, end = given["num_attention_heads"], given["eos_token_id"]
    return Config(
        vocabulary=given["vocab_size"],
        positions=given["max_position_embeddings"],
        width=given["hidden_size"],
        hidden_width=given["intermediate_size"],
        layers=given["num_hidden_layers"],
        heads=heads,
        key_heads=given.get("num_key_value_heads") or heads,
        head_width=given.get("head_dim") or given["hidden_size"] // heads,
        rotary_base=rotary.get("rope_theta", given.get("rope_theta", 10_000)),
        epsilon=given["rms_norm_eps"],
        is_tied=given.get("tie_word_embeddings", False),
        end_tokens=tuple(end) if isinstance(end, list) else (end,),
    )


# The layers' attributes are named as in the published checkpoint.
class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.head_width = config.head_width
        self.q_proj = nn.Linear(config.width, config.heads * config.head_width, bias=False)
        self.k_proj = nn.Linear(config.width, config.key_heads * config.head_width, bias=False)
        self.v_proj = nn.Linear(config.width, config.key_heads * config.head_width, bias=False)
        self.o_proj = nn.Linear(config.heads * config.head_width, config.width, bias=False)
        self.rotary = nn.RotaryEncoding(config.head_width, config.rotary_base, interleaved=False)

    def forward(self, x: bz.Tensor, cache: nn.KVCache) -> bz.Tensor:
        queries, keys, values = (
            layer(x).unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for layer in (self.q_proj, self.k_proj, self.v_proj)
        )
        start = cache.position
        queries = self.rotary(queries, start)
        keys, values = cache.update(self.rotary(keys, start), values)
        # The prompt needs the causal mask. After it tokens come one at a time, and each may see all before it.
        attended = F.scaled_dot_product_attention(queries, keys, values, is_causal=start == 0, enable_gqa=True)
        return self.o_proj(attended.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.width, config.hidden_width, bias=False)
        self.up_proj = nn.Linear(config.width, config.hidden_width, bias=False)
        self.down_proj = nn.Linear(config.hidden_width, config.width, bias=False)

    def forward(self, x: bz.Tensor) -> bz.Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(config.width, config.epsilon)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = nn.RMSNorm(config.width, config.epsilon)
        self.mlp = MLP(config)

    def forward(self, x: bz.Tensor, cache: nn.KVCache) -> bz.Tensor:
        x = x + self.self_attn(self.input_layernorm(x), cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocabulary, config.width)
        self.layers = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.RMSNorm(config.width, config.epsilon)
        self.lm_head = nn.Linear(config.width, config.vocabulary, bias=False)
        if config.is_tied:
            self.lm_head.weight = self.embed_tokens.weight

    def new_caches(self) -> list[nn.KVCache]:
        return [nn.KVCache() for _ in self.layers]

    def forward(self, ids: bz.Tensor, caches: list[nn.KVCache]) -> bz.Tensor:
        """The logits (batch, vocabulary) of the token after `ids` (batch, length): a prompt, or one more token."""
        x = self.embed_tokens(ids)
        for block, cache in zip(self.layers, caches, strict=True):
            x = block(x, cache)
        return self.lm_head(self.norm(x[:, -1]))


def load_model(folder: Path) -> Llama:
    """A float32 model on the default device, from a Hugging Face folder with one file of weights or several."""
    model = nn.utils.skip_init(Llama, read_config(folder))
    bz.store.load_module(model, folder, remap=bz.store.KeyRemapper({r"^model\.": ""}))
    return model.eval()


def generate(model: Llama, prompt: list[int], count: int, temperature: float = 0.0) -> Iterator[int]:
    """Yields up to `count` tokens, until the model ends its turn. At temperature 0, each is the likeliest."""
    caches, unseen = model.new_caches(), prompt
    for _ in range(count):
        with bz.no_grad():
            (logits,) = model(bz.tensor([unseen], device=model.norm.weight.device), caches)
            token = (bz.multinomial((logits / temperature).softmax(0), 1) if temperature else logits.argmax()).item()
        if token in model.config.end_tokens:
            return
        yield token
        unseen = [token]


class Conversation:
    """The messages so far, and the model's own way of writing them as tokens."""

    def __init__(self, folder: Path) -> None:
        from jinja2.sandbox import ImmutableSandboxedEnvironment
        from tokenizers import Tokenizer

        settings, template = json.loads((folder / "tokenizer_config.json").read_bytes()), folder / "chat_template.jinja"
        source = template.read_text("utf-8") if template.exists() else settings.get("chat_template")
        if not isinstance(source, str):
            raise click.ClickException("The model has no chat template. Choose one that was tuned for instructions.")
        marks = {name: mark for name, mark in settings.items() if name.endswith("_token") and isinstance(mark, str)}
        # A template is a program from the model's publisher, so it runs in a sandbox.
        self.template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source, marks)
        self.tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8"))
        self.messages: list[dict[str, str]] = []

    def ask(self, question: str) -> list[int]:
        """Adds a question, and returns the prompt for its answer."""
        self.messages.append({"role": "user", "content": question})
        text = self.template.render(messages=self.messages, add_generation_prompt=True)
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def answer(self, tokens: Iterable[int]) -> Iterator[str]:
        """Adds an answer, and yields the text that each token completes. A character may take several tokens."""
        from tokenizers.decoders import DecodeStream

        stream, message = DecodeStream(skip_special_tokens=True), {"role": "assistant", "content": ""}
        self.messages.append(message)
        for token in tokens:
            piece = stream.step(self.tokenizer, token) or ""
            message["content"] += piece
            yield piece


def reply(model: Llama, conversation: Conversation, question: str, count: int, temperature: float) -> None:
    prompt, positions = conversation.ask(question), model.config.positions
    if len(prompt) >= positions:
        raise click.ClickException(
            f"The conversation takes {len(prompt)} tokens, and the model has room for {positions}."
        )
    seconds, before = [], time.perf_counter()
    for piece in conversation.answer(generate(model, prompt, min(count, positions - len(prompt)), temperature)):
        click.echo(piece, nl=False)
        seconds.append(time.perf_counter() - before)
        before = time.perf_counter()
    click.echo()
    if seconds:
        click.echo(f"({1 / statistics.median(seconds):.1f} tokens per second, the median step)", err=True)


def download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))


@click.command(context_settings={"show_default": True})
@click.option("--model", "name", default=REPOSITORY, help="A repository on the Hugging Face hub, or a folder.")
@click.option("--prompt", help="Answer this and stop. Without it, you are asked for one message after another.")
@click.option("--tokens", "count", type=click.IntRange(min=1), default=256, help="The most tokens in an answer.")
@click.option("--temperature", type=click.FloatRange(min=0), default=0.0, help="Above 0, tokens are drawn at random.")
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(name: str, prompt: str | None, count: int, temperature: float, device: str | None) -> None:
    """Chat with a Llama-family model. An empty line ends the conversation."""
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    try:
        folder = download(name)
        conversation, model = Conversation(folder), load_model(folder)
    except ModuleNotFoundError as error:
        raise click.ClickException(f'{error}. Install it with `pip install "brazier-ml[examples]"`.') from None
    except (OSError, ValueError) as error:
        raise click.ClickException(f"Cannot load {name}: {error}") from None

    if prompt is not None:
        reply(model, conversation, prompt, count, temperature)
        return
    while question := click.prompt("You", default="", show_default=False):
        reply(model, conversation, question, count, temperature)


if __name__ == "__main__":
    main()
