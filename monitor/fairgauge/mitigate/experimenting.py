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
from fairgauge.config.model import Favourable
from fairgauge.measure.metrics import RATES
from fairgauge.mitigate import choice
from fairgauge.mitigate.catalogue import METHODS, Goal, Method, choose, listed
from fairgauge.mitigate.experiment_result import Experiment
from fairgauge.mitigate.figures import Judge, Part
from fairgauge.mitigate.folder import CHOSEN, PREDICTIONS, Folder
from fairgauge.mitigate.methods.gaps import Gap
from fairgauge.mitigate.methods.inputs import check_choice, check_count
from fairgauge.mitigate.reading import NOT_KNOWN, People, read_people
from fairgauge.mitigate.scheduling import run_trials
from fairgauge.mitigate.search import PREDICTED, Search
from fairgauge.mitigate.settings import DataKeywords, check_seed, read_settings
from fairgauge.mitigate.splitting import PARTS, given_parts, random_parts
from fairgauge.policy.spec.rules import Rule
from fairgauge.read.documents import policies_for_a_file
from fairgauge.read.tables.arguments import AnyPath, read_groupings
from fairgauge.read.tables.header import loose
from fairgauge.report.audit import Described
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
    favourable: Favourable | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    **reading: Unpack[DataKeywords],
) -> Experiment:
    """Try corrections on a pandas data frame or a file, and write the results to `output`.

    The options are the command's: see docs/diagnosis.md. Called again with the same ones, it goes
    on where it stopped. Raises `fairgauge.InputError` for anything that the caller can fix.
    """
    name, asked = read_settings(reading)
    seed = check_seed(seed)
    if favourable is None and asked.model.favourable and not asked.model.classes:
        favourable = asked.model.favourable_side
    check_choice("--size", size, tuple(SIZES))
    if favourable is not None:
        check_choice("--favourable", favourable, get_args(Favourable))
    check_count("--jobs", 1 if jobs is None else jobs, 1)
    wanted = listed(methods)
    tried = _methods(wanted)
    notes: list[str] = []
    policies = [] if rules is None else policies_for_a_file(Path(rules), name, notes)
    judged = [rule for policy in policies for rule in policy.rules]
    for rule in judged:
        if rule.classes or rule.control_for or rule.metrics[0] not in RATES:
            raise InputError(
                f"{rules}: rule {rule.name} is about the {rule.title}, and an experiment judges "
                "only decisions of yes or no; give it a policy without that rule"
            )
    if policies and not any(rule.limits for rule in judged):
        raise InputError(f"{rules}: no rule has a limit, so there is nothing to pass")

    by = tuple(sorted({part for names in read_groupings(attribute) for part in names}))
    if not by or not label:
        raise InputError("name the outcome with --label and the groups with --attribute")
    groupings = list(dict.fromkeys([by, *(each for rule in judged for each in rule.by)]))
    protected = dict.fromkeys(part for each in groupings for part in each)
    segments = [n for rule in judged for n in rule.attributes if n not in protected]
    attributes = list(dict.fromkeys([*protected, *segments]))
    for clash in {*map(loose, attributes)}.intersection(PREDICTED):
        raise InputError(f"predictions have a column {quote(clash)}; rename the attribute")
    roles = {"label": label, "split": split}
    people = read_people(
        data, replace(asked, attributes=attributes, roles=roles, segments=segments)
    )
    digest = _digest(people)
    if all(method.is_built_in for method in tried):
        # Every trial encodes the text again, which is much quicker from categories.
        text = people.features.select_dtypes(exclude="number")
        people = replace(people, features=people.features.astype(dict.fromkeys(text, "category")))
    parts = _parts(people, by, seed, notes)

    judge = Judge(groupings, policies, name or "decision", favourable)
    aim = Goal(cast(Gap, goal or _goal(judged, by)))
    search = Search(parts, judge, aim, seed, not people.attribute_features.keys().isdisjoint(by))
    settings = {
        "data": digest,
        "attribute": by,
        "rules": hashlib.sha256(repr(policies).encode()).hexdigest(),
        "methods": [*(method.name for method in tried), *_own_settings(wanted)],
        "size": size,
        "goal": search.goal.metric,
        "favourable": favourable,
        "seed": seed,
        "version of fairgauge": __version__,
    }
    folder = Folder(Path(output), settings)
    records = run_trials(search, tried, SIZES[size], folder, jobs, progress)

    results: Described = {"source": people.source, "label": label, "attribute": list(by)}
    results |= {key: settings[key] for key in ("goal", "size", "seed", "favourable")}
    results |= {
        "policies": [{"policy": policy.name, "version": policy.version} for policy in policies],
        "rows": {part: len(parts[part].labels) for part in PARTS},
        "features": list(people.features),
        "notes": [*notes, *people.notes],
        **_conclude(records, search, folder),
    }
    audit = ["fairgauge", "audit", str(folder.path / CHOSEN / PREDICTIONS["test"])]
    audit += ["--rules", str(rules), *(["--model", name] if name else [])]
    if favourable:
        audit += ["--favourable", favourable]
    results["audit_command"] = shlex.join(audit) if results["chosen"] else None
    return Experiment(results, folder, policies)


