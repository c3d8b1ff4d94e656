"""Takes out of the store the group values that nobody has any more, such as one person's free text.

A cell keeps its id and gets a stand-in for the value, so whatever refers to it stays whole.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from fairgauge.base.errors import quote
from fairgauge.base.groups import OVERFLOW, Cell, fold, join_values
from fairgauge.config.model import Attribute
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.policy.alerts.alert import Alert
from fairgauge.store.backends.database import Connection, digest, to_json
from fairgauge.store.decisions.cells import Value, free_values, stored_cells, unheld_values

_A_GROUP = 10
"""A value that more of the erased people had than this is a group's name, not personal text."""
_KEYS_OF_LABELS = ("group", "segment")
"""The labels of an alert that join values without spaces."""


def erase_text(connection: Connection, model_id: int, people: Mapping[int, set[str]]) -> bool:
    """Replace the values that nothing holds by stand-ins, and return whether there were any.

    `people` has the people who were just erased from each cell. Other values go too, such as one
    that a person's later event had replaced, unless a breach is about them. It needs all the rows'
    lock.
    """
    cells, erased_from = stored_cells(connection, model_id), dict[Value, set[str]]()
    for cell, names in people.items():
        for pair in cells.get(cell, ()):
            erased_from.setdefault(_folded(pair), set()).update(names)
    values = {_folded(pair) for pairs in cells.values() for pair in pairs if _is_text(*pair)}
    values -= _configured_values(connection, model_id)
    values -= {value for value, names in erased_from.items() if len(names) > _A_GROUP}
    holders = "counts", "decisions", "lost_sums", "volumes"
    if not (values := unheld_values(connection, model_id, cells, values, holders)):
        return False
    (name,) = connection.execute("SELECT name FROM models WHERE id = ?", (model_id,)).fetchone()
    alerts = _alerts_of(connection, name)
    if not (values := values - (_in_breaches(alerts.values()) - erased_from.keys())):
        return False
    stand_ins: dict[tuple[str, str], str] = {}
    for cell, pairs in sorted(cells.items()):
        gone = [pair for pair in pairs if _folded(pair) in values]
        for pair in gone:
            stand_ins.setdefault(pair, f"(erased {cell})")
        if gone:
            text = to_json([(pair[0], stand_ins.get(pair, pair[1])) for pair in pairs])
            update = "UPDATE cells SET pairs = ?, digest = ? WHERE id = ?"
            connection.execute(update, (text, digest(text), cell))
    free_values(connection, model_id, values)
    connection.execute("UPDATE models SET generation = generation + 1 WHERE id = ?", (model_id,))
    rewording = _Rewording(stand_ins, cells.values())
    _reword_alerts(connection, alerts, rewording)
    _reword_messages(connection, name, rewording)
    return True


def is_stand_in(value: str) -> bool:
    return re.fullmatch(r"\(erased \d+\)", value) is not None


def _folded(pair: tuple[str, str]) -> Value:
    return pair[0], fold(pair[1])


def _is_text(attribute: str, value: str) -> bool:
    """Whether a value came from a sender, and is not one that fairgauge made up."""
    return attribute != LIKELIEST and value != OVERFLOW and not is_stand_in(value)


def _configured_values(connection: Connection, model_id: int) -> set[Value]:
    """The groups that the model's settings name."""
    query = "SELECT definition FROM model_definitions WHERE model = ? ORDER BY id DESC LIMIT 1"
    definition = msgspec.json.decode(connection.execute(query, (model_id,)).fetchone()[0])
    named = set()
    for name, settings in definition.get("attributes", {}).items():
        attribute = Attribute.model_construct(**settings)
        groups = *attribute.aliases.values(), *attribute.probabilities, *attribute.bin_names
        named |= {(name, fold(group)) for group in groups}
    return named


def _alerts_of(connection: Connection, model: str) -> dict[int, Alert]:
    rows = connection.execute("SELECT id, body FROM alerts").fetchall()
    alerts = {id_: msgspec.json.decode(body, type=Alert) for id_, body in rows}
    return {id_: alert for id_, alert in alerts.items() if alert.key.model == model}


