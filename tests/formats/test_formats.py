"""Stores and bundles of every format open whole. The files beside this test never change."""

import json
import shutil

import pytest
import yaml

from fairgauge.base.times import ALL_TIME
from fairgauge.counts.ledger import Ledger
from fairgauge.report.bundle import verify_bundle
from fairgauge.report.period_page import period_page
from fairgauge.store.backends.migrations import MIGRATIONS
from fairgauge.workspace.workspace import Workspace
from support.project import HOUR, NOW, confusion, run
from support.samples import FORMATS, contents, restore


def test_there_is_a_sample_of_every_released_format():
    """The last step of MIGRATIONS is not yet released. Its sample is made when it is."""
    assert [int(path.parent.name) for path in FORMATS] == [*range(1, len(MIGRATIONS))]


@pytest.fixture
def format_1(project):
    return restore(project, 1)


@pytest.mark.each_store
@pytest.mark.parametrize("version", range(1, len(FORMATS) + 1))
def test_a_store_of_every_format_keeps_every_row(project, version):
    stored = restore(project, version)
    with Workspace(project.config) as workspace, workspace.store.read() as connection:
        assert workspace.store.database.backend.version(connection) == len(MIGRATIONS)
        migrated = contents(connection, stored)
    for table, rows in stored.items():
        assert len(migrated[table]) == len(rows)
        assert [new[: len(old)] for new, old in zip(migrated[table], rows, strict=True)] == rows


@pytest.mark.each_store
def test_a_store_of_format_3_opens_its_ledgers_and_keeps_its_losses(project):
    restore(project, 3)
    with Workspace(project.config) as workspace:
        ledgers = workspace.store.ledgers.by_model(NOW)
        lost = workspace.store.feed_health.lost("warehouse", ALL_TIME, NOW)
    assert ledgers["hiring"] == Ledger(58, counted=56, waiting=1, lost=1)
    assert ledgers["warehouse"] == Ledger(41, counted=40, lost=1)
    assert lost["decision"][:, 1].tolist() == [1]


@pytest.mark.each_store
def test_scores_of_format_1_are_compared_on_their_coarse_bins(project, format_1):
    rule = {"metric": "score_distribution", "by": None, "window": "1h", "baseline": "1h"}
    project.policy(rule | {"max_change": 0.1, "min_group_size": 1}, version="2")

    def middle_halves_after(*scores):
        project.now += HOUR
        project.send(*({"id": f"{project.now} {score}", "score": score} for score in scores))
        project.evaluate()
        (verdict,) = project.workspace.status(None, project.now)["verdicts"]
        return [tuple(period["middle_half"]) for period in (verdict["baseline"], verdict)]

    # The sample's scores lie in the bins from 0.20 to 0.25 and from 0.90 to 0.95.
    assert middle_halves_after(0.21, 0.91) == [(0.2, 0.95), (0.2, 0.95)]
    assert middle_halves_after(0.24, 0.91) == [(0.21, 0.92), (0.24, 0.92)]


@pytest.mark.each_store
def test_a_store_of_format_1_goes_on_where_it_stopped(project, hook, format_1):
    project.configure(receivers=[{"name": "ops", "kind": "webhook", "url": hook.url}])
    project.evaluate(60)
    project.deliver()
    assert [alert["labels"]["group"] for alert in hook.alerts] == ["F"]
    (alert,) = project.alerts()
    assert [entry["event"] for entry in alert["history"]] == ["firing", "note", "notified"]
    assert project.store.intake.checkpoints() == {("events", 0): (7, 99)}
    assert len(project.store.health.rejected(9)) == 1

    receipt = project.send(
        {"id": "f", "score": 0.2, "model_version": "v1"},
        {"id": "f", "label": 1},
        {"id": "early", "decision": 1, "sex": "m"},
    )
    assert (receipt.accepted, receipt.duplicates, receipt.conflicts) == (2, 1, 0)
    assert confusion(project.groups("sex"), "sex") == {"F": (0, 0, 1, 0), "M": (0, 1, 0, 1)}


@pytest.mark.each_store
def test_a_store_of_format_2_goes_on_where_it_stopped(project):
    restore(project, 2)
    project.configure(models=yaml.safe_load(FORMATS[1].with_name("models.yaml").read_text()))
    for model, groups in json.loads(FORMATS[1].with_name("groups.json").read_text()).items():
        for found, stated in zip(
            project.groups(*groups[0]["group"], model=model), groups, strict=True
        ):
            rates = {key: n for key, n in stated.items() if not isinstance(n, dict)}
            assert {key: found[key] for key in rates} == pytest.approx(rates)
    late = {"model": "lending", "id": "new", "subject": "later", "score": 0.9, "apr": 6}
    assert project.send(late, {"model": "lending", "id": "l30", "paid": 5}).accepted == 2
    project.workspace.erase("lending", ["early", *(f"l{n}" for n in range(60))], None, project.now)
    (left,) = project.groups(model="lending")
    assert (left["size"], left["values"]["apr"]["mean"], left["values"]["apr"]["actuals"]) == (
        1,
        6,
        0,
    )
    assert [group["group"] for group in project.groups("race", model="lending")] == [
        {"race": "Black"}
    ]


