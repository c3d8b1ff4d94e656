"""Puts what becomes of one source's polls in the store and in the log."""

import logging
import re
import time
import traceback
from collections.abc import Mapping

from fairgauge.base.errors import InputError, StoreError
from fairgauge.config.sources import PolledSource
from fairgauge.counts.events import StaleOffsetError
from fairgauge.sources.poller import Progress
from fairgauge.store.source_standings import SourceStandings

log = logging.getLogger(__name__)


class PollRecord:
    """The writer of one source's standing. It logs each failure once, and then its end."""

    def __init__(self, source: PolledSource, standings: SourceStandings) -> None:
        self._source, self._standings = source, standings
        self._logged: set[str] = set()
        """The failures since the last success, without the numbers that differ at each try."""
        self._has_failed = self._is_silent = False
        self._token: str | None = None
        # A poller gives these only when they change, so they are kept until they are stored.
        self._figures: Mapping[str, int] | None = None
        self._remarks: tuple[str, ...] | None = None
        self._logged_remarks: set[str] = set()

    def step(self, progress: Progress) -> None:
        if progress.figures is not None:
            self._figures = progress.figures
        if progress.remarks is not None:
            self._remarks = progress.remarks
            self._log_remarks(progress.remarks)
        if self._standings.record_progress(
            self._source,
            progress.token,
            progress.caught_up_at,
            self._figures,
            self._remarks,
            progress.is_midway,
        ):
            self._figures = self._remarks = None
        # Otherwise an error stays until a poll has ended, since it may come at its last step.
        works_off_backlog = progress.token != self._token and progress.caught_up_at is None
        if self._is_silent or (self._has_failed and works_off_backlog):
            self._standings.clear_error(self._source)
            self._has_failed = self._is_silent = False
        self._token = progress.token

    def _log_remarks(self, remarks: tuple[str, ...]) -> None:
        for remark in remarks:
            if _without_numbers(remark) not in self._logged_remarks:
                log.warning("a source needs a look", extra=self._details(remark=remark))
        self._logged_remarks = set(map(_without_numbers, remarks))

    def success(self) -> None:
        self._standings.record_success(self._source, time.time())
        if self._logged:
            log.info("a source is read again", extra=self._details())
        self._logged, self._has_failed, self._is_silent = set(), False, False

    def silence(self, words: str) -> None:
        """Note that a poll gets no answer, unless an earlier one has already said what is wrong."""
        if not (self._has_failed or self._is_silent):
            self._log(words)
            self._standings.record_error(self._source, words, time.time())
            self._is_silent = True

    def failure(self, error: BaseException) -> None:
        """Note why a poll failed. Only our own errors are known to hold no secret."""
        if isinstance(error, InputError | StaleOffsetError):
            self._log(words := str(error))
        elif isinstance(error, StoreError):
            words = "its rows could not be written to the store; see the service's log"
            self._log(f"the store failed: {error}")
        else:
            words = f"reading it raised {type(error).__name__}; the service's log says where"
            self._log(words, exception=_frames(error))
        self._has_failed, self._is_silent = True, False
        self._standings.record_error(self._source, words, time.time())

    def _log(self, error: str, **more: str) -> None:
        if (failure := _without_numbers(error)) not in self._logged:
            self._logged.add(failure)
            message = "a source's poll failed and will be tried again"
            log.error(message, extra=self._details(error=error, **more))

    def _details(self, **details: str) -> dict[str, str]:
        return {"source": self._source.name, **details}


def _without_numbers(text: str) -> str:
    return re.sub(r"\d[\d,]*", "0", text)


def _frames(error: BaseException) -> str:
    """A traceback without the exception's message, which may quote a URL or a row."""
    kind = type(error)
    return "".join(traceback.format_tb(error.__traceback__)) + f"{kind.__module__}.{kind.__name__}"
