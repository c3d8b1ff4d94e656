"""The metrics that are the mean of a value, of its error, or of exposure.

Source: exposure is that of Singh and Joachims (2018), "Fairness of Exposure in Rankings", with the
discount 1 / log2(1 + rank). The others are plain means, tested as in `fairgauge.measure.mean`.

Three loans were priced at 5, 6 and 10, and two of them turned out to cost 7:

>>> from fairgauge.counts.counts import Counts
>>> from fairgauge.counts.decisions import UNDECIDED, ValueColumns
>>> model = Model(values={"apr": {"actual": "cost"}})
>>> loans = ValueColumns(value=np.array([5.0, 6, 10]), actual=np.array([7, np.nan, 7]))
>>> counts = Counts.from_columns(
...     [()], cell=[0, 0, 0], decision=UNDECIDED, values={value_number("apr"): loans}
... )
>>> for general in MEAN, MEAN_ERROR, MEAN_ABSOLUTE_ERROR:
...     (metric,) = general.for_model(model, of="apr", classes=())
...     _, sums = counts.by_group([], metric.reads)
...     print(metric.title, metric.estimate(sums, sums).value.item())
mean apr 7.0
mean error of apr 0.5
mean absolute error of apr 2.5
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairgauge.base.errors import quote, suggest
from fairgauge.config.model import EXPOSURE, SCORE, Model, Value, value_number
from fairgauge.counts.events import actual_part, value_part
from fairgauge.counts.families import Source
from fairgauge.counts.statistics import SIDES, Statistics
from fairgauge.counts.value_sums import SCORE_NUMBER, SUMS, Series, moments, series_key
from fairgauge.measure.mean import Mean
from fairgauge.measure.protocol import Coverage, Doubt, Estimate, Metric, Unstated


def scores_misfit(model: Model) -> str | None:
    """Why a model's scores cannot be set against its labels."""
    if model.classes:
        return "has classes, so one score cannot be set against its labels"
    if model.unlabelled:
        return "fills in labels with `unlabelled`, but scores are set only against real labels"
    return None


@dataclass(frozen=True, kw_only=True)
class ValueMetric(Metric):
    """The mean of one series of a value: the value itself, its error, or its absolute error."""

    series: Series
    number: int = SCORE_NUMBER
    """The value's `value_number`."""
    among: str = "all"
    """The decisions that must have the value, as in its settings."""
    value_unit: str | None = None
    takes_of, is_mean = True, True

    @property
    def reads(self) -> Source:
        """The sums of the value itself, and after them those of any other series that is judged."""
        keys = series_key(self.number, "value"), series_key(self.number, self.series)
        return Source("values", SUMS, tuple(dict.fromkeys(keys)))

    @property
    def _is_of_score(self) -> bool:
        return self.number == SCORE_NUMBER

    @property
    def parts(self) -> list[str]:
        name = self.of or EXPOSURE
        value, actual = (
            (SCORE, "label") if self._is_of_score else (value_part(name), actual_part(name))
        )
        return [value] if self.series == "value" else [value, actual]

    def titled(self, of: str | None, classes: Sequence[str]) -> str:
        if not of:
            return self.title
        return f"{self.title} {of}" if self.series == "value" else f"{self.title} of {of}"

    def for_model(self, model: Model, of: str | None, classes: Sequence[str]) -> list[Metric]:
        assert of is not None
        metric = replace(self, of=of, title=self.titled(of, classes))
        if of == SCORE and of not in model.values:
            return [metric._of_the_score(model)]
        value = model.values.get(of, Value())
        return [
            replace(
                metric,
                number=value_number(of),
                among=value.among,
                value_unit=value.unit,
                lower_is_better=self.lower_is_better or value.favourable == "lower",
                unstated=Unstated(value=of) if value.favourable is None else None,
            )
        ]

    def _of_the_score(self, model: Model) -> Metric:
        """The metric of the model's score, whose actual is the label."""
        unstated = None
        if model.classes:  # Which class people want says nothing of a score.
            unstated = Unstated(value=SCORE)
        elif not model.has_direction:
            unstated = Unstated()
        return replace(
            self,
            needs_labels_on=() if self.series == "value" else tuple(SIDES),
            lower_is_better=self.lower_is_better or model.favourable_side == "negative",
            unstated=unstated,
        )

    def other_reading(self) -> Metric:
        if self.series == "absolute_error":
            return self
        return replace(self, lower_is_better=not self.lower_is_better)

    def misfit(self, model: Model, of: str | None) -> str | None:
        if of in model.values:
            if self.series != "value" and of not in model.actual_paths:
                return f"has no true number to set {of} against; give that value an `actual`"
            return None
        if of == SCORE:
            return None if self.series == "value" else scores_misfit(model)
        return f"has no value {quote(of)}; {suggest(of or '', [*model.values, SCORE])}"

    def label_coverage(self, outcomes: Statistics, sums: Statistics) -> Iterator[Coverage]:
        yield from super().label_coverage(outcomes, sums)
        if self.series != "value":
            if self._is_of_score:
                words = "scores lie from 0 to 1 and have a label"
            else:
                words = f"decisions with a {self.of} have its actual"
            errors, values = sums.values[..., -len(SUMS)], sums.values[..., 0]
            yield Coverage(errors, values, words)

    def completeness(self, outcomes: Statistics, sums: Statistics) -> Coverage | None:
        if self.among == "some":
            return None
        return Coverage(
            sums.values[..., 0], outcomes.total(SIDES.get(self.among)), self.of or "rank"
        )

    def doubts(self, sums: Statistics, estimate: Estimate, as_ratio: bool) -> Iterator[Doubt]:
        if as_ratio:
            yield Doubt(estimate.total < 0, f"the {self.title} is negative, so it has no ratio")

    def estimate(self, sums: Statistics, everyone: Statistics) -> Mean:
        size, total, squares = moments(sums.values[..., -len(SUMS) :])
        people, _, spread = moments(everyone.values[..., -len(SUMS) :])
        variance = np.broadcast_to(spread / np.maximum(people - 1, 1), size.shape)
        return Mean(total, size, squares, variance, np.sqrt(variance))


@dataclass(frozen=True, kw_only=True)
class Exposure(ValueMetric):
    """The mean of 1 / log2(1 + rank), which is stored as a value."""

    takes_of = False

    def for_model(self, model: Model, of: str | None, classes: Sequence[str]) -> list[Metric]:
        unstated = None if model.has_direction else Unstated()
        return [replace(self, lower_is_better=model.favourable == "negative", unstated=unstated)]

    def misfit(self, model: Model, of: str | None) -> str | None:
        return None if model.rank else "has no ranks; say where they are with `rank`"


MEAN = ValueMetric("mean", "mean", "values", series="value")
MEAN_ERROR = ValueMetric("mean_error", "mean error", "errors", has_ratio=False, series="error")
MEAN_ABSOLUTE_ERROR = ValueMetric(
    "mean_absolute_error",
    "mean absolute error",
    "errors",
    lower_is_better=True,
    series="absolute_error",
)
MEAN_EXPOSURE = Exposure(
    "exposure", "exposure", "ranks", series="value", number=value_number(EXPOSURE)
)
