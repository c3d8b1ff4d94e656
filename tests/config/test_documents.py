"""Configurations and policies as people write them, and as they get them wrong."""

import json
from fractions import Fraction

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fairgauge.base.errors import InputError
from fairgauge.config.documents import parse_document
from fairgauge.config.service import Config
from fairgauge.kafka.librdkafka import translate
from fairgauge.kafka.options import connector, consumer_settings
from fairgauge.policy.spec.check import check_policy
from fairgauge.policy.spec.rules import Rule
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.workspace.schemas import DOCUMENTS, json_schema
from support.project import policy_text

MODELS = "models: {hiring: {attributes: {sex: {aliases: {F: Female}}, age: {bins: [25, 40]}}}}\n"
KAFKA = MODELS + "kafka: {bootstrap_servers: 'localhost:9092', topics: a, options: {%s}}"


def config(text, **environment):
    found = parse_document(Config, text, "fairgauge.yaml", environment)
    return consumer_settings(found.kafka) if found.kafka else found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "fairgauge.yaml: the file is empty"),
        ("models: [", "fairgauge.yaml, line 1: not valid YAML"),
        ("listen: 'x:1'", "models: is missing"),
        (MODELS + "lisen: x", "line 2: lisen: is not a key here; did you mean 'listen'?"),
        (MODELS + MODELS, "line 2: models: is given twice"),
        (MODELS + "listen: 8470", "listen: must be a host and a port"),
        (MODELS + "store: mysql://u:hunter2@db/x", "store: must be like sqlite"),
        (MODELS + "rules:", "rules: has no value"),
        (MODELS + "evaluate_every: 15", "evaluate_every: '15' is not a duration"),
        (MODELS + "rules: ${NOPE}", "rules: the environment variable NOPE is not set"),
        ("models: {m: {threshold: high}}", "models.m.threshold: must be a number"),
        ("models: {m: {favourable: negativ}}", "did you mean 'negative'?"),
        ("models: {m: {fields: {weight: s}}}", "models.m.fields.weight: is not a key"),
        ("models: {m: {attributes: {a: {bins: [4, 2]}}}}", "attributes.a.bins: must rise"),
        ("models: {m: {label_values: {positive: a, negative: A}}}", "also listed as positive"),
        (MODELS + "receivers: [{name: a, kind: webhook, url: hunter2}]", "must be a URL"),
        (
            MODELS + "receivers: [{name: a, kind: pagerduty}]",
            "receivers[0].routing_key: is missing",
        ),
        (
            MODELS + "receivers: [{name: a, kind: webhook, url: 'http://h', secret: hunter2!}]",
            "receivers[0].secret: must be whsec_",
        ),
        (KAFKA % "sasl_password: hunter2", "'sasl_plain_password'"),
        (KAFKA % "session_timeout_ms: hunter2", "session_timeout_ms: must be a whole number"),
        (KAFKA % "enable_auto_commit: true", "is set by fairgauge"),
        (KAFKA % "sasl_plain_password: 'hunter2", "not valid YAML"),
        ("a: " + "[" * 5000, "nested more than 32"),
        ("a: &a [*a]", "nested more than 32"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "more than 200,000 values",
        ),
    ],
)
def test_a_wrong_configuration_names_the_key_and_the_mend_but_no_secret(text, message):
    with pytest.raises(InputError) as raised:
        config(text)
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_sasl_and_tls_settings_reach_the_client_in_its_types():
    options = (
        "security_protocol: SASL_SSL, sasl_mechanism: PLAIN, sasl_plain_username: 007, "
        "sasl_plain_password: '${PASSWORD}', ssl_check_hostname: false, api_version: 2.1"
    )
    expected = {
        "sasl_plain_username": "007",
        "sasl_plain_password": "a: {b} #c",
        "ssl_check_hostname": False,
        "api_version": (2, 1),
    }
    assert expected.items() <= config(KAFKA % options, PASSWORD="a: {b} #c").items()


def for_librdkafka(options):
    text = (KAFKA % options).replace("topics:", "client: librdkafka, topics:")
    return parse_document(Config, text, "fairgauge.yaml", {}).kafka


