"""The search for less discriminatory alternatives to a champion, among an experiment's trials."""

from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError, quote
from fairgauge.config.model import Favourable
from fairgauge.mitigate.contest import Z_ONE_SIDED, Arena, Contest, Grouping, WidestPair
from fairgauge.mitigate.experiment_records import (
    Alternative,
    ChampionRecord,
    FinishedTrial,
    JudgedPart,
    Objection,
    OnTest,
    gap_in,
)
from fairgauge.mitigate.folder import PREDICTIONS
from fairgauge.mitigate.search import Search

USUAL_TOLERANCE = 0.01
_LARGEST_TOLERANCE = 0.5
_FALSE_CONFIRMATIONS = 0.05
_DOUBTFUL_LOSS = 0.02
"""A larger loss in either part keeps an alternative unconfirmed, though chance could explain it."""

Decisions = Callable[[str, JudgedPart], Ints]
"""Gives a trial's decisions on one part of the rows, by the trial's id."""


class Champion(NamedTuple):
    """The model in use, and how much of its accuracy an alternative may give up."""

    column: str
    tolerance: float
    favourable: Favourable


def read_champion(
    column: str | None, tolerance: float | None, favourable: Favourable | None
) -> Champion | None:
    """The options `--champion` and `--tolerance`, checked."""
    if column is None:
        if tolerance is not None:
            raise InputError("--tolerance goes with --champion")
        return None
    if favourable is None:
        raise InputError("--champion needs --favourable, to tell who is worse off")
    tolerance = USUAL_TOLERANCE if tolerance is None else tolerance
    if not (isinstance(tolerance, int | float) and 0 <= tolerance < _LARGEST_TOLERANCE):
        raise InputError(
            f"--tolerance takes a loss of accuracy from 0 to under {_LARGEST_TOLERANCE}, not "
            f"{quote(tolerance)}: write one point as 0.01"
        )
    return Champion(str(column), float(tolerance), favourable)


def arenas_of(champion: Champion, search: Search) -> dict[JudgedPart, Arena]:
    """The held-out rows, by every grouping that is judged and by each attribute in one."""
    judged = search.judge.groupings
    groupings = [*dict.fromkeys([*judged, *((name,) for by in judged for name in by)])]
    arenas = {}
    for name in PREDICTIONS:
        part = search.parts[name]
        assert part.champion is not None
        if part.champion.min() == part.champion.max():
            raise InputError(
                f"--champion {champion.column} gives all the labelled {name} rows the same "
                "decision. If only those whom it accepted have a label, no other model can be "
                "compared with it on these rows"
            )
        arenas[name] = Arena(
            [Grouping.of(part.attributes, by) for by in groupings],
            part.labels,
            part.champion,
            int(champion.favourable == "positive"),
            search.goal.metric,
        )
    return arenas


class Shortlist(NamedTuple):
    """The trials that the validation rows list, and why they set the others aside."""

    pair: WidestPair | None
    listed: dict[str, Alternative]
    objections: dict[str, Objection]


def shortlist(
    names: Sequence[str], decisions: Decisions, arenas: Mapping[JudgedPart, Arena], tolerance: float
) -> Shortlist:
    """List by the validation rows alone, and say what the test rows make of each that is listed."""
    pair = arenas["validation"].widest_pair()
    if pair is None:
        return Shortlist(None, {}, {})
    objections, doubtful = {}, set()
    for name in names:
        contest = Contest(arenas["validation"], decisions(name, "validation"), pair)
        if objection := contest.objection(tolerance, Z_ONE_SIDED):
            objections[name] = objection
        elif _has_doubtful_loss(contest):
            doubtful.add(name)
    passing, listed = [name for name in names if name not in objections], {}
    for name in passing:
        z = NormalDist().inv_cdf(1 - _FALSE_CONFIRMATIONS / len(passing))
        contest = Contest(arenas["test"], decisions(name, "test"), pair)
        objection = contest.objection(tolerance, 0) if contest.is_measurable else None
        on_test: OnTest = "confirmed"
        if objection:
            on_test = "not_upheld"
        elif contest.objection(tolerance, z) or name in doubtful or _has_doubtful_loss(contest):
            on_test = "unconfirmed"
        listed[name] = Alternative(
            id=name,
            on_test=on_test,
            objection=objection,
            accuracy_change=contest.accuracy_change[0],
            accuracy_change_interval=contest.accuracy_change[1],
            groups=contest.group_changes(),
            setbacks=contest.setbacks,
        )
    return Shortlist(pair, listed, objections)


def _has_doubtful_loss(contest: Contest) -> bool:
    return any(setback["loss"] > _DOUBTFUL_LOSS for setback in contest.setbacks)


def champion_record(
    champion: Champion,
    arenas: Mapping[JudgedPart, Arena],
    search: Search,
    trials: Sequence[FinishedTrial],
    decisions: Decisions,
) -> ChampionRecord:
    """The champion's figures, and its alternatives with the smallest validation gap first."""
    ordered = sorted(trials, key=lambda t: gap_in(t["validation"], search.goal.metric) or 0)
    found = shortlist([trial["id"] for trial in ordered], decisions, arenas, champion.tolerance)
    validation, test = (
        search.judge.figures(search.parts[name].counts(arenas[name].champion))
        for name in PREDICTIONS
    )
    too_small = {(*g.items(),): g for arena in arenas.values() for g in arena.too_small()}
    return ChampionRecord(
        column=champion.column,
        tolerance=champion.tolerance,
        validation=validation,
        test=test,
        behind=found.pair.behind if found.pair else None,
        alternatives=[*found.listed.values()],
        set_aside=found.objections,
        not_compared=[*too_small.values()],
    )
