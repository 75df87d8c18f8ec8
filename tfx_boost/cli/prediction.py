"""`tfx-boost predict`: fetches a remote model, and keeps TensorFlow quiet."""

import contextlib
import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tfx_boost.config.loading import overridden
from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError
from tfx_boost.registry.loading import model_on_disk, naming_damage
from tfx_boost.runtime.imports import importing_quickly
from tfx_boost.runtime.library_output import redirect_output
from tfx_boost.serving.layout import PLAN_FILE, find_model
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.scoring_summary import ScoringSummary
from tfx_boost.sharding.workers import check_options
from tfx_boost.storage.location import list_anywhere, locate
from tfx_boost.transform.plan import FeaturePlan


def predict_file(
    model_dir: str,
    file: str,
    out: str,
    *,
    query: str | None,
    overrides: Sequence[str],
    explain: bool,
    reasons: int,
    background: str | None,
    keep: Sequence[str],
    strict: bool,
    beam_args: Sequence[str],
) -> ScoringSummary:
    if query:
        overrides = [*overrides, f"data.query={json.dumps(query, ensure_ascii=False)}"]
    settings, _ = overridden({}, overrides)
    if settings.keys() - {"data"}:
        raise ConfigError("`predict --set` takes only settings of `data`, such as data.decimal=,")
    check_options(beam_args)
    destination = locate(out)
    if is_remote(out) and any(_holds(it, out) for it in (file, background) if it):
        raise ConfigError(f"{out} is also an input. Write the predictions to another file.")
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(redirect_output(Path(scratch, "log")))
        model = find_model(model_on_disk(model_dir, Path(scratch, "model")))
        stack.enter_context(naming_damage(model))
        written = Path(scratch, "out", destination.name) if is_remote(out) else Path(out)
        if FeaturePlan.model_validate_json((model / PLAN_FILE).read_bytes()).user_outputs:
            with importing_quickly(owns_process=True):
                import tfx_boost.serving.stored_transform  # noqa: F401
        summary = score_file(
            model,
            file,
            written,
            explain=explain,
            reasons=reasons,
            background=background,
            keep=keep,
            strict=strict,
            data=settings.get("data"),
            beam_args=beam_args,
            shared=str(destination.parent) if is_remote(out) else None,
        )
        if is_remote(out):
            destination.fs.put_file(str(written), destination.path)
    return summary


def _holds(source: str, file: str) -> bool:
    return file.startswith(re.split(r"[*?\[]", source)[0]) and file in list_anywhere(source)
