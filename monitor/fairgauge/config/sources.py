"""The `sources` of `fairgauge.yaml`: the tables and folders that the service polls."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Discriminator, Field, SecretStr, Tag, model_validator

from fairgauge.base.errors import InputError
from fairgauge.config.documents import Duration, KeyedError, Name, Names, OneOrMany, Section
from fairgauge.config.model import Fields

Interval = Annotated[Duration, Field(ge=0.05)]
TABLE_ORIGIN, FOLDER_ORIGIN = "table:", "folder:"
_LONGEST_DEFAULT_WAIT = 60
_POLLS_IN_A_PAUSE = 10


def _without_slash(name: str) -> str:
    if "/" in name:
        raise InputError("must not hold a /, which stands between it and a file's name")
    return name


def _date_pattern(pattern: str) -> str:
    if "%" not in pattern:
        raise InputError("must be a pattern such as %d/%m/%Y or %m/%d/%Y")
    return pattern


class PolledSource(Section):
    """What tables and folders have in common."""

    name: Annotated[Name, AfterValidator(_without_slash)]
    """The store keeps how far it has read under this name, without regard to case."""
    model: Names = ()
    """The model of rows that name none. With several, such a row goes to each."""
    fields: Fields = Fields()
    """Where this source differs from its models' `fields`."""
    every: Interval = 60
    """How often it is polled."""
    date_format: Annotated[str, AfterValidator(_date_pattern)] | None = None
    decimal: Literal[".", ","] | None = None
    """This and `date_format` are as the options of `ingest`."""

    @property
    def key(self) -> str:
        """Its name in the store."""
        return self.name.casefold()

    @property
    def origin(self) -> str:
        """What its events call their source. A folder's go on with a / and their file."""
        raise NotImplementedError

    @property
    def kind(self) -> str:
        """`table` or `folder`."""
        return self.origin.partition(":")[0]

    @property
    def location(self) -> str:
        """Its URL or path, which may hold a secret."""
        raise NotImplementedError

    @property
    def usual_lag(self) -> float:
        """How far behind it gets when all is well, in seconds."""
        return self.every


class SqlSource(PolledSource):
    """A table or a query in a database."""

    sql: SecretStr
    """A SQLAlchemy URL."""
    table: Name | None = None
    query: str | None = None
    cursor: Name
    """A column that rises whenever a row is written."""
    overlap: Duration = 300
    """Each poll reads again what was written this long before the last, to find late commits."""
    reconcile_every: Interval = 86_400
    """How often all rows are compared with those taken, to find what polling has missed."""

    @property
    def origin(self) -> str:
        return TABLE_ORIGIN + self.key

    @property
    def location(self) -> str:
        return self.sql.get_secret_value()

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise KeyedError("table", "give either this or query")
        return self


class FileWaits(NamedTuple):
    """The seconds for which each kind of file must stay as it is, before it is read."""

    whole: float
    """An object in a store or a Parquet file with its footer, which is no part of a job."""
    usual: float
    part: float
    """A part of a job that has not shown its end, and may only have paused."""


class FolderSource(PolledSource):
    """A folder of files, on this machine or in an object store."""

    folder: Annotated[str, Field(min_length=1, repr=False)]
    """A path, or a URL such as s3://bucket/decisions/."""
    options: Annotated[dict[str, Any], Field(repr=False)] = {}
    """The settings of the library that reads an object store, such as its endpoint and keys."""
    files: Names = ()
    """Patterns such as `*.parquet`. If there are any, only files that match one are read."""
    unchanged_for: Annotated[Duration, Field(ge=0)] | None = None
    """How long every file must stay as it is before it is read. By default it follows `every`."""
    marker: Name = "auto"
    """The file that shows a folder to be whole, or `none`. `auto` is `_SUCCESS` where usual."""
    subjects: bool = False
    """The rows are people, not decisions."""
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    real: Annotated[tuple[str | float, ...], OneOrMany()] = ()
    """This and the two before it are as the options of `ingest`."""

    @property
    def waits(self) -> FileWaits:
        if self.unchanged_for is not None:
            return FileWaits(self.unchanged_for, self.unchanged_for, self.unchanged_for)
        return FileWaits(
            whole=0,
            usual=min(self.every, _LONGEST_DEFAULT_WAIT),
            part=min(_POLLS_IN_A_PAUSE * self.every, _LONGEST_DEFAULT_WAIT),
        )

    @property
    def usual_lag(self) -> float:
        return self.every + self.waits.part

    @property
    def origin(self) -> str:
        return FOLDER_ORIGIN + self.key

    @property
    def location(self) -> str:
        return self.folder


def _kind(source: Any) -> str | None:
    if isinstance(source, dict):
        return next((f"[{key}]" for key in ("sql", "folder") if key in source), None)
    tags: dict[type, str] = {SqlSource: "[sql]", FolderSource: "[folder]"}
    return tags.get(type(source))


Source = Annotated[
    Annotated[SqlSource, Tag("[sql]")] | Annotated[FolderSource, Tag("[folder]")],
    Discriminator(
        _kind,
        custom_error_type="source_kind",
        custom_error_message="must be a mapping with the key sql or the key folder",
    ),
]
