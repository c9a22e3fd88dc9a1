"""Races a launch against its rivals, which divide the same work differently and give the same bits."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from brazier._kernels.launch import Launch
from brazier._ops.op import Array
from brazier._runtime import autotune

#: A plan is tuned on this run.
HOT_RUN = 3


def fastest(launch: Launch, seconds_of: Callable[[Launch], float]) -> Launch:
    choices = [launch, *launch.rivals]
    return choices[
        autotune.choose(launch.problem, range(len(choices)), lambda n: functools.partial(seconds_of, choices[n]))
    ]


def require_same_bits(launch: Launch, results_of: Callable[[Launch], Sequence[Array]]) -> None:
    choices = [launch, *launch.rivals]
    autotune.require_agreement(launch.problem, range(len(choices)), lambda n: results_of(choices[n]), slack=0)
