"""Takes out of a batch what erasures and retractions keep out, before anything of it is stored.

The record is only ever asked about the batch's own ids and subjects, so its size costs nothing.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairgauge.base.arrays import Bools, Ints, distinct
from fairgauge.base.arrow import from_numpy, from_texts, is_valid, to_numpy
from fairgauge.base.limits import MAX_SECONDS_AHEAD
from fairgauge.config.model import Model
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import Batch, Events, Loss, Receipt, Rejection, Repair, SubjectRecord
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.removals import NEVER, Removals, Sifted, digests_of, keys_of, name_digests
from fairgauge.store.backends.database import Connection
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.change import NULL
from fairgauge.store.decisions.erasure import ModelErasure
from fairgauge.store.decisions.resends import Resends
from fairgauge.store.decisions.retracted_ids import RetractedId, find_retracted
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.decisions.subjects import attributes_of
from fairgauge.store.definitions import recorded_model_id
from fairgauge.store.health import add_to_totals
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.removals import (
    erased_keys,
    latest_version,
    new_keys,
    remember_keys,
    removals_version,
    retracted_periods,
    stored_secrets,
)
from fairgauge.store.repairs import hourly

_AHEAD = MAX_SECONDS_AHEAD * 10**6
_ASKED_ABOUT = ["id", "id_digest", "subject", "decision", "time", "sent"]
"""The columns that show whether the record may bear on an event."""
_FOUND_LATE = "they were found to be an erased subject's"


class NeedsAllRowsError(Exception):
    """The batch changes the record, which takes all the rows' lock. Nothing has been written."""


class RemovedIds(NamedTuple):
    """Ids that were taken out of a model."""

    erased: set[str]
    retracted: set[str]


class _KeyedNames:
    """Some ids or subjects, and their `keys` in the record: one for each name and secret."""

    def __init__(self, secrets: Sequence[str], names: pa.Array, digests: Ints) -> None:
        self._names = names
        by_secret = [keys_of(secret, digests) for secret in secrets]
        self._keys = np.array(by_secret, np.int64).reshape(len(secrets), len(names))
        self.keys: list[int] = distinct(self._keys).tolist()

    @classmethod
    def of(cls, secrets: Sequence[str], names: Iterable[str | None]) -> "_KeyedNames":
        listed = [name for name in set(names) if name]
        return cls(secrets, from_texts(listed), digests_of(listed))

    def by_key(self, keys: Iterable[int]) -> dict[int, str]:
        """The names that have some of the keys."""
        is_wanted = np.isin(self._keys, np.fromiter(keys, np.int64))
        names = self._names.take(from_numpy(is_wanted.nonzero()[1])).to_pylist()
        return dict(zip(self._keys[is_wanted].tolist(), names, strict=True))


def _is_among(column: pa.Array, texts: Collection[str]) -> Bools:
    if not texts:
        return np.zeros(len(column), bool)
    return to_numpy(pc.is_in(column, from_texts([*texts])))


def _as_loss(rejection: Rejection) -> Loss:
    """The loss by which to judge a rejection: it stays out where its id's late label would."""
    id_, subject, sent = rejection.id or None, rejection.subject or None, rejection.sent
    return Loss(rejection.model, sent / 1e6, "label", id_, subject=subject, sent=sent)


