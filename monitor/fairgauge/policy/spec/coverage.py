"""Which models a rule with `only_for` watches, and the sentences that say what it leaves out.

As parsed, such a rule is for every model. `fitted` puts the names of those that it watches in the
place of its "*", so that all that follows sees an ordinary rule.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from fairgauge.config.model import Model
from fairgauge.policy.spec.check import attribute_problems, metric_problems, time_problems
from fairgauge.policy.spec.kinds import gives_decisions
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile

TOO_FEW_TO_INTERSECT = "has fewer than two recorded attributes for the search to intersect"


def has_intersections(search: Rule, attributes: Collection[str], model: Model) -> bool:
    """Whether a search of a model with these attributes can see more than a plain rule does."""
    recorded = {*attributes} - {model.probable_attribute}
    return len(recorded & {*search.grouped, *search.within}) > 1


def _differences(rule: Rule, model: Model) -> Iterator[str]:
    """How a model is not of the kind that a rule is `only_for`, in words that follow its name."""
    if rule.only_for is None:
        return
    yield from rule.only_for.differences(model)
    if rule.search and not has_intersections(rule, model.dimensions, model):
        yield TOO_FEW_TO_INTERSECT


def why_not_watched(rule: Rule, name: str, model: Model) -> str | None:
    """Why a rule does not fit a model, or None if it does.

    An attribute of `by` that the model lacks is no reason: that grouping is `unknown`, and the
    others are judged.
    """
    if difference := next(_differences(rule, model), None):
        return f"model {name} {difference}"
    problems = (
        *(problem for problem in attribute_problems(rule, name, model) if problem[0] != "by"),
        *metric_problems(rule, name, model),
        *time_problems(rule, name, model),
    )
    return next((f"{key}: {why}" for key, why in problems), None)


def fitted(
    file: PolicyFile, models: Mapping[str, Model], earlier: Sequence[tuple[str, Model]] = ()
) -> PolicyFile:
    """The file, with each `only_for` rule naming the models that it fits.

    `earlier` are the settings that models have had while this version was in force. A rule keeps a
    model that it fitted then, so that no change to the configuration takes a model out of it.
    """
    settings = [*models.items(), *earlier]
    watched = {
        rule.name: [name for name, model in settings if not why_not_watched(rule, name, model)]
        for rule in file.policy.rules
        if rule.only_for
    }
    return watching(file, watched)


def watching(file: PolicyFile, watched: Mapping[str, Sequence[str]]) -> PolicyFile:
    """The file, with the given models for the rules of the given names."""
    if not watched:
        return file
    rules = tuple(
        rule.model_copy(update={"model": tuple(dict.fromkeys(watched[rule.name]))})
        if rule.name in watched
        else rule
        for rule in file.policy.rules
    )
    return replace(file, policy=file.policy.model_copy(update={"rules": rules}))


def model_notices(policies: Iterable[Policy], name: str, model: Model) -> Iterator[str]:
    """Sentences on fitted rules that leave out a model of their kind, or keep one of another."""
    for policy in policies:
        for rule in policy.rules:
            if not rule.only_for or (why := why_not_watched(rule, name, model)) is None:
                continue
            which = f"Rule {rule.name} of policy {policy.name}"
            if rule.models([name]):
                yield (
                    f"{which} still watches model {name}, which it fitted before the model's "
                    f"settings changed: {why}. If that was meant, give the policy a new version."
                )
            elif not any(_differences(rule, model)):
                yield f"{which} is for models such as {name}, but cannot watch it: {why}."


def rules_for_want_of_decisions(policies: Iterable[Policy], name: str, model: Model) -> list[str]:
    """The fitted rules that pass over a model only because its settings speak of no decision."""
    if model.rank or gives_decisions(model):
        return []
    deciding = model.model_copy(update={"threshold": 0})
    rules = (rule for policy in policies for rule in policy.rules if rule.only_for)
    left_out = (rule for rule in rules if not rule.models([name]))
    return [rule.name for rule in left_out if not why_not_watched(rule, name, deciding)]


def idle_rule_notices(policies: Iterable[Policy], models: Collection[str]) -> Iterator[str]:
    """A sentence for each fitted policy that has rules which watch no model."""
    for policy in policies:
        idle = [rule.name for rule in policy.rules if rule.only_for and not rule.models(models)]
        if len(idle) == len(policy.rules):
            yield f"Policy {policy.name} fits no model, and so judges nothing."
        elif idle:
            yield f"In policy {policy.name}, no model fits these rules: {', '.join(idle)}."


def coverage_lines(policy: Policy, models: Mapping[str, Model]) -> Iterator[str]:
    """For each `only_for` rule of a fitted policy: whom it watches, and why not the others."""
    for rule in policy.rules:
        if not rule.only_for:
            continue
        watched = rule.models(models)
        when = ", once a second version decides" if rule.compares_versions and watched else ""
        yield f"{rule.name} watches {', '.join(watched) or 'no model'}{when}"
        for name in watched:
            grouped = dict.fromkeys(attribute for by in rule.by for attribute in by)
            for attribute in (each for each in grouped if each not in models[name].dimensions):
                yield f"  model {name} has no attribute {attribute}, so those verdicts are unknown"
        left_out: dict[str, list[str]] = {}
        for name, model in models.items():
            if name not in watched and (why := next(_differences(rule, model), None)):
                left_out.setdefault(why, []).append(name)
        for why, names in left_out.items():
            yield f"  not {', '.join(names)}: {'each' if len(names) > 1 else 'it'} {why}"


def unwatched_models(policies: Iterable[Policy], models: Collection[str]) -> list[str]:
    """The models that no rule of some fitted policies sets a limit."""
    rules = [rule for policy in policies for rule in policy.rules if rule.limits]
    return [name for name in models if not any(rule.models([name]) for rule in rules)]
