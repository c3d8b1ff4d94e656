"""The stretches of time that a rule reads."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.times import DAY, Period, round_outward
from fairgauge.config.model import Model
from fairgauge.policy.spec.rules import FixedPeriod, Rule

SPAN_DIVISORS = (1, 2, 4, 8)
LONG_SPAN_WINDOWS = (2, 4, 8, 16)
_CHECKS = 12
_MOST_STEPS_OF_A_WINDOW = 750


@dataclass(frozen=True)
class Periods:
    """Edges by time and period: the window, its shorter spans, and last any baseline."""

    starts: Ints
    ends: Ints
    spans: list[int]
    before: Ints
    """By time: where the window before this one starts. It ends where this one starts."""
    whole: bool = False
    """A file or a report's period, not the rule's window."""
    delay: int = 0
    """How long before the time of the judgement the window ends."""

    @cached_property
    def key(self) -> Hashable:
        return self.starts.tobytes(), self.ends.tobytes(), *self.spans, self.whole, self.delay

    def of_times(self, index: Ints | slice) -> "Periods":
        """The periods of some of the times."""
        starts, ends, before = self.starts[index], self.ends[index], self.before[index]
        return replace(self, starts=starts, ends=ends, before=before)

    @cached_property
    def with_window_before(self) -> tuple[Ints, Ints]:
        """The starts and the ends, with the window before as one more period."""
        starts = np.column_stack([self.starts, self.before])
        return starts, np.column_stack([self.ends, self.starts[:, 0]])


def timing(model: Model) -> Hashable:
    """All that a rule's periods take from a model. Many models have the same."""
    return model.bucket, model.unlabelled and model.unlabelled.after


def periods_by_model(rule: Rule, models: Mapping[str, Model], times: Floats) -> dict[str, Periods]:
    distinct = {timing(models[name]): models[name] for name in rule.models(models)}
    by_timing = {key: periods(rule, model, times) for key, model in distinct.items()}
    return {name: by_timing[timing(models[name])] for name in rule.models(models)}


