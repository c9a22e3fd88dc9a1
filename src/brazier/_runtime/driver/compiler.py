"""Puts the disk cache and a pool of threads around a vendor's compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from brazier._core.counters import COUNTERS
from brazier._runtime import disk_cache


def compile_cached(texts: Sequence[str], compile: Callable[[str], bytes], *identity: str) -> list[bytes]:
    """The machine code of each text. `identity` is all else that it depends on: the compiler and its options."""
    names = {text: disk_cache.key(*identity, text) for text in texts}
    codes = {text: code for text, name in names.items() if (code := disk_cache.read(name)) is not None}
    missing = [text for text in names if text not in codes]
    with ThreadPoolExecutor() as threads:
        for text, code in zip(missing, threads.map(compile, missing), strict=True):
            COUNTERS.compiled += 1
            disk_cache.write(names[text], code)
            codes[text] = code
    return [codes[text] for text in texts]
