"""Runs that follow one another count as the service does."""

import os
import random
import time

import pandas as pd
import pytest

import fairgauge
from fairgauge.spark import count, publish
from support import logs
from support.lake import THEN, Lake, labelled, people
from support.project import DAY, HOUR

HIRING = {"attributes": {"sex": {}}, "fields": {"revision": "rev"}}


@pytest.fixture
def lake(spark, project):
    project.configure(HIRING)
    return Lake(spark, project)


@pytest.mark.parametrize("stragglers", [1, 300])
def test_a_part_of_a_bucket_replaces_it_only_when_asked(lake, stragglers):
    lake.add("day=1", people("a", 200))
    lake.add("day=2", people("b", 20, THEN + DAY, "M") + people("late", stragglers))
    lake.run("day=1", state=False)
    with pytest.raises(fairgauge.InputError, match=r"saw only a part.*--replace"):
        lake.run("day=2", state=False)
    assert lake.counted() == {"F": 200, "M": 20}
    if stragglers == 1:
        lake.run("day=*", state=False)
        assert lake.counted() == {"F": 201, "M": 20}
    else:
        lake.run("day=2", state=False, replace=True, reason="the first day was a test")
        assert lake.counted() == {"F": 300, "M": 20}


def test_without_a_state_a_table_may_lose_the_erased_and_keep_rows_with_no_time(lake, spark):
    def run_on(rows, now):
        spark.createDataFrame(pd.DataFrame(rows)).createOrReplaceTempView("nightly")
        return lake.run("table:nightly", state=False, now=now)["rejected"]

    first_night = THEN + HOUR + 60
    rows = people("a", 5, rev=1) + people("no time", 9, None, rev=1)
    assert run_on(rows, first_night) == 9
    lake.erase("--id", "a-0", "--model", "hiring")
    assert run_on(rows[1:] + people("b", 2, first_night + 60, "M", rev=1), first_night + DAY) == 9
    assert lake.counted() == {"F": 4, "M": 2}
    assert lake.project.store.ledgers.by_model(time.time())["hiring"].lost == 9


def test_without_a_state_later_files_correct_earlier_ones(lake):
    moved, men = people("a", 30, rev=2**60), people("b", 30, THEN + HOUR, "M", rev=0)
    lake.add("decisions", moved + men)
    lake.add("labels", labelled(men[:20], 1) + labelled(men[20:], 0))
    lake.run(state=False)
    revisions = people("a", 30, THEN + 2 * HOUR, decision=0, rev=2**60 + 1)
    lake.add("decisions", revisions + people("b", 1, THEN + HOUR, "M", decision=0, rev=0))
    lake.add("labels", labelled(men[:20], 0) + labelled(men[20:], 1))
    assert lake.run(state=False)["rejected"] == 1
    assert lake.counted("size", "selected", "tp", "fp") == {
        "F": (30, 0, 0, 0),
        "M": (30, 30, 10, 20),
    }


def test_without_a_state_a_run_that_may_revise_earlier_ones_must_see_them(lake):
    lake.add("day=1", people("a", 30, rev=1))
    lake.add("day=2", people("a", 30, THEN + DAY, rev=2))
    lake.add("day=3", people("b", 5, THEN + DAY + HOUR, "M", rev=1))
    lake.run("day=1", state=False)
    with pytest.raises(fairgauge.InputError, match=r"would count twice.*--add"):
        lake.run("day=2", state=False)
    lake.run("day=[12]", state=False)
    lake.run("day=3", state=False, add=True)
    assert lake.counted() == {"F": 30, "M": 5}


def test_a_new_state_leaves_alone_a_bucket_of_which_it_has_a_part(lake):
    lake.add("earlier", people("a", 50))
    lake.run("earlier", state=False)
    lake.add("decisions", people("a", 5) + people("b", 7, THEN + HOUR, "M"))
    with pytest.raises(fairgauge.InputError, match="saw only a part"):
        lake.run()
    assert lake.run()["buckets"] == 0
    assert lake.counted() == {"F": 50, "M": 7}
    assert lake.run(replace=True, reason="fewer is right")["buckets"] == 1
    assert lake.counted() == {"F": 5, "M": 7}


