"""Fetched rows as versions: for each row and model, hashes of its id and of what is read."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.limits import MAX_SECONDS_AHEAD
from fairgauge.config.definition import OnChange, counting_settings, define
from fairgauge.config.model import Model
from fairgauge.read.columns import NO_TIME, is_given, read_times
from fairgauge.read.events.fingerprints import mixed
from fairgauge.read.events.records import RecordReader
from fairgauge.read.parts import attribute_paths
from fairgauge.read.raw import RawBatch
from fairgauge.sources.sql.cursors import Cursors
from fairgauge.sources.sql.hashing import Hashes, as_part, digest, hash_column
from fairgauge.sources.sql.seen_rows import (
    ENTRY,
    WITHOUT_OUTCOMES,
    Entries,
    Trait,
    give_trait,
    has_trait,
)

NO_MODEL = -1
_TIMES = ("time", "label_time")
_OUTCOMES = ("label", "actuals.")


class Versions(NamedTuple):
    """Some versions of rows. A row has one for each of its models, or one for no model."""

    entries: Entries
    rows: Ints
    """Indexes in the rows' batch."""
    models: Ints
    """Indexes among the configured models, or NO_MODEL."""
    settings: Hashes
    """A digest of the model's settings. A rejected row's entry has it mixed into its content."""
    has_twin: Bools
    """Whether another row has the same id and cursor."""

    def take(self, chosen: Ints) -> "Versions":
        return Versions._make(column.take(chosen) for column in self)

    @property
    def is_time(self) -> Bools:
        """Whether each one's cursor is a time."""
        return has_trait(self.entries, Trait.STAMPED)

    @property
    def places(self) -> Hashes:
        """A hash of each one's key and cursor."""
        return mixed(self.entries["key"]) + mixed(self.entries["cursor"].copy().view(np.uint64))

    @property
    def prints(self) -> Hashes:
        """A hash of each one's key, cursor and content."""
        prints: Hashes = mixed(self.places) + self.entries["content"]
        return prints


def parts_read_by(model: Model) -> list[tuple[str, str]]:
    """The parts of an event besides its id, each with a path at which a model looks for it."""
    fields = model.fields.model_dump(exclude={"id", "model", "model_version"}, exclude_none=True)
    parts = [*fields.items()]
    if model.rank:
        parts.append(("rank", model.rank.field))
    for name in (MODEL_VERSION, *model.attributes):
        parts += [(f"attributes.{name}", path) for path in attribute_paths(name, model)]
    for kind, paths in (
        ("values", model.value_paths),
        ("actuals", model.actual_paths),
        ("probabilities", model.probability_paths),
    ):
        parts += [(f"{kind}.{name}", path) for name, path in paths.items()]
    return parts


def settings_digest(model: Model) -> int:
    """A digest of the settings that can make a rejected row readable."""
    definition = define(model)
    return digest(*(counting_settings(definition, kind) for kind in OnChange))


