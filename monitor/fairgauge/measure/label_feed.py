"""Tells when a model's real labels have all but stopped.

Source: fairgauge's own method; see docs/method.md. It builds on the feed's history: the share of
real labels that earlier decisions got, and the pauses between labels.

Labels came every hour for a day. An hour's pause is nothing new, and six hours' is:

>>> hours = np.arange(24) * HOUR
>>> feed = FeedHealth(labels_arrived=np.column_stack([hours, np.full(24, 50)]))
>>> arrivals_stopped(feed, until=np.array([25, 30]) * HOUR, least_pause=np.zeros(2)).tolist()
[False, True]
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fairgauge.base.arrays import Bools, Floats, Ints
from fairgauge.base.times import HOUR
from fairgauge.counts.feed_health import FeedHealth
from fairgauge.counts.sums import sum_series

_ALL_BUT_STOPPED = 0.1
# With this many expected, fewer than a tenth of them is no accident.
_LEAST_EXPECTED = 20
# How many pauses between hours with labels are remembered, and how many show what is usual.
_PAUSES_KEPT = 500
_LEAST_PAUSES = 3


def real_labels_stopped(
    feed_health: FeedHealth, first: Ints, stretches: tuple[Ints, Ints]
) -> Bools:
    """Whether, at each time, a recent stretch of decisions got far fewer labels than earlier ones.

    The stretches are by time and length. The earlier decisions are those from `first` on.
    """
    starts, ends = stretches
    earlier = np.broadcast_to(first[:, None], starts.shape), starts
    real, real_before = (
        sum_series(feed_health.real_labels, *edges) for edges in (stretches, earlier)
    )
    assumed = sum_series(feed_health.assumed_labels, starts, ends)
    assumed_before = sum_series(feed_health.assumed_labels, *earlier)
    expected = (real + assumed) * (real_before / np.maximum(real_before + assumed_before, 1))
    stopped: Bools = ((expected >= _LEAST_EXPECTED) & (real < _ALL_BUT_STOPPED * expected)).any(1)
    return stopped


def arrivals_stopped(feed_health: FeedHealth, until: Floats, least_pause: Floats) -> Bools:
    """Whether, at each time, labels have paused for twice as long as they lately ever did.

    Where labels take months, a dead feed thins each window's labels too slowly for the test above.
    Going by the feed's own pauses allows for weekends, and for labels that come as a monthly file.
    """
    hours, labels = feed_health.labels_arrived.T
    if len(hours):  # A trickle of labels does not end a pause.
        hours = hours[labels >= _ALL_BUT_STOPPED * np.quantile(labels, 0.75, method="lower")]
    if len(hours) <= _LEAST_PAUSES:
        return np.zeros(len(until), bool)
    pauses = np.concatenate([np.zeros(_PAUSES_KEPT, np.int64), np.diff(hours)])
    last = np.searchsorted(hours, until, side="right") - 1
    longest = sliding_window_view(pauses, _PAUSES_KEPT)[last].max(axis=1)
    pause = until - (hours[last] + HOUR)
    stopped: Bools = (last >= _LEAST_PAUSES) & (pause > np.maximum(2 * longest, least_pause))
    return stopped
