"""Listing and fetching, on a real S3 server."""

import pytest

from fairgauge.base.errors import InputError, NotFoundError
from fairgauge.read import object_stores
from fairgauge.read.object_stores import ObjectFolder, is_url, local_copy, path_below
from support.object_store import SECRET
from support.ports import free_port


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_listing_is_never_remembered_and_shows_a_change_of_the_same_size(s3):
    folder = ObjectFolder(s3.url + "/")
    assert folder.files() == []
    s3.put("day=1/a.csv", "one")
    s3.put("day=2/", "")
    (before,) = folder.files()
    assert (before.name, before.size) == ("day=1/a.csv", 3)
    s3.put("day=1/a.csv", "two")
    (after,) = folder.files()
    assert before.version != after.version == folder.look_at("day=1/a.csv").version


def test_an_object_is_copied_under_its_name_and_the_copy_is_removed(s3):
    s3.put("log [1].csv.gz", "other")
    with local_copy(s3.put("log [1].csv", "id\n")) as copy:
        assert (copy.name, copy.read_text()) == ("log [1].csv", "id\n")
    assert not copy.parent.exists()


def test_a_prefix_is_copied_with_its_partitions_and_without_its_neighbours(s3):
    for name in ("log/day=1/a.csv", "log/_SUCCESS", "log/_temporary/b.csv", "log-old/c.csv"):
        s3.put(name, "id\n")
    with local_copy(f"{s3.url}/log") as copy:
        assert (copy.name, names_in(copy)) == ("log", ["day=1/a.csv"])


@pytest.mark.parametrize("asked", ["table", "table/day=1"])
def test_a_delta_table_is_refused_whole_or_in_part(s3, asked):
    s3.put("table/_delta_log/0.json", "{}")
    s3.put("table/day=1/a.parquet", "PAR1")
    with pytest.raises(InputError, match="/table: is a Delta"), local_copy(f"{s3.url}/{asked}"):
        pass


def test_what_is_missing_is_named(s3):
    with pytest.raises(NotFoundError, match="s3://no-such-bucket/x: there is no such bucket"):
        ObjectFolder("s3://no-such-bucket/x").files()
    with pytest.raises(NotFoundError, match="no such object"), local_copy(f"{s3.url}/a.csv"):
        pass


def test_options_win_over_the_environment_and_no_error_shows_them(s3, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    s3.put("a.csv", "id\n")
    good = s3.server.client_options
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-in-the-environment")
    assert len(ObjectFolder(s3.url, good).files()) == 1
    for options, words in [
        ({}, "access was refused"),
        (good | {"secret": "wrong-in-the-options"}, "access was refused"),
        (good | {"key": "wrong-key\n"}, "cannot be read"),
        (good | {"endpoint_url": f"http://127.0.0.1:{free_port()}"}, "Could not connect"),
        (good | {"secrit": "wrong-name"}, "secrit"),
    ]:
        with pytest.raises(InputError, match=words) as raised:
            ObjectFolder(s3.url, options).files()
        assert "wrong-" not in str(raised.value)
        assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("https://example.invalid/a.csv?token=hunter2", "https:// is not read"),
        ("s3://key:hunter2/x@bucket/a.csv", "takes no password"),
        ("az://container/a.csv?sig=hunter2", "no query"),
        ("s3:///a.csv", "names no bucket"),
        ("s3://bucket/*.csv", "patterns are not read"),
    ],
)
def test_a_url_that_is_not_served_is_refused_without_its_secret(url, words):
    assert is_url(url)
    with pytest.raises(InputError, match=words) as raised:
        ObjectFolder(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("scheme", "extra"), [("s3", "s3"), ("gs", "gcs"), ("abfss", "azure")])
def test_a_missing_library_names_its_extra(scheme, extra, monkeypatch):
    monkeypatch.setattr(object_stores, "find_spec", lambda package: None)
    with pytest.raises(InputError, match=rf"pip install 'fairgauge\[{extra}\]'"):
        ObjectFolder(f"{scheme}://bucket/log").files()


def test_no_name_leads_a_copy_out_of_its_folder(tmp_path):
    assert path_below(tmp_path, "/a//../../b.csv") == tmp_path / "a" / "b.csv"
