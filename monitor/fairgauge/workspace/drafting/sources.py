"""Drafts the entry of `sources` for a table, a query or a folder."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.documents import with_variables
from fairgauge.read.object_stores import is_url
from fairgauge.read.tables.table import FileOptions
from fairgauge.read.values import read_time
from fairgauge.workspace.drafting.draft import Ask
from fairgauge.workspace.drafting.model import UPDATED
from fairgauge.workspace.drafting.sample import Sample, matching
from fairgauge.workspace.drafting.yaml_text import without_variables

if TYPE_CHECKING:  # SQLAlchemy is slow to load, and a file does not need it.
    from fairgauge.workspace.drafting.sql_log import SqlLog

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_STAND_IN = "50607"
"""For a variable in a URL. It is valid in every part of one, even the port."""
_LOADED = r"_?(.*_)?(loaded|ingested|synced|written|inserted)(_(at|on|time|ts|timestamp))?"
_CREATED = r"(created|recorded|seen|observed|reported)(_(at|on|time|ts|timestamp))?"


@dataclass
class SourceDraft:
    """An entry of `sources`, as far as it is known, and what must be said with it."""

    name: str
    settings: dict[str, Any]
    """Its keys, but the name."""
    to_check: list[str] = field(default_factory=list)
    variable: tuple[str, str] | None = None
    """A variable that the user has yet to set, and the database that it is for."""

    def entry(self, taken: Collection[str] = ()) -> dict[str, Any]:
        """The whole entry, under a name that is not among the taken ones."""
        names = (self.name, *(f"{self.name}-{number}" for number in range(2, len(taken) + 3)))
        return {"name": next(n for n in names if n.casefold() not in taken), **self.settings}


def expanded(url: str) -> str:
    """A URL with the values of its `${VARIABLES}`, which are known to be set."""
    return with_variables(url, os.environ)


def folder_source(location: str, home: Path, options: FileOptions) -> SourceDraft:
    """The source of a folder. A relative path in the configuration starts at `home`."""
    if not is_url(location):
        path = Path(location)
        if home.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"{location} would hold the configuration and the store, which would be read as "
                "decisions; keep those elsewhere, with --output"
            )
        location = str(path if home.resolve() == Path.cwd() else path.absolute())
    name = _plain_name(location.rstrip("/").rpartition("/")[2]) or "files"
    settings = {"folder": location}
    if options.encoding != FileOptions.encoding:
        settings["encoding"] = options.encoding
    if options.sheet is not None:
        settings["sheet"] = options.sheet
    return SourceDraft(name, without_variables(settings))


def sql_source(
    url: str, table: str | None, query: str | None, home: Path, config_text: str
) -> SourceDraft:
    """The source of a table or a query, without its cursor. `url` is as the user wrote it."""
    written, variable = _url_to_write(url, home, config_text)
    rows = {"table": table} if table else {"query": query}
    first_table = re.search(r"\bfrom\s+([\w.\"`]+)", query or "", re.IGNORECASE)
    name = table or (first_table[1] if first_table else "")
    name = _plain_name(name.rpartition(".")[2]) or "query"
    return SourceDraft(name, {"sql": written, **without_variables(rows)}, variable=variable)


def _plain_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-")


def _url_to_write(url: str, home: Path, config_text: str) -> tuple[str, tuple[str, str] | None]:
    """The URL as it goes into the file, which holds no secret, and any variable to set for it."""
    from fairgauge.read.sql.urls import parse_url, secrets_of, shown

    parsed = parse_url(expanded(url))
    if parsed.get_backend_name() == "sqlite":
        is_as_given = _VARIABLE.search(url) or home.resolve() == Path.cwd()
        return url if is_as_given else f"sqlite:///{parsed.database}", None
    if _VARIABLE.fullmatch(url.strip()) or not secrets_of(parsed):
        return url.strip(), None
    if _VARIABLE.match(url) is None:
        secrets = secrets_of(parse_url(_VARIABLE.sub(_STAND_IN, url)))
        if {*secrets} <= {_STAND_IN}:
            return url.strip(), None
    # The shell may have put a variable's value in its place.
    holders = sorted(name for name, value in os.environ.items() if value == url and name != "_")
    if holders := [name for name in holders if re.fullmatch(r"\w+", name)]:
        return f"${{{holders[0]}}}", None
    stem = re.sub(r"\W+", "_", parsed.database or "", flags=re.ASCII).strip("_").upper()
    name = usual = f"{stem}_URL" if stem[:1].isalpha() else "WAREHOUSE_URL"
    number = 1
    while name in os.environ or (
        f"${{{name}}}" in config_text and variable_note(name, shown(parsed)) not in config_text
    ):
        number += 1
        name = f"{usual}_{number}"
    return f"${{{name}}}", (name, shown(parsed))


def variable_note(name: str, place: str) -> str:
    """The comment that says what a variable is for."""
    return f"# Set {name} to the URL of {place}, with its login."


def choose_cursor(log: "SqlLog", head: Sample, given: str | None, ask: Ask) -> str:
    """The column that best tells which rows are new or changed."""
    if given is not None:
        return column_named(given, log.columns, "--cursor")
    times = [column for column in log.columns if _are_times(head.values.get(column, set()))]
    candidates = matching(times, _LOADED, UPDATED, _CREATED)
    # One that is set only when a row changes is null for the rest.
    if complete := [column for column in candidates if head.share_filled(column) == 1]:
        return [*matching(complete, UPDATED), *complete][0]
    question = f"Which column of {log.name} rises whenever a row is written?"
    if times and (answer := ask(question, times)) in times:
        return str(answer)
    choices = f"Its columns of times are {', '.join(times)}" if times else "It has no times"
    raise InputError(
        f"{log.name} has no column such as updated_at, by which new rows could be found. Name one "
        f"that rises whenever a row is written with --cursor. {choices}"
    )


def column_named(name: str, columns: Sequence[str], option: str) -> str:
    """The column that an option names, whatever the letters' case."""
    alike = [column for column in columns if column.casefold() == name.strip().casefold()]
    if not alike:
        raise InputError(f"{option} {quote(name)} is not a column; {suggest(name, columns)}")
    return name if name in alike else alike[0]