class KeepingOut:
    """The filter that the record of removals puts before a batch, for one transaction."""

    def __init__(
        self,
        connection: Connection,
        models: Mapping[str, Model],
        repair: Repair | None,
        now: float,
        has_all_rows: bool,
    ) -> None:
        self._connection, self._models, self._repair, self._now = connection, models, repair, now
        self._has_all_rows = has_all_rows
        self._secrets: list[str] = []
        self.has_erased = False
        """Whether something stored has turned out to be an erased subject's."""

    def sift(
        self, whole: Batch, by_model: Mapping[str, Batch], receipts: Mapping[str, Receipt]
    ) -> None:
        """Drop in place the models' events and losses, and the whole's subjects and rejections."""
        if not latest_version(self._connection):
            return
        self._secrets, kept_out = stored_secrets(self._connection), {}
        self._sift_modelless(whole, receipts)
        for name, batch in by_model.items():
            if version := removals_version(self._connection, name):
                kept_out[name] = self._sift_model(name, version, batch, whole, receipts)
                whole.subjects = self._sift_records(name, batch, whole.subjects)
        for record in whole.subjects:
            receipts[record.source].erased += not record.attributes
        whole.subjects = [record for record in whole.subjects if record.attributes]
        for name, rows in kept_out.items():
            self._account_for(name, by_model[name], rows)

    def removed_among(self, name: str, ids: Collection[str]) -> RemovedIds:
        """Those of some ids that the record has for a model. Call it after `sift`."""
        if not (self._secrets and removals_version(self._connection, name)):
            return RemovedIds(set(), set())
        keyed = _KeyedNames.of(self._secrets, ids)
        erased = erased_keys(self._connection, name, "id", keyed.keys)
        retracted = (entry.key for entry in find_retracted(self._connection, name, keyed.keys))
        return RemovedIds({*keyed.by_key(erased).values()}, {*keyed.by_key(retracted).values()})

    def drop(self, name: str, batch: Batch, ids: set[str]) -> None:
        """Drop in place a model's events and losses under some ids, which another has erased."""
        rows = sum(loss.number for loss in batch.losses if loss.id in ids and loss.whole_row)
        batch.losses = [loss for loss in batch.losses if loss.id not in ids]
        for _, events in [*batch.events]:
            kept = events.filter(from_numpy(~_is_among(events["id"], ids)))
            batch.events = [Events(name, kept)] if len(kept) else []
            rows += len(events) - len(kept)
        self._account_for(name, batch, rows)

    def _account_for(self, name: str, batch: Batch, rows: int) -> None:
        """Enter rows that stay out in the ledger, as repeats."""
        batch.arrived.append((name, -rows))
        stored_id = recorded_model_id(self._connection, name)
        add_to_ledger(self._connection, stored_id, Ledger(arrived=rows, repeats=rows))
        add_to_totals(self._connection, name, {"kept_out": rows}, self._now)

    def need_all_rows(self) -> None:
        """Raise NeedsAllRowsError unless this transaction holds that lock."""
        if not self._has_all_rows:
            raise NeedsAllRowsError

    def _erased_subjects(self, model: str | None, subjects: Iterable[str | None]) -> Removals:
        keys = _KeyedNames.of(self._secrets, subjects).keys
        return Removals(0, self._secrets, erased_keys(self._connection, model, "subject", keys))

    def _sift_modelless(self, whole: Batch, receipts: Mapping[str, Receipt]) -> None:
        """Sift the rejections of subject records, and of rows that name no configured model."""
        subjects = [None if entry.model else entry.subject for entry in whole.rejections]
        is_out = self._erased_subjects(None, subjects).subjects_erased_at(subjects) != NEVER
        for rejection in compress(whole.rejections, is_out):
            receipts[rejection.source].erased += not rejection.partial
        whole.rejections = [*compress(whole.rejections, ~is_out)]

    def _sift_records(
        self, model: str, batch: Batch, records: list[SubjectRecord]
    ) -> list[SubjectRecord]:
        """The same records, without what this model must not read of them."""
        subjects = [record.subject for record in records]
        removals = self._erased_subjects(model, subjects)
        if not removals.subjects:
            return records
        table = DecisionTable(self._connection, recorded_model_id(self._connection, model))
        erased = set(compress(subjects, removals.subjects_erased_at(subjects) != NEVER))
        returned = set(table.fetch(from_texts(table.ids_of_subjects(erased)))["subject"].tolist())
        for _, events in batch.events:
            returned.update(events["subject"].to_pylist())
        times, sent = np.array([(record.time, record.sent) for record in records]).T
        return [
            record._replace(attributes={k: v for k, v in record.attributes.items() if k != model})
            if is_out
            else record
            for record, is_out in zip(
                records, removals.sift_records(subjects, times, sent, returned), strict=True
            )
        ]

    def _sift_model(
        self, name: str, version: int, batch: Batch, whole: Batch, receipts: Mapping[str, Receipt]
    ) -> int:
        """Sift one model's events, losses and rejections. Returns how many rows stay out."""
        events = batch.events[0].columns if batch.events else None
        rejections = [rejection for rejection in whole.rejections if rejection.model == name]
        losses = [*batch.losses, *map(_as_loss, rejections)]
        suspects = _Suspects(self._connection, name, self._secrets, version, events, losses)
        if not suspects.ids and not suspects.removals.subjects and not losses:
            return 0
        chosen = np.zeros(0, bool) if events is None else _is_among(events["id"], suspects.ids)
        suspected = (
            events.filter(from_numpy(chosen)) if events is not None and chosen.any() else None
        )
        sifted = self._judge(name, suspects, suspected, losses)

        events_out, losses_out, rejections_out = np.split(
            np.append(sifted.events, sifted.losses),
            np.cumsum([len(sifted.events), len(batch.losses)]),
        )
        if events is not None and suspected is not None:
            sources = suspected["source"].to_pylist()
            for index in np.flatnonzero(events_out).tolist():
                _count_kept_out(receipts[sources[index]], sifted.by_erasure[index])
            chosen[chosen] = events_out
            kept = events.filter(from_numpy(~chosen))
            batch.events = [Events(name, kept)] if len(kept) else []
        lost_rows = sum(
            loss.number for loss in compress(batch.losses, losses_out) if loss.whole_row
        )
        batch.losses = [*compress(batch.losses, ~losses_out)]
        by_erasure = sifted.by_erasure[len(events_out) + len(losses_out) :]
        judged = compress(zip(rejections, by_erasure, strict=True), rejections_out)
        _drop_rejections(whole, judged, batch.losses, receipts)
        return lost_rows + int(events_out.sum())

    def _judge(
        self, name: str, suspects: "_Suspects", events: pa.RecordBatch | None, losses: list[Loss]
    ) -> Sifted:
        """Decide which suspects stay out. What that shows of further ids goes on the record."""
        connection, model = self._connection, self._models[name]
        cells = Cells(recorded_model_id(connection, name), model)
        cells.refresh(connection)
        rows = DecisionTable(connection, cells.model_id).fetch(from_texts([*suspects.ids]))
        is_decided, is_waiting = rows["decision"] != MISSING, rows["waiting_since"] != NULL
        subject_of_decided = dict(
            zip(rows["id"][is_decided], rows["subject"][is_decided], strict=True)
        )
        waiting = {
            id_: cells.pairs_of(cell)
            for id_, cell in zip(
                rows["id"][is_waiting], rows["cell"][is_waiting].tolist(), strict=True
            )
            if cell != NULL
        }
        subjects = {loss.subject for loss in losses}.union(
            [] if events is None else events["subject"].to_pylist()
        )
        attributes = attributes_of(
            connection, cells.model_id, [subject for subject in subjects if subject]
        )
        removals, retracted = suspects.removals, suspects.retracted_at()
        is_deliberate = self._repair is not None and (
            self._repair.kind == "replace" or self._repair.restores
        )
        if self._repair and is_deliberate:
            removals = Removals(0, removals.secrets, removals.subjects, removals.ids)
            # A label still needs its decision, but in a replay that may be in another partition.
            retracted = {} if self._repair.restores else dict.fromkeys(retracted, NEVER + 1)
        sifted = removals.sift(events, losses, attributes, subject_of_decided, waiting, retracted)
        if sifted.erased_ids:
            self.need_all_rows()
            self._erase_found(name, cells.model_id, sifted.erased_ids)
            cells = Cells(cells.model_id, model)
            cells.refresh(connection)
        resends = Resends(name, model.bucket, suspects.periods, suspects.retracted, cells, rows)
        if events is not None:
            sifted = sifted._replace(events=resends.sift(events, sifted.events, is_deliberate))
        if sifted.retracted_ids or resends.has_news:
            self.need_all_rows()
            resends.record(connection, events, sifted, self._now)
        return sifted

    def _erase_found(self, name: str, model_id: int, ids: Mapping[str, int]) -> None:
        """Erase the stored parts of ids that have just turned out to be an erased subject's.

        They came ahead of the id's subject and were stored, since nothing showed whose they were.
        """
        connection, digests = self._connection, name_digests(ids)
        times = dict(zip(new_keys(connection, digests), ids.values(), strict=True))
        remember_keys(connection, name, "id", times)
        erasure = ModelErasure(connection, model_id, name, self._models[name].bucket)
        erased = erasure.take_out(digests, (), max(ids.values()), self._now)
        self.has_erased |= erased.left_traces
        if (erased.change.before["decision"] != MISSING).any():
            repair = Repair("erase", hourly("erase", "", self._now), reason=_FOUND_LATE)
            erasure.record(repair, erased, self._now)


