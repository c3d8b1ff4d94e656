"""Takes the news among some rows of a table into the store, together with their entries."""

import pickle
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.base.limits import MAX_SECONDS_AHEAD
from fairgauge.config.model import Model
from fairgauge.config.sources import SqlSource
from fairgauge.counts.events import Batch
from fairgauge.read.columns import Column, as_column, as_list, take
from fairgauge.read.events.records import RecordReader
from fairgauge.read.raw import RawBatch
from fairgauge.read.sql.cells import as_times, raw_batch
from fairgauge.sources.sql.cursors import Cursors, is_ordered, number_of, read_cursors
from fairgauge.sources.sql.events import NewsReader
from fairgauge.sources.sql.hashing import Hashes
from fairgauge.sources.sql.marks import Marks
from fairgauge.sources.sql.news import Circumstances, News, judge, match
from fairgauge.sources.sql.ranges import Range, Ranges, Selection
from fairgauge.sources.sql.seen_rows import ENTRY, Trait, has_trait
from fairgauge.sources.sql.shape import Shape
from fairgauge.sources.sql.spelling import Speller
from fairgauge.sources.sql.versions import Versioning, Versions

BULK_ROWS = 1000
_SPOOLED_IN_MEMORY = 2**22
_LONGEST_SILENCE = 10
"""Seconds of fetching, after which the service must hear that the poll is alive."""
NO_PRINTS: Hashes = np.zeros(0, np.uint64)


class Piece(NamedTuple):
    """Some rows of a page."""

    raw: RawBatch
    cursors: Cursors
    versions: Versions


