"""The routes that take events and counts in, and take decisions out."""

import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Mapping
from functools import cache, partial
from typing import Annotated, Any

import anyio
import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.routing import APIRoute

from fairgauge.base.errors import InputError, StoreError
from fairgauge.base.times import parse_time
from fairgauge.config.model import Model
from fairgauge.counts.events import Batch, Receipt, Rejection, Repair
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.read.formats.decoding import decode_all, split_body
from fairgauge.read.formats.kserve import is_kserve, kserve_records
from fairgauge.service.http.access import Caller, caller_of
from fairgauge.service.http.answers import JSON_BODY, as_json, decode_body
from fairgauge.service.http.counts_routes import add_counts_routes
from fairgauge.service.http.group_commit import GroupCommit
from fairgauge.service.http.refusals import Refused, Unstored, lost_with
from fairgauge.service.http.removal_routes import add_removal_route
from fairgauge.service.http.uploads import BusyError, Charge, TooSlowError, Uploads
from fairgauge.service.runtime import Runtime
from fairgauge.workspace import repairing
from fairgauge.workspace.leftovers import leftovers
from fairgauge.workspace.record import new_repair

_READERS = 2
_QUICK_BYTES = 4096  # Decoding this much takes less than handing it to a thread.
_KEYS = ("model", "id", "subject", "time", "score", "decision", "label", "label_time", "attributes")
_EVENT = {"type": "object", "properties": {key: {} for key in _KEYS}}
_EVENTS = {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}
_EVENTS_BODY = {"required": True, "content": {"application/json": {"schema": _EVENTS}}}
_MODEL = {"name": "model", "in": "query", "schema": {"type": "string"}}
_REASON = _MODEL | {"name": "reason"}
_REPLACE = {"name": "replace", "in": "query", "schema": {"type": "boolean"}}
_CONFLICT = (
    "some events differ from those stored under their ids, and may count as lost; ?replace=true "
    "replaces those, but if they are other decisions, they need ids of their own"
)
_RETRACTED = (
    "some events were retracted, and stay out; to load them as they are, send them with "
    "?replace=true, and any labels with or after their decisions"
)


class _Retraction(msgspec.Struct, forbid_unknown_fields=True, rename={"start": "from"}):
    model: str
    start: str | float
    to: str | float
    reason: str
    where: dict[str, str | list[str]] = {}
    dry_run: bool = False
    by: str | None = None


