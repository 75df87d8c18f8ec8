"""Shards in any order give what one reader of whole files gives."""

import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.delta import write_delta
from tests.support.frames import people
from tests.support.sharding import (
    SHUFFLED,
    Outcome,
    read_three_ways,
    shuffling_runner,
    tiny_shards,
)
from tfx_boost.examples import staging
from tfx_boost.readers import column, cuts, dividing
from tfx_boost.readers.delta_files import divide_delta

N_ROWS = 400


def awkward_columns(rng):
    """Each shows at some late row what it really is."""
    rows = np.arange(N_ROWS)

    def after(early, late):
        turn = rng.integers(120, N_ROWS - 40)
        return [str(early(row) if row < turn else late(row)) for row in rows]

    notes = ['said "no"', "two\nlines", "a, b; c", 'ends\r\n"', "", "café", '"', "x\n\ny"]
    columns = {
        "late_code": after(lambda row: 10_000 + row % 7, lambda row: f"0{row % 7 + 2100}"),
        "late_fraction": after(lambda row: row % 9, lambda row: row % 9 + 0.5),
        "late_text": after(lambda _: "", lambda row: "abc"[row % 3]),
        "late_number": after(lambda _: "NA", lambda row: row % 5),
        "late_century": after(
            lambda row: f"{13 + row % 9}/03/{row % 9 + 10}", lambda row: f"25/04/{row % 60 + 35}"
        ),
        "day_first": after(
            lambda row: f"{13 + row % 9}/02/2020", lambda row: f"0{1 + row % 9}/03/2020"
        ),
        "comma": after(lambda row: f"{row % 9},5", lambda row: f"{row % 9 + 1},250"),
        "price": after(lambda row: f"${row}.50", lambda row: f"$1,{row:03}.00"),
        "note": rng.choice(notes, N_ROWS).tolist(),
    }
    chosen = {name: columns[name] for name in columns if rng.random() < 0.6}
    labels = after(lambda row: ["yes", "no", "no", ""][row % 4], lambda row: ["Yes", "no"][row % 2])
    return {"x": rng.normal(size=N_ROWS).round(4).astype(str).tolist(), **chosen, "y": labels}


def awkward_csv(rng, encoding):
    columns, text = awkward_columns(rng), io.StringIO(newline="")
    separator, end = rng.choice([",", "\t", "|"]), rng.choice(["\n", "\r\n"])
    quoting = int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    text.write(f"Export of May{end}{end}" * rng.integers(2))
    writer.writerow(columns)
    for row in zip(*columns.values(), strict=True):
        writer.writerow(row)
        if rng.random() < 0.01:
            writer.writerow(columns if rng.random() < 0.5 else [])
    return text.getvalue().encode("utf-8-sig" if encoding == "utf-8" else encoding)


