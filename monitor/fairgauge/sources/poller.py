"""What the service asks of whatever polls a table or a folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Progress:
    """How a source stands after a step of a poll."""

    token: str | None
    """The token of the source's marks. The rest holds only while the store has that token."""
    caught_up_at: float | None = None
    """All that the source held at this time is counted, or booked as lost. None if not known."""
    figures: Mapping[str, int] | None = None
    """How many rows or files are in each notable state, such as `deleted`. None if unchanged."""
    remarks: tuple[str, ...] | None = None
    """Sentences for the status, about what is wrong and stops nothing. None if unchanged."""
    is_midway: bool = False
    """Whether the next commits load something of which a part alone would mislead, such as a job
    whose files are split by group. That holds until a step without this has a `caught_up_at`."""
    again_in: float | None = None
    """Seconds within which the next poll is wanted, if that may be sooner than `every`."""


class Poller(Protocol):
    """The reader of one source. One thread uses it.

    Making one touches nothing outside, and raises InputError for a malformed URL or a missing
    driver.
    """

    def poll(self) -> Iterator[Progress]:
        """Read what is new, and yield after each step, with no transaction open in the store.

        The caller may stop at any yield. It raises InputError, in words that hold no secret, if the
        source cannot be read, and StaleOffsetError if another reader has moved its marks. After
        any error, the next poll resumes from the store.
        """

    def close(self) -> None:
        """Give up its connections. Another poll may follow."""
