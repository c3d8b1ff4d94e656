"""Reads each rule's recent traffic, and says which groups are too small for the rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fairgauge.base.errors import StoreError
from fairgauge.base.times import DAY, Period, round_outward
from fairgauge.counts.counts import Counts
from fairgauge.policy.evaluate.evaluator import Circumstances, evaluate
from fairgauge.policy.evaluate.sizing.advice import (
    Advice,
    length_in_words,
    outage_in_words,
    period_in_words,
)
from fairgauge.policy.evaluate.sizing.feed_faults import feed_faults
from fairgauge.policy.evaluate.sizing.small_groups import foresee
from fairgauge.policy.evaluate.sizing.traffic import (
    UNDIVIDED,
    Traffic,
    period_to_read,
    step_to_read,
    window_end,
)
from fairgauge.policy.evaluate.waiting import waiting_rules
from fairgauge.policy.evaluate.wording import capitalized, format_moment, name_version
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.periods import learning_reach
from fairgauge.policy.measurement.refusals import TableTooLargeError
from fairgauge.policy.spec.rules import FixedPeriod, Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile, in_force
from fairgauge.workspace.needed_counts import Needs, read_with_feed
from fairgauge.workspace.workspace import Workspace

_NO_DECISIONS = "No decisions are stored yet, so nothing is known of the groups' sizes."
_LEAST_HISTORY = 7 * DAY
"""Less would take a weekday, or a weekend, for every day."""
_MODELS_SHOWN = 3
_VERSIONS_SHOWN = 3


def group_size_lines(
    workspace: Workspace, files: Sequence[PolicyFile], now: float, every_group: bool
) -> Iterator[str]:
    """The advice on each rule of the versions that are in force or still to come."""
    if not any(map(workspace.extent, workspace.config.models)):
        yield _NO_DECISIONS
        return
    current = in_force(files, {}, now).values()
    advises_a_window = False
    for file in files:
        if file.starts <= now and file not in current:
            continue
        yield f"The groups' sizes, for {file.policy.name} {file.policy.version}:"
        for rule in file.policy.rules:
            answers = {
                name: advise(workspace, rule, name, now)
                for name in rule.models(workspace.config.models)
            }
            yield from (f"  {line}" for line in _rule_lines(rule, answers, every_group))
            advises_a_window |= any(
                group.enough
                for answer in answers.values()
                if isinstance(answer, Advice)
                for group in answer.outlook.small_groups
            )
    if advises_a_window:
        yield (
            "A longer window gives these verdicts once it has filled, if the traffic stays as it "
            "was. It is slower to show a change, so add it as a second rule."
        )


def _rule_lines(rule: Rule, answers: dict[str, Advice | str], every_group: bool) -> Iterator[str]:
    """One rule's lines. Models of which the same is said share theirs, and the worst come first."""
    models_by_lines = defaultdict[tuple[str, ...], list[str]](list)
    for name, answer in sorted(answers.items(), key=lambda item: _precedence(item[1])):
        lines = [answer] if isinstance(answer, str) else answer.lines(every_group)
        models_by_lines[tuple(lines)].append(name)
    blocks = list(models_by_lines.items())
    most = len(answers) if every_group else _MODELS_SHOWN
    for block, names in blocks[:most]:
        listed = ", ".join(names[:most])
        if len(names) > most:
            listed += f" and {len(names) - most:,} more"
        heading = f"Rule {rule.name}, {'model' if len(names) == 1 else 'models'} {listed}:"
        if len(block) == 1:
            yield f"{heading} {block[0]}"
        else:
            yield heading
            yield from (f"  {line}" for line in block)
    if left_out := [name for _, names in blocks[most:] for name in names]:
        lacking = sum(_precedence(answers[name])[0] < 1 for name in left_out)
        yield (
            f"Rule {rule.name}: --all shows the other models, of which {lacking:,} of "
            f"{len(left_out):,} may have groups without a verdict."
        )


def _precedence(answer: Advice | str) -> tuple[int, int]:
    """A key that puts models with small groups first, and last those where all is well."""
    if isinstance(answer, str):
        return 0, 0
    outlook = answer.outlook
    if outlook.small_groups or not outlook.groups or answer.faults.by_subject:
        return -1, -len(outlook.small_groups)
    return 1, 0


def advise(workspace: Workspace, rule: Rule, name: str, now: float) -> Advice | str:
    """The advice on one rule and model, or a sentence that says why there is none."""
    try:
        return _advise(workspace, rule, name, now)
    except StoreError:
        raise
    except TableTooLargeError as error:
        return f"{capitalized(str(error))}."
    except Exception as error:  # As in an evaluation, one rule's fault stops no other.
        return f"The sizes could not be worked out ({type(error).__name__}: {error})."


