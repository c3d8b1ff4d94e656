"""How often alerts are false and how soon they are right, beside two simpler methods.

Run `python benchmarks/alerts.py`; add `--short` for the form that CI runs. It exits with 1 if
one of fairgauge's figures is outside its bound.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import calendars
import controls
import estimates
import explanations
import guards
import kinds
import low_volume
from fairgauge.base.arrays import Floats, Ints
from fairgauge.policy.explain.explanation import Explanation
from results import Bound, Result, printed
from simulation import (
    BASE_RATE,
    HOUR,
    HOURS_A_YEAR,
    METHODS,
    SHARES,
    WARM_UP_HOURS,
    Episode,
    Scenario,
)

WINDOW = 168
"""The hours in a rule's window."""
RATIO = {"min_ratio": 0.8}
QUARTER, EIGHT_PERCENT, THREE = [1], [3], [1, 2, 3]
"""Groups, as positions in SHARES."""
CELLS = np.einsum("i,j,k->ijk", [0.55, 0.45], SHARES, [0.35, 0.3, 0.2, 0.15]).ravel()
FIXED = {"from": "2000-01-01", "to": "2000-02-01"}


def rates(groups: list[int], ratio: float, base: float = BASE_RATE, count: int = 6) -> Floats:
    """Every group's selection rate: the base rate, times the ratio for the groups named."""
    return base * np.where(np.isin(np.arange(count), groups), ratio, 1)


_ON_LIMIT = rates(THREE, 0.8)
# Against everyone, the group's own rate pulls the reference down.
_OVERALL_LIMIT = 0.8 * (1 - SHARES[3]) / (1 - 0.8 * SHARES[3])
# With no drift a usual limit is far away, so these set one that is all but zero.
_ANY_DRIFT = {"baseline": "30d", "max_change": 0.001}
NO_HARM = {
    "the 8% group on the limit": Scenario(RATIO, rates(EIGHT_PERCENT, 0.8)),
    "three groups on the limit": Scenario(RATIO, _ON_LIMIT),
    "the same, day and night traffic": Scenario(RATIO, _ON_LIMIT, daily_swing=0.9),
    "the same, a base rate of 0.01": Scenario(RATIO, rates(THREE, 0.8, base=0.01)),
    "the same, a fixed reference": Scenario(RATIO | {"reference": {"group": "00"}}, _ON_LIMIT),
    "the same, `max_difference: 0.08`": Scenario({"max_difference": 0.08}, _ON_LIMIT),
    "the same, `min: 0.32`": Scenario({"min": 0.32}, _ON_LIMIT),
    "the 8% group on the limit against `overall`": Scenario(
        RATIO | {"reference": "overall"}, rates(EIGHT_PERCENT, _OVERALL_LIMIT)
    ),
    "48 intersections, 24 on the limit": Scenario(
        RATIO, rates([*range(24, 48)], 0.8, count=48), CELLS
    ),
    "no drift in gaps, `max_change: 0.05`": Scenario(_ANY_DRIFT | {"max_change": 0.05}, _ON_LIMIT),
    "no drift in gaps, `max_change: 0.001`": Scenario(_ANY_DRIFT, _ON_LIMIT),
    "the same, a fixed baseline": Scenario(_ANY_DRIFT | {"baseline": FIXED}, _ON_LIMIT),
    "the same, the overall value": Scenario(_ANY_DRIFT | {"by": []}, _ON_LIMIT),
    "the same, `group_share`": Scenario(_ANY_DRIFT | {"metric": "group_share"}, _ON_LIMIT),
    "no drift in scores, `max_change: 0.05`": Scenario(
        _ANY_DRIFT | {"metric": "score_distribution", "max_change": 0.05}, _ON_LIMIT
    ),
}


class Question(NamedTuple):
    """A figure to work out from each method's alerts."""

    name: str
    measure: Callable[[list[Episode]], float]
    bound: Bound


class Falls(NamedTuple):
    """A scenario in which one group is harmed again and again, from each of the `onsets`."""

    scenario: Scenario
    onsets: Ints
    hours: int


def compare(scenario: Scenario, hours: int, seed: int, *questions: Question) -> Iterator[Result]:
    """Give all methods the same traffic, and answer each question for each method."""
    counts = scenario.traffic(hours, seed)
    alerts_by_method = [method(scenario, counts, hours) for method in METHODS.values()]
    for name, measure, bound in questions:
        yield Result(name, [measure(alerts) for alerts in alerts_by_method], bound)


