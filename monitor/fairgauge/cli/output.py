"""Prints to the terminal. Users' text is never read as markup or as a control sequence."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

from fairgauge.base.controls import escape_controls
from fairgauge.base.errors import InputError
from fairgauge.report.tables import NO_FIGURE, Badge, DisplayCell, DisplayTable

_COLOURS = {
    "ok": "green",
    "watch": "yellow",
    "pending": "yellow",
    "unknown": "cyan",
    "breach": "bold red",
    "firing": "bold red",
}
_WIDTH_WHEN_PIPED = 240


class _GuardedStream:
    """A standard stream on which control characters come out as escapes, whoever writes them."""

    def __init__(self, stream: TextIO) -> None:
        # Rich looks for this name, and so its own colours and bars get through.
        self.rich_proxied_file = stream

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(escape_controls(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


def guard_standard_streams() -> None:
    """Guard both streams for good, so that libraries' warnings and tracebacks are covered too."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout, sys.stderr = _GuardedStream(sys.stdout), _GuardedStream(sys.stderr)


def safe(text: str) -> str:
    """Text as one line, with whatever cannot be seen written as an escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(*lines: str) -> None:
    """Print each argument as one line. A line break inside one is the user's, and is escaped."""
    print("\n".join(map(safe, lines)), flush=True)


def warn(*lines: str) -> None:
    """Print lines as `say` does, but on standard error."""
    print("\n".join(map(safe, lines)), file=sys.stderr)


def warn_of_error(message: str) -> None:
    """Print an error. Each of its lines is marked, so that none passes for a result."""
    first, *others = message.split("\n")
    warn(f"error: {first}", *(f"     | {line}" for line in others))


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def print_table(table: DisplayTable) -> None:
    """Print a table with its title and notes. Its chart and its rows' remarks are left out."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def styled(cell: DisplayCell) -> Text:
        colour = _COLOURS.get(cell.status, "") if isinstance(cell, Badge) else ""
        return Text(safe(str(cell)), colour)

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        grid.add_column(Text(safe(column.heading)), overflow="fold")
    for row in table.rows:
        empty_cells = [NO_FIGURE] * (len(table.columns) - len(row.cells))
        grid.add_row(*map(styled, [*row.cells, *empty_cells]))

    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    if table.title:
        console.print(Text(safe(table.title), "bold"))
    if table.subtitle:
        say(table.subtitle)
    console.print(grid)
    if table.notes:
        say(*table.notes)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def write(text: str, path: Path | None) -> None:
    """Write a document to a file or to standard output."""
    if path is None:
        sys.stdout.write(text)
    else:
        path.write_text(text, encoding="utf-8", newline="")
        warn(f"Wrote {path}")


def write_csv(text: str, path: Path | None) -> None:
    """Write CSV. It has no escapes, so only a file can hold a control character as it is."""
    if path is None and sys.stdout.isatty():
        rows = csv.reader(StringIO(text, newline=""))
        csv.writer(sys.stdout).writerows(map(safe, row) for row in rows)
        return
    write(text, path)
    if path is None and escape_controls(text) != text:
        warn("Control characters are written as escapes, such as \\x1b. --output keeps them.")


def pick_format(format_: str | None, output: Path | None, endings: Sequence[str]) -> str:
    """The format that was asked for, or else the one that the output's ending stands for."""
    ending = output.suffix.lower().removeprefix(".") if output else ""
    return format_ or (ending if ending in endings else "table")


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    if output is None or not output.exists():
        return
    if any(path is not None and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: is an input of this command; choose another --output")


@contextmanager
def printing_to(path: Path | None) -> Iterator[None]:
    """Send what the block prints to a file, if one is named."""
    if path is None:
        yield
        return
    with redirect_stdout(StringIO()) as printed:
        yield
    write(printed.getvalue(), path)
