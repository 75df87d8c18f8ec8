"""Scores a user's files, batch by batch."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfx_boost.config.data import ORIGIN
from tfx_boost.contract.arrays import read_ahead
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.dividing import divide
from tfx_boost.readers.partition_columns import partition_types
from tfx_boost.serving.attribution import Background
from tfx_boost.serving.file_scoring import FileScorer, paired
from tfx_boost.serving.output_columns import Explaining, check_explaining
from tfx_boost.serving.row_checks import RowChecks, checked_background
from tfx_boost.serving.scoring_summary import ScoringSummary
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.table_writer import ending_of, join_pieces, write_tables
from tfx_boost.serving.user_rows import name_of, open_rows
from tfx_boost.sharding.workers import IN_PROCESS, Workers
from tfx_boost.storage.location import locate
from tfx_boost.storage.run_folder import temporary_folder


def score_file(
    model_dir: str | Path | ServedModel,
    path: str | Path | list[Path],
    out: str | Path,
    *,
    explain: bool = False,
    reasons: int = 0,
    background: str | Path | None = None,
    keep: Sequence[str] = (),
    strict: bool = False,
    data: Mapping[str, Any] | None = None,
    beam_args: Sequence[str] = (),
    shared: str | None = None,
) -> ScoringSummary:
    """Write one row to `out` for each row of a table, in order.

    Args:
        path: A file, folder, glob, list of files or Delta Lake table. Or a database, with a `query`
            in `data`.
        explain: Add SHAP values. With more than two classes, those of the predicted class.
        reasons: Add this many of each row's strongest columns, with their values and SHAP values.
        background: A table that is written like `path`. With it, SHAP values are interventional.
        keep: Columns to copy to the output.
        strict: Write nothing if there is any warning: of an unseen category, a newly missing
            value, or a column that would stop a training run. Nor if values may be misread.
        data: Settings of the `data` section that differ from those of the training files.
        beam_args: Apache Beam's options, to score shards of the files on that runner.
        shared: A folder or bucket that its workers reach. By default, the folder of `out`.
    """
    out, keep = Path(out), list(dict.fromkeys(keep))
    ending = ending_of(out)  # Refuses a wrong name before a query runs.
    check_explaining(explain, reasons, background)
    model = model_dir if isinstance(model_dir, ServedModel) else ServedModel.load(model_dir)
    summary = ScoringSummary(model_version=model.version, missing_shares=model.card.missing_shares)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        files, settings = open_rows(model.card, path, data or {}, Path(scratch), not beam_args)
        _refuse_as_output(out, files)
        compared = None
        if background is not None:
            compared, summary.of_background = _background(model, background, data or {}, out)
            _refuse_warnings(summary, strict)
        explaining = Explaining(explain, reasons, compared) if explain or reasons else None
        as_text, checks = ending != ".parquet", RowChecks(model, summary)
        scorer = FileScorer(model, settings, partition_types(files), explaining, keep, as_text)
        needs_kept_types = bool(keep) and not as_text
        shards = divide(files, settings) if beam_args or needs_kept_types else []
        workers = IN_PROCESS
        if beam_args:
            folder = temporary_folder(locate(shared or str(out.absolute().parent)))
            workers = Workers(beam_args, str(stack.enter_context(folder)))
        if needs_kept_types:
            scorer = scorer.with_kept_numbers(shards, workers)

        def finish(notes: Iterable[str]) -> None:
            summary.notes += notes
            checks.finish(name_of(files))
            _refuse_warnings(summary, strict)

        def scored() -> Iterator[pa.Table]:
            readers = scorer.readers(files)
            for rows in paired(readers):
                yield from scorer.score(rows, checks)
            finish(readers[0].notes)

        if beam_args:
            from tfx_boost.serving.sharded_scoring import score_shards  # Its imports take time.

            pieces, notes = score_shards(scorer, shards, ending, checks, workers)
            finish(notes)
            join_pieces(pieces, out)
        else:
            write_tables(read_ahead(scored()), out)
    return summary


def _refuse_warnings(summary: ScoringSummary, strict: bool) -> None:
    if strict and summary.objections:
        raise DataError(" ".join([*summary.objections[:5], "Nothing was written."]))


def _refuse_as_output(out: Path, files: list[DataFile]) -> None:
    if out.exists() and any(it.path.exists() and out.samefile(it.path) for it in files):
        raise ConfigError(f"{out} is also an input. Write the predictions to another file.")


def _background(
    model: ServedModel, path: str | Path, given: Mapping[str, Any], out: Path
) -> tuple[Background, list[str]]:
    """With the warnings about its rows."""
    given = {key: value for key, value in given.items() if key not in ORIGIN}
    with tempfile.TemporaryDirectory() as scratch:
        files, settings = open_rows(model.card, path, given, Path(scratch))
        _refuse_as_output(out, files)
        reader = FileScorer(model, settings, partition_types(files)).readers(files)[0]
        tables = list(reader)
    return checked_background(model, pa.concat_tables(tables), name_of(files), reader.notes)
