"""Amounts, totals, dates, codes and quotes that could be misread in silence."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reading import read, read_column, write
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.contract.centuries import first_year_round, full_year, place_years
from tfx_boost.errors import DataError
from tfx_boost.examples.reading import read_all
from tfx_boost.examples.writing import write_examples
from tfx_boost.readers.reader import open_table

AMOUNTS = [-5733.25, 12.5, 1234567.75, *np.arange(30) * 37.25 - 300]


def spelt(amount, positive, negative, marks=",."):
    size = f"{abs(amount):,.2f}".translate(str.maketrans(",.", marks))
    return (negative if amount < 0 else positive).format(size)


@pytest.mark.parametrize(
    "style",
    [
        ("${}", "-${}"),
        ("${}", "(${})"),
        ("$ {}", "$ ({})"),
        ("US${}", "US$-{}"),
        ("£{}", "£{}-"),
        ("{} €", "-{} €", " ,"),
        ("{}\u00a0€", "\u2212{}\u00a0€", "\u202f,"),
        ("R$ {}", "-R$ {}", ".,"),
        ("{}₺", "({}₺)", ".,"),
    ],
)
def test_amounts_are_numbers(tmp_path, style):
    texts = [spelt(amount, *style) for amount in AMOUNTS]
    assert read_column(tmp_path, texts) == (AMOUNTS, "float")
    pq.write_table(pa.table({"x": texts}), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet")[0]["x"] == AMOUNTS


@pytest.mark.parametrize(
    ("style", "unit"),
    [
        (("CHF {}", "CHF -{}", "'."), "CHF"),
        (("{} zł", "-{} zł", " ,"), "zł"),
        (("kr {}", "-kr {}", " ,"), "kr"),
        (("{}kg", "({}kg)"), "kg"),
        (("{}%", "({}%)"), "%"),
    ],
)
def test_another_unit_is_asked_for(tmp_path, style, unit):
    texts = [spelt(amount, *style) for amount in AMOUNTS]
    with pytest.raises(DataError, match=f'units: {{x: "{unit}"}}'):
        read_column(tmp_path, texts)
    assert read_column(tmp_path, texts, units={"x": unit}) == (AMOUNTS, "float")


def test_typed_text_is_numbers_only_if_it_could_not_be_categories(tmp_path):
    amounts, codes = [f"{it:,.2f}" for it in AMOUNTS], ["250.1", "250.10", "401.9"] * 11
    pq.write_table(pa.table({"x": amounts, "code": codes}), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet")[0] == {"x": AMOUNTS, "code": codes}


@pytest.mark.parametrize(
    ("form", "message"),
    [("${}.5K", "'1.5K' in column 'x' is not a number"), ("{}.678 €", "decimals or thousands")],
)
def test_an_unclear_amount_is_named(tmp_path, form, message):
    text = "\n".join(["x,other", *(f"{form.format(n)},0.5" for n in range(1, 40))])
    with pytest.raises(DataError, match=message):
        read(write(tmp_path, text))


def test_a_dash_in_place_of_cents_is_no_minus(tmp_path):
    assert read_column(tmp_path, ["553,-", "1.553,--", "2,50-"])[0] == [553, 1553, -2.5]


def test_an_accountants_dash_is_zero(tmp_path):
    texts = [*(f" $ {n}.50 " for n in range(30)), " $ -   ", "-", "7"]
    assert read_column(tmp_path, texts)[0][-3:] == [0, None, 7]


def test_another_currency_is_an_error_also_in_a_later_file(tmp_path):
    dollars = [f"${n}.50" for n in range(30)]
    with pytest.raises(DataError, match=r"line 32: '€1.50'.* amount of \$"):
        read_column(tmp_path, [*dollars, *(f"€{n}.50" for n in range(1, 30))])
    settings = DataSettings(path=".")
    training = open_table([write(tmp_path, "\n".join(["x", *dollars]))], settings)
    stored = {"types": training.types, "spellings": training.spellings}
    later = open_table([write(tmp_path, "x\n-$1.50\n", "b.csv")], settings, **stored)
    assert next(iter(later))["x"].to_pylist() == [-1.5]
    as_text = open_table(
        [tmp_path / "b.csv"], settings, {"x": "text"}, spellings=training.spellings
    )
    assert next(iter(as_text))["x"].to_pylist() == ["-$1.50"]
    with pytest.raises(DataError, match="€"):
        list(open_table([write(tmp_path, "x\n€1.50\n", "c.csv")], settings, **stored))


@pytest.mark.parametrize(
    "form", ["Store {}", "{}A", "A-{}", "${0}-${0}0", "{} Main Street", "10{:02}-01", "1.{}.3"]
)
def test_other_texts_with_digits_stay_text(tmp_path, form):
    assert read_column(tmp_path, [form.format(n) for n in range(1, 40)])[1] == "text"


def sales(n_rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "shop": random.choice(["a", "b", "c"], n_rows),
            "year": random.integers(2000, 2020, n_rows),
            "amount": random.lognormal(3, 1, n_rows),
            "sold": random.integers(0, 2, n_rows),
        }
    )


@pytest.mark.parametrize("n_rows", [12, 300, 140_000])
@pytest.mark.parametrize(
    "footer",
    [
        ",,{amount:.2f},{sold}",
        "Gesamt,,{amount:.0f},{sold}\n",
        "合計,,,{sold}\nSource: till,,,",
        "Total,,{amount},{sold}\nAverage,2010,20.1,0.5\n,,,\nPrinted today,,,",
    ],
)
def test_a_total_row_is_named(tmp_path, n_rows, footer):
    rows = sales(n_rows)
    text = rows.to_csv(index=False, float_format="%.2f") + footer.format(**rows.iloc[:, 2:].sum())
    with pytest.raises(DataError, match=f"line {n_rows + 2}: the row looks like totals"):
        read(write(tmp_path, text))


@pytest.mark.parametrize("place", [0, 40])
def test_totals_on_top_and_subtotals_are_named(tmp_path, place):
    rows = sales(100)
    lines = rows.to_csv(index=False).splitlines()
    lines.insert(place + 1, "Somme,,{amount},{sold}".format(**rows.iloc[: place or None, 2:].sum()))
    with pytest.raises(DataError, match=f"line {place + 2}: the row looks like totals"):
        read(write(tmp_path, "\n".join(lines)))


@pytest.mark.parametrize("n_rows", [300, 600_000])
def test_totals_that_were_sorted_into_the_middle_are_named(tmp_path, n_rows):
    rows = sales(n_rows)
    lines = rows.to_csv(index=False, float_format="%.2f").splitlines()
    lines.insert(n_rows // 2, "b total,,{amount},{sold}".format(**rows.iloc[:, 2:].sum()))
    with pytest.raises(DataError, match=f"line {n_rows // 2 + 1}: the row looks like totals"):
        read(write(tmp_path, "\n".join(lines)))


def test_rows_that_are_no_totals_pass(tmp_path):
    random = np.random.default_rng(0)
    kinds = [
        lambda n: random.poisson(0.7, n),
        lambda n: random.integers(-5, 6, n),
        lambda n: random.pareto(1.2, n).round(),
        lambda n: random.normal(size=n).round(2),
        lambda n: np.where(random.random(n) < 0.1, np.nan, random.integers(0, 3, n)),
        np.arange,
    ]
    for _ in range(300):
        n_rows = int(random.choice([5, 20, 100, 1000]))
        chosen = random.integers(len(kinds), size=random.integers(2, 7))
        rows = pd.DataFrame({f"c{index}": kinds[kind](n_rows) for index, kind in enumerate(chosen)})
        rows["row"] = "a"
        assert len(read(write(tmp_path, rows.to_csv(index=False)))[0]["row"]) == n_rows


DAYS = [date(2023, 1, 1) + timedelta(11 * n) for n in range(60)]


@pytest.mark.parametrize(
    "form",
    [
        *("%d.%m.%y", "%d%b%Y", "%d%b%y", "%d/%b/%Y", "%d-%m-%y", "%m-%d-%y", "%Y-%b-%d"),
        *(
            "%A, %B %d, %Y",
            "%b. %d, %Y",
            "%d. %B %Y",
            "%d%b%Y:00:00:00",
            "%d-%b-%y 12.00.00.000 AM",
            "%Y年%m月%d日",
        ),
    ],
)
def test_days_are_dates(tmp_path, form):
    expected = [day.isoformat() for day in DAYS]
    for spell in (str, str.upper, str.lower):
        assert read_column(tmp_path, [spell(day.strftime(form)) for day in DAYS]) == (
            expected,
            "date",
        )


@pytest.mark.parametrize(
    "form", ["%Y-%m", "%Y/%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y", "%b-%y", "%b%Y"]
)
def test_months_are_their_first_days(tmp_path, form):
    expected = [day.replace(day=1).isoformat() for day in DAYS]
    assert read_column(tmp_path, [day.strftime(form) for day in DAYS]) == (expected, "date")


@pytest.mark.parametrize("form", ["%m.%d.%y", "%m.%d.%Y", "%y.%m.%d", "%y/%m/%d", "%y-%b-%d"])
def test_a_rare_order_is_asked_for(tmp_path, form):
    texts = [day.strftime(form) for day in DAYS]
    with pytest.raises(DataError, match=r"column 'x'.*data\.date_format"):
        read_column(tmp_path, texts)
    assert read_column(tmp_path, texts, date_format=form)[0] == [it.isoformat() for it in DAYS]


@pytest.mark.parametrize("form", ["%b-%d", "%Y-%m-%d 22:00:00 EST", "%a %b %d 10:00:00 %Y"])
def test_dates_that_cannot_be_read_are_named(tmp_path, form):
    with pytest.raises(DataError, match="in column 'x'"):
        read_column(tmp_path, [day.strftime(form) for day in DAYS])


def test_months_in_another_language_are_named(tmp_path):
    months = ["janv.", "févr.", "mars", "avr.", "mai", "juin", "juil.", "août"]
    with pytest.raises(DataError, match="column 'x' is not a date"):
        read_column(tmp_path, [f"{day} {month} 2024" for day in range(1, 9) for month in months])


@pytest.mark.parametrize(
    ("earliest", "latest"),
    [
        (1945, 1999),
        (1931, 2010),
        (1925, 1960),
        (1964, 1964),
        (2020, 2026),
        (2024, 2034),
        (2015, 2045),
    ],
)
def test_two_digit_years_are_placed(earliest, latest):
    years = range(earliest, latest + 1)
    assert place_years({year % 100 for year in years}, this_year=2026) == (earliest, latest)
    first_year = first_year_round(earliest, latest, this_year=2026)
    assert [full_year(year % 100, first_year) for year in years] == list(years)


def test_birth_dates_lie_in_the_past_in_any_order_of_files(tmp_path):
    for name, years in {"a.csv": [30, 31], "b.csv": range(32, 90)}.items():
        rows = (f"{day}-Mar-{year},{day % 2}" for year in years for day in range(13, 28))
        write(tmp_path / "data", "\n".join(["born,y", *rows]), name)
    data = DataSettings(path=str(tmp_path / "data"))
    info = write_examples(tmp_path / "out", data, SplitSettings(), label="y")
    born = pa.concat_tables(read_all(tmp_path / "out"))["born"].to_pylist()
    assert (min(born), max(born)) == ("1930-03-13", "1989-03-27")
    assert any("two-digit years, which are read as 1930 to 1989" in note for note in info.notes)
    values, _ = read(tmp_path / "data", label="y", first_year={"born": 2000})
    assert values["born"][0] == "2030-03-13"


def test_two_digits_in_a_later_file_mean_the_years_of_training(tmp_path):
    settings = DataSettings(path=".")
    training = open_table([write(tmp_path, "x,y\n1940-01-01,1\n1999-01-01,0")], settings, label="y")
    stored = {"types": training.types, "spellings": training.spellings}
    later = open_table([write(tmp_path, "x,y\n15-Mar-50,1\n", "b.csv")], settings, **stored)
    assert next(iter(later))["x"].to_pylist() == ["1950-03-15"]


@given(moments=st.lists(st.datetimes().map(lambda it: it.replace(microsecond=0)), min_size=1))
def test_every_date_arrives_from_every_format(tmp_path_factory, moments):
    folder = tmp_path_factory.mktemp("dates")
    moments += [datetime.min, datetime(9999, 12, 31, 23, 59, 59), datetime(1969, 12, 31, 23)]
    texts = [moment.isoformat() for moment in moments]
    table = pa.table({"x": moments})
    pq.write_table(table, folder / "plain.parquet")
    pq.write_table(table, folder / "spark.parquet", flavor="spark")
    write(folder, "\n".join(["x", *texts]))
    write(folder, "\n".join(f'{{"x": "{text}"}}' for text in texts), "t.jsonl")
    for path in folder.iterdir():
        assert read(path)[0]["x"] == [text.removesuffix("T00:00:00") for text in texts], path


@pytest.mark.parametrize(
    "codes", [["038.9", "38.9", "401.9"], ["250.1", "008.45", "401"], ["02102", "250.1", "1"]]
)
def test_codes_with_a_point_stay_as_written(tmp_path, codes):
    assert read_column(tmp_path, codes) == (codes, "text")


def test_a_code_with_a_point_far_down_makes_the_column_text(tmp_path):
    path = write(tmp_path, "\n".join(["x,y", *["38.9,0", "401.9,1"] * 300_000, "038.9,1"]))
    data, split = DataSettings(path=str(path)), SplitSettings()
    assert write_examples(tmp_path / "out", data, split, label="y").types["x"] == "text"


def test_numbers_padded_to_one_layout_are_numbers(tmp_path):
    assert read_column(tmp_path, ["007.50", "123.25", "-01.00"]) == ([7.5, 123.25, -1], "float")


def test_codes_that_differ_in_a_last_zero_get_a_note(tmp_path):
    reader = open_table([write(tmp_path, "x\n250.1\n250.10\n401.9\n")], DataSettings(path="."))
    list(reader)
    assert "'250.1' and '250.10'" in next(iter(reader.notes))


@pytest.mark.parametrize(
    "rows",
    [
        ['1,",a', "2,x,b", '3,",c'],
        ['",x,a', '",y,b'],
        ['1,x,"', "2,y,b", "3,z,c", '4,z,"'],
        ['1,"big,a', "2,x,b", '3,12",c'],
    ],
)
def test_stray_quotes_do_not_swallow_rows(tmp_path, rows):
    with pytest.raises(DataError, match="line 3: a quote opens"):
        read(write(tmp_path, "\n".join(["n,size,kind", "0,x,a", *rows, "9,x,a"])))


def test_an_address_with_as_many_commas_as_a_row_is_one_value(tmp_path):
    text = 'n,m,address,y\n1,2,"1 Main St, Apt 2\nSpringfield, IL, 62701",0\n'
    assert read(write(tmp_path, text))[0]["address"] == ["1 Main St, Apt 2\nSpringfield, IL, 62701"]
