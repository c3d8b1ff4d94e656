"""Tools for the people who own the policies."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairgauge.base.errors import InputError, StoreError
from fairgauge.cli import options
from fairgauge.cli.alerts import print_alerts
from fairgauge.cli.options import DEFAULT_CONFIG, open_workspace
from fairgauge.cli.output import plural, print_json, say

if TYPE_CHECKING:
    from fairgauge.config.service import Config
    from fairgauge.policy.spec.rules import Policy
    from fairgauge.policy.spec.versions import PolicyFile

app = typer.Typer(help="Check, compare, test and backtest policies.", no_args_is_help=True)
Document = Literal["policy", "config", "test"]
RulesPath = Annotated[
    Path | None, typer.Argument(help="A file or a folder. By default, the configuration's `rules`.")
]


def _configured_rules(config: Path) -> Path:
    from fairgauge.read.documents import load_config

    return _rules_of(load_config(config), config)


def _rules_of(settings: "Config", config: Path) -> Path:
    if settings.rules is None:
        raise InputError(f"{config}: rules: is not set; add it, or name a policy file")
    return config.parent / settings.rules


@app.command()
def check(
    path: RulesPath = None,
    all_: Annotated[
        bool, typer.Option("--all", help="List every small group, and not only the first few.")
    ] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="For CI: open no store, and need no secrets.")
    ] = False,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Check policies against the models and the store, and say which groups are too small."""
    from fairgauge.read.documents import load_config, load_policies
    from fairgauge.workspace.store_check import check_against_store

    if offline:
        if all_:
            raise InputError("--all has no effect with --offline, since no groups are read")
        _check_offline(path, config)
        return
    files = load_policies(path or _configured_rules(config))
    if config == DEFAULT_CONFIG and not config.exists():
        say(*map(_heading, files))
        scope = f"on their own, as there is no {config}; --config checks them against the models"
        say(f"No problems. Checked {scope}.")
        return
    settings = load_config(config)
    _refuse_problems(files, settings)
    store = check_against_store(config, settings, files)
    files = _print_coverage(files, settings, store.recorded, are_all=path is None)
    say(f"No problems. Checked against the models{' and the store' if store.was_checked else ''}.")
    if store.why_unread:
        say(store.why_unread)
    else:
        _print_group_sizes(config, files, all_)


def _check_offline(path: Path | None, config: Path) -> None:
    from fairgauge.read.documents import load_policies, parse_config_offline, read_config_text

    settings, unset = parse_config_offline(read_config_text(config), str(config))
    files = load_policies(path or _rules_of(settings, config))
    _refuse_problems(files, settings)
    _print_coverage(files, settings, (), are_all=path is None)
    say(
        "No problems. Checked against the models, offline.",
        "Not checked, since that takes the store: whether a version on record had other rules, "
        "whether the stored counts can follow the models' settings, and the groups' sizes.",
    )
    if unset:
        say(f"Not checked, since their variables are not set: {', '.join(unset)}.")


def _refuse_problems(files: "list[PolicyFile]", settings: "Config") -> None:
    """Refuse with the problems of every file, so that one run shows them all."""
    from fairgauge.policy.spec.check import check_policy

    problems = []
    for file in files:
        try:
            check_policy(file, settings)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))


def _heading(file: "PolicyFile") -> str:
    policy = file.policy
    return f"{file.source}: {policy.name} {policy.version}, {plural(len(policy.rules), 'rule')}"


def _print_coverage(
    files: "list[PolicyFile]", settings: "Config", recorded: "Sequence[PolicyFile]", are_all: bool
) -> "list[PolicyFile]":
    """List the policies and whom they watch, and return them fitted to the models.

    `are_all` is whether they are all the configured policies, so that a model may have no other.
    """
    from fairgauge.policy.spec import coverage
    from fairgauge.policy.spec.versions import in_force

    models = settings.models
    on_record = {(file.policy.name, file.policy.version): file for file in recorded}
    fitted = []
    for file in files:
        version = file.policy.name, file.policy.version
        fitted.append(on_record.get(version) or coverage.fitted(file, models))
        lines = coverage.coverage_lines(fitted[-1].policy, models)
        say(_heading(file), *(f"  {line}" for line in lines))
    policies = [file.policy for file in in_force(fitted, {}, math.inf).values()]
    notices = [*coverage.idle_rule_notices(policies, models)]
    for name, model in models.items():
        notices += coverage.model_notices(policies, name, model)
    if are_all:
        unwatched = coverage.unwatched_models(policies, models)
        notices += [f"Model {name} is not judged: no rule sets it a limit." for name in unwatched]
    for notice in notices:
        say(notice)
    return fitted


def _print_group_sizes(config: Path, files: "list[PolicyFile]", every_group: bool) -> None:
    """Print the advice on small groups. It never changes the command's exit status."""
    from fairgauge.workspace.group_sizes import group_size_lines

    try:
        with open_workspace(config) as workspace:
            for line in group_size_lines(workspace, files, time.time(), every_group):
                say(line)
    except (InputError, StoreError) as error:
        say(f"The groups' sizes could not be read from the store: {error}")


def _policy(name: str, config: Path) -> "Policy":
    """The policy in a file, or the stored one that POLICY@VERSION names."""
    from fairgauge.policy.spec.versions import PolicyFile
    from fairgauge.read.documents import read_text

    if "@" not in name or Path(name).exists():
        return PolicyFile.parse(read_text(Path(name)), name).policy
    policy, _, version = name.rpartition("@")
    with open_workspace(config) as workspace:
        file = workspace.store.policies.version(policy, version)
    if file is None:
        raise InputError(f"{name} is not a file or a stored version; see `fairgauge rules history`")
    return PolicyFile.parse(file.text, file.source).policy  # As written, not as fitted.


