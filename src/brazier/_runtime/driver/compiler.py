"""Puts the disk cache and a pool of threads around a vendor's compiler."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from brazier._core.counters import COUNTERS
from brazier._core.threads import submitted
from brazier._runtime import disk_cache


def compile_cached(texts: Iterable[str], compile: Callable[[str], bytes], *identity: str) -> list[bytes]:
    """The machine code of each text. `identity` is all else that it depends on: the compiler and its options.

    Each text is compiled while Python makes the next ones.
    """
    names: list[str] = []
    codes: dict[str, Any] = {}
    with ThreadPoolExecutor() as threads:
        for text in texts:
            names.append(name := disk_cache.key(*identity, text))
            codes[name] = codes.get(name) or disk_cache.read(name) or submitted(threads, compile, text)
        for name, code in codes.items():
            if isinstance(code, Future):
                codes[name] = code.result()
                COUNTERS.compiled += 1
                disk_cache.write(name, codes[name])
    return [codes[name] for name in names]
