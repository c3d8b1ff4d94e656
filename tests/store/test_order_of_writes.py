"""A repair, then the revision, then the part's own time, then when it was sent."""

import itertools
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairgauge.base.times import format_time
from fairgauge.counts.events import Repair
from fairgauge.read.events.records import Posted, RecordReader
from support import logs
from support.project import DAY, HOUR, NOW
from support.routes import open_routes

THEN = NOW - DAY
REVISED = {"fields": {"revision": "rev"}}
BIG = 1_798_590_000_000_000_000


def write(project, *events, sent=None, repair=None):
    """Arrives a minute after the last, and was sent then unless that is said."""
    project.now += 60
    reader = RecordReader(project.workspace.config.models)
    batch = reader.read_requests([Posted(events, "test", sent or project.now)])
    how = repair and Repair(repair, f"at {project.now}")
    return project.store.intake.commit(batch, project.now, how)


def held(project):
    """Each group's selected and true positives."""
    return {g["group"]["sex"]: (g["selected"], g["tp"]) for g in project.groups("sex")}


def person(sex="F", decision=1, **more):
    return {"id": "a", "time": THEN, "sex": sex, "decision": decision, **more}


def lost(project):
    return project.store.ledgers.by_model(project.now)["hiring"].lost


@pytest.mark.each_store
@pytest.mark.parametrize("versions", [*itertools.permutations([("F", 0), ("M", 1)])])
@pytest.mark.parametrize("arrival", [*itertools.permutations(range(3))])
def test_at_one_time_what_was_sent_last_wins_however_it_arrives(project, versions, arrival):
    last, middle = versions
    sendings = [last, middle, last]
    for index in arrival:
        sex, label = sendings[index]
        write(project, person(sex, label=label), sent=NOW - HOUR + index)
    assert (held(project), lost(project)) == ({last[0]: (1, last[1])}, 0)


@pytest.mark.parametrize("kind", logs.KINDS)
def test_no_actual_class_or_probability_wins_for_being_greater(project, kind):
    project.configure(models=dict.fromkeys(["up", "down", "low", "high"], logs.KINDS[kind]))
    first = {"id": 1, "time": THEN, "decision": "a" if kind == "classed" else 1, "rank": 1}
    low = {"label": "a" if kind == "classed" else 0, "paid": 1, "w": 0.6, "b": 0.4, "age": 20}
    high = {"label": "c" if kind == "classed" else 1, "paid": 2, "w": 0.9, "b": 0.1, "age": 60}
    histories = {"up": [low, high], "down": [high, low], "low": [low], "high": [high]}
    for model, parts in histories.items():
        for part in parts:
            write(project, first | part | {"model": model, "apr": 5})
    sums = {model: logs.stored_sums(project, model) for model in histories}
    assert sums["up"] == sums["high"] != sums["low"] == sums["down"]


def test_an_own_time_comes_before_when_it_was_sent(project):
    write(project, person(), {"id": "a", "label": 0, "label_time": THEN + 2})
    assert write(project, {"id": "a", "label": 1, "label_time": THEN + 1}).duplicates == 1
    assert held(project) == {"F": (1, 0)}


@pytest.mark.parametrize("labels", [(0, 1), (1, 0)])
def test_a_request_that_contradicts_itself_keeps_its_last_word_and_loses_the_other(project, labels):
    events = [person(), *({"id": "a", "label": label, "label_time": THEN} for label in labels)]
    assert write(project, *events, sent=NOW).conflicts == 1
    assert write(project, *events, sent=NOW).accepted == 0
    assert (held(project), lost(project)) == ({"F": (1, labels[-1])}, 1)


@pytest.mark.parametrize("route", ["ingest", "send", "send to a topic"])
@pytest.mark.parametrize("timed", [True, False])
def test_a_later_export_is_taken_both_ways_and_the_earlier_one_again_changes_nothing(
    project, cluster, route, timed
):
    def export(name, *labels):
        frame = pd.DataFrame({"id": ["a", "b"], "label": labels})
        frame.assign(**{"label_time": format_time(THEN)} if timed else {}).to_csv(
            path := project.folder / name, index=False
        )
        return path

    model = {"favourable": "positive", "attributes": ["sex"]}
    with open_routes(project, {"hiring": model}, cluster) as routes:
        routes.deliver("http", "hiring", [person("F"), person("M") | {"id": "b"}])
        monday, tuesday = export("monday.csv", 1, 0), export("tuesday.csv", 0, 1)
        found = []
        for path in (monday, tuesday, monday):
            routes.deliver_file(route, "hiring", path)
            groups = routes.http.get("/v1/groups?by=sex").json()["groups"]
            found.append([group["tp"] for group in groups])
        assert found == [[1, 0], [0, 1], [0, 1]]
        assert routes.ledger("hiring").lost == 0


def test_a_correction_at_the_same_time_is_on_the_record(project):
    write(project, person("M", label=1))
    assert write(project, person("F", label=0)).replaced == 1
    (repair,) = project.run("repairs", "--format", "json").json["repairs"]
    assert (repair["kind"], repair["decisions"]) == ("revision", 1)


@pytest.mark.each_store
@pytest.mark.parametrize("again", [None, "replay"])
@pytest.mark.parametrize("extra", [{}, {"rev": 1}, {"rev": 9}, {"label_time": NOW - HOUR}])
def test_nothing_that_comes_again_undoes_a_repair(project, again, extra):
    project.configure(REVISED)
    wrong = person("M", label=1, **extra), {"id": "a", "label": 1}
    write(project, *wrong)
    write(project, person("F", 0, label=0) | {"time": THEN - HOUR}, repair="replace")
    receipt = write(project, *wrong, repair=again)
    assert (receipt.accepted, receipt.conflicts, lost(project)) == (0, 2, 0)
    (group,) = project.groups("sex")
    assert (group["group"], group["tn"]) == ({"sex": "F"}, 1)


