"""Looks after a local run's ML Metadata, artifacts and logs. The folder may be a shared one."""

import contextlib
import re
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tfx_boost.storage.run_folder import TEMPORARY

FRAME_FILE = "data-frame.parquet"

_LOG_NAME = re.compile(r"tfx-boost-\d{8}-\d{6}\.log")


def new_log(folder: Path, keep: int) -> Path:
    """The name of this run's log. All but `keep` earlier ones are deleted."""
    logs = sorted(path for path in folder.glob("*.log") if _LOG_NAME.fullmatch(path.name))
    for old in logs[:-keep]:
        old.unlink(missing_ok=True)
    return folder / time.strftime("tfx-boost-%Y%m%d-%H%M%S.log")


@contextlib.contextmanager
def holding_frame(work_folder: Path, timeout: float = -1) -> Iterator[Path]:
    """Yields the place for a data frame's rows, and deletes them afterwards.

    It is the same in every run, so that a changed frame counts as a file that was written anew.
    """
    path = work_folder / ".frame" / FRAME_FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name("lock"), timeout):
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


def remove_abandoned_frame(path: Path) -> None:
    """That of a run which was killed. If another run holds the place, it will do this."""
    with contextlib.suppress(Timeout), holding_frame(path.parents[1], timeout=0):
        pass


def prepare_metadata(pipeline: Any) -> list[str]:
    """Make the database fit for a run, and say so if a damaged one was set aside."""
    database, notes = _database(pipeline), []
    if damage := _damage(pipeline):
        aside = database.with_name(time.strftime(f"{database.name}.damaged-%Y%m%d-%H%M%S"))
        database.rename(aside)
        _open_store(pipeline)
        notes.append(
            f"{database} was damaged ({damage}), so a new one was begun. It held only the lineage "
            f"of earlier runs. You may delete {aside.name} and their artifacts."
        )

    # An execution's id names its folders. TFX would write into any that are there, and delete them
    # on an error. So ids go on above those that another database gave out.
    folders = [path for node in pipeline.components for path in _execution_folders(pipeline, node)]
    highest = max((int(path.name) for path in folders), default=0)
    with _connected(database) as connection, connection:
        sequence = "SELECT max(seq) FROM sqlite_sequence WHERE name = 'Execution'"
        if highest > (connection.execute(sequence).fetchone()[0] or 0):
            connection.execute("DELETE FROM sqlite_sequence WHERE name = 'Execution'")
            connection.execute("INSERT INTO sqlite_sequence VALUES ('Execution', ?)", [highest])
    return notes


def prune_artifacts(pipeline: Any, keep: int) -> None:
    """Delete the folders of each node's older executions, as ML Metadata lists them.

    Of the others, delete the copies of rows that a killed step has left. No run may be going on.
    """
    query = (
        "SELECT execution_id FROM Association JOIN Context ON Context.id = context_id "
        "WHERE Context.name = ? ORDER BY execution_id"
    )
    with _connected(_database(pipeline)) as connection:
        for node in pipeline.components:
            rows = connection.execute(query, [f"{pipeline.pipeline_info.pipeline_name}.{node.id}"])
            old = {str(execution) for (execution,) in rows.fetchall()[:-keep]}
            for path in _execution_folders(pipeline, node):
                if path.name in old:
                    shutil.rmtree(path, ignore_errors=True)
                for left in path.glob(f"{TEMPORARY}*"):
                    shutil.rmtree(left, ignore_errors=True)


def _damage(pipeline: Any) -> str | None:
    try:
        with _connected(_database(pipeline)) as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            return verdict.splitlines()[-1]
        _open_store(pipeline)
    except sqlite3.OperationalError:  # Busy or unreadable, which is no damage.
        raise
    except sqlite3.DatabaseError as error:
        return str(error)
    except RuntimeError as error:
        if "subset of tables" not in str(error):
            raise
        return "it lacks a table"
    return None


def _open_store(pipeline: Any) -> None:
    """ML Metadata checks its tables as it connects, and makes them in an empty database."""
    import ml_metadata

    ml_metadata.MetadataStore(pipeline.metadata_connection_config)


def _database(pipeline: Any) -> Path:
    return Path(pipeline.metadata_connection_config.sqlite.filename_uri)


def _connected(database: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(database))


def _execution_folders(pipeline: Any, node: Any) -> Iterable[Path]:
    """TFX's layout is `<root>/<node>/<output>/<execution>`."""
    folder = Path(str(pipeline.pipeline_info.pipeline_root), node.id)
    outputs = (*node.outputs, ".system/executor_execution", ".system/driver_execution")
    return [path for it in outputs for path in (folder / it).glob("*") if path.name.isdecimal()]
