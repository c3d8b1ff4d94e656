"""Works out which of the stored counts some rules need, and reads them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from fairgauge.base.times import Period, round_outward
from fairgauge.config.model import Model
from fairgauge.config.service import Config
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Family
from fairgauge.measure.unlabelled import assume_labels, silence_ends
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import (
    guards_reach,
    learning_reach,
    reach,
    rescoring_step,
    timing,
)
from fairgauge.policy.measurement.summaries import families_summarized
from fairgauge.policy.spec.rules import Rule
from fairgauge.store.store import Store


@dataclass
class _Needs:
    """What must be read of one model."""

    periods: list[Period] = field(default_factory=list)
    baselines: list[Period] = field(default_factory=list)
    families: set[Family] = field(default_factory=lambda: {"outcomes"})
    attributes: set[str] = field(default_factory=set)
    longest_delay: int = 0


def topic_names(config: Config) -> list[str]:
    return [topic.name for topic in config.kafka.topics] if config.kafka else []


def read_needed_counts(
    store: Store,
    config: Config,
    rules: Iterable[Rule],
    times: tuple[float, float],
    now: float,
    whole: Collection[str],
) -> dict[str, Counts]:
    """Each model's counts, with its feed's health and volumes. See `Workspace.counts`."""
    first, last = times
    is_live, topics, by_model = first == last == now and not whole, topic_names(config), {}
    with store.read():
        for name, needs in _needs(rules, config.models, times, now, whole).items():
            model = config.models[name]
            if is_live:
                cuts = _cuts(model, needs.periods, now)
                counts = store.counts.current(name, needs.periods, cuts, needs.families)
            else:
                counts = store.counts.by_bucket(name, needs.periods, needs.families)
            starts, ends = zip(*needs.periods, strict=True)
            extent = min(starts), max(ends)
            may_be_expired = [*needs.baselines]
            if name in whole and config.retention:
                may_be_expired.append((extent[0], int(now - config.retention)))
            feed_health = store.feed_health.read(
                name, extent, may_be_expired, bool(model.unlabelled), now
            )
            looked_at = int(min(first, now)) - needs.longest_delay, int(last)
            volumes = store.volumes.read(name, looked_at, needs.attributes, topics, now)
            counts = replace(counts, feed_health=feed_health, volumes=volumes)
            by_model[name] = assume_labels(counts, model, now)
    return by_model


def _needs(
    rules: Iterable[Rule],
    models: Mapping[str, Model],
    times: tuple[float, float],
    now: float,
    whole: Collection[str],
) -> dict[str, _Needs]:
    by_model = defaultdict[str, _Needs](_Needs)
    for name in whole:
        by_model[name].periods.append(round_outward(*times, models[name].bucket))
        by_model[name].families |= families_summarized(models[name])
    for rule in rules:
        # Many models have the same timing, and so the same periods.
        by_timing: dict[Hashable, tuple[list[Period], list[Period]]] = {}
        for name in rule.models(models):
            model, needs = models[name], by_model[name]
            if timing(model) not in by_timing:
                guarded = guards_reach(rule, model, *times, silence_ends(model, now))
                by_timing[timing(model)] = reach(rule, model, *times), guarded
            judged, guarded = by_timing[timing(model)]
            needs.periods += judged + guarded + learning_reach(rule, model, *times)
            if rule.is_drift:
                needs.baselines.append(judged[-1])
            needs.attributes.update(rule.attributes)
            needs.longest_delay = max(needs.longest_delay, rule.delay)
            if measurement := Measurement.try_bind(rule, model):
                needs.families |= measurement.families
                if name in whole:
                    needs.families |= families_summarized(model, measurement.reads_scores)
    return by_model


def _cuts(model: Model, periods: Iterable[Period], now: float) -> list[int]:
    """The edges, besides the periods' own, that the sums of a live evaluation must not cross."""
    cuts = [silence_ends(model, now)]
    if model.rank or model.rescored_every:
        # The tests of rankings need each bucket's sums, and rescoring each round's.
        step = model.bucket if model.rank else rescoring_step(model)
        for start, end in set(periods):
            cuts += range(start // step * step, end, step)
    return cuts