def test_the_counts_follow_a_tables_updates_and_deletes(lake, spark):
    def table_of(rows):
        frame = spark.createDataFrame(pd.DataFrame(rows).astype({"label": "Int64"}))
        path = str(lake.folder / "warehouse")
        frame.write.mode("overwrite").option("path", path).saveAsTable("history")
        return lake.run("table:history")

    women, men = people("a", 10, label=1), people("b", 10, THEN + HOUR, "M", label=1)
    tests, still = people("t", 9, THEN + 2 * HOUR, "X", label=None), people("c", 3, THEN + DAY, "Y")
    table_of(women + men + tests + still)
    lake.retract(THEN + 2 * HOUR)
    women = people("a", 4, decision=0, label=0) + women[4:8]
    tests = [row | {"label": 1} for row in tests]
    assert table_of(women + tests + people("real", 2, THEN + 2 * HOUR, "M") + still)["buckets"] == 3
    assert lake.counted("size", "tn", "tp") == {"F": (8, 4, 4), "M": (2, 0, 0), "Y": (3, 0, 0)}


def test_the_erased_leave_every_file_of_the_state_and_stay_out(lake):
    decisions = [
        {"id": f"id-of-{name}", "subject": f"subject-{name}", "time": THEN, "decision": 1}
        for name in ("Ada", "Bo", "Cy", "Di")
    ]
    records = [{"subject": row["subject"], "sex": "F"} for row in decisions]
    garbled = decisions[0] | {"id": "other-id-of-Ada", "time": None}
    lake.add("decisions", [*decisions, garbled])
    lake.add("subjects", [records[0] | {"sex": "only-Ada"}, *records[1:]])
    lake.add("labels", labelled(decisions, 1))
    lake.run()
    assert "only-Ada" in lake.in_state()
    lake.erase("--subject", "subject-Ada")
    lake.erase("--id", "id-of-Bo", "--model", "hiring")

    # Not even a source that cannot be read keeps them in the state.
    with pytest.raises(fairgauge.InputError, match="no such file"):
        lake.run("gone")
    assert [name for name in ("-Ada", "id-of-Bo", "id-of-Cy") if name in lake.in_state()] == [
        "id-of-Cy"
    ]
    lake.add("decisions", decisions)
    lake.add("subjects", records)
    lake.add("labels", labelled(decisions, 0))
    assert lake.run()["rejected"] == 0
    assert "-Ada" not in lake.in_state()
    assert lake.counted("size", "fp") == {"F": (2, 2)}

    lake.add("decisions", [decisions[0] | {"id": "again", "time": time.time(), "sex": "M"}])
    lake.run()
    assert lake.counted() == {"F": 2, "M": 1}


def test_count_and_publish_keep_the_erased_and_the_retracted_out(lake, spark, service):
    rows = [row | {"subject": f"s{n}"} for n, row in enumerate(people("a", 5))]
    lake.add("decisions", rows + people("test", 50, THEN + HOUR, "M"))
    arguments = {"config": lake.project.config}
    url = service.start().url

    def counts(**options):
        return count(spark.read.parquet(str(lake.folder / "decisions")), **arguments, **options)

    publish(counts(), url=url, **arguments)
    lake.erase("--subject", "s0")
    lake.retract(THEN + HOUR)
    publish(counts(), url=url, **arguments)
    assert lake.counted() == {"F": 4}
    lake.add("decisions", people("real", 3, THEN + HOUR, "M", subject="s9"))
    publish(counts(sent="_metadata.file_modification_time"), url=url, **arguments)
    assert lake.counted() == {"F": 4, "M": 3}
    with pytest.raises(fairgauge.InputError, match="the very frame"):
        publish(counts().where("bucket > 0"), url=url, **arguments)


def test_a_renamed_file_undoes_no_retraction_and_a_new_one_loads(lake):
    old = lake.add("decisions", people("test", 40))
    lake.run()
    lake.retract(THEN)
    old.rename(old.with_name("renamed.parquet"))
    # It was made before the retraction, and is copied in with its time.
    os.utime(lake.add("decisions", people("test", 3, sex="M")), (THEN + DAY, THEN + DAY))
    lake.add("labels", labelled(people("test", 40), 1))
    lake.run()
    assert lake.counted("size", "tp") == {"M": (3, 3)}


