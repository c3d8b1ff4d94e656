"""What `fairgauge.audit` returns."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.times import DAY
from fairgauge.measure.metrics import ALIASES, METRICS, RATES
from fairgauge.report import flat
from fairgauge.report.audit import AuditReport
from fairgauge.report.audit_page import audit_charts, audit_page
from fairgauge.report.blocks import Block, blocks
from fairgauge.report.calibration import calibration_chart
from fairgauge.report.canvas import Chart
from fairgauge.report.charts import disparity_chart
from fairgauge.report.counted import CountedRun
from fairgauge.report.disadvantages import LeadingGap, has_several_models
from fairgauge.report.funnel_display import Funnel
from fairgauge.report.headlines import audit_headline
from fairgauge.report.ll144_page import audit_ll144_page
from fairgauge.report.pairs import pair_charts, worst_pair_rows
from fairgauge.report.scores import distribution_chart, threshold_chart
from fairgauge.report.summary_chart import summary_chart
from fairgauge.report.trend_chart import trend_chart
from fairgauge.report.trends import metric_trend

FORMATS = ("json", "csv", "aequitas", "html", "ll144")
_Chosen = TypeVar("_Chosen")


def _frame(rows: Iterable[flat.FlatRow]) -> Any:
    import pandas as pd

    return pd.DataFrame(rows)


def _choose(what: str, name: str | None, choices: Sequence[str]) -> str:
    """The name, if it is one of the choices. With no name, the first of them."""
    if name is not None and name not in choices:
        raise InputError(f"{quote(name)} is not {what} of this audit; {suggest(name, choices)}")
    return choices[0] if name is None else name


def _choose_metric(name: str | None, by_spelling: Mapping[str, _Chosen]) -> _Chosen:
    """What a user means by a metric's name, which may be one of its aliases."""
    if name is not None and name not in by_spelling:
        name = ALIASES.get(name, name)
    return by_spelling[_choose("a metric", name, list(by_spelling))]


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
        """A data frame: each rule's verdict on each group, and whether it could have failed."""
        return _frame(flat.verdict_rows(self._report))

    @property
    def worst_pairs(self) -> Any:
        """A data frame: the pairs in which each group differs most from its reference."""
        return _frame(worst_pair_rows(self._report.findings))

    @property
    def parities(self) -> Any:
        """A data frame: Aequitas' named parities."""
        return _frame(flat.flatten(row.as_json()) for row in self._report.parities)

    @property
    def funnel(self) -> Any:
        """A data frame: each group at each `stage` and overall, with the ratio so far."""
        return _frame(map(flat.flatten, self._funnel().records()))

    def _funnel(self) -> Funnel:
        if self._report.funnel is None:
            raise InputError("this needs a funnel; name its columns with `stage`")
        return self._report.funnel

    @property
    def disadvantages(self) -> list[str]:
        """A sentence for each group that a breach or a watch is against, the gravest first."""
        return self._sentences(self._report.disadvantages)

    @property
    def differences(self) -> list[str]:
        """A sentence for each gap that says only who is higher, where `favourable` is not given."""
        return self._sentences(self._report.differences)

    def _sentences(self, gaps: Sequence[LeadingGap]) -> list[str]:
        names_model = has_several_models(self._report.findings)
        return [gap.sentence(names_model=names_model) for gap in gaps]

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
                return flat.to_csv(flat.group_rows(report) + flat.found_rows(report))
            case "aequitas":
                return flat.to_csv(flat.aequitas_rows(report))
            case "html":
                return audit_page(report, time.time(), parities=parities)
        return audit_ll144_page(report, time.time())

    def plot_summary(self) -> Chart:
        """The worst status of each attribute and metric, in the gap that concerns most people."""
        return summary_chart(self._report.findings)

    def plot_disparity(self, metric: str | None = None, *, model: str | None = None) -> Chart:
        """Each group's figure and interval against the limit.

        `metric` may also be a rule, a value, a class, or the metric's title as it is shown.
        """
        return disparity_chart(self._block(metric, model))

    def plot_pairs(self, metric: str | None = None, *, model: str | None = None) -> Chart:
        """The share of each group's pairs that went each way. The audit needs `pair`."""
        if not (charts := pair_charts(self._block(metric, model))):
            raise InputError("this chart needs pairs that were judged; name their ids with `pair`")
        return charts[0]

    def _block(self, metric: str | None, model: str | None) -> Block:
        name = self._run(model).model
        by_spelling: dict[str, Block] = {}
        for block in blocks(finding for finding in self._report.findings if finding.model == name):
            first = block.first
            values = [first.of] if first.of else []
            for spelling in (first.metric, first.rule, first.metric_title, *values, *first.classes):
                by_spelling.setdefault(spelling, block)
        return _choose_metric(metric, by_spelling)

    def plot_funnel(self, attribute: str | None = None) -> Chart:
        """How each group's ratio builds up from stage to stage. The audit needs `stage`."""
        return self._funnel().chart(self._grouping(attribute))

    def plot_over_time(
        self,
        metric: str | None = None,
        attribute: str | None = None,
        *,
        model: str | None = None,
    ) -> Chart:
        """A rate, exposure or a value's mean over time. The audit needs `time`."""
        run = self._unweighted_run(model)
        if run.by_day is None:
            raise InputError("this chart needs times; name their column with `time`")
        by_spelling = {
            main.classes[0] if main.classes else main.of or main.name: main
            for main in run.main_metrics
        }
        if run.has_decisions:
            by_spelling |= {name: METRICS[self._report.favourable][name] for name in RATES}
        chosen = _choose_metric(metric, by_spelling)
        measurement, by = self._report.measurement(run), self._grouping(attribute)
        return trend_chart(metric_trend(measurement, run.by_day, by, chosen, DAY))

    def plot_calibration(self, attribute: str | None = None, *, model: str | None = None) -> Chart:
        """How often each group's scores came true, with its AUC."""
        run = self._unweighted_run(model)
        if run.histogram is None:
            raise InputError(
                "this chart needs scores and labels; name them with `score` and `label`"
            )
        return calibration_chart(
            self._report.measurement(run),
            run.histogram,
            self._recorded_grouping(attribute),
            in_order=run.by_score_order,
        )

    def plot_scores(self, attribute: str | None = None, *, model: str | None = None) -> Chart:
        """The distribution of scores in each group."""
        return distribution_chart(self._unweighted_run(model), self._recorded_grouping(attribute))

    def plot_thresholds(self, attribute: str | None = None, *, model: str | None = None) -> Chart:
        """The widest gap between groups, if the cut were at each score."""
        return threshold_chart(self._unweighted_run(model), self._recorded_grouping(attribute))

    def save_charts(self, folder: str | Path, format: str = "svg") -> list[Path]:
        """Write every chart of the report into a folder."""
        return save_charts(audit_charts(self._report), Path(folder), format)

    def _run(self, model: str | None) -> CountedRun:
        runs = {run.model: run for run in self._report.runs}
        return runs[_choose("a model", model, list(runs))]

    def _unweighted_run(self, model: str | None) -> CountedRun:
        run = self._run(model)
        if run.weight:
            raise InputError("this chart counts rows, so a weighted audit does not have it")
        return run

    def _grouping(self, attribute: str | None) -> tuple[str, ...]:
        groupings = {",".join(by): by for by in self._report.groupings}
        if attribute:
            attribute = ",".join(sorted(part.strip() for part in attribute.split(",")))
        return groupings[_choose("an attribute", attribute, list(groupings))]

    def _recorded_grouping(self, attribute: str | None) -> tuple[str, ...]:
        by = self._grouping(attribute)
        if by not in self._report.recorded_groupings:
            raise InputError(f"this chart needs recorded groups, and {by[0]} is by probability")
        return by


def save_charts(charts: Sequence[Chart], folder: Path, format: str) -> list[Path]:
    """Write charts into a folder, numbered and named after their titles."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, chart in enumerate(charts, 1):
        name = re.sub(r"[^a-z0-9]+", "-", chart.title.lower().partition(",")[0])[:60].strip("-")
        paths.append(folder / f"{number:02}-{name}.{format}")
        chart.save(paths[-1])
    return paths
