"""A report's result in a sentence or two. Good news never stands without what limits it."""

from collections.abc import Sequence

from fairgauge.policy.evaluate.finding import Finding, count_checks
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.pair_sentences import cancels
from fairgauge.policy.evaluate.wording import NOT_ASSURED, capitalized
from fairgauge.report.audit import AuditReport
from fairgauge.report.blocks import who


def audit_headline(report: AuditReport) -> str:
    sentences = [outcome.headline for outcome in report.gate_outcomes]
    if report.funnel:
        sentences += report.funnel.headline
    sentences += searches_in_words(report.findings)
    sentences.append(checks_in_words(report.findings))
    if report.omissions:
        sentences.insert(0, "The audit is incomplete.")
        sentences += [f"{capitalized(clause)}." for clause in report.omissions]
    sentences += [*caveats(report.findings), *(sign.caveat for sign in report.overlooked)]
    return " ".join([*sentences, *_unsearched(report)])


def reads_as_a_pass(findings: Sequence[Finding]) -> bool:
    """Whether some check was `ok`, and none found a breach."""
    counts = count_checks(findings)
    return bool(counts["ok"]) and not counts["breach"]


def _unsearched(report: AuditReport) -> list[str]:
    """A sentence for an audit whose groups passed one attribute at a time."""
    if report.gate or not reads_as_a_pass(report.findings):
        return []
    groupings = report.recorded_groupings
    attributes = {name for by in groupings for name in by}
    are_crossed = any({*by} == attributes for by in groupings)
    if not attributes or are_crossed or any(finding.search for finding in report.findings):
        return []
    return ["No search was made, so an intersection of these groups may still be harmed."]


def searches_in_words(findings: Sequence[Finding]) -> list[str]:
    """A sentence that names the subgroups which a search found in breach, if there are any."""
    found = [finding for finding in findings if finding.found and finding.status == "breach"]
    names = [*dict.fromkeys(map(who, worst_first(found)))]
    if len(names) > 1:
        return [f"The search found {len(names):,} subgroups outside the limit, first {names[0]}."]
    return [f"The search found a subgroup outside the limit: {name}." for name in names]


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
    if cancelling := sum(map(cancels, judged)):
        sentences.append(
            f"{count_was(cancelling, 'check')} passed on pairs that differ by much, both ways."
        )
    if weight := next((finding.weight for finding in judged), None):
        sentences.append(f"The figures are weighted by {weight}.")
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