def false_alerts(scenarios: dict[str, Scenario], years: float, seed: int) -> Iterator[Result]:
    # In less than a year, a single alert does not show that the budget is overspent.
    bound = Bound(most=max(1, 1 / years))
    for offset, (name, scenario) in enumerate(scenarios.items()):
        question = Question(
            f"False alerts a year: {name}", lambda alerts: len(alerts) / years, bound
        )
        yield from compare(scenario, int(years * HOURS_A_YEAR), seed + offset, question)


def _falls(scenario: Scenario, group: list[int], usual: float, fallen: float, trials: int) -> Falls:
    """Make each trial two windows of harm to one group, then three without."""
    hours = trials * 5 * WINDOW
    hour = np.arange(-WARM_UP_HOURS, hours)
    harmed = (hour >= 0) & (hour % (5 * WINDOW) < 2 * WINDOW)
    by_hour = np.where(harmed[:, None], kinds.levels(group, fallen, usual), usual)
    return Falls(replace(scenario, rates=by_hour), np.arange(0, hours, 5 * WINDOW), hours)


def _median_hours(group: list[int], onsets: Ints, alerts: list[Episode]) -> float:
    """The median wait from an onset to the group's next alert."""
    starts = np.sort([alert.start for alert in alerts if alert.group in group] + [np.inf])
    return float(np.median(starts[np.searchsorted(starts, onsets, side="right")] - onsets))


def _hours_to_alert(name: str, falls: Falls, seed: int, most: float = WINDOW) -> Result:
    """The median wait for an alert when the 25% group falls."""
    measure = partial(_median_hours, QUARTER, falls.onsets)
    question = Question(f"Median hours to alert: {name}", measure, Bound(most=most))
    (result,) = compare(falls.scenario, falls.hours, seed, question)
    return result


def _detection(
    group: list[int], ratio: float, most_hours: int, trials: int, seed: int
) -> Iterator[Result]:
    """How soon a group's fall raises an alert, and how soon the alert recovers after the fix."""
    falls = _falls(Scenario(RATIO, _ON_LIMIT), group, BASE_RATE, ratio * BASE_RATE, trials)

    def recovered(alerts: list[Episode]) -> float:
        group_alerts = [alert for alert in alerts if alert.group in group]
        waits = [
            alert.end - fix
            for fix in falls.onsets + 2 * WINDOW
            for alert in group_alerts
            if alert.start <= fix < alert.end
        ]
        return 100 * float(np.mean(np.array(waits) <= WINDOW))

    name = f"the {SHARES[group[0]]:.0%} group"
    wait = Question(
        f"Median hours to alert: {name} falls to {ratio}",
        partial(_median_hours, group, falls.onsets),
        Bound(most=most_hours),
    )
    recovery = Question(
        f"% that recover within a window of the fix: {name}", recovered, Bound(least=95)
    )
    return compare(falls.scenario, falls.hours, seed, wait, recovery)


def _steady_breach(years: int, seed: int) -> Iterator[Result]:
    """Whether an alert stays open while its group stays past the limit."""
    hours = years * HOURS_A_YEAR

    def firing(alerts: list[Episode]) -> float:
        return 100 * sum(a.end - a.start for a in alerts if a.group in EIGHT_PERCENT) / hours

    def recoveries(alerts: list[Episode]) -> float:
        return sum(a.end < hours for a in alerts if a.group in EIGHT_PERCENT) / years

    return compare(
        Scenario(RATIO, rates(EIGHT_PERCENT, 0.7)),
        hours,
        seed,
        Question("% of the time firing: the 8% group stays at 0.7", firing, Bound(least=90)),
        Question("Wrong recoveries a year in that case", recoveries, Bound(most=0.2)),
    )


def of_decisions(short: bool, seed: int) -> Iterator[Result]:
    years, steady_years, trials = (4, 50, 200) if short else (50, 100, 1000)
    yield from false_alerts(NO_HARM, years, seed)
    yield from _detection(QUARTER, 0.6, 45, trials, seed + 50)
    yield from _detection(EIGHT_PERCENT, 0.4, 28, trials, seed + 51)
    yield from _steady_breach(steady_years, seed + 52)


