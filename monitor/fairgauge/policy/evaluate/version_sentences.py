"""The sentences about who lost ground under a new version, live or at the release gate."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.sentence_parts import (
    joined,
    like_for_like,
    places_of,
    scope_of,
    second_group,
    subject_of,
    two_values,
    what_is_estimated,
    when_of,
    with_unit,
)
from fairgauge.policy.evaluate.wording import (
    capitalized,
    format_limit,
    group_in_words,
    name_version,
    places_for,
)

if TYPE_CHECKING:  # A finding asks this module for its summary.
    from fairgauge.policy.evaluate.finding import Finding, Group, Shortfall


def ground_lost(finding: Finding, shortfall: Shortfall) -> str:
    """How a new version moved each side of a pair, and who lost ground by that."""
    before, title = finding.baseline, finding.metric_title
    assert before is not None and finding.rollout is not None
    previous = name_version(finding.rollout.previous_version)

    def move(old: float | None, new: float | None, size: int | None) -> str:
        then, now = two_values(finding, old, new)
        people = f"{'about ' if finding.is_estimate else ''}{size:,} {finding.phrasing.unit}"
        return f"went from {then} under {previous} to {now} (of {people})"

    moved = move(before.value, finding.value, finding.size)
    if finding.is_own_reference:
        return f"the {title} of {subject_of(finding)}, which is the reference, {moved}"
    other: Group = finding.reference or {}
    other_moved = move(before.reference_value, finding.reference_value, finding.reference_size)
    if shortfall.group != finding.group:
        other, moved, other_moved = finding.group, other_moved, moved
    claim, measure = _growth_in_words(finding, shortfall)
    return (
        f"{side_in_words(shortfall.group)} {claim} {second_group(other)}{when_of(finding)}: "
        f"its {title} {moved}, and that of {second_group(other)} {other_moved}. "
        f"{capitalized(measure)}"
    )


def _growth_in_words(finding: Finding, shortfall: Shortfall) -> tuple[str, str]:
    """A verb for what one side of a pair did to the other, and a clause that says how far."""
    growth, limit = finding.change or 0, finding.limits["max_change"]
    least_places = places_of(finding, growth) if finding.is_mean else 3
    places = max(least_places, places_for(round(growth - limit, 12)))
    sizes = f"from {shortfall.before:,.{places}f} to {shortfall.after:,.{places}f}"
    grew = f"grew by {with_unit(finding, f'{growth:,.{places}f}')}, {sizes}"
    if growth <= 0:
        return "moved no further from", f"the gap went {sizes}"
    if finding.worse_off:
        return "lost ground to", f"its shortfall {grew}"
    # It is not known which way is better, so the shortfall is the lower side's.
    return "fell further below" if shortfall.before else "fell below", f"its distance below {grew}"


def about_the_rollout(finding: Finding) -> list[str]:
    """What keeps two versions' figures from being those of a fair trial."""
    if (rollout := finding.rollout) is None or finding.is_own_reference:
        return []
    sentences = []
    if not rollout.is_order_known:
        sentences.append(
            "both versions were deciding from the start, so it is not known that "
            f"{finding.segment[MODEL_VERSION]} is the newer"
        )
    if not rollout.is_side_by_side:
        sentences.append(
            "the versions did not serve side by side, so a change in who came would look the same"
        )
    elif rollout.mixes_differ:
        sentences.append(
            "the versions served different mixes of these groups, so traffic is not split at "
            "random, and their people may differ in other ways too"
        )
    elif finding.is_outside:
        sentences.append("that is the version's doing only if traffic is split at random")
    return sentences


# The release gate.


def own_change_sentence(finding: Finding) -> str:
    """A sentence that names a gate's group as the one whose figure the candidate moved most."""
    assert finding.baseline is not None
    move = _move(finding, finding.baseline.value, finding.value)
    first = (
        f"{_gate_opening(finding)}{group_in_words(finding.group)} changed most: "
        f"its {title_in_gate(finding)} {move}"
    )
    return joined([first, *what_is_estimated(finding)])


def side_in_words(group: Group) -> str:
    """One side of a gate's pair, as the subject of a sentence."""
    return group_in_words(group) if group else "everyone as a whole"


def title_in_gate(finding: Finding) -> str:
    """The metric's title. Where two values are gated, it must not name only the candidate's."""
    if finding.of != finding.model:
        return finding.metric_title
    title = METRICS["positive"][finding.metric].title
    return f"weighted {title}" if finding.weight else title


def _gate_opening(finding: Finding) -> str:
    return f"{scope_of(finding)}under {finding.model}, {like_for_like(finding)}"


def _move(finding: Finding, before: float | None, after: float | None) -> str:
    old, new = two_values(finding, before, after)
    return (
        f"stayed at {new}"
        if before == after
        else f"went from {old} under {finding.champion} to {new}"
    )


def gate_summary(finding: Finding) -> str:
    """How a candidate's decisions moved each side of a pair, and who lost ground by that."""
    before, shortfall, title = finding.baseline, finding.shortfall, title_in_gate(finding)
    if finding.status == "unknown" or before is None or shortfall is None:
        subject = f"under {finding.model}, the gap in {title} of {group_in_words(finding.group)}"
        return joined([f"{scope_of(finding)}{subject} cannot be judged: {finding.reason}"])
    opening, move = _gate_opening(finding), _move(finding, before.value, finding.value)
    if finding.is_own_reference:
        subject = f"the {title} of {group_in_words(finding.group)}, which is the reference,"
        return joined([f"{opening}{subject} {move}", *what_is_estimated(finding)])

    other: Group = finding.reference or {}
    other_move = _move(finding, before.reference_value, finding.reference_value)
    if shortfall.group != finding.group:
        other, move, other_move = finding.group, other_move, move
    claim, measure = _growth_in_words(finding, shortfall)
    limit = finding.limits["max_change"]
    sentences = [
        f"{opening}{side_in_words(shortfall.group)} {claim} {second_group(other)}: "
        f"its {title} {move}, and that of {second_group(other)} {other_move}",
        f"{measure}; the gate allows it to grow by at most {format_limit(limit)}",
    ]
    return joined(sentences + what_is_estimated(finding))
