"""One column's values, from what a file holds to their type."""

import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract import numbers, units
from tfx_boost.contract.arrays import (
    ARROW_TYPES,
    flags,
    holds,
    text_bytes,
    without,
)
from tfx_boost.contract.inputs import Spelling
from tfx_boost.contract.words import is_int64, numeric_markers
from tfx_boost.readers.date_column import DateReader
from tfx_boost.readers.faults import (
    BadValueError,
    Doubt,
    LateCodeError,
    WrongTypeError,
    are_few,
    remedies,
    weightier,
)
from tfx_boost.readers.inference import STAND_INS, guess_type
from tfx_boost.readers.source import Source

Findings = tuple[str | None, str | None, dict[str, int], set[int]]
"""The remarks on a column and on its dates, and its years."""

_CODE_ROWS = 1000
_MARK_ROWS = 50
_OF_ONE_FILE = (
    *("_typed", "_separator", "_decimal", "_points_are_decimal", "_keeps_floats", "_seeks_code"),
    *("_trained_mark", "_shows_other_mark"),
)


class ShownMark(NamedTuple):
    """The decimal mark that a file's first rows show."""

    mark: str | None = None
    is_common: bool = False
    """Whether more than a few of them do."""

    @classmethod
    def of(cls, table: pa.Table) -> "ShownMark":
        if (mark := numbers.decimal_mark(table)) is None:
            return cls()
        head = table.slice(0, _MARK_ROWS)
        columns = [chunk for it in head.columns if it.type == pa.string() for chunk in it.chunks]
        texts = pc.utf8_trim_whitespace(pa.concat_arrays(columns))
        showing = numbers.are_numbers(texts, ".") != numbers.are_numbers(texts, ",")
        n_rows = int(showing.reshape(-1, len(head)).any(axis=0).sum())
        return cls(mark, not are_few(n_rows, len(head) - n_rows))


