"""Remembers the files that were loaded, so that a copy of one does not count its people again.

A lineage is a file with its later copies. `counts/file_plan.py` decides what a new file adds to
them; this module stores them.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints, pack, unpack
from fairgauge.base.times import DAY, HOUR
from fairgauge.config.model import Model
from fairgauge.counts.file_plan import (
    IdColumns,
    Intent,
    Lineage,
    LoadPlan,
    NewFile,
    comparable_name,
    plan_load,
)
from fairgauge.counts.file_rows import FileRows, Span
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.definitions import model_id
from fairgauge.store.removals import retracted_periods

_ROWS_IN_A_PIECE = 200_000
_UNKNOWN_PRINT = -1
_INDEXED, _MOST_INDEXED_ROWS = "indexed", 2000
"""The kind of a folder's small files without ids or job. They find each other by `_keys`."""
FindCopy = Callable[[Collection[str]], tuple[str, int] | None]
"""Takes some files' digests, and gives the longest that the new file starts with and its rows."""


class _LineageRecord(msgspec.Struct):
    """A lineage as the table `lineages` holds it, without its rows."""

    name: str
    models: tuple[str, ...]
    span: Span
    id_columns: tuple[str, ...]
    copies: frozenset[str]
    replaced: frozenset[str]
    longest: str
    unfinished: frozenset[str]
    has_rolled: bool
    begun_at: float
    grown_at: float
    digests: dict[str, tuple[str, ...]]
    """`FileRows.digests`, for each kind of rows."""
    place: str = ""
    job: str = ""


