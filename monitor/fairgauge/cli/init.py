"""`fairgauge init`: drafts a configuration, or adds to one."""

import os
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from fairgauge.base.errors import InputError
from fairgauge.cli import inputs, options
from fairgauge.cli.options import DEFAULT_CONFIG, Many, column, repeatable
from fairgauge.cli.output import say

if TYPE_CHECKING:
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.workspace.drafting.adding import Addition
    from fairgauge.workspace.drafting.outcomes import OutcomeRows
    from fairgauge.workspace.drafting.sources import SourceDraft
    from fairgauge.workspace.drafting.surveying import Drafted, Survey, Told


class _Input(NamedTuple):
    """The argument and the options that name the rows."""

    file: str | None
    sql: str | None
    table: str | None
    query: str | None
    cursor: str | None
    file_options: "FileOptions"


def init(
    file: inputs.File = None,
    sql: inputs.Sql = None,
    table: inputs.SqlTable = None,
    query: inputs.SqlQuery = None,
    add: Annotated[
        bool, typer.Option("--add", help="Add models or outcomes to an existing configuration.")
    ] = False,
    favourable: Annotated[
        Many,
        repeatable(
            "[MODEL=]WHAT",
            "What people want: a decision such as approve, positive or negative; higher or lower "
            "for a value.",
        ),
    ] = None,
    policy: Annotated[
        Many, repeatable("NAME", "A ready-made policy. Without this, they are listed.")
    ] = None,
    model: Annotated[
        Many, repeatable("NAME", "The model's name; or one to pick; or one that outcomes serve.")
    ] = None,
    model_column: Annotated[str | None, column("Names each row's model, or `none`.")] = None,
    id_: Annotated[Many, repeatable("COL", "A column of each decision's id.", "--id")] = None,
    decision: Annotated[str | None, column("The decision, if it is not recognised.")] = None,
    label: Annotated[str | None, column("The outcome, if it is not recognised.")] = None,
    cursor: Annotated[str | None, column("For --sql: rises whenever a row is written.")] = None,
    yes_or_no: Annotated[
        bool, typer.Option("--yes-or-no", help="Read approve, refer and deny as a yes or a no.")
    ] = False,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder to write to.")
    ] = Path(),
    config: options.Config = DEFAULT_CONFIG,
    encoding: options.Encoding = "utf-8-sig",
    sheet: options.Sheet = None,
) -> None:
    """Draft a configuration and policies from a table, a folder or a file of decisions."""
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.workspace.drafting.adding import Addition
    from fairgauge.workspace.drafting.policies import refuse_unknown
    from fairgauge.workspace.drafting.surveying import Told
    from fairgauge.workspace.drafting.writing import new_files, write_all

    policies = [*dict.fromkeys(policy or ())]
    refuse_unknown(policies)
    path = _config_path(add, output, config)
    addition = Addition(path) if add else None
    rows = _Input(file, sql, table, query, cursor, FileOptions(encoding, sheet))
    told = Told(model or (), model_column, id_ or (), decision, label, yes_or_no, favourable or ())
    with _surveyed(rows, told, path.parent, addition) as (survey, source):
        if addition and survey and (outcomes := survey.outcome_rows()):
            if policies or told.favourable:
                raise InputError("these rows are outcomes, which take no --policy or --favourable")
            _add_outcomes(addition, survey, outcomes, source, told)
            _say_next(path, rows, source, is_addition=True)
            return
        if survey is None and not policies:  # Without rows, the policy says what the model is.
            _list_policies({})
            policies = (_ask_for_policies() or "starter").split(",")
        drafted = _draft(survey, source, told, policies, addition)
    policy_texts = _choose_policies(drafted, policies, addition)
    if addition:
        files = addition.with_models(drafted, policy_texts)
    else:
        files = new_files(path, drafted, policy_texts)
    to_check = drafted.lines_to_check() + (addition.to_check if addition else [])
    existing = [each for each in files if each.exists()]
    write_all(files)
    _say_written(files, existing, addition.changes if addition else (), to_check)
    _say_next(path, rows, drafted.source, add, [draft.name for draft in drafted.drafts])


