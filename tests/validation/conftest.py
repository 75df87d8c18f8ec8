import pytest

from tests.support.gate import Gate, month


@pytest.fixture(scope="module")
def spring(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("spring"), {f"{n}.csv": month(n) for n in (1, 2, 3)})


@pytest.fixture(scope="module")
def dated_spring(tmp_path_factory):
    frames = {f"{n}.csv": month(n) for n in (1, 2, 3)}
    return Gate(tmp_path_factory.mktemp("dated"), frames, random=False)
