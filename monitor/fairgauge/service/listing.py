"""One rule's verdicts for one model, of which only those that a page shows are built."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import OVERFLOW, is_known
from fairgauge.base.groups import UNKNOWN as UNKNOWN_GROUP
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.finding import Finding, MetricKey
from fairgauge.policy.evaluate.judgement import BREACH, OK, UNKNOWN, WATCH
from fairgauge.policy.evaluate.ordering import VerdictIndex
from fairgauge.report.blocks import Block


class ListingKey(NamedTuple):
    """What tells one of a model's listings from the others."""

    policy: str
    version: str
    rule: str
    metric: MetricKey


class Ungrouped(NamedTuple):
    """The people of one grouping who are in (unknown), or in (overflow)."""

    name: str
    decisions: int
    everyone: int


class Listing:
    """The verdicts of one rule and metric for one model, over all the rule's groupings."""

    def __init__(self, verdicts: VerdictIndex, metric: int) -> None:
        self._verdicts, self._metric = verdicts, metric
        first = verdicts.assessments[0]
        self.policy, self.rule, self._model = first.policy, first.rule, first.model
        measured = first.metrics[metric]
        metric_key = MetricKey(measured.name, measured.of, measured.classes)
        self.key = ListingKey(self.policy.name, self.policy.version, self.rule.name, metric_key)
        self._indexes = np.flatnonzero(verdicts.metric == metric)
        self.counts = verdicts.count_checks(self._indexes)
        """Its checks by status."""

    def __len__(self) -> int:
        return len(self._indexes)

    @cached_property
    def unsure(self) -> int:
        """How many of its `ok`s are not assured."""
        return int(self._verdicts.is_unsure[self._indexes].sum())

    @cached_property
    def _worst_first(self) -> Ints:
        order = self._verdicts.worst_first
        of_this_metric: Ints = order[self._verdicts.metric[order] == self._metric]
        return of_this_metric

    def _having(self, *statuses: int) -> Ints:
        """The indexes of the verdicts that have one of some statuses, worst first."""
        has_status = np.isin(self._verdicts.status, statuses)
        # Most rules have nothing to report, and then there is no need to order their verdicts.
        order = self._worst_first if has_status.any() else self._indexes
        return order[has_status[order]]

    def _findings(self, indexes: Ints) -> list[Finding]:
        return [finding_of(self._verdicts.verdict(index)) for index in indexes.tolist()]

    def worst_outside(self, most: int) -> list[Finding]:
        """The worst breaches and watches."""
        return self._findings(self._having(BREACH, WATCH)[:most])

    def worst_unknown(self) -> Finding:
        """The first of its `unknown`s, of which it must have one."""
        return self._findings(self._having(UNKNOWN)[:1])[0]

    def explained(self, most: int) -> list[Finding]:
        """The first gaps that are past a limit only without the rule's control."""
        if not self.rule.control_for:
            return []
        order = self._having(OK)
        findings = self._findings(order[self._verdicts.is_outside_without_control[order]][:most])
        return [finding for finding in findings if finding.explained_by_control]

    def ungrouped(self) -> Iterator[Ungrouped]:
        for assessment in self._verdicts.assessments:
            if assessment.is_of_finds:
                continue
            table = assessment.table
            *people, everyone = table.people[:, 0].sum(axis=0).tolist()
            sizes = Counter[str]()
            for group, size in zip(table.groups, people, strict=True):
                if size and not is_known(group):
                    sizes[OVERFLOW if OVERFLOW in group else UNKNOWN_GROUP] += size
            for name, size in sizes.items():
                yield Ungrouped(f"{' or '.join(table.by)} {name}", size, everyone)

    def keys_outside(self) -> set[AlertKey]:
        """The keys that alerts would have for the groups that are past a limit."""
        return {
            AlertKey(self.policy.name, self.rule.name, self._model, "breach", segment, group)
            for segment, group in self._verdicts.subjects(self._having(BREACH, WATCH))
        }

    def page(self, start: int, size: int) -> Block:
        indexes = self._worst_first[start : start + size]
        return Block(self._findings(indexes), len(self) - len(indexes))

    def drawable(self, most: int) -> Block:
        """The findings for a chart, where a group with a figure says more than one without."""
        indexes = self._indexes
        if len(self) > most:
            order = self._worst_first
            indexes = order[np.argsort(self._verdicts.status[order] == UNKNOWN, kind="stable")]
        return Block(self._findings(indexes[:most]), len(indexes[most:]))


def listings_of(assessments: Sequence[Assessment]) -> list[Listing]:
    """The listings of one model's assessments, in the order of the rules."""
    listings = []
    for _, groupings in groupby(assessments, lambda a: (a.policy.name, a.rule.name)):
        verdicts = VerdictIndex(list(groupings))
        listings += [Listing(verdicts, metric) for metric in np.unique(verdicts.metric).tolist()]
    return listings
