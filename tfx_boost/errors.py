"""The errors whose message is meant for the user and is shown without a traceback."""

import re

MOST_NOTES = 12
"""As many as a command prints."""

# What a terminal would obey, what reorders a line, and what no encoding takes.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class TfxBoostError(ValueError):
    """Something the user can put right. The message names the cause and the remedy."""


class ConfigError(TfxBoostError):
    """A setting is unknown, out of range or does not fit the data."""


class DataError(TfxBoostError):
    """A file is absent, malformed or ambiguous, or its rows cannot train a model."""


class ModelError(TfxBoostError):
    """A model cannot be found, read, converted or exported."""


class DeviceError(TfxBoostError):
    """A GPU is absent, too small or at fault."""


class DeviceMemoryError(DeviceError):
    """A GPU has too little free memory."""


class GateError(TfxBoostError):
    """A gate refused the data, in a pipeline that has no registry to record the refusal."""


class DataWarning(UserWarning):
    """Rows were scored, but are unlike those that the model was trained on."""


def install_hint(extra: str) -> str:
    return f"In a clone of tfx-boost, run: pip install '.[{extra}]'."


def describe(error: BaseException) -> str:
    """Our own message as it is, and the kind and the end of any other."""
    if isinstance(error, TfxBoostError | OSError):
        return printable(str(error))
    return printable(f"{type(error).__name__}: {str(error).strip()[-600:]}")


def printable(text: str) -> str:
    """With escapes in place of control characters, other than tabs and line ends."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
