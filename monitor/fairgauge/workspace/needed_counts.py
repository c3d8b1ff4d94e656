"""Works out which of the stored counts some rules need, and reads them."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import Period, round_outward
from fairgauge.config.model import Model
from fairgauge.config.service import Config
from fairgauge.counts.cells import Attributes
from fairgauge.counts.counts import Counts, split_key
from fairgauge.counts.families import Family
from fairgauge.counts.feed_health import Lag
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.measure.unlabelled import assume_labels, silence_ends
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import (
    guards_reach,
    learning_reach,
    reach,
    rescoring_step,
    succession_step,
    timing,
)
from fairgauge.policy.measurement.summaries import families_summarized
from fairgauge.policy.spec.rules import Rule
from fairgauge.store.store import Store
from fairgauge.store.stretches import Wanted
from fairgauge.workspace.lags import lags_of, topic_names

_LIVE = "the live evaluation"


def kept_apart(model: Model, attributes: Iterable[str]) -> Attributes:
    """What cells must tell apart, for their counts to be grouped by some attributes."""
    kept = frozenset((*attributes, MODEL_VERSION))
    return kept | {LIKELIEST} if model.probable_attribute in kept else kept


def families_by(attributes: Attributes, families: Iterable[Family]) -> set[Family]:
    """Those of some families that say anything about cells which keep only these attributes."""
    return {*families} if LIKELIEST in attributes else {*families} - {"probabilities"}


@dataclass
class Needs:
    """What must be read of one model. Each set of attributes becomes a split of its counts."""

    model: Model
    sums: set[Wanted] = field(default_factory=set)
    guarded: set[Attributes] = field(default_factory=set)
    """The splits that guards inspect, which therefore need their volumes."""
    baselines: list[Period] = field(default_factory=list)
    longest_delay: int = 0
    is_whole: bool = False
    """Whether the time itself is shown, so that expired buckets must be told from empty ones."""
    shows_calibration: bool = False
    """Whether the rules that set scores against labels get their chart, which reads the bins."""

    def add(
        self,
        attributes: Iterable[str],
        families: Iterable[Family],
        periods: Collection[Period],
        step: int = 0,
    ) -> None:
        """Ask for the sums of some periods, or with a `step` for those of each step in them."""
        kept, everyone = kept_apart(self.model, attributes), kept_apart(self.model, ())
        for family in families_by(kept, families):
            self.sums.update(Wanted(kept, family, period, step) for period in periods)
        self.sums.update(Wanted(everyone, "outcomes", period, step) for period in periods)

    def add_rule(
        self, rule: Rule, judged: Collection[Period], guarded: Collection[Period], step: int = 0
    ) -> None:
        """Ask for what each of a rule's groupings reads in some periods, and its guards in more."""
        measurement = Measurement.try_bind(rule, self.model)
        families = measurement.families if measurement else frozenset[Family](["outcomes"])
        if self.shows_calibration and measurement and measurement.has_calibration:
            families |= {"scores"}
        # The tests of rankings need each bucket's sums, and rescoring each round's.
        if self.model.rank:
            step = self.model.bucket
        elif self.model.rescored_every and step != self.model.bucket:
            step = rescoring_step(self.model)
        for grouping in rule.groupings:
            attributes = rule.attributes_in(grouping)
            self.add(attributes, families, judged, step)
            self.add(attributes, families & {"outcomes", "probabilities"}, guarded, step)
            self.guarded.add(kept_apart(self.model, attributes))
        if rule.compares_versions:
            self.add((), (), [*judged, *guarded], succession_step(rule, self.model))
        self.longest_delay = max(self.longest_delay, rule.delay)

    def drop_needless_splits(self) -> None:
        """Read just the finest split, if all that the others ask is asked of it too."""
        finest = frozenset[str]().union(*(each.attributes for each in self.sums))
        of_finest = {each._replace(attributes=finest) for each in self.sums}
        if of_finest <= self.sums:
            self.sums, self.guarded = of_finest, {finest}

    def keep_together(self) -> None:
        """Read one set of counts, by bucket and all the attributes, in place of the splits."""
        everything = kept_apart(self.model, self.model.attributes)
        step = self.model.bucket
        self.sums = {each._replace(attributes=everything, step=step) for each in self.sums}
        self.guarded = {everything}


