"""What the job keeps between runs, so that a run recounts only the buckets that it touches.

Each public step ends by committing the record. A run that is killed between two of them has lost
nothing: the next one finds in the record what is still to be counted and published.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import msgspec
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from fairgauge.base.errors import InputError
from fairgauge.base.times import DAY
from fairgauge.config.digest import definition_digest, is_digest_of
from fairgauge.counts.undecided import Undecided
from fairgauge.spark.counting import count_typed, typed_rows, union
from fairgauge.spark.following import read_news
from fairgauge.spark.generations import IS_DATED, IS_RECORD, Generations
from fairgauge.spark.inputs import as_inputs
from fairgauge.spark.joining import WIDTH, WITHDRAWN
from fairgauge.spark.rewritten_files import refuse_rewritten
from fairgauge.spark.state_erasing import erase, erasures_digest
from fairgauge.spark.state_expiry import as_expired_losses, expire
from fairgauge.spark.state_folder import StateFolder
from fairgauge.spark.state_record import FORMAT, StateRecord
from fairgauge.spark.table_copies import copy_table, lacking_in
from fairgauge.spark.topics import TOPIC, ReadingGap
from fairgauge.spark.typed import DECISIONS, Job

RememberIds = Callable[[Mapping[int, int]], object]
"""Hands the store the keys of an erased subject's ids, each with the time of the erasure."""


