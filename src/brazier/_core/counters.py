"""Process-wide counters, behind `brazier.stats()`."""

from dataclasses import asdict, dataclass


@dataclass(slots=True)
class Counters:
    compiled: int = 0
    planned: int = 0
    launched: int = 0
    bytes_in_use: int = 0
    peak_bytes: int = 0


COUNTERS = Counters()


def stats() -> dict[str, int]:
    """Counters for the whole process.

    - `compiled`: kernels compiled, not counting those loaded from the disk cache.
    - `planned`: traces that were turned into a plan.
    - `launched`: kernels run.
    - `bytes_in_use`: device memory that tensors hold now.
    - `peak_bytes`: the most that tensors and a running plan's temporaries have held together.
    """
    return asdict(COUNTERS)
