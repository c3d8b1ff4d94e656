"""The figures that the alert benchmark measures, their bounds, and their tables."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from simulation import METHODS


class Bound(NamedTuple):
    """The range in which fairgauge's figure must stay, so that CI notices a regression."""

    least: float = float("-inf")
    most: float = float("inf")

    def __str__(self) -> str:
        return f"from {self.least:g} to {self.most:g}"


class Result(NamedTuple):
    """One row of a table. fairgauge's figure is the last, after those of any simpler methods."""

    name: str
    figures: list[float]
    bound: Bound | None = None

    @property
    def is_within_bound(self) -> bool:
        return self.bound is None or self.bound.least <= self.figures[-1] <= self.bound.most


def printed(results: Iterable[Result]) -> Iterator[Result]:
    """Pass the results on, and print each as a row of a Markdown table as soon as it is known."""
    columns = 0
    for result in results:
        if len(result.figures) != columns:
            columns = len(result.figures)
            headings = " | ".join(list(METHODS)[-columns:])
            print(f"\n| | {headings} |\n{'|---' * (columns + 1)}|")
        cells = " | ".join(f"{n:.2f}" if n < 10 else f"{n:.1f}" for n in result.figures)
        print(f"| {result.name} | {cells} |", flush=True)
        yield result
