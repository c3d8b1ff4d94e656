"""Tokens for SASL/OAUTHBEARER, from a token endpoint or a file. No error here quotes a secret."""

import re
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus

import httpx
import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from fairgauge.base.errors import InputError
from fairgauge.kafka.consumer import REQUEST_SECONDS

_PREFIX = "sasl_oauth_"
_NAMES = "token_url", "client_id", "client_secret", "scope", "token_file", "extensions"
OPTIONS = tuple(_PREFIX + name for name in _NAMES)
_UNSTATED_LIFETIME = 60


class AccessToken(NamedTuple):
    """An OAuth token, and when it expires in seconds since the epoch."""

    text: str
    expires_at: float


class _Grant(msgspec.Struct):
    """The answer of a token endpoint."""

    access_token: str
    expires_in: float = _UNSTATED_LIFETIME


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """The provider of tokens that a client's connections share, on any of its threads."""

    def __init__(self, options: Mapping[str, str]) -> None:
        oauth = {name: options[_PREFIX + name] for name in _NAMES if _PREFIX + name in options}
        self._options = oauth
        if ("token_url" in oauth) == ("token_file" in oauth):
            raise InputError(
                f"kafka.options: OAUTHBEARER needs either {_PREFIX}token_url or {_PREFIX}token_file"
            )
        if "token_url" in oauth:
            if not re.fullmatch(r"https?://[!-~]+", oauth["token_url"]):
                raise _wrong("token_url", "must be a URL that starts with http:// or https://")
            for name in ("client_id", "client_secret"):
                if name not in oauth:
                    raise _wrong(name, f"is missing; {_PREFIX}token_url needs it")
        pairs = [pair.strip() for pair in oauth.get("extensions", "").split(",") if pair.strip()]
        if not all(re.fullmatch(r"[A-Za-z]+=[ -~]+", pair) for pair in pairs):
            raise _wrong("extensions", "must be like logicalCluster=lkc-1,identityPoolId=pool-2")
        self._extensions = dict(pair.split("=", 1) for pair in pairs)
        self._lock, self._token, self._renew_at = threading.Lock(), AccessToken("", 0), 0.0

    def token(self) -> str:
        return self.current().text

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def current(self) -> AccessToken:
        """A token with at least half of its life left. Raises ConnectionError if there is none."""
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                from_file = "token_file" in self._options
                grant = self._read() if from_file else self._request()
                if not re.fullmatch(r"[!-~]+", grant.access_token):
                    raise ConnectionError("the OAuth token is empty or is not one word")
                self._token = AccessToken(grant.access_token, now + grant.expires_in)
                # Whoever writes the file may replace the token at any time.
                self._renew_at = now + (0 if from_file else grant.expires_in / 2)
            return self._token

    def _read(self) -> _Grant:
        try:
            return _Grant(Path(self._options["token_file"]).read_text(errors="replace").strip())
        except OSError as error:
            raise ConnectionError(f"{_PREFIX}token_file cannot be read: {error.strerror}") from None

    def _request(self) -> _Grant:
        """The client credentials grant of RFC 6749."""
        oauth = self._options
        form = {"grant_type": "client_credentials"}
        if "scope" in oauth:
            form["scope"] = oauth["scope"]
        login = quote_plus(oauth["client_id"]), quote_plus(oauth["client_secret"])
        try:
            response = httpx.post(
                oauth["token_url"], data=form, auth=login, timeout=REQUEST_SECONDS
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            fault = f"the OAuth token endpoint cannot be reached ({type(error).__name__})"
            raise ConnectionError(fault) from None
        try:
            # Some endpoints give `expires_in` as text.
            return msgspec.json.decode(response.content, type=_Grant, strict=False)
        except msgspec.DecodeError:
            fault = f"the OAuth token endpoint gave no token (HTTP {response.status_code})"
            raise ConnectionError(fault) from None


def _wrong(name: str, fault: str) -> InputError:
    return InputError(f"kafka.options.{_PREFIX}{name}: {fault}")
