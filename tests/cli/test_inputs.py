"""Pipes, queries and object stores give what the same rows give in a file."""

import csv
import gzip
import io
import json
import os
import random
import sys
import tempfile
import threading

import pyarrow as pa
import pytest
from pyarrow import parquet

from fairgauge.base.times import format_time
from support.project import HOUR, NOW, run

AUDIT = "-a", "sex", "--score", "score", "--threshold", "0.5", "--format", "json"
COLUMNS = "id text, time text, sex text, score float, label integer"


def applicants(size=120):
    chance = random.Random(1)
    return [
        {"id": f"a{n}", "time": format_time(NOW - 9 * HOUR + 60 * n), "sex": chance.choice("FM")}
        | {"score": round(chance.random(), 3), "label": chance.randrange(2)}
        for n in range(size)
    ]


def without(rows, *names):
    return [{key: value for key, value in row.items() if key not in names} for row in rows]


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_json_lines(rows):
    return "\n".join(map(json.dumps, rows)).encode()


def as_parquet(rows):
    parquet.write_table(pa.Table.from_pylist(rows), data := io.BytesIO())
    return data.getvalue()


def figures(result):
    return {key: result.json[key] for key in ("groups", "models")}


@pytest.fixture
def pipe(monkeypatch):
    """Puts bytes on standard input, and gives the argument that names it."""

    def fill(content):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return "-"

    return fill


@pytest.fixture(scope="module")
def of_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("file") / "log.csv").write_bytes(as_csv(applicants()))
    return figures(run("audit", file, *AUDIT))


@pytest.fixture(params=["pipe", "query"])
def named(request, pipe, database):
    """Gives the arguments that name some rows, as a pipe or as a query."""

    def arguments(rows):
        if request.param == "pipe":
            return [pipe(as_csv(rows))]
        database.execute("DROP TABLE IF EXISTS log")
        database.execute(f"CREATE TABLE log ({COLUMNS})")
        database.insert("log", rows)
        return ["--sql", database.url, "--query", f"select {', '.join(rows[0])} from log"]

    return arguments


def ingest(project, *arguments):
    return run("ingest", *arguments, "-c", project.config, "--format", "json")


def ledger(project):
    return project.store.ledgers.by_model(project.now)["hiring"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("save", [as_csv, as_json_lines, as_parquet])
def test_standard_input_is_known_by_its_first_bytes(pipe, of_file, save, pack):
    result = run("audit", pipe(pack(save(applicants()))), *AUDIT)
    assert figures(result) == of_file
    assert result.json["source"] == "standard input"


def test_json_lines_that_start_with_a_broken_line_lose_only_that(pipe):
    result = run("audit", pipe(as_json_lines(applicants())[9:]), *AUDIT)
    assert sum(group["size"] for group in result.json["groups"]) == 119


def test_a_pipe_from_the_shell_is_read_and_leaves_no_copy(of_file, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    reading, writing = os.pipe()

    def write():
        with os.fdopen(writing, "wb") as end:
            end.write(as_parquet(applicants()))

    threading.Thread(target=write).start()
    assert figures(run("audit", f"/dev/fd/{reading}", *AUDIT)) == of_file
    os.close(reading)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "standard input is empty"),
        (b"\xef\xbb\xbf\r\n", "standard input is empty"),
        (b" sex | score\n-----+------\n F   | 0.5\n(1 row)\n", "give psql --csv"),
        (gzip.compress(as_csv(applicants()))[:-9], "standard input: cannot be read"),
        (as_parquet(applicants())[:-9], "standard input: not a readable Parquet file"),
        (b"\x28\xb5\x2f\xfd...", "zstd -d"),
        (b"sex,score\n\xe9,1\n", "standard input: not utf-8 text"),
    ],
    ids=range(7),
)
def test_a_pipe_that_cannot_be_read_is_named_with_the_cause(pipe, content, words):
    result = run("audit", pipe(content), *AUDIT)
    assert result.status == 2
    assert words in result.err


def test_a_terminal_is_not_waited_for(monkeypatch):
    ours, theirs = os.openpty()
    with os.fdopen(ours), os.fdopen(theirs) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        assert "standard input is a terminal" in run("audit", "-").err


@pytest.mark.each_database
def test_a_table_and_a_query_are_audited_as_the_file_is(database, of_file, monkeypatch):
    database.execute(f"CREATE TABLE log ({COLUMNS.replace('float', 'double precision')})")
    database.insert("log", applicants())
    monkeypatch.setenv("WAREHOUSE", database.url)
    for rows in (["--table", "log"], ["--query", "select * from log order by score;"]):
        assert figures(run("audit", "--sql", "${WAREHOUSE}", *rows, *AUDIT)) == of_file


@pytest.mark.parametrize("command", ["audit", "ingest"])
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a file, or - for standard input"),
        (["log.csv", "--table", "log"], "--table goes with --sql"),
        (["--query", "select 1"], "--query goes with --sql"),
        (["log.csv", "--sql", "URL", "--table", "log"], "a file or --sql, not both"),
        (["--sql", "URL"], "--sql needs --table or --query"),
        (["--sql", "URL", "--table", "log", "--query", "select 1"], "not both"),
        (["--sql", "${NOT_SET}", "--table", "log"], "variable NOT_SET is not set"),
        (["--sql", "", "--table", "log"], "--sql is empty"),
        (["--sql", "URL", "--table", "log", "--sheet", "A"], "--sheet is for a workbook"),
        (["--sql", "URL", "--table", "log", "--encoding", "cp1252"], "--encoding is for CSV"),
        (["postgresql://me:hunter2@db/x"], "goes after --sql"),
        (["https://me:hunter2@example.com/log.csv"], "pipe it in"),
    ],
)
def test_no_option_is_ignored(project, database, command, arguments, words):
    database.execute(f"CREATE TABLE log ({COLUMNS})")
    database.insert("log", applicants(4))
    more = AUDIT if command == "audit" else ["-c", project.config]
    result = run(command, *(database.url if a == "URL" else a for a in arguments), *more)
    assert (result.status, result.out) == (2, "")
    assert words in result.err
    assert "hunter2" not in result.err


