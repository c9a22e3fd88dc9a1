"""The processes that share a run."""

from __future__ import annotations

from typing import TypeVar

from brazier.distributed import ProcessGroup

T = TypeVar("T")


class Ranks:
    """A group's ranks, or else this process alone, which sends nothing. `call` names a meeting in errors."""

    def __init__(self, group: ProcessGroup | None = None) -> None:
        self.rank, self.size = (0, 1) if group is None else (group.rank(), group.size())
        self.is_first = self.rank == 0
        self._group = group if self.size > 1 else None

    def all_gather(self, call: str, item: T) -> list[T]:
        return [item] if self._group is None else self._group._all_gather(call, item)

    def gather(self, call: str, item: T) -> list[T]:
        """Empty, except on the first rank."""
        return [item] if self._group is None else self._group._gather(call, item)

    def broadcast(self, call: str, item: T) -> T:
        """The first rank's."""
        return item if self._group is None else self._group._broadcast(call, item)

    def meet(self, call: str) -> None:
        self.all_gather(call, None)


ALONE = Ranks()
