"""Lists and fetches the objects under a URL in S3, Google Cloud Storage or Azure, by fsspec."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from fairgauge.base.errors import InputError, NotFoundError
from fairgauge.read.tables.managed import MANAGED_LOGS, ManagedTableError, managed_table_among
from fairgauge.read.tables.part_names import is_in_stream_log, is_passed_over

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_CONNECT_SECONDS, _READ_SECONDS = 10, 60
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|FSSPEC)_.*(KEY|SECRET|TOKEN|CONNECTION_STRING)")
_LISTED_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_SHORTEST_SECRET = 4
_LONGEST_REASON = 300


class _Kind(NamedTuple):
    """One kind of object store."""

    protocol: str
    package: str
    extra: str
    defaults: Mapping[str, Any]
    """The library's options, where the user gives none of that name."""


_S3_LIMITS = {
    "connect_timeout": _CONNECT_SECONDS,
    "read_timeout": _READ_SECONDS,
    "retries": {"total_max_attempts": 1},  # s3fs has its own, and the two would multiply.
}
_S3 = _Kind("s3", "s3fs", "s3", {"config_kwargs": _S3_LIMITS})
_GCS = _Kind("gcs", "gcsfs", "gcs", {"requests_timeout": _READ_SECONDS})
_AZURE = _Kind(
    "abfs",
    "adlfs",
    "azure",
    {"anon": False, "connection_timeout": _CONNECT_SECONDS, "read_timeout": _READ_SECONDS},
)
_KINDS = {
    **dict.fromkeys(["s3", "s3a"], _S3),
    **dict.fromkeys(["gs", "gcs"], _GCS),
    **dict.fromkeys(["az", "abfs", "abfss"], _AZURE),
}


class ListedFile(NamedTuple):
    """A file or an object, as a listing shows it."""

    name: str
    """Its path below the folder, with `/` between the parts."""
    size: int
    version: str
    """Text that changes when its content does. For an object it is the ETag."""
    modified: float
    """By the writer's or the store's clock, which may be wrong."""
    placed: float
    """When it was last written or moved here. Unlike `modified`, a copy does not inherit it."""


def is_url(text: str) -> bool:
    """Whether some text is meant as a URL, of whatever kind, and not as a path."""
    return _SCHEME.match(text) is not None


class ObjectFolder:
    """The objects under a URL. Making one checks the URL, and asks no server.

    Every error is an InputError that names the URL and holds no secret.
    """

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        """`options` go to the library that serves the URL's scheme."""
        scheme, _, rest = url.partition("://")
        if scheme.lower() not in _KINDS:
            raise InputError(
                f"{scheme}:// is not read. Give a path, or a URL that starts with s3://, gs:// or "
                "az://"
            )
        if "?" in rest or re.match(r"[^/]*:.*@", rest):
            raise InputError(
                f"a URL that starts with {scheme}:// takes no password and no query. Give the "
                "credentials in the environment, or in a source's `options`"
            )
        if not rest.partition("/")[0]:
            raise InputError(f"{url}: names no bucket")
        if "*" in rest:
            raise InputError(f"{url}: patterns are not read; name one object, or their folder")
        self.url = f"{scheme.lower()}://{rest.rstrip('/')}"
        self._kind, self._options = _KINDS[scheme.lower()], options or {}
        self._library_url = f"{self._kind.protocol}://{rest.rstrip('/')}"

    def require_library(self) -> None:
        """Refuse a URL whose library is not installed."""
        if find_spec(self._kind.package) is None:
            raise InputError(
                f"{self.url}: reading it needs the package {self._kind.package}: "
                f"pip install 'fairgauge[{self._kind.extra}]'"
            )

    @cached_property
    def _client(self) -> tuple[Any, str]:
        """The library's file system, and the folder's path in it."""
        from fsspec.core import url_to_fs

        self.require_library()
        options = {**self._kind.defaults, **self._options}
        for name, default in self._kind.defaults.items():
            if isinstance(default, dict) and isinstance(options[name], dict):
                options[name] = default | options[name]
        # A listing that is remembered would hide new files, and a shared client old credentials.
        options |= {"use_listings_cache": False, "skip_instance_cache": True}
        file_system, path = url_to_fs(self._library_url, **options)
        if self._kind is _S3:
            file_system.session = _s3_session(file_system.kwargs)
        return file_system, path.rstrip("/")

    def files(self) -> list[ListedFile]:
        """Every object below the URL. If the URL is an object's own, that one has the name ""."""
        with self._errors_in_words():
            file_system, root = self._client
            found = file_system.find(root, detail=True)
            if not found:  # A missing bucket is an error, which not every library raises above.
                file_system.info(root.partition("/")[0])
        return [
            _listed(path[len(root) + 1 :], details)
            for path, details in found.items()
            if details["type"] == "file" and not path.endswith("/")
        ]

    def look_at(self, name: str) -> ListedFile:
        """One object as it is now. Raises NotFoundError if there is none."""
        with self._errors_in_words(name):
            details = self._client[0].info(self._path_of(name))
            if details["type"] != "file":
                raise FileNotFoundError(name)
        return _listed(name, details)

    def fetch(self, name: str, target: Path) -> None:
        """Copy an object to a local file. Raises NotFoundError if there is none."""
        with self._errors_in_words(name):
            target.parent.mkdir(parents=True, exist_ok=True)
            # In one request: ranges that are fetched side by side are all held in memory.
            in_one = {"max_concurrency": 1} if self._kind is _S3 else {}
            self._client[0].get_file(self._path_of(name), str(target), **in_one)

    def refuse_inside_managed_table(self) -> None:
        """Refuse a partition of a Delta or Hudi table, as far as the folders above may be seen."""
        with self._errors_in_words():
            file_system, path = self._client
            url = self.url
            while "=" in path.rpartition("/")[2]:
                path, url = path.rpartition("/")[0], url.rpartition("/")[0]
                with suppress(PermissionError):
                    if any(file_system.exists(f"{path}/{log}") for log in MANAGED_LOGS):
                        raise ManagedTableError(url)

    def url_of(self, name: str) -> str:
        return f"{self.url}/{name}" if name else self.url

    def _path_of(self, name: str) -> str:
        root = self._client[1]
        return f"{root}/{name}" if name else root

    @contextmanager
    def _errors_in_words(self, name: str = "") -> Iterator[None]:
        """Turn the libraries' errors, which share no class, into ours."""
        url = self.url_of(name)
        try:
            yield
        except InputError:
            raise
        except FileNotFoundError:
            raise NotFoundError(
                f"{url}: there is no such {'object' if name else 'bucket'}"
            ) from None
        except PermissionError as error:
            raise InputError(
                f"{url}: access was refused; check the credentials, and that they may list and "
                f"read it ({self._reason(error)})"
            ) from None
        except Exception as error:
            raise InputError(f"{url}: cannot be read: {self._reason(error)}") from None

    def _reason(self, error: Exception) -> str:
        """A library's own words, without anything that was given as an option or as a key."""
        reason = str(error) or type(error).__name__
        in_environment = [text for name, text in os.environ.items() if _SECRET_VARIABLE.match(name)]
        secrets = {text.strip() for text in [*_texts_in(self._options), *in_environment]}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                reason = reason.replace(secret, "***")
        reason = re.sub(r"(?<=://)[^/\s]*@|\?[^\s\"']+", "", reason)
        return " ".join(reason.split())[:_LONGEST_REASON]


