"""Messages written by fastavro, and a local server in the registry's place."""

import base64
import logging
import random
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.read.events.records import Posted, RecordReader
from fairgauge.read.formats.registry import RegistryDecoder, RegistryUnavailableError, strip_framing
from support.ports import free_port
from support.project import HIRING, NOW
from support.registry import Registry, avro, framed, record
from support.servers import eventually

PERSON = record("Person", sex={"type": "enum", "name": "Sex", "symbols": ["F", "M"]})
FIELDS = {
    "id": {"type": "string", "logicalType": "uuid"},
    "time": {"type": "long", "logicalType": "timestamp-micros"},
    "day": {"type": "int", "logicalType": "date"},
    "score": "float",
    "pay": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3},
    "label": ["null", "boolean"],
    "more": {"type": "map", "values": {"type": "array", "items": ["double", "long"]}},
}
SCHEMA = record("Decision", **FIELDS, attributes=PERSON)
WRITTEN = {
    "id": uuid.UUID(int=7),
    "time": datetime(2026, 3, 1, 9, 30, tzinfo=UTC),
    "day": date(2026, 3, 1),
    "score": 0.7,
    "pay": Decimal("-12.050"),
    "label": True,
    "more": {"a": [1.5, -(2**63)]},
    "attributes": {"sex": "F"},
}
READ = WRITTEN | {
    "id": str(uuid.UUID(int=7)),
    "time": "2026-03-01T09:30:00+00:00",
    "day": "2026-03-01",
    "pay": "-12.05",
}


@pytest.fixture
def registry(owned):
    registry = owned(Registry())
    registry.add("/schemas/ids/1", SCHEMA)
    return registry


def test_a_message_becomes_an_event_and_its_schema_is_fetched_once(registry):
    read = [registry.decoder.decode(framed(avro(SCHEMA, WRITTEN)), []) for _ in range(2)]
    assert read == [READ, READ]
    assert registry.asked == ["Basic " + base64.b64encode(b"me:s3cret@").decode()]
    model = Model.model_validate(HIRING | {"threshold": 0.7})
    batch = RecordReader({"hiring": model}).read_requests([Posted(read[:1], "test", NOW)])
    assert not batch.rejections
    (event,) = batch.events[0].columns.to_pylist()
    assert (event["decision"], event["label"]) == (1, 1)


@pytest.mark.parametrize("kind", ["bytes", {"type": "fixed", "name": "key", "size": 16}])
def test_an_id_of_sixteen_bytes_is_a_uuid(registry, kind):
    schema, id_ = record("event", id=kind, decision="int"), uuid.uuid5(uuid.NAMESPACE_OID, "a")
    registry.add("/schemas/ids/2", schema)
    read = registry.decoder.decode(framed(avro(schema, {"id": id_.bytes, "decision": 1}), 2), [])
    reader = RecordReader({"hiring": Model.model_validate(HIRING)})
    (events,) = reader.read_requests([Posted([read], "test", NOW)]).events
    assert events.columns["id"].to_pylist() == [str(id_)]


def test_the_header_names_a_schema_that_refers_to_another(registry):
    guid, reference = uuid.uuid4(), {"name": "hr.Person", "subject": "a/b", "version": 2}
    schema = record("Decision", **FIELDS, attributes="Person")
    registry.add(f"/schemas/guids/{guid}", schema, references=[reference])
    registry.add("/subjects/a%2Fb/versions/2", PERSON)
    headers = [("__value_schema_id", b"\1" + guid.bytes)]
    assert registry.decoder.decode(avro(SCHEMA, WRITTEN), headers) == READ