@pytest.mark.parametrize("seed", range(8))
def test_awkward_csv_files(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(column, "_CODE_ROWS", 20)  # A real first shard holds more than these.
    rng, encoding = np.random.default_rng(seed), ["utf-8", "cp1252", "utf-8", "utf-16"][seed % 4]
    (folder := tmp_path / "data").mkdir()
    for index in range(1 + seed % 2):
        (folder / f"{index}.csv").write_bytes(awkward_csv(np.random.default_rng(seed), encoding))
    data = {"path": str(folder), "encoding": encoding}
    assert read_three_ways(tmp_path, data, int(rng.integers(1500, 4000)), seed).info


@pytest.mark.parametrize("seed", range(2))
def test_json_lines_with_late_keys(tmp_path, seed):
    frame = people(N_ROWS, seed).astype({"day": str})
    rows = frame.to_dict("records")
    for row in rows[250:]:
        row["extra"] = {"a": row["age"] / 2}
    for row in rows[320:]:
        del row["y"]
    (path := tmp_path / "t.jsonl").write_text("\ufeff" + "\r\n\n".join(map(json.dumps, rows)))
    assert read_three_ways(tmp_path, {"path": str(path)}, 3000 + seed, seed).info.unlabelled == 80


@pytest.mark.parametrize("name", ["t.jsonl", "t.csv"])
@pytest.mark.parametrize("n_last", [1, 2, 30])
def test_a_last_shard_may_start_within_a_last_line_that_has_no_end(tmp_path, name, n_last):
    frame = people(150).astype({"day": str})
    text = (
        frame.to_csv(index=False) if "csv" in name else frame.to_json(orient="records", lines=True)
    )
    (path := tmp_path / name).write_text(text := text.rstrip())
    assert read_three_ways(tmp_path, {"path": str(path)}, len(text) - n_last).info


def test_row_groups_partitions_and_files_that_cannot_be_divided(tmp_path):
    for month in range(1, 6):
        (folder := tmp_path / "data" / f"code={month:02}").mkdir(parents=True)
        frame = people(N_ROWS if month < 3 else 20, month)
        pq.write_table(pa.Table.from_pandas(frame), folder / "a.parquet", row_group_size=50)
    (folder / "b.csv.gz").write_bytes(gzip.compress(people(N_ROWS).to_csv(index=False).encode()))
    (folder / "c.csv").write_text(",".join(frame) + "\n" * 12_000)
    found = read_three_ways(tmp_path, {"path": str(tmp_path / "data")}, 5000)
    assert found.info.types["code"] == "text"
    assert "c.csv has no rows." in found.info.notes


FAULTS = {
    "stray": ("301,abc,x,no", "line 352: 'abc'"),
    "width": ("301,1,x,no,more", "line 352: expected 4"),
    "open quote": ('301,1,"x,no', "line 352: a quote opens"),
}


def lines_with_breaks():
    notes = ['"b\nc"'] * 50 + ["a"] * (N_ROWS - 50)
    rows = [f"{n},{n % 7 + 1},{note},{'no' if n % 3 else 'yes'}" for n, note in enumerate(notes)]
    return ["n,size,note,y", *rows]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_first_fault_is_named_with_its_line(tmp_path, fault, end):
    lines, path = lines_with_breaks(), tmp_path / "t.csv"
    lines[301], expected = FAULTS[fault]
    lines[390] = lines[390].replace(",a,", ",a,a,") if fault == "width" else "390,xyz,a,no"
    path.write_bytes(end.join(lines).encode())
    assert expected in read_three_ways(tmp_path, {"path": str(path)}, 500).error


@pytest.mark.parametrize("last", ["Total,,,", f"{sum(range(N_ROWS))},1597,,"])
def test_a_row_of_totals_is_found_though_no_shard_has_all_the_sums(tmp_path, last):
    (path := tmp_path / "t.csv").write_text("\n".join([*lines_with_breaks(), last]) + "\n" * 900)
    data = {"path": str(path), "types": {"n": "text"} if "Total" in last else {}}
    error = read_three_ways(tmp_path, data, 500).error
    assert "line 452" in error
    assert "looks like totals" in error


def test_faults_in_json_and_parquet_are_named_with_their_place(tmp_path):
    frame = people(N_ROWS).astype({"day": str})
    frame.loc[333, "income"] = 1e300
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=40)
    for name, place in (("t.jsonl", "line 334"), ("t.parquet", "row 334")):
        assert place in read_three_ways(tmp_path, {"path": str(tmp_path / name)}, 3000).error


def few_kinds(n_rows):
    frame = people(n_rows)[["city", "y"]]
    frame.loc[[150, 390, 391], "y"] = "rare"
    return frame


SPLITS = {
    "copies": (few_kinds, {}),
    "rare class": (lambda n: people(n).assign(y=few_kinds(n).y), {"random": True}),
    "missing keys": (
        lambda n: people(n).assign(id=lambda f: f.id.where(f.id % 97 > 0)),
        {"key": ["id"]},
    ),
    "few keys": (people, {"key": ["city"]}),
    "time": (people, {"time": ["day"]}),
}


@pytest.mark.parametrize("kind", SPLITS)
def test_each_kind_of_split_is_that_of_the_undivided_table(tmp_path, monkeypatch, kind):
    make, split = SPLITS[kind]
    make(3 * N_ROWS).to_csv(path := tmp_path / "t.csv", index=False)
    monkeypatch.setattr(staging, "batch_rows", lambda _: 200)  # The sample misses things.
    assert read_three_ways(
        tmp_path, {"path": str(path)}, path.stat().st_size // 9, split=split
    ).info


def test_evaluation_files(tmp_path):
    for seed, name in enumerate(["t.csv", "e.csv"]):
        people(N_ROWS, seed).to_csv(tmp_path / name, index=False)
    data = {"path": str(tmp_path / "t.csv"), "eval_path": str(tmp_path / "e.csv")}
    assert read_three_ways(tmp_path, data, 4000).info.rows == {"train": N_ROWS, "eval": N_ROWS}


CHANGES = {
    "appended": lambda frame: pd.concat([frame, people(200, 1).assign(id=range(800, 1000))]),
    "rounded": lambda frame: frame.assign(income=frame.income.round(1)),
    "retyped": lambda frame: frame.assign(age=frame.age.where(frame.index != 700, "old")),
}


