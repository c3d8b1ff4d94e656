"""A configuration that changes on disk comes into force without a restart."""

from fairgauge.service.http import server
from support.project import HIRING
from support.routes import serving
from support.servers import eventually


def test_even_one_that_changes_while_the_service_starts(project, monkeypatch):
    def change_and_go_on(*arguments, runtime=server.Runtime):
        project.configure(models={"hiring": HIRING, "lending": HIRING})
        return runtime(*arguments)

    monkeypatch.setattr(server, "Runtime", change_and_go_on)
    with serving(project) as http:
        eventually(lambda: http.get("/v1/groups?model=lending").is_success, 20)
