"""A folder on a real S3 server, read by real services that are killed."""

import yaml

from support.drops import Drops, night
from support.object_store import SECRET
from support.ports import free_port
from support.project import Project
from support.servers import Service, eventually


def test_a_killed_leader_s_load_is_finished_exactly_by_the_next(tmp_path, postgres, s3, owned):
    project = Project(tmp_path, postgres.new_store())
    drops = Drops(project, s3)
    drops.configure(every="0.2s", unchanged_for="0.3s", options=s3.server.client_options)
    for part in range(30):
        drops.put(
            f"day={part // 3}/part-{part % 3}.csv",
            night(part // 3 + 1, 90, part % 2)[part % 3 :: 3],
        )
    drops.put("day=11/part-0.parquet", "PAR1")
    first = owned(Service(project)).start()
    # Files are on the record by now, and their rows most likely are not yet stored.
    eventually(lambda: project.store.database.rows("SELECT 1 FROM lineages"))
    first.kill()
    project.port, config = free_port(), yaml.safe_load(project.config.read_text())
    project.config.write_text(yaml.safe_dump(config | {"listen": f"127.0.0.1:{project.port}"}))
    second = owned(Service(project)).start()

    def source():
        (standing,) = second.get("/v1/status").json()["sources"]
        return standing["state"] == "current" and standing

    standing = eventually(source)
    assert (drops.counted(), drops.lost()) == (900, 30)
    assert (standing["figures"]["loaded"], standing["figures"]["bad"]) == (30, 1)
    assert standing["remarks"][0].startswith("Could not load day=11/part-0.parquet: ")
    assert SECRET not in second.log.read_text() + second.get("/").text
    project.restart()
