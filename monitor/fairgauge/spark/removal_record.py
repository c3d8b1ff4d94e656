"""The record of a model's erasures and retractions, as a job reaches it."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fairgauge.base.errors import InputError
from fairgauge.counts.removals import Removals
from fairgauge.spark.posting import ServiceClient
from fairgauge.workspace.workspace import Workspace

_KEYS_AT_ONCE = 20_000
"""So many fit in a request of 1 MiB, which is what proxies let through."""


@dataclass(frozen=True)
class RemovalRecord:
    """The record that the service at `url` keeps, or without one the configuration's store."""

    config: Path
    model: str
    source: str
    url: str | None
    token: str | None = None

    def fetch(self) -> Removals:
        if self.url is not None:
            return self._post(self.url, {})
        with Workspace(self.config) as workspace:
            return workspace.store.removals.of_model(self.model)

    def add_erased_ids(self, keys: Mapping[int, int]) -> None:
        """Have the keys of an erased subject's ids remembered, each with the erasure's time."""
        if self.url is not None:
            pairs = [*keys.items()]
            for first in range(0, len(pairs), _KEYS_AT_ONCE):
                self._post(self.url, {"erased_ids": dict(pairs[first : first + _KEYS_AT_ONCE])})
            return
        with Workspace(self.config) as workspace:
            workspace.store.removals.add_erased_ids(self.model, keys)

    def mark_applied(self, version: int) -> None:
        """Say that neither this source's counts nor its state hold what that version removes."""
        if self.url is not None:
            self._post(self.url, {"applied": version})
            return
        with Workspace(self.config) as workspace:
            workspace.store.removals.mark_applied(self.model, self.source, version)

    def _post(self, url: str, news: Mapping[str, object]) -> Removals:
        body = msgspec.json.encode({"model": self.model, "source": self.source, **news})
        with closing(ServiceClient(url, self.token)) as service:
            answer = service.post("/v1/removals", body)
        try:
            return msgspec.json.decode(answer, type=Removals)
        except (msgspec.DecodeError, UnicodeError):
            raise InputError("the answer is not fairgauge's; check --url") from None