class Taking:
    """The way from one source's table to the store, for the length of one poll."""

    def __init__(
        self,
        source: SqlSource,
        models: Mapping[str, Model],
        shape: Shape,
        ranges: Ranges,
        marks: Marks,
        clock: Callable[[], float],
    ) -> None:
        self._source, self._models, self._shape = source, models, shape
        self._ranges, self._marks, self._clock = ranges, marks, clock
        self.changed_in_place = 0
        """How many rows it has found changed under the cursor that they had."""
        self.is_midway = False
        """Whether it is part-way through many new rows, perhaps sorted by group."""
        reader = RecordReader(models)
        self._versioning = Versioning(models, source.model, reader)
        self._news_reader = NewsReader(source, models, shape, reader)
        self._speller = Speller(
            shape.time_paths, shape.number_paths, source.date_format, source.decimal
        )
        # A time that is part of an id must keep its spelling.
        self._time_paths = shape.time_paths - {p for m in models.values() for p in m.fields.id}

    def page(
        self, rows: Selection, settled: Hashes = NO_PRINTS, is_last: bool = True
    ) -> Iterator[Hashes]:
        """Fetch some rows and commit their news, yielding after each piece.

        It gives the `prints` of the versions that it has dealt with. Those that are `settled` need
        no looking up. The page waits in a file, so that the table never waits for the store.
        """
        places, pieces, nameless, heard_at = bytearray(), 0, Counter[int](), time.monotonic()
        with tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
            for columns in self._ranges.fetch(rows):
                piece = self._piece(columns, nameless)
                places += piece.versions.places.tobytes()
                pieces += 1
                pickle.dump(piece, spool, pickle.HIGHEST_PROTOCOL)
                if time.monotonic() - heard_at > _LONGEST_SILENCE:
                    yield NO_PRINTS
                    heard_at = time.monotonic()
            twins = _repeated(np.frombuffer(places, np.uint64))
            del places  # If all rows share a cursor, there is one for each row of the table.
            spool.seek(0)
            for number in range(1, pieces + 1):
                piece = pickle.load(spool)
                versions = piece.versions._replace(has_twin=np.isin(piece.versions.places, twins))
                prints = versions.prints
                if len(unsettled := np.flatnonzero(~np.isin(prints, settled))):
                    piece = piece._replace(versions=versions.take(unsettled))
                    yield from self._take(piece, has_more=number < pieces or not is_last)
                yield prints

    def knows_ids(self, model: str, rows: Selection) -> bool:
        """Whether some rows were seen under the ids that a model gives them, as far as any was."""
        index, seen = [*self._models].index(model), self._marks.seen
        offered = [np.zeros(0, ENTRY)]
        for columns in self._ranges.fetch(rows):
            versions = self._piece(columns, Counter()).versions
            offered.append(versions.entries[versions.models == index])
        entries = np.concatenate(offered)
        held = seen.find(np.unique(entries["key"])).entries
        is_same = np.isin(entries["key"] + entries["time"], held["key"] + held["time"])
        return 2 * int(is_same.sum()) >= len(entries) or not seen.has_ids

    def notice_if_emptied(self) -> None:
        """A table that has lost all its rows at once may give their ids to other decisions.

        An update of every row looks the same. Only rows whose time has changed are affected.
        """
        position = self._marks.position
        if position.highest is None:
            return
        lowest = self._ranges.nth_cursor(Range(), 0)
        if lowest is None or number_of(lowest) > position.highest:
            position.emptied_at = int(self._clock()) + 1
            position.highest, position.reconciled_at = None, 0.0

    def raw_rows(self, columns: Mapping[str, Column]) -> RawBatch:
        """Some fetched rows, spelt as the reader takes them."""
        size = len(columns[self._source.cursor])
        raw = raw_batch(columns, np.arange(size), self._shape.paths)
        for path in self._time_paths & raw.columns.keys():
            raw.columns[path] = as_times(raw[path])
        for path in self._shape.timed_ids:
            raw.columns[path] = as_column(as_list(as_times(raw[path])))  # As `ingest` spells them.
        self._speller.standardize(raw, self._marks.position.conventions)
        return raw

    def _piece(self, columns: Mapping[str, Column], nameless: Counter[int]) -> Piece:
        raw, cursors = self.raw_rows(columns), read_cursors(columns[self._source.cursor])
        secret, now = self._marks.position.secret, self._clock()
        return Piece(raw, cursors, self._versioning.versions(raw, cursors, secret, now, nameless))

    def _take(self, piece: Piece, has_more: bool) -> Iterator[Hashes]:
        seen, position, now = self._marks.seen, self._marks.position, self._clock()
        keys, asker = np.unique(piece.versions.entries["key"], return_inverse=True)
        found = seen.find(keys)
        unseen = np.flatnonzero(~match(piece.versions, asker, found))
        if not len(unseen):
            seen.write_back(found)
            return
        if position.is_loaded:
            self.notice_if_emptied()  # It may have happened since the poll began.
        table = Circumstances(
            now,
            position.needs_rereading,
            position.has_other_rows,
            position.emptied_at,
            lambda versions: self._have_several_rows(piece.raw, versions),
        )
        news = judge(piece.versions.take(unseen), asker[unseen], found, table)
        seen.write_back(found)
        batch = Batch()
        if news.is_due.any():
            batch, is_rejected = self._news_reader.read(
                piece.raw, piece.cursors, news, position, now
            )
            _retry_under_other_settings(news, is_rejected)
        self._note_highest(news.versions, now)
        self.changed_in_place += news.in_place
        if has_more and not self.is_midway and (~news.is_known).sum() >= BULK_ROWS:
            self.is_midway = True
            yield NO_PRINTS
        self._marks.commit(batch, seen.add(news.versions.entries), now)

    def _note_highest(self, versions: Versions, now: float) -> None:
        position, cursors = self._marks.position, versions.entries["cursor"]
        is_ahead = versions.is_time & (cursors > (now + MAX_SECONDS_AHEAD) * 1e6)
        if len(usable := cursors[is_ordered(cursors) & ~is_ahead]):
            position.highest = max(float(usable.max()), position.highest or -np.inf)

    def _have_several_rows(self, raw: RawBatch, versions: Versions) -> Bools:
        """Which versions' ids are in more than one of the table's rows."""
        keys, models = [NO_PRINTS], [*self._models.values()]
        for path in {models[index].fields.id[0] for index in set(versions.models.tolist())}:
            if column := self._shape.columns.get(path):
                ids = set(as_list(take(raw[path], np.unique(versions.rows)))) - {None}
                for columns in self._ranges.fetch_by_id(column, [*ids]):
                    keys.append(self._piece(columns, Counter()).versions.entries["key"])
        return np.isin(versions.entries["key"], _repeated(np.concatenate(keys)))


def _retry_under_other_settings(news: News, is_rejected: Bools) -> None:
    """Tie the entries of rejected rows to their settings, so that mending those reads them again.

    A loss without an id would count again, so those rows are left alone.
    """
    entries = news.versions.entries
    chosen = is_rejected & ~has_trait(entries, Trait.NAMELESS)
    entries["content"][chosen] ^= news.versions.settings[chosen]


def _repeated(hashes: Hashes) -> Hashes:
    """The hashes that occur more than once. The given ones are sorted in place."""
    hashes.sort()
    repeated: Hashes = hashes[1:][hashes[1:] == hashes[:-1]]
    return repeated
