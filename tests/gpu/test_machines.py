"""Drivers, cards and their memory. What falls short is said before training, with the remedy."""

import gc
import importlib.metadata
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver
from numba import cuda

from tests.support.commands import command
from tests.trainer.samples import MIXED, SQUARED, assert_same_model, fit, mixed_rows
from tests.trainer.shards import make_job
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.errors import DeviceError
from tfx_boost.model.batch import Batch
from tfx_boost.trainer.distributed import launch
from tfx_boost.trainer.gpu import simulator
from tfx_boost.trainer.gpu.availability import no_room, own_gpu, require_gpus
from tfx_boost.trainer.gpu.binning import GpuBins
from tfx_boost.trainer.gpu.compiling import SIMULATED
from tfx_boost.trainer.gpu.memory import new_stream
from tfx_boost.trainer.training import train, validate
from tfx_boost.trainer.tuning import cross_validation
from tfx_boost.trainer.tuning.search import tune

FIT = """
from tfx_boost import BoostedTreesRegressor
BoostedTreesRegressor(device="cuda").fit([[0], [1]], [0, 1])
"""


def test_a_machine_without_a_gpu_or_a_driver():
    ran = command(sys.executable, "-c", FIT, NUMBA_ENABLE_CUDASIM="0", CUDA_VISIBLE_DEVICES="-1")
    said = ran.stderr.splitlines()[-1]
    assert "DeviceError" in said
    assert "nvidia-smi" in said
    assert "set device to 'cpu'" in said


def test_without_the_extra(monkeypatch):
    def version(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", version)
    with pytest.raises(DeviceError, match=r"pip install '\.\[cuda\]'"):
        fit(mixed_rows(20), SQUARED, MIXED, device="cuda")


@pytest.mark.parametrize(
    ("version", "n_gpus", "capability", "message"),
    [
        (11080, 2, (9, 0), "driver is for CUDA 11"),
        (99000, 1, (9, 0), "2 workers need a GPU each, and this process sees 1"),
        (99000, 2, (7, 0), "compute capability is 7.0"),
    ],
)
def test_a_machine_that_falls_short(monkeypatch, version, n_gpus, capability, message):
    monkeypatch.setattr(cuda.config, "ENABLE_CUDASIM", False)
    monkeypatch.setattr(driver, "cuInit", lambda _: (0,))
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (0, version))
    monkeypatch.setattr(cuda, "gpus", [SimpleNamespace(compute_capability=capability)] * n_gpus)
    with pytest.raises(DeviceError, match=message):
        require_gpus(2)


@pytest.mark.parametrize("free_share", [0.5, 2])
def test_a_table_that_does_not_fit(monkeypatch, free_share):
    """The bins alone are too many, or else the rows' other arrays."""
    n_rows = 100 if SIMULATED else 4_000_000
    rows, free = Batch(np.ones((n_rows, 8), "f4"), np.zeros(n_rows)), int(free_share * 16 * n_rows)
    if SIMULATED:
        monkeypatch.setattr(simulator, "_MEMORY", free)
    else:
        fit(rows.take(np.arange(9)), n_trees=1, device="cuda")  # Kernels need memory too.
        stream = new_stream()
        _ballast = stream.empty((stream.free_bytes() - free,), np.uint8)
    with pytest.raises(DeviceError, match=r"does not fit on the GPU.*MiB are free.*more workers"):
        fit(rows, device="cuda")


DROPPED_ARRAYS = """
from types import SimpleNamespace
from numba import cuda
from numba.cuda.cudadrv import driver
from tfx_boost.trainer.gpu.stream import Stream

held = {}

def allocate(size):
    held[size] = size
    return driver.binding.CUdeviceptr(size)

driver.driver = SimpleNamespace(
    cuMemAlloc=allocate,
    cuMemFree=lambda address: held.pop(int(address)),
    cuMemGetInfo=lambda: (1000 - sum(held.values()), 1000),
)
driver._logger = driver.make_logger()
context = driver.Context(None, None)
context.prepare_for_use()
cuda.current_context = lambda: context
kept, dropped = context.memalloc(30), context.memalloc(100)
del dropped
print(context.get_memory_info().free, Stream.__new__(Stream).free_bytes())
"""


def test_arrays_that_numba_has_yet_to_free_count_as_room():
    """Numba's own memory manager, over a driver that only keeps count."""
    ran = command(sys.executable, "-c", DROPPED_ARRAYS, NUMBA_ENABLE_CUDASIM="0")
    assert ran.stdout == "870 970\n", ran.stderr[-2000:]


def a_fit(rows):
    fit(rows, SQUARED, MIXED, n_trees=2, max_depth=1, early_stopping=True, device="cuda")


def a_search(rows):
    trainer = TrainerSettings(n_trees=1, max_depth=1, device="cuda")
    tune([rows], MIXED, SQUARED, trainer, TunerSettings(trials=1, folds=2))


