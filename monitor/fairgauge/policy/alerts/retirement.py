"""Tells a model version that has been taken out of service from a feed that has stopped."""

from collections.abc import Collection, Sequence

import numpy as np

from fairgauge.base.groups import MODEL_VERSION, fold, is_known
from fairgauge.base.times import duration_in_words
from fairgauge.policy.alerts.alert import Alert, AlertKey
from fairgauge.policy.evaluate.assessment import Assessment
from fairgauge.policy.evaluate.judgement import UNKNOWN
from fairgauge.policy.evaluate.wording import format_moment
from fairgauge.policy.spec.rules import Rule

_VERSIONS_NAMED = 3


def version_census(rule: Rule) -> Rule | None:
    """A rule that counts each version's decisions, if the given one tells versions apart."""
    if not rule.limits or MODEL_VERSION not in (
        *rule.each,
        *rule.where,
        *rule.grouped,
        *rule.within,
    ):
        return None
    return Rule.model_construct(
        name=rule.name,
        model=rule.model,
        metric="group_share",
        each=(MODEL_VERSION,),
        window=rule.window + rule.delay,
        max_lag=rule.max_lag,
        max_rejected_share=rule.max_rejected_share,
    )


class VersionsInService:
    """Which of a model's versions decide, from an assessment of a `version_census`."""

    def __init__(self, census: Assessment, earlier: Collection[str]) -> None:
        """`earlier` are all the versions that have ever made a decision."""
        table, self._census = census.table, census
        self._names = [name for (name,) in table.segments]
        self._ever_decided = {fold(name) for name in (*earlier, *self._names) if is_known([name])}
        people = table.by_time(table.people[:, 0, -1])
        named = np.array([is_known([name]) for name in self._names], bool)
        self._deciding = (people > 0) & named
        # Decisions without a version could be the silent one's.
        allowed = float(census.rule.max_rejected_share) * people.sum(axis=1)
        are_named = people[:, ~named].sum(axis=1) <= allowed
        is_sound = (self._deciding & ~census.trips.segments_tripped).any(axis=1)
        self._model_goes_on = is_sound & are_named & ~census.misses_a_group
        is_trusted = (people > 0) & ~census.trips.segments_tripped
        self._feed_is_sound = is_trusted.any(axis=1) & ~census.misses_a_group

    def _in_service(self, time: int) -> list[str]:
        return [self._names[index] for index in np.flatnonzero(self._deciding[time])]

    def why_retired(self, key: AlertKey, rule: Rule, time: int) -> str | None:
        """A sentence if every version that an alert is about has stopped, and otherwise None."""
        if not self._model_goes_on[time]:
            return None
        if why := self._why_stopped(_versions_of(key, rule), time):
            return why
        in_service = self._in_service(time)
        if _compares_versions(key, rule) and len(in_service) == 1 < len(self._ever_decided):
            length = duration_in_words(self._census.rule.window)
            return (
                f"Only version {in_service[0]} of model {key.model} has made decisions for "
                f"{length}, so there is no other to compare it with."
            )
        return None

    def why_rollout_ended(self, key: AlertKey, assessment: Assessment, time: int) -> str | None:
        """A sentence if an alert is about a new version that has stopped, and otherwise None.

        This need not wait for the window to empty, since such a rule judges it no longer.
        """
        rollouts, version = assessment.table.rollouts, key.subject.get(MODEL_VERSION)
        if not (rollouts and version and self._feed_is_sound[time]):
            return None
        succession = rollouts.successions[time]
        if version not in succession.stopped:
            return None
        others = succession.in_service[:_VERSIONS_NAMED]
        goes_on = f"goes on with version {', '.join(others)}" if others else "goes on"
        why = (
            f"Model version {version} stopped deciding by "
            f"{format_moment(succession.stopped[version])}, while model {key.model} {goes_on}. "
            "The decisions that it made stand."
        )
        for heir, rollout in succession.rollouts.items():
            if rollout.previous_version == version:
                return (
                    f"{why} Version {heir} is held against it, and so passes even if it has kept "
                    "the same gap."
                )
        return why

    def why_reference_retired(self, alert: Alert, time: int) -> str | None:
        """Sentences if a version that an alert fired against has stopped, and otherwise None."""
        if not self._model_goes_on[time]:
            return None
        for reference in alert.references.values():
            version = reference.get(MODEL_VERSION)
            if version and (why := self._why_stopped([version], time)):
                return f"It was compared with version {version}. {why}"
        return None

    def _why_stopped(self, versions: Sequence[str], time: int) -> str | None:
        in_service, folded = self._in_service(time), set(map(fold, versions))
        # A version that never decided is more likely misspelt than retired.
        have_decided = bool(folded) and folded <= self._ever_decided
        if not (have_decided and folded.isdisjoint(map(fold, in_service))):
            return None
        length = duration_in_words(self._census.rule.window)
        others = ", ".join(in_service[:_VERSIONS_NAMED])
        if len(in_service) > _VERSIONS_NAMED:
            others += " and others"
        return (
            f"Model version {' or '.join(versions)} has made no decision for {length}, while "
            f"model {self._census.model} goes on with version {others}."
        )


def why_unjudged_rollout_ended(groupings: Sequence[Assessment], time: int) -> str | None:
    """A sentence if a rule on new versions is no longer blind only for having none to judge."""
    if all(each.table.rollouts and (each.statuses[time] == UNKNOWN).all() for each in groupings):
        return (
            "The new version that could not be judged has stopped, or too few of the previous "
            "version's decisions are left in the window."
        )
    return None


def _versions_of(key: AlertKey, rule: Rule) -> tuple[str, ...]:
    """The model versions that an alert is about, if it is about any in particular."""
    version = key.subject.get(MODEL_VERSION)
    return (version,) if version else rule.where.get(MODEL_VERSION, ())


def _compares_versions(key: AlertKey, rule: Rule) -> bool:
    """Whether it is an `unknown` alert for a grouping that needs two versions."""
    groupings = (key.by,) if key.group else rule.groupings
    return key.kind == "unknown" and rule.needs_reference and groupings == ((MODEL_VERSION,),)
