"""What one token may know of the running service."""

import time
from collections.abc import Collection, Iterator

from fairgauge.base.times import DAY
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.service.runtime import Runtime
from fairgauge.service.standing import Standing, evaluate_models, standing_of
from fairgauge.workspace.view import WorkspaceView

_USUAL_DELIVERY = 60
"""Seconds for which a notification may wait before that is worth a warning."""


class ServiceView:
    """The service as one request may see it. `models` is None for all."""

    def __init__(self, runtime: Runtime, models: Collection[str] | None) -> None:
        self._runtime, self._models = runtime, models
        self.workspace = WorkspaceView(runtime.workspace, models)

    def metrics(self) -> bytes:
        return self._runtime.metrics(self._models)

    def standings(
        self, names: list[str], now: float, at: float | None, fresh_for: float
    ) -> tuple[float, list[Standing]]:
        """An evaluation's time, and how some models stand in it. A recent one is used again."""
        evaluation, view = self._runtime.monitor.latest, self.workspace
        if at is not None or evaluation is None or abs(now - evaluation.at) > fresh_for:
            evaluation = evaluate_models(self._runtime.workspace, names, now, at)
        evaluation = evaluation._replace(assessments=view.assessments(evaluation.assessments))
        feeds, newest = view.feeds(), view.newest_decisions()
        return evaluation.at, [
            standing_of(evaluation, name, feeds[name], view.extent(name), newest.get(name))
            for name in names
        ]

    def kafka(self) -> str | None:
        """How far the reader is in the topics that may feed these models, in words."""
        if (reader := self._runtime.reader) is None:
            return None
        lags = reader.state.lag.items()
        behind = sum(lag for (topic, _), lag in lags if self.workspace.may_be_fed_by(topic))
        return f"{behind:,} messages behind" if reader.state.connected else "not connected"

    def warnings(self) -> Iterator[str]:
        """What is wrong with the service itself, in sentences for the top of a page."""
        runtime, view = self._runtime, self.workspace
        for fault in runtime.faults_for_a_restart():
            yield f"The service needs a restart: {fault}."
        if runtime.workspace.store.database.fault():
            yield "The store takes no writes, so nothing new is counted. See the log."
        if not runtime.is_fresh():
            yield "Evaluations are not completing, so no alert is being raised. See the log."
        if error := view.rules_error:
            yield f"Policy files are refused, and the last good rules stay in force.\n{error}"
        if error := runtime.config_error:
            why = f"\n{error}" if view.is_whole else ""
            yield f"The changed configuration is refused, and the last good one stays in use.{why}"
        denials = runtime.denials
        if view.is_whole and denials.last_write_at > time.time() - DAY:
            yield (
                f"Requests to send data have had no valid token: {denials.counts['write']:,}, the "
                f"last at {format_moment(int(denials.last_write_at))}. What they held is in no "
                "figure here. If a sender's token is out of date, renew it. See the log."
            )
        if runtime.reader and not runtime.reader.state.connected:
            yield "Kafka is not being read. fairgauge keeps trying, and will catch up."
        for delivery in runtime.deliveries:
            if delivery.is_gone and view.sees_destination(delivery.destination.name):
                yield (
                    f"Receiver {delivery.destination.name} answered 410 Gone, so nothing more is "
                    "sent to it. Give it a new address in the configuration."
                )
        for name, backlog in view.backlogs().items():
            since = backlog.oldest_waiting
            if since and runtime.snapshot and since < runtime.snapshot.at - _USUAL_DELIVERY:
                yield f"Notifications to {name} have been waiting since {format_moment(since)}."
