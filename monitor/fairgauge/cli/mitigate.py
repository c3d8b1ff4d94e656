"""The commands of the mitigate extra: diagnose and experiment."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer

from fairgauge import mitigate
from fairgauge.base.errors import InputError
from fairgauge.cli import inputs, options
from fairgauge.cli.options import Many, column, read_bins, repeatable
from fairgauge.cli.output import (
    pick_format,
    print_table,
    printing_to,
    refuse_overwriting,
    say,
    warn,
    write,
)
from fairgauge.mitigate.diagnosis_records import DiagnosisRecord
from fairgauge.report.tables import DisplayTable

Size = Literal["test", "small", "medium", "large"]


Drop = Annotated[Many, repeatable("COL", "A column that is no feature.")]
Keep = Annotated[Many, repeatable("COL", "Use as a feature a column that would be left out.")]
Categorical = Annotated[Many, repeatable("COL", "A feature whose numbers are codes.")]
ModelConfig = Annotated[Path | None, typer.Option(help="Read attributes and labels as it does.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same results.")]


def _print_tables(tables: Iterable[DisplayTable]) -> None:
    for table in tables:
        print_table(table)
        say()


def _print_diagnosis(results: DiagnosisRecord) -> None:
    from fairgauge.mitigate.diagnosis_sheets import section_sheets

    for section in results["attributes"]:
        _print_tables(section_sheets(section))
    say(f"{results['rows']:,} rows.", *results["notes"])
    for section in results["attributes"]:
        say("", *section["summary"])


def diagnose(
    file: inputs.File = None,
    *,
    attribute: Annotated[list[str], options.ATTRIBUTE],
    label: Annotated[str | None, column("The true outcomes.")] = None,
    estimator: Annotated[
        Path | None, typer.Option(help="A classifier saved by joblib. Loading it runs its code.")
    ] = None,
    decision: Annotated[str | None, column("Logged decisions.")] = None,
    score: Annotated[str | None, column("Logged scores.")] = None,
    threshold: Annotated[float | None, typer.Option(metavar="X", help="Positive from X.")] = None,
    format_: Annotated[Literal["table", "json", "html"] | None, options.BY_ENDING] = None,
    output: options.Output = None,
    seed: Seed = 0,
    positive: options.Positive = None,
    negative: options.Negative = None,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    bins: options.Bins = None,
    missing: options.Missing = None,
    config: ModelConfig = None,
    model: Annotated[str | None, typer.Option(help="Which model of --config.")] = None,
    sql: inputs.Sql = None,
    table: inputs.SqlTable = None,
    query: inputs.SqlQuery = None,
    decimal: options.DecimalMark = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
) -> None:
    """Find the features that stand in for an attribute or drive a gap."""
    if output and not output.parent.is_dir():
        raise InputError(f"{output.parent}: no such folder")
    with inputs.open_input(file, sql, table, query) as data:
        refuse_overwriting(output, inputs.local_path(data), estimator, config)
        diagnosis = mitigate.diagnose(
            data, attribute, label=label, estimator=estimator, decision=decision, score=score,
            threshold=threshold, seed=seed, positive=positive, negative=negative, drop=drop,
            keep=keep, categorical=categorical, bins=read_bins(bins), missing=missing,
            config=config, model=model, decimal=decimal, encoding=encoding, sheet=sheet,
        )  # fmt: skip
    if (shown := pick_format(format_, output, ("json", "html"))) == "table":
        with printing_to(output):
            _print_diagnosis(diagnosis.results)
    else:
        write(diagnosis.render(shown), output)


def experiment(
    file: inputs.File = None,
    *,
    label: Annotated[str, column("The outcome to predict.")],
    attribute: Annotated[
        list[str], repeatable("COL", "Whose gap to close; several intersect.", "--attribute", "-a")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The same command resumes here.")
    ],
    rules: Annotated[Path | None, typer.Option(help="Choose by a policy file or folder.")] = None,
    size: Annotated[Size, typer.Option(help="1, 10, 50 or 100 trials a method.")] = "small",
    methods: Annotated[
        Many, repeatable("M", "A method, a stage, or package.module:Name. By default, all.")
    ] = None,
    goal: Annotated[
        str | None,
        typer.Option(help="selection_rate, tpr, fpr or equalized_odds. By default, by the rules."),
    ] = None,
    split: Annotated[str | None, column("Holds train, validation or test.")] = None,
    champion: Annotated[str | None, column("The decisions of the model in use.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="How much accuracy an alternative may lose: 0.01.")
    ] = None,
    seed: Seed = 0,
    jobs: Annotated[
        int | None, typer.Option(help="Trials at a time. By default, one for each core, up to 4.")
    ] = None,
    positive: options.Positive = None,
    negative: options.Negative = None,
    favourable: options.Favourable = None,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    bins: options.Bins = None,
    missing: options.Missing = None,
    config: ModelConfig = None,
    model: Annotated[str | None, typer.Option(help="Which model of --rules or --config.")] = None,
    sql: inputs.Sql = None,
    table: inputs.SqlTable = None,
    query: inputs.SqlQuery = None,
    decimal: options.DecimalMark = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
) -> None:
    """Train models with and without corrections, and compare them."""
    if any(":" in method for method in methods or ()):
        sys.path.append(str(Path.cwd()))  # A user's own method is usually in a file here.
    try:
        with inputs.open_input(file, sql, table, query) as data:
            outcome = mitigate.experiment(
                data, label=label, attribute=attribute, output=output, rules=rules, size=size,
                methods=methods, goal=goal, split=split, seed=seed, favourable=favourable,
                positive=positive, negative=negative, drop=drop, keep=keep, categorical=categorical,
                bins=read_bins(bins), missing=missing, config=config, model=model, decimal=decimal,
                encoding=encoding, sheet=sheet, jobs=jobs, champion=champion, tolerance=tolerance,
            )  # fmt: skip
    except KeyboardInterrupt:
        warn("Stopped. The same command goes on from the last finished trial.")
        raise
    from fairgauge.mitigate.experiment_sheets import experiment_sheets

    _print_tables(experiment_sheets(outcome.results))
    rows = "{train:,} training, {validation:,} validation and {test:,} test rows."
    say(rows.format_map(outcome.results["rows"]), *outcome.results["notes"], "")
    for warning in outcome.results["warnings"]:
        say(f"Warning: {warning}", "")
    say(*outcome.summary)
    warn("", f"Wrote {output / 'report.html'}, with results.json and each trial's files beside it.")
    if outcome.chosen:
        warn(f"To check the choice: {outcome.results['audit_command']}")
