"""What the store keeps and assumes while a source cannot be read."""

from support.project import DAY, NOW, decisions

BROKEN = {"name": "outcomes", "sql": "sqlite:///gone.db", "table": "t", "cursor": "at"}


def test_a_source_that_never_works_keeps_no_waiting_row_past_the_retention(project):
    def stored():
        return project.store.database.rows("SELECT count(*) FROM decisions")[0][0]

    project.configure({"label_wait": "2d"}, sources=[BROKEN], retention="30d")
    project.send({"id": "undecided", "label": 1, "sex": "F"})
    project.expire(after=20 * DAY)
    assert stored() == 1
    project.expire(after=20 * DAY)
    assert stored() == 0


def test_groups_have_no_assumed_label_whose_wait_ended_after_the_last_poll(project):
    def labelled_when_read_up_to(time):
        (source,) = project.workspace.config.sources
        project.store.source_standings.register([source])
        project.store.source_standings.record_progress(source, None, time)
        return project.groups()[0]["labelled"]

    project.configure(
        {"unlabelled": {"after": "1d", "label": 0}}, sources=[BROKEN | {"model": "hiring"}]
    )
    project.send(*decisions(50, 50, sex="F"))
    project.now += 3 * DAY
    assert [*map(labelled_when_read_up_to, (None, NOW + DAY / 2, NOW + 2 * DAY))] == [0, 0, 50]
