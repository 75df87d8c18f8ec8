"""What the image compiles, beside what a run calls. A fresh process has loaded no kernel yet."""

import sys

from tests.support.commands import command
from tests.support.tables import save, undated, write_config

PROGRAM = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from tests.support.tables import run
from tfx_boost.kubeflow.kernels import compile_kernels

def loaded():
    gc.unfreeze()
    kernels = [it for it in gc.get_objects() if issubclass(type(it), Dispatcher)]
    return {(it.__name__, str(types)) for it in kernels for types in it.signatures}

compile_kernels()
in_the_image = loaded()
run(sys.argv[1])
print(len(in_the_image), sorted(loaded() - in_the_image))
"""


def test_a_run_with_default_trees_and_every_explanation_needs_no_further_kernel(tmp_path):
    save(undated(), tmp_path / "data/1.csv")
    methods = ["interactions", "interventional", "directional", "permutation"]
    config = write_config(tmp_path, trainer={}, explain={"methods": methods})
    ran = command(sys.executable, "-c", PROGRAM, config)
    assert ran.returncode == 0, ran.stderr[-2000:]
    n_compiled, missing = ran.stdout.strip().split(maxsplit=1)
    assert int(n_compiled) > 40
    assert missing == "[]"
