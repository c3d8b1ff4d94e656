"""The record of erasures and retractions: keyed hashes and periods, with no id or subject."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import msgspec

from fairgauge.counts.events import Repair
from fairgauge.counts.removals import RetractedPeriod, keyed_digests
from fairgauge.store.backends.database import Connection, to_json

EVERY_MODEL = ""
"""The model of an erasure that also holds for models that are added later."""
KeyKind = Literal["subject", "id"]
_WHERE = msgspec.json.Decoder(dict[str, list[str]]).decode


class Removal(msgspec.Struct, frozen=True, omit_defaults=True):
    """One erasure or retraction."""

    name: str
    """The name of its repair."""
    model: str
    at: int
    """In microseconds since the epoch."""
    author: str
    reason: str
    source: str
    period: RetractedPeriod | None = None
    """Only a retraction has one."""
    is_done: bool = True
    """A retraction goes on the record before its first step."""

    @classmethod
    def of(
        cls, repair: Repair, model: str, at: int, period: RetractedPeriod | None = None
    ) -> "Removal":
        who_and_why = repair.author, repair.reason, repair.source
        return cls(repair.name, model, at, *who_and_why, period, is_done=period is None)

    @property
    def repair(self) -> Repair:
        kind: Literal["retract", "erase"] = "retract" if self.period else "erase"
        return Repair(kind, self.name, self.author, self.reason, self.source)


def add_removal(connection: Connection, removal: Removal) -> None:
    """Put a removal on the record, or note that it is done. It needs all the rows' lock."""
    version = max(removal.at, latest_version(connection) + 1)
    connection.execute(
        "INSERT INTO removals (name, model, at, author, reason, source, is_done, version) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name, model) "
        f"DO UPDATE SET is_done = {connection.sql.greatest}(removals.is_done, excluded.is_done)",
        (*msgspec.structs.astuple(removal)[:6], removal.is_done, version),
    )
    if period := removal.period:
        connection.execute(
            "INSERT INTO retractions (name, model, at, first, last, groups) "
            "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (
                removal.name,
                removal.model,
                period.at,
                period.start,
                period.end,
                to_json(period.where),
            ),
        )


def all_removals(connection: Connection) -> list[Removal]:
    query = "SELECT DISTINCT model FROM retractions"
    periods = {
        name: period
        for (model,) in connection.execute(query).fetchall()
        for name, period in retracted_periods(connection, model).items()
    }
    query = "SELECT name, model, at, author, reason, source, is_done FROM removals ORDER BY version"
    return [
        Removal(name, model, at, author, reason, source, periods.get(name), bool(is_done))
        for name, model, at, author, reason, source, is_done in connection.execute(query)
    ]


def latest_version(connection: Connection) -> int:
    """The version of the record over all models, or 0 if nothing was ever removed."""
    return int(connection.execute("SELECT coalesce(max(version), 0) FROM removals").fetchone()[0])


def removals_version(connection: Connection, model: str) -> int:
    """The version of a model's record, or 0 if nothing was ever removed from it.

    It is a time in microseconds, no earlier than the model's latest erasure or retraction.
    """
    latest = "coalesce((SELECT max(version) FROM removals WHERE model = ?), 0)"
    return int(
        max(connection.execute(f"SELECT {latest}, {latest}", (model, EVERY_MODEL)).fetchone())
    )


def stored_secrets(connection: Connection) -> list[str]:
    """The secrets of the keyed hashes. A restored record may have brought more than one."""
    return [text for (text,) in connection.execute("SELECT secret FROM secrets ORDER BY number")]


def add_secret(connection: Connection, secret: str) -> None:
    connection.execute(
        "INSERT INTO secrets SELECT coalesce(max(number), 0) + 1, ? FROM secrets WHERE true "
        "ON CONFLICT DO NOTHING",
        (secret,),
    )


def new_keys(connection: Connection, digests: Sequence[int]) -> list[int]:
    """The keys under which to remember some `name_digests`. It needs all the rows' lock."""
    if not stored_secrets(connection):
        add_secret(connection, secrets.token_hex(16))
    return keyed_digests(stored_secrets(connection)[0], digests)


def remember_keys(
    connection: Connection, model: str, kind: KeyKind, times: Mapping[int, int]
) -> None:
    """Put erased keys on the record. `times` says when each was erased."""
    connection.insert(
        "erased_keys (key, model, kind, at)",
        "itti",
        [(key, model, kind, at) for key, at in sorted(times.items())],
        "ON CONFLICT (key, model, kind) "
        f"DO UPDATE SET at = {connection.sql.greatest}(erased_keys.at, excluded.at)",
    )


def erased_keys(
    connection: Connection, model: str | None, kind: KeyKind, keys: Collection[int] | None = None
) -> dict[int, int]:
    """The time at which each of some keys, or of all, was erased from a model, or from any."""
    if keys is not None and not keys:
        return {}
    source = "erased_keys WHERE"
    if keys is not None:
        wanted = connection.sql.values(":keys", "i")
        source = f"({wanted}) AS wanted CROSS JOIN erased_keys WHERE erased_keys.key = value AND"
    of_model = "" if model is None else " AND model IN (:model, :every)"
    rows = connection.execute(
        f"SELECT erased_keys.key, at FROM {source} kind = :kind{of_model} ORDER BY at",
        {"model": model, "every": EVERY_MODEL, "kind": kind, "keys": to_json(sorted(keys or ()))},
    )
    return dict(rows.fetchall())


def retracted_periods(connection: Connection, model: str) -> dict[str, RetractedPeriod]:
    """A model's retractions, by their names."""
    query = "SELECT name, first, last, groups, at FROM retractions WHERE model = ? ORDER BY at"
    return {
        name: RetractedPeriod(first, last, _WHERE(groups), at)
        for name, first, last, groups, at in connection.execute(query, (model,))
    }
