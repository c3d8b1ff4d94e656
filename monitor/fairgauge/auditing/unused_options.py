"""Refuses each option of an audit that would have no effect beside the others."""

from collections.abc import Iterator, Sequence

from fairgauge.auditing.gate_options import refuse_gate_that_cannot_fail
from fairgauge.auditing.number_columns import number_columns, refuse_codes_for_other_columns
from fairgauge.auditing.option_names import option_name
from fairgauge.auditing.options import BAND_OPTIONS, AuditOptions
from fairgauge.auditing.stage_options import refuse_beside_stages
from fairgauge.auditing.table_plan import TablePlan
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import BinaryCoding
from fairgauge.policy.measurement.refusals import can_estimate_labels
from fairgauge.read.tables.coding import Coding
from fairgauge.read.tables.header import for_column
from fairgauge.read.tables.table import refuse_unused
from fairgauge.read.values import binary_reader
from fairgauge.report.counted import CountedRun

_NOT_FOR_A_GATE = ("min_ratio", "max_standardized_difference", "evidence")


def _no_effect(keyword: str, why: str) -> InputError:
    return InputError(f"{option_name(keyword)} has no effect {why}")


def refuse_unused_together(options: AuditOptions) -> None:
    """Refuse what the options show by themselves, before any table is opened."""
    if options.stage:
        refuse_beside_stages(options)
    for keyword in BAND_OPTIONS:
        if options.rules and options.is_given(keyword):
            option = option_name(keyword)
            raise InputError(f"{option} does not go with --rules; set it in the policy")
    if (options.champion is None) != (options.max_change is None):
        raise InputError("--champion and --max-change go together")
    if options.max_change is not None:
        _refuse_beside_gate(options, options.max_change)
    _refuse_beside_probabilities(options)
    for keyword in ("positive", "negative"):
        if options.is_given(keyword) and options.definition.classes:
            raise _no_effect(keyword, "with --classes; --favourable names those that people want")
    if options.max_standardized_difference is not None and not options.definition.values:
        raise _no_effect("max_standardized_difference", "without a --value")
    rules = options.policy_rules
    if options.estimate_labels and rules and not any(map(can_estimate_labels, rules)):
        raise _no_effect("estimate_labels", "since no rule is on an error rate that it estimates")


def _refuse_beside_gate(options: AuditOptions, max_change: float) -> None:
    if options.model_column is not None:
        raise InputError("--champion compares columns on the same rows, so not with --model-column")
    gated_values = options.deciding_columns.gated_values
    for keyword in _NOT_FOR_A_GATE:
        if options.is_given(keyword):
            raise _no_effect(
                keyword,
                "on a gate, which holds only the growth of each shortfall to --max-change; "
                "to judge by more than that, give a policy with --rules",
            )
    if options.value and not (gated_values or options.rules):
        raise _no_effect(
            "value", "on a gate of decisions; to gate a value, make --champion its earlier column"
        )
    if gated_values and options.estimate_labels and not options.rules:
        raise _no_effect("estimate_labels", "on a gate of values")
    refuse_gate_that_cannot_fail(max_change, options.policy_rules, gated_values)


def _refuse_beside_probabilities(options: AuditOptions) -> None:
    attribute = options.definition.probable_attribute
    if attribute and options.per:
        raise InputError(f"{attribute} is by probability, so it goes with no --per")
    for keyword in ("estimator", "recorded_groups"):
        if options.is_given(keyword) and attribute is None:
            raise InputError(f"{option_name(keyword)} goes with --probability")
        if options.is_given(keyword) and attribute not in options.attributes_to_read:
            raise _no_effect(keyword, f"unless {attribute} is an --attribute")
    if options.recorded_groups not in (None, "use", "ignore"):
        raise InputError(
            f"--recorded-groups takes use or ignore, not {quote(options.recorded_groups)}"
        )


