"""The record of a state: what has been read, which events are kept, and what is still to do."""

from bisect import bisect_right
from collections.abc import Collection
from datetime import UTC, datetime
from operator import itemgetter
from typing import NamedTuple

import msgspec

from fairgauge.base.times import ALL_TIME
from fairgauge.counts.events import Checkpoint
from fairgauge.counts.removals import RetractedPeriod
from fairgauge.spark.topics import TOPIC, TopicProgress

FORMAT = 2
_ZONE_STEP, _WIDEST_ZONE = 15 * 60 * 10**6, 18 * 3600 * 10**6
"""In microseconds. Every time zone is a whole number of such steps from UTC."""


class FileStamp(NamedTuple):
    """What a file was like when it was read."""

    size: int
    modified: int
    """In microseconds since the epoch."""
    is_local: bool = False
    """Format 1 gave that time in the session's zone, and did not say which that was."""

    def matches(self, size: int, modified: int) -> bool:
        shift = abs(self.modified - modified)
        is_other_zone = self.is_local and shift <= _WIDEST_ZONE and shift % _ZONE_STEP == 0
        return self.size == size and (shift == 0 or is_other_zone)


class TableCopy(NamedTuple):
    """The generations that stand for a table as it was last read."""

    events: str
    first_reads: str
    """When each row, by its hash, was first read."""
    since: int
    """When the table was first read, in microseconds. The rows found then may be of any age."""
    read_at: float
    """When it was last read."""


class StateRecord(msgspec.Struct):
    """A state's record. It is stored as JSON under these names, so they cannot change.

    Times are seconds since the epoch, and a bucket goes by its start.
    """

    format: int
    definition: str
    runs: int = 0
    """How many runs have read the sources."""
    last_run_at: float = 0
    published_at: float = 0
    """The time that the last counts were published under. The service ignores earlier ones."""
    files: dict[str, dict[str, FileStamp]] = {}
    """The files that have been read, by source and path."""
    files_sent: dict[str, int] = {}
    """By the path of a file of decisions: the `sent` of its rows, which no other file's have."""
    topics: dict[str, TopicProgress] = {}
    tables: dict[str, TableCopy] = {}
    first_loads: dict[str, int] = {}
    """By the digest of a file that `send` has put on a topic: its first stamp, in microseconds."""
    generations: dict[str, float] = {}
    """The generations that hold the events of files and topics, with when these arrived."""
    arrivals: dict[int, float] = {}
    """The open buckets, with when their last decision arrived."""
    sealed: list[tuple[int, int]] = []
    """The periods of the buckets that cannot be counted again, since their events may be gone."""
    unsent: dict[int, int] = {}
    """The buckets to count again, with the number of decisions that were erased from each."""
    sent: set[int] = set()
    """The open buckets that have been published from this state."""
    erasures: str = ""
    """A digest of the erasures that the generations are clean of."""
    retractions: list[RetractedPeriod] = []
    """The retractions that the published counts, and the `unsent` ones, take into account."""
    numbered: int = 0
    """Format 1 numbered its generations. It may have written those up to this number."""

    @property
    def generations_in_use(self) -> set[str]:
        return {*self.event_generations, *(copy.first_reads for copy in self.tables.values())}

    @property
    def event_generations(self) -> list[str]:
        return [*self.generations, *(copy.events for copy in self.tables.values())]

    def swap(self, generation: str, rewritten: str) -> None:
        """Let one generation of events take the place of another."""
        if generation in self.generations:
            self.generations[rewritten] = self.generations.pop(generation)
        for source, copy in self.tables.items():
            if copy.events == generation:
                self.tables[source] = copy._replace(events=rewritten)

    def is_sealed(self, bucket: int) -> bool:
        index = bisect_right(self.sealed, bucket, key=itemgetter(0))
        return index > 0 and bucket < self.sealed[index - 1][1]

    def touch(self, bucket: int, now: float, erased: int = 0) -> None:
        """Have a bucket counted again, unless it is sealed."""
        if not self.is_sealed(bucket):
            self.arrivals.setdefault(bucket, now)
            self.unsent[bucket] = self.unsent.get(bucket, 0) + erased

    def seal(self, buckets: Collection[int], length: int) -> None:
        periods, self.sealed = [*self.sealed, *((start, start + length) for start in buckets)], []
        for start, end in sorted(periods):
            if self.sealed and self.sealed[-1][1] == start:
                start = self.sealed.pop()[0]
            self.sealed.append((start, end))
        for start in buckets:
            del self.arrivals[start]
            self.sent.discard(start)

    def reopen(self, first: int, last: int) -> None:
        """Let a period that was retracted as a whole take decisions again."""
        before = [(start, min(end, first)) for start, end in self.sealed if start < first]
        after = [(max(start, last), end) for start, end in self.sealed if end > last]
        self.sealed = before + after


class _FirstFormat(msgspec.Struct):
    """A record of format 1."""

    definition: str
    progress: dict[str, dict[str, str | int]]
    """By source: each file's size and time, or each partition's next offset."""
    runs: dict[int, tuple[float, int | None]]
    """The runs whose events are kept, with when each ran."""
    sealed: int | None
    """The latest bucket of which some events are gone."""


class _Versioned(msgspec.Struct):
    """The one key that a record of any format has."""

    format: int


def format_of(text: bytes) -> int:
    return msgspec.json.decode(text, type=_Versioned).format


def read_record(text: bytes, bucket: int) -> StateRecord:
    """Read a record of any format. Format 1 keeps its number until its rows are rewritten."""
    if format_of(text) == FORMAT:
        return msgspec.json.decode(text, type=StateRecord)
    old = msgspec.json.decode(text, type=_FirstFormat)
    last = max(old.runs)
    record = StateRecord(1, old.definition, last, old.runs[last][0], numbered=last + 1)
    record.generations = {str(run): at for run, (at, _) in old.runs.items()}
    if old.sealed is not None:
        record.sealed = [(ALL_TIME[0], old.sealed + bucket)]
    for source, read in old.progress.items():
        if source.startswith(TOPIC):
            offsets = {int(number): Checkpoint(int(offset)) for number, offset in read.items()}
            record.topics[source] = TopicProgress(offsets)
        else:
            record.files[source] = {path: _local_stamp(str(text)) for path, text in read.items()}
    return record


def _local_stamp(text: str) -> FileStamp:
    size, _, local_time = text.partition(" ")
    modified = datetime.fromisoformat(local_time).replace(tzinfo=UTC).timestamp()
    return FileStamp(int(size), round(modified * 1e6), is_local=True)
