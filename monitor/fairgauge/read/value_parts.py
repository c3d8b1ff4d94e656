"""Reads a model's values and their actuals, and finds the rows that lack a value."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import from_numpy, is_valid
from fairgauge.config.model import Model
from fairgauge.counts.decisions import MISSING, UNDECIDED
from fairgauge.counts.events import actual_part, value_part
from fairgauge.read.faults import Faults, MissingValueError, in_rows
from fairgauge.read.missing import without_codes
from fairgauge.read.numbers import read_values
from fairgauge.read.raw import RawBatch


class ValueParts:
    """One batch's values and actuals. A number that cannot be read costs its row nothing else."""

    def __init__(self, raw: RawBatch, model: Model, faults: Faults) -> None:
        self._raw, self._model, self._faults = raw, model, faults
        self.parts: dict[str, pa.Array] = {}
        self._offered = {
            name: self._read(value_part(name), name, name, path)
            for name, path in model.value_paths.items()
        }
        self.offered = self._any(self._offered.values())
        """The rows that hold something for some value, readable or not."""
        self._has_actual = self._any(
            self._read(actual_part(name), name, path, path)
            for name, path in model.actual_paths.items()
        )

    def _any(self, columns: Iterable[Bools]) -> Bools:
        in_any: Bools = np.any([np.zeros(len(self._raw), bool), *columns], axis=0)
        return in_any

    def _read(self, part: str, name: str, shown: str, path: str) -> Bools:
        value = self._model.values[name]
        column = without_codes(self._raw[path], value.missing)
        numbers, errors = read_values(shown, column, *value.range)
        self._faults.drop(part, errors)
        offered = np.isfinite(numbers)
        self.parts[part] = from_numpy(numbers, offered)
        offered[list(errors)] = True
        return offered

    def complete(
        self, decisions: NDArray[np.int8], labelled: Bools, attributes: Iterable[pa.Array]
    ) -> NDArray[np.int8]:
        """Report the missing values, and mark the rows that stand in for a decision.

        A row whose value is there but empty is one too, unless it only brings a label or an actual.
        """
        model, offered = self._model, self.offered
        follows = (labelled | self._has_actual) & ~self._any(map(is_valid, attributes))
        blank = self._any(map(self._raw.has, model.value_paths.values())) & ~follows
        if model.rank is None:  # A ranking's row needs its rank.
            decisions = np.where((decisions == MISSING) & (offered | blank), UNDECIDED, decisions)
        awaited = {
            "all": decisions != MISSING,
            "positive": decisions == 1,
            "negative": decisions == 0,
        }
        for name, value in model.values.items():
            if value.among in awaited:
                missing = awaited[value.among] & ~self._offered[name]
                error = MissingValueError(f"{name} is missing")
                self._faults.drop(value_part(name), in_rows(missing, error))
        return decisions
