"""The status page: what it is built from. Its words are in report/templates."""

import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from fairgauge.base.errors import NotFoundError, quote, suggest
from fairgauge.base.times import DAY, HOUR, duration_in_words, format_optional_time
from fairgauge.policy.evaluate.records import AlertRecord
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.report.blocks import Block
from fairgauge.report.pages import render
from fairgauge.service.http.access import Caller
from fairgauge.service.http.model_charts import ModelCharts
from fairgauge.service.runtime import Runtime
from fairgauge.service.standing import Listing, Standing, evaluate_models, standing_of
from fairgauge.workspace.accounts import accounts
from fairgauge.workspace.history import provenance
from fairgauge.workspace.usual_volume import allowed_silence_of

_ALERTS_SHOWN = 20
_ROWS_SHOWN = 50
# A page waits for its charts until this many seconds after it was asked for.
_CHART_DEADLINE = 0.4


class View(NamedTuple):
    """What a visitor asks for. Of a model's tables, which count from 1, one may be turned."""

    caller: Caller
    model: str | None = None
    at: float | None = None
    table: int = 0
    page: int = 1
    alerts: int = 1


class _TablePage(NamedTuple):
    id: int
    """It stays the same when another table becomes the worst."""
    listing: Listing
    block: Block
    origin: dict[str, Any] | None
    number: int
    last: int
    start: int
    """The index of its first row."""


class _AlertsPage(NamedTuple):
    shown: list[AlertRecord]
    total: int
    number: int
    last: int


