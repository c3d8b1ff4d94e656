"""Finds a stored checkpoint in a partition's log as it is now, and follows the log from there.

Since the checkpoint was stored, the log may have lost its oldest messages to retention, lost its
newest to an unclean leader election, or been replaced by a new topic of the same name.
"""

import zlib
from typing import NamedTuple, Self

from fairgauge.counts.events import Checkpoint
from fairgauge.kafka.consumer import Extent
from fairgauge.read.events.topics import Message

_RECREATED = "the topic was recreated"


class Mark(NamedTuple):
    """What identifies the log at a checkpoint. It is stored as one 63-bit number."""

    checksum: int = 0
    """The checksum of the last record read. This and `topic` are 0 if they are not known."""
    epoch: int = -1
    """The leader epoch of that record, or -1."""
    topic: int = 0
    """15 bits of the topic's id."""

    @classmethod
    def unpack(cls, number: int | None) -> Self:
        number = number or 0
        return cls(number % 2**32, (number >> 32) % 2**16 - 1, number >> 48)

    def pack(self) -> int:
        return self.checksum | (self.epoch + 1) << 32 | self.topic << 48


class SeenEnds(NamedTuple):
    """The ends that a partition was seen to have. They show what went unread if its log is lost."""

    end: int = 0
    matched_end: int = 0
    """The last end after which the log still held the checkpoint."""


class Break(NamedTuple):
    """A place at which reading could not go on from the checkpoint."""

    reason: str
    at: int
    """The checkpoint's offset."""
    offset: int
    """Where it goes on instead."""
    lost: int = 0
    """How many offsets are known to have gone unread."""
    recreated: bool = False


class Step(NamedTuple):
    """What a cursor has to store after one poll."""

    messages: list[Message]
    """The messages that have not been read before."""
    after: Checkpoint
    broken: Break | None


def _checksum(message: Message) -> int:
    return zlib.crc32(message.value or b"", message.timestamp % 2**32 if message.timestamp else 0)


def _epoch(message: Message) -> int:
    epoch = message.leader_epoch
    return epoch if epoch is not None and 0 <= epoch < 2**16 - 1 else -1


def _short_id(topic_id: int) -> int:
    """A topic's id in 15 bits, or 0 if it is not known."""
    return topic_id % (2**15 - 1) + 1 if topic_id else 0


def is_in_topic(checkpoint: Checkpoint, topic_id: int) -> bool:
    """Whether the checkpoint is known to come from this topic, and not an earlier of its name."""
    return bool(topic_id) and Mark.unpack(checkpoint.mark).topic == _short_id(topic_id)