def _config_path(add: bool, output: Path, config: Path) -> Path:
    is_named = config != DEFAULT_CONFIG and str(config) != os.environ.get("FAIRGAUGE_CONFIG")
    if is_named and (not add or output != Path()):
        raise InputError("--config goes with --add; a new configuration goes into --output")
    if add:
        return config if output == Path() else output / DEFAULT_CONFIG
    if (path := output / DEFAULT_CONFIG).exists():
        raise InputError(
            f"{path} already exists; add to it with --add, or choose a folder with --output. To "
            "draft again, first delete it and the policies that were written with it"
        )
    return path


def _ask(question: str, choices: Sequence[str]) -> str | None:
    """Ask on a terminal. There is no default answer, and an empty one is none."""
    if sys.stdin is None or not sys.stdin.isatty():
        return None
    by_folded = {choice.casefold(): choice for choice in choices}
    prompt = f"{question} ({', '.join(choices)})"
    while answer := typer.prompt(prompt, "", show_default=False).strip():
        words = [word.strip().casefold() for word in answer.split(",")]
        if all(word in by_folded for word in words):
            return ",".join(by_folded[word] for word in words)
        say(f"Answer with {' or '.join(choices)}, or with nothing to leave it open.")
    return None


@contextmanager
def _surveyed(
    rows: _Input, told: "Told", home: Path, addition: "Addition | None"
) -> Iterator[tuple["Survey | None", "SourceDraft | None"]]:
    """The named rows by model, and the source that will poll them unless they are one file."""
    from fairgauge.read.tables.table import FileOptions
    from fairgauge.workspace.drafting import sources
    from fairgauge.workspace.drafting.file_log import FileLog, recent_copy
    from fairgauge.workspace.drafting.sample import Sample
    from fairgauge.workspace.drafting.surveying import Survey

    if rows.cursor is not None and rows.sql is None:
        raise InputError("--cursor goes with --sql")
    if (rows.file, rows.sql, rows.table, rows.query) == (None,) * 4:
        if told.model_column or told.ids or told.decision or told.label or told.yes_or_no:
            raise InputError("an option names a column, but there is no file and no --sql")
        yield None, None
        return
    inputs.check_input(rows.file, rows.sql, rows.table, rows.query)
    if rows.sql is None:
        assert rows.file is not None
        with recent_copy(rows.file, inputs.open_input) as (data, to_check):
            log, source = FileLog(data, rows.file_options), None
            if data.local.is_dir():
                source = sources.folder_source(rows.file, home, rows.file_options)
                source.to_check += to_check
            yield Survey(log, Sample(log.head()), told, _ask), source
        return
    from fairgauge.workspace.drafting.sql_log import SqlLog

    if rows.file_options != FileOptions():
        raise InputError("--encoding and --sheet are for files, and have no effect with --sql")
    table = SqlLog(inputs.url_with_variables(rows.sql), rows.table, rows.query)
    config_text = addition.old_text if addition else ""
    source = sources.sql_source(rows.sql, rows.table, rows.query, home, config_text)
    head = Sample(table.head())
    cursor = sources.choose_cursor(table, head, rows.cursor, _ask)
    source.settings["cursor"] = table.newest_by = cursor
    source.to_check += sources.cursor_cautions(table, head, cursor)
    yield Survey(table, head, told, _ask), source


def _draft(
    survey: "Survey | None",
    source: "SourceDraft | None",
    told: "Told",
    policies: Sequence[str],
    addition: "Addition | None",
) -> "Drafted":
    from fairgauge.workspace.drafting.surveying import draft_without_rows

    existing = addition.before.models if addition else {}
    if survey is None:
        return draft_without_rows(told, policies, existing, _ask)
    drafted = survey.draft_models(source, existing)
    for draft in drafted.drafts:
        say(f"Model {draft.name}: {draft.summary()}")
    say()
    return drafted


def _list_policies(fitted: dict[str, list[str]]) -> None:
    from fairgauge.workspace.drafting.policies import POLICIES

    say("Ready-made policies (choose with --policy):")
    for name, purpose in POLICIES.items():
        if not fitted or fitted[name]:
            say(f"  {name:13} {purpose}")
        if fitted.get(name):
            say(f"  {'':13}   fits {', '.join(fitted[name])}")
    if others := [name for name, models in fitted.items() if not models]:
        say(f"  These fit none: {', '.join(others)}")
    say()


