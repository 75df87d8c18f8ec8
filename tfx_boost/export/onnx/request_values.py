"""Reads a request's columns as the reader reads a file's."""

from collections import defaultdict
from functools import partial

import numpy as np

from tfx_boost.contract.dates import CANONICAL
from tfx_boost.contract.words import is_int64, numeric_markers
from tfx_boost.export.onnx.dates import parse_dates, to_iso
from tfx_boost.export.onnx.features import Block, blank_numbers, narrowed
from tfx_boost.export.onnx.graph import Graph, Tensor, concat, stack
from tfx_boost.export.onnx.request_text import clean_text, trim
from tfx_boost.export.onnx.strings import blank, matches
from tfx_boost.readers.inference import STAND_INS
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.targets import exposure_rule
from tfx_boost.transform.plan import FeaturePlan


def as_read(graph: Graph, plan: FeaturePlan, card: ModelCard) -> list[Block]:
    """The plan's inputs. Those that are read alike share a block, and so its nodes."""
    alike = defaultdict(list)
    for name, kind in plan.inputs.items():
        spelling = None
        if kind == "date":
            markers = tuple(plan.markers.get(name, []))
            spelling = card.date_formats(name), card.spelling(name).has_serials, markers
        alike[kind, spelling, spelling and card.first_year(name)].append(name)
    blocks, any_length = [], _any_length(graph, [*plan.inputs, *filter(None, [card.exposure])])
    for (kind, *_), names in alike.items():
        shape = concat([graph.tensor([len(names)]), any_length])
        values = concat([graph.inputs[name] for name in names]).op("Reshape", shape)
        if kind == "text":
            values = clean_text(values)
        elif kind == "date":
            read = partial(_read_dates, values, names, plan, card)
            values = graph.cond((~matches(values, CANONICAL)).any(), read, values)
        elif kind == "integer":
            # Before -99.9 is rounded to a number that is no marker.
            written = [numeric_markers(plan.markers.get(name, [])) for name in names]
            fractions = [[float(np.float32(n)) for n in it if not is_int64(n)] for it in written]
            values = blank_numbers(values, fractions, narrowed(values))
        blocks.append(Block(names, values))
    return blocks


def log_exposure(graph: Graph, name: str, markers: list[str]) -> Tensor:
    """Shape (rows, 1)."""
    written = stack([graph.inputs[name]])
    exposure = narrowed(blank_numbers(written, [numeric_markers(markers)])).reshape(-1, 1)
    message = f"The {exposure_rule(name)} in every row."
    return exposure.required((exposure > 0) & (exposure < np.inf), message).op("Log")


def _any_length(graph: Graph, names: list[str]) -> Tensor:
    """Reshape's -1, once these inputs are known to be equally long. ONNX Runtime does not check."""
    lengths = concat([graph.inputs[name].size() for name in names])
    are_equal = lengths.op("ReduceMin").equals(lengths.op("ReduceMax"))
    return graph.tensor([-1]).required(are_equal, "The columns differ in length.")


def _read_dates(block: Tensor, names: list[str], plan: FeaturePlan, card: ModelCard) -> Tensor:
    name = names[0]
    texts = blank(trim(block.reshape(-1)), [*plan.markers.get(name, []), *STAND_INS.to_pylist()])
    seconds, is_date = parse_dates(
        texts, card.date_formats(name), card.spelling(name).has_serials, card.first_year(name)
    )
    is_missing = texts.equals("")
    seconds, is_fine = (it.reshape(len(names), -1) for it in (seconds, is_date | is_missing))
    for place, name in enumerate(names):
        seconds = seconds.required(
            is_fine.take(place),
            f"A value in column {name!r} is not a date as training knew them. "
            "Write it as 2024-01-31T09:30:00.",
        )
    return to_iso(seconds.reshape(-1)).replaced(is_missing, "").reshape(len(names), -1)
