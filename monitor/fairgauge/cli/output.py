"""Prints to the terminal. Users' text is never read as markup or as a control sequence."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

from fairgauge.base.errors import InputError

_COLOURS = {
    "ok": "green",
    "watch": "yellow",
    "pending": "yellow",
    "unknown": "cyan",
    "breach": "bold red",
    "firing": "bold red",
}
_WIDTH_WHEN_PIPED = 240


def safe(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    print(safe(text), flush=True)


def warn(text: str) -> None:
    print(safe(text), file=sys.stderr)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(safe(heading)), overflow="fold")
    for row in rows:
        texts = ["" if cell is None else safe(str(cell)) for cell in row]
        table.add_row(*(Text(text, _COLOURS.get(text, "")) for text in texts))
    if title:
        console.print(Text(safe(title), "bold"))
    console.print(table)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def write(text: str, path: Path | None) -> None:
    """A document, to a file or to standard output."""
    if path is None:
        sys.stdout.write(text)
    else:
        path.write_text(text, encoding="utf-8", newline="")
        warn(f"Wrote {path}")


def pick_format(given: str | None, output: Path | None, endings: Sequence[str]) -> str:
    ending = output.suffix.lower().removeprefix(".") if output else ""
    return given or (ending if ending in endings else "table")


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    for read in filter(None, inputs):
        if output and output.exists() and read.exists() and output.samefile(read):
            raise InputError(f"{output}: is an input of this command; choose another --output")


@contextmanager
def printing_to(path: Path | None) -> Iterator[None]:
    """What the block prints goes to the file, if one is named."""
    with redirect_stdout(StringIO() if path else sys.stdout) as text:
        yield
    if isinstance(text, StringIO) and path:
        write(text.getvalue(), path)
