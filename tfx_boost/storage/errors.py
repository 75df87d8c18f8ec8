"""Turns what an object store's client raises into an error that says what to do."""

import contextlib
import re
from collections.abc import Iterator

# Their errors are no OSErrors. They are told by name, since either client may not be installed.
_ADVICE = {
    "botocore": "S3: {}. Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.",
    "gcsfs": "Google Cloud Storage: {}. Check your login, or the service account.",
}
# All that gcsfs says of a missing bucket is the path of its request.
_NO_BUCKET = re.compile(r"(?:https?://.*/)?b/([^/]+)/o")


@contextlib.contextmanager
def explaining_store_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, FileNotFoundError) and (found := _NO_BUCKET.fullmatch(str(error))):
            raise FileNotFoundError(f"The bucket gs://{found[1]} does not exist.") from error
        if advice := _ADVICE.get(type(error).__module__.partition(".")[0]):
            raise OSError(advice.format(str(error).rstrip("."))) from error
        raise
