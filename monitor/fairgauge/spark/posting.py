"""The job's requests to a running service."""

import hashlib
import os
from collections.abc import Mapping

import httpx
import msgspec

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.client import BATCH_BYTES, Endpoint, open_http
from fairgauge.counts.pushed import PushAnswer
from fairgauge.retrying import FailedAttempt, until_answered

_ATTEMPTS = 12
_UPLOAD_ATTEMPTS = 3
_SECONDS = 120
_WAITS_FOR_PIECES = 202
_HELD_BACK = 409


class ServiceClient:
    """A client of the service. Each request is repeated until answered, so that must be safe."""

    def __init__(self, url: str, token: str | None = None) -> None:
        """The token is by default `FAIRGAUGE_TOKEN`."""
        self._endpoint = Endpoint(url, token or os.environ.get("FAIRGAUGE_TOKEN"))
        self._http = open_http()

    def close(self) -> None:
        self._http.close()

    def post(self, path: str, body: bytes) -> bytes:
        """The body of the answer. A refusal raises."""
        return self._post(path, body, {}).content

    def post_counts(self, model: str, body: bytes) -> PushAnswer:
        if len(body) > MAX_BODY_BYTES:
            raise InputError(
                f"one bucket's counts take {len(body):,} bytes, and the service takes "
                f"{MAX_BODY_BYTES:,}; count by fewer attributes, or leave out --url to write "
                "to the store"
            )
        if len(body) > BATCH_BYTES:
            response = self._post_in_pieces(model, body)
        else:
            response = self._post("/v1/counts", body, {})
        try:
            return msgspec.json.decode(response.content, type=PushAnswer)
        except (msgspec.DecodeError, UnicodeError):
            status = response.status_code
            raise InputError(f"the answer (HTTP {status}) is not a receipt; check --url") from None

    def _post_in_pieces(self, model: str, body: bytes) -> httpx.Response:
        """A bucket is taken whole or not at all, so the service puts its pieces together."""
        pieces = [body[start : start + BATCH_BYTES] for start in range(0, len(body), BATCH_BYTES)]
        digest = hashlib.sha256(body).hexdigest()
        query: dict[str, str | int] = {"model": model, "sha256": digest, "pieces": len(pieces)}
        # The service still waits if an answer or a commit was lost. Then all are sent again.
        for _ in range(_UPLOAD_ATTEMPTS):
            for number, piece in enumerate(pieces, 1):
                response = self._post("/v1/counts/pieces", piece, query | {"piece": number})
                if response.status_code != _WAITS_FOR_PIECES:
                    return response
        raise InputError(
            "the service loses the pieces of a bucket; it is safe to run the job again"
        )

    def _post(self, path: str, body: bytes, query: Mapping[str, str | int]) -> httpx.Response:
        response = until_answered(
            lambda: self._endpoint.request(self._http, path, body, query, _SECONDS),
            _give_up_after_last_attempt,
        )
        return _unless_refused(response, len(body))


def _give_up_after_last_attempt(attempt: FailedAttempt) -> None:
    if attempt.number == _ATTEMPTS:
        raise InputError(f"{attempt.fault}; it is safe to run the job again")


def _unless_refused(response: httpx.Response, size: int) -> httpx.Response:
    status = response.status_code
    if response.is_success or status == _HELD_BACK:
        return response
    if status == 413:
        raise InputError(
            f"a proxy before the service refuses a request of {size:,} bytes (HTTP 413); let it "
            "take 1 MiB, in nginx with client_max_body_size 1m"
        )
    try:
        reason = str(response.json()["error"])[:1000]
    except (ValueError, KeyError, TypeError):
        reason = "the answer is not fairgauge's; check --url"
    if status in (401, 403):
        reason += "; the job's token is in FAIRGAUGE_TOKEN"
    raise InputError(f"the service refuses the request (HTTP {status}): {reason}")
