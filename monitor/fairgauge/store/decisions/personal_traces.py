"""What lost and rejected rows leave of a person, and how an erasure finds it.

Ids and subjects go by their `name_digests` here.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import msgspec

from fairgauge.config.model import Fields
from fairgauge.counts.events import Loss
from fairgauge.counts.removals import name_digests
from fairgauge.store.backends.database import Connection, digest, to_json
from fairgauge.store.cell_ids import NO_CELL
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.lost_sums import SumKey, add_lost

NO_NAME = 0
"""The digest that stands for no id."""
_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def record_lost_subjects(
    connection: Connection, cells: Cells, losses: Iterable[Loss], bucket_seconds: int, now: float
) -> None:
    """Note whose the losses were. A loss is found again by its id, or else by bucket and cell."""
    rows = Counter[tuple[int, int, int, str, int]]()
    for loss in losses:
        if loss.subject and loss.id:
            subject, id_ = name_digests([loss.subject, loss.id])
            rows[subject, id_, 0, "", NO_CELL] += 1
        elif loss.subject and loss.cell:
            place = (
                int(loss.time // bucket_seconds) * bucket_seconds,
                loss.part,
                cells.id_of_lost(loss.cell),
            )
            rows[name_digests([loss.subject])[0], NO_NAME, *place] += loss.number
    with connection.at_commit():
        connection.insert(
            "lost_subjects (model, subject_digest, id_digest, bucket, part, cell, n, since)",
            "iiiitiii",
            [(cells.model_id, *key, n, int(now)) for key, n in rows.items()],
            "ON CONFLICT (model, subject_digest, id_digest, bucket, part, cell) "
            "DO UPDATE SET n = lost_subjects.n + excluded.n, since = excluded.since",
        )


def forget_lost_subjects(connection: Connection, model_id: int, before: int) -> None:
    connection.execute(
        "DELETE FROM lost_subjects WHERE model = ? AND since < ?", (model_id, before)
    )


def erase_lost_subjects(
    connection: Connection, model_id: int, subjects: Collection[int]
) -> tuple[set[int], set[int]]:
    """Take the groups out of what some subjects lost without an id. The losses stay counted.

    Returns the ids under which they lost anything else, and the cells that were left.
    """
    deleted = connection.execute(
        "DELETE FROM lost_subjects "
        f"WHERE model = ? AND subject_digest IN ({connection.sql.values('?', 'i')}) "
        "RETURNING id_digest, bucket, part, cell, n",
        (model_id, to_json(sorted(subjects))),
    ).fetchall()
    for id_, bucket, part, cell, n in deleted:
        if id_ == NO_NAME:
            # A retraction or a replay may have taken some back since.
            key = SumKey(bucket, part, "rejected", cell)
            (left,) = connection.execute(
                "SELECT n FROM lost_sums WHERE model = ? AND bucket = ? AND part = ? "
                "AND cause = ? AND cell = ?",
                (model_id, *key),
            ).fetchone() or (0,)
            moved = min(n, left)
            add_lost(connection, model_id, {key: -moved, key._replace(cell=NO_CELL): moved})
    return {id_ for id_, *_ in deleted} - {NO_NAME}, {cell for *_, cell, _ in deleted} - {NO_CELL}


def erase_rejections(
    connection: Connection, model: str, ids: Collection[int], subjects: Collection[int]
) -> int:
    """Remove a model's rejections of these ids and subjects, and those of the subjects' records."""
    listed = connection.sql.values("?", "i")
    deleted = 0
    for condition, wanted in (("id_digest", ids), ("subject_digest", subjects)):
        deleted += connection.execute(
            f"DELETE FROM rejected WHERE model IN (?, '') AND {condition} IN ({listed})",
            (model, to_json(sorted(wanted))),
        ).rowcount
    return deleted


def blank_nameless_rejections(connection: Connection) -> bool:
    """Take the quoted values out of rejections that could be anybody's. Returns if any had one."""
    nameless = "id_digest IS NULL AND subject_digest IS NULL"
    reasons = connection.execute(f"SELECT id, reason FROM rejected WHERE {nameless}").fetchall()
    if not reasons:
        return False
    settings = _texts_in(Fields().model_dump(mode="json"))
    query = "SELECT name, definition FROM models JOIN model_definitions ON model = models.id"
    for name, definition in connection.execute(query).fetchall():
        settings |= {name, *_texts_in(msgspec.json.decode(definition))}

    def blanked(reason: str) -> str:
        return _QUOTED.sub(
            lambda text: text[0] if text[0][1:-1] in settings else "(erased)", reason
        )

    changed = [(new, digest(str(id_)), id_) for id_, old in reasons if (new := blanked(old)) != old]
    connection.executemany("UPDATE rejected SET reason = ?, digest = ? WHERE id = ?", changed)
    connection.execute(f"UPDATE rejected SET id_digest = {NO_NAME} WHERE {nameless}")
    return bool(changed)


def _texts_in(node: object) -> set[str]:
    """Every key and value of some JSON, as text."""
    if isinstance(node, dict):
        return {*node, *_texts_in([*node.values()])}
    if isinstance(node, list):
        return set[str]().union(*map(_texts_in, node))
    return {str(node)}
