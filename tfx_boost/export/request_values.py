"""Reads a request's text and dates as the reader reads a file's, in standard TensorFlow ops."""

from collections import defaultdict

import numpy as np
import tensorflow as tf

from tfx_boost.contract.dates import CANONICAL
from tfx_boost.contract.words import is_int64, numeric_markers
from tfx_boost.export.request_dates import to_iso
from tfx_boost.export.request_text import trim
from tfx_boost.readers.inference import STAND_INS
from tfx_boost.serving.card import ModelCard
from tfx_boost.transform.blocks import Blocks, names_by_type
from tfx_boost.transform.missing import blank_markers
from tfx_boost.transform.plan import FeaturePlan


def as_read(blocks: Blocks, plan: FeaturePlan, card: ModelCard) -> Blocks:
    """The numbers and dates as Examples would hold them. The transform has texts cleaned."""
    blocks = dict(blocks)
    for place, name in enumerate(names_by_type(plan.inputs).get("integer", [])):
        # Before the transform rounds -99.9 to a number that is no marker.
        markers = [str(n) for n in numeric_markers(plan.markers.get(name, [])) if not is_int64(n)]
        if markers:
            block = blocks["integer"]
            is_marker = tf.math.is_nan(blank_markers(tf.cast(block, tf.float32), markers))
            is_own = np.arange(block.shape[0])[:, None] == place
            blocks["integer"] = tf.where(is_marker & is_own, np.float64("nan"), block)
    if "date" in blocks:
        dates, names = blocks["date"], names_by_type(plan.inputs)["date"]
        blocks["date"] = tf.cond(
            tf.reduce_all(tf.strings.regex_full_match(dates, CANONICAL)),
            lambda: dates,
            lambda: _read_dates(dates, names, plan, card),
        )
    return blocks


def _read_dates(
    block: tf.Tensor, names: list[str], plan: FeaturePlan, card: ModelCard
) -> tf.Tensor:
    alike = defaultdict(list)
    for place, name in enumerate(names):
        markers = (*plan.markers.get(name, []), *STAND_INS.to_pylist())
        spelling = card.date_formats(name), card.spelling(name).has_serials, card.first_year(name)
        alike[spelling, markers].append(place)
    parts = []
    for (spelling, markers), places in alike.items():
        written = tf.gather(block, places)
        texts = blank_markers(trim(written), markers)
        dates = to_iso(texts, *spelling)
        is_bad = tf.equal(dates, "") & tf.not_equal(texts, "")
        columns = tf.broadcast_to([[names[place]] for place in places], tf.shape(texts))
        problem = tf.strings.join(
            [
                tf.boolean_mask(written, is_bad)[:1],
                " in column ",
                tf.boolean_mask(columns, is_bad)[:1],
                " is not a date as training knew them. Write it as 2024-01-31T09:30:00.",
            ]
        )
        with tf.control_dependencies([tf.Assert(~tf.reduce_any(is_bad), [problem])]):
            parts.append(tf.identity(dates))
    order = np.argsort(np.concatenate(list(alike.values())))
    return tf.ensure_shape(tf.gather(tf.concat(parts, 0), order), block.shape)
