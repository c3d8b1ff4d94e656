"""A sender's word that it lost rows: an event with the key `fairgauge_lost`.

Such an event is never counted. Its other keys say whose loss it is, as far as they can be read.
"""

from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from fairgauge.base.errors import InputError, quote
from fairgauge.base.limits import MAX_SECONDS_AHEAD, MAX_VALUE_LENGTH
from fairgauge.read.columns import NO_TIME, as_list, is_given, take
from fairgauge.read.raw import RawBatch
from fairgauge.read.values import read_id, read_time

LOST_KEY = "fairgauge_lost"
_MOST_ROWS = 10**9


class LossReport(msgspec.Struct, omit_defaults=True):
    """What the key holds. If it holds anything else, one row was lost."""

    reason: str = "no reason is given"
    number: Annotated[int, msgspec.Meta(ge=1, le=_MOST_ROWS)] = 1
    id: str | int | None = None
    """The id of the loss, if the event has none. A report with an id counts once."""
    time: Any = None
    """The time of the loss, if the event has none."""
    part: Literal["decision", "label"] | None = None
    """What the rows were. By default the event's own keys tell."""

    def error(self) -> InputError:
        rows = "a row" if self.number == 1 else f"{self.number:,} rows"
        reason = self.reason if self.reason.isprintable() else quote(self.reason)
        return InputError(f"the sender lost {rows}: {reason[:MAX_VALUE_LENGTH]}")

    def readable_id(self) -> str | None:
        with suppress(InputError):
            return None if self.id is None else read_id(self.id)
        return None

    def readable_time(self, now: float) -> int:
        """The report's time in microseconds, or NO_TIME."""
        with suppress(InputError):
            time = None if self.time is None else read_time("time", self.time)
            if time is not None and time <= (now + MAX_SECONDS_AHEAD) * 1e6:
                return time
        return NO_TIME


def read_reports(raw: RawBatch) -> dict[int, LossReport]:
    """The reports in a batch, by row."""
    if LOST_KEY not in raw.columns:
        return {}
    rows = np.flatnonzero(is_given(raw[LOST_KEY]))
    stated = zip(rows.tolist(), as_list(take(raw[LOST_KEY], rows)), strict=True)
    return {row: _report(value) for row, value in stated if value != ""}


def _report(value: object) -> LossReport:
    try:
        return msgspec.convert(value, LossReport)
    except msgspec.ValidationError:
        return LossReport()