class ColumnReader:
    """Converts batch after batch, and keeps what it has learnt of type and spelling.

    Whatever one batch leaves for the next must be in `learnt`, `learnt_in_file` or `findings`, as
    the next may be read by another process.
    """

    def __init__(
        self,
        name: str,
        kind: ColumnType | None,
        settings: DataSettings,
        is_label: bool,
        spelling: Spelling | None = None,
        is_training: bool = False,
    ) -> None:
        self.name, self.kind, self.settings, self.is_label = name, kind, settings, is_label
        self.inferred, self.spelling = kind is None, spelling or Spelling()
        self.remark: str | None = None
        self._markers = ["", *settings.markers(name)]
        self._numeric_markers = numeric_markers(self._markers)
        is_stored = kind == "date" and name not in settings.types
        self.dates = DateReader(name, settings, self.spelling, is_training, is_stored)
        self._answers: dict[str, str] = {}
        self._trained = None if is_training or kind is None else self.spelling

    def start(self, source: Source, marks: Mapping[str | None, ShownMark]) -> None:
        """Begin another file. `marks` has the decimal mark that it shows, by the one until now."""
        self._typed, self._separator = source.typed, source.separator
        declared = self.settings.decimal or source.decimal
        shown = marks.get(self.spelling.decimal, ShownMark())
        self._decimal = declared or shown.mark
        self._trained_mark = None
        if self._trained and not declared:
            self._trained_mark = self._trained.decimal or (None if source.separator == ";" else ".")
        self._shows_other_mark = shown.is_common and shown.mark != self._trained_mark
        known, separators = self.spelling, {self.spelling.separator, source.separator}
        if self._decimal:
            self._learn_decimal(self._decimal)
        elif len(separators) == 1 or None in separators:
            self._decimal = known.decimal
        # Semicolons come from places where a point may stand between thousands.
        self._points_are_decimal = self._decimal == "." or (
            self._decimal is None and source.separator != ";" and known.decimal != ","
        )
        self.dates.assumed_order, self._keeps_floats = False, source.keeps_floats
        self._is_plain = self._seeks_code = True

    @property
    def learnt(self) -> tuple[Any, ...]:
        return self.kind, self.inferred, self.spelling, dict(self._answers), self.dates.learnt

    @learnt.setter
    def learnt(self, learnt: tuple[Any, ...]) -> None:
        self.kind, self.inferred, self.spelling, answers, self.dates.learnt = learnt
        self._answers = dict(answers)

    @property
    def learnt_in_file(self) -> tuple[Any, ...]:
        return self.dates.assumed_order, *(getattr(self, name) for name in _OF_ONE_FILE)

    @learnt_in_file.setter
    def learnt_in_file(self, learnt: tuple[Any, ...]) -> None:
        self.dates.assumed_order, *values = learnt
        vars(self).update(zip(_OF_ONE_FILE, values, strict=True))
        self._is_plain = True  # It only spares attempts that would fail.

    @property
    def findings(self) -> Findings:
        return self.remark, *self.dates.findings

    def add_findings(self, findings: Findings) -> None:
        self.remark = weightier(self.remark, findings[0])
        self.dates.add_findings(*findings[1:])

    @property
    def found_spelling(self) -> Spelling:
        if self.kind == "text":
            return Spelling(has_codes=self.spelling.has_codes)
        return self.dates.spelling if self.kind == "date" else self.spelling

    @property
    def has_plain_floats(self) -> bool:
        """Whether a finite float needs nothing but rounding."""
        return self.kind == "float" and not (self.is_label or self._numeric_markers)

    def _learn(self, **found: object) -> None:
        self.spelling = self.spelling.model_copy(update=found)

    def _learn_decimal(self, mark: str) -> None:
        self._learn(decimal=mark, separator=self._separator)

    def convert(self, values: pa.Array) -> pa.Array:
        if values.null_count == len(values):
            return pa.nulls(len(values), ARROW_TYPES[self.kind or "float"])
        if self.is_label and self.settings.label_map:
            self._typed &= values.type == pa.string() and self.kind == "text"
            values = self._mapped(values)
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            self.kind = self.kind or "date"
            values = self.dates.from_stamps(values)
            if self.kind == "date":
                return values
        elif pa.types.is_boolean(values.type) and self.kind in ("integer", "float"):
            values = values.cast(pa.int64())
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            if self.kind not in ("text", "date"):
                return self._typed_numbers(values, pa.types.is_floating(values.type))
            values = without(values, pc.is_nan(values))
            if self.kind == "text" and self.spelling.has_codes and values.null_count < len(values):
                problem = (
                    "is a number, but the column held codes with zeros that a number loses, "
                    "as in 02102 or 1.10. Read it as text."
                )
                raise BadValueError(values, flags(values.is_valid()), problem)
        return self._from_text(values.cast(pa.string()))

    def without_markers(self, values: pa.Array) -> pa.Array:
        """Texts or numbers, with null for each that means missing."""
        if pa.types.is_string(values.type):
            return without(values, pc.is_in(values, pa.array(self._markers)))
        if pa.types.is_floating(values.type):
            values = without(values, pc.is_nan(values))
        for marker in self._numeric_markers:
            if pa.types.is_floating(values.type):
                values = without(values, pc.equal(values, pa.scalar(marker, values.type)))
            elif is_int64(marker):
                values = without(values, pc.equal(values, int(marker)))
        return values

    def _from_text(self, texts: pa.Array) -> pa.Array:
        maybe_numbers = self.kind in ("integer", "float") or not (self.kind or self._typed)
        maybe_numbers &= bool(self.kind) or not numbers.has_dotted_months(texts)
        if maybe_numbers and self._is_plain and (parsed := self._plain_numbers(texts)) is not None:
            return self._spelt_numbers(texts, parsed)
        self._is_plain = False

        texts = pc.utf8_trim_whitespace(texts)
        currency = None if self.kind == "text" else self.spelling.currency
        if unit := self.settings.units.get(self.name) or currency:
            texts = units.without_unit(texts, unit)
        texts = self.without_markers(texts)
        if self.kind is None and not self.spelling.currency:
            if maybe_numbers and (parsed := self._plain_numbers(texts)) is not None:
                return self._spelt_numbers(texts, parsed)
            guess = guess_type(texts, self.dates.formats, self._typed)
            self.remark = guess.remark
            if guess.currency and not unit:
                self._learn(currency=guess.currency)
                texts = self.without_markers(units.without_unit(texts, guess.currency))
                self._doubt_points(texts)
            if guess.kind is None:
                return pa.nulls(len(texts), pa.float32())
            if guess.kind != "float":
                self.kind = guess.kind
        if self.kind == "text":
            if self._seeks_code and not self.is_label and not self.spelling.has_codes:
                self._learn(has_codes=numbers.has_padded(texts[:_CODE_ROWS]))
            self._seeks_code = False
            return _composed(self._spelt_alike(texts) if self.is_label else texts)
        texts = without(texts, pc.is_in(texts, STAND_INS))
        if self.kind == "date":
            return self.dates.from_text(texts)
        parsed = self._plain_numbers(texts)
        return self._spelt_numbers(
            texts, self._written_numbers(texts) if parsed is None else parsed
        )

    def _doubt_points(self, amounts: pa.Array) -> None:
        """Money seldom has three decimals, so 1.678 is in doubt whatever other columns show."""
        is_known = self.settings.decimal or self._decimal == ","
        if not is_known and holds(amounts, "."):
            given = without(amounts, pc.is_in(amounts, STAND_INS)).drop_null()
            if numbers.are_numbers(given, ",").all() and numbers.are_numbers(given, ".").all():
                raise _unclear_mark(amounts)

    def _spelt_alike(self, labels: pa.Array) -> pa.Array:
        """True, false, yes and no in the case in which each came first."""
        for label in labels.unique().drop_null().to_pylist():
            if label.lower() in ("true", "false", "yes", "no"):
                first = self._answers.setdefault(label.lower(), label)
                if label != first:
                    labels = pc.if_else(pc.equal(labels, label), first, labels)
                    self.remark = f"also has {label!r}, which is read as {first!r}"
        return labels

    def _mapped(self, values: pa.Array) -> pa.Array:
        encoded = pc.utf8_trim_whitespace(values.cast(pa.string())).dictionary_encode()
        labels = [self.settings.label_map.get(old, old) for old in encoded.dictionary.to_pylist()]
        return pa.array(labels, pa.string()).take(encoded.indices)

    def _plain_numbers(self, texts: pa.Array) -> pa.Array | None:
        if self._points_are_decimal:
            return numbers.parse_plain(texts)
        if holds(texts, "."):
            return None
        if self._decimal == ",":
            texts = pc.replace_substring(texts, ",", ".")
        return numbers.parse_plain(texts)

    def _written_numbers(self, texts: pa.Array) -> pa.Array | None:
        """Numbers with decimal commas, thousands separators or an accountant's minus."""
        absent = flags(texts.is_null())
        fits = {m: numbers.are_numbers(texts, m) | absent for m in self.settings.decimal or ".,"}
        marks = [mark for mark in fits if fits[mark].all()]
        if not marks:
            bad = ~max(fits.values(), key=np.count_nonzero)
            unit = units.shared_unit(texts.filter(pa.array(bad)))
            if unit and self.spelling.currency:
                remedy = f"write it as a plain amount of {self.spelling.currency}"
            elif unit:
                remedy = f'take the unit off with data.units: {{{self.name}: "{unit}"}}'
            else:
                remedy = "add the value to data.missing if it means missing"
            raise WrongTypeError(texts, bad, f"is not a number. {remedies(self.name, remedy)}")
        if len(marks) == 1:
            self._decimal = marks[0]
            self._learn_decimal(marks[0])
        elif self._decimal is None and (holds(texts, ",") or holds(texts, ".")):
            raise _unclear_mark(texts)
        return numbers.parse_plain(numbers.plain(texts, self._decimal or "."))

    def _accept_other_mark(self, texts: pa.Array, trained: str) -> None:
        """A number such as 7.500 is now read otherwise than it would be alone."""
        either = flags(pc.match_substring_regex(texts, r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"))
        if not either.any():
            return
        showing = flags(texts.is_valid()) & ~numbers.are_numbers(texts, trained)
        if not self._shows_other_mark and are_few(showing.sum(), either.sum()):
            if not showing.any():
                raise _unclear_mark(texts)
            problem = (
                "has another decimal mark than the training files had. Correct it, or if all "
                f'rows have that mark, set data.decimal to "{self._decimal}".'
            )
            raise BadValueError(texts, showing, problem)
        example = texts[int(either.argmax())].as_py()
        self.remark = weightier(
            self.remark,
            Doubt(f"has another decimal mark than the training files had, also in {example!r}"),
        )

    def _spelt_numbers(self, texts: pa.Array, parsed: pa.Array) -> pa.Array:
        if self._trained_mark and self._decimal and self._decimal != self._trained_mark:
            self._accept_other_mark(texts, self._trained_mark)
        may_be_codes = self.inferred and not self.spelling.currency
        if may_be_codes and (code := numbers.first_code(texts)):
            if self.kind is not None:
                problem = f"is a code, not a number. Set data.types: {{{self.name}: text}}."
                raise LateCodeError(texts, flags(pc.equal(texts, code)), problem)
            self.kind = "text"
            if holds(texts, "."):
                self.remark = f"holds codes such as {code!r}, and is read as text"
        elif self.is_label and self.kind is None and _respelt_classes(texts, parsed):
            self.kind = "text"
        if self.kind == "text":
            return self._from_text(texts)
        if may_be_codes and self.kind is None and (twins := numbers.twins(texts, parsed)):
            self.remark = (
                f"has {twins[0]!r} and {twins[1]!r}, which are read as one number. If they are "
                f"codes, set data.types: {{{self.name}: text}}"
            )
        if self.spelling.decimal is None and self._points_are_decimal and holds(texts, "."):
            self._learn_decimal(".")
        return self._typed_numbers(parsed, self.is_label and holds(texts, "."))

    def _typed_numbers(self, values: pa.Array, has_point: bool) -> pa.Array:
        """Whole numbers are integers, also as `12.0`, except in a label or a tf.Example."""
        values = self.without_markers(values)
        if values.null_count == len(values):
            return pa.nulls(len(values), ARROW_TYPES[self.kind or "float"])
        if self.kind is None:
            keeps_point = self.is_label or self._keeps_floats
            self.kind = "float" if keeps_point and has_point else "integer"
        if self.kind == "integer":
            if not pa.types.is_floating(values.type):
                return values.cast(pa.int64())
            known = values.drop_null().to_numpy()
            if ((known == np.rint(known)) & (np.abs(known) < 2.0**63)).all():
                return values.cast(pa.int64(), safe=False)
            self.kind = "float"
            if self.settings.types.get(self.name) == "integer":
                remark = "is declared as integer but holds fractions, and is read as float"
                self.remark = weightier(self.remark, remark)
        return values.cast(pa.float64(), safe=False)


def _unclear_mark(texts: pa.Array) -> BadValueError:
    problem = 'may have decimals or thousands. Set data.decimal to "." or ",".'
    return BadValueError(texts, flags(pc.match_substring_regex(texts, "[.,]")), problem)


def _respelt_classes(texts: pa.Array, parsed: pa.Array) -> bool:
    """Whether a label has two values that would come back otherwise, such as `+1`."""
    spellings = texts.filter(pc.is_finite(parsed)).unique()
    if len(spellings) != 2 or len(parsed.drop_null().unique()) != 2:
        return False
    usual = [
        (str(int(n)), str(float(n))) for n in parsed.filter(pc.is_finite(parsed)).unique().tolist()
    ]
    return any(text not in forms for text, forms in zip(spellings.to_pylist(), usual, strict=True))


def _composed(texts: pa.Array) -> pa.Array:
    """The texts with each accent joined to its letter, as everywhere but on macOS."""
    if text_bytes(texts).max(initial=0) < 128:
        return texts
    encoded = texts.dictionary_encode()
    distinct = [unicodedata.normalize("NFC", text) for text in encoded.dictionary.to_pylist()]
    return pa.array(distinct, pa.string()).take(encoded.indices)
