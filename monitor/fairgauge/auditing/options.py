"""An audit's options: its public keywords, and what follows from them before any data is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_type_hints

from fairgauge.auditing.definition import (
    parse_probabilities,
    with_gated_values,
    with_kinds,
    with_probabilities,
    with_recommendation,
)
from fairgauge.auditing.gate_options import DecidingColumns, with_champion
from fairgauge.auditing.runs import parse_cuts
from fairgauge.auditing.search_options import searching_within, without_searches
from fairgauge.base.groups import spell
from fairgauge.config.model import Model, Rank, Value
from fairgauge.measure.metrics import METRICS
from fairgauge.measure.overrides import RECOMMENDATION
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.kinds import ModelKind
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.read.documents import load_config, names_ready_made, policies_for_a_file
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.arguments import many, read_groupings
from fairgauge.read.tables.coding import Coding
from fairgauge.read.tables.header import only_for_column
from fairgauge.read.tables.table import FileOptions
from fairgauge.read.values import spell_group
from fairgauge.report.counted import Cut

_KIND_OPTIONS = (
    "decision",
    "threshold",
    "value",
    "classes",
    "rank",
    "top_k",
    "favourable",
    "recommendation",
)
_USUAL_BY = (("sex",), ("race",))
"""The groupings that the ready-made policies are written for."""
_DECIDING_OPTIONS = ("decision", "score", "threshold", "top_k", "top_percent", "classes", "rank")
BAND_OPTIONS = (
    "min_ratio",
    "max_standardized_difference",
    "control_for",
    "estimator",
    "evidence",
    "min_group_size",
    "min_group_share",
    "min_label_coverage",
    "reference",
)
"""The options that are keys of a rule. They set the band, which is the limit without a policy."""


def _reference(reference: Any) -> str | dict[str, str] | None:
    if isinstance(reference, Mapping):
        return {str(name): spell_group(name, value) for name, value in reference.items()} or None
    return "largest" if reference == "majority" else reference or None  # Aequitas' word.


# Each type names the function that brings a keyword into it. Columns go through `str`, since a
# frame may name them by numbers.
_Column = Annotated[str | None, lambda name: None if name is None else str(name)]
_Columns = Annotated[list[str], lambda names: [*map(str, many(names))]]
_JoinedColumns = Annotated[list[str], lambda names: [n for by in read_groupings(names) for n in by]]
"""Columns whose names may also be joined with commas."""
_Texts = Annotated[list[str], lambda values: [*map(spell, many(values))]]
_Several = Annotated[list[object], many]
_ByColumn = Annotated[
    dict[str, list[object]],
    lambda lists: {str(name): many(values) for name, values in (lists or {}).items()},
]
_Path = Annotated[Path | None, lambda path: None if path is None else Path(path)]


class _Configured(NamedTuple):
    """The model of `--config`, or one with no settings."""

    name: str | None
    model: Model


class _Rulebook(NamedTuple):
    """What `--rules` gives."""

    policies: list[Policy]
    notices: list[str]
    """A notice for each rule that an audit cannot test."""


def _regrouped(policy: Policy, groupings: list[list[str]]) -> Policy:
    """A ready-made policy, with an audit's own groupings in place of the usual ones."""
    by = tuple(tuple(sorted({*names})) for names in groupings)
    rules = (r.model_copy(update={"by": by}) if r.by == _USUAL_BY else r for r in policy.rules)
    return policy.model_copy(update={"rules": (*rules,)})


def _is_on_overrides(rule: Rule) -> bool:
    return METRICS["positive"][rule.metrics[0]].recommendation is not None


