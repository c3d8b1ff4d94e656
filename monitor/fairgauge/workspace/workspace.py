"""A configuration with its store and rules, and the questions that can be asked of them."""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypedDict

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.times import ALL_TIME, DAY, Period, format_time, round_outward
from fairgauge.counts.cells import Filter
from fairgauge.counts.counts import Counts
from fairgauge.measure.estimators import Estimator
from fairgauge.policy.alerts.alert import describe_alert
from fairgauge.policy.alerts.backtest import backtest, stages
from fairgauge.policy.alerts.retirement import version_census
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import Circumstances, evaluate
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.records import AlertRecord, VerdictRecord, to_record
from fairgauge.policy.evaluate.waiting import Waiting, WaitingRecord, waiting_rules
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import families_summarized, summarize_groups
from fairgauge.policy.spec.coverage import (
    idle_rule_notices,
    model_notices,
    rules_for_want_of_decisions,
)
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.read.documents import load_config, store_location
from fairgauge.read.values import read_id
from fairgauge.store.store import Store
from fairgauge.workspace.accounts import AccountsRecord, accounts, old_settings_notice
from fairgauge.workspace.active_policies import ActivePolicies
from fairgauge.workspace.authorship import new_repair
from fairgauge.workspace.chosen_groups import chosen_among, chosen_attribute
from fairgauge.workspace.hindsight import hindsight_notes, policies_then
from fairgauge.workspace.lags import read_until, topic_names
from fairgauge.workspace.needed_counts import Needs, read_needed_counts, read_sums
from fairgauge.workspace.past import StoredPast, StoredPastOfBacktest, add_long_spans
from fairgauge.workspace.source_status import SourceRecord, source_records

_MANY_TIMES = 3
"""Decisions for each subject, from which a model is taken to rescore the same people."""
_NEED_A_RESTART = ("listen", "store", "tls")


class StatusRecord(AccountsRecord):
    """The answer of `/v1/status`."""

    at: str
    hindsight: bool
    hindsight_notes: list[str]
    rules_error: str | None
    notices: list[str]
    sources: list[SourceRecord]
    waiting: list[WaitingRecord]
    verdicts: list[VerdictRecord]


class Judged(NamedTuple):
    """What the rules say at one time."""

    findings: list[Finding]
    """Worst first."""
    waiting: list[Waiting]


GroupsRecord = TypedDict(
    "GroupsRecord",
    {"model": str, "by": list[str], "from": str | None, "to": str | None,
     "where": dict[str, list[str]], "groups": list[dict[str, object]]},
)  # fmt: skip
"""The answer of `/v1/groups`. The keys of a group depend on the kind of model."""


class PolicyVersion(TypedDict):
    """A version of a policy, by name."""

    policy: str
    version: str


BacktestRecord = TypedDict(
    "BacktestRecord",
    {"from": str, "to": str, "hindsight": bool, "policies": list[PolicyVersion],
     "alerts": list[AlertRecord]},
)  # fmt: skip
"""The answer of `rules backtest`."""


def _read_ids(texts: str | Sequence[str] | None) -> set[str]:
    """One id or several, as the store spells them."""
    if isinstance(texts, str):
        texts = [texts]
    return {id_ for text in texts or () if (id_ := read_id(text))}


