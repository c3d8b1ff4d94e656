"""The tables of a bias audit under New York City's Local Law 144 (6 RCNY 5-301)."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.base.groups import is_known
from fairgauge.config.model import Model
from fairgauge.counts.cells import GroupKey
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import DECIDED
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Policy
from fairgauge.report.tables import DisplayRow, DisplayTable, figure_columns, number, word_columns
from fairgauge.report.whole_file import ad_hoc_policy

_MOST_EXCLUDED = 0.02
"""Section 5-301(d) lets an auditor leave a category under this share out of the impact ratios."""
_NOT_INFERRED = "the city does not accept inferred data in a bias audit"


@dataclass(frozen=True)
class ImpactTables:
    """The law's three tables for one model."""

    model: str
    tables: Sequence[DisplayTable]
    warnings: Sequence[str]
    """What would make the figures mislead, if it were not said."""
    notes: Sequence[str] = ()


class _Category(NamedTuple):
    """One row of a table."""

    key: GroupKey
    applicants: int
    selected: int

    @property
    def rate(self) -> Fraction:
        return Fraction(self.selected, self.applicants)


def excluded_share(option: float | None, policies: Iterable[Policy], model: str | None) -> float:
    """The share under which a category is left out of the ratios.

    It is that of `--min-group-share`, or else the policies' as far as the law allows.
    """
    if option is not None:
        if float(option) > _MOST_EXCLUDED:
            raise InputError(
                f"--min-group-share {option} is more than Local Law 144 allows: only a category "
                f"under 2% of the data may be left out of the ratios. Give {_MOST_EXCLUDED} or less"
            )
        return float(option)
    shares = (
        float(rule.min_group_share)
        for policy in policies
        for rule in policy.rules
        if {"selection_rate", "favourable_rate"} & {*rule.metrics}
        and (model is None or rule.models([model]))
    )
    return min(max(shares, default=0), _MOST_EXCLUDED)


def impact_tables(
    name: str,
    model: Model,
    counts: Counts,
    attributes: Sequence[str],
    least_share: float,
    *,
    is_scored: bool = False,
) -> ImpactTables:
    """A model's tables. `is_scored` says that a positive decision is a score above the median.

    Raises `InputError` for a model that the tables cannot be made for.
    """
    sex, race = sex_and_race(attributes)
    if len(counts.buckets) and not counts.statistics.total(DECIDED).any():
        raise InputError(
            "Local Law 144's tables need decisions of yes or no, such as a top of ranks"
        )
    # The law's scoring rate is the share above the median, whichever end people want.
    metric = "selection_rate" if is_scored else "favourable_rate"
    (rule,) = ad_hoc_policy([{"metric": metric}]).rules
    measurement = Measurement.bind(rule, _with_recorded_groups_only(model))
    warnings = [
        _only_recorded(attribute, measurement, counts)
        for attribute in (sex, race)
        if Measurement.without_rule(model).groups([attribute]).is_estimated
    ]
    tables = [
        _table(f"{title} categories", measurement, counts, by, least_share)
        for title, by in (
            ("Sex", [sex]),
            ("Race/ethnicity", [race]),
            ("Intersectional", [sex, race]),
        )
    ]
    if not model.has_direction:
        return ImpactTables(name, tables, warnings, [_unstated_direction(is_scored)])
    if model.favourable_side == "negative":
        warnings.append(_negative_is_favourable(is_scored))
    return ImpactTables(name, tables, warnings)


def _with_recorded_groups_only(model: Model) -> Model:
    """The model under which someone whose group is only a probability is in no category."""
    attributes = {
        name: attribute.model_copy(update={"probabilities": {}})
        for name, attribute in model.attributes.items()
    }
    return model.model_copy(update={"attributes": attributes})


def _only_recorded(attribute: str, measurement: Measurement, counts: Counts) -> str:
    """The warning for an attribute that is by probability. Raises if nobody has it recorded."""
    categories, unknown = _categories(measurement, counts, [attribute])
    if unknown and not categories:
        raise InputError(
            f"Local Law 144's tables need each person's recorded {attribute}, and here it is given "
            f"only by probability: {_NOT_INFERRED}"
        )
    recorded = sum(category.applicants for category in categories)
    return (
        f"These tables use only the {attribute} that was recorded, which {recorded:,} of "
        f"{recorded + unknown:,} people have. The others are in an unknown category whatever their "
        f"probabilities, since {_NOT_INFERRED}."
    )


