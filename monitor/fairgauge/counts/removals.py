"""What was erased or retracted from a model, and which events that keeps out.

Ids and subjects are known only by keyed hashes. Times are microseconds since the epoch.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from hashlib import blake2s
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import is_valid, to_numpy
from fairgauge.base.groups import MODEL_VERSION, UNKNOWN, Cell, fold
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import Loss, attribute_of, cells_of_events

NEVER = -(2**62)
"""The time of a removal that there has not been."""


def digests_of(names: Iterable[str]) -> Ints:
    """64 bits that stand for each id or subject. Stores depend on them: they never change."""
    digests = b"".join([blake2s(name.encode(errors="replace")).digest() for name in names])
    return np.frombuffer(digests, "<i8")[::4]


def name_digests(names: Iterable[str]) -> list[int]:
    """The digests of `digests_of` as a list, for sets and statements."""
    return list(digests_of(names).tolist())


def keys_of(secret: str, digests: Ints) -> Ints:
    """The keys under which a store with this secret remembers the names with these digests."""
    start, keyed = blake2s(key=bytes.fromhex(secret)), []
    for plain in np.ascontiguousarray(digests, "<i8").view("V8").tolist():
        hasher = start.copy()  # It takes half as long as making a new one.
        hasher.update(plain)
        keyed.append(hasher.digest())
    return np.frombuffer(b"".join(keyed), "<i8")[::4]


def keyed_digests(secret: str, digests: Sequence[int]) -> list[int]:
    """The keys of `keys_of` as a list, for sets and statements."""
    return list(keys_of(secret, np.array(digests, np.int64)).tolist())


class RetractedPeriod(msgspec.Struct, frozen=True):
    """One retraction: the period and the groups whose decisions it took out."""

    start: int
    """An edge of a bucket, in seconds, as is `end`."""
    end: int
    where: dict[str, list[str]]
    at: int
    """When it was retracted."""

    def has_time(self, times: Ints) -> Bools:
        return (times >= self.start * 10**6) & (times < self.end * 10**6)

    def has_cell(self, cell: Mapping[str, str]) -> bool:
        return all(
            fold(cell.get(name, UNKNOWN)) in map(fold, values)
            for name, values in self.where.items()
        )


class Sifted(NamedTuple):
    """What stays out of a batch because of erasures and retractions."""

    events: Bools
    """Which of the events stay out."""
    losses: Bools
    """Which of the losses stay out."""
    erased_ids: dict[str, int]
    """Ids that have turned out to be an erased subject's, with the time of that erasure."""
    retracted_ids: dict[str, RetractedPeriod]
    """Ids whose decision has turned out to lie in a retracted period."""
    by_erasure: Bools
    """Which of the events and then the losses stay out for an erasure, and not a retraction."""


class _Sendings:
    """Events and losses, one after the other, with what the two have in common."""

    def __init__(self, events: pa.RecordBatch | None, losses: Sequence[Loss]) -> None:
        self._events, self._losses = events, losses
        self.event_count = 0 if events is None else len(events)
        self.ids: list[str | None] = [loss.id for loss in losses]
        self.subjects: list[str | None] = [loss.subject for loss in losses]
        self.time = np.array([round(loss.time * 1e6) for loss in losses], np.int64)
        self.sent = np.array(
            [-NEVER if loss.sent is None else loss.sent for loss in losses], np.int64
        )
        self.timed = self.time != self.sent
        self.decides: Bools = np.array([loss.part == "decision" for loss in losses], bool)
        """Which are a decision, or a value that stands in for one."""
        self.is_whole = self.decides
        """Which are surely a decision, and not merely one more value of an earlier one."""
        self.is_ahead = np.zeros(len(losses), bool)
        """Which are attributes that wait for their decision."""
        if events is not None:
            self._put_in_front(events)

    def _put_in_front(self, events: pa.RecordBatch) -> None:
        described = is_valid(events["subject"]).copy()
        for name in events.schema.names:
            if attribute_of(name) and name != MODEL_VERSION:
                described |= is_valid(events[name])
        decides = is_valid(events["decision"])
        is_whole = (to_numpy(events["decision"], MISSING) >= 0) | decides & described
        self.ids = events["id"].to_pylist() + self.ids
        self.subjects = events["subject"].to_pylist() + self.subjects
        self.time = np.append(to_numpy(events["time"]), self.time)
        self.sent = np.append(to_numpy(events["sent"]), self.sent)
        self.timed = np.append(to_numpy(events["timed"]), self.timed)
        self.decides = np.append(decides, self.decides)
        self.is_whole = np.append(is_whole, self.is_whole)
        self.is_ahead = np.append(is_valid(events["undecided"]), self.is_ahead)

    @cached_property
    def revisions(self) -> list[Decimal]:
        stated = [] if self._events is None else self._events["revision"].to_pylist()
        stated += [None] * len(self._losses)
        return [Decimal("-inf" if revision is None else revision) for revision in stated]

    @cached_property
    def cells(self) -> list[Cell]:
        of_events = [] if self._events is None else cells_of_events(self._events)
        return of_events + [loss.cell for loss in self._losses]

    def claim_to_decide(self, index: int) -> tuple[bool, bool, bool, Decimal]:
        """A key by which an id's events are ranked. The first of the best gives the decision."""
        decides, is_event = self.decides.item(index), index < self.event_count
        return decides, is_event, self.is_whole.item(index), self.revisions[index]

    def by_id(self, times: Mapping[str, int]) -> Ints:
        """The time that each one's id has in a mapping, or NEVER."""
        return np.array([times.get(id_ or "", NEVER) for id_ in self.ids], np.int64)

    def have_decision(self, kept: Bools, stored: Collection[str]) -> Bools:
        """Whether each one's id has a decision that stands: a stored one, or one of the `kept`."""
        decided = {self.ids[index] for index in np.flatnonzero(kept & self.decides).tolist()}
        return np.array(
            [id_ is not None and (id_ in decided or id_ in stored) for id_ in self.ids], bool
        )


