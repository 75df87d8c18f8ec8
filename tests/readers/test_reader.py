import csv
import gzip
import io
import json
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from tests.support.reading import read, read_column, write
from tfx_boost.config.data import DataSettings
from tfx_boost.errors import DataError
from tfx_boost.readers.reader import open_table
from tfx_boost.storage.files import list_files

CLEAN = """\
age,price,city,day,zip
39,1234.5,New York,2024-01-02,02102
,20.25,Zürich,2024-03-15,10001
28,-7.5,,2023-12-31,94110
"""
EXPECTED = {
    "age": [39, None, 28],
    "price": [1234.5, 20.25, -7.5],
    "city": ["New York", "Zürich", None],
    "day": ["2024-01-02", "2024-03-15", "2023-12-31"],
    "zip": ["02102", "10001", "94110"],
}
TYPES = {"age": "integer", "price": "float", "city": "text", "day": "date", "zip": "text"}


SAME_TABLE = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": CLEAN.replace("10001\n", "10001\n,,,,\n") + ",,,,\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "title": "Sales, by city\nExported today\n\n" + CLEAN,
    "details": "a,b,c,d,e,f,g\nBy,me,on,Monday\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("zip,", "zip"),
    "markers": CLEAN.replace("\n,", "\n#N/A,").replace(",,", ",NA,"),
    "question mark": CLEAN.replace("\n,", "\n?,"),
    "whole floats": CLEAN.replace("39,", "39.0,"),
    "accountant's minus": CLEAN.replace("-7.5", "(7.5)"),
    "dashes for units": CLEAN.replace("zip\n", "zip\n-,,-,,[-]\n"),
    "a rule": CLEAN.replace("zip\n", "zip\n---,-----,----,---,---\n"),
    "two exports": CLEAN.replace("10001\n", "10001\nage,price,city,day,zip\n"),
    "separate accent": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, variant):
    assert read(write(tmp_path, SAME_TABLE[variant])) == (EXPECTED, TYPES)


