"""A body of counts that is too large for a proxy comes in pieces, and is taken as a whole."""

import hashlib
import json

import pytest

from fairgauge.store.count_pieces import Upload
from support.project import HOUR, NOW
from support.routes import serving

START = NOW // HOUR * HOUR


def body(sizes, start=START):
    rows = [{"attributes": {"sex": sex}, "decision": 1, "n": n} for sex, n in sizes.items()]
    head = {"version": 1, "model": "hiring", "source": "warehouse", "until": NOW}
    return json.dumps(head | {"buckets": [{"start": start, "rows": rows}]}).encode()


def post(http, content, piece, **changes):
    query = {"model": "hiring", "sha256": hashlib.sha256(content).hexdigest()}
    query |= {"piece": piece, "pieces": 3} | changes
    length = len(content) // 3 + 1
    part = content[(piece - 1) * length : piece * length]
    return http.post("/v1/counts/pieces", params=query, content=part)


@pytest.mark.each_store
def test_pieces_count_once_all_have_come_in_any_order_and_to_any_replica(project):
    content, other = body({"F": 30, "M": 50}), body({"F": 1}, START - HOUR)
    with serving(project) as http:
        assert [post(http, content, n).status_code for n in (3, 1, 1)] == [202] * 3
        assert post(http, other, 2).status_code == 202
        assert project.sizes("sex") == {}
    with serving(project) as http:
        assert post(http, content, 2).json() == {"buckets": 1, "changed": 1}
    assert project.sizes("sex") == {"F": 30, "M": 50}
    assert project.store.database.rows("SELECT piece FROM count_pieces") == [(2,)]


def test_pieces_that_do_not_fit_are_refused_and_count_as_lost(project):
    content = body({"F": 30})
    with serving(project) as http:
        assert "from 1 to 3" in post(http, content, 4).json()["error"]
        assert "did you mean" in post(http, content, 1, model="hirin").json()["error"]
        *_, last = (post(http, content, n, sha256="0" * 64) for n in (1, 2, 3))
        assert (last.status_code, last.json()["error"][:7]) == (400, "sha256:")
    assert project.sizes("sex") == {}
    assert project.store.ledgers.by_model(NOW)["hiring"].lost == 30


def test_pieces_are_kept_for_an_hour_and_within_the_size_of_a_body(project):
    pieces, upload = project.store.count_pieces, Upload("hiring", "0" * 64, 2)
    assert pieces.add(upload, 1, b"old", NOW) is None
    assert pieces.add(upload, 2, b"b", NOW + 2 * HOUR) is None
    with pytest.raises(ValueError, match="larger than 16,777,216 bytes"):
        pieces.add(upload, 1, bytes(2**24), NOW + 2 * HOUR)
    assert pieces.add(upload, 1, b"a", NOW + 2 * HOUR) == b"ab"


@pytest.mark.each_store
def test_the_pieces_of_an_abandoned_upload_expire_and_go_with_an_erasure(project):
    def kept():
        return project.store.database.rows("SELECT model FROM count_pieces ORDER BY model")

    for model in ("hiring", "other"):
        project.store.count_pieces.add(Upload(model, "0" * 64, 2), 1, b"only Ada's", NOW)
    project.expire(after=HOUR - 1)
    assert kept() == [("hiring",), ("other",)]
    assert project.run("erase", "--id", "Ada", "--model", "hiring").status == 0
    assert kept() == [("other",)]
    project.expire(after=2)
    assert kept() == []
    project.store.count_pieces.add(Upload("other", "0" * 64, 2), 1, b"only Bo's", project.now)
    assert project.run("erase", "--subject", "Bo").status == 0
    assert kept() == []
