"""Everything of one team's bears a marker, and the other team looks for it everywhere."""

import base64
import itertools
import json
import re
import signal
import time

import httpx
import pytest

from fairgauge.notify.gauges import of_models
from fairgauge.service.http.api import create_app
from fairgauge.service.runtime import Runtime
from fairgauge.workspace.view import WorkspaceView
from support.ports import free_port
from support.project import DAY, HIRING, HOUR, decisions, policy_text, run
from support.servers import Hook, eventually

MARKER = re.compile(r"zebra-?[a-z]*", re.IGNORECASE)
THEIRS = "zebramodel"
MODELS = {"hiring": HIRING, THEIRS: HIRING | {"attributes": ["sex", "zebraattribute"]}}
TOKENS = {"ours": ["hiring"], "theirs": [THEIRS], "all": ["*"]}
THEIR_RULE = {
    "name": "zebrarule",
    "model": THEIRS,
    "by": ["zebraattribute"],
    "min_ratio": 0.8,
    "receivers": ["zebragone", "zebradown"],
    "labels": {"team": "zebralabel"},
}


def markers(text):
    charts = re.findall(r"data:image/svg\+xml;base64,([^\"]*)", text)
    text = re.sub(r"base64,[^\"]*", "", text) + b"".join(map(base64.b64decode, charts)).decode()
    return set(MARKER.findall(text))


def unfair(model, **group):
    low = decisions(5, 50, sex="F", model=model, **group)
    return low + decisions(40, 50, sex="M", model=model, **dict.fromkeys(group, "other"))


class Teams:
    """Two teams with policies of their own, and one that they share and that keeps changing."""

    def __init__(self, project, ours, gone):
        self.project, self.hook, gone.answer = project, ours, lambda request: 410
        receivers = {"ourhook": ours.url, "zebragone": gone.url}
        receivers["zebradown"] = f"http://127.0.0.1:{free_port()}"
        self.settings = {
            "models": MODELS,
            "receivers": [{"name": n, "kind": "webhook", "url": u} for n, u in receivers.items()],
            "access": {
                "tokens": [
                    {"name": name, "token": name * 8, "models": m, "may": ["read", "write", "act"]}
                    for name, m in TOKENS.items()
                ]
            },
        }
        self.settings["receivers"][2]["rules"] = ["zebrarule"]
        project.configure(**self.settings)
        self.start = project.now = time.time() - HOUR
        self._live_through_changes()

    def _live_through_changes(self):
        project = self.project
        exception = {
            "group": {"sex": "zebraexcepted"},
            "until": self.start + DAY,
            "reason": "zebraexception",
        }
        ours = {"min_ratio": 0.8, "receivers": ["ourhook"]}
        shared = {"model": [*MODELS], "exceptions": [exception]}
        shared |= {"receivers": ["ourhook", "zebradown"]}
        everyones = ours | {"name": "everyones", "model": "*", "exceptions": [exception]}
        everyones |= {"only_for": {"gives": "decisions"}}
        of_their_kind = {"model": "*", "only_for": {"attributes": "zebraattribute"}}
        idle = {"name": "zebraidle", "model": "*", "only_for": {"values": "zebravalue"}}
        project.policy(THEIR_RULE | of_their_kind, idle, name="zebrakinds", file="k.yaml")
        leaving = ours | shared | {"name": "leaving"}
        left = THEIR_RULE | {"name": "leaving", "where": {"zebraattribute": "zebrafilter"}}
        their_words = {"reason": "zebrareason", "approved_by": "zebraapprover"}
        our_words = {"reason": "Agreed with counsel", "approved_by": "Risk committee"}
        project.policy(THEIR_RULE, name="zebrapolicy", version="zebraversion", file="z.yaml")
        project.send(*unfair("hiring"), *unfair(THEIRS, zebraattribute="zebragroup"))
        project.send({"id": 1, "model": THEIRS, "decision": "zebrarejected"})
        project.send({"id": 1, "model": "zebrastranger", "decision": 1})
        for version, (rules, words) in enumerate(
            [
                ([ours | shared, everyones, leaving, THEIR_RULE], our_words),
                ([ours, everyones, leaving, THEIR_RULE | {"min_ratio": 0.7}], their_words),
                ([ours | {"min_ratio": 0.85}, everyones, left], our_words),
                ([ours | {"min_ratio": 0.85}, everyones, left, THEIR_RULE], their_words),
            ],
            1,
        ):
            text = policy_text(*rules, name="company", version=str(version), **words)
            (project.rules / "company.yaml").write_text(f"# zebracomment\n{text}")
            project.evaluate(after=60)
        their_alert = next(alert["id"] for alert in project.alerts() if alert["model"] == THEIRS)
        project.send({"id": "zebraid", "model": THEIRS, "decision": 1, "sex": "M"})
        project.send(*decisions(1, 1, model=THEIRS, sex="F", time=self.start - 2 * DAY))
        project.restart()
        period = "--from", int(self.start - 3 * DAY), "--to", int(self.start - DAY)
        for command in (
            ("alerts", "note", their_alert, "zebranote", "--by", "zebraauthor"),
            ("retract", "--model", THEIRS, *period, "--reason", "zebrarepair"),
            ("erase", "--model", THEIRS, "--id", "zebraid", "--reason", "zebraerasure"),
        ):
            assert project.run(*command).status == 0

    def report(self, *options):
        period = "--from", int(self.start - 3 * DAY), "--to", int(time.time() + 1)
        result = self.project.run("report", *period, *options)
        assert result.status == 0, result.err
        return result


