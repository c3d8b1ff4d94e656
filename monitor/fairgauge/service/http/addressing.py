"""The names and paths under which the service answers, by itself or behind a proxy."""

import logging
import math
import time
from collections.abc import Iterable
from urllib.parse import quote as quote_path
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from fairgauge.base.errors import quote
from fairgauge.config.service import Config, is_loopback
from fairgauge.service.http.answers import as_refusal

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOGS = 60
_MISDIRECTED = 421


def host_and_port(url: str) -> tuple[str, int | None]:
    """A URL's host, spelt one way, and its port unless that is the scheme's usual one.

    An unreadable URL gives ("", None).
    """
    try:
        parts = urlsplit(url)
        name, port = (parts.hostname or "").removesuffix(".").encode("idna").decode(), parts.port
    except ValueError:
        return "", None
    return name, None if (parts.scheme, port) in (("http", 80), ("https", 443)) else port


class Addressing:
    """The first middleware. It checks the host, and undoes what a proxy did to the path."""

    def __init__(self, app: ASGIApp, config: Config, routes: Iterable[BaseRoute]) -> None:
        self._app, self._logged_at = app, -math.inf
        # Such a service trusts whoever reaches it. But a web page can point a name of its own at
        # loopback, and then have its visitor's browser read from here.
        self._checks_host = not (config.access.has_tokens or config.access.allow_unauthenticated)
        self._external_name = host_and_port(config.external_url or "")[0]
        prefix = unquote(urlsplit(config.external_url or "").path).rstrip("/")
        # A prefix such as /alerts cannot be told from a route, so the proxy must take that off.
        paths = (route.path for route in routes if isinstance(route, Route))
        is_ambiguous = any(f"{path}/".startswith(f"{prefix}/") for path in paths)
        self._prefix = "" if is_ambiguous else prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if self._prefix and path.startswith(f"{self._prefix}/"):  # Not every proxy takes it off.
            path = path.removeprefix(self._prefix)
        # The server knows from its own copy of the scope that an answer to HEAD has no body.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        scope = {**scope, "path": path, "method": method}
        await (self._refusal(scope) or self._redirect(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        # Some health checks send no Host, and every browser does.
        if not self._checks_host or (host := Headers(scope=scope).get("host")) is None:
            return None
        name, _ = host_and_port(f"//{host}")
        is_local = is_loopback(name) or name.endswith(".localhost")
        if name and (is_local or name == self._external_name):
            return None
        message = (
            f"without tokens, this service answers only to localhost, and not to {quote(host)}; if "
            "that is its address, set external_url to it, or else set tokens under access"
        )
        if (now := time.monotonic()) >= self._logged_at + _SECONDS_BETWEEN_LOGS:
            self._logged_at = now
            log.warning("refused a request for another host", extra={"error": message})
        return as_refusal(scope["path"], message, _MISDIRECTED)

    def _redirect(self, scope: Scope) -> Response | None:
        """A redirect that puts a last slash right. It is relative, to keep what a proxy adds."""
        path, query = scope["path"], scope["query_string"].decode("latin-1")
        if self._prefix and path == self._prefix:
            target = f"./{quote_path(path.rpartition('/')[2])}/"
        elif path.endswith("/") and (trimmed := path.rstrip("/")):
            target = "../" * (len(path) - len(trimmed)) + quote_path(trimmed.rpartition("/")[2])
        else:
            return None
        return Response(None, 307, {"location": f"{target}?{query}" if query else target})