def periods(rule: Rule, model: Model, times: Floats) -> Periods:
    """The periods that a rule judges at some times."""
    bucket = model.bucket
    buckets = -(-rule.window // bucket)
    tested = rule.evidence == "significant" and bool(rule.limits)
    divisors = SPAN_DIVISORS if tested else SPAN_DIVISORS[:1]
    spans = [buckets // divisor * bucket for divisor in divisors if buckets >= divisor]
    end = _window_ends(rule, model, times)[:, None]
    starts, ends = end - np.array(spans), np.repeat(end, len(spans), axis=1)
    if isinstance(rule.baseline, FixedPeriod):
        first, last = round_outward(rule.baseline.start, rule.baseline.end, bucket)
        # A decision is never compared with itself: the window starts after the baseline.
        starts = np.minimum(np.maximum(starts, last), ends)
        starts = np.hstack([starts, np.full_like(end, first)])
        ends = np.hstack([ends, np.full_like(end, last)])
    elif rule.compares_versions:
        starts, ends = np.hstack([starts, starts[:, :1]]), np.hstack([ends, end])
    elif rule.is_drift:
        ends = np.hstack([ends, starts[:, :1]])
        starts = np.hstack([starts, starts[:, :1] - rule.rolling_baseline])
    return Periods(starts, ends, spans, starts[:, 0] - spans[0], delay=rule.delay)


def _window_ends(rule: Rule, model: Model, times: Floats) -> Ints:
    """The ends, which take in the bucket that is still filling unless it must wait for labels."""
    ends = np.ceil((times - rule.delay) / model.bucket)
    if model.unlabelled and rule.reads_labels and rule.delay >= model.unlabelled.after:
        ends = np.minimum(ends, np.floor((times - model.unlabelled.after) / model.bucket))
    return ends.astype(np.int64) * model.bucket


def has_long_spans(rule: Rule, model: Model) -> bool:
    """Whether a rule is also tested over several windows.

    That needs an error which shrinks as the span grows. A baseline's does not, nor that of learnt
    labels, and a model that rescores the same people meets no new ones. A search would have to
    read the finest cells of all those windows at every evaluation.
    """
    if rule.is_of_search:
        return False
    is_tested = rule.evidence == "significant" and bool(rule.limits)
    return is_tested and not (rule.has_baseline or rule.estimate_labels or model.rescored_every)


def long_periods(rule: Rule, model: Model, window_ends: Ints, earliest: Floats) -> Periods:
    """The long spans at some times, shortest first. None starts before `earliest`.

    They are whole days in UTC, so that they are read from sums by day and change once a day. Under
    a window of less than a day they are whole buckets.
    """
    step, bucket = DAY if rule.window >= DAY else model.bucket, model.bucket
    lengths = [rule.window * windows for windows in LONG_SPAN_WINDOWS]
    end = (window_ends // step * step // bucket * bucket)[:, None]
    first = np.clip(earliest[:, None], end - lengths, end)
    on_edges = np.ceil(np.ceil(first / step) * step / bucket) * bucket
    starts = np.minimum(on_edges.astype(np.int64), end)
    ends = np.repeat(end, len(lengths), axis=1)
    return Periods(starts, ends, lengths, starts[:, 0], delay=rule.delay)


def learning_periods(rule: Rule, model: Model, edges: Periods) -> Periods:
    """The periods of `estimate_labels`: the rule's, the one to learn from, and those to check.

    The checks cover the end of the learning period and all the time since, as far back as labels
    are taken. The last is the window itself.
    """
    learning, bucket, now = rule.estimate_labels, model.bucket, edges.ends[:, :1]
    assert learning is not None
    if isinstance(learning, FixedPeriod):
        start, end = (
            np.full_like(now, n) for n in round_outward(learning.start, learning.end, bucket)
        )
    else:
        end = now + edges.delay - learning.delay
        if model.unlabelled and learning.delay >= model.unlabelled.after:
            end -= bucket  # Its labels are not yet filled in.
        start = end - learning.window
    shortest = np.maximum(np.minimum(rule.window, (end - start) // 4) // bucket, 1) * bucket
    first = np.maximum(end - shortest, now - model.label_wait // bucket * bucket)
    length = np.maximum(shortest, -((first - now) // (_CHECKS * bucket)) * bucket)
    cuts = np.minimum(first + length * np.arange(_CHECKS + 1), now)
    starts = np.hstack([edges.starts, start, cuts[:, :-1], edges.starts[:, :1]])
    return replace(edges, starts=starts, ends=np.hstack([edges.ends, end, cuts[:, 1:], now]))


def rescoring_step(model: Model) -> int:
    """`rescored_every`, in whole buckets."""
    return -(-(model.rescored_every or 1) // model.bucket) * model.bucket


def succession_step(rule: Rule, model: Model) -> int:
    """The steps in which versions are put in order: buckets, unless a window has too many."""
    return -(-rule.window // (_MOST_STEPS_OF_A_WINDOW * model.bucket)) * model.bucket


def label_stretches(edges: Periods, bucket: int, assumed_before: int) -> tuple[Ints, Ints]:
    """The latest stretches of the window in which labels are filled in, by time and length."""
    start = edges.starts[:, :1]
    end = np.clip(assumed_before, start, edges.ends[:, :1])
    lengths = edges.spans[0] // bucket // np.array(SPAN_DIVISORS) * bucket
    starts = np.maximum(end - lengths, start)
    return starts, np.broadcast_to(end, starts.shape)


def reach(rule: Rule, model: Model, first: float, last: float) -> list[Period]:
    """What the rule judges at all times from `first` to `last`. Any baseline comes last."""
    edges = periods(rule, model, np.array([first, last]))
    return list(zip(edges.starts[0].tolist(), edges.ends[1].tolist(), strict=True))


def long_reach(rule: Rule, model: Model, first: float, last: float) -> Period:
    """The most that the rule's long spans cover, at all those times."""
    window_ends = _window_ends(rule, model, np.array([first, last]))
    edges = long_periods(rule, model, window_ends, np.full(2, -np.inf))
    return edges.starts.item(0, -1), edges.ends.item(1, 0)


def learning_reach(rule: Rule, model: Model, first: float, last: float) -> list[Period]:
    """What `estimate_labels` reads, at all those times."""
    if not rule.estimate_labels:
        return []
    edges = periods(rule, model, np.array([first, last]))
    edges = learning_periods(rule, model, edges)
    return list(zip(edges.starts[0].tolist(), edges.ends[1].tolist(), strict=True))


def guards_reach(
    rule: Rule, model: Model, first: float, last: float, assumed_before: int
) -> list[Period]:
    """What the guards read besides the rule's `reach`."""
    edges = periods(rule, model, np.array([first, last]))
    watches_labels = model.unlabelled is not None and rule.reads_labels
    read = []
    if rule.by or rule.each or rule.where or watches_labels:
        read.append((int(edges.before[0]), int(edges.starts[1, 0])))
    if watches_labels:
        starts, ends = label_stretches(edges, model.bucket, assumed_before)
        read += zip(starts[0].tolist(), ends[1].tolist(), strict=True)
    return read
