"""The policies on disk, and which of them are in force."""

import time
from pathlib import Path

from fairgauge.base.errors import InputError
from fairgauge.config.service import Config
from fairgauge.policy.spec.check import check_policy
from fairgauge.policy.spec.rules import Policy
from fairgauge.policy.spec.versions import PolicyFile, in_force, refuse_rewrite
from fairgauge.read.documents import parse_policies, read_policy_texts
from fairgauge.store.store import Store

_SETTLE_SECONDS = 0.1


class ActivePolicies:
    def __init__(self, path: Path | None, config: Config, store: Store) -> None:
        self._path, self._config, self._store = path, config, store
        self._texts: dict[str, str] | None = None
        self.files: list[PolicyFile] | None = None if path else []
        """The last good set; None if there has been none since the start."""
        self._parsed: list[PolicyFile] | None = self.files
        """The last set that could be parsed, even if it was then refused."""
        self.error: str | None = None
        """Why what is on disk now is being refused."""

    def reload(self) -> None:
        """Read everything, check everything, then swap. A refusal changes only `error`."""
        if self._path is None:
            return
        try:
            texts = read_policy_texts(self._path)
            if texts != self._texts:
                if self._texts is not None:
                    # A save in progress can look like a shorter policy, or a withdrawn one.
                    time.sleep(_SETTLE_SECONDS)
                    if texts != read_policy_texts(self._path):
                        return
                self._parsed = files = parse_policies(self._path, texts)
                for file in files:
                    check_policy(file, self._config)
                    known = self._store.policies.version(file.policy.name, file.policy.version)
                    refuse_rewrite(file, known)
                self._texts, self.files = texts, files
            self.error = None
        except InputError as error:
            self.error = str(error)

    def load(self) -> None:
        """The first read. Bad files are an error only if there is nothing to fall back on."""
        self.reload()
        empty = self._path is not None and self._path.is_dir() and not any(self._path.iterdir())
        if self.error and not empty and not self._store.policies.running():
            raise InputError(self.error)

    def at(self, time: float) -> dict[str, PolicyFile]:
        """The versions in force at a time, by policy."""
        running = self._store.policies.running(time)
        return running if self.files is None else in_force(self.files, running, time)

    def to_enforce(self, now: float) -> dict[str, PolicyFile]:
        """As `at`, except that an outdated replica keeps the versions that a newer one chose."""
        outdated = self._store.leadership.is_outdated()
        return self._store.policies.running() if outdated else self.at(now)

    def from_time(self, time: float) -> list[Policy] | None:
        """Every version that is or may be in force at this time or later.

        None if that cannot be known, because the files have not been readable since the start.
        """
        running = self._store.policies.running()
        if self._parsed is None and running:
            return None
        on_disk = [*(self.files or ()), *(self._parsed or ())]
        files = [*running.values(), *self.at(time).values()]
        files += in_force(self._parsed or (), {}, time).values()
        return [file.policy for file in files + [file for file in on_disk if file.starts > time]]
