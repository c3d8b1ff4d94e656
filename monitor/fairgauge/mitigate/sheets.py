"""Tables that the terminal and the HTML report show alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairgauge.report.blocks import number
from fairgauge.report.canvas import Chart


@dataclass(frozen=True)
class ResultTable:
    title: str
    note: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    """So many columns hold words, and the rest figures."""
    chart: Callable[[], Chart] | None = None
    """Drawn only for a page."""
    statuses: Sequence[int] = ()
    """The columns that hold a verdict's status."""


def ranged(value: float | None, interval: Sequence[float] | None, places: int = 3) -> str:
    if value is None or interval is None:
        return number(value, places)
    return f"{value:z.{places}f} ({interval[0]:z.{places}f} to {interval[1]:z.{places}f})"
