"""A folder as a source: its first load beside `ingest`, and a ledger of very many files."""

import tempfile
import time
import tracemalloc
from collections import Counter
from pathlib import Path

from pyarrow import parquet

import harness
import polling
from fairgauge.base.times import DAY, format_time
from fairgauge.sources.folders.poller import FolderPoller
from harness import compare, new_project, require, show, stored_tally
from stream import CELLS, Tally

ROWS_IN_A_PART = 25_000
SMALL_FILES = 100_000


def from_a_folder(scale: float) -> None:
    first_load(int(polling.ROWS * scale))
    many_files(int(SMALL_FILES * scale))


def first_load(size: int) -> None:
    """Time whole processes, once each, on the same parts."""
    tally: Tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for turn, rows in enumerate(polling.rows_of_a_month(size, tally)):
            for first in range(0, len(rows), ROWS_IN_A_PART):
                path = Path(folder, f"part-{turn:03}{first // ROWS_IN_A_PART:02}.parquet")
                parquet.write_table(rows[first : first + ROWS_IN_A_PART], path)
        with new_project() as project:
            ingest = harness.run(*harness.FAIRGAUGE, "ingest", folder, "-c", project.config)
            require("ingest", stored_tally(project), +tally)
        source = {"name": "drops", "folder": folder, "unchanged_for": "0s"}
        with polling.loaded(source, +tally) as (_, seconds, peak):
            work = f"First load of {size:,} rows in {-(-size // ROWS_IN_A_PART):,} files"
            compare(work, size / seconds, "ingest of the folder", size / ingest.seconds)
            show("Peak memory of the service", f"{peak:.0f} MB (ingest: {ingest.megabytes:.0f} MB)")


def _write_small_files(folder: Path, numbers: range) -> None:
    """Files of five decisions. All are over one day, which is the hard case for the plan."""
    start, groups = time.time() - 2 * DAY, CELLS[0]
    header, cell = ",".join(["id", "time", "score", *groups]), ",".join(groups.values())
    for number in numbers:
        lines = [f"{number}-{n},{format_time(start + n * DAY / 5)},0.7,{cell}" for n in range(5)]
        path = folder / str(number // 1000) / f"{number}.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join([header, *lines, ""]))


def _processor_seconds(poller: FolderPoller) -> float:
    start = time.process_time()
    while [*poller.poll()][-1].again_in == 0:
        pass
    return time.process_time() - start


def many_files(size: int) -> None:
    """What the first and the last tenth of the files cost, and then a poll that finds nothing."""
    source, tenth = {"name": "drops", "folder": "drops", "unchanged_for": "0s"}, size // 10
    with new_project(sources=[source]) as project:
        (folder := project.folder / "drops").mkdir()
        workspace, seconds = project.workspace, []
        poller = FolderPoller(workspace.config.sources[0], workspace)
        for numbers in (range(tenth), range(tenth, size - tenth), range(size - tenth, size)):
            _write_small_files(folder, numbers)
            seconds.append(_processor_seconds(poller) / len(numbers))
        require("The small files", stored_tally(project).total(), 5 * size)
        ratio = f"{seconds[-1] / seconds[0]:.2f} times one of the first tenth"
        show(f"A small file among the last of {size:,}", f"{seconds[-1] * 1000:.1f} ms, {ratio}")
        token = project.store.source_marks.token("drops")
        idle = _processor_seconds(poller)
        show("A poll that finds nothing", f"{idle:.2f} s, {idle / size * 1e6:.0f} µs a file")
        tracemalloc.start()
        list(FolderPoller(workspace.config.sources[0], workspace).poll())
        show("Peak memory of such a poll", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
        require("A poll that finds nothing", project.store.source_marks.token("drops"), token)
