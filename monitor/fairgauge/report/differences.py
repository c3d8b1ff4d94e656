"""Who is higher: all that a report says of a gap while it is not stated which way is better."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fairgauge.config.model import Model
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.protocol import Unstated
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.evaluate.unstated import line_to_add, open_question, option_to_add
from fairgauge.policy.evaluate.wording import capitalized, group_in_words
from fairgauge.report.blocks import figure_text, metric_title
from fairgauge.report.disadvantages import scope_in_words

_KEYS = ("model", "segment", "policy", "version", "rule", "metric", "status")


def differences(verdicts: Iterable[VerdictRecord]) -> list[dict[str, Any]]:
    """One gap for each pair of groups that is past a limit, and each value. Breaches come first."""
    outside = [
        verdict
        for verdict in verdicts
        if verdict["status"] in ("breach", "watch")
        and verdict.get("higher")
        and not verdict.get("direction_known", True)
    ]
    # The widest gap is often to a tiny group, so those between the most people come first.
    outside.sort(key=lambda v: (v["status"] != "breach", -min(v["size"], v["reference_size"] or 0)))
    found: dict[Any, VerdictRecord] = {}
    for verdict in outside:
        pair = frozenset((*group.items(),) for group, _ in _higher_first(verdict))
        subject = verdict["model"], verdict.get("of"), pair, *verdict["segment"].items()
        found.setdefault(subject, verdict)
    return [*map(_describe, found.values())]


def _higher_first(verdict: VerdictRecord) -> list[tuple[dict[str, str], float | None]]:
    """The group and its reference, with their figures. Everyone is `{}`."""
    reference = verdict["reference"] if isinstance(verdict["reference"], dict) else {}
    sides = [(verdict["group"], verdict["value"]), (reference, verdict["reference_value"])]
    return sides if verdict["higher"] == verdict["group"] else sides[::-1]


def _describe(verdict: VerdictRecord) -> dict[str, Any]:
    (higher, high), (lower, low) = _higher_first(verdict)
    figures = [
        figure_text(verdict, "value", value) if verdict["count"] is None else f"{value:.1%}"
        for value in (high, low)
    ]
    than = f"the {' / '.join(lower.values())} group" if lower else "everyone"
    summary = (
        f"{scope_in_words(verdict)}{group_in_words(higher)} {'had' if verdict['from'] else 'has'} "
        f"a higher {metric_title(verdict)} than {than}: {' against '.join(figures)}."
    )
    if verdict["status"] == "watch":
        summary += " Chance could explain this."
    stated: Mapping[str, Any] = verdict
    described = {key: stated[key] for key in _KEYS} | {"of": verdict.get("of")}
    return described | {"higher": higher, "lower": lower, "summary": capitalized(summary)}


def _unstated(gap: Mapping[str, Any], model: Model) -> Unstated | None:
    """What the model lacks today for a difference or a verdict."""
    return METRICS["positive"][gap["metric"]].for_model(model, gap.get("of"), ())[0].unstated


def without_assumption(verdict: VerdictRecord, model: Model) -> VerdictRecord:
    """A stored verdict, which may be from a release that took a higher figure to be better."""
    if "direction_known" in verdict or not verdict.get("worse_off"):
        return verdict
    if not (_unstated(verdict, model) or "class" in verdict):
        return verdict
    higher = verdict["group"] if (verdict["difference"] or 0) > 0 else verdict["reference"]
    return verdict | {"direction_known": False, "higher": higher, "worse_off": None}


def _advice(unstated: Unstated, fix: str) -> str:
    return f"It is not stated {open_question(unstated)}, so this says only who is higher; {fix}."


def options_to_add(found: Sequence[Mapping[str, Any]], model: Model) -> list[str]:
    """For an audit's differences: a sentence for each direction that it was not given."""
    lacking = dict.fromkeys(_unstated(each, model) for each in found)
    return [_advice(each, option_to_add(each)) for each in lacking if each]


def lines_to_add(found: Sequence[Mapping[str, Any]], models: Mapping[str, Model]) -> list[str]:
    """The same for configured models."""
    lacking = dict.fromkeys((d["model"], _unstated(d, models[d["model"]])) for d in found)
    return [_advice(each, line_to_add(each, name)) for name, each in lacking if each]
