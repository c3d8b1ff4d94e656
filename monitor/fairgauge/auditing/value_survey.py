"""What a file shows of its values, which a configuration would otherwise have to say."""

import numpy as np

from fairgauge.base.arrays import Bools
from fairgauge.base.arrow import to_numpy
from fairgauge.config.model import Model
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import value_part
from fairgauge.read.parts import Parts
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.survey import codes_column

_SIDES = {0: "negative", 1: "positive"}


class ValueSurvey:
    """Which values are ever negative or coded, and which decisions have them. Surveys add up."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.signed: set[str] = set()
        """The values that are negative in some row."""
        self._coded: set[str] = set()
        """The values in whose place some row has a code of `--missing`."""
        self._decisions: set[int] = set()
        self._having: dict[str, set[int]] = {name: set() for name in model.values}
        """By value: the decisions that have it in some row."""

    def see(self, raw: RawBatch, parts: Parts, kept: Bools) -> None:
        for name, having in self._having.items():
            decisions = to_numpy(parts["decision"], MISSING)[kept]
            values = to_numpy(parts[value_part(name)], np.nan)[kept]
            self._decisions.update(np.unique(decisions).tolist())
            having.update(np.unique(decisions[np.isfinite(values)]).tolist())
            if (values < 0).any():
                self.signed.add(name)
            if codes_column(self._model.value_paths[name]) in raw.columns:
                self._coded.add(name)

    def add(self, other: "ValueSurvey") -> None:
        self.signed |= other.signed
        self._coded |= other._coded
        self._decisions |= other._decisions
        for name, having in self._having.items():
            having |= other._having[name]

    @property
    def _one_sided(self) -> dict[str, str]:
        """The values that one decision never has, such as the rate of a declined loan."""
        return {
            name: side
            for name, having in self._having.items()
            for decision, side in _SIDES.items()
            if having == {decision}
            and 1 - decision in self._decisions
            and "among" not in self._model.values[name].model_fields_set
        }

    @property
    def model_to_read_by(self) -> Model:
        """The model that misses a value only in the rows that should have one."""
        return _with_among(self._model, self._one_sided)

    @property
    def model_to_judge_by(self) -> Model:
        """The model that does not require a value which is coded in some rows.

        The counts cannot tell a code from a blank, so only the losses speak of its blanks.
        """
        return _with_among(self.model_to_read_by, dict.fromkeys(self._coded, "some"))

    @property
    def notices(self) -> list[str]:
        return [
            f"Only {side} decisions have {name}, so it is compared among those."
            for name, side in self._one_sided.items()
        ]


def _with_among(model: Model, among: dict[str, str]) -> Model:
    changed = {name: model.values[name].model_copy(update={"among": among[name]}) for name in among}
    return model.model_copy(update={"values": model.values | changed})
