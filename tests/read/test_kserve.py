"""Messages built from the logger's documented format."""

import json

import httpx
import pytest

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.read.formats.kserve import is_kserve, kserve_records
from support.servers import eventually

COLUMNS = [{"age": [41, float("nan")], "sex": ["F", "M"]}, {"age": [29], "sex": ["F"]}]
RECORDS = [[{"age": 41, "sex": "F"}, {"age": 50, "sex": "M"}], [{"age": 29, "sex": "F"}]]


def headers(kind):
    return {
        "ce-type": f"org.kubeflow.serving.inference.{kind}",
        "ce-id": "r1",
        "ce-time": "2026-03-01T09:30:00.123456789Z",
        "ce-inferenceservicename": "hiring",
    }


def read(kind, body):
    return kserve_records(
        headers(kind), json.dumps(body).encode() if isinstance(body, dict) else body
    )


def tensor(shape, data, name="x"):
    return {"name": name, "shape": shape, "datatype": "FP32", "data": data}


def test_only_the_loggers_messages_are_recognised():
    assert is_kserve(headers("request"))
    assert not is_kserve({"ce-type": "com.example.order"})
    assert not is_kserve({})


def test_answers_meet_their_requests_row_by_row(project):
    project.configure(
        {"fields": {"score": "output.1"}, "attributes": {"sex": {"field": "input.1"}}}
    )
    project.send(*read("response", {"predictions": [[0.1, 0.9], [0.8, 0.2], [0.3, 0.7]]}))
    project.send(*read("request", {"instances": [[41, "F"], [float("nan"), "M"], [29, "F"]]}))
    found = {g["group"]["sex"]: (g["selected"], g["size"]) for g in project.groups("sex")}
    assert found == {"F": (2, 2), "M": (0, 1)}


@pytest.mark.parametrize("data", [[1, 2, 3, 4], [[1, 2], [3, 4]]])
def test_tensors_are_cut_into_rows(data):
    records = read("request", {"inputs": [tensor([2, 2], data), tensor([2], ["F", "M"], "sex")]})
    assert [(record["id"], record["input"]) for record in records] == [
        ("r1/0", {"x": [1, 2], "sex": "F"}),
        ("r1/1", {"x": [3, 4], "sex": "M"}),
    ]


