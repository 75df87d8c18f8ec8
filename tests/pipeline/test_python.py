"""`tfx_boost.run` and `tfx_boost.load`, as a script and a notebook use them."""

import html.parser
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import psutil
import pytest
from pandas.testing import assert_frame_equal

import tfx_boost
from tests.support.commands import command, environment
from tests.support.tables import QUICK, REPOSITORY, customers, run, save, write_config
from tfx_boost.errors import ConfigError, DataError, ModelError
from tfx_boost.pipeline.work_folder import FRAME_FILE
from tfx_boost.registry.outcome import Outcome

METRICS = """
def miss(labels, predictions):
    print("from the metric")
    return abs(labels - predictions).mean()
"""
# It has no `__main__` guard.
SCRIPT = """
import gc, json, logging, os, random, signal, sys, threading, warnings
import numpy as np, pandas as pd, psutil
import my_metrics, tfx_boost

def state():
    return dict(
        streams=(sys.stdin, sys.stdout, sys.stderr, sys.excepthook),
        descriptors={n: os.path.realpath(f"/dev/fd/{n}") for n in os.listdir("/dev/fd")},
        logging=(logging.root.level, logging.root.handlers[:], logging.getLoggerClass()),
        warnings=(warnings.filters[:], warnings.showwarning),
        environment=dict(os.environ),
        folder=os.getcwd(),
        signals=[signal.getsignal(it) for it in signal.valid_signals()],
        gc=(gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        path=sys.path[:],
        heavy=sys.modules.keys() & {"tensorflow", "tfx", "absl", "numba"},
        random=(random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        threads=threading.enumerate(),
        children=psutil.Process().children(),
        frame=(frame.to_csv(), frame.dtypes.tolist()),
    )

print("started")
frame = pd.read_pickle("frame.pickle")
config = json.loads(sys.argv[1])
config["evaluation"]["custom_metrics"]["miss"]["function"] = my_metrics.miss
before, modules = state(), dict(sys.modules)
result = tfx_boost.run(config, data=frame)
print([name for name, it in state().items() if it != before[name]])
print([name for name, it in modules.items() if sys.modules.get(name) is not it])
print(result.model_dump_json())
"""
CONFIG = {
    "label": "churn",
    "output": "out",
    "trainer": QUICK,
    "evaluation": {
        "custom_metrics": {"miss": {"function": "my_metrics:miss", "higher_is_better": False}}
    },
}
HOSTILE = '"></iframe><script>alert(1)</script> $x$'


def frame():
    table = customers().rename(columns={"age": HOSTILE})
    table = table.assign(joined=table.joined.dt.tz_localize("Asia/Tokyo"))
    return table.astype({HOSTILE: "Int16", "plan": "category"}).set_axis(table.index[::-1])


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """The folder in which a script trained on a frame, and what it printed."""
    folder = tmp_path_factory.mktemp("script")
    frame().to_pickle(folder / "frame.pickle")
    (folder / "my_metrics.py").write_text(METRICS)
    (folder / "train.py").write_text(SCRIPT)
    (folder / "tmp").mkdir()
    arguments = sys.executable, "train.py", json.dumps(CONFIG)
    ran = command(*arguments, cwd=folder, TMPDIR=str(folder / "tmp"))
    assert ran.returncode == 0, ran.stderr[-2000:]
    return folder, ran


@pytest.fixture(scope="module")
def result(script):
    return tfx_boost.Result.model_validate_json(script[1].stdout.splitlines()[-1])


def test_a_script_is_left_as_it_was_and_sees_the_progress(script, result):
    _, ran = script
    assert ran.stdout.splitlines()[:-1] == ["started", "[]", "[]"]
    assert "20 trees" in ran.stderr
    assert "Pushed." in ran.stderr
    assert result.status == "pushed"
    assert "miss" in result.metrics
    assert isinstance(result, Outcome)


