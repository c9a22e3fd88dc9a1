"""The error for a file that cannot be loaded, and the limits that a file must keep."""

from collections.abc import Iterator
from contextlib import contextmanager

#: How many containers may lie inside one another.
MAX_DEPTH = 100
#: The size of all that is not tensors' elements. The safetensors library sets this limit, and other formats follow it.
MAX_HEADER_BYTES = 100_000_000


class CheckpointError(RuntimeError, ValueError):
    """A file is damaged, too new, or not a checkpoint."""


@contextmanager
def prefixed(words: str) -> Iterator[None]:
    """Says which file is meant, so that the code which finds a fault need give only the cause."""
    try:
        yield
    except CheckpointError as error:
        raise CheckpointError(f"{words}: {error}") from None


def damaged(cause: str) -> CheckpointError:
    return CheckpointError(f"it is damaged: {cause}. Save or download it again.")


def too_deep() -> CheckpointError:
    return damaged(f"its structure is nested more than {MAX_DEPTH} deep, or contains itself")


def too_new(format_name: str, version: int, newest: int) -> CheckpointError:
    return CheckpointError(
        f"it has {format_name} version {version}, and this Brazier reads up to version {newest}. "
        "Upgrade with `pip install --upgrade brazier-ml`."
    )


def check_header_size(nbytes: int) -> None:
    if nbytes > MAX_HEADER_BYTES:
        raise damaged(f"its header takes {nbytes:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