@pytest.mark.parametrize("split", [{"random": True}, {"time": ["day"]}])
@pytest.mark.parametrize("change", CHANGES)
def test_a_later_run(tmp_path, change, split):
    frame = people(2 * N_ROWS).assign(y=lambda f: f.y.where(f.id % 50 > 0))
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    first = Outcome(tmp_path, data := {"path": str(path)}, split)
    CHANGES[change](frame).to_csv(path, index=False)
    info = read_three_ways(tmp_path, data, 5000, split=split, previous=first).info
    assert info.files[0].known_rows == (len(frame) if change == "appended" else 0)
    assert [it.place for it in info.type_changes] == [f"{path}, line 702"] * (change == "retyped")
    if change == "rounded" and "random" in split:
        assert any("were recognised" in note for note in info.notes)


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_delta_table_in_shards_is_what_the_library_reads(tmp_path, request, is_remote):
    def write(frame, mode, **more):
        table = pa.Table.from_pandas(frame, preserve_index=True)
        homes = pa.array([{"floor": it % 5} if it % 9 else None for it in frame.id])
        options = {"storage_options": {"allow_http": "true"}, "partition_by": ["place", "month"]}
        write_delta(data["path"], table.append_column("home", homes), mode, **options, **more)

    def rows(n_rows, seed):
        places = np.resize(["a b/ü", "x=1%20", None], n_rows)
        return people(n_rows, seed).assign(place=places, month=seed + 1)

    place = request.getfixturevalue("bucket") if is_remote else tmp_path
    data, split = {"path": f"{place}/delta"}, {"random": True}
    write(first := rows(N_ROWS, 0), "append")
    write(second := rows(N_ROWS, 1).assign(added=1.5), "append", schema_mode="merge")
    with tiny_shards(6000):
        assert len(divide_delta(data["path"], None, None, [])) > 2
        newest = divide_delta(data["path"], None, 1, []) if not is_remote else []
    assert all(set(it["month"].to_pylist()) == {2} for shard in newest for it in shard.tables())
    assert newest or is_remote
    earlier = read_three_ways(tmp_path, data, 6000, split=split)
    updated = first.assign(age=first.age.where(first.id % 4 > 0, 1))
    write(pd.concat([rows(150, 2), updated, second]), "overwrite")
    file = read_three_ways(tmp_path, data, 6000, split=split, previous=earlier).info.files[0]
    assert (file.known_rows, file.updated_rows) == (2 * N_ROWS, N_ROWS // 4)


def test_a_plain_table_takes_three_pipelines_and_late_types_one_more(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "batch_rows", lambda _: 200)
    plain = people(3 * N_ROWS)
    late = plain.assign(**{f"x{n}": plain.age.where(plain.id > 200 * n) for n in range(1, 6)})
    found = []
    for frame in (plain, late):
        frame.to_csv(path := tmp_path / "t.csv", index=False)
        with tiny_shards(6000), shuffling_runner() as pipelines:
            assert Outcome(tmp_path, {"path": str(path)}, {"random": True}, SHUFFLED).info
        found.append([name for name, _ in pipelines])
    assert found == [["_attempt", "_sample", "write"], ["_attempt", "_attempt", "_sample", "write"]]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_each_shard_downloads_only_its_share_and_appended_rows_are_new(
    tmp_path, monkeypatch, s3, bucket, name
):
    def upload(frame):
        content = (
            frame.to_csv(index=False).encode()
            if "csv" in name
            else frame.to_parquet(row_group_size=500)
        )
        s3.pipe(f"{bucket}/{name}", content)
        (tmp_path / name).write_bytes(content)
        return len(content)

    size, by_shard, copied = upload(people(8000)), [], dividing._copied

    def counting(file, folder):
        copy = copied(file, folder)
        by_shard.append(copy.path.open("rb"))  # Its holes read as zeros.
        return copy

    monkeypatch.setattr(dividing, "_copied", counting)
    monkeypatch.setattr(dividing, "_PAGE_BYTES", 1024)
    monkeypatch.setattr(cuts, "MAX_LINE_BYTES", 1024)
    monkeypatch.setattr(cuts, "_FIRST_LOOK", 256)
    data, split = {"path": f"{bucket}/{name}"}, {"random": True}
    with tiny_shards(size // 4 + 1, 2000), shuffling_runner():
        first = Outcome(tmp_path, data, split, SHUFFLED)
        pages = [
            sum(any(page) for page in iter(lambda it=it: it.read(1024), b"")) for it in by_shard
        ]
        local = Outcome(tmp_path, {"path": str(tmp_path / name)}, split)
        upload(pd.concat([people(8000), people(500, 1)]))
        later = Outcome(tmp_path, data, split, SHUFFLED, previous=first)
    for file in by_shard:
        file.close()
    assert first.content["rows"] == local.content["rows"]
    assert 1024 * max(pages) < size / 4 + (10_000 if "csv" in name else 90_000) < 0.85 * size
    assert later.info.files[0].known_rows == (8000 if "csv" in name else 0)
