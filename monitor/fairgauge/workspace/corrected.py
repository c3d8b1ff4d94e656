"""Finds the open alerts whose evidence a repair has taken away."""

from collections.abc import Sequence

from fairgauge.base.times import Period, parse_time
from fairgauge.counts.events import RepairRecord
from fairgauge.policy.alerts.alert import Alert, AlertKey, Finding
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.judgement import BREACH
from fairgauge.report.repairs import repair_in_words
from fairgauge.workspace.workspace import Workspace


class Corrected:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._checked: dict[int | None, tuple[list[RepairRecord], bool]] = {}
        """By alert: the repairs that it was last judged after, and whether its breach was gone."""

    def find(self, assessments: Sequence[Assessment], now: float) -> dict[AlertKey, Finding]:
        """Those that are not in breach now, and with today's counts never were."""
        store, found, checked = self._workspace.store, {}, {}
        alerts = [a for a in store.alerts.open().values() if a.key.kind == "breach"]
        since = min((alert.started_at for alert in alerts), default=now)
        for alert in alerts if store.repairs.touching((-(2**62), 2**62), since) else ():
            touching = store.repairs.touching(_evidence(alert), alert.started_at)
            repairs = [repair for repair in touching if repair["model"] == alert.key.model]
            if not repairs or _is_breached(assessments, alert.key) is not False:
                continue
            last = self._checked.get(alert.id)
            own = last if last and last[0] == repairs else (repairs, self._is_gone(alert, now))
            checked[alert.id] = own
            if own[1]:
                why = f"The decisions behind it were corrected. {repair_in_words(repairs[-1])}"
                found[alert.key] = Finding(alert.finding.version, why)
        self._checked = checked
        return found

    def _is_gone(self, alert: Alert, now: float) -> bool:
        key, workspace = alert.key, self._workspace
        if (file := workspace.store.policies.version(key.policy, alert.finding.version)) is None:
            return False
        rules = tuple(rule for rule in file.policy.rules if rule.name == key.rule)
        policy = file.policy.model_copy(update={"rules": rules})
        then = workspace.assess([policy], alert.fired_at or alert.started_at, now)
        return _is_breached(then, key) is False


def _evidence(alert: Alert) -> Period:
    readings = [r for v in alert.finding.verdicts for r in (v, v["baseline"]) if r]
    times = [parse_time(time) for r in readings for time in (r["from"], r["to"]) if time]
    return int(min(times, default=0)), int(max(times, default=0))


def _is_breached(assessments: Sequence[Assessment], key: AlertKey) -> bool | None:
    """None if its grouping was not evaluated."""
    for each in assessments:
        subject = each.policy.name, each.rule.name, each.model, each.table.by
        if subject == (*key[:3], tuple(dict(key.group))) and not each.failure:
            segment = each.table.segment_index.get(tuple(dict(key.segment).values()))
            group = each.table.group_index.get(tuple(dict(key.group).values()))
            return None not in (segment, group) and bool(each.statuses[0, segment, group] == BREACH)
    return None
