"""The commands of the mitigate extra: diagnose and experiment."""

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from enum import StrEnum
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairgauge import mitigate
from fairgauge.base.errors import InputError
from fairgauge.cli.options import DecimalMark, Encoding, Many, Output, Sheet, read_bins, repeatable
from fairgauge.cli.output import print_table, say, warn, write

if TYPE_CHECKING:
    from fairgauge.mitigate import sheets


class DiagnosisFormat(StrEnum):
    table = "table"
    json = "json"
    html = "html"


class Size(StrEnum):
    test = "test"
    small = "small"
    medium = "medium"
    large = "large"


File = Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines, Parquet or Excel.")]
Positive = Annotated[Many, repeatable("[COL=]V", "A positive outcome.")]
Negative = Annotated[Many, repeatable("[COL=]V", "A negative one, if there are several.")]
Drop = Annotated[Many, repeatable("COL", "A column that is no feature.")]
Keep = Annotated[Many, repeatable("COL", "Use as a feature a column that would be left out.")]
Categorical = Annotated[Many, repeatable("COL", "A feature whose numbers are codes.")]
Bins = Annotated[Many, repeatable("COL=E,E", "Group an attribute's numbers, as in age=25,40.")]
Missing = Annotated[Many, repeatable("V", "A value that means not known.")]
ModelConfig = Annotated[Path | None, typer.Option(help="Read attributes and labels as it does.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same results.")]


def _print_sheets(tables: Iterable["sheets.ResultTable"]) -> None:
    for sheet in tables:
        print_table(sheet.headings, sheet.rows, sheet.title)
        say(sheet.note and f"{sheet.note}\n")


def _print_diagnosis(results: dict[str, Any]) -> None:
    from fairgauge.mitigate.diagnosis_sheets import section_sheets

    for section in results["attributes"]:
        _print_sheets(section_sheets(section))
    say("\n".join([f"{results['rows']:,} rows.", *results["notes"]]))
    for section in results["attributes"]:
        say("\n".join(["", *section["summary"]]))


def diagnose(
    file: File,
    attribute: Annotated[
        list[str],
        repeatable(
            "COL", "A protected attribute; sex,race is an intersection.", "--attribute", "-a"
        ),
    ],
    label: Annotated[str | None, typer.Option(metavar="COL", help="The true outcomes.")] = None,
    estimator: Annotated[
        Path | None, typer.Option(help="A classifier saved by joblib. Loading it runs its code.")
    ] = None,
    decision: Annotated[str | None, typer.Option(metavar="COL", help="Logged decisions.")] = None,
    score: Annotated[str | None, typer.Option(metavar="COL", help="Logged scores.")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="X", help="Positive at or above X.")
    ] = None,
    format_: Annotated[
        DiagnosisFormat | None,
        typer.Option("--format", help="By default, by the ending of --output."),
    ] = None,
    output: Output = None,
    seed: Seed = 0,
    positive: Positive = None,
    negative: Negative = None,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    bins: Bins = None,
    missing: Missing = None,
    config: ModelConfig = None,
    model: Annotated[str | None, typer.Option(help="Which model of --config.")] = None,
    decimal: DecimalMark = None,
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
) -> None:
    """Find the features that stand in for an attribute or drive a gap."""
    endings = {".json": DiagnosisFormat.json, ".html": DiagnosisFormat.html}
    format_ = format_ or endings.get(output.suffix.lower() if output else "", DiagnosisFormat.table)
    for read in (file, estimator, config):
        if output and read and output.exists() and read.exists() and output.samefile(read):
            raise InputError(f"{output}: is an input of this command; choose another --output")
    if output and not output.parent.is_dir():
        raise InputError(f"{output.parent}: no such folder")
    done = mitigate.diagnose(
        file, attribute, label=label, estimator=estimator, decision=decision, score=score,
        threshold=threshold, seed=seed, positive=positive, negative=negative, drop=drop, keep=keep,
        categorical=categorical, bins=read_bins(bins), missing=missing, config=config, model=model,
        decimal=decimal, encoding=encoding, sheet=sheet,
    )  # fmt: skip
    if format_ is not DiagnosisFormat.table:
        write(done.render(format_), output)
    elif output:
        with redirect_stdout(StringIO()) as text:
            _print_diagnosis(done.results)
        write(text.getvalue(), output)
    else:
        _print_diagnosis(done.results)


def experiment(
    file: File,
    label: Annotated[str, typer.Option(metavar="COL", help="The outcome to predict.")],
    attribute: Annotated[
        list[str], repeatable("COL", "Whose gap to close; several intersect.", "--attribute", "-a")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The same command resumes here.")
    ],
    rules: Annotated[Path | None, typer.Option(help="Choose by a policy file or folder.")] = None,
    size: Annotated[Size, typer.Option(help="1, 10, 50 or 100 trials a method.")] = Size.small,
    methods: Annotated[
        Many, repeatable("M", "A method, a stage, or package.module:Name. By default, all.")
    ] = None,
    goal: Annotated[
        str | None,
        typer.Option(help="selection_rate, tpr, fpr or equalized_odds. By default, by the rules."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="COL", help="Holds train, validation or test.")
    ] = None,
    seed: Seed = 0,
    jobs: Annotated[
        int | None, typer.Option(help="Trials at a time. By default, one for each core, up to 4.")
    ] = None,
    positive: Positive = None,
    negative: Negative = None,
    favourable: Annotated[
        str | None, typer.Option(help="The decision that people want: positive or negative.")
    ] = None,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    bins: Bins = None,
    missing: Missing = None,
    config: ModelConfig = None,
    model: Annotated[str | None, typer.Option(help="Which model of --rules or --config.")] = None,
    decimal: DecimalMark = None,
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
) -> None:
    """Train models with and without corrections, and compare them."""
    if any(":" in method for method in methods or ()):
        sys.path.append(str(Path.cwd()))  # A user's own method is usually in a file here.
    try:
        done = mitigate.experiment(
            file, label=label, attribute=attribute, output=output, rules=rules, size=size.value,
            methods=methods, goal=goal, split=split, seed=seed, favourable=favourable,
            positive=positive, negative=negative, drop=drop, keep=keep, categorical=categorical,
            bins=read_bins(bins), missing=missing, config=config, model=model, decimal=decimal,
            encoding=encoding, sheet=sheet, jobs=jobs,
        )  # fmt: skip
    except KeyboardInterrupt:
        warn("Stopped. The same command goes on from the last finished trial.")
        raise
    from fairgauge.mitigate.experiment_sheets import experiment_sheets

    _print_sheets(experiment_sheets(done.results))
    rows = "{train:,} training, {validation:,} validation and {test:,} test rows."
    say("\n".join([rows.format_map(done.results["rows"]), *done.results["notes"], ""]))
    for warning in done.results["warnings"]:
        say(f"Warning: {warning}\n")
    say("\n".join(done.summary))
    warn(f"\nWrote {output / 'report.html'}, with results.json and each trial's files beside it.")
    if done.chosen:
        warn(f"To check the choice: {done.results['audit_command']}")
