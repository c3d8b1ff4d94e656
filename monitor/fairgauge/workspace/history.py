"""The changes to policies and models that a store has seen."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

from fairgauge.base.times import format_optional_time, format_time
from fairgauge.config.definition import Definition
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
    """The checksum of that version's whole file."""


class HistoryRecord(TypedDict):
    """A change to a policy or to a model, as `rules history` gives it."""

    at: str
    event: str
    changes: list[str]
    model: NotRequired[str]
    definition: NotRequired[Definition]
    policy: NotRequired[str]
    version: NotRequired[str | None]
    before: NotRequired[str | None]
    effective_from: NotRequired[str | None]
    reason: NotRequired[str]
    approved_by: NotRequired[str | None]
    sha256: NotRequired[str | None]


class PolicyChange(NamedTuple):
    """A turn, beside the version that was in force until then."""

    at: float
    name: str
    event: Literal["in force", "rolled back", "withdrawn"]
    before: Policy | None
    after: Policy | None
    sha256: str | None

    @property
    def lines(self) -> list[str]:
        """A line for each rule that changed. For a first version, for each rule."""
        if self.after is None:
            return []
        if self.before is None:
            return [f"{rule.name}: {describe_rule(rule)}" for rule in self.after.rules]
        return diff_policies(self.before, self.after)

    def lines_of(self, rule: str) -> list[str]:
        return [line for line in self.lines if line.startswith(f"{rule}: ")]

    def describe(self) -> HistoryRecord:
        record = HistoryRecord(
            at=format_time(self.at), policy=self.name, version=None, event=self.event, changes=[]
        )
        if self.after is None:
            return record
        return record | {
            "version": self.after.version,
            "before": self.before.version if self.before else None,
            "effective_from": format_optional_time(self.after.effective_from),
            "reason": self.after.reason,
            "approved_by": self.after.approved_by,
            "sha256": self.sha256,
            "changes": self.lines,
        }


class DefinitionChange(NamedTuple):
    """A model is defined, or some of its settings change."""

    at: float
    model: str
    event: Literal["defined", "changed"]
    definition: Definition
    lines: list[str]
    """A line for each setting that changed."""

    def describe(self) -> HistoryRecord:
        return {
            "at": format_time(self.at),
            "model": self.model,
            "event": self.event,
            "definition": self.definition,
            "changes": self.lines,
        }


class Provenance(NamedTuple):
    """The origin of a rule's version: since when, by whom, and with what change."""

    at: float
    policy: str
    version: str
    approved_by: str | None
    reason: str
    before: str | None
    """The version that it replaced."""
    changes: list[str]


def turns(store: Store) -> list[Turn]:
    """Every turn of every policy, oldest first."""
    return [
        Turn(at, name, file.policy, file.sha256) if file else Turn(at, name, None, None)
        for at, name, file in store.policies.history()
    ]


def history(store: Store, policy_turns: Sequence[Turn]) -> list[HistoryRecord]:
    """Some turns of policies, and all the changes to models, oldest first."""
    changes: list[DefinitionChange | PolicyChange] = [*definition_changes(store)]
    changes += policy_changes(policy_turns)
    return [change.describe() for change in sorted(changes, key=lambda change: change.at)]


def policy_changes(policy_turns: Sequence[Turn]) -> Iterator[PolicyChange]:
    running: dict[str, Policy] = {}
    once_in_force = set[tuple[str, str]]()
    for at, name, policy, sha256 in policy_turns:
        before = running.pop(name, None)
        if policy is None:
            yield PolicyChange(at, name, "withdrawn", before, None, None)
            continue
        is_back = before is not None and (name, policy.version) in once_in_force
        yield PolicyChange(
            at, name, "rolled back" if is_back else "in force", before, policy, sha256
        )
        running[name] = policy
        once_in_force.add((name, policy.version))


def definition_changes(store: Store) -> Iterator[DefinitionChange]:
    latest: dict[str, dict[str, str]] = {}
    for at, model, definition in store.definitions.history():
        before, after = latest.get(model), _flatten(definition)
        latest[model] = after
        if before is None:
            yield DefinitionChange(at, model, "defined", definition, [])
        elif lines := [*_changed_settings(before, after)]:
            yield DefinitionChange(at, model, "changed", definition, lines)


def _flatten(value: object, path: str = "") -> dict[str, str]:
    """A definition's settings as text, by their dotted paths."""
    if not isinstance(value, dict):
        return {path: _NOT_SET if value is None else to_json(value).strip('"')}
    settings = {}
    # An attribute or a value may have no settings, and its coming and going must still show.
    if path.startswith(("attributes.", "values.")) and path.count(".") == 1:
        settings[path] = "present"
    for key, inner in value.items():
        settings |= _flatten(inner, f"{path}.{key}" if path else key)
    return settings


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
) -> Provenance | None:
    changes = [*policy_changes([turn for turn in policy_turns if turn.name == policy])]
    for change in reversed(changes):
        if (after := change.after) is None or after.version != version:
            continue
        before, lines = None, []
        if change.before:
            before = change.before.version
            lines = [line.removeprefix(f"{rule}: ") for line in change.lines_of(rule)]
        return Provenance(
            change.at, policy, version, after.approved_by, after.reason, before, lines
        )
    return None


def versions_over_time(
    policy_turns: Sequence[Turn], policy: Policy
) -> list[tuple[float, Policy | None]]:
    """The time from which each version applied. The first applies with hindsight before its own."""
    versions = [(turn.at, turn.policy) for turn in policy_turns if turn.name == policy.name]
    return [(0, versions[0][1] if versions else policy), *versions[1:]]