class Files:
    """The part of the store that remembers loaded files."""

    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models

    def has_any_without_ids(self, file: NewFile) -> bool:
        """Whether an earlier file that this one could share rows with had no ids."""
        with self._database.read() as connection:
            return any(not record.id_columns for _, record in _lineages_near(connection, file))

    def plan(
        self,
        file: NewFile,
        intent: Intent,
        now: float,
        find_copy: FindCopy | None = None,
        old_ids_are_gone: bool = False,
    ) -> LoadPlan:
        """Decide which of a file's rows to load, and under which ids.

        The file is remembered before any row is loaded, since a load may be cut off or raced.
        Raises OverlapError, and remembers nothing, if the user must say what the rows are.
        `old_ids_are_gone` says that its rows under earlier ids have been taken out.
        """
        unrecorded = self._unrecorded_rivals(file, find_copy)
        with self._database.write() as connection:
            stored = dict(_lineages_near(connection, file))
            earlier = [_lineage(connection, id_, record) for id_, record in stored.items()]
            digests = {digest for other in earlier for digest in other.copies | other.replaced}
            earlier += [other for other in unrecorded if other.longest not in digests]
            if old_ids_are_gone:
                still_valid = (), file.id_columns
                outdated = [other for other in earlier if other.id_columns not in still_valid]
                _forget(connection, [other.id for other in outdated if other.id is not None])
                earlier = [other for other in earlier if other.id_columns in still_valid]
            plan = plan_load(file, earlier, intent)
            if plan.kept is None:
                return plan
            before = stored.get(plan.kept.id or 0)
            _forget(connection, [*plan.absorbed, *([plan.kept.id] if plan.kept.id else [])])
            grown_at = now
            if before and plan.kept.unfinished <= before.unfinished:
                grown_at = before.grown_at
            begun_at = before.begun_at if before else now
            _remember(connection, plan.kept, file.head, begun_at, grown_at)
            return plan

    def first_loads(self, digests: Collection[str]) -> dict[str, float]:
        """When each of some files was first loaded, for those that were."""
        listed = self._database.sql.values("?", "t")
        query = f"SELECT digest, first_loaded_at FROM files WHERE digest IN ({listed})"
        return dict(self._database.rows(query, (to_json([*digests]),)))

    def begin_loads(
        self, files: Iterable[NewFile], first_loads: Mapping[str, float], now: float
    ) -> None:
        """Remember many files with ids, and the first loads of their digests, in one commit.

        Raises OverlapError, and remembers nothing, if the user must speak of any of them.
        """
        with self._database.write() as connection:
            for file in files:
                self.plan(file, "load", now)
            columns = "files (digest, first_loaded_at)"
            connection.insert(columns, "tr", first_loads.items(), "ON CONFLICT DO NOTHING")

    def _unrecorded_rivals(self, file: NewFile, find_copy: FindCopy | None) -> list[Lineage]:
        """Files without a record whose people it may hold: from format 3, or sent to a topic."""
        with self._database.read() as connection:
            query = "SELECT 1 FROM files WHERE digest = ?"
            was_seen = connection.execute(query, (file.digest,)).fetchone() is not None
            if (file.id_columns and not was_seen) or _was_looked_into(connection, file):
                return []
            buckets = [self._models[name].bucket for name in file.models]
            if not was_seen and _is_beside_an_indexed_file(
                connection, file, min(buckets, default=1)
            ):
                return []
            by_digest = {
                lineage.longest: lineage
                for name in file.models
                for lineage in _unrecorded_files(
                    connection, name, self._models[name].bucket, file.span
                )
            }
        if file.id_columns:
            return [by_digest[file.digest]] if file.digest in by_digest else []
        if copy := by_digest.get(file.digest):
            rows = FileRows.first_seen_in(file.digest, file.prints)
            return [replace(copy, name=file.name, span=file.span, rows=rows, models=file.models)]
        if was_seen:
            return []
        if by_digest and find_copy and (longest := find_copy(by_digest)):
            digest, size = longest
            rows, copy = FileRows.first_seen_in(digest, file.prints[:size]), by_digest[digest]
            if size >= len(copy.rows):  # Otherwise a longer copy has added rows under its ids.
                return [replace(copy, name=file.name, rows=rows, unfinished=copy.copies)]
        return [*by_digest.values()]

    def gather(self, upload: str, first: int, prints: Ints, now: float) -> None:
        """Keep a piece of the fingerprints that `send` uploads; each may reach another replica."""
        with self._database.write() as connection:
            connection.execute("DELETE FROM file_pieces WHERE at < ?", (now - HOUR,))
            insert = "INSERT INTO file_pieces VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            connection.execute(insert, (upload, first, now, pack(prints)))

    def gathered(self, upload: str) -> Ints:
        """All the fingerprints of an upload, in order."""
        query = "SELECT prints FROM file_pieces WHERE upload = ? ORDER BY first"
        pieces = [unpack(text) for (text,) in self._database.rows(query, (upload,))]
        return np.hstack([np.zeros(0, np.int64), *pieces])

    def forget_upload(self, upload: str) -> None:
        self._database.change("DELETE FROM file_pieces WHERE upload = ?", (upload,))

    def replaced_meanwhile(self, file: NewFile, loaded: FileRows) -> list[str]:
        """The ids of those of a file's rows that another load has replaced while this one ran."""
        with self._database.read() as connection:
            for id_, record in _lineages_near(connection, file):
                if file.digest in record.replaced:
                    standing = set(_lineage(connection, id_, record).rows.ids())
                    return [row_id for row_id in loaded.ids() if row_id not in standing]
        return []

    def finish(self, file: NewFile, finished: Collection[str]) -> None:
        """Note that a load is over, and the rows of the `finished` copies are all stored."""
        with self._database.write() as connection:
            for id_, record in _lineages_near(connection, file):
                if file.digest in record.copies and record.id_columns == file.id_columns:
                    record.unfinished -= set(finished)
                    update = "UPDATE lineages SET body = ? WHERE id = ?"
                    connection.execute(update, (to_json(record), id_))

    def forget_last_row(self, digest: str, number: int) -> None:
        """Forget a row that the copy of this digest brought, and that turned out to be cut off."""
        query = "SELECT id, head, body FROM lineages JOIN lineage_copies ON id = lineage"
        with self._database.write() as connection:
            for id_, head, text in self._database.rows(f"{query} WHERE digest = ?", (digest,)):
                record = msgspec.json.decode(text, type=_LineageRecord)
                lineage = _lineage(connection, id_, record)
                is_cut = lineage.rows.brought_by({digest}) & (lineage.rows.numbers == number)
                if is_cut.any():
                    _forget(connection, [id_])
                if is_cut.any() and not is_cut.all():
                    kept = replace(lineage, rows=lineage.rows[~is_cut], longest="")
                    _remember(connection, kept, head, record.begun_at, record.grown_at)

    def was_loaded(self, digest: str) -> bool:
        """Whether a load of the file with this digest has begun."""
        return bool(self._database.rows("SELECT 1 FROM files WHERE digest = ?", (digest,)))

    def checksum_over(self, span: Span) -> int:
        """A number that changes when a file over some of a period is loaded or replaced."""
        query = "SELECT body FROM lineages WHERE last >= ? AND first <= ?"
        return sum(zlib.crc32(body.encode()) for (body,) in self._database.rows(query, span[:2]))

    def taken_out(self, file: NewFile) -> None:
        """Note that the rows which the file replaced are gone."""
        with self._database.write() as connection:
            for id_, record in _lineages_near(connection, file):
                if file.digest in record.copies:
                    query = "DELETE FROM lineage_rows WHERE lineage = ? AND kind = 'to_take_out'"
                    connection.execute(query, (id_,))


