"""The status of every group of a comparison, as arrays, and any one of them as a verdict."""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property

import numpy as np

from fairgauge.measure.contrast import exceeds
from fairgauge.measure.distribution import middle_half
from fairgauge.measure.metrics import SCORE_DISTRIBUTION, Sample
from fairgauge.policy import reasons
from fairgauge.policy.comparison import Comparison
from fairgauge.policy.evidence import Evidence, clearly_inside, weigh
from fairgauge.policy.sides import sides
from fairgauge.policy.spec import Policy
from fairgauge.policy.verdict import STATUSES, Rate, Reading, Verdict
from fairgauge.schema.counts import Bools, Floats, Ints
from fairgauge.schema.groups import is_known

OK, WATCH, UNKNOWN, BREACH = range(len(STATUSES))
_WITHIN = -1


class Signal(IntEnum):
    """What a look means for a group's alert. Of several metrics' signals, the largest counts."""

    RECOVERED = 0
    NOT_BREACHED = 1
    UNKNOWN = 2
    BREACHED = 3


class Judgement:
    """`status` and `signal` are by row and column.

    `critical` (None for the plain comparison) and `tripped` (whether a guard is) are by row, and
    `guard_reasons` takes a row.
    """

    def __init__(
        self,
        comparison: Comparison,
        critical: Floats | None,
        tripped: Bools,
        guard_reasons: Callable[[int], list[str]],
    ) -> None:
        self.comparison, self._critical = comparison, critical
        self._tripped, self._guard_reasons = tripped[:, None], guard_reasons
        rule, table = comparison.rule, comparison.table
        self._sides = sides(rule, comparison.metric.lower_is_better)
        self._passed = self._sides_passed()
        self._evidence: Evidence | None = None
        breached = past = self._passed != _WITHIN
        if critical is not None:
            self._evidence = weigh(comparison, self._sides, critical)
            breached = self._evidence.carried

        real_segment = np.resize([is_known(values) for values in table.segments], len(tripped))
        real_segment = real_segment.astype(bool)[:, None]
        self.judged: Bools = comparison.judgeable & real_segment
        """Whether the counts allow a verdict, whatever the guards say."""
        if rule.needs_reference:
            self.judged &= comparison.comparable[:, None]
        status = np.where(past, WATCH, np.where(self._tripped, UNKNOWN, OK))
        self.status = np.where(
            breached & real_segment, BREACH, np.where(self.judged, status, UNKNOWN)
        )

    @cached_property
    def signal(self) -> Ints:
        """As `status`, except that it tells who has recovered. That is asked only of few."""
        # Under a tripped guard even a `watch` is no good news: it would end a pending alert.
        signal = np.maximum(self.status, np.where(self._tripped, UNKNOWN, WATCH))
        recovered = signal == WATCH
        if (evidence := self._evidence) is not None:
            recovered = clearly_inside(self.comparison, self._sides, recovered & ~evidence.suspect)
        return np.where(recovered, Signal.RECOVERED, signal)

    def _sides_passed(self) -> np.ndarray:
        """The first side that the whole window's estimate is past, exactly."""
        comparison = self.comparison
        passed = np.full(comparison.judgeable.shape, _WITHIN)
        for index, side in enumerate(self._sides):
            asked = comparison.judgeable & (passed == _WITHIN)
            row, group = np.nonzero(asked & (comparison.comparable[:, None] | (not side.other)))
            pairs = comparison.pairs(row, np.zeros_like(row), group, comparison.reference[row])
            past = exceeds(side.terms(*pairs), side.bound)
            passed[row[past], group[past]] = index
        return passed

    def verdict(
        self, policy: Policy, model: str, segment: dict[str, str], row: int, group: int
    ) -> Verdict:
        comparison, evidence = self.comparison, self._evidence
        rule, table = comparison.rule, comparison.table
        status = STATUSES[self.status[row, group]]
        compares = comparison.judgeable[row, group] and comparison.comparable[row]
        window = self._reading(row, 0, group, int(comparison.reference[row]) if compares else None)
        shown, side, z = window, int(self._passed[row, group]), None
        if evidence is not None and evidence.carried[row, group]:
            side, z = int(evidence.side[row, group]), float(evidence.z[row, group])
            span, other = int(evidence.span[row, group]), int(evidence.reference[row, group])
            if span or self._sides[side].other:
                shown = self._reading(row, span, group, other if self._sides[side].other else None)
        return Verdict(
            policy,
            rule,
            model,
            comparison.metric,
            segment,
            table.by,
            dict(zip(table.by, table.groups[group], strict=True)),
            status,
            self._reason(row, group) if status == "unknown" else None,
            window,
            shown,
            self._sides[max(side, 0)].key if self._sides else None,
            z,
            None if self._critical is None else float(self._critical[row]),
            table.periods.whole,
        )

    def _reason(self, row: int, group: int) -> str:
        found = self._guard_reasons(row)
        if not self.comparison.judgeable[row, group]:
            found.insert(0, reasons.unfit(self.comparison, row, group))
        elif not self.judged[row, group] and not self.comparison.comparable[row]:
            found.insert(0, reasons.no_reference(self.comparison, row))
        return "; ".join(found)

    def _reading(self, row: int, span: int, group: int, other: int | None) -> Reading:
        comparison, table = self.comparison, self.comparison.table
        reference = None
        if other is not None:
            everyone = other == comparison.everyone
            reference = {} if everyone else dict(zip(table.by, table.groups[other], strict=True))

        def read(sample: Sample, period: int, baseline: Reading | None = None) -> Reading:
            def rate(column: int) -> Rate:
                return Rate(
                    sample.hits.item(row, span, column), sample.size.item(row, span, column)
                )

            histogram = table.scores[row, period, group]
            scored = comparison.metric.name == SCORE_DISTRIBUTION and histogram.any()
            return Reading(
                *table.period(row, period),
                rate(group),
                tuple(table.outcomes[row, period, group].tolist()),
                reference,
                None if other is None else rate(other),
                baseline,
                middle_half(histogram, table.bins) if scored else None,
            )

        moved = comparison.before is not None and self.judged[row, group]
        baseline = read(comparison.before, -1) if comparison.before and moved else None
        return read(comparison.now, span, baseline)
