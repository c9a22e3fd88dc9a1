"""Which of a user's arguments may be the key of a memo that stands in for their checks."""

from types import EllipsisType
from typing import Any

import numpy as np

from brazier._core.native import hottest

# Two values of these types that are equal mean the same, since integers are read with `operator.index`.
_KEY_TYPES = frozenset({EllipsisType, bool, *[np.dtype(code).type for code in np.typecodes["AllInteger"]]})


@hottest
def is_key(arguments: tuple[Any, ...]) -> bool:
    """Whether they hold only integers, words and tuples of those.

    A float would find the entry of the integer that it equals, and so skip the check that refuses it. A list or a
    tensor may change.
    """
    for each in arguments:
        if type(each) is int or each is None or type(each) is str:
            continue
        if not (is_key(each) if isinstance(each, tuple) else type(each) in _KEY_TYPES):
            return False
    return True
