"""Runs an experiment's trials in rounds, on several cores, and shows how far it is.

A round has one trial of each method. Methods do not depend on each other, so they run side by side
with one thread each, and every round takes about as long as the last.
"""

import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from datetime import timedelta

from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import BarColumn, Progress

from fairgauge.base.errors import InputError
from fairgauge.mitigate.catalogue import Method
from fairgauge.mitigate.experiment_records import TrialRecord
from fairgauge.mitigate.folder import Folder
from fairgauge.mitigate.search import Search

_MOST_JOBS = 4
"""More would hold more copies of the data, and only wait for a round's slowest trial."""
_ROWS_WORTH_A_PROCESS = 200_000
"""Training rows times trials. Fewer are done in about the time that a process takes to start."""
_IDLE_SECONDS = 20
_SECONDS_BETWEEN_LINES = 10


class _Progress:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self, total: int, shown: bool) -> None:
        self.console = Console(stderr=True, quiet=not shown, highlight=False)
        plain = not (shown and self.console.is_terminal)
        columns = BarColumn(20), "{task.description}"
        self.bar = Progress(*columns, console=self.console, transient=True, disable=plain)
        self.task = self.bar.add_task("Starting", total=total)
        self.total, self.skipped, self.ran = total, 0, 0
        self.began = self.next_line = time.monotonic()

    def finished(self, method: str) -> None:
        self.ran += 1
        now, done = time.monotonic(), self.ran + self.skipped
        left = timedelta(seconds=round((now - self.began) / self.ran * (self.total - done)))
        text = f"Trial {done} of {self.total}: {method}, about {left} left"
        self.bar.update(self.task, completed=done, description=text)
        if self.bar.disable and now >= self.next_line:
            self.console.print(text, soft_wrap=True)
            self.next_line = now + _SECONDS_BETWEEN_LINES


def _jobs(asked: int | None, methods: Sequence[Method], rows: int) -> int:
    """How many processes to use, given the training rows of all of one method's trials."""
    # A user's method may not survive a trip to another process, and may use threads of its own.
    if not all(method.is_built_in for method in methods):
        return 1
    usual = min(cpu_count(), _MOST_JOBS) if rows * len(methods) >= _ROWS_WORTH_A_PROCESS else 1
    return min(asked or usual, len(methods))


def run_trials(
    search: Search,
    methods: Sequence[Method],
    rounds: int,
    folder: Folder,
    jobs: int | None,
    shown: bool,
) -> list[TrialRecord]:
    """Every trial's record, by method. Those that the folder holds are not run again."""
    records: dict[str, list[TrialRecord]] = {method.name: [] for method in methods}
    progress = _Progress(len(methods) * rounds, shown)
    jobs = _jobs(jobs, methods, rounds * len(search.parts["train"].labels))
    options = {"batch_size": 1, "max_nbytes": None, "idle_worker_timeout": _IDLE_SECONDS}
    parallel = Parallel(jobs, backend="loky", return_as="generator_unordered", **options)
    try:
        with progress.bar, parallel:
            for number in range(1, rounds + 1):
                due = []
                for method in methods:
                    earlier = records[method.name]
                    if saved := folder.finished(f"{method.name}-{number}"):
                        earlier.append(saved)
                    elif not earlier or earlier[-1]["parameters"]:
                        # A method with no settings needs only one trial.
                        due.append(delayed(search.run)(method, earlier))
                progress.skipped += len(methods) - len(due)
                for record, files in parallel(due):
                    folder.save(record, files)
                    records[record["method"]].append(record)
                    progress.finished(record["method"])
    except BrokenExecutor:
        raise InputError("a trial was killed, perhaps for lack of memory; try --jobs 1") from None
    return [record for of_method in records.values() for record in of_method]
