"""gs:// from the data to a server's disk. The lock and killed uploads are in test_object_stores."""

import io
import json

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tfx_boost
from tests.support import commands
from tests.support.s3 import store_or_skip
from tests.support.tables import run, undated, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.errors import DataError, ModelError
from tfx_boost.kubeflow.mirror import mirror_once
from tfx_boost.registry.registry import open_registry
from tfx_boost.storage.atomic import files_below
from tfx_boost.storage.errors import explaining_store_errors
from tfx_boost.storage.location import list_anywhere, locate, on_disk


@pytest.fixture(scope="module")
def store():
    with store_or_skip("gcs-emulator") as server, server.selected():
        yield server


def upload(rows, address):
    locate(address).write_text(rows.to_csv(index=False))


@pytest.fixture(scope="module")
def pushed(store, tmp_path_factory):
    root, folder = store.new_folder(), tmp_path_factory.mktemp("google_storage")
    for span in (1, 2):
        upload(undated(seed=span), f"{root}/in/{span}/a.csv")
    locate(f"{root}/in/2/_SUCCESS").write_bytes(b"")
    config = write_config(folder, data={"path": f"{root}/in/{{SPAN}}"}, output=f"{root}/out")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))  # The work folder of a remote output is there.
        yield root, config, run(config)


def test_data_is_new_only_if_its_content_is(pushed):
    root, config, outcome = pushed
    assert (outcome.model, sum(outcome.rows.values())) == (f"{root}/out/serving/1", 3000)
    assert "<html" in locate(outcome.report).read_text()
    upload(undated(seed=2), f"{root}/in/2/a.csv")
    assert run(config).status == "no_new_data"
    upload(undated(seed=3), f"{root}/in/2/a.csv")
    assert "serving model" in run(config, "trainer.n_trees=1", "trainer.max_depth=1").reason
    assert open_registry(load_config(config).project).serving.versions() == [1]


def test_a_mirror_copies_the_whole_version_and_skips_half_of_one(pushed, tmp_path):
    serving = f"{pushed[0]}/out/serving"
    half = locate(f"{serving}/9/variables/variables.index")
    half.write_text("half")
    assert mirror_once(serving, tmp_path) == 1
    half.unlink()
    original, copy = locate(f"{serving}/1"), tmp_path / "1"
    assert files_below(copy) == files_below(original)
    assert all((copy / it).read_bytes() == (original / it).read_bytes() for it in files_below(copy))
    rows = undated().head(20)
    assert_frame_equal(tfx_boost.load(serving).predict(rows), tfx_boost.load(copy).predict(rows))


def test_predict_reads_and_writes_there(pushed):
    root = pushed[0]
    ran = commands.tfx_boost(
        "predict", f"{root}/out/serving", f"{root}/in", "--out", f"{root}/scores.csv"
    )
    assert ran.returncode == 0, ran.stderr
    assert len(pd.read_csv(io.BytesIO(locate(f"{root}/scores.csv").read_bytes()))) == 3000


@pytest.mark.parametrize(
    "name", ["a b.csv", "ü=é/a.csv", "a+b.csv", "a%20b.csv", "a#1.csv", "a?.csv", "[1].csv"]
)
def test_a_file_is_found_and_fetched_whatever_its_name(store, name, tmp_path):
    root = store.new_folder()
    locate(root).fs.pipe_file(f"{root}/{name}", b"x\n1\n")
    assert list_anywhere(root) == [f"{root}/{name}"]
    assert on_disk(f"{root}/{name}", tmp_path).read_bytes() == b"x\n1\n"


def test_what_is_not_there_is_named(store, tmp_path):
    place = store.new_folder()
    with pytest.raises(DataError, match=f"{place} holds no data files"):
        list_anywhere(place)
    with pytest.raises(ModelError, match=f"{place} holds no model"):
        tfx_boost.load(place)
    with pytest.raises(FileNotFoundError, match="The bucket gs://absent does not exist"):
        tfx_boost.load("gs://absent/serving")
    ran = commands.tfx_boost("history", write_config(tmp_path, output="gs://absent/out"))
    assert ran.stderr == "Error: The bucket gs://absent does not exist.\n"


def test_a_refused_login_is_an_error_with_advice(store):
    from gcsfs.retry import validate_response

    # The emulator admits everyone, so its client gets the refusal by hand.
    reply = json.dumps({"error": {"code": 401, "message": "Anonymous caller."}})
    with pytest.raises(OSError, match=r"Anonymous caller.*login"), explaining_store_errors():
        validate_response(401, reply, "b/shared/o")
