"""A poller's marks commit with its rows, and only from where the store stands."""

import pytest

from fairgauge.counts.events import Batch, MarksMove, StaleOffsetError
from support.project import decisions

pytestmark = pytest.mark.each_store


def commit(project, before, after, marks, events=()):
    batch = project.batch(events) if events else Batch()
    batch.marks.append(MarksMove("drops", before, after, marks))
    project.store.intake.commit(batch, project.now)


def test_marks_are_set_changed_and_deleted(project):
    project.send(*decisions(1, 2))
    commit(project, None, "one", {"file/a": b"\0\xff", "file/b": b"b", "other": b""})
    commit(project, "one", "two", {"file/b": None, "file/ü": b"c"})

    marks = project.store.source_marks
    assert marks.read("drops", "file/") == ("two", {"file/a": b"\0\xff", "file/ü": b"c"})
    assert marks.read("unheard of") == (None, {})


@pytest.mark.parametrize("believed", [None, "earlier"])
def test_a_poller_that_is_behind_stores_neither_rows_nor_marks(project, believed):
    project.send(*decisions(1, 2))
    commit(project, None, "one", {"cursor": b"1"})

    with pytest.raises(StaleOffsetError):
        commit(project, believed, "two", {"cursor": b"2"}, decisions(3, 5))

    assert project.store.source_marks.read("drops") == ("one", {"cursor": b"1"})
    assert project.store.ledgers.by_model(project.now)["hiring"].arrived == 2
