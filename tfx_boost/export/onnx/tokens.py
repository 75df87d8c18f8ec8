"""`transform/tokens.py` in ONNX's operators, for one text at a time."""

import numpy as np

from tfx_boost.export.onnx.graph import Tensor, concat
from tfx_boost.export.onnx.strings import characters
from tfx_boost.transform import tokens as rules
from tfx_boost.transform.tokens import FACTORS, N_KINDS, PRIME, Lexicon


def text_features(texts: Tensor, lexicon: Lexicon) -> Tensor:
    """Shape (features, rows), with NaN for an empty text."""
    rows = texts.graph.repeat(
        texts.size(), lambda row: _features(texts.take(row), lexicon), [lexicon.width]
    )
    return rows.op("Transpose").replaced(texts.equals(""), np.nan)


def _features(text: Tensor, lexicon: Lexicon) -> Tensor:
    graph, size = text.graph, len(lexicon.tokens)
    alphabet = {chr(point): code for point, code in lexicon.alphabet.codes.items() if code}
    # With a space at each end, which also keeps every vector below from being empty.
    letters = characters((" " + text).reshape(1)).reshape(-1)[: 1 + rules.LONGEST_TEXT]
    codes = concat([letters.look_up(alphabet, 0), graph.tensor([0])])
    words, tokens = _tokenize(codes)

    # A token that is not known gets a last row, of zeros.
    vocabulary = {token: index for index, token in enumerate(lexicon.tokens.tolist())}
    indices = concat([tokens.look_up(vocabulary, size), graph.tensor([size])]).op("Unique")
    terms = np.pad(np.column_stack([lexicon.rarities**2, lexicon.weights]), [(0, 1), (0, 0)])
    sums = graph.tensor(terms, np.int32).take(indices).cast(np.int64).sum()
    norm = (sums[:1].cast(np.float64) + 1.5).op("Sqrt").cast(np.int64)
    features = [sums[1:] * rules.SCORE_UNIT // norm, words.size()]
    if lexicon.n_flags:
        is_flag = indices.reshape(-1, 1).equals(np.arange(lexicon.n_flags))
        features.append(is_flag.cast(np.int64).sum())
    return concat(features)


def _tokenize(codes: Tensor) -> tuple[Tensor, Tensor]:
    """The hashes of the words, and of all tokens."""
    is_written = codes > 0
    is_letter = is_written & (codes % 2).equals(0)
    # From here on, the first character is left out. It is the space.
    is_inner = is_letter[1:] & is_letter[:-1]
    breaks, is_word = (~is_inner).places(), is_written[1:].op("Compress", ~is_inner)
    run = (~is_inner).cast(np.int64).op("CumSum", 0) - 1
    places = run.filled(1, np.int64).op("CumSum", 0, exclusive=1) - breaks.take(run)
    factors = codes.like(FACTORS).take(places.op("Min", rules.LONGEST_WORD))
    totals = (codes[1:] * factors % PRIME).op("CumSum", 0, exclusive=1).take(breaks)
    words = ((totals[1:] - totals[:-1]) % PRIME).op("Compress", is_word[:-1])

    pairs = words[:-1] * PRIME + words[1:]
    middles = (is_written[:-1] & is_written[1:]).places()
    first, *others = (codes.take(middles + (place - 1)) * FACTORS[place] for place in range(4))
    pieces = sum(others, first)
    kinds = (words, rules.WORD), (pairs, rules.PAIR), (pieces, rules.PIECE)
    return words, concat([hashes * N_KINDS + kind for hashes, kind in kinds])
