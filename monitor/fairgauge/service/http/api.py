"""The HTTP routes."""

import logging
import random
import time
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

import anyio
import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect

from fairgauge.base.errors import InputError, StoreError
from fairgauge.base.times import ALL_TIME, parse_time
from fairgauge.counts.events import Batch, Loss, Receipt, Rejection
from fairgauge.measure.mixture import Estimator
from fairgauge.read.events.records import Posted
from fairgauge.read.formats.decoding import TooLargeError, decode_all, split_body
from fairgauge.read.formats.kserve import MODEL_HEADER, is_kserve, kserve_records
from fairgauge.read.pushed import read_push
from fairgauge.service.http.access import Gatekeeper, load_tokens
from fairgauge.service.http.group_commit import GroupCommit
from fairgauge.service.http.status_page import StatusPage
from fairgauge.service.http.uploads import BusyError, Charge, TooSlowError, Uploads
from fairgauge.service.runtime import Runtime
from fairgauge.version import __version__
from fairgauge.workspace import repairing

log = logging.getLogger(__name__)
_READERS = 2
_QUICK_BYTES = 4096  # Decoding this much takes less than handing it to a thread.
_KEYS = ("model", "id", "subject", "time", "score", "decision", "label", "label_time", "attributes")
_EVENT = {"type": "object", "properties": {key: {} for key in _KEYS}}
_EVENTS = {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}
_EVENTS_BODY = {"required": True, "content": {"application/json": {"schema": _EVENTS}}}
_MODEL = {"name": "model", "in": "query", "schema": {"type": "string"}}
_REASON = _MODEL | {"name": "reason"}
_REPLACE = {"name": "replace", "in": "query", "schema": {"type": "boolean"}}
_CONFLICT = "some events differ from those stored under their ids; ?replace=true replaces those"


_JSON_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": {}}}}}
_T = TypeVar("_T")


class _Retraction(msgspec.Struct, forbid_unknown_fields=True, rename={"start": "from"}):
    model: str
    start: str | float
    to: str | float
    reason: str
    where: dict[str, str | list[str]] = {}
    dry_run: bool = False
    by: str | None = None


def decode_body(body: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"the body cannot be read: {str(error)[:200]}") from None


def author(request: Request, given: str | None = None) -> str:
    return given or "HTTP"


