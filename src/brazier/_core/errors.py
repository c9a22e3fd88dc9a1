"""The errors that Brazier raises. Each is also the built-in error that PyTorch raises for the same mistake."""


class ShapeError(RuntimeError, ValueError):
    """The shapes of an op's operands do not fit together."""


class DTypeError(RuntimeError, TypeError):
    """An op was given a dtype that it does not take."""


class DeviceError(RuntimeError):
    """A device is unknown or unavailable, or an op's operands are on different devices."""


class OutOfMemoryError(RuntimeError, MemoryError):
    """A device could not provide the memory that a result needs."""


class KernelError(Exception):
    """A kernel uses something that the kernel language lacks."""


def index_error(op: str, size: int, index: int | None = None) -> IndexError:
    """The error for an index outside a dimension of `size` elements."""
    which = "an index" if index is None else f"index {index}"
    return IndexError(f"{op}: {which} is out of range for a dimension of size {size}.")
