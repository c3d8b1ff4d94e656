"""The route through which a job that counts elsewhere follows erasures and retractions."""

from typing import Annotated

import anyio
import msgspec
from fastapi import FastAPI, Request, Response

from fairgauge.service.http.access import caller_of
from fairgauge.service.http.answers import JSON_BODY, as_json, decode_body
from fairgauge.service.http.uploads import Uploads
from fairgauge.workspace.workspace import Workspace

_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class _Report(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    source: Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00]+$")] = "spark"
    erased_ids: dict[_Int64, _Int64] = {}
    applied: _Int64 | None = None


def add_removal_route(app: FastAPI, workspace: Workspace, uploads: Uploads) -> None:
    record = workspace.store.removals

    # It is a POST, since the keys are for those who may write, and not for those who may read.
    @app.post("/v1/removals", openapi_extra=JSON_BODY)
    async def removals(request: Request) -> Response:
        """Give a model's erasures and retractions, and take note of what a job has applied."""
        with uploads.charge() as charge:
            told = decode_body(await uploads.receive(request, charge), _Report)
        model = caller_of(request).model(workspace.config, told.model)

        def answer() -> Response:
            if told.erased_ids:
                record.add_erased_ids(model, told.erased_ids)
            if told.applied is not None:
                record.mark_applied(model, told.source, told.applied)
            return as_json(record.of_model(model))

        return await anyio.to_thread.run_sync(answer)
