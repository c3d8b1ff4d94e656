"""Who is at a disadvantage, by how much and in how many people: what a report says first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fairgauge.base.times import parse_time
from fairgauge.config.model import Favourable, Model
from fairgauge.policy.evaluate.records import VerdictRecord, WorseOffRecord
from fairgauge.policy.evaluate.wording import capitalized, format_moment, group_in_words
from fairgauge.report.blocks import figure_text, metric_title, who

# These errors are counted among those who got one decision, so they say less of whom they hurt.
_INDIRECT = ("precision", "fdr", "npv", "for")
_WRONGLY_POSITIVE = ("fpr", "tnr")
_KEYS = ("model", "segment", "policy", "version", "rule", "metric", "status")


def _worse(verdict: VerdictRecord) -> WorseOffRecord:
    assert verdict["worse_off"] is not None
    return verdict["worse_off"]


def _rank(verdict: VerdictRecord, favourable: Favourable) -> tuple[Any, ...]:
    """Sorts the gravest first. A wrong decision that people want hurts them least surely."""
    metric, worse = verdict["metric"], _worse(verdict)
    doubtful = _WRONGLY_POSITIVE if favourable == "positive" else ()
    tier = 2 if metric in _INDIRECT else metric in doubtful
    people = worse["size"] if worse["people"] is None else worse["people"]
    return verdict["status"] != "breach", tier, -people, metric in ("tnr", "tpr")


def disadvantages(
    verdicts: Iterable[VerdictRecord], favourable: Favourable
) -> list[dict[str, Any]]:
    """For each group that a breach or a watch is against, one gap. The gravest come first."""
    outside = (v for v in verdicts if v["status"] in ("breach", "watch") and v.get("worse_off"))
    found: dict[Any, VerdictRecord] = {}

    def surest(verdict: VerdictRecord) -> tuple[Any, ...]:
        # The widest gap is often to a tiny group, so the one between the most people is taken.
        rank = _rank(verdict, favourable)
        return *rank[:2], -min(verdict["size"], verdict["reference_size"] or 0), *rank[2:]

    for verdict in sorted(outside, key=surest):
        group = _worse(verdict)["group"]
        found.setdefault((verdict["model"], *verdict["segment"].items(), *group.items()), verdict)
    chosen: list[Any] = sorted(found.values(), key=lambda verdict: _rank(verdict, favourable))
    return [
        {**{key: verdict[key] for key in _KEYS}, **_worse(verdict), "summary": _in_words(verdict)}
        for verdict in chosen
    ]


def disadvantages_by_model(
    verdicts: Sequence[VerdictRecord], models: Mapping[str, Model]
) -> list[dict[str, Any]]:
    """The same for several models, each of which has its own favourable decision."""
    by_model = defaultdict[str, list[VerdictRecord]](list)
    for verdict in verdicts:
        by_model[verdict["model"]].append(verdict)
    found = (
        each
        for name, model in models.items()
        for each in disadvantages(by_model[name], model.favourable_side)
    )
    return sorted(found, key=lambda each: (each["status"] != "breach", -(each["people"] or 0)))


def scope_in_words(verdict: VerdictRecord) -> str:
    """The opening of a sentence: the period, the segment and any control."""
    scope = ""
    if verdict["from"] and verdict["to"]:
        start, end = (format_moment(parse_time(time)) for time in (verdict["from"], verdict["to"]))
        scope += f"from {start} to {end}, "
    if verdict["segment"]:
        scope += f"for {who({'group': verdict['segment']})}, "
    if "control_for" in verdict:
        scope += f"among people with the same {' and '.join(verdict['control_for'])}, "
    return scope


def _in_words(verdict: VerdictRecord) -> str:
    worse = _worse(verdict)
    values = [verdict["value"], verdict["reference_value"]]
    own, other = (
        figure_text(verdict, "value", value) if worse["people"] is None else f"{value:.1%}"
        for value in (values if worse["group"] == verdict["group"] else values[::-1])
    )
    subject = group_in_words(worse["group"]) if worse["group"] else "everyone as a whole"
    than = f"the {' / '.join(worse['than'].values())} group" if worse["than"] else "everyone"
    verb = "was" if verdict["from"] else "is"
    times = "" if worse["ratio"] is None else f", or {worse['ratio']:.2f} times as much"
    text = (
        f"{scope_in_words(verdict)}{subject} {verb} "
        f"at a disadvantage: its {metric_title(verdict)} {verb} {own}, "
        f"against {other} for {than}{times}. "
    )
    if worse["people"] is None:
        text += f"That concerns {worse['size']:,} people."
    else:
        text += f"At the same rate, about {worse['people']:,} of its {worse['size']:,} people "
        text += "would have fared better."
    return capitalized(text) + " Chance could explain this." * (verdict["status"] == "watch")
