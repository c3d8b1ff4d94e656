"""The audit command."""

from contextlib import redirect_stdout
from enum import StrEnum
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairgauge.base.errors import InputError
from fairgauge.cli.options import (
    ChartFormat,
    Charts,
    DateFormat,
    DecimalMark,
    Encoding,
    FailOnBreach,
    Many,
    Output,
    Sheet,
    read_bins,
    read_pairs,
    repeatable,
)
from fairgauge.cli.output import print_table, say, warn, write

if TYPE_CHECKING:
    from fairgauge.report.audit import Findings


class AuditFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    aequitas = "aequitas"
    html = "html"
    ll144 = "ll144"


def audit(
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, JSON Lines, Parquet or Excel, or a folder of parts.")
    ],
    attribute: Annotated[
        Many,
        repeatable(
            "COL", "A protected attribute; sex,race is an intersection.", "--attribute", "-a"
        ),
    ] = None,
    decision: Annotated[Many, repeatable("COL", "A model's decisions.")] = None,
    score: Annotated[Many, repeatable("COL", "A model's scores.")] = None,
    threshold: Annotated[
        Many, repeatable("X", "Positive at or above X, or above `median`.")
    ] = None,
    top_k: Annotated[Many, repeatable("K", "The K highest scores are positive.")] = None,
    top_percent: Annotated[Many, repeatable("P", "The highest P% are positive.")] = None,
    label: Annotated[str | None, typer.Option(metavar="COL", help="The true outcomes.")] = None,
    positive: Annotated[Many, repeatable("[COL=]V", "A positive decision or label.")] = None,
    negative: Annotated[
        Many, repeatable("[COL=]V", "A negative one, if there are several.")
    ] = None,
    favourable: Annotated[
        str | None, typer.Option(help="The decision that people want: positive or negative.")
    ] = None,
    reference: Annotated[
        Many, repeatable("A=V", "Or largest (the default), best, highest, lowest, overall.")
    ] = None,
    where: Annotated[Many, repeatable("COL=V", "Count only these rows.")] = None,
    bins: Annotated[Many, repeatable("COL=E,E", "Group a number, as in age=25,40.")] = None,
    missing: Annotated[Many, repeatable("V", "An attribute value that means unknown.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COL", help="For charts over time.")] = None,
    model_column: Annotated[
        str | None, typer.Option(metavar="COL", help="Audit each model named in this column.")
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="Judge by a policy file or folder.")] = None,
    config: Annotated[Path | None, typer.Option(help="Read columns as its model does.")] = None,
    model: Annotated[str | None, typer.Option(help="Which model of --rules or --config.")] = None,
    min_ratio: Annotated[float | None, typer.Option(help="Without --rules: 0.8.")] = None,
    evidence: Annotated[str | None, typer.Option(help="significant, or observed.")] = None,
    min_group_size: Annotated[int | None, typer.Option(help="Without --rules: 30.")] = None,
    min_group_share: Annotated[float | None, typer.Option(help="Without --rules: 0.")] = None,
    min_label_coverage: Annotated[float | None, typer.Option(help="Without --rules: 0.9.")] = None,
    fail_on_breach: FailOnBreach = False,
    format_: Annotated[
        AuditFormat | None, typer.Option("--format", help="By default, by the ending of --output.")
    ] = None,
    output: Output = None,
    charts: Charts = None,
    chart_format: ChartFormat = ChartFormat.svg,
    date_format: DateFormat = None,
    decimal: DecimalMark = None,
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
) -> None:
    """Audit a file of decisions. Needs no configuration."""
    from fairgauge.auditing.audit import audit as run_audit

    endings = {".json": AuditFormat.json, ".csv": AuditFormat.csv, ".html": AuditFormat.html}
    format_ = format_ or endings.get(output.suffix.lower() if output else "", AuditFormat.table)
    if output and output.exists() and file.exists() and output.samefile(file):
        raise InputError(f"{output}: is the file being audited; choose another --output")
    chosen: Any = reference[0] if reference else "largest"
    if reference and (len(reference) > 1 or "=" in chosen):
        chosen = {}
        for name, values in read_pairs("--reference", reference).items():
            if len(values) > 1:
                raise InputError(f"--reference names {name} {len(values)} times; give it one value")
            chosen[name] = values[0]
    given: dict[str, Any] = {
        "top_k": top_k,
        "top_percent": top_percent,
        "favourable": favourable,
        "evidence": evidence,
        "bins": read_bins(bins),
    }
    result = run_audit(
        file, attribute, decision=decision, score=score, threshold=threshold, label=label,
        positive=positive, negative=negative, reference=chosen, where=read_pairs("--where", where),
        missing=missing, time=time, model_column=model_column, rules=rules, config=config,
        model=model, min_ratio=min_ratio, min_group_size=min_group_size,
        min_group_share=min_group_share, min_label_coverage=min_label_coverage, encoding=encoding,
        sheet=sheet, date_format=date_format, decimal=decimal,
        charts=bool(charts) or format_ is AuditFormat.html, **given,
    )  # fmt: skip

    if format_ is not AuditFormat.table:
        write(result.render(format_), output)
        # These two have nowhere to say what was left out.
        if format_ in (AuditFormat.csv, AuditFormat.aequitas):
            warn("\n".join(result.notes))
    elif output:
        with redirect_stdout(StringIO()) as text:
            _print_audit(result._findings)
        write(text.getvalue(), output)
    else:
        _print_audit(result._findings)
    if charts:
        warn(f"Wrote {len(result.save_charts(charts, chart_format))} charts to {charts}")
    if fail_on_breach and result.breached:
        raise typer.Exit(1)


def _print_audit(findings: "Findings") -> None:
    from fairgauge.cli.verdicts import print_verdicts
    from fairgauge.report.audit import PARITIES
    from fairgauge.report.blocks import number, who
    from fairgauge.report.headlines import audit_headline

    def named(row: dict[str, Any]) -> str:
        return f"{row['model']}: {who(row)}" if len(findings.runs) > 1 else who(row)

    def side_by_side(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        order = {name: n for n, name in enumerate(dict.fromkeys(map(who, rows)))}
        return sorted(rows, key=lambda row: order[who(row)])

    counts = ["size", "selected", *(["tp", "fp", "tn", "fn"] if findings.labelled else [])]
    rows = (
        [named(group), *(f"{group[key]:,}" for key in counts), number(group["selection_rate"])]
        for group in side_by_side(findings.groups)
    )
    print_table(["Group", *counts, "selection rate"], rows, f"Audit of {findings.source}")
    say()
    print_verdicts(findings.verdicts)
    if not findings.policies:
        say()
        names = [name for name in PARITIES if set(PARITIES[name]) <= set(findings.metrics)]
        print_table(
            ["Group", *(name.replace("_", " ") for name in names)],
            (
                [named(row), *(row[name] for name in names)]
                for row in side_by_side(findings.parities)
            ),
            "Named parities: plain arithmetic, with no allowance for chance",
        )
    say("\n" + "\n".join([*findings.reading_notes, audit_headline(findings)]))
