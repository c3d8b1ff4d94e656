"""Every policy version that has been in force, and each switch."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from fairgauge.config.definition import defined_model
from fairgauge.config.model import Model
from fairgauge.policy.spec.coverage import fitted
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.store.backends.database import Database, Tables
from fairgauge.store.definitions import Definitions, ModelChange

_parse = lru_cache(maxsize=1024)(PolicyFile.parse)


class Switch(NamedTuple):
    """One moment at which a policy came into force, changed its version or was withdrawn."""

    at: float
    policy: str
    file: PolicyFile | None
    """None when the policy was withdrawn."""


class Policies(Tables):
    """The part of the store that holds the policies' versions and switches."""

    def __init__(self, database: Database, models: Mapping[str, Model]) -> None:
        super().__init__(database)
        self._models = models
        self._fitted: dict[tuple[str, str], tuple[list[ModelChange], PolicyFile]] = {}
        """By a file's text and source: the definitions that it was fitted to, and the result."""

    def fit(self, file: PolicyFile) -> PolicyFile:
        """The file, with its `only_for` rules naming the models that they watch."""
        if not any(rule.only_for for rule in file.policy.rules):
            return file
        changes, key = self._definitions_under(file), (file.text, file.source)
        if key not in self._fitted or self._fitted[key][0] != changes:
            earlier = [(change.model, defined_model(change.definition)) for change in changes]
            self._fitted[key] = changes, fitted(file, self._models, earlier)
        return self._fitted[key][1]

    def _definitions_under(self, file: PolicyFile) -> list[ModelChange]:
        """The definitions that models have had since a version first came into force."""
        query = "SELECT min(at) FROM policy_switches WHERE policy = ? AND version = ?"
        ((since,),) = self._database.rows(query, (file.policy.name, file.policy.version))
        if since is None:
            return []
        changes = Definitions(self._database).history()
        then = {change.model: change for change in changes if change.at <= since}
        return [*then.values(), *(change for change in changes if change.at > since)]

    def version(self, policy: str, version: str) -> PolicyFile | None:
        query = "SELECT text, source FROM policy_versions WHERE policy = ? AND version = ?"
        rows = self._database.rows(query, (policy, version))
        return next((self.fit(_parse(*row)) for row in rows), None)

    def history(self) -> list[Switch]:
        rows = self._database.rows(
            "SELECT at, policy, text, source FROM policy_switches "
            "LEFT JOIN policy_versions USING (policy, version) ORDER BY id"
        )
        return [
            Switch(at, name, self.fit(_parse(text, source)) if text else None)
            for at, name, text, source in rows
        ]

    def running(self, at: float = math.inf) -> dict[str, PolicyFile]:
        """What the service had in force at a time; by default, last."""
        latest = {switch.policy: switch.file for switch in self.history() if switch.at <= at}
        return {name: file for name, file in sorted(latest.items()) if file is not None}

    def first_switches(self) -> dict[str, Switch]:
        """Each policy's first switch: when it came into force, and in which version."""
        return {switch.policy: switch for switch in reversed(self.history())}

    def activate(self, chosen: Mapping[str, PolicyFile], now: float) -> list[Switch]:
        """Record that exactly these versions are in force, and return what that changed."""
        with self._database.write() as connection:
            running = self.running()
            switches = [Switch(now, name, None) for name in running if name not in chosen]
            for name, file in chosen.items():
                if name not in running or running[name].policy.version != file.policy.version:
                    switches.append(Switch(now, name, file))
                    connection.execute(
                        "INSERT INTO policy_versions VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                        (name, file.policy.version, file.source, file.text, file.sha256),
                    )
            connection.executemany(
                "INSERT INTO policy_switches (at, policy, version) VALUES (?, ?, ?)",
                [(at, name, file.policy.version if file else None) for at, name, file in switches],
            )
        return switches
