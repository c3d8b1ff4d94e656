"""`Measurement`: how one rule is measured for one model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.times import ALL_TIME
from fairgauge.config.model import SCORE, Model
from fairgauge.counts.cells import Filter, GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_OUTCOMES, Family, Source
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.counts.weights import WeightedCounts
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Doubt, Estimate, Metric
from fairgauge.policy.measurement.baseline import Baseline, baseline_of
from fairgauge.policy.measurement.by_rows import ByRows
from fairgauge.policy.measurement.dependence import Dependence, measure_dependence
from fairgauge.policy.measurement.figures import GroupFigures
from fairgauge.policy.measurement.groups import Groups, ProbableGroups, RecordedGroups
from fairgauge.policy.measurement.labels import CountedLabels, EstimatedLabels, Labels
from fairgauge.policy.measurement.pairs import (
    Pairs,
    PairsWithinCommonStrata,
    PairsWithinStrata,
    PlainPairs,
)
from fairgauge.policy.measurement.periods import Periods
from fairgauge.policy.measurement.refusals import (
    MAX_TABLE_COUNTS,
    RefusedError,
    TableTooLargeError,
    refusals,
)
from fairgauge.policy.measurement.rest import PairsWithTheRest, PairsWithTheRestWithinStrata
from fairgauge.policy.measurement.subgroups import Subgroups
from fairgauge.policy.measurement.table import CountTable, TableSums
from fairgauge.policy.measurement.totals import CellTotals
from fairgauge.policy.measurement.weighted_groups import WeightedGroups
from fairgauge.policy.spec.rules import REST, Rule


class Measured(NamedTuple):
    """One metric in one table. Arrays are by row, period and column."""

    estimate: Estimate
    """Each group's own figure."""
    pairs: Pairs
    """Its figure beside another group's."""
    doubts: list[Doubt]


