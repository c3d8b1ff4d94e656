"""How far the topics, tables and folders that may feed a model have been read."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from fairgauge.config.service import Config
from fairgauge.config.sources import PolledSource
from fairgauge.counts.counts import Counts
from fairgauge.counts.feed_health import UNNAMED_SOURCE, Lag
from fairgauge.store.health import CLOCK_SLACK
from fairgauge.store.source_standings import SourceStanding
from fairgauge.store.store import Store


def topic_names(config: Config) -> list[str]:
    return [topic.name for topic in config.kafka.topics] if config.kafka else []


def models_fed(
    source: PolledSource,
    standing: SourceStanding,
    brought_for: Collection[str] | None,
    models: Iterable[str],
) -> list[str]:
    """Those of some models that a source may feed. `brought_for` is None if it has fed none at all.

    Rows can name their models, so without `model` only a whole load shows which those are.
    """
    if not source.model and (brought_for is None or not standing.is_loaded):
        return [*models]
    return [name for name in models if name in source.model or name in (brought_for or ())]


def models_known_fed(
    source: PolledSource, brought_for: Collection[str] | None, models: Collection[str]
) -> list[str]:
    """Those of all the models that a source is known to be for. Only their people get its name."""
    if len(models) == 1 and not source.model and brought_for is None:
        return [*models]
    return [name for name in models if name in source.model or name in (brought_for or ())]


def lags_of(
    store: Store, config: Config, model: str, times: tuple[float, float], now: float
) -> list[Lag]:
    """What the guards must know, at those times or between them, of the readers of a model's feed.

    Call it in the transaction that reads the counts, which then hold all that it promises.
    """
    # A period that is still running lacks nothing by that. A time in the future does.
    known_at = max(now, times[0])
    lags = [*_of_sources(store, config, model, now, known_at)]
    if topics := topic_names(config):
        caught_up_at = store.health.caught_up_at(topics)
        if caught_up_at is not None and caught_up_at > now + CLOCK_SLACK:
            caught_up_at = None
        # History that was loaded from files may be tried out before any service has read Kafka.
        if caught_up_at is not None or times[0] == times[1]:
            lags.append(Lag(None, caught_up_at, known_at))
    return lags


def _of_sources(
    store: Store, config: Config, model: str, now: float, known_at: float
) -> Iterator[Lag]:
    if not config.sources:
        return
    feeds = store.source_feeds.by_source(model)
    # Each of hundreds of models may have its own source, so only those standings are read.
    possible = [
        source
        for source in config.sources
        if not source.model or model in source.model or feeds.get(source.key)
    ]
    for source, standing in zip(possible, store.source_standings.of(possible, now), strict=True):
        if models_fed(source, standing, feeds.get(source.key), [model]):
            feeding = feeds.get(source.key, {}).get(model)
            is_known = model in models_known_fed(source, feeds.get(source.key), config.models)
            yield Lag(
                source.name if is_known else UNNAMED_SOURCE,
                standing.caught_up_at,
                known_at,
                source.usual_lag,
                "unserved" if not standing.is_served else "failing" if standing.error else "polled",
                standing.is_loaded,
                standing.is_midway,
                has_only_outcomes=bool(feeding and feeding.only_outcomes),
                has_brought_rows=bool(feeding and feeding.is_from_present_place),
                has_waiting_files=source.kind == "folder" and bool(standing.figures.get("waiting")),
            )


def without_usual_lags(counts: Counts) -> Counts:
    """Counts for a period that has ended. Its end is missed even if the poll is not yet due."""

    def strict(split: Counts) -> Counts:
        lags = [replace(lag, usual=0) for lag in split.feed_health.lags]
        return replace(split, feed_health=replace(split.feed_health, lags=lags))

    return counts.everywhere(strict)


def read_until(store: Store, config: Config, model: str, now: float) -> float:
    """The time up to which a wait for a model's labels or decisions is known to have been in vain.

    What a reader has yet to bring may be what is waited for. It is 0 during a source's first load.
    """
    lags = lags_of(store, config, model, (now, now), now)
    known = [lag.caught_up_at or 0 for lag in lags if lag.source or lag.caught_up_at]
    return min([now, *known])
