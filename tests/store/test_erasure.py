"""Erasure, by command and over HTTP."""

import httpx
import pytest

from support.project import HIRING, decisions
from support.stores import contents, sql

pytestmark = pytest.mark.each_store


def test_erasure_takes_a_person_out_of_the_rows_and_the_counts(project):
    project.send(
        {"subject": "PERSON", "sex": "F"},
        {"id": "CASE1", "subject": "PERSON", "score": 1, "label": 1},
        {"id": "CASE2", "score": 1, "sex": "F"},
        {"id": "CASE3", "label": 1},
        {"id": "kept", "score": 0, "sex": "M"},
    )
    assert b"PERSON" in contents(project)
    assert "1 decision and 1 subject attribute" in project.run("erase", "--subject", "PERSON").out
    for case in ("CASE2", "CASE3"):
        assert "Erased 1 decision" in project.run("erase", "--id", case).out
    assert (b"PERSON" in contents(project), b"CASE" in contents(project)) == (False, False)
    assert project.sizes("sex") == {"M": 1}
    assert sql(project, "SELECT CAST(sum(n) AS BIGINT) FROM scores") == [(1,)]
    assert project.store.health.feeds()["hiring"].waiting == 0


def ids(project):
    return [id_ for (id_,) in sql(project, "SELECT id FROM decisions ORDER BY id")]


def six_people(project):
    project.send(*({"id": n, "subject": f"s{n}", "decision": 1} for n in range(1, 7)))


def test_every_id_and_subject_that_is_named_is_erased_once(project):
    six_people(project)
    result = project.run("erase", "--id", 1, "--id", 2, "--id", 3, "--id", " 1")
    assert "Erased 3 decisions" in result.out
    result = project.run("erase", "--subject", "s4", "--subject", "s5", "--subject", "s4")
    assert "Erased 2 decisions" in result.out
    assert (ids(project), project.groups()[0]["size"]) == (["6"], 1)


def test_a_model_that_is_no_longer_configured_can_be_erased_from(project):
    six_people(project)
    project.configure(models={"renamed": HIRING})
    project.send({"id": 1, "decision": 1}, {"id": 2, "decision": 1})
    assert "Erased 1 decision " in project.run("erase", "--id", 1, "--model", "hiring").out
    assert "Erased 2 decisions" in project.run("erase", "--id", 2).out
    assert "Erased 1 decision " in project.run("erase", "--subject", "s3").out
    assert ids(project) == ["1", "4", "5", "6"]
    assert "hiring" in project.run("erase", "--id", 4, "--model", "hirng").err


def test_an_id_is_erased_only_from_the_model_that_is_named(project):
    project.configure(models={"a": HIRING, "b": HIRING})
    (event,) = decisions(1, 1)
    project.send(event | {"model": "a"}, event | {"model": "b"})
    assert "name a model" in project.run("erase", "--id", event["id"]).err
    assert project.run("erase", "--id", event["id"], "--model", "a").status == 0
    assert (project.groups(model="b")[0]["size"], len(ids(project))) == (1, 1)


def test_the_routes_take_several_ids_or_subjects_and_one_model(project, service):
    six_people(project)
    project.configure(models={"renamed": HIRING})
    service.start()

    def delete(path):
        return httpx.delete(service.url + path, timeout=30, trust_env=False)

    assert delete("/v1/decisions?id=1&id=2&model=hiring").json()["erased"]["decisions"] == 2
    assert delete("/v1/subjects?subject=s3&subject=s4").json()["erased"]["decisions"] == 2
    refused = delete("/v1/decisions?id=5&model=renamed&model=hiring")
    assert (refused.status_code, "model: " in refused.json()["error"]) == (400, True)
    assert (delete("/v1/decisions").status_code, ids(project)) == (400, ["5", "6"])