class Removals(msgspec.Struct, frozen=True):
    """One model's erasures and retractions."""

    version: int = 0
    """A number that rises with each erasure and retraction."""
    secrets: list[str] = []
    """The secrets of the keyed hashes: the store's, and then any of a restored record."""
    subjects: dict[int, int] = {}
    """When each erased subject's key was erased."""
    ids: dict[int, int] = {}
    """When each erased id's key was erased."""
    retractions: list[RetractedPeriod] = []

    def key_of(self, name: str) -> int:
        """The key under which the store would remember an id or a subject."""
        return keyed_digests(self.secrets[0], name_digests([name]))[0]

    def _erased_at(self, erased: Mapping[int, int], names: Sequence[str | None]) -> Ints:
        if not erased:
            return np.full(len(names), NEVER)
        distinct = [name for name in dict.fromkeys(names) if name]
        digests, times = name_digests(distinct), dict[str | None, int]()
        for secret in self.secrets:
            for name, key in zip(distinct, keyed_digests(secret, digests), strict=True):
                if key in erased:
                    times[name] = max(erased[key], times.get(name, NEVER))
        return np.array([times.get(name, NEVER) for name in names], np.int64)

    def subjects_erased_at(self, subjects: Sequence[str | None]) -> Ints:
        return self._erased_at(self.subjects, subjects)

    def ids_erased_at(self, ids: Sequence[str | None]) -> Ints:
        return self._erased_at(self.ids, ids)

    def sift_records(
        self, subjects: Sequence[str], times: Ints, sent: Ints, returned: Collection[str] = ()
    ) -> Bools:
        """Which subject records stay out.

        One without a time of its own could be an old one that is sent again. It is taken only
        for a subject that has `returned`: one with a decision that was made after the erasure.
        """
        erased_at = self.subjects_erased_at(subjects)
        has_returned = np.array([subject in returned for subject in subjects], bool)
        is_later = (np.minimum(times, sent) > erased_at) & ((times != sent) | has_returned)
        is_out: Bools = (erased_at != NEVER) & ~is_later
        return is_out

    def sift(
        self,
        events: pa.RecordBatch | None,
        losses: Sequence[Loss] = (),
        of_subjects: Mapping[str, Cell] | None = None,
        stored: Mapping[str, str | None] | None = None,
        waiting: Mapping[str, Cell] | None = None,
        retracted: Mapping[str, int] | None = None,
    ) -> Sifted:
        """What stays out of some typed events and losses.

        `of_subjects` has subjects' attributes. The rest is for a caller that has met some of these
        ids before: the ids with a `stored` decision and its subject, the attributes that are
        `waiting` under an id, and when ids were `retracted`.
        """
        sendings, stored = _Sendings(events, losses), stored or {}
        erased, erased_ids = self._sift_erased(sendings, stored)
        times, retracted_ids, is_out = dict(retracted or {}), {}, erased.copy()
        for period in sorted(self.retractions, key=lambda retraction: retraction.at):
            # What an earlier retraction took was gone by the time of this one.
            stood = ~is_out & (sendings.sent <= period.at) & (sendings.sent > sendings.by_id(times))
            for index in _taken_by(period, sendings, stood, of_subjects or {}, waiting or {}):
                if (id_ := sendings.ids[index]) is None:
                    is_out[index] = True
                    continue
                times[id_] = period.at
                if id_ not in stored:
                    retracted_ids[id_] = period
        if times:
            retracted_at = sendings.by_id(times)
            is_out |= sendings.sent <= retracted_at
            is_earlier = sendings.timed & (sendings.time <= retracted_at)
            is_decision = sendings.is_whole | sendings.decides & is_earlier
            has_decision = sendings.have_decision(is_decision & ~is_out, stored)
            is_out |= (retracted_at != NEVER) & ~has_decision
        of_events, of_losses = np.split(is_out, [sendings.event_count])
        return Sifted(of_events, of_losses, erased_ids, retracted_ids, erased)

    def _sift_erased(
        self, sendings: _Sendings, stored: Mapping[str, str | None]
    ) -> tuple[Bools, dict[str, int]]:
        """Which stay out for an erasure, and the ids that turn out to be an erased subject's."""
        subject_at = self.subjects_erased_at(sendings.subjects)
        id_at = self.ids_erased_at(sendings.ids)
        if (np.maximum(subject_at, id_at) == NEVER).all():
            return np.zeros(len(id_at), bool), {}
        is_dated = sendings.is_whole | sendings.is_ahead
        is_old = (sendings.sent <= subject_at) | is_dated & (sendings.time <= subject_at)
        erased_ids: dict[str, int] = {}
        for index in np.flatnonzero(is_old & (subject_at > id_at)).tolist():
            id_, subject = sendings.ids[index], sendings.subjects[index]
            # An id that was used twice may hold somebody else's decision.
            if id_ is not None and stored.get(id_) in (None, subject):
                erased_ids[id_] = max(subject_at.item(index), erased_ids.get(id_, NEVER))
        id_at = np.maximum(id_at, sendings.by_id(erased_ids))
        erased_at = np.maximum(subject_at, id_at)
        is_old = (sendings.sent <= erased_at) | is_dated & (sendings.time <= erased_at)
        # Under an erased id, a decision without a time of its own could be a retry.
        is_later = is_dated & ~is_old & ((id_at == NEVER) | sendings.timed & sendings.is_whole)
        standing = stored.keys() - erased_ids.keys() if erased_ids else stored
        joins_later = ~is_old & ~sendings.is_whole & sendings.have_decision(is_later, standing)
        return (erased_at != NEVER) & ~is_later & ~joins_later, erased_ids


