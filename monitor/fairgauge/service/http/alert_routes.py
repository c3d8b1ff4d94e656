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


class _Deed(msgspec.Struct, forbid_unknown_fields=True, rename={"length": "for"}):
    by: str | None = None
    reason: str = ""
    text: str = ""
    to: str = ""
    until: str | float | None = None
    length: str | None = None


def add_alert_routes(app: FastAPI, workspace: Workspace, uploads: Uploads) -> None:
    alerting = Alerting(workspace.config, workspace.store)

    def view_of(request: Request) -> WorkspaceView:
        return WorkspaceView(workspace, caller_of(request).models)

    def act(request: Request, alert_id: int, action: Action, deed: _Deed) -> None:
        view_of(request).alert(alert_id)  # This refuses another team's.
        author = caller_of(request).author(deed.by)
        reason, now = deed.reason or deed.text, time.time()
        match action:
            case "note":
                alerting.note(alert_id, author, reason, now)
            case "ack":
                alerting.acknowledge(alert_id, author, reason, now)
            case "silence":
                until = end_of_silence(deed.until, deed.length, now)
                alerting.silence(alert_id, author, until, reason, now)
            case "assign":
                alerting.assign(alert_id, author, deed.to, reason, now)
            case "close":
                alerting.close(alert_id, author, reason, now)

    async def body_of(request: Request) -> bytes:
        with uploads.charge() as charge:
            return await uploads.receive(request, charge)

    @app.get("/v1/alerts")
    def alerts(
        request: Request,
        state: Literal["open", "pending", "firing", "resolved"] | None = None,
        limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    ) -> Response:
        """The alerts that really were raised, oldest first. `limit` keeps the latest."""
        return as_json({"alerts": view_of(request).alert_records(state, limit=limit)})

    @app.get("/v1/alerts/{alert_id}")
    def alert(request: Request, alert_id: int) -> Response:
        """One alert, with its history."""
        view = view_of(request)
        return as_json(view.with_history([view.alert(alert_id)])[0])

    @app.get("/v1/alerts/{alert_id}/explanation")
    def explanation(request: Request, alert_id: int) -> Response:
        """When its gap opened, in which segments, and what else changed then."""
        view = view_of(request)
        return as_json(view.explanation(view.alert(alert_id), time.time()))

    @app.post("/v1/alerts/{alert_id}/{action}", openapi_extra=JSON_BODY)
    async def action(request: Request, alert_id: int, action: Action) -> Response:
        """Record what someone does about an alert. Gives the alert."""
        deed = decode_body(await body_of(request), _Deed)
        await anyio.to_thread.run_sync(act, request, alert_id, action, deed)
        return await anyio.to_thread.run_sync(alert, request, alert_id)

    @app.get("/alerts/{alert_id}", response_class=HTMLResponse)
    def page(request: Request, alert_id: int) -> Response:
        """The alert's own page."""
        view = view_of(request)
        html = alert_page(view, view.alert(alert_id), caller_of(request), time.time())
        return as_page(html, has_forms=True)

    @app.post("/alerts/{alert_id}/{action}", include_in_schema=False)
    async def form(request: Request, alert_id: int, action: Action) -> Response:
        try:
            fields = parse_qsl((await body_of(request)).decode(), max_num_fields=10)
            deed = msgspec.convert(dict(fields), _Deed)
        except (ValueError, msgspec.ValidationError):
            raise InputError("the form cannot be read") from None
        await anyio.to_thread.run_sync(act, request, alert_id, action, deed)
        return RedirectResponse(f"../{alert_id}#history", 303)