@pytest.fixture
def teams(project, owned):
    return Teams(project, owned(Hook()), owned(Hook()))


def requests_of(routes, described, alert_ids, start):
    """Every route, with the team's own names, the other's, and near misses that invite a hint."""
    period = {"from": int(start - 9 * DAY), "to": int(start - 8 * DAY)}
    for (method, path), model in itertools.product(routes, (None, "hiring", THEIRS, "ebramodel")):
        named = {"model": model} if model else {}
        queries = [named, named | {"at": int(start + 150)}, named | {"by": "ebraattribute"}]
        queries += [named | {"where": pair} for pair in ("ebraattribute=ebragroup", "sex=ebra")]
        bodies = [None]
        if method != "GET":
            queries = [named | {"id": "none", "subject": "none"}]
            bodies = [
                named | {"id": "new", "decision": "?"},
                named | period | {"reason": "r", "where": {"ebraattribute": "ebragroup"}},
                named | {"version": 1, "source": "s", "until": "done", "buckets": [{}]},
                {"text": "a note"},
                named,
            ]
        # A parameter that the route lacks would have it refused before it looks at anything.
        parameters = described.get(path, {}).get(method.lower(), {}).get("parameters", ())
        taken = {parameter["name"] for parameter in parameters}
        kept = {tuple(pair for pair in query.items() if pair[0] in taken) for query in queries}
        queries = [*map(dict, sorted(kept, key=str))]
        ids = alert_ids if "{" in path and not model else alert_ids[:1]
        for number, query, body in itertools.product(ids, queries, bodies):
            yield (
                method,
                re.sub("{.*?}", str(number), path.replace("{action}", "note")),
                query,
                body,
            )