class Workspace:
    """A configuration with its store and policies. The HTTP API and the commands answer from it."""

    def __init__(self, path: Path, *, connects: bool = False, beside: Self | None = None) -> None:
        """`beside` is the workspace of a running service, which this one would replace."""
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

        For the models in `whole`, also everyone's counts between those two times.
        """
        return read_needed_counts(self.store, self.config, rules, (first, last), now, whole)

    def assess(self, policies: Sequence[Policy], at: float, now: float) -> list[Assessment]:
        """Judge some policies at a time, with what the store holds now."""
        counts = self.counts((rule for policy in policies for rule in policy.rules), at, at, now)
        if at < now:
            alerts = self.store.alerts.open_at(at)
        else:
            alerts = [
                alert for alert in self.store.alerts.open().values() if alert.started_at <= at
            ]
        circumstances = Circumstances(alerts)
        assessments = evaluate(policies, self.config.models, counts, at, circumstances)
        past = StoredPast(self.store, self.config, self.active_policies.files or (), at, now)
        add_long_spans(assessments, past)
        return assessments

    def caught_up_at(self) -> float | None:
        """The last moment up to which everything in Kafka is known to be counted."""
        topics = topic_names(self.config)
        return self.store.health.caught_up_at(topics) if topics else None

    def sources(self, models: Collection[str] | None, now: float) -> list[SourceRecord]:
        """How the tables and folders stand that may feed some models, or all."""
        return source_records(self.store, self.config, self.policies(now), models, now)

    def erase(
        self,
        model: str | None,
        id_: str | Sequence[str] | None,
        subject: str | Sequence[str] | None,
        now: float,
        author: str = "unnamed",
        reason: str | None = None,
    ) -> dict[str, int]:
        """Erase decisions or subjects, also from models that are no longer configured."""
        repair = new_repair("erase", author, reason, "")
        models = {**self.store.definitions.latest(), **self.config.models}
        if model is None and id_ is not None:
            self.config.model(None)  # Among several models, an id alone names no decision.
        elif model is not None and model not in models:
            raise InputError(f"{quote(model)} is not a model; {suggest(model, models)}")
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
        names, policies = [*names], self.policies(at)
        rules = [rule for policy in policies for rule in policy.rules]
        if {*names} >= {*self.config.models}:  # A team is not told of other teams' policies.
            yield from idle_rule_notices(policies, self.config.models)
        for name in names:
            yield from model_notices(policies, name, self.config.models[name])
            left_out = rules_for_want_of_decisions(policies, name, self.config.models[name])
            if left_out and self._has_positive_decisions(name, at):
                yield (
                    f"Model {name} makes decisions, but its settings speak only of values, so "
                    f"these rules pass over it: {', '.join(left_out)}. "
                    f"Set models.{name}.favourable."
                )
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

    def _has_positive_decisions(self, name: str, now: float) -> bool:
        """Whether a model's latest day holds any."""
        if (extent := self.extent(name)) is None:
            return False
        groups = self.groups(name, (), extent[1] - DAY, extent[1], now)["groups"]
        return any(group["selected"] for group in groups)

    def extent(self, name: str) -> Period | None:
        """The whole buckets from a model's first decision to its last."""
        if (buckets := self.store.counts.extent(name)) is None:
            return None
        return buckets[0], buckets[1] + self.config.models[name].bucket

    def findings(
        self, at: float | None, now: float, models: Collection[str] | None = None
    ) -> list[Finding]:
        """Every rule's findings for some models or all, worst first. `at` is None for now."""
        return self.judged(at, now, models).findings

    def judged(self, at: float | None, now: float, models: Collection[str] | None = None) -> Judged:
        """The same findings, with the rules that wait for a new version and so have none."""
        time = now if at is None else at
        assessments = self.assess(self.policies(time, now), time, now)
        wanted = [a for a in assessments if models is None or a.model in models]
        return Judged(worst_first(findings_of(wanted, recent=at is None)), waiting_rules(wanted))

    def status(
        self, at: float | None, now: float, models: Collection[str] | None = None
    ) -> StatusRecord:
        """The answer of `/v1/status`, for some models or all."""
        return self.describe_status(self.judged(at, now, models), at, now, models)

    def describe_status(
        self,
        judged: Judged,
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
            "sources": self.sources(models, now),
            **accounts(self.store, self.config, models, now),
            "waiting": [rule.as_json() for rule in judged.waiting],
            "verdicts": [to_record(finding) for finding in judged.findings],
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
        where: Filter | None = None,
    ) -> GroupsRecord:
        """Each group's counts and figures in a period, among those that `where` keeps."""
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
        needs = Needs(spec)
        attributes = {*by, *(chosen_attribute(name, spec, typed) for typed in where or ())}
        needs.add(attributes, families_summarized(spec, scores), [(first, last)])
        with self.store.read():
            # No label is assumed for want of an outcome that a reader may have yet to bring.
            counts = read_sums(
                self.store, name, needs, read_until(self.store, self.config, name, now)
            )
        stored_values = partial(self.store.retraction.values_of, name)
        kept = chosen_among(name, spec, where or {}, counts.split_by(attributes), stored_values)
        summaries = summarize_groups(Measurement.without_rule(spec, estimator, kept), counts, by)
        return {
            "model": name,
            "by": by,
            "from": None if start is None else format_time(first),
            "to": None if end is None else format_time(last),
            "where": kept,
            "groups": [summary.as_json() for summary in summaries],
        }

    def alerts(
        self,
        state: str | None = None,
        period: Period = ALL_TIME,
        limit: int | None = None,
        models: Collection[str] | None = None,
    ) -> dict[str, list[AlertRecord]]:
        """The latest alerts that were open in a period, with their logs, oldest first."""
        alerts = self.store.alerts
        with self.store.read():
            listed = alerts.listed(state, period, limit if models is None else None)
            wanted = [alert for alert in listed if models is None or alert.key.model in models]
            return {"alerts": alerts.with_history(wanted[-limit:] if limit else wanted)}

    def backtest(
        self, files: Sequence[PolicyFile], start: float, end: float, now: float
    ) -> BacktestRecord:
        """The alerts that some policies would have raised in a past period."""
        models, files = self.config.models, [*map(self.store.policies.fit, files)]
        slack = max(model.bucket for model in models.values())
        rules = [rule for file in files for rule in file.policy.rules]
        rules += [census for rule in rules if (census := version_census(rule))]
        # Nothing is known of the future, and its empty windows would raise `unknown` alerts.
        end = min(end, now)
        if start >= end:
            raise InputError("--from must be in the past, and before --to")
        counts = self.counts(rules, start, end + slack, now)
        past = StoredPastOfBacktest(self.store, self.config, files, (start, end + slack), now)
        alerts = backtest(files, models, counts, start, end, past)
        tried = dict.fromkeys(
            (policy.name, policy.version)
            for _, _, policies in stages(files, start, end)
            for policy in policies
        )
        return {
            "from": format_time(start),
            "to": format_time(end),
            "hindsight": True,
            "policies": [{"policy": name, "version": version} for name, version in tried],
            "alerts": [describe_alert(alert) for alert in alerts],
        }
