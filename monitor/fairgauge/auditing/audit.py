"""`fairgauge.audit`, which the command of the same name also calls.

Its five steps each have a module: `options.py`, `plan.py`, `counting.py` and `judging.py` here, and
`report/result.py`, which shows what was found.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from fairgauge.auditing.counting import count_audit
from fairgauge.auditing.judging import judge_audit
from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.overlooked import overlooked_designs
from fairgauge.auditing.plan import plan_audit
from fairgauge.read.tables.arguments import AnyPath, OneOrMany
from fairgauge.report.result import Audit


def audit(
    data: Any,
    attributes: str | Sequence[str | Sequence[str]] | None = None,
    *,
    decision: OneOrMany = None,
    score: OneOrMany = None,
    threshold: float | str | Sequence[float | str] | None = None,
    top_k: int | Sequence[int] | None = None,
    top_percent: float | Sequence[float] | None = None,
    label: str | None = None,
    positive: Any = None,
    negative: Any = None,
    value: OneOrMany = None,
    actual: OneOrMany = None,
    classes: OneOrMany = None,
    rank: str | None = None,
    first_rank: int | None = None,
    per: str | None = None,
    stage: OneOrMany = None,
    recommendation: str | None = None,
    control_for: OneOrMany = None,
    adjust_for: OneOrMany = None,
    search: bool = False,
    within: OneOrMany = None,
    probability: OneOrMany | Mapping[str, Mapping[str, str]] = None,
    estimator: Literal["linear", "weighted"] | None = None,
    recorded_groups: Literal["use", "ignore"] | None = None,
    estimate_labels: Any = None,
    subject: str | None = None,
    pair: str | None = None,
    weight: str | None = None,
    favourable: OneOrMany = None,
    reference: str | Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    bins: Mapping[str, Sequence[float]] | None = None,
    missing: OneOrMany = None,
    real: float | str | Sequence[float | str] | None = None,
    time: str | None = None,
    model_column: str | None = None,
    rules: AnyPath | None = None,
    config: AnyPath | None = None,
    model: str | None = None,
    min_ratio: float | None = None,
    max_standardized_difference: float | None = None,
    evidence: Literal["significant", "observed"] | None = None,
    min_group_size: int | None = None,
    min_group_share: float | None = None,
    min_label_coverage: float | None = None,
    champion: str | None = None,
    max_change: float | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    charts: bool = True,
) -> Audit:
    """Audit a data frame or a file. The options are the command's: see docs/audit.md.

    `data` is a path, an object store's URL, or a frame of pandas, Polars, Arrow, DuckDB or Spark.
    `charts=False` saves the work that only the charts of scores need.
    Raises `fairgauge.InputError` for anything that the caller can fix.
    """
    options = AuditOptions.from_keywords(locals())
    with plan_audit(options, data, estimate_labels) as plan:
        runs = count_audit(plan)
        overlooked = overlooked_designs(plan, runs)
    return Audit(judge_audit(plan, runs).overlooking(overlooked))
