"""The tables of a bias audit under New York City's Local Law 144 (6 RCNY 5-301)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fairgauge.base.errors import InputError
from fairgauge.base.groups import is_known
from fairgauge.config.model import Favourable, Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.statistics import DECIDED
from fairgauge.policy.evaluate.records import VerdictRecord
from fairgauge.report.audit import ad_hoc_policy, judge_whole


@dataclass(frozen=True)
class ImpactTable:
    title: str
    by: tuple[str, ...]
    verdicts: list[VerdictRecord]
    unknown: int
    """People who are in no category of this table."""


def _categories(attributes: Sequence[str]) -> tuple[str, str]:
    sex, race = (
        next((name for name in attributes if re.search(pattern, name, re.IGNORECASE)), None)
        for pattern in ("sex|gender", "race|ethnic")
    )
    if sex is None or race is None or sex == race:
        raise InputError(
            "Local Law 144 needs one attribute with sex or gender in its name, and one with "
            f"race or ethnicity; here there are {', '.join(attributes) or 'none'}"
        )
    return sex, race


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
