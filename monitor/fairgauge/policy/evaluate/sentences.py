"""The one writer of sentences about a finding.

`summary` gives a finding in full, with its limit. `gap_sentence` says only whom a gap is against,
which is what a report says first. Both mark an estimate as one, and say what a control did.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period, duration_in_words
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.evaluate.pair_sentences import about_the_pairs, what_a_pass_leaves_open
from fairgauge.policy.evaluate.search import words as search_words
from fairgauge.policy.evaluate.verdict import Compared
from fairgauge.policy.evaluate.wording import (
    NOT_ASSURED,
    capitalized,
    format_figure,
    format_limit,
    format_moment,
    group_in_words,
    group_label,
    in_a_list,
    name_group,
    name_version,
    places_for,
    tie_in_words,
)
from fairgauge.policy.spec.rules import LIMITS

if TYPE_CHECKING:  # A finding asks this module for its summary.
    from fairgauge.policy.evaluate.finding import Figures, Finding, Group, Shortfall, WorseOff

_MORE_PLACES = 3
"""How many decimals may be added so that two figures give the gap that is shown beside them."""
_OF_MISTAKES = ("fpr", "tnr", "precision", "fdr", "npv", "for", "accuracy")
"""The rates whose worse side has more wrong decisions, which may be the ones that people want."""


def summary(finding: Finding) -> str:
    """A finding in full, for a compliance officer: its figures, its limit and any caveats."""
    if finding.champion is not None:
        return _gate(finding)
    scope = _scope(finding)
    if finding.search and not finding.found:
        return _joined(search_words.of_the_search(finding, scope, _when(finding)))
    if finding.status == "unknown":
        subject = f"the {finding.metric_title} of {_subject(finding)}"
        return _joined([f"{scope}{subject} cannot be judged: {finding.reason}"])
    policy = f"policy {finding.policy} {finding.version} {_demand(finding)}"
    first = f"{scope}{_like_for_like(finding)}{_other_side(finding)}{_claim(finding)}; {policy}"
    if finding.status == "watch":
        first += ", but chance could explain this"
    sentences = [first]
    if finding.has_long_span:
        sentences.append(
            f"the rule's window of {duration_in_words(finding.window or 0)} is past the limit "
            "too, but by itself is too short to rule out chance"
        )
    if finding.assured is False:
        which = f" of the {_noun(finding.in_doubt.compared)}" if finding.in_doubt else ""
        sentences.append(f"this is {NOT_ASSURED}{which}")
    sentences += search_words.how_it_was_found(finding)
    sentences += _about_the_rollout(finding)
    sentences += [*about_the_pairs(finding), *what_a_pass_leaves_open(finding)]
    sentences += _about_the_control(finding)
    sentences += _about_the_estimate(finding)
    if finding.phrasing.tied:
        sentences.append(tie_in_words([finding.reference or {}, *finding.phrasing.tied]))
    return _joined(sentences)


def gap_sentence(finding: Finding) -> str:
    """Whom a gap is against, by how much and in how many people, without the policy's terms.

    While it is not stated which way is better, it says only who is higher. Of a gap that a control
    explains, it says that. A finding with no gap between groups gets its summary.
    """
    if finding.champion is not None or finding.compared in ("change", "value"):
        return finding.summary
    opening = _period_as_opening(finding) + _scope(finding)
    if finding.explained_by_control:
        sentences = _explained_gap(finding, opening)
    elif finding.worse_off:
        sentences = _disadvantage(finding, finding.worse_off, opening + _like_for_like(finding))
    elif finding.higher is not None:
        sentences = [_who_is_higher(finding, opening + _like_for_like(finding))]
    else:
        return finding.summary
    sentences += about_the_pairs(finding)
    if finding.status == "watch":
        sentences.append("chance could explain this")
    sentences += search_words.how_it_was_found(finding)
    if finding.controls and not finding.explained_by_control:
        sentences.append(_how_adjusted(finding))
    return _joined(sentences + _what_is_estimated(finding))


def largest_other_group(peer: Finding) -> str:
    """What follows a `gap_sentence` whose other side is a small group, or everyone."""
    value, _ = _values(peer, peer.value, peer.value)
    verb = "was" if peer.period else "is"
    group = _side(peer.group)
    return f"For {group}, the largest of the others, the {peer.metric_title} {verb} {value}."


def further_gap(finding: Finding, peer: Finding | None) -> str:
    """Another breach against the group of a `gap_sentence`, in brief.

    `peer` is of the largest other group, if that is not the gap's other side.
    """
    worse = finding.worse_off
    assert worse is not None
    value, other = _values_from(finding, worse.group)
    verb = "was" if finding.period else "is"
    than = _against(finding, worse.than)
    text = f"its {finding.metric_title} {verb} {value}, against {other} for {than}"
    if peer is not None:
        text += f" and {_values(finding, peer.value, peer.value)[0]} for {_side(peer.group)}"
    return _joined([text])


def _joined(sentences: Sequence[str]) -> str:
    return " ".join(f"{capitalized(sentence)}." for sentence in sentences)


# Who, where and when.


def _subject(finding: Finding) -> str:
    return group_in_words(finding.group) if finding.group else f"model {finding.model}"


def _side(group: Group | None) -> str:
    """The second group of a sentence, whose attributes have been named with the first."""
    return f"the {group_label(group)} group" if group else "everyone"


def _against(finding: Finding, group: Group | None) -> str:
    """A side of a finding's gap. A subgroup that was found is set against the rest."""
    if finding.found and not group:
        return "the rest of that segment" if finding.segment else "everyone else"
    return _side(group)


