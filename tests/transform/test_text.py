import re
import uuid

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from tests.support.models import as_table, graph_of, plan_of
from tests.support.notes import CHATTER, noted
from tests.support.onnx import onnx_function
from tests.support.shards import InMemory
from tfx_boost.errors import ConfigError
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.export.onnx.features import Block, feature_matrix
from tfx_boost.export.onnx.graph import TEXT, stack
from tfx_boost.transform import profile, text_fitting
from tfx_boost.transform.arrow_features import ArrowFeatures
from tfx_boost.transform.text_model import OutOfFold
from tfx_boost.transform.tokens import LONGEST_TEXT, ROWS_AT_ONCE, Alphabet, tokenize
from tfx_boost.transform.warm_start import extend_plan

DECLARED = {"columns": [{"text": "notes"}]}
PHRASES = [
    *("Straße", "İstanbul", "ΟΔΟΣ", "οδος", "ǅ", "ＡＢＣ", "é", "e\u0301", "привет", "مرحبا"),  # noqa: RUF001
    *("很好吃", "ありがとう", "อร่อยมาก", "नमस्ते", "서울", "👍🏽", "\U00020000", "\U0010ffff"),
    *(
        "\x00",
        "\ufeff",
        "\ufffd",
        "\uffff",
        "\u200d",
        "\r\n",
        "\xa0",
        " ",
        " ",
        "it's",
        "3.50",
        "?",
    ),
    "x" * 40,
]
TEXTS = st.lists(st.sampled_from(PHRASES) | st.text(max_size=4), max_size=12).map("".join)


def table_of(frame):
    return as_table({name: frame[name].tolist() for name in frame})


@pytest.fixture(scope="module")
def back_ends(tmp_path_factory):
    rng = np.random.default_rng(0)
    notes = ["".join(PHRASES[n] for n in rng.integers(0, len(PHRASES), 8)) for _ in range(400)]
    table = as_table({"notes": notes, "y": rng.choice(["a", "b", "c"], 400)})
    plan = plan_of(table, DECLARED, markers=["?"])
    in_onnx = onnx_function(
        lambda x: feature_matrix(plan, [Block(["notes"], stack([x]))]), TEXT, [None]
    )
    return (
        ArrowFeatures(plan),
        graph_of(plan, table, tmp_path_factory.mktemp("text"))[2],
        lambda rows: in_onnx(rows["notes"].fill_null("").to_pylist()),
    )


@settings(max_examples=300)
@given(st.lists(st.none() | TEXTS | st.text(), max_size=6))
@example(["", None, "?", " ", "\ufeffStraße", "\x00"])
@example(["很好吃 Straße" * 20_000, "é" * (LONGEST_TEXT - 2) + " 很好吃", "x" * 10**6])
@example(PHRASES * ROWS_AT_ONCE)
def test_tensorflow_onnx_and_arrow_give_the_same_features_for_any_text(back_ends, texts):
    rows = pa.table({"notes": pa.array(texts, pa.string())})
    on_arrow, in_tensorflow, in_onnx = (transform(rows) for transform in back_ends)
    assert_array_equal(on_arrow, in_tensorflow)
    assert_array_equal(on_arrow, in_onnx)
    assert np.isnan(on_arrow).all(axis=1).tolist() == [it in (None, "", "?") for it in texts]
    assert_array_equal(on_arrow[-1:], back_ends[0](rows[len(rows) - 1 :]))


def plain_tokens(text):
    """Of lower-case ASCII and Chinese, as strings."""
    words = re.findall(r"[a-z0-9]+|\S", text)
    pieces = re.findall(r"(?=(.\S\S.))", f" {text} ")
    return {*(("word", it) for it in words), *zip(words, words[1:]), *pieces}  # noqa: B905, RUF007


