"""The cluster that TF_CONFIG describes, as Kubeflow's training operator and Vertex AI set it."""

import os
import re

from pydantic import BaseModel, ValidationError

from tfx_boost.errors import ConfigError
from tfx_boost.trainer.distributed.connections import Address
from tfx_boost.trainer.distributed.link import Place

_ROLES = ("chief", "master", "worker")


class _Role(BaseModel):
    type: str = "worker"
    index: int = 0


class _TfConfig(BaseModel):
    cluster: dict[str, list[str]] = {}
    task: _Role = _Role()


def place_in_tf_config() -> Place | None:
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
    addresses = [_address(config.cluster[role][index]) for role, index in tasks]
    rank = tasks.index(own)
    return Place(rank, len(tasks), addresses[rank], addresses[0])


def _address(text: str) -> Address:
    found = re.fullmatch(r"\[?([^\s\[\]/]+?)\]?:([0-9]{1,5})", text)
    if not found or not 0 < int(found[2]) < 2**16:
        raise ConfigError(f"TF_CONFIG has the host {text!r}, which must be HOST:PORT.")
    return Address(found[1], int(found[2]))
