"""What clients notice when one stored model takes the place of another."""

from upath import UPath

from tfx_boost.contract.interface import breaking_changes, in_a_sentence, narrowings
from tfx_boost.evaluation.wording import apart, cell
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import MODEL, Registry
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import CARD_FILE

Decision = tuple[str, float]
"""The positive class, and the probability above which it is predicted."""


def changes_for_clients(registry: Registry, entry: Record) -> list[str]:
    """Sentences on what changes if `entry`'s model replaces the serving version."""
    state = registry.state()
    card = _card_of(registry, entry)
    serving = _read_card(registry.serving[state.version or 0])
    sentences = []
    if card and serving:
        if changes := breaking_changes(card, serving) + narrowings(card, serving):
            sentences.append(f"Some clients must change with it: {in_a_sentence(changes)}.")
        if card.label != serving.label:
            sentences.append(f"It predicts {card.label!r}, not {serving.label!r}.")
        elif card.classes != serving.classes:
            sentences.append("Its classes, or their order among the probabilities, differ.")
        elif len(card.classes) > 2 and card.decision_weights != serving.decision_weights:
            sentences.append("It weighs the classes differently when it picks one.")
    before = _decision_in(serving)
    if before is None and state.serving:
        before = decision_of(registry, state.serving)
    return sentences + decision_change(before, decision_of(registry, entry))


def decision_of(registry: Registry, entry: Record) -> Decision | None:
    """None but for two classes. Records of 0.2.0 do not have it, so their cards are asked."""
    if entry.positive is not None and entry.threshold is not None:
        return entry.positive, entry.threshold
    return _decision_in(_card_of(registry, entry))


def decision_change(before: Decision | None, after: Decision | None) -> list[str]:
    if before is None or after is None or before == after:
        return []
    if before[0] != after[0]:
        return [
            f"The positive class changes from {before[0]!r}, predicted above {before[1]:.4g}, to "
            f"{after[0]!r}, predicted above {after[1]:.4g}."
        ]
    was, now = apart(before[1], after[1])
    return [f"The threshold for {after[0]!r} changes from {was} to {now}."]


def _decision_in(card: ModelCard | None) -> Decision | None:
    if card is None or len(card.classes) != 2:
        return None
    return cell(card.classes[card.positive_index]), card.threshold


def _card_of(registry: Registry, entry: Record) -> ModelCard | None:
    stored = _read_card(registry.folder(entry.number) / MODEL)
    return stored or (_read_card(registry.serving[entry.version]) if entry.version else None)


def _read_card(model: UPath) -> ModelCard | None:
    try:
        return ModelCard.model_validate_json((model / CARD_FILE).read_bytes())
    except (OSError, ValueError):  # A damaged version is a reason to roll back, not an obstacle.
        return None
