"""Local paths and s3:// or gs:// addresses behind one interface."""

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError


def locate(location: str) -> UPath:
    """Credentials, and S3's endpoint, come from each store's usual environment variables."""
    if not is_remote(location):
        return UPath(location)
    try:
        # Other processes write here too, so a remembered listing could hide a file.
        path = UPath(location, use_listings_cache=False)
        _ = path.fs
    except ImportError as error:
        extra = "s3" if location.startswith("s3") else "gcs"
        raise ConfigError(f"{location} needs tfx-boost's `{extra}` extra: {error}") from error
    return path
