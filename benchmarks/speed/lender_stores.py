"""The lender's stores. Each is built in a folder of its own, where a later run can use it again."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import harness
import lender_feeds
from fairgauge.base.times import DAY, HOUR, format_time
from lender_log import MODEL, MODEL_NAME, RULES, Log
from support.project import Project
from support.servers import Postgres

YEAR = 365 * DAY
FEEDS = {
    "events": lender_feeds.as_events,
    "counts": lender_feeds.as_counts,
    "damaged": lender_feeds.as_damaged_events,
}


class Case(NamedTuple):
    """One store of the lender's."""

    database: str
    """`sqlite` or `postgres`."""
    feed: str
    """The key in `FEEDS` of the way in which its last year came."""
    years: int

    @property
    def name(self) -> str:
        return f"{self.database}-{self.feed}-{self.years}y"


class Contents(NamedTuple):
    """What a store holds: a log's decisions from `start` up to `end`."""

    log: Log
    start: int
    end: int

    @classmethod
    def of(cls, folder: Path) -> "Contents":
        today, decisions_a_day, start, end = json.loads((folder / "contents.json").read_text())
        return cls(Log(today, decisions_a_day), start, end)

    def save(self, folder: Path) -> None:
        numbers = self.log.today, self.log.decisions_a_day, self.start, self.end
        (folder / "contents.json").write_text(json.dumps(numbers))


def built(case: Case, decisions_a_day: int, stores: Path) -> Path:
    """The folder of a case's store, among the `stores`. It is built unless it is there."""
    folder = stores / f"{case.name}-{decisions_a_day}"
    if folder.exists():
        return folder
    # A build that is cut off must not pass for a whole one.
    unfinished = folder.with_suffix(".unfinished")
    if unfinished.exists():
        shutil.rmtree(unfinished)
    if case.years == 1:
        started = time.monotonic()
        unfinished.mkdir()
        _build_last_year(case, decisions_a_day, unfinished)
    else:
        last_year = built(case._replace(years=1), decisions_a_day, stores)
        started = time.monotonic()
        subprocess.run(["cp", "-a", last_year, unfinished], check=True)  # With its owners.
        _add_earlier_years(case, unfinished)
    harness.show(f"{case.name}, building the store", f"{time.monotonic() - started:.0f} s")
    return unfinished.rename(folder)


def _build_last_year(case: Case, decisions_a_day: int, folder: Path) -> None:
    now = int(time.time())
    log = Log(now // DAY * DAY, decisions_a_day)
    contents = Contents(log, log.today - YEAR, now)
    with _opened(case, folder, log) as project:
        # Evaluating a store that is filling would only slow the build.
        _configure(project, evaluate_every="1h")
        FEEDS[case.feed](project, log, contents.start, contents.end)
        _settle(case, project)
    contents.save(folder)


def _add_earlier_years(case: Case, folder: Path) -> None:
    contents = Contents.of(folder)
    start = contents.log.today - case.years * YEAR
    with _opened(case, folder, contents.log) as project:
        lender_feeds.in_bulk(project, contents.log, start, contents.start)
        _settle(case, project)
    contents._replace(start=start).save(folder)


def _settle(case: Case, project: Project) -> None:
    """Do the background work of the service and of PostgreSQL now, and not while measuring."""
    project.now = time.time()
    project.evaluate()  # This also builds any derived sums that are missing.
    project.restart()
    if case.database == "postgres":
        import psycopg

        with psycopg.connect(project.store_url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")


@contextmanager
def up_to_date(case: Case, folder: Path) -> Iterator[tuple[Project, Contents]]:
    """A project on a built store, which has been given the decisions made since it was last fed."""
    contents = Contents.of(folder)
    with _opened(case, folder, contents.log) as project:
        # Finished counts come in whole buckets. One more ensures that there is something to send.
        start, now = contents.end // HOUR * HOUR - HOUR, int(time.time())
        FEEDS[case.feed](project, contents.log, start, now)
        contents = contents._replace(end=now)
        contents.save(folder)
        _forget_alerts(project)
        yield project, contents


def _forget_alerts(project: Project) -> None:
    """Leave the service to raise and explain them, as it would in a store's first run."""
    with project.store.write() as connection:
        connection.execute("DELETE FROM alert_log")
        connection.execute("DELETE FROM alerts")
    project.restart()


@contextmanager
def _opened(case: Case, folder: Path, log: Log) -> Iterator[Project]:
    with _database(case, folder) as url, harness.new_project(url) as project:
        _configure(project, evaluate_every="15s")
        project.policy(*RULES, effective_from=format_time(log.today - 10 * YEAR))
        yield project


def _configure(project: Project, evaluate_every: str) -> None:
    project.configure(models={MODEL_NAME: MODEL}, evaluate_every=evaluate_every)


@contextmanager
def _database(case: Case, folder: Path) -> Iterator[str]:
    """The address of the store in a folder."""
    if case.database == "sqlite":
        yield f"sqlite:///{folder / 'fairgauge.db'}"
    else:
        with harness.until_stopped(Postgres(folder)) as server:
            yield server.url
