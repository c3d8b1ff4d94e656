"""The charts of a model's page. They are drawn in the background, since that can take long."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from fairgauge.base.arrays import Floats
from fairgauge.base.times import round_outward
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import DECIDED
from fairgauge.measure.metrics import METRICS
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import families_summarized
from fairgauge.policy.spec.rules import FixedPeriod, Rule
from fairgauge.report.canvas import Chart
from fairgauge.report.charts import MOST_ROWS
from fairgauge.report.pages import gap_charts, score_charts
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import metric_trend, rule_trend
from fairgauge.service.listing import Listing, ListingKey
from fairgauge.service.standing import Standing
from fairgauge.workspace.needed_counts import Needs
from fairgauge.workspace.trend_counts import add_trend, trend_times
from fairgauge.workspace.view import WorkspaceView

log = logging.getLogger(__name__)
_WINDOWS_SHOWN = 4
# Resting this many times as long as drawing took leaves most of a core to the intake.
_REST = 4
# Charts that have been due for longer than this are not shown, even while new ones are drawn.
_LONGEST_OVERDUE = 120


@dataclass(frozen=True)
class Drawing:
    """All the charts of one model's page, as of one time."""

    at: float
    due: float = 0
    """When to draw again."""
    rules: dict[ListingKey, list[Chart]] = field(default_factory=dict)
    """Each listing's charts, by its key."""
    coverage: Chart | None = None
    failed: bool = False


def _start(rule: Rule, now: float) -> float:
    """The start of a rule's chart. An estimate's goes back to outcomes to set it against."""
    learning, end = rule.estimate_labels, now
    if learning:
        end = min(learning.end, now) if isinstance(learning, FixedPeriod) else now - learning.delay
    return end - _WINDOWS_SHOWN * rule.window


class ModelCharts:
    """Draws one model at a time, and only for someone who is watching.

    Every visitor gets the same charts, so they are drawn from a view of that model alone.
    """

    def __init__(
        self,
        view_of: Callable[[Collection[str]], WorkspaceView],
        every: float,
        has_hindsight: bool = False,
    ) -> None:
        self._view_of, self._every, self._has_hindsight = view_of, every, has_hindsight
        self._drawings: dict[str, Drawing] = {}
        self._busy = threading.Lock()

    def get(self, standing: Standing, now: float, wait: float) -> Drawing | None:
        """The latest charts. If new ones are due, this starts on them and waits that long."""
        last = self._drawings.get(standing.name)
        if not (last and last.at <= now < last.due) and self._busy.acquire(blocking=False):
            thread = threading.Thread(target=self._redraw, args=(standing, now), daemon=True)
            thread.start()
            thread.join(wait)
        last = self._drawings.get(standing.name)
        return last if last and last.at - self._every <= now < last.due + _LONGEST_OVERDUE else None

    def _redraw(self, standing: Standing, now: float) -> None:
        started = time.monotonic()
        try:
            drawing = self._draw(standing, now)
        except Exception:
            log.exception("the charts could not be drawn", extra={"model": standing.name})
            drawing = Drawing(now, failed=True)
        due = now + max(self._every, (1 + _REST) * (time.monotonic() - started))
        self._drawings[standing.name] = replace(drawing, due=due)
        self._busy.release()

    def _draw(self, standing: Standing, now: float) -> Drawing:
        view, name = self._view_of([standing.name]), standing.name
        model, extent = view.models[name], view.extent(name)
        if extent is None:
            return Drawing(now)
        rules = [listing.rule for listing in standing.listings]
        starts = [min(max(_start(rule, now), extent[0]), now - 2 * model.bucket) for rule in rules]
        times = [
            trend_times(rule, model.bucket, start, now)
            for rule, start in zip(rules, starts, strict=True)
        ]
        recent = now - max([60 * model.bucket, *(2 * (r.window + r.delay) for r in rules)])
        first, last = round_outward(recent, now, model.bucket)
        needs = Needs(model, is_whole=True, shows_calibration=True)
        known_at = time.time() if self._has_hindsight else now
        needs.add((), families_summarized(model), [(first, last)], model.bucket)
        for listing, of_listing in zip(standing.listings, times, strict=True):
            _add_listing(needs, view, listing, of_listing, known_at)
        counts = view.counts(name, needs, (min([now, *starts]), now), known_at)
        images = {
            listing.key: _rule_images(view, listing, name, counts, of_listing)
            for listing, of_listing in zip(standing.listings, times, strict=True)
        }
        counts = counts.between(first, math.inf)
        if not (len(counts.classes) or counts.statistics.total(DECIDED).any()):
            return Drawing(now, rules=images)
        (metric,) = METRICS[model.favourable_side]["label_coverage"].for_model(model, None, ())
        coverage = metric_trend(Measurement.without_rule(model), counts, (), metric, model.bucket)
        return Drawing(now, rules=images, coverage=trend_chart(coverage).drawn())


def _add_listing(
    needs: Needs, view: WorkspaceView, listing: Listing, times: Floats, now: float
) -> None:
    """Ask for what a listing's charts show: its rule's versions over time, and what it judged."""
    policy, findings = listing.policy, listing.drawable(MOST_ROWS).findings
    if findings:
        add_trend(needs, findings[0], view.versions_over_time(policy), policy, times, now)
        needs.add_rule(listing.rule, {finding.period for finding in findings if finding.period}, ())


def _rule_images(
    view: WorkspaceView, listing: Listing, name: str, counts: Counts, times: Floats
) -> list[Chart]:
    policy, block, model = listing.policy, listing.drawable(MOST_ROWS), view.models[name]
    if not any(f.counts["size"] and not f.is_of_whole_search for f in block.findings):
        return []
    versions = view.versions_over_time(policy)
    charts = [trend_chart(rule_trend(block, versions, policy, model, counts, times))]
    charts += gap_charts(block) + score_charts(block, policy, model, counts)
    return [chart.drawn() for chart in charts]
