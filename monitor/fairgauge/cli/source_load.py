"""`ingest` of a whole source: whether the command line names one, and its single poll."""

import time
from dataclasses import dataclass, replace

from fairgauge.base.errors import InputError
from fairgauge.cli.inputs import url_with_variables
from fairgauge.cli.load_totals import LoadTotals
from fairgauge.cli.output import plural, warn
from fairgauge.config.sources import FolderSource, SqlSource
from fairgauge.counts.events import Receipt
from fairgauge.read.tables.table import FileOptions
from fairgauge.sources import single_poll
from fairgauge.sources.folders.settings import Settings
from fairgauge.store.source_standings import SourceStanding
from fairgauge.workspace.workspace import Workspace

OWN_OPTIONS = "--source is read as its own keys say, and takes no option that says otherwise"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the command line asks `ingest` to load, and how."""

    source_name: str | None
    file: str | None
    sql: str | None
    table: str | None
    query: str | None
    models: list[str]
    subjects: bool
    file_options: FileOptions
    is_special: bool
    """Whether it has --replace, --add or --time, which no source has."""


def source_to_poll(workspace: Workspace, request: Request) -> SqlSource | FolderSource | None:
    """The source that is asked for, by its name or its place. None for any other load.

    A source's rows that were loaded in another way would leave its models `unknown`, since nothing
    shows that it has been read to its end.
    """
    sources: list[SqlSource | FolderSource]
    if request.source_name is not None:
        return None if request.file else _named_source(workspace, request.source_name, request)
    if request.sql is not None:
        url = url_with_variables(request.sql)
        sources = [*single_poll.sources_of_table(workspace, url, request.table, request.query)]
    else:
        sources = [*single_poll.sources_of_folder(workspace, str(request.file))]
    fitting = [source for source in sources if _is_read_as_asked(workspace, source, request)]
    if len(fitting) != 1 or single_poll.is_polled_by_a_service(workspace, fitting[0]):
        return None
    return fitting[0]


def _named_source(workspace: Workspace, name: str, request: Request) -> SqlSource | FolderSource:
    source = single_poll.source_named(workspace, name)
    if request.sql is not None or not _is_read_as_asked(workspace, source, request):
        raise InputError(OWN_OPTIONS)
    if single_poll.is_polled_by_a_service(workspace, source):
        raise InputError(
            f"a service polls source {source.name}, or did a minute ago; see `fairgauge status`"
        )
    return source


def _is_read_as_asked(
    workspace: Workspace, source: SqlSource | FolderSource, request: Request
) -> bool:
    """Whether every option that was given only repeats one of the source's keys."""
    options, subjects, models = FileOptions(), False, workspace.config.models
    if isinstance(source, FolderSource):
        options = replace(Settings(source, models).options, are_shared=False)
        subjects = source.subjects
    default_models = source.model or (models if len(models) == 1 else ())
    return (
        not request.is_special
        and request.file_options in (FileOptions(), options)
        and request.subjects in (False, subjects)
        and {*request.models} in (set(), {*default_models})
    )


def load_source(
    workspace: Workspace, source: SqlSource | FolderSource, totals: LoadTotals
) -> SourceStanding:
    """Poll a source, add up the receipts, and return how it then stands."""

    def add_rows(receipt: Receipt) -> None:
        # What is wrong with a whole file has no line, and is among the source's remarks.
        is_folder = isinstance(source, FolderSource)
        of_rows = [each for each in receipt.rejections if each.position or not is_folder]
        totals.add(replace(receipt, rejections=of_rows))

    workspace.store.intake.receipt_listeners.append(add_rows)
    single_poll.poll_once(workspace, source)
    return workspace.store.source_standings.of([source], time.time())[0]


def report_standing(name: str, standing: SourceStanding) -> None:
    """Say what is wrong with a source. It is an error if any of its files is left out."""
    for remark in standing.remarks:
        warn(f"Source {name}: {remark}")
    states = ("bad", "doubtful", "unfinished", "unfetched", "waiting")
    if left_out := sum(standing.figures.get(state, 0) for state in states):
        raise InputError(
            f"source {name} has {plural(left_out, 'file')} that cannot be loaded, or whose job has "
            "not ended. The others are loaded"
        )
