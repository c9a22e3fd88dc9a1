"""Checks of arguments."""

from __future__ import annotations

from numbers import Integral, Real


def require_counts(owner: str, least: int = 1, /, **counts: object) -> None:
    for name, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < least:
            raise ValueError(f"{owner}: {name} must be a whole number of at least {least}, not {count!r}.")


def require_fractions(owner: str, /, **fractions: object) -> None:
    for name, fraction in fractions.items():
        if not isinstance(fraction, Real) or not 0 <= float(fraction) <= 1:
            raise ValueError(f"{owner}: {name} must be a number from 0 to 1, not {fraction!r}.")
