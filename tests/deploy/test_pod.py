"""The rendered Deployment starts the real service, from its own arguments, variables and mounts."""

from pathlib import Path

import pytest
import yaml

from deploy.chart import CHART, SCENARIOS, pod_template, render
from support.manual import Reader
from support.project import HIRING, decisions, policy_text
from support.servers import eventually, samples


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
    # The service has started, so this client is installed and takes the example's options.
    assert pod.config.kafka is None or pod.config.kafka.client == "librdkafka"

    if monitor := resources.get(("ServiceMonitor", "fairgauge")):
        (endpoint,) = monitor["spec"]["endpoints"]
        assert endpoint["port"] == endpoint["scheme"] == client.base_url.scheme
        headers = {}
        if secret := endpoint.get("authorization", {}).get("credentials"):
            headers["authorization"] = f"Bearer {pod.data('Secret', secret['name'])[secret['key']]}"
        metrics = client.get(endpoint["path"], headers=headers).text
        assert samples(metrics, "rules_reload_success") == [1]
        assert len(samples(metrics, "policy_info")) == ("rules" in pod.mounts)


def test_sources_get_their_secrets_their_volume_and_their_account(start):
    resources = render("sources")
    spec = pod_template(resources)["spec"]
    account = resources["ServiceAccount", spec["serviceAccountName"]]
    assert "eks.amazonaws.com/role-arn" in account["metadata"]["annotations"]
    assert {"name": "tmp", "emptyDir": {"sizeLimit": "20Gi"}} in spec["volumes"]
    pod, client = start(resources)

    def sources():
        answer = client.get("/v1/status", headers=pod.token("read")).json()
        return {source["name"]: source for source in answer["sources"]}

    eventually(lambda: sources()["exports"]["state"] == "current")
    assert "refused" in eventually(lambda: sources()["decisions"]["error"])
    assert client.get("/readyz").status_code == 200
    assert "warehouse-0123" not in yaml.safe_dump([*resources.values(), sources()])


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


def test_a_named_token_covers_only_its_models(start):
    pod, client = start(render("postgresql"))
    hiring = {"authorization": "Bearer " + pod.data("Secret", "fairgauge-tokens")["hiring-team"]}
    fraud = {"authorization": "Bearer " + pod.data("Secret", "fraud")["token"]}
    assert [*client.get("/v1/status", headers=hiring).json()["ledgers"]] == ["hiring"]
    event = {"id": 1, "decision": 1, "model": "fraud"}
    statuses = [client.post("/v1/events", json=event, headers=each) for each in (hiring, fraud)]
    assert [answer.status_code for answer in statuses] == [403, 200]


def test_a_new_model_and_its_token_take_effect_without_a_restart(start):
    pod, client = start(before := render())
    team = {"name": "lenders", "models": ["lending"], "may": ["read"]}
    pod.resources = render(config={"models": {"lending": HIRING}}, access={"tokens": [team]})
    assert pod_template(pod.resources) == pod_template(before)

    def reload_success():
        reader = pod.token("read")  # Without a cluster to look in, each rendering makes a new one.
        return samples(client.get("/metrics", headers=reader).text, "config_reload_success")

    # The kubelet may bring the configuration before the token that it names.
    pod.update("config")
    eventually(lambda: reload_success() == [0])
    pod.update("tokens")
    lenders = {"authorization": "Bearer " + pod.data("Secret", "fairgauge-tokens")["lenders"]}
    eventually(lambda: client.get("/v1/status", headers=lenders).is_success)
    assert reload_success() == [1]


def test_the_values_in_the_manual_start_the_service_with_a_ready_made_policy(start, root, tmp_path):
    started = []

    def helm_install(action, release, chart, *options):
        """Render the chart with the page's options, and start its pod in place of a cluster."""
        assert (action, root / chart) == ("install", CHART)
        values = yaml.safe_load(Path(options[options.index("--values") + 1]).read_text())
        key, policy = options[options.index("--set-file") + 1].split("=")
        set_file = ["--set-file", f"{key}={root / policy}"]
        started.append(start(render(release=release, options=set_file, **values)))
        return ""

    Reader(tmp_path / "reader", programs={"helm": helm_install}).follow("docs/deployment.md")
    ((pod, client),) = started
    metrics = client.get("/metrics", headers=pod.token("read")).text
    assert samples(metrics, "policy_info", policy="four-fifths") == [1]
