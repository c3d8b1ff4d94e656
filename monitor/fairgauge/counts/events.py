"""Events on their way to the store, and what became of them."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from fairgauge.base.groups import MODEL_VERSION, Cell

if TYPE_CHECKING:
    import pyarrow

FILE_KEY = "fairgauge_file"
"""The key under which `send` names an event's file."""
FILE_SOURCE = "file:"
"""What the source of an event from a file starts with."""
SEEN_BEFORE = "seen_before"
"""A column of a table's events: which may have been counted before their bucket was sealed."""


class Events(NamedTuple):
    """Some of one model's events, each with any of the three parts of a decision."""

    model: str
    columns: "pyarrow.RecordBatch"
    """The parts, named as in `Loss`, and `model_version`, `id`, `subject`, `source`,
    `position`, `revision`, `time`, `label_time` and `sent`. Times are microseconds since the epoch,
    and `timed` says whether an event carried its own. `sent` is a file's first load, a record's
    stamp or a request's arrival. `file` is the digest of the file that `send` took the event from.
    `undecided` holds an `Undecided`, or null."""


class SubjectRecord(NamedTuple):
    """A person's attributes, sent apart from any decision."""

    subject: str
    time: int
    attributes: dict[str, Cell]
    """The attributes as each model reads them, by its name."""
    source: str
    sent: int
    file: str | None = None
    """This and `sent` are as in `Events`."""


class Rejection(NamedTuple):
    """An event, or a part of one, that could not be read, and why."""

    source: str
    position: int
    """A Kafka offset, a file's line or row, or an index in a request."""
    reason: str
    partial: bool = False
    """Whether only one part was dropped, and the rest of the event was kept."""
    file_digest: str = ""
    """The digest of its file, so that loading the same file again does not list it twice."""
    kind: str = ""
    """A key shared by rejections whose reasons differ only in their values. It is not stored."""
    model: str = ""
    """This and the rest say whose row it was, as far as that could be read, for erasures."""
    id: str = ""
    subject: str = ""
    sent: int = 0


class Loss(NamedTuple):
    """Part of a decision that is known to have been sent, and that the counts do not hold."""

    model: str | None
    """None if it could have been any model's."""
    time: float
    """The decision's own time if that is known, and otherwise the nearest to it."""
    part: str = "decision"
    """`decision`, `label`, `score`, or `attributes.`, `values.` or `actuals.` and a name."""
    id: str | None = None
    """With an id, the loss counts once, and only until that part arrives intact."""
    number: int = 1
    """How many were lost together, as when Kafka deletes messages that were not yet read.
    0 takes back the loss of this id and part, as when a file that could not be read is mended."""
    cell: Cell = ()
    """The attributes that could be read."""
    whole_row: bool = True
    """Whether it stands for its row in the ledger, as one loss of each dropped row does."""
    subject: str | None = None
    sent: int | None = None
    """As in `Events`. None if no row was read."""
    file: str | None = None
    """The digest of the file that `send` took the row from."""


def attribute_part(name: str) -> str:
    return f"attributes.{name}"


def value_part(name: str) -> str:
    return f"values.{name}"


def actual_part(name: str) -> str:
    return f"actuals.{name}"


def value_of(column: str) -> str | None:
    """The value that a typed column holds, if any."""
    return column.removeprefix("values.") if column.startswith("values.") else None


def attribute_of(column: str) -> str | None:
    """The attribute that a typed column holds, if any. The model's version counts as one."""
    is_attribute = column == MODEL_VERSION or column.startswith("attributes.")
    return column.removeprefix("attributes.") if is_attribute else None


def cells_of_events(events: "pyarrow.RecordBatch") -> list[Cell]:
    """Each event's attributes. It works row by row, so it is for the few that are lost."""
    columns = sorted(
        (name, events[column].to_pylist())
        for column in events.schema.names
        if (name := attribute_of(column))
    )
    return [
        tuple((name, values[row]) for name, values in columns if values[row])
        for row in range(len(events))
    ]


