"""Takes decisions and people out of the rows and the counts, and remembers that they are gone."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrow import from_texts
from fairgauge.base.times import parse_duration
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import Repair
from fairgauge.counts.removals import digests_of, keyed_digests, name_digests
from fairgauge.store.backends.database import Connection, Database, to_json
from fairgauge.store.clock import not_before_confirmed
from fairgauge.store.count_pieces import erase_pieces
from fairgauge.store.decisions.cells import free_slots
from fairgauge.store.decisions.change import NULL, Change, Decisions, emptied, exist, waiting_rows
from fairgauge.store.decisions.escaped_ids import escaped_forms, has_escaped_names
from fairgauge.store.decisions.losses import abandon_waiting, erase_losses, stored_losses
from fairgauge.store.decisions.personal_traces import (
    blank_nameless_rejections,
    erase_lost_subjects,
    erase_rejections,
)
from fairgauge.store.decisions.retracted_ids import erase_retracted
from fairgauge.store.decisions.rows import DecisionTable, keys_of_digests
from fairgauge.store.decisions.shared_ids import forget_shared
from fairgauge.store.definitions import Definitions
from fairgauge.store.erased_text import erase_text
from fairgauge.store.health import add_to_totals
from fairgauge.store.removal_file import ErasedKeys, RemovalEntry, RemovalFile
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
from fairgauge.store.takeovers import erase_samples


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
    """The work of an erasure on one model, in a transaction that has all the rows' lock."""

    def __init__(
        self, connection: Connection, model_id: int, model: str, bucket_seconds: int
    ) -> None:
        self._connection, self._model_id, self._model = connection, model_id, model
        self._bucket_seconds = bucket_seconds
        self._table = DecisionTable(connection, model_id)

    def take_out(
        self,
        ids: Collection[int],
        subjects: Collection[str],
        at: int,
        now: float,
        subject_digests: Collection[int] = (),
        subject_of: Mapping[str, str] | None = None,
    ) -> Erased:
        """Remove all that the model holds of some ids and subjects, as of the time `at`.

        `ids` are `name_digests`. So are `subject_digests`, for subjects whose names are not known.
        `subject_of` has the subjects of some ids, as another model knows them.
        """
        connection, subject_digests = self._connection, {*subject_digests, *name_digests(subjects)}
        lost_ids, lost_cells = erase_lost_subjects(connection, self._model_id, subject_digests)
        reached = {*ids, *name_digests(self._table.ids_of_subjects(subjects))}
        erase_samples(connection, self._model_id, reached)
        rows, of_others = self._without_others(self._fetch(reached | lost_ids), reached)
        self._table.apply(change := Change(rows, emptied(rows)), now)
        if (rows["waiting_since"] != NULL).any():
            abandon_waiting(
                connection, self._model_id, rows, self._bucket_seconds, keep_cells=False
            )
        add_to_totals(connection, self._model, {"erased": int(exist(rows).sum())}, now)

        lost_cells |= erase_losses(connection, self._model_id, self._id_keys(reached | lost_ids))
        reached |= lost_ids - of_others
        forget_shared(connection, self._model_id, reached)
        rejections = erase_rejections(connection, self._model, reached, subject_digests)
        attributes = self._erase_records(subjects)
        retracted = erase_retracted(connection, self._model, self._keys(reached), subject_digests)
        left_traces = any([len(rows["id"]), lost_cells, rejections, attributes, retracted])
        if left_traces:
            people = _people_by_cell(rows, lost_cells, subject_of or {})
            free_slots(connection, self._model_id, people)
            erase_text(connection, self._model_id, people)
        times = dict.fromkeys(retracted, at) | self._times_by_key(reached, rows, at)
        decided = rows["decision"] != MISSING
        whose = dict(zip(rows["id"][decided], rows["subject"][decided], strict=True))
        self._take_out_spare(whose, at, now)
        return Erased(change, attributes, times, left_traces)

    def _take_out_spare(self, subject_of: Mapping[str, str], at: int, now: float) -> None:
        """Remove what other models hold of some decisions only because it was sent to them too."""
        if not subject_of:
            return
        connection, query = self._connection, "SELECT id, name FROM models WHERE id <> ?"
        for model_id, name in connection.execute(query, (self._model_id,)).fetchall():
            rows = DecisionTable(connection, model_id).fetch(from_texts([*subject_of]))
            losses = stored_losses(connection, model_id, rows["id_key"].tolist())
            has_loss = np.isin(rows["id_key"], [loss.id_key for loss in losses])
            is_awaited = np.isin(rows["id_key"], [loss.id_key for loss in losses if loss.number])
            is_own = (rows["decision"] != MISSING) | (waiting_rows(rows) > 0) | is_awaited
            if spare := rows["id"][(exist(rows) | has_loss) & ~is_own].tolist():
                # A spare row is in no bucket, so the length of that model's does not matter.
                erasure = ModelErasure(connection, model_id, name, self._bucket_seconds)
                erasure.take_out(name_digests(spare), (), at, now, subject_of=subject_of)

    def _without_others(self, rows: Decisions, reached: set[int]) -> tuple[Decisions, set[int]]:
        """Leave out the rows of other people, and return the digests of their ids too.

        An id under which a subject's row was lost may hold somebody else's decision.
        """
        digests = digests_of(rows["id"].tolist())
        is_others = ~np.isin(digests, [*reached]) & rows["subject"].astype(bool)
        kept = {name: column[~is_others] for name, column in rows.items()}
        return kept, set(digests[is_others].tolist())

    def _erase_records(self, subjects: Collection[str]) -> int:
        listed = self._connection.sql.values("?", "t")
        delete = f"DELETE FROM subjects WHERE model = ? AND subject IN ({listed})"
        return int(
            self._connection.execute(delete, (self._model_id, to_json([*subjects]))).rowcount
        )

    def _keys(self, digests: Collection[int]) -> list[int]:
        """The keys that the record may have for some digests, under any of its secrets."""
        secrets = stored_secrets(self._connection)
        return [key for secret in secrets for key in keyed_digests(secret, [*digests])]

    def _times_by_key(self, digests: Collection[int], rows: Decisions, at: int) -> dict[int, int]:
        """The time up to which each erased id stays out, by its key in the record.

        A decision may be dated a little ahead, and its retry must not pass for a later one.
        """
        stored = name_digests(rows["id"].tolist())
        dated = dict(zip(stored, rows["attributes_time"].tolist(), strict=True))
        times = [max(at, dated.get(digest, at)) for digest in digests]
        return dict(zip(new_keys(self._connection, [*digests]), times, strict=True))

    def _id_keys(self, digests: Collection[int]) -> list[int]:
        return list(keys_of_digests(self._model_id, np.array([*digests], np.int64)).tolist())

    def _fetch(self, digests: set[int]) -> Decisions:
        """The stored rows whose ids have these digests."""
        candidates = self._connection.execute(
            f"SELECT decisions.id FROM ({self._connection.sql.values('?', 'i')}) AS wanted "
            "CROSS JOIN id_keys CROSS JOIN decisions "
            "WHERE id_key = wanted.value AND decisions.number = id_keys.number AND model = ?",
            (to_json(sorted(set(self._id_keys(digests)))), self._model_id),
        )
        ids = [id_ for (id_,) in candidates if name_digests([id_])[0] in digests]
        return self._table.fetch(from_texts(ids))

    def record(self, repair: Repair, erased: Erased, now: float) -> None:
        """Enter the erasure among the repairs, with no ids. Undecided parts are in no period."""
        buckets = erased.change.before["bucket"][erased.change.before["bucket"] != NULL]
        period = int(now), int(now)
        if len(buckets):
            period = int(buckets.min()), int(buckets.max()) + self._bucket_seconds
        counts = [erased.change.counts()]
        record_repair(self._connection, repair, self._model, erased.decisions, period, now, counts)


