"""Takes decisions and people out of the rows and the counts, and remembers that they are gone."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrow import from_texts
from fairgauge.base.times import parse_duration
from fairgauge.counts.events import Repair
from fairgauge.counts.removals import keyed_digests, name_digests
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.decisions.cells import free_slots
from fairgauge.store.decisions.change import NULL, Change, Decisions, emptied, exist
from fairgauge.store.decisions.losses import abandon_waiting, erase_losses
from fairgauge.store.decisions.retracted_ids import erase_retracted
from fairgauge.store.decisions.rows import Rows
from fairgauge.store.decisions.traces import (
    blank_nameless_rejections,
    erase_lost_subjects,
    erase_rejections,
)
from fairgauge.store.definitions import Definitions
from fairgauge.store.erased_text import erase_text
from fairgauge.store.health import add_to_totals
from fairgauge.store.removal_file import Entry, ErasedKeys, RemovalFile
from fairgauge.store.removals import (
    EVERY_MODEL,
    Removal,
    add_removal,
    new_keys,
    remember_keys,
    stored_secrets,
)
from fairgauge.store.repairs import record_repair
from fairgauge.store.scrubbing import scrub

_ID_KEY_SHIFT = 16
"""`rows.id_keys` takes the first 48 bits of an id's digest."""


class Erased(NamedTuple):
    """What an erasure took out of one model."""

    change: Change
    subject_attributes: int
    ids: dict[int, int]
    """The keys of all the ids that it reached, each with the time up to which it stays out."""
    left_traces: bool
    """Whether anything at all was stored."""

    @property
    def decisions(self) -> int:
        return int(exist(self.change.before).sum())


class ModelErasure:
    """For one model, in a transaction that has all the rows' lock."""

    def __init__(self, connection: Connection, stored_id: int, model: str, bucket: int) -> None:
        self._connection, self._id, self._model, self._bucket = connection, stored_id, model, bucket
        self._table = Rows(connection, stored_id)

    def take_out(
        self,
        ids: Collection[int],
        subjects: Collection[str],
        at: int,
        now: float,
        subject_digests: Collection[int] = (),
    ) -> Erased:
        """`ids` are `name_digests`, as are those of any subjects that are known by no more."""
        connection, subject_digests = self._connection, {*subject_digests, *name_digests(subjects)}
        lost_ids, lost_cells = erase_lost_subjects(connection, self._id, subject_digests)
        reached = {*ids, *name_digests(self._table.ids_of_subjects(subjects))}
        rows = self._fetch(reached | lost_ids)
        # An id under which a subject's row was lost may hold somebody else's decision.
        digests = name_digests(rows["id"].tolist())
        is_theirs = np.isin(digests, [*reached]) | ~rows["subject"].astype(bool)
        others = set(np.array(digests, np.int64)[~is_theirs].tolist())
        rows = {name: column[is_theirs] for name, column in rows.items()}
        self._table.apply(change := Change(rows, emptied(rows)), now)
        if (rows["waiting_since"] != NULL).any():
            abandon_waiting(connection, self._id, rows, self._bucket, keep_cells=False)
        lost_cells |= erase_losses(connection, self._id, self._id_keys(reached | lost_ids))
        reached |= lost_ids - others
        rejections = erase_rejections(connection, self._model, reached, subject_digests)
        attributes = connection.execute(
            "DELETE FROM subjects "
            f"WHERE model = ? AND subject IN ({connection.sql.values('?', 't')})",
            (self._id, to_json([*subjects])),
        ).rowcount
        keys = [
            k for secret in stored_secrets(connection) for k in keyed_digests(secret, [*reached])
        ]
        retracted = erase_retracted(connection, self._model, keys, subject_digests)
        if left_traces := bool(
            len(rows["id"]) or lost_cells or rejections or attributes or retracted
        ):
            free_slots(connection, self._id, {*rows["cell"].tolist(), *lost_cells} - {NULL})
            erase_text(connection, self._id, _people(rows) + Counter(lost_cells))
        # A decision may be dated a little ahead, and a retry of it must not pass for a later one.
        dated = dict(
            zip(name_digests(rows["id"].tolist()), rows["attributes_time"].tolist(), strict=True)
        )
        times = [max(at, dated.get(digest, at)) for digest in reached]
        found = dict.fromkeys(retracted, at) | dict(
            zip(new_keys(connection, [*reached]), times, strict=True)
        )
        erased = Erased(change, attributes, found, left_traces)
        add_to_totals(connection, self._model, {"erased": erased.decisions}, now)
        return erased

    def _id_keys(self, digests: Collection[int]) -> list[int]:
        return [digest >> _ID_KEY_SHIFT ^ self._id for digest in digests]

    def _fetch(self, digests: set[int]) -> Decisions:
        """The stored rows whose ids have these digests."""
        found = self._connection.execute(
            f"SELECT decisions.id FROM ({self._connection.sql.values('?', 'i')}) AS wanted "
            "CROSS JOIN id_keys CROSS JOIN decisions "
            "WHERE id_key = wanted.value AND decisions.number = id_keys.number AND model = ?",
            (to_json(sorted(set(self._id_keys(digests)))), self._id),
        )
        ids = [id_ for (id_,) in found if name_digests([id_])[0] in digests]
        return self._table.fetch(from_texts(ids))

    def record(self, repair: Repair, erased: Erased, now: float) -> None:
        """Put it on the record, with no ids. Parts that had no decision yet are in no period."""
        buckets = erased.change.before["bucket"][erased.change.before["bucket"] != NULL]
        period = int(now), int(now)
        if len(buckets):
            period = int(buckets.min()), int(buckets.max()) + self._bucket
        counts = [erased.change.counts()]
        record_repair(self._connection, repair, self._model, erased.decisions, period, now, counts)


