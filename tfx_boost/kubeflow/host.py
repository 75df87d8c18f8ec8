"""The entry point of a step's other hosts. Its one argument is an `Invitation`."""

import base64
import os
import sys

from pydantic import BaseModel

from tfx_boost.errors import TfxBoostError
from tfx_boost.kubeflow.host_job import ADDRESS_VARIABLE
from tfx_boost.runtime.terminal import filter_standard_streams
from tfx_boost.storage.location import locate
from tfx_boost.trainer.distributed.connections import Address
from tfx_boost.trainer.distributed.joining import follow
from tfx_boost.trainer.distributed.link import Link, Place

_JOIN_SECONDS = 120
"""The first host listens before it starts the others. If it does not answer, it is gone."""


class Invitation(BaseModel):
    """It holds no secret."""

    first: Address
    size: int
    folder: str

    def encoded(self) -> str:
        """In Base64, because Kubernetes expands `$(...)` in arguments."""
        return base64.b64encode(self.model_dump_json().encode()).decode()


def run_host(encoded: str) -> int:
    invitation = Invitation.model_validate_json(base64.b64decode(encoded))
    rank = int(os.environ["JOB_COMPLETION_INDEX"]) + 1
    place = Place(rank, invitation.size, Address(os.environ[ADDRESS_VARIABLE], 0), invitation.first)
    with Link(place, locate(invitation.folder), _JOIN_SECONDS) as link:
        return follow(link)


if __name__ == "__main__":
    filter_standard_streams()
    try:
        sys.exit(run_host(sys.argv[1]))
    except (TfxBoostError, OSError) as error:
        sys.exit(f"Error: {error}")
