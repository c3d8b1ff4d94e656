"""KServe's inference logger: one CloudEvent for a batch of requests, and one for its answers."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from fairgauge.base.errors import InputError, quote
from fairgauge.base.limits import MAX_BODY_BYTES
from fairgauge.config.model import Model
from fairgauge.read.formats.decoding import (
    TooLargeError,
    decode,
    decode_all,
    quote_constants,
    split_array,
)
from fairgauge.read.formats.kserve_rows import (
    TOO_MANY_ROWS,
    check_count,
    instance_rows,
    tensor_rows,
)

MODEL_HEADER = "ce-inferenceservicename"
_FAMILY = "org.kubeflow.serving.inference."
_REQUEST, _RESPONSE = _FAMILY + "request", _FAMILY + "response"
# The answers to GETs of health and metadata: a key that marks one, and all that it may hold.
_STATUS_KEYS = {
    "ready": {"ready", "name"},
    "live": {"live"},
    "models": {"models"},
    "model_version_status": {"model_version_status"},
    "extensions": {"extensions", "name", "version"},
    "platform": {"platform", "name", "versions", "inputs", "outputs", "parameters"},
}
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_ABSENT = msgspec.Raw()


class _BodyParts(msgspec.Struct):
    """The keys of a request or an answer that can hold rows, still undecoded."""

    instances: msgspec.Raw = _ABSENT
    inputs: msgspec.Raw = _ABSENT
    predictions: msgspec.Raw = _ABSENT
    outputs: msgspec.Raw = _ABSENT
    platform: msgspec.Raw = _ABSENT
    """Only a model's metadata has this. Its `outputs` describe tensors and hold no data."""


class _MaybeTensor(msgspec.Struct):
    """The keys that tell a tensor from an instance."""

    name: msgspec.Raw = _ABSENT
    shape: msgspec.Raw = _ABSENT


def is_kserve(headers: Mapping[str, str]) -> bool:
    """Whether the logger sent a message. Header names must be in lower case, as `ce-type` is."""
    return headers.get("ce-type", "").startswith(_FAMILY)


def kserve_records(
    headers: Mapping[str, str], body: bytes | None, models: Mapping[str, Model] | None = None
) -> list[Any]:
    """A record for each row. An InputError stands for a bad row, or alone for a bad message.

    The logger also sends the GETs that check on a model, and their answers. They have no rows.
    """
    kind, request = headers.get("ce-type", ""), headers.get("ce-id", "").strip()
    name, models = headers.get(MODEL_HEADER), models or {}
    try:
        if kind not in (_REQUEST, _RESPONSE):
            kind = quote(kind.removeprefix(_FAMILY))
            raise InputError(f"a KServe message of type {kind} is neither request nor response")
        if not request:
            raise InputError("the KServe message has no ce-id header")
        if not body or body.isspace():
            return []
        if kind == _REQUEST:
            candidates = [models[name]] if name and name in models else models.values()
            key, rows = "input", _request_rows(body, candidates)
        else:
            key, rows = "output", _response_rows(body)
    except InputError as error:
        return [error]
    except _FAULTS:
        return [InputError("the KServe message is not a JSON object")]
    shared = {"model": name, "time": headers.get("ce-time")}
    return [
        row if isinstance(row, InputError) else {**shared, "id": f"{request}/{index}", key: row}
        for index, row in enumerate(rows)
    ]


def _parts(body: bytes) -> _BodyParts:
    if len(body) > MAX_BODY_BYTES:
        raise TooLargeError(f"the KServe message is larger than {MAX_BODY_BYTES:,} bytes")
    return msgspec.json.decode(quote_constants(body.removeprefix(BOM_UTF8)), type=_BodyParts)


def _request_rows(body: bytes, models: Iterable[Model]) -> list[Any]:
    parts = _parts(body)
    if parts.instances:
        return instance_rows(_items("instances", parts.instances), _indexes(models))
    if not parts.inputs:
        raise InputError("the KServe message has neither 'instances' nor 'inputs'")
    # Version 1 of the protocol also takes its instances under this name.
    items = _items("inputs", parts.inputs)
    if _is_tensor(items[0]):
        return _tensors("inputs", parts.inputs)
    return instance_rows(items, _indexes(models))


def _response_rows(body: bytes) -> list[Any]:
    parts = _parts(body)
    if parts.predictions:
        return decode_all(_items("predictions", parts.predictions))
    if (parts.platform or not parts.outputs) and _is_status(decode(body)):
        return []
    if not parts.outputs:
        raise InputError("the KServe message has neither 'predictions' nor 'outputs'")
    return _tensors("outputs", parts.outputs)


def _is_status(answer: Any) -> bool:
    if answer == {"status": "alive"}:
        return True
    return isinstance(answer, dict) and any(
        mark in answer and answer.keys() <= allowed for mark, allowed in _STATUS_KEYS.items()
    )


def _is_tensor(item: bytes) -> bool:
    keys = msgspec.json.decode(item, type=_MaybeTensor) if item.startswith(b"{") else None
    return bool(keys and keys.name and keys.shape)


def _items(key: str, value: msgspec.Raw) -> list[bytes]:
    if not (text := bytes(value)).startswith(b"["):
        raise InputError(f"{quote(key)} in the KServe message must be a list")
    items = split_array(text, TOO_MANY_ROWS)
    check_count(len(items))
    return items


def _tensors(key: str, value: msgspec.Raw) -> list[Any]:
    try:
        return tensor_rows(bytes(value))
    except _FAULTS:
        expected = "a list of tensors with name, shape and data"
        raise InputError(f"{quote(key)} in the KServe message must be {expected}") from None


def _indexes(models: Iterable[Model]) -> set[int]:
    """The numbers by which the models' paths pick from a list in a request's row."""
    paths: list[str] = []
    for model in models:
        paths += [path for key, path in model.fields if key != "id" and path]
        paths += [attribute.field or "" for attribute in model.attributes.values()]
        paths += model.number_paths
    steps = (step for path in paths if path.startswith("input.") for step in path.split("."))
    return {int(step) for step in steps if step.isdecimal()}