def test_standard_input_serves_once_and_no_input_is_written_over(pipe, database):
    assert "not both" in run("audit", pipe(b"a"), "--estimate-labels", "-").err
    database.execute(f"CREATE TABLE log ({COLUMNS})")
    path = database.url.removeprefix("sqlite:///")
    result = run("audit", "--sql", database.url, "--table", "log", "-o", path)
    assert "is an input of this command" in result.err


def test_the_same_rows_in_another_order_change_nothing(project, named):
    rows = applicants()
    rows += [rows[0] | {"id": None}] * 2 + [rows[1] | {"id": None, "time": None}]
    assert ingest(project, *named(rows)).json["accepted"] == 120
    before = project.groups("sex")
    assert ingest(project, *named(rows[::-1])).json["accepted"] == 0
    assert project.groups("sex") == before
    assert (ledger(project).counted, ledger(project).lost) == (120, 3)


def test_labels_without_times_do_not_undo_a_correction_when_sorted_anew(project, named):
    rows = applicants()
    ingest(project, *named(without(rows, "label")))
    labels = [{"id": row["id"], "label": 0} for row in rows]
    assert ingest(project, *named(labels)).json["accepted"] == 120
    (file := project.folder / "correction.csv").write_text("id,label\na0,1\n")
    assert ingest(project, file).json["accepted"] == 1
    assert ingest(project, *named(labels[::-1])).json["accepted"] == 0


def test_two_rows_that_swap_their_labels_are_news(project, named):
    ingest(project, *named(without(applicants(), "label")))
    for labels in ((0, 1), (1, 0)):
        rows = [{"id": f"a{n}", "label": label} for n, label in enumerate(labels)]
        assert ingest(project, *named(rows)).json["accepted"] == 2


def test_rows_without_ids_may_be_sorted_grow_and_be_replaced(project, named):
    rows = without(applicants(150), "id")
    assert ingest(project, *named(rows[:100])).json["accepted"] == 100
    assert ingest(project, *named(rows[:100][::-1])).json["accepted"] == 0
    assert ingest(project, *named(rows[::-1])).json["accepted"] == 50
    rows[7] = rows[7] | {"sex": "X"}
    assert "--replace" in ingest(project, *named(rows)).err
    assert ingest(project, *named(rows), "--replace", "--by", "me").json["taken_out"] == 1
    assert (sum(project.sizes("sex").values()), project.sizes("sex")["X"]) == (150, 1)


def test_replace_corrects_rows_with_ids(project, named):
    ingest(project, *named(rows := applicants()))
    corrected = [row | {"score": 0.9} for row in rows]
    assert ingest(project, *named(corrected), "--replace", "--by", "me").json["replaced"] >= 119
    assert project.groups()[0]["tp"] + project.groups()[0]["fp"] == 120


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_login_reaches_no_output_and_no_store(project, database, monkeypatch):
    database.execute(f"CREATE TABLE log ({COLUMNS})")
    database.insert("log", [*applicants(), applicants()[0] | {"id": "bad", "time": "never"}])
    url = database.engine.url.set(password="hunter2").render_as_string(hide_password=False)
    monkeypatch.setenv("WAREHOUSE", url)
    rows = "--sql", "${WAREHOUSE}", "--query", "select * from log where sex <> 'hunter2'"
    results = [
        ingest(project, *rows, "--replace", "--by", "me"),
        run("audit", *rows, *AUDIT[:6], "--format", "csv"),
        run("rejected", "-c", project.config),
        ingest(project, "--sql", "${WAREHOUSE}", "--table", "absent"),
    ]
    assert [result.status for result in results] == [0, 0, 0, 2]
    stored = b"".join(file.read_bytes() for file in project.folder.glob("fairgauge.db*"))
    assert b"file:query " in stored
    assert "hunter2" not in f"{results}{stored}"


def test_an_object_and_a_prefix_are_read(project, s3, of_file):
    rows = applicants()
    for sex in "FM":
        part = without([row for row in rows if row["sex"] == sex], "sex")
        s3.put(f"log/sex={sex}/part-0.parquet", as_parquet(part))
    s3.put("log/_SUCCESS", "")
    url = s3.put("log.csv.gz", gzip.compress(as_csv(rows)))
    assert figures(run("audit", url, *AUDIT)) == of_file
    assert figures(run("audit", url.removesuffix(".csv.gz") + "/", *AUDIT)) == of_file
    assert ingest(project, url.removesuffix(".csv.gz")).json["accepted"] == 120
    assert ingest(project, url).json["duplicates"] == 120
    damaged = s3.put("log/sex=F/part-1.parquet", "PAR1")
    assert f"{damaged}: not a readable" in ingest(project, url.removesuffix(".csv.gz")).err
