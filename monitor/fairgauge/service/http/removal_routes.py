"""The routes that take decisions out, and the one by which a job elsewhere follows that."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import Annotated

import anyio
import msgspec
from fastapi import FastAPI, Query, Request, Response

from fairgauge.base.times import parse_time
from fairgauge.service.http.access import caller_of
from fairgauge.service.http.answers import JSON_BODY, as_json, decode_body
from fairgauge.service.http.uploads import Uploads
from fairgauge.workspace import repairing
from fairgauge.workspace.leftovers import leftovers
from fairgauge.workspace.workspace import Workspace

_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class _Report(msgspec.Struct, forbid_unknown_fields=True):
    """What a job says of the removals that it has applied."""

    model: str
    source: Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00]+$")] = "spark"
    erased_ids: dict[_Int64, _Int64] = {}
    applied: _Int64 | None = None


class _Retraction(msgspec.Struct, forbid_unknown_fields=True, rename={"start": "from"}):
    """The body of a request to take a period's decisions out."""

    model: str
    start: str | float
    to: str | float
    reason: str
    where: dict[str, str | list[str]] = {}
    dry_run: bool = False
    by: str | None = None


def add_retraction_route(
    app: FastAPI, workspace: Workspace, uploads: Uploads, repairers: anyio.CapacityLimiter
) -> None:
    @app.post("/v1/retractions", openapi_extra=JSON_BODY)
    async def retractions(request: Request) -> Response:
        """Take a period's decisions out, with their labels."""
        asked, caller = decode_body(await uploads.body(request), _Retraction), caller_of(request)
        caller.model(workspace.config, asked.model)  # This refuses another team's.
        start, end = parse_time(asked.start), parse_time(asked.to)
        where = {
            name: [values] if isinstance(values, str) else values
            for name, values in asked.where.items()
        }
        how = where, caller.author(asked.by), asked.reason, asked.dry_run, time.time()
        retract = partial(repairing.retract, workspace, asked.model, start, end, *how)
        return as_json(await anyio.to_thread.run_sync(retract, limiter=repairers))


def add_erasure_routes(app: FastAPI, workspace: Workspace) -> None:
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
        # None stands for every model, also those that are no longer configured.
        models = [None] if caller.models is None else sorted(caller.models)
        for model in models:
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
        caller = caller_of(request)
        if caller.models is not None:
            model = caller.model(workspace.config, model)
        erased = workspace.erase(model, id, None, time.time(), caller.author(), reason)
        return erasure_answer(erased, [model] if model else None)


def add_removal_route(app: FastAPI, workspace: Workspace, uploads: Uploads) -> None:
    removal_record = workspace.store.removals

    # It is a POST, since the keys are for those who may write, and not for those who may read.
    @app.post("/v1/removals", openapi_extra=JSON_BODY)
    async def removals(request: Request) -> Response:
        """Give a model's erasures and retractions, and take note of what a job has applied."""
        report = decode_body(await uploads.body(request), _Report)
        model = caller_of(request).model(workspace.config, report.model)

        def answer() -> Response:
            if report.erased_ids:
                removal_record.add_erased_ids(model, report.erased_ids)
            if report.applied is not None:
                removal_record.mark_applied(model, report.source, report.applied)
            return as_json(removal_record.of_model(model))

        return await anyio.to_thread.run_sync(answer)