@app.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="OLD", help="A file, or POLICY@VERSION.")],
    second: Annotated[
        str | None, typer.Argument(metavar="NEW", help="Without it, OLD is the proposal.")
    ] = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Say what changed between two versions, or between the one in force and a proposal."""
    from fairgauge.policy.evaluate.wording import format_moment
    from fairgauge.policy.spec.diff import diff_policies
    from fairgauge.policy.spec.versions import PolicyFile

    new = _policy(second or first, config)
    if second is not None:
        old = _policy(first, config)
    else:
        with open_workspace(config) as workspace:
            running = workspace.store.policies.running().get(new.name)
        if running is None:
            raise InputError(f"the store has no version of {new.name} in force; name two files")
        old = PolicyFile.parse(running.text, running.source).policy  # As written, not as fitted.
    lines = diff_policies(old, new)
    say(f"{old.name} {old.version} -> {new.name} {new.version}")
    if new.effective_from is not None:
        say(f"Takes effect: {format_moment(new.effective_from)}")
    for label, text in (("Reason", new.reason), ("Approved by", new.approved_by)):
        if text:
            say(f"{label}: {text.strip()}")
    for line in lines or ["The rules are the same."]:
        say(f"  {line}")
    if lines and (old.name, old.version) == (new.name, new.version):
        say("The version is unchanged, so the service would refuse this. Give it a new one.")


@app.command()
def history(config: options.Config = DEFAULT_CONFIG, format_: options.Format = "table") -> None:
    """Show when each policy version and model definition came into force."""
    from fairgauge.workspace.history import history as read_history
    from fairgauge.workspace.history import turns

    with open_workspace(config) as workspace:
        entries = read_history(workspace.store, turns(workspace.store))
    if format_ == "json":
        print_json({"history": entries})
        return
    for entry in entries:
        subject = f"model {entry['model']}" if "model" in entry else f"policy {entry['policy']}"
        if version := entry.get("version"):
            subject += f" {version}"
        say(f"{entry['at']} {subject} {entry['event']}")
        if reason := entry.get("reason"):
            say(f"    Reason: {reason.strip()}")
        if approver := entry.get("approved_by"):
            say(f"    Approved by: {approver.strip()}")
        for change in entry["changes"]:
            say(f"    {change}")
    if not entries:
        say("Nothing is recorded yet. The history starts when the service first runs.")


@app.command()
def test(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Test files, or folders of *.test.yaml. By default, `rules`."),
    ] = None,
    config: options.Config = DEFAULT_CONFIG,
) -> None:
    """Run tests of policies: counts, and the verdicts that you expect."""
    from fairgauge.config.documents import parse_document
    from fairgauge.policy.spec.case_runner import run_case
    from fairgauge.policy.spec.cases import PolicyTests
    from fairgauge.policy.spec.versions import PolicyFile
    from fairgauge.read.documents import load_config, read_text, yaml_files

    if not paths:
        rules = _configured_rules(config)
        paths = [rules if rules.is_dir() else rules.parent]
    files = [file for path in paths for file in yaml_files(path, tests=True)]
    if not files:
        raise InputError(f"{', '.join(map(str, paths))}: no tests (*.test.yaml) here")
    configured = load_config(config).models if config.exists() else {}
    passes = []
    for file in files:
        tests = parse_document(PolicyTests, read_text(file), str(file))
        source = file.parent / tests.policy
        policy = PolicyFile.parse(read_text(source), str(source)).policy
        say(str(file))
        for index, case in enumerate(tests.tests):
            try:
                failures = run_case(case, tests, policy, configured)
            except InputError as error:
                raise InputError(f"{file}: tests[{index}]: {error}") from None
            say(f"  {'FAIL' if failures else 'ok':4}  {case.name}")
            for failure in failures:
                say(f"        {failure}")
            passes.append(not failures)
    say(f"{plural(len(passes), 'test')}: {sum(passes)} ok, {passes.count(False)} failing")
    if not all(passes):
        raise typer.Exit(1)


@app.command()
def backtest(
    start: options.From,
    end: options.To,
    rules: Annotated[
        Path | None, typer.Option(help="The policies to try. By default, the configured ones.")
    ] = None,
    config: options.Config = DEFAULT_CONFIG,
    format_: options.Format = "table",
) -> None:
    """Show the alerts that some rules would have raised, looking at the end of every bucket."""
    from fairgauge.policy.spec.check import check_policy
    from fairgauge.read.documents import load_policies

    files = load_policies(rules or _configured_rules(config))
    with open_workspace(config) as workspace:
        for file in files:
            check_policy(file, workspace.config)
        answer = workspace.backtest(files, start, end, time.time())
    if format_ == "json":
        print_json(answer)
        return
    print_alerts(answer["alerts"])
    tried = ", ".join(f"{policy['policy']} {policy['version']}" for policy in answer["policies"])
    say(
        f"{tried} would have raised {plural(len(answer['alerts']), 'alert')} from {answer['from']} "
        f"to {answer['to']}.",
        "This uses the labels known today, some of which came later.",
    )


@app.command()
def schema(document: Annotated[Document, typer.Argument()] = "policy") -> None:
    """Print the JSON Schema that lets an editor check a file as you type."""
    from fairgauge.workspace.schemas import json_schema

    print_json(json_schema(document))
