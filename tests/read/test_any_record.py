"""No Kafka record stops the reading of its topic, or costs another record."""

import json
import random
from typing import NamedTuple

import pytest

from fairgauge.config.service import Topic
from fairgauge.read.columns import as_list
from fairgauge.read.events.model_reader import ModelReader
from fairgauge.read.events.topics import TopicReader
from fairgauge.read.formats.registry import RegistryUnavailableError
from support.project import DAY, NOW
from support.registry import Registry, avro, framed, record
from support.servers import eventually


class Message(NamedTuple):
    offset: int
    timestamp: int | None
    value: bytes | None
    headers: list = []


STAMPS = [None, -1, 0, -(2**63), 2**63 - 1, *(10**n for n in range(19))]
STAMPS += [int(NOW) * 1000**n for n in range(4)]
ODD_JSON = [
    *[
        "null",
        "true",
        "0",
        "1",
        "-1",
        "0.5",
        "-0.0",
        "1e308",
        "-1e308",
        "1e999",
        "5e-324",
        "NaN",
        "-Infinity",
        "[]",
        "{}",
        "[[1]]",
    ],
    *map(str, (2**31, 2**63, 2**64, -(2**63), 10**400, int(NOW * 1e6))),
    "9" * 5000,
    '"\\ud800"',
    '{"sex": {"a": NaN}}',
    *map(json.dumps, ["", " ", "\0", "F", "hiring", "1e999", "9" * 5000, "\u00b2", "\u0663"]),
    *map(json.dumps, ["\ufdfa" * 256, "\U0001f600" * 256, "x" * 257, "(overflow)", "%s\\N\t\n"]),
    *map(json.dumps, ["0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "1900-01-01"]),
]
KEYS = "model id subject time score decision label label_time model_version attributes sex age"
ODD_BYTES = [None, b"", b"\0", b"\xff\xfe", b"\0" * 5, b"\1" * 17, b"[" * 5000, b"x" * 300]
HEADERS = ["ce_type", "ce_id", "ce_time", "ce_inferenceservicename", "__value_schema_id", ""]
STAMP = {"type": "long", "logicalType": "timestamp-millis"}
ANY = ["null", "boolean", "long", "double", "string", "bytes", {"type": "array", "items": "long"}]
SCHEMA = record("Any", **dict.fromkeys(KEYS.split(), ANY) | {"label_time": ["null", STAMP]})
ODD_AVRO = [None, True, 0, 1, 2**63 - 1, -(2**63), 0.5, 1e308, float("nan"), float("inf")]
ODD_AVRO += ["", "\0", "F", "1900-01-01", "x" * 257, b"\xff\0", [1]]
MODELS = {
    "json": {"attributes": {"sex": {}, "age": {"bins": [40]}}},
    "avro": {"attributes": {"sex": {}, "age": {"bins": [40]}}},
    "kserve": {"fields": {"score": "output"}, "attributes": {"sex": {"field": "input.sex"}}},
}


def column(batch, name):
    return [value for events in batch.events for value in events.columns[name].to_pylist()]


def kserve_headers(kind, id):
    return [("ce_type", b"org.kubeflow.serving.inference." + kind), ("ce_id", id.encode())]


def valid(form, id):
    """A message's value and headers, for a decision with a time of its own."""
    event = {"id": id, "time": "2026-03-01", "decision": 1}
    if form == "avro":
        return framed(avro(SCHEMA, dict.fromkeys(KEYS.split()) | event)), []
    if form == "kserve":
        return b'{"predictions": [1]}', [*kserve_headers(b"response", id), ("ce_time", b"20260301")]
    return json.dumps(event).encode(), []


def odd(form, id, chance):
    """The same, with odd values where they are read."""
    keys, pick = chance.sample(KEYS.split(), chance.randint(1, 3)), chance.choice
    if form == "avro":
        event = dict.fromkeys(KEYS.split()) | {"id": id, "decision": pick([1, None]), "label": 1}
        event |= {key: pick(ODD_AVRO) for key in keys}
        return framed(avro(SCHEMA, event | {"label_time": pick(STAMPS)})), []
    if form == "kserve":
        a, b = pick(ODD_JSON), pick(ODD_JSON)
        rows = pick([a, f"[{a}, {b}]", f'[{{"sex": {a}}}]', f'[{{"sex": [{a}], "age": [{b}]}}]'])
        tensors = f'[{{"name": "sex", "shape": [{pick(["1", b])}], "data": [{a}]}}]'
        kind, v1, v2 = pick(
            [(b"request", "instances", "inputs"), (b"response", "predictions", "outputs")]
        )
        body = pick([f'{{"{v1}": {rows}}}', f'{{"{v2}": {pick([tensors, rows])}}}'])
        return body.encode(), kserve_headers(kind, id)
    event = {"id": f'"{id}"', "decision": pick(["1", "null"]), "label": "1"}
    event |= {key: pick(ODD_JSON) for key in keys}
    return ("{" + ",".join(f'"{key}": {text}' for key, text in event.items()) + "}").encode(), []


def damaged(value, headers, chance):
    at, odd_bytes = chance.randrange(len(value)), chance.choice(ODD_BYTES)
    return chance.choice(
        [
            *[(value, headers)] * 4,
            (value[:at] + chance.randbytes(1) + value[at + 1 :], headers),
            (value[:at], headers),
            (odd_bytes, headers),
            (value, [*headers, (chance.choice(HEADERS), odd_bytes)]),
        ]
    )


@pytest.fixture
def read(project, owned):
    registry = owned(Registry())
    registry.add("/schemas/ids/1", SCHEMA)

    def read(messages, form="json"):
        topic = Topic(name="t", format="avro" if form == "avro" else "json")
        reader = TopicReader(topic, project.workspace.config.models, registry.decoder)
        return reader.read(messages, "kafka:t[0]", NOW)

    read.registry = registry
    return read


@pytest.mark.each_store
@pytest.mark.parametrize("form", MODELS)
def test_any_record_is_counted_or_rejected_and_its_neighbours_are_counted(
    project, read, form, caplog
):
    project.configure(MODELS[form])
    chance, offsets, neighbours = random.Random(0), iter(range(10**6)), 0
    for size in [1] * 100 + [20] * 20 + [1100]:
        messages, intact = [], set()
        for _ in range(size):
            offset = next(offsets)
            if chance.random() < 0.2:
                intact.add(offset)
                parts = valid(form, f"valid-{offset}")
            else:
                parts = damaged(*odd(form, f"odd-{offset}", chance), chance)
            messages.append(Message(offset, chance.choice(STAMPS), *parts))
        batch = read(messages, form)
        receipt = project.store.intake.commit(batch, NOW)
        rejected = {rejection.position for rejection in receipt.rejections}
        assert not intact & rejected
        # KServe's logger sends an empty body for a readiness check.
        expected = {m.offset for m in messages if m.value or form != "kserve"}
        assert expected <= rejected | {*column(batch, "position")}
        neighbours += len(intact)
    (day,) = project.workspace.groups(None, [], NOW - 1.5 * DAY, NOW - DAY, NOW)["groups"]
    assert day["size"] == neighbours
    # An error that nothing foresaw is logged, and none of these should be one.
    assert [entry.exc_info for entry in caplog.records if entry.exc_info] == []


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        *((int(NOW - DAY) * 1000**n, NOW - DAY) for n in range(4)),
        *((stamp, NOW) for stamp in (None, -1, 0, 17, int(NOW + DAY) * 1000, 2**63 - 1)),
    ],
)
def test_a_record_without_a_time_takes_its_stamp_in_any_unit_or_else_its_arrival(read, stamp, time):
    batch = read([Message(0, stamp, b'{"id": 1, "decision": 1}')])
    assert column(batch, "time") == [time * 10**6]