def _s3_session(options: Mapping[str, Any]) -> Any:
    """The session that s3fs would make, with a quick parser for the many dates in a listing."""
    from aiobotocore.session import AioSession
    from botocore.utils import parse_timestamp

    def parse(text: Any) -> Any:
        if isinstance(text, str) and _LISTED_TIME.fullmatch(text):
            return datetime.fromisoformat(text)
        return parse_timestamp(text)

    session = AioSession(**options)
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=parse)
    return session


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [*value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, str):
        yield value


def _listed(name: str, details: Mapping[str, Any]) -> ListedFile:
    """An entry of a listing, whose keys each library spells in its own way."""
    dates = (details.get(key) for key in ("LastModified", "mtime", "last_modified"))
    modified = next((date.timestamp() for date in dates if isinstance(date, datetime)), 0.0)
    tag = details.get("ETag") or details.get("generation") or details.get("etag") or modified
    return ListedFile(name, int(details["size"]), str(tag).strip('"'), modified, modified)


def path_below(folder: Path, name: str) -> Path:
    """Where a copy of an object goes. Whatever the object is called, that is inside the folder."""
    return folder.joinpath(*(part for part in name.split("/") if part not in ("", ".", "..")))


@contextmanager
def local_copy(url: str, options: Mapping[str, Any] | None = None) -> Iterator[Path]:
    """A temporary copy of an object, or of the parts below a prefix, under the same last name."""
    folder = ObjectFolder(url, options)
    try:
        files = [folder.look_at("")]
    except NotFoundError:
        files = folder.files()
        folder.refuse_inside_managed_table()
    if (table := managed_table_among(file.name for file in files)) is not None:
        raise ManagedTableError(folder.url_of(table))
    files = [file for file in files if is_in_stream_log(file.name) or not is_passed_over(file.name)]
    if not files:
        raise NotFoundError(f"{folder.url}: there is no such object, and no file below it")
    with tempfile.TemporaryDirectory(prefix="fairgauge-") as scratch:
        copy = path_below(Path(scratch), folder.url.rpartition("/")[2])
        for file in files:
            folder.fetch(file.name, path_below(copy, file.name))
            if folder.look_at(file.name).version != file.version:
                raise InputError(
                    f"{folder.url_of(file.name)}: changed while it was read; try again"
                )
        yield copy
