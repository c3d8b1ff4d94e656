"""The metrics that are the mean of a value, of its error, or of exposure."""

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
    series: Series
    number: int = SCORE_NUMBER
    among: str = "all"
    value_unit: str | None = None
    takes_of, is_mean = True, True

    @property
    def reads(self) -> Source:
        """The value's own series comes first, and the one that is judged last."""
        keys = series_key(self.number, "value"), series_key(self.number, self.series)
        return Source("values", SUMS, tuple(dict.fromkeys(keys)))

    @property
    def _of_score(self) -> bool:
        return self.number == SCORE_NUMBER

    @property
    def parts(self) -> list[str]:
        name = self.of or EXPOSURE
        own = [SCORE, "label"] if self._of_score else [value_part(name), actual_part(name)]
        return own[:1] if self.series == "value" else own

    def titled(self, of: str | None, classes: Sequence[str]) -> str:
        return f"{self.title}{' of' * (self.series != 'value')} {of}" if of else self.title

    def for_model(self, model: Model, of: str | None, classes: Sequence[str]) -> list[Metric]:
        assert of is not None
        own = replace(self, of=of, title=self.titled(of, classes))
        if of == SCORE and of not in model.values:
            lower = model.favourable_side == "negative"
            own = replace(own, needs_labels_on=tuple(SIDES) * (self.series != "value"))
            if model.classes:  # Which class people want says nothing of a score.
                own = replace(own, unstated=Unstated(value=SCORE))
            elif not model.has_direction:
                own = replace(own, unstated=Unstated())
        else:
            value = model.values.get(of, Value())
            lower = value.favourable == "lower"
            own = replace(own, number=value_number(of), among=value.among, value_unit=value.unit)
            if value.favourable is None:
                own = replace(own, unstated=Unstated(value=of))
        return [replace(own, lower_is_better=lower or self.lower_is_better)]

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

    def label_coverage(self, outcomes: Statistics, own: Statistics) -> Iterator[Coverage]:
        yield from super().label_coverage(outcomes, own)
        if self.series != "value":
            words = f"decisions with a {self.of} have its actual"
            words = "scores lie from 0 to 1 and have a label" if self._of_score else words
            yield Coverage(own.values[..., -len(SUMS)], own.values[..., 0], words)

    def completeness(self, outcomes: Statistics, own: Statistics) -> Coverage | None:
        if self.among == "some":
            return None
        return Coverage(
            own.values[..., 0], outcomes.total(SIDES.get(self.among)), self.of or "rank"
        )

    def doubts(self, own: Statistics, estimate: Estimate, as_ratio: bool) -> Iterator[Doubt]:
        if as_ratio:
            yield Doubt(estimate.total < 0, f"the {self.title} is negative, so it has no ratio")

    def estimate(self, own: Statistics, everyone: Statistics) -> Mean:
        size, total, squares = moments(own.values[..., -len(SUMS) :])
        people, _, spread = moments(everyone.values[..., -len(SUMS) :])
        variance = np.broadcast_to(spread / np.maximum(people - 1, 1), size.shape)
        return Mean(total, size, squares, variance, np.sqrt(variance))


@dataclass(frozen=True, kw_only=True)
class Exposure(ValueMetric):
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
