"""How the releases that wrote earlier formats of bundle came to their findings.

`verify` computes an old bundle by these rules, and nothing else uses them.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from fairgauge.base.arrays import Ints
from fairgauge.base.times import round_outward
from fairgauge.config.model import SCORE, Model
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.distribution import ScoreDistribution, distance_between
from fairgauge.measure.protocol import Estimate
from fairgauge.policy.evaluate.evaluator import Circumstances
from fairgauge.policy.evaluate.guards import complete, current, groups
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.measurement.by_rows import ByRows
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Rule
from fairgauge.report.period import JudgedPeriod, PeriodReport, PolicyStage


class _PlainDistance(ScoreDistribution):
    """The distance of scores from their baseline, with no correction for their number."""

    def against_baseline(self, sums: Statistics, both: Estimate) -> tuple[Estimate, Estimate]:
        return distance_between(sums.values[:, :-1], sums.values[:, -1:]).plain_rates()


class _MeasurementUpToFormat3(Measurement):
    """A measurement that refuses nothing, and takes the plain distance of scores.

    An earlier version of a rule was judged even if its model had changed. In `for` and `npv`, a
    missed flag counted against the person.
    """

    @classmethod
    def bind(cls, rule: Rule, model: Model, by_rows: ByRows | None = None) -> Self:
        measurement = cls._pick(rule, model)
        if measurement.metrics[0].is_distance:
            return replace(measurement, metrics=[_PlainDistance(**vars(measurement.metrics[0]))])
        if rule.metric in ("for", "npv"):
            metrics = [replace(metric, errs_in_favour=False) for metric in measurement.metrics]
            return replace(measurement, metrics=metrics)
        return measurement


class _MeasurementOfFormat1(_MeasurementUpToFormat3):
    """A tie for `reference: largest` went to the group with the larger denominator."""

    def tie_breaker(self, sizes: Ints) -> Ints:
        return sizes


# Format 1 holds no feed health, so its findings were made with the one guard that needs none.
_FORMAT_1 = Circumstances(guards=(complete.unknown_share,), bind=_MeasurementOfFormat1.bind)
_FORMATS_2_AND_3 = Circumstances(
    guards=(
        *(complete.rejected_share, complete.unknown_share, complete.unknown_strata),
        *(complete.missing_values, complete.lost_baseline),
        partial(groups.lost_group, risers_are_peers=True),
        partial(groups.lost_segment, risers_are_peers=True),
        groups.lost_reference,
        *(current.late_counts, current.silent_labels),
    ),
    bind=_MeasurementUpToFormat3.bind,
)
OLD_CIRCUMSTANCES = {1: _FORMAT_1, 2: _FORMATS_2_AND_3, 3: _FORMATS_2_AND_3}
"""By the bundle's format."""


class _ReportOfFormat3(PeriodReport):
    """A report that judged the period's own decisions, even under a rule with a `delay`."""

    def judged_period(self, stage: PolicyStage, rule: Rule, name: str) -> JudgedPeriod:
        undelayed = super().judged_period(stage, rule.model_copy(update={"delay": 0}), name)
        return undelayed._replace(rule=rule)


class _ReportUpToFormat2(PeriodReport):
    """A report that did so too, and gave the bucket of a switch to both versions."""

    def judged_period(self, stage: PolicyStage, rule: Rule, name: str) -> JudgedPeriod:
        period = round_outward(stage.start, stage.end, self.models[name].bucket)
        return JudgedPeriod(stage.file.policy, rule, name, period, delay=0)


OLD_REPORTS = {1: _ReportUpToFormat2, 2: _ReportUpToFormat2, 3: _ReportOfFormat3}
"""By the bundle's format."""


class _ModelUpToFormat3(Model):
    """A model whose `favourable` is a side, even where a class has that name."""

    @property
    def favourable_classes(self) -> tuple[str, ...]:
        return ()


def read_old_model(written: Mapping[str, Any]) -> Model:
    """A model from the few settings that bundles held up to format 3, with durations in seconds."""
    keys = "favourable", "attributes", "classes", "rank"
    settings = {key: written[key] for key in keys if written.get(key) is not None}
    for key in ("bucket", "label_wait", "rescored_every"):
        if written.get(key):
            settings[key] = f"{written[key]}s"
    if unlabelled := written.get("unlabelled"):
        settings["unlabelled"] = unlabelled | {"after": f"{unlabelled['after']}s"}
    values = written.get("values") or {}
    settings["values"] = {name: {"favourable": "higher"} | value for name, value in values.items()}
    return _ModelUpToFormat3.model_validate(settings)


def drop_assumed_sides(verdicts: list[VerdictRecord], models: Mapping[str, Model]) -> None:
    """Take out who is worse off in a class: up to format 3, every class was taken to be wanted."""
    for verdict in verdicts:
        if models[verdict["model"]].classes and verdict.get("of") in (None, SCORE):
            verdict.pop("worse_off", None)
