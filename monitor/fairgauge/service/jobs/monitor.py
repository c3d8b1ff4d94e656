"""One round of monitoring: reload the rules, judge, move the alerts, and take a snapshot."""

import logging
import time
from dataclasses import dataclass

import msgspec

from fairgauge.notify.gauges import Sample, fairness_samples
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.service.jobs.health import health_samples
from fairgauge.service.jobs.upkeep import Upkeep
from fairgauge.service.standing import Evaluation
from fairgauge.store.backends.database import to_json
from fairgauge.workspace.alerting import Alerting
from fairgauge.workspace.repaired_alerts import RepairedAlerts
from fairgauge.workspace.rounds import judge
from fairgauge.workspace.usual_volume import AllowedSilences
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    """What /metrics serves, so that a scrape never touches the store."""

    at: float
    seconds: float
    """How long the evaluation took."""
    fairness: list[Sample]
    health: list[Sample]


class Monitor:
    """Runs the rounds of one replica, and keeps the latest evaluation."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._silences = AllowedSilences(workspace.store, workspace.config.models)
        self.upkeep = Upkeep(workspace)
        self._alerting = Alerting(workspace.config, workspace.store)
        self._complaint: tuple[str | None, float] = None, 0
        self._failures: set[tuple[str, str, str]] = set()
        self.latest: Evaluation | None = None
        """The last evaluation, if this replica made it. The status page shows it."""

    def evaluate(self, now: float) -> Snapshot | None:
        """The leader's round. Other replicas only reload their rules and take its snapshot."""
        workspace, store = self._workspace, self._workspace.store
        workspace.active_policies.reload()
        self._complain(workspace.active_policies.error, now)
        self.upkeep.claim(now)  # Files that have just changed may change who leads.
        if not store.leadership.leads:
            self.latest = None
            return self._published()
        started, losses = time.monotonic(), len(store.database.lost_periods)
        with store.read():
            chosen = workspace.active_policies.to_enforce(now)
            policies = [file.policy for file in chosen.values()]
            round_ = judge(workspace, policies, now)
        assessments = round_.assessments
        self._log_failures(assessments)
        with store.write():
            # A replica that froze after reading the counts must not act on them when it wakes.
            # Nor may any act on counts that the database has lost since.
            if not store.leadership.holds() or len(store.database.lost_periods) > losses:
                return self._published()
            for switch in store.policies.activate(chosen, now):
                version = switch.file.policy.version if switch.file else None
                event = "policy in force" if version else "policy withdrawn"
                log.info(event, extra={"policy": switch.policy, "version": version})
            alerts = self._alerting.update(round_)
            judged = [*policies, *round_.endings.further_policies]
            RepairedAlerts(workspace, now).forget_unneeded(alerts, judged, round_.repair_step)
            store.health.record_evaluation(now, workspace.config.longest_pause)
        self.latest = Evaluation(now, assessments, alerts)
        fairness = [*fairness_samples(assessments, alerts, workspace.config.max_series_per_rule)]
        fairness += [("policy_info", (policy.name, policy.version), 1) for policy in policies]
        seconds = time.monotonic() - started
        with store.read():
            health = [*health_samples(workspace, self._silences, now)]
        snapshot = Snapshot(now, seconds, fairness, health)
        if store.database.backend.shared:
            store.leadership.publish(to_json(snapshot))
        return snapshot

    def _published(self) -> Snapshot | None:
        """The snapshot that the leader left in the store."""
        text = self._workspace.store.leadership.published()
        return None if text is None else msgspec.json.decode(text, type=Snapshot)

    def _log_failures(self, assessments: list[Assessment]) -> None:
        """Log each rule's failure when it begins. Its verdicts and its alert say the rest."""
        failures = {(a.rule.name, a.model, a.failure) for a in assessments if a.failure}
        for rule, model, why in sorted(failures - self._failures):
            log.error("a rule is not judged", extra={"rule": rule, "model": model, "error": why})
        self._failures = failures

    def _complain(self, error: str | None, now: float) -> None:
        """Say at once, and then every minute, that the files on disk are not what is running."""
        last_error, last_time = self._complaint
        if error and (error != last_error or now - last_time >= 60):
            message = "policy files refused; the running rules stay in force"
            log.error(message, extra={"error": error})
            self._complaint = error, now
        elif last_error and not error:
            log.info("policy files accepted")
            self._complaint = None, now
