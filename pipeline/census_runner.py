"""The pipeline of census.yaml, for `tfx pipeline create` and `tfx run create`."""

from pathlib import Path

from tfx_boost.pipeline import run_config

if __name__ == "__main__":
    run_config(Path(__file__).with_name("census.yaml"))
