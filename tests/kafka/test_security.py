"""Logging in to Apache Kafka, both to read and to `send`."""

import base64
import json
import re
import sys
import time

import pytest
import trustme
from kafka.net.sasl import get_sasl_mechanism

from fairgauge.base.errors import InputError
from fairgauge.kafka.options import connector, consumer_settings
from fairgauge.service.runtime import Runtime
from support.brokers import PASSWORD
from support.project import Project, decisions
from support.reading import Reading
from support.servers import eventually

SECRET = "SECRET-of-the-client"


@pytest.fixture
def endpoint(kafka, hook):
    """The options for a token endpoint, whose tokens last `hook.lifetime` seconds."""
    login = "Basic " + base64.b64encode(f"monitor:{SECRET}".encode()).decode()

    def is_right(request):
        form = b"grant_type=client_credentials&scope=kafka"
        return (request.headers["Authorization"], request.body) == (login, form)

    def grant(request):
        token = kafka.credentials.token(hook.lifetime)
        granted = {"access_token": token, "expires_in": hook.lifetime}
        return json.dumps(granted if is_right(request) else {"error": "invalid_client"}).encode()

    hook.lifetime, hook.body = 600, grant
    hook.answer = lambda request: 200 if is_right(request) else 401
    return {
        "sasl_oauth_token_url": hook.url,
        "sasl_oauth_client_id": "monitor",
        "sasl_oauth_client_secret": SECRET,
        "sasl_oauth_scope": "kafka",
    }


@pytest.fixture
def readers(tmp_path, cluster, owned):
    """Gives a project and its reader for each login. They run side by side, to save time."""
    projects = []

    def make(logins):
        cluster.create(**dict.fromkeys(logins, 1))
        for name, login in logins.items():
            (tmp_path / name).mkdir()
            projects.append(project := Project(tmp_path / name))
            project.configure(kafka=cluster.settings(name, group_id=cluster.name(name), **login))
            yield name, project, owned(Reading(project))

    yield lambda logins: list(make(logins))
    for project in projects:
        project.restart()


