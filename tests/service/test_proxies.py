"""The service under other names: behind a real nginx, and asked for as another host."""

import html
import re
import socket
import time

import pytest

from fairgauge.client import Client
from fairgauge.service.http import server
from fairgauge.service.http.api import create_app
from support.nginx import nginx
from support.project import decisions
from support.routes import serving

PROBE = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"
LOCATIONS = {
    "at the root": ("", "location / { proxy_pass URL; }"),
    "prefix taken off": ("/tools/fair", "location /tools/fair/ { proxy_pass URL/; }"),
    "host passed on": (
        "/fair",
        "location /fair/ { proxy_pass URL/; proxy_set_header Host $host; }",
    ),
    "prefix left on": ("/fair", "location /fair { proxy_pass URL; }"),
}


@pytest.fixture
def alerted(project):
    project.now = time.time()
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(5, 50, sex="F"), *decisions(40, 50, sex="M"))
    project.evaluate()
    project.restart()


@pytest.fixture
def proxy(project, owned):
    def start(locations):
        upstream = f"http://127.0.0.1:{project.port}"
        return owned(nginx(project.folder, locations.replace("URL", upstream))).start().url

    return start


def test_without_tokens_every_route_refuses_another_hosts_name(project, alerted, caplog):
    with serving(project) as client:
        for route in create_app(client.runtime).routes:
            for method in route.methods - {"HEAD"}:
                path = route.path.format(alert_id=1, action="close")
                answer = client.request(method, path, headers={"host": "rebound.example:8470"})
                assert answer.status_code == 421, path
                assert "set external_url" in answer.text
                assert "hiring" not in answer.text
    assert project.states() == ["firing"]
    assert caplog.text.count("refused a request for another host") == 1


def test_its_own_names_are_loopbacks_and_that_of_external_url(project):
    own = ["localhost", "LOCALHOST.:9", "fair.localhost", "127.0.0.1:8470", "[::1]:1", "127.9.9.9"]
    own += ["fair.example", "Fair.Example:8443"]
    others = ["localhost.evil.example", "127.0.0.1.evil.example", "evilfair.example", "0.0.0.0"]
    others += ["fair.example.evil.example", "notlocalhost", "", "[::1", "localhost:x", "a..b"]
    project.configure(external_url="https://fair.example/tools")
    with serving(project) as client:
        statuses = [client.get("/metrics", headers={"host": h}).status_code for h in own + others]
        with socket.create_connection(("127.0.0.1", project.port)) as balancer:
            balancer.sendall(b"HEAD /healthz HTTP/1.0\r\n\r\n")
            assert balancer.recv(12) == b"HTTP/1.1 200"
    assert statuses == [200] * len(own) + [421] * len(others)


@pytest.mark.parametrize(
    "access", [{"allow_unauthenticated": True}, {"read_token": "r" * 16, "write_token": "w" * 16}]
)
def test_with_tokens_or_behind_a_sidecar_that_authenticates_any_name_will_do(project, access):
    project.configure(access=access)
    with serving(project) as client:
        headers = {"host": "fairgauge.fairness.svc:8470", "authorization": f"Bearer {'r' * 16}"}
        assert client.get("/metrics", headers=headers).status_code == 200


def test_head_is_answered_as_get_without_a_body(project, alerted):
    project.configure(access={"read_token": "r" * 16, "write_token": "w" * 16})
    with serving(project) as client:
        assert client.head("/healthz").status_code == 200
        assert client.head("/v1/status").status_code == 401
        client.auth = "", "r" * 16
        routes = create_app(client.runtime).routes
        for route in (route for route in routes if "GET" in route.methods):
            head, get = (ask(route.path.format(alert_id=1)) for ask in (client.head, client.get))
            assert (head.status_code, head.content) == (get.status_code, b""), route.path
            assert head.headers["content-type"] == get.headers["content-type"]


@pytest.mark.parametrize("setup", LOCATIONS)
def test_behind_nginx_links_redirects_and_forms_keep_the_address(project, alerted, proxy, setup):
    prefix, locations = LOCATIONS[setup]
    origin = proxy(locations)
    base = origin + prefix

    def add_note(client):
        form = {"text": "from afar", "by": "me"}
        return client.post(f"{base}/alerts/1/note", data=form, headers={"origin": origin})

    if setup != "prefix left on":
        with serving(project) as client:
            refusal = add_note(client)
            assert (refusal.status_code, "set external_url" in refusal.text) == (403, True)
    project.configure(external_url=base)
    with serving(project) as client:
        client.follow_redirects = True
        assert client.head(f"{base}/healthz").status_code == 200
        noted = add_note(client)
        assert (noted.url, "from afar" in noted.text) == (f"{base}/alerts/1#history", True)
        for path, arrives in (
            ("", "/"),
            ("/alerts/1/", "/alerts/1"),
            ("/v1/groups/?by=sex", "/v1/groups?by=sex"),
        ):
            assert client.get(base + path).url == base + arrives or not prefix + path
        assert client.post(f"{base}/v1/events/", json=decisions(1, 1)).json()["accepted"] == 1
        for path in ("/", "/?model=hiring", "/alerts/1", "/alerts/99", "/?model=none"):
            page = client.get(base + path)
            links = {*re.findall(r'<a href="([^"]*)"', page.text)}
            assert links
            for link in (page.url.join(html.unescape(each)) for each in links):
                assert str(link).startswith(f"{base}/")
                assert client.get(link).status_code == 200