class History:
    """Writes a random history, and keeps the log that is left when it has been put right."""

    def __init__(self, lake, kind, seed):
        self.lake, self.kind, self.chance = lake, kind, random.Random(seed)
        self.standing, self.labels, self.gone, self.erased = {}, {}, set(), set()
        self.sent, self.size = [], 0

    def _decision(self, id_, revision):
        event = logs.decision(self.kind, self.chance, id_) | {"subject": f"who-{id_}"}
        self.standing[id_] = event | {"time": event["time"] - logs.NOW + THEN, "rev": revision}
        self.sent.append(self.standing[id_])
        return self.standing[id_]

    def _some(self, ids, most):
        return self.chance.sample(sorted(ids), min(len(ids), most))

    def decide(self):
        """New decisions, revisions that may move to other buckets, and ids that are sent again."""
        rows = [
            self._decision(i, self.standing[i]["rev"] + 1) for i in self._some(self.standing, 8)
        ]
        rows += [self._decision(id_, 0) for id_ in self._some(self.gone - self.erased, 2)]
        self.gone -= self.standing.keys()
        rows += [row for row in self.sent if row["id"] in self.erased][:3]
        for self.size in range(self.size + 1, self.size + 20):  # noqa: B020
            rows.append(self._decision(f"<{self.size}>", 0))
        self.lake.add("decisions", rows)

    def label(self):
        """Labels with no time of their own: first ones, corrections, and those of the removed."""
        rows = [logs.label(self.kind, self.chance, i) for i in self._some(self.standing, 15)]
        self.labels |= {row["id"]: row for row in rows}
        rows += [logs.label(self.kind, self.chance, i) for i in self._some(self.erased, 3)]
        for row in rows:
            del row["label_time"]
        self.lake.add("labels", rows)

    def erase(self):
        by_id, by_subject = self._some(self.standing, 2)
        for model in ("kept", "whole"):
            self.lake.erase("--id", by_id, "--model", model)
        self.lake.erase("--subject", f"who-{by_subject}")
        self.erased |= {by_id, by_subject}
        self._remove({by_id, by_subject})

    def retract(self):
        start, sex = THEN - self.chance.randrange(4) * HOUR, self.chance.choice(["f", None])
        present = {row["sex"] for row in self.standing.values()}
        where = ["--where", f"sex={sex}"] if sex in present else []
        for model in ("kept", "whole"):
            self.lake.retract(start, *where, model=model)
        inside = [row for row in self.standing.values() if row["time"] == start]
        self._remove({row["id"] for row in inside if not where or row["sex"] == sex})

    def _remove(self, ids):
        self.gone |= ids
        for id_ in ids:
            del self.standing[id_]
            self.labels.pop(id_, None)


SEEDS = int(os.environ.get("FAIRGAUGE_SPARK_SEEDS", len(logs.KINDS)))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_history_ends_with_the_counts_of_the_corrected_log(spark, project, seed):
    kind, lake = [*logs.KINDS][seed % len(logs.KINDS)], Lake(spark, project)
    project.configure(models=dict.fromkeys(["kept", "whole", "service"], logs.KINDS[kind]))
    history = History(lake, kind, seed)

    def run_with_state():
        lake.run(model="kept")
        assert not [id_ for id_ in history.erased if id_ in lake.in_state()]

    def run_without():
        lake.run(model="whole", state=False)

    def after_a_run(step):
        """To a state, a file that it has not found yet is sent after the retraction."""
        return lambda: (run_with_state(), step())

    history.decide()
    run_without()
    steps = [history.decide, history.label] * 3 + [history.erase] * 2
    steps += [after_a_run(history.retract)] * 2 + [run_without]
    history.chance.shuffle(steps)
    for step in [*steps, run_with_state, run_without]:
        step()

    project.now = time.time()
    corrected = [*history.standing.values(), *history.labels.values()]
    project.send(*(event | {"model": "service"} for event in corrected))
    right = logs.stored_sums(project, "service")
    assert right
    for model in ("kept", "whole"):
        assert logs.stored_sums(project, model) == right, model
        assert logs.stored_losses(project, model) == logs.stored_losses(project, "service")
