"""`init` on tables and folders, and `init --add`."""

import os
import re
from pathlib import Path

import pytest
import yaml

from fairgauge.workspace.drafting.sources import sql_source
from support import lender
from support.project import decisions, policy_text, run

WANTED = ("--favourable", "approve", "--favourable", "lower")
CONFIG = Path("fairgauge.yaml")
SIXTH = ("init", "--add", "drops", "--model", "collections", "--favourable", "negative")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    lender.write_drops(Path("drops"), nights=2, size=50)


def settings():
    return yaml.safe_load(CONFIG.read_text())


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def from_table(database, table, *options):
    return run("init", "--sql", database.url, "--table", table, *options)


@pytest.mark.each_database
def test_from_nothing_to_six_models(database, monkeypatch):
    lender.fill(database, 500)
    first = from_table(database, "decisions", *WANTED)
    assert first.out.endswith("Next: fairgauge serve\n"), first.err
    assert "No index starts with updated_at" in first.out
    assert "PASSW0RD" not in first.out + CONFIG.read_text()
    for name in re.findall(r"export (\w+)=", first.out):
        monkeypatch.setenv(name, database.url)

    database.execute("CREATE INDEX by_time ON outcomes (created_at)")
    assert "among the decisions of loans, limits" in from_table(database, "outcomes", "--add").err
    second = from_table(database, "outcomes", "--add", "--model", "loans", "--model", "limits")
    assert ("may not rise" in second.out, "No index" in second.out) == (True, False), second.err
    assert run(*SIXTH).status == 0

    table, outcomes, drops = settings()["sources"]
    assert (table["cursor"], "model" in table) == ("updated_at", False)
    assert (outcomes["sql"], outcomes["model"]) == (table["sql"], ["loans", "limits"])
    assert outcomes["fields"]["label"] == "outcome"
    assert drops == {"name": "drops", "folder": "drops", "model": "collections"}
    models = settings()["models"]
    assert [*models] == [*lender.SHARES, "collections"]
    assert models["loans"]["label_values"] == {"positive": ["repaid"], "negative": ["defaulted"]}
    checked = run("rules", "check")
    assert (checked.status, "not judged" in checked.out) == (0, False)


@pytest.mark.parametrize(
    ("url", "written", "variable"),
    [
        ("postgresql://me@db/risk", "postgresql://me@db/risk", None),
        ("postgresql://me:s3cret@db/risk", "${RISK_URL}", "RISK_URL"),
        ("snowflake://me@db/?token=s3cret", "${WAREHOUSE_URL}", "WAREHOUSE_URL"),
        ("postgresql://me:s3cret@${HOST_NAME}/risk", "${RISK_URL}", "RISK_URL"),
        ("postgresql://me:${SECRET}@db/risk", "postgresql://me:${SECRET}@db/risk", None),
        ("${WHOLE}", "${WHOLE}", None),
        ("mysql://me:s3cret@db/whole", "${WHOLE}", None),
        ("${START}me:s3cret@db/risk", "${RISK_URL}", "RISK_URL"),
    ],
)
def test_no_secret_is_written(monkeypatch, url, written, variable):
    variables = {"HOST_NAME": "db", "SECRET": "s3cret", "START": "mysql://"}
    for name, value in (variables | {"WHOLE": "mysql://me:s3cret@db/whole"}).items():
        monkeypatch.setenv(name, value)
    source = sql_source(url, "t", None, Path(), "")
    assert (source.settings["sql"], source.variable and source.variable[0]) == (written, variable)
    assert "s3cret" not in repr(source)


def test_of_a_large_folder_in_an_object_store_the_newest_files_are_read(s3, monkeypatch):
    monkeypatch.setattr("fairgauge.workspace.drafting.file_log._MOST_OBJECTS", 2)
    for day in (1, 2, 3):
        rows = (
            f"id,time,sex,action\n{day}a,2026-01-0{day},F,approve\n{day}b,2026-01-0{day},M,deny\n"
        )
        s3.put(f"model=loans/{day}.csv", rows)
    result = run("init", s3.url, "--favourable", "approve")
    assert "Model loans: 4 rows" in result.out, result.err
    assert "newest 2 of the 3 files" in result.out
    assert settings()["sources"][0]["folder"] == s3.url