def _own_settings(wanted: Sequence[Any]) -> Iterator[str]:
    """A user's estimator has the name of its class, whatever its parameters."""
    for item in wanted:
        if hasattr(item, "get_params") and not isinstance(item, type):
            yield re.sub(r" at 0x\w+", "", repr(item.get_params()))


def _methods(wanted: Sequence[Any]) -> list[Method]:
    """Baselines first. There is always one, since a cost is measured against it."""
    methods = choose(wanted or None)
    if not any(method.stage == "baseline" for method in methods):
        methods = choose([METHODS["boosting"], *methods])
    return sorted(methods, key=lambda method: method.stage != "baseline")


def _goal(rules: Sequence[Rule], by: tuple[str, ...]) -> str:
    """The gap that the first rule on these attributes limits, or both error gaps if rules do."""
    limiting = [rule for rule in rules if rule.limits and rule.needs_reference]
    own = [rule for rule in limiting if any({*each} & {*by} for each in rule.by)]
    gaps = [_CLOSED_BY[m] for rule in own or limiting for m in rule.metrics if m in _CLOSED_BY]
    if gaps and gaps[0] != "selection_rate" and {"tpr", "fpr"} <= {*gaps}:
        return "equalized_odds"
    return gaps[0] if gaps else "selection_rate"


def _parts(people: People, by: tuple[str, ...], seed: int, notes: list[str]) -> dict[str, Part]:
    assert people.labels is not None
    labelled, everyone = np.flatnonzero(people.labels != NOT_KNOWN), len(people.labels)
    labels, source, attribute = people.labels[labelled], people.source, " and ".join(by)
    if len(labels) < _LEAST_ROWS:
        raise InputError(
            f"{source}: {len(labels)} rows have a label; an experiment needs at least {_LEAST_ROWS}"
        )
    names, groups = replace(people, groups=people.groups.iloc[labelled]).grouped(by)
    if len(names) < 2:
        found = f"only the group {quote(names[0])}" if names else "no known group"
        raise InputError(f"{source}: {attribute} has {found}, so there is no gap to close")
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
    named, parts = np.array([*names, UNKNOWN], dtype=object)[groups], {}
    for number, part in enumerate(PARTS):
        if len(np.unique(labels[own := dealt == number])) < 2:
            raise InputError(f"{source}: the {part} rows need both positive and negative labels")
        features, attributes = (
            frame.iloc[labelled[own]] for frame in (people.features, people.groups)
        )
        parts[part] = Part(features.reset_index(drop=True), attributes, labels[own], named[own])
    tested = {*parts["test"].groups}
    if untested := [quote(name) for name in names if name not in tested]:
        notes.append(f"No test rows, so in no gap that is reported: {', '.join(untested)}.")
    return parts


def _digest(people: People) -> str:
    """Of the data as it was read, so that it also covers the options that say how to read it."""
    digest = hashlib.sha256(repr([*people.features, *people.groups]).encode())
    split = {} if people.split is None else {"split": people.split.to_numpy()}
    for frame in (people.features, people.groups, pd.DataFrame({"label": people.labels, **split})):
        digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def _conclude(records: Sequence[Described], search: Search, folder: Folder) -> Described:
    shown = [{k: v for k, v in record.items() if k != "distributions"} for record in records]
    trials = [record for record in shown if "error" not in record]
    failures = [record for record in shown if "error" in record]
    if not trials:
        raise InputError(f"every trial failed; {failures[0]['id']}: {failures[0]['error']}")
    passing = choice.passing(trials)
    named = {
        "baseline": choice.most_accurate(t for t in trials if t["stage"] == "baseline"),
        "chosen": choice.most_accurate(passing),
        "chosen_without_attribute": choice.most_accurate(
            trial for trial in passing if not trial["needs_attribute"]
        ),
        "nearest": choice.nearest(trials) if search.judge.policies and not passing else None,
    }

    def decisions(trial: Described, part: str) -> Any:
        path = folder.trial(trial["id"]) / PREDICTIONS[part]
        return pd.read_csv(path, usecols=["decision"])["decision"].to_numpy()

    chosen, baseline, cost, verdicts = named["chosen"], named["baseline"], None, {}
    if chosen and baseline:
        right = (decisions(t, "test") == search.parts["test"].labels for t in (chosen, baseline))
        cost = choice.cost(chosen, baseline, *right)
    if judged := chosen or named["nearest"]:
        for name in PREDICTIONS:
            counts = search.parts[name].counts(decisions(judged, name))
            verdicts[name] = search.judge.verdicts(counts)
    prevalence = float(search.parts["test"].labels.mean())
    return {
        **{key: trial and trial["id"] for key, trial in named.items()},
        "cost": cost,
        "accuracy_of_guessing": max(prevalence, 1 - prevalence),
        "verdicts": verdicts,
        "frontier": [trial["id"] for trial in choice.frontier(trials, search.goal.metric)],
        "trials": trials,
        "failures": failures,
    }
