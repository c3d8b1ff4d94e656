"""A file or frame reduced to counts, for an audit."""

from dataclasses import dataclass, field
from typing import Literal

from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import DECIDED
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Metric
from fairgauge.report.row_ledger import RowLedger


@dataclass(frozen=True)
class Cut:
    """How scores become decisions."""

    kind: Literal["threshold", "median", "top_k", "top_percent"]
    amount: float = 0

    def __str__(self) -> str:
        amount = f"{self.amount:.12g}"
        return {
            "threshold": f">= {amount}",
            "median": "above the median",
            "top_k": f"top {amount}",
            "top_percent": f"top {amount}%",
        }[self.kind]


@dataclass
class CountedRun:
    """One model's decisions."""

    model: str
    counts: Counts
    """All in the bucket 0, except that the rankings of `--per` are spread over many."""
    definition: Model
    """How its rows were read."""
    ledger: RowLedger
    cut: Cut | None = None
    threshold: float | None = None
    cut_note: str | None = None
    """Where the cut fell, and how ties went."""
    steps: list[float] = field(default_factory=list)
    """The scores that occur, rounded down to two digits."""
    by_step: Counts | None = None
    """With an index in `steps` for the bucket."""
    by_day: Counts | None = None
    histogram: Counts | None = None
    """Of the scores by label, for the calibration plot."""
    by_score_order: Counts | None = None
    """The counts with each score's place among the others instead of the score, for the AUC."""
    learning: Counts | None = None
    """The counts of the labelled file of `--estimate-labels`."""
    learning_ledger: RowLedger | None = None
    notices: list[str] = field(default_factory=list)
    signed: set[str] = field(default_factory=set)
    """The values that are negative in some row, and so have no ratio."""

    @property
    def has_decisions(self) -> bool:
        """Of yes or no."""
        return bool(self.counts.statistics.total(DECIDED).any())

    @property
    def main_metrics(self) -> list[Metric]:
        """What people got: the selection rate or each class's, exposure, and each value's mean."""
        model = self.definition
        wanted: list[tuple[str, str | None]] = [("mean", name) for name in model.values]
        wanted[:0] = [("exposure", None)] * bool(model.rank)
        wanted[:0] = [("selection_rate", None)] * bool(self.has_decisions or model.classes)
        table = METRICS[model.favourable_side]
        return [own for name, of in wanted for own in table[name].for_model(model, of, ())]