def _people_by_cell(
    rows: Decisions, lost_cells: Collection[int], subject_of: Mapping[str, str]
) -> dict[int, set[str]]:
    """The erased people in each cell.

    A row without a subject is a person by itself. Who lost a row is not known.
    """
    people: dict[int, set[str]] = {cell: set() for cell in lost_cells}
    for cell, subject, id_ in zip(rows["cell"].tolist(), rows["subject"], rows["id"], strict=True):
        if cell != NULL:
            people.setdefault(cell, set()).add(subject or subject_of.get(id_) or id_)
    return people


def model_erasures(database: Database, connection: Connection) -> Mapping[str, ModelErasure]:
    """A `ModelErasure` for every model in the store, configured or not."""
    definitions, erasures = Definitions(database).latest(), {}
    for id_, name in connection.execute("SELECT id, name FROM models ORDER BY id").fetchall():
        bucket = round(parse_duration(definitions[name]["bucket"]))
        erasures[name] = ModelErasure(connection, id_, name, bucket)
    return erasures


class Erasure:
    """The part of the store that erases people and decisions."""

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
            if has_escaped_names(connection):
                id_digests += name_digests(escaped_forms(ids).values())
                subjects = [*subjects, *escaped_forms(subjects).values()]
            id_keys = new_keys(connection, id_digests)
            subject_keys = new_keys(connection, name_digests(subjects))
            remembered = [
                ErasedKeys(scope, "id", dict.fromkeys(id_keys, at)),
                ErasedKeys(scope, "subject", dict.fromkeys(subject_keys, at)),
            ]
            erasures = model_erasures(self._database, connection)
            by_model = {
                name: erasure.take_out(id_digests, subjects, at, now)
                for name, erasure in erasures.items()
                if model in (None, name)
            }
            affected = {name: erased for name, erased in by_model.items() if erased.left_traces}
            remembered += [ErasedKeys(name, "id", erased.ids) for name, erased in affected.items()]
            for name, erased in (affected or by_model).items():
                erasures[name].record(repair, erased, now)
            has_blanked = blank_nameless_rejections(connection)
            had_pieces = erase_pieces(connection, model)
            add_removal(connection, removal)
            for keys in remembered:
                remember_keys(connection, keys.model, keys.kind, keys.times)
            self._file.append(connection, RemovalEntry(removals=[removal], erased=remembered))
        scrub(self._database, has_deleted=bool(affected) or has_blanked or had_pieces)
        return {
            "decisions": sum(erased.decisions for erased in affected.values()),
            "subject_attributes": sum(erased.subject_attributes for erased in affected.values()),
        }
