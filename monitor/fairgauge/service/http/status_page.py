"""The status page: what it is built from. Its words are in report/templates."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from fairgauge.policy.evaluate.records import AlertRecord
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.report.blocks import Block
from fairgauge.report.pages import render
from fairgauge.service.http.model_charts import ModelCharts
from fairgauge.service.runtime import Runtime
from fairgauge.service.standing import STATES, Listing, Standing, evaluate_models, standing_of

_ALERTS_SHOWN = 20
_ROWS_SHOWN = 50
# A page waits for its charts until this many seconds after it was asked for.
_CHART_DEADLINE = 0.4


class _TablePage(NamedTuple):
    listing: Listing
    block: Block
    number: int
    last: int
    start: int
    """The index of its first row."""


def _table_page(listing: Listing, number: int) -> _TablePage:
    """A table can shrink while it is being read, so a page past its end is its last."""
    last = -(-len(listing) // _ROWS_SHOWN)
    number = min(number, last)
    start = (number - 1) * _ROWS_SHOWN
    return _TablePage(listing, listing.page(start, _ROWS_SHOWN), number, last, start)


class StatusPage:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._workspace = runtime, runtime.workspace
        self._every = min(max(self._workspace.config.evaluate_every, 3), 30)
        self._charts = ModelCharts(self._workspace, self._every)

    def html(self, model: str | None, now: float, table: int = 0, page: int = 1) -> str:
        """Of a model's tables, which count from 1, one may be at another page than its first."""
        workspace = self._workspace
        if model is not None:
            return self._model(workspace.config.model(model)[0], now, table, page)
        at, models = self._standings([*workspace.config.models], now)
        models.sort(key=lambda each: STATES.index(each.state))
        return self._render("status.html", at, [*workspace.config.models], models=models)

    def _standings(self, names: list[str], now: float) -> tuple[float, list[Standing]]:
        """From the service's last evaluation if it is recent, and with that evaluation's time."""
        evaluation = self._runtime.monitor.latest
        if evaluation is None or abs(now - evaluation.at) > 2 * self._every:
            evaluation = evaluate_models(self._workspace, names, now)
        feeds = self._workspace.store.health.feeds()
        return evaluation.at, [standing_of(evaluation, name, feeds[name]) for name in names]

    def _render(self, template: str, at: float, names: list[str], **values: Any) -> str:
        health = self._workspace.store.health
        values["rejected_total"] = health.totals().get(("", "rejected"), 0)
        values |= {"rejected": health.rejected(5), "warnings": [*self._warnings()]}
        values["warnings"] += self._workspace.notices(names)
        return render(template, now=at, every=self._every, **values)

    def _warnings(self) -> Iterator[str]:
        runtime, workspace = self._runtime, self._workspace
        yield from (f"The service needs a restart: {fault}." for fault in runtime.faults())
        if not runtime.is_fresh():
            yield "Evaluations are not completing, so no alert is being raised. See the log."
        if error := workspace.active_policies.error:
            yield f"The policy files are refused, and the last good rules stay in force.\n{error}"
        if runtime.reader and not runtime.reader.state.connected:
            yield "Kafka is not being read. fairgauge keeps trying, and will catch up."
        for name, backlog in workspace.store.outbox.backlogs().items():
            since = backlog.oldest_waiting
            if since and runtime.snapshot and since < runtime.snapshot.at - 60:
                yield f"Notifications to {name} have been waiting since {format_moment(since)}."

    def _model(self, name: str, now: float, table: int, page: int) -> str:
        deadline = time.monotonic() + _CHART_DEADLINE
        at, (standing,) = self._standings([name], now)
        tables = [
            _table_page(listing, page if number == table else 1)
            for number, listing in enumerate(standing.listings, 1)
        ]
        alerts, more_alerts = self._alerts(standing)
        return self._render(
            "model.html",
            at,
            [name],
            model=standing,
            tables=tables,
            asked_table=table,
            alerts=alerts,
            more_alerts=more_alerts,
            feed=self._feed(standing),
            drawing=self._charts.get(standing, now, deadline - time.monotonic()),
        )

    def _alerts(self, standing: Standing) -> tuple[list[AlertRecord], int]:
        """The latest, with the open ones first, and how many more there are."""
        store = self._workspace.store.alerts
        resolved = [a for a in store.listed("resolved") if a.key.model == standing.name]
        closed = {alert.id for alert in resolved}  # Some may have closed since the evaluation.
        alerts = (resolved + [a for a in standing.open_alerts if a.id not in closed])[::-1]
        shown = alerts[:_ALERTS_SHOWN]
        return store.with_history(shown), len(alerts) - len(shown)

    def _feed(self, standing: Standing) -> dict[str, int | str]:
        totals, name = self._workspace.store.health.totals(), standing.name
        feed: dict[str, int | str] = {
            "Events accepted": totals.get((name, "accepted"), 0),
            "Repeats": totals.get((name, "duplicate"), 0),
            "Repeated decisions that differed": totals.get((name, "conflict"), 0),
            "Labels or attributes waiting for their decision": standing.feed.waiting,
            "Dropped because no decision came": totals.get((name, "unmatched"), 0),
            "Events rejected, of any model": totals.get(("", "rejected"), 0),
        }
        if reader := self._runtime.reader:
            behind = f"{sum(reader.state.lag.values()):,} messages behind"
            feed["Kafka"] = behind if reader.state.connected else "not connected"
        return feed
