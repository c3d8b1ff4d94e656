"""Carries a retraction of some groups over to decisions whose group was still on its way."""

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.arrow import from_texts
from fairgauge.counts.decisions import MISSING
from fairgauge.counts.events import Repair
from fairgauge.store.backends.database import Connection
from fairgauge.store.decisions.cells import Cells
from fairgauge.store.decisions.change import NULL, Change, emptied
from fairgauge.store.decisions.losses import withdraw_losses
from fairgauge.store.decisions.retracted_ids import remember_rows
from fairgauge.store.decisions.rows import DecisionTable
from fairgauge.store.removals import retracted_periods
from fairgauge.store.repairs import record_repair


def retract_regrouped(
    connection: Connection,
    model: str,
    bucket_seconds: int,
    cells: Cells,
    change: Change,
    sent: Ints,
    now: float,
) -> None:
    """Take out the rows that a change has given a group which was retracted after it was sent.

    `sent` is by row, and NULL for those whose attributes it has left alone.
    """
    before, after, is_candidate = change.before, change.after, sent != NULL
    if not is_candidate.any():
        return
    table = DecisionTable(connection, cells.model_id)
    for name, period in retracted_periods(connection, model).items():
        is_inside = (after["bucket"] >= period.start) & (after["bucket"] < period.end)
        if not (suspects := is_candidate & is_inside & (sent <= period.at)).any():
            continue
        cell_ids = {*before["cell"][suspects].tolist(), *after["cell"][suspects].tolist()} - {NULL}
        groups = {cell: dict(cells.pairs_of(cell)) for cell in cell_ids}
        retracted_cells = [cell for cell in cell_ids if period.has_cell(groups[cell])]
        # A decision that had a group already was judged by it, or was sent to mend the period.
        judged_cells = retracted_cells + [
            cell for cell in cell_ids if groups[cell].keys() >= period.where.keys()
        ]
        stood = (before["decision"] != MISSING) & np.isin(before["cell"], judged_cells)
        if not (taken := suspects & np.isin(after["cell"], retracted_cells) & ~stood).any():
            continue
        is_candidate &= ~taken
        rows = table.fetch(from_texts(after["id"][taken].tolist()))
        remember_rows(connection, model, name, rows, now)
        table.apply(gone := Change(rows, emptied(rows)), now)
        withdraw_losses(connection, cells.model_id, rows["id_key"].tolist())
        span = int(rows["bucket"].min()), int(rows["bucket"].max()) + bucket_seconds
        repair = Repair("retract", name)
        record_repair(connection, repair, model, int(taken.sum()), span, now, [gone.counts()])
