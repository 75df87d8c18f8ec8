"""Which of two classes is the positive one."""

from collections.abc import Callable, Sequence

from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError
from tfx_boost.evaluation.wording import cell
from tfx_boost.metrics.estimate import Floats
from tfx_boost.serving.card import ModelCard
from tfx_boost.transform.plan import Label

_TRUE_WORDS = {"true", "yes", "1"}
_TRUE_LETTERS = {"t": "f", "y": "n"}
"""Each counts only beside its opposite."""


def check_decision(decision: DecisionSettings, card: ModelCard) -> None:
    """Refuse settings that do not fit the label. Call it before training."""
    given = decision.rule or (decision.positive is not None and "positive")
    if given and len(card.classes) != 2:
        found = f"has {len(card.classes)} classes" if card.classes else "is taken as a number"
        remedy = " To favour a class, use trainer.class_weight." if card.classes else ""
        raise ConfigError(
            f"decision.{given} is for two classes, but the label {card.label!r} {found}.{remedy}"
        )
    if decision.positive is not None:
        named_class(decision.positive, card)


def named_class(name: str, card: ModelCard) -> Label:
    """A config cannot tell `true` from `True`, or `1` from `1.0`, so neither does this."""
    for spelt in (cell, str, _plain):
        found = [it for it in card.classes if spelt(it) == spelt(name)]
        if len(found) == 1:
            return found[0]
    raise ConfigError(
        f"decision.positive is {name!r}, which is no class of the label {card.label!r}. "
        f"{nearest(name, [cell(label) for label in card.classes])}"
    )


def pinned_class(card: ModelCard, serving: ModelCard | None) -> Label | None:
    """The serving model's positive class, if it predicts the same label and that still has it."""
    if serving is None or serving.label != card.label or len(serving.classes) != 2:
        return None
    then = cell(serving.classes[serving.positive_index])
    return next((label for label in card.classes if cell(label) == then), None)


def usual_class(classes: Sequence[Label], weigh: Callable[[], Floats]) -> Label:
    """The class that says yes or else, the rarer. `weigh` reads the rows for their totals."""
    names = [_plain(label) for label in classes]
    says_yes = [name in _TRUE_WORDS or _TRUE_LETTERS.get(name) in names for name in names]
    if says_yes.count(True) == 1:
        return classes[says_yes.index(True)]
    first, second = weigh()
    return classes[0 if first < second else 1]


def _plain(label: Label) -> str:
    return cell(label).strip().casefold().removesuffix(".0")
