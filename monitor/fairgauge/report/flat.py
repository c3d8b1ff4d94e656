"""An audit as flat rows: for CSV, for data frames, and in Aequitas' layout."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from fairgauge.base.errors import InputError
from fairgauge.base.groups import join_pairs, join_values
from fairgauge.counts.statistics import POSITIVE
from fairgauge.measure.overrides import override_rates
from fairgauge.policy.evaluate.finding import Finding, Group
from fairgauge.report.audit import AuditReport
from fairgauge.report.band import SUPERVISED, UNSUPERVISED
from fairgauge.report.counted import CountedRun
from fairgauge.report.row_details import detail_columns

_AEQUITAS_RATES = ("accuracy", "tpr", "tnr", "for", "fdr", "fpr", "fnr", "npv", "precision")
_AEQUITAS_NAMES = {"selection_rate": "pprev"}
_FIGURES_BY_NAME = ("values", "classes", "estimates")
"""Keys that hold some figures for each of several names."""
_FIGURES = ("scores", "pairs", "regression", "unadjusted")
_FORMULA = re.compile(r"[=+@\t\r]|-(?!\d+(\.\d+)?$)")

FlatRow = dict[str, object]
"""A row with one number or text in each column. Its columns depend on the audit."""


def flatten(record: Mapping[str, object]) -> FlatRow:
    """The JSON of a group, a verdict or a parity as a row. Groups are named as in gauges."""
    row: FlatRow = {}
    for key, value in record.items():
        row |= _columns(key, value)
    return row


def _columns(key: str, value: Any) -> FlatRow:
    """The columns that stand for one key of a record. What has no flat form has none."""
    if key == "intervals":
        columns: FlatRow = {}
        for metric, interval in value.items():
            columns |= _ends(metric, interval)
        return columns
    if key in ("interval", "allowed"):
        return _ends(key, value)
    if key == "worst_pairs":
        return {}
    if key == "segment":
        return {key: join_pairs(value)}
    if key in ("group", "reference", "higher") and isinstance(value, dict):
        return {key: join_values(value.values())}
    if key in ("by", "class", "control_for", "adjust_for") and isinstance(value, list):
        return {key: join_values(value)}
    if key == "search":
        return {f"search_{name}": value[name] for name in ("subgroups", "too_small")}
    if key == "worse_off":
        worse = value or {}
        side = _side_name(worse["group"]) if worse else None
        return {key: side, f"{key}_ratio": worse.get("ratio"), f"{key}_people": worse.get("people")}
    if key in _FIGURES_BY_NAME:
        return {
            f"{name}_{figure}": amount
            for name, figures in value.items()
            for figure, amount in figures.items()
        }
    if key in _FIGURES:
        return {f"{key}_{figure}": amount for figure, amount in value.items()}
    return {} if isinstance(value, dict) else {key: value}


def _ends(name: str, interval: Sequence[float | None] | None) -> FlatRow:
    low, high = interval or (None, None)
    return {f"{name}_low": low, f"{name}_high": high}


def _side_name(side: Group | None) -> str | None:
    if side is None:
        return None
    return join_values(side.values()) if side else "overall"


def group_rows(report: AuditReport) -> list[FlatRow]:
    """Each group with its plain ratio and difference to the band's reference."""
    plain = {(f.model, f.metric, *f.group.items()): f for f in report.plain}
    breached_metrics = defaultdict[Hashable, list[str]](list)
    for finding in report.findings:
        if finding.status == "breach" and finding.worse_off and not finding.found:
            breached_metrics[finding.model, *finding.worse_off.group.items()].append(finding.metric)
    rows, details = [], detail_columns(report.findings)
    overrides = _override_columns(report.findings)
    for group in report.groups:
        row, attributes = flatten(group.as_json()), group.summary.group.items()
        for metric in report.metrics:
            gap = plain.get((group.model, metric, *attributes))
            row[f"{metric}_ratio"] = gap.ratio if gap else None
            row[f"{metric}_difference"] = gap.difference if gap else None
            row[f"{metric}_reference"] = _side_name(gap.reference) if gap else None
        if report.funnel:
            row |= report.funnel.columns(group.model, group.summary.group)
        row |= overrides.get((group.model, *attributes), {})
        row |= details.get((group.model, *attributes), {})
        row["worse_off_in"] = " ".join(dict.fromkeys(breached_metrics[group.model, *attributes]))
        rows.append(row)
    return rows


