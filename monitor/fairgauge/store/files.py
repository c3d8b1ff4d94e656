"""Remembers the files that were loaded, so that a copy of one does not count its people again."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints, pack, unpack
from fairgauge.base.times import DAY, HOUR
from fairgauge.config.model import Model
from fairgauge.counts.file_plan import Intent, Lineage, NewFile, Plan, plan_load
from fairgauge.counts.file_rows import Rows, Span
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.definitions import model_id
from fairgauge.store.removals import retracted_periods

_ROWS_IN_A_PIECE = 200_000
_UNKNOWN_PRINT = -1
FindCopy = Callable[[Collection[str]], tuple[str, int] | None]
"""Gives the longest of some files, by digest, that the new one starts with, and its rows."""


class _Described(msgspec.Struct):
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
    """`Rows.digests`, for each kind of rows."""


class Files:
    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        self._database, self._models = database, models

    def has_any_without_ids(self, file: NewFile) -> bool:
        """Whether one that it could share rows with had no ids."""
        with self._database.read() as connection:
            return any(not described.id_columns for _, described in _near(connection, file))

    def plan(
        self,
        file: NewFile,
        intent: Intent,
        now: float,
        find_copy: FindCopy | None = None,
        old_ids_are_gone: bool = False,
    ) -> Plan:
        """Decide, and remember the file before any row is loaded: a load may be cut off or raced.

        Raises OverlapError, and remembers nothing, if the user must say what the rows are.
        `old_ids_are_gone` says that its rows under earlier ids have been taken out.
        """
        unnamed = self._unnamed_rivals(file, find_copy)
        with self._database.write() as connection:
            stored = dict(_near(connection, file))
            earlier = [_lineage(connection, id_, each) for id_, each in stored.items()]
            named = {digest for each in earlier for digest in each.copies | each.replaced}
            earlier += [each for each in unnamed if each.longest not in named]
            if old_ids_are_gone:
                outdated = [e for e in earlier if e.id_columns not in ((), file.id_columns)]
                _forget(connection, [each.id for each in outdated if each.id is not None])
                earlier = [each for each in earlier if each.id_columns in ((), file.id_columns)]
            plan = plan_load(file, earlier, intent)
            if plan.kept is None:
                return plan
            before = stored.get(plan.kept.id or 0)
            _forget(connection, [*plan.absorbed, *([plan.kept.id] if plan.kept.id else [])])
            grown_at = now
            if before and plan.kept.unfinished <= before.unfinished:
                grown_at = before.grown_at
            _remember(
                connection, plan.kept, file.head, before.begun_at if before else now, grown_at
            )
            return plan

    def _unnamed_rivals(self, file: NewFile, find_copy: FindCopy | None) -> list[Lineage]:
        """Files without a record whose people it may hold: from format 3, or sent to a topic."""
        with self._database.read() as connection:
            query = "SELECT 1 FROM files WHERE digest = ?"
            was_seen = connection.execute(query, (file.digest,)).fetchone() is not None
            if file.id_columns and not was_seen:
                return []
            by_digest = {
                lineage.longest: lineage
                for name in file.models
                for lineage in _unnamed(connection, name, self._models[name].bucket, file.span)
            }
        if file.id_columns:
            return [by_digest[file.digest]] if file.digest in by_digest else []
        if copy := by_digest.get(file.digest):
            rows = Rows.first_seen_in(file.digest, file.prints)
            return [replace(copy, name=file.name, span=file.span, rows=rows, models=file.models)]
        if was_seen:
            return []
        if by_digest and find_copy and (found := find_copy(by_digest)):
            digest, size = found
            rows, copy = Rows.first_seen_in(digest, file.prints[:size]), by_digest[digest]
            if size >= len(copy.rows):  # Otherwise a longer copy has added rows under its ids.
                return [replace(copy, name=file.name, rows=rows, unfinished=copy.copies)]
        return [*by_digest.values()]

    def gather(self, upload: str, first: int, prints: Ints, now: float) -> None:
        """Keep the numbers that `send` uploads, since each piece may reach another replica."""
        with self._database.write() as connection:
            connection.execute("DELETE FROM file_pieces WHERE at < ?", (now - HOUR,))
            insert = "INSERT INTO file_pieces VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            connection.execute(insert, (upload, first, now, pack(prints)))

    def gathered(self, upload: str) -> Ints:
        query = "SELECT prints FROM file_pieces WHERE upload = ? ORDER BY first"
        pieces = [unpack(text) for (text,) in self._database.rows(query, (upload,))]
        return np.hstack([np.zeros(0, np.int64), *pieces])

    def forget_upload(self, upload: str) -> None:
        self._database.change("DELETE FROM file_pieces WHERE upload = ?", (upload,))

    def replaced_meanwhile(self, file: NewFile, loaded: Rows) -> list[str]:
        """The ids of those of a file's rows that another load has replaced while this one ran."""
        with self._database.read() as connection:
            for id_, described in _near(connection, file):
                if file.digest in described.replaced:
                    standing = set(_lineage(connection, id_, described).rows.ids())
                    return [each for each in loaded.ids() if each not in standing]
        return []

    def finish(self, file: NewFile, finished: Collection[str]) -> None:
        """The load is over: these copies' rows are all stored."""
        with self._database.write() as connection:
            for id_, described in _near(connection, file):
                if file.digest in described.copies and described.id_columns == file.id_columns:
                    described.unfinished -= set(finished)
                    update = "UPDATE lineages SET body = ? WHERE id = ?"
                    connection.execute(update, (to_json(described), id_))

    def taken_out(self, file: NewFile) -> None:
        """The rows that the file replaced are gone."""
        with self._database.write() as connection:
            for id_, described in _near(connection, file):
                if file.digest in described.copies:
                    query = "DELETE FROM lineage_rows WHERE lineage = ? AND kind = 'to_take_out'"
                    connection.execute(query, (id_,))