def test_no_route_page_gauge_or_message_holds_anything_of_another_team(
    teams, project, service, cluster
):
    app = create_app(Runtime(project.workspace, "http://127.0.0.1"))
    routes = [(method, route.path) for route in app.routes for method in route.methods - {"HEAD"}]
    assert {("GET", "/"), ("POST", "/alerts/{alert_id}/{action}")} <= {*routes}
    alerts = {alert["id"]: alert["model"] for alert in project.alerts()}
    cluster.create(zebratopic=1)
    cluster.send("zebratopic", [*decisions(1, 1, sex="F"), b"{zebrabroken"])
    kafka = cluster.settings("zebratopic")
    kafka["topics"] = [{"name": cluster.name("zebratopic"), "model": THEIRS}]
    project.configure(**teams.settings, kafka=kafka, evaluate_every="2s")
    client = httpx.Client(base_url=service.start().url, trust_env=False, timeout=60)

    def ask(token, method, path, query=None, body=None):
        headers = {"authorization": f"Bearer {token * 8}", "origin": service.url}
        return client.request(method, path, params=query, json=body, headers=headers)

    def seen_by(token, asked):
        found = {}
        for method, path, query, body in asked:
            answer = ask(token, method, path, query, body)
            assert answer.status_code < 500, (method, path, query, body)
            text = answer.text + str(answer.headers)
            if THEIRS in f"{query} {body}":  # A refusal may repeat what it was asked for.
                text = re.sub(f"('|&#39;){THEIRS}\\1", "", text, count=1)
            found |= dict.fromkeys(markers(text), (method, path, query, body))
        return found

    with client:
        rows = [{"attributes": {"sex": "F"}, "decision": 1, "n": 3}]
        buckets = [{"start": int(teams.start - DAY) // HOUR * HOUR, "rows": rows}]
        counts = {"version": 1, "model": THEIRS, "source": "zebrasource", "buckets": buckets}
        assert ask("theirs", "POST", "/v1/counts", body=counts | {"until": teams.start}).is_success
        # The other team breaks its file, a copy of ours and the configuration. We mistype a name.
        (project.rules / "z.yaml").write_text("policy: zebrapolicy\nzebrakey: 1")
        (project.rules / "zebrafile.yaml").write_text(
            policy_text(THEIR_RULE | {"metric": "zebrametric"}, name="ours")
        )
        project.policy({"min_ratio": 0.8, "receivers": ["typo"]}, name="new", file="new.yaml")
        project.config.write_text(project.config.read_text() + "zebrasetting: 1\n")
        service.process.send_signal(signal.SIGHUP)
        warnings = {"zebrakey", "zebrasetting", "zebragone", "zebradown", "zebratopic"}
        eventually(lambda: warnings <= markers(ask("all", "GET", "/?model=hiring").text))
        eventually(lambda: 'id="drawing"' not in ask("all", "GET", "/?model=hiring").text)

        asked = [*requests_of(routes, app.openapi()["paths"], [*alerts], teams.start)]
        # The search finds every kind of marker, for a token that may see them.
        pages = [("GET", f"/alerts/{n}", None, None) for n, m in alerts.items() if m == THEIRS][:2]
        pages.append(("GET", "/", {"model": THEIRS}, None))
        pages += [each for each in asked if each[0] == "GET" and "{" not in each[1] and not each[2]]
        planted = (
            "model rule policy version reason approver attribute group label rejected stranger"
        )
        planted += " note author repair erasure source topic gone down key metric file setting"
        assert {f"zebra{kind}" for kind in planted.split()} - seen_by("all", pages).keys() == set()

        assert seen_by("ours", asked) == {}
        ours = ask("ours", "GET", "/", {"model": "hiring"}).text
        assert "is not a receiver; choose from &#39;ourhook&#39;<" in ours
        assert "those of version 3, approved by Risk committee: Agreed with counsel" in ours
    eventually(lambda: any("resolution" in a["annotations"] for a in teams.hook.alerts))
    our_messages = [a for a in teams.hook.alerts if a["labels"]["model"] == "hiring"]
    assert markers(json.dumps(our_messages)) == set()


def test_a_report_and_bundle_for_one_model_hold_nothing_of_another(teams, project):
    folder = project.folder / "bundle"
    teams.report("--model", "hiring", "--bundle", folder)
    files = {path.name: path.read_text() for path in folder.iterdir()}
    assert {name: markers(text) for name, text in files.items() if markers(text)} == {}
    assert run("verify", folder).status == 0

    part = json.loads(files["findings.json"])
    whole = teams.report("--format", "json")
    planted = "rule policy reason approver exception excepted filter down rejected repair"
    assert {f"zebra{kind}" for kind in planted.split()} <= markers(whole.out)
    assert part["verdicts"] == [
        verdict | {"to": ours["to"]}
        for verdict, ours in zip(
            (v for v in whole.json["verdicts"] if v["model"] == "hiring"),
            part["verdicts"],
            strict=True,
        )
    ]
    company = [stage for stage in whole.json["policies"] if stage["policy"] == "company"]
    assert [(s["sha256"], s["extract"]) for s in part["policies"]] == [
        (stage["sha256"], True) for stage in company
    ]
    assert [(stage["approved_by"], stage["changes"]) for stage in part["policies"]] == [
        ("Risk committee", None),
        ("(withheld)", []),
        (
            "Risk committee",
            [
                "four-fifths: sex ratio: 0.80 -> 0.85, stricter",
                "leaving: removed (favourable rate by sex over 7d, ratio of at least 0.80), looser",
            ],
        ),
        ("(withheld)", []),
    ]
    assert part["feed"]["events"]["accepted"] == 100


@pytest.mark.parametrize("has_brought_rows", [False, True])
def test_a_source_without_model_holds_back_every_team_but_is_named_only_to_those_it_has_fed(
    project, has_brought_rows
):
    source = {"name": "zebrasource", "sql": "sqlite:///z.db", "table": "decisions", "cursor": "n"}
    project.configure(models=MODELS, sources=[source])
    project.policy({"model": "*", "min_ratio": 0.8, "unknown_for": "0s"})
    project.send(*decisions(25, 50, sex="F", model="hiring"))
    project.send(*decisions(25, 50, sex="M", model="hiring"))
    if has_brought_rows:  # Its first load has begun, with the other team's rows.
        insert = "INSERT INTO source_feeds VALUES ('zebrasource', ?, 0, NULL)"
        project.store.database.change(insert, (THEIRS,))
    snapshot = project.evaluate(after=60)

    def seen_by(models):
        view = WorkspaceView(project.workspace, models)
        gauges = of_models([*snapshot.health, *snapshot.fairness], models or [*MODELS])
        return json.dumps([view.status(None, project.now), view.alert_records(), gauges])

    ours = seen_by(["hiring"])
    assert markers(ours) == set()
    assert "unable to judge model hiring" in ours
    assert "a source without `model` has not been read to its end" in ours
    assert ("zebrasource" in seen_by([THEIRS])) == has_brought_rows
    assert "zebrasource" in seen_by(None)

    project.restart()
    period, folder = ("--from", "2026-03-01", "--to", "2026-03-03"), project.folder / "bundle"
    assert project.run("report", *period, "--model", "hiring", "--bundle", folder).status == 0
    assert markers("".join(path.read_text() for path in folder.iterdir())) == set()
    assert run("verify", folder).status == 0


def test_a_shared_rules_exception_is_shown_to_the_team_whose_alert_it_covers(project):
    project.configure(models=MODELS)
    exceptions = [
        {"group": {"sex": group}, "until": project.now + DAY, "reason": reason}
        for group, reason in (("X", "zebraexception"), ("F", "Retraining"))
    ]
    # YAML's anchors and merges must survive the loss of the rule that they stand in.
    (project.rules / "policy.yaml").write_text(
        "schema: 1\npolicy: company\nversion: 2026.10\nrules:\n"
        f"- &base {{name: zebrarule, model: {THEIRS}, metric: favourable_rate, by: sex,\n"
        "   window: 7d, min_ratio: 0.8, evidence: observed}\n"
        f"- {{<<: *base, name: shared, model: '*', exceptions: {json.dumps(exceptions)}}}\n"
    )
    project.send(*unfair("hiring"))
    project.evaluate()
    project.restart()
    folder = project.folder / "bundle"
    period = "--from", "2026-03-01", "--to", "2026-03-03"
    assert project.run("report", *period, "--model", "hiring", "--bundle", folder).status == 0
    extract = (folder / "policy-1.yaml").read_text()
    assert (markers(extract), "Retraining" in extract, "'2026.10'" in extract) == (
        set(),
        True,
        True,
    )
    assert run("verify", folder).status == 0


def test_a_policy_that_is_all_one_models_is_bundled_as_written(project):
    project.configure(models=MODELS)
    text = f"# Our comment\n{policy_text({'min_ratio': 0.8})}"
    (project.rules / "policy.yaml").write_text(text)
    project.policy(THEIR_RULE | {"receivers": None}, name="zebrapolicy", file="z.yaml")
    folder = project.folder / "bundle"
    period = "--from", "2026-03-01", "--to", "2026-03-03"
    assert project.run("report", *period, "--model", "hiring", "--bundle", folder).status == 0
    assert [path.read_text() for path in folder.glob("policy-*")] == [text]
