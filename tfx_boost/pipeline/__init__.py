"""From a config to a TFX pipeline, and running it on this machine."""

from tfx_boost.pipeline.session import run_config

__all__ = ["run_config"]
