"""A first configuration and policy."""

from dataclasses import replace
from pathlib import Path

import yaml

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.definition import Definition
from fairgauge.workspace.drafting import LENDING, USUAL_TOP, Draft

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
}
# The value that each of these policies judges, with its settings.
_USUAL_VALUES: dict[str, dict[str, dict[str, str]]] = {
    "loan-pricing": {"apr": {}},
    "fair-lending": {"apr": {"among": "positive"}},
    "llm-assistant": {"quality": {"among": "some"}},
}


_USUAL_RACES = {name: f"p_{name.lower()}" for name in ("White", "Black", "Hispanic", "Other")}


def ready_made() -> Path:
    """The folder of ready-made policies: in the wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    return package / "rules" if (package / "rules").is_dir() else package.parents[1] / "rules"


def _flow(value: object) -> str:
    """A value as YAML on one line."""
    return yaml.safe_dump(value, default_flow_style=True, allow_unicode=True, width=10**6).strip()


def _fit_policy(text: str, policy: str, attributes: list[str]) -> str:
    """Make a ready-made policy, which groups by sex and race, group by what the model has."""
    if {"sex", "race"} <= set(attributes) and (len(attributes) == 2 or policy == "nyc-ll144"):
        return text
    if policy == "nyc-ll144":
        raise InputError("nyc-ll144 needs columns for sex and race, and the sample lacks one")
    return text.replace("by: [sex, race]", f"by: {_flow(attributes)}")


def _judged_value(model: Definition, usual: str) -> str:
    """The model's value that takes the place of a ready-made policy's."""
    return usual if usual in model["values"] else next(iter(model["values"]))


def fit_draft(draft: Draft | None, policy: str) -> Draft:
    """The draft with what the policy needs. Without a sample, that of a usual model."""
    if policy not in POLICIES:
        raise InputError(f"{quote(policy)} is not a ready-made policy; {suggest(policy, POLICIES)}")
    draft = draft or Draft({"threshold": 0.5, "attributes": {"sex": {}, "race": {}}})
    model = dict(draft.model)
    if policy == "ranking" and "rank" not in model:
        model = {key: model[key] for key in ("fields", "attributes") if key in model}
        model["rank"] = {"field": "rank", "top": USUAL_TOP}
    if usual := _USUAL_VALUES.get(policy):
        ((name, spec),) = usual.items()
        values = model.setdefault("values", usual)
        if policy == "llm-assistant":
            judged = _judged_value(model, name)
            model["values"] = values | {judged: values[judged] | spec}
    if policy == "fair-lending" and not model["attributes"].get("race"):
        model["attributes"] = model["attributes"] | {"race": {"probabilities": _USUAL_RACES}}
    if policy in LENDING:
        grade = {"field": draft.grade} if draft.grade not in (None, "grade") else {}
        model["attributes"] = model["attributes"] | {"grade": grade}
    return replace(draft, model=model, compared=[*draft.model["attributes"]])


def starting_files(name: str, policy: str, draft: Draft) -> dict[str, str]:
    """The texts to write for a fitted draft, by relative path."""
    model, models = draft.model, {"models": {name: draft.model}}
    changes = {
        f"of: {usual}": f"of: {_flow([_judged_value(model, usual)])[1:-1]}"
        for usual in _USUAL_VALUES.get(policy, ())
    }
    config = (
        "".join(f"# To check: {' '.join(line.split())}\n" for line in draft.to_check)
        + "listen: 127.0.0.1:8470\nstore: sqlite:///fairgauge.db\nrules: rules/\n\n"
        + "# `favourable` is the decision that people want: negative for fraud or risk flags.\n"
        + yaml.safe_dump(models, sort_keys=False, allow_unicode=True, default_flow_style=None)
        + "\n# kafka:\n#   bootstrap_servers: localhost:9092\n#   topics: [decisions, labels]\n"
        + "\n# receivers:\n"
        + '#   - {name: ops, kind: webhook, url: "http://127.0.0.1:9000/hook"}\n'
    )
    original = (ready_made() / f"{policy}.yaml").read_text(encoding="utf-8")
    fitted = _fit_policy(original, policy, draft.compared)
    for old, new in changes.items():
        fitted = fitted.replace(old, new)
    files = {"fairgauge.yaml": config, f"rules/{policy}.yaml": fitted}
    # Its tests are written about sex and race, decisions of yes or no, and its own value.
    is_usual = "classes" not in model and all(old == new for old, new in changes.items())
    if is_usual and {"sex", "race"} <= set(draft.compared):
        tests = f"{policy}.test.yaml"
        files[f"rules/{tests}"] = (ready_made() / tests).read_text(encoding="utf-8")
    return files
