"""How each model stands: the one place that sums its verdicts, alerts and feed up."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.groups import OVERFLOW, is_known
from fairgauge.base.groups import UNKNOWN as UNKNOWN_GROUP
from fairgauge.base.times import Period
from fairgauge.policy.alerts.alert import Alert, AlertKey, describe_alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import finding_of
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.judgement import BREACH, OK, UNKNOWN, WATCH
from fairgauge.policy.evaluate.ordering import VerdictIndex, worst_first
from fairgauge.policy.evaluate.records import AlertRecord, VerdictRecord
from fairgauge.policy.evaluate.verdict import WORST_FIRST
from fairgauge.report.blocks import Block
from fairgauge.store.health import Feed
from fairgauge.workspace.workspace import Workspace

STATES = ("breach", "firing", "watch", "unknown", "partial", "idle", "ok")
"""A model's states, worst first. Only the last is good news."""


class Evaluation(NamedTuple):
    at: float
    assessments: Sequence[Assessment]
    open_alerts: Sequence[Alert]


class Listing:
    """The verdicts of one rule and metric for one model. Only those asked for are described."""

    def __init__(self, ranking: VerdictIndex, metric: int) -> None:
        self._ranking, self._metric = ranking, metric
        first = ranking.assessments[0]
        self.policy, self.rule = first.policy, first.rule
        self.key = (
            self.policy.name,
            self.policy.version,
            self.rule.name,
            first.metrics[metric].title,
        )
        self._rule_key = AlertKey(self.policy.name, self.rule.name, first.model)
        self._indexes = np.flatnonzero(ranking.metric == metric)
        self.counts = ranking.counts(self._indexes)

    def __len__(self) -> int:
        return len(self._indexes)

    @cached_property
    def unsure(self) -> int:
        """How many of its `ok`s are not assured."""
        judgements = (each.judgements[self._metric] for each in self._ranking.assessments)
        return sum(int(((each.status == OK) & ~each.assured).sum()) for each in judgements)

    @cached_property
    def _worst_first(self) -> Ints:
        order = self._ranking.worst_first
        own: Ints = order[self._ranking.metric[order] == self._metric]
        return own

    def _having(self, *statuses: int) -> Ints:
        having = np.isin(self._ranking.status, statuses)
        # Most rules have nothing to report, and then there is no need to rank their verdicts.
        order = self._worst_first if having.any() else self._indexes
        return order[having[order]]

    def _described(self, indexes: Ints) -> list[Finding]:
        return [finding_of(self._ranking.verdict(index)) for index in indexes.tolist()]

    def worst(self, most: int, *statuses: int) -> list[Finding]:
        return self._described(self._having(*statuses)[:most])

    @property
    def urgency(self) -> tuple[int, float]:
        """Sorts the worst first."""
        status = next((n for n, name in enumerate(WORST_FIRST) if self.counts[name]), 0)
        worst = (finding.past_limit for finding in self.worst(1, BREACH, WATCH))
        return status if self.rule.limits else len(WORST_FIRST), -max(worst, default=0)

    def unknown(self) -> Iterator[tuple[str, int, int]]:
        """(unknown) and (overflow) in each grouping: its name, its decisions, and everyone's."""
        for table in (assessment.table for assessment in self._ranking.assessments):
            people = table.people[:, 0].sum(axis=0).tolist()
            sizes = Counter[str]()
            for group, size in zip(table.groups, people[:-1], strict=True):
                if size and not is_known(group):
                    sizes[OVERFLOW if OVERFLOW in group else UNKNOWN_GROUP] += size
            for name, size in sizes.items():
                yield f"{' or '.join(table.by)} {name}", size, people[-1]

    def outside(self) -> set[AlertKey]:
        """The keys that alerts would have for the groups that are past a limit."""
        rule = self._rule_key
        subjects = self._ranking.subjects(self._having(BREACH, WATCH))
        return {rule._replace(segment=segment, group=group) for segment, group in subjects}

    def page(self, start: int, size: int) -> Block:
        indexes = self._worst_first[start : start + size]
        return Block(self._described(indexes), len(self) - len(indexes))

    def drawable(self, most: int) -> Block:
        """For charts, where a group that has a figure says more than one that has none."""
        indexes = self._indexes
        if len(self) > most:
            order = self._worst_first
            indexes = order[np.argsort(self._ranking.status[order] == UNKNOWN, kind="stable")]
        return Block(self._described(indexes[:most]), len(indexes[most:]))


