"""A database's URL: how it is parsed, how it is shown, and which parts of it are secret."""

import re
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from fairgauge.base.errors import InputError

_DRIVER_OF_BARE_SCHEME = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
"""The drivers that fairgauge's extras install, which are not SQLAlchemy's defaults."""
_PASSWORD = re.compile(r"^([\w+]+://[^:/]*:)([^/?]*)(?=@)")
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)
_ODBC_PASSWORD = re.compile(r"(?:pwd|password)=\{?([^;}]+)", re.IGNORECASE)
_MALFORMED = (
    "the database's URL must look like postgresql://user:password@host/database or "
    "sqlite:///file.db; in a password, write @ as %40, / as %2F and ? as %3F"
)


def parse_url(text: str, folder: Path | None = None) -> URL:
    """A URL as SQLAlchemy needs it. A SQLite file's path is taken from `folder`, if relative."""
    escaped = _PASSWORD.sub(lambda found: found[1] + found[2].replace("@", "%40"), text.strip())
    try:
        url = make_url(escaped)
    except (ArgumentError, ValueError):
        raise InputError(_MALFORMED) from None
    url = url.set(drivername=_DRIVER_OF_BARE_SCHEME.get(url.drivername, url.drivername))
    if url.get_backend_name() == "sqlite":
        return _with_full_path(url, folder or Path())
    # Such an @ ends a password, some of which would otherwise be shown as the host.
    after_login = [url.host or "", url.database or "", *url.query]
    if not url.database:
        after_login += map(str, url.query.values())
    if url.password and "@" in "".join(after_login):
        raise InputError(_MALFORMED)
    return url


def _with_full_path(url: URL, folder: Path) -> URL:
    if url.host or url.database in (None, "", ":memory:"):
        raise InputError("a SQLite URL names a file: sqlite:///relative.db or sqlite:////full.db")
    path = Path(str(url.database).removeprefix("file:")).expanduser()
    return url.set(database=str((folder / path).absolute()))


def shown(url: URL) -> str:
    """Where a database is, without the login or the options."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    place = URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database)
    return place.render_as_string()


def secrets_of(url: URL) -> list[str]:
    """A URL's password, tokens and keys."""
    secrets = [str(url.password or "")]
    for key, values in url.normalized_query.items():
        if _SECRET_KEY.search(key):
            secrets += [*values, *_ODBC_PASSWORD.findall(";".join(values))]
    return [*filter(None, secrets)]


def without_secrets(text: str, url: URL) -> str:
    """A driver's words, without the URL's password, tokens or keys in any spelling."""
    spellings = {
        spelling
        for secret in secrets_of(url)
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret), unquote(secret))
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text
