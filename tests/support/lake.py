"""Folders that files arrive in, and the Spark job that counts them."""

import itertools
import os
import time

import pandas as pd
import pyarrow.parquet as pq

from fairgauge.base.times import format_time
from fairgauge.spark.job import RunOptions, run_job
from support.project import DAY, HOUR

TODAY = int(time.time()) // DAY * DAY
THEN = TODAY - 2 * DAY + 5 * HOUR
"""The start of a bucket, well in the past and within `label_wait`."""


def people(prefix, size, at=THEN, sex="F", decision=1, **more):
    return [
        {"id": f"{prefix}-{n}", "time": at, "sex": sex, "decision": decision, **more}
        for n in range(size)
    ]


def labelled(decisions, label, **more):
    return [{"id": decision["id"], "label": label, **more} for decision in decisions]


class Lake:
    def __init__(self, spark, project):
        self.spark, self.project, self.folder = spark, project, project.folder
        self.state = self.folder / "state"
        # Later files have earlier names, so that no order of names can pass for that of sending.
        self._names = itertools.count(999, -1)

    def add(self, folder, rows, modified=None):
        path = self.folder / folder / f"{next(self._names)}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows).to_parquet(path)
        os.utime(path, (modified or time.time(),) * 2)
        return path

    def run(self, *sources, state=True, model=None, now=None, **options):
        """The sources are by default those of `decisions`, `labels` and `subjects` that exist."""
        sources = sources or [
            name if (self.folder / name).exists() else None
            for name in ("decisions", "labels", "subjects")
        ]
        paths = [name if not name or ":" in name else str(self.folder / name) for name in sources]
        kept_in = str(self.state) if state else None
        run = RunOptions(self.project.config, model, (*paths, None, None)[:3], kept_in, **options)
        return run_job(self.spark, run, now)

    def counted(self, *keys, model=None):
        groups = self.project.workspace.groups(model, ["sex"], None, None, time.time())["groups"]
        found = {
            group["group"]["sex"]: [group[key] for key in keys or ["size"]] for group in groups
        }
        return {sex: tuple(row) if keys else row[0] for sex, row in found.items() if any(row)}

    def erase(self, *arguments):
        done = self.project.run("erase", *arguments)
        assert done.status == 0, done.err

    def retract(self, start, *arguments, model="hiring", length=HOUR):
        period = "--from", format_time(start), "--to", format_time(start + length)
        done = self.project.run("retract", "--model", model, *period, "--reason", "x", *arguments)
        assert done.status == 0, done.err

    def in_state(self):
        """The bytes of all its files, hidden ones too, and the values that Parquet packs."""
        found = []
        for path in self.state.rglob("*"):
            if path.is_file():
                found.append(path.read_bytes().decode("latin-1"))
                if found[-1].startswith("PAR1"):
                    found.append(str(pq.ParquetFile(path).read().to_pydict()))
        return "\n".join(found)
