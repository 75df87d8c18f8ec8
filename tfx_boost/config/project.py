"""The few settings that the commands between runs need. An output folder keeps a copy of them."""

from tfx_boost.config.notify import Addresses
from tfx_boost.config.revision import Revision
from tfx_boost.config.section import Location, Section


class Project(Section):
    """Where a pipeline's registry and versions are, and whom it tells of changes to them."""

    name: str
    serving: Location
    registry: Location
    keep_versions: int | None = None
    notify: Addresses = []
    revision: Revision | None = None