def _count_kept_out(receipt: Receipt, is_erased: bool) -> None:
    receipt.add(Receipt(erased=1) if is_erased else Receipt(retracted=1))


def _drop_rejections(
    whole: Batch,
    judged: Iterable[tuple[Rejection, bool]],
    losses: Sequence[Loss],
    receipts: Mapping[str, Receipt],
) -> None:
    """Take the `judged` rejections out of the batch, and count them as kept out.

    Each comes with whether an erasure is the cause. `losses` are those that the batch keeps.
    """
    # A later decision that lacks an id shows only by its loss that it is later.
    still_lost, gone = {(loss.subject, loss.sent) for loss in losses if loss.subject}, set()
    for rejection, is_erased in judged:
        if rejection.id or (rejection.subject, rejection.sent) not in still_lost:
            gone.add(rejection)
            if not rejection.partial:
                _count_kept_out(receipts[rejection.source], is_erased)
    whole.rejections = [listed for listed in whole.rejections if listed not in gone]


class _Suspects:
    """The part of a model's record that bears on a batch, and the `ids` that it may bear on."""

    def __init__(
        self,
        connection: Connection,
        model: str,
        secrets: list[str],
        version: int,
        events: pa.RecordBatch | None,
        losses: Sequence[Loss],
    ) -> None:
        lost_ids = [loss.id for loss in losses if loss.id]
        ids, digests = from_texts(lost_ids), digests_of(lost_ids)
        subjects = {loss.subject for loss in losses}
        if events is not None:
            are_old = from_numpy(~_are_fresh(events, version))
            events = events.select(_ASKED_ABOUT).filter(are_old)
            ids = pa.concat_arrays([ids, events["id"]])
            digests = np.append(digests, to_numpy(events["id_digest"]))
            subjects.update(events["subject"].unique().to_pylist())
        keyed_ids = _KeyedNames(secrets, ids, digests)
        keyed_subjects = _KeyedNames.of(secrets, subjects)
        self.periods = retracted_periods(connection, model) if losses or len(ids) else {}
        self.removals = Removals(
            version,
            secrets,
            erased_keys(connection, model, "subject", keyed_subjects.keys),
            erased_keys(connection, model, "id", keyed_ids.keys),
            [*self.periods.values()],
        )
        self.retracted: dict[str, list[RetractedId]] = {}
        if self.periods:
            entries = find_retracted(connection, model, keyed_ids.keys)
            id_of = keyed_ids.by_key(entry.key for entry in entries)
            for entry in entries:
                self.retracted.setdefault(id_of[entry.key], []).append(entry)
        erased = set(keyed_subjects.by_key(self.removals.subjects).values())
        self.ids = {*self.retracted, *keyed_ids.by_key(self.removals.ids).values()}
        self.ids.update(
            loss.id for loss in losses if loss.id and (self.periods or loss.subject in erased)
        )
        if events is not None:
            is_suspect = _is_among(events["subject"], erased) | self._are_in_periods(events)
            self.ids.update(events["id"].filter(from_numpy(is_suspect)).to_pylist())

    def _are_in_periods(self, events: pa.RecordBatch) -> Bools:
        times, is_inside = to_numpy(events["time"]), np.zeros(len(events), bool)
        earliest = np.minimum(times, to_numpy(events["sent"]))
        for period in self.periods.values():
            is_inside |= period.has_time(times) & (earliest <= period.at)
        return is_inside & is_valid(events["decision"])

    def retracted_at(self) -> dict[str, int]:
        """The time of each retracted id's latest retraction."""
        return {
            id_: max(self.periods[entry.retraction].at for entry in retracted)
            for id_, retracted in self.retracted.items()
        }


def _are_fresh(events: pa.RecordBatch, version: int) -> Bools:
    """Which events are decisions surely made after the latest removal, as most live ones are."""
    is_decision = (to_numpy(events["decision"], MISSING) >= 0) & to_numpy(events["timed"])
    is_later = (to_numpy(events["time"]) > version + _AHEAD) & (to_numpy(events["sent"]) > version)
    is_fresh: Bools = is_decision & is_later
    return is_fresh