@dataclass(frozen=True)
class AuditOptions:
    """The keywords of `fairgauge.audit`, each in one form. docs/audit.md explains them.

    It holds no data, so it can be sent to the machines that hold the pieces of a Spark frame.
    """

    attributes: Annotated[list[list[str]], read_groupings]
    decision: _Columns
    score: _Columns
    threshold: _Several
    top_k: _Several
    top_percent: _Several
    label: _Column
    positive: _Texts
    negative: _Texts
    value: _Columns
    actual: _Columns
    classes: _Texts
    rank: _Column
    first_rank: int | None
    per: _Column
    stage: _Columns
    recommendation: _Column
    control_for: _JoinedColumns
    adjust_for: _JoinedColumns
    search: Annotated[bool, bool]
    within: _JoinedColumns
    probability: Annotated[dict[str, dict[str, str]], parse_probabilities]
    estimator: str | None
    recorded_groups: str | None
    estimate_labels: Annotated[bool, lambda labelled_data: labelled_data is not None]
    subject: _Column
    pair: _Column
    weight: _Column
    favourable: _Several
    reference: Annotated[str | dict[str, str] | None, _reference]
    where: _ByColumn
    bins: _ByColumn
    missing: _Texts
    real: _Texts
    time: _Column
    model_column: _Column
    rules: _Path
    config: _Path
    model: str | None
    min_ratio: float | None
    max_standardized_difference: float | None
    evidence: str | None
    min_group_size: int | None
    min_group_share: float | None
    min_label_coverage: float | None
    champion: _Column
    max_change: float | None
    encoding: str
    sheet: str | None
    date_format: str | None
    decimal: str | None
    charts: bool
    absent: frozenset[str] = frozenset()
    """No keyword: those of `names_that_tell_the_kind` for which the table has no column."""

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Take each field from the keyword of its name."""
        tidied = {}
        for name, kind in get_type_hints(cls, include_extras=True).items():
            if name == "absent":
                continue
            tidied[name] = keywords[name]
            for tidy in getattr(kind, "__metadata__", ()):
                tidied[name] = tidy(tidied[name])
        return cls(**tidied)

    def is_given(self, keyword: str) -> bool:
        """Whether the caller set an option that has no default."""
        value = getattr(self, keyword)
        return bool(value) if isinstance(value, list | dict | bool) else value is not None

    @cached_property
    def _configured(self) -> _Configured:
        if self.config is None:
            return _Configured(self.model, Model())
        return _Configured(*load_config(self.config).model(self.model))

    @property
    def model_name(self) -> str | None:
        """The name that `--model` gives, or else that of the only model of `--config`."""
        return self._configured.name

    @property
    def config_fills_in_labels(self) -> bool:
        return bool(self._configured.model.unlabelled)

    @cached_property
    def rulebook(self) -> _Rulebook:
        """The policies of `--rules`, with only the rules that an audit can test."""
        if self.rules is None:
            return _Rulebook([], [])
        notices: list[str] = []
        policies = policies_for_a_file(self.rules, self.model_name, notices, self._differences)
        if self.attributes and names_ready_made(self.rules):
            policies = [_regrouped(policy, self.attributes) for policy in policies]
        if self.within and names_ready_made(self.rules):
            policies = [searching_within(policy, self.within) for policy in policies]
        model = self._definition_for([rule for policy in policies for rule in policy.rules])
        return _Rulebook(without_searches(policies, self, model, notices), notices)

    @property
    def judges_overrides(self) -> bool:
        return any(map(_is_on_overrides, self.policy_rules))

    @property
    def lacks_recommendation(self) -> bool:
        """Whether every rule is on overrides, and the table has no column for them."""
        rules = self._rules_of_any_kind
        return RECOMMENDATION in self.absent and all(map(_is_on_overrides, rules))

    @cached_property
    def _rules_of_any_kind(self) -> list[Rule]:
        if self.rules is None:
            return []
        policies = policies_for_a_file(self.rules, self.model_name, [], lambda kind: ())
        return [rule for policy in policies for rule in policy.rules]

    @property
    def _is_as_configured(self) -> bool:
        return self.config is not None and not any(map(self.is_given, _KIND_OPTIONS))

    @property
    def names_that_tell_the_kind(self) -> list[str]:
        """What `only_for` asks about, and neither `--config` nor an option gives the model."""
        if self._is_as_configured:
            return []
        model, names = self._configured.model, list[str]()
        for kind in (rule.only_for for rule in self._rules_of_any_kind if rule.only_for):
            names += [*kind.values, *kind.attributes]
        decides = any(map(self.is_given, _DECIDING_OPTIONS))
        if self.value and self.config is None and not decides:
            names += [model.fields.decision, model.fields.score]
        given = {*model.values, *model.dimensions, *self.value, *self.not_compared}
        given |= {*self.probability, *(name for by in self.attributes for name in by)}
        if self.recommendation is not None:
            given.add(RECOMMENDATION)
        return [name for name in dict.fromkeys(names) if name not in given]

    def _differences(self, kind: ModelKind) -> Iterator[str]:
        """How the audited model is not of a kind. What is not yet known counts as no difference."""
        if self._is_as_configured:
            return kind.differences(self._configured.model)
        model = self._definition_for(self._rules_of_any_kind)
        values = [name for name in (*kind.values, *self.value) if name not in self.absent]
        has_only_values = {model.fields.decision, model.fields.score} <= self.absent
        settings: dict[str, Any] = {
            "values": dict.fromkeys(values, Value()),
            "attributes": {name: {} for name in kind.attributes if name not in self.absent},
            "threshold": None if has_only_values else 0,
        }
        if model.rank or self.per:
            has_top = self.top_k or (model.rank and model.rank.top)
            settings["rank"] = Rank.model_construct(top=1 if has_top else None)
        return kind.differences(model.model_copy(update=settings))

    @property
    def policy_rules(self) -> list[Rule]:
        return [rule for policy in self.rulebook.policies for rule in policy.rules]

    @cached_property
    def deciding_columns(self) -> DecidingColumns:
        """The columns that were named, with any champion in its place among them."""
        named = DecidingColumns(self.decision, self.score, self.value)
        return named if self.champion is None else with_champion(named, self.champion)

    @cached_property
    def definition(self) -> Model:
        """The model that the audit reads by: any configured one, with the options on top."""
        return self._definition_for(self.policy_rules)

    def _definition_for(self, rules: list[Rule]) -> Model:
        model = with_kinds(
            # Labels are filled in once their wait is over, and a file has no present time.
            self._configured.model.model_copy(update={"unlabelled": None}),
            rules,
            values=self.value,
            actuals=self.actual,
            favourable=self.favourable,
            classes=self.classes,
            rank=self.rank,
            first_rank=self.first_rank,
        )
        if gated := self.deciding_columns.gated_values:
            model = with_gated_values(model, gated.champion, gated.candidate)
        if self.recommendation is not None:
            model = with_recommendation(model, self.recommendation)
        return with_probabilities(model, self.probability)

    @cached_property
    def groupings(self) -> list[list[str]]:
        """The groupings of `--attribute`, or else of the rules, or else the model's attributes.

        With none, they are found in the table.
        """
        groupings = self.attributes or [[*by] for rule in self.policy_rules for by in rule.by]
        if not groupings:
            return [[name] for name in self.definition.attributes if name not in self.not_compared]
        grouped = {name for by in groupings for name in by}
        return groupings + [[name] for name in self.probability if name not in grouped]

    @property
    def compared(self) -> list[str]:
        """The attributes of the groupings."""
        return [*dict.fromkeys(name for by in self.groupings for name in by)]

    @property
    def not_compared(self) -> list[str]:
        """The attributes that only say who is like whom: the controls, and a search's segments."""
        return [*self.control_for, *self.within]

    @property
    def attributes_to_read(self) -> list[str]:
        """The compared attributes, and those that the rules and the controls need beside them."""
        names = [name for by in self.groupings for name in by]
        names += [name for rule in self.policy_rules for name in rule.attributes]
        return [*dict.fromkeys([*names, *self.not_compared])] if names else []

    @cached_property
    def cuts(self) -> list[Cut]:
        return parse_cuts(self.threshold, self.top_k, self.top_percent)

    @property
    def coding(self) -> Coding:
        """How the decision and the label are read. Stages are read before that, as 1 and 0."""
        if self.stage:
            return Coding([], [], {})
        model = self.definition
        configured = {"decision": model.decision_values, "label": model.label_values}
        advice = attribute_paths(RECOMMENDATION, model) if self.judges_overrides else []
        positive, negative = (
            [text for text in texts if not only_for_column([text], *advice)]
            for texts in (self.positive, self.negative)
        )
        return Coding(positive, negative, configured)

    @property
    def file(self) -> FileOptions:
        return FileOptions(self.encoding, self.sheet, self.date_format, self.decimal, (*self.real,))

    @cached_property
    def judges_scores(self) -> bool:
        """Whether a verdict reads the scores themselves, and not only their decisions."""
        # A rule that does not fit is refused after counting, when the ranks of `--per` are known.
        bound = (Measurement.try_bind(rule, self.definition) for rule in self.policy_rules)
        return self.estimate_labels or any(
            measurement is not None and measurement.reads_scores for measurement in bound
        )
