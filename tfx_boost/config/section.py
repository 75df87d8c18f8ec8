"""What all sections of the config share."""

import difflib
import os
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator

from tfx_boost.errors import ConfigError


class Section(BaseModel):
    """A frozen group of settings. A field's docstring is its entry on the reference page."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    known = [name for name, field in cls.model_fields.items() if field.repr]
                    raise ValueError(f"unknown key {key!r}. {nearest(key, known)}")
        return values

    @property
    def import_paths(self) -> list[str]:
        """The user's own functions that it or a section in it names."""
        found: list[str] = []
        self.model_validate(self.model_dump(exclude_unset=True), context={"import_paths": found})
        return found


def nearest(name: object, known: list[str]) -> str:
    """A sentence that suggests the closest of the `known` names, or else lists them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    more = f" and {len(known) - 30} more" if len(known) > 30 else ""
    return f"Choose from: {', '.join(known[:30])}{more}."


def anchor(path: str, info: ValidationInfo, *, written: str | None = None) -> str:
    if is_remote(path):
        return path
    context = info.context or {}
    is_typed = (written or path) in context.get("typed", ())
    folder = Path.cwd() if is_typed else context.get("folder", Path.cwd())
    return os.path.normpath(folder / Path(path).expanduser())


def is_remote(path: str) -> bool:
    if "://" in path and not path.startswith(("s3://", "gs://")):
        # The rest may hold a password.
        raise ConfigError(
            f"{path.partition('://')[0]}://... is neither a path nor an s3:// or gs:// address. "
            "A database goes in data.database, with data.query"
        )
    return "://" in path


Location = Annotated[str, AfterValidator(anchor)]
"""A path, made absolute from the config's folder, or the working folder if typed in a command."""


def _check_import_path(path: str, info: ValidationInfo) -> str:
    parts = path.replace(":", ".").split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise ValueError(f"{path!r} is not an import path such as 'my_module.my_function'")
    (info.context or {}).get("import_paths", []).append(path)
    return path


ImportPath = Annotated[str, AfterValidator(_check_import_path)]
"""A function in the user's own module, which may lie beside the config file."""


def import_function(path: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise ConfigError(
            f"Cannot import {path!r}: {error}. Install its module, or put it beside the config."
        ) from error
