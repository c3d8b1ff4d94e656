"""Whatever posts to the service says why it does not trust it, and can be told whom to trust."""

import logging
from contextlib import closing

import pytest
import trustme

from fairgauge.base.errors import InputError
from fairgauge.client import Client
from fairgauge.spark.posting import ServiceClient
from support.servers import eventually

ADVICE = "name that authority's PEM file in SSL_CERT_FILE"


@pytest.fixture
def url(project, service, monkeypatch):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(project.folder / "authority.pem")
    certificate.cert_chain_pems[0].write_to_path(project.folder / "cert.pem")
    certificate.private_key_pem.write_to_path(project.folder / "key.pem")
    project.configure(tls={"cert_file": "cert.pem", "key_file": "key.pem"})
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    return service.start().url.replace("http", "https")


def test_send_stops_at_once_and_goes_on_when_it_is_given_the_authority(project, url, monkeypatch):
    (path := project.folder / "log.csv").write_text("id,time,decision,sex\n1,2026-03-01,1,F\n")

    def send(url):
        return project.run("send", path, "--url", url, "--wait", 5)

    refused = send(url)
    assert (refused.status, ADVICE in refused.err, "Waiting" in refused.err) == (2, True, False)
    for name, why in (("absent.pem", "No such file"), ("log.csv", "it holds no certificate")):
        monkeypatch.setenv("SSL_CERT_FILE", str(project.folder / name))
        assert f"SSL_CERT_FILE cannot be used: {why}" in send(url).err
    monkeypatch.setenv("SSL_CERT_FILE", str(project.folder / "authority.pem"))
    misnamed = send(url.replace("127.0.0.1", "localhost")).err
    assert ("Hostname mismatch" in misnamed, ADVICE in misnamed) == (True, False)
    assert "1 accepted" in send(url).out


def test_the_client_and_the_spark_job_say_so_too(project, url, monkeypatch, caplog):
    body = b'{"version": 1, "model": "hiring", "source": "s", "until": "done", "buckets": []}'
    with closing(ServiceClient(url)) as service, pytest.raises(InputError, match=ADVICE):
        service.post_counts("hiring", body)
    client = Client(url)
    with caplog.at_level(logging.WARNING):
        client.decision(1, decision=1)
        eventually(lambda: ADVICE in caplog.text, 10)
    client.close(0)

    monkeypatch.setenv("SSL_CERT_FILE", str(project.folder / "authority.pem"))
    with closing(ServiceClient(url)) as service:
        assert service.post_counts("hiring", body) == {"buckets": 0, "changed": 0}
    with Client(url) as client:
        client.decision(1, decision=1)
    assert client.sent == 1


def test_https_to_a_service_without_it_is_named(project, service):
    (path := project.folder / "log.csv").write_text("id,time,decision\n1,2026-03-01,1\n")
    url = service.start().url.replace("http", "https")
    assert "does not answer with TLS" in project.run("send", path, "--url", url, "--wait", 5).err
