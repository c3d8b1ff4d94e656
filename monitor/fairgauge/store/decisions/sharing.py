"""Labels and attributes that are sent to several models, of which only some decided their id.

In the other models such a row is *spare*. It is stored for `label_wait`, in case they decide the id
later, but it does not wait, and nothing about it is a loss there. While no model has decided the
id, the row waits in each, and the table `shared_ids` remembers that they wait together. An id
that was retracted or erased is still its model's.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from fairgauge.base.arrow import from_texts, is_valid
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import Batch, Rejection, SharedRows
from fairgauge.counts.removals import name_digests
from fairgauge.store.backends.database import Connection
from fairgauge.store.decisions.change import waiting_rows
from fairgauge.store.decisions.keeping_out import KeepingOut
from fairgauge.store.decisions.losses import stored_losses
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.decisions.shared_ids import (
    Partners,
    forget_shared,
    has_shared_ids,
    record_shared,
    shared_among,
)
from fairgauge.store.definitions import recorded_model_id


def find_spare_ids(
    connection: Connection,
    configured: Collection[str],
    shared: Collection[SharedRows],
    by_model: Mapping[str, Batch],
    keeping_out: KeepingOut,
    now: float,
) -> dict[str, set[str]]:
    """Each model's ids that a batch shows to be another model's. It keeps `shared_ids` in step.

    They are ids of the batch's shared rows, and of earlier ones whose decision the batch brings.
    Spare rows under an id that the other model has erased are dropped from the batch.
    """
    recorded = _recorded(connection, configured, by_model)
    offered, times_offered = _offered(shared, by_model)
    if not (recorded or offered):
        return {}
    keeping_out.need_all_rows()
    partners = {name: recorded.get(name, {}) | offered.get(name, {}) for name in recorded | offered}
    ids = sorted({id_ for by_id in partners.values() for id_ in by_id})
    models = {name for by_id in partners.values() for group in {*by_id.values()} for name in group}
    held = {
        name: _Held(connection, name, ids, by_model.get(name, Batch()))
        for name in sorted(models.intersection(configured))
    }
    removed = {name: keeping_out.removed_among(name, ids) for name in held}
    claimants = defaultdict[str, set[str]](set)
    for name in held:
        for id_ in held[name].decided.union(*removed[name]):
            claimants[id_].add(name)
    spare = defaultdict[str, set[str]](set)
    for name, by_id in partners.items():
        own, earlier = held[name], recorded.get(name, {})
        undecided, erased = Partners(), set[str]()
        for id_, group in by_id.items():
            # A row that was sent to this model alone shows that the model expects the decision.
            has_own_row = own.rows_in_batch[id_] > times_offered[name][id_] or (
                id_ in own.awaited and id_ not in earlier
            )
            if has_own_row or id_ in own.decided:
                continue
            everyone = group | earlier[id_] if id_ in earlier else group
            if not (others := claimants[id_] & everyone):
                undecided[id_] = everyone
                continue
            spare[name].add(id_)
            if all(id_ in removed[o].erased and id_ not in held[o].decided for o in others):
                erased.add(id_)
        if erased and name in by_model:
            keeping_out.drop(name, by_model[name], erased)
        forget_shared(connection, own.model_id, name_digests(earlier.keys() - undecided.keys()))
        record_shared(connection, own.model_id, undecided, now)
    return spare


class _Held:
    """What one model has of some ids, in the store and in a batch."""

    def __init__(self, connection: Connection, name: str, ids: list[str], batch: Batch) -> None:
        self.model_id = recorded_model_id(connection, name)
        rows = DecisionTable(connection, self.model_id).fetch(from_texts(ids))
        self.decided: set[str] = set(rows["id"][rows["decision"] != MISSING])
        for _, events in batch.events:
            every_id = np.array(events["id"].to_pylist(), object)
            self.decided.update(every_id[is_valid(events["decision"])])
        losses = stored_losses(connection, self.model_id, rows["id_key"].tolist())
        has_loss = np.isin(rows["id_key"], [loss.id_key for loss in losses if loss.number])
        self.awaited: set[str] = set(rows["id"][has_loss | (waiting_rows(rows) > 0)])
        """The ids under which something waits or was lost before this batch."""
        self.rows_in_batch = _rows_by_id(batch)


def _rows_by_id(batch: Batch) -> Counter[str]:
    """How many rows one model's batch has under each id, whether they could be read or not."""
    rows = Counter(loss.id for loss in batch.losses if loss.id and loss.whole_row)
    for _, events in batch.events:
        rows.update(events["id"].to_pylist())
    return rows


def _offered(
    shared: Collection[SharedRows], by_model: Mapping[str, Batch]
) -> tuple[dict[str, Partners], dict[str, Counter[str]]]:
    """For each model, the ids of its shared rows in the batch, and how many rows each has.

    A piece of a batch, or one that an erasure has thinned, lacks some of the rows in `shared`.
    """
    offered = defaultdict[str, Partners](dict)
    times = defaultdict[str, Counter[str]](Counter)
    names = {rows.model for rows in shared if rows.ids} & by_model.keys()
    in_batch = {name: _rows_by_id(by_model[name]) for name in names}
    for name, models, ids in shared:
        if name in names and (present := [id_ for id_ in ids if id_ in in_batch[name]]):
            times[name].update(present)
            group, by_id = frozenset(models), offered[name]
            by_id |= {id_: group | by_id[id_] if id_ in by_id else group for id_ in present}
    return offered, times


def _recorded(
    connection: Connection, configured: Collection[str], by_model: Mapping[str, Batch]
) -> dict[str, Partners]:
    """For each model, those of a batch's ids for which it waits together with other models."""
    if len(configured) < 2 or not has_shared_ids(connection):
        return {}
    ids: dict[int, str] = {}
    for batch in by_model.values():
        lost = [loss.id for loss in batch.losses if loss.id]
        ids |= zip(name_digests(lost), lost, strict=True)
        for _, events in batch.events:
            ids |= zip(events["id_digest"].to_pylist(), events["id"].to_pylist(), strict=True)
    recorded = shared_among(connection, ids)
    return {name: partners for name, partners in recorded.items() if name in configured}


def without_spare(
    rejections: Iterable[Rejection], spare: Mapping[str, set[str]]
) -> list[Rejection]:
    """A batch's rejections, without those of spare rows, and once where models reject alike."""
    first_model: dict[tuple[str, int, str], str] = {}
    return [
        rejection
        for rejection in rejections
        if rejection.id not in spare.get(rejection.model, ())
        and rejection.model
        == first_model.setdefault(
            (rejection.source, rejection.position, rejection.kind), rejection.model
        )
    ]
