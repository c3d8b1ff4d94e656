"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairgauge.base.errors import InputError, quote
from fairgauge.base.times import parse_time

if TYPE_CHECKING:
    from fairgauge.workspace.workspace import Workspace


class Format(StrEnum):
    table = "table"
    json = "json"


class ChartFormat(StrEnum):
    svg = "svg"
    png = "png"
    pdf = "pdf"


def _time(text: str) -> float:
    try:
        return parse_time(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def time_option(name: str, help: str) -> object:
    return typer.Option(name, parser=_time, metavar="TIME", help=help)


def repeatable(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} Repeatable.")


def read_pairs(option: str, texts: list[str] | None) -> dict[str, list[str]]:
    pairs: dict[str, list[str]] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{option} takes COLUMN=VALUE, not {quote(text)}")
        pairs.setdefault(name.strip(), []).append(value)
    return pairs


def read_bins(texts: list[str] | None) -> dict[str, Any]:
    return {name: ",".join(edges).split(",") for name, edges in read_pairs("--bins", texts).items()}


Many = list[str] | None
DEFAULT_CONFIG = Path("fairgauge.yaml")
ConfigOption = Annotated[
    Path, typer.Option("--config", "-c", envvar="FAIRGAUGE_CONFIG", help="The configuration file.")
]
FormatOption = Annotated[Format, typer.Option("--format", help="For people, or for programs.")]
From = Annotated[float, time_option("--from", "The start of the period.")]
To = Annotated[float, time_option("--to", "Its end, which is not included.")]
FailOnBreach = Annotated[
    bool, typer.Option("--fail-on-breach", help="Exit with status 1 if any verdict is a breach.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="By default, standard output.")]
Charts = Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the charts here.")]
Encoding = Annotated[str, typer.Option(help="The text file's encoding.", show_default="UTF-8")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
DateFormat = Annotated[str | None, typer.Option(help="How dates are written, such as %d/%m/%Y.")]
DecimalMark = Annotated[
    str | None, typer.Option("--decimal", metavar="MARK", help="The decimal mark: . or ,")
]


def open_workspace(config: Path) -> "Workspace":
    from fairgauge.workspace.workspace import Workspace

    return Workspace(config)
