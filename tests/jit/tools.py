"""Ways to make operands, to watch the counters and to run a program in a process of its own."""

import contextlib
import os
import subprocess
import sys

import numpy as np

import brazier as bz


def normal(device, *shape, seed=0):
    """The same values on every device."""
    return bz.tensor(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32), device=device)


@contextlib.contextmanager
def counting():
    """Gives a dict that, after the block, holds how much each of `bz.stats()` grew in it."""
    bz.synchronize()
    before, growth = bz.stats(), {}
    yield growth
    bz.synchronize()
    growth.update({name: count - before[name] for name, count in bz.stats().items()})


def run_python(source, **settings):
    """The finished process. `cache_dir=...` sets BRAZIER_CACHE_DIR, and so on."""
    variables = os.environ | {f"BRAZIER_{name.upper()}": str(value) for name, value in settings.items()}
    process = subprocess.run([sys.executable, "-c", source], env=variables, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process
