"""An audit's fourth step, which judges the counts and gathers the notices for its report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairgauge.auditing.gate_options import champion_among
from fairgauge.auditing.plan import AuditPlan
from fairgauge.auditing.search_options import notices_on_what_to_search, refuse_too_large
from fairgauge.auditing.term_options import notices_on_rules
from fairgauge.auditing.unused_options import notices_on_options
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.policy.spec.check import metric_problems
from fairgauge.policy.spec.rules import Rule
from fairgauge.report.audit import AuditReport
from fairgauge.report.counted import CountedRun
from fairgauge.report.funnel import allowing_for_the_undecided
from fairgauge.report.gate import Contender, Gate
from fairgauge.report.headlines import reads_as_a_pass
from fairgauge.report.whole_file import judge_run

_DOUBTFUL_GROUPS = {"na", "none", "null", "n/a", "?", "-", "--", ".", "-1", "-99", "-999"}


def judge_audit(plan: AuditPlan, runs: Sequence[CountedRun]) -> AuditReport:
    """Judge by the policies, or else by the band. A gate takes the band's place."""
    options, policies = plan.options, plan.options.rulebook.policies
    for run in runs:
        _refuse_misfits(options.policy_rules, run)
    refuse_too_large(plan, runs)
    notices = [*dict.fromkeys(_notices(plan, runs))]
    if options.stage:
        plan = replace(plan, band=plan.band.keeping_largest_of(runs[-1], plan.groupings))
    gate = _gate(plan, runs)
    if gate and policies:
        findings = gate.judge_by_policies(policies)
    elif gate:
        findings = gate.judge_by_band(plan.band.policy(gate.champion.run, runs, plan.groupings))
    else:
        findings = []
        for run in runs:
            findings += judge_run(run, policies or [plan.band.policy(run, runs, plan.groupings)])
    if options.stage:
        findings = allowing_for_the_undecided(findings, runs[-1])
    if reads_as_a_pass(findings):
        notices += notices_on_what_to_search(plan)
    return AuditReport(
        source=plan.audited.table.path.name,
        where={name: [*map(spell, values)] for name, values in options.where.items()},
        runs=runs,
        groupings=plan.groupings,
        band=plan.band,
        policies=policies,
        gate=gate,
        findings=findings,
        notices=notices,
        is_funnel=bool(options.stage),
    )


def _refuse_misfits(rules: Sequence[Rule], run: CountedRun) -> None:
    for rule in rules:
        if problems := [*metric_problems(rule, run.model, run.definition)]:
            key, problem = problems[0]
            raise InputError(
                f"rule {rule.name}: {key}: {problem}. In an audit, those settings come from "
                "--config, or from --value, --actual, --classes, --rank and --top-k"
            )


def _gate(plan: AuditPlan, runs: Sequence[CountedRun]) -> Gate | None:
    options = plan.options
    if options.champion is None or options.max_change is None:
        return None
    if values := options.deciding_columns.gated_values:
        (run,) = runs
        champion = Contender(values.champion, run, values.champion)
        candidates = [Contender(run.model, run, values.candidate)]
    else:
        run = champion_among(runs, options.champion)
        champion = Contender(run.model, run)
        candidates = [Contender(other.model, other) for other in runs if other is not run]
    return Gate(champion, candidates, options.max_change)


def _notices(plan: AuditPlan, runs: Sequence[CountedRun]) -> Iterator[str]:
    yield from plan.options.rulebook.notices
    yield from notices_on_rules(plan.options)
    yield from plan.audited.notices
    for run in runs:
        yield from run.notices
    yield from notices_on_options(plan.audited, runs)
    can_be_wrong = any(run.has_decisions or run.definition.classes for run in runs)
    needs_no_labels = plan.options.stage or plan.options.judges_overrides
    if can_be_wrong and not (plan.audited.label or plan.labelled or needs_no_labels):
        yield "There are no labels, so errors are not measured. --label names their column."
    if plan.options.search and (plan.audited.label or plan.labelled or plan.options.actual):
        yield "--search looks at what people got. To search errors, give a rule a `search`."
    groups = {pair for run in runs for cell in run.counts.cells for pair in cell}
    for name, value in sorted(groups):
        if fold(value) in _DOUBTFUL_GROUPS:
            yield f"{name} {quote(value)} is judged as a group. If it means unknown, use --missing."
    if not plan.options.rules:
        # A funnel's one reference is picked among all who entered it.
        picking = runs[-1:] if plan.options.stage else runs
        yield from plan.band.notices_of_ties(picking, plan.groupings)
