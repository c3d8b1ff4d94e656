"""What a run has seen of each bucket, besides its counts.

The service needs it to tell a bucket that has rightly shrunk from one of which the run was given
only a part.
"""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrow import from_numpy, is_valid, to_numpy
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import Loss
from fairgauge.spark.typed import MADE_UP_ID
from fairgauge.store.decisions.change import NULL

SAMPLE_SIZE = 16
Triples = list[tuple[int, int, int]]
"""Each a bucket, a key and a number, as in a row of counts."""


def id_hashes(ids: pa.Array) -> NDArray[np.uint64]:
    """A hash of each id, eight bytes at a time. Padding adds nothing, so any batch agrees."""
    ids = ids.fill_null("")
    width = pc.max(pc.binary_length(ids)).as_py() // 8 + 1
    padded = pc.ascii_rpad(ids, 8 * width, "\0").buffers()[2]
    words = np.frombuffer(padded, np.uint64, len(ids) * width).reshape(-1, width)
    weights = pd.util.hash_array(np.arange(1, width + 1)) | 1
    return np.asarray(pd.util.hash_array(words @ weights), np.uint64)


class BucketFacts:
    """What one task's shards show of each bucket. `length` is a bucket's, in seconds."""

    def __init__(self, length: int) -> None:
        self._length, self._withdrawn, self._latest = length, Counter[int](), list[int]()
        self._undated = Counter[int]()
        self._sample = np.zeros(0, np.int64)
        """In order. Each is a bucket's number in the upper 32 bits, and a hash in the lower."""

    def add(
        self, rows: pa.RecordBatch, ids: Ints, removed: Bools, counted_in: Ints, decided_at: Ints
    ) -> None:
        """Note one shard's rows. `ids` numbers their ids, or is -1.

        `counted_in` and `decided_at` go by that number. They say in which bucket an id's decision
        counts, and when that decision was sent.
        """
        times = to_numpy(rows["time"])
        numbers = times // (self._length * 10**6)
        decides = is_valid(rows["decision"])
        counted_in, decided_at = np.append(counted_in, NULL)[ids], np.append(decided_at, 0)[ids]
        is_elsewhere = (counted_in != NULL) & (counted_in != numbers * self._length)
        is_decision = to_numpy(rows["decision"], MISSING) >= 0
        is_decision |= to_numpy(pc.equal(rows["lost"], "decision"), False)
        # Until its decision was sent, such a row was counted, or lost, in the decision's place.
        stands_in = decides | is_valid(rows["undecided"])
        was_counted = is_decision | stands_in & (removed | (to_numpy(rows["sent"]) < decided_at))
        gone = np.flatnonzero(was_counted & (removed | is_elsewhere))
        names = np.where(ids[gone] < 0, -1 - gone, ids[gone])
        distinct = np.unique(np.column_stack([numbers[gone], names]), axis=0)
        self._withdrawn.update((distinct[:, 0] * self._length).tolist())

        if (counted := decides & ~removed & ~is_elsewhere).any():
            self._latest.append(times[counted].max().item() // 10**6)
            hashes = _lasting_hashes(rows["id"].filter(from_numpy(counted)), times[counted])
            self._keep_least(numbers[counted] << 32 | hashes)

    def add_undated(self, losses: list[Loss], now: float) -> None:
        """Count a table's rows with no usable time. Each run loses them at its own time."""
        for loss in losses:
            if loss.part == "decision" and not loss.sent and loss.time > now - 1:
                self._undated[int(loss.time) // self._length * self._length] += loss.number

    def _keep_least(self, keys: Ints) -> None:
        keys = np.sort(np.concatenate([self._sample, keys]))
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        buckets = keys >> 32
        is_least = np.ones(len(keys), bool)
        is_least[SAMPLE_SIZE:] = buckets[SAMPLE_SIZE:] != buckets[:-SAMPLE_SIZE]
        self._sample = keys[is_least]

    def latest(self) -> Triples:
        """The time of the latest decision that counts, as the key."""
        if not self._latest:
            return []
        at = max(self._latest)
        return [(at // self._length * self._length, at, 1)]

    def withdrawn(self) -> Triples:
        """How many decisions were revised away from each bucket, erased or retracted."""
        return [(start, 0, number) for start, number in self._withdrawn.items()]

    def undated(self) -> Triples:
        return [(start, 0, number) for start, number in self._undated.items()]

    def sample(self) -> Triples:
        """The least hashes of each bucket's ids, as the keys."""
        return [((key >> 32) * self._length, key % 2**32, 1) for key in self._sample.tolist()]


def _lasting_hashes(ids: pa.Array, times: Ints) -> Ints:
    """32 bits for each decision, that every run gives it. One without an id goes by its time."""
    hashes = id_hashes(ids)
    if pc.any(pc.starts_with(ids, "spark ")).as_py():
        is_made_up = to_numpy(pc.match_substring_regex(ids, MADE_UP_ID))
        hashes = np.where(is_made_up, pd.util.hash_array(times), hashes)
    return (hashes >> np.uint64(32)).astype(np.int64)
