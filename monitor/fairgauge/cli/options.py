"""Options that several commands share."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fairgauge.base.errors import InputError
from fairgauge.base.pairs import read_pairs
from fairgauge.base.times import parse_time

if TYPE_CHECKING:
    from fairgauge.counts.file_plan import Intent
    from fairgauge.workspace.workspace import Workspace


def _time(text: str) -> float:
    try:
        return parse_time(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def time_option(name: str, help: str) -> object:
    return typer.Option(name, parser=_time, metavar="TIME", help=help)


def column(help: str) -> Any:
    """An option that names a column of a file."""
    return typer.Option(metavar="COL", help=help)


def repeatable(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} Repeatable.")


def read_bins(texts: list[str] | None) -> dict[str, Any]:
    """The edges of `--bins` by column, still as text. Whoever takes them checks them."""
    return {name: ",".join(edges).split(",") for name, edges in read_pairs("--bins", texts).items()}


Many = list[str] | None
"""The values of a repeatable option."""
DEFAULT_CONFIG = Path("fairgauge.yaml")
Config = Annotated[
    Path, typer.Option("--config", "-c", envvar="FAIRGAUGE_CONFIG", help="The configuration file.")
]
Format = Annotated[
    Literal["table", "json"], typer.Option("--format", help="For people, or for programs.")
]
ChartFormat = Literal["svg", "png", "pdf"]
BY_ENDING = typer.Option("--format", help="By default, by the ending of --output.")
ModelsOfRows = Annotated[Many, repeatable("NAME", "A model that gets the rows that name none.")]
TimeOfRows = Annotated[float | None, time_option("--time", "The time of rows that have none.")]
ATTRIBUTE = repeatable(
    "COL", "A protected attribute; sex,race is an intersection.", "--attribute", "-a"
)
Positive = Annotated[Many, repeatable("[COL=]V", "A positive decision or label.")]
Negative = Annotated[Many, repeatable("[COL=]V", "A negative one, if there are several.")]
Favourable = Annotated[
    str | None, typer.Option(help="The decision that people want: positive or negative.")
]
Bins = Annotated[Many, repeatable("COL=E,E", "Group an attribute's numbers, as in age=25,40.")]
Missing = Annotated[Many, repeatable("V", "A value that means not known.")]
Real = Annotated[Many, repeatable("[COL=]N", "A number that looks like a code, but is real.")]
From = Annotated[float, time_option("--from", "The start of the period.")]
To = Annotated[float, time_option("--to", "Its end, which is not included.")]
FailOnBreach = Annotated[
    bool, typer.Option("--fail-on-breach", help="Exit with status 1 if any verdict is a breach.")
]
FailOn = Annotated[
    Many, repeatable("STATUSES", "Exit with status 1 for any of breach,watch,unknown.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="By default, standard output.")]
Charts = Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the charts here.")]
Encoding = Annotated[str, typer.Option(help="The text file's encoding.", show_default="UTF-8")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
DateFormat = Annotated[str | None, typer.Option(help="How dates are written, such as %d/%m/%Y.")]
DecimalMark = Annotated[
    str | None, typer.Option("--decimal", metavar="MARK", help="The decimal mark: . or ,")
]


Author = Annotated[str | None, typer.Option("--by", help="Your name. By default, your login.")]
Reason = Annotated[str | None, typer.Option(help="Why, for the record.")]
Add = Annotated[
    bool,
    typer.Option("--add", help="They are other decisions than any stored ones that they resemble."),
]


def intent(replace: bool, add: bool) -> "Intent":
    """What `--replace` and `--add` say of rows that resemble stored ones."""
    if replace and add:
        raise InputError("give --replace or --add, not both")
    if replace:
        return "replace"
    return "add" if add else "load"


def author(by: str | None) -> str:
    """Who goes on the record: the name of `--by`, or else the login."""
    try:
        return getpass.getuser() if by is None else by
    except (KeyError, OSError):
        raise InputError("say who you are with --by") from None


def open_workspace(config: Path) -> "Workspace":
    from fairgauge.workspace.workspace import Workspace

    return Workspace(config)