def test_words_for_labels_call_no_counted_decision_outdated(project):
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(1, 2, sex="F"))
    for positive, is_outdated in (("repaid", False), ("0", True)):
        project.configure(hiring={"label_values": {"positive": positive, "negative": "bad"}})
        project.evaluate()
        notices = project.workspace.status(None, project.now)["notices"]
        assert ("changed label_values" in " ".join(notices)) == is_outdated


def test_a_table_needs_a_cursor_and_ids(database):
    database.execute("CREATE TABLE t (ref text, day text, sex text, decision integer)")
    assert "has no rows" in from_table(database, "t", "--cursor", "day").err
    rows = [{"ref": n, "day": "2026-01-05", "sex": "F", "decision": n % 2} for n in range(9)]
    database.insert("t", rows)
    assert "--cursor. Its columns of times are day" in from_table(database, "t").err
    assert "needs an id" in from_table(database, "t", "--cursor", "day").err
    assert not CONFIG.exists()
    assert "holds only days" in from_table(database, "t", "--cursor", "DAY", "--id", "ref").out
    assert settings()["sources"][0]["cursor"] == "day"


def test_a_cursor_that_only_updates_fill_is_passed_over(database):
    lender.fill(database, 60)
    database.execute("UPDATE decisions SET updated_at = NULL WHERE sex = 'Male'")
    assert "fill updated_at on inserts too" in from_table(database, "decisions").out
    assert settings()["sources"][0]["cursor"] == "created_at"


def test_a_query_is_kept_as_it_was_written(database):
    lender.fill(database, 100)
    query = "select *\nfrom decisions -- all: '${X}'\nwhere model_name = 'loans'"
    assert run("init", "--sql", database.url, "--query", query).status == 0
    (source,) = settings()["sources"]
    assert (source["name"], source["query"]) == ("decisions", query.replace("$", "$$"))


def test_a_new_model_in_a_known_table_gets_no_second_source(database):
    lender.fill(database, 200)
    assert from_table(database, "decisions", "--model", "loans").status == 0
    before = everything()
    assert "already has a model named loans" in (
        from_table(database, "decisions", "--add", "--model", "loans").err
    )
    assert everything() == before
    assert "already reads these rows" in from_table(database, "decisions", "--add").out
    assert (len(settings()["sources"]), len(settings()["models"])) == (1, 5)


def test_outcomes_that_name_their_models_also_serve_one_that_is_added_later(database):
    lender.fill(database, 200)
    query = (
        "select o.decision_id, outcome, o.created_at, model_name "
        "from outcomes o join decisions using (decision_id)"
    )
    assert from_table(database, "decisions", "--model", "loans").status == 0
    added = run("init", "--add", "--sql", database.url, "--query", query)
    assert "The outcomes of 'limits' will be rejected" in added.out
    assert from_table(database, "decisions", "--add").status == 0
    codings = {name: model.get("label_values") for name, model in settings()["models"].items()}
    assert codings["limits"] == codings["loans"] != codings["fraud"]


WRITTEN_BY_HAND = """\
# Our monitor.
store: ${STORE_URL}  # From the vault.
rules: rules
models:
    hiring:  # The first.
        favourable: positive
        attributes: [sex, race]
        # A last word on it.

# Where alerts go.
receivers:
- {name: ops, kind: webhook, url: "${HOOK}"}
sources:
-   name: old
    folder: old/
# The topics.
kafka: {bootstrap_servers: k, topics: [a, {name: b}]}"""


def start_with(config, *rules, **keys):
    CONFIG.write_bytes(config.encode())
    Path("rules").mkdir()
    text = "# Agreed in May.\n" + policy_text(*rules or [{"min_ratio": 0.8}], **keys)
    Path("rules/policy.yaml").write_text(text)


