"""Counts made elsewhere are taken only if they were made with the same settings."""

import json

import pytest

from fairgauge.base.errors import InputError
from fairgauge.config.digest import definition_digest, is_digest_of, released_digest
from fairgauge.config.model import Model, Value
from fairgauge.read.pushed import read_push

BASE = {"attributes": {"sex": {}, "age": {}}, "values": {"fee": {}}}


def changed(**keys):
    inner = {name: BASE[name] | keys.pop(name, {}) for name in BASE}
    return Model.model_validate(inner | keys)


COUNTING = [
    {},
    {"threshold": 0.5},
    {"bucket": "1d"},
    {"classes": ["a", "b"]},
    {"classes": ["b", "a"]},
    {"decision_values": {"positive": ["a"], "negative": ["b"]}},
    {"label_values": {"positive": ["a"], "negative": ["b"]}},
    {"missing_scores": ["999"]},
    {"fields": {"revision": "rev"}},
    {"fields": {"revision": "updated_at"}},
    {"fields": {"id": ["id", "time"]}},
    {"rank": {}},
    {"rank": {"top": 3}},
    {"rank": {"first": 0}},
    {"attributes": {"race": {}}},
    {"attributes": {"sex": {"aliases": {"f": "Female"}}}},
    {"attributes": {"sex": {"missing": []}}},
    {"attributes": {"sex": {"missing": ["9"]}}},
    {"attributes": {"sex": {"probabilities": {"F": "f", "M": "m"}}}},
    {"attributes": {"sex": {"probabilities": {"F": "f", "X": "m"}}}},
    {"attributes": {"age": {"probabilities": {"F": "f", "M": "m"}}}},
    {"attributes": {"age": {"bins": [40]}}},
    {"values": {"rate": {}}},
    {"values": {"fee": {"missing": ["999"]}}},
    {"values": {"fee": {"range": [0, 100]}}},
    {"values": {"fee": {"among": "some"}}},
    {"values": {"fee": {"actual": "paid"}}},
]


def test_each_setting_that_decides_counts_has_a_digest_of_its_own():
    models = [changed(**keys) for keys in COUNTING]
    for model in models:
        digest = definition_digest(model)
        assert [other for other in models if is_digest_of(digest, other)] == [model]


@pytest.mark.parametrize(
    "keys",
    [
        {"favourable": "negative", "label_wait": "2d", "rescored_every": "7d"},
        {"unlabelled": {"after": "9d", "label": 0}, "expect_decisions_every": "never"},
        {"fields": {"score": "p", "time": "at", "id": "id"}, "bucket": "1h"},
        {"attributes": {"sex": {"field": "gender", "max_values": 9}}},
        {"values": {"fee": {"field": "cost", "favourable": "lower", "unit": "USD"}}},
    ],
)
def test_where_a_column_is_and_how_counts_are_judged_may_differ(keys):
    assert definition_digest(changed(**keys)) == definition_digest(changed())


def test_a_new_setting_is_covered_once_it_is_set():
    class RoundedValue(Value):
        digits: int = 9

    class LaterModel(Model):
        weight: str | None = None
        values: dict[str, RoundedValue] = {}

    digests = [
        definition_digest(LaterModel.model_validate(BASE | keys))
        for keys in ({}, {"weight": "w"}, {"values": {"fee": {"digits": 2}}})
    ]
    assert digests[0] == definition_digest(changed())
    assert len(set(digests)) == 3


def test_the_service_refuses_counts_made_with_other_aliases():
    models = {"m": changed(attributes={"sex": {"aliases": {"f": "Female"}}})}

    def read(digest):
        body = {"version": 1, "model": "m", "source": "s", "until": "done", "buckets": []}
        return read_push(json.dumps(body | {"definition": digest}).encode(), models, 0)

    assert read(definition_digest(models["m"])).model == "m"
    for digest in (definition_digest(changed()), released_digest(models["m"])):
        with pytest.raises(InputError, match="counted with other settings of m"):
            read(digest)


def test_the_digests_that_state_holds_never_change():
    model = Model.model_validate({"attributes": ["sex"]})
    assert released_digest(model) == "688ff172468c20bc"
    assert definition_digest(model) == "4998689313a92cd3"
    assert is_digest_of("688ff172468c20bc", model)
