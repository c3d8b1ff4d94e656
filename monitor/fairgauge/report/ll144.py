"""The tables of a bias audit under New York City's Local Law 144 (6 RCNY 5-301)."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fairgauge.base.errors import InputError
from fairgauge.base.groups import is_known
from fairgauge.config.model import Favourable, Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import DECIDED
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.policy.spec.rules import Policy
from fairgauge.report.audit import ad_hoc_policy, judge_whole

_MOST_EXCLUDED = 0.02


@dataclass(frozen=True)
class ImpactTable:
    title: str
    by: tuple[str, ...]
    verdicts: list[VerdictRecord]
    unknown: int
    """People who are in no category of this table."""


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _category(attributes: Sequence[str], names: Sequence[str]) -> str:
    """The attribute with one of the names, or else the only one that has one as a word."""
    for name in names:
        for attribute in attributes:
            if _words(attribute) == name.split():
                return attribute
    found = [attribute for attribute in attributes if {*_words(attribute)} & {*names}]
    if len(found) > 1:
        raise InputError(
            f"Local Law 144 needs one attribute for {names[0].replace(' ', ' or ')}, and it could "
            f"be {' or '.join(found)}; audit only the right one"
        )
    return next(iter(found), "")


def _categories(attributes: Sequence[str]) -> tuple[str, str]:
    sex = _category(attributes, ("sex", "gender"))
    race = _category(attributes, ("race ethnicity", "race", "ethnicity", "ethnic"))
    if not (sex and race) or sex == race:
        raise InputError(
            "Local Law 144 needs one attribute with sex or gender as a word of its name, and one "
            f"with race or ethnicity; here there are {', '.join(attributes) or 'none'}"
        )
    return sex, race


def excluded_share(policies: Iterable[Policy], model: str | None = None) -> float:
    """The share under which the policies leave a category out, as far as the law allows it."""
    shares = (
        float(rule.min_group_share)
        for policy in policies
        for rule in policy.rules
        if {"selection_rate", "favourable_rate"} & {*rule.metrics}
        and (model is None or rule.models([model]))
    )
    return min(max(shares, default=0), _MOST_EXCLUDED)


def impact_tables(
    counts: Counts, attributes: Sequence[str], favourable: Favourable, min_group_share: float
) -> list[ImpactTable]:
    sex, race = _categories(attributes)
    if len(counts.buckets) and not counts.statistics.total(DECIDED).any():
        raise InputError(
            "Local Law 144's tables need decisions of yes or no, such as a top of ranks"
        )
    tables = []
    for title, by in (
        ("Sex", (sex,)),
        ("Race/ethnicity", (race,)),
        ("Intersectional", (sex, race)),
    ):
        rule = {"metric": "favourable_rate", "by": [by], "reference": "highest"}
        sizes = {"min_group_size": 1, "min_group_share": min_group_share, "max_unknown_share": 1}
        verdicts = judge_whole(
            ad_hoc_policy([{**rule, **sizes}]), "", Model(favourable=favourable), counts
        )
        verdicts = sorted(
            (v for v in verdicts if v["group"]), key=lambda v: v["group"][by[0]].lower()
        )
        groups, sums = counts.by_group(by)
        unknown = int(sums.total()[[not is_known(group) for group in groups]].sum())
        tables.append(ImpactTable(title, by, verdicts, unknown))
    return tables
