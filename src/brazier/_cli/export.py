"""`brazier export`: compiles an ONNX file ahead of time."""

from pathlib import Path
from typing import Any

import click

import brazier as bz
from brazier._ops.quantized import QuantValue
from brazier.export import TARGETS, build

# With a float16 scale, such a block costs half a bit more for each weight.
_BLOCK = 32


def _shapes(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, list[int]]:
    shapes = {}
    for name, _, sizes in (each.rpartition("=") for each in given):
        parts = sizes.lower().replace("x", ",").replace(" ", "").strip("[]()").split(",")
        parts = [] if sizes.strip() == "[]" else parts
        if not name or not all(part.isdecimal() for part in parts):
            raise click.BadParameter("write it like image=1,3,224,224, or gain=[] for a scalar.")
        shapes[name] = list(map(int, parts))
    return shapes


def _examples(model: Any, shapes: dict[str, list[int]]) -> dict[str, bz.Tensor]:
    from brazier.onnx._types import dtype_of

    if unknown := shapes.keys() - set(model.input_names):
        raise ValueError(f"There is no input {min(unknown)!r}. The model has {', '.join(map(str, model._ports))}.")
    if not model._ports:
        raise ValueError("The model has no input, so its outputs are constants and there is nothing to compile.")
    examples = {}
    for port in model._ports:
        shape = shapes.get(port.name, port.shape)
        if shape is None or not all(type(size) is int for size in shape):
            raise ValueError(
                f'The input `{port}` has sizes that are not fixed. Give them with --shape "{port.name}=...".'
            )
        examples[port.name] = bz.zeros(shape, dtype=dtype_of(port.element), device="cpu")
    return examples


def _explained(error: Exception) -> str:
    """A file has nodes, which the error's notes name. The line of Python that ran them is this command's own."""
    _, is_line, deed = str(error).partition(": this line ")
    return " ".join([*getattr(error, "__notes__", ()), f"It {deed}" if is_line else str(error)])


@click.command(context_settings={"show_default": True})
@click.argument("path", metavar="MODEL.onnx", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", type=click.Choice(TARGETS), required=True)
@click.option("-o", "--output", type=click.Path(file_okay=False), required=True, help="The folder to write to.")
@click.option("--name", default="model", help="It begins each file's name and each C symbol.")
@click.option(
    "--shape", "shapes", multiple=True, callback=_shapes, metavar="INPUT=1,3,224,224", help="Fixes free sizes."
)
@click.option("--quantize", type=click.Choice([each.value for each in QuantValue]), help="Store weights in this type.")
def export(path: Path, target: str, output: str, name: str, shapes: dict[str, list[int]], quantize: str | None) -> None:
    """Compile an ONNX model into files that run without Python, and print the memory that it needs."""
    try:
        model = bz.onnx.load(path, device="cpu").eval()
        if quantize is not None:
            bz.quantization.quantize_weights(model, bz.quantization.QuantScheme(quantize, _BLOCK, bz.float16))
        click.echo(build(bz.export.export(model, (), _examples(model, shapes)), target, output, name=name))
    except (ImportError, IndexError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise click.ClickException(_explained(error)) from None