def _are_times(values: set[str]) -> bool:
    try:
        times = [read_time("time", value) or 0 for value in sorted(values)[:20]]
    except InputError:
        return False
    return bool(times) and min(times) > 1e15  # After 2001, which an id or an amount is not.


def cursor_cautions(log: "SqlLog", head: Sample, cursor: str) -> Iterator[str]:
    """What a poor cursor, or one without an index, means."""
    if not matching([cursor], UPDATED, _LOADED):
        better = matching([column for column in log.columns if column != cursor], UPDATED)
        fix = "If rows are ever updated, use a column that rises when they are."
        if better:
            fix = f"If rows are ever updated, fill {better[0]} on inserts too, and use that."
        yield (
            f"The cursor {cursor} may not rise when a row changes, so a change can go unseen "
            f"for a day. {fix}"
        )
    if head.share_filled(cursor) < 1:
        yield f"Some rows have no {cursor}. They are found late, and each search for them is slow."
    values = head.values.get(cursor, set())
    if values and all(re.fullmatch(r"\d{4}-\d\d-\d\d", value) for value in values):
        yield f"The cursor {cursor} holds only days, so each poll reads a whole day again."
    if log.indexed is None:
        yield (
            f"Each poll asks {log.name} for its latest rows by {cursor}. Unless that has an index "
            "or partitions, it scans them all, which a warehouse bills for: then raise `every`."
        )
    elif cursor not in log.indexed:
        yield (
            f"No index starts with {cursor}, so every poll, and every page of the first load, "
            f"scans all of {log.name}. Create one on ({cursor})."
        )
