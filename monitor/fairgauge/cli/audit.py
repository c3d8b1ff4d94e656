"""The audit command."""

import gc
import os
from collections.abc import Mapping
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairgauge.auditing.option_names import option_name
from fairgauge.base.errors import InputError
from fairgauge.base.pairs import read_pairs
from fairgauge.cli import inputs, options
from fairgauge.cli.options import Many, column, read_bins, repeatable
from fairgauge.cli.output import (
    pick_format,
    printing_to,
    refuse_overwriting,
    warn,
    write,
    write_csv,
)

if TYPE_CHECKING:
    from fairgauge.report.result import Audit

AuditFormat = Literal["table", "json", "csv", "aequitas", "html", "ll144"]
_NOT_KEYWORDS = {
    "file",
    "sql",
    "table",
    "query",
    "attribute",
    "fail_on",
    "fail_on_breach",
    "format_",
    "output",
    "parities",
    "chart_format",
}
"""Every other parameter of the command goes to the keyword of `fairgauge.audit` of its name."""
_FOR_VERDICTS = (
    "control_for",
    "adjust_for",
    "search",
    "pair",
    "champion",
    "value",
    "min_ratio",
    "max_standardized_difference",
    "evidence",
    "min_group_size",
)
_UNUSED_IN_FORMAT = {
    "aequitas": _FOR_VERDICTS,
    # The law's tables count recorded groups' decisions, against the group with the highest rate.
    "ll144": (*_FOR_VERDICTS, "reference", "estimate_labels", "estimator", "min_label_coverage"),
}


def audit(
    file: inputs.File = None,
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
    stage: Annotated[Many, repeatable("COL", "Each stage of a funnel, in order.")] = None,
    recommendation: Annotated[str | None, column("For overrides: the model's advice.")] = None,
    control_for: Annotated[Many, repeatable("COL", "Compare like with like.")] = None,
    adjust_for: Annotated[Many, repeatable("COL", "Allow for it, by a regression.")] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Look for a harmed intersection of the attributes.")
    ] = False,
    within: Annotated[Many, repeatable("COL", "Search inside each of its values too.")] = None,
    probability: Annotated[
        Many, repeatable("A:V=COL", "A group's probability, as in race:White=p_white.")
    ] = None,
    estimator: Annotated[str | None, typer.Option(help="For those: linear, or weighted.")] = None,
    recorded_groups: Annotated[
        str | None, typer.Option(help="Where a row has a group and probabilities: use, or ignore.")
    ] = None,
    estimate_labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="Estimate errors from this labelled file.")
    ] = None,
    subject: Annotated[str | None, column("Keep each person's latest row.")] = None,
    pair: Annotated[str | None, column("The id of rows that differ only in the attribute.")] = None,
    weight: Annotated[
        str | None, column("How many people each row of a sample stands for.")
    ] = None,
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
    rules: Annotated[Path | None, typer.Option(help="A policy: a file, folder or name.")] = None,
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
        float | None, typer.Option(help="How much ground a group may lose to another.")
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
    sql: inputs.Sql = None,
    table: inputs.SqlTable = None,
    query: inputs.SqlQuery = None,
    date_format: options.DateFormat = None,
    decimal: options.DecimalMark = None,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
) -> None:
    """Audit a file or a table of decisions. Needs no configuration."""
    arguments = dict(locals())
    _load_libraries()
    from fairgauge.auditing.audit import audit as run_audit
    from fairgauge.cli.verdicts import exit_if_failing, failing_statuses

    failing = failing_statuses(fail_on, fail_on_breach)
    shown = pick_format(format_, output, ("json", "csv", "html"))
    inputs.check_input(file, sql, table, query)
    if file == estimate_labels == inputs.STANDARD_INPUT:
        raise InputError("standard input can be the audited rows or --estimate-labels, not both")
    if chart_format and not charts:
        raise InputError("--chart-format goes with --charts")
    if not (failing or charts):
        _refuse_unused_in_format(shown, arguments)
    keywords = {name: value for name, value in arguments.items() if name not in _NOT_KEYWORDS}
    keywords |= {
        "reference": _read_reference(reference),
        "where": read_pairs("--where", where),
        "bins": read_bins(bins),
        "charts": bool(charts) or shown == "html",
    }
    opening = nullcontext() if estimate_labels is None else inputs.open_input(estimate_labels)
    with inputs.open_input(file, sql, table, query) as data, opening as labelled:
        refuse_overwriting(output, rules, config, *map(inputs.local_path, (data, labelled)))
        keywords["estimate_labels"] = labelled
        result = run_audit(data, attribute, **keywords)

    _write(result, shown, output, parities=parities)
    if charts:
        warn(f"Wrote {len(result.save_charts(charts, chart_format or 'svg'))} charts to {charts}")
    exit_if_failing(result._report.findings, failing, omissions=result._report.omissions)


def _load_libraries() -> None:
    """Import what an audit needs, in the way that costs this process the least time and memory."""
    # Arrow's own allocator holds on to tens of megabytes for each thread that reads.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The innermost come first. At the end of a long chain of imports, CPython's call stack
    # outgrows its first block, and thousands of calls each map and unmap another.
    for module in ("numpy", "pyarrow.compute", "fairgauge.auditing.options"):
        import_module(module)
    gc.freeze()  # What the imports made is there to stay, so the collector need not walk it.


def _refuse_unused_in_format(shown: str, arguments: Mapping[str, object]) -> None:
    for name in _UNUSED_IN_FORMAT.get(shown, ()):
        if arguments[name] not in (None, []) and arguments[name] is not False:
            raise InputError(
                f"{option_name(name)} has no effect on --format {shown}, which holds no "
                "verdicts; use another format, or add --fail-on"
            )


def _read_reference(texts: Many) -> str | dict[str, str] | None:
    """A word such as `best`, or a value for each of some attributes."""
    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    reference = {}
    for name, values in read_pairs("--reference", texts).items():
        if len(values) > 1:
            raise InputError(f"--reference names {name} {len(values)} times; give it one value")
        reference[name] = values[0]
    return reference


def _write(result: "Audit", shown: str, output: Path | None, *, parities: bool) -> None:
    from fairgauge.cli.audit_output import print_audit

    if shown == "table":
        with printing_to(output):
            print_audit(result._report, parities=parities)
    elif shown in ("csv", "aequitas"):
        write_csv(result.render(shown, parities=parities), output)
        warn(*result.notes)  # These two have nowhere to say what was left out.
        if result._report.band.control_for:
            warn("The ratios and differences here are plain. Only the verdicts use --control-for.")
    else:
        write(result.render(shown, parities=parities), output)
