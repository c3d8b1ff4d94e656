"""Helm installs, upgrades and removes each example on a real API server."""

from contextlib import ExitStack

import pytest

from deploy.api_server import Kubernetes
from deploy.chart import CHART, SCENARIOS


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with ExitStack() as stack:
        server = Kubernetes(tmp_path_factory.mktemp("kubernetes"))
        stack.callback(server.kill)
        server.start()
        for kind in ("ServiceMonitor", "PrometheusRule"):
            server.define("monitoring.coreos.com", kind)
        yield server


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_installs_and_upgrades(kubernetes, scenario):
    namespace = f"for-{scenario}"
    strictest = {"pod-security.kubernetes.io/warn": "restricted"}
    kubernetes.create("/api/v1/namespaces", metadata={"name": namespace, "labels": strictest})

    def helm(*arguments):
        result = kubernetes.helm(*arguments, f"--namespace={namespace}")
        assert (result.returncode, result.stderr) == (0, "")

    def deploy(*options):
        """Gives the pods' template, and the tokens that the chart made."""
        helm("upgrade", "--install", "fairgauge", CHART, *SCENARIOS[scenario], *options)
        (deployment,) = listed("/apis/apps/v1", "deployments")
        secrets = [each for each in listed("/api/v1", "secrets") if each["type"] == "Opaque"]
        return deployment["spec"]["template"], [each["data"] for each in secrets]

    def listed(api, kind):
        return kubernetes.get(f"{api}/namespaces/{namespace}/{kind}")["items"]

    pods, tokens = deploy()
    assert len(tokens) == (scenario not in ("existing", "mesh"))
    assert len(listed("/apis/batch/v1", "cronjobs")) == (scenario == "postgresql")

    assert deploy("--set=config.retention=1y") == (pods, tokens)
    (config,) = (
        each for each in listed("/api/v1", "configmaps") if "fairgauge.yaml" in each["data"]
    )
    assert "retention: 1y" in config["data"]["fairgauge.yaml"]

    new_pods, same_tokens = deploy("--set=tls.existingSecret=another")
    assert (new_pods != pods, same_tokens) == (True, tokens)

    helm("uninstall", "fairgauge")
    assert listed("/apis/apps/v1", "deployments") == []
    claims = listed("/api/v1", "persistentvolumeclaims")
    kept = [each for each in claims if "deletionTimestamp" not in each["metadata"]]
    assert len(kept) == (scenario not in ("existing", "postgresql"))
