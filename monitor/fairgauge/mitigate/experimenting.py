"""`fairgauge.mitigate.experiment`, which the command of the same name also calls."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast, get_args

import numpy as np
import pandas as pd

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import UNKNOWN
from fairgauge.config.model import Favourable, Model
from fairgauge.measure.metrics import RATES
from fairgauge.mitigate import choice
from fairgauge.mitigate.alternatives import arenas_of, champion_record, read_champion
from fairgauge.mitigate.catalogue import METHODS, Goal, Method, choose, listed
from fairgauge.mitigate.experiment_records import (
    Conclusion,
    ExperimentRecord,
    FinishedTrial,
    TrialRecord,
)
from fairgauge.mitigate.experiment_result import Experiment
from fairgauge.mitigate.figures import Judge, Part
from fairgauge.mitigate.folder import CHOSEN, PREDICTIONS, Folder
from fairgauge.mitigate.methods.gaps import Gap
from fairgauge.mitigate.methods.inputs import check_choice, check_count
from fairgauge.mitigate.reading import NOT_KNOWN, People, read_people
from fairgauge.mitigate.scheduling import run_trials
from fairgauge.mitigate.search import PREDICTED, Search
from fairgauge.mitigate.settings import DataKeywords, DataOptions, check_seed, read_settings
from fairgauge.mitigate.splitting import PARTS, given_parts, random_parts
from fairgauge.policy.evaluate.records import to_record
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.kinds import ModelKind
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.read.documents import policies_for_a_file
from fairgauge.read.tables.arguments import AnyPath, read_groupings
from fairgauge.read.tables.header import loose
from fairgauge.version import __version__

SIZES = {"test": 1, "small": 10, "medium": 50, "large": 100}
_LEAST_ROWS = 100
_CLOSED_BY = {
    **dict.fromkeys(("selection_rate", "favourable_rate"), "selection_rate"),
    **dict.fromkeys(("tpr", "fnr"), "tpr"),
    **dict.fromkeys(("fpr", "tnr"), "fpr"),
}


def experiment(
    data: Any,
    *,
    label: str,
    attribute: str | Sequence[str],
    output: AnyPath,
    rules: AnyPath | None = None,
    size: str = "small",
    methods: Any = None,
    goal: str | None = None,
    split: str | None = None,
    champion: str | None = None,
    tolerance: float | None = None,
    favourable: Favourable | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    **reading: Unpack[DataKeywords],
) -> Experiment:
    """Try corrections on a data frame or a file, and write the results to `output`.

    The options are the command's: see docs/diagnosis.md. Called again with the same ones, it goes
    on where it stopped. Raises `fairgauge.InputError` for anything that the caller can fix.
    """
    model_name, options = read_settings(reading)
    seed = check_seed(seed)
    if favourable is None and options.model.favourable and not options.model.classes:
        favourable = options.model.favourable_side
    check_choice("--size", size, tuple(SIZES))
    if favourable is not None:
        check_choice("--favourable", favourable, get_args(Favourable))
    in_use = read_champion(champion, tolerance, favourable)
    check_count("--jobs", 1 if jobs is None else jobs, 1)
    wanted = listed(methods)
    tried = _methods(wanted)
    notes: list[str] = []
    yes_or_no = Model(favourable=favourable) if favourable else Model()
    policies = [] if rules is None else _policies(rules, model_name, yes_or_no, notes)
    judged = [rule for policy in policies for rule in policy.rules]

    by = tuple(sorted({part for names in read_groupings(attribute) for part in names}))
    if not by or not label:
        raise InputError("name the outcome with --label and the groups with --attribute")
    groupings = list(dict.fromkeys([by, *(grouping for rule in judged for grouping in rule.by)]))
    roles = {"label": label, "split": split} | ({"decision": in_use.column} if in_use else {})
    options = replace(options, roles=roles)
    people = read_people(data, _with_attributes(options, groupings, judged))
    digest = _digest(people)
    if all(method.is_built_in for method in tried):
        # Every trial encodes the text again, which is much quicker from categories.
        text = people.features.select_dtypes(exclude="number")
        people = replace(people, features=people.features.astype(dict.fromkeys(text, "category")))
    parts = _parts(people, by, seed, notes)

    judge = Judge(groupings, policies, model_name or "decision", yes_or_no)
    aim = Goal(cast(Gap, goal or _goal(judged, by)))
    search = Search(parts, judge, aim, seed, not people.attribute_features.keys().isdisjoint(by))
    arenas = arenas_of(in_use, search) if in_use else {}
    settings = {
        "data": digest,
        "attribute": by,
        "rules": hashlib.sha256(repr(policies).encode()).hexdigest(),
        "methods": [*(method.name for method in tried), *_estimator_settings(wanted)],
        "size": size,
        "goal": search.goal.metric,
        "favourable": favourable,
        "seed": seed,
        "version of fairgauge": __version__,
    }
    folder = Folder(Path(output), settings)
    records = run_trials(search, tried, SIZES[size], folder, jobs, progress)

    conclusion, audit_command = _conclude(records, search, folder), None
    if conclusion["chosen"]:
        audit_command = _audit_command(folder, rules, model_name, favourable)
    results: ExperimentRecord = {
        "source": people.source,
        "label": label,
        "attribute": list(by),
        "goal": search.goal.metric,
        "size": size,
        "seed": seed,
        "favourable": favourable,
        "policies": [{"policy": policy.name, "version": policy.version} for policy in policies],
        "rows": {part: len(parts[part].labels) for part in PARTS},
        "features": list(people.features),
        "notes": [*notes, *people.notes],
        **conclusion,
        "audit_command": audit_command,
        "summary": [],
        "warnings": [],
    }
    if in_use:
        results["champion"] = champion_record(
            in_use, arenas, search, conclusion["trials"], folder.decisions
        )
    return Experiment(results, folder, policies)


def _policies(
    path: AnyPath, model_name: str | None, model: Model, notes: list[str]
) -> list[Policy]:
    """The policies that trials must pass. A rule that no trial could be judged by is refused."""

    def differences(kind: ModelKind) -> Iterator[str]:
        # The attributes that the rules name are read from the data.
        return kind.model_copy(update={"attributes": ()}).differences(model)

    policies = policies_for_a_file(Path(path), model_name, notes, differences)
    rules = [rule for policy in policies for rule in policy.rules]
    for rule in rules:
        if why := _why_not_judged(rule, model):
            raise InputError(f"{path}: rule {rule.name} {why}; give it a policy without that rule")
    if not any(rule.limits for rule in rules):
        raise InputError(f"{path}: no rule has a limit, so there is nothing to pass")
    return policies


def _why_not_judged(rule: Rule, model: Model) -> str | None:
    measurement = Measurement.try_bind(rule, model)
    if measurement is None or rule.metrics[0] not in RATES:
        return f"is about the {rule.title}, and an experiment judges only decisions of yes or no"
    if measurement.labels.is_estimated:
        return "has `estimate_labels`, and an experiment judges only by real labels"
    if measurement.pairs.is_adjusted:
        return "has `control_for`, and an experiment judges only plain gaps"
    return None


def _with_attributes(
    options: DataOptions, groupings: Sequence[tuple[str, ...]], rules: Sequence[Rule]
) -> DataOptions:
    """The options, with the attributes that groups and the rules' segments are made of."""
    protected = dict.fromkeys(name for grouping in groupings for name in grouping)
    segments = [name for rule in rules for name in rule.attributes if name not in protected]
    attributes = list(dict.fromkeys([*protected, *segments]))
    if clashes := {*map(loose, attributes)}.intersection(PREDICTED):
        raise InputError(f"predictions have a column {quote(min(clashes))}; rename the attribute")
    return replace(options, attributes=attributes, segments=segments)


