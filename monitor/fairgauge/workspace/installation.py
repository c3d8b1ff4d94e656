"""Keeps apart the alerts of installations that notify the same receivers."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from fairgauge.config.service import SQLITE_PREFIX, Config
from fairgauge.policy.alerts.alert import INSTANCE_LABEL, Alert, Whereabouts
from fairgauge.store.store import Store


class Installation:
    """One service with its replicas.

    An id in the store could not stand for it, since a copy of the store would have the same.
    """

    def __init__(self, config: Config, store: Store) -> None:
        self._labels: dict[str, str] = {}
        address = config.listen
        if config.external_url:
            url = urlsplit(config.external_url)
            address = url.netloc.rpartition("@")[2] + url.path.rstrip("/")
            self._labels = {INSTANCE_LABEL: address}
        self._whereabouts = Whereabouts(address, _place_of_store(config, store))

    def telling(self, alert: Alert, receivers: Sequence[str]) -> Alert:
        """A firing alert as it is to be stored, once further receivers are sent it."""
        return replace(
            alert,
            # Receivers know an alert by its labels, so those stay while any has it.
            labels=alert.labels if alert.told else alert.labels | self._labels,
            told=(*alert.told, *receivers),
            told_by=self._whereabouts,
            incident_keys=alert.incident_keys | dict.fromkeys(receivers, new_incident_key()),
        )

    def taking_over(self, alert: Alert) -> Alert:
        """An open alert from the store, which may be a copy of another installation's.

        A new address alone, or a moved or restored store alone, is still this installation. With
        both, what the receivers hold is the original's to end, so they are told afresh.
        """
        here, there = self._whereabouts, alert.told_by
        if not alert.told or there == here:
            return alert
        if there and there.address != here.address and there.store != here.store:
            labels = {name: text for name, text in alert.labels.items() if name != INSTANCE_LABEL}
            return replace(alert, labels=labels, told=(), told_by=None)
        return replace(alert, told_by=here)


def _place_of_store(config: Config, store: Store) -> str:
    """A digest of the file's full path, or of the database's URL without its login."""
    place = config.store.rpartition("@")[2]
    if config.store.startswith(SQLITE_PREFIX):
        place = str(Path(store.database.backend.name).resolve())
    return hashlib.sha256(place.encode(errors="replace")).hexdigest()[:16]


def new_incident_key() -> str:
    """A key that is random, because a restore or a failover gives an alert's id out again."""
    return f"fairgauge-{uuid.uuid4().hex}"
