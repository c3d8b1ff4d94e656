"""A PostgreSQL table as a source: its first load beside `ingest`, and a poll that finds nothing."""

import io
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psycopg
import pyarrow as pa
from pyarrow import csv, parquet

import harness
from fairgauge.base.times import DAY
from fairgauge.sources.sql.poller import SqlPoller
from harness import compare, new_project, require, serving, show, stored_tally
from stream import ATTRIBUTES, CELLS, Tally
from support.project import Project
from support.servers import Postgres

ROWS = 5_000_000
IDLE_POLLS = 30
_AT_ONCE = 250_000
_COLUMNS = (
    "id uuid, time timestamptz, score float8, label int, sex text, race text, age text, "
    "updated_at timestamptz"
)


def rows_of_a_month(size: int, tally: Tally) -> Iterator[pa.Table]:
    """A month of decisions with random ids, half of them labelled, and adds them to a tally."""
    random, start = np.random.default_rng(1), time.time() - 31 * DAY
    for first in range(0, size, _AT_ONCE):
        numbers = np.arange(first, min(first + _AT_ONCE, size))
        digits = (random.bytes(16).hex() for _ in numbers)
        ids = [f"{h[:8]}-{h[8:12]}-{h[12:16]}-{h[16:20]}-{h[20:]}" for h in digits]
        micros = ((start + numbers * (30 * DAY / size)) * 1e6).astype(np.int64)
        times = pa.array(micros, pa.timestamp("us", "UTC"))
        cells = random.integers(len(CELLS), size=len(numbers))
        scores = random.integers(10_000, size=len(numbers))
        labels = random.integers(4, size=len(numbers))
        for code, n in enumerate(np.bincount(cells * 8 + (scores >= 5000) * 4 + labels).tolist()):
            label = code % 4 if code % 4 < 2 else None
            tally[*CELLS[code // 8].values(), code // 4 % 2, label] += n
        groups = {name: pa.array([c[name] for c in CELLS]).take(cells) for name in ATTRIBUTES}
        label_column = pa.array(labels, mask=labels > 1)
        columns = {"id": ids, "time": times, "score": scores / 10_000, "label": label_column}
        yield pa.table(columns | groups | {"updated_at": times})


def _write(server: Postgres, table: str, size: int, path: Path) -> Tally:
    """Put the same rows into a table and a Parquet file."""
    tally: Tally = Counter()
    writer = None
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE {table} ({_COLUMNS})")
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
            for rows in rows_of_a_month(size, tally):
                writer = writer or parquet.ParquetWriter(path, rows.schema)
                writer.write_table(rows)
                csv.write_csv(rows, text := io.BytesIO(), csv.WriteOptions(include_header=False))
                copy.write(text.getvalue())
        writer.close()
        connection.execute(f"CREATE INDEX ON {table} (updated_at)")
        connection.execute(f"VACUUM ANALYZE {table}")
    return +tally


def _source(server: Postgres, table: str) -> dict[str, str]:
    return {"name": table, "sql": server.url, "table": table, "cursor": "updated_at"}


@contextmanager
def loaded(source: dict[str, str], tally: Tally) -> Iterator[tuple[Project, float, float]]:
    """A project whose service has read a source, with the seconds and megabytes that it took."""
    with new_project(sources=[source]) as project:
        start = time.perf_counter()
        with serving(project) as service:
            standings, sources = project.store.source_standings, project.workspace.config.sources
            while not any(standing.caught_up_at for standing in standings.of(sources, time.time())):
                require("The service", service.process.poll(), None)
                time.sleep(0.2)
            seconds, peak = time.perf_counter() - start, harness.megabytes(service)
        require("The first load", stored_tally(project), tally)
        yield project, seconds, peak


def _idle_seconds(*projects: Project) -> list[float]:
    """The median time of a poll that finds nothing, for each project in turns."""
    pollers = [SqlPoller(p.workspace.config.sources[0], p.workspace) for p in projects]

    def timed(poller: SqlPoller) -> float:
        start = time.perf_counter()
        list(poller.poll())
        return time.perf_counter() - start

    rounds = [[*map(timed, pollers)] for _ in range(IDLE_POLLS)]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def _reconcile_seconds(project: Project) -> float:
    workspace, start = project.workspace, time.perf_counter()
    poller = SqlPoller(workspace.config.sources[0], workspace, lambda: time.time() + DAY)
    require("Reconciling", [*poller.poll()][-1].remarks, ())
    return time.perf_counter() - start


def from_a_table(scale: float) -> None:
    """Time whole processes, once each, since each takes minutes."""
    size = int(ROWS * scale)
    with harness.running(Postgres()) as server, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "decisions.parquet")
        small_tally = _write(server, "small", size // 10, path)
        tally = _write(server, "large", size, path)
        with new_project() as project:
            ingest = harness.run(*harness.FAIRGAUGE, "ingest", path, "-c", project.config)
            require("ingest", stored_tally(project), tally)
        with (
            loaded(_source(server, "small"), small_tally) as (small, _, _),
            loaded(_source(server, "large"), tally) as (large, seconds, peak),
        ):
            work = f"First load of {size:,} rows"
            compare(work, size / seconds, "ingest of Parquet", size / ingest.seconds)
            show("Peak memory of the service", f"{peak:.0f} MB (ingest: {ingest.megabytes:.0f} MB)")
            of_small, of_large = _idle_seconds(small, large)
            ratio = f"{of_large / of_small:.2f} times that of a tenth of the table"
            show("A poll that finds nothing", f"{of_large * 1000:.0f} ms, {ratio}")
            show("Reconciling", f"{size / 10 / _reconcile_seconds(small):,.0f} rows/s")
