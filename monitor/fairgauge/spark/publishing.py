"""Delivers a frame of counts to a service, or straight to its store."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from fairgauge.base.errors import InputError
from fairgauge.client import BATCH_BYTES
from fairgauge.config.digest import definition_digest
from fairgauge.counts.families import KEYS, SUMMED
from fairgauge.counts.pushed import VERSION, HeldBucket, PushAnswer
from fairgauge.read.documents import load_config
from fairgauge.read.pushed import Bucket, read_push
from fairgauge.read.tables.arguments import AnyPath
from fairgauge.read.tables.spark_frame import plain_errors
from fairgauge.spark.bucket_facts import SAMPLE_SIZE
from fairgauge.spark.counting import without_removed
from fairgauge.spark.joining import LATEST, LOST, SAMPLE, UNDATED, WIDTH, WITHDRAWN
from fairgauge.spark.posting import ServiceClient
from fairgauge.spark.removal_record import RemovalRecord
from fairgauge.workspace.counts_answer import why_held
from fairgauge.workspace.derived_sums import catch_up_sums
from fairgauge.workspace.repairing import take_counts
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger("fairgauge.spark")
_MOST_LOST_CELLS = 1000
"""The limit for one bucket. The smallest losses beyond them are sent without their attributes."""
_BUCKETS_BYTES = BATCH_BYTES - 50_000
"""The most that one body's buckets take. The rest is room for its other keys."""


class HeldBackError(InputError):
    """The service held some buckets back. It took all the others."""

    def __init__(self, held: list[HeldBucket], totals: dict[str, int]) -> None:
        super().__init__(why_held(held))
        self.held, self.totals = held, totals


def publish(
    counts: DataFrame,
    *,
    config: AnyPath,
    model: str | None = None,
    url: str | None = None,
    token: str | None = None,
    source: str = "spark",
    until: float | None = None,
    add: bool = False,
    replace: bool = False,
    reason: str | None = None,
    by: str | None = None,
    counted_at: float | None = None,
    complete: Collection[int] | None = None,
    sifted: bool = False,
) -> dict[str, int]:
    """Deliver counts. Each bucket replaces what `source` sent for it before.

    They go to the service at `url`, or without one straight to the store. `until` is the time that
    the counts reach to: by default, that of the latest decision. The token is by default
    `FAIRGAUGE_TOKEN`. Returns the numbers of `buckets`, of their `decisions`, and of `rejected`.

    A bucket that would lose decisions is held back, unless its start is in `complete` or `replace`
    is set. So is one that holds events, unless `add` is set. `counted_at` is when the input was
    read, by default now. What was erased or retracted is taken out here, unless the counts have
    been `sifted` of it already.
    """
    name, spec = load_config(Path(config)).model(model)
    head = {
        "version": VERSION,
        "model": name,
        "source": source,
        "definition": definition_digest(spec),
        "counted_at": time.time() if counted_at is None else counted_at,
        "partial": True,
    }
    options = {"adds": add, "replace": replace, "reason": reason, "by": by}
    head |= {key: value for key, value in options.items() if value}
    if not sifted:
        removals = RemovalRecord(Path(config), name, source, url, token).fetch()
        counts = without_removed(counts, removals)
    totals, answers = dict.fromkeys(("buckets", "decisions", "rejected"), 0), list[PushAnswer]()
    with plain_errors(), _target(Path(config), name, url, token, source) as send:
        for buckets, reach in _bodies(_buckets(counts, frozenset(complete or ())), until, totals):
            body = head | {"until": reach, "buckets": buckets}
            # Only a state, which says what is complete, knows the decisions of earlier runs.
            if spec.fields.revision and complete is None and not answers:
                body["revises"] = True
            answers.append(send(msgspec.json.encode(body)))
    for warning in dict.fromkeys(answer["warning"] for answer in answers if "warning" in answer):
        log.warning("%s", warning)
    if held := [bucket for answer in answers for bucket in answer.get("held", ())]:
        raise HeldBackError(held, totals)
    return totals


