"""Counts the events of requests that were refused or could not be stored."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import anyio

from fairgauge.base.errors import StoreError
from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.config.model import Model
from fairgauge.counts.events import Batch
from fairgauge.read.events.loss_reports import LOST_KEY
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.read.formats.kserve import MODEL_HEADER, is_kserve, kserve_records
from fairgauge.read.formats.salvage import as_plain_text, salvage
from fairgauge.service.http.access import Caller
from fairgauge.store.decisions.intake import Intake

_RETRY_SECONDS = 2
_MOST_NAMES = 1000


class Refused(NamedTuple):
    """A request to `/v1/events`, as far as it arrived."""

    caller: Caller
    headers: Mapping[str, str]
    models: tuple[str, ...]
    """The models that the query names."""
    body: bytes
    is_complete: bool
    at: float

    @property
    def default_models(self) -> tuple[str, ...]:
        """Whose its events are if they name no model: the query's, or else KServe's."""
        names = tuple(filter(None, self.models))
        in_header = self.headers.get(MODEL_HEADER)
        return names if names or in_header is None else (in_header,)


def lost_with(refused: Refused, reader: RecordReader, models: Mapping[str, Model]) -> Batch:
    """The request's events as losses. Those with an id stop counting when they arrive."""
    if is_kserve(refused.headers):
        records = kserve_records(refused.headers, as_plain_text(refused.body), models)
    else:
        records = salvage(refused.body, not refused.is_complete)
    known = tuple(name for name in refused.default_models if name in models)
    strangers = [(name, len(records)) for name in refused.default_models if name not in models]
    if strangers and not known:
        return Batch(unconfigured=strangers)
    batch = reader.read_requests([Posted(records, "http", refused.at, known)], refused=True)
    unconfigured = batch.unconfigured + strangers
    return Batch(losses=batch.losses, arrived=batch.arrived, unconfigured=unconfigured)


class Unstored:
    """KServe's requests that found no room or no store. Its logger does not try again.

    They are lost, and wait here, in one event loop's memory, until the store can be told so.
    """

    def __init__(self, intake: Intake, read: Callable[[Refused], Batch]) -> None:
        self._intake, self._read = intake, read
        self._requests: list[Refused] = []
        self._size = 0
        self._without_body = Counter[tuple[Caller, tuple[str, ...]]]()
        self._task: asyncio.Task[None] | None = None

    def add(self, refused: Refused) -> None:
        """Keep a request. Once the bodies fill one request's limit, each further one is a row."""
        size = len(refused.body) + 4096  # For its headers.
        if self._size + size <= MAX_BODY_BYTES:
            self._requests.append(refused)
            self._size += size
        else:
            names = refused.default_models
            is_listed = (refused.caller, names) in self._without_body
            has_room = is_listed or len(self._without_body) < _MOST_NAMES
            self._without_body[refused.caller, names if has_room else ()] += 1
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._record())

    async def _record(self) -> None:
        while self._requests or self._without_body:
            await asyncio.sleep(_RETRY_SECONDS)
            requests, size, without_body = [*self._requests], self._size, self._without_body.copy()
            try:
                await anyio.to_thread.run_sync(self._commit, requests, without_body)
            except StoreError:
                continue
            del self._requests[: len(requests)]
            self._size -= size
            self._without_body -= without_body

    def _commit(
        self, requests: list[Refused], without_body: Mapping[tuple[Caller, tuple[str, ...]], int]
    ) -> None:
        now = time.time()
        reports = [
            Refused(
                caller, {}, names, b'{"%b": {"number": %d}}' % (LOST_KEY.encode(), n), True, now
            )
            for (caller, names), n in without_body.items()
        ]
        self._intake.commit_together([*map(self._read, requests + reports)], now)
