"""One replica takes events while another builds and drops derived sums, on PostgreSQL."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from fairgauge.base.times import parse_time
from fairgauge.store.derived import building
from fairgauge.store.derived.catalogue import EVERYTHING, full_table
from fairgauge.workspace import derived_sums
from fairgauge.workspace.derived_sums import keep_sums
from support import logs
from support.derived import check_tables, stored_derived, summed
from support.project import HOUR, NOW, Project

MODEL = logs.KINDS["scored"] | {"attributes": {"sex": {}, "team": {}, "site": {}}, "values": {}}
RULE = {"window": "5d", "min_ratio": 0.8, "min_group_size": 1}
BY_SEX = RULE | {"name": "sex"}
BY_TEAM = RULE | {"name": "team", "by": ["team"]}
# The new rule goes once while its sums are half built, and returns while they are half deleted.
RULES_AND_STEPS = [
    ([BY_SEX], 99),
    ([BY_SEX, BY_TEAM], 2),
    ([BY_SEX], 1),
    ([BY_SEX, BY_TEAM], 99),
    ([BY_SEX], 1),
    ([BY_SEX, BY_TEAM], 99),
]


def events(chance, ids, new):
    """New decisions, and revisions and late labels for older ones. Most batches have a new cell."""

    def decision(id_):
        fields = {"team": chance.choice("xyz"), "site": chance.randrange(len(ids) // 20)}
        at = NOW - chance.randrange(8 * 24) * HOUR
        return logs.decision("scored", chance, id_) | fields | {"time": at, "rev": len(ids)}

    ids += [f"d{len(ids) + n}" for n in range(new)]
    labels = [logs.label("scored", chance, id_) for id_ in chance.sample(ids, 6)]
    return [*map(decision, ids[-new:] + chance.sample(ids, 4)), *labels]


def check_verdicts(replica):
    """In one view of the store, each verdict has the people that the full cells give it."""
    with replica.store.read():
        verdicts = replica.workspace.status(None, NOW)["verdicts"]
        table = full_table("outcomes", stored_derived(replica)[0])
        for rule, attribute in ("sex", "sex"), ("team", "team"):
            if of_rule := [verdict for verdict in verdicts if verdict["rule"] == rule]:
                start, people = parse_time(of_rule[0]["from"]), Counter()
                for (at, cell), sums in summed(replica, table, frozenset([attribute])).items():
                    people[cell] += sum(sums) * (at >= start)
                assert {(*v["group"].items(),): v["size"] for v in of_rule} == people


def test_sums_stay_equal_to_the_full_cells_and_verdicts_right(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "_ROWS_AT_ONCE", 80)
    monkeypatch.setattr(derived_sums, "FEW_CELLS", 2)
    store, chance, ids = postgres.new_store(), random.Random(1), []
    for name in "writer", "builder":
        (tmp_path / name).mkdir()
    writer, builder = Project(tmp_path / "writer", store), Project(tmp_path / "builder", store)
    for replica in writer, builder:
        replica.configure(MODEL)
    assert not writer.send(*events(chance, ids, 100)).rejections
    stop, turn, seen = threading.Event(), threading.Semaphore(0), Counter()
    logged_before = postgres.log.read_text()

    def write():
        while turn.acquire() and not stop.is_set():
            writer.send(*events(chance, ids, 1))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            for version, (rules, steps) in enumerate(RULES_AND_STEPS):
                builder.policy(*rules, version=str(version))
                builder.workspace.active_policies.reload()
                for _ in range(steps):
                    turn.release()
                    if not keep_sums(builder.workspace, NOW):
                        break
                    check_verdicts(builder)
                    for derived in stored_derived(builder)[1]:
                        seen["half deleted"] += derived.is_dropped
                        seen["half built"] += EVERYTHING < derived.built_from < NOW
                with builder.store.read():
                    check_tables(builder)
        finally:
            stop.set()
            turn.release()
        writing.result()
    assert seen["half deleted"] and seen["half built"] and len(ids) > 110
    assert all(derived.built_from == EVERYTHING for derived in stored_derived(builder)[1])
    assert {"outcomes", "volumes"} <= check_tables(builder).keys()
    assert "deadlock" not in postgres.log.read_text().removeprefix(logged_before)
    for replica in writer, builder:
        replica.restart()
