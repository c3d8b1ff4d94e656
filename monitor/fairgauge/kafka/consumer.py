"""What the Kafka reader needs of a client."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Protocol

from fairgauge.read.events.topics import Message

Partition = tuple[str, int]
Edge = Literal["first", "committed", "end"]
"""One of the offsets in an `Extent`."""
REQUEST_SECONDS = 5


class Why:
    """Why a topic or a partition cannot be read."""

    MISSING = "the topic does not exist"
    DENIED = "this user is not authorized to read the topic"
    OUT_OF_RANGE = "the log no longer holds the offset that was being read"


class Layout(NamedTuple):
    """A topic as the brokers describe it."""

    leaders: Mapping[int, int | None]
    """The broker that leads each partition, if one does."""
    id: int = 0
    """A topic that is created again gets another. Brokers before Kafka 2.8 give none."""
    fault: str | None = None
    """Why the topic cannot be read at all."""


class Extent(NamedTuple):
    """The offsets that a partition holds."""

    first: int
    committed: int
    """Where the oldest open transaction begins, or else the end."""
    end: int


class Stamped(NamedTuple):
    """A message's offset, and its time stamp as the producer wrote it."""

    offset: int
    stamp: int


class Polled(NamedTuple):
    """What one poll brought."""

    messages: Mapping[Partition, list[Message]]
    positions: Mapping[Partition, int]
    """The offset after these messages, and after any transaction markers or aborted records."""
    faults: Mapping[Partition, str]
    """Why a partition cannot be read any further."""


class Consumer(Protocol):
    """One connection to Kafka, for one thread."""

    longest_poll_gap: float
    """The seconds that a rebalance waits for a slow member."""

    def layouts(self, topics: list[str]) -> dict[str, Layout]:
        """Describe some topics.

        If no broker answers it raises ConnectionError, after which it may be asked again.
        """

    def offsets(self, partitions: list[Partition], edge: Edge) -> dict[Partition, int]:
        """One edge of each partition.

        Unless every leader answers it raises ConnectionError, after which it may be asked again.
        """

    def first_stamped(self, partitions: list[Partition], stamp: int) -> dict[Partition, Stamped]:
        """Each partition's first message whose stamp, as written, is no less, if it has one."""

    def assign(self, partitions: list[Partition]) -> None:
        """Take partitions without a group. Nothing is read until `read_from` says where."""

    def subscribe(self, topics: list[str], on_rebalance: Callable[[bool], None]) -> None:
        """Join the group. After each rebalance, nothing is read until `read_from` says where.

        `on_rebalance` is told whether this member is in the group. It is called only during `poll`,
        and must not block.
        """

    def poll(self, seconds: float) -> Polled:
        """Wait up to some seconds for messages. If this raises, close the consumer."""

    def assignment(self) -> list[Partition]: ...
    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        """Move these partitions. The others go on as they were."""

    def pause(self, partitions: list[Partition]) -> None:
        """Read nothing of these until `read_from` names them, but stay in the group."""

    def mirror(self, offsets: Mapping[Partition, int]) -> None:
        """Commit offsets to the group, without waiting for it."""

    def close(self) -> None: ...
