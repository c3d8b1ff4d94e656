"""What the people of some models may know of a workspace.

Pages, routes and reports are given a view in place of the workspace. So what belongs to other
models never reaches them, and they filter nothing themselves.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from fairgauge.base.times import ALL_TIME, Period
from fairgauge.counts.cells import Filter
from fairgauge.counts.counts import Counts
from fairgauge.counts.events import Rejection, RepairRecord
from fairgauge.measure.estimators import Estimator
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.records import AlertRecord
from fairgauge.policy.spec.narrowing import extract
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.store.alerts.outbox import Backlog
from fairgauge.store.health import Feed
from fairgauge.workspace import history
from fairgauge.workspace.accounts import AccountsRecord, accounts
from fairgauge.workspace.alerting import find_alert, no_such_alert
from fairgauge.workspace.explaining import Explainer, ExplanationRecord
from fairgauge.workspace.needed_counts import Needs, read_with_feed
from fairgauge.workspace.source_status import SourceRecord
from fairgauge.workspace.team_policies import TeamPolicies
from fairgauge.workspace.usual_volume import allowed_silence_of
from fairgauge.workspace.workspace import GroupsRecord, StatusRecord, Workspace


class WorkspaceView:
    """A workspace cut down to some models.

    It remembers what it reads of the policies, so it is for one request or report.
    """

    def __init__(self, workspace: Workspace, models: Collection[str] | None) -> None:
        """`models` is None for all, which includes those that are not configured any more."""
        self._workspace, self._store, self._names = workspace, workspace.store, models
        self.is_whole = models is None
        self.models = {
            name: model for name, model in workspace.config.models.items() if self.sees(name)
        }

    def sees(self, model: str) -> bool:
        return self._names is None or model in self._names

    def _checked(self, model: str) -> str:
        if not self.sees(model):
            raise KeyError(model)
        return model

    # Policies

    @cached_property
    def _team(self) -> TeamPolicies | None:
        return None if self._names is None else TeamPolicies(self._workspace, self._names)

    @cached_property
    def _turns(self) -> list[history.Turn]:
        return self._team.turns() if self._team else history.turns(self._store)

    def _narrowed(self, policy: Policy) -> Policy | None:
        return self._team.narrowed(policy) if self._team else policy

    def policy_version(self, name: str, version: str) -> Policy | None:
        file = self._store.policies.version(name, version)
        return self._narrowed(file.policy) if file else None

    def extract(self, file: PolicyFile) -> PolicyFile | None:
        """The part of a policy file that concerns these models. None if nothing does."""
        policy = self._narrowed(file.policy)
        return extract(file, policy) if policy else None

    def provenance(self, policy: str, version: str, rule: str) -> history.Provenance | None:
        return history.provenance(self._turns, policy, version, rule)

    def policy_changes(self, period: Period) -> list[history.PolicyChange]:
        """The changes that the service made in a period, but none that was only for others."""
        return [
            change
            for change in history.policy_changes(self._turns)
            if period[0] <= change.at < period[1]
            and not (self._team and self._team.is_for_others(change))
        ]

    def versions_over_time(self, policy: Policy) -> list[tuple[float, Policy | None]]:
        return history.versions_over_time(self._turns, policy)

    @property
    def rules_error(self) -> str | None:
        return self._workspace.active_policies.error_for(self._names)

    # Verdicts and counts

    def status(self, at: float | None, now: float) -> StatusRecord:
        return self._workspace.status(at, now, self._names)

    def assessments(self, of_all_models: Iterable[Assessment]) -> list[Assessment]:
        """The assessments of these models, each with no more of its policy than concerns them."""
        visible = [assessment for assessment in of_all_models if self.sees(assessment.model)]
        if self.is_whole:
            return visible
        policies = {id(assessment.policy): assessment.policy for assessment in visible}
        policies = {key: self._narrowed(policy) or policy for key, policy in policies.items()}
        narrowed = []
        for assessment in visible:
            policy = policies[id(assessment.policy)]
            rule = policy.rule_named(assessment.rule.name)
            assert rule is not None
            if assessment.is_of_finds:
                rule = rule.for_subgroup(assessment.rule.each, assessment.table.by)
            narrowed.append(replace(assessment, policy=policy, rule=rule))
        return narrowed

    def counts(self, model: str, needs: Needs, times: tuple[float, float], now: float) -> Counts:
        """Some of a model's counts, with what the guards must know of its feed at some times."""
        config = self._workspace.config
        return read_with_feed(self._store, config, self._checked(model), needs, times, now)

    def groups(
        self,
        model: str,
        by: Sequence[str],
        period: tuple[float | None, float | None],
        now: float,
        scores: bool,
        estimator: Estimator,
        where: Filter | None = None,
    ) -> GroupsRecord:
        return self._workspace.groups(
            self._checked(model), by, *period, now, scores, estimator, where
        )

    def extent(self, model: str) -> Period | None:
        """The whole buckets from a model's first decision to its last."""
        return self._workspace.extent(self._checked(model))

    def notices(self, models: Iterable[str], at: float) -> list[str]:
        return [*self._workspace.notices(map(self._checked, models), at)]

    def hindsight_notes(self, models: Iterable[str], at: float, now: float) -> list[str]:
        return self._workspace.hindsight_notes(map(self._checked, models), at, now)

    # Feeds

    def feeds(self) -> dict[str, Feed]:
        return {name: feed for name, feed in self._store.health.feeds().items() if self.sees(name)}

    def newest_decisions(self) -> dict[str, float]:
        newest = self._store.volumes.newest_decisions()
        return {name: at for name, at in newest.items() if self.sees(name)}

    def totals(self) -> dict[tuple[str, str], int]:
        """Events by model and result. Rejected ones have no model, since they may be any team's."""
        return {key: n for key, n in self._store.health.totals().items() if self.sees(key[0])}

    def totals_in(self, period: Period) -> Counter[str]:
        """Events by result. The number rejected is of any model, as some may be these models'."""
        totals = Counter[str]()
        for (model, result), number in self._store.health.totals_in(period).items():
            if self.sees(model) or result in ("rejected", "part_rejected"):
                totals[result] += number
        return totals

    def rejected(self, limit: int) -> list[tuple[float, Rejection]]:
        return self._store.health.rejected(limit) if self.is_whole else []

    def rejection_reasons(self, period: Period, limit: int) -> list[tuple[str, int]]:
        return self._store.health.reasons_in(period, limit) if self.is_whole else []

    def accounts(self, model: str | None, now: float) -> AccountsRecord:
        """The accounts of one model, or of all that are in view."""
        names = self._names if model is None else [self._checked(model)]
        return accounts(self._store, self._workspace.config, names, now)

    def allowed_silence(self, model: str, at: float) -> float | None:
        return allowed_silence_of(self._store, model, self.models[model], at)

    def repairs(self, period: Period = ALL_TIME) -> list[RepairRecord]:
        repairs = self._store.repairs.touching(period)
        return [repair for repair in repairs if self.sees(repair["model"])]

    def sources(self, model: str | None, now: float) -> list[SourceRecord]:
        """The tables and folders that may feed one model, or any that is in view."""
        records = self._workspace.sources(self._names, now)
        return [record for record in records if model is None or model in record["models"]]

    def may_be_fed_by(self, topic: str) -> bool:
        """Whether a topic may hold these models' events. One that names no model may hold any."""
        if (kafka := self._workspace.config.kafka) is None:
            return False
        named = [settings.model for settings in kafka.topics if settings.name == topic]
        return any(not models or any(map(self.sees, models)) for models in named)

    # Alerts and receivers

    def alert(self, alert_id: int) -> Alert:
        """Find an alert. Another model's is refused in the same words as one that is not there."""
        if not self.sees((alert := find_alert(self._store, alert_id)).key.model):
            raise no_such_alert(alert_id)
        return alert

    def alerts_of(self, model: str) -> list[Alert]:
        self._checked(model)
        return [alert for alert in self._store.alerts.listed() if alert.key.model == model]

    def alert_records(
        self, state: str | None = None, period: Period = ALL_TIME, limit: int | None = None
    ) -> list[AlertRecord]:
        return self._workspace.alerts(state, period, limit, self._names)["alerts"]

    def with_history(self, alerts: Sequence[Alert]) -> list[AlertRecord]:
        return self._store.alerts.with_history(alerts)

    def explanation(self, alert: Alert, now: float) -> ExplanationRecord:
        return Explainer(self._workspace, now).describe(alert, self._turns)

    def was_repaired(self, alert: Alert, rule: Rule, now: float) -> bool:
        return Explainer(self._workspace, now).was_repaired(alert, rule)

    def sees_destination(self, name: str) -> bool:
        """Whether a receiver, or one of its URLs, gets these models' alerts."""
        return self._team is None or name in self._team.destinations

    def backlogs(self) -> dict[str, Backlog]:
        backlogs = self._store.outbox.backlogs()
        return {name: backlogs[name] for name in backlogs if self.sees_destination(name)}
