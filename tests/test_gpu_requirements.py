"""CI has no card for `make gpu`, so it checks that its tests need no more than it installs."""

import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.commands import command
from tests.support.tables import REPOSITORY

WITHOUT_MODULES = """
import sys
sys.modules.update(dict.fromkeys(set(sys.argv[1:]) - sys.modules.keys()))
import benchmarks.gpu, pytest
sys.exit(pytest.main(["--confcutdir", "tests/gpu", "tests/gpu", "--collect-only"]))
"""


def installed_by(lines, extras=("",)):
    names = set()
    for needed in map(Requirement, lines):
        if not needed.marker or any(needed.marker.evaluate({"extra": it}) for it in extras):
            names.add(canonicalize_name(needed.name))
            for found in metadata.distributions(name=needed.name):
                names |= installed_by(found.requires or [], ("", *needed.extras))
    return names


def test_the_gpu_tests_and_benchmark_import_only_their_requirements():
    lines = (REPOSITORY / "requirements" / "gpu.txt").read_text().splitlines()
    installed = installed_by(line for line in lines if not line.startswith("#")) | {"tfx-boost"}
    present, others = {"tests", "benchmarks", *sys.stdlib_module_names}, set()
    for package in metadata.distributions():
        modules = {path.parts[0].partition(".")[0] for path in package.files or []}
        (present if canonicalize_name(package.name) in installed else others).update(modules)
    absent = others - present
    assert {"yaml", "tensorflow", "pyarrow"} <= absent
    ran = command(
        *(sys.executable, "-c", WITHOUT_MODULES, *absent),
        cwd=REPOSITORY,
        NUMBA_ENABLE_CUDASIM="0",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-2000:]