class Cursor:
    """The place that has been reached in one partition.

    It starts by reading back from a stored checkpoint, to check that the log is still the same.
    Whenever `seek` is set, the caller moves the client there and clears it.
    """

    def __init__(self, stored: Checkpoint, topic_id: int, extent: Extent, seen: SeenEnds) -> None:
        self.offset, self._mark = stored.offset, Mark.unpack(stored.mark)
        self._topic = _short_id(topic_id)
        self._extent, self._unread = extent, max(0, seen.end - self.offset)
        # An end that the log still reaches may have been seen after a cut, and then it is no loss.
        before_cut = seen.end if seen.end > extent.end else seen.matched_end
        self._cut_off = max(0, before_cut - self.offset)
        both_known = bool(self._topic and self._mark.topic)
        # A cluster that was copied offset for offset has other ids too, so a record decides.
        self._has_other_id = both_known and self._topic != self._mark.topic
        self._has_epochs = both_known and not self._has_other_id and self._mark.epoch >= 0
        self._checked_epoch = self._mark.epoch
        self._broken: Break | None = None
        self._checking = False
        """It is reading back before the checkpoint, to compare the records with its mark."""
        self._anchored = False
        """The check began early enough: at the log's start, or at a record from before any cut."""
        self._reported = False
        """It has given its first step."""
        self.seek: int | None = self.offset

        if self._has_other_id and not extent.first < self.offset <= extent.end:
            self._start_again(_RECREATED)
        elif self.offset < extent.first:
            gone = f"offsets {self.offset} to {extent.first - 1}"
            reason = f"{gone} were deleted before they were read"
            self._jump(Break(reason, self.offset, extent.first, extent.first - self.offset))
        elif self.offset > extent.end and not self._has_epochs:
            self._start_again(f"{_RECREATED} or cut short")
        elif self.offset > extent.first and (
            self._mark.checksum or self._has_epochs or self._has_other_id
        ):
            self._look_back(1)

    def advance(self, messages: list[Message], position: int) -> Step | None:
        """Take what a poll brought. Gives None while there is nothing to store.

        The first step also says that the checkpoint has been found, so it may hold nothing new.
        """
        if self._checking:
            messages = self._check(messages, position)
        elif messages and self._has_new_leader(messages[0]):
            # Clients notice a cut log only if they have read a record since they were last moved.
            self._checked_epoch, self._has_epochs = _epoch(messages[0]), True
            self._unread = self._cut_off = 0
            self._extent = self._extent._replace(end=messages[0].offset)
            self._look_back(1)
        if self._checking or self.seek is not None:
            return None
        # A loss is dated by the oldest message that is left, so wait for that if there is one.
        if self._broken and not messages and position < self._extent.committed:
            return None
        if self._reported and not messages and not self._broken and position <= self.offset:
            return None
        if messages:
            self._mark = Mark(_checksum(messages[-1]), _epoch(messages[-1]))
        self._mark = self._mark._replace(topic=self._topic)
        self.offset, self._has_other_id, self._reported = max(self.offset, position), False, True
        broken, self._broken = self._broken, None
        return Step(messages, Checkpoint(self.offset, self._mark.pack()), broken)

    def _has_new_leader(self, message: Message) -> bool:
        """Whether a new leader wrote a message, so that the log before it may have been cut."""
        rose = _epoch(message) > max(self._mark.epoch, self._checked_epoch)
        return rose and self._mark.epoch >= 0 and self.offset > self._extent.first

    def _look_back(self, distance: int) -> None:
        """Start a check of the log, from some offsets before the checkpoint."""
        self.seek = max(self._extent.first, min(self.offset, self._extent.end) - distance)
        self._checking, self._distance = True, distance
        self._anchored = self.seek == self._extent.first

    def _jump(self, broken: Break) -> None:
        self._broken, self._checking, self._mark = broken, False, Mark()
        self.seek = self.offset = broken.offset

    def _start_again(self, reason: str) -> None:
        """Go on from the start of a log that is not the checkpoint's."""
        first = self._extent.first
        lost = self._unread + (first if self._has_other_id else 0)
        self._jump(Break(reason, self.offset, first, lost, recreated=True))

    def _check(self, messages: list[Message], position: int) -> list[Message]:
        """Compare the records before the checkpoint with its mark. Gives the new messages."""
        reached = position >= min(self.offset, self._extent.end)
        if not messages and not reached:
            return []
        # Epochs only rise along a log. So back from the cut, every record has at most the mark's,
        # and each one written since has a higher one.
        if self._has_epochs and not self._anchored:
            if not messages or _epoch(messages[0]) > self._mark.epoch:
                self._look_back(16 * self._distance)
                return []
            self._anchored = True
        old = [
            message
            for message in messages
            if message.offset < self.offset
            and not (self._has_epochs and _epoch(message) > self._mark.epoch)
        ]
        new = messages[len(old) :]
        if old and old[-1].offset == self.offset - 1:
            if self._mark.checksum not in (0, _checksum(old[-1])) or (
                self._has_other_id and not self._mark.checksum
            ):
                self._start_again(_RECREATED)
                return []
            self._mark = Mark(_checksum(old[-1]), _epoch(old[-1]))
        elif self._has_other_id:
            self._start_again(_RECREATED)
            return []
        if new or reached:
            self._checking = False
            if (resume := new[0].offset if new else position) < self.offset:
                self._broken = Break("the log was cut short", self.offset, resume, self._cut_off)
                self.offset, self._mark = resume, self._mark._replace(checksum=0)
        return new
