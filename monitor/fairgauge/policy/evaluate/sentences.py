"""The one writer of sentences about a finding.

`summary` gives a finding in full, with its limit. `gap_sentence` says only whom a gap is against,
which is what a report says first. Both mark an estimate as one, and say what a control did.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairgauge.base.times import duration_in_words
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.pair_sentences import about_the_pairs, what_a_pass_leaves_open
from fairgauge.policy.evaluate.search import words as search_words
from fairgauge.policy.evaluate.sentence_parts import (
    FROM_SCORES,
    among_the_alike,
    between_moments,
    both_sides,
    joined,
    like_for_like,
    noun_for,
    period_as_opening,
    places_of,
    scope_of,
    second_group,
    side_of_gap,
    sizes_behind,
    subject_of,
    two_values,
    what_is_estimated,
    when_of,
    with_unit,
)
from fairgauge.policy.evaluate.version_sentences import about_the_rollout, gate_summary, ground_lost
from fairgauge.policy.evaluate.wording import (
    NOT_ASSURED,
    format_figure,
    format_limit,
    group_in_words,
    name_version,
    tie_in_words,
)
from fairgauge.policy.spec.rules import LIMITS

if TYPE_CHECKING:  # A finding asks this module for its summary.
    from fairgauge.policy.evaluate.finding import Finding, Group, WorseOff

_OF_MISTAKES = ("fpr", "tnr", "precision", "fdr", "npv", "for", "accuracy")
"""The rates whose worse side has more wrong decisions, which may be the ones that people want."""


def summary(finding: Finding) -> str:
    """A finding in full, for a compliance officer: its figures, its limit and any caveats."""
    if finding.champion is not None:
        return gate_summary(finding)
    scope = scope_of(finding)
    if finding.search and not finding.found:
        return joined(search_words.of_the_search(finding, scope, when_of(finding)))
    if finding.status == "unknown":
        subject = f"the {finding.metric_title} of {subject_of(finding)}"
        return joined([f"{scope}{subject} cannot be judged: {finding.reason}"])
    policy = f"policy {finding.policy} {finding.version} {_demand(finding)}"
    first = f"{scope}{like_for_like(finding)}{_other_side(finding)}{_claim(finding)}; {policy}"
    if finding.status == "watch":
        first += ", but chance could explain this"
    sentences = [first]
    if finding.has_long_span:
        sentences.append(
            f"the rule's window of {duration_in_words(finding.window or 0)} is past the limit "
            "too, but by itself is too short to rule out chance"
        )
    if finding.assured is False:
        which = f" of the {noun_for(finding.in_doubt.compared)}" if finding.in_doubt else ""
        sentences.append(f"this is {NOT_ASSURED}{which}")
    sentences += search_words.how_it_was_found(finding)
    sentences += about_the_rollout(finding)
    sentences += [*about_the_pairs(finding), *what_a_pass_leaves_open(finding)]
    sentences += _about_the_control(finding)
    sentences += _about_the_estimate(finding)
    if finding.phrasing.tied:
        sentences.append(tie_in_words([finding.reference or {}, *finding.phrasing.tied]))
    return joined(sentences)


def gap_sentence(finding: Finding) -> str:
    """Whom a gap is against, by how much and in how many people, without the policy's terms.

    While it is not stated which way is better, it says only who is higher. Of a gap that a control
    explains, it says that. A finding with no gap between groups gets its summary.
    """
    if finding.champion is not None or finding.compared in ("change", "value"):
        return finding.summary
    opening = period_as_opening(finding) + scope_of(finding)
    if finding.explained_by_control:
        sentences = _explained_gap(finding, opening)
    elif finding.worse_off:
        sentences = _disadvantage(finding, finding.worse_off, opening + like_for_like(finding))
    elif finding.higher is not None:
        sentences = [_who_is_higher(finding, opening + like_for_like(finding))]
    else:
        return finding.summary
    sentences += about_the_pairs(finding)
    if finding.status == "watch":
        sentences.append("chance could explain this")
    sentences += search_words.how_it_was_found(finding)
    if finding.controls and not finding.explained_by_control:
        sentences.append(_how_adjusted(finding))
    return joined(sentences + what_is_estimated(finding))


def largest_other_group(peer: Finding) -> str:
    """What follows a `gap_sentence` whose other side is a small group, or everyone."""
    value, _ = two_values(peer, peer.value, peer.value)
    verb = "was" if peer.period else "is"
    group = second_group(peer.group)
    return f"For {group}, the largest of the others, the {peer.metric_title} {verb} {value}."


def further_gap(finding: Finding, peer: Finding | None) -> str:
    """Another breach against the group of a `gap_sentence`, in brief.

    `peer` is of the largest other group, if that is not the gap's other side.
    """
    worse = finding.worse_off
    assert worse is not None
    value, other = _values_from(finding, worse.group)
    verb = "was" if finding.period else "is"
    than = side_of_gap(finding, worse.than)
    text = f"its {finding.metric_title} {verb} {value}, against {other} for {than}"
    if peer is not None:
        text += (
            f" and {two_values(finding, peer.value, peer.value)[0]} for {second_group(peer.group)}"
        )
    return joined([text])


# The main clause of a summary.


def _claim(finding: Finding) -> str:
    if finding.shortfall:
        return ground_lost(finding, finding.shortfall)
    if finding.compared == "change":
        return _drift(finding)
    if finding.compared == "value" or finding.reference_size is None or finding.is_own_reference:
        return _level(finding)
    if finding.is_mean:
        return _gap_in_means(finding)
    if finding.compared == "ratio" and finding.ratio is not None:
        return _ratio_of_rates(finding, finding.ratio)
    return _gap_in_rates(finding)


def _level(finding: Finding) -> str:
    """One group's figure by itself."""
    value = finding.value or 0
    amount = format_figure(value, finding.limits, places_of(finding, value / 10))
    role = " (the reference)" if finding.is_own_reference else ""
    return (
        f"the {finding.metric_title} of {subject_of(finding)} was {with_unit(finding, amount)}"
        f"{role}{when_of(finding)} ({sizes_behind(finding, finding, with_reference=False)})"
    )


