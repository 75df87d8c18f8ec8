"""Configs that tfx-boost writes for the user: `init`'s, and that of a run without one."""

import glob
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from tfx_boost.config.database import SQLITE, origin_of
from tfx_boost.config.loading import build_config, overridden
from tfx_boost.config.pipeline import Config, pipeline_name
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.config.section import is_remote, nearest
from tfx_boost.errors import ConfigError
from tfx_boost.examples.spans import select_files
from tfx_boost.storage.atomic import write_whole
from tfx_boost.storage.table_folders import is_delta

MOST_LISTED_COLUMNS = 60

_CONFIG = """\
name: {name}
{data}
label: {label}

# The columns, as they were read:
{columns}

# objective: logistic        # By default it follows from the label.
# weight: a_column

# features:
#   exclude: [a_column]      # Whatever is not known yet when a prediction is needed.

# split:                     # By default the first run finds the rule, and says which.
#   eval_share: 0.2
#   time: a_date_column      # Evaluate on the latest rows; or `key:`, to keep groups whole.

# trainer:                   # By default, early stopping finds the number of trees.
#   n_trees: 100
#   max_depth: 6
#   learning_rate: 0.1

# decision:                  # For two classes. By default the likelier is predicted.
#   positive: a_class
#   min_recall: 0.8          # Or threshold, min_precision, maximize or costs.

# tuner:
#   trials: 25

# push: manual               # Stage a good model, for `tfx-boost promote` to serve.
# notify: ["${{SLACK_URL}}"]   # Variables that hold Apprise addresses.

# schedule: "0 3 * * *"      # For `tfx-boost schedule` and `tfx-boost kubeflow deploy`.

output: {output}             # Models appear in serving/ there.
"""

_RUNNER = '''\
"""The pipeline of {config}, for `tfx pipeline create` and `tfx run create`."""

from pathlib import Path

from tfx_boost.pipeline import run_config

if __name__ == "__main__":
    run_config(Path(__file__).with_name("{config}"))
'''


def with_flags(
    overrides: Sequence[str], data: str | None, query: str | None, **others: str | None
) -> list[str]:
    """A command's options as overrides, before those of `--set`."""
    section = overridden({}, overrides)[0].get("data")
    query = query or (section.get("query") if isinstance(section, dict) else None)
    origin: dict[str, str | None] = {"query": query} if query else {}
    if data:  # It replaces the config's table, of whichever kind.
        origin = {"path": None, "database": None} | origin_of(data, query)
        origin |= {"query": None} if origin["path"] else {}
    flags = {f"data.{key}": text for key, text in origin.items()}
    flags |= {key: text for key, text in others.items() if text}
    return [
        *(f"{key}={json.dumps(it, ensure_ascii=False)}" for key, it in flags.items()),
        *overrides,
    ]


def quick_config(data: str, label: str, overrides: Sequence[str]) -> Config:
    """Named after the file and the label, so that another label starts a history of its own."""
    settings = {"name": pipeline_name(f"{_stem(data)}-{label}")}
    return build_config(settings, overrides, Path.cwd(), origin="The command line")


def save_quick_config(config: Config) -> Path:
    path = config.work_folder / "last-command.yaml"
    settings = config.model_dump(mode="json", exclude_unset=True)
    write_whole(path, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode())
    return path


def write_starter(data: str, label: str, overrides: Sequence[str]) -> tuple[Path, Path, str]:
    """Returns the config, the runner file and the pipeline's name."""
    from tfx_boost.examples.fetching import fetched
    from tfx_boost.readers.reader import open_table

    settings = {"name": pipeline_name(_stem(data)), "label": label}
    config = build_config(settings, overrides, Path.cwd(), origin="The command line")
    config_file, runner = Path(f"{config.name}.yaml"), Path(f"{config.name}_runner.py")
    for path in (config_file, runner):
        if path.exists():
            raise ConfigError(f"{path} already exists. Move it, or add --set name=ANOTHER.")

    is_table = config.data.path is None or is_delta(config.data.path)
    newest = RetrainingSettings(window=None if is_table else 1, settle_seconds=0)
    with fetched(select_files(config.data, newest), config.data, n_batches=1) as rows:
        types = open_table(rows.files, config.data).types
    if label not in types:
        raise ConfigError(
            f"{config.data.origin} has no column {label!r}. {nearest(label, list(types))}"
        )

    given = config.model_dump(mode="json", exclude_unset=True, exclude={"name", "label", "output"})
    given["data"] = {key: value for key, value in given["data"].items() if value is not None}
    if config.data.path:
        given["data"]["path"] = _relative(config.data.path)
    elif (database := given["data"]["database"]).startswith(f"{SQLITE}/"):
        given["data"]["database"] = SQLITE + _relative(database.removeprefix(SQLITE))
    listed = [f"#   {_quoted(name)}: {kind}" for name, kind in types.items()]
    if len(listed) > MOST_LISTED_COLUMNS:
        listed[MOST_LISTED_COLUMNS:] = [f"#   and {len(listed) - MOST_LISTED_COLUMNS} more"]
    text = _CONFIG.format(
        name=_quoted(config.name),
        data=yaml.safe_dump(given, sort_keys=False, allow_unicode=True).rstrip(),
        label=_quoted(label),
        columns="\n".join(listed),
        output=_quoted(_relative(config.output)),
    )
    config_file.write_text(text, "utf-8")
    runner.write_text(_RUNNER.format(config=config_file), "utf-8")
    return config_file, runner, config.name


def _stem(data: str) -> str:
    if "database" in origin_of(data, None):
        return found[1] if (found := re.search(r"//.*/(\w+)(\.\w+)?(\?|$)", data)) else "query"
    parts = [part for part in Path(data).absolute().parts if not glob.has_magic(part)]
    return next(part for part in reversed(parts) if "{" not in part).partition(".")[0]


def _relative(location: str) -> str:
    return location if is_remote(location) else min(os.path.relpath(location), location, key=len)


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z][\w./-]*", text) and yaml.safe_load(text) == text
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
