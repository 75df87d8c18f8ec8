"""Keeps every request that the serving version answers good for the next one."""

from collections.abc import Sequence
from typing import TypeVar

from tfx_boost.contract.inputs import InputContract

Card = TypeVar("Card", bound=InputContract)

_NUMBERS = {"integer", "float"}


def keep_interface(card: Card, serving: InputContract) -> Card:
    """`card`, widened to the requests of the `serving` version.

    Where clients must change anyway, it sheds the inputs that it has no use for.
    """
    either = [
        name
        for name, kind in card.inputs.items()
        if {kind, serving.signature.get(name)} == _NUMBERS
        or (name in (*card.either_number, *serving.either_number) and kind in _NUMBERS)
    ]
    retired = {name: kind for name, kind in serving.signature.items() if name not in card.inputs}
    kept = {"either_number": either, "retired": {} if _input_changes(card, serving) else retired}
    return card.model_copy(update=kept)


def breaking_changes(card: InputContract, serving: InputContract) -> list[str]:
    """In words, each reason why a request that `serving` answers would fail or be misread."""
    lost = ["the `explain` signature is gone"] if serving.explains and not card.explains else []
    return _input_changes(card, serving) + lost


def _input_changes(card: InputContract, serving: InputContract) -> list[str]:
    changes = []
    for name, kind in card.inputs.items():
        before = serving.signature.get(name)
        if before is None:
            changes.append(f"{name!r} is a new input")
        elif (kind in _NUMBERS) != (before in _NUMBERS) or (before, kind) == ("text", "date"):
            changes.append(f"{name!r} was {before} and is now {kind}")
        elif name == card.exposure != serving.exposure:
            changes.append(f"{name!r} is now the exposure, which may not be missing")
        elif kind == "date" and (lost := _lost_formats(card, serving, name)):
            changes.append(f"{name!r} is no longer written as {lost[0]}")
        elif kind == "date" and (lost := sorted(_markers(serving, name) - _markers(card, name))):
            changes.append(f"{lost[0]!r} no longer means missing in {name!r}")
    return changes


def narrowings(card: InputContract, serving: InputContract) -> list[str]:
    """What else breaks if `card` was not widened by `keep_interface`, as in a rollback."""
    changes = [f"{name!r} is no input" for name in serving.signature if name not in card.signature]
    changes += [
        f"a tf.Example must hold {name!r} as {card.inputs[name]}"
        for name in keep_interface(card, serving).either_number
        if name not in card.either_number
    ]
    return changes


def in_a_sentence(changes: Sequence[str]) -> str:
    more = f", and {len(changes) - 3} more" if len(changes) > 3 else ""
    return f"{'; '.join(changes[:3])}{more}"


def _markers(card: InputContract, name: str) -> set[str]:
    return set(card.data.markers(name) if card.data else ())


def _lost_formats(card: InputContract, serving: InputContract, name: str) -> list[str]:
    return [form for form in serving.date_formats(name) if form not in card.date_formats(name)]
