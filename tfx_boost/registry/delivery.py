"""A process that hands one message to Apprise. Its exit code is all that is heard of it.

Its argument is the variable that holds the address. Standard input has the subject and the body as
a JSON list, or `null` to check the address and send nothing.
"""

import json
import os
import signal
import sys

SECONDS = 30
INVALID, NOT_DELIVERED = 3, 4


def deliver(variable: str) -> int:
    import apprise

    # No logo, which a reader's client would fetch from the internet.
    asset = apprise.AppriseAsset(app_id="tfx-boost", image_url_mask="", image_url_logo="")
    services = apprise.Apprise(asset=asset)
    if not services.add(os.environ[variable]):
        return INVALID
    if (message := json.load(sys.stdin)) is None:
        return 0
    subject, body = message
    is_sent = services.notify(body, subject, body_format=apprise.NotifyFormat.TEXT)
    return 0 if is_sent else NOT_DELIVERED


if __name__ == "__main__":
    signal.alarm(2 * SECONDS)  # Its parent may be killed while it waits.
    sys.exit(deliver(sys.argv[1]))