@dataclass(frozen=True)
class Measurement:
    """How a rule is measured for a model: its metrics, groups, labels, pairs and baseline.

    `bind` picks them once. Verdicts, explanations, trends, reports and audits all ask this object
    for their figures, and so cannot tell different stories.
    """

    rule: Rule
    model: Model
    metrics: Sequence[Metric]
    """What the rule judges. They all read the same sums."""
    labels: Labels
    pairs: type[Pairs]
    baseline: Baseline
    by_rows: ByRows | None = None
    """In an audit: the rows whose comparison takes the place of `pairs`."""

    @classmethod
    def bind(cls, rule: Rule, model: Model, by_rows: ByRows | None = None) -> Self:
        """Pick the way to measure a rule. Raises `RefusedError` if there is no sound one."""
        if by_rows and not by_rows.concerns(rule):
            by_rows = None
        if reasons := refusals(rule, model, by_rows):
            raise RefusedError(rule.name, reasons)
        return replace(cls._pick(rule, model), by_rows=by_rows)

    @classmethod
    def try_bind(cls, rule: Rule, model: Model) -> Self | None:
        """Bind, or give None: an earlier version of a rule may no longer fit its model."""
        try:
            return cls.bind(rule, model)
        except RefusedError:
            return None

    @classmethod
    def without_rule(
        cls, model: Model, estimator: Estimator = "linear", where: Filter | None = None
    ) -> Self:
        """The measurement that only describes a model's groups, by its `figures`."""
        rule = Rule.model_construct(
            name="groups",
            model=("*",),
            metric="group_share",
            window=model.bucket,
            estimator=estimator,
            where={name: tuple(values) for name, values in (where or {}).items()},
        )
        return cls._pick(rule, model)

    @classmethod
    def of_nothing(cls, rule: Rule, model: Model) -> Self:
        """A stand-in for a rule that was refused. It serves only to name its `unknown` verdicts."""
        metrics = [
            replace(metric, title=metric.titled(rule.of, rule.classes), of=rule.of)
            for metric in (METRICS[model.favourable_side][name] for name in rule.metrics)
        ]
        return cls(rule, model, metrics, CountedLabels(rule, model), PlainPairs, Baseline())

    @classmethod
    def _pick(cls, rule: Rule, model: Model) -> Self:
        labels = (EstimatedLabels if rule.estimate_labels else CountedLabels)(rule, model)
        metrics = [
            labels.titled(metric)
            for name in rule.metrics
            for metric in METRICS[model.favourable_side][name].for_model(
                model, rule.of, rule.classes
            )
        ]
        pairs: type[Pairs] = PairsWithinStrata if rule.control_for else PlainPairs
        if rule.reference == REST:
            pairs = PairsWithTheRestWithinStrata if rule.control_for else PairsWithTheRest
        if rule.control_for and rule.compares_versions:
            pairs = PairsWithinCommonStrata
        baseline = baseline_of(rule)
        return cls(rule, model, metrics, labels, pairs, baseline)

    def groups(self, by: Sequence[str]) -> type[Groups]:
        """The kind of the groups of one grouping."""
        return ProbableGroups if self.model.probable_attribute in by else RecordedGroups

    def recorded_attributes(self, attributes: Sequence[str]) -> list[str]:
        """The attributes, of those given, by which decisions can be picked out or told apart."""
        return [name for name in attributes if not self.groups([name]).is_estimated]

    def subgroups(self, counts: Counts) -> Subgroups:
        """The overlapping groups of a `search`. Raises `TableTooLargeError` past a limit."""
        recorded = self.recorded_attributes(self.rule.grouped)
        return Subgroups(self.split(counts, ()), self.rule, recorded, self.source)

    def changed(self, **keys: Any) -> Self:
        """The measurement of the same rule with some other keys, such as a narrower `where`."""
        return self.bind(self.rule.model_copy(update=keys), self.model, self.by_rows)

    def metric(self, name: str, classes: Sequence[str] = ()) -> Metric:
        """The metric of a verdict, whose classes the model's `favourable` may no longer pick."""
        measurement = self
        if classes and not self.rule.classes:
            measurement = self.changed(classes=(*classes,))
        return next(metric for metric in measurement.metrics if metric.name == name)

    @property
    def source(self) -> Source:
        """The sums that its metrics read."""
        return self.metrics[0].reads

    @cached_property
    def families(self) -> frozenset[Family]:
        """Every family of sums that must be loaded for it."""
        of_groups = (family for by in self.rule.groupings for family in self.groups(by).families)
        return frozenset({"outcomes", self.source.family, *self.labels.families, *of_groups})

    @property
    def reads_scores(self) -> bool:
        is_mean_score = self.rule.of == SCORE and SCORE not in self.model.values
        return "scores" in self.families or is_mean_score

    @property
    def has_calibration(self) -> bool:
        """Whether it sets scores against labels, in one segment, so that a chart can show how."""
        return not self.rule.each and {SCORE, "label"} <= {*self.metrics[0].parts}

    def split(self, counts: Counts, by: Sequence[str]) -> Counts:
        """The part of a model's counts that one grouping reads."""
        return counts.split_by(self.rule.attributes_in(by))

    def figures(
        self,
        counts: Counts,
        by: Sequence[str],
        starts: ArrayLike = ALL_TIME[0],
        ends: ArrayLike = ALL_TIME[1],
    ) -> GroupFigures:
        """Each group's own figures in one period or many, among those that `where` keeps."""
        edges = (np.asarray(edge, np.int64) for edge in (starts, ends))
        counts = self.split(counts, by)
        return GroupFigures(counts, self._groups_in(counts, (*by,)), self.rule.estimator, *edges)

    def _groups_in(self, counts: Counts, by: GroupKey) -> Groups:
        if isinstance(counts, WeightedCounts):  # So no reader of such counts can miss the weights.
            return WeightedGroups(counts, self.rule, self.model, by)
        return self.groups(by)(counts, self.rule, self.model, by)

    def table_key(self, by: GroupKey, periods: Periods) -> Hashable:
        """All that a table depends on besides the counts, so that rules can share one."""
        rule = self.rule
        cells = by, rule.each, repr(rule.where), self.pairs.strata(rule)
        return cells, self.source, periods.key, self.labels.table_key, rule.compares_versions

    def table_size(self, counts: Counts, by: GroupKey) -> int:
        """How many counts a table holds for one time and period."""
        if self.rule.search:
            try:
                return self.subgroups(counts).table_size
            except TableTooLargeError:
                return 0  # Nothing is then added up.
        counts = self.split(counts, by)
        return self._table_size(counts, self._groups_in(counts, by))

    def _table_size(self, counts: Counts, groups: Groups) -> int:
        rule, copies = self.rule, 1
        if strata := self.pairs.strata(rule):
            copies += len(counts.groups(strata, rule.where)[0])
        statistics = len(counts.names(self.source)) + self.labels.more_statistics(counts)
        column = groups.counts_needed(statistics) * copies
        if self.source != ALL_OUTCOMES:
            column += len(OUTCOMES)
        return len(counts.groups(rule.each, rule.where)[0]) * (len(groups.keys) + 1) * column

    def tabulate(self, counts: Counts, by: GroupKey, periods: Periods) -> CountTable:
        """Add up the counts of one grouping. Raises `TableTooLargeError` past the limit."""
        of_model, counts = counts, self.split(counts, by)
        rule, groups, strata = self.rule, self._groups_in(counts, by), self.pairs.strata(self.rule)
        segments = counts.groups(rule.each, rule.where)[0]
        if (size := self._table_size(counts, groups)) > MAX_TABLE_COUNTS:
            raise TableTooLargeError(
                f"the rule is too large: {len(groups.keys):,} groups in {len(segments):,} segments"
                f"{' and their strata' if strata else ''} need {size:,} counts, and the limit is "
                f"{MAX_TABLE_COUNTS:,}; split it with `where`"
            )

        rollouts = self.baseline.rollouts(of_model, rule, self.model, periods, segments)
        arrange = partial(rollouts.arranged, spans=len(periods.spans)) if rollouts else None
        cell_totals = partial(CellTotals, counts, rule, arrange=arrange)
        with_before = groups.sums(ALL_OUTCOMES, cell_totals(*periods.with_window_before))

        def read(source: Source, edges: Periods) -> TableSums:
            whole = None
            if source == ALL_OUTCOMES and edges is periods:
                whole = with_before.without_last_period()
            whole = whole or groups.sums(source, cell_totals(edges.starts, edges.ends))
            if not strata:
                return TableSums(whole, None)
            totals = cell_totals(edges.starts, edges.ends, strata)
            return TableSums(whole, groups.sums(source, totals, by_stratum=True))

        weights = with_before.weights
        return CountTable(
            by,
            segments,
            groups.keys,
            periods,
            outcomes=with_before.expected[:, :-1],
            people_before=with_before.expected[:, -1].total(),
            sums=read(self.source, periods),
            has_estimated_groups=groups.is_estimated,
            learning=self.labels.learning(periods, read),
            rollouts=rollouts,
            weight=groups.weight,
            weights=None if weights is None else weights[:, :-1],
        )

    def is_plain(self, by: GroupKey) -> bool:
        """Whether each figure follows from its own row of plain counts, so that tables stack."""
        is_estimated = self.groups(by).is_estimated or self.labels.is_estimated
        has_dependent_rows = (
            self.model.rank or self.model.rescored_every or self.rule.compares_versions
        )
        return not (is_estimated or self.by_rows or self.pairs.is_adjusted or has_dependent_rows)

    def dependence(self, counts: Counts, table: CountTable, metric: Metric) -> Dependence:
        """How far a table's decisions are from being independent."""
        return measure_dependence(
            self.split(counts, table.by), self.rule, self.model, table, metric
        )

    def measure(self, table: CountTable, metric: Metric, repeats: Floats | None = None) -> Measured:
        """A metric's figures in a table. `repeats` are those of its `dependence`."""
        estimates, sums = self.labels.estimates(table, metric), table.sums.whole
        estimate = estimates.whole
        if repeats is None:
            repeats = np.ones(table.people.shape[:2])
        if self.by_rows and table.groups:  # The table of a rule that failed is empty.
            pairs = self.by_rows.pairs(self.rule, estimate, table, metric)
        else:
            pairs = self.pairs(self.rule, estimates, repeats)
        doubts = [
            *pairs.doubts(),
            *sums.doubts(),
            *estimates.doubts,
            *sums.doubts_of(metric, estimate),
            *metric.doubts(table.statistics, estimate, self.rule.min_ratio is not None),
        ]
        return Measured(
            estimate,
            pairs,
            [Doubt(np.broadcast_to(where, estimate.size.shape), why) for where, why in doubts],
        )

    def tie_breaker(self, sizes: Ints) -> Ints:
        """The figure that decides between groups with an equal claim to be the reference."""
        if self.rule.reference == "largest":
            return np.zeros_like(sizes)  # The first then wins, and so the same for every metric.
        return sizes
