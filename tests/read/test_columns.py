"""Records are read a column at a time, with shortcuts for plain columns. That must not show."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairgauge.read.events.model_reader import Origin
from fairgauge.read.events.records import RECORDS_AT_ONCE, RecordReader
from fairgauge.read.formats.decoding import decode, decode_all
from fairgauge.schema.limits import MAX_EVENT_BYTES, MAX_NESTING
from fairgauge.schema.model import Model
from support.project import NOW

MODEL = Model.model_validate({"threshold": 0.5, "attributes": {"sex": {}, "age": {"bins": [25]}}})
TIMES = [
    *("2026-03-01T09:59:59.9999999Z", "2026-03-01 09:30+02:00", "2026-03-01", 1_772_400_000),
    *("2027-01-01T00:00:00Z", "1800-01-01T00:00:00Z"),
]
PLAIN = {
    "id": ["a", " b ", "", "NaN", "a\0", "x" * 300, 7],
    "time": TIMES,
    "score": [0.1, 0.5, 0.0, float("nan"), float("inf"), 1, "0.7"],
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
    return RecordReader({"m": MODEL}).read_request(records, Origin("test", NOW))


@settings(max_examples=400)
@given(st.lists(records, min_size=1, max_size=3))
def test_a_neighbour_that_rules_out_every_shortcut_changes_nothing(some):
    quick, careful = read(some), read([*some, SPOILER])
    assert careful.rejections.pop().position == len(some)
    careful.losses = [loss for loss in careful.losses if loss not in read([SPOILER]).losses]
    quick.losses = [loss for loss in quick.losses if loss not in read([SPOILER]).losses]
    assert quick == careful


def test_positions_run_on_across_the_pieces_of_a_long_request():
    size = 2 * RECORDS_AT_ONCE + 1
    batch = read([{"id": n, "decision": "?" if n % 999 == 0 else 1} for n in range(size)])
    assert [rejection.position for rejection in batch.rejections] == list(range(0, size, 999))
    assert [event.id for event in batch.events] == [str(n) for n in range(size) if n % 999]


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
