"""Brings each id's rows together, and counts them by the service's own rules.

Rows are not shuffled one by one, which would cost more than all the rest. They are split into
shards by their ids, and Spark moves each shard's rows as one block of Arrow data.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import msgspec
import numpy as np
import pyarrow as pa

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import from_numpy, is_valid, to_numpy
from fairgauge.base.groups import Cell, fold
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.families import KEYS, SUMMED
from fairgauge.counts.undecided import CAUSES, is_habit, is_overdue
from fairgauge.read.counting import Total
from fairgauge.read.tables.spark_frame import enlarged
from fairgauge.spark.bucket_facts import BucketFacts, id_hashes
from fairgauge.spark.removing import losses_in, removed_from_shard, subject_attributes
from fairgauge.spark.typed import Batches, Job
from fairgauge.store.decisions.assembly import Assembly
from fairgauge.store.decisions.change import Change, empty_rows, undecided_sums
from fairgauge.store.decisions.standing_losses import (
    conflict_losses,
    part_and_cause,
    standing_losses,
)

SHARDS = "shard int, block binary"
"""The schema of the rows that are shuffled."""
WIDTH = max(map(len, SUMMED.values()))
"""The most sums that a row of any family has."""
SUMS = "bucket long, cell string, family string, key long, " + ", ".join(
    f"sum{n} long" for n in range(WIDTH)
)
LOST, LATEST = "lost", "latest"
"""Two more families. A loss has its part and its cell for a cell, and the latest decision its time
for a key."""
WITHDRAWN, UNDATED, SAMPLE = "withdrawn", "undated", "sample"
"""Three families with no cell, for the keys of a bucket that have these names. A sample has a row
for each hash, which is its key."""
_ROWS_SHARDED_AT_ONCE = 500_000
_LostKey = tuple[int, str, Cell]
"""A bucket, a part and a cell."""


def to_shards(count: int, batches: Batches) -> Batches:
    """Split typed rows into `count` shards by their ids, as rows of the schema SHARDS."""
    for batch in enlarged(batches, _ROWS_SHARDED_AT_ONCE):
        shards = _shards(batch["id"], count)
        order = np.argsort(shards.astype(np.uint16), kind="stable")
        filled = [n for n, column in enumerate(batch.columns) if column.null_count < len(column)]
        batch, sizes = batch.select(filled).take(order), np.bincount(shards, minlength=count)
        present, ends = np.flatnonzero(sizes), sizes.cumsum()
        blocks = [_packed(batch.slice(ends[n] - sizes[n], sizes[n])) for n in present]
        yield pa.record_batch({"shard": present.astype(np.int32), "block": pa.array(blocks)})


def _shards(ids: pa.Array, count: int) -> Ints:
    return np.asarray(id_hashes(ids) % count, np.int64)


def _packed(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue().to_pybytes())


def _unpacked(job: Job, blocks: list[pa.Buffer]) -> pa.RecordBatch:
    tables = [job.schema.empty_table(), *(pa.ipc.open_stream(block).read_all() for block in blocks)]
    (whole,) = pa.concat_tables(tables, promote_options="default").combine_chunks().to_batches()
    return whole


class _ShardCells:
    """One shard's cells. Every value is admitted: those past `max_values` overflow when stored."""

    def __init__(self) -> None:
        self._spelt: dict[tuple[str, str], str] = {}
        self._ids: dict[Cell, int] = {}
        self._pairs: list[Cell] = []

    def admit(self, attribute: str, value: str) -> str:
        return self._spelt.setdefault((attribute, fold(value)), value)

    def id_of_each(self, cells: Sequence[Cell]) -> list[int]:
        for pairs in cells:
            if pairs not in self._ids:
                self._ids[pairs] = len(self._pairs)
                self._pairs.append(pairs)
        return [self._ids[pairs] for pairs in cells]

    def pairs_of_each(self, ids: Sequence[int]) -> list[Cell]:
        return [self._pairs[cell] for cell in ids]

    @property
    def all(self) -> list[Cell]:
        return self._pairs


