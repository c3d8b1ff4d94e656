"""What the chart renders, and what it refuses to."""

import json
import subprocess

import kubernetes_validate
import pytest
import yaml

from deploy import dockerfile
from deploy.chart import CHART, SCENARIOS, helm, pod_template, render
from deploy.grafana import DASHBOARDS
from fairgauge.version import __version__
from support.servers import program

OLDEST, NEWEST = "1.25", "1.37"
# Kubernetes' schemas do not cover the Prometheus Operator's kinds.
OPERATOR = "monitoring.coreos.com/v1"
TEAM = {"name": "team", "models": ["model"], "may": ["read"]}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_passes_lint_and_the_schemas_of_kubernetes(scenario):
    lint = helm("lint", "--strict", CHART, *SCENARIOS[scenario])
    assert lint.returncode == 0, lint.stdout + lint.stderr
    resources = render(scenario)
    for resource in resources.values():
        assert resource["metadata"]["namespace"] == "fairness"
        for version in (OLDEST, NEWEST) if resource["apiVersion"] != OPERATOR else ():
            assert kubernetes_validate.validate(resource, version, strict=True) == version

    labels = pod_template(resources)["metadata"]["labels"]
    for (kind, _), resource in resources.items():
        spec = resource.get("spec", {})
        if selector := spec.get("selector") or spec.get("podSelector"):
            target = resources["Service", "fairgauge"]["metadata"]["labels"]
            target = target if kind == "ServiceMonitor" else labels
            assert selector.get("matchLabels", selector).items() <= target.items(), kind


def test_the_scenarios_between_them_use_every_template():
    text = "".join(helm("template", CHART, *options).stdout for options in SCENARIOS.values())
    templates = [path.name for path in CHART.glob("templates/*.yaml")]
    assert [name for name in templates if f"/templates/{name}\n" not in text] == []


def test_the_default_is_one_hardened_replica_of_this_version_on_a_volume():
    resources = render()
    deployment, pod = resources["Deployment", "fairgauge"]["spec"], pod_template(resources)["spec"]
    (container,) = pod["containers"]
    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})
    assert ("PersistentVolumeClaim", "fairgauge") in resources
    assert container["image"] == f"fairgauge:{__version__}"
    user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
    assert user == dockerfile.setting("USER")
    assert pod["securityContext"]["runAsNonRoot"]
    assert not pod["automountServiceAccountToken"]
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicas": 2}, "several replicas cannot share SQLite"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"access": {"existingSecrets": "a"}}, "existingSecrets"),
        ({"image": {"digest": "latest"}}, "digest"),
        ({"rules": {"files": {"policy.txt": ""}}}, "policy.txt"),
        ({"rules": {"files": {"a.yaml": ""}, "existingConfigMap": "b"}}, "not both"),
        ({"access": {"allowUnauthenticated": True, "existingSecret": "a"}}, "would ignore"),
        ({"access": {"readTokenKey": "write-token"}}, "readers could write"),
        ({"access": {"tokens": [TEAM | {"key": "read-token"}]}}, "the same key"),
        ({"access": {"tokens": [TEAM], "allowUnauthenticated": True}}, "would ignore tokens"),
        ({"access": {"tokens": [TEAM | {"token": "in the open"}]}}, "token"),
        ({"spark": {"packages": ["hadoop-aws"]}}, "packages"),
        ({"prometheusRule": {"enabled": True}}, "set serviceMonitor.enabled"),
        ({"config": {"store": "sqlite:///a.db"}}, "config.store: the chart sets it"),
        ({"serviceAccount": {"annotations": {"a": "b"}}}, "set create"),
        ({"config": {"sources": [{"name": "t", "sql": "mysql://u:pw@h/d"}]}}, "in a ConfigMap"),
        ({"podLabels": {"app.kubernetes.io/name": "a"}}, "podLabels: the chart sets"),
    ],
)
def test_wrong_values_are_refused(values, complaint):
    result = helm("template", CHART, values=values)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_a_source_may_take_only_its_password_from_a_secret_and_name_its_own_account():
    source = {"name": "t", "sql": "mysql://reader:${PASSWORD}@db:3306/lender"}
    resources = render(config={"sources": [source]}, serviceAccountName="reader")
    assert pod_template(resources)["spec"]["serviceAccountName"] == "reader"
    assert "ServiceAccount" not in {kind for kind, _ in resources}


def test_the_schema_is_closed_and_has_exactly_the_keys_of_the_values():
    def check(schema, values, path):
        assert schema["additionalProperties"] is False, path
        assert schema["properties"].keys() - {"global"} == values.keys(), path
        for key, value in values.items():
            # The service checks `config` itself.
            if "properties" in schema["properties"][key] and key != "config":
                check(schema["properties"][key], value, [*path, key])

    schema = json.loads((CHART / "values.schema.json").read_text())
    check(schema, yaml.safe_load((CHART / "values.yaml").read_text()), [])


def test_only_what_cannot_be_reloaded_restarts_the_pods():
    before = pod_template(render("sqlite"))
    assert pod_template(render("sqlite", rules={"files": {"hiring.yaml": "# new"}})) == before
    assert pod_template(render("sqlite", config={"retention": "1y"})) == before
    for values in (
        {"postgresql": {"existingSecret": "database"}},
        {"tls": {"existingSecret": "certificate"}},
        {"env": [{"name": "BROKERS", "value": "kafka:9092"}]},
    ):
        assert pod_template(render("sqlite", **values)) != before
    assert all("subPath" not in mount for mount in before["spec"]["containers"][0]["volumeMounts"])


def test_a_network_policy_with_no_peers_admits_nobody():
    resources = render(networkPolicy={"enabled": True, "from": []})
    policy = resources["NetworkPolicy", "fairgauge"]["spec"]
    assert (policy["policyTypes"], policy.get("ingress")) == (["Ingress"], None)


def test_the_longest_release_name_gives_names_that_fit():
    assert max(len(name) for _, name in render("sqlite", release="a" * 53)) <= 63


def test_the_rules_read_the_job_that_is_scraped_and_the_dashboards_arrive_whole(tmp_path):
    resources = render("sqlite")
    (endpoint,) = resources["ServiceMonitor", "fairgauge"]["spec"]["endpoints"]
    (relabelling,) = endpoint["relabelings"]
    spec = resources["PrometheusRule", "fairgauge"]["spec"]
    for rule in spec["groups"][0]["rules"]:
        selectors = rule["expr"].count("{")
        assert rule["expr"].count(f'{{job="{relabelling["replacement"]}"') == selectors > 0
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yaml"], check=True)

    files = resources["ConfigMap", "fairgauge-dashboards"]["data"]
    assert [json.loads(files[name]) for name in sorted(files)] == DASHBOARDS
