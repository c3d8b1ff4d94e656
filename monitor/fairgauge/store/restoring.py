"""Applies to a restored store the erasures and retractions that were made after its backup."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_time, parse_duration
from fairgauge.counts.events import Repair
from fairgauge.counts.removals import keyed_digests, name_digests
from fairgauge.store.backends.database import Connection, Database, digest
from fairgauge.store.decisions.erasure import model_erasures
from fairgauge.store.decisions.personal_traces import blank_nameless_rejections
from fairgauge.store.decisions.retracted_ids import RetractedId, erase_retracted, remember_ids
from fairgauge.store.decisions.retraction import Retraction
from fairgauge.store.definitions import Definitions, recorded_model_id
from fairgauge.store.removal_file import RemovalEntry, RemovalFile, export_record, read_record
from fairgauge.store.removals import (
    EVERY_MODEL,
    KeyKind,
    Removal,
    add_removal,
    add_secret,
    all_removals,
    erased_keys,
    remember_keys,
    stored_secrets,
)
from fairgauge.store.scrubbing import scrub

log = logging.getLogger(__name__)
_ROWS_AT_ONCE = 50_000
_KINDS: tuple[KeyKind, KeyKind] = "subject", "id"
_NewKeys = Mapping[tuple[str, KeyKind], Mapping[int, int]]
"""By model and kind: when each key was erased."""


class Applied(NamedTuple):
    """What a record held that was new to the store."""

    erasures: int
    retractions: int
    decisions: int
    """The decisions that applying it took out."""


def mark_as_backup(backup: Database, original: Database, location: Path | str, now: float) -> None:
    """Mark a copy of the store, so that wherever it is opened it looks for later removals."""
    file = RemovalFile(location)
    if file.path and not file.path.exists():
        # Even an empty record shows that nothing was erased, where a missing one shows nothing.
        with original.write("rows") as connection:
            file.rewrite(connection)
    path = str(file.path.absolute()) if file.path else None
    backup.change("INSERT INTO backups VALUES (?, ?, 0)", (now, path))


class Restoring:
    """The part of the store that exports the record of removals, and applies one."""

    def __init__(self, database: Database, file: RemovalFile, retraction: Retraction) -> None:
        self._database, self._file, self._retraction = database, file, retraction

    def export(self, path: Path) -> int:
        """Write the record to a file, and return the number of erasures and retractions."""
        with self._database.read() as connection:
            if path.exists():
                self._refuse_to_shorten(connection, path)
            export_record(connection, path)
            query = "SELECT count(DISTINCT name) FROM removals"
            return int(connection.execute(query).fetchone()[0])

    def _refuse_to_shorten(self, connection: Connection, path: Path) -> None:
        """Keep a scheduled export from overwriting what a restored store has yet to apply."""
        held = {removal.name for removal in all_removals(connection)}
        recorded = (removal for _, entry in read_record(path) for removal in entry.removals)
        if any(removal.name not in held for removal in recorded):
            raise InputError(
                f"{path}: holds erasures or retractions that this store lacks, so it stays as it "
                "is; if the store was restored, run `fairgauge store apply-removals` with it first"
            )

    def catch_up(self, now: float) -> None:
        """Apply the record beside this store, and for a backup the one beside its original."""
        query = "SELECT made_at, record, is_checked FROM backups WHERE record IS NOT NULL"
        for made_at, record, is_checked in self._database.rows(query):
            ((last_event_at,),) = self._database.rows("SELECT max(last_event_at) FROM models")
            if not Path(record).exists():
                # A record that is written there later says nothing of the time in between.
                change = "UPDATE backups SET record = NULL, is_checked = 0"
            elif is_checked and (last_event_at or 0) > made_at:
                change = "DELETE FROM backups"  # It has taken events since, and goes its own way.
            else:
                self._follow_adjacent_record(now)
                self._follow(Path(record), now)
                change = "UPDATE backups SET is_checked = 1"
            self._database.change(f"{change} WHERE made_at = ?", (made_at,))
        self._follow_adjacent_record(now)

    def _follow_adjacent_record(self, now: float) -> None:
        with self._database.read() as connection:
            if self._file.is_in_step(connection):
                return
        # Another process may only have been between its line and its commit.
        with self._database.write("rows") as connection:
            if self._file.is_in_step(connection):
                return
        self._follow(self._file.path, now)

    def _follow(self, path: Path | None, now: float) -> None:
        lines = [*read_record(path, may_be_torn=True)] if path and path.exists() else []
        applied = self._apply(lines, now)
        if applied.erasures or applied.retractions:
            log.warning(
                "the store lacked erasures or retractions that its record has; they are applied",
                extra={"record": str(path), **applied._asdict()},
            )

    def notice(self) -> str | None:
        """The warning for a backup that could not look for later erasures by itself."""
        ((made_at,),) = self._database.rows("SELECT min(made_at) FROM backups WHERE is_checked = 0")
        if made_at is None:
            return None
        return (
            f"This store comes from a backup of {format_time(made_at)}, and may hold people who "
            "were erased since, or decisions that were retracted. Run `fairgauge store "
            "apply-removals FILE` with the latest record of those, or with --none if there "
            "were none."
        )

    def apply(self, path: Path | None, now: float) -> Applied:
        """Apply an exported record, or with no path note that nothing was removed since.

        It is safe to kill and to repeat.
        """
        lines = [*read_record(path)] if path else []
        if path and not lines:
            raise InputError(f"{path}: is empty; `fairgauge store export-removals` writes a record")
        applied = self._apply(lines, now)
        self._database.change("DELETE FROM backups")
        return applied

    def _apply(self, lines: Sequence[tuple[list[str], RemovalEntry]], now: float) -> Applied:
        entries = [entry for _, entry in lines]
        with self._database.write("rows") as connection:
            for secret in dict.fromkeys(secret for secrets, _ in lines for secret in secrets):
                add_secret(connection, secret)
            new = _new_removals(connection, entries)
            erasures = [removal for removal in new if removal.period is None]
            keys = _newly_erased_keys(connection, entries)
            decisions = self._erase(connection, erasures, keys, now)
            for entry in entries:
                _restore_first_loads(connection, entry.files)
        retractions = sorted((removal for removal in new if removal.period), key=attrgetter("at"))
        decisions += self._retract(retractions, now)
        with self._database.write("rows") as connection:
            names = {removal.name for removal in all_removals(connection)}
            for retracted in chain.from_iterable(entry.retracted for entry in entries):
                if retracted.retraction in names:
                    ids = [RetractedId(key, retracted.retraction, None) for key in retracted.keys]
                    remember_ids(connection, retracted.model, ids, {}, now)
            if names or (self._file.path and self._file.path.exists()):
                self._file.rewrite(connection)
        if erasures or decisions:
            scrub(self._database)
        return Applied(len({removal.name for removal in erasures}), len(retractions), decisions)

    def _retract(self, retractions: Sequence[Removal], now: float) -> int:
        """Carry out restored retractions, and return how many decisions they took out."""
        definitions, decisions = Definitions(self._database).latest(), 0
        for removal in retractions:
            bucket = definitions.get(removal.model, {}).get("bucket", "1h")
            steps = self._retraction.carry_out(removal, round(parse_duration(bucket)), now)
            decisions += sum(steps)
        return decisions

    def _erase(
        self, connection: Connection, erasures: Sequence[Removal], keys: _NewKeys, now: float
    ) -> int:
        """Carry out restored erasures, and return how many decisions they took out."""
        for removal in erasures:
            add_removal(connection, removal)
        for (model, kind), times in keys.items():
            remember_keys(connection, model, kind, times)
        if not keys:
            return 0
        repair, decisions = _as_one_repair(erasures, now), 0
        for name, erasure in model_erasures(self._database, connection).items():
            of_subjects, of_ids = (
                {**keys.get((EVERY_MODEL, kind), {}), **keys.get((name, kind), {})}
                for kind in _KINDS
            )
            if not of_subjects and not of_ids:
                continue
            names = _ErasedNames(connection, name, of_subjects, of_ids)
            erase_retracted(connection, name, of_ids, ())
            at = max([*of_subjects.values(), *of_ids.values()])
            erased = erasure.take_out(names.ids, (), at, now, names.subject_digests)
            connection.executemany(
                "DELETE FROM subjects WHERE model = ? AND subject = ? AND attribute = ?",
                names.attributes,
            )
            remember_keys(connection, name, "id", _only_new(connection, name, erased.ids))
            if erased.left_traces or names.attributes:
                erasure.record(repair, erased, now)
            decisions += erased.decisions
        blank_nameless_rejections(connection)
        return decisions


def _new_removals(connection: Connection, entries: Sequence[RemovalEntry]) -> list[Removal]:
    """The recorded removals that the store lacks, or has not finished."""
    recorded = {
        (removal.name, removal.model): removal for entry in entries for removal in entry.removals
    }
    held = {(removal.name, removal.model): removal for removal in all_removals(connection)}
    return [
        removal
        for key, removal in recorded.items()
        if key not in held or (removal.is_done and not held[key].is_done)
    ]


def _restore_first_loads(connection: Connection, files: Mapping[str, float]) -> None:
    connection.insert(
        "files (digest, first_loaded_at)",
        "tr",
        files.items(),
        "ON CONFLICT (digest) DO UPDATE SET first_loaded_at = excluded.first_loaded_at "
        "WHERE excluded.first_loaded_at < files.first_loaded_at",
    )


def _only_new(connection: Connection, model: str, ids: Mapping[int, int]) -> dict[int, int]:
    held = erased_keys(connection, model, "id", ids)
    return {key: at for key, at in ids.items() if key not in held}


def _newly_erased_keys(connection: Connection, entries: Sequence[RemovalEntry]) -> _NewKeys:
    """The recorded keys that the store lacks, or has with an earlier time."""
    recorded: defaultdict[tuple[str, KeyKind], dict[int, int]] = defaultdict(dict)
    for erased in chain.from_iterable(entry.erased for entry in entries):
        times = recorded[erased.model, erased.kind]
        times |= {key: max(at, times.get(key, at)) for key, at in erased.times.items()}
    new = {}
    for (model, kind), times in recorded.items():
        held = erased_keys(connection, model, kind, times)
        if later := {key: at for key, at in times.items() if at > held.get(key, 0)}:
            new[model, kind] = later
    return new


def _as_one_repair(erasures: Sequence[Removal], now: float) -> Repair:
    """One repair for all the erasures, since the record does not say which erased which key."""
    if len(erasures) == 1:
        return erasures[0].repair
    authors = ", ".join(sorted({removal.author for removal in erasures}))
    return Repair("erase", digest(f"restored {now}"), authors, "applied to a restored store")


class _ErasedNames:
    """The ids and subjects of one model that some erased keys stand for.

    A hash cannot be undone, so all the model's rows are read.
    """

    def __init__(
        self,
        connection: Connection,
        model: str,
        of_subjects: Mapping[int, int],
        of_ids: Mapping[int, int],
    ) -> None:
        self._connection, self._secrets = connection, stored_secrets(connection)
        stored_id = recorded_model_id(connection, model)
        self.ids = set(self._ids_of_decisions(stored_id, of_subjects, of_ids))
        """The `name_digests` of the ids."""
        self.attributes = list(self._subject_attributes(stored_id, of_subjects))
        """The keys of the rows in the table `subjects`."""
        self.subject_digests: set[int] = set()
        """The `name_digests` of the subjects of lost, rejected and retracted rows."""
        for table in ("rejected", "lost_subjects"):
            self.ids |= self._erased_in_column(of_ids, table, "id_digest")
        for table in ("rejected", "lost_subjects", "retracted_ids"):
            self.subject_digests |= self._erased_in_column(of_subjects, table, "subject_digest")

    def _ids_of_decisions(
        self, model_id: int, of_subjects: Mapping[int, int], of_ids: Mapping[int, int]
    ) -> Iterator[int]:
        query = "SELECT id, subject, bucket FROM decisions WHERE model = "
        for rows in self._pieces(f"{query}{model_id}"):
            digests = name_digests(id_ for id_, _, _ in rows)
            by_id = self._erased_at(of_ids, digests)
            by_subject = self._erased_at(of_subjects, name_digests(row[1] or "" for row in rows))
            for id_, (_, _, bucket), *times in zip(digests, rows, by_id, by_subject, strict=True):
                # A decision that was made after the erasure counts.
                if max(times) and (bucket or 0) * 10**6 <= max(times):
                    yield id_

    def _subject_attributes(
        self, model_id: int, of_subjects: Mapping[int, int]
    ) -> Iterator[tuple[int, str, str]]:
        query = "SELECT subject, attribute, since FROM subjects WHERE model = "
        for rows in self._pieces(f"{query}{model_id}"):
            times = self._erased_at(of_subjects, name_digests(row[0] for row in rows))
            for (subject, attribute, since), at in zip(rows, times, strict=True):
                if at and since <= at:
                    yield model_id, subject, attribute

    def _pieces(self, query: str) -> Iterator[list[Any]]:
        rows = iter(self._connection.stream(query))
        while piece := list(islice(rows, _ROWS_AT_ONCE)):
            yield piece

    def _erased_at(self, erased: Mapping[int, int], digests: Sequence[int]) -> list[int]:
        """The time at which each of some `name_digests` was erased, or 0 if it was not."""
        by_secret = (keyed_digests(secret, digests) for secret in self._secrets)
        return [max(erased.get(key, 0) for key in keys) for keys in zip(*by_secret, strict=True)]

    def _erased_in_column(self, erased: Mapping[int, int], table: str, column: str) -> set[int]:
        query = f"SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL"
        digests = [digest for (digest,) in self._connection.execute(query)]
        return set(compress(digests, self._erased_at(erased, digests)))
