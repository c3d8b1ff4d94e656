"""The report and verify commands."""

import time
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import typer

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_time
from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace
from fairgauge.cli.output import say, warn, write

ReportFormat = Literal["html", "json", "ll144"]


def report(
    start: options.From,
    end: options.To,
    config: options.Config = DEFAULT_CONFIG,
    model: Annotated[list[str] | None, typer.Option(help="By default, all. Repeatable.")] = None,
    format_: Annotated[ReportFormat, typer.Option("--format")] = "html",
    output: options.Output = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the report with its evidence.")
    ] = None,
    min_group_share: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="For ll144: 0.02 leaves small categories out."),
    ] = None,
    charts: options.Charts = None,
    chart_format: options.ChartFormat = "svg",
) -> None:
    """Write the compliance report for a period."""
    from fairgauge.report import pages
    from fairgauge.report.bundle import write_bundle
    from fairgauge.report.flat import as_json
    from fairgauge.report.ll144_page import period_ll144_page
    from fairgauge.report.period_page import period_page, period_sections
    from fairgauge.report.result import save_charts
    from fairgauge.workspace.reporting import gather

    if min_group_share is not None and format_ != "ll144":
        raise InputError("--min-group-share is only for --format ll144; add that, or leave it out")
    with open_workspace(config) as workspace:
        workspace.active_policies.load()
        record = gather(workspace, start, end, model or [], time.time())
    page = cache(lambda: period_page(record))
    if format_ == "ll144":
        text = period_ll144_page(record, min_group_share)
    else:
        text = page() if format_ == "html" else as_json(record.describe())
    if bundle:
        digest = write_bundle(record, page(), bundle)
        warn(f"Wrote {bundle}. Keep its digest somewhere else, to show later that nothing changed:")
        warn(digest)
    if output or not bundle or format_ != "html":
        write(text, output)
    if charts:
        drawn = [chart for _, of_block in period_sections(record) for chart in of_block]
        paths = save_charts(pages.overview(record.findings) + drawn, charts, chart_format)
        warn(f"Wrote {len(paths)} charts to {charts}")


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="From `report --bundle`.")],
    digest: Annotated[str | None, typer.Option(help="The digest that was kept elsewhere.")] = None,
) -> None:
    """Check a bundle, and compute its findings again from its counts."""
    from fairgauge.report.bundle import verify_bundle
    from fairgauge.report.period_summary import period_headline

    actual_digest, record, faults = verify_bundle(folder)
    if digest is not None and digest.strip().lower() != actual_digest:
        faults.append("its digest is not the one given")
    if faults or record is None:
        say(f"{folder} does NOT verify:", *(f"  {fault}" for fault in faults[:20]))
        raise typer.Exit(1)
    start, end = map(format_time, record.period)
    say(f"{folder} verifies: its files are unchanged, and its findings follow from its counts.")
    say(f"From {start} up to {end}: {period_headline(record)}", f"Digest: {actual_digest}")
