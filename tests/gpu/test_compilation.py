"""The simulator checks no types, so every kernel is also compiled for real GPUs."""

import re
import sys
from pathlib import Path

from tests.support.commands import command
from tfx_boost.trainer import gpu


def test_every_kernel_compiles_for_sm_80_and_sm_90_with_no_product_fused():
    root = Path(__file__).parents[2]
    ran = command(sys.executable, "-m", "tests.gpu.compile_all", cwd=root, NUMBA_ENABLE_CUDASIM="0")
    assert ran.returncode == 0, ran.stderr[-3000:]
    compiled = [line.split() for line in ran.stdout.splitlines()]
    source = "".join(path.read_text() for path in Path(gpu.__file__).parent.glob("*.py"))
    names = set(re.findall(r"^@gpu_kernel\(.*\)\ndef (\w+)", source, re.M))
    losses = ("logistic", "huber", "pinball", "tweedie", "gamma")
    names |= {f"_pointwise_rows_{loss}" for loss in losses}
    errors = ("log_loss", "cross_entropy", "squared_error", "absolute_error", "huber_loss")
    names |= {f"_values_{loss}" for loss in (*errors, "pinball_loss")}
    for architecture in ("sm_80", "sm_90"):
        assert {name for name, target, _, _ in compiled if target == architecture} == names
    assert all(int(size) > 1000 for _, _, size, _ in compiled)
    assert [name for name, _, _, n_fusable in compiled if int(n_fusable)] == []
