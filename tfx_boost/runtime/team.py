"""Lets one function run on a CPU thread and on a GPU.

A team shares the function's loops. On the CPU it has one member, and these calls compile to
nothing. On a GPU it is a block of threads, for which `gpu/team.py` defines the same names. All
members must reach the same calls from this module, and none of them inside a loop over `each`.
"""

import numpy as np

from tfx_boost.runtime.jit import inlined

each = range
"""This member's share of a range. Of two ranges with one length, it gets the same places."""


@inlined
def is_leader() -> bool:
    """True in one member, which writes what all have computed."""
    return True


@inlined
def barrier() -> None:
    """Wait for the others, after which each can read what the others wrote."""


@inlined
def team_sum(value: int) -> int:
    return value


@inlined
def team_max(value: int) -> int:
    return value


@inlined
def add_to(totals: np.ndarray, index: int, value: int) -> None:
    """Add all members' values to an entry. On a GPU, other teams may do so at the same time."""
    totals[index] += value


@inlined
def raise_to(peaks: np.ndarray, index: int, value: int) -> None:
    """Like `add_to`, for a maximum."""
    peaks[index] = max(peaks[index], value)
