"""Frames of Polars, Arrow and DuckDB, and Arrow's many layouts, give what a CSV file does."""

import random
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import parquet

import fairgauge
from fairgauge.read.columns import read_ids, read_times
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.opening import open_data
from fairgauge.read.tables.table import Table
from support.project import NOW, run

SIZE = 150
_chance = random.Random(2)
TABLE = pa.table(
    {
        "sex": [_chance.choice(["F", "M", "a rather long name", None]) for _ in range(SIZE)],
        "score": [_chance.choice([0.25, 0.7, 0.75]) for _ in range(SIZE)],
        "label": [_chance.randrange(2) for _ in range(SIZE)],
    }
)
SEX, SCORE = TABLE["sex"].chunk(0), TABLE["score"].chunk(0)
GROUPS = ["M", "F", "never used", "a rather long name"]
IDS = [uuid.UUID(int=_chance.getrandbits(128), version=4) for _ in range(SIZE)]


def audited(data, attributes="sex", **keywords):
    keywords = {"score": "score", "threshold": 0.7, "favourable": "positive"} | keywords
    groups = fairgauge.audit(data, attributes, charts=False, **keywords).groups
    return groups[["group", "size", "tp", "fp", "fn", "tn"]].to_numpy().tolist()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    pl.from_arrow(TABLE).write_csv(file := tmp_path_factory.mktemp("frames") / "log.csv")
    return audited(file)


def reader(table):
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(7)))


def duck(query, table=TABLE):
    connection = duckdb.connect()
    connection.register("log", table)
    return connection.sql(query)


def duck_result():
    connection = duckdb.connect()
    connection.register("log", TABLE)
    return connection.execute("select * from log")


def polars(**columns):
    return pl.from_arrow(TABLE).with_columns(**columns)


FRAMES = {
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: reader(TABLE),
    "polars": polars,
    "lazy": lambda: polars().lazy(),
    "categorical": lambda: polars(sex=pl.col("sex").cast(pl.Categorical)),
    "enum": lambda: polars(sex=pl.col("sex").cast(pl.Enum(GROUPS))),
    "int128": lambda: polars(label=pl.col("label").cast(pl.Int128), unused=pl.lit(2**100)),
    "decimal": lambda: polars(score=pl.col("score").cast(pl.Decimal(10, 3))),
    "odd columns": lambda: polars(a=pl.duration(days=1), b=pl.time(1), c=None, d=pl.lit([1, 2])),
    "relation": lambda: duck("select * from log"),
    "result": duck_result,
    "duckdb types": lambda: duck(
        f"select sex::enum{tuple(GROUPS)} sex, score::decimal(4, 2) score, label::hugeint as label,"
        " interval 1 day a, time '01:00' b, {'x': 1} c, map([1], [2]) d from log"
    ),
}


@pytest.mark.parametrize("name", FRAMES)
def test_any_frame_is_audited_as_the_file_is(expected, name):
    assert audited(FRAMES[name]()) == expected


@pytest.mark.parametrize("name", ["reader", "lazy"])
def test_aequitas_attributes_are_found_even_in_rows_that_come_once(expected, name):
    frame = polars(score=pl.col("score") >= 0.7).rename({"label": "label_value"})
    data = reader(frame.to_arrow()) if name == "reader" else frame.lazy()
    assert audited(data, None, score=None, threshold=None) == expected


def test_a_column_of_any_type_can_be_read():
    for name in ("odd columns", "duckdb types"):
        with open_data(FRAMES[name]()) as data:
            assert len([*Table(data, data.columns).rows()]) == SIZE


def test_two_results_of_one_connection_do_not_cut_each_other_short():
    connection = duckdb.connect()
    connection.register("log", pa.concat_tables([TABLE] * 20))
    labelled = connection.sql("select * from log")
    result = fairgauge.audit(
        connection.sql("select sex, score from log"), "sex", threshold=0.7, estimate_labels=labelled
    )
    assert result.groups["size"].sum() == 20 * SIZE


def test_what_is_no_table_is_refused_in_words():
    def failing():
        yield TABLE.to_batches()[0]
        raise RuntimeError("the disk is gone")

    cut = pa.RecordBatchReader.from_batches(TABLE.schema, failing())
    for data, words in [
        (cut, "the disk is gone"),
        (pl.Series([1]), "cannot be read as a table"),
        (TABLE.slice(0, 0), "there are no rows"),
        ([1], "a frame of pandas, Polars, Arrow, DuckDB or Spark, not list"),
    ]:
        with pytest.raises(fairgauge.InputError, match=words):
            audited(data)


def _dictionary(kind):
    coded = SEX.dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices.cast("uint8"), coded.dictionary.cast(kind))


def _run_ends(kind):
    coded = pc.run_end_encode(pa.concat_arrays([SEX[:9], SEX]))
    return pa.RunEndEncodedArray.from_arrays(coded.run_ends, coded.values.cast(kind))[9:]


def _lists(kind):
    return pa.array([[None, value] for value in SEX.to_pylist()], kind)


