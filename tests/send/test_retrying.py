"""The one loop that repeats a request to the service."""

import httpx
import pytest

from fairgauge.base.errors import InputError
from fairgauge.retrying import until_answered


def answering(*answers):
    remaining = iter(answers)

    def request():
        if isinstance(answer := next(remaining), Exception):
            raise answer
        return httpx.Response(answer, headers={"retry-after": "0"})

    return request


def test_a_busy_or_absent_service_is_asked_again_and_a_refusal_is_an_answer():
    failures = []
    response = until_answered(answering(httpx.ConnectError("away"), 503, 400), failures.append)
    assert response.status_code == 400
    assert [(failure.number, failure.fault) for failure in failures] == [
        (1, "the service cannot be reached (ConnectError)"),
        (2, "the service is busy (HTTP 503)"),
    ]


def test_the_caller_gives_up_by_raising():
    def give_up(failure):
        raise InputError(failure.fault)

    with pytest.raises(InputError, match="HTTP 429"):
        until_answered(answering(429, 200), give_up)
