"""A policy as it concerns some models, with nothing in it that belongs to the others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import yaml

from fairgauge.config.documents import plain_document
from fairgauge.policy.spec.diff import diff_policies
from fairgauge.policy.spec.rules import Exemption, Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile


@dataclass(frozen=True)
class Narrowing:
    """One team's view of policies.

    It takes out other models' rules, and from a shared rule whatever is there for their sake.
    """

    models: tuple[str, ...]
    has_other_models: bool
    keeps_exception: Callable[[str, str, Exemption], bool]
    """Given the names of a policy and of a shared rule in it, and one of that rule's exceptions."""
    keeps_receiver: Callable[[str], bool]
    """Given a name in a shared rule's `receivers`."""

    def is_shared(self, rule: Rule) -> bool:
        if "*" in rule.model or rule.only_for:
            return self.has_other_models
        return not set(rule.model) <= set(self.models)

    def rule(self, policy_name: str, rule: Rule) -> Rule | None:
        if not (models := rule.models(self.models)):
            return None
        if not self.is_shared(rule):
            return rule
        exceptions = (e for e in rule.exceptions if self.keeps_exception(policy_name, rule.name, e))
        kept = {"model": tuple(models), "exceptions": tuple(exceptions)}
        if rule.receivers:
            kept["receivers"] = tuple(name for name in rule.receivers if self.keeps_receiver(name))
        return rule.model_copy(update=kept)

    def policy(self, policy: Policy, as_set_by: Policy | None = None) -> Policy | None:
        """The narrowed policy, or None if none of its rules covers these models.

        `as_set_by` is for one of `versions_for_others`, whose reason can only be about the others.
        """
        rules = tuple(filter(None, (self.rule(policy.name, rule) for rule in policy.rules)))
        withheld = _withheld(as_set_by) if as_set_by else {}
        return policy.model_copy(update={"rules": rules, **withheld}) if rules else None

    def versions_for_others(self, history: Iterable[Policy]) -> dict[tuple[str, str], Policy]:
        """The versions of shared policies that left these models' rules as they were.

        Each goes by its policy's name and its own, and gives the version that did set those rules.
        """
        latest: dict[str, Policy] = {}
        setters: dict[tuple[str, str], Policy] = {}
        for policy in history:
            before, latest[policy.name] = latest.get(policy.name), policy
            setter = policy
            if before and self._is_for_others(before, policy):
                setter = setters[before.name, before.version]
            # A rollback brings a reason back, but that was written when the version first came.
            setters.setdefault((policy.name, policy.version), setter)
        return {key: setter for key, setter in setters.items() if setter.version != key[1]}

    def _is_for_others(self, before: Policy, after: Policy) -> bool:
        old, new = self.policy(before), self.policy(after)
        is_shared = any(map(self.is_shared, (*before.rules, *after.rules)))
        return is_shared and old is not None and new is not None and not diff_policies(old, new)


def _withheld(as_set_by: Policy) -> dict[str, str]:
    approver = f", approved by {as_set_by.approved_by}" if as_set_by.approved_by else ""
    why = f": {as_set_by.reason}" if as_set_by.reason else "."
    return {
        "approved_by": "(withheld)",
        "reason": (
            "Withheld, since this version changed only what concerns other models. The rules "
            f"shown are those of version {as_set_by.version}{approver}{why}"
        ),
    }


def extract(file: PolicyFile, narrowed: Policy) -> PolicyFile:
    """The file's text less what narrowing took out. Comments go too, as they may be of anything."""
    if narrowed == file.policy:
        return file
    document = plain_document(file.text, file.source)
    kept = {rule.name: rule for rule in narrowed.rules}
    rules = []
    for written, whole in zip(document["rules"], file.policy.rules, strict=True):
        if (rule := kept.get(whole.name)) is None:
            continue
        written["model"] = list(rule.model)
        written.pop("only_for", None)
        if whole.receivers:
            written["receivers"] = list(rule.receivers or ())
        if whole.exceptions:
            pairs = zip(written["exceptions"], whole.exceptions, strict=True)
            written["exceptions"] = [text for text, each in pairs if each in rule.exceptions]
        rules.append(written)
    if narrowed.reason != file.policy.reason:
        document |= {"approved_by": narrowed.approved_by, "reason": narrowed.reason}
    text = yaml.safe_dump(document | {"rules": rules}, sort_keys=False, allow_unicode=True)
    heading = f"# An extract, for some models, of the file with SHA-256 {file.sha256}.\n"
    return PolicyFile.parse(heading + text, file.source)