def test_an_unforeseen_error_costs_one_record(read, monkeypatch, caplog):
    usual = ModelReader.read

    def failing(reader, arrivals, *others):
        if "7" in as_list(arrivals.raw["id"]):
            raise ZeroDivisionError
        return usual(reader, arrivals, *others)

    monkeypatch.setattr(ModelReader, "read", failing)
    batch = read([Message(n, -1, *valid("json", str(n))) for n in range(1500)])
    assert column(batch, "position") == [n for n in range(1500) if n != 7]
    assert [(r.position, "ZeroDivisionError" in r.reason) for r in batch.rejections] == [(7, True)]
    assert [entry.exc_info[0] for entry in caplog.records] == [ZeroDivisionError]


def test_a_registry_that_is_down_costs_no_record(read):
    read.registry.status = 503
    with pytest.raises(RegistryUnavailableError):
        read([Message(0, -1, *valid("avro", "a"))], "avro")


@pytest.mark.each_client
def test_the_service_reads_past_a_stamp_in_microseconds(project, cluster, service):
    cluster.create(log=1)
    project.configure(kafka=cluster.settings("log"))
    cluster.send("log", [{"id": 1, "decision": 1, "sex": "F"}], timestamp_ms=int(NOW * 1e6))
    cluster.send("log", [{"id": 2, "decision": 1, "sex": "M"}])
    service.start()
    eventually(lambda: project.sizes("sex") == {"F": 1, "M": 1})
