"""Every page of the manual opens with an example, which works and prints what the page shows."""

import json
import re
import shutil

import pandas as pd
import pytest

from fairgauge.config.documents import parse_document
from fairgauge.config.service import Config
from support import lender
from support.manual import ROOT, Reader, assert_shown
from support.ports import free_port
from support.project import run

# A page that needs more than the folder examples/ is followed by a test that names it.
_NAMED_IN_A_TEST = {
    page
    for file in (ROOT / "tests").glob("*/test_*.py")
    for page in re.findall(r'\.follow\("(docs/[\w-]+\.md)"\)', file.read_text())
}
_OTHER_PAGES = sorted({f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - _NAMED_IN_A_TEST)


def _marked(page):
    starts_the_service = "fairgauge serve &\n" in (ROOT / page).read_text()
    return pytest.param(page, marks=pytest.mark.server if starts_the_service else ())


@pytest.mark.parametrize("page", [_marked(page) for page in _OTHER_PAGES])
def test_a_page_works_as_it_is_written(page, tmp_path):
    Reader(tmp_path).follow(page)


def _in_an_empty_folder(folder, stand_ins=None):
    reader = Reader(folder, stand_ins)
    (folder / "fairgauge.yaml").unlink()
    shutil.rmtree(folder / "rules")
    return reader


@pytest.mark.server
def test_the_readme_takes_a_table_to_a_running_service(tmp_path, database, monkeypatch):
    log = pd.read_csv(ROOT / "examples" / "decisions.csv")
    log.assign(updated_at=log["time"]).to_sql("decisions", database.engine, index=False)
    monkeypatch.setenv("WAREHOUSE", database.url)
    monkeypatch.setattr("fairgauge.workspace.drafting.writing.LISTEN", f"127.0.0.1:{free_port()}")

    def has_counted_the_table():
        return "3,360 counted" in run("status").out

    _in_an_empty_folder(tmp_path / "reader").follow("README.md", until=has_counted_the_table)
    assert (tmp_path / "reader" / "audit.html").exists()


def test_three_commands_draft_six_models(tmp_path, database, monkeypatch):
    lender.fill(database, 400)
    lender.write_drops(tmp_path / "drops", nights=2, size=50)
    monkeypatch.setenv("WAREHOUSE", database.url)
    stand_ins = {"/data/drops": str(tmp_path / "drops")}
    _in_an_empty_folder(tmp_path / "reader", stand_ins).follow("docs/init.md")


def test_the_test_alert_arrives_and_every_kind_of_receiver_is_valid(tmp_path, hook):
    Reader(tmp_path, {"http://127.0.0.1:9000/hook": hook.url}).follow("docs/alerts.md")
    assert [alert["status"] for alert in hook.alerts] == ["firing", "resolved"]
    secrets = {"HOOK_SECRET": "whsec_YWJj", "SLACK_URL": hook.url, "PAGERDUTY_KEY": "k"}
    text = (tmp_path / "fairgauge.yaml").read_text()
    assert len(parse_document(Config, text, "alerts.md", secrets).receivers) == 4


def test_the_service_reads_what_is_sent_to_the_topic(tmp_path, cluster):
    cluster.create(decisions=1)
    stand_ins = {
        "localhost:9092": cluster.address,
        "hiring-decisions": cluster.name("decisions"),
        "fairgauge-hiring": cluster.prefix,
    }
    Reader(tmp_path, stand_ins).follow("docs/kafka.md")


def test_the_query_makes_a_body_that_the_service_takes(tmp_path, postgres):
    url = postgres.new_store()
    postgres.execute(
        "CREATE TABLE decisions AS "
        "SELECT timestamptz '2026-03-01Z' + n * interval '10 minutes' AS decided_at, "
        "(ARRAY['F', 'M'])[1 + n % 2] AS sex, (n % 4 = 0)::int AS hired, NULL::int AS outcome "
        "FROM generate_series(1, 200) AS n",
        url,
    )

    def psql(*options):
        files = dict(option.split("=") for option in options if "=" in option)
        ((body,),) = postgres.execute((tmp_path / files["--file"]).read_text(), url)
        (tmp_path / files["--output"]).write_text(json.dumps(body))
        return ""

    Reader(tmp_path, programs={"psql": psql}).follow("docs/scale.md")
    status = run("status", "--config", tmp_path / "fairgauge.yaml").out
    assert "200 counted" in status


@pytest.mark.server
def test_the_client_sends_its_events(tmp_path):
    # tests/deploy/test_client_package.py installs the same file under its own name.
    Reader(tmp_path, {"from fairgauge_client": "from fairgauge"}).follow("docs/feeds.md")


@pytest.mark.server  # It imports the servers' clients, which the quick tests do without.
def test_a_part_of_the_speed_benchmark_runs(tmp_path):
    pytest.importorskip("confluent_kafka")
    Reader(tmp_path, {"benchmarks/speed": f"{ROOT}/benchmarks/speed"}).follow("docs/speed.md")


def test_a_page_without_an_example_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n\nWords.\n\n<!-- not run: slow -->\n```sh\nfairgauge status\n```\n")
    with pytest.raises(AssertionError, match="no example that runs"):
        Reader(tmp_path / "reader").follow(page)


@pytest.mark.parametrize("shown", ["3 accepted", "0 rejected\n2 accepted", "2 accepted ... 1 dup"])
def test_output_that_was_not_printed_fails(shown):
    with pytest.raises(AssertionError, match="the page shows"):
        assert_shown(shown, "2 accepted, 0 duplicates, 0 rejected")
