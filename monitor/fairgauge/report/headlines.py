"""A report's result in a sentence or two. Good news never stands without what limits it."""

from collections.abc import Sequence

from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.evaluate.wording import NOT_ASSURED, capitalized
from fairgauge.report.audit import Findings
from fairgauge.report.blocks import is_unsure, status_counts
from fairgauge.report.period import PeriodReport


def audit_headline(findings: Findings) -> str:
    sentences = [_headline(findings.verdicts)]
    if findings.shortfalls:
        sentences.insert(0, "The audit is incomplete.")
        sentences += [f"{capitalized(clause)}." for clause in findings.shortfalls]
    return " ".join(sentences) + _not_assured(findings.verdicts)


def period_headline(record: PeriodReport) -> str:
    """A period is judged as a whole, which can hide a breach that raised an alert within it."""
    text = _headline(record.verdicts)
    if fired := sum(bool(alert["fired_at"]) for alert in record.alerts):
        text += f" {_counted(fired, 'alert')} firing in the period."
    if blind := {each["model"] for each in record.unwatched}:
        text += f" {_counted(len(blind), 'model')} not watched throughout."
    if rejected := record.feed["events"]["rejected"]:
        text += f" {_counted(rejected, 'event')} rejected."
    kinds = [repair["kind"] for repair in record.feed.get("repairs", ())]
    if repairs := len(kinds) - kinds.count("erase"):
        text += f" {_counted(repairs, 'repair')} made to the recorded decisions."
    if erasures := kinds.count("erase"):
        text += f" {_counted(erasures, 'erasure')} made."
    if any(stage.has_hindsight for stage in record.stages):
        was_in_force = any(stage.recorded_from is not None for stage in record.stages)
        when = "for part of the period" if was_in_force else "in the period"
        text += f" The limits are applied with hindsight: the service had none in force {when}."
    if record.feed.get("arrived_later"):
        text += " The figures include decisions that arrived or changed after the period."
    return text + _not_assured(record.verdicts)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun} was" if count == 1 else f"{count:,} {noun}s were"


def _not_assured(verdicts: Sequence[VerdictRecord]) -> str:
    unsure = sum(map(is_unsure, verdicts))
    return f" {_counted(unsure, 'check')} {NOT_ASSURED}." if unsure else ""


def _headline(verdicts: Sequence[VerdictRecord]) -> str:
    counts = status_counts(verdicts)
    total = sum(counts.values())
    if not total:
        return "No limits were checked."
    if counts["unknown"] == total:
        return "Nothing could be judged."
    if counts["breach"]:
        text = f"{counts['breach']:,} of {total:,} checks found a group outside its limit"
    elif counts["unknown"]:
        text = f"Only {total - counts['unknown']:,} of {total:,} checks could be judged"
        watch = f", but {counts['watch']:,} found a gap that chance could explain"
        return f"{text}. None of those found a breach{watch * bool(counts['watch'])}."
    else:
        text = (
            f"None of {total:,} checks found a breach" if total > 1 else "The check found no breach"
        )
    rest = [
        f"{counts[status]:,} {words}"
        for status, words in (
            ("watch", "found a gap that chance could explain"),
            ("unknown", "could not be judged"),
        )
        if counts[status]
    ]
    return text + (f"; {' and '.join(rest)}." if rest else ".")
