"""The status page: what it is built from. Its words are in report/templates."""

import math
import time
from functools import partial
from typing import Any, NamedTuple

from fairgauge.base.errors import NotFoundError, quote, suggest
from fairgauge.base.times import HOUR, duration_in_words, format_optional_time
from fairgauge.policy.evaluate.ordering import urgency
from fairgauge.policy.evaluate.records import AlertRecord
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.report.blocks import Block
from fairgauge.report.pages import render
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, word_columns
from fairgauge.service.http.access import Caller
from fairgauge.service.http.ledger_tables import ledger_tables
from fairgauge.service.http.model_charts import ModelCharts
from fairgauge.service.listing import Listing
from fairgauge.service.runtime import Runtime
from fairgauge.service.standing import Standing
from fairgauge.service.view import ServiceView
from fairgauge.workspace.history import Provenance
from fairgauge.workspace.source_status import source_warnings, sources_table
from fairgauge.workspace.view import WorkspaceView

_ALERTS_SHOWN = 20
_ROWS_SHOWN = 50
_REJECTIONS_SHOWN = 5
_REJECTED = "", "rejected"
# A page waits for its charts until this many seconds after it was asked for.
_CHART_DEADLINE = 0.4


class View(NamedTuple):
    """What a visitor asks for: `page` of the table numbered `table`, and a page of `alerts`."""

    caller: Caller
    model: str | None = None
    at: float | None = None
    table: int = 0
    page: int = 1
    alerts: int = 1


class _TablePage(NamedTuple):
    """One page of a listing's table. `number` and `last` count pages from 1."""

    id: int
    """The table's number, which stays the same when another table becomes the worst."""
    listing: Listing
    block: Block
    origin: Provenance | None
    number: int
    last: int
    start: int
    """The index of its first row."""


class _AlertsPage(NamedTuple):
    """One page of a model's alerts."""

    shown: list[AlertRecord]
    total: int
    number: int
    last: int


def _turned(number: int, total: int, size: int) -> tuple[int, int, int]:
    """A page, the last and its first row. A list can shrink, so a page past its end is its last."""
    last = max(1, math.ceil(total / size))
    shown = min(number, last)
    return shown, last, (shown - 1) * size


def _ungrouped_table(standing: Standing) -> DisplayTable:
    """The people whom each rule finds in no known group."""
    # A rule's metrics all count the same people.
    entries = dict.fromkeys(
        (listing.rule.name, ungrouped)
        for listing in standing.listings
        for ungrouped in listing.ungrouped()
    )
    rows = [
        DisplayRow([name, rule, f"{decisions:,}", f"{decisions / everyone:.1%}"])
        for rule, (name, decisions, everyone) in entries
    ]
    return DisplayTable(word_columns("Group", "Rule") + figure_columns("Decisions", "Share"), rows)


