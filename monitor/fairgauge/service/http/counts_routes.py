"""The routes that take finished counts: a body in one request, or in pieces."""

import hashlib
import time
from collections.abc import Callable, Mapping
from typing import Annotated

import anyio
import msgspec
from fastapi import FastAPI, Query, Request, Response

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.read.formats.salvage import as_plain_text
from fairgauge.read.pushed import read_push
from fairgauge.service.http.access import Caller, caller_of
from fairgauge.service.http.answers import JSON_BODY, as_json, decode_body
from fairgauge.service.http.uploads import Uploads
from fairgauge.store.count_pieces import Upload
from fairgauge.workspace import repairing
from fairgauge.workspace.refused_counts import record_refusal
from fairgauge.workspace.workspace import Workspace

PieceNumber = Annotated[int, Query(ge=1, le=1000)]


class _Named(msgspec.Struct):
    model: str


def add_counts_routes(
    app: FastAPI,
    workspace: Workspace,
    uploads: Uploads,
    repairers: anyio.CapacityLimiter,
    models_of: Callable[[Caller], Mapping[str, Model]],
) -> None:
    def refuse(caller: Caller, body: bytes, error: InputError) -> None:
        record_refusal(workspace, as_plain_text(body), models_of(caller), error, time.time())

    def take(caller: Caller, body: bytes) -> Response:
        caller.model(workspace.config, decode_body(body, _Named).model)
        push = read_push(body, models_of(caller), time.time())
        answer = repairing.take_counts(workspace, push, caller.author(push.by))
        return as_json(answer, 409 if "held" in answer else 200)

    @app.post("/v1/counts", openapi_extra=JSON_BODY)
    async def counts(request: Request) -> Response:
        """Take finished counts. Those of one source, model and bucket replace the earlier ones."""
        caller = caller_of(request)
        with uploads.charge() as charge:
            try:
                body = await uploads.receive(request, charge)
                return await anyio.to_thread.run_sync(take, caller, body, limiter=repairers)
            except InputError as error:
                if charge.body:
                    body = bytes(charge.body)
                    await anyio.to_thread.run_sync(refuse, caller, body, error, limiter=repairers)
                raise

    def take_piece(caller: Caller, upload: Upload, number: int, piece: bytes) -> Response:
        body = workspace.store.count_pieces.add(upload, number, piece, time.time())
        if body is None:
            return as_json({"piece": number}, 202)
        try:
            if hashlib.sha256(body).hexdigest() != upload.sha256:
                raise InputError("sha256: is not that of the pieces together")
            return take(caller, body)
        except InputError as error:
            refuse(caller, body, error)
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
            arguments = caller, upload, piece, content
            return await anyio.to_thread.run_sync(take_piece, *arguments, limiter=repairers)