def test_a_form_is_taken_from_external_url_however_that_is_spelt(project, alerted):
    project.configure(external_url="https://Fair.Example:443/tools/")
    with serving(project) as client:
        statuses = [
            client.post("/alerts/1/note", data={"text": "a"}, headers={"origin": each}).status_code
            for each in ("https://fair.example", "https://fair.example:8443", "https://example")
        ]
    assert statuses == [303, 403, 403]


@pytest.mark.parametrize("limit", ["", "client_max_body_size 64k;"])
def test_send_and_the_client_lose_nothing_to_nginxs_limit_on_bodies(project, proxy, limit):
    url = proxy(f"location /fair/ {{ proxy_pass URL/; {limit} }}") + "/fair"
    ids = [f"{n:0250}" for n in range(10_000)]
    (log := project.folder / "log.csv").write_text(
        "id,sex,decision\n" + "".join(f"{each},F,1\n" for each in ids[:5000])
    )
    with serving(project) as direct:
        assert direct.post(f"{url}/v1/events", content=b" " * (2**20 + 1)).status_code == 413
        sent = project.run("send", log, "--url", url, "--time", "2026-01-01", "--format", "json")
        assert sent.json["accepted"] == 5000
        with Client(url) as client:
            for each in ids[5000:]:
                client.decision(each, decision=1, attributes={"sex": "M"})
            assert client.flush(60)
        assert (client.sent, client.dropped) == (5000, 0)
    assert project.sizes("sex") == {"F": 5000, "M": 5000}


def test_send_passes_on_why_a_proxys_name_for_the_service_is_refused(project, proxy):
    url = proxy("location / { proxy_pass URL; proxy_set_header Host fairgauge; }")
    (log := project.folder / "log.csv").write_text("id,decision\n1,1\n")
    with serving(project):
        assert (
            "set external_url" in project.run("send", log, "--url", url, "--time", "2026-01-01").err
        )


class TestKeptConnections:
    """The limit on an idle connection is made short, and that on a kept one is left as it is."""

    @pytest.fixture
    def answered(self, project, monkeypatch):
        """Gives a connection that has had the answer to a request."""
        monkeypatch.setattr("fairgauge.service.http.server.IDLE_SECONDS", 0.5)
        connections = []

        def answered(request=PROBE):
            connections.append(socket.create_connection(("127.0.0.1", project.port), timeout=20))
            connections[-1].sendall(request)
            self.read_answer(connections[-1])
            return connections[-1]

        with serving(project):
            yield answered
            for connection in connections:
                connection.close()

    def read_answer(self, connection):
        answer = b""
        while not answer.endswith(b"}"):
            chunk = connection.recv(4096)
            assert chunk, "the connection was closed"
            answer += chunk

    def test_one_outlives_the_idle_limit_and_uvicorns(self, answered):
        early = answered(b"POST /none HTTP/1.1\r\nhost: localhost\r\ncontent-length: 2\r\n\r\n")
        early.sendall(b"{}")
        kept = answered()
        time.sleep(5.5)
        for connection in (kept, early):
            connection.sendall(PROBE)
            self.read_answer(connection)

    def test_one_is_closed_in_the_end(self, answered, monkeypatch):
        assert server.KEPT_SECONDS > 60
        monkeypatch.setattr(server, "KEPT_SECONDS", 1)
        assert answered().recv(1) == b""

    def test_headers_that_trickle_into_one_get_no_more_time(self, answered):
        kept = answered()
        kept.sendall(b"GET /healthz HTTP/1.1\r\nx: ")
        with pytest.raises(ConnectionError):
            for _ in range(200):
                kept.sendall(b"x")
                time.sleep(0.05)

    def test_only_so_many_are_kept(self, answered, monkeypatch):
        monkeypatch.setattr(server, "MOST_KEPT", 2)
        first, _, third = answered(), answered(), answered()
        assert third.recv(1) == b""
        first.sendall(PROBE)
        self.read_answer(first)
