"""The primitives as ONNX's operators. Every result is float64, of shape (features, rows)."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfx_boost.contract import floats
from tfx_boost.contract.floats import LARGEST_INTEGER
from tfx_boost.contract.words import numeric_markers
from tfx_boost.errors import ModelError
from tfx_boost.export.onnx.dates import iso_seconds
from tfx_boost.export.onnx.graph import TEXT, Tensor, concat, stack
from tfx_boost.export.onnx.strings import blank, matches
from tfx_boost.export.onnx.tokens import text_features
from tfx_boost.transform import primitives as op
from tfx_boost.transform.calendar import ISO, parts_of
from tfx_boost.transform.plan import FeaturePlan


class Block(NamedTuple):
    """Inputs of one type, of shape (names, rows)."""

    names: list[str]
    values: Tensor


def refuse_inexact(plan: FeaturePlan) -> None:
    """Names all of the plan that ONNX cannot compute."""
    reasons = []
    for operation in op.lower(plan):
        if isinstance(operation, op.Hash):
            names = " x ".join(repr(_input_of(it)) for it in operation.sources)
            kind = "crossed" if operation.sources[1:] else "hashed"
            reasons.append(f"the {kind} column {names} needs FarmHash")
    if plan.user_outputs:
        name = plan.settings.preprocessing_fn
        reasons.append(f"the preprocessing_fn {name!r} is TensorFlow code")
    if reasons:
        raise ModelError(
            f"This model cannot be written as ONNX: {'; '.join(reasons)}. "
            "Serve its SavedModel, or train it with other `features`."
        )


def feature_matrix(plan: FeaturePlan, blocks: Sequence[Block]) -> Tensor:
    """Shape (rows, features)."""
    refuse_inexact(plan)
    return concat(list(map(_Backend(plan, blocks).run, op.lower(plan)))).op("Transpose")


def narrowed(values: Tensor) -> Tensor:
    """As `contract/floats.py` rounds."""
    rounded = values.cast(np.float32).cast(np.float64)
    return rounded.replaced(rounded.op("Abs") < floats.SMALLEST, 0)


def blank_numbers(
    values: Tensor, markers: Sequence[Sequence[float]], compared: Tensor | None = None
) -> Tensor:
    """Each input has its own markers. They are looked for in `compared`, or else in `values`."""
    compared = compared or values
    for one_each in itertools.zip_longest(*markers, fillvalue=np.nan):
        values = values.replaced(compared.equals(np.array(one_each)[:, None]), np.nan)
    return values


class _Backend:
    def __init__(self, plan: FeaturePlan, blocks: Sequence[Block]) -> None:
        self._plan, self._blocks = plan, blocks
        self._block_of = {name: n for n, block in enumerate(blocks) for name in block.names}

    def run(self, operation: op.Operation) -> Tensor:
        match operation:
            case op.Read(names):
                return concat([self._numbers(block) for block in self._picked(names)])
            case op.LookUp(names, word_ids, codes):
                words = [
                    it.values if it.values.dtype is TEXT else _as_text(self._numbers(it))
                    for it in self._picked(names)
                ]
                starts = {word: number * len(names) for word, number in word_ids.items()}
                keys = concat(words).look_up(starts, -len(names)) + np.arange(len(names))[:, None]
                return keys.look_up(codes, np.nan)
            case op.OneHot(source, size):
                found = self.run(source)
                return _missing_with(found, found.equals(np.arange(size)[:, None]).cast(np.float64))
            case op.Rescale(source):
                return _rescale(operation, self.run(source))
            case op.Bucket(source, boundaries):
                values = self.run(source)
                reached = (values >= np.append(boundaries, np.nan)[:, None]).cast(np.float64)
                return _missing_with(values, reached.sum())
            case op.Calendar(source, wanted):
                texts = self._texts(source)
                parts = parts_of(iso_seconds(texts))
                values = stack([parts[part] for part in wanted]).cast(np.float64)
                return values.replaced(~matches(texts, ISO), np.nan)
            case op.Tokens(source, lexicon):
                return text_features(self._texts(source), lexicon)
        raise TypeError(f"{operation!r} has no ONNX form")

    def _picked(self, names: Sequence[str]) -> list[Block]:
        picked = []
        for number, group in itertools.groupby(names, self._block_of.__getitem__):
            block, own = self._blocks[number], list(group)
            places = np.array([block.names.index(name) for name in own])
            runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
            values = concat([block.values[run[0] : run[-1] + 1] for run in runs])
            picked.append(block if own == block.names else Block(own, values))
        return picked

    def _numbers(self, block: Block) -> Tensor:
        """Rounded to the inputs' type, with NaN for what is missing."""
        markers = [numeric_markers(self._plan.markers.get(name, [])) for name in block.names]
        if self._plan.inputs[block.names[0]] == "integer":
            return blank_numbers(_whole(block.values), markers)
        markers = [floats.narrowed(it).tolist() for it in markers]
        return blank_numbers(narrowed(block.values), markers)

    def _texts(self, source: op.Read) -> Tensor:
        """One input, of shape (rows,)."""
        (block,) = self._picked(source.names)
        if block.values.dtype is not TEXT:
            return _as_text(self._numbers(block)).reshape(-1)
        return blank(block.values.reshape(-1), self._plan.markers.get(block.names[0], []))


def _input_of(source: op.Read | op.Bucket) -> str:
    return (source.source if isinstance(source, op.Bucket) else source).names[0]


def _is_nan(values: Tensor) -> Tensor:
    return values.op("IsNaN", dtype=np.bool_)


def _missing_with(source: Tensor, values: Tensor) -> Tensor:
    return values.replaced(_is_nan(source), np.nan)


def _clipped(values: Tensor, low: float, high: float) -> Tensor:
    # Clip does not promise to keep NaN.
    return values.replaced(values < low, low).replaced(values > high, high)


def _whole(values: Tensor) -> Tensor:
    return _clipped(values, -LARGEST_INTEGER, LARGEST_INTEGER).op("Round")


def _as_text(numbers: Tensor) -> Tensor:
    return _whole(numbers).cast(np.int64).cast(TEXT).replaced(_is_nan(numbers), "")


def _rescale(operation: op.Rescale, values: Tensor) -> Tensor:
    values = _clipped(values, *operation.clip) if operation.clip else values
    if operation.log:
        # ONNX has no log1p. The second term gives back what adding 1 has rounded away.
        size = values.op("Abs")
        rounded = size + 1
        lost = ((size - (rounded - 1)) / rounded).replaced(size.equals(np.inf), 0)
        values = values.op("Sign") * (rounded.op("Log") + lost)
    if operation.moments:
        values = (values - operation.moments[0]) / operation.moments[1]
    return narrowed(values)
