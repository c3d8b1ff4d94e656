"""Tells the alerts that pass only because `favourable` was changed from those that recovered."""

from collections.abc import Sequence
from dataclasses import replace

from fairgauge.config.definition import Definition
from fairgauge.config.model import Model
from fairgauge.policy.alerts.alert import Alert
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.store.definitions import ModelChange


def withdrawn_if_reversed(
    alert: Alert, assessment: Assessment, model: Model, definitions: Sequence[ModelChange]
) -> Alert | None:
    """For an alert closed as `recovered`, if its figure was read the other way when it fired."""
    metrics = assessment.rule.metrics_for(model.model_copy(update={"favourable": None}))
    if alert.outcome is None or all(each.other_reading() == each for each in metrics):
        return None
    fired_at = alert.fired_at or alert.started_at
    earlier = [c for c in definitions if c.model == alert.key.model and c.at <= fired_at]
    if not earlier:
        return None
    value = assessment.rule.of if assessment.rule.of in model.values else None
    then, now = (_wanted(each, value) for each in (earlier[-1].definition, model.model_dump()))
    if then == now:
        return None
    subject = f"value {value} of model {alert.key.model}" if value else f"model {alert.key.model}"
    text = (
        f"Withdrawn: the `favourable` of {subject} is now {' and '.join(now)}, and this alert "
        f"took it to be {' and '.join(then)}. {alert.outcome.summary}"
    )
    return replace(alert, resolution="withdrawn", outcome=replace(alert.outcome, summary=text))


def _wanted(definition: Definition, value: str | None) -> list[str]:
    """What a figure is given for. While `favourable` is not stated, that is the usual side."""
    if value:
        return [definition.get("values", {}).get(value, {}).get("favourable") or "higher"]
    stated = definition.get("favourable") or "positive"
    return [stated] if isinstance(stated, str) else sorted(stated)
