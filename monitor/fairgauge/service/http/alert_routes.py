"""The routes that show alerts and act on them, for programs and as pages."""

import time
from typing import Annotated, Literal
from urllib.parse import parse_qsl

import anyio
import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fairgauge.base.errors import InputError
from fairgauge.service.http.access import caller_of
from fairgauge.service.http.alert_page import alert_page
from fairgauge.service.http.answers import JSON_BODY, as_json, as_page, decode_body
from fairgauge.service.http.uploads import Uploads
from fairgauge.workspace.alerting import Alerting, end_of_silence
from fairgauge.workspace.view import WorkspaceView
from fairgauge.workspace.workspace import Workspace

Action = Literal["note", "ack", "silence", "assign", "close"]


class _ActionDetails(msgspec.Struct, forbid_unknown_fields=True, rename={"length": "for"}):
    """What someone says along with an action on an alert. Each action reads some of the keys."""

    by: str | None = None
    reason: str = ""
    text: str = ""
    to: str = ""
    until: str | float | None = None
    length: str | None = None


def _view(workspace: Workspace, request: Request) -> WorkspaceView:
    return WorkspaceView(workspace, caller_of(request).models)


def _act(
    workspace: Workspace, request: Request, alert_id: int, action: Action, details: _ActionDetails
) -> None:
    _view(workspace, request).alert(alert_id)  # This refuses another team's.
    alerting = Alerting(workspace.config, workspace.store)
    author = caller_of(request).author(details.by)
    reason, now = details.reason or details.text, time.time()
    match action:
        case "note":
            alerting.note(alert_id, author, reason, now)
        case "ack":
            alerting.acknowledge(alert_id, author, reason, now)
        case "silence":
            until = end_of_silence(details.until, details.length, now)
            alerting.silence(alert_id, author, until, reason, now)
        case "assign":
            alerting.assign(alert_id, author, details.to, reason, now)
        case "close":
            alerting.close(alert_id, author, reason, now)


def add_alert_routes(app: FastAPI, workspace: Workspace, uploads: Uploads) -> None:
    @app.get("/v1/alerts")
    def alerts(
        request: Request,
        state: Literal["open", "pending", "firing", "resolved"] | None = None,
        limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    ) -> Response:
        """The alerts that really were raised, oldest first. `limit` keeps the latest."""
        return as_json({"alerts": _view(workspace, request).alert_records(state, limit=limit)})

    @app.get("/v1/alerts/{alert_id}")
    def alert(request: Request, alert_id: int) -> Response:
        """One alert, with its history."""
        view = _view(workspace, request)
        return as_json(view.with_history([view.alert(alert_id)])[0])

    @app.get("/v1/alerts/{alert_id}/explanation")
    def explanation(request: Request, alert_id: int) -> Response:
        """Say when an alert's gap opened, in which segments, and what else changed then."""
        view = _view(workspace, request)
        return as_json(view.explanation(view.alert(alert_id), time.time()))

    @app.post("/v1/alerts/{alert_id}/{action}", openapi_extra=JSON_BODY)
    async def action(request: Request, alert_id: int, action: Action) -> Response:
        """Record what someone does about an alert. Gives the alert."""
        details = decode_body(await uploads.body(request), _ActionDetails)
        await anyio.to_thread.run_sync(_act, workspace, request, alert_id, action, details)
        return await anyio.to_thread.run_sync(alert, request, alert_id)


def add_alert_pages(app: FastAPI, workspace: Workspace, uploads: Uploads) -> None:
    @app.get("/alerts/{alert_id}", response_class=HTMLResponse)
    def page(request: Request, alert_id: int) -> Response:
        """The alert's own page."""
        view = _view(workspace, request)
        html = alert_page(view, view.alert(alert_id), caller_of(request), time.time())
        return as_page(html, has_forms=True)

    @app.post("/alerts/{alert_id}/{action}", include_in_schema=False)
    async def form(request: Request, alert_id: int, action: Action) -> Response:
        try:
            fields = parse_qsl((await uploads.body(request)).decode(), max_num_fields=10)
            details = msgspec.convert(dict(fields), _ActionDetails)
        except (ValueError, msgspec.ValidationError):
            raise InputError("the form cannot be read") from None
        await anyio.to_thread.run_sync(_act, workspace, request, alert_id, action, details)
        return RedirectResponse(f"../{alert_id}#history", 303)
