"""The calibration plot: how often each group's scores came true."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairgauge.base.arrays import Floats
from fairgauge.base.groups import is_known
from fairgauge.base.times import ALL_TIME, Period
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import ALL_SCORES
from fairgauge.counts.score_bins import bin_edges, on_common_bins
from fairgauge.counts.statistics import Statistics
from fairgauge.measure.auc import aucs_of
from fairgauge.measure.rates import Rate
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.report.canvas import GREY, LINES, Chart, drawing, label, legend

_BANDS = 10
_LEAST_FOR_A_POINT = 20


class _Bands(NamedTuple):
    """Each group's labelled scores in each tenth of everyone's. Arrays are by group and band."""

    mean_scores: Floats
    positive_shares: Rate
    are_probabilities: bool
    """Whether all the scores lie from 0 to 1."""


def aucs_by_group(
    measurement: Measurement, counts: Counts, by: Sequence[str]
) -> dict[GroupKey, float]:
    """Each group's AUC, or NaN where it has none."""
    figures = measurement.figures(counts, by)
    return dict(zip(figures.groups, aucs_of(figures.statistics(ALL_SCORES)).tolist(), strict=True))


def calibration_chart(
    measurement: Measurement,
    counts: Counts,
    by: GroupKey,
    period: Period = ALL_TIME,
    in_order: Counts | None = None,
) -> Chart:
    """Chart the largest groups' shares of positive labels in each tenth of everyone's scores.

    The groups must be recorded ones. `in_order` are an audit's counts of the same rows, in bins
    that hide less of their order, and then give the AUCs.
    """
    figures = measurement.figures(counts, by, [period[0]], [period[1]])
    histograms = on_common_bins(figures.statistics(ALL_SCORES))[0]
    aucs = dict(zip(figures.groups, aucs_of(histograms).tolist(), strict=True))
    if in_order is not None:
        aucs = aucs_by_group(measurement, in_order, by)
    means, shares, are_probabilities = _in_bands(histograms)
    drawn, (lows, highs) = shares.size >= _LEAST_FOR_A_POINT, shares.bounds()
    by_size = np.argsort(-shares.size.sum(axis=1), kind="stable")
    largest = [n for n in by_size if is_known(figures.groups[n]) and drawn[n].any()]

    with drawing(_title(by, len(largest)), 4.2) as (chart, axes):
        handles = []
        for n, style in zip(largest, LINES, strict=False):
            name = _legend_entry(figures.groups[n], aucs.get(figures.groups[n], np.nan))
            x, y, bottom, top = (array[n, drawn[n]] for array in (means, shares.value, lows, highs))
            axes.vlines(x, bottom, top, color=style["color"], lw=0.8, alpha=0.5)
            handles += axes.plot(x, y, label=name, ms=4, lw=1.4, **style)
        if handles and are_probabilities:
            ends = 0, max(means[drawn].max(), shares.value[drawn].max())
            handles += axes.plot(ends, ends, color=GREY, lw=0.8, label="perfect calibration")
        if handles:
            legend(axes, handles)
        else:
            text = "Too few scores have a label"
            axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color=GREY)
        axes.set(xlabel="mean score", ylabel="share of positive labels, with its 95% range")
    return chart


def _in_bands(histograms: Statistics) -> _Bands:
    positive = histograms.column("label_1").values
    labelled = positive + histograms.column("label_0").values
    low, high = np.reshape([*map(bin_edges, histograms.column("n").names)], (-1, 2)).T
    is_exact = (histograms.column("on_edge").values == histograms.column("n").values).all(axis=0)
    scores, everyone = np.where(is_exact, low, (low + high) / 2), labelled.sum(axis=0)
    middles = (everyone.cumsum() - everyone / 2) / max(everyone.sum(), 1)
    in_band = np.minimum(middles * _BANDS, _BANDS - 1).astype(int)[:, None] == np.arange(_BANDS)
    shares = Rate(positive @ in_band, labelled @ in_band)
    means = (labelled * scores) @ in_band / np.maximum(shares.size, 1)
    occurring = scores[everyone > 0]
    return _Bands(means, shares, bool(((occurring >= 0) & (occurring <= 1)).all()))


def _title(by: GroupKey, groups: int) -> str:
    title = f"Calibration by {' and '.join(by)}" if by else "Calibration"
    return f"{title} ({len(LINES)} largest of {groups:,})" if groups > len(LINES) else title


def _legend_entry(group: GroupKey, auc: float) -> str:
    name = label(", ".join(group) or "everyone")
    return name if np.isnan(auc) else f"{name} (AUC {auc:.3f})"
