"""Runs jobs at intervals of the monotonic clock.

A scheduler that keeps due times by the wall clock would, once a clock that was 60 days ahead is
set right, do nothing for 60 days.
"""

import logging
import threading
import time
from collections.abc import Callable

from fairgauge.base.errors import StoreError

log = logging.getLogger(__name__)


class Scheduler:
    """Repeats jobs, each in a thread of its own, so a receiver that hangs delays nothing else."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._stop = threading.Event()

    @property
    def running(self) -> bool:
        return bool(self._threads) and all(thread.is_alive() for thread in self._threads)

    def every(
        self, seconds: float, name: str, job: Callable[[], None], at_once: bool = False
    ) -> None:
        """Start repeating a job. A run that takes longer than the interval delays the next."""

        def repeat() -> None:
            wait, failed = 0 if at_once else seconds, f"{name} failed and will be tried again"
            while not self._stop.wait(wait):
                started = time.monotonic()
                try:
                    job()
                except StoreError as error:
                    log.error(failed, extra={"error": str(error)})
                except Exception:
                    log.exception(failed)
                # The pause after an overrun lets waiting writers have the store's lock.
                wait = max(seconds - (time.monotonic() - started), seconds / 10)

        thread = threading.Thread(target=repeat, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def shutdown(self) -> None:
        """Stop repeating, and block until the jobs that are running have finished."""
        self._stop.set()
        for thread in self._threads:
            thread.join()