def _ratio_of_rates(finding: Finding, ratio: float) -> str:
    times, reference = format_figure(ratio, finding.limits), side_of_gap(finding, finding.reference)
    behind = f"{when_of(finding)} {both_sides(finding, times, True, 3)}"
    if verb := finding.phrasing.verb:
        return f"{subject_of(finding)} {verb} at {times} times the rate of {reference}{behind}"
    subject = f"the {finding.metric_title} of {subject_of(finding)}"
    return f"{subject} was {times} times that of {reference}{behind}"


def _gap_in_rates(finding: Finding) -> str:
    gap = finding.difference or 0
    size = format_figure(abs(gap), finding.limits)
    relation = f"{size} {'above' if gap > 0 else 'below'}" if gap else "equal to"
    no_ratio = ", which was 0" if finding.compared == "ratio" else ""
    return (
        f"the {finding.metric_title} of {subject_of(finding)} was {relation} that of "
        f"{side_of_gap(finding, finding.reference)}{no_ratio}{when_of(finding)} "
        f"{both_sides(finding, size, False, 3)}"
    )


def _gap_in_means(finding: Finding) -> str:
    gap = finding.difference or 0
    places = places_of(finding, gap or finding.value)
    size = format_figure(abs(gap), finding.limits, places)
    relation = "equal to"
    if gap:
        relation = f"{with_unit(finding, size)} {'higher' if gap > 0 else 'lower'} than"
    text = (
        f"the {finding.metric_title} of {subject_of(finding)} was {relation} that of "
        f"{side_of_gap(finding, finding.reference)}{when_of(finding)} "
        f"{both_sides(finding, size, False, places)}"
    )
    if finding.compared == "difference" or finding.figure is None:
        return text
    unit = "times as much" if finding.compared == "ratio" else "standard deviations"
    return f"{text}, which is {format_figure(abs(finding.figure), finding.limits)} {unit}"