class State:
    """The state in one folder. A run calls `apply_removals`, `add`, `counts` and `finish`."""

    def __init__(self, session: SparkSession, path: str, job: Job, remember: RememberIds) -> None:
        self._session, self._remember = session, remember
        self._folder = StateFolder(session, path)
        self._generations = Generations(session, self._folder, job)
        definition = definition_digest(job.model)
        self.record = self._folder.read(job.model.bucket) or StateRecord(FORMAT, definition)
        if not is_digest_of(self.record.definition, job.model):
            raise InputError(f"{path}: was counted with other settings of the model; use a new one")
        self.record.definition = definition
        self._job, self._previous_run_at = job, self.record.last_run_at
        # A clock that has been set back must not make events look older than they are.
        self._arrival = max(job.now, self._previous_run_at)
        self.counted_at = max(job.now, self.record.published_at + 0.001)
        self.gaps: list[ReadingGap] = []
        self.expired = 0
        """How many new decisions were left out, since their buckets are sealed."""
        if self.record.format < FORMAT:
            self._refuse_escaped_ids(path)
            self._upgrade()

    @property
    def job(self) -> Job:
        first_reads = tuple(copy.since for copy in self.record.tables.values())
        return replace(self._job, run=self.record.runs, first_table_reads=first_reads)

    def _events(self) -> DataFrame:
        return self._generations.read(*self.record.event_generations)

    def _refuse_escaped_ids(self, path: str) -> None:
        """Format 1 holds a binary UUID as escaped text, which the same UUID would not meet."""
        two_escapes = r"(?s)\\x[89a-f][0-9a-f].*\\x[89a-f][0-9a-f]"
        is_escaped = sql.col("id").rlike(two_escapes) | sql.col("subject").rlike(two_escapes)
        for name, written_at in self.record.generations.items():
            if self._generations.read_first_format(name, written_at).where(is_escaped).take(1):
                raise InputError(
                    f"{path}: an earlier release stored its binary ids as escaped text, so labels "
                    "would not join and a decision could count twice; delete it, and run with a "
                    "new one on all the input"
                )

    def _upgrade(self) -> None:
        """Rewrite a state of format 1 in today's format."""
        record, generations = self.record, self._generations
        for name, written_at in [*record.generations.items()]:
            record.swap(name, generations.write(generations.read_first_format(name, written_at))[0])
        by_bucket = self._events().where(IS_DATED).groupBy(generations.bucket)
        for start, sent in by_bucket.agg(sql.max("sent")).collect():
            if not record.is_sealed(start):
                record.arrivals[start] = sent / 1e6
        record.format, record.sent = FORMAT, {*record.arrivals}

    def apply_removals(self) -> None:
        """Take in new erasures and retractions.

        It comes first, so that the erased leave the state even if no source can be read.
        """
        record, removals = self.record, self._job.removals
        if record.erasures != erasures_digest(removals):
            self._erase(record.event_generations, fresh=())
        # A retraction can also vanish, when the store is restored from a backup.
        changed = [
            retraction
            for retraction in removals.retractions
            if retraction not in record.retractions
        ]
        for period in changed:
            if not period.where:
                record.reopen(period.start, period.end)
        changed += [
            retraction
            for retraction in record.retractions
            if retraction not in removals.retractions
        ]
        inside = [b for b in record.arrivals if any(p.start <= b < p.end for p in changed)]
        if inside:
            self._touch(self._events().where(self._generations.in_buckets(inside)))
        record.retractions = removals.retractions
        self._folder.commit(record)

    def _erase(self, unchecked: Collection[str], fresh: Collection[str]) -> dict[str, str]:
        """Take erased people out of the state, if the `unchecked` generations hold any.

        `fresh` are generations that have not been counted yet. Returns each rewritten generation's
        new name, by its old one.
        """
        record, removals = self.record, self._job.removals
        erased = erase(self.job, self._generations, record.event_generations, unchecked)
        if erased.id_keys:
            self._remember(erased.id_keys)
            removals = msgspec.structs.replace(removals, ids=removals.ids | erased.id_keys)
            self._job = replace(self._job, removals=removals)
        record.erasures = erasures_digest(removals)
        for name, rewritten in erased.rewritten.items():
            record.swap(name, rewritten)
        # A table brings its erased rows along at every run, and that changes no published count.
        were_counted = bool(erased.rewritten.keys() - {*fresh})
        changed = erased.buckets if were_counted else erased.decisions.keys() - record.sent
        for start in changed:
            record.touch(start, self._arrival, erased.decisions[start])
        return erased.rewritten

    def add(self, sources: Sequence[str | None], are_others: bool = False) -> None:
        """Keep what is new in the sources, and note the buckets that it touches.

        `are_others` says that new files repeat no decisions of the files that are gone.
        """
        record, generations = self.record, self._generations
        record.runs, record.last_run_at = record.runs + 1, self._job.now
        news = read_news(self._session, self.job, sources, record)
        if any(self._folder.holds(path) for stamps in record.files.values() for path in stamps):
            raise InputError(f"{self._folder.name}: lies inside a source; keep the state elsewhere")
        self.gaps = news.gaps
        replaced: dict[str, DataFrame] = {}
        for number, table in news.tables.items():
            source = sources[number] or ""
            if source not in replaced:
                replaced[source] = copy_table(self.job, generations, record, source, number, table)
        are_messages = (sources[DECISIONS] or "").startswith(TOPIC)
        added = self._keep(news.frames, [] if are_others else news.gone, are_messages)

        fresh = [*added, *(record.tables[source].events for source in replaced)]
        rewritten = self._erase(fresh, fresh)
        came = [generations.read(rewritten.get(name, name)) for name in added]
        went = []
        for source, before in replaced.items():
            after = generations.read(record.tables[source].events)
            came.append(lacking_in(before, after))
            went.append(lacking_in(after, before))
        # Attributes wait a day for their decision, and only a recount then finds it lost.
        if due := [b for b in record.arrivals if self._previous_run_at < b + DAY <= self._job.now]:
            is_waiting = sql.col("undecided") == Undecided.BARE.value
            went.append(self._events().where(generations.in_buckets(due) & is_waiting))
        if came or went:
            new = union(came) if came else generations.read()
            self._touch(new, union(went) if went else None, has_arrived=True)
        self._folder.commit(record)

    def _keep(
        self, frames: Sequence[DataFrame | None], gone: list[int], are_messages: bool
    ) -> list[str]:
        """Write the events of new files and messages as a generation, if there are any."""
        generations, job = self._generations, self.job
        if not (inputs := as_inputs(job, *frames)):
            return []
        rows = typed_rows(job, inputs)
        if gone and frames[DECISIONS] is not None:
            refuse_rewritten(self._events(), gone, rows)
        for gap in self.gaps:
            if gap.unread:
                rows = rows.unionByName(self._loss_of(gap), allowMissingColumns=True)
        name, size = generations.write(rows)
        if size and self.record.topics:
            name = self._dated_by_first_load(name)
        if size and self.record.sealed:
            written = generations.read(name)
            buckets = written.where("decision IS NOT NULL").groupBy(generations.bucket).count()
            late = {start: n for start, n in buckets.collect() if self.record.is_sealed(start)}
            if late:
                self.expired += sum(late.values())
                is_late = generations.in_buckets(late) & sql.col("decision").isNotNull()
                staying = written.where(~is_late)
                # As in the service, a file's are no loss: files get loaded again.
                if are_messages:
                    losses = as_expired_losses(job, self.record, written.where(is_late))
                    staying = staying.unionByName(losses, allowMissingColumns=True)
                name, size = generations.write(staying)
        if not size:
            return []
        self.record.generations[name] = self._arrival
        return [name]

    def _dated_by_first_load(self, name: str) -> str:
        """Rewrite a generation so that each file from `send` counts as sent at its first load.

        Otherwise a file that was sent again would look newer than its corrections.
        """
        rows, first_loads = self._generations.read(name), self.record.first_loads
        files = rows.where("file IS NOT NULL").groupBy("file").agg(sql.min("sent")).collect()
        if not files:
            return name
        loads = {file: first_loads.setdefault(file, sent) for file, sent in files}
        listed = self._session.createDataFrame(
            pa.table({"file": [*loads], "load": [*loads.values()]})
        )
        sent, is_untimed = sql.coalesce("load", "sent"), ~sql.coalesce("timed", sql.lit(False))
        times = {
            time: sql.when(is_untimed & (rows[time] == rows["sent"]), sent).otherwise(rows[time])
            for time in ("time", "label_time")
        }
        dated = rows.join(sql.broadcast(listed), "file", "left").withColumns(times | {"sent": sent})
        return self._generations.write(dated.select(*rows.columns))[0]

    def _loss_of(self, gap: ReadingGap) -> DataFrame:
        """The typed row of the loss of the messages that a gap has skipped."""
        time = round(gap.time * 1e6)
        numbers = {"time": time, "sent": time, "number": gap.unread, "run": self.record.runs}
        columns = (sql.lit(value).cast("long").alias(name) for name, value in numbers.items())
        return self._session.range(1).select(*columns, sql.lit("decision").alias("lost"))

    def _touch(
        self, came: DataFrame, went: DataFrame | None = None, has_arrived: bool = False
    ) -> None:
        """Note every bucket in which the ids of these rows, or their subjects' ids, have a part."""
        record, kept = self.record, self._events().withColumn("came", sql.lit(False))
        changed = came.withColumn("came", sql.lit(has_arrived))
        if went is not None:
            changed = changed.unionByName(went.withColumn("came", sql.lit(False)))
        subjects = changed.where(IS_RECORD).select("subject")
        ids = changed.select("id").union(kept.join(subjects, "subject", "semi").select("id"))
        of_ids = kept.join(ids, "id", "semi").select(*changed.columns)
        by_bucket = of_ids.union(changed).where(IS_DATED).groupBy(self._generations.bucket)
        is_new = sql.col("came") & sql.col("decision").isNotNull()
        for start, new_decisions in by_bucket.agg(sql.count_if(is_new)).collect():
            if record.is_sealed(start):
                self.expired += new_decisions
                continue
            record.touch(start, self._arrival)
            if new_decisions:
                record.arrivals[start] = self._arrival

    def touch_unpublished(self) -> None:
        """Have the buckets counted again that the service has held back."""
        for start in self.record.arrivals.keys() - self.record.sent:
            self.record.touch(start, self._arrival)

    def counts(self) -> DataFrame:
        """The counts of the buckets that are to be published, each whole."""
        unsent = self.record.unsent
        # A bucket can be left without any row, and must then be sent empty.
        starts = pa.array([*unsent], pa.int64())
        erased = pa.table({"bucket": starts, "n": pa.array([*unsent.values()], pa.int64())})
        empty = self._session.createDataFrame(erased).select(
            "bucket",
            sql.lit("").alias("cell"),
            sql.lit(WITHDRAWN).alias("family"),
            sql.lit(0).cast("long").alias("key"),
            sql.array("n", *[sql.lit(0)] * (WIDTH - 1)).alias("sums"),
        )
        if not unsent:
            return empty
        kept = self._events()
        rows = self._generations.needed_for(unsent, kept, kept).union(kept.where(IS_RECORD))
        is_unsent = sql.expr(f"bucket IN ({', '.join(map(str, unsent))})")
        return count_typed(self.job, rows).where(is_unsent).union(empty)

    def finish(self, held_back: Collection[int]) -> None:
        """Note that the counts are published, and give up what has been kept for `label_wait`."""
        record = self.record
        record.sent |= record.unsent.keys() - {*held_back}
        record.unsent, record.published_at = {}, self.counted_at
        # Nothing goes on one reading of the clock: the run before must also have been that late.
        confirmed = min(self._job.now, self._previous_run_at)
        expire(self._job.model, self._generations, record, confirmed)
        self._folder.commit(record)
