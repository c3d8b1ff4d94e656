"""A first configuration and policy, drafted from a sample file if there is one."""

import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import spell
from fairgauge.read.tables.header import loose
from fairgauge.read.tables.table import FileOptions, Table
from fairgauge.read.values import binary_reader, is_nothing

POLICIES = {
    "starter": "gaps of at most 0.05, and accuracy of at least 0.80",
    "four-fifths": "hiring: the four-fifths rule",
    "nyc-ll144": "hiring: the categories of New York City's Local Law 144",
    "lending": "credit, where only approvals ever get a label",
    "risk-flags": "fraud and risk flags, where a positive decision does harm",
}
_SAMPLE_ROWS = 10_000
# Patterns for a column's loose name, the surest first.
_FIELDS = {
    "id": (
        "id",
        r"(decision|application|request|prediction|event|entity)_id",
        r".*row_number",
        r".*_id",
    ),
    "label_time": (r"(label|outcome)(l?ed)?_(time|at|date)",),
    "time": (
        r"time|timestamp",
        r"(decided|decision|created|scored)_(at|time|date)",
        r".*date|.*_at",
    ),
    "decision": ("decision", r"prediction|y_pred|selected|approved|hired|flagged"),
    "score": ("score", r"(.*_)?(score|probability|proba?)"),
    "label": ("label", r"label_value|outcome|y_true|actual|target|ground_truth"),
    "model_version": ("model_version",),
}
_ATTRIBUTES = {
    "sex": r"sex|gender",
    "race": r"race",
    "ethnicity": r"ethnicity|ethnic_group",
    "age": r"age",
    "disability": r"disability|disabled",
    "religion": r"religion",
    "nationality": r"nationality|national_origin",
    "marital_status": r"marital",
}


def ready_made() -> Path:
    """The folder of ready-made policies: in the wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    return package / "rules" if (package / "rules").is_dir() else package.parents[1] / "rules"


@dataclass
class Draft:
    model: dict[str, Any]
    to_check: list[str] = field(default_factory=list)
    """Guesses and gaps that a person must look at."""
    name: str | None = None
    """The model's name, if the sample gives it."""


def _sample(path: Path, options: FileOptions) -> dict[str, set[str]]:
    """The distinct values of each column, with nested keys as dotted paths."""
    names = [name.strip() for name in Table(path, (), options).columns if name.strip()]
    columns: dict[str, set[str]] = {}

    def see(name: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                see(f"{name}.{key}" if name else key, inner)
        elif not isinstance(value, list):
            columns.setdefault(name, set()).update(() if is_nothing(value) else [spell(value)])

    for _, record in islice(Table(path, names, options).rows(), _SAMPLE_ROWS):
        if isinstance(record, dict):
            see("", record)
    if not columns:
        raise InputError(f"{path}: no rows could be read")
    return columns


def _take(unused: list[str], *patterns: str) -> str | None:
    for pattern in patterns:
        for name in unused:
            if re.fullmatch(pattern, loose(name.rpartition(".")[2])):
                unused.remove(name)
                return name
    return None


def _is_binary(values: set[str]) -> bool:
    try:
        return None not in map(binary_reader("", None), values)
    except InputError:
        return False


def draft_model(path: Path, options: FileOptions) -> Draft:
    columns = _sample(path, options)
    unused, draft = [name for name in columns if name != "model"], Draft({})
    draft.name = min(columns.get("model", ()), default=None)
    found = {key: name for key, names in _FIELDS.items() if (name := _take(unused, *names))}
    if "decision" not in found and "score" in found:
        draft.model["threshold"] = 0.5
        if not _is_binary(columns[found["score"]]):
            draft.to_check.append("threshold: 0.5 is a guess; set the model's own.")
    if mapped := {key: name for key, name in found.items() if name != key}:
        draft.model["fields"] = mapped

    attributes: dict[str, dict[str, Any]] = {}
    for attribute, word in _ATTRIBUTES.items():
        if name := _take(unused, word, rf"(.*_)?({word})(_.*)?"):
            spec = attributes[attribute] = {}
            if name not in (attribute, f"attributes.{attribute}"):
                spec["field"] = name
            if attribute == "age" and all(re.fullmatch(r"[\d.,]+", v) for v in columns[name]):
                spec["bins"] = [25, 40, 60]
                draft.to_check.append("attributes.age.bins cannot change once data is stored.")
    for name in [name for name in unused if name.startswith("attributes.")]:
        attributes[name.removeprefix("attributes.")] = {}
        unused.remove(name)
    draft.model["attributes"] = attributes or {"sex": {}, "race": {}}

    for key in ("decision", "label"):
        if key in found and not _is_binary(values := columns[found[key]]):
            listed = ", ".join(map(quote, sorted(values)[:6]))
            draft.to_check.append(
                f"The {key}s are {listed}: add {key}_values: {{positive: [...], negative: [...]}}."
            )
    if "decision" not in found and "score" not in found:
        draft.to_check.append("No decision or score was recognised: set fields.decision.")
    for key in ("id", "time", "label"):
        if key not in found:
            draft.to_check.append(f"No {key} was recognised: if there is one, set fields.{key}.")
    if not attributes:
        draft.to_check.append("No protected attribute was recognised: edit `attributes`.")
    if unused:
        draft.to_check.append(f"Columns not used: {', '.join(map(quote, unused[:30]))}.")
    return draft


def _flow(value: object) -> str:
    return yaml.safe_dump(value, default_flow_style=True, allow_unicode=True, width=10**6).strip()


def _fit_policy(text: str, policy: str, attributes: list[str]) -> str:
    """Ready-made policies group by sex and race. Make them group by what the model has."""
    if {"sex", "race"} <= set(attributes) and (len(attributes) == 2 or policy == "nyc-ll144"):
        return text
    if policy == "nyc-ll144":
        raise InputError("nyc-ll144 needs columns for sex and race, and the sample lacks one")
    return text.replace("by: [sex, race]", f"by: {_flow(attributes)}")


def starting_files(name: str, policy: str, draft: Draft | None) -> dict[str, str]:
    """The texts to write, by relative path."""
    if policy not in POLICIES:
        raise InputError(f"{quote(policy)} is not a ready-made policy; {suggest(policy, POLICIES)}")
    draft = draft or Draft({"threshold": 0.5, "attributes": {"sex": {}, "race": {}}})
    favourable = "negative" if policy == "risk-flags" else "positive"
    models = {"models": {name: {"favourable": favourable, **draft.model}}}
    config = (
        "".join(f"# To check: {line}\n" for line in draft.to_check)
        + "listen: 127.0.0.1:8470\nstore: sqlite:///fairgauge.db\nrules: rules/\n\n"
        + "# `favourable` is the decision that people want: negative for fraud or risk flags.\n"
        + yaml.safe_dump(models, sort_keys=False, allow_unicode=True, default_flow_style=None)
        + "\n# kafka:\n#   bootstrap_servers: localhost:9092\n#   topics: [decisions, labels]\n"
        + "\n# receivers:\n"
        + '#   - {name: ops, kind: webhook, url: "http://127.0.0.1:9000/hook"}\n'
    )
    original = (ready_made() / f"{policy}.yaml").read_text(encoding="utf-8")
    fitted = _fit_policy(original, policy, list(draft.model["attributes"]))
    files = {"fairgauge.yaml": config, f"rules/{policy}.yaml": fitted}
    if {"sex", "race"} <= draft.model["attributes"].keys():  # which its tests are written about
        tests = f"{policy}.test.yaml"
        files[f"rules/{tests}"] = (ready_made() / tests).read_text(encoding="utf-8")
    return files
