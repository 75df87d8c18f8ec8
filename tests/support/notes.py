"""Customers with a column of notes, in which a few words hint at the label."""

import numpy as np
import pandas as pd

_SYLLABLES = [start + end for start in "bdfgklmnprst" for end in "aeiou"]
CHATTER = [
    "".join(parts) for parts in np.random.default_rng(0).choice(_SYLLABLES, (600, 3)).tolist()
]
HINTS = {"refund": 2.5, "broken": 2.0, "lawyer": 3.0, "thanks": -2.5, "upgrade": -2.0}


def noted(n_rows=1500, seed=0, strength=1.0):
    """The rows, and their true log-odds."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, len(CHATTER) + 1)
    age, has = rng.integers(18, 80, n_rows), rng.random((n_rows, len(HINTS))) < 0.2
    notes = []
    for row in has:
        words = [*rng.choice(CHATTER, rng.integers(4, 15), p=shares / shares.sum())]
        notes.append(" ".join(rng.permutation([*words, *np.array(list(HINTS))[row]])))
    margin = (age - 49) / 25 + strength * (has @ list(HINTS.values()) - 0.6)
    label = np.where(rng.logistic(size=n_rows) < margin, "yes", "no")
    return pd.DataFrame({"age": age, "notes": notes, "y": label}), margin
