"""Arrow converts standard values, and Python reads the others. That must not show."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairgauge.base.limits import MAX_EVENT_BYTES, MAX_NESTING
from fairgauge.config.model import Model
from fairgauge.read.columns import FEW_ROWS, STANDARD_NUMBER, matches
from fairgauge.read.events.records import RECORDS_AT_ONCE, Posted, RecordReader
from fairgauge.read.faults import Faults
from fairgauge.read.formats.decoding import decode, decode_all
from fairgauge.read.parts import PartReader
from fairgauge.read.raw import RawBatch
from support.project import NOW

MODEL = Model.model_validate({"threshold": 0.5, "attributes": {"sex": {}, "age": {"bins": [25]}}})
TIMES = [
    *("2026-03-01T09:59:59.9999999Z", "2026-03-01 09:30+02:00", "2026-03-01", 1_772_400_000),
    *("2027-01-01T00:00:00Z", "1800-01-01T00:00:00Z", "2026-02-28T23:59:59.5-05:30"),
    *("2026-02-29T00:00:00Z", "2024-02-29T00:00:00Z", "2026-03-01T24:00:00Z"),
]
PLAIN = {
    "id": ["a", " b ", "", "NaN", "a\0", "x" * 300, 7],
    "time": TIMES,
    "score": [0.1, 0.5, 0.0, float("nan"), float("inf"), 1, "0.7", "5e-1", "1e999", "1.2.3"],
    "decision": [0, "yes"],
    "label": [0, 1, "?"],
    "label_time": TIMES,
    "subject": ["s", " "],
    "model_version": ["1", "x" * 300],
    "sex": ["F", 1, True, ["F"]],
    "attributes": [{"sex": "M", "age": 30}, {"age": "old"}, {"sex": "x" * 300}, "none"],
}
SPOILER = {key: [] for key in PLAIN} | {"model": "m", "label": 1, "sex": {}}
records = st.fixed_dictionaries(
    {"id": st.sampled_from(PLAIN["id"])},
    optional={
        key: st.sampled_from([*values, None]) for key, values in PLAIN.items() if key != "id"
    },
)


def read(records):
    return RecordReader({"m": MODEL}).read_requests([Posted(records, "test", NOW)])


def events(batch):
    return [event for each in batch.events for event in each.columns.to_pylist()]


@settings(max_examples=150)
@given(st.lists(records, min_size=1, max_size=3))
def test_a_neighbour_that_makes_every_column_mixed_changes_nothing(some):
    some *= FEW_ROWS
    quick, careful = read(some), read([*some, SPOILER])
    assert careful.rejections.pop().position == len(some)
    assert (quick.rejections, quick.subjects, events(quick)) == (
        careful.rejections,
        careful.subjects,
        events(careful),
    )
    assert Counter(quick.losses + read([SPOILER]).losses) == Counter(careful.losses)


def test_positions_run_on_across_the_pieces_of_a_long_request():
    size = 2 * RECORDS_AT_ONCE + 1
    batch = read([{"id": n, "decision": "?" if n % 999 == 0 else 1} for n in range(size)])
    assert [rejection.position for rejection in batch.rejections] == list(range(0, size, 999))
    assert [event["id"] for event in events(batch)] == [str(n) for n in range(size) if n % 999]


@pytest.mark.parametrize(
    "odd",
    [
        b'{"a":' * MAX_NESTING + b"1" + b"}" * MAX_NESTING,
        b'{"a":' + b"[" * MAX_NESTING + b"]" * MAX_NESTING + b"}",
        b"[\0" * 5000,
        json.dumps({"a": "x" * MAX_EVENT_BYTES}).encode(),
        b'{"a": NaN}',
        b"\xff",
        b"",
        None,
    ],
    ids=range(8),
)
def test_messages_decode_together_as_they_do_alone(odd):
    messages = [b'{"id": 1}', odd, b'{"id": [2]}']
    assert repr(decode_all(messages)) == repr([decode(message) for message in messages])


def test_requests_that_are_read_together_keep_their_own_source_index_model_and_time():
    requests = [
        Posted([{"id": 1, "decision": 1}, {"id": 2, "decision": "?"}], "first", NOW, ("b",)),
        Posted([None, {"id": 3, "decision": 0}], "second", NOW + 1, ("a",)),
        Posted([{"id": 4, "decision": 0}], "third", NOW + 2, ("b",)),
    ]
    batch = RecordReader({"a": MODEL, "b": MODEL}).read_requests(requests)
    found = {
        (model, event["id"], event["source"], event["position"], event["time"] / 1e6 - NOW)
        for model, columns in batch.events
        for event in columns.to_pylist()
    }
    assert found == {
        ("b", "1", "first", 0, 0),
        ("a", "3", "second", 1, 1),
        ("b", "4", "third", 0, 2),
    }
    assert sorted(r[:2] for r in batch.rejections) == [("first", 1), ("second", 0)]


def test_an_arrow_batch_is_read_without_a_file_as_spark_would_give_it():
    table = pa.record_batch({"score": [0.9, 0.1], "attributes": [{"sex": "F", "age": 30}, None]})
    reader, faults = PartReader("m", MODEL), Faults(2)
    raw = RawBatch.from_columns(
        {n: table[n] for n in table.column_names}, np.arange(2), reader.paths
    )
    parts = {name: part.to_pylist() for name, part in reader.read(raw, faults).items()}
    assert (parts["decision"], parts["attributes.age"]) == ([1, 0], [">=25", None])
    assert not faults.rejected


def test_the_service_reads_and_stores_events_without_loading_pandas(project):
    """It would cost each of the service's two processes 40 MB."""
    path = project.folder / "log.csv"
    path.write_text("id,time,score,sex,label\n1,2026-01-02T00:00:00Z,0.7,F,1\n2,,x,M,\n")
    script = (
        "import atexit, sys; from fairgauge.cli.main import main; "
        "atexit.register(lambda: print('pandas' in sys.modules)); main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, "ingest", path, "-c", project.config]
    assert subprocess.check_output(command, text=True).split()[-1] == "False"


@pytest.mark.parametrize("odd", ["", None, "1\n2", "\n", "1.", "x", "1" * 5000])
@pytest.mark.parametrize("row", [0, 3000, 5999])
def test_one_text_of_another_form_is_found_among_thousands(odd, row):
    texts = [f"{number}.5" for number in range(6000)]
    texts[row] = odd
    is_number = matches(pa.array(["not in the slice", *texts]).slice(1), STANDARD_NUMBER)
    assert np.flatnonzero(~is_number).tolist() == [row]