def _audit_command(
    folder: Folder, rules: AnyPath | None, model_name: str | None, favourable: Favourable | None
) -> str:
    """The command that audits the chosen trial's test rows under the same policies."""
    words = ["fairgauge", "audit", str(folder.path / CHOSEN / PREDICTIONS["test"])]
    words += ["--rules", str(rules)]
    if model_name:
        words += ["--model", model_name]
    if favourable:
        words += ["--favourable", favourable]
    return shlex.join(words)


def _estimator_settings(wanted: Sequence[Any]) -> Iterator[str]:
    """The parameters of the user's estimators, which their names as methods do not show."""
    for item in wanted:
        if hasattr(item, "get_params") and not isinstance(item, type):
            yield re.sub(r" at 0x\w+", "", repr(item.get_params()))


def _methods(wanted: Sequence[Any]) -> list[Method]:
    """The methods to try, baselines first. There is always one, to measure a cost against."""
    methods = choose(wanted or None)
    if not any(method.stage == "baseline" for method in methods):
        methods = choose([METHODS["boosting"], *methods])
    return sorted(methods, key=lambda method: method.stage != "baseline")


def _goal(rules: Sequence[Rule], by: tuple[str, ...]) -> str:
    """The gap that the first rule on these attributes limits, or both error gaps if rules do."""
    limiting = [rule for rule in rules if rule.limits and rule.needs_reference]
    on_attributes = [rule for rule in limiting if any({*grouping} & {*by} for grouping in rule.by)]
    gaps = [
        _CLOSED_BY[m] for rule in on_attributes or limiting for m in rule.metrics if m in _CLOSED_BY
    ]
    if gaps and gaps[0] != "selection_rate" and {"tpr", "fpr"} <= {*gaps}:
        return "equalized_odds"
    return gaps[0] if gaps else "selection_rate"


