"""Delivers a frame of counts to a service, or straight to its store."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.client import RETRIED, pause
from fairgauge.counts.families import KEYS, SUMMED
from fairgauge.counts.pushed import VERSION
from fairgauge.read.documents import load_config
from fairgauge.read.pushed import Bucket, definition_digest, read_push
from fairgauge.read.tables.arguments import AnyPath
from fairgauge.read.tables.spark_frame import plain_errors
from fairgauge.spark.joining import LATEST, LOST, WIDTH
from fairgauge.workspace.repairing import take_counts
from fairgauge.workspace.workspace import Workspace

_ATTEMPTS = 12
_MOST_LOST_CELLS = 1000
"""In one bucket. The smallest losses beyond them are sent without their attributes."""
_BODY_BYTES = MAX_BODY_BYTES // 8


def publish(
    counts: DataFrame,
    *,
    config: AnyPath,
    model: str | None = None,
    url: str | None = None,
    token: str | None = None,
    source: str = "spark",
    until: float | None = None,
) -> dict[str, int]:
    """Each bucket replaces what `source` sent for it before. Without `url`, the store is written.

    `until` is the time that the counts reach to: by default, that of the latest decision. The token
    is by default `FAIRGAUGE_TOKEN`. Gives the `buckets`, their `decisions`, and those `rejected`.
    """
    name, spec = load_config(Path(config)).model(model)
    head = {
        "version": VERSION,
        "model": name,
        "source": source,
        "definition": definition_digest(spec),
    }
    columns = "start long, body binary, decisions long, rejected long, latest long"
    # Spark does not merge the partitions of a frame that it keeps, and each one costs a task.
    tasks = 2 * counts.sparkSession.sparkContext.defaultParallelism
    buckets = counts.repartition(tasks, "bucket").groupBy("bucket").applyInArrow(_as_body, columns)
    totals, reach = dict.fromkeys(("buckets", "decisions", "rejected"), 0), None
    waiting: list[Any] = []
    with plain_errors(), _target(Path(config), url, token, source) as send:

        def flush(reach: float) -> None:
            send(msgspec.json.encode(head | {"until": reach, "buckets": waiting}))
            waiting.clear()

        # In order, so that a run which is cut off never claims to reach further than it does.
        for row in buckets.persist().orderBy("start").toLocalIterator():
            if waiting and sum(map(len, waiting)) + len(row.body) > _BODY_BYTES:
                flush(reach or _start_of(waiting[0]))
            waiting.append(msgspec.Raw(bytes(row.body)))
            reach = row.latest or (row.start if row.decisions else reach)
            totals["buckets"] += 1
            totals["decisions"] += row.decisions
            totals["rejected"] += row.rejected
        buckets.unpersist()
        if waiting or until:
            flush(until or reach or _start_of(waiting[0]))
    return totals


def _start_of(bucket: msgspec.Raw) -> float:
    return float(msgspec.json.decode(bucket, type=Bucket).start)


def _as_body(table: pa.Table) -> pa.Table:
    """One bucket's rows, as `POST /v1/counts` takes them."""
    rows, start = table.combine_chunks().to_batches()[0], table["bucket"][0].as_py()
    sums, keys = rows["sums"].flatten().to_numpy().reshape(-1, WIDTH), rows["key"].to_numpy()
    families = rows["family"].to_numpy(zero_copy_only=False)
    texts = rows["cell"].to_numpy(zero_copy_only=False)
    cells = sorted(set(texts[~np.isin(families, [LOST, LATEST])]))
    index = pc.index_in(rows["cell"], pa.array(cells, rows["cell"].type)).fill_null(-1).to_numpy()
    body = Bucket(start, cells=[*map(msgspec.json.decode, cells)])
    for family, names in KEYS.items():
        if (own := families == family).any():
            parts = [index[own], keys[own]][: len(names) - 1]
            body.sums[family] = np.column_stack([*parts, sums[own, : len(SUMMED[family])]]).tolist()
    lost = zip(sums[families == LOST, 0].tolist(), texts[families == LOST], strict=True)
    for n, text in sorted(lost, reverse=True):
        part, cell = msgspec.json.decode(text)
        body.rejected[part] = body.rejected.get(part, 0) + n
        if cell and len(body.rejected_in) < _MOST_LOST_CELLS:
            body.rejected_in.append((part, cell, n))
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
    config: Path, url: str | None, token: str | None, source: str
) -> Iterator[Callable[[bytes], object]]:
    if url is None:
        with Workspace(config) as workspace:
            models = workspace.config.models
            workspace.store.definitions.record(models, time.time())
            yield lambda body: take_counts(workspace, read_push(body, models, time.time()), source)
        return
    token = token or os.environ.get("FAIRGAUGE_TOKEN")
    headers = {"authorization": f"Bearer {token.strip()}"} if token else {}
    with httpx.Client(headers=headers, timeout=120) as client:
        yield lambda body: _post(client, f"{url.rstrip('/')}/v1/counts", body)


def _post(client: httpx.Client, url: str, body: bytes) -> None:
    for attempt in range(_ATTEMPTS):
        try:
            response = client.post(url, content=body)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError):
            raise InputError(
                "the URL must start with http:// or https://, and the token be plain"
            ) from None
        except httpx.HTTPError:
            response = None
        if response is not None and response.status_code not in RETRIED:
            if response.is_success:
                return
            answer = f"HTTP {response.status_code}: {response.text[:300]}"
            raise InputError(f"the service refuses the counts ({answer})")
        time.sleep(pause(attempt, response))
    raise InputError("the service cannot be reached, or is busy; it is safe to run the job again")