@pytest.mark.parametrize(
    ("schema", "message", "reason"),
    [
        (SCHEMA, None, "is null"),
        (SCHEMA, b"", "no Schema Registry framing"),
        (SCHEMA, b'{"id": 1}', "no Schema Registry framing"),
        (SCHEMA, framed(bytes(2**20)), "larger than"),
        (SCHEMA, framed(b"", 9), "schema 9: the registry does not know it"),
        (SCHEMA, b"\1" + bytes(20), "the registry does not know it"),
        (SCHEMA, framed(avro("long", 2**60)), "a length in it is wrong"),
        (SCHEMA, framed(avro(SCHEMA, WRITTEN) + b"x"), "left over"),
        ({"type": "array", "items": "null"}, framed(avro("long", 2**60)), "200,000 values"),
        (record("Loop", next="Loop"), framed(b""), "32 levels deep"),
        (record("Odd", a="Nowhere"), framed(b""), "'Nowhere' is not defined"),
        ({"type": "record"}, framed(b""), "not a valid Avro schema"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_returned_as_an_error(registry, schema, message, reason):
    registry.add("/schemas/ids/1", schema)
    result = registry.decoder.decode(message, [])
    assert isinstance(result, InputError)
    assert reason in str(result)


def test_one_id_names_a_different_schema_for_each_context(registry):
    reversed_enum = record("Person", sex={"type": "enum", "name": "Sex", "symbols": ["M", "F"]})
    registry.add("/schemas/ids/5", PERSON)
    registry.add("/schemas/ids/5?subject=linked-value", reversed_enum)
    # A registry may not find an id under the topic's subject, as when subjects name records.
    registry.pages["/schemas/ids/5?subject=mixed-value"] = None
    topics = ["plain", "linked", "mixed", "linked"]
    read = [registry.decoder.decode(framed(b"\0", 5), [], topic) for topic in topics]
    assert [each["sex"] for each in read] == ["F", "M", "F", "M"]
    assert len(registry.asked) == 4


def test_a_reference_is_looked_up_in_the_context_of_its_schema(registry):
    references = [{"subject": "person", "version": 1}, {"subject": ":.all:job", "version": 1}]
    schema = record("Decision", who="Person", job="Job")
    registry.add("/schemas/ids/5", schema, subject=":.eu:t-value", references=references)
    registry.add("/subjects/person/versions/1", record("Person", age="long"))
    registry.add("/subjects/%3A.eu%3Aperson/versions/1", PERSON)
    registry.add("/subjects/%3A.all%3Ajob/versions/1", record("Job"))
    assert registry.decoder.decode(framed(b"\0", 5), [], "t") == {"who": {"sex": "F"}, "job": {}}


def test_damaged_messages_never_raise(registry):
    chance, kinds = random.Random(0), set()
    for _ in range(3000):
        payload = bytearray(avro(SCHEMA, WRITTEN))
        payload[chance.randrange(len(payload))] = chance.randrange(256)
        kinds.add(type(registry.decoder.decode(framed(bytes(payload)), [])))
    assert kinds == {dict, InputError}


def test_an_unknown_id_is_remembered_only_briefly(registry, monkeypatch):
    for _ in range(3):
        assert isinstance(registry.decoder.decode(framed(b"", 2), []), InputError)
    assert len(registry.asked) == 1
    monkeypatch.setattr("fairgauge.read.formats.registry._FAULT_KEPT_SECONDS", 0)
    assert isinstance(registry.decoder.decode(framed(b"\0", 3), []), InputError)
    registry.add("/schemas/ids/3", PERSON)
    assert registry.decoder.decode(framed(b"\0", 3), []) == {"sex": "F"}


@pytest.mark.parametrize("status", [401, 403, 429, 500])
def test_a_failing_registry_raises_until_it_is_back(registry, status, caplog):
    caplog.set_level(logging.DEBUG)
    registry.status, message = status, framed(avro(SCHEMA, WRITTEN))
    with pytest.raises(RegistryUnavailableError, match=f"HTTP {status}"):
        registry.decoder.decode(message, [])
    registry.status = None
    assert registry.decoder.decode(message, []) == READ
    assert "s3cret" not in caplog.text


def test_a_wrong_url_rejects_no_message_and_is_not_repeated(registry):
    for url in (registry.url + "/wrong", f"http://me:s3cret@127.0.0.1:{free_port()}"):
        decoder = RegistryDecoder(url)
        with pytest.raises(RegistryUnavailableError) as raised:
            decoder.decode(framed(b""), [])
        decoder.close()
        assert "s3cret" not in str(raised.value)
        assert "127.0.0.1" not in str(raised.value)


def test_framing_is_stripped_from_json_only_where_there_is_some():
    assert strip_framing(framed(b'{"id": 1}')) == b'{"id": 1}'
    for plain in (None, b"", b"\0\0", b'{"id": 1}'):
        assert strip_framing(plain) == plain


def test_the_service_waits_for_the_registry_and_reads_avro_and_framed_json(
    project, cluster, service, registry
):
    cluster.create(avro=1, json=1)
    topics = {"name": cluster.name("avro"), "format": "avro"}, "json"
    project.configure(kafka=cluster.settings(*topics, schema_registry=registry.url))
    cluster.send("avro", [framed(avro(SCHEMA, WRITTEN)), b"junk"])
    cluster.send("json", [framed(b'{"id": 2, "score": 0, "sex": "M"}')])
    registry.add("/schemas/ids/1", PERSON)
    registry.add(f"/schemas/ids/1?subject={cluster.name('avro')}-value", SCHEMA)
    registry.status = 503
    service.start()
    eventually(lambda: "cannot store what Kafka holds" in service.log.read_text())
    assert "F" not in project.sizes("sex")
    registry.status = None
    eventually(lambda: project.sizes("sex") == {"F": 1, "M": 1})
    assert project.store.health.totals() == {("hiring", "accepted"): 2, ("", "rejected"): 1}
    assert "s3cret" not in service.log.read_text()
