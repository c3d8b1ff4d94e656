"""The calibration plot: how often each group's scores came true."""

import numpy as np

from fairgauge.base.groups import is_known
from fairgauge.base.times import ALL_TIME, Period
from fairgauge.counts.cells import Filter, GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_SCORES
from fairgauge.counts.score_bins import bin_edges, on_common_bins
from fairgauge.measure.auc import aucs_of
from fairgauge.measure.rates import Rate
from fairgauge.report.canvas import GREY, LINES, Chart, drawing, label, legend

_BANDS = 10
_LEAST_FOR_A_POINT = 20


def calibration_chart(
    counts: Counts,
    by: GroupKey,
    where: Filter | None = None,
    period: Period = ALL_TIME,
    in_order: Counts | None = None,
) -> Chart:
    """For the largest groups, the share of positive labels in each tenth of everyone's scores.

    `in_order` are an audit's counts of the same rows, in bins that hide less of their order.
    """
    groups, slots = counts.groups(by, where)
    sums = on_common_bins(
        counts.by_slot(ALL_SCORES, slots, len(groups), *np.array(period)[:, None])
    )[0]
    positive = sums.column("label_1").values
    labelled = positive + sums.column("label_0").values
    low, high = np.reshape([*map(bin_edges, sums.column("n").names)], (-1, 2)).T
    exact = (sums.column("on_edge").values == sums.column("n").values).all(axis=0)
    scores, everyone = np.where(exact, low, (low + high) / 2), labelled.sum(axis=0)
    middles = (everyone.cumsum() - everyone / 2) / max(everyone.sum(), 1)
    in_band = np.minimum(middles * _BANDS, _BANDS - 1).astype(int)[:, None] == np.arange(_BANDS)
    rates = Rate(positive @ in_band, labelled @ in_band)
    means = (labelled * scores) @ in_band / np.maximum(rates.size, 1)
    drawn, (lows, highs) = rates.size >= _LEAST_FOR_A_POINT, rates.bounds()
    aucs = aucs_of(sums)
    if in_order is not None:
        ordered_groups, histograms = in_order.by_group(by, ALL_SCORES)
        by_group = dict(zip(ordered_groups, aucs_of(histograms).tolist(), strict=True))
        aucs = np.array([by_group.get(group, np.nan) for group in groups])

    by_size = np.argsort(-labelled.sum(axis=1), kind="stable")
    largest = [n for n in by_size if is_known(groups[n]) and drawn[n].any()]
    more = f" ({len(LINES)} largest of {len(largest):,})" * (len(largest) > len(LINES))
    with drawing("Calibration" + f" by {' and '.join(by)}" * bool(by) + more, 4.2) as (chart, axes):
        handles = []
        for n, style in zip(largest, LINES, strict=False):
            name = label(", ".join(groups[n]) or "everyone") + f" (AUC {aucs[n]:.3f})" * bool(
                aucs[n] >= 0
            )
            x, y, bottom, top = (each[n, drawn[n]] for each in (means, rates.value, lows, highs))
            axes.vlines(x, bottom, top, color=style["color"], lw=0.8, alpha=0.5)
            handles += axes.plot(x, y, label=name, ms=4, lw=1.4, **style)
        if not handles:
            text = "Too few scores have a label"
            axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color=GREY)
        else:
            if scores[everyone > 0].min() >= 0 and scores[everyone > 0].max() <= 1:
                ends = 0, max(means[drawn].max(), rates.value[drawn].max())
                handles += axes.plot(ends, ends, color=GREY, lw=0.8, label="perfect calibration")
            legend(axes, handles)
        axes.set(xlabel="mean score", ylabel="share of positive labels, with its 95% range")
    return chart
