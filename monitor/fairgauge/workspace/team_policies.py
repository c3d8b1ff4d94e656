"""Which parts of the policies, and which receivers, concern a team: the people of some models."""

from collections.abc import Collection
from functools import cached_property

from fairgauge.base.groups import Cell, matches
from fairgauge.notify.receivers.destinations import destinations
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.spec.narrowing import Narrowing
from fairgauge.policy.spec.rules import Exemption, Policy, Rule
from fairgauge.workspace.history import PolicyChange, Turn, turns
from fairgauge.workspace.workspace import Workspace


class TeamPolicies:
    """The policies as one team may see them at one moment. It remembers what it reads."""

    def __init__(self, workspace: Workspace, models: Collection[str]) -> None:
        self._config, self._store, self._models = workspace.config, workspace.store, models
        self._turns = turns(self._store)
        on_disk = sorted(workspace.active_policies.files or (), key=lambda file: file.starts)
        self._versions = [turn.policy for turn in self._turns if turn.policy]
        self._versions += [file.policy for file in on_disk]
        has_others = not {*self._config.models, *self._store.definitions.latest()} <= {*models}
        self._narrowing = Narrowing(
            tuple(sorted(models)), has_others, self._keeps_exception, self._keeps_receiver
        )

    def narrowed(self, policy: Policy) -> Policy | None:
        """The part of a policy that concerns the team, if anything does."""
        return self._narrowing.policy(policy, self._for_others.get((policy.name, policy.version)))

    def turns(self) -> list[Turn]:
        """The turns that concern the team. A version with none of its rules is a withdrawal."""
        narrowed = [
            turn._replace(policy=self.narrowed(turn.policy)) if turn.policy else turn
            for turn in self._turns
        ]
        concerning = {turn.name for turn in narrowed if turn.policy}
        kept, latest = [], dict[str, Turn]()
        for turn in narrowed:
            is_still_withdrawn = turn.name in latest and not (
                turn.policy or latest[turn.name].policy
            )
            if turn.name in concerning and not is_still_withdrawn:
                kept.append(turn)
            latest[turn.name] = turn
        return kept

    def is_for_others(self, change: PolicyChange) -> bool:
        """Whether a switch between two versions changed only what concerns other models."""
        if change.before is None or change.after is None or change.lines:
            return False
        versions = change.before.version, change.after.version
        return any((change.name, version) in self._for_others for version in versions)

    @cached_property
    def destinations(self) -> set[str]:
        """The queues of the receivers that the team's alerts go to now."""
        running = {turn.name: turn.policy for turn in self._turns}.values()
        rules = [
            rule
            for policy in running
            if policy
            for rule in policy.rules
            if rule.models(self._models)
        ]
        return {
            destination.name
            for destination in destinations(self._config.receivers)
            if any(rule.is_sent_to(destination.receiver, rule.severity) for rule in rules)
        }

    @cached_property
    def _for_others(self) -> dict[tuple[str, str], Policy]:
        return self._narrowing.versions_for_others(self._versions)

    @cached_property
    def _unshared_rules(self) -> list[tuple[str, Rule]]:
        """Every version of the rules that cover only the team's models, with their policies."""
        rules = ((policy.name, rule) for policy in self._versions for rule in policy.rules)
        return [(name, rule) for name, rule in rules if not self._narrowing.is_shared(rule)]

    @cached_property
    def _alerts(self) -> list[Alert]:
        return [alert for alert in self._store.alerts.listed() if alert.key.model in self._models]

    @cached_property
    def _first_alerted(self) -> dict[tuple[str, str], dict[Cell, float]]:
        """The time of the first alert of each of the team's groups, by policy and rule."""
        by_rule: dict[tuple[str, str], dict[Cell, float]] = {}
        for alert in self._alerts:
            if (key := alert.key).kind == "breach":
                groups = by_rule.setdefault(key.rule_name, {})
                groups.setdefault(key.segment + key.group, alert.started_at)
        return by_rule

    def _keeps_exception(self, policy: str, rule: str, exception: Exemption) -> bool:
        """Whether an exception has stood in a rule of the team's alone, or covered its alert."""
        return any(
            (name, unshared.name) == (policy, rule) and exception in unshared.exceptions
            for name, unshared in self._unshared_rules
        ) or any(
            at < exception.until and matches(dict(group), exception.group)
            for group, at in self._first_alerted.get((policy, rule), {}).items()
        )

    def _keeps_receiver(self, name: str) -> bool:
        return (
            name in self.destinations
            or any(name in (rule.receivers or ()) for _, rule in self._unshared_rules)
            or any(name in alert.told for alert in self._alerts)
        )
