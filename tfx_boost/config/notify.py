"""The `notify` setting. Its addresses are secrets, so it only names the variables with them."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from tfx_boost.config.database import VARIABLE


def _check_variables(given: Any) -> list[str]:
    entries = given if isinstance(given, list | tuple) else [] if given is None else [given]
    # No message may quote an entry, which is wrong and so may be the address itself.
    if not all(isinstance(entry, str) and VARIABLE.fullmatch(entry) for entry in entries):
        raise ValueError(
            "an address is a secret, and would be stored with every model. Put each whole address "
            'in an environment variable, and name that, in quotes: ["${SLACK_URL}"]'
        )
    return list(dict.fromkeys(entries))


Addresses = Annotated[list[str], BeforeValidator(_check_variables)]


def variables_of(addresses: list[str]) -> list[str]:
    return [VARIABLE.sub(r"\1", address) for address in addresses]
