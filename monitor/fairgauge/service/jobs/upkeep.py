"""Applies a replica's configuration to the store, unless another replica has a newer one."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from pydantic import SecretStr

from fairgauge.base.errors import InputError
from fairgauge.base.times import ALL_TIME, Period
from fairgauge.config.service import Config
from fairgauge.notify.receivers.destinations import destinations
from fairgauge.policy.measurement.periods import learning_reach, reach
from fairgauge.store.backends.database import digest, to_json
from fairgauge.store.leadership import Configuration
from fairgauge.workspace.lags import read_until
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)


def _settings_digest(config: Config) -> str:
    """A digest of what the leader acts on. Replicas may differ in such things as their address."""

    def reveal(value: object) -> str:
        return value.get_secret_value() if isinstance(value, SecretStr) else str(value)

    settings = config.model_dump(
        include={"models", "receivers", "retention", "sources"}, exclude_defaults=True
    )
    text = json.dumps(settings, default=reveal, sort_keys=True)
    # A new URL or key for a receiver is a newer configuration, and a slow hash keeps it secret.
    return hashlib.scrypt(text.encode(), salt=b"fairgauge", n=2**13, r=8, p=1, dklen=16).hex()


class Upkeep:
    """A replica's housekeeping: the lead, the models' definitions and expiry."""

    def __init__(self, workspace: Workspace) -> None:
        self._config, self._store = workspace.config, workspace.store
        self._active_policies = workspace.active_policies
        self._settings = _settings_digest(self._config)
        self._outdated: bool | None = None
        """Whether another replica had a newer configuration at the last claim. None before one."""
        self._losses_met = 0

    def claim(self, now: float) -> None:
        """Claim the lead, and bring the store in line with this configuration if it may."""
        store, files = self._store, self._active_policies.files
        versions = sorted((file.policy.name, file.policy.version) for file in files or ())
        policies = None if files is None else digest(to_json(versions))
        with store.write():
            store.clock.begin(now)
            store.leadership.claim(Configuration(self._settings, policies))
            outdated = store.leadership.is_outdated()
            losses = len(store.database.lost_periods)
            if outdated and not self._outdated:
                log.warning("another replica has a newer configuration; this one defers to it")
            elif not outdated and (self._outdated is not False or losses > self._losses_met):
                self._record_definitions(now)
            if not outdated:
                store.source_standings.register(self._config.sources)
            if self._config.sources and store.leadership.holds():
                store.source_standings.record_service(now)
            if not outdated and store.leadership.holds():
                names = [to.name for to in destinations(self._config.receivers)]
                if orphans := store.outbox.keep_only(names):
                    details = {"messages": orphans}
                    log.warning("dropped messages for removed receivers", extra=details)
        self._outdated, self._losses_met = outdated, losses

    def _record_definitions(self, now: float) -> None:
        try:
            self._store.definitions.record(self._config.models, now)
        except InputError as error:
            if self._outdated is None:
                raise
            # The replica that has gone added an attribute, say. This one must go on monitoring.
            log.error("this configuration no longer fits the store", extra={"error": str(error)})

    def expire(self, now: float) -> bool:
        """Do a bounded amount of expiry. Returns whether more is left."""
        store, config = self._store, self._config
        if store.leadership.may_remove():
            kept_for = max(model.label_wait for model in config.models.values())
            store.source_marks.forget_removed({s.key for s in config.sources}, now, kept_for)
        read = partial(read_until, store, config, now=now)
        return store.expiry.step(now, config.retention, self._needed, read)

    def _needed(self, at: float) -> Mapping[str, list[Period]]:
        """The periods that rules read from this time on, by model."""
        models, policies = self._config.models, self._active_policies.from_time(at)
        if policies is None:
            return {name: [ALL_TIME] for name in models}
        needed: defaultdict[str, list[Period]] = defaultdict(list)
        for rule in (rule for policy in policies for rule in policy.rules):
            for name in rule.models(models):
                times = rule, models[name], at, at + rule.delay
                if rule.is_drift:
                    needed[name] += reach(*times)
                needed[name] += learning_reach(*times)
        return needed
