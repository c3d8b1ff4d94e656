"""The route by which `send` learns which rows of a file the store already has."""

import time

import anyio
import numpy as np
from fastapi import FastAPI, Request, Response

from fairgauge.base.arrays import pack
from fairgauge.base.errors import InputError
from fairgauge.counts.file_plan import OverlapError
from fairgauge.read.file_notice import FileAnswer, FileNotice
from fairgauge.service.http.access import Caller, caller_of
from fairgauge.service.http.answers import JSON_BODY, as_json, decode_body
from fairgauge.service.http.uploads import Uploads
from fairgauge.workspace.authorship import new_repair
from fairgauge.workspace.changed_ids import OldIds
from fairgauge.workspace.ingesting import make_way
from fairgauge.workspace.workspace import Workspace


def add_file_routes(app: FastAPI, workspace: Workspace, uploads: Uploads) -> None:
    files, planners = workspace.store.files, anyio.CapacityLimiter(1)

    @app.post("/v1/files", openapi_extra=JSON_BODY)
    async def announce_file(request: Request) -> Response:
        """Tell `fairgauge send` which of a file's rows are new, and under which ids."""
        with uploads.charge() as charge:
            notice = decode_body(await uploads.receive(request, charge), FileNotice)
            caller = caller_of(request)
            return await anyio.to_thread.run_sync(answer, notice, caller, limiter=planners)

    def answer(notice: FileNotice, caller: Caller) -> Response:
        visible = caller.models_in(workspace.config)
        models = tuple(name for name in visible if name in notice.models or not notice.models)
        if len(notice.prints) % 16:
            raise InputError("prints: must hold 16 bytes for each row")
        prints, now = np.frombuffer(notice.prints, "<i8"), time.time()
        if not models:  # Its rows will be rejected, with the reason.
            return Response(status_code=204)
        if notice.asks_only:
            return as_json(files.has_any_without_ids(notice.file(models, prints)))
        if notice.finished is not None:
            files.finish(notice.file(models, prints), notice.finished)
            files.forget_upload(notice.upload)
            return Response(status_code=204)
        if notice.first + len(prints) // 2 < notice.rows:
            files.gather(notice.upload, notice.first, prints, now)
            return Response(status_code=204)
        file = notice.file(models, np.append(files.gathered(notice.upload), prints))
        if len(file.prints) != notice.rows:
            raise InputError("some of the file's fingerprints are missing; send it again")
        try:
            plan = files.plan(file, "add" if notice.add else "load", now)
        except OverlapError as error:
            return as_json({"error": str(error)}, 409)
        repair = new_repair("replace", caller.author(), None, file.name)
        make_way(workspace, file, plan, OldIds(workspace, repair))
        arrays = plan.rows.origins, plan.rows.numbers, plan.is_due.astype(np.int64)
        origins, numbers, is_due = map(pack, arrays)
        finishes = sorted(plan.finishes)
        return as_json(
            FileAnswer(plan.rows.digests, origins, numbers, is_due, plan.notice, finishes)
        )
