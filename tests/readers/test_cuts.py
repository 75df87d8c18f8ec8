import csv
import io
from functools import partial
from itertools import pairwise
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from tfx_boost.readers import cuts
from tfx_boost.readers.cuts import TextSection, after_record
from tfx_boost.readers.data_file import Section

QUOTED = st.text('a,"\n\r ', max_size=5).map(lambda text: '"' + text.replace('"', '""') + '"')
PLAIN = st.text('a" ', max_size=4).map(lambda text: text and f"a{text}")
RECORD = st.lists(QUOTED | PLAIN, min_size=1, max_size=3)
LINES = st.lists(st.tuples(RECORD, st.sampled_from(["\n", "\r\n", "\r"])), min_size=5, max_size=40)


def parsed(content, is_padded):
    lines = io.StringIO(content.decode(), newline="")
    return list(csv.reader(lines, skipinitialspace=is_padded))


@settings(max_examples=300)
@given(LINES, st.integers(1, 30), st.booleans())
def test_sections_hold_the_records_that_the_csv_module_finds(tmp_path_factory, lines, step, padded):
    content = "".join((", " if padded else ",").join(it) + end for it, end in lines).encode()
    (path := tmp_path_factory.getbasetemp() / "cut.csv").write_bytes(content)
    find_cut = partial(after_record, separator=b",", is_padded=padded)
    starts = range(0, len(content), step)
    texts = [TextSection(path, Section(it, it + step, len(content))) for it in starts]
    with mock.patch.multiple(cuts, MAX_LINE_BYTES=14, _FIRST_LOOK=3, _COUNTED_AT_ONCE=2):
        extents = list(filter(None, (text.extent(find_cut) for text in texts)))
        n_lines = sum(
            text.count_lines(it, it + step) for text, it in zip(texts, starts, strict=True)
        )
    assert all(first.stop == second.start for first, second in pairwise(extents))
    found = [row for it in extents for row in parsed(content[it.start : it.stop], padded)]
    assert found == parsed(content, padded)
    assert n_lines == len(content.splitlines())