def test_the_rows_are_left_only_in_the_runs_examples(script):
    folder, _ = script
    assert not list(folder.rglob(FRAME_FILE))
    assert not [it for it in (folder / "tmp").rglob("*") if it.suffix in (".parquet", ".arrow")]


def test_a_frame_gives_the_model_of_the_same_table_in_a_file(result, tmp_path):
    save(frame(), tmp_path / "data" / "rows.csv")
    from_file = run(write_config(tmp_path))
    ours, theirs = (tfx_boost.load(it.model) for it in (result, from_file))
    assert_frame_equal(
        *(it.predict(frame(), explain=True) for it in (ours, theirs)), check_exact=True
    )
    assert from_file.metrics.items() <= result.metrics.items()


@pytest.mark.usefixtures("warm")
def test_the_same_frame_is_nothing_new_and_a_changed_one_trains(
    script, tmp_path, monkeypatch, capfd
):
    shutil.copytree(script[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    changed = frame()
    changed.iloc[0, 0] += 1
    with ThreadPoolExecutor() as pool:  # Two frames wait for the one place.
        same = list(pool.map(lambda it: tfx_boost.run(CONFIG, it, quiet=True), [frame(), frame()]))
    assert [it.status for it in same] == ["no_new_data"] * 2
    assert tfx_boost.run(CONFIG, changed, quiet=True).seconds.keys() >= {"Trainer"}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("config", "data", "kind", "message"),
    [
        ({"label": "churn", "trainr": {}}, frame, ConfigError, "Did you mean 'trainer'"),
        ({"label": "churn"}, lambda: None, ConfigError, "`data` is required"),
        ({"label": "churn"}, lambda: Path("absent.csv"), DataError, "absent.csv does not exist"),
        ({"label": "churn"}, lambda: np.ones((3, 3)), DataError, "not a numpy.ndarray"),
        ({"label": np.str_("churn")}, lambda: frame()[:0], DataError, "The table has no rows"),
        ({"label": "y", "trainer": {"loss": lambda: 0}}, frame, ConfigError, "%%writefile"),
        ({"label": "y", "trainer": {"loss": "__main__.f"}}, frame, ConfigError, "%%writefile"),
        ("absent.yaml", frame, ConfigError, "Cannot read the config absent.yaml"),
        (customers(5), lambda: None, ConfigError, "not a DataFrame"),
    ],
)
@pytest.mark.usefixtures("warm")
def test_errors_are_raised_with_their_cause(config, data, kind, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kind, match=message):
        tfx_boost.run(config, data())
    assert not list(tmp_path.rglob(FRAME_FILE))


def test_a_frame_that_cannot_be_read_is_in_the_history(tmp_path):
    with pytest.raises(DataError):
        tfx_boost.run({"label": "churn", "output": tmp_path}, frame()[:0])
    assert "The table has no rows" in command("tfx-boost", "history", tmp_path).stdout


@pytest.mark.parametrize(
    ("victim", "sent", "last_words"),
    [
        ("caller", signal.SIGINT, "KeyboardInterrupt"),
        ("caller", signal.SIGKILL, ""),
        ("run", signal.SIGKILL, "ended with code -9, as when memory runs out"),
    ],
)
def test_a_stopped_run_leaves_no_process_and_no_rows(victim, sent, last_words, tmp_path):
    frame().to_pickle(tmp_path / "frame.pickle")
    program = (
        "import pandas, signal, tfx_boost\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "tfx_boost.run({'label': 'churn'}, pandas.read_pickle('frame.pickle'))"
    )
    options = {"cwd": tmp_path, "env": environment(), "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-c", program], **options) as caller:
        while len(family := caller.children(recursive=True)) < 2:  # The run, and its probe.
            assert caller.poll() is None
            time.sleep(0.05)
        assert list(tmp_path.rglob(FRAME_FILE))
        os.kill(caller.pid if victim == "caller" else family[0].pid, sent)
        assert last_words in caller.stderr.read()
    alive = psutil.wait_procs(family, timeout=30)[1]
    assert all(it.status() == psutil.STATUS_ZOMBIE for it in alive)
    assert not list(tmp_path.rglob(FRAME_FILE))


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self.text = {}, ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found[tag] = dict(attributes)

    def handle_data(self, data):
        self.text += data