def _ask_for_policies(choices: Sequence[str] = (), usual: str = "starter") -> str | None:
    from fairgauge.workspace.drafting.policies import POLICIES

    return _ask(f"Which ones? With no answer, {usual}.", choices or [*POLICIES])


def _choose_policies(
    drafted: "Drafted", named: Sequence[str], addition: "Addition | None"
) -> dict[str, str]:
    """The texts of the policies for the drafted models, by file name."""
    from fairgauge.workspace.drafting.choosing import Offer
    from fairgauge.workspace.drafting.policies import POLICIES

    offer = Offer(drafted.drafts)
    if not named:
        fitted = {policy: offer.fitted_by(policy) for policy in POLICIES}
        _list_policies(fitted)
        usual = "; ".join(f"{p} for {', '.join(models)}" for p, models in offer.choose().items())
        answer = _ask_for_policies([policy for policy in fitted if fitted[policy]], usual)
        named = answer.split(",") if answer else ()
    watching = addition.policies_watching(drafted.drafts) if addition else {}
    choice = offer.choose(named, watching)
    offer.apply(choice)
    for policy, models in watching.items():
        say(f"Policy {policy}, as it is, also watches {', '.join(models)}.")
    for policy, models in choice.items():
        say(f"Policy {policy} will watch {', '.join(models)}.")
    watched = {name for models in (*choice.values(), *watching.values()) for name in models}
    for draft in (draft for draft in drafted.drafts if draft.name not in watched):
        draft.to_check.append("No ready-made policy fits, so nothing is judged. Write a rule.")
    return offer.files(choice, addition.taken_names if addition else None)


def _add_outcomes(
    addition: "Addition",
    survey: "Survey",
    rows: "OutcomeRows",
    source: "SourceDraft | None",
    told: "Told",
) -> None:
    from fairgauge.workspace.drafting.outcomes import draft_outcomes
    from fairgauge.workspace.drafting.writing import write_all

    if source is None:
        raise InputError(
            "these rows are outcomes, and one file is no source. Load it with `fairgauge ingest`, "
            "and --model for each model that it serves; or name the folder that such files come to"
        )
    if (name := addition.source_of(source)) is not None:
        raise InputError(
            f"source {name} already reads these rows. To serve another model, add that to its "
            "`model`, and give it the `label_values` that the others have"
        )
    config, home = addition.before, addition.path.parent
    outcomes = draft_outcomes(rows, source, config, home, told.models, survey.ids, _ask)
    files = addition.with_outcomes(source, outcomes)
    write_all(files)
    say(f"Source {source.name} brings the outcomes of {', '.join(outcomes.models)}.")
    _say_written(files, files, addition.changes, addition.to_check + source.to_check)


def _say_written(
    files: Iterable[Path],
    existing: Collection[Path],
    changes: Sequence[str],
    to_check: Sequence[str],
) -> None:
    for change in changes:
        say(change)
    for path in files:
        say(f"{'Changed' if path in existing else 'Wrote'} {path}")
    say()
    for line in to_check:
        say(f"To check: {line}")
    if to_check:
        say()


def _say_next(
    config: Path,
    rows: _Input,
    source: "SourceDraft | None",
    is_addition: bool,
    models: Sequence[str] = (),
) -> None:
    usual = Path(os.environ.get("FAIRGAUGE_CONFIG", DEFAULT_CONFIG))
    words = ["serve"]
    if rows.file and source is None:
        words = ["ingest", rows.file]
        if is_addition and len(models) == 1:
            words += ["--model", *models]
        if rows.file_options.sheet:
            words += ["--sheet", rows.file_options.sheet]
        if rows.file_options.encoding != type(rows.file_options).encoding:
            words += ["--encoding", rows.file_options.encoding]
    if config != usual:
        words += ["--config", str(config)]
    if source and source.variable:
        name = source.variable[0]
        say(f"The URL holds a secret, so {config} has only ${{{name}}}. Set it first:")
        say(f"  export {name}='<the URL that you gave to --sql>'")
    elif is_addition and words[0] == "serve":
        say("A service that is running takes this up by itself.")
    say(f"Next: fairgauge {shlex.join(words)}")
