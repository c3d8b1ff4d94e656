"""Tables and queries are read as they are, are never written to, and give away no secret."""

import sys
import traceback

import pytest
import sqlalchemy as sa

from fairgauge.base.errors import InputError
from fairgauge.base.times import parse_time
from fairgauge.read.columns import NO_TIME, as_list, read_times
from fairgauge.read.sql.database import SqlDatabase
from fairgauge.read.sql.table import SqlTable
from support.ports import free_port

only = lambda kind: pytest.mark.parametrize("database", [kind], indirect=True)  # noqa: E731


def read(database, *paths, table=None, query=None):
    (batch,) = SqlTable(database.url, table, query).batches(paths)
    return {path: as_list(column) for path, column in batch.columns.items()}


def times(database, path):
    (batch,) = SqlTable(database.url, "t", None).batches([path])
    return [None if t == NO_TIME else t / 1e6 for t in read_times(path, batch[path])[0].tolist()]


@pytest.mark.each_database
def test_odd_names_are_quoted_and_match_loosely(database):
    table, column = "Odd; drop table t --%s :x", "Decided %At:now"
    metadata = sa.MetaData()
    sa.Table(table, metadata, sa.Column(column, sa.Integer), sa.Column("select", sa.Integer))
    metadata.create_all(database.engine)
    with database.engine.begin() as connection:
        quoted = database.engine.dialect.identifier_preparer.quote(table)
        connection.exec_driver_sql(f"insert into {quoted} values (1, 2)", ())

    rows = read(database, "decided_%at:now", "select", "absent", table=table)

    assert rows == {"decided_%at:now": [1], "select": [2]}


@pytest.mark.each_database
def test_a_table_may_have_a_schema(database):
    database.execute("create table t (a int)")
    database.execute("insert into t values (1)")
    schema = sa.inspect(database.engine).default_schema_name

    assert read(database, "a", table=f"{schema}.t") == {"a": [1]}
    assert read(database, "a", table=f'"{schema}".T') == {"a": [1]}


@pytest.mark.each_database
@pytest.mark.parametrize("end", ["", ";", " ;\n -- it's done; really\n", " /* ; */ ; "])
def test_a_query_runs_as_in_a_console(database, end):
    query = "-- who's there\nselect ':a 100% %s ?;--' as a, 2 as b where 'x' like '%'" + end

    assert read(database, "a", "b", query=query) == {"a": [":a 100% %s ?;--"], "b": [2]}


@pytest.mark.each_database
def test_nothing_can_be_written(database):
    database.execute("create table t (a int)")
    with SqlDatabase(database.url).connect() as session:
        for statement in ("insert into t values (1)", "drop table t", "create table u (a int)"):
            with pytest.raises(InputError, match=r"(?i)read.?only"):
                session.rows(sa.text(statement))


@pytest.mark.each_database
def test_decimals_json_and_times_are_read(database):
    json = "jsonb" if database.kind == "postgres" else "json"
    database.execute(f"create table t (n decimal(18, 3), j {json}, at {database.time_type})")
    row = {"n": "0.700", "j": '{"who": {"sex": "F"}}', "at": "2026-03-01 09:30:00.25"}
    database.insert("t", [row, {"n": "17", "j": None, "at": None}])

    assert read(database, "n", "j.who.sex", table="t") == {"n": [0.7, 17], "j.who.sex": ["F", None]}
    assert times(database, "at") == [parse_time("2026-03-01T09:30:00.25Z"), None]


@only("postgres")
def test_postgresql_types(database):
    database.url += "%20-cTimeZone%3DAsia/Tokyo%20-cDateStyle%3DGerman"
    database.execute("create table t (u uuid, b bytea, r real, f bit(1), at timestamptz)")
    uuid = "0190c5c4-7b1a-7c3e-8000-0123456789ab"
    row = {"u": uuid, "b": b"a-1", "r": 0.7, "f": "1", "at": "2026-03-01 10:30+01"}
    database.insert("t", [row, row | {"at": "infinity"}])

    rows = read(database, "u", "b", "r", "f", query="select u::uuid, b, r, f from t limit 1")

    assert rows == {"u": [uuid], "b": ["a-1"], "r": [0.7], "f": ["1"]}
    assert times(database, "at") == [parse_time("2026-03-01T09:30:00Z"), None]


@only("mariadb")
def test_mariadb_types(database):
    database.execute("create table t (f bit(1), r float, at timestamp null)")
    database.execute("insert into t values (1, 0.7, '2026-03-01 14:30'), (0, 1, '0000-00-00')")

    assert read(database, "f", "r", table="t") == {"f": [1, 0], "r": [0.7, 1]}
    assert times(database, "at") == [parse_time("2026-03-01T09:30:00Z"), None]


def test_sqlite_may_mix_types_and_hold_broken_text(database):
    database.execute("create table t (a)")
    database.execute("insert into t values (1), ('x'), (0.5), (null), (cast(x'41ff' as text))")

    assert read(database, "a", table="t") == {"a": [1, "x", 0.5, None, "A\\xff"]}


def test_a_sqlite_file_is_found_from_the_folder_and_never_created(database, tmp_path):
    database.execute("create table t (a)")
    assert SqlTable("sqlite:///warehouse.db", "t", None, tmp_path).columns == ["a"]

    with pytest.raises(InputError, match=r"absent\.db: no such file"):
        SqlTable("sqlite:///absent.db", "t", None, tmp_path)
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.each_database
def test_a_missing_table_or_column_is_named(database):
    database.execute("create table decisions (a int)")
    with pytest.raises(InputError, match=r"cannot read from .*decisons.*did you mean 'decisions'"):
        SqlTable(database.url, "decisons", None)
    with pytest.raises(InputError, match=r"cannot read from .*labell"):
        SqlTable(database.url, None, "select labell")


@only("postgres")
def test_an_error_quotes_no_row(database):
    database.execute("create table t as select 'Jane \"J\" Doe' as a")

    with pytest.raises(InputError, match="invalid input syntax for type integer") as raised:
        read(database, "a", query="select a::int from t")
    assert "Jane" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:PORT/db",
        "postgres://me:hun@ter2@127.0.0.1:PORT/db",
        "postgresql://me:hun%40ter2@127.0.0.1:PORT/db",
        "postgresql://me:x@hun/ter2@127.0.0.1:PORT/db",
        "postgresql://me@127.0.0.1:PORT/db?password=hunter2",
        "postgresql://me:hunter2/db",
        "mysql://me:hunter2@127.0.0.1:PORT/db",
        "mariadb://me@127.0.0.1:PORT/db?password=hunter2&nonsense=1",
        "host=127.0.0.1 password=hunter2",
        "nonsense://me:hunter2@127.0.0.1:PORT/db",
    ],
)
def test_no_error_shows_the_password(url):
    with pytest.raises(InputError) as raised:
        SqlTable(url.replace("PORT", str(free_port())), "t", None)

    told = "".join(traceback.format_exception(raised.value, limit=0))
    assert "hun" not in told
    assert "ter2" not in told


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("mysql://127.0.0.1/db", "pip install 'fairgauge[mysql]'"),
        ("postgres://127.0.0.1/db", "pip install 'fairgauge[postgres]'"),
        ("snowflake://127.0.0.1/db", "pip install 'snowflake-sqlalchemy'"),
        ("postgresql+asyncpg://127.0.0.1/db", "use postgresql://"),
    ],
)
def test_a_missing_driver_is_named(url, fix, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    monkeypatch.setitem(sys.modules, "psycopg", None)

    with pytest.raises(InputError) as raised:
        SqlDatabase(url)
    assert fix in str(raised.value)