def test_a_notebook_gets_the_report_in_a_sandbox_and_users_text_as_text(result):
    outer = Tags(result.model_copy(update={"reason": HOSTILE})._repr_html_())
    assert list(outer.found) == ["pre", "iframe"]
    assert HOSTILE in outer.text
    assert outer.found["iframe"]["sandbox"] == ""
    inner = Tags(outer.found["iframe"]["srcdoc"])
    assert HOSTILE in inner.text
    assert "script" not in inner.found
    assert inner.found["base"] == {"href": "about:srcdoc"}
    pruned = result.model_copy(update={"report": f"{result.report}.gone"})
    assert list(Tags(pruned._repr_html_()).found) == ["pre"]


def test_a_model_loads_from_a_version_or_a_serving_folder_anywhere(result, s3, bucket):
    s3.put(result.model, f"{bucket}/serving/1", recursive=True)
    expected = tfx_boost.load(result.model).predict(frame())
    assert set(expected.model_version) == {1}
    for place in (Path(result.model).parent, f"{bucket}/serving", f"{bucket}/serving/1"):
        assert_frame_equal(tfx_boost.load(place).predict(frame()), expected)
    for place in (f"{bucket}/absent", "absent"):
        with pytest.raises(ModelError, match=f"{place} holds no model"):
            tfx_boost.load(place)
    with pytest.raises(ModelError, match="The run gave no model"):
        tfx_boost.load(None)


def test_a_loaded_model_notices_a_changed_unit_after_its_folder_is_gone(result, tmp_path):
    model = tfx_boost.load(shutil.copytree(result.model, tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    in_cents = frame().assign(**{"monthly spend (€)": lambda it: it["monthly spend (€)"] * 100})
    assert len(model.predict(frame(), strict=True)) == len(in_cents)
    with pytest.warns(tfx_boost.DataWarning, match="monthly spend"):
        model.predict(in_cents)
    with pytest.raises(DataError, match=r"In the background.*monthly spend"):
        model.predict(frame()[:3], reasons=1, background=in_cents, strict=True)


def test_importing_the_package_imports_nothing_else():
    program = (
        "import sys, typing, importlib; before = set(sys.modules)\n"
        "import tfx_boost; print(sys.modules.keys() - before, 'run' in dir(tfx_boost))"
    )
    assert command(sys.executable, "-c", program).stdout == "{'tfx_boost'} True\n"
    assert all(getattr(tfx_boost, name).__name__ == name for name in tfx_boost.__all__)


def test_the_example_notebook_runs_in_a_kernel(tmp_path, monkeypatch):
    for name in ("data", "notebooks"):
        shutil.copytree(REPOSITORY / name, tmp_path / name, ignore=shutil.ignore_patterns("runs"))
    notebook = nbformat.read(tmp_path / "notebooks" / "census.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PATH", environment()["PATH"])
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # Neither the user's kernels nor their profile.
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    nbclient.execute(notebook, cwd=str(tmp_path / "notebooks"))

    _, trained, _, _, unseen, again, broken = (
        it.outputs for it in notebook.cells if "outputs" in it
    )
    progress, verdict, shown = trained
    assert "100 trees" in progress.data["text/plain"]
    assert "Pushed." in verdict.text
    assert "Pushed as version 1" in Tags(shown.data["text/html"]).found["iframe"]["srcdoc"]
    assert "\x1b" not in progress.data["text/plain"] + verdict.text + shown.data["text/html"]
    assert "Astronaut" in unseen[0].text
    assert [it.data["text/plain"] for it in again] == ["'no_new_data'"]
    assert broken[-1].data["text/plain"] == "'invalid_data'"
