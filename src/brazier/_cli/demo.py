"""`brazier demo`: trains a character-level GPT on the Python language reference, and prints what it writes."""

import re
import time
from pydoc_data.topics import topics

import click
from rich.console import Console

import brazier as bz
from brazier._cli.char_gpt import CharGPT, Config, fit, sample
from brazier._cli.devices import device_option

_PROMPT = "When an exception is raised in the body of a function, the value of the "


@click.command(context_settings={"show_default": True})
@device_option
@click.option("--steps", type=click.IntRange(min=1), default=800, help="Training steps.")
@click.option("--seed", type=int, default=0, help="Seed of the weights, the batches and the sample.")
@click.option("--length", type=click.IntRange(min=1), default=400, help="Characters in the sample.")
def demo(device: bz.device, steps: int, seed: int, length: int) -> None:
    """Train a small GPT on Python's documentation, and print a sample."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    text = _reference_text()
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}

    bz.set_default_device(device)
    bz.manual_seed(seed)
    model = CharGPT(Config(vocabulary=len(alphabet)))
    size = sum(parameter.numel() for parameter in model.parameters())
    console.print(f"Training a GPT with {size:,} parameters on {len(text):,} characters, on {device}.", style="bold")

    started = time.perf_counter()
    console.print(str(fit(model, bz.tensor([codes[character] for character in text]), steps)))
    console.print(f"Trained in {time.perf_counter() - started:.1f} s; {bz.stats()['compiled']} kernels compiled.")

    written = sample(model, [codes[character] for character in _PROMPT], length)
    console.print("\nSample:", style="bold")
    console.print(_PROMPT, style="dim", end="")
    console.print("".join(alphabet[code] for code in written))


def _reference_text() -> str:
    """The text behind `help()`, in ASCII and without the padding and rules that would fill a short window."""
    text = "\n".join(topics.values()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = re.sub(r"[-=*+~]{4,}", "", text.encode("ascii", "ignore").decode())
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^ +| +(?= )", "", text))
