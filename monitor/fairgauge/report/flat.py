"""An audit as flat rows: for CSV, for data frames, and in Aequitas' layout."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fairgauge.base.errors import InputError
from fairgauge.base.groups import join_pairs, join_values
from fairgauge.counts.statistics import POSITIVE
from fairgauge.policy.evaluate.records import to_record
from fairgauge.report.audit import AuditReport, Described
from fairgauge.report.band import SUPERVISED, UNSUPERVISED
from fairgauge.report.counted import CountedRun

_AEQUITAS_RATES = ("accuracy", "tpr", "tnr", "for", "fdr", "fpr", "fnr", "npv", "precision")


def _key(item: Mapping[str, Any]) -> tuple[Any, ...]:
    return item["model"], *item["group"].items()


def flatten(item: Mapping[str, Any]) -> Described:
    """A group, verdict or parity with one value in each column. Groups are named as in gauges."""
    row: Described = {}
    for name, value in item.items():
        if name == "intervals":
            for metric, interval in value.items():
                row[f"{metric}_low"], row[f"{metric}_high"] = interval or (None, None)
        elif name in ("interval", "allowed"):
            row[f"{name}_low"], row[f"{name}_high"] = value or (None, None)
        elif name in ("by", "group", "reference", "higher") and isinstance(value, list | dict):
            row[name] = join_values(value.values() if isinstance(value, dict) else value)
        elif name == "segment":
            row[name] = join_pairs(value)
        elif name in ("class", "control_for") and isinstance(value, list):
            row[name] = join_values(value)
        elif name in ("values", "classes", "estimates"):
            row |= {f"{of}_{key}": n for of, own in value.items() for key, n in own.items()}
        elif name == "worse_off":
            row[name] = value and (join_values(value["group"].values()) or "overall")
            row |= {f"{name}_{key}": value and value[key] for key in ("ratio", "people")}
        elif name in ("scores", "unadjusted"):
            row |= {f"{name}_{key}": n for key, n in value.items()}
        elif not isinstance(value, dict):
            row[name] = value
    return row


def group_rows(report: AuditReport) -> list[Described]:
    """Each group with its plain ratio and difference to the band's reference."""
    plain = {
        (*_key(verdict), verdict["metric"]): flatten(verdict)
        for verdict in map(to_record, report.plain)
    }
    against: defaultdict[Any, dict[str, None]] = defaultdict(dict)
    for verdict in report.verdicts:
        if verdict["status"] == "breach" and (worse := verdict.get("worse_off")):
            against[verdict["model"], *worse["group"].items()][verdict["metric"]] = None
    return [
        flatten(group)
        | {
            f"{metric}_{figure}": plain.get((*_key(group), metric), {}).get(figure)
            for metric in report.metrics
            for figure in ("ratio", "difference", "reference")
        }
        | {"worse_off_in": " ".join(against[_key(group)])}
        for group in report.groups
    ]


def _aequitas_cut(run: CountedRun) -> str:
    if run.cut is None:
        return "binary 0/1"
    kind, amount = run.cut.kind, run.cut.amount
    names = {"top_k": f"{amount:.0f}_abs", "top_percent": f"{amount / 100:g}_pct"}
    return names.get(kind, f"{amount:g}_val" if kind == "threshold" else "median")


def aequitas_rows(report: AuditReport) -> list[Described]:
    """Aequitas' 47 columns. What is undefined stays empty."""
    if not report.has_decisions:
        raise InputError("Aequitas' columns need decisions of yes or no; use --format csv")
    runs = {run.model: run for run in report.runs}
    totals = {name: run.counts.statistics.sum(axis=0) for name, run in runs.items()}
    compared = {("pprev" if m == "selection_rate" else m): m for m in UNSUPERVISED + SUPERVISED}
    return [
        {
            "model_id": row["model"] if len(runs) > 1 else 0,
            "score_threshold": _aequitas_cut(runs[row["model"]]),
            "k": int(totals[row["model"]].total(POSITIVE)),
            "attribute_name": row["by"],
            "attribute_value": ",".join(group["group"].values()),
            **{name: row[name] for name in _AEQUITAS_RATES},
            "pp": row["selected"],
            "pn": row["size"] - row["selected"],
            "ppr": row["ppr"],
            "pprev": row["selection_rate"],
            **{name: row[name] for name in ("fp", "fn", "tn", "tp")},
            "group_label_pos": row["tp"] + row["fn"],
            "group_label_neg": row["tn"] + row["fp"],
            "group_size": row["size"],
            "total_entities": int(totals[row["model"]].total()),
            "prev": row["prevalence"],
            **{f"{name}_disparity": row.get(f"{m}_ratio") for name, m in compared.items()},
            **{
                f"{name}_ref_group_value": row.get(f"{m}_reference") for name, m in compared.items()
            },
        }
        for group, row in zip(report.groups, group_rows(report), strict=True)
    ]


def inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=+@\t\r]|-(?!\d+(\.\d+)?$)", value)
    return f"'{value}" if is_formula else value


def to_csv(rows: Sequence[Described]) -> str:
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = (names, *(map(row.get, names) for row in rows))
    csv.writer(text).writerows([*map(inert, line)] for line in lines)
    return text.getvalue()


def as_json(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
