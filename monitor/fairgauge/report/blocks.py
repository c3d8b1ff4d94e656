"""Verdicts arranged for reading, the same way in the terminal, the page and the reports."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairgauge.measure.metrics import title
from fairgauge.policy.evaluate.records import VerdictRecord, classes_of
from fairgauge.policy.evaluate.verdict import WORST_FIRST
from fairgauge.policy.evaluate.wording import NOT_ASSURED, capitalized, limits_in_words, places_for
from fairgauge.report.tables import number


def amount(value: float | None, *beside: float | None) -> str:
    """A number of any size, with the digits that it takes to see it and some gaps beside it."""
    return "-" if value is None else f"{value:,.{places_for(value / 100, *beside)}f}"


def metric_title(verdict: VerdictRecord) -> str:
    classes = classes_of(verdict)
    metric = verdict["metric"]
    if metric == "favourable_rate" and not verdict.get("direction_known", True):
        metric = "selection_rate"
    return title(metric, verdict.get("of"), classes, verdict.get("estimated", False))


def is_mean(verdict: VerdictRecord) -> bool:
    return "standardized_difference" in verdict


def figure_text(verdict: VerdictRecord, key: str, value: float | None, places: int = 3) -> str:
    """One of a verdict's figures. Only some of a mean's are in the value's own units."""
    if not is_mean(verdict) or key in ("ratio", "standardized_difference"):
        return number(value, places)
    sizes = (verdict["value"] or 0) / 100, verdict["difference"]
    return "-" if value is None else f"{value:,.{places_for(*sizes)}f}"


def interval_in_words(verdict: VerdictRecord) -> str:
    low, high = verdict["interval"] or (None, None)
    lower, upper = (figure_text(verdict, verdict["compared"], end, 2) for end in (low, high))
    return "-" if low is None else f"{lower} to {'any' if high is None else upper}"


def who(item: Mapping[str, Any]) -> str:
    """A verdict's or an alert's segment and group."""
    values = item.get("segment", {}) | item["group"]
    return ", ".join(f"{name} {value}" for name, value in values.items()) or "everyone"


def short_name(verdict: VerdictRecord) -> str:
    """For charts, where an intersection has no room for its attributes' names."""
    values = verdict["segment"] | verdict["group"]
    return " / ".join(values.values()) if len(values) > 1 else who(verdict)


def is_favoured(verdict: VerdictRecord) -> bool:
    """Whether a group is past its limit because its reference is worse off."""
    worse = verdict.get("worse_off") if verdict["status"] in ("breach", "watch") else None
    return worse is not None and worse["group"] != verdict["group"]


def worse_off_in_words(verdict: VerdictRecord) -> str:
    worse = verdict.get("worse_off") if verdict["status"] in ("breach", "watch") else None
    return "-" if worse is None else ", ".join(worse["group"].values()) or "everyone else"


def shown_status(verdict: VerdictRecord) -> str:
    return verdict["status"] if verdict["limits"] or verdict["reason"] else "reported"


def distance(verdict: VerdictRecord) -> float:
    """How far a figure lies past its limit; negative inside it."""
    figure, (low, high) = verdict[verdict["compared"]], verdict["allowed"]
    if figure is None:
        return float("inf") if verdict["status"] in ("breach", "watch") else float("-inf")
    if verdict["compared"] == "ratio":
        return float(
            max((low or 1) / max(figure, 1e-9), figure / (high or (1e9 if low else 1))) - 1
        )
    past = [*([] if low is None else [low - figure]), *([] if high is None else [figure - high])]
    return float(max(past, default=0))


def is_interval_past_limit(verdict: VerdictRecord) -> bool:
    (low, high), (least, most) = verdict["interval"] or (None, None), verdict["allowed"]
    below = high is not None and least is not None and high < least
    return below or (low is not None and most is not None and low > most)


def most_urgent(verdicts: Iterable[VerdictRecord]) -> list[VerdictRecord]:
    order = ("breach", "watch", "ok", "unknown")
    return sorted(
        verdicts, key=lambda verdict: (order.index(verdict["status"]), -distance(verdict))
    )


def status_counts(verdicts: Iterable[VerdictRecord]) -> dict[str, int]:
    counts = Counter(verdict["status"] for verdict in verdicts if verdict["limits"])
    return {status: counts[status] for status in WORST_FIRST}


def is_unsure(verdict: VerdictRecord) -> bool:
    """Whether it is an `ok` that is not assured."""
    return verdict.get("assured") is False


def unsure_in_words(verdicts: Iterable[VerdictRecord]) -> str:
    """What follows a count of `ok`s, if some of them are not assured."""
    count = sum(map(is_unsure, verdicts))
    return f" ({count:,} {NOT_ASSURED})" if count else ""


@dataclass(frozen=True)
class Block:
    """The verdicts of one rule and metric, for one model and period."""

    verdicts: list[VerdictRecord]
    left_out: int = 0
    """How many more there are, when these are only some."""

    @property
    def first(self) -> VerdictRecord:
        return self.verdicts[0]

    @property
    def unjudged(self) -> int:
        return status_counts(self.verdicts)["unknown"]

    @property
    def title(self) -> str:
        first = self.first
        name = (
            capitalized(metric_title(first)) if first["rule"] == first["metric"] else first["rule"]
        )
        return name + " ({policy} {version}), model {model}".format_map(first)

    @property
    def subtitle(self) -> str:
        first = self.first
        window = f" over {first['window']}" if first["window"] else ""
        window += (
            f", controlling for {' and '.join(first['control_for'])}"
            if "control_for" in first
            else ""
        )
        if estimators := {each["estimator"] for each in self.verdicts if "estimator" in each}:
            window += f", with groups by probability ({estimators.pop()} estimator)"
        if champion := first.get("champion"):
            window += f", its gaps against those of {champion}"
        return f"{metric_title(first)}{window}, {limits_in_words(first['limits'])}"


def blocks(verdicts: Sequence[VerdictRecord]) -> list[Block]:
    grouped: dict[Hashable, list[VerdictRecord]] = {}
    for verdict in verdicts:
        rule = verdict["policy"], verdict["version"], verdict["rule"]
        period = None if verdict["window"] else verdict["from"]
        grouped.setdefault((rule, verdict["model"], metric_title(verdict), period), []).append(
            verdict
        )
    return [Block(same) for same in grouped.values()]