class Checkpoint(NamedTuple):
    """How far a Kafka partition has been read."""

    offset: int
    """The next offset to read."""
    mark: int | None = None
    """A checksum of the record before it, which shows whether the topic was recreated."""


class OffsetMove(NamedTuple):
    """The advance of a Kafka partition that commits with a batch."""

    partition: tuple[str, int]
    """The topic and the partition's number."""
    before: Checkpoint | None
    after: Checkpoint


class MarksMove(NamedTuple):
    """The advance of a polled table or folder that commits with a batch."""

    source: str
    before: str | None
    after: str
    """This and `before` are the source's tokens: see `SourceMarks`."""
    marks: Mapping[str, bytes | None]
    """The marks that change, by name. None deletes one."""


class SharedRows(NamedTuple):
    """Rows that one model got, and that were sent to other models too."""

    model: str
    models: tuple[str, ...]
    """All that they were sent to."""
    ids: list[str]
    """The id of each that has no decision, and so may be meant for only some of those models."""


class Repair(NamedTuple):
    """A change to what is already counted. It goes on the record."""

    kind: Literal["replace", "replay", "retract", "revision", "counts", "erase"]
    name: str
    """A name that all of its steps share, and no other repair has."""
    author: str = ""
    reason: str = ""
    source: str = ""
    """The file, topic or groups, in words."""
    restores: bool = False
    """Whether it is a replay that also takes what was retracted."""


RepairRecord = TypedDict(
    "RepairRecord",
    {"id": int, "at": str, "kind": str, "model": str, "by": str, "reason": str, "source": str,
     "decisions": int, "from": str, "to": str},
)  # fmt: skip


@dataclass
class Batch:
    """The events, rejections, losses and offsets that commit together."""

    events: list[Events] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    subjects: list[SubjectRecord] = field(default_factory=list)
    offsets: list[OffsetMove] = field(default_factory=list)
    marks: list[MarksMove] = field(default_factory=list)
    arrived: list[tuple[str | None, int]] = field(default_factory=list)
    """Models, as in `Loss`, with the number of rows that came for them. Whatever the events and
    losses do not account for is lost too."""
    unconfigured: list[tuple[str, int]] = field(default_factory=list)
    """Names that no model has, with the number of rows that gave them."""
    shared: list[SharedRows] = field(default_factory=list)

    @property
    def size(self) -> int:
        others: list[Sized]
        others = [self.rejections, self.losses, self.subjects, self.offsets, self.marks]
        return sum(len(events.columns) for events in self.events) + sum(map(len, others))

    def lose(self, loss: Loss) -> None:
        """Add rows that are known to have been sent, and that no reader saw."""
        self.losses.append(loss)
        self.arrived.append((loss.model, loss.number))

    def extend(self, other: "Batch") -> None:
        for name, items in vars(other).items():
            getattr(self, name).extend(items)


@dataclass
class Receipt:
    """What the store did with a batch's events."""

    accepted: int = 0
    duplicates: int = 0
    """Events that changed nothing."""
    conflicts: int = 0
    """Events that contradict an earlier one. They are also accepted or duplicates."""
    replaced: int = 0
    """Accepted events that put right something stored."""
    erased: int = 0
    """Rows that an erasure has kept out."""
    retracted: int = 0
    """Rows that a retraction has kept out."""
    taken_out: int = 0
    """Stored decisions that were removed, because these rows replace them under other ids."""
    rejections: list[Rejection] = field(default_factory=list)

    @property
    def kept_out(self) -> dict[str, int]:
        """The rows that were kept out, by why. It is empty if there are none."""
        reasons = {"erased": self.erased, "retracted": self.retracted}
        return reasons if any(reasons.values()) else {}

    def add(self, other: "Receipt") -> None:
        self.accepted += other.accepted
        self.duplicates += other.duplicates
        self.conflicts += other.conflicts
        self.replaced += other.replaced
        self.erased += other.erased
        self.retracted += other.retracted
        self.taken_out += other.taken_out
        self.rejections += other.rejections


class StaleOffsetError(Exception):
    """Another reader has advanced the partition or source. Nothing of the batch was stored."""
