"""Puts a refused body of finished counts on record, as holes in its source's buckets."""

from collections.abc import Mapping

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.counts.events import Batch, Rejection
from fairgauge.read.refused_counts import holes_in, read_refused
from fairgauge.workspace.workspace import Workspace


def record_refusal(
    workspace: Workspace, content: bytes, models: Mapping[str, Model], error: InputError, now: float
) -> None:
    """`models` are those of the sender. A body that names none could have been any one's."""
    body, store = read_refused(content), workspace.store
    name, source, batch = body.get("model"), "", Batch()
    if not isinstance(name, str):
        names = [*models]
    elif name in models:
        names = [name]
    else:
        names = []
        holes = holes_in(body, name, Model(), now).holes
        batch.unconfigured.append((name, sum(sum(hole.decisions.values()) for hole in holes)))
    for each in names:
        refused = holes_in(body, each, models[each], now)
        store.pushed.refuse(refused)
        source = refused.source
    reason = "".join(sign if sign.isprintable() else "?" for sign in str(error))
    batch.rejections.append(Rejection(f"counts:{source}", 0, reason))
    store.intake.commit(batch, now)
