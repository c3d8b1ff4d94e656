"""Ends the alerts that fired on a long span whose evidence repairs have since taken away.

Recovery goes by the window alone, which a repair of older decisions does not move.
"""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace

from fairgauge.base.errors import StoreError
from fairgauge.base.times import Period
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.policy.alerts.endings import Endings
from fairgauge.policy.alerts.places import AssessmentIndex, Place, place_of
from fairgauge.policy.alerts.statements import breach_statement
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.evaluator import Circumstances, assess_once
from fairgauge.policy.evaluate.judgement import Signal
from fairgauge.policy.evaluate.records import from_record
from fairgauge.workspace.needed_counts import Needs, read_sums
from fairgauge.workspace.repaired_alerts import repairs_in_words
from fairgauge.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class UnfoundedAlerts:
    """Finds such alerts in one round. It must read the store as the round's assessments did."""

    def __init__(self, workspace: Workspace, now: float) -> None:
        self._workspace, self._now = workspace, now
        self._judged: dict[tuple[int, Period], list[Assessment]] = {}

    def close(
        self, alerts: Iterable[Alert], index: AssessmentIndex, endings: Endings
    ) -> dict[AlertKey, Alert]:
        """Those of some open alerts that are unfounded, as they are to be closed."""
        closed = {}
        for alert in alerts:
            if not (span := self._span_fired_on(alert)):
                continue
            in_force = place_of(alert.key, index.groupings(alert.key))
            places = in_force, endings.place_as_fired(alert, in_force)
            try:
                if all(map(_shows_no_breach, places)) and (as_fired := places[1]):
                    closed[alert.key] = self._closed(alert, as_fired, span)
            except StoreError:
                raise
            except Exception:
                log.exception("cannot judge an alert's span again", extra={"rule": alert.key.rule})
        return {key: alert for key, alert in closed.items() if alert}

    def _span_fired_on(self, alert: Alert) -> Period | None:
        """The long span of a firing alert, unless `retention` has begun to remove it."""
        if alert.state != "firing" or alert.breach is None:
            return None
        breach = from_record(alert.breach)
        if not (breach.has_long_span and breach.period):
            return None
        kept_since = self._now - (self._workspace.config.retention or math.inf)
        return breach.period if breach.period[0] >= kept_since else None

    def _closed(self, alert: Alert, place: Place, span: Period) -> Alert | None:
        """The alert closed, if its span was repaired and a report of it would show no breach.

        An alert fires as soon as it passes the rule's bar, so one erasure could take it under
        that. A report's bar is lower, since it is for a single look.
        """
        assert alert.fired_at is not None
        stored = self._workspace.store.repairs
        touching = stored.touching(span, alert.fired_at)
        repairs = [repair for repair in touching if repair["model"] == alert.key.model]
        ids = tuple(repair["id"] for repair in repairs)
        if not repairs or not stored.under_way(self._now).isdisjoint(ids):
            return None
        assessments = self._judge(place.assessment, span)
        if any(assessment.failure for assessment in assessments):
            return None
        sentences = ["The decisions that it fired on were changed, and no longer show a breach."]
        sentences.append(repairs_in_words(repairs))
        if in_span := place_of(alert.key, assessments):
            if any(found.status == "breach" for found in in_span.findings(0, live=False)):
                return None
            as_it_stands = breach_statement(in_span, 0, self._now, live=False)
            sentences.append(f"As they stand: {as_it_stands.summary}")
        present = breach_statement(place, 0, self._now, live=True)
        outcome = replace(present, summary=" ".join([*sentences, f"At present: {present.summary}"]))
        closed = alert.closed(self._now, "corrected", outcome)
        return replace(closed, repairs=ids, was_unfounded=True)

    def _judge(self, like: Assessment, span: Period) -> list[Assessment]:
        """Judge the same grouping over a span as a whole. Only the figures are asked for."""
        if (key := (id(like), span)) not in self._judged:
            by, model = like.table.by, self._workspace.config.models[like.model]
            rule, needs = like.rule.model_copy(update={"by": (by,) if by else ()}), Needs(model)
            needs.add_rule(rule, [span], ())
            counts = read_sums(self._workspace.store, like.model, needs, self._now)
            unguarded = Circumstances(guards=())
            self._judged[key] = assess_once(
                like.policy, rule, like.model, model, counts, span, unguarded, rule.delay
            )
        return self._judged[key]


def _shows_no_breach(place: Place | None) -> bool:
    """Whether a group is judged, under no tripped guard, and is not in breach."""
    return place is not None and place.signal(0) <= Signal.NOT_BREACHED