def _drift(finding: Finding) -> str:
    before, now = finding.baseline, when_of(finding)
    assert before is not None
    assert before.period is not None
    assert finding.change is not None
    places = places_of(finding, finding.change)
    moved = with_unit(finding, format_figure(abs(finding.change), finding.limits, places))
    then = f"in the {duration_in_words(before.period[1] - before.period[0])} before the window"
    if finding.phrasing.has_fixed_baseline:
        then = between_moments(before.period)
    if finding.rollout:
        then = f"under {name_version(finding.rollout.previous_version)}"
    if finding.is_distance:
        old, new = ("{:g} to {:g}".format(*(f.middle_half or (0, 0))) for f in (before, finding))
        return (
            f"the scores of {subject_of(finding)} moved by {moved} in total variation, allowing "
            f"for chance: their middle half was {old} {then} ({before.size:,} scores), and "
            f"{new}{now} ({finding.size:,} scores)"
        )
    if finding.reference_size is None:
        what = f"the {finding.metric_title} of {subject_of(finding)}"
        old, new = (f"{figures.value:,.{places + 1}f}" for figures in (before, finding))
    else:
        sides = f"from {second_group(finding.reference)} to {subject_of(finding)}"
        what = f"the gap in {finding.metric_title} {sides}"
        old, new = (f"{figures.difference:+,.{places + 1}f}" for figures in (before, finding))
    return (
        f"{what} moved by {moved}, from {old} {then} ({sizes_behind(finding, before)}) "
        f"to {new}{now} ({sizes_behind(finding, finding)})"
    )


def _other_side(finding: Finding) -> str:
    """An opening that says who loses by a gap that favours the finding's own group."""
    worse = finding.worse_off
    if worse is None or not finding.is_favoured or finding.shortfall:
        return ""
    if not worse.group:
        return "everyone else is worse off: "
    if worse.ratio is None:
        return f"{group_in_words(worse.group)} is worse off: "
    times = f"{format_figure(worse.ratio, finding.limits)} times the {finding.metric_title}"
    return (
        f"{group_in_words(worse.group)} is worse off, at {times} of {second_group(finding.group)}: "
    )


def _demand(finding: Finding) -> str:
    if finding.limit is None:
        return "sets no limit"
    limit = finding.limits[finding.limit]
    if finding.pair and not limit:
        return "allows no systematic difference"
    if finding.limit == "min_ratio" and (finding.difference or 0) > 0:
        return f"allows at most {round(1 / limit, 4):g} times"
    if finding.shortfall:
        return f"allows a shortfall to grow by {format_limit(limit)}"
    return f"{LIMITS[finding.limit].demand} {format_limit(limit)}"


# What qualifies the figures.

_LIKE_FOR_LIKE = "these figures are like for like, so they differ from each group's plain average"


def _how_adjusted(finding: Finding) -> str:
    if not finding.adjust_for:
        return _LIKE_FOR_LIKE
    return (
        "these are a regression's predictions, averaged over everyone, and something that it was "
        "not given may account for a gap"
    )


def _without_control(finding: Finding) -> str:
    """The figure that the limit would be about without the control, such as "the gap was +0.20"."""
    plain = finding.unadjusted
    assert plain is not None
    compared = finding.explained_by_control or finding.compared
    if compared == "ratio" and plain.ratio is not None:
        return f"the ratio was {format_figure(plain.ratio, finding.limits)}"
    figure = (plain.change if compared == "change" else plain.difference) or 0
    amount = format_figure(abs(figure), finding.limits, places_of(finding, figure))
    amount = with_unit(finding, f"{'-' if figure < 0 else '+'}{amount}")
    return f"the {'change' if compared == 'change' else 'gap'} was {amount}"


def _control_explains(finding: Finding) -> str:
    verb = "may explain" if finding.is_unsure else "explains"
    if finding.adjust_for:
        return f"the adjustment {verb} the gap; check that no term is a stand-in for the group"
    return f"the control {verb} the gap; check that it is not itself a stand-in for the group"


def _about_the_control(finding: Finding) -> list[str]:
    """What a control did. It can be a proxy for the group, so the plain figure is given too."""
    if finding.unadjusted is None or finding.reference is None or finding.is_own_reference:
        return []
    how, before = _how_adjusted(finding), "without that control"
    plain = f"{'unadjusted' if finding.adjust_for else before}, {_without_control(finding)}"
    if not finding.explained_by_control:
        return [how, plain]
    return [how, f"{plain}, which is past the limit", _control_explains(finding)]