VIEW = pa.string_view()
IN_STRUCT = pa.StructArray.from_arrays([_dictionary(VIEW)], ["x"])
LAYOUTS = {
    "string_view": ("sex", lambda: SEX.cast(VIEW)),
    "binary_view": ("sex", lambda: SEX.cast(pa.binary_view())),
    "dictionary of string_view": ("sex", lambda: _dictionary(VIEW)),
    "dictionary of binary_view": ("sex", lambda: _dictionary(pa.binary_view())),
    "run ends": ("sex", lambda: _run_ends(pa.string())),
    "run ends of string_view": ("sex", lambda: _run_ends(VIEW)),
    "dictionary in a struct": ("sex.x", lambda: IN_STRUCT),
    "dictionary of structs": (
        "sex.x",
        lambda: pa.DictionaryArray.from_arrays(
            pa.array(range(SIZE)), pa.StructArray.from_arrays([SEX.cast(VIEW)], ["x"])
        ),
    ),
    "list of string_view": ("sex.1", lambda: _lists(pa.large_list(VIEW))),
    "list view": ("sex.1", lambda: _lists(pa.list_view(pa.string()))),
    "large list view": ("sex.1", lambda: _lists(pa.large_list_view(VIEW))),
    "fixed list": ("sex.1", lambda: _lists(pa.list_(VIEW, 2))),
    "list of dictionaries": (
        "sex.0",
        lambda: pa.LargeListArray.from_arrays(pa.array(range(SIZE + 1)), _dictionary(VIEW)),
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_of_text_is_read(expected, name):
    path, column = LAYOUTS[name]
    assert audited(TABLE.set_column(0, "sex", column()), path) == expected


@pytest.mark.parametrize("kind", [pa.decimal32(4, 2), pa.decimal64(9, 3), pa.decimal256(50, 9)])
def test_any_decimal_is_read(expected, kind):
    scores = pa.array([Decimal(str(score)) for score in SCORE.to_pylist()], kind)
    assert audited(TABLE.set_column(1, "score", scores)) == expected


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "-05:00"])
@pytest.mark.parametrize("wrap", [lambda times: times, pc.dictionary_encode, pc.run_end_encode])
def test_a_time_with_a_zone_is_the_same_moment(zone, wrap):
    times = wrap(pa.array([datetime.fromtimestamp(NOW, UTC)], pa.timestamp("ns", zone)))
    raw = RawBatch.from_columns({"time": times}, [1], ["time"])
    assert read_times("time", raw["time"])[0].tolist() == [NOW * 10**6]


def test_parquet_from_polars_is_read(expected, tmp_path):
    frame = polars(sex=pl.col("sex").cast(pl.Enum(GROUPS)))
    frame.with_columns(pl.struct("sex").alias("in")).write_parquet(file := tmp_path / "a.parquet")
    assert audited(file) == audited(file, "in.sex") == expected
    polars(id=pl.lit(2**100)).write_parquet(file)
    with pytest.raises(fairgauge.InputError, match="write that column as text"):
        audited(file)


BYTES = [id_.bytes for id_ in IDS]
BINARY_IDS = {
    "fixed": pa.array(BYTES, pa.binary(16)),
    "binary": pa.array(BYTES),
    "view": pa.array(BYTES, pa.binary_view()),
    "uuid": pa.array(BYTES, pa.binary(16)).cast(pa.uuid()),
    "dictionary": pa.array(BYTES).dictionary_encode(),
    "objects": BYTES,
}


@pytest.mark.parametrize("name", BINARY_IDS)
def test_sixteen_bytes_are_the_uuid_that_text_would_spell(name):
    raw = RawBatch.from_columns({"id": BINARY_IDS[name]}, range(SIZE), ["id"])
    ids, errors = read_ids("id", raw["id"])
    assert (ids.to_pylist(), errors) == ([*map(str, IDS)], {})


@pytest.mark.parametrize("text", ["African-American", "Côte d'Ivoire 2", "Мужчинаа", "short"])
def test_text_that_is_kept_as_bytes_stays_text(text):
    column = pa.array([text.encode()[:16]])
    raw = RawBatch.from_columns({"id": column}, [1], ["id"])
    assert raw["id"].to_pylist() == [text.encode()[:16].decode()]


def test_binary_ids_and_subjects_meet_those_written_as_text(project, database):
    times = pa.array([datetime.fromtimestamp(NOW, UTC) - timedelta(hours=1)] * SIZE)
    decisions = {"id": BINARY_IDS["uuid"], "subject": BINARY_IDS["fixed"], "time": times}
    parquet.write_table(
        pa.table(decisions | {"score": SCORE}), file := project.folder / "a.parquet"
    )
    assert run("ingest", file, "-c", project.config).status == 0
    project.send(*({"subject": str(id_), "sex": "F"} for id_ in IDS))
    database.execute("CREATE TABLE outcomes (id blob, label integer)")
    database.insert("outcomes", [{"id": id_, "label": 1} for id_ in BYTES[50:]])
    run("ingest", "--sql", database.url, "--table", "outcomes", "-c", project.config)
    project.send(*({"id": str(id_), "label": 1} for id_ in IDS[:50]))
    (women,) = project.groups("sex")
    assert (women["group"], women["tp"] + women["fn"]) == ({"sex": "F"}, SIZE)


def test_a_pandas_column_of_bytes_names_subjects():
    frame = pd.DataFrame({"who": [BYTES[0], IDS[0], str(IDS[0]), BYTES[1]], "sex": "F", "score": 1})
    assert fairgauge.audit(frame, "sex", threshold=0.5, subject="who").groups["size"].sum() == 2
