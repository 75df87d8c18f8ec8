"""Tells free text from categories, and from ids, addresses of mail or the web, and names."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNSPACED_LETTERS = "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer.
IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
"""Chinese characters, and the Japanese syllables that are written among them."""
_UNSPACED = re.compile(f"[{_UNSPACED_LETTERS}]")
_NO_WORD = re.compile(f"[0-9@/_=\\\\{_IDEOGRAPHS}{_UNSPACED_LETTERS}]")
_ADDRESS = re.compile(r"\S*(://|@)\S*")

FEWEST_TEXTS, _MOST_TEXTS, _LONGEST = 20, 300, 200
_FEWEST_WORDS = 3.25
_ALONE_SHARE = 0.05


def is_free_text(counted: pa.Table, n_filled: int, is_split_key: bool = False) -> bool:
    """Whether a column is prose, of which new rows will keep bringing more.

    `counted` has its commonest `values` with their `counts`, out of `n_filled` rows.
    """
    texts, counts = counted["values"], counted["counts"].to_numpy()
    # However often a key repeats, it is new in each row that a model is judged on.
    if is_split_key or counts.sum() < (1 - _ALONE_SHARE) * n_filled:
        return is_prose(texts)
    n_alone = np.count_nonzero(counts == 1)
    needed = max(FEWEST_TEXTS, len(counts) / 2, _ALONE_SHARE * counts.sum())
    return bool(n_alone >= needed) and is_prose(texts.filter(pa.array(counts == 1)))


def is_prose(texts: pa.Array | pa.ChunkedArray) -> bool:
    """Whether the texts have, on average, more words than a name has."""
    if not pa.types.is_string(texts.type) or texts.null_count == len(texts):
        return False
    texts = texts.drop_null()
    some = texts.take(np.arange(0, len(texts), 1 + len(texts) // _MOST_TEXTS))
    starts = pc.utf8_slice_codeunits(some, 0, _LONGEST).to_pylist()
    return bool(np.mean([_wordiness(text) for text in starts]) >= _FEWEST_WORDS)


def _wordiness(text: str) -> float:
    """The number of words, each counted by how unlike a part of a name it is."""
    if _ADDRESS.fullmatch(text) and not IDEOGRAPH.match(text):
        return 0
    total = len(IDEOGRAPH.findall(text)) / 3 + len(_UNSPACED.findall(text)) / 8
    for word in text.split():
        if _NO_WORD.search(word) or not any(map(str.isalpha, word)):
            continue
        if word.islower():
            # Whoever writes capitals at all would give a name one.
            total += 1 if text.islower() else 2
        else:
            total += 0.4 if word.istitle() else 0.6
    return total