def test_librdkafka_takes_the_same_options_and_its_own():
    kafka = for_librdkafka(
        "security_protocol: SASL_SSL, sasl_mechanism: PLAIN, sasl_plain_username: 007, "
        "sasl_plain_password: p, ssl_check_hostname: false, socket.keepalive.enable: true"
    )
    expected = {
        "security.protocol": "SASL_SSL",
        "sasl.username": "007",
        "sasl.password": "p",
        "ssl.endpoint.identification.algorithm": "none",
        "socket.keepalive.enable": "true",
        "isolation.level": "read_committed",
    }
    assert expected.items() <= translate(consumer_settings(kafka), kafka.options).items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("api_version: 2.1", "api_version: librdkafka has no such setting"),
        ("enable.auto.commit: true", "is set by fairgauge"),
        ("sasl.pasword: hunter2", "librdkafka refuses sasl.pasword"),
        ("socket.timeout.ms: hunter2", "librdkafka refuses socket.timeout.ms"),
    ],
)
def test_librdkafka_refuses_a_wrong_option_without_repeating_its_value(options, message, capfd):
    with pytest.raises(InputError, match=message) as raised:
        connector(for_librdkafka(options))
    assert "hunter2" not in str(raised.value) + capfd.readouterr().err


def test_scalars_stay_as_they_were_written():
    text = policy_text({"min_ratio": 0.8, "where": {"sex": "@"}}).replace("'1'", "2026.10")
    policy = PolicyFile.parse(text.replace("'@'", "NO"), "p").policy
    assert (policy.version, policy.rules[0].where) == ("2026.10", {"sex": ("NO",)})
    assert policy.rules[0].min_ratio == Fraction(4, 5)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"min_ration": 0.8}, "rules[0].min_ration: is not a key here; did you mean 'min_ratio'?"),
        ({"metric": "equalised_odds"}, "did you mean 'equalized_odds'?"),
        ({"min_ratio": 80}, "write 80% as 0.8"),
        ({"min_ratio": "0,8"}, "such as 0.8"),
        ({"min_ratio": 0.8, "by": None}, "add `by`"),
        ({"max_change": 0.1}, "needs a `baseline`"),
        (
            {"baseline": {"from": "2026-01-01"}, "max_change": 0.1},
            "rules[0].baseline.to: is missing",
        ),
        ({"metric": "score_distribution"}, "needs `baseline`"),
        ({"metric": "ppr", "min_ratio": 0.8, "evidence": None}, "add `evidence: observed`"),
        ({"max_difference": 0, "evidence": None}, "no room to recover"),
        ({"reference": {"race": "White"}}, "is not in `by`"),
        ({"labels": {"model": "x"}}, "is set by fairgauge"),
        ({"exceptions": [{"group": {"x": 1}, "until": "2027-01-01", "reason": "r"}]}, "no alert"),
        ({"model": "hireing"}, "did you mean 'hiring'?"),
        ({"by": ["Sex"]}, "model hiring has no attribute 'Sex'; did you mean 'sex'?"),
        ({"where": {"age": "30"}}, "is not a bin of age"),
        ({"reference": {"sex": "F"}}, "is counted as 'Female'"),
        ({"window": "90m"}, "must be a multiple of the bucket of model hiring (1h); try 2h"),
        ({"window": "7h", "min": 0.5, "evidence": None}, "needs 8 buckets or more"),
        ({"delay": "401d"}, "is beyond the label_wait"),
        ({"receivers": ["ops"]}, "'ops' is not a receiver"),
        ({"min_ratio": 0.8, "direction": "adverse", "reference": "lowest"}, "nobody can do worse"),
    ],
)
def test_a_wrong_policy_names_the_file_the_key_and_the_mend(rule, message):
    with pytest.raises(InputError) as raised:
        check_policy(PolicyFile.parse(policy_text(rule), "rules/p.yaml"), config(MODELS))
    assert str(raised.value).startswith("rules/p.yaml")
    assert message in str(raised.value)


words = st.sampled_from(
    ["sex", "7d", "0.5", "1e-9", "-1", "nan", "", "from", "*", "best", "9" * 30]
)
values = st.recursive(
    words, lambda v: st.lists(v, max_size=2) | st.dictionaries(words, v, max_size=2)
)


@given(st.sampled_from([field.alias or key for key, field in Rule.model_fields.items()]), values)
def test_any_value_under_any_key_is_read_or_refused_plainly(key, value):
    try:
        file = PolicyFile.parse(policy_text({key: value}), "p.yaml")
        check_policy(file, config(MODELS))
        assert len(file.policy.rules) == 1
    except InputError as error:
        assert str(error).startswith("p.yaml")


@pytest.mark.parametrize("document", DOCUMENTS)
def test_the_published_schemas_are_current(document, root, golden):
    text = json.dumps(json_schema(document), indent=2) + "\n"
    golden(root / "docs" / "schemas" / f"{document}.json", text)


def test_the_schemas_accept_what_fairgauge_does_and_catch_a_typo(root):
    for path in (root / "rules").glob("*.yaml"):
        content = json.loads(json.dumps(yaml.safe_load(path.read_text())))
        jsonschema.validate(content, json_schema("test" if ".test" in path.name else "policy"))
    jsonschema.validate(yaml.safe_load(KAFKA % ""), json_schema("config"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(policy_text({"min_ration": 1})), json_schema("policy"))