def _buckets(counts: DataFrame, complete: frozenset[int]) -> Iterator[Any]:
    """A row for each bucket, in order, so that a run that is cut off never claims too much."""

    def as_body(table: pa.Table) -> pa.Table:
        return _as_body(table, complete)

    columns = "start long, body binary, decisions long, rejected long, latest long"
    buckets = counts.groupBy("bucket").applyInArrow(as_body, columns)
    return buckets.orderBy("start").toLocalIterator()


def _bodies(
    buckets: Iterator[Any], until: float | None, totals: dict[str, int]
) -> Iterator[tuple[list[msgspec.Raw], float]]:
    """Each body's buckets, and the time that it reaches to. They are added to the `totals`."""
    waiting: list[msgspec.Raw] = []
    size, reach = 0, None
    for row in buckets:
        if waiting and size + len(row.body) > _BUCKETS_BYTES:
            so_far = reach or _start_of(waiting[0])
            yield waiting, min(so_far, until or so_far)
            waiting, size = [], 0
        waiting.append(msgspec.Raw(bytes(row.body)))
        size += len(row.body) + len(",")
        reach = row.latest or (row.start if row.decisions else reach)
        totals["buckets"] += 1
        totals["decisions"] += row.decisions
        totals["rejected"] += row.rejected
    if waiting or until:
        yield waiting, until or reach or _start_of(waiting[0])


def _start_of(bucket: msgspec.Raw) -> float:
    return float(msgspec.json.decode(bucket, type=Bucket).start)


def _as_body(table: pa.Table, complete: Collection[int]) -> pa.Table:
    """One bucket's rows, as `POST /v1/counts` takes them."""
    rows, start = table.combine_chunks().to_batches()[0], table["bucket"][0].as_py()
    sums, keys = rows["sums"].flatten().to_numpy().reshape(-1, WIDTH), rows["key"].to_numpy()
    families = rows["family"].to_numpy(zero_copy_only=False)
    texts = rows["cell"].to_numpy(zero_copy_only=False)
    cells = sorted(set(texts[np.isin(families, [*KEYS])]))
    index = pc.index_in(rows["cell"], pa.array(cells, rows["cell"].type)).fill_null(-1).to_numpy()
    body = Bucket(start, cells=[*map(msgspec.json.decode, cells)])
    for family, names in KEYS.items():
        if (in_family := families == family).any():
            parts = [index[in_family], keys[in_family]][: len(names) - 1]
            body.sums[family] = np.column_stack(
                [*parts, sums[in_family, : len(SUMMED[family])]]
            ).tolist()
    lost = zip(sums[families == LOST, 0].tolist(), texts[families == LOST], strict=True)
    for n, text in sorted(lost, reverse=True):
        part, cell = msgspec.json.decode(text)
        body.rejected[part] = body.rejected.get(part, 0) + n
        if cell and len(body.rejected_in) < _MOST_LOST_CELLS:
            body.rejected_in.append((part, cell, n))
    body.withdrawn = int(sums[families == WITHDRAWN, 0].sum())
    body.undated = int(sums[families == UNDATED, 0].sum())
    body.sample = np.unique(keys[families == SAMPLE])[:SAMPLE_SIZE].tolist()
    if start in complete:
        body.partial = False
    summary = {
        "start": start,
        "body": msgspec.json.encode(body),
        "decisions": int(sums[families == "outcomes"].sum()),
        "rejected": body.rejected.get("decision", 0),
        "latest": int(keys[families == LATEST].max(initial=0)),
    }
    return pa.Table.from_pylist([summary])


@contextmanager
def _target(
    config: Path, model: str, url: str | None, token: str | None, source: str
) -> Iterator[Callable[[bytes], PushAnswer]]:
    """A function that delivers one body, to the service or to the store."""
    if url is not None:
        with closing(ServiceClient(url, token)) as service:
            yield lambda body: service.post_counts(model, body)
        return
    with Workspace(config) as workspace:
        models = workspace.config.models
        workspace.store.definitions.record(models, time.time())

        def take(body: bytes) -> PushAnswer:
            push = read_push(body, models, time.time())
            return take_counts(workspace, push, push.by or source)

        yield take
        catch_up_sums(workspace)