def _turned(number: int, total: int, size: int) -> tuple[int, int, int]:
    """A page, the last and its first row. A list can shrink, so a page past its end is its last."""
    last = max(1, -(-total // size))
    return min(number, last), last, (min(number, last) - 1) * size


class StatusPage:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._workspace = runtime, runtime.workspace
        self._every = min(max(self._workspace.config.evaluate_every, 3), 30)
        self._charts = ModelCharts(self._workspace, self._every)
        self._past_charts = ModelCharts(self._workspace, self._every, has_hindsight=True)

    def html(self, view: View, now: float) -> str:
        names = [*filter(view.caller.sees, self._workspace.config.models)]
        if view.model is None:
            at, models = self._standings(names, now, view.at)
            models.sort(key=lambda each: each.urgency)
            return self._render("status.html", view, at, names, models=models)
        if view.model not in names:
            raise NotFoundError(
                f"there is no model {quote(view.model)}; {suggest(view.model, names)}"
            )
        return self._model(view, view.model, now)

    def _standings(
        self, names: list[str], now: float, at: float | None
    ) -> tuple[float, list[Standing]]:
        """From the service's last evaluation if it is recent, and with that evaluation's time."""
        evaluation, store = self._runtime.monitor.latest, self._workspace.store
        if at is not None or evaluation is None or abs(now - evaluation.at) > 2 * self._every:
            evaluation = evaluate_models(self._workspace, names, now, at)
        feeds, newest = store.health.feeds(), store.volumes.newest_decisions()
        return evaluation.at, [
            standing_of(
                evaluation, name, feeds[name], self._workspace.extent(name), newest.get(name)
            )
            for name in names
        ]

    def _render(
        self, template: str, view: View, now: float, names: list[str], **values: Any
    ) -> str:
        health = self._workspace.store.health
        values |= {"rejected": [], "rejected_total": 0, "hindsight": []}
        if view.caller.models is None:  # A rejected event may be any team's.
            values["rejected_total"] = health.totals().get(("", "rejected"), 0)
            values["rejected"] = health.rejected(5)
        values["warnings"] = [*self._warnings(view.caller), *self._workspace.notices(names, now)]
        # Names that are not configured are shown beside all the models, to those who see all.
        shown = view.caller.models if view.model is None else names
        values["accounts"] = accounts(
            self._workspace.store, self._workspace.config, shown, time.time()
        )
        if view.at is not None:
            values["hindsight"] = self._workspace.hindsight_notes(names, view.at, time.time())
        at = format_optional_time(view.at)
        return render(template, now=now, at=at, every=self._every, **values)

    def _warnings(self, caller: Caller) -> Iterator[str]:
        runtime, workspace = self._runtime, self._workspace
        yield from (f"The service needs a restart: {fault}." for fault in runtime.faults())
        if not runtime.is_fresh():
            yield "Evaluations are not completing, so no alert is being raised. See the log."
        if error := workspace.active_policies.error_for(caller.models):
            yield f"Policy files are refused, and the last good rules stay in force.\n{error}"
        if error := runtime.config_error:
            why = f"\n{error}" * (caller.models is None)
            yield f"The changed configuration is refused, and the last good one stays in use.{why}"
        denials = runtime.denials
        if caller.models is None and denials.last_write_at > time.time() - DAY:
            yield (
                f"Requests to send data have had no valid token: {denials.counts['write']:,}, the "
                f"last at {format_moment(int(denials.last_write_at))}. What they held is in no "
                "figure here. If a sender's token is out of date, renew it. See the log."
            )
        if runtime.reader and not runtime.reader.state.connected:
            yield "Kafka is not being read. fairgauge keeps trying, and will catch up."
        for delivery in runtime.deliveries:
            if delivery.is_gone:
                yield (
                    f"Receiver {delivery.destination.name} answered 410 Gone, so nothing more is "
                    "sent to it. Give it a new address in the configuration."
                )
        for name, backlog in workspace.store.outbox.backlogs().items():
            since = backlog.oldest_waiting
            if since and runtime.snapshot and since < runtime.snapshot.at - 60:
                yield f"Notifications to {name} have been waiting since {format_moment(since)}."

    def _model(self, view: View, name: str, now: float) -> str:
        deadline = time.monotonic() + _CHART_DEADLINE
        at, (standing,) = self._standings([name], now, view.at)
        tables = [
            self._table(number, listing, view.page if number == view.table else 1)
            for number, listing in enumerate(standing.listings, 1)
        ]
        tables.sort(key=lambda table: table.listing.urgency)
        unknown = {
            (listing.rule.name, *each): None
            for listing in standing.listings
            for each in listing.unknown()
        }
        charts, end = (self._charts, now) if view.at is None else (self._past_charts, at)
        return self._render(
            "model.html",
            view,
            at,
            [name],
            model=standing,
            tables=tables,
            asked_table=view.table,
            unknown=[*unknown],
            alerts=self._alerts(standing, view),
            feed=self._feed(standing, view.caller),
            allowed_silence=self._allowed_silence(name, at),
            drawing=charts.get(standing, end, deadline - time.monotonic()),
        )

    def _allowed_silence(self, name: str, at: float) -> str | None:
        model = self._workspace.config.models[name]
        if (seconds := allowed_silence_of(self._workspace.store, name, model, at)) is None:
            return None
        if math.isinf(seconds):
            return "any length of time"
        is_set = model.expect_decisions_every is not None
        return duration_in_words(seconds if is_set else math.ceil(seconds / HOUR) * HOUR)

    def _table(self, number: int, listing: Listing, page: int) -> _TablePage:
        page, last, start = _turned(page, len(listing), _ROWS_SHOWN)
        origin = provenance(self._workspace.store, *listing.key[:3])
        block = listing.page(start, _ROWS_SHOWN)
        return _TablePage(number, listing, block, origin, page, last, start)

    def _alerts(self, standing: Standing, view: View) -> _AlertsPage:
        """The open ones first, and then the latest."""
        store = self._workspace.store.alerts
        alerts = [alert for alert in store.listed() if alert.key.model == standing.name][::-1]
        alerts.sort(key=lambda alert: alert.state == "resolved")
        page, last, start = _turned(view.alerts, len(alerts), _ALERTS_SHOWN)
        shown = store.with_history(alerts[start : start + _ALERTS_SHOWN])
        return _AlertsPage(shown, len(alerts), page, last)

    def _feed(self, standing: Standing, caller: Caller) -> dict[str, int | str]:
        totals, name = self._workspace.store.health.totals(), standing.name
        feed: dict[str, int | str] = {
            "Repeated decisions that differed": totals.get((name, "conflict"), 0),
            "Dropped because no decision came": totals.get((name, "unmatched"), 0),
        }
        if caller.models is None:
            feed["Events rejected, of any model"] = totals.get(("", "rejected"), 0)
        if reader := self._runtime.reader:
            behind = f"{sum(reader.state.lag.values()):,} messages behind"
            feed["Kafka"] = behind if reader.state.connected else "not connected"
        return feed
