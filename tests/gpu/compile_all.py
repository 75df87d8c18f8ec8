"""Compiles every kernel, for the arguments that training gives it, on a machine without a GPU.

Prints each kernel's name, architecture, size as machine code, and floating-point products that
could be fused into a sum.
"""

import re
from types import SimpleNamespace

import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda, typeof
from numba.cuda import dispatcher

from tests.trainer.samples import LOGISTIC, MIXED, SOFTMAX, SQUARED, fit, mixed_rows
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Task
from tfx_boost.trainer.gpu import availability, memory
from tfx_boost.trainer.gpu.simulator import SimulatedStream

ARCHITECTURES = [(8, 0), (9, 0)]
done = set()


class CompilingStream(SimulatedStream):
    """Its kernels do nothing, and its memory stays zero."""

    def empty(self, shape, dtype):
        return np.zeros(shape, dtype)

    def bind(self, kernel, n_blocks, *arguments):
        function, signature = kernel.function.py_func, tuple(map(typeof, arguments))
        for major, minor in ARCHITECTURES if (function, signature) not in done else ():
            ptx = cuda.compile_ptx(function, signature, cc=(major, minor))[0]
            name = f"sm_{major}{minor}"
            cubin = Linker(ObjectCode.from_ptx(ptx.encode()), options=LinkerOptions(arch=name))
            n_fusable = len(re.findall(r"fma\.|mul\.f(?:32|64)", ptx))
            label = function.__qualname__.rpartition("_")[0]
            print(label, name, len(cubin.link("cubin").code), n_fusable)
        done.add((function, signature))
        return lambda: None


if __name__ == "__main__":
    # Numba asks the GPU what to compile a device function for, even within `compile_ptx`.
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=ARCHITECTURES[0])
    memory.Stream, availability._check = CompilingStream, lambda _: None
    others = map(Task, ("absolute", "huber", "quantile", "poisson", "gamma"))
    with np.errstate(invalid="ignore"):
        for task in (LOGISTIC, SOFTMAX, SQUARED, *others):
            rows = mixed_rows(50, task)
            rows = Batch(rows.features.astype("f4" if task is SOFTMAX else "f8"), rows.label)
            settings = {"n_trees": 1, "max_depth": 1, "row_subsample": 0.5, "min_samples_leaf": 2}
            fit(rows, task, MIXED, device="cuda", **settings)
