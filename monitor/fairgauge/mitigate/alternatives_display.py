"""The alternatives to a champion as people see them: sentences and tables."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fairgauge.measure.metrics import title
from fairgauge.mitigate.choice import gap_changes, narrower_at_like_accuracy
from fairgauge.mitigate.experiment_records import (
    Alternative,
    ChampionRecord,
    ExperimentRecord,
    FinishedTrial,
    GapChange,
    Objection,
    OnTest,
    Setback,
    gap_in,
    gap_interval,
)
from fairgauge.policy.evaluate.wording import group_in_words, group_label, name_group
from fairgauge.report.tables import (
    Badge,
    DisplayCell,
    DisplayRow,
    DisplayTable,
    figure_columns,
    number,
    ranged,
    word_columns,
)

_MOST_ROWS = 20
_MOST_NAMED = 5
_OBJECTIONS: dict[Objection, str] = {
    "gap_not_smaller": "no clearly smaller gap",
    "less_accurate": "too great a loss of accuracy",
    "levels_down": "no clear gain for the group that is behind",
    "another_group_worse_off": "another group that is worse off",
}
_ON_TEST: dict[OnTest, str] = {
    "confirmed": "The test rows confirm it.",
    "unconfirmed": "The test rows do not contradict it, but chance leaves it in doubt.",
    "not_upheld": "The test rows do not uphold it.",
}
_AMONG = {
    "selection_rate": "everyone",
    "tpr": "those with a positive label",
    "fpr": "those with a negative label",
}


def champion_sentences(results: ExperimentRecord, champion: ChampionRecord) -> Iterator[str]:
    """What was found beside the champion, and what that does not establish."""
    name, listed, goal = champion["column"], champion["alternatives"], results["goal"]
    tried, gap = len(results["trials"]), f"gap in {title(goal)}"
    demands = (
        f"a clearly smaller {gap} than {name}, with an accuracy at most "
        f"{champion['tolerance']:g} lower and no other group worse off"
    )
    if champion["behind"] is None:
        why = "too few rows to measure a" if gap_in(champion["validation"], goal) is None else "no"
        yield f"No alternative was looked for, since on the validation rows {name} has {why} {gap}."
    elif listed:
        confirmed = sum(alternative["on_test"] == "confirmed" for alternative in listed)
        yield (
            f"On the validation rows, {len(listed):,} of {tried:,} models "
            f"{'has' if len(listed) == 1 else 'have'} {demands}. The test rows confirm "
            f"{f'{confirmed:,}' if confirmed else 'none'} of them."
        )
    else:
        yield (
            f"On the validation rows, none of {tried:,} models has {demands}. That does not show "
            "that none exists: other features, methods or more rows may give one."
        )
    test = champion["test"]
    yield (
        f"On the test rows, {name} has an accuracy of {number(test['accuracy'])} and a {gap} of "
        f"{ranged(gap_in(test, goal), gap_interval(test, goal))}."
    )
    if listed:
        yield from _about_the_first(results, listed[0])
        yield widened_gaps(gap_changes(test, _trial(results, listed[0])["test"]))
    else:
        yield from _near_miss(results, champion)
    if reasons := Counter(champion["set_aside"].values()):
        counts = (
            f"{reasons[why]:,} for {words}" for why, words in _OBJECTIONS.items() if reasons[why]
        )
        yield f"Set aside: {'; '.join(counts)}."
    if small := [*map(name_group, champion["not_compared"])]:
        more = f"; and {len(small) - _MOST_NAMED:,} more" if small[_MOST_NAMED:] else ""
        named = "; ".join(small[:_MOST_NAMED])
        yield f"Too few rows to tell whether they are worse off: {named}{more}."
    yield (
        f"If {name} was trained on the validation or test rows, its accuracy there is too high, "
        "and alternatives are missed. Name rows that it never saw with --split."
    )


def _near_miss(results: ExperimentRecord, champion: ChampionRecord) -> Iterator[str]:
    """A trial whose plain figures beat the champion's, though it is not listed."""
    goal, set_aside = results["goal"], champion["set_aside"]
    trials = (trial for trial in results["trials"] if trial["id"] in set_aside)
    trial = narrower_at_like_accuracy(trials, champion["validation"], goal, champion["tolerance"])
    if trial is None:
        return
    own, other = (number(gap_in(model["validation"], goal)) for model in (trial, champion))
    on_test = ranged(gap_in(trial["test"], goal), gap_interval(trial["test"], goal))
    yield (
        f"Still, {trial['id']} has a validation gap of {own} against {other}, with an accuracy "
        f"within the tolerance, and a test gap of {on_test}. It is set aside for "
        f"{_OBJECTIONS[set_aside[trial['id']]]}, but deserves a closer look."
    )


