"""Decides what becomes of one bucket of finished counts, and writes it to the sums."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from fairgauge.base.times import format_time
from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import Repair
from fairgauge.counts.ledger import Ledger
from fairgauge.counts.pushed import HeldBucket, HeldCause, Push, PushedBucket
from fairgauge.counts.resent import Rewrite, labels_by_cell, rewrite_in
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.store.backends.database import Connection, digest, to_json
from fairgauge.store.cell_ids import NO_CELL
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.retracted_ids import lose_refusals, resent_retractions
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.definitions import recorded_model_id
from fairgauge.store.health import add_to_totals
from fairgauge.store.holes import Holes
from fairgauge.store.ledger import add_to_ledger
from fairgauge.store.lost_sums import add_lost
from fairgauge.store.pushed_tables import (
    IN_BUCKET,
    barring_sources,
    sent_by,
    source_rows,
)
from fairgauge.store.removals import erased_keys, retracted_periods
from fairgauge.store.repairs import hourly, record_repair
from fairgauge.store.sent_bucket import Edition, History, SentBucket, add_up
from fairgauge.store.settings_used import add_by_settings
from fairgauge.store.volumes import add_counts_source

_EDITIONS_KEPT = 50
"""How many of a bucket's earlier editions are remembered. Only bodies that state the same time, or
none, need them to be told apart.
"""


class Taken(NamedTuple):
    """What became of one bucket of a body."""

    changed: bool = False
    older: bool = False
    retracted: bool = False
    """Some or all of it stayed out, because it was retracted."""
    held: HeldBucket | None = None


class BucketUpdate:
    """One bucket of a body, set against what its source sent before. For one transaction."""

    def __init__(
        self,
        connection: Connection,
        model: Model,
        push: Push,
        bucket: PushedBucket,
        author: str,
        now: float,
    ) -> None:
        stored_id = recorded_model_id(connection, push.model)
        self._connection, self._model_id, self._push = connection, stored_id, push
        self._bucket, self._author, self._now = bucket, author, now
        self._period = bucket.start, bucket.start + model.bucket
        self._source = next(iter(source_rows(connection, stored_id, push.source)), None)
        self._name = self._source.name if self._source else push.source
        self._holes = Holes(connection, stored_id, bucket.start, self._name)
        # A store of format 3 may hold the bucket under several spellings of the source's name.
        self._by_spelling = sent_by(connection, stored_id, bucket.start, push.source)
        self._old = [*self._by_spelling.values()]
        self._old_size = sum(old.size for old in self._old)
        self._old_cells = {cell for old in self._old for cell in old.cells()}
        self._history = self._old[0].history if self._old else History()
        self._cells = Cells(stored_id, model)
        self._cells.refresh(connection)
        self._sent = SentBucket.admit(bucket, self._cells)
        stated = push.until, push.counted_at, push.adds, push.replace, push.reason
        self._edition = Edition(
            digest(to_json([self._sent.sums_digest(), *stated])),
            push.as_of(now),
            now,
            push.until is None or push.until >= self._period[1],
            bucket.sample,
            bucket.undated,
        )
        present = self._history.edition
        self._is_retry = present is not None and present.digest == self._edition.digest
        self._is_repair = push.replace and not self._is_retry
        self._may_be_part = bucket.partial and not push.replace

    def apply(self) -> Taken:
        """Store the bucket, unless it is older than the stored one, retracted or held back."""
        size = self._sent.size
        add_to_ledger(self._connection, self._model_id, Ledger(arrived=size, repeats=size))
        if self._is_older():
            return Taken(older=True)
        new = self._without_retracted()
        if new.size < size and not self._old_cells.issubset(new.cells()):
            # Other counts have taken the place of the retracted ones, and must not be emptied.
            return Taken(retracted=True)
        if held := self._hold_if_overlapping(new) or self._hold_if_partial(new):
            return Taken(held=held)
        growth = new.size + self._bucket.withdrawn - self._old_size
        self._holes.fill(self._edition.as_of, growth if self._may_be_part else None)
        if not self._is_repair and any(old.history.retracted for old in self._old):
            self._note_resent(set(new.cells()) - self._old_cells)
        if new.size < size:
            self.lose_kept_out()
        return Taken(changed=self._store(new), retracted=new.size < size)

    def _without_retracted(self) -> SentBucket:
        if self._is_repair:
            return self._sent
        retractions = [entry for old in self._old for entry in old.history.retracted]
        return self._without_retracted_since(self._sent.without_retracted(retractions))

    def _retractions_of(self, cells: set[int]) -> dict[int, str]:
        """The latest retraction that took each cell after this bucket had ended."""
        start, end = self._period
        return {
            cell: name
            for name, period in retracted_periods(self._connection, self._push.model).items()
            if period.start <= start < period.end and end * 10**6 <= period.at
            for cell in cells
            if period.has_cell(dict(self._cells.pairs_of(cell)))
        }

    def _note_resent(self, refilled: set[int]) -> None:
        for name in sorted(set(self._retractions_of(refilled).values())):
            lose_refusals(self._connection, self._push.model, name, self._cells, self._now)

    def lose_kept_out(self) -> None:
        """Count as lost what a retraction keeps out of a period that is being sent again.

        Such a period has buckets that were right, and those look like retries. If they were not
        lost, the corrected ones could pass for the whole period.
        """
        if not (resent := resent_retractions(self._connection, self._push.model)):
            return
        kept_out = self._sent.by_cell() - self._without_retracted().by_cell()
        retractions = self._retractions_of(set(kept_out) - self._old_cells)
        if lost := {cell: kept_out[cell] for cell, name in retractions.items() if name in resent}:
            holes = Holes(self._connection, self._model_id, self._bucket.start, self._name)
            holes.open("kept_out", Counter(lost), min(self._edition.as_of, self._now))

    def _without_retracted_since(self, new: SentBucket) -> SentBucket:
        """The bucket without what was counted before a retraction, even if it came after it."""
        if (counted_at := self._push.counted_at) is None:
            return new
        for period in retracted_periods(self._connection, self._push.model).values():
            if counted_at * 1e6 <= period.at and period.start <= self._bucket.start < period.end:
                cells = [c for c in new.cells() if period.has_cell(dict(self._cells.pairs_of(c)))]
                new = new.split(cells if period.where else None)[1]
        return new

    def _is_older(self) -> bool:
        """Whether the body is one that the stored sums have already replaced."""
        history, edition = self._history, self._edition
        if history.edition is None:
            # Nothing says which body these sums came in, but none was later than the source's.
            if self._source is None or self._push.until is None or self._push.replace:
                return False
            reach = self._source.until
            is_behind = self._push.counted_at is None if reach is None else edition.as_of < reach
            return is_behind and self._shrinks(self._sent, self._bucket.withdrawn)
        if self._is_retry:
            return False
        if edition.digest in history.earlier or edition.is_older_than(history.edition):
            return True
        if not history.repaired or self._is_repair:
            return False
        return not {self._sent.sums_digest(), self._sent.decisions_digest()}.isdisjoint(
            history.repaired
        )

    def _shrinks(self, new: SentBucket, withdrawn: int) -> bool:
        """Whether the new sums lack more decisions or labels than were withdrawn."""
        undated = self._history.edition.undated if self._history.edition else 0
        size, labelled = self._old_size - undated, sum(old.labelled for old in self._old)
        return new.size + withdrawn < size or new.labelled + withdrawn < labelled

    def _misses_ids(self, withdrawn: int) -> bool:
        """Whether the body's sample lacks more of the stored ids than were withdrawn."""
        stored = self._history.edition
        return stored is not None and self._edition.ids_missed(stored) > withdrawn

    def _lacks_only_the_erased(self, new: SentBucket) -> bool:
        """Whether erasures explain all that the new sums lack.

        A person who was erased is deleted from the source too, which then cannot withdraw them. So
        the same people may lack one decision for each name that has been erased since.
        """
        stored = self._history.edition
        if stored is None or not self._edition.has_most_ids_of(stored):
            return False
        gone = self._bucket.withdrawn
        for kind in ("id", "subject"):
            times = erased_keys(self._connection, self._push.model, kind).values()
            gone += sum(at > stored.as_of * 1e6 for at in times)
        return not self._misses_ids(gone) and not self._shrinks(new, gone)

    def _hold_if_partial(self, new: SentBucket) -> HeldBucket | None:
        """Hold the bucket back if its source seems to have seen only a part of it."""
        if not self._may_be_part or not self._old_size:
            return None
        misses_ids = self._misses_ids(self._bucket.withdrawn)
        is_whole = not misses_ids and not self._shrinks(new, self._bucket.withdrawn)
        if is_whole or self._lacks_only_the_erased(new):
            return None
        lacking = new.by_cell()
        if not misses_ids and new.size >= self._old_size:  # The same people, with fewer labels.
            lacking = Counter({NO_CELL: new.size - self._old_size})
        return self._hold("partial", new, self._old_size, lacking)

    def _hold_if_overlapping(self, new: SentBucket) -> HeldBucket | None:
        """Hold the bucket back if events have filled it, since those may be the same people."""
        if self._push.adds or not new.counted:
            return None
        if not (events := _events_in(self._connection, self._model_id, self._bucket.start)):
            return None
        lacking = new.by_cell()
        if self._old_size:
            lacking = Counter({NO_CELL: new.size - self._old_size})
        elif _outcomes_by_cell(new) == events:
            lacking.clear()  # Whether or not they are the same people, they would move no rate.
        return self._hold("overlap", new, sum(map(sum, events.values())), lacking)

    def _hold(
        self, cause: HeldCause, new: SentBucket, stored: int, lacking: Counter[int]
    ) -> HeldBucket:
        self._holes.open(cause, +lacking, min(self._edition.as_of, self._now))
        start = format_time(self._bucket.start)
        return HeldBucket(start=start, cause=cause, decisions=new.size, stored=stored)

    def _store(self, new: SentBucket) -> bool:
        """Put the new sums in place of the old. Returns whether that changed the bucket."""
        connection, model, start = self._connection, self._model_id, self._bucket.start
        for spelling in self._by_spelling:
            connection.execute(f"DELETE {IN_BUCKET} AND source = ?", (model, start, spelling))
        row = replace(new, history=self._history_after(new))
        connection.execute(
            "INSERT INTO pushed (model, bucket, source, body, bars_events) VALUES (?, ?, ?, ?, ?)",
            (model, start, self._name, to_json(row), int(new.counted > 0 and not self._push.adds)),
        )
        content = new.sums_digest(), new.counted_under
        if [(old.sums_digest(), old.counted_under) for old in self._old] == [content]:
            return False
        change, lost = add_up([new], self._old), new.lost_sums(start)
        for old in self._old:
            lost.subtract(old.lost_sums(start))
            add_by_settings(connection, model, old.by_settings(-1))
        add_by_settings(connection, model, new.by_settings(1))
        add_lost(connection, model, lost)
        DecisionTable(connection, model).add_counts(change, [start], self._now)
        add_counts_source(connection, model, self._name, change, self._period[1], self._now)
        # What the source sent before is replaced, and so has become a repeat.
        counted, growth = int(change.statistics.total().sum()), new.size - self._old_size
        add_to_ledger(
            connection, model, Ledger(counted=counted, repeats=-growth, lost=growth - counted)
        )
        add_to_totals(connection, self._push.model, {"accepted": max(counted, 0)}, self._now)
        connection.execute("UPDATE models SET last_event_at = ? WHERE id = ?", (self._now, model))
        if self._old or self._is_repair:
            self._record(change, max(map(abs, lost.values()), default=0))
        return True

    def _history_after(self, new: SentBucket) -> History:
        if self._is_retry:
            return self._history
        history = replace(self._history, edition=self._edition)
        if self._history.edition:
            history.earlier = [*history.earlier, self._history.edition.digest][-_EDITIONS_KEPT:]
        history.retracted = [entry for old in self._old for entry in old.history.retracted]
        if self._is_repair:
            wrong = {*history.repaired}
            for old in self._old:
                if old.size:
                    wrong |= {old.sums_digest(), old.decisions_digest()}
            history.repaired = sorted(wrong - {new.sums_digest(), new.decisions_digest()})
            history.retracted = []
        return history

    def _was_complete(self) -> bool:
        """Whether an earlier body said that the source had passed the bucket's end."""
        if self._history.edition and self._history.edition.is_complete:
            return True
        # With this very `until`, the source's reach may come from another body of the same run.
        if self._source is None or (
            self._history.edition and self._source.until == self._push.until
        ):
            return False
        return self._source.until is None or self._source.until >= self._period[1]

    def _record(self, change: Counts, lost_change: int) -> None:
        """Enter the change among the repairs, if it rewrote what had been counted."""
        push, was_complete = self._push, self._is_repair or self._was_complete()
        rewrite = rewrite_in(change, add_up(self._old), was_complete)
        if rewrite is None and self._is_repair and (labelled := labels_by_cell(change).total()):
            rewrite = Rewrite(labelled, change)
        if rewrite is None and was_complete and lost_change:
            rewrite = Rewrite(lost_change, Counts())
        if rewrite is None:
            return
        reason = push.reason or ""
        kind = digest(to_json([self._author, reason])) if push.replace else ""
        name = hourly("counts", f"{self._name} {kind}".rstrip(), self._now)
        repair = Repair("counts", name, self._author, reason, self._name)
        changes = [change if self._is_repair else rewrite.change]
        record_repair(
            self._connection,
            repair,
            push.model,
            rewrite.decisions,
            self._period,
            self._now,
            changes,
        )


def _outcomes_by_cell(sent: SentBucket) -> dict[int, list[int]]:
    return {cell: outcomes for _, cell, *outcomes in sent.rows.get("outcomes", ())}


def _events_in(connection: Connection, model_id: int, bucket: int) -> dict[int, list[int]]:
    """The outcomes, by cell, of a bucket's decisions that no source of finished counts sent."""
    if barring_sources(connection, model_id, [bucket]):
        return {}
    query = f"SELECT bucket, cell, {', '.join(OUTCOMES)} FROM counts WHERE model = ? AND bucket = ?"
    everything = SentBucket(
        {"outcomes": [*map(list, connection.execute(query, (model_id, bucket)))]}
    )
    texts = connection.execute(f"SELECT body {IN_BUCKET}", (model_id, bucket)).fetchall()
    events = add_up([everything], [SentBucket.decode(text) for (text,) in texts])
    return {cell: outcomes for _, cell, *outcomes in events.outcomes.tolist()}