def test_a_repair_holds_against_what_was_sent_before_it_and_arrives_after(project):
    write(project, person("F", label=0), repair="replace")
    write(project, person("M", 0, label=1), sent=NOW)
    assert (held(project), lost(project)) == ({"F": (1, 0)}, 0)


def test_a_later_repair_replaces_an_earlier_one(project):
    write(project, person("M", label=1), repair="replace")
    write(project, person("F", label=0), repair="replace")
    assert held(project) == {"F": (1, 0)}


def test_what_happens_after_a_repair_is_news_and_the_old_label_stays_out(project):
    write(project, person(label=1))
    write(project, {"id": "a", "label": 0}, repair="replace")
    write(project, {"id": "a", "label": 1, "label_time": project.now + 1})
    assert held(project) == {"F": (1, 1)}
    write(project, {"id": "a", "label": 0})
    assert held(project) == {"F": (1, 1)}


def test_a_new_label_that_a_repair_keeps_out_by_the_way_is_lost_until_it_replaces(project):
    write(project, person("M", label=0))
    write(project, person("F", label=0), repair="replace")
    write(project, person("F", label=1))
    assert (held(project), lost(project)) == ({"F": (1, 0)}, 1)
    write(project, person("F", label=1), repair="replace")
    assert (held(project), lost(project)) == ({"F": (1, 1)}, 0)


def test_an_id_that_is_used_again_after_its_repair_is_lost(project):
    write(project, person(), repair="replace")
    write(project, person("M", label=1) | {"time": project.now + 1})
    assert (held(project), lost(project)) == ({"F": (1, 0)}, 1)


def test_a_replay_mends_what_its_own_record_wrote_and_leaves_a_later_correction(project):
    write(project, person("M", label=1) | {"time": THEN + 60}, sent=NOW)
    write(project, {"id": "a", "label": 0, "label_time": THEN + 60})
    write(project, person("F", label=1), sent=NOW, repair="replay")
    assert held(project) == {"F": (1, 0)}


@pytest.mark.each_store
@pytest.mark.parametrize(
    "revisions",
    [
        (BIG + 1, BIG + 2),
        (str(BIG + 1), BIG + 2),
        (2**70, 2**70 + 1),
        ("9", "10"),
        (-1, 0),
        ("0.30000000000000000001", "0.30000000000000000002"),
        ("2026-03-01T10:00:00.000000001Z", "2026-03-01T10:00:00.000000002Z"),
        ("2026-03-01T11:00:00.9+01:00", "2026-03-01 10:00:01"),
    ],
)
def test_revisions_compare_exactly(project, revisions):
    project.configure(REVISED)
    old, new = (person(decision=n, rev=revision) for n, revision in enumerate(revisions))
    for event in (old, new, old, new | {"id": "b"}, old | {"id": "b"}):
        assert write(project, event).conflicts == 0
    assert held(project) == {"F": (2, 0)}


def test_a_revision_that_format_3_rounded_neither_gives_way_to_itself_nor_bars_the_next(project):
    project.configure(REVISED)
    write(project, person(decision=0))
    rounded = json.dumps({"decision": [float(BIG + 200), 0]})
    project.store.database.change("UPDATE decisions SET revisions = ?", (rounded,))
    assert float(BIG + 200) > BIG + 201
    assert write(project, person(decision=0, rev=BIG + 200)).accepted == 0
    assert write(project, person(decision=1, rev=BIG + 201)).replaced == 1


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "parquet times", "request"])
def test_and_keep_their_digits_in_every_kind_of_file(project, form):
    project.configure(REVISED)
    rows = [person(decision=n, rev=BIG + 1 + n) | {"id": id_} for id_ in range(300) for n in (0, 1)]
    rows.append(person(decision=0, rev=None) | {"id": 0})
    table, path = pa.Table.from_pylist(rows), project.folder / f"log.{form.split()[0]}"
    if form == "request":
        write(project, *rows)
    elif form == "csv":
        pd.DataFrame(rows, dtype=object).to_csv(path, index=False)
    elif form == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        kind = pa.timestamp("ns", "UTC") if form == "parquet times" else pa.int64()
        pq.write_table(table.set_column(4, "rev", table["rev"].cast(kind)), path)
    assert form == "request" or project.run("ingest", path).status == 0
    assert (held(project), lost(project)) == ({"F": (300, 0)}, 0)


@pytest.mark.each_store
@pytest.mark.parametrize("sexes", ["FM", "MF"])
def test_subject_records_follow_the_same_order(project, sexes):
    old, new = ({"subject": "s", "sex": sex, "time": THEN} for sex in sexes)
    ids = itertools.count()

    def fills_with():
        write(project, {"id": next(ids), "subject": "s", "decision": 1, "race": str(project.now)})
        return max(project.groups("race", "sex"), key=lambda g: g["group"]["race"])["group"]["sex"]

    write(project, new)
    write(project, old, sent=NOW - HOUR)
    assert fills_with() == new["sex"]
    write(project, old, repair="replace")
    assert write(project, new, new | {"time": None}).conflicts == 1
    assert fills_with() == old["sex"]
    write(project, new | {"time": project.now})
    assert fills_with() == new["sex"]
