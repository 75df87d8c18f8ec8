import gc
import runpy
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from numba import TypingError, njit

import tfx_boost
from tfx_boost.runtime import jit
from tfx_boost.runtime.compile_events import on_first_compile
from tfx_boost.runtime.references import by_reference

KERNEL = """
import numpy as np
from tfx_boost.runtime.jit import kernel

@kernel
def first(values):
    return {}
"""


def declared(folder, expression="values[1:][0]"):
    (folder / "kernels.py").write_text(KERNEL.format(expression))
    jit.fingerprint.cache_clear()
    return runpy.run_path(str(folder / "kernels.py"))["first"]


def test_kernels_run_without_numbas_reference_counts(tmp_path):
    """The option is private. Without it, training and SHAP take up to 2.3 times as long."""
    assert declared(tmp_path)(np.arange(3)) == 1
    with pytest.raises(TypingError, match="Only accept returning of array passed"):
        declared(tmp_path, "values.copy()")(np.ones(2))


def test_a_subroutine_reads_and_writes_a_tuples_fields_through_its_reference():
    @jit.subroutine
    def scale(parts):
        parts.values[1] *= parts.factor if parts.is_on else 1

    @njit
    def run(parts):
        scale(by_reference(parts))

    parts = namedtuple("Parts", "is_on values factor")(True, np.ones(2), 2.5)
    run(parts)
    assert parts.values.tolist() == [1, 2.5]


def test_an_edit_beside_a_kernel_renames_it_in_the_cache(tmp_path):
    (tmp_path / "callee.py").write_text("ONE = 1")
    before = declared(tmp_path).py_func.__qualname__
    assert declared(tmp_path).py_func.__qualname__ == before
    (tmp_path / "callee.py").write_text("ONE = 2")
    assert declared(tmp_path).py_func.__qualname__ != before


def test_compiling_is_told_once_and_only_when_it_happens(tmp_path):
    told, first = [], declared(tmp_path)
    for turn in range(2):
        with on_first_compile(lambda turn=turn: told.append(turn)):
            assert first(np.arange(3)) == first(np.ones(3))
    assert told == [0]


def test_no_kernel_is_compiled_without_the_checksum():
    sources = Path(tfx_boost.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "njit" in path.read_text("utf-8")] == ["jit.py"]


def test_the_collector_pauses_only_while_a_kernel_compiles(tmp_path, monkeypatch):
    pauses, disable = [], gc.disable
    monkeypatch.setattr(gc, "disable", lambda: pauses.append(disable()))
    with pytest.raises(TypingError):
        declared(tmp_path)(1)
    assert pauses
    assert gc.isenabled()
