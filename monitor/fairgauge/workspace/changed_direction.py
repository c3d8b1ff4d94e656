"""Tells the alerts that pass only because `favourable` was changed from those that recovered."""

from collections.abc import Sequence
from dataclasses import replace

from fairgauge.config.definition import Definition, define
from fairgauge.config.model import Model
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Rule
from fairgauge.store.definitions import ModelChange


def withdrawn_if_reversed(
    alert: Alert, assessment: Assessment, model: Model, definitions: Sequence[ModelChange]
) -> Alert | None:
    """Withdraw an alert that closed as `recovered`, if it fired with another `favourable`."""
    rule, fired_at = assessment.rule, alert.fired_at or alert.started_at
    if alert.outcome is None or not _depends_on_direction(rule, model):
        return None
    of_model = (change for change in definitions if change.model == alert.key.model)
    earlier = [change.definition for change in of_model if change.at <= fired_at]
    if not earlier:
        return None
    value = rule.of if rule.of in model.values else None
    then, now = _wanted(earlier[-1], value), _wanted(define(model), value)
    if then == now:
        return None
    subject = f"value {value} of model {alert.key.model}" if value else f"model {alert.key.model}"
    text = (
        f"Withdrawn: the `favourable` of {subject} is now {' and '.join(now)}, and this alert "
        f"took it to be {' and '.join(then)}. {alert.outcome.summary}"
    )
    return replace(alert, resolution="withdrawn", outcome=replace(alert.outcome, summary=text))


def _depends_on_direction(rule: Rule, model: Model) -> bool:
    unstated = Measurement.try_bind(rule, model.model_copy(update={"favourable": None}))
    return unstated is None or any(metric.other_reading() != metric for metric in unstated.metrics)


def _wanted(definition: Definition, value: str | None) -> list[str]:
    """What a figure is given for. While `favourable` is not stated, that is the usual side."""
    if value:
        return [definition.get("values", {}).get(value, {}).get("favourable") or "higher"]
    stated = definition.get("favourable") or "positive"
    return [stated] if isinstance(stated, str) else sorted(stated)
