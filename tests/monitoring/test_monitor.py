"""Checks of live rows against two versions, which all tests here share."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from tests.kubeflow.launcher import Cluster, RunFailedError, fork
from tests.support.commands import tfx_boost
from tests.support.tables import customers, run, save, write_config
from tfx_boost.components import monitor_run
from tfx_boost.components.monitor_run import monitor
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError, DataError, ModelError
from tfx_boost.kubeflow.compiler import compile_pipeline
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.digests import write_digests
from tfx_boost.serving.layout import CARD_FILE, DIGESTS_FILE, USUAL_FILE
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.served_model import ServedModel

SPEND = "monthly spend (€)"


def live(n_rows=3000, seed=7):
    return customers(n_rows, seed).assign(email=[f"p{seed}.{n}@x.org" for n in range(n_rows)])


def noisy(rows, share=0.4):
    rng = np.random.default_rng(0)
    kept = rng.random(len(rows)) > share
    return rows.assign(churn=rows.churn.where(kept, rng.permutation(rows.churn)))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    config = write_config(folder, split={"random": True}, features={"exclude": ["email"]})
    for seed in (0, 1):
        save(live(4000, seed), folder / "data" / f"{seed}.csv")
        assert run(config).status == "pushed"
    return config


@pytest.fixture
def config(project, tmp_path):
    """With a registry of its own, as each check adds to that."""
    shutil.copytree(project.parent / "out/registry", tmp_path / "registry")
    return load_config(project, [f"registry={tmp_path / 'registry'}"])


@pytest.fixture
def check(config, tmp_path):
    def check(rows, **options):
        return monitor(config, str(save(rows, tmp_path / "live.csv")), **options)

    return check


def test_the_metrics_are_scikit_learns_and_stand_beside_the_pushs(check, config):
    rows = live()
    record = check(rows)
    assert (record.status, record.version, record.drift) == ("healthy", 2, [])
    predicted = ServedModel.load(config.serving_folder).predict(rows).probability_yes
    assert record.scores["auc"].value == pytest.approx(roc_auc_score(rows.churn, predicted))
    assert record.scores["log_loss"].value == pytest.approx(log_loss(rows.churn, predicted))
    assert (
        record.at_push["auc"].value == open_registry(config.project).state().serving.metrics["auc"]
    )


@pytest.mark.parametrize(
    ("found", "damage"),
    [
        ((SPEND, "unit_change"), lambda f: f.assign(**{SPEND: f[SPEND] * 100})),
        (("age", "placeholder"), lambda f: f.assign(age=f.age.where(f.index % 2 == 0, -999))),
        (
            ("age", "unit_change"),
            lambda f: f.assign(age=f.age.where(f.index % 20 > 0, f.age * 365)),
        ),
        (("age", "unit_change"), lambda f: f.assign(age=f.age + 1900)),
        (("age", "changed_type"), lambda f: f.assign(age=f.age.astype(str) + " years")),
        (("plan", "lost_column"), lambda f: f.drop(columns="plan")),
        (("plan", "missing_values"), lambda f: f.assign(plan=f.plan.where(f.index % 2 == 0))),
        (("plan", "unseen_categories"), lambda f: f.assign(plan=f.plan.str.upper())),
        (("churn", "placeholder"), lambda f: f.assign(churn="no")),
        (
            ("churn", "changed_label"),
            lambda f: f.assign(churn=f.churn.map({"yes": "no", "no": "yes"})),
        ),
    ],
)
def test_broken_data_is_an_alarm(check, found, damage):
    record = check(damage(live()))
    assert (record.status, record.exit_code, record.findings) == ("invalid_data", 3, [found])


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.head(1),
        lambda f: f.drop(columns=["churn", "email"]),
        lambda f: f.assign(churn=None),
        lambda f: f.assign(churn=f.churn.where(f.index < 300)),
        lambda f: f.assign(churn=f.churn.where(f.churn == "yes")),
        lambda f: f.assign(churn=f.churn.where((f.churn == "no") | (f.index % 10 == 0))),
        lambda f: f.assign(age=f.age + 0.5, email=1, extra="x"),
    ],
)
def test_few_rows_late_labels_and_unused_columns_are_none(check, change):
    assert check(change(live())).status == "healthy"


def test_another_table_altogether_is_an_alarm(check):
    assert check(pd.DataFrame({"a": [1], "b": [2]})).status == "invalid_data"


def test_labels_may_be_in_only_some_files(config, tmp_path):
    save(noisy(live()), tmp_path / "live/1.csv")
    save(live(seed=8).drop(columns="churn"), tmp_path / "live/2.csv")
    record = monitor(config, str(tmp_path / "live"))
    assert (record.status, record.rows, record.labelled) == ("decayed", 6000, 3000)


def test_drift_is_ranked_by_its_effect_and_not_by_its_size(check):
    rows = live(6000)
    rows = rows[rows.age > 35].assign(**{SPEND: lambda f: f[SPEND] * 1.1}).drop(columns="churn")
    record = check(rows.assign(joined=rows.joined.iloc[0]))
    assert (record.status, record.drift[0].column) == ("healthy", "age")
    assert record.drift[0].shift > 0
    assert "Column 'age' has drifted in live.csv: its median rose from 4" in " ".join(record.notes)
    assert "the probability of 'yes' has moved: its median rose" in " ".join(record.notes)


def test_rows_that_the_model_trained_on_do_not_hide_decay(check, config, project, tmp_path):
    shutil.copytree(project.parent / "data", tmp_path / "all")
    save(noisy(live(1000)), tmp_path / "all/2.csv")
    record = monitor(config, str(tmp_path / "all"))
    assert (record.status, record.rows) == ("decayed", 1000)

    again = check(pd.concat([live(4000, 1), live(4000, 0)]).sample(frac=1, random_state=0))
    assert again.scores["log_loss"].value == pytest.approx(again.at_push["log_loss"].value)


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    """A model of counts, split by time, one of whose training dates is mistyped."""
    folder = tmp_path_factory.mktemp("counts")
    rows = visits("2024-01-01")
    rows.loc[len(rows) - 1, ["day", "visits"]] = "2031-01-01", 2
    save(rows, folder / "data" / "rows.csv")
    config = write_config(folder, label="visits", objective="poisson", split={"time": "day"})
    assert run(config).status == "pushed"
    return load_config(config)


def visits(start, factor=1):
    rng = np.random.default_rng(int(start[:4]))
    x, days = rng.normal(size=3000), pd.date_range(start, periods=3000, freq="60min")
    label = factor * rng.poisson(np.exp(x))
    return pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "x": x, "visits": label})


@pytest.mark.parametrize(("label", "status"), [(999_999, "decayed"), (-1, "invalid_data")])
def test_one_odd_label_does_not_hide_decay(counts, tmp_path, label, status):
    rows = visits("2025-01-01", factor=2)
    rows.loc[5, "visits"] = label
    record = monitor(counts, str(save(rows, tmp_path / "live.csv")))
    assert record.status == status
    assert "leave out 1 row" in " ".join(record.notes)


def test_a_mistyped_training_date_does_not_make_new_rows_known(counts, tmp_path):
    record = monitor(counts, str(save(visits("2025-01-01"), tmp_path / "live.csv")))
    assert record.status == "healthy"
    assert "trained on" not in " ".join(record.notes)


def test_two_versions_are_compared_on_the_same_rows(check):
    record = check(live(), version=1, against=2)
    assert record.version == 1
    assert "version 2: log_loss" in record.against
    assert "on the same 3,000 labelled rows" in record.against
    assert "different classes" in check(live().drop(columns="churn"), against=1).against
    with pytest.raises(ModelError, match="no version 9"):
        check(live(), against=9)
    with pytest.raises(ConfigError, match="the one being checked"):
        check(live(), against=2)


def test_checks_are_recorded_and_plotted_apart_from_the_log_of_runs(check, config):
    before = open_registry(config.project).state()
    hostile = live().assign(plan=lambda f: f.plan.where(f.index > 99, "<script>"))
    records = [check(rows) for rows in (live(), noisy(live()), live(), hostile)]
    assert [(it.number, it.look) for it in records] == [(1, 1), (2, 2), (3, 1), (4, 3)]
    assert records[0].actor.host
    assert open_registry(config.project).state() == before
    page = Path(records[-1].report).read_text()
    assert all(part in page for part in ("Checks over time", "dots alarm", "&lt;script&gt;"))
    assert "<script" not in page


def test_old_reports_go_and_a_damaged_record_is_passed_over(config, tmp_path):
    config = config.model_copy(update={"monitor": type(config.monitor)(keep_reports=1)})
    file, log = str(save(live(50), tmp_path / "live.csv")), tmp_path / "registry/monitoring"
    monitor(config, file)
    (log / "1/record.json").write_text("{")
    assert monitor(config, file).number == 2
    assert [it.parent.name for it in log.glob("*/report.html")] == ["2"]


def test_an_alarm_is_sent_and_holds_no_values(check, config, monkeypatch, tmp_path):
    sent = []
    monkeypatch.setattr(monitor_run, "notify", lambda _, *message: sent.append(message) or [])
    for rows in (live(), live().assign(plan="secret")):
        check(rows)
    ((subject, body),) = sent
    assert subject == "churn: broken data (version 2)"
    assert "unseen categories in 'plan'" in body
    assert "secret" not in body

    absent = type(config.monitor)(path=str(tmp_path / "absent"))
    with pytest.raises(DataError):
        monitor(config.model_copy(update={"monitor": absent}))
    assert sent[-1][0] == "churn: monitoring failed"


def test_the_command_reads_a_query_prints_json_and_exits_3(config, project, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        noisy(live()).astype({"joined": str}).to_sql("calls", database, index=False)
    source = [tmp_path / "shop.db", "--query", "select * from calls"]
    ran = tfx_boost("monitor", project, *source, "--json", f"--set=registry={config.registry}")
    assert (ran.returncode, json.loads(ran.stdout)["status"]) == (3, "decayed"), ran.stderr
    assert "at the push" in ran.stderr


def test_kubeflow_checks_the_newest_span(config, project, tmp_path):
    save(live(), tmp_path / "live/1.csv")
    save(noisy(live(2000)), tmp_path / "live/2.csv")
    volume = json.dumps([{"claim": "all", "mount": str(tmp_path.parent)}])
    settings = [f"monitor.path={tmp_path / 'live'}", "monitor.schedule=0 6 * * *"]
    settings += ["kubeflow.image=it", f"kubeflow.volumes={volume}", f"registry={config.registry}"]
    compile_pipeline(load_config(project, settings), tmp_path / "spec.yaml", monitors=True)
    cluster = Cluster(tmp_path / "spec.yaml", tmp_path / "bucket")
    with pytest.raises(RunFailedError, match="verdict") as failure:
        cluster.run(fork)
    (outputs,) = failure.value.outputs.values()
    assert outputs["metrics"]["metadata"].items() >= {"alarm": 1, "rows": 2000}.items()
    assert "Decayed" in cluster.stored(outputs["report_page"]).read_text()


def test_the_component_checks_a_model_without_a_registry(project, tmp_path):
    from tfx.types import Channel

    from tfx_boost.components import Monitor

    entry = project.parent / "out/registry/runs/2"
    folders = {"model": entry / "model", "evaluation": entry, "report": tmp_path / "report"}
    kinds = Monitor.SPEC_CLASS.INPUTS | Monitor.SPEC_CLASS.OUTPUTS
    artifacts = {key: [kinds[key].type()] for key in folders}
    for key, (artifact,) in artifacts.items():
        artifact.uri = str(folders[key])
    outputs = {"report": artifacts.pop("report")}
    channels = {key: Channel(type=kinds[key].type) for key in artifacts}
    node = Monitor(**channels, rows=save(noisy(live()), tmp_path / "live.csv"))
    node.executor_spec.executor_class().Do(artifacts, outputs, node.exec_properties)
    assert outputs["report"][0].get_string_custom_property("status") == "decayed"
    assert (tmp_path / "report/report.html").exists()


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_registry_can_be_monitored(release, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"releases/{release}.tar.xz", tmp_path)
    config, rows = load_config(tmp_path / "churn.yaml"), customers(3000, 7)
    files = [save(it, tmp_path / f"{n}.csv") for n, it in enumerate([rows, noisy(rows, 0.6)])]
    assert [monitor(config, str(it), against=1).status for it in files] == ["healthy", "decayed"]


@pytest.mark.parametrize("name", ["evaluation.json", "record.json", "statistics"])
def test_damage_to_the_push_does_not_turn_an_alarm_off(check, config, name):
    damaged = open_registry(config.project).folder(2) / name
    for file in [damaged] if damaged.is_file() else damaged.rglob("*.pb"):
        file.write_bytes(b"{")
    with pytest.raises(ModelError, match=f"{name} is damaged or missing"):
        check(noisy(live()))


@pytest.mark.parametrize("name", [DIGESTS_FILE, CARD_FILE])
def test_predict_names_a_lost_file_that_other_models_do_without(project, tmp_path, name):
    model = shutil.copytree(project.parent / "out/serving/2", tmp_path / "model")
    (model / name).unlink()
    with pytest.raises(ModelError, match=f"{name} is damaged or missing"):
        score_file(model, save(live(10), tmp_path / "live.csv"), tmp_path / "scores.csv")


@pytest.mark.parametrize("has_statistics", [True, False])
def test_predict_names_a_change_of_unit_with_only_the_models_folder(
    project, tmp_path, has_statistics
):
    model, out = tmp_path / "model", tmp_path / "scores.csv"
    shutil.copytree(project.parent / "out/serving/2", model)
    assert b"x.org" not in (model / USUAL_FILE).read_bytes()
    if not has_statistics:  # As up to 0.2.0.
        (model / USUAL_FILE).unlink()
        write_digests(model)
    in_months = live().assign(age=lambda f: f.age * 12)
    with pytest.raises(DataError, match=r"Column 'age'.*Nothing was written"):
        score_file(model, save(in_months, tmp_path / "months.csv"), out, strict=True)
    assert not out.exists()
    assert len(score_file(model, tmp_path / "months.csv", out).broken) == 1
    for n_rows in (1, 5, 20, 30, 100, 3000):
        assert not score_file(model, save(live(n_rows), tmp_path / "few.csv"), out).broken


def test_predict_reports_what_the_background_holds(project, tmp_path):
    rows, out = save(live(5), tmp_path / "rows.csv"), tmp_path / "scores.csv"
    odd = save(live(10).assign(plan="gold", age=None), tmp_path / "odd.csv")
    options = {"reasons": 1, "background": odd}
    with pytest.raises(DataError, match="In the background: Column 'plan'"):
        score_file(project.parent / "out/serving", rows, out, strict=True, **options)
    unseen, missing = score_file(project.parent / "out/serving", rows, out, **options).warnings
    assert "'gold'" in unseen
    assert "In the background: Column 'age' is missing" in missing
