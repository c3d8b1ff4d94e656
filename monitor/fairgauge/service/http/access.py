"""Who may read, write and act, and on which models."""

import base64
import hmac
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.model import Model
from fairgauge.config.service import Access, Config, Right, checked_token
from fairgauge.read.documents import read_text
from fairgauge.service.denials import Denials
from fairgauge.service.http.addressing import host_and_port
from fairgauge.service.http.answers import ForbiddenError, as_refusal, is_page

log = logging.getLogger(__name__)
_CALLER = "fairgauge.caller"
_PROBES = ("/livez", "/healthz", "/readyz")
_REREAD_SECONDS = 1


class BearerToken:
    """A configured token. One from a file is read again as it is used, so it can be rotated."""

    def __init__(self, secret: SecretStr | None, path: Path | None) -> None:
        self._path, self._read_at, self._failing = path, time.monotonic(), False
        self.value = secret.get_secret_value() if secret else self._read()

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


@dataclass(frozen=True)
class Caller:
    """Whoever made a request, with the rights and the models of their token."""

    name: str | None = None
    """The name that goes on the record. Only a named token has one."""
    may: frozenset[Right] = frozenset(get_args(Right))
    models: frozenset[str] | None = None
    """None for all, which includes those that are no longer configured."""

    def sees(self, model: str) -> bool:
        return self.models is None or model in self.models

    def model(self, config: Config, name: str | None) -> str:
        """The named model, or the caller's only one. Others' names are never given away."""
        if self.models is None:
            return config.model(name)[0]
        if name is None and len(self.models) == 1:
            return next(iter(self.models))
        if name is None:
            raise InputError(f"name a model; {suggest('', sorted(self.models))}")
        if name not in self.models:
            raise ForbiddenError(f"this token covers no model {quote(name)}")
        return name

    def models_in(self, config: Config) -> dict[str, Model]:
        """The configured models that the caller may see."""
        return {name: model for name, model in config.models.items() if self.sees(name)}

    def author(self, stated: str | None = None) -> str:
        """The name for the record: the token's, or else the one that the request states."""
        return self.name or stated or "HTTP"


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope[_CALLER]
    return caller


Keyring = list[tuple[BearerToken, Caller]]


def load_tokens(access: Access, folder: Path) -> Keyring:
    def token(secret: SecretStr | None, file: str | None) -> BearerToken:
        return BearerToken(secret, None if file is None else folder / file)

    keyring = []
    for named in access.tokens:
        models = None if "*" in named.models else frozenset(named.models)
        caller = Caller(named.name, frozenset(named.may), models)
        keyring.append((token(named.token, named.token_file), caller))
    if access.has_pair:
        reader, writer = Caller(may=frozenset({"read"})), Caller(may=frozenset({"write", "act"}))
        keyring.append((token(access.read_token, access.read_token_file), reader))
        keyring.append((token(access.write_token, access.write_token_file), writer))
    if len({bearer.value for bearer, _ in keyring}) < len(keyring):
        raise InputError(
            "access: two tokens are the same, so each has the other's rights; change one"
        )
    return keyring


def _offered(headers: Headers, takes_password: bool) -> bytes:
    """The token in a request, or nothing. A Basic password may stand for one."""
    scheme, _, text = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return text.strip().encode("latin-1")
    if scheme.lower() == "basic" and takes_password:
        try:
            return base64.b64decode(text).partition(b":")[2]
        except ValueError:
            pass
    return b""


def _right_needed(path: str, is_reading: bool) -> Right:
    if is_reading:
        return "read"
    return "act" if is_page(path) or path.startswith("/v1/alerts/") else "write"


def _foreign_form(path: str, headers: Headers) -> Response:
    origin = quote(headers.get("origin", "no address"))
    message = (
        f"a form must be sent from fairgauge's own page, and this one came from {origin}. "
        "If that is a proxy in front of fairgauge, set external_url in the configuration "
        "to the address of the status page there."
    )
    return as_refusal(path, message, 403)


class Gatekeeper:
    """Checks each request's token. It stands before every route, so none can be left open."""

    def __init__(self, app: ASGIApp, keyring: Keyring, config: Config, denials: Denials) -> None:
        self._app, self._keyring, self._config = app, keyring, config
        self._denials = denials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        """The answer to a request that may not go on. One that may gets its caller instead."""
        headers, path = Headers(scope=scope), scope["path"]
        is_reading, is_form = scope["method"] in ("GET", "HEAD"), is_page(path)
        if is_form and not is_reading and not self._is_from_own_page(headers):
            return _foreign_form(path, headers)
        # Any web page can make a browser post here, and repeat a password that it was given. Only
        # a browser's writes carry an Origin. Others, such as KServe's logger, may need Basic.
        is_trusted = is_reading or is_form or "origin" not in headers
        if not self._keyring or (is_reading and path in _PROBES):
            scope[_CALLER] = Caller()
            error = {"error": "a web page may write only with a token"}
            return None if is_trusted else JSONResponse(error, 403)
        needed, offered = _right_needed(path, is_reading), _offered(headers, is_trusted)
        matching = [caller for token, caller in self._keyring if token.matches(offered)]
        # Token files can come to hold the same text, and then it has the rights of none.
        if len(matching) == 1 and needed in matching[0].may:
            scope[_CALLER] = matching[0]
            return None
        asks_for_page = is_reading and is_page(path)
        # A browser always asks for a page once without the password.
        if offered or not asks_for_page:
            peer = scope["client"][0] if scope.get("client") else ""
            self._denials.add(needed, bool(offered), peer)
        error = {"error": f"this needs a token that may {needed}, as `Authorization: Bearer ...`"}
        # A browser asks for the password again only after a 401.
        if matching and not asks_for_page:
            return JSONResponse(error, 403)
        challenge = "Basic" if is_page(path) else "Bearer"
        return JSONResponse(error, 401, {"www-authenticate": f'{challenge} realm="fairgauge"'})

    def _is_from_own_page(self, headers: Headers) -> bool:
        """Whether a form was on our own page. No page can set the two headers that show it."""
        origin = headers.get("origin", "")
        address = host_and_port(origin)
        name, _ = address
        if headers.get("sec-fetch-site", "same-origin") != "same-origin" or not name:
            return False
        is_direct = origin.partition("://")[2] == headers.get("host")
        return is_direct or address == host_and_port(self._config.external_url or "")