def _scope(finding: Finding) -> str:
    parts = [f"{name} {' or '.join(values)}" for name, values in finding.phrasing.where.items()]
    if finding.segment:
        parts.append(name_group(finding.segment))
    return f"for {', '.join(parts)}, " if parts else ""


def _among_the_alike(finding: Finding) -> str:
    if finding.adjust_for:
        return f"after adjusting for {in_a_list(finding.adjust_for)}"
    return f"among people with the same {' and '.join(finding.control_for)}"


def _like_for_like(finding: Finding) -> str:
    if not finding.controls or finding.is_own_reference:
        return ""
    return f"{_among_the_alike(finding)}, "


def _between(period: Period) -> str:
    return f"between {format_moment(period[0])} and {format_moment(period[1])}"


def _period_as_opening(finding: Finding) -> str:
    if finding.period is None:
        return ""
    return f"from {format_moment(finding.period[0])} to {format_moment(finding.period[1])}, "


def _when(finding: Finding) -> str:
    if finding.period is None:
        return ""
    if finding.span is None or finding.has_long_span:
        return f" {_between(finding.period)}"
    length = duration_in_words(finding.span).removeprefix("1 ")
    if finding.phrasing.is_recent:
        return f" in the last {length}"
    return f" in the {length} to {format_moment(finding.period[1])}"


# Figures.


def _noun(compared: Compared) -> str:
    return compared.replace("difference", "gap").replace("_", " ")


def _places(finding: Finding, number: float | None) -> int:
    """The decimals for a figure. A mean may be of any size; other metrics lie from 0 to 1."""
    if not finding.is_mean:
        return 2
    places = places_for(number)
    return max(places, 2) if places else 0


def _with_unit(finding: Finding, amount: str) -> str:
    unit = finding.phrasing.value_unit
    return f"{amount} {unit}" if unit else amount


def _decimals(text: str) -> int:
    return len(text.partition(".")[2])


def _places_that_add_up(first: float, second: float, shown: str, as_ratio: bool, least: int) -> int:
    """The fewest decimals at which two figures subtract, or divide, to the one that is shown."""
    for places in range(least, least + _MORE_PLACES):
        top, bottom = round(first, places), round(second, places)
        if as_ratio and not bottom:
            continue
        result = top / bottom if as_ratio else abs(top - bottom)
        if f"{result:,.{_decimals(shown)}f}" == shown:
            return places
    return least + _MORE_PLACES