@pytest.mark.each_store
def test_a_store_of_format_3_goes_on_where_it_stopped(project):
    restore(project, 3)
    project.configure(models=yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text()))
    for model, groups in json.loads(FORMATS[2].with_name("groups.json").read_text()).items():
        for found, stated in zip(project.groups("sex", model=model), groups, strict=True):
            rates = {key: n for key, n in stated.items() if not isinstance(n, dict)}
            assert {key: found[key] for key in rates} == pytest.approx(rates)
    shutil.copy(FORMATS[2].with_name("bundle") / "policy-1.yaml", project.rules)
    project.evaluate(60)
    states = {alert["rule"]: alert["resolution"] or alert["state"] for alert in project.alerts()}
    assert states == {"four-fifths": "firing", "price": "corrected", "counted": "firing"}

    decided = {"model": "hiring", "id": "m0", "score": 0.1, "time": NOW - 3 * HOUR}
    assert project.send(decided | {"revision": 1}).replaced == 0
    assert project.send(decided | {"revision": 3}).replaced == 1


@pytest.mark.each_store
def test_what_format_3_holds_takes_its_place_in_the_order_of_writes(project):
    restore(project, 3)
    models = yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text())
    models["pricing"]["fields"] = {"revision": "revision"}
    project.configure(models=models)
    label = {"model": "hiring", "id": "f0", "label": 0, "label_time": NOW - 3 * HOUR}
    project.now = NOW - 3 * HOUR + 30  # Before the sample's last event arrived.
    assert project.send(label).accepted == 0
    project.now = NOW
    assert project.send(label).accepted == 1
    repaired = {"model": "pricing", "id": "p1", "time": NOW - 3 * HOUR, "apr": 99, "revision": 7}
    assert project.send(repaired).replaced == 0


def test_an_alert_of_format_3_remembers_the_limit_that_it_fired_on(project):
    restore(project, 3)
    project.configure(models=yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text()))
    project.policy({"min_ratio": 0.01}, version="2", approved_by="Risk")
    project.evaluate(2 * HOUR)
    (alert,) = (each for each in project.alerts() if each["id"] == 4)
    assert (alert["resolution"], alert["closed_under"]["approved_by"]) == ("limit_changed", "Risk")


@pytest.mark.parametrize("sample", FORMATS)
def test_a_bundle_of_every_format_verifies(sample):
    assert run("verify", sample.with_name("bundle")).status == 0


def test_a_released_bundle_verifies_by_the_plain_distance_of_scores():
    """Its groups are small, so the corrected distance would give other figures and statuses."""
    folder = FORMATS[2].with_name("drift-bundle")
    verdicts = json.loads((folder / "findings.json").read_text())["verdicts"]
    assert [(v["metric"], v["status"]) for v in verdicts] == [
        ("score_distribution", "breach"),
        ("score_distribution", "watch"),
    ]
    assert run("verify", folder).status == 0


def definition_changes(project):
    project.evaluate(60)
    entries = project.run("rules", "history", "--format", "json").json["history"]
    return [(e["model"], e["changes"]) for e in entries if e["event"] == "changed"]


@pytest.mark.parametrize("stated", [{}, {"favourable": "positive"}])
def test_the_upgrade_is_no_change_of_definition(project, stated):
    restore(project, 3)
    models = yaml.safe_load(FORMATS[2].with_name("models.yaml").read_text())
    models["hiring"] |= stated
    if stated:
        models["pricing"]["values"]["apr"]["favourable"] = "higher"
    project.configure(models=models)
    assert definition_changes(project) == []


def test_a_direction_that_is_stated_later_is_on_record(project):
    project.configure({"favourable": None, "values": ["pay"]})
    assert definition_changes(project) == []
    project.configure({"values": {"pay": {"favourable": "higher"}}})
    ((_, lines),) = definition_changes(project)
    assert sorted(lines) == [
        "favourable: not set -> positive",
        "values.pay.favourable: not set -> higher",
    ]


def test_an_old_bundle_renders_with_the_directions_that_it_was_made_under():
    _, record, _ = verify_bundle(FORMATS[2].with_name("bundle"))
    assert record.models["pricing"].values["apr"].favourable == "higher"
    assert "Who is at a disadvantage" in period_page(record)
