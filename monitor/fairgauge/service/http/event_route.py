"""The route that takes events in."""

import random
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NotRequired, TypedDict

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute

from fairgauge.base.errors import InputError, StoreError
from fairgauge.counts.events import Batch, Receipt, Rejection, Repair
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.read.formats.decoding import decode_all, split_body
from fairgauge.read.formats.kserve import is_kserve, kserve_records
from fairgauge.service.http.access import Caller, caller_of
from fairgauge.service.http.answers import as_json
from fairgauge.service.http.group_commit import GroupCommit
from fairgauge.service.http.parameters import check_parameters
from fairgauge.service.http.refusals import Refused, Unstored, lost_with
from fairgauge.service.http.uploads import BusyError, Charge, TooSlowError, Uploads
from fairgauge.service.runtime import Runtime
from fairgauge.workspace import repairing
from fairgauge.workspace.authorship import new_repair

_READERS = 2
_QUICK_BYTES = 4096  # Decoding this much takes less than handing it to a thread.
_KEYS = ("model", "id", "subject", "time", "score", "decision", "label", "label_time", "attributes")
_EVENT = {"type": "object", "properties": {key: {} for key in _KEYS}}
_EVENTS = {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}
_EVENTS_BODY = {"required": True, "content": {"application/json": {"schema": _EVENTS}}}
_REASON = {"name": "reason", "in": "query", "schema": {"type": "string"}}
_MODEL = {"name": "model", "in": "query", "schema": {"type": "array", "items": {"type": "string"}}}
_REPLACE = {"name": "replace", "in": "query", "schema": {"type": "boolean"}}
_CONFLICT = (
    "some events differ from those stored under their ids, and may count as lost; ?replace=true "
    "replaces those, but if they are other decisions, they need ids of their own"
)
_RETRACTED = (
    "some events were retracted, and stay out; to load them as they are, send them with "
    "?replace=true, and any labels with or after their decisions"
)


class _RejectedEvent(TypedDict):
    """An event that was not kept, by its place in the request."""

    index: int
    reason: str


class _EventsAnswer(TypedDict):
    """What became of a request's events."""

    accepted: int
    duplicates: int
    rejected: list[_RejectedEvent]
    replaced: NotRequired[int]
    conflicts: NotRequired[int]
    kept_out: NotRequired[dict[str, int]]
    warning: NotRequired[str]


class _DirectRoute(APIRoute):
    """A route without FastAPI's reading of parameters, which is a fifth of a small request."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def _repair_asked_for(query: Mapping[str, str], caller: Caller) -> Repair | None:
    if (replace := query.get("replace", "false").lower()) not in ("true", "false", "1", "0"):
        raise InputError("replace: must be true or false")
    if replace in ("false", "0"):
        return None
    return new_repair("replace", caller.author(), query.get("reason"), "HTTP")


def _answer(receipt: Receipt, is_repair: bool) -> Response:
    answer: _EventsAnswer = {
        "accepted": receipt.accepted,
        "duplicates": receipt.duplicates,
        "rejected": [
            {"index": rejection.position, "reason": rejection.reason}
            for rejection in sorted(receipt.rejections)
        ],
    }
    warnings = []
    if is_repair or receipt.replaced:
        answer["replaced"] = receipt.replaced
    if receipt.conflicts:
        answer["conflicts"] = receipt.conflicts
        warnings.append(_CONFLICT)
    if receipt.kept_out:
        answer["kept_out"] = receipt.kept_out
    if receipt.retracted:
        warnings.append(_RETRACTED)
    if warnings:
        answer["warning"] = "; ".join(warnings)
    is_any_readable = receipt.accepted or receipt.duplicates or receipt.kept_out
    return as_json(answer, 422 if receipt.rejections and not is_any_readable else 200)


def _confined_to(caller: Caller, batch: Batch) -> Batch:
    """The batch, with a team's losses counted against its own models only."""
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


def _models_named(request: Request) -> tuple[str, ...]:
    if not request.scope["query_string"]:
        return ()
    return tuple(dict.fromkeys(request.query_params.getlist("model")))


def _as_refused(request: Request, charge: Charge) -> Refused:
    sender = caller_of(request), request.headers, _models_named(request)
    return Refused(*sender, bytes(charge.body), charge.is_complete, time.time())