def _sizes(finding: Finding, figures: Figures, with_reference: bool = True) -> str:
    """How many people some figures rest on."""
    if finding.pairs:
        return f"{figures.size:,} pairs"
    sides = [(figures.count, figures.size)]
    if with_reference and figures.reference_size is not None:
        sides.append((figures.reference_count, figures.reference_size))
    if figures.count is not None:
        return " against ".join(f"{count:,} of {size:,}" for count, size in sides)
    sizes = " and ".join(f"{size:,}" for _, size in sides)
    return f"{'about ' if finding.is_estimate else ''}{sizes} {finding.phrasing.unit}"


def _both_sides(finding: Finding, shown: str, as_ratio: bool, places: int) -> str:
    """The two figures behind a gap or a ratio that reads as `shown`, in brackets."""
    if finding.count is not None:
        return f"({_sizes(finding, finding)})"
    value, reference = finding.value or 0, finding.reference_value or 0
    places = _places_that_add_up(value, reference, shown, as_ratio, places)
    return f"({value:,.{places}f} against {reference:,.{places}f}, from {_sizes(finding, finding)})"


# The main clause of a summary.


def _claim(finding: Finding) -> str:
    if finding.shortfall:
        return _ground_lost(finding, finding.shortfall)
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
    amount = format_figure(value, finding.limits, _places(finding, value / 10))
    role = " (the reference)" if finding.is_own_reference else ""
    return (
        f"the {finding.metric_title} of {_subject(finding)} was {_with_unit(finding, amount)}{role}"
        f"{_when(finding)} ({_sizes(finding, finding, with_reference=False)})"
    )


def _ratio_of_rates(finding: Finding, ratio: float) -> str:
    times, reference = format_figure(ratio, finding.limits), _against(finding, finding.reference)
    behind = f"{_when(finding)} {_both_sides(finding, times, True, 3)}"
    if verb := finding.phrasing.verb:
        return f"{_subject(finding)} {verb} at {times} times the rate of {reference}{behind}"
    subject = f"the {finding.metric_title} of {_subject(finding)}"
    return f"{subject} was {times} times that of {reference}{behind}"


def _gap_in_rates(finding: Finding) -> str:
    gap = finding.difference or 0
    size = format_figure(abs(gap), finding.limits)
    relation = f"{size} {'above' if gap > 0 else 'below'}" if gap else "equal to"
    no_ratio = ", which was 0" if finding.compared == "ratio" else ""
    return (
        f"the {finding.metric_title} of {_subject(finding)} was {relation} that of "
        f"{_against(finding, finding.reference)}{no_ratio}{_when(finding)} "
        f"{_both_sides(finding, size, False, 3)}"
    )


def _gap_in_means(finding: Finding) -> str:
    gap = finding.difference or 0
    places = _places(finding, gap or finding.value)
    size = format_figure(abs(gap), finding.limits, places)
    relation = "equal to"
    if gap:
        relation = f"{_with_unit(finding, size)} {'higher' if gap > 0 else 'lower'} than"
    text = (
        f"the {finding.metric_title} of {_subject(finding)} was {relation} that of "
        f"{_against(finding, finding.reference)}{_when(finding)} "
        f"{_both_sides(finding, size, False, places)}"
    )
    if finding.compared == "difference" or finding.figure is None:
        return text
    unit = "times as much" if finding.compared == "ratio" else "standard deviations"
    return f"{text}, which is {format_figure(abs(finding.figure), finding.limits)} {unit}"


