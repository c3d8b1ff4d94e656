"""The table of metrics, and the other names that rules may use for them."""

from collections.abc import Sequence

from fairgauge.config.model import Favourable
from fairgauge.measure.auc import AUC
from fairgauge.measure.distribution import SCORE_DISTRIBUTION
from fairgauge.measure.overrides import override_rates
from fairgauge.measure.protocol import Metric
from fairgauge.measure.rates import rates
from fairgauge.measure.values import MEAN, MEAN_ABSOLUTE_ERROR, MEAN_ERROR, MEAN_EXPOSURE


def _table(favourable: Favourable) -> dict[str, Metric]:
    metrics = (
        *rates(favourable),
        *override_rates(favourable),
        SCORE_DISTRIBUTION,
        AUC,
        MEAN,
        MEAN_ERROR,
        MEAN_ABSOLUTE_ERROR,
        MEAN_EXPOSURE,
    )
    return {metric.name: metric for metric in metrics}


METRICS: dict[Favourable, dict[str, Metric]] = {
    "positive": _table("positive"),
    "negative": _table("negative"),
}
"""The metrics by name, for each favourable decision, which decides which way is worse."""
RATES = tuple(rate.name for rate in rates("positive"))
COMBINED = {"equalized_odds": ("tpr", "fpr")}
"""Names that hold a group to one limit in several metrics."""
ALIASES = {
    "pprev": "selection_rate",
    "statistical_parity": "favourable_rate",
    "demographic_parity": "favourable_rate",
    "equal_opportunity": "tpr",
    "predictive_parity": "precision",
    "predictive_equality": "fpr",
}


def metric_names() -> list[str]:
    """The names that a rule may give as its `metric`."""
    return [*dict.fromkeys((*RATES, *COMBINED, *METRICS["positive"], *ALIASES))]


def title(
    metric: str, of: str | None = None, classes: Sequence[str] = (), estimated: bool = False
) -> str:
    """A metric's title in sentences, such as "estimated true positive rate"."""
    if estimated:
        return f"estimated {title(metric, of, classes)}"
    if listed := METRICS["positive"].get(metric):
        return listed.titled(of, classes)
    words = metric.replace("_", " ")
    return f"{words} for class {' or '.join(classes)}" if classes else words
