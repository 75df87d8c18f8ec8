"""How numbers and values are written in verdicts and in the report."""

import math

MISSING = "(missing)"


def number(value: float, digits: int = 4) -> str:
    """About `digits` significant digits, with no exponent at ordinary sizes."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits - 1}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def apart(first: float, second: float, least: int = 4) -> tuple[str, str]:
    """Two numbers, with as many digits as it takes to tell them apart."""
    digits = next((n for n in range(least, 12) if number(first, n) != number(second, n)), least)
    return number(first, digits), number(second, digits)


def cell(value: object) -> str:
    """A value from a user's table. Floats there are float32, which holds seven digits."""
    if value is None:
        return MISSING
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def slice_name(key: dict[str, str]) -> str:
    return " and ".join(f"{column} is {value}" for column, value in key.items())
