"""What all sections of the config share."""

import difflib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator


class Section(BaseModel):
    """A frozen group of settings. A field's docstring is its entry on the reference page."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {nearest(key, list(cls.model_fields))}")
        return values


def nearest(name: object, known: list[str]) -> str:
    """A sentence that suggests the closest of the `known` names, or else lists them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    more = f" and {len(known) - 30} more" if len(known) > 30 else ""
    return f"Choose from: {', '.join(known[:30])}{more}."


def _anchor(path: str, info: ValidationInfo) -> str:
    folder = (info.context or {}).get("folder", Path.cwd())
    return str((folder / Path(path).expanduser()).resolve())


Location = Annotated[str, AfterValidator(_anchor)]
"""A path, made absolute from the folder of the config file."""