def of_low_volume(short: bool, seed: int) -> Iterator[Result]:
    # Hourly checks give chance the most tries. Falls are checked daily, to save time.
    years, bucket, trials = (10, "1d", 40) if short else (50, "1h", 500)
    yield from false_alerts(low_volume.no_harm(bucket), years, seed + 700)
    nine_in_ten = Bound(least=80 if short else 90)  # So few trials measure a share only roughly.
    cases = [(0.6, 0, nine_in_ten)]
    if not short:
        cases += [(0.5, 0, nine_in_ten), (0.65, 0, None), (0.6, 1, None)]
    for offset, (ratio, fair_years, bound) in enumerate(cases):
        days = low_volume.days_to_alert(ratio, fair_years, trials, seed + 710 + offset)
        name = f"the 5% group falls to {ratio}{' after a fair year' if fair_years else ''}"
        caught = 100 * float(np.isfinite(days).mean())
        yield Result(f"% caught within a year: {name}", [caught], bound)
        yield Result(f"Median days to alert: {name}", [float(np.median(days))])
    again = [*low_volume.alerts_after_the_fix(trials // 2, seed + 720)]
    yield Result("Groups that are put right, and recover", [len(again)], Bound(least=trials // 4))
    yield Result("Their further alerts in that year", [sum(again)], Bound(most=0))


def of_other_kinds(short: bool, seed: int) -> Iterator[Result]:
    years, trials = (1, 3) if short else (10, 50)
    yield from false_alerts(kinds.NO_HARM, years, seed + 70)
    for offset, (name, (scenario, usual, fallen)) in enumerate(kinds.FALLS.items()):
        falls = _falls(scenario, QUARTER, usual, fallen, trials)
        yield _hours_to_alert(name, falls, seed + 90 + offset)


def _waits_with_probabilities(short: bool, trials: int, seed: int) -> Iterator[Result]:
    """The wait for an alert with known groups, and with groups by probability."""
    name, fall = "the 25% group falls to half", (QUARTER, BASE_RATE, BASE_RATE / 2, trials)
    recorded = _hours_to_alert(f"{name}, known groups", _falls(estimates.KNOWN, *fall), seed)
    yield recorded
    # Each decision says less about its group, which costs about half as long again. The median of
    # the short form's few falls is only good to within a factor of two.
    most = (3 if short else 1.5) * recorded.figures[-1]
    falls = _falls(estimates.INFORMATIVE, *fall)
    yield _hours_to_alert(f"{name}, probabilities", falls, seed, most)


def _errors_of_estimated_labels(trials: int, seed: int) -> Iterator[Result]:
    """The errors after a change of people, which an estimate must follow, and of meaning."""
    for name, tilt, meaning in (("other people apply", 2, 1), ("a score means less", 0, 2)):
        estimated, last_known = estimates.errors(tilt, meaning, trials, seed)
        yield Result(f"Points of error in the last known FPR: {name}", [100 * last_known])
        bound = Bound(most=100 * last_known / 3) if meaning == 1 else None
        yield Result(f"Points of error in the estimated FPR: {name}", [100 * estimated], bound)


def of_estimates(short: bool, seed: int) -> Iterator[Result]:
    years, trials, weeks = (0.25, 6, 100) if short else (5, 100, 1000)
    yield from false_alerts(estimates.NO_HARM, years, seed + 100)
    for result in false_alerts(estimates.MISUSED, years, seed + 105):
        yield result._replace(bound=None)
    yield from _waits_with_probabilities(short, trials, seed + 110)
    # The short form's few weeks measure a share only to within four points.
    enough_cover = Bound(least=89 if short else 93)
    for offset, (name, (scenario, truth)) in enumerate(estimates.COVERED.items()):
        covered = estimates.coverage(scenario, truth, weeks, seed + 120 + offset)
        yield Result(f"% of intervals that cover: {name}", [covered], enough_cover)
    for name, ratio in estimates.biases(seed + 130):
        yield Result(name, [ratio])
    yield from _errors_of_estimated_labels(trials, seed + 140)
    wait = estimates.days_to_notice(2, trials // 2, seed + 150)
    yield Result("Median days from the first such label to `unknown`", [wait], Bound(most=7))
    doubted = estimates.share_doubted(weeks // 5, seed + 160)
    yield Result("% of days on which a sound estimate is `unknown`", [doubted], Bound(most=1))


def _cause_bounds(short: bool) -> tuple[Bound, Bound]:
    """The bounds on the percentages of right causes, and of invented ones."""
    slack = 35 if short else 0  # So few trials measure a share only roughly.
    return Bound(least=90 - slack), Bound(most=5 + slack)


def _first_causes(
    title: str, explained: Sequence[Explanation], cause: tuple[str, str, str] | None, short: bool
) -> Result:
    """How often the planted cause came first, or where there is none how often one was named."""
    mostly_right, seldom_invented = _cause_bounds(short)
    right = 100 * [*map(explanations.first_cause, explained)].count(cause) / len(explained)
    if cause:
        return Result(f"% right first: {title}", [right], mostly_right)
    return Result(f"% invented: {title}", [100 - right], seldom_invented)


def of_explanations(short: bool, seed: int) -> Iterator[Result]:
    count, hours_off = 5 if short else 100, []
    cases = product(explanations.KINDS.items(), explanations.PLANTED.items())
    for offset, ((kind, scenario), (name, (plant, cause))) in enumerate(cases):
        trials = list(explanations.trials(scenario, plant, count, seed + 200 + offset))
        hours_off += [abs((t.at_once.began or 0) - explanations.CHANGE) / HOUR for t in trials]
        for when, explained in (
            ("at the alert", [trial.at_once for trial in trials]),
            ("a day later", [trial.later for trial in trials]),
        ):
            yield _first_causes(f"{kind}, {name}, {when}", explained, cause, short)
    yield Result("Median hours between `began` and the change", [float(np.median(hours_off))])


def of_sampled_causes(short: bool, seed: int) -> Iterator[Result]:
    scenario = explanations.KINDS["a rate"]
    for offset, (name, (plant, cause)) in enumerate(explanations.PLANTED.items()):
        count = 3 if short else 100
        trials = explanations.from_samples(scenario, plant, count, seed + 250 + offset)
        for sample, explained in zip(explanations.SAMPLES, zip(*trials, strict=True), strict=True):
            yield _first_causes(f"{name}, from {sample}", explained, cause, short)


def of_controls(short: bool, seed: int) -> Iterator[Result]:
    years, weeks, trials = (0.1, 30, 3) if short else (5, 300, 100)
    enough_cover = Bound(least=80 if short else 93)  # So few weeks measure a share only roughly.
    for offset, (name, strata) in enumerate(controls.ESTIMATED.items()):
        scenario, case_seed = strata.scenario(), seed + 300 + 10 * offset
        yield from false_alerts({name: scenario}, years, case_seed)
        falls = _falls(scenario, QUARTER, 0, 3, trials // 2)
        yield _hours_to_alert(f"the gap is three times the limit, {name}", falls, case_seed + 1)
        covered = estimates.coverage(scenario, strata.true_gap(), weeks, case_seed + 2)
        yield Result(f"% of intervals that cover: {name}", [covered], enough_cover)
    mostly_right, seldom_invented = _cause_bounds(short)
    in_region = [*controls.explanations(True, trials, seed + 330)]
    everywhere = [*controls.explanations(False, trials, seed + 331)]
    firsts = [explanations.first_cause(trial.explanation) for trial in in_region]
    right = 100 * firsts.count(("region", "0", "rate")) / len(firsts)
    yield Result("% right first: a controlled gap opens in a region", [right], mostly_right)
    invented = 100 * float(np.mean([bool(trial.explanation.causes) for trial in everywhere]))
    yield Result("% invented: a controlled gap opens everywhere", [invented], seldom_invented)
    hours_off = float(np.median([trial.hours_off for trial in in_region + everywhere]))
    yield Result("Median hours between `began` and that change", [hours_off], Bound(most=24))


def of_guards(short: bool, seed: int) -> Iterator[Result]:
    years, trials = (4, 40) if short else (50, 200)
    hours = guards.hours_guarded_a_year(years, seed + 60)
    yield Result("Hours a year tripped by ordinary churn", [hours], Bound(most=1))
    for damage, waits in guards.hours_to_notice(trials, seed + 61):
        yield Result(f"Median hours to trip: {damage}", [float(np.median(waits))])
        yield Result(f"Most hours to trip: {damage}", [waits.max()], Bound(most=WINDOW - 1))


def of_calendars(short: bool, seed: int) -> Iterator[Result]:
    years, trials = (2, 5) if short else (50, 100)
    for name, hours, while_learning in calendars.hours_tripped(years, seed + 600):
        yield Result(f"Hours a year tripped: {name}", [hours], Bound(most=1))
        if while_learning:
            yield Result(f"Hours tripped while it was being learnt: {name}", [while_learning])
    for calendar, damage, waits in calendars.hours_to_notice(trials, seed + 610):
        # A steady feed's stop is due within a day and two buckets, and anything else in a window.
        is_steady_stop = (calendar, damage) == ("round the clock", "the feed stops")
        in_time = Bound(most=26 if is_steady_stop else WINDOW)
        yield Result(f"Median hours to trip, {calendar}: {damage}", [float(np.median(waits))])
        yield Result(f"Most hours to trip, {calendar}: {damage}", [waits.max()], in_time)


PARTS = {
    "decisions": of_decisions,
    "low-volume": of_low_volume,
    "kinds": of_other_kinds,
    "estimates": of_estimates,
    "explanations": of_explanations,
    "sampled-causes": of_sampled_causes,
    "controls": of_controls,
    "guards": of_guards,
    "calendars": of_calendars,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="by default, all")
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    options, faults = parser.parse_args(), []
    for part in options.part or PARTS:
        for result in printed(PARTS[part](options.short, 100 * options.seed)):
            if not result.is_within_bound:
                faults.append(f"{result.name} is {result.figures[-1]:g}, not {result.bound}")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
