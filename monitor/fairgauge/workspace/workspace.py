"""A configuration with its store and rules, and the questions that can be asked of them."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.times import ALL_TIME, Period, format_time, round_outward
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import Family
from fairgauge.measure.estimators import Estimator
from fairgauge.measure.unlabelled import assume_labels, silence_ends
from fairgauge.policy.alerts.alert import describe_alert
from fairgauge.policy.alerts.backtest import backtest, stages
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import Circumstances, evaluate
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.records import AlertRecord, VerdictRecord, to_record
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import (
    guards_reach,
    learning_reach,
    reach,
    rescoring_step,
    timing,
)
from fairgauge.policy.measurement.summaries import families_summarized, summarize_groups
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.read.documents import load_config, store_location
from fairgauge.read.values import read_id
from fairgauge.store.health import CLOCK_SLACK
from fairgauge.store.store import Store
from fairgauge.workspace.accounts import AccountsRecord, accounts, old_settings_notice
from fairgauge.workspace.active_policies import ActivePolicies
from fairgauge.workspace.hindsight import hindsight_notes, policies_then
from fairgauge.workspace.record import new_repair

_MANY_TIMES = 3
_NEED_A_RESTART = ("listen", "store", "tls")


class StatusRecord(AccountsRecord):
    at: str
    hindsight: bool
    hindsight_notes: list[str]
    rules_error: str | None
    notices: list[str]
    verdicts: list[VerdictRecord]


def _read_ids(given: str | Sequence[str] | None) -> set[str]:
    return set(filter(None, map(read_id, [given] if isinstance(given, str) else given or ())))


class Workspace:
    """The HTTP API and the commands both answer from here."""

    def __init__(self, path: Path, *, connects: bool = False, beside: Self | None = None) -> None:
        """`beside` is the one that a running service has, which this one would replace."""
        self.path = path
        self.config = config = load_config(path, connects=connects)
        for key in _NEED_A_RESTART:
            if beside and getattr(config, key) != getattr(beside.config, key):
                raise InputError(f"{path}: {key}: a change takes a restart")
        self.store = Store(store_location(config.store, path.parent), config.models)
        self.rules_path = None if config.rules is None else path.parent / config.rules
        self.active_policies = ActivePolicies(self.rules_path, config, self.store)
        try:
            self.store.definitions.changed(config.models)
        except InputError as error:
            self.store.close()
            raise InputError(f"{path}: {error}") from None
        try:
            self.store.restoring.catch_up(time.time())
        except BaseException:
            self.store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.store.close()

    def counts(
        self,
        rules: Iterable[Rule],
        first: float,
        last: float,
        now: float,
        whole: Collection[str] = (),
    ) -> dict[str, Counts]:
        """What the rules read for evaluations from `first` to `last`, as it is known now.

        For the models in `whole`, also everything between those two times.
        """
        models = self.config.models
        periods: defaultdict[str, list[Period]] = defaultdict(list)
        periods |= {name: [round_outward(first, last, models[name].bucket)] for name in whole}
        baselines: defaultdict[str, list[Period]] = defaultdict(list)
        families: defaultdict[str, set[Family]] = defaultdict(lambda: {"outcomes"})
        attributes: defaultdict[str, set[str]] = defaultdict(set)
        delays: defaultdict[str, int] = defaultdict(int)
        for rule in rules:
            reaches: dict[Hashable, tuple[list[Period], list[Period]]] = {}
            for name in rule.models(models):
                if timing(model := models[name]) not in reaches:
                    guarded = guards_reach(rule, model, first, last, silence_ends(model, now))
                    reaches[timing(model)] = reach(rule, model, first, last), guarded
                judged, guarded = reaches[timing(model)]
                baselines[name] += judged[-1:] if rule.is_drift else []
                periods[name] += judged + guarded
                periods[name] += learning_reach(rule, model, first, last)
                attributes[name].update(rule.attributes)
                delays[name] = max(delays[name], rule.delay)
                if measurement := Measurement.try_bind(rule, model):
                    families[name] |= measurement.families
                    if name in whole:
                        families[name] |= families_summarized(model, measurement.reads_scores)
        for name in whole:
            families[name] |= families_summarized(models[name])
        found, stored = {}, self.store.counts
        with self.store.read():
            for name, wanted in periods.items():
                model = models[name]
                if first == last == now and not whole:
                    cuts = [silence_ends(model, now)]
                    # The tests of rankings need each bucket's own, and rescoring each round's.
                    step = model.bucket if model.rank else rescoring_step(model)
                    for start, end in set(wanted) if model.rank or model.rescored_every else ():
                        cuts += range(start // step * step, end, step)
                    counts = stored.current(name, wanted, cuts, families[name])
                else:
                    counts = stored.by_bucket(name, wanted, families[name])
                extent = min(start for start, _ in wanted), max(end for _, end in wanted)
                may_be_expired = baselines[name]
                if name in whole and self.config.retention:
                    may_be_expired.append((extent[0], int(now - self.config.retention)))
                feed_health = self.store.feed_health.read(
                    name, extent, may_be_expired, bool(model.unlabelled), now
                )
                times = int(min(first, now)) - delays[name], int(last)
                volumes = self.store.volumes.read(name, times, attributes[name], self._topics, now)
                counts = replace(counts, feed_health=feed_health, volumes=volumes)
                found[name] = assume_labels(counts, model, now)
        return found

    def assess(self, policies: Sequence[Policy], at: float, now: float) -> list[Assessment]:
        # Read first: the counts that follow then hold at least what this time promises.
        caught_up_at = self.caught_up_at() if self.config.kafka else math.inf
        counts = self.counts((rule for each in policies for rule in each.rules), at, at, now)
        if caught_up_at is None or now + CLOCK_SLACK < caught_up_at < math.inf:
            caught_up_at = -math.inf
        if at < now:
            alerts = self.store.alerts.open_at(at)
        else:
            alerts = [each for each in self.store.alerts.open().values() if each.started_at <= at]
        return evaluate(
            policies, self.config.models, counts, at, Circumstances(caught_up_at, alerts)
        )

    @property
    def _topics(self) -> list[str]:
        return [topic.name for topic in self.config.kafka.topics] if self.config.kafka else []

    def caught_up_at(self) -> float | None:
        return self.store.health.caught_up_at(self._topics) if self._topics else None

    def erase(
        self,
        model: str | None,
        id_: str | Sequence[str] | None,
        subject: str | Sequence[str] | None,
        now: float,
        author: str = "unnamed",
        reason: str | None = None,
    ) -> dict[str, int]:
        """Decisions or subjects. Models that are no longer configured still hold people's data."""
        repair = new_repair("erase", author, reason, "")
        stored = self.store.definitions.latest()
        if model is None and id_ is not None:
            self.config.model(None)  # Among several models, an id alone names no decision.
        elif model is not None and model not in (known := {**stored, **self.config.models}):
            raise InputError(f"{quote(model)} is not a model; {suggest(model, known)}")
        return self.store.failovers.erase(model, _read_ids(id_), _read_ids(subject), repair, now)

    def policies(self, at: float, now: float = -math.inf) -> list[Policy]:
        """The versions to judge a time by. Given `now`, a past time has those in force then."""
        return policies_then(self.store, self.active_policies, self.config.models, at, now).all

    def hindsight_notes(self, names: Iterable[str], at: float, now: float) -> list[str]:
        """What some models' verdicts for a past time rest on that was not known at that time."""
        if at >= now:
            return []
        models = self.config.models
        policies = policies_then(self.store, self.active_policies, models, at, now)
        chosen = {name: models[name] for name in names}
        return [*hindsight_notes(self.store, policies, chosen, at)]

    def notices(self, names: Iterable[str], at: float) -> Iterator[str]:
        """What the store may lack, and settings that its decisions call for or did not have."""
        yield from self.store.failovers.notices(at)
        if restored := self.store.restoring.notice():
            yield restored
        rules = [rule for policy in self.policies(at) for rule in policy.rules]
        for name in names:
            model_rules = [rule for rule in rules if rule.models([name])]
            if notice := old_settings_notice(
                self.store, name, self.config.models[name], model_rules, at
            ):
                yield notice
            rescored = self.config.models[name].rescored_every
            if not rescored and (times := self.store.health.times_judged(name)) >= _MANY_TIMES:
                yield (
                    f"Model {name} judges the same subjects again and again: its latest ones have "
                    f"about {times:,.0f} decisions each. The tests take those for different "
                    f"people, and so alert too readily. Set models.{name}.rescored_every."
                )

    def extent(self, name: str) -> Period | None:
        """The whole buckets from a model's first decision to its last."""
        found = self.store.counts.extent(name)
        return found and (found[0], found[1] + self.config.models[name].bucket)

    def findings(
        self, at: float | None, now: float, models: Collection[str] | None = None
    ) -> list[Finding]:
        """Every rule's findings for some models or all, worst first. `at` is None for now."""
        time = now if at is None else at
        assessments = self.assess(self.policies(time, now), time, now)
        wanted = [a for a in assessments if models is None or a.model in models]
        return worst_first(findings_of(wanted, recent=at is None))

    def status(
        self, at: float | None, now: float, models: Collection[str] | None = None
    ) -> StatusRecord:
        """The answer of `/v1/status`, for some models or all."""
        return self.describe_status(self.findings(at, now, models), at, now, models)

    def describe_status(
        self,
        findings: Sequence[Finding],
        at: float | None,
        now: float,
        models: Collection[str] | None = None,
    ) -> StatusRecord:
        """Some findings as JSON, with what qualifies them."""
        time = now if at is None else at
        names = [name for name in self.config.models if models is None or name in models]
        return {
            "at": format_time(time),
            "hindsight": at is not None,
            "hindsight_notes": self.hindsight_notes(names, time, now),
            "rules_error": self.active_policies.error_for(models),
            "notices": [*self.notices(names, time)],
            **accounts(self.store, self.config, models, now),
            "verdicts": [to_record(finding) for finding in findings],
        }

    def groups(
        self,
        model: str | None,
        by: Sequence[str],
        start: float | None,
        end: float | None,
        now: float,
        scores: bool = False,
        estimator: Estimator = "linear",
    ) -> dict[str, Any]:
        name, spec = self.config.model(model)
        by = sorted({part.strip() for names in by for part in names.split(",")} - {""})
        for attribute in by:
            if attribute not in spec.dimensions:
                fix = suggest(attribute, spec.dimensions)
                raise InputError(f"model {name} has no attribute {quote(attribute)}; {fix}")
        first, last = round_outward(
            ALL_TIME[0] if start is None else start,
            ALL_TIME[1] if end is None else end,
            spec.bucket,
        )
        cut = min(max(first, silence_ends(spec, now)), last)
        counts = self.store.counts.summed(
            name, [(first, cut), (cut, last)], families_summarized(spec, scores)
        )
        measurement = Measurement.without_rule(spec, estimator)
        summaries = summarize_groups(measurement, assume_labels(counts, spec, now), by)
        return {
            "model": name,
            "by": by,
            "from": None if start is None else format_time(first),
            "to": None if end is None else format_time(last),
            "groups": [summary.as_json() for summary in summaries],
        }

    def alerts(
        self,
        state: str | None = None,
        period: Period = ALL_TIME,
        limit: int | None = None,
        models: Collection[str] | None = None,
    ) -> dict[str, list[AlertRecord]]:
        alerts = self.store.alerts
        with self.store.read():
            listed = alerts.listed(state, period, limit if models is None else None)
            own = [alert for alert in listed if models is None or alert.key.model in models]
            return {"alerts": alerts.with_history(own[-(limit or 0) :])}

    def backtest(
        self, files: Sequence[PolicyFile], start: float, end: float, now: float
    ) -> dict[str, Any]:
        models = self.config.models
        slack = max(model.bucket for model in models.values())
        rules = [rule for file in files for rule in file.policy.rules]
        # Nothing is known of the future, and its empty windows would raise `unknown` alerts.
        end = min(end, now)
        if start >= end:
            raise InputError("--from must be in the past, and before --to")
        alerts = backtest(files, models, self.counts(rules, start, end + slack, now), start, end)
        tried = {(p.name, p.version): None for *_, some in stages(files, start, end) for p in some}
        return {
            "from": format_time(start),
            "to": format_time(end),
            "hindsight": True,
            "policies": [{"policy": name, "version": version} for name, version in tried],
            "alerts": [describe_alert(alert) for alert in alerts],
        }
