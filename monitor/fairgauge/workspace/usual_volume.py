"""What a model's feed is expected to do, and how a person changes that expectation."""

import math
from collections.abc import Mapping

from fairgauge.base.times import DAY
from fairgauge.config.model import Model
from fairgauge.counts.volumes import AcceptedLevel
from fairgauge.measure.flow.followed import whole_model
from fairgauge.measure.flow.lapses import ExpectedFlow, allowed_silence
from fairgauge.policy.alerts.alert import AlertKey
from fairgauge.policy.evaluate.guards.flowing import THIN
from fairgauge.store.definitions import model_id
from fairgauge.store.store import Store
from fairgauge.store.volumes import accept_level

# Until a model has history, each rule allows it half of its own window. This stands for them all.
_USUAL_WINDOW = 7 * DAY
_FRESH_FOR = 600


def allowed_silence_of(store: Store, name: str, model: Model, now: float) -> float | None:
    """How old a model's newest decision may get before it is `unknown`. None if it has none."""
    if model.expect_decisions_every is not None:
        return model.expect_decisions_every
    (volumes,) = store.volumes.read(name, (int(now), int(now)), [frozenset()], (), now).values()
    streams = whole_model(volumes, model.bucket).streams
    return allowed_silence(streams, now, ExpectedFlow(THIN, _USUAL_WINDOW))


class AllowedSilences:
    """A cache of `allowed_silence_of`, which changes slowly and which every evaluation needs."""

    def __init__(self, store: Store, models: Mapping[str, Model]) -> None:
        self._store, self._models = store, models
        self._worked_out: dict[str, tuple[float, float]] = {}

    def of(self, name: str, now: float) -> float | None:
        at, allowed = self._worked_out.get(name, (-math.inf, None))
        if abs(now - at) > _FRESH_FOR:
            allowed = allowed_silence_of(self._store, name, self._models[name], now)
            if allowed is not None:
                self._worked_out[name] = now, allowed
        return allowed


def accept_present_volume(store: Store, key: AlertKey, now: float) -> None:
    """Stop expecting the decisions that an `unknown` alert missed, since someone has closed it."""
    running = store.policies.running().get(key.policy)
    rule = running.policy.rule_named(key.rule) if running else None
    with store.write() as connection:
        if rule is None or (stored := model_id(connection, key.model)) is None:
            return
        # An alert with a group speaks for one grouping of its rule, and otherwise for all.
        by = key.by or [name for grouping in rule.groupings for name in grouping]
        attributes = tuple(dict.fromkeys((*rule.each, *rule.within, *rule.where, *by)))
        accept_level(connection, stored, AcceptedLevel(now, attributes))
