"""Figures over time, and their chart."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise, product
from typing import Any

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.groups import is_known
from fairgauge.base.times import DAY, duration_in_words, to_datetime
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.measure.protocol import Metric
from fairgauge.policy.alerts.backtest import assess_in_runs
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.judgement import UNKNOWN
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.verdict import Compared, allowed_range
from fairgauge.policy.evaluate.wording import capitalized
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.blocks import Block, short_name, who
from fairgauge.report.canvas import BAND, GREY, LINES, Chart, drawing, label, legend
from fairgauge.report.charts import AXIS_WORDS

_MOST_TIMES = 96
_OUTCOME: dict[str, Any] = {"linewidth": 5, "alpha": 0.3, "solid_capstyle": "round"}
_LEAST_FOR_A_POINT = 10
_LENGTHS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, DAY, 7 * DAY, 30 * DAY, 91 * DAY)


@dataclass(frozen=True)
class Trend:
    title: str
    axis: str
    times: Floats
    lines: dict[str, Floats]
    bounds: Floats | None = None
    """The least and greatest figure allowed at each time; NaN for no bound."""
    switches: Sequence[tuple[float, str]] = field(default_factory=list)
    outcomes: dict[str, Floats] = field(default_factory=dict)
    """Where the lines are estimates: what the labels have shown, by the same names."""


def chart_times(start: float, end: float, bucket: int) -> Floats:
    """Evenly spaced bucket edges that end with the period's last."""
    step = max(1, int(np.ceil((end - start) / bucket / _MOST_TIMES))) * bucket
    return np.arange(np.ceil(end / bucket) * bucket, start, -step, dtype=float)[::-1]


def rule_trend(
    block: Block,
    versions: Sequence[tuple[float, Policy | None]],
    policy: Policy,
    model: Model,
    counts: Counts,
    times: Floats,
) -> Trend:
    """The block's most urgent groups as its rule saw them at each time, with that limit.

    `versions` holds the time from which each version of the policy applied, oldest first.
    """
    name, rule = block.first.model, find_rule(policy, block.first.rule)
    assert rule is not None
    rule = rule.for_classes(block.first.classes)
    metric = rule.metric_named(block.first.metric, model)
    # A reference's own line would be flat.
    subjects = [
        v for v in worst_first(block.findings) if v.reference != v.group or v.compared == "value"
    ]
    shown = [v for v in subjects if v.group or not v.by][: len(LINES)]
    compared = (shown or block.findings)[0].compared
    lines = np.full((2, len(shown), len(times)), np.nan)
    bounds, windows = np.full((len(times), 2), np.nan), set()
    for (since, version), (until, _) in pairwise([(-np.inf, None), *versions, (np.inf, None)]):
        during, then = (since <= times) & (times < until), find_rule(version, rule.name)
        if not during.any():
            continue
        # Where no such rule was in force, the line is drawn as the block's sees it, with no limit.
        then = then and then.for_classes(metric.classes)
        if then and then.models([name]) and _judges(then, model, metric):
            bounds[during] = np.array(allowed_range(then, compared, metric), float)
        else:
            then = rule
        windows.add(then.window)
        plain = then.model_copy(update={"estimate_labels": None})
        for row, own in enumerate([then, plain][: 1 + bool(rule.estimate_labels)]):
            lines[row][:, during] = _figures(
                shown, compared, policy, own, model, counts, times[during]
            )
    switches = [
        (since, f"version {version.version}" if version else "withdrawn")
        for since, version in versions
        if times[0] < since <= times[-1]
    ]
    total = len(block.findings) + block.left_out
    more = f" ({len(shown)} most urgent of {total:,})" * (len(subjects) > len(LINES))
    window = duration_in_words(min(windows, default=rule.window))
    window = "rule's window of the day, up" if len(windows) > 1 else window
    heading = f"{capitalized(metric.title)} over the {window} to each time"
    names = [*map(short_name, shown)]
    if len(set(names)) < len(names):
        names = [*map(who, shown)]
    drawn, counted = (dict(zip(names, own, strict=True)) for own in lines)
    outcomes = counted if rule.estimate_labels else {}
    return Trend(heading + more, AXIS_WORDS[compared], times, drawn, bounds, switches, outcomes)


def _judges(rule: Rule, model: Model, metric: Metric) -> bool:
    wanted = metric.name, metric.title
    return any((each.name, each.title) == wanted for each in rule.metrics_for(model))


