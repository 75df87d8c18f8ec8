"""Prints the config's reference page: python -m tfx_boost.config.reference > docs/config.md"""

import inspect
import json
import types
import typing
from collections.abc import Iterator
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from tfx_boost.config.docstrings import field_docstrings
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import Section

_INTRODUCTION = """\
# Config reference

A config is a YAML file, which `tfx-boost init FILE --label COLUMN` can write for you:

```yaml
data: {path: customers.csv}
label: churned
trainer: {n_trees: 200}
```

Paths in it are relative to the file, and may be `s3://` or `gs://` addresses. Unknown keys are
refused. `--set trainer.n_trees=200` changes a setting for one command, and a path given that way is
relative to the working folder.

This page is made from the code by `python -m tfx_boost.config.reference > docs/config.md`.
"""
_WORDS = {str: "text", int: "integer", float: "number", bool: "boolean", Any: "anything"}
_FILLED_IN = ("name", "output")


def reference_page() -> str:
    return "\n".join([_INTRODUCTION, *_describe(Config, "", set())])


def _describe(section: type[Section], prefix: str, seen: set[type]) -> Iterator[str]:
    seen.add(section)
    yield f"## {f'`{prefix}`' if prefix else 'Top level'}\n\n{inspect.getdoc(section)}\n"
    yield "| Setting | Type | Default | Meaning |\n| --- | --- | --- | --- |"
    inner, docstrings = [], field_docstrings(section)
    for name, field in section.model_fields.items():
        if not field.repr:
            continue
        inner += [(found, f"{prefix}.{name}".lstrip(".")) for found in _sections(field.annotation)]
        meaning = " ".join(docstrings[name].split()).replace("|", "\\|")
        default = "" if not prefix and name in _FILLED_IN else _default(field)
        yield f"| `{name}` | {_type(field.annotation)} | {default} | {meaning} |"
    yield ""
    for found, path in inner:
        is_one_of_many = sum(other == path for _, other in inner) > 1
        kind = f": {next(iter(found.model_fields))}" if is_one_of_many else ""
        if found not in seen:
            yield from _describe(found, path + kind, seen)


def _is_section(annotation: Any) -> bool:
    return type(annotation) is type(Section) and issubclass(annotation, Section)


def _sections(annotation: Any) -> list[type[Section]]:
    if _is_section(annotation):
        return [annotation]
    return [found for argument in typing.get_args(annotation) for found in _sections(argument)]


def _type(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _type(arguments[0])
    if origin is typing.Literal:
        return ", ".join(f"`{value}`" for value in arguments)
    if origin in (typing.Union, types.UnionType):
        options = (_type(option) for option in arguments if option is not type(None))
        return " or ".join(dict.fromkeys(options))
    if origin is dict:
        return f"mapping to {_type(arguments[1])}"
    if origin in (list, tuple):
        return f"list of {_type(arguments[0])}"
    return "section" if _is_section(annotation) else _WORDS[annotation]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Section) or value in (None, [], {}, ()):
        return ""
    return f"`{json.dumps(to_jsonable_python(value))}`"


if __name__ == "__main__":
    print(reference_page(), end="")
