"""One source's bucket of finished counts as the table `pushed` holds it. Its cells are ids."""

from collections import Counter
from collections.abc import Collection, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from fairgauge.base.groups import Cell
from fairgauge.base.limits import MAX_SECONDS_AHEAD
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, KEYS, Family
from fairgauge.counts.pushed import PushedBucket
from fairgauge.counts.resent import labels_by_cell, without_labels
from fairgauge.counts.sums import merge_rows
from fairgauge.store.backends.database import digest, to_json
from fairgauge.store.cell_ids import NO_CELL
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.change import NULL
from fairgauge.store.lost_sums import SumKey


class Edition(msgspec.Struct):
    """What identifies the body that a bucket came in, and puts it in order with other bodies."""

    digest: str
    """A digest of the bucket's sums and of what the body stated, so a retry has the same."""
    as_of: float
    """See `Push.as_of`."""
    arrival: float
    is_complete: bool
    """The body reached past the bucket's end."""
    sample: tuple[int, ...] = ()
    """See `PushedBucket.sample`."""
    undated: int = 0
    """See `PushedBucket.undated`."""

    def has_most_ids_of(self, stored: "Edition") -> bool:
        return 2 * len(set(stored.sample).intersection(self.sample)) >= max(len(stored.sample), 1)

    def ids_missed(self, stored: "Edition") -> int:
        """How many ids of the stored sample this one would hold, had its source seen them."""
        if not self.sample:
            return 0
        missed = set(stored.sample).difference(self.sample)
        if len(self.sample) < len(stored.sample):
            return len(missed)
        return sum(id_ < self.sample[-1] for id_ in missed)

    def is_older_than(self, stored: "Edition") -> bool:
        """Whether this body was counted before the stored one.

        A time that was still ahead when it arrived does not block the bodies that follow it.
        """
        if stored.as_of > self.arrival + MAX_SECONDS_AHEAD:
            return False
        is_ahead = self.as_of > self.arrival
        return self.as_of < (stored.as_of if is_ahead else min(stored.as_of, stored.arrival))


class Retracted(msgspec.Struct):
    """What one retraction took out of a bucket."""

    cells: list[int] | None
    """None if it took all."""
    digest: str
    """The `decisions_digest` of what those cells held."""


class History(msgspec.Struct, omit_defaults=True):
    """What keeps a bucket's past from coming back."""

    edition: Edition | None = None
    """The edition of the present sums. A store of format 3 did not keep it."""
    earlier: list[str] = []
    """The digests of the latest editions before it."""
    repaired: list[str] = []
    """The digests of sums that a body with `replace` put right."""
    retracted: list[Retracted] = []


