from datetime import date, datetime

import pytest
from openpyxl import Workbook
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from tests.support.reading import read, write
from tfx_boost.errors import DataError

CSV = """\
zip,typed,day,at,price,flag,note
02102,007,2024-01-02,2024-01-02 09:30,1.234,TRUE,"two
lines, here"
10001,12,1950-03-15,9999-12-31 23:00,#DIV/0!,FALSE,
"""
ROWS = [
    CSV.split()[0].split(","),
    [2102, "007", date(2024, 1, 2), datetime(2024, 1, 2, 9, 30), 1.234, True, "two\nlines, here"],
    [10001, "12", date(1950, 3, 15), datetime(9999, 12, 31, 23), "#DIV/0!", False],
]


def workbook(folder, sheets, formats=None, epoch=None):
    book = Workbook()
    book.remove(book.active)
    book.epoch = epoch or book.epoch
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for letter, shown in (formats or {}).items():
            for cell in sheet[letter]:
                cell.number_format = shown
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
@pytest.mark.parametrize("title", [[], [["Sales, by day"], [], ["As of", date(2024, 5, 1)], []]])
def test_a_sheet_reads_like_its_csv(tmp_path, title, epoch):
    formats = {"A": "00000", "E": '"$"#,##0'}
    path = workbook(tmp_path, {"Data": title + ROWS, "Empty": []}, formats, epoch)
    assert read(path) == read(write(tmp_path, CSV))


def test_a_table_may_start_at_any_column(tmp_path):
    path = workbook(tmp_path, {"Data": [[], [None, "a", "b", "c"], [None, 1, 2, 3]]})
    assert read(path)[0] == {"column_1": [None], "a": [1], "b": [2], "c": [3]}


def test_the_settings_of_csv_files_do_not_disturb_a_sheet(tmp_path):
    path = workbook(
        tmp_path, {"Data": [["ä", "b", "text"], [1.125, 0.125, "1.250"]]}, {"B": "0.0%"}
    )
    settings = {"separator": ";", "decimal": ",", "encoding": "cp1252", "units": {"b": "%"}}
    assert read(path, **settings)[0] == {"ä": [1.125], "b": [12.5], "text": [1250]}


def test_a_sheet_is_chosen_by_name(tmp_path):
    path = workbook(tmp_path, {"2023": [["a"], [1]], "2024": [["a"], [2]]})
    assert read(path, sheet=2024)[0] == {"a": [2]}
    with pytest.raises(DataError, match=r"Set data\.sheet\. Choose from: 2023, 2024"):
        read(path)
    with pytest.raises(DataError, match="has no sheet 'Totals'"):
        read(path, sheet="Totals")


def test_a_fault_names_the_row_of_the_sheet(tmp_path):
    rows = [["a", "b"], *([f"x\n{n}", n] for n in range(30)), ["y", "12 or so"]]
    with pytest.raises(DataError, match=r"book\.xlsx, row 32: '12 or so'"):
        read(workbook(tmp_path, {"Data": rows}))


def test_formulas_that_were_never_calculated_are_named(tmp_path):
    path = workbook(tmp_path, {"Data": [["a", "b"], [1, "=A2*2"], [2, "=A3*2"]]})
    with pytest.raises(DataError, match=r"B2 .* formula"):
        read(path)