def _trial(results: ExperimentRecord, alternative: Alternative) -> FinishedTrial:
    return next(trial for trial in results["trials"] if trial["id"] == alternative["id"])


def _about_the_first(results: ExperimentRecord, first: Alternative) -> Iterator[str]:
    trial, goal = _trial(results, first), results["goal"]
    gap = ranged(gap_in(trial["test"], goal), gap_interval(trial["test"], goal))
    change = ranged(first["accuracy_change"], first["accuracy_change_interval"])
    why = f" They show {_OBJECTIONS[first['objection']]}." if first["objection"] else ""
    needs = " It needs the attribute to decide." if trial["needs_attribute"] else ""
    yield (
        f"The alternative with the smallest validation gap is {first['id']}. On the test rows its "
        f"gap is {gap}, and its accuracy differs by {change}. "
        f"{_ON_TEST[first['on_test']]}{why}{needs}"
    )
    if first["setbacks"]:
        yield _setback_in_words(first["setbacks"][0])
    else:
        yield (
            "Apart from a lead that is given up, no group loses over a point there, though chance "
            "could hide a loss."
        )


def widened_gaps(gaps: Sequence[GapChange]) -> str:
    """A sentence on the gaps that a model widens, since closing one often opens another."""
    wider = [
        f"{title(gap['metric'])} by {' and '.join(gap['by'])}, from {number(gap['before'])} to "
        + number(gap["after"])
        + (" (the 95% ranges overlap)" if gap["ranges_overlap"] else "")
        for gap in gaps
        if gap["wider"]
    ]
    if wider:
        return f"It widens the gap in {'; in '.join(wider)}."
    return "It widens none of the gaps that could be measured by a point or more."


def _setback_in_words(setback: Setback) -> str:
    lost = "of its own rate of favourable decisions"
    if setback["to"] is not None:
        lost = f"of ground to the {group_label(setback['to'])} group"
    among = "" if setback["metric"] == "selection_rate" else f", among {_AMONG[setback['metric']]}"
    by_chance = ", which chance could explain" if setback["interval"][0] <= 0 else ""
    amount = ranged(setback["loss"], setback["interval"])
    return f"Under it {group_in_words(setback['group'])} loses {amount} {lost}{among}{by_chance}."


def champion_sheets(results: ExperimentRecord) -> list[DisplayTable]:
    """The champion beside its alternatives, and what the first of them does to each group."""
    champion = results.get("champion")
    if champion is None:
        return []
    listed = champion["alternatives"]
    return [_alternatives(results, champion), *(_groups(champion, first) for first in listed[:1])]


def _alternatives(results: ExperimentRecord, champion: ChampionRecord) -> DisplayTable:
    goal, listed, has_policy = results["goal"], champion["alternatives"], results["policies"]
    rows: list[list[DisplayCell]] = [[f"{champion['column']} (champion)", "", ""]]
    figures = [champion["test"]]
    changes: list[DisplayCell] = [""]
    for alternative in listed[:_MOST_ROWS]:
        trial = _trial(results, alternative)
        needs = "yes" if trial["needs_attribute"] else "no"
        rows.append([trial["id"], needs, alternative["on_test"].replace("_", " ")])
        figures.append(trial["test"])
        changes.append(
            ranged(alternative["accuracy_change"], alternative["accuracy_change_interval"])
        )
    for row, test, change in zip(rows, figures, changes, strict=True):
        if has_policy:
            row.append(Badge(test["status"] or "unknown"))
        row += [number(test["accuracy"]), change]
        row.append(ranged(gap_in(test, goal), gap_interval(test, goal)))
    columns = word_columns(
        "Model", "Needs attribute", "On test", *(["Policy"] if has_policy else [])
    )
    columns += figure_columns("Accuracy", "Change", f"Gap in {title(goal)}")
    more = len(listed[_MOST_ROWS:])
    return DisplayTable(
        columns,
        [*map(DisplayRow, rows)],
        "Less discriminatory alternatives",
        "The validation rows list them. The figures are from the test rows, with 95% ranges.",
        [f"results.json has {more:,} more."] if more else [],
    )


def _groups(champion: ChampionRecord, alternative: Alternative) -> DisplayTable:
    rows: list[list[DisplayCell]] = [
        [
            name_group(change["group"]),
            _AMONG[change["metric"]],
            number(change["before"]),
            number(change["after"]),
            ranged(change["after"] - change["before"], change["interval"]),
        ]
        for change in alternative["groups"]
    ]
    return DisplayTable(
        word_columns("Group", "Among")
        + figure_columns(champion["column"], alternative["id"], "Change"),
        [*map(DisplayRow, rows)],
        f"What {alternative['id']} does to each group",
        "The share who get the favourable decision, on the test rows, with 95% ranges.",
    )