class Versioning:
    """Works out the versions of one source's rows."""

    def __init__(
        self, models: Mapping[str, Model], defaults: tuple[str, ...], reader: RecordReader
    ) -> None:
        self._models, self._defaults, self._reader = models, defaults, reader
        self._parts = {name: parts_read_by(model) for name, model in models.items()}
        self._settings = {name: settings_digest(model) for name, model in models.items()}

    def versions(
        self, raw: RawBatch, cursors: Cursors, secret: int, now: float, nameless: Counter[int]
    ) -> Versions:
        """The versions of some rows, none yet known to have a twin.

        `nameless` counts the page's rows without an id by their hash, so that equal ones differ.
        """
        hashes, pieces = _RowHashes(raw, secret, now), []
        has_entry = np.zeros(len(raw), bool)
        for index, name, chosen in self._recipients(raw):
            entries = self._of_model(hashes, name) if name else self._of_no_model(hashes)
            entries["cursor"] = cursors.numbers
            entries["traits"] |= Trait.MET.value
            give_trait(entries, Trait.STAMPED, cursors.is_time)
            give_trait(entries, Trait.COPY, has_entry)
            has_entry |= chosen
            rows = np.flatnonzero(chosen)
            entries, size = entries.take(rows), len(rows)
            _name_the_nameless(entries, nameless)
            if not name:
                entries["traits"] |= Trait.NAMELESS.value
            settings = np.full(size, self._settings.get(name, 0), np.uint64)
            no_twins = np.zeros(size, bool)
            models = np.full(size, index)
            pieces.append(Versions(entries, rows, models, settings, no_twins))
        return Versions(*map(np.concatenate, zip(*pieces, strict=True)))

    def _recipients(self, raw: RawBatch) -> Iterator[tuple[int, str, Bools]]:
        """Each model with its index and its rows, and then the rows of none."""
        rows_of = self._reader.rows_by_model(raw, self._defaults)
        has_model = np.zeros(len(raw), bool)
        for index, name in enumerate(self._models):
            if name in rows_of:
                has_model |= rows_of[name]
                yield index, name, rows_of[name]
        if not has_model.all():
            yield NO_MODEL, "", ~has_model

    def _of_model(self, hashes: "_RowHashes", name: str) -> Entries:
        model, entries = self._models[name], np.zeros(hashes.size, ENTRY)
        ids = [hashes.of_path(path) for path in model.fields.id]
        entries["key"] = _key(name, ids)
        give_trait(entries, Trait.NAMELESS, ~np.all(ids, axis=0))
        outcomes = [(part, path) for part, path in self._parts[name] if part.startswith(_OUTCOMES)]
        others = hashes.of_parts([part for part in self._parts[name] if part not in outcomes])
        entries["content"] = others ^ (hashes.of_parts(outcomes) & ~WITHOUT_OUTCOMES)
        give_trait(entries, Trait.HAD_OUTCOME, hashes.have_any(model.outcome_paths))
        decides = hashes.have_any(model.deciding_paths)
        times = hashes.times(model.fields.time)
        short_hashes = mixed(times.view(np.uint64)) % np.uint64(2**16 - 1) + np.uint64(1)
        entries["time"] = np.where(decides & (times != NO_TIME), short_hashes, 0)
        return entries

    def _of_no_model(self, hashes: "_RowHashes") -> Entries:
        """Subject records, and rows that name no model that is configured."""
        entries, fields = np.zeros(hashes.size, ENTRY), [m.fields for m in self._models.values()]
        id_paths = sorted({path for f in fields for path in f.id} & hashes.raw.columns.keys())
        names = sorted({path for f in fields for path in (f.model, f.subject)})
        entries["key"] = hashes.of_parts([(path, path) for path in (*id_paths, *names)])
        parts = sorted({part for parts in self._parts.values() for part in parts})
        has_no_id = hashes.of_parts([("id", path) for path in id_paths]) == 0
        entries["content"] = np.where(has_no_id, hashes.of_parts(parts), 0)
        give_trait(entries, Trait.NAMELESS, has_no_id)
        return entries


class _RowHashes:
    """The hashes of a batch's columns, each worked out once."""

    def __init__(self, raw: RawBatch, secret: int, now: float) -> None:
        self.raw, self.size, self._now = raw, len(raw), now
        self.of_path = cache(lambda path: hash_column(raw[path], secret))
        self.times = cache(lambda path: read_times("time", raw[path])[0])

    def of_parts(self, parts: list[tuple[str, str]]) -> Hashes:
        total = np.zeros(self.size, np.uint64)
        for part, path in parts:
            if path in self.raw.columns:
                total += as_part(
                    part, self._of_time(path) if part in _TIMES else self.of_path(path)
                )
        return total

    def have_any(self, paths: list[str]) -> Bools:
        have_one: Bools = np.any([is_given(self.raw[path]) for path in paths], axis=0)
        return have_one

    def _of_time(self, path: str) -> Hashes:
        """A time that is too far ahead changes its hash once it can be taken."""
        times = self.times(path)
        is_ahead = times > (self._now + MAX_SECONDS_AHEAD) * 1e6
        hashes = mixed(times.view(np.uint64)) + is_ahead.astype(np.uint64)
        return np.where(is_given(self.raw[path]), hashes, np.uint64(0))


def _key(model: str, ids: list[Hashes]) -> Hashes:
    key = np.full(len(ids[0]), digest(model), np.uint64)
    for part in ids:
        key = mixed(key + part)
    return key


def _name_the_nameless(entries: Entries, seen: Counter[int]) -> None:
    """Key each row without an id by all that it holds, and by how many such came before it."""
    rows = np.flatnonzero(has_trait(entries, Trait.NAMELESS))
    nameless = entries.take(rows)
    hashes = mixed(mixed(nameless["key"]) + nameless["content"])
    hashes += mixed(nameless["cursor"].copy().view(np.uint64))
    repeats = np.zeros(len(rows), np.uint64)
    for index, row_hash in enumerate(hashes.tolist()):
        repeats[index] = seen[row_hash]
        seen[row_hash] += 1
    entries["key"][rows] = mixed(hashes + repeats)