def _unstated_direction(is_scored: bool) -> str:
    if is_scored:
        return (
            "The scoring rate is the share above the median. It is not stated whether a high "
            "score is the favourable one."
        )
    return '"Selected" counts the positive decision. It is not stated whether people want that one.'


def _negative_is_favourable(is_scored: bool) -> str:
    if is_scored:
        return (
            "In this model a high score is the unfavourable one. The law's scoring rate is still "
            "the share above the median, so here a higher rate is worse for a category."
        )
    return '"Selected" counts the favourable decision, which in this model is the negative one.'


def _categories(
    measurement: Measurement, counts: Counts, by: Sequence[str]
) -> tuple[list[_Category], int]:
    """The known categories, by name, and how many people are in none."""
    figures = measurement.figures(counts, by)
    rates = figures.estimate(measurement.metrics[0])
    groups = map(_Category, figures.groups, rates.size.tolist(), rates.total.tolist())
    categories, unknown = [], 0
    for category in groups:
        if not is_known(category.key):
            unknown += category.applicants
        elif category.applicants:
            categories.append(category)
    return sorted(categories, key=lambda category: [*map(str.lower, category.key)]), unknown


def _table(
    title: str, measurement: Measurement, counts: Counts, by: Sequence[str], least_share: float
) -> DisplayTable:
    categories, unknown = _categories(measurement, counts, by)
    # People in no category do not count, or many of them would make a large category look small.
    in_table = sum(category.applicants for category in categories)
    left_out = {c.key for c in categories if c.applicants / in_table < least_share}
    highest = max((c.rate for c in categories if c.key not in left_out), default=0)
    rows = []
    for category in categories:
        ratio = number(float(category.rate / highest) if highest else None)
        figures = (
            f"{category.applicants:,}",
            f"{category.selected:,}",
            f"{float(category.rate):.1%}",
        )
        rows.append(
            DisplayRow(
                [*category.key, *figures, "left out*" if category.key in left_out else ratio]
            )
        )

    notes = [f"People in an unknown category, and so not in this table: {unknown:,}."]
    if left_out:
        notes.append(
            f"* Under {100 * least_share:g}% of the {in_table:,} people in this table. The "
            "published summary must give the auditor's reason for leaving it out of the ratios."
        )
    if len(left_out) < len(categories) and not highest:
        notes.append("The highest rate is 0, so there are no ratios.")
    headings = "Selected", "Selection rate"
    if measurement.rule.metric == "selection_rate":
        headings = "Above the median", "Scoring rate"
    columns = word_columns(*map(str.capitalize, by))
    columns += figure_columns("Applicants", *headings, "Impact ratio")
    return DisplayTable(columns, rows, title, notes=notes)


def sex_and_race(attributes: Sequence[str]) -> tuple[str, str]:
    """The two attributes that the tables show. Raises `InputError` if either is in doubt."""
    sex = _attribute_called(attributes, ("sex", "gender"))
    race = _attribute_called(attributes, ("race ethnicity", "race", "ethnicity", "ethnic"))
    if sex is None or race is None or sex == race:
        raise InputError(
            "Local Law 144 needs one attribute with sex or gender as a word of its name, and one "
            f"with race or ethnicity; here there are {', '.join(attributes) or 'none'}"
        )
    return sex, race


def _attribute_called(attributes: Sequence[str], names: Sequence[str]) -> str | None:
    """The attribute with one of the names, or else the only one that has one as a word."""
    for name in names:
        for attribute in attributes:
            if _words(attribute) == name.split():
                return attribute
    similar = [attribute for attribute in attributes if {*_words(attribute)} & {*names}]
    if len(similar) > 1:
        raise InputError(
            f"Local Law 144 needs one attribute for {names[0].replace(' ', ' or ')}, and it could "
            f"be {' or '.join(similar)}; audit only the right one"
        )
    return similar[0] if similar else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
