"""The `sources` of `fairgauge.yaml`: the tables and folders that the service polls."""

from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, SecretStr, Tag, model_validator

from fairgauge.config.documents import Duration, KeyedError, Name, Names, Section
from fairgauge.config.model import Fields

Interval = Annotated[Duration, Field(ge=0.05)]


class PolledSource(Section):
    """What tables and folders have in common."""

    name: Name
    """The store keeps how far it has read under this name, without regard to case."""
    model: Names = ()
    """The model of rows that name none. With several, such a row goes to each."""
    fields: Fields = Fields()
    """Where this source differs from its models' `fields`."""
    every: Interval = 60
    """How often it is polled."""

    @property
    def key(self) -> str:
        """Its name in the store."""
        return self.name.casefold()


class SqlSource(PolledSource):
    """A table or a query in a database."""

    sql: SecretStr
    """A SQLAlchemy URL."""
    table: Name | None = None
    query: str | None = None
    cursor: Name
    """A column that rises whenever a row is written."""
    reconcile_every: Interval = 86_400
    """How often all rows are counted, to find those that polling has missed."""

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise KeyedError("table", "give either this or query")
        return self


class FolderSource(PolledSource):
    """A folder of files, on this machine or in an object store."""

    folder: Annotated[str, Field(min_length=1, repr=False)]
    """A path, or a URL such as s3://bucket/decisions/."""


def _kind(source: Any) -> str | None:
    if isinstance(source, dict):
        return next((f"[{key}]" for key in ("sql", "folder") if key in source), None)
    return {SqlSource: "[sql]", FolderSource: "[folder]"}.get(type(source))


Source = Annotated[
    Annotated[SqlSource, Tag("[sql]")] | Annotated[FolderSource, Tag("[folder]")],
    Discriminator(
        _kind,
        custom_error_type="source_kind",
        custom_error_message="must be a mapping with the key sql or the key folder",
    ),
]