def refuse_unused_in_tables(audited: TablePlan, labelled: TablePlan | None) -> None:
    """Refuse an option that needs a column which the audit does not read."""
    options, model = audited.options, audited.options.definition
    decides = any(run.decides for run in audited.runs)
    can_be_wrong = decides or options.judges_scores
    if options.label is not None and not can_be_wrong:
        raise _no_effect("label", "without decisions; the truth about a --value is its --actual")
    has_truths = (audited.label and can_be_wrong) or model.actual_paths or labelled
    if options.min_label_coverage is not None and not has_truths:
        raise _no_effect("min_label_coverage", "without labels; name their column with --label")
    words = {fold(spell(word)) for text in options.favourable for word in spell(text).split(",")}
    if words & {"positive", "negative"} and not (can_be_wrong or model.rank):
        raise _no_effect("favourable", "on values unless it is higher or lower")
    is_only_drawn = any(run.score in options.score and not run.cut for run in audited.runs)
    if options.weight and is_only_drawn and not options.judges_scores:
        raise _no_effect("score", "with --weight unless it is cut, since its charts count rows")
    if labelled and not decides:
        raise _no_effect("estimate_labels", "without decisions; cut the scores with --threshold")
    plans = [audited, labelled] if labelled else [audited]
    refuse_codes_for_other_columns(plans)
    tables = [plan.table for plan in plans]
    refuse_unused(options.file, tables, audited.time_columns, number_columns(audited))


def refuse_unused_codings(coding: Coding, runs: Sequence[CountedRun]) -> None:
    """Each `--positive` and `--negative` must be how some column of decisions or labels is read."""
    columns = [*dict.fromkeys(column for run in runs for column in _coded_columns(run))]
    for keyword, meaning, texts in (
        ("positive", 1, coding.positive),
        ("negative", 0, coding.negative),
    ):
        for text in texts:
            if not columns:
                raise _no_effect(keyword, "since no column of decisions or labels is read")
            if not any(_is_read_as(meaning, text, *column) for column in columns):
                names = " or ".join(dict.fromkeys(name for name, _ in columns))
                fix = "" if coding.positive else "; say which is positive with --positive"
                raise InputError(
                    f"{option_name(keyword)} {quote(text)} has no effect, since no value of column "
                    f"{names} is read by it{fix}"
                )


def _coded_columns(run: CountedRun) -> Iterator[tuple[str, BinaryCoding | None]]:
    model = run.definition
    if model.fields.decision:
        yield model.fields.decision, model.decision_values
    if model.fields.label:
        yield model.fields.label, model.label_values


def _is_read_as(meaning: int, text: str, column: str, coding: BinaryCoding | None) -> bool:
    (value,) = for_column([text], column)
    try:
        return binary_reader(column, coding)(fold(spell(value))) == meaning
    except InputError:
        return False


def notices_on_options(plan: TablePlan, runs: Sequence[CountedRun]) -> Iterator[str]:
    """A notice for each option that has less effect than it seems to."""
    options, rules = plan.options, plan.options.policy_rules
    if rules:
        yield from _shown_but_not_judged(options)
    elif options.champion is None:
        for name in sorted({name for run in runs for name in run.signed}):
            yield f"{name} is negative in some rows, so its mean is not held to a ratio."
    if options.config_fills_in_labels and plan.label:
        yield "The configuration's `unlabelled` is not applied, so a blank label stays blank."
    if not options.judges_scores:
        for score in dict.fromkeys(run.score for run in plan.runs if not run.cut):
            if score in options.deciding_columns.scores and score not in options.adjust_for:
                yield f"{score} decides nothing here, so it is only drawn in charts."


def _shown_but_not_judged(options: AuditOptions) -> Iterator[str]:
    rules = options.policy_rules
    judged = {name for rule in rules for name in (*rule.attributes, rule.of)}
    unjudged = [name for by in options.groupings for name in by if name not in judged]
    unjudged += [name for name in options.value if name not in judged]
    compared = [{*by, *rule.each} for rule in rules for by in rule.by]
    compared += [{*by} for rule in rules for by in rule.by]
    for by in options.attributes:
        if len({*by}) > 1 and {*by} <= judged and {*by} not in compared:
            unjudged.append(f"{' and '.join(by)} together")
    for name in dict.fromkeys(unjudged):
        yield f"No rule is about {name}, so it is shown but not judged."
