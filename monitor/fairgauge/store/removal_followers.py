"""What a job that counts elsewhere needs of the record of removals, and what it adds to it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from fairgauge.counts.removals import Removals
from fairgauge.store.backends.database import Database
from fairgauge.store.definitions import model_id
from fairgauge.store.erased_text import erase_text
from fairgauge.store.removal_file import ErasedKeys, RemovalEntry, RemovalFile
from fairgauge.store.removals import (
    erased_keys,
    remember_keys,
    removals_version,
    retracted_periods,
    stored_secrets,
)
from fairgauge.store.scrubbing import scrub


class SourceBehind(NamedTuple):
    """A source of finished counts that may still hold what was erased or retracted."""

    model: str
    source: str
    follows: bool
    """It has applied the record before, as Spark's job does at each run."""


class RemovalFollowers:
    """The part of the store that hands the record of removals to jobs such as Spark's."""

    def __init__(self, database: Database, file: RemovalFile) -> None:
        self._database, self._file = database, file

    def of_model(self, model: str) -> Removals:
        """The whole record of one model."""
        with self._database.read() as connection:
            return Removals(
                removals_version(connection, model),
                stored_secrets(connection),
                erased_keys(connection, model, "subject"),
                erased_keys(connection, model, "id"),
                [*retracted_periods(connection, model).values()],
            )

    def add_erased_ids(self, model: str, ids: Mapping[int, int]) -> None:
        """Remember the keys of ids that a job has found to be an erased subject's."""
        with self._database.write("rows") as connection:
            remember_keys(connection, model, "id", ids)
            self._file.append(connection, RemovalEntry(erased=[ErasedKeys(model, "id", dict(ids))]))

    def mark_applied(self, model: str, source: str, version: int) -> None:
        """Note that a source of finished counts has applied a version, and has sent its counts.

        Text that only its erased people had is no longer counted, and can go.
        """
        key = model, source.casefold()
        with self._database.write("rows") as connection:
            query = "SELECT version FROM removals_applied WHERE model = ? AND source = ?"
            (before,) = connection.execute(query, key).fetchone() or (0,)
            connection.execute(
                "INSERT INTO removals_applied VALUES (?, ?, ?) "
                "ON CONFLICT (model, source) DO UPDATE SET version = excluded.version",
                (*key, version),
            )
            stored_id = model_id(connection, model)
            has_erased = False
            if version != before and stored_id:
                has_erased = erase_text(connection, stored_id, {})
        if has_erased:
            scrub(self._database)

    def sources_behind(self, models: Collection[str] | None = None) -> list[SourceBehind]:
        """The sources of some models, or of all, that have not applied the latest removal."""
        with self._database.read() as connection:
            query = "SELECT model, source, version FROM removals_applied"
            applied = {(model, source): n for model, source, n in connection.execute(query)}
            query = "SELECT name, source FROM sources JOIN models ON models.id = sources.model"
            behind = []
            for model, source in sorted(connection.execute(query).fetchall()):
                version = applied.get((model, source.casefold()))
                is_chosen = models is None or model in models
                if is_chosen and (version or 0) < removals_version(connection, model):
                    behind.append(SourceBehind(model, source, follows=version is not None))
            return behind
