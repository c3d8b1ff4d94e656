"""Loads a file into the store, without counting anyone twice."""

import time
from collections.abc import Iterator
from functools import cache

from fairgauge.counts.events import Receipt, Repair
from fairgauge.counts.file_plan import Intent, NewFile, Plan
from fairgauge.read.events.files import EventFile
from fairgauge.workspace import repairing
from fairgauge.workspace.changed_ids import earlier_ids, settle_old_ids, take_out
from fairgauge.workspace.loading import commit_all
from fairgauge.workspace.workspace import Workspace


def ingest(
    workspace: Workspace, source: EventFile, intent: Intent, repair: Repair
) -> Iterator[Receipt]:
    """`repair` goes on the record for whatever the file replaces.

    Raises OverlapError, before it changes anything, if the user must say what the rows are.
    """
    store, plan = workspace.store, None
    if file := source.describe(store.files.has_any_without_ids):
        old_ids = [ids for ids, until in earlier_ids(workspace).items() if until >= file.span.first]
        taken = settle_old_ids(workspace, source.readings(old_ids, time.time), intent, repair)
        plan = store.files.plan(file, intent, time.time(), source.find_copy, taken > 0)
        source.follow(plan)
        if file.id_columns and len(plan.rows):
            taken += settle_old_ids(
                workspace, source.readings_without_ids(time.time), intent, repair
            )
        taken += take_out_replaced(workspace, file, plan, repair)
        yield Receipt(duplicates=int((~plan.is_due).sum()), taken_out=taken)

    @cache
    def first_loaded_at(digest: str) -> float:
        return store.intake.first_loaded_at(digest, time.time())

    batches = source.batches(time.time, first_loaded_at)
    if intent == "replace":
        yield from repairing.replace(workspace, batches, repair)
    else:
        yield from commit_all(batches, store.intake)
    if file and plan:
        store.files.finish(file, plan.finishes)


def take_out_replaced(workspace: Workspace, file: NewFile, plan: Plan, repair: Repair) -> int:
    """The rows that this load replaces, or that one which was cut off has left."""
    if plan.kept is None or not len(plan.kept.to_take_out):
        return 0
    ids = dict.fromkeys(plan.kept.to_take_out.ids())
    taken = sum(take_out(workspace, model, ids, repair) for model in plan.kept.models)
    workspace.store.files.taken_out(file)
    return taken