@pytest.mark.parametrize(
    ("content", "message", "settings"),
    [
        (CLEAN.replace("20.25", "about 20"), r"line 3: 'about 20' in column 'price'", None),
        ("Title\n\n" + CLEAN.replace("28,", "\n28 y,").replace("\n,2", "\n1,2"), "line 7", None),
        (CLEAN.replace("2024-03-15", "2024-02-31"), r"line 3: '2024-02-31' .* not a date", None),
        (CLEAN.replace("New York", "New York, NY"), "line 2: expected 5 values and found 6", None),
        (CLEAN.replace("10001", '"10001'), "line 3: a quote opens", None),
        (CLEAN.replace("Zürich", '"Zürich'), "line 3: a quote opens", None),
        (CLEAN.replace("zip", "age"), "two columns are named 'age'", None),
        (CLEAN + "Total,1247.25,,,\n", "line 5.*data.skip_lines", {"skip_lines": ["Total"]}),
        (CLEAN + ",1247.25,Total,,\n", "line 5.*looks like totals", {"skip_lines": [",1247"]}),
        (CLEAN + "# 3 rows\n", "line 5.*data.skip_lines", {"skip_lines": "#"}),
        (CLEAN.encode("cp1252"), "data.encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "data.encoding", {"encoding": "utf-16"}),
        (
            CLEAN.replace(".5,", ".5 kg,").replace(".25,", ".25 kg,"),
            r'line 2.*data.units: \{price: "kg"\}',
            {"units": {"price": "kg"}},
        ),
        ("", "has no rows", None),
        ("age,price\n", "has no rows", None),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause_and_the_remedy(
    tmp_path, content, message, settings
):
    path = write(tmp_path, content)
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        read(path)
    if settings:
        assert read(path, **settings) == (EXPECTED, TYPES)


@pytest.mark.parametrize(
    ("texts", "expected", "kind"),
    [
        (["1", "9007199254740993"], [1, 9007199254740993], "integer"),
        (["1", "12345678901234567890123"], ["1", "12345678901234567890123"], "text"),
        (["+1", "\u22122", "3-"], [1, -2, -3], "integer"),
        (["1 234,5", "2"], [1234.5, 2], "float"),
        (["1,234,567", "1,234"], [1234567, 1234], "integer"),
        (["0x10", "0x11"], ["0x10", "0x11"], "text"),
        (["Yes", "No", "None"], ["Yes", "No", "None"], "text"),
        (["0", "1", "2", "3+"] * 3, ["0", "1", "2", "3+"] * 3, "text"),
        (["36 months", "60 months"] * 2, ["36 months", "60 months"] * 2, "text"),
        (["31/01/2024", "1/2/2024"], ["2024-01-31", "2024-02-01"], "date"),
        (["1/31/2024 1:05 PM", "1/2/2024 12:00 AM"], ["2024-01-31T13:05:00", "2024-01-02"], "date"),
        (["01.02.2024", "3 Feb 2024"], ["2024-02-01", "2024-02-03"], "date"),
        (["2024-01-01T01:00:00.5+05:30"], ["2023-12-31T19:30:00"], "date"),
        (["9999-12-31", "", "1900-01-01"], ["9999-12-31", None, "1900-01-01"], "date"),
    ],
)
def test_spellings(tmp_path, texts, expected, kind):
    assert read_column(tmp_path, texts) == (expected, kind)


@pytest.mark.parametrize(
    ("texts", "setting", "value", "expected"),
    [
        (["1,250", "2,500"], "decimal", ",", [1.25, 2.5]),
        (["1,250", "2,500"], "decimal", ".", [1250, 2500]),
        (["01/02/2024"], "date_format", "%d/%m/%Y", ["2024-02-01"]),
        (["01/02/2024 10:30"], "date_format", "%m/%d/%Y %H:%M", ["2024-01-02T10:30:00"]),
    ],
)
def test_an_ambiguous_spelling_needs_its_setting(tmp_path, texts, setting, value, expected):
    with pytest.raises(DataError, match=f"line 2.*data.{setting}"):
        read_column(tmp_path, texts)
    assert read_column(tmp_path, texts, **{setting: value})[0] == expected


def test_columns_aligned_with_spaces(tmp_path):
    path = write(tmp_path, "  a   b\n  1  20\n100   3\n")
    assert read(path, separator=" ")[0] == {"a": [1, 100], "b": [20, 3]}


def test_other_columns_show_what_a_point_means(tmp_path):
    assert read(write(tmp_path, "a;b\n1.250;0,5\n"))[0] == {"a": [1250], "b": [0.5]}
    assert read(write(tmp_path, "a;b\n1.250;0.5\n"))[0] == {"a": [1.25], "b": [0.5]}
    with pytest.raises(DataError, match=r"data\.decimal"):
        read(write(tmp_path, "a;b\n1.250;x\n"))


def test_declared_markers_match_numbers_by_value_and_usual_ones_can_be_kept(tmp_path):
    path = write(tmp_path, "a,b,c\n-999.0,?,NA\n1.5,x,-999\n")
    values, _ = read(path, missing={"a": -999, "b": "?"}, not_missing="NA", types={"c": "text"})
    assert values == {"a": [None, 1.5], "b": [None, "x"], "c": ["NA", "-999"]}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["0", "1"], [0, 1]),
        (["0.0", "1.0"], [0.0, 1.0]),
        (["+1", "-1"], ["+1", "-1"]),
        (["1.00", "2.00"], ["1.00", "2.00"]),
        (["01", "02", "10"], ["01", "02", "10"]),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"]),
    ],
)
def test_a_label_prints_as_it_was_written(tmp_path, labels, expected):
    values, _ = read_column(tmp_path, labels, label="x")
    assert values == expected
    assert list(map(str, values)) == labels


def test_files_without_a_header_with_a_title_and_mapped_labels(tmp_path):
    settings = {"columns": ["n", "kind", "y"], "label_map": {"yes.": "yes", "maybe": None}}
    expected = {"n": [1, 2], "kind": ["a", "b"], "y": ["yes", None]}
    for top in ("", "|1x3 Cross validator\n", "n, kind, y\n"):
        path = write(tmp_path, top + "1, a, yes.\n2, b, maybe\n")
        assert read(path, label="y", **settings)[0] == expected
    with pytest.raises(DataError, match=r"no label column 'y'.*data\.columns"):
        read(write(tmp_path, "1, a, yes\n2, b, no\n"), label="y")


def test_columns_are_matched_by_name_and_take_the_stored_types(tmp_path):
    path = write(tmp_path, "Extra,ZIP,Net Age\nx,10001,1.5\n")
    values, _ = read(path, {"net_age": "integer", "zip": "text"}, ["net_age", "zip"])
    assert list(values.items()) == [("net_age", [1.5]), ("zip", ["10001"])]
    with pytest.raises(DataError, match=r"no column 'extras'\. Did you mean 'Extra'"):
        read(path, wanted=["extras"])


def test_verbatim_columns_keep_their_markers(tmp_path):
    path = write(tmp_path, "id,x\nNA,NA\n1.50,2\n")
    (table,) = open_table([path], DataSettings(path=str(path)), verbatim=["id"])
    assert table.to_pydict() == {"id": ["NA", "1.50"], "x": [None, 2]}


