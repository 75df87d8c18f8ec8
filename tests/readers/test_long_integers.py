"""Where whole numbers end and codes begin."""

from tests.support.reading import read_column


def test_integers_are_exact_to_64_bits(tmp_path):
    texts = [str(2**63 - 1), str(10**18 + 1), "NaN"]
    assert read_column(tmp_path, texts) == ([2**63 - 1, 10**18 + 1, None], "integer")
    assert read_column(tmp_path, ["1", str(2**63)]) == (["1", str(2**63)], "text")
