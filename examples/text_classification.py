"""Sorts texts into classes with a small transformer.

    pip install "brazier-ml[examples]"
    python examples/text_classification.py reviews  # reviews/good/1.txt, reviews/bad/2.txt, ...
    python examples/text_classification.py --ag-news --epochs 1

By default it tells lines of Python's language reference from statements of its standard library, by their words alone.
Both are the Python Software Foundation's. AG News was gathered by Antonio Gulli, and made a data set by Xiang Zhang,
Junbo Zhao and Yann LeCun.
"""

import ast
import collections
import importlib
import inspect
import re
from pydoc_data.topics import topics

import click
import platformdirs

import brazier as bz
from brazier import nn, train
from brazier.data import AGNews, DataLoader, TensorDataset, TextFolderDataset, random_split
from brazier.nn import functional as F
from brazier.train import metrics

PADDING, UNKNOWN = 0, 1
Texts = list[tuple[str, int]]


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def python_texts(count: int = 800) -> Texts:
    """Prose is class 0 and code is class 1. Each has six words, so length gives nothing away, and none is repeated."""
    prose = [line for topic in topics.values() for line in topic.splitlines() if line[:1].isalpha()]
    modules = map(importlib.import_module, ["argparse", "difflib", "inspect", "logging", "tarfile", "zipfile"])
    nodes = (node for module in modules for node in ast.walk(ast.parse(inspect.getsource(module))))
    code = [ast.unparse(node) for node in nodes if isinstance(node, ast.Assign | ast.Return | ast.Raise)]
    starts = [dict.fromkeys(" ".join(w[:6]) for w in map(words, lines) if len(w) >= 6) for lines in (prose, code)]
    return [(text, label) for label, texts in enumerate(starts) for text in list(texts)[:count]]


def encode(texts: Texts, vocabulary: dict[str, int], length: int) -> TensorDataset:
    # A text without words gets one token, as attention needs something to attend to.
    rows = [[vocabulary.get(word, UNKNOWN) for word in words(text)[:length]] or [UNKNOWN] for text, _ in texts]
    longest = max(map(len, rows))
    tokens = [row + [PADDING] * (longest - len(row)) for row in rows]
    return TensorDataset(bz.tensor(tokens), bz.tensor([label for _, label in texts]))


class Classifier(nn.Module):
    def __init__(self, tokens: int, classes: int, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Embedding(tokens, width), nn.PositionalEncoding(width))
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, norm=nn.LayerNorm(width))
        self.head = nn.Linear(width, classes)

    def forward(self, tokens: bz.Tensor) -> bz.Tensor:
        features = self.encoder(self.embed(tokens), src_key_padding_mask=tokens == PADDING)
        is_word = (tokens != PADDING)[..., None]
        return self.head((features * is_word).sum(1) / is_word.sum(1))


@click.command(context_settings={"show_default": True})
@click.argument("texts", required=False, type=click.Path(exists=True, file_okay=False))
@click.option("--ag-news", is_flag=True, help="Download 120,000 news articles on four topics, and use those.")
@click.option("--length", type=click.IntRange(1), default=64, help="How many of a text's words are read.")
@click.option("--epochs", type=click.IntRange(1), default=5)
@click.option("--folder", type=click.Path(file_okay=False), help="For logs and checkpoints. A run there is resumed.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(
    texts: str | None, ag_news: bool, length: int, epochs: int, folder: str | None, seed: int, device: str | None
) -> None:
    """Train a classifier on the .txt files in the subfolders of TEXTS."""
    if texts and ag_news:
        raise click.UsageError("Give either TEXTS or --ag-news.")
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    bz.manual_seed(seed)
    try:
        if ag_news:
            items = list(AGNews(platformdirs.user_cache_path("brazier-examples"), download=True))
        else:
            items = list(TextFolderDataset(texts)) if texts else python_texts()
    except (OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    if len(items) < 10:
        raise click.ClickException(f"{len(items)} texts are too few to set a fifth aside for validation.")
    training, validation = map(list, random_split(items, [0.8, 0.2], bz.Generator().manual_seed(0)))
    # Words seen once stay unknown, so that the model learns what to do with new ones.
    counts = collections.Counter(word for text, _ in training for word in words(text)).most_common(20_000)
    vocabulary = {word: token for token, (word, count) in enumerate(counts, UNKNOWN + 1) if count > 1}

    model = Classifier(len(vocabulary) + 2, classes=max(label for _, label in items) + 1)
    optimizer = bz.optim.AdamW(model.parameters(), lr=2e-3)
    learner = train.Learner(model, optimizer, F.cross_entropy, metrics=[metrics.Accuracy()], folder=folder)
    batches = DataLoader(encode(training, vocabulary, length), batch_size=32, shuffle=True)
    checks = DataLoader(encode(validation, vocabulary, length), batch_size=32)
    click.echo(learner.fit(batches, checks, epochs=epochs, clip_norm=1.0, resume=folder is not None))
    click.echo(f"Accuracy on {len(validation)} validation texts: {learner.evaluate(checks)['Accuracy']:.1%}")


if __name__ == "__main__":
    main()
