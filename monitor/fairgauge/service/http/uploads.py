"""Receives request bodies, within limits on their size, their time and the memory that all hold."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.read.formats.decoding import TooLargeError

# Past either of these, senders are told to wait, so that no queue grows.
MAX_WAITING_REQUESTS = 256
MAX_WAITING_BYTES = 4 * MAX_BODY_BYTES
IDLE_SECONDS = 10
BODY_SECONDS = 60
_REFUSED_BODY_SECONDS = 1
# The server buffers this much for any connection anyway, so large uploads need not hold it up.
_SMALL_BYTES = 64 * 1024
_TOO_LARGE = f"the body is larger than {MAX_BODY_BYTES:,} bytes; split it"


class BusyError(Exception):
    """Too much is waiting to be stored."""


class TooSlowError(InputError):
    """The body did not arrive in time."""


@dataclass
class Charge:
    """The memory that one request holds, or that all of them do."""

    requests: int = 0
    size: int = 0
    body: bytes | bytearray = b""
    """What has arrived of one request. After a refusal, it tells what was lost."""
    is_complete: bool = False


class Uploads:
    """The bodies that one event loop holds. Each is charged for what has arrived of it so far."""

    def __init__(self) -> None:
        self._total = Charge()

    @contextmanager
    def charge(self) -> Iterator[Charge]:
        """One request's charge, which is lifted when the block ends."""
        charge = Charge()
        try:
            yield charge
        finally:
            self._total.requests -= charge.requests
            self._total.size -= charge.size

    async def receive(self, request: Request, charge: Charge) -> bytes:
        """The whole body. Only once it is here does the request count as waiting."""
        refusal = None
        if request.headers.get("content-encoding", "identity") != "identity":
            refusal = InputError("compressed bodies are not read; send the JSON as it is")
        elif int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            refusal = TooLargeError(_TOO_LARGE)
        if refusal:
            with suppress(InputError, BusyError, ClientDisconnect):
                await self._read(request, charge, _REFUSED_BODY_SECONDS)
            raise refusal
        await self._read(request, charge, BODY_SECONDS)
        charge.body = body = bytes(charge.body)
        return body

    async def body(self, request: Request) -> bytes:
        """The whole body of a request that is charged only while it arrives."""
        with self.charge() as charge:
            return await self.receive(request, charge)

    async def _read(self, request: Request, charge: Charge, seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        charge.body = body = bytearray()
        try:
            async with asyncio.timeout(min(IDLE_SECONDS, seconds)) as timer:
                async for chunk in request.stream():
                    body += chunk
                    charge.is_complete = not chunk  # The last is empty.
                    self._add(charge, len(chunk), charge.is_complete)
                    timer.reschedule(min(clock() + IDLE_SECONDS, deadline))
        except TimeoutError:
            how = f"paused for {IDLE_SECONDS} seconds, or took more than {BODY_SECONDS} to arrive"
            raise TooSlowError(f"the body {how}") from None

    def _add(self, charge: Charge, size: int, is_complete: bool) -> None:
        for account in (charge, self._total):
            account.size += size
            account.requests += int(is_complete)
        if charge.size > MAX_BODY_BYTES:
            raise TooLargeError(_TOO_LARGE)
        if self._total.requests > MAX_WAITING_REQUESTS:
            raise BusyError
        if self._total.size > MAX_WAITING_BYTES and charge.size > _SMALL_BYTES:
            raise BusyError
