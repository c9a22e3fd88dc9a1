"""How many threads to compute with. Unlike its neighbours, it does not load LLVM."""

import functools
import math
import os
from pathlib import Path

from brazier._core import settings


@functools.cache
def thread_count() -> int:
    """BRAZIER_NUM_THREADS, or else the cores that this process's affinity and container quota allow."""
    if settings.NUM_THREADS:
        return settings.NUM_THREADS
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # No cgroup, or the quota is "max".
        return cores
