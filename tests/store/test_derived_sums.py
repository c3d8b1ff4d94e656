"""The derived sums hold nothing but what the full cells do, whatever has happened to those."""

import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from fairgauge.base.times import ALL_TIME
from fairgauge.counts.families import KEYS
from fairgauge.store import splits
from fairgauge.store.derived import building
from fairgauge.store.derived.catalogue import EVERYTHING, full_table
from fairgauge.store.stretches import Wanted
from fairgauge.workspace import derived_sums, repairing
from fairgauge.workspace.derived_sums import keep_sums
from fairgauge.workspace.needed_counts import kept_apart
from support import finished, logs
from support.derived import check_tables, stored_derived, summed
from support.project import DAY, HOUR, NOW, decisions

METRICS = {
    "scored": [{"metric": "auc", "max_difference": 0.1}, {"metric": "mean", "of": "apr"}],
    "classed": [{"metric": "selection_rate", "class": "a"}],
    "ranked": [{"metric": "selection_rate"}],
    "probable": [{"metric": "selection_rate"}],
}


def check_answers(project, chance):
    """Ask for any periods by any attributes, afresh and as one who has asked before."""
    model, (stored_id, _) = project.workspace.config.models["hiring"], stored_derived(project)
    attributes = kept_apart(model, chance.choice([["sex"], ["team"], ["sex", "team"], []]))
    edges = sorted(NOW - chance.randrange(-2, 9 * 24) * HOUR for _ in range(3))
    periods = [(int(start), int(end)) for start in edges for end in edges if start < end]
    step = chance.choice([0, 0, DAY, model.bucket])
    wanted = [Wanted(attributes, family, period, step) for family in KEYS for period in periods]
    reader = project.store.splits
    for answer in reader.read("hiring", wanted), reader.current("hiring", wanted, (), "a test"):
        for _, family, (start, end), _ in wanted:

            def date(at, start=start, end=end):
                return (at // step if step else 0) if start <= at < end else None

            found, counts, keys = defaultdict(int), answer[attributes], len(KEYS[family])
            for row in counts.rows(family):
                if (at := date(row[0])) is not None:
                    found[at, counts.cells[row[1]], *row[2:keys].tolist()] += row[keys:]
            right = summed(project, full_table(family, stored_id), attributes, date)
            assert {key: sums.tolist() for key, sums in found.items()} == right


@pytest.mark.each_store
@pytest.mark.parametrize(
    ("kind", "bucket"), [("scored", "1h"), ("classed", "5h"), ("ranked", "1h"), ("probable", "1d")]
)
def test_they_equal_the_full_cells_after_any_history(project, monkeypatch, kind, bucket):
    monkeypatch.setattr(building, "_ROWS_AT_ONCE", 25)
    monkeypatch.setattr(derived_sums, "FEW_CELLS", 4)
    chance, model = random.Random(kind), logs.KINDS[kind]
    attributes = model["attributes"] | {"team": {}, "site": {}}
    model = model | {"attributes": attributes, "bucket": bucket, "favourable": None}
    project.configure(models={"hiring": {k: v for k, v in model.items() if v is not None}})
    workspace, ids = project.workspace, []

    def decision(id_):
        more = {"team": chance.choice("xyz"), "site": chance.choice("123")}
        at = {"time": NOW - chance.randrange(8 * 24) * HOUR, "model_version": chance.choice("12")}
        return logs.decision(kind, chance, id_) | more | at

    def send():
        ids.extend(new := [f"d{len(ids) + n}" for n in range(30)])
        events = [*map(decision, new), *(logs.label(kind, chance, id_) for id_ in ids[::5])]
        events += [decision(id_) | {"rev": len(ids)} for id_ in chance.sample(ids, 4)]
        project.send(*events, {"id": chance.choice(ids), "team": "late", "time": NOW})

    def change_rules():
        others = [["sex"], ["team"], [["sex", "team"]], ["site", [*attributes][1]]]
        rules = [
            metric | {"name": f"r{n}", "by": chance.choice(others), "window": "5d"}
            for n, metric in enumerate(METRICS[kind])
        ]
        project.policy(*rules, version=str(chance.random()))
        workspace.active_policies.reload()
        assert workspace.active_policies.error is None

    def erase():
        workspace.erase(None, chance.sample(ids, 3), None, NOW)

    def retract():
        start, where = NOW - chance.randrange(8 * 24) * HOUR, chance.choice([{}, {"sex": ["f"]}])
        repairing.retract(
            workspace, "hiring", start, start + 30 * HOUR, where, "a", "b", False, NOW
        )

    def expire():
        spared = int(NOW) - chance.randrange(6 * 24, 8 * 24) * HOUR
        retention = chance.randrange(5 * 24, 8 * 24) * HOUR
        while workspace.store.expiry.step(
            NOW, retention, lambda at: {"hiring": [(spared, spared + 9 * HOUR)]}
        ):
            pass

    def send_counts():
        if kind == "scored":
            start = int(NOW // HOUR - chance.choice([30, 31])) * HOUR
            rows = finished.rows("f", chance.randrange(9), 9, score=0.5)
            finished.send_counts(project, finished.bucket(rows, start=start), adds=True)

    change_rules()
    send()
    deeds = [send, send, change_rules, erase, retract, expire, send_counts] * 2
    chance.shuffle(deeds)
    compared, half_built = Counter(), 0
    for deed in deeds:
        for _ in range(chance.choice([1, 4, 100]) if compared else 1):
            keep_sums(workspace, NOW)
        deed()
        half_built += any(each.built_from != EVERYTHING for each in stored_derived(project)[1])
        compared += check_tables(project)
        check_answers(project, chance)
    own = {"scored": {"scores", "values"}, "classed": {"classes"}, "ranked": {"values"}}
    assert half_built
    assert {"outcomes", "volumes", *own.get(kind, {"probabilities"})} <= compared.keys()


def kept(project):
    return {
        (each.sums.kind, *sorted(each.sums.attributes - {"model_version"}))
        for each in stored_derived(project)[1]
    }


def send_wide(project, size=600):
    project.configure({"attributes": {"sex": {}, "race": {}, "state": {}, "note": {}}})
    chance = random.Random(1)
    project.send(
        *(
            {"id": n, "time": NOW - chance.random() * 5 * DAY, "score": chance.random()}
            | {"sex": chance.choice("FM"), "race": chance.choice("ABC"), "label": n % 2}
            | {"state": f"s{n % 50}", "note": f"n{n % 7}"}
            for n in range(size)
        )
    )


def test_they_follow_the_rules_and_small_groupings_share_theirs(project):
    send_wide(project)
    project.policy({"by": ["sex", "race", "state"], "min_ratio": 0.8})
    project.keep_sums()
    sets = [("race",), ("sex", "state")], [("race", "sex"), ("state",)]
    assert kept(project) in [
        {(kind, *names) for kind in ("outcomes", "volumes") for names in each} for each in sets
    ]
    project.policy({"by": ["race"], "metric": "auc", "max_difference": 0.1}, version="2")
    project.keep_sums()
    assert kept(project) == {(kind, "race") for kind in ("outcomes", "volumes", "scores", "values")}
    with project.store.read() as connection:
        query = "SELECT count(*) FROM derived_counts WHERE derived NOT IN (SELECT id FROM derived)"
        assert connection.execute(query).fetchone() == (0,)


@pytest.mark.each_store
def test_a_rule_has_the_same_verdicts_before_while_and_after_its_sums_are_built(
    project, monkeypatch
):
    monkeypatch.setattr(building, "_ROWS_AT_ONCE", 200)
    send_wide(project)
    auc = {"name": "auc", "by": ["race"], "metric": "auc", "max_difference": 0.1}
    project.policy({"by": ["sex", ["race", "note"]], "min_ratio": 0.8, "window": "3d"}, auc)

    def verdicts():
        project.restart()
        project.workspace.active_policies.load()
        return project.workspace.status(None, NOW)["verdicts"]

    slow, steps = verdicts(), 0
    assert {verdict["rule"] for verdict in slow if verdict["status"] != "unknown"} == {
        "auc",
        "four-fifths",
    }
    while keep_sums(project.workspace, NOW):
        assert verdicts() == slow
        steps += 1
    assert steps > 3

    # From now on the full cells play no part.
    with project.store.write("rows") as connection:
        for table in ("counts", "scores", "volumes"):
            connection.execute(f"UPDATE {table} SET cell = -cell")
    assert verdicts() == slow


def test_ingest_builds_them_unless_a_service_is_there_to(project, tmp_path):
    project.configure({"attributes": {"sex": {}, "race": {}}})
    project.policy({"min_ratio": 0.8})
    (log := tmp_path / "log.csv").write_text("id,time,decision,sex,race\n1,2026-03-01,1,F,A\n")
    assert project.run("ingest", log).status == 0
    assert kept(project) == {("outcomes", "sex"), ("volumes", "sex")}

    project.policy({"min_ratio": 0.8, "by": ["race"]}, version="2")
    with project.store.write():
        project.store.health.record_evaluation(time.time(), 60)
    assert project.run("ingest", log).status == 0
    assert kept(project) == {("outcomes", "sex"), ("volumes", "sex")}


@pytest.mark.each_store
def test_a_retracted_hour_is_as_silent_in_them_as_in_the_full_cells(project):
    project.policy({"min_ratio": 0.8})
    for hours, race in (9, "A"), (0, "B"):
        project.send(*decisions(5, 9, sex="F", race=race, time=NOW - hours * HOUR))
    project.evaluate()
    repairing.retract(project.workspace, "hiring", NOW - HOUR, NOW, {}, "a", "b", False, NOW)
    assert project.store.database.rows("SELECT n, hours FROM derived_volumes") == [(9, 1 << 2)]


def test_an_erased_persons_own_text_leaves_them_too(project):
    project.policy({"min_ratio": 0.8, "by": ["race"]})
    project.send(*decisions(5, 9, sex="F", race="A"), {"id": "x", "decision": 1, "race": "Quenya"})
    project.keep_sums()
    assert project.sizes("race") == {"A": 9, "Quenya": 1}
    project.workspace.erase(None, "x", None, NOW)
    assert project.sizes("race") == {"A": 9}
    assert not any(
        "Quenya" in row[0] for row in project.store.database.rows("SELECT pairs FROM cells")
    )
    project.send({"id": "y", "decision": 1, "race": "Quenya"})
    assert project.sizes("race") == {"A": 9, "Quenya": 1}
    assert check_tables(project)


@pytest.mark.each_store
def test_a_reader_from_before_an_erasure_does_not_mix_up_the_groups_of_a_later_one(
    project, monkeypatch
):
    def sizes():
        wanted = [Wanted(frozenset(["race"]), "outcomes", ALL_TIME)]
        (counts,) = project.store.splits.current("hiring", wanted, (), "a test").values()
        groups, outcomes = counts.by_group(["race"])
        return dict(zip(groups, outcomes.total().tolist(), strict=True))

    project.send(*decisions(5, 9, race="B"))
    database, known_cells = project.store.database, splits.known_cells

    def interrupted(*arguments):
        known = known_cells(*arguments)
        report.submit(database.remembered, "a report", dict).result()
        return known

    with ThreadPoolExecutor(1) as report:
        older_view = project.store.read()
        report.submit(older_view.__enter__).result()
        report.submit(database.remembered, "a report", dict).result()
        database.change("UPDATE models SET generation = generation + 1")  # As an erasure does.
        with monkeypatch.context() as patch:
            patch.setattr(splits, "known_cells", interrupted)
            assert sizes() == {("B",): 9}
        report.submit(older_view.__exit__, None, None, None).result()
    project.send(*decisions(1, 2, race="A", time=NOW - 3 * DAY))
    assert sizes() == {("A",): 2, ("B",): 9}