@given(st.lists(st.text("abc1 ,好吃", max_size=25), min_size=2, max_size=2))
def test_texts_share_the_tokens_that_a_plain_tokenizer_finds(texts):
    written = pa.array([texts[0], texts[1].upper()])
    ((_, rows, tokens),) = tokenize(written, Alphabet.of(written))
    first, second = (set(tokens[rows == row]) for row in (0, 1))
    expected = [plain_tokens(text) for text in texts]
    assert [len(first), len(second)] == [len(it) for it in expected]
    assert len(first & second) == len(expected[0] & expected[1])


def drawn(parts, low, high, between=" "):
    rng = np.random.default_rng(0)
    return [between.join(rng.choice(parts, rng.integers(low, high + 1))) for _ in range(500)]


NAMES = [word.title() for word in CHATTER]
HAN, THAI = ([chr(point) for point in range(start, start + 40)] for start in (0x4E00, 0xE01))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (drawn(CHATTER, 3, 12), "text"),
        ([text.capitalize() for text in drawn(CHATTER, 2, 5)], "text"),
        ([text.upper() for text in drawn(CHATTER, 4, 12)], "text"),
        (drawn(HAN, 5, 30, ""), "text"),
        (drawn(THAI, 20, 80, ""), "text"),
        (drawn(CHATTER, 3, 12)[:100] + ["No comment"] * 300 + [None] * 100, "text"),
        (drawn(CHATTER, 8, 12)[:25] * 20, "categorical"),
        (drawn(NAMES, 2, 5), None),
        (drawn(CHATTER, 2, 3), None),
        ([text.upper() for text in drawn(CHATTER, 2, 5)], None),
        ([text.replace(" ", ", Mrs. ", 1) for text in drawn(NAMES, 2, 5)], None),
        (drawn(HAN, 3, 5, ""), None),
        (
            [f"{n} {text} Street, Leeds LS{n % 9}" for n, text in enumerate(drawn(NAMES, 1, 2))],
            None,
        ),
        ([f"{text}@example.com" for text in drawn(CHATTER, 2, 3, ".")], None),
        ([f"https://example.com/{text}" for text in drawn(CHATTER, 5, 12, "-")], None),
        ([f"https://example.com/{text}" for text in drawn(HAN, 10, 20, "")], None),
        ([str(uuid.UUID(int=n * 7**40)) for n in range(500)], None),
    ],
)
def test_prose_is_text_and_ids_addresses_and_names_are_left_out(values, kind):
    plan = plan_of(as_table({"x": np.arange(500) % 7, "notes": values, "y": np.arange(500) % 2}))
    assert [it.kind for it in plan.columns if it.sources == ["notes"]] == [kind] * bool(kind)


def test_only_text_can_be_declared_as_text():
    with pytest.raises(ConfigError, match="declared as text, but its type is integer"):
        plan_of(as_table({"notes": [1, 2, 3], "y": [0, 1, 0]}), DECLARED)


@pytest.mark.parametrize("notes", [[None] * 4, ["same"] * 4, ["a", "b", "c", None], ["\x01"] * 4])
def test_a_declared_text_with_nothing_to_learn_still_gives_features(tmp_path, notes):
    table = as_table({"notes": pa.array(notes, pa.string()), "y": [0, 1, 0, 1]})
    plan, _, transform = graph_of(plan_of(table, DECLARED), table, tmp_path)
    rows = pa.table({"notes": ["same a", None]})
    assert_array_equal(transform(rows), ArrowFeatures(plan)(rows))
    assert np.isfinite(transform(rows)[0]).all()


def training_scores(table, **planning):
    return OutOfFold(plan_of(table, **planning).texts["notes"])(table["notes"], table)[:, 0]


def test_a_training_row_scores_as_a_new_row_would():
    (rows, _), (new, _) = noted(seed=0), noted(seed=1)
    table = table_of(rows)
    served = ArrowFeatures(plan_of(table))(table_of(new))[:, 1]
    scores = training_scores(table)
    on_new = roc_auc_score(new.y == "yes", served)
    assert abs(on_new - 0.5) > 0.25
    assert abs(roc_auc_score(rows.y == "yes", scores) - on_new) < 0.04
    assert_allclose(scores.std(), served.std(), rtol=0.2)