def _people(rows: Decisions) -> Counter[int]:
    """How many people the rows have in each cell. A row without a subject is one."""
    names = np.where(rows["subject"].astype(bool), rows["subject"], rows["id"])
    return Counter(cell for cell, _ in set(zip(rows["cell"].tolist(), names.tolist(), strict=True)))


def model_erasures(database: Database, connection: Connection) -> Mapping[str, ModelErasure]:
    """For every model in the store, configured or not."""
    definitions = Definitions(database).latest()
    return {
        name: ModelErasure(
            connection, id_, name, round(parse_duration(definitions[name]["bucket"]))
        )
        for id_, name in connection.execute("SELECT id, name FROM models ORDER BY id").fetchall()
    }


class Erasure:
    def __init__(self, database: Database, file: RemovalFile) -> None:
        self._database, self._file = database, file

    def erase(
        self,
        model: str | None,
        ids: Collection[str],
        subjects: Collection[str],
        repair: Repair,
        now: float,
    ) -> dict[str, int]:
        """Remove these decisions, and these subjects' records and decisions, all or none.

        Without a model this covers every model in the store, and any that is added later.
        """
        scope, id_digests, asked_at = model or EVERY_MODEL, name_digests(ids), time.monotonic()
        with self._database.write("rows") as connection:
            # Whatever arrived while this waited for its turn came before it.
            at = round(not_before_confirmed(connection, now + time.monotonic() - asked_at) * 1e6)
            removal = Removal.of(repair, scope, at)
            remembered = [
                ErasedKeys(scope, "id", dict.fromkeys(new_keys(connection, id_digests), at)),
                ErasedKeys(
                    scope,
                    "subject",
                    dict.fromkeys(new_keys(connection, name_digests(subjects)), at),
                ),
            ]
            erasures = model_erasures(self._database, connection)
            by_model = {
                name: erasure.take_out(id_digests, subjects, at, now)
                for name, erasure in erasures.items()
                if model in (None, name)
            }
            found = {name: erased for name, erased in by_model.items() if erased.left_traces}
            remembered += [ErasedKeys(name, "id", erased.ids) for name, erased in found.items()]
            for name, erased in (found or by_model).items():
                erasures[name].record(repair, erased, now)
            has_blanked = blank_nameless_rejections(connection)
            add_removal(connection, removal)
            for keys in remembered:
                remember_keys(connection, keys.model, keys.kind, keys.times)
            self._file.append(connection, Entry(removals=[removal], erased=remembered))
        scrub(self._database, has_deleted=bool(found) or has_blanked)
        return {
            "decisions": sum(erased.decisions for erased in found.values()),
            "subject_attributes": sum(erased.subject_attributes for erased in found.values()),
        }
