"""Loads a file into the store, without counting anyone twice."""

import time
from collections.abc import Iterator
from functools import cache
from itertools import product

from fairgauge.counts.events import Receipt, Repair
from fairgauge.counts.file_plan import Intent, LoadPlan, NewFile
from fairgauge.read.events.files import EventFile
from fairgauge.workspace import repairing
from fairgauge.workspace.changed_ids import OldIds, earlier_ids
from fairgauge.workspace.derived_sums import with_sums
from fairgauge.workspace.loading import commit_all
from fairgauge.workspace.workspace import Workspace


def ingest(
    workspace: Workspace, source: EventFile, intent: Intent, repair: Repair
) -> Iterator[Receipt]:
    """Load a file. `repair` goes on the record for whatever the file replaces.

    Raises OverlapError, before it changes anything, if the user must say what the rows are.
    """
    store = workspace.store
    if (file := source.describe(store.files.has_any_without_ids)) is None:
        yield from _load(workspace, source, intent, repair)
        return
    with store.repairs.making(repair) as still_going:
        old_ids = OldIds(workspace, repair, still_going)
        given_up = [
            ids for ids, until in earlier_ids(workspace).items() if until >= file.span.first
        ]
        old_ids.settle(source.readings(given_up, time.time), intent)
        plan = store.files.plan(file, intent, time.time(), source.find_copy, old_ids.taken_out > 0)
        source.follow(plan)
        if file.id_columns and len(plan.rows):
            old_ids.settle(source.readings_without_ids(time.time), intent)
        make_way(workspace, file, plan, old_ids)
        yield from _load(workspace, source, intent, repair)
        if outdated := store.files.replaced_meanwhile(file, plan.rows[plan.is_due]):
            for model in file.models:
                old_ids.take_out(model, dict.fromkeys(outdated))
        store.files.finish(file, plan.finishes)
    yield Receipt(duplicates=int((~plan.is_due).sum()), taken_out=old_ids.taken_out)


def _load(
    workspace: Workspace, source: EventFile, intent: Intent, repair: Repair
) -> Iterator[Receipt]:
    intake = workspace.store.intake
    batches = source.batches(
        time.time, cache(lambda file: intake.first_loaded_at(file, time.time()))
    )
    if intent == "replace":
        return with_sums(workspace, repairing.replace(workspace, batches, repair))
    return with_sums(workspace, commit_all(batches, intake))


def make_way(workspace: Workspace, file: NewFile, plan: LoadPlan, old_ids: OldIds) -> None:
    """Take out the rows that this load replaces, or that one which was cut off has left."""
    for model, (old, new) in product(file.models, plan.renamed):
        old_ids.carry_erasures_of_rows(model, old, new)
    if plan.kept is not None and len(plan.kept.to_take_out):
        for model in plan.kept.models:
            old_ids.take_out(model, dict.fromkeys(plan.kept.to_take_out.ids()))
        workspace.store.files.taken_out(file)
