import sqlite3
from contextlib import closing
from urllib.parse import quote

import pytest

from tests.support.reading import read_fetched
from tfx_boost.config.loading import build_config
from tfx_boost.errors import ConfigError, DataError, TfxBoostError


@pytest.fixture
def sqlite(tmp_path):
    path = tmp_path / "a #shop?.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("create table t(a); insert into t values (1), (2);")
    return path


def query(address, sql):
    return read_fetched({"database": str(address), "query": sql})[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("12.25::numeric(10, 2)", 12.25),
        ("1152921504606846977::numeric(20, 0)", 2**60 + 1),
        ("12.25::money", 12.25),
        ("12.25::price", 12.25),
        ("'nan'::numeric", None),
        ("'2024-01-31 09:30+02'::timestamptz", "2024-01-31T07:30:00"),
        ("'2024-01-31 09:30:00.5'::timestamp", "2024-01-31T09:30:00"),
        ("'0001-01-01'::date", "0001-01-01"),
        ("'2300-01-01 10:00'::timestamp", "2300-01-01T10:00:00"),
        ("'infinity'::timestamptz", "9999-12-31"),
        ("'-infinity'::date", "0001-01-01"),
        ("'1 day 2 hours'::interval", 93_600),
        ("'00000000-0000-0000-0000-00000000000a'::uuid", "00000000-0000-0000-0000-00000000000a"),
        ("'gold'::tier", "gold"),
        ("'10.0.0.1'::inet", "10.0.0.1/32"),
        ("'02102'::char(8)", "02102"),
        ("'Zürich'::varchar", "Zürich"),
        ("true", "true"),
        ("null", None),
    ],
)
def test_postgresql_values(database, expression, expected):
    database.execute("create type tier as enum ('gold'); create domain price as numeric(8, 2)")
    sql = f'select {expression} as "a b" union all select null; -- With a gap.\n'
    assert query(database.address, sql) == {"a b": [expected, None]}


def test_postgresql_leaves_out_what_is_not_one_value(database):
    sql = "select 1 as a, array[1, 2] as b, '{}'::jsonb as c -- the rest"
    values, reader = read_fetched({"database": database.address, "query": sql})
    assert values == {"a": [1]}
    assert [note.split("'")[1] for note in reader.notes] == ["b", "c"]


def test_an_empty_result_is_named(database, sqlite):
    for address in (database.address, sqlite):
        with pytest.raises(DataError, match=r"data\.query has no rows"):
            query(address, "select 1 as a where 1 = 0")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select b from t", 'column "b" does not exist'),
        ("select 1 / (300000 - n) from generate_series(1, 300000) n", "division by zero"),
        ("select '10000-01-01'::date as a", "outside the years 1 to 9999"),
        ("select a, a from t", "two columns are named 'a'"),
        ("delete from t returning a", "one SELECT"),
        ("select 1; commit; delete from t", "one SELECT"),
        ("with gone as (delete from t returning a) select * from gone", "one SELECT"),
        ("select wipe()", "read-only"),
        ("select nextval('counter')", "read-only"),
        ("select set_config('transaction_read_only', 'off', true), wipe()", "read-write mode"),
    ],
)
def test_postgresql_names_a_fault_and_is_never_written_to(database, sql, message):
    database.execute(
        "create table t as select 1 as a; create sequence counter; "
        "create function wipe() returns int language sql as 'delete from t returning a'"
    )
    with pytest.raises(DataError, match=message):
        query(database.address, sql)
    assert database.execute("select a, nextval('counter') from t") == [(1, 1)]


@pytest.mark.parametrize(
    "sql",
    [
        "delete from t returning a",
        "select 1; delete from t",
        "pragma user_version = 3",
        "vacuum into '{folder}/copy.db'",
        "attach '{folder}/new.db' as new",
    ],
)
def test_sqlite_is_never_written_to(sqlite, sql):
    before = sqlite.read_bytes()
    with pytest.raises(DataError, match=r"data\.query failed"):
        query(sqlite, sql.format(folder=sqlite.parent))
    assert (sqlite.read_bytes(), list(sqlite.parent.iterdir())) == (before, [sqlite])


def test_a_column_of_sqlite_may_change_its_type_at_any_row(sqlite):
    values = query(
        sqlite,
        """with recursive r(n) as (select 1 union all select n + 1 from r where n < 70000)
        select iif(n < 70000, 1, 1.5) as widens, iif(n < 70000, null, 'a') as late,
            iif(n % 2, '', 0.125) as gaps, '12' as digits, '02102' as zip,
            '2024-01-31 09:30:00+02:00' as at, (select sum(value) from json_each('[1, 2]')) as json
        from r""",
    )
    assert {name: column[-2:] for name, column in values.items()} == {
        "widens": [1, 1.5],
        "late": [None, "a"],
        "gaps": [None, 0.125],
        "digits": [12, 12],
        "zip": ["02102"] * 2,
        "at": ["2024-01-31T07:30:00"] * 2,
        "json": [3, 3],
    }


def test_an_absent_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        query(tmp_path / "no.db", "select 1")
    assert not list(tmp_path.iterdir())


def test_the_password_may_come_from_any_variable(database, monkeypatch):
    monkeypatch.delenv("PGPASSWORD")
    with pytest.raises(DataError, match="Set PGPASSWORD"):
        query(database.address, "select 1 as a")
    monkeypatch.setenv("SECRET", database.password)
    monkeypatch.setenv("URL", database.address.replace("@", f":{quote(database.password, '')}@"))
    for address in (database.address.replace("@", ":${SECRET}@"), "${URL}"):
        assert query(address, "select 1 as a") == {"a": [1]}


@pytest.mark.parametrize("password", ["hunter2", "hun%zzter2", "hun@ter2", "hun/ter2"])
def test_no_error_shows_a_password(database, monkeypatch, password):
    monkeypatch.setenv("URL", database.address.replace("@", f":{password}@"))
    with pytest.raises(DataError) as failure:
        query("${URL}", "select 1")
    assert "ter2" not in str(failure.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"data": {"database": "postgresql://me:hunter2@127.0.0.1/shop", "query": "q"}},
        {"data": {"database": "postgresql://127.0.0.1/shop?password=hunter2", "query": "q"}},
        {"data": {"database": "host=127.0.0.1 password=hunter2", "query": "q"}},
        {"data": {"database": "mysql://me:hunter2@127.0.0.1/shop", "query": "q"}},
        {"data": {"path": "postgresql://me:hunter2@127.0.0.1/shop"}},
        {"data": {"database": "${URL}", "query": "q"}, "kubeflow": {"env": {"URL": "hunter2"}}},
    ],
)
def test_a_password_in_a_config_is_refused_and_not_shown(tmp_path, settings):
    with pytest.raises(TfxBoostError) as failure:
        build_config({"name": "a", "label": "y"} | settings, [], tmp_path, "The config")
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    "data", [{}, {"database": "a.db"}, {"path": "a.csv", "database": "a.db", "query": "q"}]
)
def test_a_config_names_one_table(tmp_path, data):
    with pytest.raises(ConfigError, match=r"either `data\.path`, or both"):
        build_config({"name": "a", "label": "y", "data": data}, [], tmp_path, "The config")
