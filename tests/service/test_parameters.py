"""No query parameter is passed over, and `/v1/groups` narrows by `where`."""

import re
import time

import pytest

from fairgauge.counts.ledger import Ledger
from support.project import HOUR, Project, run
from support.routes import KINDS, as_counts, serving

REGION = {"region": {"aliases": {"N": "North"}}, "age": {"bins": [40]}}


def with_region(model):
    attributes = model["attributes"]
    by_name = attributes if isinstance(attributes, dict) else {name: {} for name in attributes}
    return model | {"attributes": by_name | REGION}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """Each kind of model twice: with everyone, and as KIND-north with only the north."""
    project = Project(tmp_path_factory.mktemp("parameters"))
    models = {
        name + twin: with_region(kind.model)
        for name, kind in KINDS.items()
        for twin in ("", "-north")
    }
    project.configure(
        models=models | dict.fromkeys(["lossy", "twin"], KINDS["yes-no"].model), evaluate_every="1h"
    )
    with serving(project) as client:
        for name, kind in KINDS.items():
            events = [
                kind.event(f"d{n}", time.time() - 3 * HOUR, "FM"[n % 2], n % 5 < n % 3)
                | {"region": ["North", "South", None][n % 3], "age": 20 + n % 50}
                | {"label": kind.label, "sex": "FM"[n % 2] if n % 7 or name != "probable" else None}
                for n in range(120)
            ]
            north = [event for event in events if event["region"] == "North"]
            for model, sent in ((name, events), (f"{name}-north", north)):
                assert not client.post(f"/v1/events?model={model}", json=sent).json()["rejected"]
        yield client


pytestmark = pytest.mark.server


def groups(http, query):
    answer = http.get(f"/v1/groups?{query}")
    assert answer.status_code == 200, answer.text
    return answer.json()


def test_every_route_of_the_api_refuses_a_parameter_that_it_lacks(http):
    paths = http.get("/openapi.json").json()["paths"]
    routes = [(m, path) for path in paths if path.startswith("/v1/") for m in paths[path]]
    assert len(routes) >= 15
    for method, path in routes:
        url = re.sub(r"\{\w+\}", "1", path.replace("{action}", "note"))
        answer = http.request(method, f"{url}?colour=red")
        assert answer.status_code == 400, path
        assert "no query parameter 'colour'" in answer.json()["error"], path


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("/v1/groups?model=scores&wehre=sex=F", "did you mean 'where'?"),
        ("/v1/groups?model=scores&sex=F", "choose from 'model', 'by', 'where', 'from'"),
        ("/v1/groups?model=scores&model=ranks", "model: takes one value, but was given 2 times"),
        ("/v1/repairs?model=scores", "this route takes none"),
        ("/?model=scores&model=ranks", "takes one value"),
        ("/v1/groups?model=scores&where=F", "where takes ATTRIBUTE=VALUE"),
        ("/v1/groups?model=scores&where=regoin=N", "did you mean 'region'?"),
        ("/v1/groups?model=scores&where=region=East", "it has 'North', 'South'"),
        ("/v1/groups?model=probable&where=sex=F", "by probability"),
    ],
)
def test_a_refusal_names_the_fix(http, url, words):
    answer = http.get(url)
    assert answer.status_code == 400
    assert words in answer.text


@pytest.mark.parametrize("path", ["/", "/metrics", "/livez", "/healthz", "/openapi.json"])
def test_pages_and_probes_pass_over_what_others_add(http, path):
    assert http.get(f"{path}?utm_source=mail&utm_source=chat").status_code == 200


def test_what_is_refused_for_a_parameter_counts_as_lost(http):
    events = [KINDS["yes-no"].event("x", time.time() - 3 * HOUR, "F", True) | {"model": "lossy"}]
    (counts,) = as_counts("lossy", [events[0] | {"time": "2026-01-01T00:00:00Z"}])
    ledgers = http.runtime.workspace.store.ledgers
    before = ledgers.by_model(time.time())["lossy"]
    assert http.post("/v1/events?replce=true", json=events).status_code == 400
    assert http.post("/v1/counts?adds=true", json=counts).status_code == 400
    assert ledgers.by_model(time.time())["lossy"] == before.plus(Ledger(arrived=2, lost=2))


def test_send_works_with_the_address_of_the_events_route(http, tmp_path):
    (file := tmp_path / "log.csv").write_text("time,sex,decision\n2026-01-05T10:00:00Z,F,1\n")
    url = http.base_url.join("/v1/events?model=lossy")
    assert run("send", file, "--url", url, "--format", "json").json["accepted"] == 1


def test_send_takes_a_query_in_any_order(http, database):
    database.execute("CREATE TABLE log (time text, sex text, decision integer)")
    rows = [{"time": f"2026-02-05T10:{n:02}Z", "sex": "F", "decision": 1} for n in range(30)]
    database.insert("log", rows)
    command = "send", "--sql", database.url, "--url", http.base_url, "--model", "lossy"
    query = "--query", "select * from log order by random()", "--format", "json"
    assert [run(*command, *query).json["accepted"] for _ in range(2)] == [30, 0]


@pytest.mark.parametrize("by", ["", "&by=sex", "&by=sex&by=region"])
@pytest.mark.parametrize("kind", KINDS)
def test_where_gives_what_a_model_of_only_those_people_has(http, kind, by):
    narrowed = groups(http, f"model={kind}&where=Region=n&scores=true{by}")
    assert narrowed["where"] == {"region": ["North"]}
    assert narrowed["groups"] == groups(http, f"model={kind}-north&scores=true{by}")["groups"]
    assert narrowed["groups"] != groups(http, f"model={kind}&scores=true{by}")["groups"]


def test_values_of_one_attribute_add_and_attributes_intersect(http):
    def size(query):
        return sum(group["size"] for group in groups(http, f"model=yes-no&{query}")["groups"])

    assert groups(http, "model=yes-no")["where"] == {}
    assert size("where=region=South&where=region=(unknown)") == 80
    assert size("where=region=South&where=sex=F") == 20
    young = groups(http, "model=yes-no&by=age")["groups"][0]
    assert size(f"where=age={young['group']['age']}") == young["size"]
    assert size("where=region=South&to=2020-01-01") == 0


def test_events_go_to_each_model_that_the_query_names_or_are_lost_to_each(http):
    def ledgers():
        return http.runtime.workspace.store.ledgers.by_model(time.time())

    def post(id_, more=""):
        event = KINDS["yes-no"].event(id_, time.time() - 3 * HOUR, "F", True)
        return http.post(f"/v1/events?model=lossy&model=twin&model=lossy{more}", json=event)

    before = ledgers()
    assert post("taken").json() == {"accepted": 1, "duplicates": 0, "rejected": []}
    assert post("refused", "&model=lost").status_code == 400
    change = Ledger(arrived=2, counted=1, lost=1)
    for name in ("lossy", "twin"):
        assert ledgers()[name] == before.get(name, Ledger()).plus(change)