@pytest.mark.parametrize("method", ["row", "key", "time"])
def test_scores_know_nothing_of_a_label_that_only_copies_or_neighbours_share(method):
    """Each unit has five rows with one note, and a label that is noise."""
    rows = noted(400, strength=0)[0].assign(unit=np.arange(400))
    table = table_of(rows.loc[rows.index.repeat(5)].drop(columns="age"))
    recipe = SplitRecipe(method=method, types={"unit": "integer"}, eval_share=0.2)
    labels = table["y"].to_numpy() == "yes"
    scores = training_scores(table, features=DECLARED, recipe=recipe)
    assert abs(roc_auc_score(labels, scores) - 0.5) < 0.1
    plan = plan_of(table, DECLARED, recipe=recipe)
    assert abs(roc_auc_score(labels, ArrowFeatures(plan)(table)[:, 1]) - 0.5) > 0.4
    assert plan.texts["notes"].n_flags == text_fitting.N_COMMON_FLAGS


def test_a_rare_word_that_goes_with_the_label_is_a_feature_of_its_own():
    rows = noted(3000, strength=0)[0]
    has = (rows.y == "yes") & (np.arange(3000) % 25 == 0)
    table = table_of(rows.assign(notes=rows.notes + np.where(has, " Ombudsman!", "")))
    assert any((values == has).all() for values in ArrowFeatures(plan_of(table))(table).T)


def test_rows_without_weight_teach_nothing():
    rows = noted(600)[0].assign(w=np.arange(600) % 2, y=lambda it: (it.y == "yes") + it.age / 99)
    changed = rows.assign(
        y=rows.y.where(rows.w > 0, rows.y[rows.w == 0].to_numpy()[::-1].repeat(2))
    )
    first, second = (training_scores(table_of(it), weight="w") for it in (rows, changed))
    assert_array_equal(first, second)


def test_what_is_counted_and_learnt_from_is_bounded(monkeypatch):
    monkeypatch.setattr(profile, "MAX_COUNTED_BYTES", 20_000)
    monkeypatch.setattr(text_fitting, "MOST_CHARACTERS", 30_000)
    sizes, fit = [], text_fitting.fit_text
    monkeypatch.setattr(
        text_fitting,
        "fit_text",
        lambda texts, *rest: sizes.append(texts.nbytes) or fit(texts, *rest),
    )
    table = table_of(noted(2500)[0]).take(np.arange(3000) % 2500)  # The copies fill the count.
    summary = profile.profile_rows(InMemory(table, 100), table.column_names, ["notes"])
    assert summary.counts["notes"].nbytes + summary.sample["notes"].nbytes < 30_000
    assert "notes" in plan_of(table).texts
    assert 25_000 < sizes[0] < 35_000 < table["notes"].nbytes / 5


def test_later_plans_keep_a_text_and_never_add_one_that_clients_do_not_send():
    rows, later = table_of(noted(seed=0)[0]), table_of(noted(seed=1)[0])
    first = plan_of(rows)
    assert extend_plan(first, plan_of(later, previous=first)).texts == first.texts
    assert "notes" in plan_of(later.take(np.arange(900) % 30), previous=first).texts
    assert "notes" not in plan_of(later, previous=plan_of(rows.drop(["notes"]))).inputs


def test_turkish_capitals_give_the_tokens_of_their_small_letters():
    small, capitals = pa.array(["iyi kırık"]), pa.array(["İYİ KIRIK"])  # noqa: RUF001
    ((*_, expected),), ((*_, found),) = (
        tokenize(it, Alphabet.of(small)) for it in (small, capitals)
    )
    assert_array_equal(found, expected)