def verdict_rows(report: AuditReport) -> list[FlatRow]:
    """Each verdict. An `ok` that is no check, such as a reference's, says nothing of a limit."""
    return [
        flatten(record) | {"is_check": finding.is_check}
        for finding, record in zip(report.findings, report.verdicts, strict=True)
    ]


def _override_columns(findings: Sequence[Finding]) -> dict[Hashable, FlatRow]:
    """Each group's rates of overrides, as its verdicts have them. No summary of a group does."""
    columns = defaultdict[Hashable, FlatRow](dict)
    metrics = {rate.name for rate in override_rates("positive")}
    for finding in findings:
        if finding.metric in metrics and not (finding.segment or finding.found):
            columns[finding.model, *finding.group.items()] |= {
                finding.metric: finding.value,
                f"{finding.metric}_ratio": finding.ratio,
                f"{finding.metric}_reference": _side_name(finding.reference),
            }
    return columns


def found_rows(report: AuditReport) -> list[FlatRow]:
    """A row for each subgroup that a search found, to follow those of the groups."""
    rows: list[FlatRow] = []
    for finding in (finding for finding in report.findings if finding.found):
        subject = {"by": [*finding.by], "group": finding.group, "segment": finding.segment}
        is_worse_off = finding.status == "breach" and finding.worse_off
        figures = {"ratio": finding.ratio, "difference": finding.difference, "reference": "rest"}
        prefix = "_".join(filter(None, (finding.of, *finding.classes, finding.metric)))
        rows.append(
            flatten({"model": finding.model, **subject, "found": True, **finding.counts})
            | {f"{prefix}_{name}": figure for name, figure in figures.items()}
            | {"worse_off_in": finding.metric if is_worse_off else ""}
        )
    return rows


def _aequitas_cut(run: CountedRun) -> str:
    """A run's cut as Aequitas spells it."""
    if run.cut is None:
        return "binary 0/1"
    kind, amount = run.cut.kind, run.cut.amount
    names = {"top_k": f"{amount:.0f}_abs", "top_percent": f"{amount / 100:g}_pct"}
    return names.get(kind, f"{amount:g}_val" if kind == "threshold" else "median")


def aequitas_rows(report: AuditReport) -> list[FlatRow]:
    """Aequitas' 47 columns. What is undefined stays empty."""
    if not report.has_decisions:
        raise InputError("Aequitas' columns need decisions of yes or no; use --format csv")
    if report.runs[0].weight:
        raise InputError(
            "Aequitas' columns are counts and their ratios, with no place for --weight; "
            "use --format csv"
        )
    runs = {run.model: run for run in report.runs}
    totals = {name: run.counts.statistics.sum(axis=0) for name, run in runs.items()}
    compared = {_AEQUITAS_NAMES.get(metric, metric): metric for metric in UNSUPERVISED + SUPERVISED}
    rows: list[FlatRow] = []
    for (model, summary), row in zip(report.groups, group_rows(report), strict=True):
        counts, rates = summary.counts, summary.rates
        rows.append(
            {
                "model_id": model if len(runs) > 1 else 0,
                "score_threshold": _aequitas_cut(runs[model]),
                "k": int(totals[model].total(POSITIVE)),
                "attribute_name": row["by"],
                "attribute_value": ",".join(summary.group.values()),
                **{name: rates[name] for name in _AEQUITAS_RATES},
                "pp": counts["selected"],
                "pn": counts["size"] - counts["selected"],
                "ppr": rates["ppr"],
                "pprev": rates["selection_rate"],
                **{name: counts[name] for name in ("fp", "fn", "tn", "tp")},
                "group_label_pos": counts["tp"] + counts["fn"],
                "group_label_neg": counts["tn"] + counts["fp"],
                "group_size": counts["size"],
                "total_entities": int(totals[model].total()),
                "prev": rates["prevalence"],
                **{f"{name}_disparity": row.get(f"{m}_ratio") for name, m in compared.items()},
                **{
                    f"{name}_ref_group_value": row.get(f"{metric}_reference")
                    for name, metric in compared.items()
                },
            }
        )
    return rows


def inert(value: object) -> object:
    """A value that is safe in a spreadsheet, which would run text that starts like a formula."""
    is_formula = isinstance(value, str) and _FORMULA.match(value)
    return f"'{value}" if is_formula else value


def to_csv(rows: Sequence[FlatRow]) -> str:
    """CSV with every column that any row has."""
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text)
    writer.writerow(map(inert, names))
    writer.writerows([inert(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def as_json(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
