"""Which version of each policy is in force."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairgauge.base.errors import InputError
from fairgauge.config.documents import parse_document
from fairgauge.policy.spec.rules import Policy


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


def refuse_rewrite(file: PolicyFile, recorded: PolicyFile | None) -> None:
    """Refuse other rules under a version that has been in force, since that is evidence."""
    if recorded is None:
        return
    old, new = ({rule.name: vars(rule) for rule in each.policy.rules} for each in (recorded, file))
    if old != new:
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
