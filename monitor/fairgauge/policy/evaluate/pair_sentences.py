"""The sentences that a finding of a paired audit has besides its usual ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairgauge.measure.paired import SMALL_EFFECT
from fairgauge.policy.evaluate.wording import group_label, places_for
from fairgauge.policy.measurement.matched_pairs import allows_no_difference

if TYPE_CHECKING:
    from fairgauge.policy.evaluate.finding import Finding


def about_the_pairs(finding: Finding) -> list[str]:
    """How many pairs went each way. It says lower and higher, which holds whatever people want."""
    tally = finding.pairs
    if tally is None:
        return []
    pairs = f"{tally.pairs:,} pairs of the same {finding.pair}"
    if not (tally.lower or tally.higher):
        return [f"none of the {pairs} differs"]
    side, lower, higher = finding.group, tally.lower, tally.higher
    if (finding.difference or 0) > 0 and finding.reference:
        side, lower, higher = finding.reference, higher, lower
    same = tally.pairs - lower - higher
    return [
        f"of {pairs}, the {group_label(side)} group is lower in {lower:,}, higher in {higher:,} "
        f"and the same in {same:,}"
    ]


def cancels(finding: Finding) -> bool:
    """Whether it passes though its pairs differ by much, since they do so both ways."""
    tally = finding.pairs
    return finding.status == "ok" and tally is not None and tally.scatter > SMALL_EFFECT


def what_a_pass_leaves_open(finding: Finding) -> list[str]:
    """What an `ok` of pairs does not establish."""
    tally, sentences = finding.pairs, []
    if tally is None or finding.status != "ok":
        return []
    if finding.assured is False and allows_no_difference(finding.limits) and finding.interval:
        low, high = (end or 0 for end in finding.interval)
        places = max(2, places_for((high - low) / 2))
        sentences.append(
            "no systematic difference was found, which does not show that there is none: the "
            f"{finding.compared.replace('_', ' ')} may be from {low:z,.{places}f} to "
            f"{high:z,.{places}f}"
        )
    if cancels(finding):
        sentences.append(
            "single pairs differ by much, in both directions, and that cancels in the mean: the "
            "answers are noisy, or the attribute helps some and harms others"
        )
    return sentences