class _EventIntake:
    """Reads and commits posted events, and counts those of a refused request as lost."""

    def __init__(
        self, runtime: Runtime, uploads: Uploads, repairers: anyio.CapacityLimiter
    ) -> None:
        self._workspace, self._config = runtime.workspace, runtime.workspace.config
        self._uploads, self._repairers = uploads, repairers
        # The intake has threads of its own, so it cannot starve a scrape.
        self._reading_threads = anyio.CapacityLimiter(_READERS)
        self._readers: dict[frozenset[str] | None, RecordReader] = {None: runtime.records}
        self._commits = GroupCommit(runtime.records, self._workspace.store.failovers)
        self._unstored = Unstored(self._workspace.store.intake, self._losses_of)

    async def events(self, request: Request) -> Response:
        """Take one object, an array or JSON Lines, and answer once it is on disk."""
        with self._uploads.charge() as charge:
            try:
                return await self._take(request, charge)
            except (BusyError, StoreError):
                if is_kserve(request.headers):
                    self._unstored.add(_as_refused(request, charge))
                raise

    async def _take(self, request: Request, charge: Charge) -> Response:
        caller, source = caller_of(request), f"http:{random.randbytes(6).hex()}"
        query: Mapping[str, str] = request.query_params if request.scope["query_string"] else {}
        named = _models_named(request)
        for model in named:
            if not caller.sees(model):
                caller.model(self._config, model)  # This refuses it, and nothing is read.
        try:
            body = await self._uploads.receive(request, charge)
            check_parameters(request)
            models = tuple(caller.model(self._config, model) for model in named)
            repair, now = _repair_asked_for(query, caller), time.time()

            def decode() -> Posted:
                records = self._records_in(body, request.headers, caller)
                return Posted(records, source, now, models)

            def read() -> Batch:
                return _confined_to(caller, self._reader_for(caller).read_requests([decode()]))

            sent: Batch | Posted
            if len(body) <= _QUICK_BYTES and not repair and caller.models is None:
                sent = decode()
            else:
                sent = await anyio.to_thread.run_sync(read, limiter=self._reading_threads)
        except InputError as error:
            # A connection that only sat idle is no sign that an event was lost.
            if charge.size or not isinstance(error, TooSlowError):
                await self._count_as_lost(_as_refused(request, charge), source, error)
            raise
        if repair and isinstance(sent, Batch):
            receipt = await anyio.to_thread.run_sync(
                self._replace, sent, repair, limiter=self._repairers
            )
        else:
            receipt = await self._commits.commit(source, sent)
        return _answer(receipt, is_repair=repair is not None)

    def _records_in(self, body: bytes, headers: Mapping[str, str], caller: Caller) -> list[Any]:
        if is_kserve(headers):
            return kserve_records(headers, body, caller.models_in(self._config))
        return decode_all(split_body(body))

    def _reader_for(self, caller: Caller) -> RecordReader:
        """A team's reader, to which the other teams' models do not exist."""
        if caller.models not in self._readers:
            self._readers[caller.models] = RecordReader(caller.models_in(self._config))
        return self._readers[caller.models]

    def _replace(self, batch: Batch, repair: Repair) -> Receipt:
        receipt = Receipt()
        for step in repairing.replace(self._workspace, [batch], repair):
            receipt.add(step)
        return receipt

    async def _count_as_lost(self, refused: Refused, source: str, error: InputError) -> None:
        lost = await anyio.to_thread.run_sync(
            self._losses_of, refused, limiter=self._reading_threads
        )
        lost.rejections.append(Rejection(source, 0, str(error)))
        await self._commits.commit(source, lost)

    def _losses_of(self, refused: Refused) -> Batch:
        caller = refused.caller
        lost = lost_with(refused, self._reader_for(caller), caller.models_in(self._config))
        return _confined_to(caller, lost)


def add_event_route(
    app: FastAPI, runtime: Runtime, uploads: Uploads, repairers: anyio.CapacityLimiter
) -> None:
    app.router.add_api_route(
        "/v1/events",
        _EventIntake(runtime, uploads, repairers).events,
        methods=["POST"],
        route_class_override=_DirectRoute,
        openapi_extra={"requestBody": _EVENTS_BODY, "parameters": [_MODEL, _REPLACE, _REASON]},
    )