def _about_the_estimate(finding: Finding) -> list[str]:
    """What is estimated and, for groups by probability, what the other estimator gives."""
    sentences = [FROM_SCORES] if finding.estimated else []
    compared = "value" if finding.reference_size is None else finding.compared
    for name, alternative in finding.estimates.items():
        if name == finding.estimator:
            continue
        text = f"groups are estimated from probabilities, by the {finding.estimator} estimator"
        figure = alternative.figure(compared)
        if figure is not None and not finding.is_own_reference:
            is_in_units = compared in ("value", "difference", "change")
            places = places_of(finding, figure) if is_in_units else 2
            text += f"; the {name} one gives a {noun_for(compared)} of {figure:,.{places}f}"
        sentences.append(text)
    return sentences


# The sentences that a report leads with.


def _values_from(finding: Finding, first: Group) -> tuple[str, str]:
    """The values of a finding's group and its reference, with that of `first` first."""
    group, reference = two_values(finding, finding.value, finding.reference_value)
    return (group, reference) if first == finding.group else (reference, group)


def _disadvantage(finding: Finding, worse: WorseOff, opening: str) -> list[str]:
    value, other = _values_from(finding, worse.group)
    subject = group_in_words(worse.group) if worse.group else "everyone as a whole"
    verb = "was" if finding.period else "is"
    state = f"{verb} at a disadvantage"
    if finding.is_estimate:
        state = f"is estimated to {'have been' if finding.period else 'be'} at a disadvantage"
    times = ""
    if worse.ratio is not None:
        times = f", or {format_figure(worse.ratio, finding.limits)} times as much"
    first = (
        f"{opening}{subject} {state}: its {finding.metric_title} {verb} {value}, "
        f"against {other} for {side_of_gap(finding, worse.than)}{times}"
    )
    if finding.pairs:  # Its cases were made for the test, and are nobody.
        return [first]
    if finding.weight:  # Weights may be on any scale, so they give no number of people.
        return [first, f"that rests on {worse.size:,} of its rows"]
    if worse.people is None:
        about = "about " if finding.is_estimate else ""
        return [first, f"that concerns {about}{worse.size:,} people"]
    alike = "if treated alike" if finding.adjust_for else "at the same rate"
    if finding.metric in _OF_MISTAKES:
        fewer = f"about {worse.people:,} fewer of its decisions would have been wrong"
        return [first, f"{alike}, {fewer}"]
    # The size of an estimate is no count of anyone, and an error rate is of only some of a group.
    is_head_count = not finding.is_estimate and finding.metric not in ("tpr", "fnr")
    among = f"its {worse.size:,} people" if is_head_count else "its people"
    if METRICS["positive"][finding.metric].recommendation:
        among = among.removesuffix("people") + METRICS["positive"][finding.metric].unit
    return [first, f"{alike}, about {worse.people:,} of {among} would have fared better"]


def _who_is_higher(finding: Finding, opening: str) -> str:
    higher = finding.higher or {}
    lower = finding.reference if higher == finding.group else finding.group
    verb = "had" if finding.period else "has"
    if finding.is_estimate:
        verb = f"is estimated to have{' had' if finding.period else ''}"
    subject = group_in_words(higher) if higher else side_of_gap(finding, higher)
    other = group_in_words(lower) if lower and finding.found else side_of_gap(finding, lower)
    return (
        f"{opening}{subject} {verb} a higher {finding.metric_title} than "
        f"{other}: {' against '.join(_values_from(finding, higher))}"
    )


def _explained_gap(finding: Finding, opening: str) -> list[str]:
    plain = finding.unadjusted
    assert plain is not None
    value, other = two_values(finding, plain.value, plain.reference_value)
    # What is left of the gap may be next to nothing, and needs no more digits than the gap had.
    sides = finding.value, finding.reference_value
    alike = " against ".join(two_values(finding, *sides, gap=plain.difference))
    verb = "was" if finding.period else "is"
    return [
        f"{opening}the {finding.metric_title} of {subject_of(finding)} {verb} {value}, against "
        f"{other} for {side_of_gap(finding, finding.reference)}, which is past the limit",
        f"like for like, {among_the_alike(finding)}, it {verb} {alike}, "
        f"which is {NOT_ASSURED if finding.is_unsure else 'within the limit'}",
        _control_explains(finding),
    ]