def _kind(id_columns: IdColumns, job: str, place: str, rows: int) -> str:
    """Text that files share if a period in common is no reason to compare them."""
    if id_columns:
        return f"ids {to_json(id_columns)}"
    return job or (_INDEXED if place and rows <= _MOST_INDEXED_ROWS else "")


def _kind_of(file: NewFile) -> str:
    return _kind(file.id_columns, file.provenance.job, file.provenance.place, len(file.prints))


def _keys(name: str, place: str, prints: Ints) -> list[int]:
    """Hashes of a file's name and rows. Files that share none need not be compared."""
    path = f"{place}/{comparable_name(name)}"
    return sorted({zlib.crc32(path.encode()), *prints.tolist()})


def _is_beside_an_indexed_file(connection: Connection, file: NewFile, bucket_seconds: int) -> bool:
    """Whether it is indexed, and another such had its buckets searched for unrecorded files."""
    if _kind_of(file) != _INDEXED:
        return False
    first, last = (time // bucket_seconds * bucket_seconds for time in file.span[:2])
    query = "SELECT 1 FROM lineages WHERE kind = ? AND last >= ? AND first < ? LIMIT 1"
    values = _INDEXED, last, first + bucket_seconds
    return connection.execute(query, values).fetchone() is not None


def _was_looked_into(connection: Connection, file: NewFile) -> bool:
    """Whether the file's period was searched for unrecorded files, which reads all of its rows.

    That is so once the file itself, or another part of its job over that period, has a record.
    """
    if file.id_columns:
        query, values = "SELECT 1 FROM lineage_copies WHERE digest = ?", [file.digest]
        return connection.execute(query, values).fetchone() is not None
    if not file.provenance.job:
        return False
    query = "SELECT 1 FROM lineages WHERE kind = ? AND last >= ? AND first <= ? LIMIT 1"
    in_period = file.provenance.job, file.span.core_first, file.span.core_last
    return connection.execute(query, in_period).fetchone() is not None


def _lineages_near(connection: Connection, file: NewFile) -> Iterator[tuple[int, _LineageRecord]]:
    """The lineages of a file's models that it could share rows with, each with its id.

    Those of its own `_kind` are not read, so that many files over one period stay cheap.
    """
    kind = _kind_of(file)
    values = {"first": file.span.first, "last": file.span.last, "head": file.head, "kind": kind}
    values["digests"] = to_json([file.digest, *file.provenance.earlier])
    is_other = "(kind <> :kind OR kind = '')"
    conditions = [f"last >= :first AND first <= :last AND {is_other}"]
    if file.id_columns or kind == _INDEXED:
        # Nearly all others have its kind. The sum leaves only the index that leads round them.
        conditions = [
            f"kind {side} :kind AND last + 0 >= :first AND first <= :last" for side in "<>"
        ]
    if kind == _INDEXED:
        values["keys"] = to_json(_keys(file.name, file.provenance.place, file.prints))
        sharing = (
            f"SELECT lineage FROM lineage_keys WHERE {connection.sql.looked_up('key', ':keys')}"
        )
        conditions.append(f"id IN ({sharing}) AND last + 0 >= :first AND first <= :last")
    if file.head:
        conditions.append(f"head = :head AND {is_other}")
    digests = connection.sql.values(":digests", "t")
    near = [f"SELECT id FROM lineages WHERE {condition}" for condition in conditions]
    near.append(f"SELECT lineage FROM lineage_copies WHERE digest IN ({digests})")
    query = f"SELECT id, body FROM lineages WHERE id IN ({' UNION '.join(near)}) ORDER BY id"
    for id_, text in connection.execute(query, values).fetchall():
        record = msgspec.json.decode(text, type=_LineageRecord)
        if not set(file.models).isdisjoint(record.models):
            yield id_, record


def _lineage(connection: Connection, id_: int, record: _LineageRecord) -> Lineage:
    """A stored lineage with its rows, and the retractions that have touched it since."""

    def rows(kind: str) -> FileRows:
        pieces = connection.execute(
            "SELECT prints, origins, numbers FROM lineage_rows WHERE lineage = ? AND kind = ? "
            "ORDER BY piece",
            (id_, kind),
        ).fetchall()
        if not pieces:
            return FileRows()
        prints, origins, numbers = (
            np.hstack([*map(unpack, column)]) for column in zip(*pieces, strict=True)
        )
        return FileRows(prints, origins, numbers, record.digests[kind])

    periods = [[*retracted_periods(connection, model).values()] for model in record.models]
    by_model = [
        {
            (period.start, period.end)
            for period in of_model
            if not period.where and period.at / 1e6 >= record.grown_at
        }
        for of_model in periods
    ]
    return Lineage(
        id_,
        record.name,
        record.span,
        record.id_columns,
        rows("rows"),
        record.copies,
        record.replaced,
        record.longest,
        record.unfinished,
        rows("to_take_out"),
        record.has_rolled,
        tuple(set.intersection(*by_model)),
        record.models,
        tuple(
            retraction for retraction in chain(*periods) if retraction.at / 1e6 >= record.begun_at
        ),
        record.place,
        record.job,
    )


def _remember(
    connection: Connection, lineage: Lineage, head: int, begun_at: float, grown_at: float
) -> None:
    assert lineage.name is not None
    kinds = {"rows": lineage.rows, "to_take_out": lineage.to_take_out}
    record = _LineageRecord(
        lineage.name,
        lineage.models,
        lineage.span,
        lineage.id_columns,
        lineage.copies,
        lineage.replaced,
        lineage.longest,
        lineage.unfinished,
        lineage.has_rolled,
        begun_at,
        grown_at,
        {kind: rows.digests for kind, rows in kinds.items()},
        lineage.place,
        lineage.job,
    )
    (id_,) = connection.execute("SELECT coalesce(max(id), 0) + 1 FROM lineages").fetchone()
    its_kind = _kind(lineage.id_columns, lineage.job, lineage.place, len(lineage.rows))
    connection.execute(
        "INSERT INTO lineages (id, first, last, head, kind, body) VALUES (?, ?, ?, ?, ?, ?)",
        (id_, *lineage.span[:2], head, its_kind, to_json(record)),
    )
    if its_kind == _INDEXED:
        keys = _keys(lineage.name, lineage.place, lineage.rows.prints)
        connection.insert("lineage_keys (key, lineage)", "ii", [(key, id_) for key in keys])
    copies = [(digest, id_) for digest in sorted(lineage.copies | lineage.replaced)]
    connection.insert("lineage_copies (digest, lineage)", "ti", copies)
    for kind, rows in kinds.items():
        for first in range(0, len(rows), _ROWS_IN_A_PIECE):
            piece = rows[first : first + _ROWS_IN_A_PIECE]
            connection.execute(
                "INSERT INTO lineage_rows VALUES (?, ?, ?, ?, ?, ?)",
                (id_, kind, first, *map(pack, (piece.prints, piece.origins, piece.numbers))),
            )


def _forget(connection: Connection, ids: list[int]) -> None:
    if not ids:
        return
    listed = connection.sql.values("?", "i")
    for table in (
        "lineage_rows WHERE lineage",
        "lineage_copies WHERE lineage",
        "lineage_keys WHERE lineage",
        "lineages WHERE id",
    ):
        connection.execute(f"DELETE FROM {table} IN ({listed})", (to_json(ids),))


def forget_files(connection: Connection, before: float) -> None:
    """Forget the files whose decisions are all past retention, where no bucket takes them again."""
    old = connection.execute("SELECT id FROM lineages WHERE last < ?", (before - DAY,))
    _forget(connection, [id_ for (id_,) in old.fetchall()])
    connection.execute("DELETE FROM file_pieces WHERE at < ?", (before,))


def _unrecorded_files(
    connection: Connection, model: str, bucket_seconds: int, span: Span
) -> Iterator[Lineage]:
    """The files in a span's buckets that only their made-up ids show."""
    by_digest = connection.execute(
        "SELECT substr(id, 1, 20), count(*), min(bucket), max(bucket), "
        "max(CAST(substr(id, 22) AS BIGINT)) FROM decisions "
        "WHERE model = ? AND bucket > ? AND bucket <= ? "
        "AND length(id) BETWEEN 22 AND 32 AND substr(id, 21, 1) = ':' "
        "AND ltrim(substr(id, 1, 20), '0123456789abcdef') = '' "
        "AND ltrim(substr(id, 22), '0123456789') = '' "
        "AND substr(id, 1, 20) NOT IN (SELECT digest FROM lineage_copies) GROUP BY 1",
        (model_id(connection, model), int(span.first) - bucket_seconds, int(span.last)),
    ).fetchall()
    for digest, count, first, last, size in by_digest:
        # Its other rows may be in sealed buckets. A neighbouring day's share only one bucket.
        if 2 * count > size or first < last:
            rows = FileRows.first_seen_in(digest, np.full(size, _UNKNOWN_PRINT))
            period = Span(first, last + bucket_seconds, first, last + bucket_seconds)
            yield Lineage(None, None, period, (), rows, frozenset([digest]), longest=digest)
