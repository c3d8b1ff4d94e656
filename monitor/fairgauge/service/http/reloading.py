"""Puts a changed configuration in force without a restart: all of it, or none."""

import logging
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from starlette.types import Receive, Scope, Send

from fairgauge.base.errors import InputError, StoreError
from fairgauge.read.documents import read_text
from fairgauge.service.http.api import create_app
from fairgauge.service.runtime import Runtime
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_LOOK_EVERY = 2.0


def text_on_disk(path: Path) -> str | None:
    try:
        return read_text(path)
    except InputError:
        return None


class Reloading:
    """The ASGI application, behind which a whole runtime can give way to a new one.

    `text` must have been read before the runtime's configuration was, or a change in between
    would pass for loaded.
    """

    def __init__(self, runtime: Runtime, text: str | None) -> None:
        self.runtime, self._app, self._path = runtime, create_app(runtime), runtime.workspace.path
        self._loaded = self._on_disk = text
        """The configuration's text that is in force, and the file's at the last look."""
        self._asked, self._stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._watch, name="reloading", daemon=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def start(self) -> None:
        self.runtime.start()
        self._thread.start()

    def ask(self, *signal_details: object) -> None:
        """Reload now, whether or not the file has changed."""
        self._asked.set()

    def stop(self) -> None:
        self._stopping = True
        self._asked.set()
        if self._thread.is_alive():
            self._thread.join()
        self.runtime.stop()
        self.runtime.workspace.store.close()

    def _watch(self) -> None:
        while True:
            asked = self._asked.wait(_LOOK_EVERY)
            self._asked.clear()
            if self._stopping:
                return
            # A file that is being saved can be valid and incomplete, so it must hold still.
            before, self._on_disk = self._on_disk, text_on_disk(self._path)
            if asked or before == self._on_disk != self._loaded:
                self._reload()
            elif self._on_disk == self._loaded:
                self.runtime.config_error = None

    def _reload(self) -> None:
        old = self.runtime
        try:
            with ExitStack() as undo:
                workspace = undo.enter_context(
                    Workspace(self._path, connects=True, beside=old.workspace)
                )
                app = create_app(new := Runtime(workspace, old.url))
                if workspace.active_policies.refused - old.workspace.active_policies.refused:
                    raise InputError(
                        f"the policies do not fit it:\n{workspace.active_policies.error}"
                    )
                workspace.store.definitions.record(workspace.config.models, time.time())
                undo.pop_all()
        except Exception as error:
            is_expected = isinstance(error, InputError | StoreError)
            why = str(error) if is_expected else type(error).__name__
            if why != old.config_error:
                message = "configuration refused; the running one stays in force"
                log.error(message, exc_info=not is_expected, extra={"error": why})
            old.config_error = why
            return
        old.stop()
        new.start(is_reload=True)
        self.runtime, self._app, self._loaded = new, app, self._on_disk
        old.workspace.store.close()
        log.info("configuration reloaded")