def an_interrupted_fit(rows):
    """Returns the error, which its caller keeps as a notebook does."""

    def interrupt(*_):
        raise KeyboardInterrupt

    settings = TrainerSettings(n_trees=2, max_depth=1, device="cuda")
    with pytest.raises(KeyboardInterrupt) as caught:
        train([rows], MIXED, SQUARED, settings, on_round=interrupt)
    return caught.value


@pytest.mark.parametrize("work", [a_fit, a_search, an_interrupted_fit])
def test_memory_is_released_once_the_bins_are_dropped(monkeypatch, work):
    def release(_):
        n_bins.append(sum(type(thing) is GpuBins for thing in gc.get_objects()))

    n_bins, rows = [], mixed_rows(60)
    work(rows)  # Compiling leaves garbage, which holds the arguments.
    gc.collect()
    monkeypatch.setattr(type(new_stream()), "release", release)
    work(rows)
    assert n_bins[-1:] == [0]


@pytest.mark.card
@pytest.mark.parametrize("work", [a_fit, a_search, an_interrupted_fit])
def test_training_gives_its_memory_back(work):
    def held():
        return sum(type(thing) is cuda.devicearray.DeviceNDArray for thing in gc.get_objects())

    rows = mixed_rows(2_000_000)
    work(rows)  # Compiling leaves garbage, which holds the arguments.
    gc.collect()
    n_arrays, free = held(), new_stream().free_bytes()
    for _ in range(3):
        _error = work(rows)
        assert held() == n_arrays
        assert free - cuda.current_context().get_memory_info().free < 2**22


def test_folds_that_do_not_fit_side_by_side_train_in_turn(monkeypatch):
    def scores(device):
        trainer = TrainerSettings(n_trees=1, max_depth=1, n_threads=2, device=device)
        tuning = tune([mixed_rows(60)], MIXED, SQUARED, trainer, TunerSettings(trials=2, folds=2))
        return [trial.fold_scores for trial in tuning.trials]

    def only_alone(data, settings, held_out):
        threads.append(settings.n_threads)
        if settings.n_threads == 1:
            raise no_room("A fold needs", 2, 1)
        return validate(data, settings, held_out)

    expected, threads = scores("cpu"), []
    monkeypatch.setattr(cross_validation, "validate", only_alone)
    assert scores("cuda") == expected
    assert (threads[0], threads[-4:]) == (1, [2] * 4)


THREADS_THEN_A_FORK = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from tests.trainer.samples import *

def model(device):
    return fit(mixed_rows(5000), SQUARED, MIXED, n_trees=3, device=device).ensemble

for one in ThreadPoolExecutor(6).map(model, ["cuda"] * 6):
    assert_same_model(one, model("cpu"))
multiprocessing.get_context("fork").Pool(1).apply(model, ["cuda"])
"""


@pytest.mark.card
def test_a_process_may_start_on_several_threads_and_a_forked_one_is_told_to_spawn():
    ran = command(sys.executable, "-c", THREADS_THEN_A_FORK, cwd=Path(__file__).parents[2])
    assert "was forked" in ran.stderr.splitlines()[-1], ran.stderr[-2000:]


@pytest.mark.card
def test_a_card_that_another_program_has_filled():
    stream = new_stream()
    _ballast = stream.empty((stream.free_bytes() - 2**26,), np.uint8)
    said = command(sys.executable, "-c", FIT).stderr.splitlines()[-1]
    assert "DeviceError" in said
    assert "other programs" in said


def test_another_engine_is_not_run_on_the_cpu_instead():
    with pytest.raises(ValueError, match="is for the engine 'native'"):
        TrainerSettings(device="cuda", engine="xgboost")


@pytest.mark.parametrize(("visible", "second"), [(None, "1"), ("3, GPU-ab12", "GPU-ab12")])
def test_each_local_worker_sees_its_own_gpu(monkeypatch, visible, second):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert own_gpu(1) == {"CUDA_VISIBLE_DEVICES": second}


@pytest.mark.card
def test_worker_processes_give_the_model_of_one_cpu(tmp_path, monkeypatch):
    n_gpus, expected = len(cuda.gpus), launch.run_job(make_job(tmp_path, n_trees=4))
    with pytest.raises(DeviceError, match="workers need a GPU each"):
        launch.run_job(make_job(tmp_path, device="cuda", workers=n_gpus + 1))
    if n_gpus == 1:
        monkeypatch.setattr(launch, "require_gpus", lambda _: None)
        monkeypatch.setattr(launch, "own_gpu", lambda _: own_gpu(0))
    training = launch.run_job(make_job(tmp_path, n_trees=4, device="cuda", workers=2))
    assert_same_model(training.ensemble, expected.ensemble)
