"""Which losses that have an id still stand, once a batch is assembled. No SQL here.

A loss is kept under its id and a name. That is its part, `conflict:` and its part, or `reused:` and
the time of the decision that came under another's id. So a retry loses nothing more.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairgauge.base.arrow import from_numpy
from fairgauge.base.groups import Cell
from fairgauge.counts.events import Loss, cells_of_events
from fairgauge.counts.losses import Cause
from fairgauge.store.decisions.assembly import Assembly

_CONFLICT, _REUSED = "conflict:", "reused:"
LossKey = tuple[str, str]
"""An id and a name."""


class StandingLoss(NamedTuple):
    """A loss under an id that nothing has made good so far."""

    bucket: int
    cell: Cell
    number: int
    """It is 0 for as long as the id is only another model's: see `sharing.py`."""
    whole_row: bool


def part_and_cause(name: str) -> tuple[str, Cause]:
    """The part and the cause that a loss's name stands for."""
    if name.startswith(_REUSED):
        return "decision", "reused"
    if name.startswith(_CONFLICT):
        return name.removeprefix(_CONFLICT), "conflict"
    return name, "rejected"


def conflict_losses(assembly: Assembly, events: pa.RecordBatch) -> dict[int, list[Loss]]:
    """The losses of the events that contradict their rows, by the event's index.

    Each has its name, as the module's docstring describes it, in place of its part.
    """
    indexes = np.flatnonzero(np.any([assembly.reused, *assembly.contradicts.values()], axis=0))
    if not len(indexes):
        return {}
    contradicting, losses = events.take(from_numpy(indexes)), {}
    ids, times = contradicting["id"].to_pylist(), contradicting["time"].to_pylist()
    for index, id_, time, cell in zip(
        indexes.tolist(), ids, times, cells_of_events(contradicting), strict=True
    ):
        parts = [part for part, which in assembly.contradicts.items() if which[index]]
        names = [_CONFLICT + part for part in (["decision"] if "decision" in parts else parts)]
        if assembly.reused[index]:
            names = [f"{_REUSED}{time}"]
        losses[index] = [
            Loss(None, time / 1e6, name, id_, 1, cell, name == names[0]) for name in names
        ]
    return losses


def standing_losses(
    before: Mapping[LossKey, StandingLoss],
    losses: Sequence[Loss],
    assembly: Assembly,
    spare: Collection[str] = (),
) -> dict[LossKey, StandingLoss]:
    """The earlier and the new losses that nothing has made good.

    A lost part stands for as long as its row lacks it, so the order in which the damaged and the
    intact event arrive does not matter.
    """
    standing = {key: loss for key, loss in before.items() if not _is_settled(key, loss, assembly)}
    for loss in losses:
        if loss.id is None:
            continue
        key = loss.id, loss.part
        if not loss.number:
            standing.pop(key, None)
            continue
        claim = StandingLoss(assembly.bucket_at(loss.time), loss.cell, loss.number, loss.whole_row)
        if earlier := standing.get(key):
            # Without times, ids that are reused show only as conflicts, which must stay recent.
            is_conflict = loss.part == _CONFLICT + "decision"
            bucket = max(earlier.bucket, claim.bucket) if is_conflict else earlier.bucket
            whole_row = earlier.whole_row or claim.whole_row
            number = earlier.number or claim.number
            claim = StandingLoss(bucket, earlier.cell or claim.cell, number, whole_row)
        standing[key] = claim
    for (id_, name), held in standing.items():
        if id_ in spare:
            standing[id_, name] = held._replace(number=0)
        elif not held.number and assembly.holds(id_, "decision"):
            standing[id_, name] = held._replace(number=1)
    return dict(_located(standing, assembly))


def _is_settled(key: LossKey, loss: StandingLoss, assembly: Assembly) -> bool:
    """Whether a repair, a revision or a later value has ended a conflict."""
    id_, (part, cause) = key[0], part_and_cause(key[1])
    if cause == "reused":
        return assembly.bucket_of(id_, loss.bucket - 1) == loss.bucket
    return cause == "conflict" and assembly.is_renewed(id_, part)


def _located(
    losses: Mapping[LossKey, StandingLoss], assembly: Assembly
) -> Iterator[tuple[LossKey, StandingLoss]]:
    """The losses whose row lacks the part, moved to that row's bucket and cell if it has them."""
    for (id_, name), loss in losses.items():
        part, cause = part_and_cause(name)
        if cause == "rejected" and assembly.holds(id_, part):
            continue
        if cause == "rejected" or part != "decision":
            cell = tuple(sorted((dict(loss.cell) | dict(assembly.cell_of(id_))).items()))
            yield (id_, name), loss._replace(bucket=assembly.bucket_of(id_, loss.bucket), cell=cell)
        else:
            yield (id_, name), loss
