"""Runs shards at once although each depends on what those before it have learnt.

Workers start from a guess of that state. A result counts only if the guess proves to be what a
loop would have handed to its shard, so the outcome is the loop's. The other shards run again.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from tfx_boost.errors import TfxBoostError
from tfx_boost.sharding.workers import Result, Shard, Workers

State = dict[Any, Any]

_MOST_PIPELINES = 5
"""If the guesses still fail after so many, this process runs the shards that they fail for."""


class Link(ABC, Generic[Shard, Result]):
    """The work on one shard. It is pickled for the workers."""

    @abstractmethod
    def run(self, shard: Shard, state: State) -> tuple[State, Result]:
        """The state after the shard, and its result."""

    def run_here(self, shard: Shard, state: State, workers: Workers) -> tuple[State, Result]:
        """With the true state, in the process that waits. Only an error from here is raised."""
        return self.run(shard, state)

    def entering(self, shard: Shard, state: State) -> State:
        """The part of the state that lasts into this shard."""
        return state

    def may_travel(self, shard: Shard) -> bool:
        return True


@dataclass(frozen=True)
class _Try(Generic[Result]):
    given: State
    outcome: tuple[State, Result] | None
    """What changed in the state, and the result. None after an error."""


def chain(
    workers: Workers, link: Link[Shard, Result], shards: Sequence[Shard]
) -> Iterator[tuple[State, Result]]:
    """Each shard's result, in order, with the state after it. This process runs the first."""
    state: State = {}
    tries: dict[int, _Try[Result]] = {}
    n_pipelines = _MOST_PIPELINES if workers.beam_args else 0
    for index, shard in enumerate(shards):
        state = link.entering(shard, state)
        if index and n_pipelines and not (index in tries and tries[index].given == state):
            guesses = dict(_guesses(link, shards, index, state, tries))
            if index in guesses and len(guesses) > 1:
                tasks = [(shards[number], guess) for number, guess in guesses.items()]
                outcomes = workers.map(partial(_attempt, link), tasks)
                for (number, guess), outcome in zip(guesses.items(), outcomes, strict=True):
                    tries[number] = _Try(guess, outcome)
                n_pipelines -= 1
        tried = tries.pop(index, None)
        outcome = tried.outcome if tried and tried.given == state else None
        changes, result = outcome or link.run_here(shard, state, workers)
        state = state | changes
        yield state, result


def _guesses(
    link: Link[Shard, Result],
    shards: Sequence[Shard],
    first: int,
    state: State,
    tries: dict[int, _Try[Result]],
) -> Iterator[tuple[int, State]]:
    """The shards that have not run with the state that they will likely get, each with that."""
    for index in range(first, len(shards)):
        entering = link.entering(shards[index], state)
        state = state if entering == state else entering  # One object is pickled once.
        tried = tries.get(index)
        if link.may_travel(shards[index]) and not (tried and tried.given == state):
            yield index, state
        if tried and tried.outcome:
            # Of several shards that change a thing from the same start, the first is right.
            state = state | {
                key: value
                for key, value in tried.outcome[0].items()
                if tried.given.get(key) == state.get(key)
            }


def _attempt(link: Link[Shard, Result], task: tuple[Shard, State]) -> tuple[State, Result] | None:
    shard, given = task
    try:
        state, result = link.run(shard, given)
    except (TfxBoostError, OSError):  # It may come of a wrong guess, or of this worker.
        return None
    return {key: it for key, it in state.items() if key not in given or given[key] != it}, result
