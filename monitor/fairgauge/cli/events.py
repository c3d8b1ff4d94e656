"""Commands about events: ingest and rejected."""

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_time
from fairgauge.cli import inputs, options
from fairgauge.cli.kept_out import TO_LOAD_THE_FILE, tell_kept_out, were_any_read
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace
from fairgauge.cli.output import plural, print_json, print_table, say, warn
from fairgauge.report.tables import DisplayRow, DisplayTable, word_columns

if TYPE_CHECKING:
    from fairgauge.cli.load_totals import LoadTotals
    from fairgauge.store.store import Store


def ingest(
    file: inputs.File = None,
    sql: inputs.Sql = None,
    table: inputs.SqlTable = None,
    query: inputs.SqlQuery = None,
    source_name: Annotated[
        str | None,
        typer.Option(
            "--source",
            metavar="NAME",
            help="Poll this source once. With a file of a folder source, load only that file.",
        ),
    ] = None,
    config: options.Config = DEFAULT_CONFIG,
    model: options.ModelsOfRows = None,
    at: options.TimeOfRows = None,
    subjects: Annotated[
        bool, typer.Option("--subjects", help="The rows are people, not decisions.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="It corrects what is stored under its ids, or an earlier copy of it."
        ),
    ] = False,
    add: options.Add = False,
    reason: options.Reason = None,
    by: options.Author = None,
    date_format: options.DateFormat = None,
    decimal: options.DecimalMark = None,
    real: options.Real = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
    format_: options.Format = "table",
) -> None:
    """Load a file or a table into the store. Loading it again changes nothing."""
    from rich.console import Console
    from rich.progress import Progress

    from fairgauge.cli import source_load
    from fairgauge.cli.load_totals import LoadTotals
    from fairgauge.counts.file_plan import OverlapError
    from fairgauge.read.events.files import EventFile
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.workspace import ingesting
    from fairgauge.workspace.authorship import new_repair
    from fairgauge.workspace.changed_ids import earlier_ids

    if (reason or by) and not replace:
        raise InputError("--reason and --by go with --replace")
    if subjects and model:
        raise InputError("--subjects takes no --model: people's attributes serve every model")
    intent = options.intent(replace, add)
    # Any load may have to finish a replacement that was cut off, even where there is no login.
    author = options.author(by) if replace else "ingest"
    progress = Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )
    totals = LoadTotals(replace)
    if source_name is None or (file, sql, table, query) != (None,) * 4:
        inputs.check_input(file, sql, table, query)
    with open_workspace(config) as workspace, progress, ExitStack() as until_loaded:
        models, store = workspace.config.models, workspace.store
        task = progress.add_task("Checking", total=None)
        file_options = FileOptions(encoding, sheet, date_format, decimal, tuple(real or ()))
        names = [workspace.config.model(name)[0] for name in model or ()]
        request = source_load.Request(
            source_name=source_name,
            file=file,
            sql=sql,
            table=table,
            query=query,
            models=names,
            subjects=subjects,
            file_options=file_options,
            is_special=replace or add or at is not None,
        )
        if polled := source_load.source_to_poll(workspace, request):
            progress.update(task, description="Loading")
            standing = source_load.load_source(workspace, polled, totals)
            progress.stop()
            shown = file or f"source {polled.name}"
            _report_load(shown, totals, _waiting_ids(store), format_, is_replacement=False)
            source_load.report_standing(polled.name, standing)
            if totals.counts["rejected"]:  # Otherwise there may just be nothing new.
                _require_rows(shown, totals)
            return
        source: EventFile
        if source_name is None:
            data = until_loaded.enter_context(inputs.open_input(file, sql, table, query))
            old_ids = earlier_ids(workspace)
            source, read_with = (
                EventFile(data, models, names, at, file_options, subjects, old_ids),
                [],
            )
        elif file is None or names or at is not None or subjects or file_options != FileOptions():
            raise InputError(source_load.OWN_OPTIONS)
        else:
            from fairgauge.sources.folders.by_hand import file_of_source

            source = until_loaded.enter_context(file_of_source(workspace, source_name, str(file)))
            data, read_with = source.file, [*source.read_with]
        store.definitions.record(models, time.time())
        repair = new_repair("replace", author, reason, data.name)
        try:
            for receipt in ingesting.ingest(workspace, source, intent, repair, read_with):
                totals.add(receipt)
                progress.update(task, description="Loading", total=1, completed=source.table.done)
        except OverlapError as error:
            raise InputError(f"{data}: {error}") from None
        waiting = _waiting_ids(store)

    for notice in source.notices:
        warn(notice)
    _report_load(str(data), totals, waiting, format_, replace)
    _require_rows(str(data), totals)


def _waiting_ids(store: "Store") -> int:
    return sum(feed.waiting for feed in store.health.feeds().values())


def _report_load(
    file: str, totals: "LoadTotals", waiting: int, format_: str, is_replacement: bool
) -> None:
    """Say what became of a file's rows."""
    totals.show(file, format_)
    if is_replacement:
        for_retracted = "A label needs its decision: load the decisions first."
        for_conflicts = "Each id should be in it once."
    else:
        for_retracted = TO_LOAD_THE_FILE
        for_conflicts = (
            "They may count as lost. If they are corrections, load the file again with "
            "--replace. If they are other decisions, add the time's column to `fields.id`."
        )
    tell_kept_out(totals.counts, format_, for_retracted)
    if waiting and format_ != "json":
        say(f"The store holds {plural(waiting, 'id')} with no decision yet.")
    if conflicts := totals.counts["conflicts"]:
        rows = plural(conflicts, "row")
        warn(f"WARNING: {rows} differed from one already stored under the same id. {for_conflicts}")


def _require_rows(file: str, totals: "LoadTotals") -> None:
    """Raise unless some of a file's rows could be read."""
    if were_any_read(totals.counts):
        return
    if first_reason := next(iter(totals.reasons.counts), None):
        raise InputError(f"{file}: every row was rejected: {first_reason}")
    raise InputError(f"{file}: there are no rows")


def rejected(
    config: options.Config = DEFAULT_CONFIG,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="Show the latest so many.")] = 100,
    source: Annotated[str, typer.Option(help="Only sources whose name holds this.")] = "",
    format_: options.Format = "table",
) -> None:
    """List the events that could not be read, and why."""
    with open_workspace(config) as workspace:
        latest = workspace.store.health.rejected(limit, source)
    if format_ == "json":
        keys = "source", "position", "reason", "partial"
        records = [
            {"at": format_time(at)} | {key: getattr(rejection, key) for key in keys}
            for at, rejection in latest
        ]
        print_json({"rejected": records})
    elif latest:
        rows = [
            DisplayRow([format_time(at), event.source, str(event.position), event.reason])
            for at, event in latest
        ]
        print_table(DisplayTable(word_columns("Arrived", "Source", "Position", "Reason"), rows))
        if len(latest) == limit:
            say(f"These are the latest {limit:,}. --limit shows more.")
    else:
        say("No rejected events.")
