"""Verdicts arranged for reading, the same way in the terminal, the page and the reports."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairgauge.measure.metrics import title
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.evaluate.verdict import WORST_FIRST, Compared
from fairgauge.policy.evaluate.wording import limits_in_words

_FIGURES: dict[Compared, str] = {"ratio": "Ratio", "difference": "Gap", "change": "Change"}


def number(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def who(item: Mapping[str, Any]) -> str:
    """A verdict's or an alert's segment and group."""
    values = item.get("segment", {}) | item["group"]
    return ", ".join(f"{name} {value}" for name, value in values.items()) or "everyone"


def short_name(verdict: VerdictRecord) -> str:
    """For charts, where an intersection has no room for its attributes' names."""
    values = verdict["segment"] | verdict["group"]
    return " / ".join(values.values()) if len(values) > 1 else who(verdict)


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


def most_urgent(verdicts: Iterable[VerdictRecord]) -> list[VerdictRecord]:
    order = ("breach", "watch", "ok", "unknown")
    return sorted(
        verdicts, key=lambda verdict: (order.index(verdict["status"]), -distance(verdict))
    )


def status_counts(verdicts: Iterable[VerdictRecord]) -> dict[str, int]:
    counts = Counter(verdict["status"] for verdict in verdicts if verdict["limits"])
    return {status: counts[status] for status in WORST_FIRST}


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
    def title(self) -> str:
        return "{rule} ({policy} {version}), model {model}".format_map(self.first)

    @property
    def subtitle(self) -> str:
        first = self.first
        window = f" over {first['window']}" if first["window"] else ""
        return f"{title(first['metric'])}{window}, {limits_in_words(first['limits'])}"

    @property
    def headings(self) -> list[str]:
        compared = {verdict["compared"] for verdict in self.verdicts}
        against = compared != {"value"} and any(v["reference"] for v in self.verdicts)
        if compared & {"ratio", "difference"}:
            compared |= {"ratio", "difference"}
        figures = [heading for key, heading in _FIGURES.items() if key in compared]
        span = any(v["status"] == "breach" and v["span"] != v["window"] for v in self.verdicts)
        headings = ["Group", "Status", *["Last"] * span, "Value", "Of", *["Against"] * against]
        return [*headings, *figures, "95% range"]

    @property
    def rows(self) -> list[list[str]]:
        headings = self.headings
        return [[cells[heading] for heading in headings] for cells in map(_cells, self.verdicts)]


def _cells(verdict: VerdictRecord) -> dict[str, str]:
    reference = verdict["reference"]
    if isinstance(reference, dict):
        reference = "(itself)" if reference == verdict["group"] else ", ".join(reference.values())
    low, high = verdict["interval"] or (None, None)
    upper = "any" if high is None else number(high, 2)
    return {
        "Group": who(verdict),
        "Status": shown_status(verdict),
        "Last": verdict["span"] or "",
        "Value": number(verdict["value"]),
        "Of": f"{verdict['size']:,}",
        "Against": reference or "-",
        **{heading: number(verdict[key]) for key, heading in _FIGURES.items()},
        "95% range": "-" if low is None else f"{low:.2f} to {upper}",
    }


def blocks(verdicts: Sequence[VerdictRecord]) -> list[Block]:
    grouped: dict[Hashable, list[VerdictRecord]] = {}
    for verdict in verdicts:
        rule = verdict["policy"], verdict["version"], verdict["rule"]
        period = None if verdict["window"] else verdict["from"]
        grouped.setdefault((rule, verdict["model"], verdict["metric"], period), []).append(verdict)
    return [Block(same) for same in grouped.values()]
