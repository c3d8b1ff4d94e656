"""What `--adjust-for` goes with, and which columns can be its terms."""

from collections.abc import Iterator

from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.sample_options import refusal, refuse_given
from fairgauge.auditing.table_plan import TablePlan
from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_TERMS
from fairgauge.policy.measurement.regressed import regression_refusals
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.header import loose

_OPTION = "--adjust-for"
_RANKED = "the rows of one ranking are not independent, as a regression takes them to be"
_NOT_WITH_TERMS = {
    "control_for": f"one comparison is adjusted in one way; give that column as {_OPTION} too",
    "pair": "the rows of a pair are alike already",
    "weight": "the regression counts every row as one person; --control-for takes weights",
    "stage": "each stage has other people; audit one as --decision, and pick them with --where",
    "champion": "a gate's models decide on the same people, so they need no adjusting",
    "estimate_labels": "a regression needs each row's own outcome",
    "per": _RANKED,
}


def refuse_beside_terms(options: AuditOptions) -> None:
    """Refuse what the options show by themselves, before any table is opened."""
    if not (terms := options.adjust_for):
        return
    refuse_given(_OPTION, terms, _NOT_WITH_TERMS, options)
    if len(terms) > MAX_TERMS:
        raise InputError(f"{_OPTION} takes at most {MAX_TERMS} columns, and these are {len(terms)}")
    names = [*map(loose, terms)]
    for term in terms:
        if names.count(loose(term)) > 1:
            raise InputError(f"{_OPTION} names {term} twice")
    model = options.definition
    if model.rank:
        raise refusal(_OPTION, "ranks", _RANKED)
    if model.probable_attribute:
        why = (
            "the terms say something of a person's group that the probabilities lack, which would "
            "bias the gap; use recorded groups"
        )
        raise refusal(_OPTION, "groups by probability", why)
    if options.reference == "overall":
        why = "a regression compares two groups, and everyone is not another"
        raise refusal(_OPTION, "--reference overall", why)
    rules = options.policy_rules
    if rules and all(any(regression_refusals(rule)) for rule in rules):
        why = next(regression_refusals(rules[0])).why
        raise InputError(f"{_OPTION} has no effect on any rule; as for {rules[0].name}, {why}")


def refuse_terms_that_are_judged(plan: TablePlan) -> None:
    """Refuse a term that is the group or the outcome, since it would explain any gap."""
    options, model = plan.options, plan.options.definition
    compared = options.compared or [*plan.attributes]
    roles: dict[str, list[str | None]] = {
        "an attribute": [p for name in compared for p in (name, *attribute_paths(name, model))],
        "the decision": [run.decision for run in plan.runs],
        "the score that makes the decision": [run.score for run in plan.runs if run.cut],
        "a value that is compared": [*model.value_paths.values()],
        "the label": [plan.label],
    }
    for role, columns in roles.items():
        for term in options.adjust_for:
            if loose(term) in (loose(column) for column in columns if column):
                raise InputError(
                    f"{_OPTION} {term}: it is {role}, and would explain away any gap; adjust for "
                    "what was known of each person before the decision"
                )


def notices_on_rules(options: AuditOptions) -> Iterator[str]:
    """A notice for each rule with a limit that a regression cannot adjust."""
    for rule in options.policy_rules if options.adjust_for else ():
        if rule.limits and (why := next(regression_refusals(rule), None)):
            yield f"Rule {rule.name} is judged without {_OPTION}, since {why.why}."
