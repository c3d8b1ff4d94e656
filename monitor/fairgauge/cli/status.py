"""The status command."""

import time
from typing import Annotated

from fairgauge.base.times import format_time
from fairgauge.cli import options
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace, time_option
from fairgauge.cli.output import print_json, say, warn, warn_of_error


def status(
    config: options.Config = DEFAULT_CONFIG,
    at: Annotated[float | None, time_option("--at", "Judge another time, by its limits.")] = None,
    format_: options.Format = "table",
    fail_on: options.FailOn = None,
    fail_on_breach: options.FailOnBreach = False,
) -> None:
    """Show every rule's verdicts."""
    from fairgauge.cli.verdicts import (
        exit_if_failing,
        failing_statuses,
        print_gaps,
        print_verdicts,
    )
    from fairgauge.policy.evaluate.records import from_record
    from fairgauge.report.differences import differences, lines_to_add
    from fairgauge.report.disadvantages import disadvantages_by_model, explained_gaps
    from fairgauge.service.standing import caveats
    from fairgauge.workspace.accounts import accounts_in_words

    failing = failing_statuses(fail_on, fail_on_breach)
    with open_workspace(config) as workspace:
        workspace.active_policies.load()
        answer = workspace.status(at, time.time())
        extents = {name: workspace.extent(name) for name in workspace.config.models}
        notes = caveats(workspace, answer["verdicts"]) if at is None else []
    verdicts = answer["verdicts"]
    findings = [*map(from_record, verdicts)]
    if answer["rules_error"]:
        warn("Policy files are refused, so the last good rules apply:")
        warn_of_error(answer["rules_error"])
    if format_ == "json":
        print_json(answer)
    else:
        headline = f"At {answer['at']}"
        if answer["hindsight_notes"]:
            headline = " ".join([f"{headline}, with hindsight.", *answer["hindsight_notes"]])
        elif at:
            headline += ", by the limits in force then and with the labels known today"
        say(headline, "")
        models, undirected = workspace.config.models, differences(findings)
        advice = lines_to_add(undirected, models)
        explained = explained_gaps(findings)
        print_gaps(disadvantages_by_model(findings, models), undirected, explained, advice)
        print_verdicts(findings)
        for note in (*notes, *answer["notices"], *accounts_in_words(answer)):
            say(note)
        if not verdicts:
            say("No policy is in force at this time. See `rules` and `effective_from`.")
        for name, extent in extents.items():
            if extent and all(not v["counts"]["size"] for v in verdicts if v["model"] == name):
                first, last = map(format_time, extent)
                side = "before" if extent[1] <= (at or time.time()) else "outside"
                say(
                    f"Model {name} has decisions from {first} to {last}, {side} the rules' "
                    f"windows. Judge those with `fairgauge status --at {last}`."
                )
    limited = {verdict["model"] for verdict in verdicts if verdict["limits"]}
    exit_if_failing(findings, failing, [name for name in extents if name not in limited])
