"""Who may read and who may write."""

import base64
import hmac
import logging
import time
from pathlib import Path

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fairgauge.base.errors import InputError
from fairgauge.config.service import Access, checked_token
from fairgauge.read.documents import read_text

log = logging.getLogger(__name__)
_PROBES = ("/healthz", "/readyz")
_REREAD_SECONDS = 1


class BearerToken:
    """A token from a file is read again as it is used, so that it can be rotated."""

    def __init__(self, given: SecretStr | None, path: Path | None) -> None:
        self._path, self._read_at, self._failing = path, time.monotonic(), False
        self.value = given.get_secret_value() if given else self._read()

    def _read(self) -> str:
        assert self._path is not None
        text = read_text(self._path)
        try:
            return checked_token(SecretStr(text)).get_secret_value()
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None

    def matches(self, offered: bytes) -> bool:
        if self._path and time.monotonic() - self._read_at > _REREAD_SECONDS:
            self._read_at = time.monotonic()
            try:
                self.value, self._failing = self._read(), False
            except InputError as error:
                if not self._failing:
                    log.error("keeping the last good token", extra={"error": str(error)})
                self._failing = True
        return hmac.compare_digest(offered, self.value.encode())


def load_tokens(access: Access, folder: Path) -> tuple[BearerToken, BearerToken] | None:
    """The tokens for reading and for writing."""
    if not access.has_tokens:
        return None
    read, write = (
        BearerToken(given, None if file is None else folder / file)
        for given, file in (
            (access.read_token, access.read_token_file),
            (access.write_token, access.write_token_file),
        )
    )
    if read.value == write.value:
        raise InputError("access: the two tokens are the same, so readers could write; change one")
    return read, write


def _offered(headers: Headers, reading: bool) -> bytes:
    scheme, _, text = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return text.strip().encode("latin-1")
    # For browsers, and for senders such as KServe's logger that can only be given a URL.
    # A browser repeats a password for any site that asks, so it may not write with one. Only a
    # browser's writes carry an Origin.
    if scheme.lower() == "basic" and (reading or "origin" not in headers):
        try:
            return base64.b64decode(text).partition(b":")[2]
        except ValueError:
            pass
    return b""


class Gatekeeper:
    """Stands before every route, so that a new one cannot be left open."""

    def __init__(self, app: ASGIApp, tokens: tuple[BearerToken, BearerToken] | None) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers, reading = Headers(scope=scope), scope["method"] in ("GET", "HEAD")
        if self._tokens is None:
            # Any web page can make a browser post to loopback. Only browsers send this header.
            if not reading and "origin" in headers:
                return JSONResponse({"error": "a web page may write only with a token"}, 403)
            return None
        needed, other = self._tokens if reading else self._tokens[::-1]
        offered, kind = _offered(headers, reading), "read" if reading else "write"
        if (reading and scope["path"] in _PROBES) or needed.matches(offered):
            return None
        error = {"error": f"this needs the {kind} token, as `Authorization: Bearer ...`"}
        # A browser asks for the password again only after a 401.
        if other.matches(offered) and scope["path"] != "/":
            return JSONResponse(error, 403)
        challenge = "Basic" if scope["path"] == "/" else "Bearer"
        return JSONResponse(error, 401, {"www-authenticate": f'{challenge} realm="fairgauge"'})
