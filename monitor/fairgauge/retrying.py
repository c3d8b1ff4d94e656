"""Repeats a request to a fairgauge service until it is answered, for `send` and the Spark job.

`client.py` has a loop of its own, because it is shipped alone and must wake when it is closed.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import httpx

from fairgauge.base.errors import InputError
from fairgauge.client import RETRIED, pause, tls_fault


class FailedAttempt(NamedTuple):
    """An attempt that found the service busy or away."""

    number: int
    """1 for the first attempt."""
    fault: str
    """What went wrong, as the start of a sentence."""
    wait: float
    """The seconds until the next attempt."""


def until_answered(
    request: Callable[[], httpx.Response], before_waiting: Callable[[FailedAttempt], None]
) -> httpx.Response:
    """Make a request, which must be safe to repeat, until the service accepts or refuses it.

    `before_waiting` is told of each failure, and gives up by raising. A fault of TLS that waiting
    cannot mend raises InputError at once.
    """
    failures = 0
    while True:
        try:
            response = request()
            if response.status_code not in RETRIED:
                return response
            fault = f"the service is busy (HTTP {response.status_code})"
        except (httpx.HTTPError, UnicodeError) as error:
            if lasting_fault := tls_fault(error):
                raise InputError(lasting_fault) from None
            response, fault = None, f"the service cannot be reached ({type(error).__name__})"
        wait = pause(failures, response)
        failures += 1
        before_waiting(FailedAttempt(failures, fault, wait))
        time.sleep(wait)
