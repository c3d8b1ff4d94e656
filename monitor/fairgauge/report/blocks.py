"""Findings arranged for reading, the same way in the terminal, the pages and the reports."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from fairgauge.base.times import Period, duration_in_brief, format_duration
from fairgauge.policy.evaluate.finding import Finding, Range, count_checks
from fairgauge.policy.evaluate.records import Subject
from fairgauge.policy.evaluate.search.words import extent
from fairgauge.policy.evaluate.verdict import Compared
from fairgauge.policy.evaluate.wording import (
    NOT_ASSURED,
    capitalized,
    in_a_list,
    limits_in_words,
    name_group,
    places_for,
)
from fairgauge.report.tables import NO_FIGURE, number, possible_part

_POSSIBLE: dict[Compared, tuple[float, float]] = {"value": (0, 1), "difference": (-1, 1)}
"""The least and the most that a figure of rates can be."""


@dataclass(frozen=True)
class Block:
    """The findings of one rule and metric, for one model and period."""

    findings: list[Finding]
    left_out: int = 0
    """How many more there are, when these are only some."""

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def period(self) -> Period | None:
        """The time that its figures cover. In a report, each new version has its own window."""
        periods = [finding.period for finding in self.findings if finding.period]
        if not periods:
            return None
        return min(start for start, _ in periods), max(end for _, end in periods)

    @property
    def unjudged(self) -> int:
        """How many of its checks are `unknown`."""
        return count_checks(self.findings)["unknown"]

    @property
    def is_judged(self) -> bool:
        """Whether any of its findings is more than `unknown`."""
        return any(finding.status != "unknown" for finding in self.findings)

    @property
    def estimator(self) -> str | None:
        """The estimator, if some of its groups are by probability."""
        return next((finding.estimator for finding in self.findings if finding.estimator), None)

    @property
    def title(self) -> str:
        first = self.first
        name = capitalized(first.metric_title) if first.rule == first.metric else first.rule
        return f"{name} ({first.policy} {first.version}), model {first.model}"

    @property
    def subtitle(self) -> str:
        """What is measured, how, and against which limit."""
        first = self.first
        clauses = [first.metric_title]
        if first.window:
            clauses[0] += f" over {format_duration(first.window)}"
        if first.search:
            clauses.append(f"in subgroups of {extent(first.search)}")
        elif first.control_for:
            clauses.append(f"controlling for {' and '.join(first.control_for)}")
        elif first.adjust_for:
            clauses.append(f"adjusted for {in_a_list(first.adjust_for)}")
        if self.estimator:
            clauses.append(f"with groups by probability ({self.estimator} estimator)")
        if first.pair:
            clauses.append(f"in pairs of the same {first.pair}")
        if first.champion:
            clauses.append(f"shortfalls against those under {first.champion}")
        if any(finding.rollout for finding in self.findings):
            clauses.append("against the previous version")
        return ", ".join([*clauses, limits_in_words(first.limits)])


def blocks(findings: Iterable[Finding]) -> list[Block]:
    """Findings by rule, model and metric, in the order in which they come."""
    by_block: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        rule = finding.policy, finding.version, finding.rule
        # Under a window, periods differ by group: a breach is shown over the span that carried it.
        period = None if finding.window else finding.period
        by_block.setdefault((rule, finding.model, finding.metric_key, period), []).append(finding)
    return [Block(alike) for alike in by_block.values()]


def who(subject: Finding | Subject) -> str:
    """A finding's or an alert's segment and group."""
    if isinstance(subject, Finding):
        if subject.is_of_whole_search:
            return "all subgroups"
        return name_group(subject.segment | subject.group) or "everyone"
    return name_group(subject["segment"] | subject["group"]) or "everyone"


def short_name(finding: Finding) -> str:
    """A finding's name in a chart, where an intersection has no room for its attributes."""
    values = finding.segment | finding.group
    return " / ".join(values.values()) if len(values) > 1 else who(finding)


def shown_status(finding: Finding) -> str:
    """The status as people read it. What could not have failed does not read as a pass."""
    if finding.is_check or finding.reason:
        return finding.status
    return "reference" if finding.limits else "reported"


def has_other_span(finding: Finding) -> bool:
    """Whether it is a breach that a part of its window carried, or several windows."""
    return finding.status == "breach" and finding.span not in (None, finding.window)


def span_text(finding: Finding) -> str:
    return duration_in_brief(finding.span) if finding.span else ""


def figure_text(finding: Finding, compared: Compared, figure: float | None, places: int = 3) -> str:
    """One of a finding's figures. Only some of a mean's are in the value's own units."""
    if figure is None or not finding.is_mean or compared in ("ratio", "standardized_difference"):
        return number(figure, places)
    return f"{figure:,.{places_for((finding.value or 0) / 100, finding.difference)}f}"


def shown_interval(finding: Finding) -> Range | None:
    """The 95% range as people read it: that of a rate, or of a gap in rates, cut to what can be."""
    (low, high), figure = finding.interval or (None, None), finding.figure
    if finding.is_mean or finding.compared not in _POSSIBLE:
        return finding.interval
    if figure is None or low is None or high is None:
        return finding.interval
    return possible_part(figure, (low, high), *_POSSIBLE[finding.compared])


def interval_in_words(finding: Finding) -> str:
    """The 95% range of the figure that the limit is about."""
    low, high = shown_interval(finding) or (None, None)
    if low is None:
        return NO_FIGURE
    lower, upper = (figure_text(finding, finding.compared, end, 2) for end in (low, high))
    return f"{lower} to {'any' if high is None else upper}"


def is_interval_past_limit(finding: Finding) -> bool:
    """Whether the whole 95% range lies outside what the limit allows."""
    (low, high), (least, most) = finding.interval or (None, None), finding.allowed
    is_below = high is not None and least is not None and high < least
    is_above = low is not None and most is not None and low > most
    return is_below or is_above


def unsure_in_words(findings: Iterable[Finding]) -> str:
    """What follows a count of `ok`s, if some of them are not assured."""
    count = sum(finding.is_unsure for finding in findings)
    return f" ({count:,} {NOT_ASSURED})" if count else ""
