"""A topic still holds what was erased or retracted. Neither its backlog nor a replay stores it."""

import time

from fairgauge.base.times import format_time
from support.removals import THEN, left_of, people
from support.routes import serving
from support.servers import eventually

PERIOD = "--from", format_time(THEN), "--to", format_time(THEN + 1)


def test_a_backlog_and_a_replay_stay_out_and_a_corrected_resend_loads(project, cluster):
    cluster.create(events=2)
    project.configure(kafka=cluster.settings("events"), evaluate_every="1h")
    replay = "replay", "--topic", cluster.name("events"), "--from", format_time(time.time() - 60)
    labels = [{"id": id_, "label": 1} for id_ in ("test0", "m0", "WILMA0")]
    log = [*people("test", 9, 9, sex="F"), *people("m", 4, 2, sex="M"), *labels]
    cluster.send(
        "events", [*log, *people("WILMA", 1, 1, sex="M"), {"subject": "p-WILMA0", "race": "R"}]
    )
    project.send(*people("test", 1, 1, sex="F"))
    project.run("erase", "--subject", "p-WILMA0")
    project.run("retract", "--model", "hiring", *PERIOD, "--where", "sex=f", "--reason", "A test.")

    def arrived():
        return project.store.ledgers.by_model(time.time())["hiring"].arrived

    with serving(project):
        eventually(lambda: arrived() == 18)
        assert project.sizes("sex") == {"M": 4}
        result = project.run(*replay)
        assert "3 rows were erased" in result.out
        assert ("10 rows were retracted" in result.err, "--restore-retracted" in result.err) == (
            True,
            True,
        )
        assert project.sizes("sex") == {"M": 4}
        cluster.send("events", people("test", 2, 0, sex="F"))
        eventually(lambda: project.sizes("sex") == {"F": 2, "M": 4})
    assert project.run(*replay, "--restore-retracted").status == 0
    assert (project.sizes("sex"), left_of(project, "WILMA")) == ({"F": 9, "M": 4}, [])
