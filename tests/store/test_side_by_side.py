"""Writers on PostgreSQL, as replicas are, that hold the parts of the same decisions at once."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from fairgauge.counts.events import Repair
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.store.store import Store
from support import logs
from support.project import NOW, Project


def test_they_never_deadlock_and_count_as_one_writer_would(tmp_path, postgres):
    project = Project(tmp_path, postgres.new_store())
    models = {f"{way} {kind}": logs.KINDS[kind] for way in ("many", "one") for kind in logs.KINDS}
    project.configure(models=models)
    events = [
        event | {"model": kind}
        for kind in logs.KINDS
        for event in logs.messy_log(kind, 1, 500)
        if "id" in event
    ]
    reader, chance = RecordReader(project.workspace.config.models), random.Random(1)

    def batch(way, numbers):
        """Each event was sent at a moment of its own, as its stamp in a topic would say."""
        named = {n: events[n] | {"model": f"{way} {events[n]['model']}"} for n in numbers}
        return reader.read_requests([Posted([named[n]], "test", NOW + n / 1000) for n in numbers])

    def place(number):
        id_ = events[number]["id"]
        return int(id_) + 20 * chance.random() if id_.isdigit() else 0

    project.store.intake.commit(batch("one", range(len(events))), NOW)
    # Parts of one id lie close together, so that different writers get them at the same moment.
    order = sorted(range(len(events)), key=place)
    batches = [batch("many", order[first : first + 40]) for first in range(0, len(order), 40)]

    def write(number):
        with closing(Store(project.store_url, project.workspace.config.models)) as store:
            for index, each in enumerate(batches[number::4]):
                store.intake.commit(each, NOW)
                if index % 10 == number:
                    store.erasure.erase(None, {"nobody"}, (), Repair("erase", "x"), NOW)
                    store.health.record_evaluation(NOW, 60)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    for kind in logs.KINDS:
        assert logs.stored_sums(project, f"many {kind}") == logs.stored_sums(project, f"one {kind}")
    project.restart()


def test_one_writes_while_another_is_in_the_middle_of_a_batch(tmp_path, postgres):
    project = Project(tmp_path, postgres.new_store())
    project.send({"id": 0, "decision": 1})
    other = Store(project.store_url, project.workspace.config.models)
    with closing(other), ThreadPoolExecutor(1) as pool, other.write("keys") as connection:
        connection.lock_keys([1, 2, 3])
        assert pool.submit(project.send, {"id": 1, "decision": 1}).result(10).accepted == 1
    project.restart()