def _figures(
    shown: Sequence[Finding],
    compared: Compared,
    policy: Policy,
    rule: Rule,
    model: Model,
    counts: Counts,
    times: Floats,
) -> Floats:
    """By verdict and time: the figure of the verdict's group under a rule."""
    found, first = np.full((len(shown), len(times)), np.nan), 0
    if not shown or any(v.segment and {*v.segment} != {*rule.each} for v in shown):
        return found
    if compared != "value" and (compared == "change") != rule.is_drift:
        return found
    name = shown[0].model
    index = rule.metrics_for(model).index(rule.metric_named(shown[0].metric, model))
    # Segments are judged apart, so those that are not drawn need not be judged at all.
    drawn = {each: tuple({v.segment[each] for v in shown if v.segment}) for each in rule.each}
    only = rule.model_copy(
        update={"model": (name,), "evidence": "observed", "where": rule.where | drawn}
    )
    for some, assessments in assess_in_runs(policy, only, {name: model}, {name: counts}, times):
        for assessment, (line, verdict) in product(assessments, enumerate(shown)):
            table, judged = assessment.table, assessment.judgements[index]
            segment = table.segment_index.get(tuple(verdict.segment.values()))
            group = table.group_index.get(tuple(verdict.group.values()))
            if table.by == verdict.by and segment is not None and group is not None:
                known = np.where(judged.status == UNKNOWN, np.nan, judged.figure(compared))
                found[line, first : first + len(some)] = table.by_time(known)[:, segment, group]
        first += len(some)
    return found


def find_rule(policy: Policy | None, name: str) -> Rule | None:
    return next((rule for rule in policy.rules if rule.name == name), None) if policy else None


def metric_trend(counts: Counts, by: GroupKey, metric: Metric, bucket: int) -> Trend:
    """A rate or a mean of the largest groups, in each of at most 60 equal periods."""
    buckets = counts.buckets
    first, last = (int(buckets.min()), int(buckets.max())) if len(buckets) else (0, 0)
    fitting = (n for n in _LENGTHS if n % bucket == 0 and (last - first) // n < 60)
    length = next(fitting, ((last - first) // bucket // 60 + 1) * bucket)
    starts = np.arange(first, last + 1, length)
    groups, sums = counts.by_period(by, starts, starts + length)
    own = counts.by_period(by, starts, starts + length, metric.reads)[1]
    estimate = metric.estimate(own, own.sum(axis=1, keepdims=True))
    rates = np.where(estimate.size >= _LEAST_FOR_A_POINT, estimate.value, np.nan)
    by_size = np.argsort(-sums.total().sum(axis=0), kind="stable")
    largest = [n for n in by_size if is_known(groups[n])]
    lines = {", ".join(groups[n]) or "everyone": rates[:, n] for n in largest[: len(LINES)]}
    more = f" ({len(lines)} largest of {len(largest):,})" * (len(largest) > len(LINES))
    scope = f" by {' and '.join(by)}" * bool(by)
    heading = (
        f"{capitalized(metric.title)}{scope}, per {duration_in_words(length).removeprefix('1 ')}"
    )
    return Trend(heading + more, label(metric.title), starts.astype(float), lines)


def trend_chart(trend: Trend) -> Chart:
    times = [to_datetime(time) for time in trend.times]
    with drawing(trend.title, 3.0 + 0.12 * len(trend.lines)) as (chart, axes):
        handles = []
        for (name, values), style in zip(trend.lines.items(), LINES, strict=False):
            drawn = np.isfinite(values)
            alone = drawn & ~np.r_[False, drawn[:-1]] & ~np.r_[drawn[1:], False]
            marked = alone | (np.arange(len(times))[::-1] % max(1, len(times) // 12) == 0)
            handles += axes.plot(
                times, values, label=label(name), markevery=[*marked], ms=4, lw=1.4, **style
            )
            if name in trend.outcomes:
                axes.plot(times, trend.outcomes[name], color=style["color"], **_OUTCOME)
        if trend.outcomes:
            handles += axes.plot([], [], color=GREY, label="outcome, once labelled", **_OUTCOME)
        if trend.bounds is not None and np.isfinite(trend.bounds).any():
            for bound in trend.bounds.T:
                axes.step(times, bound, where="post", color=GREY, linestyle="--", linewidth=1)
            bottom, top = axes.get_ylim()
            low, high = np.where(np.isnan(trend.bounds), [bottom, top], trend.bounds).T
            limited = np.isfinite(trend.bounds).any(axis=1)
            band: dict[str, Any] = {
                "step": "post",
                "color": BAND,
                "zorder": 0,
                "label": "within the limit",
            }
            handles.append(axes.fill_between(times, low, high, limited, **band))
            axes.set_ylim(bottom, top)
        for time, text in trend.switches:
            axes.axvline(to_datetime(time), color=GREY, linewidth=1)
            position = {"xycoords": ("data", "axes fraction"), "ha": "right", "va": "top"}
            axes.annotate(label(text, 24), (to_datetime(time), 1), rotation=90, size=8, **position)
        if not any(np.isfinite(values).any() for values in trend.lines.values()):
            centre = {"transform": axes.transAxes, "ha": "center", "color": GREY}
            axes.text(0.5, 0.5, "Too few decisions or labels to draw", **centre)
        axes.set(ylabel=trend.axis, xlabel="UTC")
        if times:
            margin = (times[-1] - times[0]) / 100 or timedelta(hours=1)
            axes.set_xlim(times[0] - margin, times[-1] + margin)
        if handles:
            legend(axes, handles)
    return chart
