"""Which version of each policy is in force."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairgauge.base.errors import InputError
from fairgauge.config.documents import parse_document
from fairgauge.policy.spec.rules import Policy, Rule

# The keys of a rule that play no part in any verdict.
_ONLY_HANDLING = (
    "model",
    "only_for",
    "unknown_for",
    "exceptions",
    "hold",
    "severity",
    "labels",
    "receivers",
)


@dataclass(frozen=True)
class PolicyFile:
    """One version of a policy, with its text and where that came from."""

    source: str
    text: str
    policy: Policy

    @classmethod
    def parse(cls, text: str, source: str) -> "PolicyFile":
        return cls(source, text, parse_document(Policy, text, source))

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def starts(self) -> float:
        return -math.inf if self.policy.effective_from is None else self.policy.effective_from


Timeline = Sequence[tuple[float, PolicyFile | None]]
"""The time from which each version of one policy applied, oldest first. None is a withdrawal."""


def timeline_of(files: Sequence[PolicyFile], policy: str) -> Timeline:
    """A policy's versions by the dates on their files."""
    versions = [(file.starts, file) for file in files if file.policy.name == policy]
    return sorted(versions, key=lambda version: version[0])


def judge_alike(first: Rule | None, second: Rule | None) -> bool:
    """Whether two versions of a rule give the same verdicts."""
    if first is None or second is None:
        return first is second
    return all(
        value == getattr(second, key)
        for key, value in vars(first).items()
        if key not in _ONLY_HANDLING
    )


def last_change(timeline: Timeline, rule: Rule, model: str, at: float) -> float:
    """Since when a model had been judged by a rule as it is, at a time.

    A policy's first version is no change, since it also applies before its date.
    """
    since = at
    for starts, file in reversed(timeline):
        if starts <= at:
            then = file.policy.rule_named(rule.name) if file else None
            if not (then and then.models([model]) and judge_alike(then, rule)):
                return since
            since = starts
    return -math.inf


def refuse_clashes(files: Sequence[PolicyFile]) -> None:
    """Refuse files that leave it open which version is in force, or what a version says."""
    versions: dict[tuple[str, str], PolicyFile] = {}
    dates: dict[tuple[str, float], PolicyFile] = {}
    for file in files:
        name, version = file.policy.name, file.policy.version
        if (other := versions.setdefault((name, version), file)) is not file:
            raise InputError(
                f"{file.source}: version: {other.source} is also version {version} of policy "
                f"{name}; remove one, or give it a new version"
            )
        if (other := dates.setdefault((name, file.starts), file)) is not file:
            raise InputError(
                f"{file.source}: effective_from: version {version} of policy {name} takes effect "
                f"at the same time as {other.policy.version} in {other.source}; give the newer "
                "a later effective_from, or remove the older"
            )


def _as_written(file: PolicyFile) -> dict[str, dict[str, object]]:
    """Each rule's keys, whichever models an `only_for` has been fitted to."""
    return {
        rule.name: vars(rule) | ({"model": ("*",)} if rule.only_for else {})
        for rule in file.policy.rules
    }


def refuse_rewrite(file: PolicyFile, recorded: PolicyFile | None) -> None:
    """Refuse other rules under a version that has been in force, since that is evidence."""
    if recorded is None:
        return
    if _as_written(recorded) != _as_written(file):
        raise InputError(
            f"{file.source}: version: the rules of {file.policy.name} {file.policy.version} "
            "differ from those already recorded under that version; give the change a new version"
        )


def in_force(
    files: Sequence[PolicyFile], running: Mapping[str, PolicyFile], now: float
) -> dict[str, PolicyFile]:
    """Each policy's latest version whose time has come; while none has, the running one."""
    names = {file.policy.name for file in files}
    chosen = {name: file for name, file in running.items() if name in names}
    for file in sorted(files, key=lambda file: file.starts):
        if file.starts <= now:
            chosen[file.policy.name] = file
    return dict(sorted(chosen.items()))