class _DirectRoute(APIRoute):
    """Takes the request as it is. FastAPI's reading of parameters is a fifth of a small request."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def _repair_asked_for(query: Mapping[str, str], caller: Caller) -> Repair | None:
    if (replace := query.get("replace", "false").lower()) not in ("true", "false", "1", "0"):
        raise InputError("replace: must be true or false")
    if replace in ("false", "0"):
        return None
    return new_repair("replace", caller.author(), query.get("reason"), "HTTP")


def add_intake_routes(app: FastAPI, runtime: Runtime, uploads: Uploads) -> None:
    workspace = runtime.workspace
    # The intake has threads of its own, so it cannot starve a scrape.
    readers = anyio.CapacityLimiter(_READERS)
    repairers = anyio.CapacityLimiter(1)
    add_removal_route(app, workspace, uploads)
    commits = GroupCommit(runtime.records, workspace.store.failovers)

    async def events(request: Request) -> Response:
        """Take one object, an array or JSON Lines, and answer once it is on disk."""
        with uploads.charge() as charge:
            try:
                return await receive(request, charge)
            except (BusyError, StoreError):
                if is_kserve(request.headers):
                    unstored.add(as_refused(request, charge))
                raise

    app.router.add_api_route(
        "/v1/events",
        events,
        methods=["POST"],
        route_class_override=_DirectRoute,
        openapi_extra={"requestBody": _EVENTS_BODY, "parameters": [_MODEL, _REPLACE, _REASON]},
    )

    async def receive(request: Request, charge: Charge) -> Response:
        caller = caller_of(request)
        query: Mapping[str, str] = request.query_params if request.scope["query_string"] else {}
        model, source = query.get("model"), f"http:{random.randbytes(6).hex()}"
        if model is not None and not caller.sees(model):
            caller.model(workspace.config, model)  # This refuses it, and nothing is read.
        try:
            body = await uploads.receive(request, charge)
            default = None if model is None else caller.model(workspace.config, model)
            repair, now = _repair_asked_for(query, caller), time.time()

            def decoded() -> Posted:
                return Posted(records_in(body, request.headers, caller), source, now, default)

            def read() -> Batch:
                return within(caller, reader_for(caller).read_requests([decoded()]))

            sent: Batch | Posted
            if len(body) <= _QUICK_BYTES and not repair and caller.models is None:
                sent = decoded()
            else:
                sent = await anyio.to_thread.run_sync(read, limiter=readers)
        except InputError as error:
            # A connection that only sat idle is no sign that an event was lost.
            if charge.size or not isinstance(error, TooSlowError):
                refused = as_refused(request, charge)
                lost = await anyio.to_thread.run_sync(losses_of, refused, limiter=readers)
                lost.rejections.append(Rejection(source, 0, str(error)))
                await commits.commit(source, lost)
            raise
        if repair and isinstance(sent, Batch):
            receipt, steps = Receipt(), repairing.replace(workspace, [sent], repair)
            for own in await anyio.to_thread.run_sync(lambda: [*steps], limiter=repairers):
                receipt.add(own)
        else:
            receipt = await commits.commit(source, sent)
        rejected = [{"index": r.position, "reason": r.reason} for r in sorted(receipt.rejections)]
        answer = {"accepted": receipt.accepted, "duplicates": receipt.duplicates}
        nothing_kept = rejected and not any(answer.values()) and not receipt.kept_out
        more: dict[str, Any] = {"replaced": receipt.replaced} if repair or receipt.replaced else {}
        if receipt.conflicts:
            more |= {"conflicts": receipt.conflicts, "warning": _CONFLICT}
        if receipt.kept_out:
            more["kept_out"] = receipt.kept_out
        if receipt.retracted:
            more["warning"] = "; ".join(filter(None, [more.get("warning"), _RETRACTED]))
        return as_json({**answer, "rejected": rejected, **more}, 422 if nothing_kept else 200)

    def models_of(caller: Caller) -> dict[str, Model]:
        return {name: model for name, model in workspace.config.models.items() if caller.sees(name)}

    @cache
    def reader_for(caller: Caller) -> RecordReader:
        """To a team's reader, the other teams' models do not exist."""
        return runtime.records if caller.models is None else RecordReader(models_of(caller))

    def within(caller: Caller, batch: Batch) -> Batch:
        """What a team has lost counts against its own models only."""
        if caller.models is not None:
            batch.losses = [
                loss._replace(model=name)
                for loss in batch.losses
                for name in caller.models
                if loss.model in (None, name)
            ]
            batch.arrived = [
                (name, rows)
                for model, rows in batch.arrived
                for name in caller.models
                if model in (None, name)
            ]
        return batch

    def as_refused(request: Request, charge: Charge) -> Refused:
        sender = caller_of(request), request.headers, request.query_params.get("model")
        return Refused(*sender, bytes(charge.body), charge.is_complete, time.time())

    def losses_of(refused: Refused) -> Batch:
        caller = refused.caller
        return within(caller, lost_with(refused, reader_for(caller), models_of(caller)))

    unstored = Unstored(workspace.store.intake, losses_of)

    def records_in(body: bytes, headers: Mapping[str, str], caller: Caller) -> list[Any]:
        if is_kserve(headers):
            return kserve_records(headers, body, models_of(caller))
        return decode_all(split_body(body))

    add_counts_routes(app, workspace, uploads, repairers, models_of)

    @app.post("/v1/retractions", openapi_extra=JSON_BODY)
    async def retractions(request: Request) -> Response:
        """Take a period's decisions out, with their labels."""
        with uploads.charge() as charge:
            asked = decode_body(await uploads.receive(request, charge), _Retraction)
        (caller := caller_of(request)).model(workspace.config, asked.model)
        start, end = parse_time(asked.start), parse_time(asked.to)
        where = {name: [own] if isinstance(own, str) else own for name, own in asked.where.items()}
        how = where, caller.author(asked.by), asked.reason, asked.dry_run, time.time()
        retract = partial(repairing.retract, workspace, asked.model, start, end, *how)
        return as_json(await anyio.to_thread.run_sync(retract, limiter=repairers))

    def erasure_answer(erased: Mapping[str, int], models: Collection[str] | None) -> Response:
        notes = leftovers(workspace.store, models)
        return as_json({"erased": erased, "notes": notes} if notes else {"erased": erased})

    # The ids are in the query, since they may hold slashes.
    @app.delete("/v1/subjects")
    def erase_subject(
        request: Request, subject: Annotated[list[str], Query()], reason: str | None = None
    ) -> Response:
        """Erase subjects' records and decisions, in every model that the token covers."""
        erased, caller, now = Counter[str](), caller_of(request), time.time()
        for model in [None] if caller.models is None else sorted(caller.models):
            erased.update(workspace.erase(model, None, subject, now, caller.author(), reason))
        return erasure_answer(erased, caller.models)

    @app.delete("/v1/decisions")
    def erase_decision(
        request: Request,
        id: Annotated[list[str], Query()],
        model: str | None = None,
        reason: str | None = None,
    ) -> Response:
        """Erase decisions of one model."""
        if (times := len(request.query_params.getlist("model"))) > 1:
            raise InputError(f"model: takes one value, but was given {times} times")
        if (caller := caller_of(request)).models is not None:
            model = caller.model(workspace.config, model)
        erased = workspace.erase(model, id, None, time.time(), caller.author(), reason)
        return erasure_answer(erased, [model] if model else None)
