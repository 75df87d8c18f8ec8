"""Tables with a known rule, and models of chosen quality for them. No TensorFlow, no training."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.task import Task
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel

CITIES = ["Lima", "Oslo", "Pune"]
INPUTS = {"x": "float", "gap": "float", "city": "text", "noise": "integer"}
STEPS = np.linspace(-2, 2, 9)


def true_margin(table):
    x, gap, city = (table[name].to_numpy() for name in ("x", "gap", "city"))
    return 0.5 * (x[:, None] > STEPS).sum(axis=1) - 2.25 + 1.5 * np.isnan(gap) - (city == "Oslo")


def make_table(n_rows=4000, seed=0, objective="logistic", classes=("no", "yes")):
    """The label rises with `x`, is higher where `gap` is missing, and lower in Oslo."""
    rng = np.random.default_rng(seed)
    table = pa.table(
        {
            "x": rng.normal(size=n_rows).astype(np.float32),
            "gap": pa.array(
                rng.normal(size=n_rows).astype(np.float32), mask=rng.random(n_rows) < 0.3
            ),
            "city": rng.choice(CITIES, n_rows, p=[0.6, 0.35, 0.05]),
            "noise": rng.integers(1000, size=n_rows) + 2**40,
            "years": rng.uniform(0.1, 2, n_rows).astype(np.float32),
            "weight": rng.lognormal(size=n_rows).astype(np.float32),
            "query": rng.integers(n_rows // 8 + 1, size=n_rows),
        }
    )
    margin = true_margin(table)
    if objective in ("logistic", "softmax"):
        scores = margin[:, None] * np.arange(len(classes))
        label = np.array(classes)[(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)]
    elif objective == "poisson":
        label = rng.poisson(np.exp(margin) * table["years"].to_numpy())
    elif objective == "lambdarank":
        label = (margin + rng.normal(size=n_rows)).clip(0, 3).astype(int)
    else:
        label = (margin + rng.normal(size=n_rows)).astype(np.float32)
    return table.append_column("y", pa.array(label))


def make_model(
    objective="logistic", *, skill=1.0, classes=("no", "yes"), cities=CITIES, oslo=-1.0, **card
):
    """Stumps whose margin is `skill` times the true one. `card` overrides the card's fields."""
    classes = list(classes) if objective in ("logistic", "softmax") else []
    task = Task(objective, len(classes))
    slopes = skill * (np.arange(len(classes)) if objective == "softmax" else np.ones(1))
    # Each stump: feature, threshold, the left value, the right value. Missing values go left.
    stumps = [(0, step, -0.25, 0.25) for step in STEPS] + [(1, -9, 1.5, 0), (2, 0, 0, oslo)]
    feature, threshold, left_value, right_value = np.array(stumps).T
    roots = 3 * np.arange(len(stumps))

    def nodes(root, left, right):
        return np.stack(np.broadcast_arrays(root, left, right, roots)[:3], axis=1).ravel()

    goes_left = [code for code, city in enumerate(cities) if city != "Oslo"]
    ensemble = Ensemble(
        task=task,
        link=task.link,
        features=(Feature("x"), Feature("gap"), Feature("city", len(cities)), Feature("noise")),
        base_margin=np.zeros(task.n_outputs),
        tree_start=[*roots, 3 * len(stumps)],
        tree_output=np.zeros(len(stumps)),
        feature=nodes(feature, LEAF, LEAF),
        threshold=nodes(threshold, 0, 0),
        missing_left=nodes(True, False, False),
        left=nodes(roots + 1, LEAF, LEAF),
        right=nodes(roots + 2, LEAF, LEAF),
        cover=nodes(2.0, 1.0, 1.0),
        gain=nodes(np.square(left_value - right_value), 0, 0),
        value=nodes((left_value + right_value) / 2, left_value, right_value)[:, None] * slopes,
        category_start=[0] * (roots[-1] + 1) + [len(goes_left)] * 3,
        categories=goes_left,
        offset_name=card.get("exposure"),
    )
    card = {
        "inputs": INPUTS | ({"years": "float"} if card.get("exposure") else {}),
        "sources": [[name] for name in INPUTS],
        "label": "y",
        "label_type": "text" if classes else "float",
        "classes": classes,
        "constant": [0.0] * task.n_outputs,
        "missing_shares": {"x": 0, "gap": 0.3, "city": 0, "noise": 0},
    } | card
    x, gap, city, noise = list(card["inputs"])[:4]

    def transform(table):
        codes = pc.index_in(table[city], value_set=pa.array(cities))
        columns = [table[x], table[gap], codes, table[noise]]
        return np.column_stack([it.cast(pa.float64()).to_numpy() for it in columns])

    return ServedModel(ensemble, ModelCard(**card), transform)


def task_case(objective, n_rows=2000):
    """A good model and its table, with whatever columns the objective needs."""
    classes = ("a", "b", "c") if objective == "softmax" else ("no", "yes")
    card = {"poisson": {"exposure": "years"}, "lambdarank": {"group": "query"}}.get(objective, {})
    return make_model(objective, classes=classes, **card), make_table(n_rows, 0, objective, classes)


OBJECTIVES = ["logistic", "softmax", "squared", "poisson", "lambdarank"]


def pieces(table, size=700):
    """The table as a stream that can be read only once."""
    return (table[start : start + size] for start in range(0, len(table), size))
