"""Loads a file into the store, without counting anyone twice."""

import time
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

from fairgauge.counts.events import Receipt, Repair
from fairgauge.counts.file_plan import IdColumns, Intent, LoadPlan, NewFile
from fairgauge.read.events.files import EventFile
from fairgauge.store.takeovers import record_heir_of_file
from fairgauge.workspace import repairing
from fairgauge.workspace.changed_ids import OldIds, earlier_ids
from fairgauge.workspace.derived_sums import with_sums
from fairgauge.workspace.loading import commit_all
from fairgauge.workspace.workspace import Workspace


def ingest(
    workspace: Workspace,
    source: EventFile,
    intent: Intent,
    repair: Repair,
    read_with: Iterable[IdColumns] = (),
) -> Iterator[Receipt]:
    """Load a file. `repair` goes on the record for whatever the file replaces.

    `read_with` are other ids that it was once read with, which no model's history shows.
    Raises OverlapError, before it changes anything, if the user must say what the rows are.
    """
    store = workspace.store
    if (file := source.describe(store.files.has_any_without_ids)) is None:
        yield from _load(workspace, source, intent, repair)
        return
    with store.repairs.making(repair) as still_going:
        old_ids = OldIds(workspace, repair, still_going)
        plan = begin_load(workspace, source, file, intent, old_ids, read_with)
        yield from _load(workspace, source, intent, repair)
        finish_load(workspace, file, plan, old_ids)
    yield Receipt(duplicates=int((~plan.is_due).sum()), taken_out=old_ids.taken_out)


def begin_load(
    workspace: Workspace,
    source: EventFile,
    file: NewFile,
    intent: Intent,
    old_ids: OldIds,
    read_with: Iterable[IdColumns] = (),
) -> LoadPlan:
    """Decide which rows of a file of decisions are due, and make way for them."""
    given_up = [ids for ids, until in earlier_ids(workspace).items() if until >= file.span.first]
    old_ids.settle(source.readings([*given_up, *read_with], time.time), intent)
    files = workspace.store.files
    plan = files.plan(file, intent, time.time(), source.find_copy, old_ids.taken_out > 0)
    source.follow(plan)
    record_heir_of_file(workspace.store.database, workspace.config.models, file, plan)
    if file.id_columns and len(plan.rows):
        old_ids.settle(source.readings_without_ids(time.time), intent)
    make_way(workspace, file, plan, old_ids)
    return plan


def finish_load(workspace: Workspace, file: NewFile, plan: LoadPlan, old_ids: OldIds) -> None:
    """Note that a file's rows are stored. If this never runs, its next load makes up for it."""
    files = workspace.store.files
    if outdated := files.replaced_meanwhile(file, plan.rows[plan.is_due]):
        for model in file.models:
            old_ids.take_out(model, dict.fromkeys(outdated))
    files.finish(file, plan.finishes)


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