def needs_of(
    rules: Iterable[Rule],
    models: Mapping[str, Model],
    times: tuple[float, float],
    now: float,
    whole: Collection[str] = (),
) -> dict[str, Needs]:
    """What the rules read for evaluations at those times or between them, by model.

    For the models in `whole`, also everyone's counts in each bucket between those two times.
    """
    by_model = {name: Needs(models[name], is_whole=True, shows_calibration=True) for name in whole}
    for needs in by_model.values():
        bucket = needs.model.bucket
        needs.add((), families_summarized(needs.model), [round_outward(*times, bucket)], bucket)
    for rule in rules:
        # Many models have the same timing, and so the same periods.
        by_timing: dict[Hashable, tuple[list[Period], list[Period]]] = {}
        for name in rule.models(models):
            model = models[name]
            if timing(model) not in by_timing:
                guarded = guards_reach(rule, model, *times, silence_ends(model, now))
                by_timing[timing(model)] = reach(rule, model, *times), guarded
            judged, guarded = by_timing[timing(model)]
            needs = by_model.setdefault(name, Needs(model))
            step = model.bucket if times[0] < times[1] else 0
            needs.add_rule(rule, judged + learning_reach(rule, model, *times), guarded, step)
            if rule.is_drift:
                needs.baselines.append(judged[-1])
    return by_model


def read_needed_counts(
    store: Store,
    config: Config,
    rules: Iterable[Rule],
    times: tuple[float, float],
    now: float,
    whole: Collection[str],
) -> dict[str, Counts]:
    """Each model's counts, with its feed's health and volumes. See `Workspace.counts`."""
    asker = _LIVE if times == (now, now) and not whole else None
    by_model = needs_of(rules, config.models, times, now, whole)
    if asker:  # Its sums are few, so what costs is keeping each split up to date.
        for needs in by_model.values():
            needs.drop_needless_splits()
    with store.read():
        return {
            name: read_with_feed(store, config, name, needs, times, now, asker)
            for name, needs in by_model.items()
        }


def read_sums(
    store: Store, name: str, needs: Needs, now: float, asker: Hashable | None = None
) -> Counts:
    """A model's counts alone. An `asker` asks much the same again, and so has its answer kept."""
    return assume_labels(_joined(_read_splits(store, name, needs, now, asker)), needs.model, now)


def read_with_feed(
    store: Store,
    config: Config,
    name: str,
    needs: Needs,
    times: tuple[float, float],
    now: float,
    asker: Hashable | None = None,
) -> Counts:
    """A model's counts, with what the guards must know of its feed at those times."""
    model, periods = needs.model, [each.period for each in needs.sums]
    extent = min(start for start, _ in periods), max(end for _, end in periods)
    may_be_expired = [*needs.baselines]
    if needs.is_whole and config.retention:
        may_be_expired.append((extent[0], int(now - config.retention)))
    looked_at = int(min(times[0], now)) - needs.longest_delay, int(times[1])
    with store.read():
        splits = _read_splits(store, name, needs, now, asker)
        health = store.feed_health.read(
            name, extent, splits.keys(), now, may_be_expired, bool(model.unlabelled), asker
        )
        configured = {*topic_names(config), *(source.origin for source in config.sources)}
        volumes = store.volumes.read(name, looked_at, needs.guarded, configured, now)
        lags = lags_of(store, config, name, times, now)
    with_feed = {
        attributes: replace(
            counts,
            feed_health=replace(health[attributes], lags=lags),
            volumes=volumes.get(attributes),
        )
        for attributes, counts in splits.items()
    }
    return assume_labels(
        _joined(with_feed), model, _waited_until(lags, now) if needs.is_whole else now
    )


def _waited_until(lags: Iterable[Lag], now: float) -> float:
    """The time as of which pages and reports assume labels, as they show figures without guards."""
    max_lag: float = Rule.model_fields["max_lag"].default
    read_until = ((lag.caught_up_at or 0, lag.usual) for lag in lags)
    return min((time for time, usual in read_until if now - time > usual + max_lag), default=now)


def _read_splits(
    store: Store, name: str, needs: Needs, now: float, asker: Hashable | None
) -> dict[Attributes, Counts]:
    cuts = [silence_ends(needs.model, now)]
    if asker is None:
        return store.splits.read(name, needs.sums, cuts)
    return store.splits.current(name, needs.sums, cuts, asker)


def _joined(splits: Mapping[Attributes, Counts]) -> Counts:
    """The counts by the fewest attributes, with the others as their splits."""
    first, *others = sorted(splits, key=lambda attributes: (len(attributes), sorted(attributes)))
    named = {split_key(attributes): splits[attributes] for attributes in others}
    return replace(splits[first], splits=named)
