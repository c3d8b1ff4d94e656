"""A folder source under test: a place to drop files, and its poller on a clock that tests set."""

import csv
import io
import os
import random

import pyarrow as pa
import pyarrow.parquet
import pytest

from fairgauge.base.times import format_time
from fairgauge.sources.folders.poller import FolderPoller
from support.project import DAY, NOW

TODAY = NOW // DAY * DAY
WAIT = 61
PLACES = ["local", pytest.param("s3", marks=pytest.mark.server)]


def night(days_ago, size=200, ids=True, **columns):
    """One day's decisions, each at its own second. Both sexes are chosen half the time."""
    start = TODAY - days_ago * DAY
    return [
        ({"id": f"n{days_ago}-{n:05}"} if ids else {})
        | {"time": format_time(start + n * DAY // size), "sex": "FM"[n % 2], "decision": n // 2 % 2}
        | columns
        for n in range(size)
    ]


def dated(days_ago, pattern="{}.csv"):
    return pattern.format(format_time(TODAY - days_ago * DAY)[:10])


def shuffled(rows, seed=0):
    return random.Random(seed).sample(rows, len(rows))


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, [*rows[0]], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_parquet(rows):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), data)
    return data.getvalue()


class Drops:
    """The source `drops` of a project. Its folder is local, or in the given bucket."""

    def __init__(self, project, bucket=None):
        self.project, self.bucket, self.path = project, bucket, project.folder / "drops"
        self.path.mkdir()
        self.steps = []
        self.configure()

    def configure(self, hiring=None, models=None, **keys):
        source = {"name": "drops", "folder": self.bucket.url if self.bucket else "drops"} | keys
        self.project.configure(hiring, sources=[source], **({"models": models} if models else {}))
        self.restart()

    def restart(self):
        self._poller = None

    @property
    def poller(self):
        if self._poller is None:
            project = self.project
            (self.source,) = project.workspace.config.sources
            project.store.source_standings.register([self.source])
            clocks = (lambda: project.now), project.store.clock.monotonic
            self._poller = FolderPoller(self.source, project.workspace, *clocks)
        return self._poller

    def put(self, name, content, modified=None):
        """Write a file. Rows are written as its name says."""
        if isinstance(content, list):
            content = as_parquet(content) if name.endswith(".parquet") else as_csv(content)
        content = content.encode() if isinstance(content, str) else content
        if self.bucket:
            self.bucket.put(name, content)
            return
        (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        for written in (path, *path.parents[: name.count("/")]):
            os.utime(written, (modified or self.project.now,) * 2)

    def remove(self, *names):
        for name in names:
            if self.bucket:
                self.bucket.remove(name)
            else:
                (self.path / name).unlink()

    def stepwise(self, after=0):
        """One poll, whose steps are recorded as the service records them."""
        self.project.now += after
        for step in self.poller.poll():
            standings = self.project.store.source_standings
            standings.record_service(self.project.now)
            standings.record_progress(
                self.source,
                step.token,
                step.caught_up_at,
                step.figures,
                step.remarks,
                step.is_midway,
            )
            self.steps.append(step)
            yield step

    def poll(self, after=0):
        return [*self.stepwise(after)][-1]

    def settle(self):
        """Poll, and again when what that found has stayed unchanged for long enough."""
        self.poll(1)
        return self.poll(WAIT)

    def counted(self, model="hiring"):
        return int(self.project.full_counts(model).statistics.total().sum())

    def lost(self, model="hiring"):
        return self.project.store.ledgers.by_model(self.project.now)[model].lost

    def total(self, column):
        return sum(group[column] for group in self.project.groups("sex"))

    def statuses(self):
        self.project.workspace.active_policies.reload()
        return {verdict["status"] for verdict in self.verdicts()}

    def verdicts(self):
        return self.project.workspace.status(None, self.project.now)["verdicts"]

    def rejected(self):
        return [(row.source, row.reason) for _, row in self.project.store.health.rejected(1000)]
