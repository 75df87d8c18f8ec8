"""The cluster that TF_CONFIG describes, as Kubeflow's training operator and Vertex AI set it."""

import contextlib
import json
import os

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from tfx_boost.errors import ConfigError
from tfx_boost.runtime.processes import Child, WorkerError

JOIN_SECONDS = 600
_ROLES = ("chief", "master", "worker")


class _Role(BaseModel):
    type: str = "worker"
    index: int = 0


class _TfConfig(BaseModel):
    cluster: dict[str, list[str]] = {}
    task: _Role = _Role()


class Hosts:
    """This host's link to the others."""

    def __init__(self, addresses: list[str], rank: int) -> None:
        self.rank, self.size = rank, len(addresses)
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": rank}}
        self._relay = Child(
            "the link to the other hosts",
            "tfx_boost.trainer.distributed.collective",
            environment={"TF_CONFIG": json.dumps(config), "CUDA_VISIBLE_DEVICES": "-1"},
        )
        self._relay.send(np.zeros(1, np.int64))  # Answered once every host has come.
        self._has_joined = False

    @classmethod
    def from_environment(cls) -> "Hosts | None":
        """None unless TF_CONFIG names several hosts."""
        try:
            config = _TfConfig.model_validate_json(os.environ.get("TF_CONFIG") or "{}")
        except ValidationError as error:
            raise ConfigError(f"TF_CONFIG is not valid: {error.errors()[0]['msg']}.") from None
        others = [role for role, hosts in config.cluster.items() if hosts and role not in _ROLES]
        if others:
            raise ConfigError(
                f"TF_CONFIG has {others[0]!r} tasks, but training uses only a chief and workers."
            )
        tasks = [(role, i) for role in _ROLES for i in range(len(config.cluster.get(role, ())))]
        if len(tasks) < 2:
            return None
        if (own := (config.task.type, config.task.index)) not in tasks:
            raise ConfigError(f"TF_CONFIG's task is {own[0]} {own[1]}, which its cluster lacks.")
        return cls([config.cluster[role][index] for role, index in tasks], tasks.index(own))

    def reduce(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        if not self._has_joined:
            if not self._relay.answers_within(JOIN_SECONDS):
                raise WorkerError(f"Not all hosts of TF_CONFIG joined within {JOIN_SECONDS} s.")
            self._relay.receive()
            self._has_joined = True
        self._relay.send(values)
        return self._relay.receive().reshape(values.shape).copy()

    def leave(self, exit_code: int = 0) -> int:
        """Wait for the others. A host that went sooner would look to them like one that failed.

        One host may give an `exit_code`, which every host gets back.
        """
        with contextlib.suppress(WorkerError):
            return int(self.reduce(np.array([exit_code], np.int64))[0])
        return exit_code

    def close(self) -> None:
        self._relay.close(grace_seconds=5)
