"""The release gate: whether a model's gaps are wider than the champion's, on the same rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from fairgauge.policy.evaluate.records import ReadingRecord, VerdictRecord, from_record
from fairgauge.policy.evaluate.verdict import Status
from fairgauge.policy.evaluate.wording import (
    capitalized,
    format_limit,
    group_in_words,
    name_group,
    places_for,
)

# Past this many places, a difference of two gaps is only the rounding of floats.
_PLACES = 12


class Gate(NamedTuple):
    champion: str
    max_change: float

    def verdicts(self, verdicts: Sequence[VerdictRecord]) -> Iterator[VerdictRecord]:
        """From all the models' verdicts, one for each gap that another model has too."""
        gaps = [v for v in verdicts if v["compared"] != "value" and v["metric"] != "ppr"]
        champions = {_subject(v): v for v in gaps if v["model"] == self.champion}
        for verdict in gaps:
            if verdict["model"] != self.champion:
                yield self._judge(verdict, champions.get(_subject(verdict)))

    def _judge(self, own: VerdictRecord, old: VerdictRecord | None) -> VerdictRecord:
        gap, before = own["difference"] or 0, (old and old["difference"]) or 0
        change = round(abs(gap) - abs(before), _PLACES)
        status: Status = "breach" if change > self.max_change else "ok"
        reason = self._doubt(own, old, status)
        scope = f"for {name_group(own['segment'])}, " * bool(own["segment"])
        text = f"{scope}under {own['model']}, the gap in {from_record(own).metric_title} of "
        text += group_in_words(own["group"])
        if reason:
            status, text = "unknown", f"{text} cannot be judged: {reason}."
        else:
            places = max(3, places_for(change and change - self.max_change))
            text += (
                f" is {gap:+,.{places}f}, against {before:+,.{places}f} under {self.champion}: "
                f"{'wider' if change >= 0 else 'narrower'} by {abs(change):,.{places}f}; "
                f"the gate allows at most {format_limit(self.max_change)}."
            )
        stated: Any = old
        baseline = old and {key: stated[key] for key in ReadingRecord.__required_keys__}
        return own | {
            "policy": "release",
            "version": "gate",
            "champion": self.champion,
            "status": status,
            "assured": True if status == "ok" else None,  # A gate has no interval.
            "reason": reason,
            "summary": capitalized(text),
            "compared": "change",
            "change": None if reason else change,
            "baseline": cast(ReadingRecord | None, baseline),
            "allowed": [None, self.max_change],
            "limits": {"max_change": self.max_change},
            "evidence": "observed",
            "interval": None,
            "z": None,
            "critical_z": None,
        }

    def _doubt(self, own: VerdictRecord, old: VerdictRecord | None, status: Status) -> str | None:
        if old is None:
            return f"{self.champion} has no such group"
        if own["status"] == "unknown":
            return own["reason"]
        if old["status"] == "unknown":
            return f"under {self.champion}, {old['reason']}"
        sizes = own["counts"]["size"], old["counts"]["size"]
        # A model could pass by leaving out the rows on which it does badly.
        if status == "ok" and sizes[0] != sizes[1]:
            return f"it decided {sizes[0]:,} of this group's rows and {self.champion} {sizes[1]:,}"
        return None


def _subject(verdict: VerdictRecord) -> tuple[Any, ...]:
    rule = verdict["policy"], verdict["rule"], from_record(verdict).metric_key, *verdict["by"]
    return rule, *verdict["segment"].items(), *verdict["group"].items()
