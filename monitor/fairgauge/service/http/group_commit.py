"""Requests that arrive during one commit share the next, and so share its wait for the disk."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from fairgauge.base.limits import MAX_BODY_EVENTS
from fairgauge.counts.events import Batch, Receipt
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.store.decisions.intake import Receipts
from fairgauge.store.failovers import Failovers

_Waiting = tuple[Batch | Posted, asyncio.Future[Receipts]]
_LONGEST_GATHERING = 0.01
_TURNS_OF_A_REQUEST = 3
"""The event loop's turns from an answer to that sender's next batch."""


class GroupCommit:
    """Commits the requests of one event loop, in a thread of its own."""

    def __init__(self, reader: RecordReader, intake: Failovers) -> None:
        self._reader = reader
        self._intake, self._thread = intake, ThreadPoolExecutor(1, "http-writer")
        self._waiting: list[_Waiting] = []
        self._writing: asyncio.Task[None] | None = None

    async def commit(self, source: str, sent: Batch | Posted) -> Receipt:
        """Return once a request is on disk. Requests that are still unread are read together."""
        answer: asyncio.Future[Receipts] = asyncio.get_running_loop().create_future()
        self._waiting.append((sent, answer))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write())
        return (await answer)[source]

    async def _write(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            await self._gather()
            group = self._next_group()
            done = loop.run_in_executor(self._thread, self._commit, group)
            await asyncio.wait([done])
            for _, answer in group:
                if answer.cancelled():
                    continue
                if error := done.exception():
                    answer.set_exception(error)
                else:
                    answer.set_result(done.result())

    def _commit(self, group: list[_Waiting]) -> Receipts:
        read = self._reader.read_requests([sent for sent, _ in group if isinstance(sent, Posted)])
        batches = [sent for sent, _ in group if isinstance(sent, Batch)]
        return self._intake.commit_together([*batches, read], time.time())

    async def _gather(self) -> None:
        """Let requests that are being read catch up. An idle service waits for nothing."""
        deadline = time.monotonic() + _LONGEST_GATHERING
        while time.monotonic() < deadline:
            before = len(self._waiting)
            for _ in range(_TURNS_OF_A_REQUEST):
                await asyncio.sleep(0)
            if len(self._waiting) == before:
                return

    def _next_group(self) -> list[_Waiting]:
        """Take as many events as one request may hold, to bound how long the store is locked."""
        count = size = 0
        while count < len(self._waiting) and size < MAX_BODY_EVENTS:
            sent, _ = self._waiting[count]
            size += sent.size if isinstance(sent, Batch) else len(sent.records)
            count += 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group
