"""A pass over a table's numbers, once they are written the standard way, before any is counted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from fairgauge.config.model import Model, Value
from fairgauge.read.missing import as_number
from fairgauge.read.numbers import read_scores
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.far_numbers import Extremes, FarNumber
from fairgauge.read.tables.survey import codes_column


class NumberSurvey:
    """What some columns of part of a table hold. Parts can be added."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.extremes = {column: Extremes() for column in columns}
        self.codes: defaultdict[str, set[float]] = defaultdict(set)
        """By column: the numbers that were taken out of it as missing."""

    def see(self, raw: RawBatch) -> None:
        for column, extremes in self.extremes.items():
            extremes.see(read_scores(raw[column])[0], raw.sizes)
            if codes_column(column) in raw.columns:
                codes = read_scores(raw[codes_column(column)])[0]
                self.codes[column].update(np.unique(codes[np.isfinite(codes)]).tolist())

    def add(self, other: "NumberSurvey") -> None:
        for column, extremes in self.extremes.items():
            extremes.add(other.extremes[column])
            self.codes[column] |= other.codes[column]

    def rows_of(self, column: str, number: float) -> int:
        """How many rows hold a number that is among a column's lowest or highest."""
        return self.extremes[column].rows_by_number[number]

    def far_number(self, column: str, real: Sequence[str]) -> FarNumber | None:
        """The commonest number that could be a code, and that nobody has said is real."""
        real_numbers = {*map(as_number, real)}
        suspects = [
            far for far in self.extremes[column].far_numbers() if far.number not in real_numbers
        ]
        return max(suspects, key=lambda far: far.rows, default=None)


def survey_numbers(columns: Iterable[str], rows: Iterable[RawBatch]) -> NumberSurvey:
    survey = NumberSurvey(columns)
    for raw in rows:
        survey.see(raw)
    return survey


def bounded_paths(model: Model) -> set[str]:
    """The paths of the values and actuals with a `range`, which says which numbers are real."""
    paths = [*model.value_paths.items(), *model.actual_paths.items()]
    return {path for name, path in paths if model.values[name].range != Value().range}
