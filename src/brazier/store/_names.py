"""Choosing tensors by their dotted names, and changing those names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from brazier.store._snapshot import TensorSnapshot

Pattern: TypeAlias = str | re.Pattern[str]
Replacement: TypeAlias = str | Callable[[re.Match[str]], str]


class PathFilter:
    """Accepts a name that has a match of any pattern, is one of `paths`, or satisfies `predicate`.

    With none of those it accepts every name. A match of `exclude` is refused in any case.

    >>> PathFilter(r"^encoder\\.", exclude="bias$")("encoder.0.weight")
    True
    """

    def __init__(
        self,
        *patterns: Pattern,
        paths: Iterable[str] | None = None,
        predicate: Callable[[str], object] | None = None,
        exclude: Pattern | None = None,
    ) -> None:
        self._tests: list[Callable[[str], object]] = [re.compile(pattern).search for pattern in patterns]
        if paths is not None:
            self._tests.append(frozenset([paths] if isinstance(paths, str) else paths).__contains__)
        if predicate is not None:
            self._tests.append(predicate)
        self._exclude = None if exclude is None else re.compile(exclude)

    def __call__(self, name: str) -> bool:
        if self._exclude is not None and self._exclude.search(name):
            return False
        return not self._tests or any(test(name) for test in self._tests)


class KeyRemapper:
    """Renames by `re.sub`, with each rule in turn, so that a rule sees what the earlier ones made.

    >>> KeyRemapper({r"^module\\.": "", r"layer(\\d)": r"layers.\\1"}).rename("module.layer2.weight")
    'layers.2.weight'
    """

    def __init__(self, rules: Mapping[Pattern, Replacement] | Iterable[tuple[Pattern, Replacement]]) -> None:
        pairs = rules.items() if isinstance(rules, Mapping) else rules
        self._rules = [(re.compile(pattern), replacement) for pattern, replacement in pairs]

    def rename(self, name: str) -> str:
        for pattern, replacement in self._rules:
            name = pattern.sub(replacement, name)
        return name

    def __call__(self, snapshots: Iterable[TensorSnapshot]) -> list[TensorSnapshot]:
        return [snapshot.renamed(self.rename(snapshot.name)) for snapshot in snapshots]


def renumber_indices(snapshots: Iterable[TensorSnapshot]) -> list[TensorSnapshot]:
    """Closes the gaps that layers without weights leave: `fc.0`, `fc.2` and `fc.4` become `fc.0`, `fc.1` and `fc.2`.

    Each list of layers, at any depth, is numbered by itself.
    """
    paths = [(snapshot, tuple(snapshot.name.split("."))) for snapshot in snapshots]
    indices: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
    for _, path in paths:
        for depth, part in enumerate(path):
            if part.isdecimal():
                indices[path[:depth]].add(int(part))
    ranks = {parent: {old: str(new) for new, old in enumerate(sorted(used))} for parent, used in indices.items()}

    def renumbered(path: tuple[str, ...]) -> str:
        return ".".join(ranks[path[:depth]][int(part)] if part.isdecimal() else part for depth, part in enumerate(path))

    return [snapshot.renamed(renumbered(path)) for snapshot, path in paths]
