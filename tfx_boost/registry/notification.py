"""Sends messages to the addresses of `notify`.

Each delivery is a process of its own. So one that hangs can be ended, and nothing that Apprise or
an HTTP library logs or raises, which may quote the address, reaches our output.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tfx_boost.config.notify import variables_of
from tfx_boost.config.pipeline import Config
from tfx_boost.config.project import Project
from tfx_boost.errors import printable
from tfx_boost.registry import delivery

# Chat services have no common escape, so what makes a tag, a mention or a link gets a look-alike.
_LOOK_ALIKES = str.maketrans(
    {
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "[": "\N{FULLWIDTH LEFT SQUARE BRACKET}",
        "]": "\N{FULLWIDTH RIGHT SQUARE BRACKET}",
        "*": "\N{ASTERISK OPERATOR}",
    }
)
_FAULTS = {
    delivery.INVALID: "it holds no address that Apprise knows",
    delivery.NOT_DELIVERED: "the service refused the message or could not be reached",
}


def notify(config: Config | Project, subject: str, body: str) -> list[str]:
    """Returns a note for each failed delivery. It never raises, and takes 30 seconds at most.

    Markup and mentions are made harmless. Keeping cell values out is up to the caller.
    """
    message = [as_plain_text(" ".join(subject.split())), as_plain_text(body)]
    return [f"No message was sent to {fault}." for fault in _deliver_all(config, message)]


def check_addresses(config: Config | Project) -> list[str]:
    """A note for each address that cannot work. It sends nothing."""
    return [f"No message can be sent to {fault}." for fault in _deliver_all(config, None)]


def as_plain_text(text: str) -> str:
    return printable(text).translate(_LOOK_ALIKES)


def _deliver_all(config: Config | Project, message: list[str] | None) -> list[str]:
    variables = variables_of(config.notify)
    try:
        with ThreadPoolExecutor(len(variables) or 1) as pool:
            faults = list(pool.map(lambda variable: _deliver(variable, message), variables))
    except RuntimeError as error:  # No thread can be started.
        faults = [str(error)] * len(variables)
    return [f"${{{name}}}: {it}" for name, it in zip(variables, faults, strict=True) if it]


def _deliver(variable: str, message: list[str] | None) -> str | None:
    if not os.environ.get(variable, "").strip():
        return "the environment variable is not set"
    try:
        code = subprocess.run(
            [sys.executable, "-m", delivery.__name__, variable],
            input=json.dumps(message).encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            timeout=delivery.SECONDS,
            check=False,
        ).returncode
    except subprocess.TimeoutExpired:
        return f"there was no answer within {delivery.SECONDS} seconds"
    except OSError as error:
        return f"Apprise could not be started ({error.strerror})"
    return _FAULTS.get(code, f"Apprise ended with code {code}") if code else None
