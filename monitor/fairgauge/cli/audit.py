"""The audit command."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fairgauge.base.errors import InputError
from fairgauge.cli import options
from fairgauge.cli.options import Many, column, read_bins, read_pairs, repeatable
from fairgauge.cli.output import (
    pick_format,
    printing_to,
    refuse_overwriting,
    warn,
    write,
    write_csv,
)

AuditFormat = Literal["table", "json", "csv", "aequitas", "html", "ll144"]
_WITHOUT_VERDICTS = ("aequitas", "ll144")


def audit(
    file: options.File,
    attribute: Annotated[Many, options.ATTRIBUTE] = None,
    decision: Annotated[Many, repeatable("COL", "A model's decisions.")] = None,
    score: Annotated[Many, repeatable("COL", "A model's scores.")] = None,
    threshold: Annotated[Many, repeatable("X", "Positive from X, or above `median`.")] = None,
    top_k: Annotated[Many, repeatable("K", "The K best scores or ranks are positive.")] = None,
    top_percent: Annotated[Many, repeatable("P", "The highest P% are positive.")] = None,
    label: Annotated[str | None, column("The true outcomes.")] = None,
    positive: options.Positive = None,
    negative: options.Negative = None,
    value: Annotated[Many, repeatable("COL", "A number to compare, such as a price.")] = None,
    actual: Annotated[Many, repeatable("COL", "The true number, for each --value.")] = None,
    classes: Annotated[Many, repeatable("A,B,C", "For decisions that are one of several.")] = None,
    rank: Annotated[str | None, column("Places in a ranking.")] = None,
    first_rank: Annotated[int | None, typer.Option(help="The best rank: 1, or 0.")] = None,
    per: Annotated[str | None, column("The job or query that each ranking is for.")] = None,
    control_for: Annotated[Many, repeatable("COL", "Compare like with like.")] = None,
    probability: Annotated[
        Many, repeatable("A:V=COL", "A group's probability, as in race:White=p_white.")
    ] = None,
    estimator: Annotated[str | None, typer.Option(help="For those: linear, or weighted.")] = None,
    recorded_groups: Annotated[
        str | None, typer.Option(help="Where a row has a group and probabilities: use, or ignore.")
    ] = None,
    estimate_labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Estimate errors from this labelled file.")
    ] = None,
    subject: Annotated[str | None, column("Keep each person's latest row.")] = None,
    favourable: Annotated[
        Many,
        repeatable("WAY", "What people want: positive, negative, a class; [COL=]higher or lower."),
    ] = None,
    reference: Annotated[
        Many, repeatable("A=V", "Or largest (the default), best, highest, lowest, overall.")
    ] = None,
    where: Annotated[Many, repeatable("COL=V", "Count only these rows.")] = None,
    bins: options.Bins = None,
    missing: Annotated[Many, repeatable("[COL=]V", "A value that means there is none.")] = None,
    real: options.Real = None,
    time: Annotated[str | None, column("For charts over time.")] = None,
    model_column: Annotated[str | None, column("Audit each model named here.")] = None,
    rules: Annotated[Path | None, typer.Option(help="Judge by a policy file or folder.")] = None,
    config: Annotated[Path | None, typer.Option(help="Read columns as its model does.")] = None,
    model: Annotated[str | None, typer.Option(help="Which model of --rules or --config.")] = None,
    min_ratio: Annotated[float | None, typer.Option(help="Without --rules: 0.8.")] = None,
    max_standardized_difference: Annotated[
        float | None, typer.Option(help="For means, without --rules: 0.2.")
    ] = None,
    evidence: Annotated[str | None, typer.Option(help="significant, or observed.")] = None,
    min_group_size: Annotated[int | None, typer.Option(help="Without --rules: 30.")] = None,
    min_group_share: Annotated[float | None, typer.Option(help="Without --rules: 0.")] = None,
    min_label_coverage: Annotated[float | None, typer.Option(help="Without --rules: 0.9.")] = None,
    champion: Annotated[str | None, column("Gate a release: the model in use now.")] = None,
    max_change: Annotated[
        float | None, typer.Option(help="How much wider than the champion's a gap may be.")
    ] = None,
    fail_on: options.FailOn = None,
    fail_on_breach: options.FailOnBreach = False,
    format_: Annotated[AuditFormat | None, options.BY_ENDING] = None,
    output: options.Output = None,
    parities: Annotated[
        bool, typer.Option("--parities", help="Show Aequitas' named parities too.")
    ] = False,
    charts: options.Charts = None,
    chart_format: Annotated[options.ChartFormat | None, typer.Option(show_default="svg")] = None,
    date_format: options.DateFormat = None,
    decimal: options.DecimalMark = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
) -> None:
    """Audit a file of decisions. Needs no configuration."""
    from fairgauge.auditing.audit import audit as run_audit
    from fairgauge.cli.audit_output import print_audit
    from fairgauge.cli.verdicts import exit_if_failing, failing_statuses

    failing = failing_statuses(fail_on, fail_on_breach)
    shown = pick_format(format_, output, ("json", "csv", "html"))
    refuse_overwriting(output, file, rules, config, estimate_labels)
    if chart_format and not charts:
        raise InputError("--chart-format goes with --charts")
    if shown in _WITHOUT_VERDICTS and not (failing or charts):
        for_verdicts: dict[str, Any] = {
            "--control-for": control_for,
            "--champion": champion,
            "--value": value,
            "--min-ratio": min_ratio,
            "--max-standardized-difference": max_standardized_difference,
            "--evidence": evidence,
            "--min-group-size": min_group_size,
        }
        if shown == "ll144":  # The law's reference is the group with the highest rate.
            for_verdicts |= {"--reference": reference, "--estimate-labels": estimate_labels}
        _refuse_without_verdicts(shown, for_verdicts)
    chosen: Any = reference[0] if reference else None
    if reference and (len(reference) > 1 or "=" in chosen):
        chosen = {}
        for name, values in read_pairs("--reference", reference).items():
            if len(values) > 1:
                raise InputError(f"--reference names {name} {len(values)} times; give it one value")
            chosen[name] = values[0]
    given: dict[str, Any] = {"top_k": top_k, "top_percent": top_percent, "evidence": evidence}
    given |= {"favourable": favourable, "bins": read_bins(bins), "estimator": estimator}
    given |= {"first_rank": first_rank, "recorded_groups": recorded_groups, "real": real}
    result = run_audit(
        file, attribute, decision=decision, score=score, threshold=threshold, label=label,
        positive=positive, negative=negative, reference=chosen, where=read_pairs("--where", where),
        missing=missing, time=time, model_column=model_column, rules=rules, config=config,
        model=model, min_ratio=min_ratio, min_group_size=min_group_size,
        min_group_share=min_group_share, min_label_coverage=min_label_coverage, encoding=encoding,
        sheet=sheet, date_format=date_format, decimal=decimal,
        value=value, actual=actual, classes=classes, rank=rank, per=per, control_for=control_for,
        probability=probability, estimate_labels=estimate_labels, subject=subject,
        max_standardized_difference=max_standardized_difference,
        champion=champion, max_change=max_change,
        charts=bool(charts) or shown == "html", **given,
    )  # fmt: skip

    if shown == "table":
        with printing_to(output):
            print_audit(result._findings, parities=parities)
    elif shown in ("csv", "aequitas"):
        write_csv(result.render(shown, parities=parities), output)
        warn(*result.notes)  # These two have nowhere to say what was left out.
    else:
        write(result.render(shown, parities=parities), output)
    if charts:
        warn(f"Wrote {len(result.save_charts(charts, chart_format or 'svg'))} charts to {charts}")
    exit_if_failing(result._findings.findings, failing, shortfalls=result._findings.shortfalls)


def _refuse_without_verdicts(shown: str, for_verdicts: dict[str, Any]) -> None:
    for option, given in for_verdicts.items():
        if given not in (None, []):
            raise InputError(
                f"{option} has no effect on --format {shown}, which holds no verdicts; "
                "use another format, or add --fail-on"
            )
