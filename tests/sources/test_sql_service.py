"""Real services poll a real table while they are killed, and while its database is down."""

import time

from support.databases import UserDatabase
from support.polled_table import MODEL, counted
from support.project import Project
from support.servers import Postgres, Service, eventually

ROWS = 100_000


def test_counts_end_exact_through_kills_a_change_of_leader_and_an_outage(tmp_path, postgres, owned):
    server, store = owned(Postgres(fsync=False)).start(), postgres.new_store()
    database = owned(UserDatabase("postgres", server.url))
    new_rows = (
        "select n as id, now() - interval '1 hour' as time, (n % 3 = 0)::int as decision, "
        "substr('FM', n % 2 + 1, 1) as sex, null::int as label, now() as updated_at "
        "from generate_series({}, {}) n"
    ).format
    database.execute(f"create table decisions as {new_rows(1, ROWS)}")
    source = {"name": "decisions", "sql": server.url, "table": "decisions", "cursor": "updated_at"}
    source |= {"every": "0.3s", "overlap": "0s"}
    replicas = []
    for name in "ab":
        (tmp_path / name).mkdir()
        project = Project(tmp_path / name, store)
        project.configure(MODEL | {"threshold": None}, sources=[source])
        project.policy({"min_ratio": 0.8, "max_lag": "2s"})
        replicas.append(owned(Service(project)))
    first, second = replicas
    project.now = time.time()

    def total():
        return counted(project).total()

    def state():
        return second.get("/v1/status").json()["sources"][0]["state"]

    def is_exact():
        rows = database.execute(
            "select sex, decision, label, count(*) from decisions group by 1, 2, 3"
        )
        return counted(project) == {tuple(key): n for *key, n in rows}

    first.start()
    eventually(lambda: first.metrics("leader") == [1])
    eventually(total)  # All the rows have one stamp, and take several commits.
    first.kill()
    second.start()
    database.execute("update decisions set label = id % 2, updated_at = now() where id % 50 = 0")
    eventually(lambda: is_exact() and second.statuses() == {"ok"}, 120)

    server.crash()
    eventually(lambda: state() == "failing" and second.statuses() == {"unknown"})
    pages = [second.get(path).text for path in ("/", "/v1/status", "/metrics")]
    server.start()
    database.execute(f"insert into decisions {new_rows(ROWS + 1, ROWS + 500)}")
    eventually(lambda: is_exact() and second.statuses() == {"ok"})

    ledger = project.store.ledgers.by_model(time.time())["hiring"]
    assert (total(), ledger.repeats, ledger.lost) == (ROWS + 500, 0, 0)
    assert "cannot connect to postgresql://127.0.0.1" in pages[1]
    assert "PASSW0RD" not in "".join([*pages, *(replica.log.read_text() for replica in replicas)])
    project.restart()
