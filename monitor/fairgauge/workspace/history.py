"""The changes to policies and models that a store has seen."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fairgauge.base.times import format_optional_time, format_time
from fairgauge.policy.spec.diff import describe_rule, diff_policies
from fairgauge.policy.spec.rules import Policy
from fairgauge.store.backends.database import to_json
from fairgauge.store.store import Store

_NOT_SET = "not set"


class Turn(NamedTuple):
    """A version of a policy comes into force, or the policy is withdrawn."""

    at: float
    name: str
    policy: Policy | None
    sha256: str | None
    """Of that version's whole file."""


def turns(store: Store) -> list[Turn]:
    """Oldest first."""
    return [
        Turn(at, name, file.policy, file.sha256) if file else Turn(at, name, None, None)
        for at, name, file in store.policies.history()
    ]


def history(store: Store, policy_turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """Those turns among the changes to the models, oldest first."""
    entries = [*_model_changes(store), *_policy_switches(policy_turns)]
    return [{"at": format_time(at), **entry} for at, entry in sorted(entries, key=lambda e: e[0])]


def _policy_switches(policy_turns: Sequence[Turn]) -> Iterator[tuple[float, dict[str, Any]]]:
    running: dict[str, Policy] = {}
    seen = set()
    for at, name, policy, sha256 in policy_turns:
        before = running.pop(name, None)
        if policy is None:
            yield at, {"policy": name, "version": None, "event": "withdrawn", "changes": []}
            continue
        running[name] = policy
        first_lines = [f"{rule.name}: {describe_rule(rule)}" for rule in policy.rules]
        yield (
            at,
            {
                "policy": name,
                "version": policy.version,
                "before": before and before.version,
                "event": "rolled back" if before and (name, policy.version) in seen else "in force",
                "effective_from": format_optional_time(policy.effective_from),
                "reason": policy.reason,
                "approved_by": policy.approved_by,
                "sha256": sha256,
                "changes": diff_policies(before, policy) if before else first_lines,
            },
        )
        seen.add((name, policy.version))


def _flatten(value: Any, path: str = "") -> dict[str, str]:
    if not isinstance(value, dict):
        return {path: _NOT_SET if value is None else to_json(value).strip('"')}
    flat = (
        {path: "present"}
        if path.startswith(("attributes.", "values.")) and path.count(".") == 1
        else {}
    )
    for key, each in value.items():
        flat |= _flatten(each, f"{path}.{key}" if path else key)
    return flat


def _model_changes(store: Store) -> Iterator[tuple[float, dict[str, Any]]]:
    latest: dict[str, dict[str, str]] = {}
    for at, model, definition in store.definitions.history():
        before, after = latest.get(model), _flatten(definition)
        latest[model] = after
        changes = [*_changed_settings(before, after)] if before else []
        if changes or not before:
            event = "changed" if before else "defined"
            yield at, {"model": model, "event": event, "definition": definition, "changes": changes}


def _changed_settings(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for key in before | after:
        old, new = before.get(key, _NOT_SET), after.get(key, _NOT_SET)
        # A definition of format 3 or earlier lacks these two directions even if they were stated.
        owner, _, setting = key.rpartition(".")
        was_omitted = setting == "favourable" and key not in before and owner in ("", *before)
        if old != new and not (was_omitted and new in ("positive", "higher")):
            yield f"{key}: {old} -> {new}"


def provenance(
    policy_turns: Sequence[Turn], policy: str, version: str, rule: str
) -> dict[str, Any] | None:
    """When a version last took effect, who approved it, and what it changed in one rule."""
    entries = [*_policy_switches([turn for turn in policy_turns if turn.name == policy])]
    for at, entry in reversed(entries):
        if entry["version"] == version:
            lines = entry["changes"] if entry["before"] else []
            changes = [
                line.removeprefix(f"{rule}: ") for line in lines if line.startswith(f"{rule}: ")
            ]
            return {**entry, "at": at, "changes": changes}
    return None


def versions_over_time(
    policy_turns: Sequence[Turn], policy: Policy
) -> list[tuple[float, Policy | None]]:
    """Before the service first ran, the first version applies with hindsight."""
    versions = [(turn.at, turn.policy) for turn in policy_turns if turn.name == policy.name]
    return [(0, versions[0][1] if versions else policy), *versions[1:]]
