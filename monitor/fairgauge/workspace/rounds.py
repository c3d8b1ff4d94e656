"""One round of evaluation: everything that alerts move by, read before any lock is taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairgauge.policy.alerts.alert import Alert, AlertKey, KeptExplanation
from fairgauge.policy.alerts.endings import Endings
from fairgauge.policy.alerts.lifecycle import advance
from fairgauge.policy.alerts.places import AssessmentIndex, Place, place_of
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.judgement import BREACH
from fairgauge.policy.spec.rules import Policy
from fairgauge.workspace.changed_direction import withdrawn_if_reversed
from fairgauge.workspace.explaining import Explainer
from fairgauge.workspace.repaired_alerts import RepairedAlerts
from fairgauge.workspace.unfounded_alerts import UnfoundedAlerts
from fairgauge.workspace.workspace import Workspace


@dataclass(frozen=True)
class Round:
    """What one evaluation found, and all that its alerts need in order to move."""

    now: float
    policies: Sequence[Policy]
    assessments: list[Assessment]
    endings: Endings
    repair_step: int
    """The number of the last step of a repair that the assessments' counts hold."""
    recoveries: Mapping[AlertKey, Alert]
    """The breach alerts that pass and may close, each with its resolution."""
    unfounded: Mapping[AlertKey, Alert]
    """The alerts that do not pass, but close since repairs took away what they fired on."""
    explanations: Mapping[AlertKey, KeptExplanation]


def judge(workspace: Workspace, policies: Sequence[Policy], now: float) -> Round:
    """Judge the rules in force, and work out what their alerts will need. It changes nothing."""
    store = workspace.store
    with store.read():
        alerts = store.alerts.open()
        history = [switch.file.policy for switch in store.policies.history() if switch.file]
        endings = Endings(history, policies, alerts.values(), workspace.config.models)
        everything = workspace.assess([*policies, *endings.further_policies], now, now)
        assessments = endings.take(everything, store.counts.model_versions)

        # Only the rules with an open alert or a breach can move any alert.
        concerned = {key.rule_name for key in alerts}
        for assessment in assessments:
            if (assessment.statuses == BREACH).any():
                concerned.add(_rule_name(assessment))
        moving = [assessment for assessment in assessments if _rule_name(assessment) in concerned]
        changes = advance(alerts, moving, np.array([now]), True, endings)

        index, passing = AssessmentIndex(moving), []
        for alert in changes:
            if alert.resolution == "recovered" and alert.key.kind == "breach":
                in_force = place_of(alert.key, index.groupings(alert.key))
                if place := endings.place_as_fired(alert, in_force):
                    passing.append((alert, place))
        recoveries = _settled(workspace, passing, now)
        unfounded = UnfoundedAlerts(workspace, now).close(alerts.values(), index, endings)
        explanations = Explainer(workspace, now).explain_due(alerts.values(), policies)
        step = store.repairs.last_step()
    return Round(now, policies, assessments, endings, step, recoveries, unfounded, explanations)


def _settled(
    workspace: Workspace, passing: Sequence[tuple[Alert, Place]], now: float
) -> dict[AlertKey, Alert]:
    """The alerts that pass, with the resolution that says why."""
    definitions = workspace.store.definitions.history() if passing else []
    withdrawn = {}
    for alert, place in passing:
        model = workspace.config.models[alert.key.model]
        if ended := withdrawn_if_reversed(alert, place.assessment, model, definitions):
            withdrawn[alert.key] = ended
    others = [(alert, place) for alert, place in passing if alert.key not in withdrawn]
    return withdrawn | RepairedAlerts(workspace, now).settle(others)


def _rule_name(assessment: Assessment) -> tuple[str, str]:
    return assessment.policy.name, assessment.rule.name