@pytest.mark.parametrize("as_saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_add_keeps_the_users_text(as_saved):
    start_with(as_saved(WRITTEN_BY_HAND))
    CONFIG.chmod(0o640)
    before = everything()
    result = run(*SIXTH)
    assert "The store could not be asked" in result.out, result.err
    after = CONFIG.read_bytes().decode()
    kept = iter(after.splitlines(keepends=True))
    assert all(line in kept for line in as_saved(WRITTEN_BY_HAND).splitlines(keepends=True)[:-1])
    assert after.count("\r\n") in (0, after.count("\n"))
    assert after.index("A last word") < after.index("collections:") < after.index("Where alerts")
    assert CONFIG.stat().st_mode & 0o777 == 0o640
    assert everything()[Path("rules/policy.yaml")] == before[Path("rules/policy.yaml")]
    # What went to the only model still goes to it.
    assert [each["model"] for each in settings()["sources"]] == ["hiring", "collections"]
    assert [each["model"] for each in settings()["kafka"]["topics"]] == ["hiring", "hiring"]
    assert run("rules", "check", "--offline").status == 0


@pytest.mark.parametrize(
    "config",
    [
        '{"rules": "rules", "sources": [], "models": {"hiring": {"attributes": ["sex"]}}}',
        "rules: rules\nmodels:\n  hiring: &usual {attributes: [sex]}\n  other: *usual\n",
        "---\nrules: rules\nmodels:\n  hiring:\n    attributes:\n    - sex\n...\n",
        "kafka:\n  bootstrap_servers: k\n  topics: a\nmodels: {hiring: {attributes: [sex]}}",
    ],
)
def test_add_takes_yaml_in_any_style(config):
    start_with(config)
    assert (result := run(*SIXTH)).status == 0, result.err
    assert "collections" in settings()["models"]


HIRING = "rules: rules\nmodels:\n  hiring: {favourable: positive, attributes: [sex, job]}\n"
FOR_ALL = ({"model": "*", "by": ["job"], "min_ratio": 0.8}, {"name": "b", "model": "*", "min": 0.1})


def test_a_rule_for_every_model_that_would_break_gets_a_new_version(project):
    start_with(HIRING, *FOR_ALL)
    project.config = CONFIG.absolute()
    project.evaluate()
    project.restart()
    assert "gets the version 1+collections" in run(*SIXTH).out
    text = Path("rules/policy.yaml").read_text()
    assert [rule["model"] for rule in yaml.safe_load(text)["rules"]] == [["hiring"], "*"]
    assert text.startswith("# Agreed in May.\n")
    assert "Checked against the models and the store" in run("rules", "check").out


def test_an_approved_policy_is_not_changed():
    start_with(HIRING, *FOR_ALL, approved_by="The committee")
    before = everything()
    assert "they say `model: [hiring]`" in run(*SIXTH).err
    assert everything() == before


def test_a_write_that_fails_leaves_all_as_it_was(monkeypatch):
    start_with(HIRING, *FOR_ALL)
    before, replace = everything(), os.replace

    def fail_last(source, target):
        if "risk-flags" in str(target):
            raise OSError("No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", fail_last)
    assert "No space left" in run(*SIXTH).err
    assert everything() == before


def test_outcomes_are_not_joined_to_a_tables_own_serial_number(database):
    database.execute("CREATE TABLE d (id int, application_id int, decision int, created_at text)")
    database.execute("CREATE TABLE o (application_id int, label int, created_at text)")
    at = {"created_at": "2026-01-05 10:00"}
    rows = [{"id": n, "application_id": 9 - n, "decision": n % 2} | at for n in range(10)]
    database.insert("d", rows)
    database.insert("o", [{"application_id": n, "label": n % 2} | at for n in range(10)])
    assert "If outcomes name their decision by application_id" in from_table(database, "d").out
    assert "set its fields.id to application_id" in from_table(database, "o", "--add").err
    CONFIG.write_text(CONFIG.read_text().replace("fields: {", "fields: {id: application_id, "))
    assert from_table(database, "o", "--add").status == 0


def test_outcomes_never_turn_stored_labels_round(database):
    start_with(HIRING)
    database.execute("CREATE TABLE o (decision_id text, defaulted integer, updated_at text)")
    database.insert("o", [{"decision_id": "a", "defaulted": 1, "updated_at": "2026-01-05 10:00"}])
    Path("fairgauge.db").touch()
    assert "meant the opposite" in from_table(database, "o", "--add").err
    Path("fairgauge.db").unlink()
    assert from_table(database, "o", "--add").status == 0
    assert settings()["models"]["hiring"]["label_values"]["positive"] == ["0", "false"]
    assert "already reads these rows" in from_table(database, "o", "--add").err
