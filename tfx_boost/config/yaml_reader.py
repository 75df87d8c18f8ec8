"""YAML as configs have it, within limits that hold once its aliases are expanded."""

import re
from typing import Any

import yaml

from tfx_boost.errors import ConfigError

MAX_BYTES = 4 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32


class _LimitError(yaml.MarkedYAMLError):
    pass


class _Loader(yaml.SafeLoader):
    """Keeps `no`, `on`, `007`, `12:30` and dates as text, and refuses a key given twice."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def __init__(self, text: bytes | str) -> None:
        super().__init__(text)
        self._values = self._characters = self._depth = self._deepest = 0
        self._sizes: dict[yaml.Node | None, tuple[int, int, int]] = {}

    def check_printable(self, data: str) -> None:
        # Text copied from a web page has these, and YAML would take them as part of a word.
        if found := re.search(r"^ *([a-z0-9_]+:|-)?\xa0", data, re.MULTILINE):
            mark = yaml.Mark(self.name, 0, data.count("\n", 0, found.start()), 0, None, 0)
            problem = "a non-breaking space stands where a plain one is needed"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        super().check_printable(data)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event: Any = self.peek_event()
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if node not in self._sizes:
                raise _LimitError(
                    problem="an alias refers to itself", problem_mark=event.start_mark
                )
            self._count(*self._sizes[node], event)
            return node
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(1, len(getattr(event, "value", "")), 1, event)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        height = self._deepest - self._depth
        self._sizes[node] = self._values - values, self._characters - characters, height
        self._deepest = max(self._deepest, deepest)
        return node

    def _count(self, values: int, characters: int, height: int, event: Any) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, self._depth + height)
        if self._deepest > MAX_DEPTH:
            problem = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
        elif self._values > MAX_VALUES:
            problem = f"with aliases expanded, it has more than the limit of {MAX_VALUES:,} values"
        elif self._characters > MAX_BYTES:
            problem = f"with aliases expanded, it is larger than the limit of {MAX_BYTES >> 20} MB"
        else:
            return
        raise _LimitError(problem=problem, problem_mark=event.start_mark)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            problem = f"{str(node.value)[:40]!r} cannot be read as {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"|~|null",
    "bool": r"true|True|false|False",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)?(\.\d+([eE][-+]?\d+)?|(?<=\d)[eE][-+]?\d+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: bytes | str, origin: str) -> Any:
    if len(text) > MAX_BYTES:
        raise ConfigError(
            f"{origin} is larger than the limit of {MAX_BYTES >> 20} MB for a config. "
            "To train on a table, use --data FILE --label COLUMN."
        )
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        if isinstance(error, _LimitError):
            raise ConfigError(f"{origin}{line}: {error.problem}. Simplify it.") from None
        raise ConfigError(f"{origin}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{origin} is not UTF-8 text: {str(error).splitlines()[0]}.") from None
