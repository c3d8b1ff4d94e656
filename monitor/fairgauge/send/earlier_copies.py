"""Finds out which rows of a file were sent before: from the service, or from a local record."""

import dataclasses
import os
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import Protocol

import httpx
import msgspec
import numpy as np
from msgspec.structs import replace

from fairgauge.base.arrays import unpack
from fairgauge.base.errors import InputError, StoreError
from fairgauge.config.model import Model
from fairgauge.counts.file_plan import LoadPlan, NewFile, OverlapError
from fairgauge.counts.file_rows import FileRows
from fairgauge.read.file_notice import MOST_ROWS, ROWS_IN_A_REQUEST, FileAnswer, FileNotice
from fairgauge.store.backends.database import digest
from fairgauge.store.files import Files
from fairgauge.store.store import open_database


class EarlierCopies(Protocol):
    """What a target knows of the files that were sent to it before."""

    def has_any_without_ids(self, file: NewFile) -> bool:
        """Whether a file with ids must be compared with an earlier one that had none."""

    def plan(self, file: NewFile, add: bool) -> LoadPlan | None:
        """Which rows to send, or None for all. Raises OverlapError if the user must decide."""

    def finish(self, file: NewFile, finished: Collection[str]) -> None:
        """Note that every row has been delivered."""

    def head(self, file: NewFile, plan: LoadPlan) -> str | None:
        """What the store may know an earlier copy by, if one could have gone unnoticed."""


class AskedOfService:
    """The `EarlierCopies` of a service, which is asked through `POST /v1/files`."""

    def __init__(self, post: Callable[[str, bytes], httpx.Response]) -> None:
        """`post` takes a path and a body, and retries until it has an answer."""
        self._post, self._upload = post, uuid.uuid4().hex

    def has_any_without_ids(self, file: NewFile) -> bool:
        return self._ask(replace(self._notice(file), asks_only=True)) == b"true"

    def plan(self, file: NewFile, add: bool) -> LoadPlan | None:
        if (rows := len(file.prints)) > MOST_ROWS:
            raise InputError(f"a file without ids may have {MOST_ROWS:,} rows; split it")
        notice = replace(self._notice(file), add=add, rows=rows)
        pairs = np.column_stack([file.prints, file.times[:rows]])
        for first in range(0, max(rows, 1), ROWS_IN_A_REQUEST):
            prints = pairs[first : first + ROWS_IN_A_REQUEST].astype("<i8").tobytes()
            content = self._ask(replace(notice, first=first, prints=prints))
        if not content:
            return None
        try:
            answer = msgspec.json.decode(content, type=FileAnswer)
        except (msgspec.DecodeError, UnicodeError):
            raise InputError("the answer is not fairgauge's; check --url") from None
        ids = FileRows(file.prints, unpack(answer.origins), unpack(answer.numbers), answer.digests)
        is_due, finishes = unpack(answer.is_due) > 0, frozenset(answer.finishes)
        return LoadPlan(ids, is_due, notice=answer.notice, finishes=finishes)

    def finish(self, file: NewFile, finished: Collection[str]) -> None:
        self._ask(replace(self._notice(file), finished=sorted(finished)))

    def head(self, file: NewFile, plan: LoadPlan) -> str | None:
        return None

    def _notice(self, file: NewFile) -> FileNotice:
        names = file.digest, file.name, [*file.models]
        return FileNotice(self._upload, *names, file.span, [*file.id_columns])

    def _ask(self, notice: FileNotice) -> bytes:
        response = self._post("/v1/files", msgspec.json.encode(notice))
        if response.is_success:
            return response.content
        if response.status_code == 413:
            raise InputError("a proxy before the service must take requests of 1 MiB (HTTP 413)")
        try:
            reason = str(response.json()["error"])[:2000]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"the answer (HTTP {response.status_code}) is not a receipt; check --url, and that "
                "the service is no older than this command"
            ) from None
        raise (OverlapError if response.status_code == 409 else InputError)(reason)


class RememberedHere:
    """The `EarlierCopies` of a topic.

    A topic cannot be asked, so this machine remembers the files without ids that it sent.
    """

    def __init__(self, servers: Collection[str], topic: str) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        self._path = state / "fairgauge" / f"sent-{digest(repr((sorted(servers), topic)))}.db"

    def has_any_without_ids(self, file: NewFile) -> bool:
        return False

    def plan(self, file: NewFile, add: bool) -> LoadPlan | None:
        if file.id_columns:
            return None
        file = file if file.models else dataclasses.replace(file, models=("",))
        try:
            path = self._path.expanduser()
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with closing(open_database(path)) as database:
                files = Files(database, dict.fromkeys(file.models, Model()))
                plan = files.plan(file, "add" if add else "load", time.time())
        except OverlapError:
            raise
        except (OSError, RuntimeError, InputError, StoreError):
            if add:
                return None
            raise InputError(
                f"{self._path.parent} cannot be written, so a file without ids cannot be compared "
                "with those sent before; set XDG_STATE_HOME, or use --add if all its rows are new"
            ) from None
        return plan

    def finish(self, file: NewFile, finished: Collection[str]) -> None:
        """A broker's receipt does not show that the rows were counted, so all stay due."""

    def head(self, file: NewFile, plan: LoadPlan) -> str | None:
        if not file.head or plan.rows.digests != (file.digest,):
            return None
        return digest(repr((file.name, file.models, file.span.first, file.head)))
