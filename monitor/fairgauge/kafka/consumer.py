"""What the Kafka reader needs of a client."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Protocol

from fairgauge.read.events.topics import Message

Partition = tuple[str, int]
Edge = Literal["first", "committed", "end"]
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
    offset: int
    stamp: int


class Polled(NamedTuple):
    messages: Mapping[Partition, list[Message]]
    positions: Mapping[Partition, int]
    """The offset after these messages, and after any transaction markers or aborted records."""
    faults: Mapping[Partition, str]
    """Why a partition cannot be read any further."""


class Consumer(Protocol):
    """One connection, for one thread."""

    longest_poll_gap: float
    """The seconds that a rebalance waits for a slow member."""

    def layouts(self, topics: list[str]) -> dict[str, Layout]:
        """Raises ConnectionError if no broker answers, after which it may be asked again."""

    def offsets(self, partitions: list[Partition], edge: Edge) -> dict[Partition, int]:
        """Raises ConnectionError unless every leader answers, after which it may be asked again."""

    def first_stamped(self, partitions: list[Partition], stamp: int) -> dict[Partition, Stamped]:
        """The first message whose stamp, as it was written, is no less. Some may have none."""

    def assign(self, partitions: list[Partition]) -> None:
        """As `subscribe`, but without a group. Nothing is read until `read_from` says where."""

    def subscribe(self, topics: list[str], on_rebalance: Callable[[bool], None]) -> None:
        """`on_rebalance` is called with whether this member is in the group, and must not block.

        It is called only during `poll`. After it, nothing is read until `read_from` says where.
        """

    def poll(self, seconds: float) -> Polled:
        """If this raises, close the consumer."""

    def assignment(self) -> list[Partition]: ...
    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        """Move these partitions. The others go on as they were."""

    def pause(self, partitions: list[Partition]) -> None:
        """Read nothing of these until `read_from` names them, but stay in the group."""

    def mirror(self, offsets: Mapping[Partition, int]) -> None:
        """Tell the group, without waiting for it."""

    def close(self) -> None: ...
