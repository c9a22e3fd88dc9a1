"""`brazier inspect`: lists what a checkpoint holds, without reading its tensors."""

import math
import reprlib
from pathlib import Path
from typing import Any

import click
from rich.filesize import decimal

from brazier._store import CheckpointError, files, formats, trees
from brazier._store.stored import Stored

_MAX_VALUES_SHOWN = 40
_MAX_ALIGNED_WIDTH = 80


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
def inspect(file: Path) -> None:
    """List the tensors and values in a checkpoint.

    FILE is safetensors, PyTorch's or Burnpack, or a Hugging Face checkpoint's folder or index.
    """
    try:
        with files.blaming("inspect", file):
            contents = formats.read(file)
            leaves = [(trees.dotted(place), leaf) for place, leaf in trees.leaves(contents.root)]
    except (CheckpointError, OSError) as error:
        raise click.ClickException(str(error)) from None
    tensors = [(name, leaf) for name, leaf in leaves if isinstance(leaf, Stored)]
    values = [(name, leaf) for name, leaf in leaves if not isinstance(leaf, Stored)]
    distinct = {stored.elements: stored for _, stored in tensors}.values()
    click.echo(
        f"{file}: {contents.format}; tensors: {len(tensors):,}; "
        f"elements: {sum(math.prod(stored.shape) for stored in distinct):,} "
        f"({decimal(sum(stored.nbytes for stored in distinct))})"
    )
    _section("Metadata", [[key, reprlib.repr(text)] for key, text in contents.metadata.items()])
    _section("Tensors", _tensor_rows(tensors))
    _section("Values", [[name, _describe(leaf)] for name, leaf in values[:_MAX_VALUES_SHOWN]])
    if len(values) > _MAX_VALUES_SHOWN:
        click.echo(f"  and {len(values) - _MAX_VALUES_SHOWN:,} more")


def _tensor_rows(tensors: list[tuple[str, Stored]]) -> list[list[str]]:
    first_names: dict[object, str] = {}
    rows = []
    for name, stored in tensors:
        first = first_names.setdefault(stored.elements, name)
        size = decimal(stored.nbytes) if first == name else f"tied to {first}"
        rows.append([name, stored.dtype.name, str(stored.shape), size])
    return rows


def _describe(leaf: Any) -> str:
    foreign = trees.describe_foreign(leaf)
    return reprlib.repr(leaf) if foreign is None else f"not loadable: {foreign}"


def _section(title: str, rows: list[list[str]]) -> None:
    if not rows:
        return
    # A name from a file must not be able to send control codes to the terminal.
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _MAX_ALIGNED_WIDTH) for column in zip(*rows, strict=True)]
    click.echo(f"\n{title}")
    for row in rows:
        click.echo("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
