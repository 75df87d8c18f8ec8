"""`tfx-boost export`: fetches a remote model, and writes the file whole or not at all."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tfx_boost.errors import ConfigError, install_hint
from tfx_boost.registry.loading import model_on_disk, naming_damage
from tfx_boost.serving.layout import find_model
from tfx_boost.storage.atomic import write_whole
from tfx_boost.storage.location import locate


def export_file(model_dir: str, out: str) -> None:
    destination = locate(out)
    if destination.suffix.lower() != ".onnx" or destination.is_dir():
        raise ConfigError(f"--out must name a file that ends in .onnx, but it is {out!r}.")
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise ConfigError(f"This command needs onnx and onnxruntime. {install_hint('onnx')}")
    from tfx_boost.export.onnx.model import export_onnx

    with tempfile.TemporaryDirectory() as scratch:
        folder = find_model(model_on_disk(model_dir, Path(scratch, "model")))
        with naming_damage(folder):
            model = export_onnx(folder)
    content = model.SerializeToString(deterministic=True)
    write_whole(destination, content)
    for name in (it.name for it in model.graph.output if it.name.endswith("_")):
        note = f"An input is called {name.rstrip('_')!r}, so that output is called {name!r}."
        print(f"Note: {note}", file=sys.stderr)
    print(f"Wrote {out} ({len(content) / 1e6:,.1f} MB). ONNX Runtime agrees with the trees.")
