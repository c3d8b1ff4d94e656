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
    """Record a refused body. One that names no model may be of any of the sender's `models`."""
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
    for model in names:
        refused = holes_in(body, model, models[model], now)
        store.pushed.refuse(refused)
        source = refused.source
    reason = "".join(char if char.isprintable() else "?" for char in str(error))
    batch.rejections.append(Rejection(f"counts:{source}", 0, reason))
    store.intake.commit(batch, now)
