"""Ways for the lender's decisions to reach a store: as events, whole or not, as counts, in bulk."""

import time
from collections.abc import Iterator
from itertools import pairwise
from math import prod

import httpx
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import harness
from fairgauge.base.groups import Cell
from fairgauge.base.times import DAY, HOUR
from fairgauge.counts.counts import Counts
from fairgauge.counts.ledger import Ledger
from fairgauge.store.decisions.cells import NO_CELL, Cells
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.definitions import recorded_model_id
from fairgauge.store.ledger import add_to_ledger
from lender_log import ATTRIBUTES, MODEL_NAME, THRESHOLD, WEIGHTS, Log
from support.project import Project
from support.servers import Service

_VALUES = {name: list(weights) for name, weights in WEIGHTS.items()}
_SHAPE = [len(values) for values in _VALUES.values()]


def _periods(start: int, end: int, length: int) -> Iterator[tuple[int, int]]:
    return pairwise([*range(start, end, length), end])


def _buckets(decisions: pa.Table) -> np.ndarray:
    return decisions["time"].cast(pa.int64()).to_numpy() // HOUR * HOUR


def as_events(project: Project, log: Log, start: int, end: int) -> None:
    """Load a period with `ingest`. Decisions that the store already has are repeats."""
    path = project.folder / f"decisions-{end}.parquet"
    pq.write_table(log.between(start, end), path)
    harness.run(*harness.FAIRGAUGE, "ingest", path, "-c", project.config)


def as_damaged_events(project: Project, log: Log, start: int, end: int) -> None:
    """Load a period as a feed with faults that change no count and trip no guard.

    Attributes come ahead of their decisions. For every ten decisions, one more application never
    gets a decision, and for every 200 of a group, one more has a score that is rejected.
    """
    for first, until in _periods(start, end, 30 * DAY):
        decisions = log.between(first, until)
        by_group = decisions.sort_by([("sex", "ascending"), ("race", "ascending")])
        withdrawn, rejected = _others(decisions, 10, "withdrawn"), _others(by_group, 200, "bad")
        ahead = pa.concat_tables([decisions, withdrawn]).select(["id", "time", *ATTRIBUTES])
        unreadable = pa.array(np.full(len(rejected), np.inf))
        rejected = rejected.set_column(rejected.column_names.index("score"), "score", unreadable)
        # With their attributes the decisions would look like whole rows sent again, and no habit.
        decided = decisions.drop_columns(ATTRIBUTES)
        pieces = {
            "attributes": ahead,
            "decisions": pa.concat_tables([decided, rejected], promote_options="default"),
        }
        for name, table in pieces.items():
            path = project.folder / f"{name}-{until}.parquet"
            pq.write_table(table, path)
            harness.run(*harness.FAIRGAUGE, "ingest", path, "-c", project.config)


def _others(decisions: pa.Table, every: int, prefix: str) -> pa.Table:
    """Copies of one in `every` decisions, under ids of their own."""
    chosen = decisions.take(np.arange(0, len(decisions), every))
    ids = pc.binary_join_element_wise(prefix, chosen["id"], "-")
    return chosen.drop_columns("id").append_column("id", ids).select(decisions.column_names)


def as_counts(project: Project, log: Log, start: int, end: int) -> None:
    """Post a period to `/v1/counts`, as a warehouse would. It must start with a bucket."""
    with (
        harness.until_stopped(Service(project)) as service,
        httpx.Client(base_url=service.url, timeout=600, trust_env=False) as client,
    ):
        for first, until in _periods(start, end, DAY):
            body = {"version": 1, "model": MODEL_NAME, "source": "warehouse", "until": until}
            body["buckets"] = _counted(log.between(first, until))
            client.post("/v1/counts", content=msgspec.json.encode(body)).raise_for_status()


def _counted(decisions: pa.Table) -> list[dict[str, object]]:
    """The `buckets` of a body of finished counts."""
    keys = ["bucket", "score", "label", *ATTRIBUTES]
    in_buckets = decisions.append_column("bucket", [_buckets(decisions)])
    rows_by_start = {}
    for row in in_buckets.group_by(keys).aggregate([([], "count_all")]).to_pylist():
        attributes = {name: row[name] for name in ATTRIBUTES}
        outcome = {"score": row["score"], "label": row["label"], "n": row["count_all"]}
        rows_by_start.setdefault(row["bucket"], []).append({"attributes": attributes, **outcome})
    return [{"start": start, "rows": rows} for start, rows in sorted(rows_by_start.items())]


def in_bulk(project: Project, log: Log, start: int, end: int) -> None:
    """Add a period's sums with the function in which both other ways end, a month to a commit.

    The store gets no row for each decision, and so is as it would be once `label_wait` had passed.
    """
    cell_ids = np.full(prod(_SHAPE), NO_CELL)
    for period in _periods(start, end, 30 * DAY):
        decisions = log.between(*period)
        codes = [pc.index_in(decisions[name], pa.array(_VALUES[name])) for name in ATTRIBUTES]
        combinations = np.ravel_multi_index([column.to_numpy() for column in codes], _SHAPE)
        scores, buckets = decisions["score"].to_numpy(), _buckets(decisions)
        with project.store.write() as connection:
            model_id = recorded_model_id(connection, MODEL_NAME)
            cells = Cells(model_id, project.workspace.config.models[MODEL_NAME])
            cells.refresh(connection)
            new = np.unique(combinations[cell_ids[combinations] == NO_CELL])
            cell_ids[new] = cells.id_of_each([_admitted(cells, number) for number in new])
            counts = Counts.from_columns(
                [],
                cell=cell_ids[combinations],
                decision=scores >= THRESHOLD,
                label=decisions["label"].to_numpy(),
                score=scores,
                bucket=buckets,
            )
            table = DecisionTable(connection, model_id)
            table.add_counts(counts, np.unique(buckets).tolist(), time.time())
            add_to_ledger(connection, model_id, Ledger(arrived=len(scores), counted=len(scores)))


def _admitted(cells: Cells, combination: int) -> Cell:
    codes = zip(ATTRIBUTES, np.unravel_index(combination, _SHAPE), strict=True)
    return tuple((name, cells.admit(name, _VALUES[name][n])) for name, n in codes)
