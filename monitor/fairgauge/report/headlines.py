"""A report's result in a sentence or two. Good news never stands without what limits it."""

from collections.abc import Sequence

from fairgauge.policy.evaluate.finding import Finding, count_checks
from fairgauge.policy.evaluate.wording import NOT_ASSURED, capitalized
from fairgauge.report.audit import Findings
from fairgauge.report.period import PeriodReport


def audit_headline(findings: Findings) -> str:
    sentences = [checks_in_words(findings.findings)]
    if findings.shortfalls:
        sentences.insert(0, "The audit is incomplete.")
        sentences += [f"{capitalized(clause)}." for clause in findings.shortfalls]
    return " ".join([*sentences, *caveats(findings.findings)])


def period_headline(record: PeriodReport) -> str:
    """A period is judged as a whole, which can hide a breach that raised an alert within it."""
    text = checks_in_words(record.findings)
    if fired := sum(bool(alert["fired_at"]) for alert in record.alerts):
        text += f" {count_was(fired, 'alert')} firing in the period."
    if blind := {each["model"] for each in record.unwatched}:
        text += f" {count_was(len(blind), 'model')} not watched throughout."
    if rejected := record.feed["events"]["rejected"]:
        text += f" {count_was(rejected, 'event')} rejected."
    kinds = [repair["kind"] for repair in record.feed.get("repairs", ())]
    if repairs := len(kinds) - kinds.count("erase"):
        text += f" {count_was(repairs, 'repair')} made to the recorded decisions."
    if erasures := kinds.count("erase"):
        text += f" {count_was(erasures, 'erasure')} made."
    if any(stage.has_hindsight for stage in record.stages):
        was_in_force = any(stage.recorded_from is not None for stage in record.stages)
        when = "for part of the period" if was_in_force else "in the period"
        text += f" The limits are applied with hindsight: the service had none in force {when}."
    if record.feed.get("arrived_later"):
        text += " The figures include decisions that arrived or changed after the period."
    return " ".join([text, *caveats(record.findings)])


def count_was(count: int, noun: str) -> str:
    """The start of a sentence, such as "1 alert was" or "2 alerts were"."""
    return f"1 {noun} was" if count == 1 else f"{count:,} {noun}s were"


def checks_in_words(findings: Sequence[Finding]) -> str:
    """How many checks there were, and what they found. An estimate is not stated as a fact."""
    counts = count_checks(findings)
    total, breaches, watches = sum(counts.values()), counts["breach"], counts["watch"]
    judged = [finding for finding in findings if finding.is_check and finding.status != "unknown"]
    if not total:
        return "No limits were checked."
    if not judged:
        return "Nothing could be judged."

    claimed = [finding for finding in judged if finding.status == "breach"] or judged
    opening = "by estimate, " if all(finding.is_estimate for finding in claimed) else ""
    by_chance = f"{watches:,} found a gap that chance could explain"
    if counts["unknown"] and not breaches:
        verdict = capitalized(f"{opening}none of those found a breach")
        verdict += f", but {by_chance}" if watches else ""
        return f"Only {len(judged):,} of {total:,} checks could be judged. {verdict}."

    if total == 1:
        verdict = "a group outside its limit" if breaches else "no breach"
        verdict = f"the check found {verdict}"
    elif breaches:
        verdict = f"{breaches:,} of {total:,} checks found a group outside its limit"
    else:
        verdict = f"none of {total:,} checks found a breach"
    rest = [by_chance] if watches else []
    if counts["unknown"]:
        rest.append(f"{counts['unknown']:,} could not be judged")
    if rest:
        verdict += f"; {' and '.join(rest)}"
    return f"{capitalized(opening + verdict)}."


def caveats(findings: Sequence[Finding]) -> list[str]:
    """A sentence for each thing that limits what the checks have shown."""
    judged = [finding for finding in findings if finding.is_check and finding.status != "unknown"]
    sentences = []
    if unsure := sum(finding.is_unsure for finding in judged):
        sentences.append(f"{count_was(unsure, 'check')} {NOT_ASSURED}.")
    if explained := sum(finding.explained_by_control is not None for finding in judged):
        sentences.append(
            f"{count_was(explained, 'gap')} within the limit only like for like, and past it "
            "without the control."
        )
    for estimates, basis in (
        ([f for f in judged if f.estimated], "from scores, without the people's own outcomes"),
        ([f for f in judged if f.estimator], "from probabilities of who is in which group"),
    ):
        if not estimates:
            continue
        sentence = f"{count_was(len(estimates), 'check')} estimated {basis}"
        breaches = sum(finding.status == "breach" for finding in estimates)
        if breaches and len(estimates) < len(judged):
            sentence += f", including {breaches:,} in breach"
        sentences.append(f"{sentence}.")
    return sentences
