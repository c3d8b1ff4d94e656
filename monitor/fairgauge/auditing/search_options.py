"""What `--search` goes with, and what becomes of a policy's search where it cannot be made."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fairgauge.auditing.option_names import option_name
from fairgauge.auditing.sample_options import refuse_given
from fairgauge.base.errors import InputError, quote
from fairgauge.config.model import Model
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.refusals import TableTooLargeError
from fairgauge.policy.spec.coverage import TOO_FEW_TO_INTERSECT, has_intersections
from fairgauge.policy.spec.rules import Policy, Rule, Search
from fairgauge.read.documents import names_ready_made
from fairgauge.read.segments import segment_columns
from fairgauge.read.tables.header import loose

if TYPE_CHECKING:  # The options ask this module for their policies.
    from fairgauge.auditing.options import AuditOptions
    from fairgauge.auditing.plan import AuditPlan
    from fairgauge.report.counted import CountedRun

_NOT_WITH_A_SEARCH = {
    "adjust_for": "a search works on counts, and fits no regression; --control-for goes with it",
    "champion": "a gate compares two models, and a search looks into one; search each by itself",
    "pair": "the subgroups of a search are not paired with the rest",
    "weight": "a search counts every row as one person",
}


def refuse_beside_search(options: AuditOptions) -> None:
    """Refuse what the options show by themselves, before any table is opened."""
    if not (options.search or options.within):
        return
    if not (options.search or options.rules):
        raise InputError("--within names the segments of a search; add --search")
    if options.search and options.rules:
        raise InputError(
            "--search does not go with --rules; most ready-made policies have a search, and a "
            "rule of your own takes the key `search`"
        )
    given = "--search" if options.search else "--within"
    refuse_given(given, options.within, _NOT_WITH_A_SEARCH, options)
    if options.rules and not _has_ready_made_search(options):
        raise InputError(
            "--within goes with --search, or with a ready-made policy's search; in a rule of your "
            "own, set `search: {within: [...]}`"
        )
    if options.evidence == "observed":
        why = "chance alone puts some of many subgroups past any limit"
        raise InputError(f"--search does not go with --evidence observed: {why}")
    compared = [name for by in options.attributes for name in by]
    compared += [name for rule in options.policy_rules if rule.search for name in rule.grouped]
    for name in options.within:
        if name in (*compared, *options.control_for):
            other = "compared" if name in compared else "given as --control-for"
            raise InputError(f"--within {quote(name)} is also {other}; it cannot be both")
    probable = options.definition.probable_attribute
    if probable in options.within or {*options.compared} == {probable}:
        why = f"{probable} is by probability"
        raise InputError(f"--search needs recorded groups and segments, and {why}")


def _has_ready_made_search(options: AuditOptions) -> bool:
    is_ready_made = options.rules is not None and names_ready_made(options.rules)
    return is_ready_made and any(rule.search for rule in options.policy_rules)


def searching_within(policy: Policy, within: Sequence[str]) -> Policy:
    """A ready-made policy, whose searches look inside an audit's own segments."""
    rules = [*policy.rules]
    for place, rule in enumerate(rules):
        if rule.search:
            search = Search(within=(*within,), depth=rule.search.depth)
            rules[place] = rule.model_copy(update={"search": search})
    return policy.model_copy(update={"rules": (*rules,)})


def without_searches(
    policies: list[Policy], options: AuditOptions, model: Model, notices: list[str]
) -> list[Policy]:
    """The policies, less any search that the options rule out. Each of those gets a notice."""
    kept, left_out = [], []
    for policy in policies:
        whys = {rule.name: _why_left_out(rule, options, model) for rule in policy.rules}
        left_out += [
            f"Rule {name} is a search, and is left out, since {why}."
            for name, why in whys.items()
            if why
        ]
        if rules := tuple(rule for rule in policy.rules if not whys[rule.name]):
            kept.append(policy.model_copy(update={"rules": rules}))
    if not kept:
        raise InputError(f"{options.rules}: no rule applies. {' '.join(left_out)}")
    notices += left_out
    return kept


def _why_left_out(rule: Rule, options: AuditOptions, model: Model) -> str | None:
    if rule.search is None:
        return None
    if keyword := next(filter(options.is_given, _NOT_WITH_A_SEARCH), None):
        return f"it does not go with {option_name(keyword)} ({_NOT_WITH_A_SEARCH[keyword]})"
    if rule.only_for and not has_intersections(rule, rule.attributes, model):
        return f"the model {TOO_FEW_TO_INTERSECT}"
    return None


def refuse_too_large(plan: AuditPlan, runs: Sequence[CountedRun]) -> None:
    """Refuse a `--search` that is past a limit, before any subgroup is added up."""
    for run in runs if plan.options.search else ():
        rules = plan.band.policy(run, runs, plan.groupings).rules
        try:
            for rule in (rule for rule in rules if rule.search):
                Measurement.bind(rule, run.definition).subgroups(run.counts)
        except TableTooLargeError as error:
            raise InputError(f"--search: {error}") from None


def notices_on_what_to_search(plan: AuditPlan) -> Iterator[str]:
    """For an audit that passed: the options that would look where it has not."""
    options = plan.options
    if options.evidence == "observed" or any(map(options.is_given, _NOT_WITH_A_SEARCH)):
        return
    if options.within or (options.rules and not _has_ready_made_search(options)):
        return
    compared = {name for by in plan.groupings for name in by}
    recorded = compared - {options.definition.probable_attribute}
    taken = {*map(loose, (*compared, *options.control_for, *options.where))}
    unused = [column for column in plan.audited.table.columns if loose(column) not in taken]
    needed = [] if options.search or options.rules else ["--search"]
    if recorded and (columns := segment_columns(unused)):
        command = shlex.join([*needed, "--within", columns[0]])
        yield f"Harm inside one {columns[0]} would not show. To look for it, add {command}."
    elif needed and len(recorded) > 1:
        yield "To look for a harmed intersection of the attributes, add --search."
