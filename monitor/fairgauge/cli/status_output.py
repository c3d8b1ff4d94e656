"""What `status` prints for people: the time, the findings, and what those do not show."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fairgauge.base.times import format_time
from fairgauge.cli.output import plural, print_table, say
from fairgauge.cli.problems import print_problems
from fairgauge.cli.verdicts import print_gaps, print_tally, print_verdicts
from fairgauge.policy.evaluate.waiting import Waiting
from fairgauge.report.differences import differences, lines_to_add
from fairgauge.report.disadvantages import (
    disadvantages_by_model,
    explained_gaps,
    has_several_models,
)
from fairgauge.workspace.accounts import accounts, accounts_in_words
from fairgauge.workspace.source_status import source_warnings, sources_table
from fairgauge.workspace.workspace import Judged, Workspace


def print_status(
    workspace: Workspace, judged: Judged, at: float | None, now: float, shows_all: bool
) -> None:
    """Print the findings of the time `at`, or of the present if that is None."""
    findings = judged.findings
    models, time = workspace.config.models, now if at is None else at
    say(_headline(workspace, at, now), "")
    undirected, explained = differences(findings), explained_gaps(findings)
    advice = lines_to_add(undirected, models)
    names_models = has_several_models(findings)
    if shows_all:
        against = disadvantages_by_model(findings, models)
        print_gaps(against, undirected, explained, advice, names_models=names_models)
        print_verdicts(findings)
    else:
        print_problems(findings)
        print_gaps([], undirected, explained, advice, names_models=names_models, rest="`--all`")
        print_tally(findings)
    if sources := workspace.sources(None, now):
        if warnings := [*source_warnings(sources)]:
            say("", *warnings)
        say("")
        print_table(sources_table(sources))
        say("")
    notes = [] if at is not None else [*_caveats(workspace, judged)]
    notes += _waiting_in_words(judged.waiting)
    notes += workspace.notices(models, time)
    notes += accounts_in_words(accounts(workspace.store, workspace.config, None, now))
    if not (findings or judged.waiting):
        notes.append("No policy is in force at this time. See `rules` and `effective_from`.")
    notes += _decisions_outside_the_windows(workspace, judged, time)
    if findings and not shows_all:
        notes.append("`fairgauge status --all` shows every group's figures.")
    for note in notes:
        say(note)


def _headline(workspace: Workspace, at: float | None, now: float) -> str:
    if at is None:
        return f"At {format_time(now)}"
    if notes := workspace.hindsight_notes(workspace.config.models, at, now):
        return " ".join([f"At {format_time(at)}, with hindsight.", *notes])
    return f"At {format_time(at)}, by the limits in force then and with the labels known today"


def _waiting_in_words(waiting: Sequence[Waiting]) -> list[str]:
    """A line for each rule that waits for a new version, however many models it waits in."""
    by_rule = defaultdict[tuple[str, str], list[Waiting]](list)
    for rule in waiting:
        by_rule[rule.policy, rule.rule].append(rule)
    return [
        f"Rule {first.rule} waits for a new version in {len(others) + 1:,} models."
        if others
        else first.summary
        for first, *others in by_rule.values()
    ]


def _caveats(workspace: Workspace, judged: Judged) -> Iterator[str]:
    """What a count of the present findings does not show."""
    store, findings = workspace.store, judged.findings
    alerts = Counter(alert.key.model for alert in store.alerts.listed("open"))
    limited = {finding.model for finding in findings if finding.limits}
    limited |= {rule.model for rule in judged.waiting}
    feeds, rejected = store.health.feeds(), store.health.totals().get(("", "rejected"), 0)
    for name in workspace.config.models:
        if count := alerts[name]:
            yield f"Model {name} has {plural(count, 'open alert')}. See `fairgauge alerts list`."
        if findings and name not in limited:
            yield f"Model {name} is not judged: no rule in force sets it a limit."
        if rejected and not (name in feeds and feeds[name].last_event_at):
            yield (
                f"Model {name} has no accepted event. Events rejected, of any model: "
                f"{rejected:,}. See `fairgauge rejected`."
            )


def _decisions_outside_the_windows(
    workspace: Workspace, judged: Judged, time: float
) -> Iterator[str]:
    """Advice for each model that has decisions, but none that a rule has seen."""
    with_decisions = {finding.model for finding in judged.findings if finding.counts["size"]}
    with_decisions |= {rule.model for rule in judged.waiting if rule.has_decisions}
    for name in workspace.config.models:
        if name not in with_decisions and (extent := workspace.extent(name)):
            first, last = map(format_time, extent)
            side = "before" if extent[1] <= time else "outside"
            yield (
                f"Model {name} has decisions from {first} to {last}, {side} the rules' "
                f"windows. Judge those with `fairgauge status --at {last}`."
            )
