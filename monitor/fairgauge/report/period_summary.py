"""The sentences on the first page of a period's report."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fairgauge.base.times import Period, duration_in_words, parse_time
from fairgauge.policy.alerts.alert import BARE_ACKNOWLEDGEMENT
from fairgauge.policy.evaluate.ordering import GRAVEST_FIRST
from fairgauge.policy.evaluate.records import AlertRecord, LogRecord
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.report.headlines import caveats, checks_in_words, count_was
from fairgauge.report.period import JudgedPeriod, PeriodReport
from fairgauge.report.period_records import PolicyChangeRecord, UnwatchedRecord, WhyUnwatched

_NAMES_LISTED = 4
_WHY_UNWATCHED: dict[WhyUnwatched, str] = {
    "no rule": "had no rule with a limit {when}",
    "no decisions": "had an empty feed, with no decisions, {when}",
    "retracted": "has no decisions on record {when}, because they were retracted",
    "erased": "has no decisions on record {when}, because they were erased",
    "repaired": "has no decisions on record {when}, because a repair took them out",
    "expired": "has no decisions on record {when}, because retention has removed them",
    "lost": "has no decisions on record {when}, because all that arrived were rejected or lost",
}


class AlertSummary(NamedTuple):
    """An alert that fired, with what people did about it."""

    alert: AlertRecord
    responses: list[LogRecord]


def period_headline(report: PeriodReport) -> str:
    """The result, with all that limits it: a period's average can hide a breach within it."""
    sentences = [checks_in_words(report.findings)]
    if fired := sum(alert["fired_at"] is not None for alert in report.alerts):
        sentences.append(f"{count_was(fired, 'alert')} firing in the period.")
    withdrawn = {c["policy"] for c in report.policy_changes if c["event"] == "withdrawn"}
    if withdrawn:
        policies = "1 policy was" if len(withdrawn) == 1 else f"{len(withdrawn):,} policies were"
        sentences.append(f"{policies} withdrawn.")
    if unwatched := {stretch["model"] for stretch in report.unwatched}:
        sentences.append(f"{count_was(len(unwatched), 'model')} not watched throughout.")
    if rejected := report.feed["events"]["rejected"]:
        sentences.append(f"{count_was(rejected, 'event')} rejected.")
    erasures = sum(repair["kind"] == "erase" for repair in report.feed["repairs"])
    if repairs := len(report.feed["repairs"]) - erasures:
        sentences.append(f"{count_was(repairs, 'repair')} made to the recorded decisions.")
    if erasures:
        sentences.append(f"{count_was(erasures, 'erasure')} made.")
    if any(stage.has_hindsight for stage in report.stages):
        was_in_force = any(stage.recorded_from is not None for stage in report.stages)
        when = "for part of the period" if was_in_force else "in the period"
        sentences.append(
            f"The limits are applied with hindsight: the service had none in force {when}."
        )
    if report.feed["arrived_later"]:
        sentences.append("The figures include decisions that arrived or changed after the period.")
    return " ".join([*sentences, *caveats(report.findings)])


def cohorts_in_words(report: PeriodReport) -> list[str]:
    """Sentences on the earlier decisions that the rules with a `delay` are judged on."""
    alike: defaultdict[tuple[int, Period], list[JudgedPeriod]] = defaultdict(list)
    for cohort in sorted(_joined_across_versions(report.cohorts), key=lambda c: c.period):
        alike[cohort.delay, cohort.period].append(cohort)
    sentences = []
    for (delay, period), cohorts in alike.items():
        rules = [*dict.fromkeys(cohort.rule.name for cohort in cohorts)]
        subject = f"Rule {rules[0]}" if len(rules) == 1 else f"Rules {_listed(rules)}"
        if len(report.models) > 1:
            subject += f", for {_listed([*dict.fromkeys(cohort.model for cohort in cohorts)])},"
        waits, it_is = ("waits", "it is") if len(rules) == 1 else ("wait", "they are")
        start, end = map(format_moment, period)
        sentences.append(
            f"{subject} {waits} {duration_in_words(delay)} for outcomes, so {it_is} judged on the "
            f"decisions made from {start} up to {end}, whose wait ended in this period."
        )
    return sentences


def _joined_across_versions(cohorts: Sequence[JudgedPeriod]) -> list[JudgedPeriod]:
    """Join a rule's cohorts where each version's follows on from the one before."""
    by_rule: defaultdict[tuple[str, str, str, int], list[JudgedPeriod]] = defaultdict(list)
    for cohort in cohorts:
        joined = by_rule[cohort.policy.name, cohort.rule.name, cohort.model, cohort.delay]
        if joined and joined[-1].period[1] == cohort.period[0]:
            joined[-1] = cohort._replace(period=(joined[-1].period[0], cohort.period[1]))
        else:
            joined.append(cohort)
    return [cohort for joined in by_rule.values() for cohort in joined]


def _listed(names: Sequence[str]) -> str:
    if len(names) > _NAMES_LISTED:
        names = [*names[: _NAMES_LISTED - 1], f"{len(names) - _NAMES_LISTED + 1:,} more"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def unwatched_in_words(stretch: UnwatchedRecord) -> str:
    """What follows the model's name in a sentence."""
    start, end = (format_moment(parse_time(stretch[edge])) for edge in ("from", "to"))
    return _WHY_UNWATCHED[stretch["why"]].format(when=f"from {start} to {end}")


def policy_change_in_words(change: PolicyChangeRecord) -> str:
    policy, lines = f"policy {change['policy']}", "; ".join(change["changes"])
    if change["event"] == "withdrawn":
        what = f"{policy} {change['before']} was withdrawn, which ended these rules: {lines}"
    elif change["before"] is None:
        what = f"the service put {policy} {change['version']} in force"
    else:
        verb = "was rolled back to" if change["event"] == "rolled back" else "became"
        what = f"{policy} {verb} {change['version']}: {lines or 'no rule changed'}"
    return f"On {format_moment(parse_time(change['at']))}, {what}."


def gravest_changes_first(changes: Sequence[PolicyChangeRecord]) -> list[PolicyChangeRecord]:
    """Withdrawals, then changes of version, then policies that came into force."""
    return sorted(changes, key=lambda c: (c["event"] != "withdrawn", c["before"] is None))


def alert_summaries(report: PeriodReport) -> list[AlertSummary]:
    """The alerts that fired. Those that were still firing come first, and then the gravest."""
    fired = [_without_stock_words(alert) for alert in report.alerts if alert["fired_at"]]
    severities: Sequence[str] = GRAVEST_FIRST
    fired.sort(key=lambda alert: (alert["state"] != "firing", severities.index(alert["severity"])))
    return [AlertSummary(alert, _responses(alert, report.period[1])) for alert in fired]


def _without_stock_words(alert: AlertRecord) -> AlertRecord:
    """A report quotes people, so it leaves out the words that the log fills in for them."""
    history = [
        entry | {"text": ""}
        if (entry["event"], entry["text"]) == ("acknowledged", BARE_ACKNOWLEDGEMENT)
        else entry
        for entry in alert["history"]
    ]
    return alert | {"history": history}


def _responses(alert: AlertRecord, end: float) -> list[LogRecord]:
    """The latest deed of each kind within the period, and after it. So none hides another kind."""
    latest: dict[tuple[str, bool], LogRecord] = {}
    for entry in alert["history"]:
        kind = entry["event"], parse_time(entry["at"]) >= end
        if entry["by"] and (entry["text"] or not (kind in latest and latest[kind]["text"])):
            latest[kind] = entry
    return [entry for entry in alert["history"] if entry in latest.values()]
