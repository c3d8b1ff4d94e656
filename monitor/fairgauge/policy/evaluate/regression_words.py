"""Why a verdict that rests on a regression is `unknown`."""

from fairgauge.policy.evaluate.comparison import Comparison
from fairgauge.policy.evaluate.wording import in_a_list, name_group, places_for
from fairgauge.policy.measurement.pairs import LEAST_SHARED
from fairgauge.policy.measurement.refusals import LEAST_COMPARED
from fairgauge.policy.measurement.regressed import RegressedPairs
from fairgauge.policy.measurement.segment_fit import Obstacle

_MADE_FROM_IT = "it may be made from the outcome, and would then explain away any gap"


def _pairing(comparison: Comparison) -> RegressedPairs:
    assert comparison.regressed is not None
    return comparison.regressed


def not_compared(comparison: Comparison, row: int, column: int) -> str:
    """Why a group that is large enough has no adjusted figure beside its reference."""
    segment, other = _pairing(comparison).fits[row], comparison.reference.item(row)
    match segment.obstacle(column, other):
        case Obstacle.ONE_OUTCOME:
            alike = column if segment.has_one_outcome(column) else other
            return _one_outcome(comparison, row, alike)
        case Obstacle.TOO_MANY_TERMS:
            rows = "rows" if comparison.metric.is_mean else "rows with the rarer outcome"
            return (
                f"too few {rows} for these terms: {segment.evidence:,}, and it takes "
                f"{segment.evidence_needed:,}; adjust for fewer terms or categories"
            )
        case Obstacle.NO_OVERLAP:
            return (
                f"the groups hardly overlap: {_overlap(comparison, row, column)} (it takes "
                f"{LEAST_SHARED:.0%}); a term may be a stand-in for the group"
            )
        case Obstacle.SEPARATION:
            term = segment.fit and segment.fit.foretold.term
            return (
                f"the terms{f', above all {term},' if term else ''} foretell all or nearly all of "
                "its outcomes (separation), so no gap can be estimated; leave out any term that "
                "is made from the decision. If the decision is a fixed rule on the terms, use "
                "--control-for with --bins at its cut-offs"
            )
    small = other if segment.levels(column, column) else column
    lacking, among = (each.item(small) for each in _pairing(comparison).segments[row].lacking)
    return (
        f"{among - lacking:,} of the {among:,} rows of {name_group(comparison.table.group(small))} "
        f"have every term, and the regression needs {segment.least_size:,}"
    )


def lacking_terms(comparison: Comparison, row: int, column: int, of_rarer: bool) -> str:
    segment = _pairing(comparison).segments[row]
    lacking, among = segment.lacking_rarer if of_rarer else segment.lacking
    which = " with the rarer outcome" if of_rarer else ""
    return (
        f"{lacking[column]:,} of the {among[column]:,} rows of "
        f"{name_group(comparison.table.group(column))}{which} lack a term, and are not in the "
        f"regression (max_rejected_share is {float(comparison.rule.max_rejected_share):g})"
    )


def _one_outcome(comparison: Comparison, row: int, column: int) -> str:
    own, group = comparison.now.item(row, 0, column), name_group(comparison.table.group(column))
    return (
        f"the {comparison.metric.title} of {group} is {own.total:,} of {own.size:,}, and a "
        "regression needs both outcomes in each group (separation); judge it without --adjust-for"
    )


def _overlap(comparison: Comparison, row: int, column: int) -> str:
    pairing, other = _pairing(comparison), comparison.reference.item(row)
    percent = int(100 * pairing.fits[row].overlap(column, other))
    return (
        f"about {percent}% of the group have people like them in {in_a_list(pairing.terms)} among "
        f"{name_group(comparison.table.group(other))}"
    )


def partial_overlap(comparison: Comparison, row: int, column: int) -> str:
    return f"only {_overlap(comparison, row, column)} (an `ok` takes {LEAST_COMPARED:.0%})"


def foretold(comparison: Comparison, row: int) -> str:
    fit = _pairing(comparison).fits[row].fit
    assert fit is not None
    share, term = fit.foretold
    if comparison.metric.is_mean:
        return f"the terms, above all {term}, give the value all but exactly; {_MADE_FROM_IT}"
    return (
        f"the terms, above all {term}, foretell {share:.0%} of the rarer outcome for certain; "
        f"{_MADE_FROM_IT}. If it is a firm rule, pick the other rows with --where"
    )


def own_people(comparison: Comparison, row: int, column: int) -> str:
    regression = _pairing(comparison).regression(row, column, comparison.reference.item(row))
    assert regression is not None
    own, alike = regression.among_group
    return (
        "averaged over everyone it is within the limit, but among the group's own people it is "
        f"{own:,.3f} against {alike:,.3f} for like people of the reference, which is past the limit"
    )


def splines_disagree(
    comparison: Comparison, row: int, column: int, other: int, is_breach: bool, is_across: bool
) -> str:
    """The second fit `is_across` the limit from the first, or else too near it."""
    segment = _pairing(comparison).fits[row]
    levels = segment.levels(column, other)
    assert segment.fit is not None and levels is not None
    straight, curved = segment.fit.averages[[*levels]], segment.fit.with_splines[[*levels]]
    if curved[0] != curved[0]:
        return "the second fit, with splines, found no answer, so nothing confirms the first"
    places = max(3, places_for(straight[0] - curved[0])) if abs(straight[0]) < 100 else 0
    first, second = (f"{a:,.{places}f} against {b:,.{places}f}" for a, b in (straight, curved))
    sides = ("past", "within") if is_breach else ("within", "past")
    outcome = f"{sides[1]} it" if is_across else "too near it to confirm that"
    return (
        f"the two fits disagree: with straight lines it is {first}, {sides[0]} the limit, and with "
        f"splines {second}, {outcome}; if a term acts in steps or a curve, give it --bins"
    )
