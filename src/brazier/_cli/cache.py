"""`brazier cache`."""

import shutil
from pathlib import Path

import click

from brazier._core import settings
from brazier._runtime import disk_cache


def _mebibytes(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.1f} MiB"


def _datasets() -> Path:
    return settings.cache_dir() / "datasets"


def _kernels_held() -> str:
    try:
        entries = disk_cache.entries()
    except OSError as error:
        return f"not used: {error.strerror or error}. Set BRAZIER_CACHE_DIR to a folder that is yours alone."
    nbytes = sum(entry.nbytes for entry in entries)
    return f"{len(entries):,} entries, {_mebibytes(nbytes)} of at most {_mebibytes(disk_cache.LIMIT_BYTES)}"


def _show() -> None:
    downloads = [path.lstat().st_size for path in _datasets().rglob("*") if not path.is_dir()]
    click.echo(f"Kernels and tuning results: {disk_cache.folder()}\n  {_kernels_held()}")
    click.echo(f"Downloaded data sets: {_datasets()}\n  {len(downloads):,} files, {_mebibytes(sum(downloads))}")


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show what the disk cache holds, or clear it."""
    if context.invoked_subcommand is None:
        _show()


@cache.command()
@click.option("--datasets", is_flag=True, help="Also delete the data sets that were downloaded into the cache.")
def clear(datasets: bool) -> None:
    """Delete the compiled kernels and tuning results. Programs that are running are not disturbed."""
    place = disk_cache.folder()
    try:
        disk_cache.trim(0)
        if datasets and (place := _datasets()).exists():
            shutil.rmtree(place)
    except OSError as error:
        raise click.ClickException(f"Cannot clear {place}: {error.strerror or error}.") from None
    _show()
