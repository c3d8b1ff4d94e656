"""The HTTP application, and the routes that only read."""

import time
from typing import Annotated

import anyio
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fairgauge.base.pairs import read_pairs
from fairgauge.measure.estimators import Estimator
from fairgauge.service.http.access import Gatekeeper, caller_of, load_tokens
from fairgauge.service.http.addressing import Addressing
from fairgauge.service.http.alert_routes import add_alert_pages, add_alert_routes
from fairgauge.service.http.answers import ERRORS, answer_error, as_json, as_page, read_time
from fairgauge.service.http.counts_routes import add_counts_routes
from fairgauge.service.http.event_route import add_event_route
from fairgauge.service.http.file_routes import add_file_routes
from fairgauge.service.http.parameters import check_before_route
from fairgauge.service.http.removal_routes import (
    add_erasure_routes,
    add_removal_route,
    add_retraction_route,
)
from fairgauge.service.http.status_page import StatusPage, View
from fairgauge.service.http.uploads import Uploads
from fairgauge.service.runtime import Runtime
from fairgauge.service.view import ServiceView
from fairgauge.version import __version__

Page = Annotated[int, Query(ge=1)]


def create_app(runtime: Runtime) -> FastAPI:
    workspace, config = runtime.workspace, runtime.workspace.config
    # FastAPI's documentation pages load scripts from other hosts.
    app = FastAPI(
        title="fairgauge",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(check_before_route)],
    )
    keyring = load_tokens(config.access, workspace.path.parent)
    app.add_middleware(Gatekeeper, keyring=keyring, config=config, denials=runtime.denials)
    app.add_middleware(Addressing, config=config, routes=app.routes)  # The last comes first.
    for kind in ERRORS:
        app.add_exception_handler(kind, answer_error)
    uploads = Uploads()
    # Repairs and finished counts are stored one at a time.
    repairers = anyio.CapacityLimiter(1)
    add_event_route(app, runtime, uploads, repairers)
    add_counts_routes(app, workspace, uploads, repairers)
    add_retraction_route(app, workspace, uploads, repairers)
    add_erasure_routes(app, workspace)
    add_removal_route(app, workspace, uploads)
    add_alert_routes(app, workspace, uploads)
    add_alert_pages(app, workspace, uploads)
    add_file_routes(app, workspace, uploads)
    _add_reading_routes(app, runtime)
    _add_probes(app, runtime)
    return app


def _add_reading_routes(app: FastAPI, runtime: Runtime) -> None:
    config, status_page = runtime.workspace.config, StatusPage(runtime)

    def view_of(request: Request) -> ServiceView:
        """The caller's view. Routes never read the workspace, which holds every team's."""
        return ServiceView(runtime, caller_of(request).models)

    @app.get("/v1/groups")
    def groups(
        request: Request,
        model: str | None = None,
        by: Annotated[list[str] | None, Query()] = None,
        where: Annotated[list[str] | None, Query(description="ATTRIBUTE=VALUE")] = None,
        start: Annotated[str | None, Query(alias="from")] = None,
        to: str | None = None,
        scores: bool = False,
        estimator: Estimator = "linear",
    ) -> Response:
        """Counts and figures by group. Several `by` intersect; no times means all time.

        `where` keeps those who have any of its values for each attribute that it names.
        """
        name = caller_of(request).model(config, model or None)
        period = read_time("from", start), read_time("to", to)
        view = view_of(request).workspace
        kept = read_pairs("where", where, "ATTRIBUTE")
        return as_json(view.groups(name, by or [], period, time.time(), scores, estimator, kept))

    @app.get("/v1/status")
    def status(request: Request, at: str | None = None) -> Response:
        """Every rule's verdicts now, or at another time by the versions in force then."""
        return as_json(view_of(request).workspace.status(read_time("at", at), time.time()))

    @app.get("/v1/repairs")
    def repairs(request: Request) -> Response:
        """Every change to decisions that were already counted."""
        return as_json({"repairs": view_of(request).workspace.repairs()})

    @app.get("/", response_class=HTMLResponse)
    def page(
        request: Request,
        model: str | None = None,
        table: int = 0,
        page: Page = 1,
        alerts: Page = 1,
        at: str | None = None,
    ) -> Response:
        """The status page, of all models or of one. `page` turns one of a model's tables."""
        view = View(caller_of(request), model, read_time("at", at), table, page, alerts)
        return as_page(status_page.html(view, time.time()))

    @app.get("/metrics")
    def metrics(request: Request) -> Response:
        return Response(view_of(request).metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _add_probes(app: FastAPI, runtime: Runtime) -> None:
    def probe(faults: list[str]) -> Response:
        status, code = ("failing", 503) if faults else ("ok", 200)
        return as_json({"status": status, "faults": faults}, code)

    @app.get("/livez")
    async def livez() -> Response:
        """Fails when a restart is needed."""
        return probe(runtime.faults_for_a_restart())

    @app.get("/healthz")
    async def healthz() -> Response:
        """Fails when /livez does, and while nothing can be written to the store."""
        return probe(runtime.faults())

    @app.get("/readyz")
    async def readyz() -> Response:
        """Fails when /healthz does, and while evaluations do not complete."""
        faults = runtime.faults()
        if not runtime.is_fresh():
            faults.append("no recent evaluation")
        return probe(faults)