def test_every_format_gives_the_same_table(tmp_path):
    rows = pa.table(EXPECTED).to_pylist()
    sparse = [{name: value for name, value in row.items() if value is not None} for row in rows]
    marked = [row | {"age": row["age"] or "NA"} for row in rows]
    for name, objects in {"a.jsonl": rows, "b.jsonl": sparse, "c.jsonl": marked}.items():
        write(tmp_path, "\n\n".join(map(json.dumps, objects)), name)
    write(tmp_path, gzip.compress(CLEAN.replace(",", "\t").encode()), "d.TSV.GZ")
    pq.write_table(pa.table(EXPECTED), tmp_path / "e.parquet")
    native = EXPECTED | {
        "age": pa.array(EXPECTED["age"], pa.float64()),
        "price": [Decimal(price) for price in EXPECTED["price"]],
        "city": pa.array(EXPECTED["city"]).dictionary_encode(),
        "day": [date.fromisoformat(day) for day in EXPECTED["day"]],
    }
    pq.write_table(pa.table(native), tmp_path / "f.parquet")
    for path in tmp_path.iterdir():
        assert read(path) == (EXPECTED, TYPES), path.name


def test_parquet_timestamps_structs_and_lists(tmp_path):
    moment = datetime(2024, 1, 1, 12, 0, 0, 5, timezone(timedelta(hours=2)))
    table = pa.table({"at": [moment], "s": [{"on": True}], "several": [[1, 2]], "one": [[3]]})
    table = table.append_column("hash", pa.array([2**63], pa.uint64()))
    pq.write_table(table, tmp_path / "t.parquet")
    values, _ = read(tmp_path / "t.parquet")
    assert values.pop("hash") == [str(2**63)]
    assert values == {"at": ["2024-01-01T10:00:00"], "s.on": ["true"], "one": [3]}


def test_libsvm_in_batches_is_what_scikit_learn_reads_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_boost.readers.libsvm.batch_rows", lambda _: 2)
    path = write(tmp_path, "# rows\r\n1 0:2\r\n0\r\n\r\n2 1:3 # 9:9\r\n1 0:1\r\n0.5 2:1.5", "t.svm")
    write(tmp_path, "3\n2\n", "t.svm.query")
    matrix, label = load_svmlight_file(str(path), zero_based=True)
    expected = {f"f{index}": column for index, column in enumerate(matrix.T.toarray().tolist())}
    assert read(path)[0] == {"label": label.tolist(), "qid": [0, 0, 0, 1, 1]} | expected


def test_a_libsvm_row_that_starts_with_a_weight_or_an_entry_is_refused(tmp_path):
    with pytest.raises(DataError, match="does not start with a plain label"):
        read(write(tmp_path, "1 1:4\n0:2 1:3\n", "t.svm"))