def _drift(finding: Finding) -> str:
    before, now = finding.baseline, _when(finding)
    assert before is not None
    assert before.period is not None
    assert finding.change is not None
    places = _places(finding, finding.change)
    moved = _with_unit(finding, format_figure(abs(finding.change), finding.limits, places))
    then = f"in the {duration_in_words(before.period[1] - before.period[0])} before the window"
    if finding.phrasing.has_fixed_baseline:
        then = _between(before.period)
    if finding.rollout:
        then = f"under {name_version(finding.rollout.previous_version)}"
    if finding.is_distance:
        old, new = ("{:g} to {:g}".format(*(f.middle_half or (0, 0))) for f in (before, finding))
        return (
            f"the scores of {_subject(finding)} moved by {moved} in total variation, allowing "
            f"for chance: their middle half was {old} {then} ({before.size:,} scores), and "
            f"{new}{now} ({finding.size:,} scores)"
        )
    if finding.reference_size is None:
        what = f"the {finding.metric_title} of {_subject(finding)}"
        old, new = (f"{figures.value:,.{places + 1}f}" for figures in (before, finding))
    else:
        sides = f"from {_side(finding.reference)} to {_subject(finding)}"
        what = f"the gap in {finding.metric_title} {sides}"
        old, new = (f"{figures.difference:+,.{places + 1}f}" for figures in (before, finding))
    return (
        f"{what} moved by {moved}, from {old} {then} ({_sizes(finding, before)}) "
        f"to {new}{now} ({_sizes(finding, finding)})"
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
    return f"{group_in_words(worse.group)} is worse off, at {times} of {_side(finding.group)}: "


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
_FROM_SCORES = "this is an estimate from scores, and not from these people's own outcomes"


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
    amount = format_figure(abs(figure), finding.limits, _places(finding, figure))
    amount = _with_unit(finding, f"{'-' if figure < 0 else '+'}{amount}")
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


def _what_is_estimated(finding: Finding) -> list[str]:
    sentences = [_FROM_SCORES] if finding.estimated else []
    if finding.estimator:
        sentences.append("the groups are estimated from probabilities, and were not recorded")
    return sentences


def _about_the_estimate(finding: Finding) -> list[str]:
    """What is estimated and, for groups by probability, what the other estimator gives."""
    sentences = [_FROM_SCORES] if finding.estimated else []
    compared = "value" if finding.reference_size is None else finding.compared
    for name, alternative in finding.estimates.items():
        if name == finding.estimator:
            continue
        text = f"groups are estimated from probabilities, by the {finding.estimator} estimator"
        figure = alternative.figure(compared)
        if figure is not None and not finding.is_own_reference:
            is_in_units = compared in ("value", "difference", "change")
            places = _places(finding, figure) if is_in_units else 2
            text += f"; the {name} one gives a {_noun(compared)} of {figure:,.{places}f}"
        sentences.append(text)
    return sentences


# The sentences that a report leads with.


def _is_share(finding: Finding) -> bool:
    """Whether its values are shares of people, which read best as percentages."""
    return not finding.is_mean and finding.metric != "auc"


def _values(
    finding: Finding, first: float | None, second: float | None, gap: float | None = None
) -> tuple[str, str]:
    """Two values of a finding's metric, with the digits that show their gap, or another `gap`."""
    first, second = first or 0, second or 0
    gap = gap or first - second
    if _is_share(finding):
        places = max(1, places_for(100 * gap) - 1)
        return f"{first:.{places}%}", f"{second:.{places}%}"
    places = places_for(first / 100, gap) if finding.is_mean else 3
    return (
        _with_unit(finding, f"{first:,.{places}f}"),
        _with_unit(finding, f"{second:,.{places}f}"),
    )


def _values_from(finding: Finding, first: Group) -> tuple[str, str]:
    """The values of a finding's group and its reference, with that of `first` first."""
    group, reference = _values(finding, finding.value, finding.reference_value)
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
        f"against {other} for {_against(finding, worse.than)}{times}"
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
    subject = group_in_words(higher) if higher else _against(finding, higher)
    other = group_in_words(lower) if lower and finding.found else _against(finding, lower)
    return (
        f"{opening}{subject} {verb} a higher {finding.metric_title} than "
        f"{other}: {' against '.join(_values_from(finding, higher))}"
    )


def _explained_gap(finding: Finding, opening: str) -> list[str]:
    plain = finding.unadjusted
    assert plain is not None
    value, other = _values(finding, plain.value, plain.reference_value)
    # What is left of the gap may be next to nothing, and needs no more digits than the gap had.
    sides = finding.value, finding.reference_value
    alike = " against ".join(_values(finding, *sides, gap=plain.difference))
    verb = "was" if finding.period else "is"
    return [
        f"{opening}the {finding.metric_title} of {_subject(finding)} {verb} {value}, against "
        f"{other} for {_against(finding, finding.reference)}, which is past the limit",
        f"like for like, {_among_the_alike(finding)}, it {verb} {alike}, "
        f"which is {NOT_ASSURED if finding.is_unsure else 'within the limit'}",
        _control_explains(finding),
    ]


# A new version.


def _ground_lost(finding: Finding, shortfall: Shortfall) -> str:
    """How a new version moved each side of a pair, and who lost ground by that."""
    before, title = finding.baseline, finding.metric_title
    assert before is not None and finding.rollout is not None
    previous = name_version(finding.rollout.previous_version)

    def move(old: float | None, new: float | None, size: int | None) -> str:
        then, now = _values(finding, old, new)
        people = f"{'about ' if finding.is_estimate else ''}{size:,} {finding.phrasing.unit}"
        return f"went from {then} under {previous} to {now} (of {people})"

    moved = move(before.value, finding.value, finding.size)
    if finding.is_own_reference:
        return f"the {title} of {_subject(finding)}, which is the reference, {moved}"
    other: Group = finding.reference or {}
    other_moved = move(before.reference_value, finding.reference_value, finding.reference_size)
    if shortfall.group != finding.group:
        other, moved, other_moved = finding.group, other_moved, moved
    claim, measure = _growth_in_words(finding, shortfall)
    return (
        f"{side_in_words(shortfall.group)} {claim} {_side(other)}{_when(finding)}: its {title} "
        f"{moved}, and that of {_side(other)} {other_moved}. {capitalized(measure)}"
    )


def _growth_in_words(finding: Finding, shortfall: Shortfall) -> tuple[str, str]:
    """A verb for what one side of a pair did to the other, and a clause that says how far."""
    growth, limit = finding.change or 0, finding.limits["max_change"]
    least_places = _places(finding, growth) if finding.is_mean else 3
    places = max(least_places, places_for(round(growth - limit, 12)))
    sizes = f"from {shortfall.before:,.{places}f} to {shortfall.after:,.{places}f}"
    grew = f"grew by {_with_unit(finding, f'{growth:,.{places}f}')}, {sizes}"
    if growth <= 0:
        return "moved no further from", f"the gap went {sizes}"
    if finding.worse_off:
        return "lost ground to", f"its shortfall {grew}"
    # It is not known which way is better, so the shortfall is the lower side's.
    return "fell further below" if shortfall.before else "fell below", f"its distance below {grew}"


def _about_the_rollout(finding: Finding) -> list[str]:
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
    return _joined([first, *_what_is_estimated(finding)])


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
    return f"{_scope(finding)}under {finding.model}, {_like_for_like(finding)}"


def _move(finding: Finding, before: float | None, after: float | None) -> str:
    old, new = _values(finding, before, after)
    return (
        f"stayed at {new}"
        if before == after
        else f"went from {old} under {finding.champion} to {new}"
    )


def _gate(finding: Finding) -> str:
    """How a candidate's decisions moved each side of a pair, and who lost ground by that."""
    before, shortfall, title = finding.baseline, finding.shortfall, title_in_gate(finding)
    if finding.status == "unknown" or before is None or shortfall is None:
        subject = f"under {finding.model}, the gap in {title} of {group_in_words(finding.group)}"
        return _joined([f"{_scope(finding)}{subject} cannot be judged: {finding.reason}"])
    opening, move = _gate_opening(finding), _move(finding, before.value, finding.value)
    if finding.is_own_reference:
        subject = f"the {title} of {group_in_words(finding.group)}, which is the reference,"
        return _joined([f"{opening}{subject} {move}", *_what_is_estimated(finding)])

    other: Group = finding.reference or {}
    other_move = _move(finding, before.reference_value, finding.reference_value)
    if shortfall.group != finding.group:
        other, move, other_move = finding.group, other_move, move
    claim, measure = _growth_in_words(finding, shortfall)
    limit = finding.limits["max_change"]
    sentences = [
        f"{opening}{side_in_words(shortfall.group)} {claim} {_side(other)}: "
        f"its {title} {move}, and that of {_side(other)} {other_move}",
        f"{measure}; the gate allows it to grow by at most {format_limit(limit)}",
    ]
    return _joined(sentences + _what_is_estimated(finding))
