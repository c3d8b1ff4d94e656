"""The table `shared_ids`: the ids for which several models wait together. See `sharing.py`."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import msgspec
import numpy as np

from fairgauge.counts.removals import digests_of
from fairgauge.store.backends.database import Connection, to_json
from fairgauge.store.decisions.rows import keys_of_digests

Partners = dict[str, frozenset[str]]
"""For some ids, the models that their rows were sent to."""


def _keys(digests: Collection[int]) -> list[int]:
    """The table's keys are `id_keys` of no one model, so one look-up serves all of them."""
    return list(keys_of_digests(0, np.array([*digests], np.int64)).tolist())


def has_shared_ids(connection: Connection) -> bool:
    return connection.execute("SELECT 1 FROM shared_ids LIMIT 1").fetchone() is not None


def shared_among(connection: Connection, ids: Mapping[int, str]) -> dict[str, Partners]:
    """For each model, those of some ids that it waits for. They are given by their digests."""
    id_of = dict(zip(_keys(ids), ids.values(), strict=True))
    rows = connection.execute(
        "SELECT id_key, name, partners FROM shared_ids JOIN models ON models.id = model "
        f"WHERE id_key IN ({connection.sql.values('?', 'i')})",
        (to_json(sorted(id_of)),),
    ).fetchall()
    groups = {text: frozenset(msgspec.json.decode(text)) for text in {row[2] for row in rows}}
    by_model = defaultdict[str, Partners](dict)
    for key, name, text in rows:
        by_model[name][id_of[key]] = groups[text]
    return by_model


def record_shared(connection: Connection, model_id: int, partners: Partners, now: float) -> None:
    texts = {group: to_json(sorted(group)) for group in {*partners.values()}}
    by_key = dict(zip(_keys(digests_of(partners).tolist()), partners.values(), strict=True))
    connection.insert(
        "shared_ids (id_key, model, partners, since)",
        "iiti",
        [(key, model_id, texts[by_key[key]], int(now)) for key in sorted(by_key)],
        "ON CONFLICT (id_key, model) DO UPDATE SET partners = excluded.partners",
    )


def forget_shared(connection: Connection, model_id: int, digests: Collection[int]) -> None:
    """Forget that a model waits for some ids, which are given as their `name_digests`."""
    if digests:
        listed = connection.sql.values("?", "i")
        delete = f"DELETE FROM shared_ids WHERE id_key IN ({listed}) AND +model = ?"
        connection.execute(delete, (to_json(sorted(_keys(digests))), model_id))
