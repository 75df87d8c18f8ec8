import numpy as np
import pytest

from tests.support.gate import Gate, some
from tests.support.notes import noted

N = 1200


def span(seed):
    rows = noted(N, seed)[0]
    return some(rows, "notes", 0.6, "No comment") if seed % 2 else rows


def appended(rows, words):
    return rows.assign(notes=rows.notes + " " + words)


def ending(rows, share):
    is_told = (rows.y == "yes") & (np.random.default_rng(7).random(len(rows)) < share)
    return appended(rows, np.where(is_told, "account closed", ""))


@pytest.mark.parametrize("seed", [0, 1])
def test_notes_decide_no_split_and_new_ones_are_no_finding(tmp_path, seed):
    frames = {"1.csv": span(seed)}
    first = Gate(tmp_path, frames, random=False)
    assert (first.info.recipe.method, first.found) == ("row", set())
    assert not Gate(tmp_path, frames | {"2.csv": span(seed + 2)}, first).found


def test_long_notes_are_no_finding(tmp_path):
    frames = [span(seed)[:400].assign(notes=lambda it: (it.notes + " ") * 14) for seed in (0, 2)]
    first = Gate(tmp_path, {"1.csv": frames[0]})
    longer = frames[1].assign(notes=frames[1].notes * 3)
    assert not Gate(tmp_path, {"1.csv": frames[0], "2.csv": longer}, first).found


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("placeholder", lambda rows: some(rows, "notes", 0.5, "[redacted]")),
        ("missing_values", lambda rows: some(rows, "notes", 0.5, None)),
        ("leak", lambda rows: ending(rows, 1)),
    ],
)
def test_a_span_with_broken_notes_stops_the_run(tmp_path, kind, damage):
    frames = {f"{seed}.csv": span(seed) for seed in (0, 2, 4)}
    gate = Gate(tmp_path, frames | {"6.csv": damage(span(6))}, Gate(tmp_path, frames))
    assert gate.stops == {("notes", kind)}


def with_classes(rows):
    rows = rows.assign(y=np.random.default_rng(7).choice(["sales", "billing", "repairs"], N))
    return appended(rows, "passed to " + rows.y)


def with_amounts(rows):
    rows = rows.assign(y=np.random.default_rng(7).lognormal(7, 1, N).round(2))
    return appended(rows, "after " + rows.age.astype(str) + rows.y.map(" days paid ${:,}.".format))


def with_many_wordings(rows):
    reasons = np.random.default_rng(7).choice(["left", "closed", "quit", "cancelled", "gone"], N)
    return appended(rows, np.where(rows.y == "yes", reasons, ""))


@pytest.mark.parametrize(
    "leak", [lambda rows: ending(rows, 0.7), with_classes, with_amounts, with_many_wordings]
)
def test_notes_that_give_the_label_away_stop_the_first_run(tmp_path, leak):
    assert Gate(tmp_path, leak(span(0)), random=False).stops == {("notes", "leak")}
