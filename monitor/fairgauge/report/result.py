"""What `fairgauge.audit` returns."""

import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.times import DAY
from fairgauge.measure.metrics import ALIASES, METRICS, RATES
from fairgauge.report import flat, pages
from fairgauge.report.audit import AuditReport, Described
from fairgauge.report.blocks import blocks
from fairgauge.report.calibration import calibration_chart
from fairgauge.report.canvas import Chart
from fairgauge.report.charts import disparity_chart
from fairgauge.report.counted import CountedRun
from fairgauge.report.headlines import audit_headline
from fairgauge.report.ll144_page import audit_ll144_page
from fairgauge.report.scores import distribution_chart, threshold_chart
from fairgauge.report.summary_chart import summary_chart
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import metric_trend

FORMATS = ("json", "csv", "aequitas", "html", "ll144")


def _frame(rows: Iterable[Described]) -> Any:
    import pandas as pd

    return pd.DataFrame(rows)


def _choose(what: str, name: str | None, known: Sequence[str]) -> str:
    if name is not None and name not in known:
        raise InputError(f"{quote(name)} is not {what} of this audit; {suggest(name, known)}")
    return known[0] if name is None else name


class Audit:
    """The result of an audit. Where a chart takes a name, it defaults to the first."""

    def __init__(self, report: AuditReport) -> None:
        self._report = report

    def __repr__(self) -> str:
        return f"<Audit of {self._report.source}: {audit_headline(self._report)}>"

    @property
    def groups(self) -> Any:
        """A data frame: each group's counts, rates with intervals, ratios and differences."""
        return _frame(flat.group_rows(self._report))

    @property
    def verdicts(self) -> Any:
        """A data frame: each rule's verdict on each group."""
        return _frame(map(flat.flatten, self._report.verdicts))

    @property
    def parities(self) -> Any:
        """A data frame: Aequitas' named parities."""
        return _frame(flat.flatten(row.as_json()) for row in self._report.parities)

    @property
    def disadvantages(self) -> list[str]:
        """A sentence for each group that a breach or a watch is against, the gravest first."""
        return [gap.summary for gap in self._report.disadvantages]

    @property
    def differences(self) -> list[str]:
        """The same where `favourable` is not given: these say only who is higher."""
        return [gap.summary for gap in self._report.differences]

    @property
    def breached(self) -> bool:
        return any(finding.status == "breach" for finding in self._report.findings)

    @property
    def complete(self) -> bool:
        """Whether every row that was asked for could be read and compared."""
        return not self._report.omissions

    @property
    def notes(self) -> list[str]:
        """What was read, what was left out, and how scores were cut."""
        return self._report.reading_notes

    def render(self, format: str, *, parities: bool = False) -> str:
        """The text that the command writes for `--format`, and `--parities`."""
        report = self._report
        if parities and format in ("csv", "ll144"):
            raise InputError(f"--parities has no effect on --format {format}")
        match _choose("a format", format, FORMATS):
            case "json":
                return flat.as_json(report.describe())
            case "csv":
                return flat.to_csv(flat.group_rows(report))
            case "aequitas":
                return flat.to_csv(flat.aequitas_rows(report))
            case "html":
                return pages.audit_page(report, time.time(), parities=parities)
        return audit_ll144_page(report, time.time())

    def plot_summary(self) -> Chart:
        """The worst group of each attribute, for each metric."""
        return summary_chart(self._report.findings)

    def plot_disparity(self, metric: str | None = None, *, model: str | None = None) -> Chart:
        """Each group's figure and interval against the limit. `metric` may be a rule or a title."""
        own = [v for v in self._report.findings if v.model == self._tally(model).model]
        found = {
            name: block
            for block in blocks(own)[::-1]
            for name in (block.first.metric_title, block.first.rule, block.first.metric)
        }
        wanted = metric if metric in found or metric is None else ALIASES.get(metric, metric)
        return disparity_chart(found[_choose("a metric", wanted, list(found)[::-1])])

    def plot_over_time(
        self,
        metric: str | None = None,
        attribute: str | None = None,
        *,
        model: str | None = None,
    ) -> Chart:
        """A rate, exposure or a value's mean over time. The audit needs `time`."""
        run = self._tally(model)
        if run.by_day is None:
            raise InputError("this chart needs times; name their column with `time`")
        known = {next(iter(m.classes), m.of or m.name): m for m in run.main_metrics}
        if run.has_decisions:
            known |= {name: METRICS[self._report.favourable][name] for name in RATES}
        name = _choose("a metric", metric and ALIASES.get(metric, metric), list(known))
        measurement, by = self._report.measurement(run), self._grouping(attribute)
        return trend_chart(metric_trend(measurement, run.by_day, by, known[name], DAY))

    def plot_calibration(self, attribute: str | None = None, *, model: str | None = None) -> Chart:
        """How often each group's scores came true, with its AUC."""
        run = self._tally(model)
        if run.histogram is None:
            raise InputError(
                "this chart needs scores and labels; name them with `score` and `label`"
            )
        return calibration_chart(
            self._report.measurement(run),
            run.histogram,
            self._by(attribute),
            in_order=run.by_score_order,
        )

    def plot_scores(self, attribute: str | None = None, *, model: str | None = None) -> Chart:
        """The distribution of scores in each group."""
        return distribution_chart(self._tally(model), self._by(attribute))

    def plot_thresholds(self, attribute: str | None = None, *, model: str | None = None) -> Chart:
        """The widest gap between groups, if the cut were at each score."""
        return threshold_chart(self._tally(model), self._by(attribute))

    def save_charts(self, folder: str | Path, format: str = "svg") -> list[Path]:
        """Write every chart of the report into a folder."""
        report = self._report
        charts = [*pages.overview(report.findings)]
        charts += [chart for _, some in pages.audit_sections(report) for chart in some]
        charts += [chart for _, chart in pages.data_charts(report)]
        return save_charts(charts, Path(folder), format)

    def _tally(self, model: str | None) -> CountedRun:
        runs = {run.model: run for run in self._report.runs}
        return runs[_choose("a model", model, list(runs))]

    def _grouping(self, attribute: str | None) -> tuple[str, ...]:
        groupings = {",".join(by): by for by in self._report.groupings}
        name = attribute and ",".join(sorted(part.strip() for part in attribute.split(",")))
        return groupings[_choose("an attribute", name, list(groupings))]

    def _by(self, attribute: str | None) -> tuple[str, ...]:
        by = self._grouping(attribute)
        if by not in self._report.recorded_groupings:
            raise InputError(f"this chart needs recorded groups, and {by[0]} is by probability")
        return by


def save_charts(charts: Sequence[Chart], folder: Path, format: str) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, chart in enumerate(charts, 1):
        name = re.sub(r"[^a-z0-9]+", "-", chart.title.lower().partition(",")[0])[:60].strip("-")
        paths.append(folder / f"{number:02}-{name}.{format}")
        chart.save(paths[-1])
    return paths