def test_a_batch_may_be_larger_than_an_event_and_a_bad_row_costs_no_other():
    records = read("request", {"instances": ["x" * 2**20, *[["y" * 100]] * 20_000]})
    assert "larger than" in str(records[0])
    assert records[-1]["id"] == "r1/20000"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"\xff\0", "not a JSON object"),
        (b"[]", "not a JSON object"),
        (b'{"instances":' + b"[" * 100_000, "not a JSON object"),
        (b"x" * (2**24 + 1), "larger than"),
        ({"error": "no"}, "neither 'instances' nor 'inputs'"),
        ({"instances": 3}, "must be a list"),
        ({"instances": []}, "no rows"),
        ({"instances": [0] * 100_001}, "at most 100,000"),
        ({"inputs": [tensor([2, 2], [1, 2, 3])]}, "does not fit"),
        ({"inputs": [tensor([2, 10**30, 0], [])]}, "out of range"),
        ({"inputs": [tensor([10**5, 10**5, 1], [])]}, "too large"),
        ({"inputs": [tensor([1], None)]}, "binary tensors"),
        ({"inputs": [tensor([1], [1]), tensor([2], [1, 2], "y")]}, "first dimension"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_one_error(body, reason):
    (error,) = read("request", body)
    assert isinstance(error, InputError)
    assert reason in str(error)


@pytest.mark.parametrize("key", ["instances", "inputs"])
@pytest.mark.parametrize(
    ("field", "frames"),
    [
        *((field, COLUMNS) for field in ("input.sex", "input.sex.0")),
        *((field, RECORDS) for field in ("input.sex", "input.0.sex")),
        ("input.sex", [{"sex": ["F", "M"]}, {"sex": ["F"]}]),
        ("input.sex", [{"sex": {"7": "F", "3": "M", "9": "F"}, "age": {"3": 1, "9": 2, "7": 3}}]),
        # These only look like data frames: each instance is one row.
        ("input.x.1", [{"x": [41, sex], "y": [1, 2]} for sex in "FMF"]),
        ("input.x.0", [{"x": [sex, 41]} for sex in "FMF"]),
        ("input.1.sex", [[{"job": 1}, {"sex": sex}] for sex in "FMF"]),
        ("input.0.sex", [[{"sex": sex}, 41] for sex in "FMF"]),
        ("input.sex", [{"sex": sex, "history": [1, 2]} for sex in "FMF"]),
        ("input.who.sex", [{"who": {"sex": sex, "age": 4}} for sex in "FMF"]),
    ],
)
def test_each_row_of_a_data_frame_meets_its_own_prediction(project, key, field, frames):
    project.configure({"fields": {"score": "output"}, "attributes": {"sex": {"field": field}}})
    body, models = json.dumps({key: frames}).encode(), project.workspace.config.models
    receipt = project.send(*kserve_records(headers("request"), body, models))
    project.send(*read("response", {"predictions": [0.9, 0.1, 0.7]}))
    found = {g["group"]["sex"]: (g["selected"], g["size"]) for g in project.groups("sex")}
    assert (found, receipt.rejections) == ({"F": (2, 2), "M": (0, 1)}, [])


def test_a_data_frame_may_be_larger_than_an_event_and_a_bad_row_moves_no_other():
    frames = [{"note": ["x" * 2**20, *["y" * 100] * 20_000]}, {"note": ["last"]}]
    records = read("request", {"instances": frames})
    assert "larger than" in str(records[0])
    assert (records[-1]["id"], records[-1]["input"]) == ("r1/20001", {"note": "last"})


def test_a_prediction_is_one_row_whatever_it_holds():
    (only,) = read("response", {"predictions": [{"scores": [0.2, 0.8]}]})
    assert only["output"] == {"scores": [0.2, 0.8]}


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("request", b""),
        ("request", None),
        ("response", b""),
        ("response", {"name": "hiring", "ready": True}),
        ("response", {"live": True}),
        ("response", {"status": "alive"}),
        ("response", {"models": ["hiring"]}),
        ("response", {"name": "kserve", "version": "1", "extensions": []}),
        ("response", {"name": "h", "platform": "", "outputs": [{"name": "y", "shape": [-1]}]}),
    ],
)
def test_a_logged_check_of_readiness_or_metadata_is_neither_event_nor_rejection(kind, body):
    assert read(kind, body) == []


@pytest.mark.parametrize("body", [{}, {"status": "approved"}, {"ready": True, "result": [1]}])
def test_any_other_response_without_rows_is_rejected(body):
    assert "neither 'predictions' nor 'outputs'" in str(*read("response", body))


def test_a_request_over_http_meets_its_response_from_kafka(project, cluster, service):
    cluster.create(logs=1)
    model = {"fields": {"score": "output.1"}, "attributes": {"sex": {"field": "input.0"}}}
    project.configure(model, kafka=cluster.settings("logs"))
    on_kafka = [
        (name.replace("-", "_"), value.encode()) for name, value in headers("response").items()
    ]
    cluster.send("logs", [{"ready": True}, None], headers=on_kafka)
    cluster.send("logs", [{"predictions": [[0.2, 0.8], [0.9, 0.1]]}], headers=on_kafka)
    url, request = service.start().url + "/v1/events", {"instances": [["F", 3], ["M", 4]]}
    assert (
        httpx.post(url, json=request, headers=headers("request"), timeout=30).json()["accepted"]
        == 2
    )
    check = httpx.post(url, headers=headers("request"), timeout=30)
    assert (check.status_code, check.json()["rejected"]) == (200, [])
    eventually(
        lambda: (
            [(g["group"]["sex"], g["selected"]) for g in project.groups("sex")]
            == [("F", 1), ("M", 0)]
        )
    )
    assert project.store.health.rejected(10) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"values": {"limit": {"field": "input.x.1"}}},
        {"attributes": {"race": {"probabilities": {"A": "input.x.0", "B": "input.x.1"}}}},
        {"rank": {"field": "input.x.1"}},
    ],
)
def test_any_path_that_picks_from_a_vector_keeps_an_instance_one_row(settings):
    body = json.dumps({"instances": [{"x": [0.25, 0.75]}]}).encode()
    records = kserve_records(headers("request"), body, {"hiring": Model.model_validate(settings)})
    assert [record["input"] for record in records] == [{"x": [0.25, 0.75]}]