def _taken_by(
    period: RetractedPeriod,
    sendings: _Sendings,
    chosen: Bools,
    of_subjects: Mapping[str, Cell],
    waiting: Mapping[str, Cell],
) -> Iterator[int]:
    """The decisions that a retraction would have taken, had the chosen events been stored."""
    is_inside = sendings.decides & period.has_time(sendings.time)
    if not (chosen & is_inside).any():
        return
    by_id: dict[str | int, list[int]] = {}
    indexes = np.flatnonzero(chosen)
    for index in indexes[np.argsort(sendings.sent[indexes], kind="stable")].tolist():
        by_id.setdefault(sendings.ids[index] or index, []).append(index)
    for members in by_id.values():
        decision = max(members, key=sendings.claim_to_decide)
        if is_inside[decision] and (
            not period.where
            or period.has_cell(_joined_cell(sendings, members, of_subjects, waiting))
        ):
            yield decision


def _joined_cell(
    sendings: _Sendings,
    members: list[int],
    of_subjects: Mapping[str, Cell],
    waiting: Mapping[str, Cell],
) -> dict[str, str]:
    """The latest of each attribute in an id's events. Its subject's record fills the others."""
    joined: dict[str, str] = {}
    for index in members:
        joined.update(of_subjects.get(sendings.subjects[index] or "", ()))
    joined.update(waiting.get(sendings.ids[members[0]] or "", ()))
    for index in sorted(members, key=lambda n: (sendings.revisions[n], sendings.time[n])):
        joined.update(sendings.cells[index])
    return joined
