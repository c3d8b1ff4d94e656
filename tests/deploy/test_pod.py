"""The rendered Deployment starts the real service, from its own arguments, variables and mounts."""

import base64
import re
import socket
import ssl
import sys

import httpx
import pytest
import trustme
import yaml

from deploy.chart import CHART, SCENARIOS, pod_template, render
from deploy.container import Container
from fairgauge.config.documents import parse_document
from fairgauge.config.service import Config
from support.project import decisions, policy_text
from support.servers import eventually, free_port, samples


class Pod:
    """`existing` holds the Secrets and ConfigMaps that the chart names but does not make."""

    def __init__(self, folder, resources, existing, elsewhere):
        self._resources, self._existing, port = resources, existing, free_port()
        spec = pod_template(resources)["spec"]
        (self.spec,) = spec["containers"]
        self._volumes = {volume["name"]: volume for volume in spec["volumes"]}
        self.mounts = {mount["name"]: mount["mountPath"] for mount in self.spec["volumeMounts"]}
        variables = {each["name"]: self._value(each) for each in self.spec["env"]}

        text = self.data("ConfigMap", "fairgauge-config")["fairgauge.yaml"]
        self.config = parse_document(Config, text, "the ConfigMap", variables)
        (self.port,) = self.spec["ports"]
        addresses = dict.fromkeys(re.findall(r"[\w.-]+\.svc:\d+", text), elsewhere)
        addresses[f"0.0.0.0:{self.port['containerPort']}"] = f"127.0.0.1:{port}"
        self.container = Container(folder, self.mounts.values(), addresses)
        for name, mount in self.mounts.items():
            self.container.path(mount).mkdir(parents=True)
            if files := self._files(self._volumes[name]):
                self.container.project(mount, files)
        command = [sys.executable, "-m", "fairgauge", *map(self.container.moved, self.spec["args"])]
        self.process = self.container.process(command, port, variables)

    def data(self, kind, name):
        if (kind, name) not in self._resources:
            return self._existing[name]
        data = self._resources[kind, name]["data"]
        if kind == "Secret":
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        return data

    def token(self, use):
        """The header that a client would make from the Secret."""
        files = self._files(self._volumes.get("tokens", {}))
        return {"authorization": f"Bearer {files[use]}"} if files else {}

    def _value(self, variable):
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        return self.data("Secret", source["name"])[source["key"]] if source else variable["value"]

    def _files(self, volume):
        if "configMap" in volume:
            return self.data("ConfigMap", volume["configMap"]["name"])
        if secret := volume.get("secret"):
            data = self.data("Secret", secret["secretName"])
            return {item["path"]: data[item["key"]] for item in secret.get("items", ())} or data
        return None


@pytest.fixture
def start(tmp_path, owned, request):
    """Starts a scenario's pod, and gives it with a client that goes by the Service's port name."""
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    certificate = authority.issue_cert("127.0.0.1")
    existing = {
        "fairgauge-access": {"writer": "write-0123456789abcdef", "reader": "read-0123456789abcdef"},
        "fairgauge-kafka": {"password": "kafka-0123456789"},
        "fairgauge-tls": {
            "tls.crt": certificate.cert_chain_pems[0].bytes().decode(),
            "tls.key": certificate.private_key_pem.bytes().decode(),
        },
        "fairness-policies": {"policy.yaml": policy_text({"model": "*", "min_ratio": 0.8})},
    }
    # The cluster's other services are all down: this port is held, and refuses connections.
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    request.addfinalizer(closed.close)

    def start(resources):
        if resources["Deployment", "fairgauge"]["spec"]["replicas"] > 1:
            store = request.getfixturevalue("postgres").new_store()
            existing["fairgauge-database"] = {"uri": store}
        pod = Pod(tmp_path / "pod", resources, existing, f"127.0.0.1:{closed.getsockname()[1]}")
        (port,) = resources["Service", "fairgauge"]["spec"]["ports"]
        assert port["targetPort"] == pod.port["name"]
        url = f"{port['name']}://127.0.0.1:{owned(pod.process).start().port}"
        client = httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=30)
        request.addfinalizer(client.close)
        return pod, client

    return start


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_starts_answers_its_probes_and_can_be_scraped(scenario, start):
    resources = render(scenario)
    pod, client = start(resources)
    for name in ("startupProbe", "livenessProbe", "readinessProbe"):
        probe = pod.spec[name]["httpGet"]
        assert (probe["scheme"].lower(), probe["port"]) == (client.base_url.scheme, "api")
        assert client.get(probe["path"]).status_code == 200

    event = {"id": 1, "decision": 1, "model": next(iter(pod.config.models))}
    assert client.post("/v1/events", json=event, headers=pod.token("write")).json()["accepted"] == 1
    refused = [
        client.get("/metrics").is_client_error,
        client.post("/v1/events", json=event, headers=pod.token("read")).is_client_error,
    ]
    assert refused == [scenario != "mesh"] * 2
    on_volume = list(pod.container.folder.glob("var/lib/fairgauge/*.db"))
    assert len(on_volume) == (scenario != "postgresql")

    if monitor := resources.get(("ServiceMonitor", "fairgauge")):
        (endpoint,) = monitor["spec"]["endpoints"]
        assert endpoint["port"] == endpoint["scheme"] == client.base_url.scheme
        headers = {}
        if secret := endpoint.get("authorization", {}).get("credentials"):
            headers["authorization"] = f"Bearer {pod.data('Secret', secret['name'])[secret['key']]}"
        metrics = client.get(endpoint["path"], headers=headers).text
        assert samples(metrics, "rules_reload_success") == [1]
        assert len(samples(metrics, "policy_info")) == ("rules" in pod.mounts)


def test_a_new_rules_configmap_takes_effect_without_a_restart(start):
    def rules(**files):
        return render(rules={"files": files}, config={"evaluate_every": "0.2s"})

    def gauge(name, **labels):
        return samples(client.get("/metrics", headers=pod.token("read")).text, name, **labels)

    def swap(**files):
        data = rules(**files)["ConfigMap", "fairgauge-rules"]["data"]
        pod.container.project(pod.mounts["rules"], data)

    pod, client = start(rules(**{"a.yaml": policy_text({"model": "model", "min_ratio": 0.8})}))
    events = decisions(42, 100, sex="F") + decisions(50, 100, sex="M")
    client.post("/v1/events", json=events, headers=pod.token("write")).raise_for_status()
    eventually(lambda: gauge("verdict", group="F", status="ok"))

    swap(**{"a.yaml": policy_text({"model": "model", "min_ratio": 0.9}, version="2")})
    eventually(lambda: gauge("verdict", group="F", status="breach"))

    swap(**{"b.yaml": "rules: ["})
    eventually(lambda: gauge("rules_reload_success") == [0])
    assert gauge("policy_info", version="2") == [1]


def test_the_values_in_the_manual_start_the_service_with_a_ready_made_policy(start, root):
    page = (root / "docs" / "deployment.md").read_text()
    values = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    option = re.search(r"--set-file '(.*)=(.*)'", page)
    assert (root / re.search(r"helm install fairgauge (\S+)", page)[1]) == CHART
    pod, client = start(render(options=["--set-file", f"{option[1]}={root / option[2]}"], **values))
    metrics = client.get("/metrics", headers=pod.token("read")).text
    assert samples(metrics, "policy_info", policy="four-fifths") == [1]
