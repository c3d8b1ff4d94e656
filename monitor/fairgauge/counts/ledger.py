"""What became of every row that was sent for a model."""

from typing import NamedTuple, TypedDict


class LedgerRecord(TypedDict):
    """A `Ledger` as JSON."""

    arrived: int
    counted: int
    repeats: int
    waiting: int
    lost: int


class Ledger(NamedTuple):
    """A model's account, or a change to it. The other four entries add up to `arrived`."""

    arrived: int = 0
    """Rows that came, and those that are known to have been sent and did not."""
    counted: int = 0
    """Decisions, and the labels, values and attributes that joined one."""
    repeats: int = 0
    """Rows that added nothing. A lost row becomes one when it arrives intact."""
    waiting: int = 0
    """Labels and attributes whose decision has not come yet."""
    lost: int = 0

    def plus(self, other: "Ledger") -> "Ledger":
        return Ledger(*(first + second for first, second in zip(self, other, strict=True)))

    def describe(self) -> LedgerRecord:
        return {
            "arrived": self.arrived,
            "counted": self.counted,
            "repeats": self.repeats,
            "waiting": self.waiting,
            "lost": self.lost,
        }