def count_shards(job: Job, batches: Batches) -> Batches:
    """Count blocks, which must come shard by shard, into rows of the schema SUMS."""
    blocks = (
        pair
        for batch in batches
        for pair in zip(batch["shard"].to_pylist(), batch["block"], strict=True)
    )
    total, lost, facts = Total(), Counter[_LostKey](), BucketFacts(job.model.bucket)
    for _, pairs in groupby(blocks, itemgetter(0)):
        rows = _unpacked(job, [block.as_buffer() for _, block in pairs])
        total.add(_count_shard(job, rows, lost, facts))
    yield from _as_rows(total.total())
    if lost:
        texts = [msgspec.json.encode([part, dict(cell)]).decode() for _, part, cell in lost]
        buckets, numbers = [bucket for bucket, _, _ in lost], np.array([*lost.values()])
        yield _rows(LOST, buckets, texts, [0] * len(lost), numbers[:, None])
    for family, triples in (
        (LATEST, facts.latest()),
        (WITHDRAWN, facts.withdrawn()),
        (UNDATED, facts.undated()),
        (SAMPLE, facts.sample()),
    ):
        if triples:
            starts, keys, numbers = np.array(triples, np.int64).T
            yield _rows(family, starts, [""] * len(starts), keys, numbers[:, None])


def _count_shard(
    job: Job, rows: pa.RecordBatch, lost: Counter[_LostKey], facts: BucketFacts
) -> Counts:
    """The counts of one shard's rows. Its losses and other facts go to `lost` and `facts`."""
    coded, cells = rows["id"].dictionary_encode(), _ShardCells()
    order = np.lexsort([to_numpy(rows[name]) for name in ("position", "place", "sent", "run")])
    index, is_loss = to_numpy(coded.indices, -1), is_valid(rows["lost"])[order]
    removed = removed_from_shard(job, rows, order, index)
    is_removed, rows_with_ids = removed[order], rows
    # Python's texts are slow to make, so here each id goes by its number.
    stored = empty_rows(len(coded.dictionary)) | {"id": np.arange(len(coded.dictionary))}
    rows = rows.set_column(rows.schema.get_field_index("id"), "id", coded.indices)
    assembly = Assembly(stored, cells, job.model.bucket)
    taken = order[~is_loss & ~is_removed]
    events = rows.take(from_numpy(taken))
    if len(events):
        assembly.apply(events, index[taken], job.now)
    if events["known"].null_count < len(events):
        assembly.fill(subject_attributes(job, events))
    change = assembly.settle()
    decider_sent = np.append(to_numpy(events["sent"]), 0)[assembly.decided_by]
    facts.add(rows_with_ids, index, removed, change.after["bucket"], decider_sent)

    losses = losses_in(rows.take(from_numpy(order[is_loss & ~is_removed])))
    facts.add_undated(losses, job.now)
    if len(events):
        for conflicts in conflict_losses(assembly, events).values():
            losses += conflicts
    for loss in losses:
        if loss.id is None:
            lost[assembly.bucket_at(loss.time), loss.part, loss.cell] += loss.number
    standing = standing_losses({}, losses, assembly)
    for (_, name), loss_sum in standing.items():
        lost[loss_sum.bucket, part_and_cause(name)[0], loss_sum.cell] += loss_sum.number
    assembly.forget_undecided([id_ for id_, name in standing if name == "decision"])
    for bucket, cell, n in _lost_decisions(job, assembly, change):
        lost[bucket, "decision", cells.all[cell]] += n
    counts = change.counts()
    return Counts(cells.all).with_rows({family: counts.rows(family) for family in KEYS})


def _lost_decisions(job: Job, assembly: Assembly, change: Change) -> Iterator[list[int]]:
    """The bucket, cell and number of the attributes whose decision seems lost.

    Only one shard is at hand, so any that met their decision here may show a habit.
    """
    sums = undecided_sums(change.after, job.model.bucket)
    decided = int((change.after["decision"] != MISSING).sum())
    for kind, cause in CAUSES.items():
        if not is_habit(int((assembly.joined[:, 1] == kind).sum()), decided, least=1):
            chosen = (sums[:, 1] == kind) & is_overdue(cause, sums[:, 0], job.now)
            yield from sums[chosen][:, [0, 2, 3]].tolist()


def _as_rows(counts: Counts) -> Iterator[pa.RecordBatch]:
    cells = pa.array(
        [msgspec.json.encode(dict(cell)).decode() for cell in counts.cells], pa.string()
    )
    for family, keys in KEYS.items():
        if len(rows := counts.rows(family)):
            third = rows[:, 2] if len(keys) > 2 else np.zeros(len(rows), np.int64)
            yield _rows(family, rows[:, 0], cells.take(rows[:, 1]), third, rows[:, len(keys) :])


def _rows(family: str, buckets: object, cells: object, keys: object, sums: Ints) -> pa.RecordBatch:
    columns = {
        "bucket": buckets,
        "cell": cells,
        "family": pa.repeat(family, len(sums)),
        "key": keys,
    }
    sums = np.pad(sums, ((0, 0), (0, WIDTH - sums.shape[1])))
    return pa.record_batch(columns | {f"sum{n}": column for n, column in enumerate(sums.T)})
