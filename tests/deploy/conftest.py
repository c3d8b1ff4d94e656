import re
import socket
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from deploy.chart import pod_template
from deploy.pod import Pod, cluster_objects
from fairgauge.config.documents import parse_document
from fairgauge.config.service import Config
from support.ports import free_port


class ServicePod(Pod):
    def __init__(self, folder, resources, existing, elsewhere):
        spec, port = pod_template(resources)["spec"], free_port()
        (self.port,) = spec["containers"][0]["ports"]
        text = resources["ConfigMap", "fairgauge-config"]["data"]["fairgauge.yaml"]
        named = re.findall(r"[\w.-]+\.svc:\d+", text + yaml.safe_dump([spec, existing]))
        addresses = dict.fromkeys(named, elsewhere)
        addresses[f"0.0.0.0:{self.port['containerPort']}"] = f"127.0.0.1:{port}"
        super().__init__(folder, spec, resources, existing, addresses)
        self.config = parse_document(Config, text, "the ConfigMap", self.variables)
        command = [sys.executable, "-m", "fairgauge", *map(self.container.moved, self.spec["args"])]
        self.process = self.container.process(command, port, self.variables)

    def token(self, use):
        """The header that a client would make from the Secret, to `read` or to `write`."""
        path = getattr(self.config.access, f"{use}_token_file")
        if path is None:
            return {}
        return {"authorization": f"Bearer {Path(self.container.moved(path)).read_text()}"}


@pytest.fixture
def in_cluster():
    return cluster_objects()


@pytest.fixture
def start(tmp_path, owned, in_cluster, request):
    """Starts a scenario's pod, and gives it with a client that goes by the Service's port name."""
    existing, trust = in_cluster
    # The cluster's other services are all down: this port is held, and refuses connections.
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    request.addfinalizer(closed.close)

    def start(resources):
        if resources["Deployment", "fairgauge"]["spec"]["replicas"] > 1:
            store = request.getfixturevalue("postgres").new_store()
            existing["fairgauge-database"] = {"uri": store}
        elsewhere = f"127.0.0.1:{closed.getsockname()[1]}"
        pod = ServicePod(tmp_path / "pod", resources, existing, elsewhere)
        (port,) = resources["Service", "fairgauge"]["spec"]["ports"]
        assert port["targetPort"] == pod.port["name"]
        url = f"{port['name']}://127.0.0.1:{owned(pod.process).start().port}"
        client = httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=30)
        request.addfinalizer(client.close)
        return pod, client

    return start