def _advise(workspace: Workspace, rule: Rule, name: str, now: float) -> Advice | str:
    model, retention = workspace.config.models[name], workspace.config.retention
    if (extent := workspace.extent(name)) is None:
        return "No decisions are stored yet."
    if rule.search:
        return "Small subgroups are expected, and its verdict says how many it could judge."
    if rule.compares_versions:
        return _versions_compared(workspace, rule, name, now)
    end, period = window_end(rule, model, now), period_to_read(rule, model, extent, now)
    if period[0] >= period[1]:
        return f"No stored decision is from before {format_moment(end)}, where the window ends."
    counts = _read(workspace, rule, name, period, now)
    measurement = Measurement.bind(rule, model)
    if (traffic := Traffic.of(measurement, counts, period)) is None:
        return f"It has no decisions to go by {period_in_words(period)}."
    least, step = min(rule.window, _LEAST_HISTORY), step_to_read(rule, model, period)
    if traffic.length < least:
        before = f" Before that, {outage_in_words(traffic.outage)}." if traffic.outage else ""
        return (
            f"It is too early to tell. The decisions run {period_in_words(traffic.period)}, and "
            f"it takes {length_in_words(least)} of them.{before}"
        )
    fault = None
    for recent in _ever_more_recent(measurement, counts, traffic, least, step):
        faults = feed_faults(measurement, name, counts, recent)
        if reason := faults.of_everyone:
            fault = f"{period_in_words(recent.period)}, {reason}"
            continue
        outlook = foresee(measurement, counts, recent, retention)
        told = [group for group in outlook.small_groups if not faults.concern(group.subject)]
        outlook = outlook._replace(small_groups=told)
        return Advice(rule, recent, outlook, retention, end, extent[0], faults, bool(fault))
    return f"The groups' sizes cannot be told: {fault}."


def _versions_compared(workspace: Workspace, rule: Rule, name: str, now: float) -> str:
    """What a rule on new versions compares now. Its sizes depend on each rollout's traffic."""
    rule = rule.model_copy(update={"model": (name,)})
    counts = workspace.counts([rule], now, now, now)
    policy = Policy.model_construct(schema_version="1", name="", version="", rules=(rule,))
    assessments = evaluate([policy], workspace.config.models, counts, now, Circumstances(guards=()))
    if failure := assessments[0].failure:
        return f"{capitalized(failure)}."
    if waiting := waiting_rules(assessments):
        return waiting[0].why
    assert assessments[0].table.rollouts is not None
    rollouts = [*assessments[0].table.rollouts.successions[0].rollouts.items()]
    pairs = ", ".join(
        f"{name_version(version)} against {name_version(rollout.previous_version)}"
        for version, rollout in rollouts[:_VERSIONS_SHOWN]
    )
    if len(rollouts) > _VERSIONS_SHOWN:
        pairs += f", and {len(rollouts) - _VERSIONS_SHOWN:,} more against theirs"
    return f"It holds {pairs}. `fairgauge status --all` shows the groups' sizes."


def _ever_more_recent(
    measurement: Measurement, counts: Counts, traffic: Traffic, least: int, step: int
) -> Iterator[Traffic]:
    """Some traffic, then its later half, and so on down to the least length that tells anything."""
    yield traffic
    length, end = traffic.length, traffic.period[1]
    while length > least:
        length = max(length // 2, least)
        start = (end - length) // step * step
        if (recent := Traffic.of(measurement, counts, (start, end))) and recent.length >= least:
            yield recent


def _read(workspace: Workspace, rule: Rule, name: str, period: Period, now: float) -> Counts:
    """The counts over a period, by group and undivided, and any fixed baseline, with the feed."""
    model, judged = workspace.config.models[name], [period]
    in_one_bucket = rule.model_copy(update={"window": model.bucket, "baseline": None})
    first, last = period[0] + model.bucket + rule.delay, period[1] + rule.delay
    judged += learning_reach(in_one_bucket, model, first, last)
    if isinstance(rule.baseline, FixedPeriod):
        judged.append(round_outward(rule.baseline.start, rule.baseline.end, model.bucket))
    needs, step = Needs(model), step_to_read(rule, model, period)
    needs.add_rule(rule, judged, (), step)
    needs.add_rule(rule.model_copy(update=UNDIVIDED), judged, (), step)
    return read_with_feed(workspace.store, workspace.config, name, needs, period, now)
