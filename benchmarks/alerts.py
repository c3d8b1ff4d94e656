"""How often alerts are false and how soon they are right, beside two simpler methods.

Run `python benchmarks/alerts.py`; add `--short` for the form that CI runs. It exits with 1 if
fairgauge misses a target.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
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
from fairgauge.base.arrays import Floats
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
RATIO = {"min_ratio": 0.8}
QUARTER, EIGHT_PERCENT, THREE = [1], [3], [1, 2, 3]
CELLS = np.einsum("i,j,k->ijk", [0.55, 0.45], SHARES, [0.35, 0.3, 0.2, 0.15]).ravel()
FIXED = {"from": "2000-01-01", "to": "2000-02-01"}


def rates(groups: list[int], ratio: float, base: float = BASE_RATE, count: int = 6) -> Floats:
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


class Result(NamedTuple):
    name: str
    figures: list[float]
    target: str
    met: bool


Measure = Callable[[list[Episode]], float]


def compare(
    scenario: Scenario, hours: int, seed: int, *rows: tuple[str, Measure, str, float]
) -> Iterator[Result]:
    counts = scenario.traffic(hours, seed)
    alerts = [method(scenario, counts, hours) for method in METHODS.values()]
    for name, measure, sense, target in rows:
        figures = [measure(episodes) for episodes in alerts]
        met = figures[-1] <= target if sense == "at most" else figures[-1] >= target
        yield Result(name, figures, f"{sense} {target:g}", met)


def false_alerts(scenarios: dict[str, Scenario], years: float, seed: int) -> Iterator[Result]:
    for offset, (name, scenario) in enumerate(scenarios.items()):
        # In less than a year, a single alert does not show that the target is missed.
        most = max(1, 1 / years)
        row = f"False alerts a year: {name}", lambda alerts: len(alerts) / years, "at most", most
        yield from compare(scenario, int(years * HOURS_A_YEAR), seed + offset, row)


def _cycles(
    scenario: Scenario, group: list[int], usual: float, fallen: float, trials: int
) -> tuple[Scenario, np.ndarray, int]:
    """Each trial is two windows of harm to one group, then three without."""
    hours = trials * 5 * WINDOW
    hour = np.arange(-WARM_UP_HOURS, hours)
    harmed = (hour >= 0) & (hour % (5 * WINDOW) < 2 * WINDOW)
    by_hour = np.where(harmed[:, None], kinds.levels(group, fallen, usual), usual)
    return replace(scenario, rates=by_hour), np.arange(0, hours, 5 * WINDOW), hours


def _median_hours(group: list[int], onsets: np.ndarray, alerts: list[Episode]) -> float:
    starts = np.sort([alert.start for alert in alerts if alert.group in group] + [np.inf])
    return float(np.median(starts[np.searchsorted(starts, onsets, side="right")] - onsets))


def other_falls(trials: int, seed: int) -> Iterator[Result]:
    for offset, (name, (scenario, usual, fallen)) in enumerate(kinds.FALLS.items()):
        scenario, onsets, hours = _cycles(scenario, QUARTER, usual, fallen, trials)
        measure = partial(_median_hours, QUARTER, onsets)
        row = f"Median hours to alert: {name}", measure, "at most", WINDOW
        yield from compare(scenario, hours, seed + offset, row)


def detection(
    group: list[int], ratio: float, target: int, trials: int, seed: int
) -> Iterator[Result]:
    plain = Scenario(RATIO, _ON_LIMIT)
    scenario, onsets, hours = _cycles(plain, group, BASE_RATE, ratio * BASE_RATE, trials)
    median_hours = partial(_median_hours, group, onsets)

    def recovered(alerts: list[Episode]) -> float:
        own = [alert for alert in alerts if alert.group in group]
        waits = [a.end - fix for fix in onsets + 2 * WINDOW for a in own if a.start <= fix < a.end]
        return 100 * float(np.mean(np.array(waits) <= WINDOW))

    fall = f"the {SHARES[group[0]]:.0%} group falls to {ratio}"
    yield from compare(
        scenario,
        hours,
        seed,
        (f"Median hours to alert: {fall}", median_hours, "at most", target),
        ("% of those alerts that recover within a window of the fix", recovered, "at least", 95),
    )


def steady_breach(years: int, seed: int) -> Iterator[Result]:
    hours = years * HOURS_A_YEAR

    def firing(alerts: list[Episode]) -> float:
        return 100 * sum(a.end - a.start for a in alerts if a.group in EIGHT_PERCENT) / hours

    def recoveries(alerts: list[Episode]) -> float:
        return sum(a.end < hours for a in alerts if a.group in EIGHT_PERCENT) / years

    yield from compare(
        Scenario(RATIO, rates(EIGHT_PERCENT, 0.7)),
        hours,
        seed,
        ("% of the time firing: the 8% group stays at 0.7", firing, "at least", 90),
        ("Wrong recoveries a year in that case", recoveries, "at most", 0.2),
    )


def guard_results(years: int, trials: int, seed: int) -> Iterator[Result]:
    hours = guards.hours_guarded_a_year(years, seed)
    yield Result("Hours a year tripped by ordinary churn", [hours], "at most 1", hours <= 1)
    for damage, waits in guards.hours_to_notice(trials, seed + 1):
        median, met = float(np.median(waits)), bool(waits.max() < WINDOW)
        yield Result(f"Median hours to trip: {damage}", [median], "always within a window", met)


def of_decisions(short: bool, seed: int) -> Iterator[Result]:
    years, steady_years, trials = (4, 50, 200) if short else (50, 100, 1000)
    yield from false_alerts(NO_HARM, years, seed)
    yield from detection(QUARTER, 0.6, 45, trials, seed + 50)
    yield from detection(EIGHT_PERCENT, 0.4, 28, trials, seed + 51)
    yield from steady_breach(steady_years, seed + 52)


def of_other_kinds(short: bool, seed: int) -> Iterator[Result]:
    years, trials = (1, 3) if short else (10, 50)
    yield from false_alerts(kinds.NO_HARM, years, seed + 70)
    yield from other_falls(trials, seed + 90)


def _figure(name: str, figure: float, sense: str = "", target: float = 0) -> Result:
    met = {"at most": figure <= target, "at least": figure >= target, "": True}[sense]
    return Result(name, [figure], f"{sense} {target:g}" if sense else "", met)


def of_estimates(short: bool, seed: int) -> Iterator[Result]:
    years, trials, weeks = (0.25, 6, 100) if short else (5, 100, 1000)
    yield from false_alerts(estimates.NO_HARM, years, seed + 100)
    for result in false_alerts(estimates.MISUSED, years, seed + 105):
        yield result._replace(target="", met=True)
    medians = []
    for name, plain in (
        ("known groups", estimates.KNOWN),
        ("probabilities", estimates.INFORMATIVE),
    ):
        scenario, onsets, hours = _cycles(plain, QUARTER, BASE_RATE, BASE_RATE / 2, trials)
        # The median of so few falls is only good to within a factor of two.
        most = (3 if short else 1.5) * medians[0] if medians else WINDOW
        title = f"Median hours to alert: the 25% group falls to half, {name}"
        row = title, partial(_median_hours, QUARTER, onsets), "at most", most
        (result,) = compare(scenario, hours, seed + 110, row)
        medians.append(result.figures[-1])
        yield result
    for offset, (name, (scenario, truth)) in enumerate(estimates.COVERED.items()):
        covered = estimates.coverage(scenario, truth, weeks, seed + 120 + offset)
        # So few weeks measure a share only to within four points.
        yield _figure(f"% of intervals that cover: {name}", covered, "at least", 93 - 4 * short)
    yield from (_figure(*pair) for pair in estimates.biases(seed + 130))
    for name, change, goal in (
        ("other people apply", (2, 1), 3),
        ("a score means less", (0, 2), 0),
    ):
        own, last = estimates.errors(*change, trials, seed + 140)
        yield _figure(f"Points of error in the last known FPR: {name}", 100 * last)
        title = f"Points of error in the estimated FPR: {name}"
        yield _figure(title, 100 * own, *(("at most", round(100 * last / goal, 2)) if goal else ()))
    wait = estimates.days_to_notice(2, trials // 2, seed + 150)
    yield _figure("Median days from the first such label to `unknown`", wait, "at most", 7)
    doubted = estimates.share_doubted(weeks // 5, seed + 160)
    yield _figure("% of days on which a sound estimate is `unknown`", doubted, "at most", 1)


def of_explanations(short: bool, seed: int) -> Iterator[Result]:
    count, errors = 5 if short else 100, []
    for offset, ((kind, scenario), (name, (plant, cause))) in enumerate(
        product(explanations.KINDS.items(), explanations.PLANTED.items())
    ):
        trials = [*explanations.trials(scenario, plant, count, seed + 200 + offset)]
        errors += [abs((t.at_once.began or 0) - explanations.CHANGE) / HOUR for t in trials]
        for when, found in zip(
            ("at the alert", "a day later"), zip(*trials, strict=True), strict=True
        ):
            right = (
                100 * sum(explanations.first_cause(each) == cause for each in found) / len(found)
            )
            # So few trials measure a share only roughly.
            title, slack = f"{kind}, {name}, {when}", 35 * short
            if cause:
                yield _figure(f"% right first: {title}", right, "at least", 90 - slack)
            else:
                yield _figure(f"% invented: {title}", 100 - right, "at most", 5 + slack)
    yield _figure("Median hours between `began` and the change", float(np.median(errors)))


def of_controls(short: bool, seed: int) -> Iterator[Result]:
    years, weeks, trials = (0.1, 30, 3) if short else (5, 300, 100)
    for offset, (name, strata) in enumerate(controls.ESTIMATED.items()):
        scenario, case_seed = strata.scenario(), seed + 300 + 10 * offset
        yield from false_alerts({name: scenario}, years, case_seed)
        shifted, onsets, hours = _cycles(scenario, QUARTER, 0, 3, trials // 2)
        title = f"Median hours to alert: the gap is three times the limit, {name}"
        row = title, partial(_median_hours, QUARTER, onsets), "at most", WINDOW
        yield from compare(shifted, hours, case_seed + 1, row)
        covered = estimates.coverage(scenario, strata.true_gap(), weeks, case_seed + 2)
        least = 80 if short else 93  # So few weeks measure a share only roughly.
        yield _figure(f"% of intervals that cover: {name}", covered, "at least", least)
    slack = 35 if short else 0
    in_region = [*controls.explanations(True, trials, seed + 330)]
    everywhere = [*controls.explanations(False, trials, seed + 331)]
    firsts = [explanations.first_cause(trial.explanation) for trial in in_region]
    right = 100 * firsts.count(("region", "0", "rate")) / len(firsts)
    yield _figure(
        "% right first: a controlled gap opens in a region", right, "at least", 90 - slack
    )
    invented = 100 * float(np.mean([bool(trial.explanation.causes) for trial in everywhere]))
    yield _figure("% invented: a controlled gap opens everywhere", invented, "at most", 5 + slack)
    hours_off = float(np.median([trial.hours_off for trial in in_region + everywhere]))
    yield _figure("Median hours between `began` and that change", hours_off, "at most", 24)


def of_guards(short: bool, seed: int) -> Iterator[Result]:
    years, trials = (4, 40) if short else (50, 200)
    return guard_results(years, trials, seed + 60)


def of_calendars(short: bool, seed: int) -> Iterator[Result]:
    years, trials = (2, 5) if short else (50, 100)
    for name, hours, at_first in calendars.hours_tripped(years, seed + 600):
        yield _figure(f"Hours a year tripped: {name}", hours, "at most", 1)
        if at_first:
            yield _figure(f"Hours tripped while it was being learnt: {name}", at_first)
    for calendar, damage, waits in calendars.hours_to_notice(trials, seed + 610):
        # A steady feed's stop is due within a day and two buckets, and anything else in a window.
        is_steady_stop = (calendar, damage) == ("round the clock", "the feed stops")
        most = 26 if is_steady_stop else WINDOW
        yield _figure(f"Median hours to trip, {calendar}: {damage}", float(np.median(waits)))
        yield _figure(f"Most hours to trip, {calendar}: {damage}", waits.max(), "at most", most)


PARTS = {
    "decisions": of_decisions,
    "kinds": of_other_kinds,
    "estimates": of_estimates,
    "explanations": of_explanations,
    "controls": of_controls,
    "guards": of_guards,
    "calendars": of_calendars,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="by default, all")
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    options, missed = parser.parse_args(), 0
    for part in options.part or PARTS:
        columns = 0
        for name, figures, target, met in PARTS[part](options.short, 100 * options.seed):
            if columns != (columns := len(figures)):
                headings = " | ".join([*METHODS][-columns:])
                print(f"\n| | {headings} | target |\n{'|---' * (columns + 2)}|")
            shown = " | ".join(f"{n:.2f}" if n < 10 else f"{n:.1f}" for n in figures)
            print(f"| {name} | {shown} | {target}{'' if met else ': MISSED'} |", flush=True)
            missed += not met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
