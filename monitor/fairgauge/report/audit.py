"""The judgement of a file: its groups, its verdicts and Aequitas' named parities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairgauge.counts.cells import GroupKey
from fairgauge.measure.grouping import describe_groups, largest_groups
from fairgauge.policy.evaluate import all_verdicts, assess_once
from fairgauge.policy.records import VerdictRecord
from fairgauge.policy.spec import Policy, Rule
from fairgauge.policy.verdict import STATUSES
from fairgauge.policy.wording import describe, tie_in_words
from fairgauge.schema.counts import Counts
from fairgauge.schema.model import Favourable, Model
from fairgauge.schema.tally import Tally

Described = dict[str, Any]

UNSUPERVISED = ("ppr", "selection_rate")
SUPERVISED = ("precision", "fdr", "for", "fpr", "fnr", "tpr", "tnr", "npv")
PARITIES = {
    "statistical": ("ppr",),
    "impact": ("selection_rate",),
    "type_1": ("fdr", "fpr"),
    "type_2": ("for", "fnr"),
    "equalized_odds": ("tpr", "fpr"),
    "supervised": ("fdr", "fpr", "for", "fnr"),
    "unsupervised": UNSUPERVISED,
}


def one_look(
    policy: Policy, name: str, favourable: Favourable, counts: Counts
) -> list[VerdictRecord]:
    """Every rule but drift, which needs two periods."""
    model = Model(favourable=favourable)
    assessments = (
        assessment
        for rule in policy.rules
        if not rule.is_drift
        for assessment in assess_once(policy, rule, name, model, counts)
    )
    return [describe(verdict) for verdict in all_verdicts(assessments)]


def ad_hoc_policy(rules: Sequence[Mapping[str, Any]]) -> Policy:
    usual = {"model": "*", "window": "1d"}
    parsed = tuple(Rule.model_validate({"name": rule["metric"], **usual, **rule}) for rule in rules)
    return Policy.model_construct(schema_version="1", name="default", version="band", rules=parsed)


@dataclass(frozen=True)
class Band:
    """The limit that applies when no policy is given, and the reference for parities."""

    reference: str | dict[str, str]
    settings: Mapping[str, Any]
    """Keys of a rule, such as `min_ratio`."""


@dataclass(frozen=True)
class Findings:
    source: str
    tallies: Sequence[Tally]
    groupings: Sequence[GroupKey]
    favourable: Favourable
    labelled: bool
    band: Band
    policies: Sequence[Policy]
    notices: Sequence[str]

    @property
    def metrics(self) -> tuple[str, ...]:
        return UNSUPERVISED + (SUPERVISED if self.labelled else ())

    @cached_property
    def groups(self) -> list[Described]:
        return [
            {"model": tally.model, "by": list(by), **group}
            for tally in self.tallies
            for by in self.groupings
            for group in describe_groups(tally.counts, by, self.favourable, intervals=True)
        ]

    @cached_property
    def verdicts(self) -> list[VerdictRecord]:
        """Under the given policies, or else under the band."""
        if self.policies:
            return [v for t in self.tallies for p in self.policies for v in self._look(p, t)]
        # Groups of different sizes always differ in ppr, so it is reported and never a breach.
        unlimited = {key: value for key, value in self.band.settings.items() if key != "min_ratio"}
        metrics = [*self.metrics[1:], "ppr"]
        return [
            *self._banded({m: unlimited if m == "ppr" else self.band.settings for m in metrics})
        ]

    @cached_property
    def plain(self) -> list[VerdictRecord]:
        """The band as plain arithmetic on groups of any size, which is how Aequitas applies it."""
        settings = {**self.band.settings, "evidence": "observed", "min_group_size": 1}
        return [*self._banded(dict.fromkeys(self.metrics, settings))]

    @cached_property
    def parities(self) -> list[Described]:
        statuses: dict[Any, dict[str, str]] = {}
        for verdict in self.plain:
            key = verdict["model"], tuple(verdict["group"].items())
            statuses.setdefault(key, {})[verdict["metric"]] = verdict["status"]
        return [
            {"model": model, "by": list(dict(group)), "group": dict(group)}
            | {
                name: max((found.get(metric, "unknown") for metric in metrics), key=STATUSES.index)
                for name, metrics in PARITIES.items()
            }
            for (model, group), found in statuses.items()
            if group
        ]

    def _look(self, policy: Policy, tally: Tally) -> list[VerdictRecord]:
        return one_look(policy, tally.model, self.favourable, tally.counts)

    def _banded(self, settings: Mapping[str, Mapping[str, Any]]) -> Iterator[VerdictRecord]:
        for tally in self.tallies:
            shared = {"by": list(self.groupings), "reference": self._reference(tally.counts)}
            rules = [
                {"metric": metric, **shared, **own}
                for metric, own in settings.items()
                if (metric, self.band.reference) != ("ppr", "overall")
            ]
            yield from self._look(ad_hoc_policy(rules), tally)

    def _reference(self, counts: Counts) -> str | dict[str, str]:
        """Where only some attributes have a named reference, the others take their largest."""
        if isinstance(self.band.reference, str):
            return self.band.reference
        largest: dict[str, str] = {}
        for name in {name for by in self.groupings for name in by}:
            largest |= next(iter(largest_groups(counts, [name])), {})
        return largest | self.band.reference

    @cached_property
    def ties(self) -> list[str]:
        """A notice wherever the band's reference is one of several equally large groups."""
        reference, picked = self.band.reference, self.groupings
        if isinstance(reference, dict):
            picked = [(name,) for by in picked for name in by if name not in reference]
        elif reference != "largest":
            picked = []
        least = self.band.settings.get(
            "min_group_size", Rule.model_fields["min_group_size"].default
        )
        largest = (largest_groups(each.counts, by, least) for each in self.tallies for by in picked)
        return [*dict.fromkeys(f"{tie_in_words(tied)}." for tied in largest if len(tied) > 1)]

    def describe(self) -> Described:
        """As `--format json` gives it."""
        return {
            "source": self.source,
            "models": [
                {
                    "model": tally.model,
                    "rows": tally.rows,
                    "rejected": sum(tally.rejected.values()),
                    "rejected_by_reason": tally.rejected,
                    "unreadable_by_reason": tally.dropped,
                    "threshold": tally.threshold,
                    "cut": tally.cut_note,
                }
                for tally in self.tallies
            ],
            "notices": [*self.notices, *self.ties],
            "groups": self.groups,
            "verdicts": self.verdicts,
            "parities": self.parities,
        }

    @property
    def reading_notes(self) -> list[str]:
        """What was read, what was left out, and how scores were cut."""
        notes = []
        for tally in self.tallies:
            name = f"{tally.model}: " if len(self.tallies) > 1 else ""
            counted = tally.rows - sum(tally.rejected.values())
            notes.append(
                f"{name}{counted:,} of {tally.rows:,} rows counted. {tally.cut_note or ''}"
            )
            for verb, reasons in (("rejected", tally.rejected), ("kept in part", tally.dropped)):
                common = sorted(reasons.items(), key=lambda item: (-item[1], item[0]))
                notes += [f"{name}{count:,} {verb}: {reason}." for reason, count in common[:5]]
                if rest := sum(count for _, count in common[5:]):
                    notes.append(f"{name}{rest:,} {verb} for other reasons.")
        return [*(note.strip() for note in notes), *self.notices, *self.ties]
