"""Polls a source once, for `ingest`, so that it can be judged without a service."""

import time
from collections.abc import Iterator
from pathlib import Path

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.service import is_unset_secret
from fairgauge.config.sources import FolderSource, SqlSource
from fairgauge.counts.events import StaleOffsetError
from fairgauge.read.object_stores import is_url
from fairgauge.sources.poller import Poller, Progress
from fairgauge.sources.pollers import make_poller
from fairgauge.workspace.workspace import Workspace


def source_named(workspace: Workspace, name: str) -> SqlSource | FolderSource:
    sources = {source.key: source for source in workspace.config.sources}
    if name.casefold() not in sources:
        raise InputError(f"no source is named {quote(name)}; {suggest(name, sources)}")
    return sources[name.casefold()]


def sources_of_folder(workspace: Workspace, folder: str) -> Iterator[FolderSource]:
    """The sources that read all of a folder, which is named as on the command line."""
    for source in workspace.config.sources:
        if not isinstance(source, FolderSource) or source.files:
            continue
        if is_url(source.folder):
            is_same = source.folder.rstrip("/") == folder.rstrip("/")
        else:
            is_same = (workspace.path.parent / source.folder).resolve() == Path(folder).resolve()
        if is_same:
            yield source


def sources_of_table(
    workspace: Workspace, url: str, table: str | None, query: str | None
) -> Iterator[SqlSource]:
    """The sources that read a table or a query, which is named as on the command line."""
    from fairgauge.read.sql.urls import parse_url

    for source in workspace.config.sources:
        if not isinstance(source, SqlSource) or is_unset_secret(source.location):
            continue
        has_same_rows = (source.table, source.query) == (table, query)
        if has_same_rows and parse_url(source.location, workspace.path.parent) == parse_url(url):
            yield source


def is_polled_by_a_service(workspace: Workspace, source: SqlSource | FolderSource) -> bool:
    return workspace.store.source_standings.of([source], time.time())[0].is_served


def _until_nothing_is_left(poller: Poller) -> Iterator[Progress]:
    """A poll's steps. A folder with a backlog stops now and then, and wants the next at once."""
    is_cut_short = True
    while is_cut_short:
        is_cut_short = False
        for step in poller.poll():
            is_cut_short = step.is_midway and step.again_in == 0
            yield step


def poll_once(workspace: Workspace, source: SqlSource | FolderSource) -> None:
    """Read what is new, and record how the source stands. Files are read without a wait."""
    secrets = [source.location]
    if isinstance(source, FolderSource):
        secrets += source.options.values()
        source = source.model_copy(update={"unchanged_for": 0})
    if any(map(is_unset_secret, secrets)):
        raise InputError(f"source {source.name} names an environment variable that is not set")
    poller, standings = make_poller(source, workspace), workspace.store.source_standings
    workspace.store.definitions.record(workspace.config.models, time.time())
    standings.register_one(source)
    try:
        for step in _until_nothing_is_left(poller):
            standings.record_progress(
                source, step.token, step.caught_up_at, step.figures, step.remarks, step.is_midway
            )
    except StaleOffsetError:
        raise InputError(f"something else is reading source {source.name}; try again") from None
    except InputError as error:
        standings.record_error(source, str(error), time.time())
        raise InputError(f"source {source.name}: {error}") from None
    finally:
        poller.close()
    standings.record_success(source, time.time())