def test_libsvm_with_a_file_of_query_sizes(tmp_path):
    path = write(tmp_path, "2 1:0.5\n0 2:1.5\n1 1:1 2:2\n", "rank.train")
    write(tmp_path, "2\n1\n", "rank.train.query")
    values, _ = read(path, format="libsvm", wanted=["label", "qid", "f1", "f2"])
    assert values == {"label": [2, 0, 1], "qid": [0, 0, 1], "f1": [0.5, 0, 1], "f2": [0, 1.5, 2]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2"),
        ("t.jsonl", 'null\n{"a": 1}\n', "line 1"),
        ("t.json", '[\n{"a": 1}\n]', "one whole object on each line"),
        ("t.parquet", "a,b\n1,2\n", "cannot be read"),
        ("t.csv.gz", gzip.compress(CLEAN.encode() * 50)[:-30], "cannot be read"),
        ("t.xls", "PK", "Save the table as CSV"),
        ("t.xlsx", "PK", "is not an .xlsx workbook"),
        ("shop.db", b"SQLite format 3\0\x10\xff", "is a SQLite database.*data.query"),
        ("t.arff", "@relation t\n@attribute a numeric\n@data\n1\n", "is an ARFF file"),
        ("t.txt", "% Notes\n\n@RELATION t\n@attribute a numeric\n@data\n1\n", "is an ARFF file"),
        ("t.csv", "a,b\n1," + "x" * (5 << 20), "line 2.*limit of 4 MB"),
        ("t.csv", "a,b\n" + "1,2\n" * 200 + "1," + "x" * (9 << 20), "line 202.*limit of 4 MB"),
        ("t.csv", ("x," * 20_000 + "x\n") * 2, "20,001 columns"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_broken_and_oversized_files(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read(write(tmp_path, content, name))


def test_folders_and_globs_list_data_in_natural_order(tmp_path):
    folder = tmp_path / "sales [2024]"
    for name in ("10.csv", "2.csv", "deep/1.csv", "_SUCCESS", ".2.csv.crc", "README.md"):
        write(folder, "", name)
    assert [file.name for file in list_files(str(folder))] == ["2.csv", "10.csv", "1.csv"]
    assert [file.name for file in list_files(f"{folder}/*.csv")] == ["2.csv", "10.csv"]
    with pytest.raises(DataError, match="does not exist"):
        list_files(str(folder / "absent.csv"))
    with pytest.raises(DataError, match="holds no data files"):
        list_files(f"{folder}/*.tsv")


@given(
    rows=st.lists(
        st.tuples(
            st.none() | st.integers(-(10**17), 10**17),
            st.none() | st.floats(allow_nan=False, allow_infinity=False, width=32),
            st.text('ab,;\t"\n é', max_size=6).map(lambda text: f"<{text}>"),
            st.datetimes(datetime(1000, 1, 1)).map(lambda moment: moment.replace(microsecond=0)),
        ),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([list("ifst"), *rows])
    values, _ = read(write(tmp_path_factory.mktemp("csv"), text.getvalue()), decimal=".")
    integers, floats, texts, moments = map(list, zip(*rows, strict=True))
    assert values["i"] == integers
    np.testing.assert_array_equal(np.array(values["f"], np.float32), np.array(floats, np.float32))
    assert values["s"] == texts
    assert list(map(datetime.fromisoformat, values["t"])) == moments


@pytest.mark.parametrize("again", ["size,colour", '\ufeff"size","colour"', "Size , COLOUR"])
def test_a_repeated_header_is_no_row_of_an_all_text_table(tmp_path, again):
    path = write(tmp_path, f"size,colour\nbig,red\n{again}\nsize,size\n")
    assert read(path)[0] == {"size": ["big", "size"], "colour": ["red", "size"]}


def test_a_header_that_is_repeated_in_another_order_is_refused(tmp_path):
    with pytest.raises(DataError, match="another order: 'colour,size'"):
        read(write(tmp_path, "size,colour\nbig,red\ncolour,size\nblue,small\n"))


def test_line_numbers_allow_for_repeated_headers_and_dashes(tmp_path):
    with pytest.raises(DataError, match="line 7: 'many'"):
        read(write(tmp_path, ",a,b\n,-,-\n0,1,x\n,a,b\n0,2,y\n1,3,y\n2,many,z\n"))


def test_an_infinite_label_is_refused_with_its_line(tmp_path):
    path = write(tmp_path, "x,y\ninf,1.5\n2,2.5\n3,inf\n")
    with pytest.raises(DataError, match="line 4: 'inf' in column 'y'"):
        read(path, label="y")
    assert read(path, label="y", missing={"y": ["inf"]})[0]["y"] == [1.5, 2.5, None]


def test_a_label_that_a_spreadsheet_capitalised_keeps_its_two_classes(tmp_path):
    write(tmp_path, "x,y\n1,True\n2,False\n", "1.csv")
    write(tmp_path, "x,y\n3,FALSE\n4,\n5,TRUE\n", "2.csv")
    assert read(tmp_path, label="y")[0]["y"] == ["True", "False", "False", None, "True"]


def test_serial_dates_are_read_where_the_column_is_known_as_dates(tmp_path):
    known = {"stored": {"x": "date"}}
    serials, expected = ["45293", "", "25569,75"], ["2024-01-02", None, "1970-01-01T18:00:00"]
    assert read_column(tmp_path, serials, **known) == (expected, "date")
    with pytest.raises(DataError, match=r"line 2: '19724'.*data\.types: \{x: date\}"):
        read_column(tmp_path, ["19724"], **known)  # The same day, counted from 1970.
    assert read_column(tmp_path, ["19724"], types={"x": "date"})[0] == ["1953-12-31"]


def test_a_number_beyond_float32_is_refused_in_rows_to_train_on(tmp_path):
    path = write(tmp_path, "x,y\ninf,1\n1.5,0\n-1.7e308,1\n")
    with pytest.raises(DataError, match=r"line 4: '-1.7e\+308' in column 'x' is beyond"):
        read(path, label="y")
    assert read(path, label="y", missing="-1.7e+308")[0]["x"] == [np.inf, 1.5, None]
    assert read(path)[0]["x"] == [np.inf, 1.5, -np.inf]