@pytest.fixture
def rows(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("id,time,decision,sex\n1,2026-01-05,1,F\n2,2026-01-05,0,M\n")
    return path


@pytest.mark.each_client
def test_each_way_of_logging_in_sends_and_reads(kafka, cluster, readers, endpoint, rows, tmp_path):
    (tmp_path / "token").write_text(kafka.credentials.token() + "\n")
    certificate = str(kafka.credentials.client)
    logins = {name: kafka.login(name) for name in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")} | {
        "endpoint": kafka.login("OAUTHBEARER", **endpoint),
        "file": kafka.login("OAUTHBEARER", sasl_oauth_token_file=str(tmp_path / "token")),
        "tls": kafka.tls("TLS"),
        "mutual": kafka.tls("MUTUAL", ssl_certfile=certificate, ssl_keyfile=certificate),
    }
    started = {}
    for name, project, reading in readers(logins):
        sent = project.run("send", rows, "--topic", cluster.name(name))
        assert "2 accepted by the broker" in sent.out, (name, sent.err)
        started[name] = reading.start()
    expected = dict.fromkeys(logins, (2, 0))
    eventually(lambda: {name: each.totals() for name, each in started.items()} == expected, 120)


@pytest.fixture
def wrong_logins(kafka, endpoint, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    return {
        "password": kafka.login(sasl_plain_password=PASSWORD + "-wrong"),
        "authority": kafka.login(ssl_cafile=str(tmp_path / "other.pem")),
        "certificate": kafka.tls("MUTUAL"),
        "secret": kafka.login(
            "OAUTHBEARER", **endpoint | {"sasl_oauth_client_secret": SECRET[:-1]}
        ),
    }


# A broker hangs up as it refuses a login, and a busy client may notice only that.
HUNG_UP = "disconnected|reset by peer|broken pipe|eof occurred"
CAUSES = {
    "password": f"authentication|{HUNG_UP}",
    "authority": "certificate verify failed",
    "certificate": f"certificate|{HUNG_UP}",
    "secret": r"gave no token \(http 401\)",
}


@pytest.mark.each_client
def test_a_refused_reader_logs_why_and_no_secret(cluster, readers, wrong_logins, caplog):
    for name, _, reading in readers(wrong_logins):
        caplog.clear()
        cluster.send(name, decisions(1, 1))
        reading.start()
        (error, *_) = eventually(lambda: [r.error for r in caplog.records if hasattr(r, "error")])
        reading.kill()
        assert re.search(CAUSES[name], error.lower())
        assert (reading.state.connected, reading.totals()) == (False, (0, 0))
        assert not any(secret in caplog.text + error for secret in (PASSWORD, SECRET[:-1]))


def test_a_refused_send_says_why_and_no_secret(cluster, readers, wrong_logins, rows):
    for name, project, _ in readers(wrong_logins):
        sent = project.run("send", rows, "--topic", cluster.name(name), "--wait", 0)
        assert (sent.status, cluster.end(name)) == (2, 0)
        assert re.search(CAUSES[name], " ".join(sent.err.lower().split()))
        assert not any(secret in sent.out + sent.err for secret in (PASSWORD, SECRET[:-1]))


@pytest.mark.each_client
def test_reading_goes_on_after_the_first_token_has_expired(kafka, cluster, readers, endpoint, hook):
    hook.lifetime = 8
    ((_, _, reading),) = readers({"events": kafka.login("OAUTHBEARER", **endpoint)})
    reading.start().catch_up()
    expired = time.time() + hook.lifetime
    eventually(lambda: reading.is_caught_up(expired))
    cluster.send("events", decisions(1, 3))
    eventually(lambda: reading.totals() == (3, 0))
    assert len(hook.accepted) > 1


def configure(project, **options):
    kafka = {"bootstrap_servers": f"127.0.0.1:{project.port}", "topics": ["events"]}
    options = {"security_protocol": "SASL_SSL", **options}
    project.configure(kafka=kafka | {"options": options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"sasl_mechanism": "AWS_MSK_IAM"},
            "botocore, from fairgauge's extra: pip install '.[msk]'",
        ),
        ({"sasl_mechanism": "GSSAPI"}, "gssapi, from fairgauge's extra: pip install '.[kerberos]'"),
        (
            {"sasl_mechanism": "AWS_MSK_IAM", "security_protocol": "SASL_PLAINTEXT"},
            "needs SASL_SSL",
        ),
        ({"sasl_mechanism": "OAUTHBEARER"}, "either sasl_oauth_token_url or sasl_oauth_token_file"),
        ({"sasl_mechanism": "PLAIN", "sasl_oauth_scope": "a"}, "needs sasl_mechanism: OAUTHBEARER"),
        ({"sasl_mechanism": "PLAIN"}, "sasl_plain_username: is missing"),
        ({"security_protocol": "SSL", "ssl_cafile": "/absent.pem"}, "ssl_cafile: names no file"),
        ({}, "sasl_mechanism: is missing"),
    ],
)
def test_what_a_login_lacks_is_said_at_start_up(project, rows, monkeypatch, options, message):
    for package in ("botocore", "gssapi"):
        monkeypatch.setitem(sys.modules, package, None)
    configure(project, **options)
    with pytest.raises(InputError, match=re.escape(message)):
        Runtime(project.workspace, "")
    sent = project.run("send", rows, "--topic", "events")
    assert (sent.status, message in " ".join(sent.err.split())) == (2, True)


def test_the_msk_extra_is_enough_to_sign_a_login(project, monkeypatch, tmp_path):
    """Only Amazon's brokers can check the signature, so nothing is sent."""
    pytest.importorskip("botocore")
    for name, value in {
        "ACCESS_KEY_ID": "FAKE",
        "SECRET_ACCESS_KEY": "fake",
        "DEFAULT_REGION": "eu-west-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "none"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    configure(project, sasl_mechanism="AWS_MSK_IAM")
    connector(kafka := project.workspace.config.kafka)
    settings = consumer_settings(kafka)
    mechanism = get_sasl_mechanism(settings["sasl_mechanism"])(host="127.0.0.1", **settings)
    credential = json.loads(mechanism.auth_bytes())["x-amz-credential"]
    assert re.fullmatch(r"FAKE/\d{8}/eu-west-1/kafka-cluster/aws4_request", credential)
