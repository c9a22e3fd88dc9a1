"""A cache with a bound."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V]):
    """A dict that forgets its older half when it is full. Reading costs what it does in any dict."""

    __slots__ = ("limit",)

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def keep(self, key: K, value: V) -> V:
        """Stores `value` and returns it."""
        if len(self) >= self.limit:
            for old in list(self)[: (self.limit + 1) // 2]:
                self.pop(old, None)
        self[key] = value
        return value
