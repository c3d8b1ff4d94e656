"""Requests that had no valid token. Anyone can send those, so they change no verdict."""

import logging
import time
from collections import Counter

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOGS = 60


class Denials:
    """Counts refused requests, and logs one a minute for each right. No token is kept."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        """Requests by the right that they needed, since this process read its configuration."""
        self.last_write_at = 0.0
        self._log_again_at: dict[str, float] = {}

    def add(self, needed: str, has_token: bool, peer: str) -> None:
        self.counts[needed] += 1
        if needed == "write":
            self.last_write_at = time.time()
        if (now := time.monotonic()) >= self._log_again_at.get(needed, now):
            self._log_again_at[needed] = now + _SECONDS_BETWEEN_LOGS
            why = "its token is wrong or lacks the right" if has_token else "it has no token"
            details = {"needs": needed, "why": why, "peer": peer, "so_far": self.counts[needed]}
            log.warning("refused a request without a valid token", extra=details)