class _DirectRoute(APIRoute):
    """Takes the request as it is. FastAPI's reading of parameters is a fifth of a small request."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case TooSlowError():
            return _json({"error": str(error)}, 408, {"connection": "close"})
        case BusyError():
            message = "too much is waiting to be stored; nothing was, so send it again"
            return _json({"error": message}, 429, {"retry-after": "1"})
        case StoreError():
            log.error("the store is not available", extra={"error": str(error)})
            message = "the store is not available; nothing was stored, so send it again"
            return _json({"error": message}, 503, {"retry-after": "5"})
        case RequestValidationError():
            problems = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
            return _json({"error": "; ".join(problems)}, 400)
    return _json({"error": str(error)}, 413 if isinstance(error, TooLargeError) else 400)


def _time(name: str, text: str | None) -> float | None:
    try:
        return parse_time(text) if text else None
    except InputError as error:
        raise InputError(f"{name}: {error} (in a URL, write + as %2B)") from None


def create_app(runtime: Runtime) -> FastAPI:
    workspace = runtime.workspace
    # FastAPI's documentation pages load scripts from other hosts.
    app = FastAPI(title="fairgauge", version=__version__, docs_url=None, redoc_url=None)
    tokens = load_tokens(workspace.config.access, workspace.path.parent)
    app.add_middleware(Gatekeeper, tokens=tokens)
    status_page = StatusPage(runtime)
    # The intake has threads of its own, so it cannot starve a scrape.
    readers = anyio.CapacityLimiter(_READERS)
    repairers = anyio.CapacityLimiter(1)
    commits = GroupCommit(runtime.records, workspace.store.intake)

    for kind in (InputError, BusyError, RequestValidationError, StoreError, ClientDisconnect):
        app.add_exception_handler(kind, _answer_error)
    uploads = Uploads()

    async def events(request: Request) -> Response:
        """Take one object, an array or JSON Lines, and answer once it is on disk."""
        with uploads.charge() as charge:
            return await receive(request, charge)

    app.router.add_api_route(
        "/v1/events",
        events,
        methods=["POST"],
        route_class_override=_DirectRoute,
        openapi_extra={"requestBody": _EVENTS_BODY, "parameters": [_MODEL, _REPLACE, _REASON]},
    )

    async def receive(request: Request, charge: Charge) -> Response:
        query: Mapping[str, str] = request.query_params if request.scope["query_string"] else {}
        model, source, repair = query.get("model"), f"http:{random.randbytes(6).hex()}", None
        if (replace := query.get("replace", "false").lower()) not in ("true", "false", "1", "0"):
            raise InputError("replace: must be true or false")
        if replace in ("true", "1"):
            repair = repairing.new_repair("replace", author(request), query.get("reason"), "HTTP")
        try:
            default = None if model is None else workspace.config.model(model)[0]
            body = await uploads.receive(request, charge)
            now = time.time()

            def decoded() -> Posted:
                return Posted(records_in(body, request.headers), source, now, default)

            sent: Batch | Posted
            if len(body) <= _QUICK_BYTES and not repair:
                sent = decoded()
            else:
                sent = await anyio.to_thread.run_sync(
                    lambda: runtime.records.read_requests([decoded()]), limiter=readers
                )
        except InputError as error:
            # A connection that only sat idle is no sign that an event was lost.
            if charge.size or not isinstance(error, TooSlowError):
                named = request.headers.get(MODEL_HEADER, model)
                await commits.commit(source, refusal(source, named, error))
            raise
        if repair and isinstance(sent, Batch):
            receipt, steps = Receipt(), repairing.replace(workspace, [sent], repair)
            for own in await anyio.to_thread.run_sync(lambda: [*steps], limiter=repairers):
                receipt.add(own)
        else:
            receipt = await commits.commit(source, sent)
        rejected = [{"index": r.position, "reason": r.reason} for r in sorted(receipt.rejections)]
        answer = {"accepted": receipt.accepted, "duplicates": receipt.duplicates}
        nothing_kept = rejected and not any(answer.values())
        more: dict[str, Any] = {"replaced": receipt.replaced} if repair or receipt.replaced else {}
        if receipt.conflicts:
            more |= {"conflicts": receipt.conflicts, "warning": _CONFLICT}
        return _json({**answer, "rejected": rejected, **more}, 422 if nothing_kept else 200)

    def refusal(source: str, model: str | None, error: InputError) -> Batch:
        batch = Batch(rejections=[Rejection(source, 0, str(error))])
        if model is None or model in workspace.config.models:
            batch.losses.append(Loss(model, time.time()))
        return batch

    def records_in(body: bytes, headers: Mapping[str, str]) -> list[Any]:
        if is_kserve(headers):
            return kserve_records(headers, body, workspace.config.models)
        return decode_all(split_body(body))

    @app.post("/v1/counts", openapi_extra=_JSON_BODY)
    async def counts(request: Request) -> Response:
        """Take finished counts. Those of one source, model and bucket replace the earlier ones."""

        def take(body: bytes) -> dict[str, int]:
            push = read_push(body, workspace.config.models, time.time())
            return repairing.take_counts(workspace, push, author(request))

        with uploads.charge() as charge:
            body = await uploads.receive(request, charge)
            return _json(await anyio.to_thread.run_sync(take, body, limiter=repairers))

    @app.post("/v1/retractions", openapi_extra=_JSON_BODY)
    async def retractions(request: Request) -> Response:
        """Take a period's decisions out, with their labels."""
        with uploads.charge() as charge:
            asked = decode_body(await uploads.receive(request, charge), _Retraction)
        start, end = parse_time(asked.start), parse_time(asked.to)
        where = {name: [own] if isinstance(own, str) else own for name, own in asked.where.items()}
        how = where, author(request, asked.by), asked.reason, asked.dry_run, time.time()
        retract = partial(repairing.retract, workspace, asked.model, start, end, *how)
        return _json(await anyio.to_thread.run_sync(retract, limiter=repairers))

    @app.get("/v1/repairs")
    def repairs() -> Response:
        """Every change to decisions that were already counted."""
        return _json({"repairs": workspace.store.repairs.touching(ALL_TIME)})

    # The ids are in the query, since they may hold slashes.
    @app.delete("/v1/subjects")
    def erase_subject(subject: Annotated[list[str], Query()]) -> Response:
        """Erase subjects' records and decisions, in every model."""
        return _json({"erased": workspace.erase(None, None, subject, time.time())})

    @app.delete("/v1/decisions")
    def erase_decision(
        request: Request, id: Annotated[list[str], Query()], model: str | None = None
    ) -> Response:
        """Erase decisions of one model."""
        if (times := len(request.query_params.getlist("model"))) > 1:
            raise InputError(f"model: takes one value, but was given {times} times")
        return _json({"erased": workspace.erase(model, id, None, time.time())})

    @app.get("/v1/groups")
    def groups(
        model: str | None = None,
        by: Annotated[list[str] | None, Query()] = None,
        start: Annotated[str | None, Query(alias="from")] = None,
        to: str | None = None,
        scores: bool = False,
        estimator: Estimator = "linear",
    ) -> Response:
        """Counts and figures by group. Several `by` intersect; no times means all time."""
        period = _time("from", start), _time("to", to)
        return _json(
            workspace.groups(model or None, by or [], *period, time.time(), scores, estimator)
        )

    @app.get("/v1/status")
    def status(at: str | None = None) -> Response:
        """Every rule's verdicts now, or with hindsight at another time."""
        return _json(workspace.status(_time("at", at), time.time()))

    @app.get("/v1/alerts")
    def alerts(
        state: Literal["open", "pending", "firing", "resolved"] | None = None,
        limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    ) -> Response:
        """The alerts that really were raised, oldest first. `limit` keeps the latest."""
        return _json(workspace.alerts(state, limit=limit))

    @app.get("/", response_class=HTMLResponse)
    def page(
        model: str | None = None, table: int = 0, page: Annotated[int, Query(ge=1)] = 1
    ) -> Response:
        """The status page, of all models or of one. `page` turns one of a model's tables."""
        headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
        return HTMLResponse(status_page.html(model, time.time(), table, page), headers=headers)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(runtime.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def probe(faults: list[str]) -> Response:
        status, code = ("failing", 503) if faults else ("ok", 200)
        return _json({"status": status, "faults": faults}, code)

    @app.get("/healthz")
    async def healthz() -> Response:
        """Fails when a restart is needed."""
        return probe(runtime.faults())

    @app.get("/readyz")
    async def readyz() -> Response:
        """Also fails while evaluations do not complete, as when the disk is full."""
        return probe(runtime.faults() + ([] if runtime.is_fresh() else ["no recent evaluation"]))

    return app
