"""The errors whose message is meant for the user and is shown without a traceback."""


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


class GateError(TfxBoostError):
    """A gate refused the data, in a pipeline that has no registry to record the refusal."""
