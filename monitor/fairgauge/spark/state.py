"""What the job keeps between runs, so that a run recounts only the buckets that it touches.

The folder has `events/N`, with each run's typed rows, and `runs/N`, which says what run N read.
That is written last, after the counts are published. A run without it is simply done again.
"""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from fairgauge.base.errors import InputError
from fairgauge.config.digest import definition_digest, is_digest_of
from fairgauge.config.model import Model
from fairgauge.spark.following import Progress
from fairgauge.spark.typed import Job

FORMAT = 1


class _Record(msgspec.Struct):
    format: int
    definition: str
    progress: Progress = {}
    runs: dict[int, tuple[float, int | None]] = {}
    """Those whose events are kept: when each ran, and the start of its latest decision's bucket."""
    sealed: int | None = None
    """The latest bucket of which some events are gone, so that it cannot be counted again."""


class State:
    def __init__(self, session: SparkSession, folder: str, model: Model) -> None:
        self._session, self._folder, self._model = session, folder.rstrip("/"), model
        context: Any = session.sparkContext
        self._path = context._jvm.org.apache.hadoop.fs.Path
        self._files = self._path(folder).getFileSystem(context._jsc.hadoopConfiguration())
        finished = self._files.globStatus(self._path(f"{self._folder}/runs/*/_SUCCESS")) or ()
        last = max((int(each.getPath().getParent().getName()) for each in finished), default=0)
        self.run, self._record = last + 1, _Record(FORMAT, definition_digest(model))
        if last:
            (row,) = session.read.text(f"{self._folder}/runs/{last}").collect()
            if json.loads(row.value)["format"] > FORMAT:
                raise InputError(f"{folder}: written by a newer fairgauge")
            self._record = msgspec.json.decode(row.value, type=_Record)
        if not is_digest_of(self._record.definition, model):
            raise InputError(
                f"{folder}: was counted with other settings of the model; use a new one"
            )

    @property
    def progress(self) -> Progress:
        return self._record.progress

    def _events(self, job: Job, *runs: int) -> DataFrame:
        paths = (f"{self._folder}/events/{run}" for run in runs)
        return self._session.read.schema(from_arrow_schema(job.for_spark)).parquet(*paths)

    def add(self, job: Job, rows: DataFrame) -> tuple[DataFrame, list[int]]:
        """Keep a run's typed rows. Gives all that bear on the buckets they touch, and those."""
        rows.write.mode("overwrite").parquet(f"{self._folder}/events/{self.run}")
        new, kept = self._events(job, self.run), self._events(job, *self._record.runs, self.run)
        length = self._model.bucket
        bucket = (sql.floor(sql.col("time") / (length * 10**6)) * length).alias("bucket")
        dated = sql.coalesce("decision", "undecided").isNotNull() | sql.col("lost").isNotNull()
        (self._latest,) = new.where(dated).agg(sql.max(bucket)).collect()[0]

        subjects = new.where("known IS NOT NULL").select("subject")
        ids = new.select("id").union(kept.join(subjects, "subject", "semi").select("id"))
        touching = kept.join(ids, "id", "semi").unionByName(new.where("id IS NULL"))
        touched = [start for (start,) in touching.where(dated).select(bucket).distinct().collect()]
        sealed = self._record.sealed
        touched = [start for start in touched if sealed is None or start > sealed]
        inside = kept.where(dated & bucket.isin(touched))
        named = kept.join(inside.select("id"), "id", "semi")
        others = kept.where(
            sql.col("known").isNotNull() | sql.col("id").isNull() & bucket.isin(touched)
        )
        return named.unionByName(others).select(*kept.columns), touched

    def finish(self, job: Job, progress: Mapping[str, Any]) -> None:
        """Record the run, and then remove the events of runs older than `label_wait`."""
        record, now = self._record, job.now
        record.progress, record.runs[self.run] = dict(progress), (now, self._latest)
        # Nothing goes on one reading of the clock: the run before must also have been that late.
        before = record.runs.get(self.run - 1, (0, None))[0]
        horizon = min(now, before) - self._model.label_wait - self._model.bucket
        old = [run for run, (at, _) in record.runs.items() if at < horizon]
        # Subject records stay, as in the store. They move into this run's events.
        if old:
            records = self._events(job, *old).where("known IS NOT NULL")
            records.write.mode("append").parquet(f"{self._folder}/events/{self.run}")
        for run in old:
            ends = [end for end in (record.sealed, record.runs.pop(run)[1]) if end is not None]
            record.sealed = max(ends, default=None)
        text = self._session.range(1, numPartitions=1).select(
            sql.lit(msgspec.json.encode(record).decode())
        )
        text.write.mode("overwrite").text(f"{self._folder}/runs/{self.run}")
        for name in (f"runs/{self.run - 1}", *(f"events/{run}" for run in old)):
            self._files.delete(self._path(f"{self._folder}/{name}"), True)
