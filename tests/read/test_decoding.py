"""Cutting a body into events, and what a body past the limits may cost."""

import json
import random
import tracemalloc

import pytest

from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_BODY_EVENTS
from fairgauge.read.formats.decoding import TooLargeError, decode, decode_all, split_body
from fairgauge.read.formats.kserve import kserve_records
from fairgauge.read.tables.table import Table

REQUEST = {"ce-type": "org.kubeflow.serving.inference.request", "ce-id": "r"}


def read_body(body, folder=None):
    return decode_all(split_body(body))


def read_kserve(body, folder):
    return kserve_records(REQUEST, body)


def read_file(body, folder):
    (folder / "log.json").write_bytes(body)
    return [record for _, record in Table(folder / "log.json", []).rows()]


@pytest.mark.parametrize(
    ("read", "form", "reason"),
    [
        (read_body, b'{"a": [%b]}', "larger than"),
        (read_body, b'{\n"a": [%b]}', "larger than"),
        (read_body, b'[{"a": [%b]}]', "larger than"),
        (read_body, b'{"a": [%b]}\n{}', "larger than"),
        (read_body, b"[%b]", "at most 100,000 events"),
        (read_kserve, b'{"instances": [[%b]]}', "larger than"),
        (read_kserve, b'{"instances": [%b]}', "at most 100,000 rows"),
        (read_kserve, b'{"instances": [{"a": [%b]}]}', "at most 100,000 rows"),
        (read_kserve, b'{"inputs": [{"name": "a", "shape": [1], "data": [%b]}]}', "larger than"),
        (read_file, b'[{"a": [%b]}, {"id": 1}]', "larger than"),
        (lambda body, _: [decode(body)], b'{"a": [%b]}', "larger than"),
    ],
)
@pytest.mark.parametrize("value", [b"NaN,", b"1,"])
def test_a_refusal_takes_a_few_copies_of_the_body_and_no_object_for_each_value(
    read, form, reason, value, tmp_path
):
    body = form % (value * (3 * 2**20 // len(value)) + b"1")
    tracemalloc.start()
    try:
        error = read(body, tmp_path)[0]
    except InputError as raised:
        error = raised
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert reason in str(error)
    assert peak < 12 * len(body)


def test_an_array_may_hold_as_many_events_as_the_limit_and_no_more():
    assert len(split_body(json.dumps([[1, 2]] * MAX_BODY_EVENTS).encode())) == MAX_BODY_EVENTS
    with pytest.raises(TooLargeError):
        split_body(json.dumps([1] * (MAX_BODY_EVENTS + 1)).encode())


def test_lines_that_start_with_an_array_are_not_taken_for_too_long_an_array():
    assert len(split_body(b"[]\n" + b'{"id": 1, "a": 2, "b": 3}\n' * 60_000)) == 60_001


def test_constants_become_text_and_strings_stay_as_they_are():
    chance = random.Random(0)
    values = [float("nan"), float("inf"), -float("inf"), "NaN", "-Infinity", '"NaN', "\\", "", 1]
    events = [{"NaN": chance.choices(values, k=4)} for _ in range(10_000)]
    expected = json.loads(json.dumps(events), parse_constant=str)
    assert read_body(json.dumps(events).encode()) == expected
    assert read_body("\n".join(map(json.dumps, events)).encode()) == expected
    assert read_body(json.dumps(events[0], indent=1).encode()) == expected[:1]


def test_a_stray_quote_in_one_line_does_not_change_the_next():
    assert read_body(b'{"id": "a}\n{"id": "NaN", "label": NaN}')[1] == {"id": "NaN", "label": "NaN"}
