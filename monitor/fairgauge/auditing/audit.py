"""`fairgauge.audit`, which the command of the same name also calls."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import ValidationError

from fairgauge.auditing.champion import make_gate, refuse_unbreakable_gate, with_champion
from fairgauge.auditing.columns import number_columns, refuse_other_columns
from fairgauge.auditing.controls import controls_of, refuse_continuous_controls
from fairgauge.auditing.counting import count_table
from fairgauge.auditing.cuts import parse_cuts
from fairgauge.auditing.kinds import refuse_misfits, with_options, with_probabilities
from fairgauge.auditing.learning import plan_to_learn, teach
from fairgauge.auditing.plan import AuditOptions, make_plan
from fairgauge.auditing.recorded_groups import check_recorded_groups
from fairgauge.auditing.unused_options import (
    refuse_beside_gate,
    refuse_beside_policy,
    refuse_for_these_columns,
    refuse_unused_codings,
    unjudged_notices,
)
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.config.documents import explain
from fairgauge.config.model import Model
from fairgauge.read.documents import load_config, policies_for_a_file
from fairgauge.read.tables.arguments import AnyPath, OneOrMany, many, read_groupings
from fairgauge.read.tables.coding import Coding
from fairgauge.read.tables.table import FileOptions, refuse_unused
from fairgauge.read.values import spell_group
from fairgauge.report.audit import Band, Findings, ad_hoc_policy
from fairgauge.report.counted import CountedRun
from fairgauge.report.result import Audit

_SCRATCH_IN_MEMORY = 32 * 2**20
_DOUBTFUL_GROUPS = {"na", "none", "null", "n/a", "?", "-", "--", ".", "-1", "-99", "-999"}


def audit(
    data: Any,
    attributes: str | Sequence[str | Sequence[str]] | None = None,
    *,
    decision: OneOrMany = None,
    score: OneOrMany = None,
    threshold: float | str | Sequence[float | str] | None = None,
    top_k: int | Sequence[int] | None = None,
    top_percent: float | Sequence[float] | None = None,
    label: str | None = None,
    positive: Any = None,
    negative: Any = None,
    value: OneOrMany = None,
    actual: OneOrMany = None,
    classes: OneOrMany = None,
    rank: str | None = None,
    first_rank: int | None = None,
    per: str | None = None,
    control_for: OneOrMany = None,
    probability: OneOrMany | Mapping[str, Mapping[str, str]] = None,
    estimator: Literal["linear", "weighted"] | None = None,
    recorded_groups: Literal["use", "ignore"] | None = None,
    estimate_labels: Any = None,
    subject: str | None = None,
    favourable: OneOrMany = None,
    reference: str | Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    bins: Mapping[str, Sequence[float]] | None = None,
    missing: OneOrMany = None,
    real: float | str | Sequence[float | str] | None = None,
    time: str | None = None,
    model_column: str | None = None,
    rules: AnyPath | None = None,
    config: AnyPath | None = None,
    model: str | None = None,
    min_ratio: float | None = None,
    max_standardized_difference: float | None = None,
    evidence: Literal["significant", "observed"] | None = None,
    min_group_size: int | None = None,
    min_group_share: float | None = None,
    min_label_coverage: float | None = None,
    champion: str | None = None,
    max_change: float | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    charts: bool = True,
) -> Audit:
    """Audit a pandas data frame or a file. The options are the command's: see docs/audit.md.

    `charts=False` saves the work that only the charts of scores need.
    Raises `fairgauge.InputError` for anything that the caller can fix.
    """
    definition = Model()
    if config is not None:
        model, definition = load_config(Path(config)).model(model)
    notices: list[str] = []
    policies = policies_for_a_file(Path(rules), model, notices) if rules is not None else []
    controls = [name for by in read_groupings(control_for) for name in by]
    settings = {
        "min_ratio": min_ratio,
        "max_standardized_difference": max_standardized_difference,
        "control_for": controls or None,
        "estimator": estimator,
        "evidence": evidence,
        "min_group_size": min_group_size,
        "min_group_share": min_group_share,
        "min_label_coverage": min_label_coverage,
    }
    settings = _given(**settings)
    given = settings | _given(
        reference=reference,
        label=label,
        positive=many(positive) or None,
        negative=many(negative) or None,
        value=many(value) or None,
        estimate_labels=estimate_labels,
    )
    if policies:
        refuse_beside_policy(settings | _given(reference=reference))
    elif champion is not None:
        refuse_beside_gate(given)

    columns = [*map(str, many(decision))], [*map(str, many(score))]
    decisions, scores = with_champion(champion, max_change, *columns, model_column)
    listed = read_groupings(attributes)
    judged = [rule for policy in policies for rule in policy.rules]
    refuse_unbreakable_gate(max_change, judged)
    definition = with_options(
        definition,
        judged,
        values=[*map(str, many(value))],
        actuals=[*map(str, many(actual))],
        favourable=many(favourable),
        classes=[*map(spell, many(classes))],
        rank=None if rank is None else str(rank),
        first_rank=first_rank,
    )
    if {"positive", "negative"} & {fold(spell(word)) for word in many(favourable)}:
        given["side"] = definition.favourable
    definition = with_probabilities(definition, probability)
    probable = definition.probable_attribute
    if probable and (per or probable in controls):
        raise InputError(f"{probable} is by probability, so it goes with no --per or --control-for")
    for keyword in _given(estimator=estimator, recorded_groups=recorded_groups):
        if not probable:
            raise InputError(f"--{keyword.replace('_', '-')} goes with --probability")
    if recorded_groups not in (None, "use", "ignore"):
        raise InputError(f"--recorded-groups takes use or ignore, not {quote(recorded_groups)}")
    if probability and listed and not any(probable in by for by in listed):
        listed.append([str(probable)])
    named = [*(name for by in listed for name in by), *map(str, many(value))]
    listed = (
        listed
        or [list(by) for rule in judged for by in rule.by]
        or [[n] for n in definition.attributes if n not in controls]
    )
    names = [name for by in listed for name in by]
    names += [name for rule in judged for name in rule.attributes]
    names += controls if names else []
    own_codings = {"decision": definition.decision_values, "label": definition.label_values}
    # A frame's columns need not be named by texts.
    options = AuditOptions(
        attributes=list(dict.fromkeys(names)),
        decisions=decisions,
        scores=scores,
        cuts=parse_cuts(many(threshold), many(top_k), many(top_percent)),
        label=None if label is None else str(label),
        time=None if time is None else str(time),
        model_column=None if model_column is None else str(model_column),
        where={str(name): many(values) for name, values in (where or {}).items()},
        bins={str(name): edges for name, edges in (bins or {}).items()},
        missing=[*map(spell, many(missing))],
        coding=Coding([*map(spell, many(positive))], [*map(spell, many(negative))], own_codings),
        model=definition,
        file=FileOptions(encoding, sheet, date_format, decimal, (*map(spell, many(real)),)),
        keep_scores=charts,
        judges_scores=estimate_labels is not None
        or any(r.reads_scores(definition) for r in judged),
        per=None if per is None else str(per),
        subject=None if subject is None else str(subject),
        controls=controls_of(controls, judged, definition),
        judges_auc=any(rule.metric == "auc" for rule in judged),
        ignores_recorded_groups=recorded_groups == "ignore",
        # With a labelled file, the audited one need not have the column of labels at all.
        needs_label=estimate_labels is None,
    )
    with ExitStack() as scratches:
        plan = make_plan(data, options, _scratch(scratches), notices)
        plans = [plan]
        if estimate_labels is not None:
            plans.append(plan_to_learn(estimate_labels, options, _scratch(scratches)))
        listed = listed or [[name] for name in plan.attributes if name not in controls]
        groupings = [*dict.fromkeys(tuple(sorted(set(by))) for by in listed)]
        band = _band(reference or "largest", {"min_ratio": 0.8, **settings}, groupings)
        refuse_for_these_columns(plan, judged, given)
        refuse_other_columns(plans)
        times = [*filter(None, (options.time, plan.order_by))]
        refuse_unused(options.file, [each.table for each in plans], times, number_columns(plan))
        runs, table = list(count_table(plan)), plan.table
        _refuse_if_empty(runs, table.path)
        by_name = {run.model: run for run in runs}
        learning = [run for each in plans[1:] for run in count_table(each, cut_as=by_name)]
    refuse_unused_codings(options.coding, [*runs, *learning])
    if learning:
        for run in runs:
            teach(run, learning, notices)
    if model is not None and len(runs) == 1:
        runs[0].model = model
    elif model is not None and rules is None and config is None:
        raise InputError("--model has no effect on several models without --rules or --config")
    for run in runs:
        refuse_misfits(judged, run.model, run.definition)
        refuse_continuous_controls(run, controls, groupings)
        for rule in judged:
            refuse_continuous_controls(run, rule.control_for, rule.groupings)
        is_chosen = recorded_groups is not None or not probability
        run.notices += check_recorded_groups(run, is_chosen)
        notices += [notice for notice in run.notices if notice not in notices]
    notices += unjudged_notices(plan, judged, named)
    if not (plan.label or learning) and (
        definition.classes or any(run.has_decisions for run in runs)
    ):
        notices.append(
            "There are no labels, so errors are not measured. --label names their column."
        )
    notices += _doubtful_groups(runs)
    side, labelled = definition.favourable_side, plan.label is not None
    findings = Findings(table.path.name, runs, groupings, side, labelled, band, policies, notices)
    kept = {name: [*map(spell, values)] for name, values in options.where.items()}
    gate = None if champion is None else make_gate(str(champion), max_change or 0, runs)
    return Audit(replace(findings, where=kept, gate=gate))


def _given(**keywords: Any) -> dict[str, Any]:
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def _scratch(files: ExitStack) -> IO[bytes]:
    return files.enter_context(tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY))


def _refuse_if_empty(runs: Sequence[CountedRun], path: Path) -> None:
    if not any(len(run.counts.buckets) for run in runs):
        rejected = (reason for run in runs for reason in run.ledger.by_reason("rejected"))
        left_out = (reason for run in runs for reason in run.ledger.by_reason("left_out"))
        whys = [f"every row was rejected: {reason}" for reason in rejected]
        whys += [f"every row was left out: {reason}" for reason in left_out]
        raise InputError(f"{path}: {next(iter(whys), 'there are no rows')}")


def _doubtful_groups(runs: Sequence[CountedRun]) -> Iterator[str]:
    for name, value in sorted({pair for t in runs for cell in t.counts.cells for pair in cell}):
        if fold(value) in _DOUBTFUL_GROUPS:
            yield f"{name} {quote(value)} is judged as a group. If it means unknown, use --missing."


def _band(
    reference: str | Mapping[str, Any], settings: dict[str, Any], groupings: list[tuple[str, ...]]
) -> Band:
    chosen: str | dict[str, str]
    if isinstance(reference, str):
        chosen = "largest" if reference == "majority" else reference  # Aequitas' word
    else:
        chosen = {str(name): spell_group(name, value) for name, value in reference.items()}
    try:
        rule = {"metric": "mean", "of": "score", "by": groupings, "reference": chosen}
        ad_hoc_policy([rule | settings])
    except ValidationError as error:
        (key, *inner), message = explain(error.errors()[0])
        option = " ".join(map(str, [str(key).replace("_", "-"), *inner]))
        raise InputError(f"--{option}: {message.replace('`by`', '--attribute')}") from None
    control = settings.pop("control_for", ())
    standardized = settings.pop("max_standardized_difference", Band.standardized)
    return Band(chosen, settings, standardized, control)
