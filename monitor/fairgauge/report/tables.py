"""The one kind of table that people are shown, in the terminal, on pages and in reports.

`cli.output.print_table` prints it, and the macro `table` of templates/parts.html lays it out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairgauge.report.canvas import Chart

NO_FIGURE = "-"


class DisplayColumn(NamedTuple):
    """A column's heading. A page sets figures to the right, and words to the left."""

    heading: str
    holds_figures: bool


def word_columns(*headings: str) -> list[DisplayColumn]:
    return [DisplayColumn(heading, holds_figures=False) for heading in headings]


def figure_columns(*headings: str) -> list[DisplayColumn]:
    return [DisplayColumn(heading, holds_figures=True) for heading in headings]


@dataclass(frozen=True)
class Detailed:
    """A cell with a lesser second part, such as a figure's range. A page gives it two lines."""

    text: str
    detail: str

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})"


@dataclass(frozen=True)
class Badge:
    """A cell that holds a status, and is coloured by it."""

    status: str
    is_unsure: bool = False
    """Whether it is an `ok` that is not assured."""

    def __str__(self) -> str:
        return self.status


DisplayCell = str | Detailed | Badge


class DisplayRow(NamedTuple):
    """A row's cells. There may be fewer than columns, and the rest are then empty."""

    cells: Sequence[DisplayCell]
    remark: str | None = None
    """Why the row is not judged. A page shows it with the row. The terminal has no room for
    that, so a command says its rows' reasons below the table."""


@dataclass(frozen=True)
class DisplayTable:
    """Rows of text under headings, with the words that explain them."""

    columns: Sequence[DisplayColumn]
    rows: Sequence[DisplayRow]
    title: str = ""
    subtitle: str = ""
    notes: Sequence[str] = ()
    """Sentences that stand below the table."""
    draw_chart: Callable[[], Chart] | None = None
    """Draws the same figures. Only a page calls it."""


def number(value: float | None, places: int = 3) -> str:
    return NO_FIGURE if value is None else f"{value:.{places}f}"


def possible_part(
    figure: float, interval: Sequence[float], least: float = 0, most: float = 1
) -> tuple[float, float]:
    """The part of a rate's range, or of a gap's, in which the truth can lie.

    An estimate from probabilities may itself be outside it. Its range is then left whole.
    """
    low, high = interval
    if least <= figure <= most:
        return max(low, least), min(high, most)
    return low, high


def ranged(value: float | None, interval: Sequence[float] | None, places: int = 3) -> DisplayCell:
    """A figure, with its range if it has one."""
    if value is None or interval is None:
        return number(value, places)
    low, high = interval
    return Detailed(f"{value:z.{places}f}", f"{low:z.{places}f} to {high:z.{places}f}")
