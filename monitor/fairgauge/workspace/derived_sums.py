"""Chooses the derived sums that the rules call for, and has the store build them."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import TypeVar

from fairgauge.base.groups import MODEL_VERSION
from fairgauge.base.times import DAY
from fairgauge.config.model import Model
from fairgauge.counts.cells import Attributes
from fairgauge.counts.probabilities import LIKELIEST
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.summaries import families_summarized
from fairgauge.policy.spec.rules import Rule
from fairgauge.store.derived.catalogue import Kind, Sums
from fairgauge.workspace.loading import in_turns
from fairgauge.workspace.needed_counts import families_by, kept_apart
from fairgauge.workspace.workspace import Workspace

FEW_CELLS = 100
"""Groupings share their sums while those have no more cells than this."""
_T = TypeVar("_T")


def most_cells(model: Model, attributes: Attributes, value_counts: Mapping[str, int]) -> int:
    """How many cells some attributes can make at a time, given how many values each has."""
    sizes = {**value_counts, MODEL_VERSION: 1, LIKELIEST: len(model.probability_paths)}
    return math.prod(max(sizes.get(name, 1), 1) for name in attributes)


def sums_for(model: Model, rules: Iterable[Rule], value_counts: Mapping[str, int]) -> list[Sums]:
    """The derived sums from which a model's rules, and its groups' figures, are read."""
    everything, wanted = kept_apart(model, model.attributes), []
    for kind, sets in _sets_by_kind(model, rules).items():
        # Each cell of scores has a hundred bins or more, so those gain nothing from sharing.
        limit = 0 if kind == "scores" else FEW_CELLS
        for attributes in _shared(model, sets, value_counts, limit):
            is_narrower = attributes != everything
            if kind == "volumes":
                steps = {True: is_narrower}
            else:
                steps = {True: model.bucket < DAY, False: is_narrower}
            wanted += [Sums(kind, attributes, by_day) for by_day, gains in steps.items() if gains]
    return wanted


def _sets_by_kind(model: Model, rules: Iterable[Rule]) -> dict[Kind, set[Attributes]]:
    asked = [(kept_apart(model, ()), families_summarized(model))]
    for rule in rules:
        if measurement := Measurement.try_bind(rule, model):
            families = measurement.families | families_summarized(model, measurement.reads_scores)
            asked += [
                (kept_apart(model, rule.attributes_in(by)), {*families}) for by in rule.groupings
            ]
    by_kind = defaultdict[Kind, set[Attributes]](set)
    for attributes, read in asked:
        kinds: list[Kind] = ["volumes", *sorted(families_by(attributes, read))]
        for kind in kinds:
            by_kind[kind].add(attributes)
    return by_kind


def _shared(
    model: Model, sets: Iterable[Attributes], value_counts: Mapping[str, int], limit: int
) -> list[Attributes]:
    """Sets of attributes, each of which holds one or more of those given."""
    shared: list[Attributes] = []
    for attributes in sorted(sets, key=lambda names: (-len(names), sorted(names))):
        if any(attributes <= other for other in shared):
            continue
        for index, other in enumerate(shared):
            if most_cells(model, attributes | other, value_counts) <= limit:
                shared[index] |= attributes
                break
        else:
            shared.append(attributes)
    return shared


def keep_sums(workspace: Workspace, now: float, may_drop: bool = True) -> bool:
    """Do a bounded amount of work on the derived sums. Returns whether there was any."""
    store, models = workspace.store, workspace.config.models
    policies = workspace.active_policies.from_time(now)
    if policies is None:  # The files cannot be read, so nobody knows what they will need.
        policies, may_drop = workspace.policies(now), False
    rules = [rule for policy in policies for rule in policy.rules]
    wanted = {
        name: sums_for(models[name], (rule for rule in rules if rule.models([name])), value_counts)
        for name, value_counts in store.derived.value_counts().items()
        if name in models
    }
    return store.derived.step(wanted, may_drop)


def catch_up_sums(workspace: Workspace) -> None:
    """Build the derived sums after a command has stored counts, unless a service is there to."""
    workspace.active_policies.reload()
    pause = workspace.config.longest_pause
    if not workspace.store.health.is_monitored(time.time(), pause):
        for _ in in_turns(count()):
            if not keep_sums(workspace, time.time(), may_drop=workspace.rules_path is not None):
                break


def with_sums(workspace: Workspace, commits: Iterable[_T]) -> Iterator[_T]:
    """Hand on a load's commits, and catch up after the first, at each doubling and at the end.

    Which sums are best depends on the values that the attributes turn out to have.
    """
    for number, commit in enumerate(commits, 1):
        yield commit
        if number.bit_count() == 1:
            catch_up_sums(workspace)
    catch_up_sums(workspace)