def _parts(people: People, by: tuple[str, ...], seed: int, notes: list[str]) -> dict[str, Part]:
    """The labelled rows, split for training, validation and test. Caveats go to `notes`."""
    assert people.labels is not None
    labelled, everyone = np.flatnonzero(people.labels != NOT_KNOWN), len(people.labels)
    labels, source, attribute = people.labels[labelled], people.source, " and ".join(by)
    if len(labels) < _LEAST_ROWS:
        raise InputError(
            f"{source}: {len(labels)} rows have a label; an experiment needs at least {_LEAST_ROWS}"
        )
    names, groups = replace(people, groups=people.groups.iloc[labelled]).grouped(by)
    if len(names) < 2:
        held = f"only the group {quote(names[0])}" if names else "no known group"
        raise InputError(f"{source}: {attribute} has {held}, so there is no gap to close")
    if unlabelled := everyone - len(labels):
        notes.append(
            f"{unlabelled:,} of {everyone:,} rows have no label and were left out. If labels "
            "exist only for people who were accepted, these figures hold only for such people."
        )
    if unknown := int((groups == NOT_KNOWN).sum()):
        notes.append(f"{unknown:,} rows of unknown {attribute} count in accuracy and in no gap.")
    split = people.split
    dealt = (
        random_parts(groups, labels, seed) if split is None else given_parts(split.iloc[labelled])
    )
    champion = None if people.decisions is None else people.decisions[labelled]
    if champion is not None:
        is_undecided = (champion == NOT_KNOWN) & (dealt != PARTS.index("train"))
        dealt = np.where(is_undecided, NOT_KNOWN, dealt)
        if undecided := int(is_undecided.sum()):
            notes.append(
                f"{undecided:,} validation and test rows have no decision of the champion, and "
                "were left out for every model."
            )
    named, parts = np.array([*names, UNKNOWN], dtype=object)[groups], {}
    for number, part in enumerate(PARTS):
        rows = dealt == number
        if len(np.unique(labels[rows])) < 2:
            raise InputError(f"{source}: the {part} rows need both positive and negative labels")
        features, attributes = (
            frame.iloc[labelled[rows]] for frame in (people.features, people.groups)
        )
        parts[part] = Part(
            features.reset_index(drop=True),
            attributes,
            labels[rows],
            named[rows],
            None if champion is None else champion[rows],
        )
    tested = {*parts["test"].groups}
    if untested := [quote(name) for name in names if name not in tested]:
        notes.append(f"No test rows, so in no gap that is reported: {', '.join(untested)}.")
    return parts


def _digest(people: People) -> str:
    """A hash of the data as it was read, which also covers the options for reading it."""
    digest = hashlib.sha256(repr([*people.features, *people.groups]).encode())
    split = {} if people.split is None else {"split": people.split.to_numpy()}
    if people.decisions is not None and (people.decisions == NOT_KNOWN).any():
        digest.update((people.decisions == NOT_KNOWN).tobytes())  # These rows are not judged.
    for frame in (people.features, people.groups, pd.DataFrame({"label": people.labels, **split})):
        digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def _conclude(records: Sequence[TrialRecord], search: Search, folder: Folder) -> Conclusion:
    """Pick out the trials that matter, and work out the chosen one's cost and findings."""
    for record in records:
        record.pop("distributions", None)
    trials = [record for record in records if "error" not in record]
    failures = [record for record in records if "error" in record]
    if not trials:
        raise InputError(f"every trial failed; {failures[0]['id']}: {failures[0]['error']}")
    passing = choice.passing(trials)
    baseline = choice.most_accurate(trial for trial in trials if trial["stage"] == "baseline")
    chosen = choice.most_accurate(passing)
    unaware = choice.most_accurate(trial for trial in passing if not trial["needs_attribute"])
    nearest = choice.nearest(trials) if search.judge.policies and not passing else None

    test_labels, cost, verdicts = search.parts["test"].labels, None, {}
    if chosen and baseline:
        right, baseline_right = (
            folder.decisions(t["id"], "test") == test_labels for t in (chosen, baseline)
        )
        cost = choice.cost(chosen, baseline, right, baseline_right)
    if judged := chosen or nearest:
        for part in PREDICTIONS:
            counts = search.parts[part].counts(folder.decisions(judged["id"], part))
            verdicts[part] = [*map(to_record, search.judge.findings(counts))]
    prevalence = float(test_labels.mean())
    return Conclusion(
        baseline=_id_of(baseline),
        chosen=_id_of(chosen),
        chosen_without_attribute=_id_of(unaware),
        nearest=_id_of(nearest),
        cost=cost,
        accuracy_of_guessing=max(prevalence, 1 - prevalence),
        verdicts=verdicts,
        frontier=[trial["id"] for trial in choice.frontier(trials, search.goal.metric)],
        trials=trials,
        failures=failures,
    )


def _id_of(trial: FinishedTrial | None) -> str | None:
    return trial["id"] if trial else None
