"""What the status says of the polled tables and folders."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, TypedDict

from fairgauge.base.times import format_time, parse_time
from fairgauge.config.service import Config
from fairgauge.config.sources import PolledSource
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.report.tables import (
    NO_FIGURE,
    Badge,
    DisplayRow,
    DisplayTable,
    figure_columns,
    word_columns,
)
from fairgauge.store.source_standings import SourceStanding
from fairgauge.store.store import Store
from fairgauge.workspace.lags import models_fed, models_known_fed

SourceState = Literal["current", "loading", "behind", "failing", "unpolled"]
_ERROR_FOR_A_TEAM = "it may feed other teams' models too, so only a token for all models sees why"


class SourceRecord(TypedDict):
    """How a polled table or folder stands now."""

    name: str
    kind: str
    state: SourceState
    models: list[str]
    caught_up_at: str | None
    lag_seconds: float | None
    last_success_at: str | None
    error: str | None
    failing_since: str | None
    figures: dict[str, int]
    remarks: list[str]


def source_records(
    store: Store,
    config: Config,
    policies: Sequence[Policy],
    models: Collection[str] | None,
    now: float,
) -> list[SourceRecord]:
    """The sources that are known to feed some models, or all sources.

    Errors, remarks and figures can tell of any row or file. So people who see only some models get
    them only for a source that names its models, and feeds no others.
    """
    if not config.sources:
        return []
    with store.read():
        standings = store.source_standings.of(config.sources, now)
        feeds = store.source_feeds.by_source()
    rules, records = [rule for policy in policies for rule in policy.rules], []
    for source, standing in zip(config.sources, standings, strict=True):
        fed = models_fed(source, standing, feeds.get(source.key), config.models)
        known = models_known_fed(source, feeds.get(source.key), config.models)
        visible = fed if models is None else [name for name in known if name in models]
        if models is not None and not (source.model and visible == fed):
            error = _ERROR_FOR_A_TEAM if standing.error else None
            standing = standing._replace(error=error, figures={}, remarks=())
        if visible or models is None:
            records.append(_record(source, standing, visible, _max_lag(rules, visible), now))
    return records


def _max_lag(rules: Iterable[Rule], models: Sequence[str]) -> float:
    """The strictest `max_lag` on some models: a source is behind when any verdict says so."""
    default: float = Rule.model_fields["max_lag"].default
    return min((rule.max_lag for rule in rules if rule.models(models)), default=default)


def _record(
    source: PolledSource, standing: SourceStanding, models: list[str], max_lag: float, now: float
) -> SourceRecord:
    lag = None if standing.caught_up_at is None else max(0, now - standing.caught_up_at)
    return {
        "name": source.name,
        "kind": source.kind,
        "state": _state(standing, lag is None or lag > source.usual_lag + max_lag),
        "models": models,
        "caught_up_at": _to_the_second(standing.caught_up_at),
        "lag_seconds": None if lag is None else round(lag, 1),
        "last_success_at": _to_the_second(standing.succeeded_at),
        "error": standing.error,
        "failing_since": _to_the_second(standing.failing_since),
        "figures": dict(standing.figures),
        "remarks": list(standing.remarks),
    }


def _state(standing: SourceStanding, is_behind: bool) -> SourceState:
    if not standing.is_served:
        return "unpolled"
    if standing.error:
        return "failing"
    if standing.is_midway or not standing.is_loaded:
        return "loading"
    return "behind" if is_behind else "current"


def _to_the_second(time: float | None) -> str | None:
    return None if time is None else format_time(int(time))


def _moment(time: str | None) -> str:
    return "never" if time is None else format_moment(parse_time(time))


def source_warnings(records: Sequence[SourceRecord]) -> Iterator[str]:
    """Sentences on those of some sources that are not current."""
    if unpolled := [record["name"] for record in records if record["state"] == "unpolled"]:
        sources = f"source{'s' if len(unpolled) > 1 else ''} {', '.join(unpolled)}"
        yield (
            f"No running service polls {sources}. Start `fairgauge serve`, or let it reload. "
            f"To poll once, run `fairgauge ingest --source {shlex.quote(unpolled[0])}`."
        )
    for record in records:
        name = record["name"]
        if error := record["error"]:
            has = "was failing" if record["state"] == "unpolled" else "has been failing"
            since = _moment(record["failing_since"])
            stop = "" if error.endswith((".", "?")) else "."
            yield f"Source {name} {has} since {since}: {error}{stop}"
        elif record["state"] == "loading":
            yield f"Source {name} is being loaded. Its models are judged once that has ended."
        elif record["state"] == "behind":
            yield f"Source {name} is behind: its poll is slow, or has much to read."


def sources_table(records: Sequence[SourceRecord]) -> DisplayTable:
    columns = word_columns("Source", "Kind", "State", "Models")
    columns += figure_columns("Read up to", "Last success") + word_columns("Of note")
    notes = [f"Source {each['name']}: {remark}" for each in records for remark in each["remarks"]]
    return DisplayTable(columns, [*map(_row, records)], notes=notes)


def _row(record: SourceRecord) -> DisplayRow:
    figures = [f"{n:,} {state.replace('_', ' ')}" for state, n in record["figures"].items() if n]
    things = "rows" if record["kind"] == "table" else "files"
    return DisplayRow(
        [
            *(record["name"], record["kind"], Badge(record["state"]), _some(record["models"])),
            *(_moment(record["caught_up_at"]), _moment(record["last_success_at"])),
            f"{things}: {', '.join(figures)}" if figures else NO_FIGURE,
        ]
    )


def _some(names: Sequence[str], most: int = 6) -> str:
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"
    return ", ".join(names) or NO_FIGURE
