"""Trains a reader of digits, and ships it as a web page and as firmware for a Cortex-M4F.

    pip install "brazier-ml[examples,export]"
    python examples/ship_digits.py
    python -m http.server --bind 127.0.0.1 --directory build/digits/page
    qemu-system-arm -machine mps2-an386 -nographic -semihosting -kernel build/digits/firmware/digits.elf

The network and its data are those of mnist.py. The page and the firmware's sources are in the folder `ship_digits`.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import click
import mnist
import ziglang

import brazier as bz
from brazier import nn, train
from brazier.data import DataLoader, Dataset
from brazier.quantization import QuantScheme, quantize_weights

SOURCES = Path(__file__).with_suffix("")


def trained(digits: Dataset, epochs: int) -> nn.Module:
    model, batches = mnist.network(), DataLoader(digits, batch_size=64, shuffle=True, drop_last=True)
    optimizer = bz.optim.AdamW(model.parameters(), weight_decay=0.05)
    scheduler = bz.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=epochs * len(batches))
    train.Learner(model, optimizer, step=mnist.step, scheduler=scheduler).fit(batches, epochs=epochs)
    return nn.Sequential(model, nn.Softmax(1)).eval()


def write_page(model: nn.Module, image: bz.Tensor, folder: Path) -> None:
    program = bz.export.export(model, (image,))
    for target in ("wasm32", "webgpu"):
        click.echo(bz.export.build(program, target, folder / target))
    shutil.copytree(SOURCES / "page", folder, dirs_exist_ok=True)


def write_firmware(model: nn.Module, image: bz.Tensor, folder: Path) -> None:
    quantize_weights(model, QuantScheme("int8", -1))
    click.echo(bz.export.build(bz.export.export(model, (image,)), "thumbv7em", folder))
    shutil.copytree(SOURCES / "firmware", folder, dirs_exist_ok=True)
    (folder / "image.inc").write_text(", ".join(f"{pixel:.3f}f" for pixel in image.flatten().tolist()))
    # Any toolchain for Arm will do. Zig's package has Clang and LLVM's linker.
    zig = [sys.executable, "-m", "ziglang"]
    options = ["--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-ffreestanding", "-O2", "-c"]
    headers = Path(ziglang.__file__).with_name("lib") / "include"
    subprocess.run([*zig, "clang", *options, "-isystem", headers, "board.c", "main.c"], cwd=folder, check=True)
    objects = ["board.o", "main.o", "model.o"]
    subprocess.run([*zig, "ld.lld", "-T", "board.ld", *objects, "-o", "digits.elf"], cwd=folder, check=True)


@click.command(context_settings={"show_default": True})
@click.option("--epochs", type=click.IntRange(1), default=12)
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), default="build/digits")
def main(epochs: int, folder: Path) -> None:
    """Train a reader of digits, and export it for a browser and for a microcontroller."""
    bz.manual_seed(0)
    training, _, held_out = mnist.load_digits(full=False)
    model, (image, label) = trained(training, epochs), held_out[0]
    write_page(model, image[None], folder / "page")
    write_firmware(model, image[None], folder / "firmware")
    click.echo(f"The firmware {folder / 'firmware' / 'digits.elf'} has a picture of a {label.item()} to read.")


if __name__ == "__main__":
    main()
