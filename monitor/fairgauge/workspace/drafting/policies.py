"""The ready-made policies: which of them, and of their rules, fit a drafted model."""

import copy
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.overrides import FAIL, PASS, RECOMMENDATION, REFER
from fairgauge.policy.spec.coverage import why_not_watched
from fairgauge.policy.spec.kinds import gives_decisions
from fairgauge.policy.spec.rules import Rule
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.read.decision_words import sense_of
from fairgauge.read.documents import ready_made
from fairgauge.workspace.drafting.canaries import with_limit_for_rate
from fairgauge.workspace.drafting.draft import Draft, Recommendation
from fairgauge.workspace.drafting.numbers import USUAL_TOP
from fairgauge.workspace.drafting.recommendations import recommendation_settings
from fairgauge.workspace.drafting.searches import add_segment, searchable, within_segment
from fairgauge.workspace.drafting.words import positive_is_lenient
from fairgauge.workspace.drafting.yaml_text import flow

POLICIES = {
    "starter": "gaps of at most 0.05, and accuracy of at least 0.80",
    "four-fifths": "hiring: the four-fifths rule",
    "nyc-ll144": "hiring: the categories of New York City's Local Law 144",
    "lending": "credit, where only approvals ever get a label",
    "risk-flags": "fraud and risk flags, where a positive decision does harm",
    "loan-pricing": "the rate that borrowers are offered, overall and within a credit grade",
    "fair-lending": "approvals, prices and estimated repayment, with race by probability",
    "ranking": "search and matching: who reaches the top, and who is seen",
    "llm-assistant": "an assistant's refusals, and the quality of its answers",
    "overrides": "people who overrule a model: refused despite passing, accepted despite failing",
}
_USUAL_VALUES: dict[str, dict[str, dict[str, str]]] = {
    "loan-pricing": {"apr": {}},
    "fair-lending": {"apr": {"among": "positive"}},
    "llm-assistant": {"quality": {"among": "some"}},
}
"""The value that each of these policies judges, with its settings."""
_USUAL_RACES = {name: f"p_{name.lower()}" for name in ("White", "Black", "Hispanic", "Other")}
_GRADED = ("loan-pricing", "fair-lending")
"""The policies that control for a grade."""
_USUAL_BY = "by: [sex, race]\n"
_APPROVAL = re.compile(r"(auto_)?approved?", re.IGNORECASE)


class Fit(NamedTuple):
    """How a ready-made policy fits one model."""

    rules: dict[str, list[str]]
    """Each rule that fits, by name: its text with the model's attributes, once for each value."""
    left_out: dict[str, str]
    """Why each of the others does not."""
    not_searched: dict[str, list[str]]
    """For each search that fits: the attributes that would make it too large."""

    def delayed(self, policy: str) -> dict[int, list[str]]:
        """The names of the fitting rules that wait for labels, by their delay."""
        by_delay: dict[int, list[str]] = {}
        for name, texts in self.rules.items():
            if delay := parsed_rule(policy, texts[0]).delay:
                by_delay.setdefault(delay, []).append(name)
        return by_delay

    def is_enough(self, policy: str) -> bool:
        """Whether the rules that fit include one about the value that the policy is there for."""
        if policy not in _USUAL_VALUES:
            return bool(self.rules)
        return any(parsed_rule(policy, texts[0]).of for texts in self.rules.values())


def refuse_unknown(policies: Sequence[str]) -> None:
    for name in policies:
        if name not in POLICIES:
            raise InputError(f"{quote(name)} is not a ready-made policy; {suggest(name, POLICIES)}")


def usual_draft(name: str, policies: Sequence[str]) -> Draft:
    """Without a sample: a model such as some policies are written for."""
    draft = Draft(name, {"threshold": 0.5, "attributes": {"sex": {}, "race": {}}})
    draft.columns = {key: key for key in ("score", "label")}
    if "ranking" in policies:
        del draft.settings["threshold"]
        draft.settings["rank"] = {"field": "rank", "top": USUAL_TOP}
    elif "fair-lending" in policies:
        draft.settings["attributes"]["race"] = {"probabilities": _USUAL_RACES}
    for policy in policies:
        for value, spec in _USUAL_VALUES.get(policy, {}).items():
            draft.settings.setdefault("values", {})[value] = dict(spec)
    if "overrides" in policies:
        draft.recommendation = Recommendation(RECOMMENDATION, [PASS, FAIL])
    if {*policies} & {*_GRADED}:
        draft.grade = "grade"
    return draft


def proposed_for(draft: Draft) -> list[str]:
    """The policies that suit a model best. Together they judge all that it gives."""
    return [*_proposed_for_outputs(draft), *(["overrides"] if draft.recommendation else [])]


def _proposed_for_outputs(draft: Draft) -> list[str]:
    model = draft.model
    if model.rank:
        return ["ranking"]
    if _judged_values(draft, "llm-assistant"):
        return ["llm-assistant"]
    prices = [value for value in model.values if value not in draft.sporadic]
    lenient = positive_is_lenient(model)
    is_fair_lending = prices and model.probable_attribute and lenient is not False
    if is_fair_lending and fit("fair-lending", draft).is_enough("fair-lending"):
        return ["fair-lending"]
    pricing = ["loan-pricing"] if prices else []
    if not draft.decides:
        return pricing
    if lenient is False and not model.classes:
        # That policy judges errors, and so nothing until there are labels.
        return ["risk-flags", *([] if draft.labels else ["starter"]), *pricing]
    approves = any(map(_APPROVAL.fullmatch, draft.decisions)) and all(
        map(sense_of, draft.decisions)
    )
    is_credit = approves and (model.decision_values or model.has_direction)
    return ["lending" if prices or is_credit else "starter", *pricing]


