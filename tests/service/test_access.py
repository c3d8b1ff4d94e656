"""Tokens, TLS, and many requests at once."""

import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import trustme

from support.project import decisions
from support.servers import eventually

READ, WRITE = "read-0123456789abcdef", "write-0123456789abcdef"
EVENT = {"id": 1, "decision": 1}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture
def client(project, service):
    (project.folder / "token").write_text(WRITE + "\n")
    project.configure(access={"read_token": READ, "write_token_file": "token"})
    with httpx.Client(base_url=service.start().url, trust_env=False) as client:
        assert client.get("/healthz", timeout=60).is_success  # By now it has read its tokens.
        yield client


def test_every_route_but_the_probes_needs_its_own_token(client, service):
    paths = client.get("/openapi.json", headers=bearer(READ)).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(routes) >= 10
    for method, path in [*routes, ("get", "/openapi.json")]:
        right, other = (READ, WRITE) if method == "get" else (WRITE, READ)
        offers = (
            {},
            bearer("wrong"),
            bearer(right[:-1]),
            {"authorization": "Basic !"},
            bearer(other),
        )
        statuses = {client.request(method, path, headers=offer).status_code for offer in offers}
        assert statuses <= ({200} if path in ("/livez", "/healthz", "/readyz") else {401, 403}), (
            path
        )
        assert client.request(method, path, headers=bearer(right)).status_code in (200, 400)
    assert client.get("/v1/groups", headers=bearer(READ)).json()["groups"] == []
    assert "0123456789" not in service.log.read_text()


def test_the_write_token_may_be_a_password_in_the_url_but_not_from_a_browser(client, service):
    def status(token, **headers):
        url = service.url.replace("//", f"//kserve:{token}@") + "/v1/events"
        return client.post(url, json=EVENT, headers=headers).status_code

    assert [status(WRITE), status(READ), status("wrong")] == [200, 403, 401]
    assert status(WRITE, origin="https://elsewhere.example") == 401
    assert client.get("/v1/status", auth=("", READ)).status_code == 200
    assert "0123456789" not in service.log.read_text()


def test_a_token_file_can_be_rotated_and_an_emptied_one_opens_nothing(client, project, service):
    def status(token):
        return client.post("/v1/events", json=EVENT, headers=bearer(token)).status_code

    (project.folder / "token").write_text("")
    eventually(
        lambda: status("x") == 401 and "keeping the last good token" in service.log.read_text()
    )
    assert (status(WRITE), client.post("/v1/events", json=EVENT).status_code) == (200, 401)
    (project.folder / "token").write_text("rotated-0123456789abcdef")
    eventually(lambda: (status(WRITE), status("rotated-0123456789abcdef")) == (401, 200))
    erased = client.delete("/v1/decisions?id=1", headers=bearer("rotated-0123456789abcdef"))
    assert erased.json()["erased"]["decisions"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"listen": "0.0.0.0:8470"}, "access.allow_unauthenticated"),
        ({"listen": "[::]:8470"}, "is open beyond this machine"),
        ({"access": {"read_token": READ}}, "access.write_token: give either"),
        ({"access": {"read_token": "short", "write_token": WRITE}}, "16 or more characters"),
    ],
)
def test_unsafe_settings_are_refused(project, settings, message):
    project.configure(**settings)
    assert message in project.run("status").err


def test_serving_refuses_equal_tokens_and_a_missing_certificate(project):
    project.configure(access={"read_token": READ, "write_token": READ})
    assert "two tokens are the same" in project.run("serve").err
    project.configure(tls={"cert_file": "none.pem", "key_file": "none.pem"})
    assert "tls: cannot load" in project.run("serve").err


def test_it_serves_tls(project, service):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(project.folder / "cert.pem")
    certificate.private_key_pem.write_to_path(project.folder / "key.pem")
    project.configure(tls={"cert_file": "cert.pem", "key_file": "key.pem"})
    url = service.start().url.replace("http", "https") + "/v1/events"
    assert (
        httpx.post(url, json=EVENT, verify=context, trust_env=False, timeout=30).json()["accepted"]
        == 1
    )


def test_a_web_page_cannot_write_without_a_token(service):
    service.start()
    from_a_page = httpx.post(f"{service.url}/v1/events", json=EVENT, headers={"origin": "null"})
    assert from_a_page.status_code == 403


@pytest.mark.each_store
def test_requests_that_commit_together_each_get_their_own_answer(project, service):
    def post(n):
        """Each id is sent by two requests, with a bad event at a place of its own."""
        events = [{"id": f"{n // 2}-{k}", "decision": 1} for k in range(n // 2 % 5 + 1)]
        return client.post("/v1/events", json=[*events, {"id": n, "decision": "?"}]).json()

    with httpx.Client(base_url=service.start().url) as client, ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(post, range(300)))
    for n, pair in enumerate(zip(answers[::2], answers[1::2], strict=True)):
        size = n % 5 + 1
        assert sorted((a["accepted"], a["duplicates"]) for a in pair) == [(0, size), (size, 0)]
        assert [[r["index"] for r in a["rejected"]] for a in pair] == [[size]] * 2
    service.kill()
    assert project.groups()[0]["size"] == 450


@pytest.mark.each_store
def test_schemathesis_finds_no_server_error(project, service):
    project.policy({"min_ratio": 0.8})
    service.start().post(decisions(5, 50, sex="F") + decisions(40, 50, sex="M"))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    command += ["--checks", "not_a_server_error", "--seed", "1", "--max-examples", "25"]
    command += ["--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
    result = subprocess.run(
        command, cwd=project.folder, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-3000:]
    assert [entry for entry in service.logged() if entry["level"] == "error"] == []
