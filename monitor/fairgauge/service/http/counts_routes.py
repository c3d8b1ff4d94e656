"""The routes that take finished counts: a body in one request, or in pieces."""

import hashlib
import time
from functools import partial
from typing import Annotated

import anyio
import msgspec
from fastapi import FastAPI, Query, Request, Response

from fairgauge.base.errors import InputError
from fairgauge.read.formats.salvage import as_plain_text
from fairgauge.read.pushed import read_push
from fairgauge.service.http.access import Caller, caller_of
from fairgauge.service.http.answers import JSON_BODY, as_json, decode_body
from fairgauge.service.http.parameters import check_parameters
from fairgauge.service.http.uploads import Uploads
from fairgauge.store.count_pieces import Upload
from fairgauge.workspace import repairing
from fairgauge.workspace.refused_counts import record_refusal
from fairgauge.workspace.workspace import Workspace

PieceNumber = Annotated[int, Query(ge=1, le=1000)]


class _Named(msgspec.Struct):
    """The one key of a body of counts that must be checked before the rest is read."""

    model: str


def _take(workspace: Workspace, caller: Caller, body: bytes) -> Response:
    caller.model(workspace.config, decode_body(body, _Named).model)  # This refuses another team's.
    push = read_push(body, caller.models_in(workspace.config), time.time())
    answer = repairing.take_counts(workspace, push, caller.author(push.by))
    return as_json(answer, 409 if "held" in answer else 200)


def _count_as_lost(workspace: Workspace, caller: Caller, body: bytes, error: InputError) -> None:
    models = caller.models_in(workspace.config)
    record_refusal(workspace, as_plain_text(body), models, error, time.time())


def _take_piece(
    workspace: Workspace, caller: Caller, upload: Upload, number: int, piece: bytes
) -> Response:
    body = workspace.store.count_pieces.add(upload, number, piece, time.time())
    if body is None:
        return as_json({"piece": number}, 202)
    try:
        if hashlib.sha256(body).hexdigest() != upload.sha256:
            raise InputError("sha256: is not that of the pieces together")
        return _take(workspace, caller, body)
    except InputError as error:
        _count_as_lost(workspace, caller, body, error)
        raise


def add_counts_routes(
    app: FastAPI, workspace: Workspace, uploads: Uploads, repairers: anyio.CapacityLimiter
) -> None:
    @app.post("/v1/counts", openapi_extra=JSON_BODY)
    async def counts(request: Request) -> Response:
        """Take finished counts. Those of one source, model and bucket replace the earlier ones."""
        caller = caller_of(request)
        with uploads.charge() as charge:
            try:
                body = await uploads.receive(request, charge)
                check_parameters(request)
                take = partial(_take, workspace, caller, body)
                return await anyio.to_thread.run_sync(take, limiter=repairers)
            except InputError as error:
                if charge.body:
                    count = partial(_count_as_lost, workspace, caller, bytes(charge.body), error)
                    await anyio.to_thread.run_sync(count, limiter=repairers)
                raise

    @app.post("/v1/counts/pieces")
    async def counts_in_pieces(
        request: Request,
        model: str,
        sha256: Annotated[str, Query(pattern="^[0-9a-f]{64}$")],
        piece: PieceNumber,
        pieces: PieceNumber,
    ) -> Response:
        """Take a piece of a body of counts. Once all have come, it is taken as a whole."""
        caller = caller_of(request)
        with uploads.charge() as charge:
            content = await uploads.receive(request, charge)
            if piece > pieces:
                raise InputError(f"piece: must be from 1 to {pieces}")
            upload = Upload(caller.model(workspace.config, model), sha256, pieces)
            take = partial(_take_piece, workspace, caller, upload, piece, content)
            return await anyio.to_thread.run_sync(take, limiter=repairers)