class StatusPage:
    """The pages of one configuration. It keeps the charts between requests."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, workspace = runtime, runtime.workspace
        self._every = min(max(workspace.config.evaluate_every, 3), 30)
        view_of = partial(WorkspaceView, workspace)
        self._charts = ModelCharts(view_of, self._every)
        self._past_charts = ModelCharts(view_of, self._every, has_hindsight=True)

    def html(self, asked: View, now: float) -> str:
        service = ServiceView(self._runtime, asked.caller.models)
        charts = self._charts if asked.at is None else self._past_charts
        return _Visit(service, asked, charts, self._every).html(now)


class _Visit:
    """Makes one page, from no more than its visitor may know."""

    def __init__(
        self, service: ServiceView, asked: View, charts: ModelCharts, every: float
    ) -> None:
        self._service, self._view, self._asked = service, service.workspace, asked
        self._charts, self._every = charts, every

    def html(self, now: float) -> str:
        names, name = [*self._view.models], self._asked.model
        if name is None:
            at, models = self._service.standings(names, now, self._asked.at, 2 * self._every)
            models.sort(key=lambda standing: standing.place)
            return self._render("status.html", at, names, models=models)
        if name not in names:
            raise NotFoundError(f"there is no model {quote(name)}; {suggest(name, names)}")
        return self._model(name, now)

    def _render(self, template: str, now: float, names: list[str], **values: Any) -> str:
        view, at = self._view, self._asked.at
        sources = view.sources(self._asked.model, time.time())
        return render(
            template,
            now=now,
            at=format_optional_time(at),
            every=self._every,
            rejected=view.rejected(_REJECTIONS_SHOWN),
            rejected_total=view.totals().get(_REJECTED, 0),
            warnings=[
                *self._service.warnings(),
                *source_warnings(sources),
                *view.notices(names, now),
            ],
            sources=sources_table(sources),
            polled={name for source in sources for name in source["models"]},
            accounts=ledger_tables(view.accounts(self._asked.model, time.time())),
            hindsight=[] if at is None else view.hindsight_notes(names, at, time.time()),
            **values,
        )

    def _model(self, name: str, now: float) -> str:
        asked, deadline = self._asked, time.monotonic() + _CHART_DEADLINE
        at, (standing,) = self._service.standings([name], now, asked.at, 2 * self._every)
        tables = [
            self._table(number, listing, asked.page if number == asked.table else 1)
            for number, listing in enumerate(standing.listings, 1)
        ]
        tables.sort(key=lambda table: urgency(table.listing.page(0, 1).first))
        end = now if asked.at is None else at
        return self._render(
            "model.html",
            at,
            [name],
            model=standing,
            tables=tables,
            asked_table=asked.table,
            ungrouped=_ungrouped_table(standing),
            alerts=self._alerts(name),
            feed=self._feed_table(standing),
            rejections=self._rejections_table(),
            drawing=self._charts.get(standing, end, deadline - time.monotonic()),
        )

    def _allowed_silence(self, name: str, at: float) -> str | None:
        if (seconds := self._view.allowed_silence(name, at)) is None:
            return None
        if math.isinf(seconds):
            return "any length of time"
        is_set = self._view.models[name].expect_decisions_every is not None
        return duration_in_words(seconds if is_set else math.ceil(seconds / HOUR) * HOUR)

    def _table(self, number: int, listing: Listing, page: int) -> _TablePage:
        page, last, start = _turned(page, len(listing), _ROWS_SHOWN)
        origin = self._view.provenance(listing.key.policy, listing.key.version, listing.key.rule)
        block = listing.page(start, _ROWS_SHOWN)
        return _TablePage(number, listing, block, origin, page, last, start)

    def _alerts(self, name: str) -> _AlertsPage:
        """A page of a model's alerts: the open ones first, and then the latest."""
        alerts = self._view.alerts_of(name)[::-1]
        alerts.sort(key=lambda alert: alert.state == "resolved")
        page, last, start = _turned(self._asked.alerts, len(alerts), _ALERTS_SHOWN)
        shown = self._view.with_history(alerts[start : start + _ALERTS_SHOWN])
        return _AlertsPage(shown, len(alerts), page, last)

    def _feed_table(self, standing: Standing) -> DisplayTable:
        name, newest, totals = standing.name, standing.newest_decision, self._view.totals()
        feed = {"Newest decision made at": format_moment(int(newest)) if newest else "none yet"}
        if silence := self._allowed_silence(name, standing.at):
            feed["May go without a decision for"] = silence
        feed["Repeated decisions that differed"] = f"{totals.get((name, 'conflict'), 0):,}"
        feed["Dropped because no decision came"] = f"{totals.get((name, 'unmatched'), 0):,}"
        if self._view.is_whole:
            feed["Events rejected, of any model"] = f"{totals.get(_REJECTED, 0):,}"
        if kafka := self._service.kafka():
            feed["Kafka"] = kafka
        columns = word_columns("Sign") + figure_columns("Value")
        return DisplayTable(columns, [*map(DisplayRow, feed.items())])

    def _rejections_table(self) -> DisplayTable:
        rows = [
            DisplayRow(
                [format_moment(int(at)), f"{event.source} at {event.position}", event.reason]
            )
            for at, event in self._view.rejected(_REJECTIONS_SHOWN)
        ]
        return DisplayTable(word_columns("Time", "From", "Reason"), rows)
