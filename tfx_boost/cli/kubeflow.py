"""`tfx-boost kubeflow compile`, `deploy` and `mirror`."""

import importlib.util
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tfx_boost.cli.options import ConfigFile, Overrides
from tfx_boost.errors import ConfigError, TfxBoostError, install_hint

if TYPE_CHECKING:
    from tfx_boost.config.pipeline import Config

app = typer.Typer(help="Run on Kubeflow Pipelines or Vertex AI.", no_args_is_help=True)
Monitors = Annotated[
    bool, typer.Option("--monitor", help="Take the pipeline that checks live rows instead.")
]


@app.command("compile")
def compile_spec(
    config_file: ConfigFile,
    out: Annotated[Path, typer.Option(help="The YAML file to write.")],
    monitors: Monitors = False,
    overrides: Overrides = None,
) -> None:
    """Write the pipeline as a Kubeflow Pipelines v2 spec."""
    if out.suffix not in (".yaml", ".yml"):
        raise typer.BadParameter("--out must end in .yaml.")
    if out.resolve() == config_file.resolve():
        raise typer.BadParameter("--out would overwrite the config.")
    _compile(config_file, overrides, out, monitors)
    print(f"Wrote {out}.")


@app.command()
def deploy(
    config_file: ConfigFile,
    host: Annotated[str, typer.Option(help="The URL of the Kubeflow Pipelines API.")],
    once: Annotated[
        bool, typer.Option("--once", help="Start a single run, and leave the schedule alone.")
    ] = False,
    token: Annotated[
        str | None, typer.Option(envvar="KFP_TOKEN", help="A bearer token for the API.")
    ] = None,
    monitors: Monitors = False,
    overrides: Overrides = None,
) -> None:
    """Upload the pipeline and start it.

    It goes on the config's schedule or, without one, runs once.
    """
    if not host.startswith(("http://", "https://")):
        raise typer.BadParameter("--host must be a URL, such as http://localhost:8080.")
    with tempfile.TemporaryDirectory() as scratch:
        spec = Path(scratch, "pipeline.yaml")
        config = _compile(config_file, overrides, spec, monitors)

        import kfp
        from kfp_server_api import ApiException
        from urllib3.exceptions import HTTPError

        from tfx_boost.kubeflow import backend, deployment
        from tfx_boost.registry.failures import print_note

        try:
            for note in backend.release_notes(
                backend.backend_release(host, token), config.kubeflow
            ):
                print_note(note)
            client = kfp.Client(host=host, existing_token=token)
            for sentence in deployment.deploy(client, config, spec, once, monitors):
                print(sentence)
        except ApiException as error:
            raise TfxBoostError(f"{host} answered {error.status}: {error.body}") from error
        except HTTPError as error:
            raise TfxBoostError(f"Kubeflow Pipelines does not answer at {host}: {error}") from error


@app.command()
def mirror(
    source: Annotated[str, typer.Argument(help="A serving folder, such as s3://models/serving.")],
    folder: Annotated[Path, typer.Argument(help="The local folder that TF Serving watches.")],
    every: Annotated[
        int | None, typer.Option(min=1, help="Go on, and look again after so many seconds.")
    ] = None,
) -> None:
    """Copy the served version from a bucket.

    It goes to a folder, for TF Serving or KServe.
    """
    from tfx_boost.kubeflow.mirror import keep_mirroring

    keep_mirroring(source, folder, every)


def _compile(config_file: Path, overrides: list[str] | None, out: Path, monitors: bool) -> "Config":
    from tfx_boost.config.loading import load_config
    from tfx_boost.config.notify import variables_of
    from tfx_boost.kubeflow.contract import check_paths_outlive_pods
    from tfx_boost.registry.failures import print_note
    from tfx_boost.runtime.imports import importing_quickly
    from tfx_boost.runtime.library_output import redirect_output

    config = load_config(config_file, overrides or [])
    if config.kubeflow.image is None:
        raise ConfigError(f"{config_file}: `kubeflow.image` is required. `make image` builds one.")
    if monitors and not config.monitor.has_rows:
        raise ConfigError(f"{config_file}: --monitor needs `monitor.path` or `monitor.query`.")
    check_paths_outlive_pods(config)
    given = {variable for secret in config.kubeflow.secrets for variable in secret.env}
    for name in sorted({*variables_of(config.notify)} - given):
        print_note(f"`notify` needs {name} in the pods, and `kubeflow.secrets` does not set it.")
    if importlib.util.find_spec("kfp") is None:
        raise ConfigError(f"This command needs kfp. {install_hint('kubeflow')}")
    with tempfile.TemporaryDirectory() as scratch, redirect_output(Path(scratch, "log")):
        with importing_quickly(owns_process=True):
            from tfx_boost.kubeflow.compiler import compile_pipeline
        compile_pipeline(config, out, monitors)
    return config
