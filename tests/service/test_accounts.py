"""What the status, the pages and the gauges say of rows that are not counted as they should be."""

import logging
import re

import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.ledger import Ledger
from fairgauge.workspace import repairing
from support.project import DAY, HIRING, NOW, decisions
from support.routes import serving
from support.servers import eventually, samples

ALL, TEAM = ({"authorization": f"Bearer {letter * 20}"} for letter in "at")
TOKENS = [
    {"name": "all", "token": "a" * 20, "may": ["read", "write"], "models": ["*"]},
    {"name": "team", "token": "t" * 20, "may": ["read", "write"], "models": ["hiring"]},
]


def test_the_ledger_and_unconfigured_models_show_everywhere_but_not_to_other_teams(project):
    project.configure(models={"hiring": HIRING, "loans": HIRING}, access={"tokens": TOKENS})
    events = [*decisions(1, 3, model="hiring"), {"model": "hiring", "id": "x", "decision": "?"}]
    events += [*decisions(0, 1234, model="<b>cards"), *decisions(0, 1, model="loans")]
    with serving(project) as http:
        http.post("/v1/events", json=events, headers=ALL)
        http.post("/v1/events?model=fraud", json=decisions(0, 7), headers=ALL)
        status = http.get("/v1/status", headers=ALL).json()
        assert status["ledgers"]["hiring"] == Ledger(4, counted=3, lost=1).describe()
        found = [(each["model"], each["rows"]) for each in status["unconfigured_models"]]
        assert found == [("<b>cards", 1234), ("fraud", 7)]
        assert "<td>&lt;b&gt;cards</td>" in http.get("/", headers=ALL).text

        def gauge(name, **labels):
            return samples(http.get("/metrics", headers=ALL).text, name, **labels)

        eventually(lambda: gauge("unconfigured_rows", model="fraud") == [7])
        assert gauge("ledger_rows", model="hiring") == [4, 3, 0, 0, 1]
        for path in ("/v1/status", "/", "/?model=hiring", "/metrics"):
            text = http.get(path, headers=TEAM).text
            assert ("ledger" in text, "cards" in text, "loans" in text) == (True, False, False)
    out = " ".join(project.run("status").out.split())
    assert "hiring: 4 arrived = 3 counted + 0 repeats + 0 waiting + 1 lost." in out
    assert "Model 'fraud' is not configured" in out


def test_requests_without_a_valid_token_leave_a_trace_and_change_no_verdict(project, caplog):
    project.configure(access={"tokens": TOKENS})
    project.policy({"min_ratio": 0.8})
    with serving(project) as http:
        logging.getLogger("fairgauge").addHandler(caplog.handler)
        http.post(
            "/v1/events", json=decisions(20, 40, sex="F") + decisions(20, 40, sex="M"), headers=ALL
        )
        for _ in range(30):
            http.post("/v1/events", json=decisions(0, 9), auth=("kserve", "stale-s3cret"))
        assert samples(
            http.get("/metrics", headers=ALL).text, "denied_requests_total", needs="write"
        ) == [30]
        assert "have had no valid token: 30" in http.get("/", headers=ALL).text
        status = http.get("/v1/status", headers=ALL).json()
        logging.getLogger("fairgauge").removeHandler(caplog.handler)
    assert {verdict["status"] for verdict in status["verdicts"]} == {"ok"}
    (record,) = {each for each in caplog.records if "valid token" in each.getMessage()}
    assert "s3cret" not in str(vars(record))


def test_the_page_tells_overflow_from_unknown(project):
    project.configure({"attributes": {"sex": {"max_values": 1}}})
    project.policy({"min_ratio": 0.8})
    with serving(project) as http:
        http.post(
            "/v1/events", json=decisions(0, 5, sex="F") + decisions(0, 3, sex="M") + decisions(0, 2)
        )

        def page_text():
            return " ".join(re.sub("<[^>]*>", " ", http.get("/?model=hiring").text).split())

        eventually(lambda: "sex (overflow) four-fifths 3 30.0%" in page_text())
        assert "sex (unknown) four-fifths 2 20.0%" in page_text()


@pytest.mark.each_store
@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"threshold": 0.7}, "threshold"),
        ({"attributes": {"race": {}, "sex": {"aliases": {"W": "F"}}}}, "attributes.sex.aliases"),
        ({"label_values": {"positive": ["0"], "negative": ["1"]}}, "label_values"),
    ],
)
def test_the_status_says_how_many_were_counted_under_an_old_setting(project, change, key):
    def notices():
        project.evaluate()
        return project.workspace.status(None, project.now)["notices"]

    def scored(tag, size, at):
        return [{"id": f"{tag}{n}", "score": 0.6, "sex": "W", "time": at} for n in range(size)]

    project.policy({"min_ratio": 0.8})
    old = scored("a", 50, NOW - DAY)
    project.send(*old, *scored("b", 9, NOW - 2 * DAY), *scored("too old", 5, NOW - 20 * DAY))
    assert notices() == []
    project.configure(change)
    project.send(*scored("c", 30, NOW))
    (notice,) = notices()
    assert f"a changed {key}, and its rules still read 59 decisions" in notice
    assert f"replay --topic TOPIC --from {format_time(NOW + 1800 - 7 * DAY)}" in notice
    for _ in range(2):
        repair = repairing.new_repair("replace", "ana", "recount", "test")
        project.store.intake.commit(project.batch(old), NOW, repair)
        assert "still read 9 decisions" in notices()[0]
    project.configure()
    assert "still read 80 decisions" in notices()[0]
    project.now += 8 * DAY
    assert notices() == []
