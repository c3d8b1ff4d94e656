"""`send` to the real process and to a real broker, compared with `ingest`."""

import json

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from fairgauge.base.errors import InputError
from fairgauge.cli.send import send
from kafka import KafkaConsumer, TopicPartition
from support.ports import free_port

SHEET = """Decisions in January
Time;Score;SEX;Label;Name
13/01/2026;0,75;F;1;a
02/01/2026;0,25;M;0;b
;0,9;F;;c
03/01/2026;;F;;d
04/01/2026;80%;M;maybe;e
"""


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    (tmp_path / "sheet.csv").write_text(SHEET)
    return tmp_path / "sheet.csv"


def run(*arguments):
    app = typer.Typer()
    app.command()(send)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def refusal(*arguments):
    error = run(*arguments).exception
    assert isinstance(error, InputError), error
    return str(error)


def test_a_row_that_is_only_a_subject_is_sent_as_a_subject_record(project, service, tmp_path):
    path = tmp_path / "mixed.csv"
    path.write_text("id,subject,decision,sex,time\n1,p,1,,2026-01-05\n,p,,F,2026-01-01\n")
    sent = run(path, "--url", service.start().url, "--config", project.config, "--format", "json")
    assert (json.loads(sent.stdout)["accepted"], project.sizes("sex")) == (2, {"F": 1})


def test_a_spreadsheet_without_ids_gives_what_ingest_gives(project, service, sheet):
    service.start()
    sent = json.loads(run(sheet, "--url", service.url, "--format", "json").stdout)
    assert (sent["accepted"], sent["rejected"], sent["parts_rejected"]) == (3, 2, 1)
    assert sorted(problem["lines"] for problem in sent["problems"]) == [[5], [6], [7]]
    loaded = project.run("ingest", sheet, "--format", "json").json
    assert [loaded[key] for key in ("accepted", "duplicates", "conflicts")] == [0, 3, 0]

    again = run(sheet, "--url", service.url, "--config", project.config).stdout
    assert "0 accepted, 3 duplicates, 2 rejected." in again
    assert "1 row (line 5): no time" in again
    timed = run(sheet, "--url", service.url, "-c", project.config, "--time", "2026-01-05").stdout
    assert "1 accepted, 3 duplicates, 1 rejected." in timed
    assert project.run("ingest", sheet, "--time", "2026-01-05", "--format", "json").json == {
        **loaded,
        "duplicates": 4,
        "rejected": 1,
    }

    frame = pd.DataFrame({"Time": pd.to_datetime(["2026-01-02"] * 2), "Score": [0.1, 0.9]})
    frame["Sex"] = ["F", "M"]
    frame.to_excel("rows.xlsx", index=False)
    frame.to_json("rows.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_parquet("rows.parquet")
    for file in ("rows.xlsx", "rows.jsonl", "rows.parquet"):
        assert "2 accepted, 0 duplicates, 0 rejected." in run(file, "--url", service.url).stdout
        loaded = project.run("ingest", file, "--format", "json").json
        assert [loaded[key] for key in ("accepted", "duplicates", "conflicts")] == [0, 2, 0]

    for decision, counts in ((1, "1 accepted, 0 duplicates"), (0, "0 accepted, 1 duplicate")):
        sheet.write_text(f"ID,time,decision\n1,2026-01-02,{decision}\n")
        result = run(sheet, "--url", service.url)
        assert f"{counts}, 0 rejected." in result.stdout
        assert ("1 row differed" in result.stderr) == (decision == 0)


def test_a_topic_gets_only_the_configured_columns(project, sheet, cluster):
    address, topic = cluster.address, cluster.name("events")
    cluster.create(events=1)
    project.configure(kafka={"bootstrap_servers": address, "topics": [topic]})
    for how in (("--config", project.config), ("--bootstrap-servers", address)):
        result = run(sheet, "--topic", topic, *how)
        assert "3 accepted by the broker, 2 rejected." in result.stdout, result.exception
    assert f"did you mean '{topic}'" in refusal(sheet, "--topic", topic[:-1], *how)

    consumer = KafkaConsumer(
        bootstrap_servers=address, auto_offset_reset="earliest", consumer_timeout_ms=20_000
    )
    consumer.assign([TopicPartition(topic, 0)])
    events = [json.loads(next(consumer).value) for _ in range(10)]
    consumer.close()
    reports = [event["fairgauge_lost"] for event in events if "fairgauge_lost" in event]
    assert [report["id"] for report in reports[:2]] == [report["id"] for report in reports[2:]]
    events = [event for event in events if "fairgauge_lost" not in event]
    assert [event["id"] for event in events[:3]] == [event["id"] for event in events[3:]]
    assert events[0] | {"id": None, "fairgauge_file": None} == {
        "id": None,
        "fairgauge_file": None,
        "model": "hiring",
        "time": "2026-01-13T00:00:00+00:00",
        "score": "0.75",
        "sex": "F",
        "label": "1",
    }


def test_back_pressure_is_waited_out_and_a_refusal_says_where_it_stopped(sheet, hook, monkeypatch):
    answers = iter([(503, {"retry-after": "0"}), 429, 413, 401])
    hook.answer = lambda request: 204 if request.path.endswith("/v1/files") else next(answers)
    monkeypatch.setenv("FAIRGAUGE_TOKEN", "s3cret")
    message = refusal(sheet, "--url", hook.url)
    assert "refuses access" in message
    assert "from line 3" in message
    assert "s3cret" not in message
    assert [len(request.body.splitlines()) for request in hook.requests[1:]] == [3, 3, 3, 1]
    assert hook.requests[0].headers["authorization"] == "Bearer s3cret"


def test_mistakes_get_a_message(sheet, hook):
    nowhere = f"127.0.0.1:{free_port()}"
    assert "either --url or --topic" in refusal(sheet)
    assert "needs --bootstrap-servers" in refusal(sheet, "--topic", "t")
    assert "http://" in refusal(sheet, "--url", nowhere)
    assert "cannot be reached" in refusal(sheet, "--url", f"http://{nowhere}", "--wait", 0)
    assert "not a receipt" in refusal(sheet, "--url", hook.url)
    assert "--token-file" in refusal(sheet, "--url", hook.url, "--token-file", "absent")
    assert "Kafka" in refusal(sheet, "--topic", "t", "--bootstrap-servers", nowhere, "--wait", 0)
    sheet.write_text("id,time,decision\n1,03/04/2026,1\n")
    assert "--date-format" in refusal(sheet, "--url", hook.url)
    sheet.write_text("id,decided_at,decision\n1,2026-03-04,1\n")
    assert "--config" in refusal(sheet, "--url", hook.url)
