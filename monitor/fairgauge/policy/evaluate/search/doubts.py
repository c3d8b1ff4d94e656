"""Why a search that finds nothing is `unknown`, beyond the guards on the model as a whole."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.counts.counts import Counts
from fairgauge.counts.sums import sum_periods
from fairgauge.measure.rates import Rate
from fairgauge.policy.evaluate import reasons
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.guards.complete import enough_past_limit, too_many
from fairgauge.policy.evaluate.guards.direction import direction_reason
from fairgauge.policy.evaluate.guards.trips import Inspection, Trip
from fairgauge.policy.evaluate.search.scan import Scan
from fairgauge.policy.evaluate.wording import name_group

_FAR_SHORT_Z = 4.0
"""Among many small subgroups, some are a little under `min_label_coverage` by chance."""


def of_attributes(assessments: Sequence[Assessment], of_everyone: Assessment) -> Iterator[Trip]:
    """Trip wherever a guard does on the groups of an attribute.

    Only the first gives its reason, since one fault of a feed shows in the groups of them all.
    """
    is_said = of_everyone.trips.segments_tripped.any(axis=1)
    for assessment in assessments:
        where = assessment.trips.segments_tripped.any(axis=1) | assessment.guarded.any(axis=1)
        where |= assessment.misses_a_group | (assessment.failure is not None)
        yield Trip((where & ~is_said)[:, None], partial(_why_guarded, assessment))
        is_said = is_said | where


def _why_guarded(assessment: Assessment, time: int, _segment: int) -> str:
    (name,) = assessment.table.by
    why = assessment.why_guarded(time) or assessment.trips.reasons(time, 0)
    return f"by {name}, {assessment.failure or '; '.join(why)}"


def too_few_people(scan: Scan) -> Trip:
    """Trip where no subgroup can be judged, or only whole groups, as a plain rule could."""
    judged, is_narrow = scan.whole.judged, scan.subgroups.condition_counts > 1
    has_narrow = (scan.outcomes.total()[:, is_narrow] > 0).any(axis=1)
    can_judge = np.where(has_narrow, judged[:, is_narrow].any(axis=1), judged.any(axis=1))
    least = scan.measurement.rule.min_group_size

    def reason(time: int, _segment: int) -> str:
        return (
            f"no {'intersection' if judged[time].any() else 'subgroup'} could be compared with the "
            f"rest of its segment, which takes {least:,} people on each side (min_group_size), "
            "with any labels that the metric needs"
        )

    return Trip(~can_judge[:, None], reason)


def lost_in_subgroups(scan: Scan, inspection: Inspection) -> Iterator[Trip]:
    """Trip on a subgroup's losses, which would hide in the share of each group that holds it."""
    rule, people = inspection.rule, scan.outcomes.total()
    for part in ("decision", *scan.measurement.metrics[0].parts):
        lost = _lost(scan, inspection.counts, part, *inspection.window)
        sent = people + lost if part == "decision" else np.maximum(people, lost)
        limit = reasons.limit_on_losses(rule, are_listed=False)

        def words(whose: dict[str, str], lost: int, sent: int, part: str = part) -> str:
            return reasons.rejected(part, lost, sent, False, whose)

        yield _trip(scan, too_many(rule, lost, sent), lost, sent, words, limit)


def _lost(scan: Scan, counts: Counts, part: str, starts: Ints, ends: Ints) -> Ints:
    """The decisions that lost a part, by time and subgroup."""
    losses = counts.feed_health.loss_breakdown
    if part not in losses.by_cell:
        return np.zeros((len(starts), len(scan.subgroups)), np.int64)
    buckets, cells, numbers = losses.by_cell[part].T
    by_cell = sum_periods(buckets, cells, numbers[:, None], len(losses.cells), starts, ends)
    return scan.subgroups.totals(losses.cells, by_cell[..., 0])


def incomplete_subgroups(scan: Scan) -> Iterator[Trip]:
    """Trip on a subgroup that lacks its values or its labels."""
    rule = scan.measurement.rule
    for metric in scan.measurement.metrics:
        outcomes = metric.outcomes(scan.outcomes, scan.sums)
        if coverage := metric.completeness(outcomes, scan.sums):
            have, among, what = coverage

            def without(whose: dict[str, str], lack: int, among: int, what: str = what) -> str:
                return reasons.incomplete(rule, whose, what, lack, among, False)

            lack = among - have
            yield _trip(scan, enough_past_limit(rule, lack, among), lack, among, without)
        for have, among, what in metric.label_coverage(outcomes, scan.sums):

            def too_low(whose: dict[str, str], lack: int, among: int, what: str = what) -> str:
                share = f"{among - lack:,} of {among:,} {what}"
                return f"label coverage of {name_group(whose)} is too low: {share}"

            least = float(rule.min_label_coverage)
            is_short = Rate(have, among).bounds(_FAR_SHORT_Z)[1] < least
            limit = f" (min_label_coverage is {least:g})"
            yield _trip(scan, is_short, among - have, among, too_low, limit)


def _trip(
    scan: Scan,
    where: Bools,
    lacking: Ints,
    among: Ints,
    words: Callable[[dict[str, str], int, int], str],
    limit: str = "",
) -> Trip:
    """A doubt about some subgroups, by time and subgroup. Its reason names the worst of them."""
    where = where & (among >= max(1, scan.measurement.rule.min_group_size))

    def reason(time: int, _segment: int) -> str:
        surely_lacking = Rate(lacking[time], among[time]).bounds(_FAR_SHORT_Z)[0]
        worst = int(np.where(where[time], surely_lacking, -1).argmax())
        segment, group = scan.subgroups.subgroup(worst)
        numbers = lacking.item(time, worst), among.item(time, worst)
        return words(dict(group + segment), *numbers) + limit

    return Trip(np.asarray(where.any(axis=1, keepdims=True)), reason)


def assumed_direction(scan: Scan, inspection: Inspection, critical: Floats) -> Sequence[Trip]:
    """Trip where `favourable` is not stated, and the other reading would find a subgroup."""
    unstated = [m for m in scan.measurement.metrics if m.unstated and m.other_reading() != m]
    if not unstated:
        return []
    z = scan.by_metrics([metric.other_reading() for metric in unstated]).strongest
    assert unstated[0].unstated is not None
    why = direction_reason(inspection, unstated[0].unstated)
    would_find = np.asarray((z > critical[:, None]).any(axis=1, keepdims=True))
    return [Trip(would_find, lambda *_: why)]
