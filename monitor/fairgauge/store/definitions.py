"""Each model's definition over time, and the changes that stored counts cannot follow."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from fairgauge.base.errors import InputError, StoreError
from fairgauge.config.definition import Definition, define
from fairgauge.config.model import Model
from fairgauge.store.backends.database import Connection, Tables, to_json
from fairgauge.store.settings_used import counting_stamp


class ModelChange(NamedTuple):
    """A definition that a model took on, and when."""

    at: float
    model: str
    definition: Definition


def model_id(connection: Connection, name: str) -> int | None:
    row = connection.execute("SELECT id FROM models WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def recorded_model_id(connection: Connection, name: str) -> int:
    """The id to write a model's counts under.

    Its definition is recorded first, and again if that is lost.
    """
    if (stored := model_id(connection, name)) is None:
        raise StoreError(f"the definition of model {name} is not in the store yet")
    return stored


def _refuse_change(name: str, old: Definition, new: Definition) -> None:
    """Refuse a change to a setting that is listed as `OnChange.REFUSE`, or a lost attribute."""
    location = f"models.{name}"
    if old["bucket"] != new["bucket"]:
        raise InputError(
            f"{location}.bucket: the store holds this model in buckets of {old['bucket']}; "
            "set it back, or add the model under a new name"
        )
    classes = old.get("classes", [])
    if new.get("classes", [])[: len(classes) or None] != classes:
        held = f"the classes {', '.join(classes)}" if classes else "no classes"
        fix = "keep them in that order and add new ones at the end" if classes else "remove them"
        raise InputError(
            f"{location}.classes: the store holds this model with {held}; {fix}, "
            "or add the model under a new name"
        )
    for attribute, before in old.get("attributes", {}).items():
        after = new.get("attributes", {}).get(attribute)
        if after is None:
            raise InputError(
                f"{location}.attributes: the store holds counts by {attribute}; put it back "
                "(events need not carry it), or add the model under a new name"
            )
        groups = sorted(before.get("probabilities", ()))
        if groups and groups != sorted(after.get("probabilities", ())):
            raise InputError(
                f"{location}.attributes.{attribute}.probabilities: the store holds those of "
                f"{', '.join(groups)}; set them back, or add the model under a new name"
            )
        if before.get("bins") != after.get("bins"):
            raise InputError(
                f"{location}.attributes.{attribute}.bins: the store holds counts with "
                f"{before.get('bins', 'no bins')}; set it back, and add an attribute under a new "
                "name with the same `field` and the new bins"
            )


class Definitions(Tables):
    """The record of every definition that each model has had."""

    def changed(self, models: Mapping[str, Model]) -> dict[str, Definition]:
        """The definitions that differ from the stored ones. Refuses an impossible change."""
        stored, changed = self.latest(), {}
        for name, model in models.items():
            definition = define(model)
            if name in stored:
                _refuse_change(name, stored[name], definition)
            if definition != stored.get(name):
                changed[name] = definition
        return changed

    def record(self, models: Mapping[str, Model], now: float) -> None:
        with self._database.write() as connection:
            self._stamp_first_settings(connection)
            for name, definition in self.changed(models).items():
                insert = "INSERT INTO models (name) VALUES (?) ON CONFLICT DO NOTHING"
                connection.execute(insert, (name,))
                connection.execute(
                    "INSERT INTO model_definitions (model, at, definition) VALUES (?, ?, ?)",
                    (model_id(connection, name), now, to_json(definition)),
                )
            self._stamp_first_settings(connection)

    def _stamp_first_settings(self, connection: Connection) -> None:
        """Note the settings that each new model starts with: see `settings_used.py`.

        In an upgraded store they are those that it last recorded.
        """
        query = "SELECT name FROM models WHERE first_stamp IS NULL"
        if names := [name for (name,) in connection.execute(query)]:
            latest = self.latest()
            connection.executemany(
                "UPDATE models SET first_stamp = ? WHERE name = ?",
                [(counting_stamp(latest[name]), name) for name in names],
            )

    def latest(self) -> dict[str, Definition]:
        """The definition of every model in the store, whether or not it is still configured."""
        return {change.model: change.definition for change in self.history()}

    def history(self) -> list[ModelChange]:
        rows = self._database.rows(
            "SELECT at, name, definition FROM model_definitions AS d "
            "JOIN models ON models.id = d.model ORDER BY d.id"
        )
        return [ModelChange(at, name, json.loads(text)) for at, name, text in rows]
