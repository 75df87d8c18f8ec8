"""From a config to a TFX pipeline, and running it on this machine.

Start at `definition.py` for the pipeline, at `session.py` for a run, or at `python_run.py` for
`tfx_boost.run`.
"""

from tfx_boost.pipeline.session import run_config

__all__ = ["run_config"]
