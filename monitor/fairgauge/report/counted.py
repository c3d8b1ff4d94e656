"""A file or frame reduced to counts, for an audit."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fairgauge.config.model import Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import DECIDED
from fairgauge.counts.weights import WeightedCounts
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Metric
from fairgauge.policy.measurement.by_rows import ByRows
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Rule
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


class LearningCounts(NamedTuple):
    """A run's counts in the labelled file of `--estimate-labels`, and what became of its rows."""

    counts: Counts
    ledger: RowLedger


@dataclass
class CountedRun:
    """The counts of one way of deciding, which an audit judges as a model."""

    model: str
    counts: Counts
    """They are all in the bucket 0, except that the rankings of `--per` are spread over many."""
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
    """The counts with each score's index in `steps` as its bucket."""
    by_day: Counts | None = None
    histogram: Counts | None = None
    """The counts of the scores by label, for the calibration plot."""
    by_score_order: Counts | None = None
    """The counts with each score's place among the others instead of the score, for the AUC."""
    learning: LearningCounts | None = None
    notices: list[str] = field(default_factory=list)
    signed: set[str] = field(default_factory=set)
    """The values that are negative in some row, and so have no ratio."""
    by_rows: ByRows | None = None
    """Its rows one by one, where an option asks for a comparison that counts cannot give."""

    def bind(self, rule: Rule, model: Model) -> Measurement:
        """How a rule is measured in this run."""
        return Measurement.bind(rule, model, self.by_rows)

    @property
    def weight(self) -> str | None:
        """The column of its rows' weights, if they have any."""
        return self.counts.weight if isinstance(self.counts, WeightedCounts) else None

    @property
    def is_labelled(self) -> bool:
        """Whether its table has a column of labels."""
        return bool(self.definition.fields.label)

    @property
    def has_decisions(self) -> bool:
        """Whether some row has a decision of yes or no."""
        return bool(self.counts.statistics.total(DECIDED).any())

    @property
    def main_metrics(self) -> list[Metric]:
        """What people got: the selection rate or each class's, exposure, and each value's mean."""
        model = self.definition
        wanted: list[tuple[str, str | None]] = []
        if self.has_decisions or model.classes:
            wanted.append(("selection_rate", None))
        if model.rank:
            wanted.append(("exposure", None))
        wanted += [("mean", name) for name in model.values]
        table = METRICS[model.favourable_side]
        return [metric for name, of in wanted for metric in table[name].for_model(model, of, ())]
