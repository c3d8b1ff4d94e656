"""One metric over a table: who can be judged, and against whom."""

from fractions import Fraction

import numpy as np

from fairgauge.measure.distribution import gained_bands
from fairgauge.measure.intervals import wilson
from fairgauge.measure.metrics import (
    METRICS,
    SCORE_DISTRIBUTION,
    Metric,
    Sample,
    label_coverage,
)
from fairgauge.policy.sides import Pair
from fairgauge.policy.spec import Rule
from fairgauge.policy.table import Table
from fairgauge.schema.counts import Bools, Ints
from fairgauge.schema.groups import matches
from fairgauge.schema.model import Favourable

_SCORES = Metric(SCORE_DISTRIBUTION, "score distribution", (), (), "scores")
SUREST_Z = 3.0
NOBODY = -1


def metric_of(name: str, favourable: Favourable) -> Metric:
    return _SCORES if name == SCORE_DISTRIBUTION else METRICS[favourable][name]


def under(sample: Sample, share: Fraction) -> Bools:
    """Whether a rate is under a share; False without data.

    Division rounds correctly, so a rate exactly on the share gives the very same float.
    """
    return sample.rate < float(share)


class Comparison:
    """Arrays have the table's axes: row, period, column."""

    def __init__(self, rule: Rule, table: Table, metric: Metric) -> None:
        self.rule, self.table, self.metric = rule, table, metric
        self.span_count = spans = len(table.periods.spans)
        self.everyone = len(table.groups)
        self.overall = rule.reference == "overall"
        self.known, self.people = table.known, table.people

        self.before: Sample | None = None
        if metric is _SCORES:
            self.sizes = table.scores.sum(axis=-1)
            self.now, self.before = gained_bands(table.scores[:, :spans], table.scores[:, spans:])
        else:
            sample = metric.sample(table.outcomes, table.outcomes[:, :, -1:])
            self.sizes, self.now = sample.size, sample.at(slice(None), slice(spans))
            if rule.is_drift:
                self.before = sample.at(slice(None), [spans] * spans)

        # A group that has vanished still has a share, and that is the drift to be found.
        seen_in = [0, -1] if metric.name == "group_share" else [0]
        seen = self.people[:, seen_in].sum(axis=1)
        self.present: Bools = self.known & (seen > 0)
        minor = under(Sample(seen, seen[:, -1:]), rule.min_group_share)
        self.large: Bools = self.sizes >= max(1, rule.min_group_size)
        self.covered: Bools = np.ones_like(self.large)
        for side in metric.needs_labels_on:
            self.covered &= ~under(label_coverage(table.outcomes, side), rule.min_label_coverage)

        self.eligible: Bools = self.present & ~minor & self._throughout(self.large)
        self.judgeable: Bools = self.eligible & self._throughout(self.covered)
        # The last column, everyone, is never judged but may serve as the reference.
        sound = self.judgeable.copy()
        sound[:, -1] = self._throughout(self.large & self.covered)[:, -1]
        self.usable: Bools = sound[:, None] & (self.large & self.covered)[:, :spans]

        self.named = np.arange(len(self.known)) < self.everyone
        if wanted := self.wanted:
            groups = (dict(zip(table.by, group, strict=True)) for group in table.groups)
            self.named[:-1] = [matches(group, wanted) for group in groups]
        self.reference = self._pick(surest=rule.is_drift and rule.evidence == "significant")
        rows = np.arange(len(self.reference))
        self.comparable: Bools = (
            (self.reference != NOBODY)
            & self.usable[rows, 0, self.reference]
            & (self.judgeable.sum(axis=1) > 1)
        )

    def _throughout(self, holds: Bools) -> Bools:
        """In the whole window, and in the baseline if there is one."""
        both: Bools = holds[:, 0] & holds[:, -1 if self.rule.is_drift else 0]
        return both

    @property
    def wanted(self) -> dict[str, str]:
        """The values that the rule names for this grouping's reference."""
        named = self.rule.reference if isinstance(self.rule.reference, dict) else {}
        return {name: value for name, value in named.items() if name in self.table.by}

    @property
    def picks_lowest(self) -> bool:
        reference = self.rule.reference
        return reference == "lowest" or (reference != "highest" and self.metric.lower_is_better)

    @property
    def picked_by_rate(self) -> bool:
        """Whether chance in the rates decides who the reference is."""
        return self.rule.reference not in ("largest", "overall") and (
            len(self.wanted) < len(self.table.by)
        )

    def surest_reference(self) -> Ints:
        return self._pick(surest=True)

    def _pick(self, surest: bool) -> Ints:
        """Each row's reference. The surest has the best rate at its least flattering bound."""
        rows = len(self.eligible)
        if not self.rule.has_reference or self.overall:
            return np.full(rows, self.everyone if self.overall else NOBODY)
        merit = np.zeros(self.eligible.shape)
        # Drift keeps one reference for both periods, chosen on the two together.
        for sample in filter(None, (self.now, self.before)):
            whole = sample.at(slice(None), 0)
            low, high = wilson(whole, SUREST_Z) if surest else (whole.rate, whole.rate)
            merit += -high if self.picks_lowest else low
        if self.rule.reference == "largest":
            merit = self.people[:, 0].astype(float)
        candidates = self.eligible & self.named
        merit = np.where(candidates, merit, -np.inf)
        tied = candidates & (merit == merit.max(axis=1, keepdims=True))
        largest = np.where(tied, self.sizes[:, 0], -1).argmax(axis=1)
        return np.where(candidates.any(axis=1), largest, NOBODY)

    def pairs(self, row: Ints, span: Ints, group: Ints, other: Ints) -> tuple[Pair, Pair | None]:
        """The samples of some groups and their references: now, and in any baseline."""

        def pair(sample: Sample) -> Pair:
            return Pair(sample.at(row, span, group), sample.at(row, span, other))

        return pair(self.now), None if self.before is None else pair(self.before)