def _near(connection: Connection, file: NewFile) -> Iterator[tuple[int, _Described]]:
    """The lineages of its models that it could share rows with."""
    for id_, text in connection.execute(
        "SELECT id, body FROM lineages WHERE (last >= ? AND first <= ?) "
        "OR (head = ? AND head <> 0) "
        "OR id IN (SELECT lineage FROM lineage_copies WHERE digest = ?) ORDER BY id",
        (file.span.first, file.span.last, file.head, file.digest),
    ).fetchall():
        described = msgspec.json.decode(text, type=_Described)
        if not set(file.models).isdisjoint(described.models):
            yield id_, described


def _lineage(connection: Connection, id_: int, described: _Described) -> Lineage:
    def rows(kind: str) -> Rows:
        pieces = connection.execute(
            "SELECT prints, origins, numbers FROM lineage_rows WHERE lineage = ? AND kind = ? "
            "ORDER BY piece",
            (id_, kind),
        ).fetchall()
        if not pieces:
            return Rows()
        prints, origins, numbers = (np.hstack([*map(unpack, c)]) for c in zip(*pieces, strict=True))
        return Rows(prints, origins, numbers, described.digests[kind])

    periods = [[*retracted_periods(connection, model).values()] for model in described.models]
    by_model = [
        {
            (period.start, period.end)
            for period in of_model
            if not period.where and period.at / 1e6 >= described.grown_at
        }
        for of_model in periods
    ]
    return Lineage(
        id_,
        described.name,
        described.span,
        described.id_columns,
        rows("rows"),
        described.copies,
        described.replaced,
        described.longest,
        described.unfinished,
        rows("to_take_out"),
        described.has_rolled,
        tuple(set.intersection(*by_model)),
        described.models,
        tuple(each for each in chain(*periods) if each.at / 1e6 >= described.begun_at),
    )


def _remember(
    connection: Connection, lineage: Lineage, head: int, begun_at: float, grown_at: float
) -> None:
    assert lineage.name is not None
    kinds = {"rows": lineage.rows, "to_take_out": lineage.to_take_out}
    described = _Described(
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
    )
    (id_,) = connection.execute("SELECT coalesce(max(id), 0) + 1 FROM lineages").fetchone()
    connection.execute(
        "INSERT INTO lineages (id, first, last, head, body) VALUES (?, ?, ?, ?, ?)",
        (id_, *lineage.span[:2], head, to_json(described)),
    )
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
    listed = connection.sql.values("?", "i")
    for table in (
        "lineage_rows WHERE lineage",
        "lineage_copies WHERE lineage",
        "lineages WHERE id",
    ):
        connection.execute(f"DELETE FROM {table} IN ({listed})", (to_json(ids),))


def forget_files(connection: Connection, before: float) -> None:
    """Those whose decisions are all past retention, where no bucket takes them again."""
    found = connection.execute("SELECT id FROM lineages WHERE last < ?", (before - DAY,))
    _forget(connection, [id_ for (id_,) in found.fetchall()])
    connection.execute("DELETE FROM file_pieces WHERE at < ?", (before,))


def _unnamed(connection: Connection, model: str, length: int, span: Span) -> Iterator[Lineage]:
    """The files in a span's buckets that only their made-up ids show."""
    found = connection.execute(
        "SELECT substr(id, 1, 20), count(*), min(bucket), max(bucket), "
        "max(CAST(substr(id, 22) AS BIGINT)) FROM decisions "
        "WHERE model = ? AND bucket > ? AND bucket <= ? "
        "AND length(id) BETWEEN 22 AND 32 AND substr(id, 21, 1) = ':' "
        "AND ltrim(substr(id, 1, 20), '0123456789abcdef') = '' "
        "AND ltrim(substr(id, 22), '0123456789') = '' "
        "AND substr(id, 1, 20) NOT IN (SELECT digest FROM lineage_copies) GROUP BY 1",
        (model_id(connection, model), int(span.first) - length, int(span.last)),
    ).fetchall()
    for digest, count, first, last, size in found:
        # Its other rows may be in sealed buckets. A neighbouring day's share only one bucket.
        if 2 * count > size or first < last:
            rows = Rows.first_seen_in(digest, np.full(size, _UNKNOWN_PRINT))
            period = Span(first, last + length, first, last + length)
            yield Lineage(None, None, period, (), rows, frozenset([digest]), longest=digest)