@dataclass(frozen=True)
class Standing:
    name: str
    listings: list[Listing]
    open_alerts: list[Alert]
    feed: Feed
    extent: Period | None = None
    """From its first decision to its last."""
    at: float = 0
    newest_decision: float | None = None
    """Its own time, whenever it arrived."""

    @property
    def missed(self) -> Period | None:
        """Its extent, if all its decisions are too old for the rules to see."""
        reach = max(
            (each.rule.window + each.rule.delay for each in self.listings), default=math.inf
        )
        return self.extent if self.extent and self.extent[1] <= self.at - reach else None

    @cached_property
    def urgency(self) -> tuple[int, float]:
        """Sorts the worst first."""
        worst = (verdict.past_limit for verdict, _ in self.concerns(1))
        return STATES.index(self.state), -max(worst, default=0)

    @property
    def _limited(self) -> list[Listing]:
        return [listing for listing in self.listings if listing.rule.limits]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The verdicts of rules that have a limit, by status."""
        return {s: sum(listing.counts[s] for listing in self._limited) for s in WORST_FIRST}

    @property
    def unsure(self) -> list[Listing]:
        """Those that have an `ok` which is not assured."""
        return [listing for listing in self._limited if listing.unsure]

    @property
    def state(self) -> str:
        counts = self.counts
        # An `unknown` alert says no more than the verdicts that agree with it.
        alerted = any(a.key.kind == "breach" or not counts["unknown"] for a in self.open_alerts)
        holds = {
            "breach": counts["breach"],
            "firing": alerted,
            "watch": counts["watch"],
            "unknown": counts["unknown"] and not counts["ok"],
            "partial": counts["unknown"],
            "idle": not counts["ok"],
            "ok": True,
        }
        return next(state for state in STATES if holds[state])

    def concerns(self, most: int) -> list[tuple[Finding, AlertRecord | None]]:
        """The worst breaches and watches, with their alerts."""
        alerts = {alert.key: alert for alert in self.open_alerts}
        worst = (v for listing in self._limited for v in listing.worst(most, BREACH, WATCH))
        found = []
        for verdict in worst_first(worst)[:most]:
            segment, group = tuple(verdict.segment.items()), tuple(verdict.group.items())
            key = AlertKey(verdict.policy, verdict.rule, self.name, "breach", segment, group)
            found.append((verdict, describe_alert(alerts[key]) if key in alerts else None))
        return found

    def unjudged(self, most: int) -> list[tuple[Finding, int]]:
        """For each rule, its largest group that cannot be judged, and how many others cannot."""
        blind = [listing for listing in self._limited if listing.counts["unknown"]]
        blind.sort(key=lambda listing: -listing.counts["unknown"] / len(listing))
        return [(each.worst(1, UNKNOWN)[0], each.counts["unknown"] - 1) for each in blind[:most]]

    def lingering(self, most: int) -> list[AlertRecord]:
        """Open alerts whose group is not past a limit now."""
        if not self.open_alerts:
            return []
        outside = {key for listing in self._limited for key in listing.outside()}
        alerts = [alert for alert in self.open_alerts if alert.key not in outside]
        return [*map(describe_alert, alerts[:most])]


def evaluate_models(
    workspace: Workspace, names: Sequence[str], now: float, at: float | None = None
) -> Evaluation:
    """Judge some models without moving any alert: now, or as of another time."""
    time = now if at is None else at
    # A rule is judged for all its models, since they share its budget of false alerts.
    policies = [
        policy.model_copy(update={"rules": tuple(r for r in policy.rules if r.models(names))})
        for policy in workspace.policies(time, now)
    ]
    alerts = (
        workspace.store.alerts.listed("open") if at is None else workspace.store.alerts.open_at(at)
    )
    return Evaluation(time, workspace.assess(policies, time, now), alerts)


def standing_of(
    evaluation: Evaluation, name: str, feed: Feed, extent: Period | None, newest: float | None
) -> Standing:
    listings = _listings([each for each in evaluation.assessments if each.model == name])
    alerts = [alert for alert in evaluation.open_alerts if alert.key.model == name and alert.listed]
    alerts.sort(key=lambda alert: alert.id or 0)
    return Standing(name, listings, alerts, feed, extent, evaluation.at, newest)


def _listings(assessments: Sequence[Assessment]) -> list[Listing]:
    listings = []
    for _, groupings in groupby(assessments, lambda each: (each.policy.name, each.rule.name)):
        ranking = VerdictIndex(list(groupings))
        listings += [Listing(ranking, metric) for metric in np.unique(ranking.metric).tolist()]
    return listings


def caveats(workspace: Workspace, verdicts: Sequence[VerdictRecord]) -> list[str]:
    """What a count of the present verdicts does not show, in sentences for the terminal."""
    store, sentences = workspace.store, []
    alerts = Counter(alert.key.model for alert in store.alerts.listed("open"))
    limited = {verdict["model"] for verdict in verdicts if verdict["limits"]}
    feeds, rejected = store.health.feeds(), store.health.totals().get(("", "rejected"), 0)
    for name in workspace.config.models:
        if count := alerts[name]:
            still = f"{count:,} open alert{'s' * (count > 1)}"
            sentences.append(f"Model {name} has {still}. See `fairgauge alerts list`.")
        if verdicts and name not in limited:
            sentences.append(f"Model {name} is not judged: no rule in force sets it a limit.")
        if rejected and not (name in feeds and feeds[name].last_event_at):
            sentences.append(
                f"Model {name} has no accepted event. Events rejected, of any model: "
                f"{rejected:,}. See `fairgauge rejected`."
            )
    return sentences