@cache
def parts_of(policy: str) -> tuple[str, list[str]]:
    """A ready-made policy's text up to its rules, and the text of each rule."""
    text = (ready_made() / f"{policy}.yaml").read_text(encoding="utf-8")
    heading, *rules = re.split(r"(?m)^(?=  - name: )", text)
    return heading, [rule.rstrip() + "\n" for rule in rules]


@cache
def parsed_rule(policy: str, rule_text: str) -> Rule:
    return PolicyFile.parse(parts_of(policy)[0] + rule_text, policy).policy.rules[0]


def _judged_values(draft: Draft, policy: str) -> list[str]:
    """The model's values that take the place of a ready-made policy's, the most like it first."""
    is_of_quality = policy == "llm-assistant"
    values = [v for v in draft.settings.get("values", ()) if ("quality" in v) == is_of_quality]
    (usual,) = _USUAL_VALUES[policy]
    values.sort(key=lambda value: value != usual)
    return [value for value in values if value not in draft.sporadic] or values[:1]


def equip(draft: Draft, policy: str) -> None:
    """Give a model the settings that it needs only for the sake of a policy."""
    if policy in _GRADED and draft.grade:
        spec = {} if draft.grade == "grade" else {"field": draft.grade}
        draft.settings["attributes"].setdefault("grade", spec)
        draft.unused[:] = [column for column in draft.unused if column != draft.grade]
    if any(parsed_rule(policy, text).search for text in parts_of(policy)[1]):
        add_segment(draft)
    if policy == "overrides" and (advice := draft.recommendation):
        draft.settings["attributes"][RECOMMENDATION] = recommendation_settings(draft, advice)
        draft.unused[:] = [column for column in draft.unused if column != advice.column]
        draft.to_check.append(
            f"The model's recommendation is taken from {advice.column}, and the decision as the "
            f"final one. Its aliases must make each value {PASS}, {FAIL} or {REFER}."
        )
    if policy == "llm-assistant":
        for quality in _judged_values(draft, policy):
            draft.settings["values"][quality]["among"] = "some"


def fit(policy: str, draft: Draft) -> Fit:
    """Which of a policy's rules can judge a model, going by its sample as well as its settings."""
    draft = copy.deepcopy(draft)
    compared = [
        name for name in draft.settings["attributes"] if name not in ("grade", RECOMMENDATION)
    ]
    equip(draft, policy)
    values = _judged_values(draft, policy) if policy in _USUAL_VALUES else []
    if draft.decides and not gives_decisions(draft.model):
        # Its rows show the decisions that its settings do not speak of.
        draft.settings["decision_values"] = {"positive": "1", "negative": "0"}
    model, result = draft.model, Fit({}, {}, {})
    for text in parts_of(policy)[1]:
        usual = parsed_rule(policy, text)
        by = wanted = compared
        if search := usual.search:
            wanted = [name for name in compared if not draft.segment or name != draft.segment.name]
            by, text = searchable(draft, wanted, search.depth), within_segment(text, draft)
        if usual.compares_versions:
            text = with_limit_for_rate(text, usual, draft)
        if by and {*by} != {"sex", "race"}:
            text = text.replace(_USUAL_BY, f"by: {flow(by)}\n")
        texts = [_with_value(text, policy, value) for value in values] or [text]
        rule = parsed_rule(policy, texts[0])
        why = why_not_watched(rule, draft.name, model) or next(_lacks(policy, rule, draft), None)
        if policy == "overrides" and draft.recommendation and not model.has_direction:
            why = f"model {draft.name} needs --favourable, to tell an acceptance from a refusal"
        if why:
            result.left_out[rule.name] = why
        else:
            result.rules[rule.name] = texts if rule.of in values else texts[:1]
            if by != wanted:
                result.not_searched[rule.name] = [name for name in wanted if name not in by]
    return result


def _with_value(rule_text: str, policy: str, value: str) -> str:
    """A rule's text, about a model's own value in place of the policy's usual one."""
    (usual,) = _USUAL_VALUES[policy]
    for key in ("of", "values"):
        rule_text = rule_text.replace(f"{key}: {usual}", f"{key}: {flow([value])[1:-1]}")
    return rule_text


def _lacks(policy: str, rule: Rule, draft: Draft) -> Iterator[str]:
    """What a rule needs, and the model's settings allow for, but its rows do not hold."""
    model, name = draft.model, draft.name
    for attribute in rule.attributes:
        if attribute not in model.dimensions:
            yield f"model {name} has no attribute {attribute}"
    reads_scores = METRICS["positive"][rule.metrics[0]].reads.family == "scores"
    if (reads_scores or rule.estimate_labels) and "score" not in draft.columns:
        yield f"model {name} has no score"
    lenient = positive_is_lenient(model)
    side = rule.only_for.favourable if rule.only_for else None
    if side and lenient is not None and not model.has_direction and lenient != (side == "positive"):
        yield f"the positive decisions of model {name} are {'no ' if lenient else ''}flags"
    if rule.only_for and rule.only_for.gives and not draft.decides:
        yield f"model {name} makes no decisions"
    # Others may get labels later. Classes seldom do, and for flags those are risk-flags' to judge.
    expects_none = model.classes or (lenient is False and draft.size is not None)
    if policy == "starter" and rule.reads_labels and not draft.labels and expects_none:
        yield f"model {name} has no labels"
