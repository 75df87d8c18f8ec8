"""How live rows are read, which of them count, and where checks are kept."""

from types import SimpleNamespace

import pytest

from tfx_boost.config.data import DataSettings
from tfx_boost.contract.inputs import InputContract
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.monitoring.live_rows import read_live_rows
from tfx_boost.monitoring.new_rows import new_to
from tfx_boost.readers.data_file import as_data_file
from tfx_boost.registry.monitoring_log import MonitoringLog, MonitorRecord
from tfx_boost.registry.registry import Registry


def read(folder, texts, label_type="integer", **data):
    files = [folder / f"{number}.csv" for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    settings = DataSettings(path=str(folder), **data)
    contract = InputContract(inputs={"day": "integer", "y": label_type}, data=settings)
    return read_live_rows(list(map(as_data_file, files)), contract, "y", (), folder)


def values(rows, name):
    return [value for table in rows for value in table[name].to_pylist()]


def test_labels_are_mapped_as_in_training_and_fractions_are_kept(tmp_path):
    texts = ["day,y\n1,won\n2,open\n3,NA\n4,lost\n", "day,z\n5.5,a\n"]
    rows = read(tmp_path, texts, label_map={"won": "1", "lost": "0", "open": None})
    assert values(rows, "y") == [1, None, None, 0, None]
    assert values(rows, "day") == [1, 2, 3, 4, 5.5]
    assert (values(rows.having("y"), "day"), rows.lacking) == ([1, 4], {"y": "1.csv"})


@pytest.mark.parametrize(
    ("days", "model", "counted"),
    [
        ([11, 12], "refit", [11, 12]),
        ([1, 9, 11], "refit", [11]),
        ([1, 9, 10], "measured", [9, 10]),
        ([1, 2], "refit", [1, 2]),
    ],
)
def test_a_refit_is_measured_only_on_later_rows(tmp_path, days, model, counted):
    recipe = SplitRecipe(
        method="time", types={"day": "integer"}, eval_share=0.2, times=[1, 9], latest=10
    )
    info = SimpleNamespace(recipe=recipe)
    pushed = SimpleNamespace(name="it", model="refit", measured="measured", info=info)
    rows = read(tmp_path, ["day,y\n" + "".join(f"{day},1\n" for day in days)])
    new = new_to(pushed, rows)
    assert (new.model, values(rows.where(new.holds), "day")) == (model, counted)
    assert bool(new.note) == (min(days) <= 10)


def test_checks_are_kept_in_an_object_store(bucket):
    log = MonitoringLog(Registry(f"{bucket}/registry", f"{bucket}/serving"))
    record = MonitorRecord(status="healthy", reason="", rows=1, labelled=0, digest="")
    for _ in range(3):
        log.add(record, lambda _, path: path.write_text("page"), keep=2)
    assert [it.number for it in log.recent()] == [1, 2, 3]
    assert len(list(log.path.glob("*/report.html"))) == 2