class SentBucket(msgspec.Struct):
    """The sums and the losses that one source last sent for one bucket, with their history."""

    rows: dict[Family, list[list[int]]] = {}
    lost: dict[str, int] = {}
    lost_by_cell: list[tuple[str, int, int]] = []
    counted_under: int = NULL
    history: History = msgspec.field(default_factory=History)

    @classmethod
    def decode(cls, text: str) -> "SentBucket":
        return msgspec.json.decode(text, type=cls)

    @classmethod
    def admit(cls, bucket: PushedBucket, cells: Cells) -> "SentBucket":
        """A bucket with its cells stored. The largest get slots first, so the smallest overflow."""
        counts, sizes = bucket.counts, np.zeros(len(bucket.counts.cells))
        np.add.at(sizes, counts.outcomes[:, 1], counts.statistics.total())
        ids, sent = np.zeros(len(sizes), np.int64), cls({}, bucket.lost, [], cells.counted_under)
        order = np.argsort(-sizes, kind="stable").tolist()
        admitted: list[Cell] = [
            tuple(sorted((name, cells.admit(name, value)) for name, value in counts.cells[index]))
            for index in order
        ]
        ids[order] = cells.id_of_each(admitted)
        for family, keys in KEYS.items():
            rows = counts.rows(family).copy()
            rows[:, 1] = ids[rows[:, 1]]
            if merged := merge_rows(rows, len(keys)).tolist():
                sent.rows[family] = merged
        lost = ((part, cells.id_of_lost(cell), n) for part, cell, n in bucket.lost_by_cell)
        sent.lost_by_cell = sorted(lost)
        return sent

    @property
    def counts(self) -> Counts:
        return Counts().with_rows(
            {
                family: np.array(self.rows.get(family, ()), np.int64).reshape(-1, len(columns))
                for family, columns in COLUMNS.items()
            }
        )

    @property
    def counted(self) -> int:
        return self.by_cell().total()

    @property
    def size(self) -> int:
        """The number of decisions that it speaks of, counted or lost."""
        return self.counted + self.lost.get("decision", 0)

    @property
    def labelled(self) -> int:
        return labels_by_cell(self.counts).total()

    def by_cell(self) -> Counter[int]:
        """The number of counted decisions in each cell."""
        return Counter({row[1]: sum(row[2:]) for row in self.rows.get("outcomes", ())})

    def cells(self) -> list[int]:
        """The cells in which it has counted or lost something."""
        return sorted({*self.by_cell(), *(cell for _, cell, _ in self.lost_by_cell)})

    def sums_digest(self) -> str:
        rows = [self.rows.get(family, []) for family in KEYS]
        lost = sorted((part, n) for part, n in self.lost.items() if n)
        return digest(to_json([rows, lost, self.lost_by_cell]))

    def decisions_digest(self) -> str:
        """A digest that stays the same while only labels and actuals change."""
        decided = without_labels(self.counts)
        rows = [decided.rows(family).tolist() for family in KEYS]
        return digest(to_json([rows, self.lost.get("decision", 0)]))

    def lost_sums(self, bucket: int) -> Counter[SumKey]:
        sums = Counter(
            {SumKey(bucket, name, "rejected", NO_CELL): n for name, n in self.lost.items()}
        )
        for part, cell, n in self.lost_by_cell:
            sums[SumKey(bucket, part, "rejected", cell)] += n
            sums[SumKey(bucket, part, "rejected", NO_CELL)] -= n
        return sums

    def by_settings(self, sign: int) -> list[tuple[int, ...]]:
        """The rows that add it to the table `by_settings`, or with -1 take it out."""
        rows = self.rows.get("outcomes", []) if self.counted_under != NULL else []
        return [(*row[:2], self.counted_under, sign * sum(row[2:])) for row in rows]

    def split(self, cells: Collection[int] | None) -> tuple["SentBucket", "SentBucket"]:
        """What these cells hold, or all of them, and the rest, which keeps the history."""
        if cells is None:
            return self, replace(self, rows={}, lost={}, lost_by_cell=[])
        chosen = set(cells)
        inside, rest = SentBucket(), replace(self, rows={}, lost=dict(self.lost), lost_by_cell=[])
        for family, rows in self.rows.items():
            for row in rows:
                (inside if row[1] in chosen else rest).rows.setdefault(family, []).append(row)
        for part, cell, n in self.lost_by_cell:
            (inside if cell in chosen else rest).lost_by_cell.append((part, cell, n))
            if cell in chosen:
                inside.lost[part] = inside.lost.get(part, 0) + n
                rest.lost[part] -= n
        return inside, rest

    def without_retracted(self, retractions: Sequence[Retracted]) -> "SentBucket":
        """The bucket without the very decisions that were retracted. Other counts stay."""
        kept = self
        for retracted in retractions:
            inside, rest = kept.split(retracted.cells)
            if inside.decisions_digest() == retracted.digest:
                kept = rest
        return kept


def add_up(added: Sequence[SentBucket], taken: Sequence[SentBucket] = ()) -> Counts:
    """The sums of some buckets, less those of others."""
    signed = [(sent.counts, 1) for sent in added] + [(sent.counts, -1) for sent in taken]
    sums = {}
    for family, keys in KEYS.items():
        parts = [Counts().rows(family)]
        for counts, sign in signed:
            counts.rows(family)[:, len(keys) :] *= sign
            parts.append(counts.rows(family))
        sums[family] = merge_rows(np.concatenate(parts), len(keys))
    return Counts().with_rows(sums)