def _in_breaches(alerts: Iterable[Alert]) -> set[Value]:
    """The groups that breaches are about, or were compared with."""
    named: set[Value] = set()
    for alert in alerts:
        if alert.key.kind == "breach":
            references = [pair for group in alert.references.values() for pair in group.items()]
            named.update(map(_folded, (*alert.key.segment, *alert.key.group, *references)))
    return named


class _Rewording:
    """Puts stand-ins for values into stored JSON, and leaves its keys and codes as they are."""

    def __init__(self, stand_ins: Mapping[tuple[str, str], str], cells: Collection[Cell]) -> None:
        self._stand_ins = stand_ins
        self._attributes = {name for pairs in cells for name, _ in pairs}
        self._spellings = {
            spelling: stand_in
            for (_, value), stand_in in stand_ins.items()
            for spelling in (value, join_values([value]), quote(value)[1:-1])
        }
        longest_first = sorted(self._spellings, key=len, reverse=True)
        choices = "|".join(map(re.escape, longest_first))
        self._words = re.compile(rf"(?<!\w)(?<!\d[.,])(?:{choices})(?!\w|[.,]\d)")

    def in_words(self, text: str) -> str:
        return self._words.sub(lambda match: self._spellings[match[0]], text)

    def in_alert(self, alert: Alert) -> Alert:
        reworded = self.in_json(msgspec.json.decode(to_json(alert)))
        return msgspec.json.decode(to_json(reworded), type=Alert)

    def in_json(self, node: Any, key: str = "") -> Any:
        match node:
            case [str(name), str(value)] if (name, value) in self._stand_ins:
                return [name, self._stand_ins[name, value]]
            case list():
                return [self.in_json(child, key) for child in node]
            case {"attribute": str(name), "value": str(value)}:
                return node | {"value": self._stand_ins.get((name, value), value)}
            case dict() if node.keys() <= self._attributes:
                return {n: self._stand_ins.get((n, value), value) for n, value in node.items()}
            case dict():
                return {name: self.in_json(child, name) for name, child in node.items()}
            case str() if " " in node or key in _KEYS_OF_LABELS:
                return self.in_words(node)
        return node


def _reword_alerts(
    connection: Connection, alerts: Mapping[int, Alert], rewording: _Rewording
) -> None:
    for id_, alert in alerts.items():
        if (reworded := rewording.in_alert(alert)) != alert:
            update = "UPDATE alerts SET body = ?, fingerprint = ? WHERE id = ?"
            connection.execute(update, (to_json(reworded), reworded.key.fingerprint, id_))
    listed = connection.sql.values("?", "i")
    query = f"SELECT id, text, finding FROM alert_log WHERE alert IN ({listed})"
    for id_, text, stored in connection.execute(query, (to_json([*alerts]),)).fetchall():
        finding = msgspec.json.decode(stored) if stored else None
        words, reworded_finding = rewording.in_words(text), rewording.in_json(finding)
        if (words, reworded_finding) != (text, finding):
            update = "UPDATE alert_log SET text = ?, finding = ? WHERE id = ?"
            connection.execute(update, (words, to_json(reworded_finding) if stored else None, id_))


def _reword_messages(connection: Connection, model: str, rewording: _Rewording) -> None:
    """Reword the waiting notifications, and the gauges that the leader left for other replicas."""
    for id_, stored in connection.execute("SELECT id, alerts FROM outbox").fetchall():
        alerts = msgspec.json.decode(stored, type=list[Alert])
        reworded = [
            rewording.in_alert(alert) if alert.key.model == model else alert for alert in alerts
        ]
        if reworded != alerts:
            update = "UPDATE outbox SET alerts = ? WHERE id = ?"
            connection.execute(update, (to_json(reworded), id_))
    query = "SELECT id, snapshot FROM leader WHERE snapshot IS NOT NULL"
    for id_, stored in connection.execute(query).fetchall():
        snapshot = msgspec.json.decode(stored)
        for sample in snapshot["fairness"]:
            if model in (labels := sample[1]):
                sample[1] = [
                    label if label == model else rewording.in_words(label) for label in labels
                ]
        connection.execute("UPDATE leader SET snapshot = ? WHERE id = ?", (to_json(snapshot), id_))
