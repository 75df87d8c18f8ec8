"""Every request that the serving version answers, the next version answers too."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.tables import customers, run, save, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.contract.inputs import Spelling
from tfx_boost.contract.interface import breaking_changes, keep_interface
from tfx_boost.export.example_parsing import parse_examples
from tfx_boost.registry.decisions import accept, roll_back
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel

REQUEST = {"age": 40.0, "monthly spend (€)": 50.0, "plan": "pro", "joined": "2021-03-04"}


def example(**values):
    features = tf.train.Example()
    for name, value in values.items():
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(value)]
        getattr(features.features.feature[name], kind).value.append(value)
    return features.SerializeToString()


def answers(model, request):
    """The margins from both signatures, called as TF Serving calls them: with just their inputs."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], model).signature_def
        assert signatures["predict"].inputs.keys() == request.keys()
        values = {k: v.encode() if isinstance(v, str) else v for k, v in request.items()}
        examples = [example(**values | {"age": kind(values["age"])}) for kind in (int, float)]
        feeds = {
            "predict": {k: [v] for k, v in request.items()},
            "serving_default": {"examples": examples},
        }
        return np.concatenate(
            [
                session.run(
                    signatures[name].outputs["margin"].name,
                    {signatures[name].inputs[key].name: value for key, value in feed.items()},
                )
                for name, feed in feeds.items()
            ]
        )


def test_routine_changes_keep_the_interface_and_others_wait_for_accept(tmp_path):
    save(customers(), tmp_path / "data" / "1.csv")
    config = write_config(tmp_path, evaluation={"tolerance": 1})
    assert run(config).status == "pushed"

    span = customers(seed=1).assign(visits=np.arange(1500) % 7).astype({"age": float})
    span.loc[0, "age"] = 40.5
    save(span, tmp_path / "data" / "2.csv")
    second = run(config)
    assert second.status == "pushed"
    assert any("'visits' is left out" in n and "features.columns" in n for n in second.notes)
    assert np.ptp(answers(second.model, REQUEST)) == 0

    third = run(config, "features.exclude=[plan]")
    assert third.status == "pushed"
    assert np.ptp(answers(third.model, REQUEST)) == 0

    widening = "features.exclude=[plan]", "features.columns=[{numeric: visits}]"
    refused = run(config, *widening)
    assert refused.status == "not_blessed"
    assert "'visits' is a new input" in refused.reason
    accept(open_registry(load_config(config).project))
    request = {name: value for name, value in REQUEST.items() if name != "plan"} | {"visits": 3}
    assert np.ptp(answers(run(config, *widening).model, request)) == 0

    warning = roll_back(open_registry(load_config(config).project), 1).reason
    for change in ("'plan' is a new input", "'visits' is no input", "hold 'age' as integer"):
        assert change in warning


def test_a_warm_start_goes_on_when_fractions_arrive(tmp_path):
    save(customers(), tmp_path / "data" / "1.csv")
    config = write_config(tmp_path, evaluation={"tolerance": 1}, retraining={"warm_start": True})
    run(config)
    span = customers(seed=1).astype({"age": float})
    span.loc[0, "age"] = 40.5
    save(span, tmp_path / "data" / "2.csv")
    second = run(config)
    assert ServedModel.load(second.model).ensemble.n_trees == 40
    assert any("'age' now holds fractions" in note for note in second.notes)
    assert np.ptp(answers(second.model, REQUEST)) == 0


def card(exposure=None, day_first=None, missing=(), **inputs):
    spellings = {"a": Spelling(day_first=day_first)}
    return ModelCard(
        inputs=inputs,
        sources=[],
        label="y",
        label_type="float",
        exposure=exposure,
        spellings=spellings,
        data={"path": ".", "missing": missing},
    )


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (card(a="integer"), card(a="text"), "'a' was integer and is now text"),
        (card(a="text"), card(a="date"), "'a' was text and is now date"),
        (card(a="float"), card(a="float", exposure="a"), "'a' is now the exposure"),
        (card(a="date", day_first=True), card(a="date", day_first=False), "no longer written as"),
        (card(a="date"), card(a="date", day_first=False), None),
        (card(a="date"), card(a="text"), None),
        (card(a="date", missing=["never"]), card(a="date"), "'never' no longer means missing"),
        (keep_interface(card(b="text"), card(a="integer", b="text")), card(a="float"), None),
    ],
)
def test_what_breaks_a_client(before, after, change):
    changes = breaking_changes(after, before)
    assert [change in found for found in changes] == [True] * bool(change)


@pytest.mark.parametrize("name", ["n", "größe (cm)", "x" * 200, "a\nb"])
def test_one_batch_of_examples_may_hold_a_number_as_either_type(name):
    rows = [example(**{name: value, f"{name}2": 0.5}) for value in (3, 2.5, -(2**63))] + [example()]
    blocks = parse_examples(tf.constant(rows), {f"{name}2": "float", name: "float"}, [name])
    np.testing.assert_array_equal(blocks["float"][1], [3, 2.5, -(2**63), np.nan])
