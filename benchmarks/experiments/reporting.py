"""Tables, plots and timing for the experiments."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Folders:
    data: Path
    plots: Path

    @contextlib.contextmanager
    def plot(self, name: str, n_panels: int = 1) -> Iterator[Any]:
        figure = Figure(figsize=(5 * n_panels + 1, 4), layout="constrained")
        yield figure.subplots(1, n_panels)
        self.plots.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.plots / f"{name}.png", dpi=90)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def spread(values: Sequence[float], digits: int = 4) -> str:
    """The mean and the standard deviation."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start
