"""The Compose stack, with its services as plain processes."""

import itertools
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from deploy import dockerfile
from deploy.container import Container
from deploy.grafana import answer
from support.ports import free_port
from support.servers import Process, eventually, program, samples


@pytest.fixture(scope="module")
def services(root):
    """The file as Compose itself reads it, which takes no engine."""
    command = [program("docker-compose"), "--file", root / "deploy" / "compose.yaml", "config"]
    result = subprocess.run([*command, "--format=json"], capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (0, b"")
    return json.loads(result.stdout)["services"]


def container(folder, service, addresses):
    mounted = Container(folder, [volume["target"] for volume in service["volumes"]], addresses)
    for volume in service["volumes"]:
        source, target = Path(volume.get("source", "")), volume["target"]
        if volume["type"] == "volume":
            mounted.path(target).mkdir(parents=True)
        elif source.is_dir():
            shutil.copytree(source, mounted.path(target))
        else:
            mounted.write(target, source.read_text())
    return mounted


def test_every_port_is_on_loopback_and_every_image_has_a_version(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    tags = [service["image"].split(":")[1] for service in services.values() if "image" in service]
    assert [tag.count(".") for tag in tags] == [2] * 4


def test_fairgauge_has_a_folder_to_poll_and_room_on_disk_for_fetched_files(services):
    volumes = {volume["target"]: volume for volume in services["fairgauge"]["volumes"]}
    assert Path(volumes["/data/drops"]["source"]).is_dir()
    assert (volumes["/tmp"]["type"], services["fairgauge"].get("tmpfs", [])) == ("volume", [])


def test_grafana_is_pointed_at_the_mounted_dashboards_and_at_prometheus(services, tmp_path):
    grafana = container(tmp_path, services["grafana"], {})
    sources, boards = (
        yaml.safe_load(next(grafana.path(f"/etc/grafana/provisioning/{k}").iterdir()).read_text())
        for k in ("datasources", "dashboards")
    )
    port = services["prometheus"]["ports"][0]["target"]
    assert [source["url"] for source in sources["datasources"]] == [f"http://prometheus:{port}"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert grafana.path(home) in Path(boards["providers"][0]["options"]["path"]).iterdir()


def test_traffic_reaches_prometheus_and_an_edited_policy_alerts(services, broker, tmp_path, owned):
    ports = {name: free_port() for name in ("fairgauge", "prometheus", "alertmanager")}
    addresses = {
        f"{name}:{services[name]['ports'][0]['target']}": f"127.0.0.1:{port}"
        for name, port in ports.items()
    }
    addresses[f"0.0.0.0:{dockerfile.setting('EXPOSE')}"] = f"127.0.0.1:{ports['fairgauge']}"
    kafka = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split("://")[1]
    addresses[kafka] = f"127.0.0.1:{broker.start().port}"
    mounted = {
        name: container(tmp_path / name, services[name], addresses)
        for name in (*ports, "topics", "traffic")
    }

    def script(name):
        python, *arguments = services[name]["entrypoint"] + services[name]["command"]
        assert python == "python"
        return [sys.executable, *map(mounted[name].moved, arguments)]

    def server(name, binary, config, *options):
        command = [binary, f"--config.file={mounted[name].path(config)}", *options]
        command.append(f"--web.listen-address=127.0.0.1:{ports[name]}")
        return owned(mounted[name].process(command, ports[name], {})).start()

    binary = program("prometheus-alertmanager", "alertmanager")
    options = f"--storage.path={tmp_path / 'am'}", "--cluster.listen-address="
    alertmanager = server("alertmanager", binary, "/etc/alertmanager/alertmanager.yml", *options)
    storage = f"--storage.tsdb.path={tmp_path / 'tsdb'}"
    prometheus = server(
        "prometheus", program("prometheus"), "/etc/prometheus/prometheus.yml", storage
    )
    subprocess.run(script("topics"), check=True, timeout=60)
    owned(Process(script("traffic"), tmp_path / "traffic.log", broker.port)).start()
    command = [sys.executable, "-m", "fairgauge", *dockerfile.setting("CMD")]
    variables = {"FAIRGAUGE_CONFIG": dockerfile.variables()["FAIRGAUGE_CONFIG"]}
    service = owned(mounted["fairgauge"].process(command, ports["fairgauge"], variables)).start()

    policy = mounted["fairgauge"].path("/etc/fairgauge/rules/hiring.yaml")
    policy.write_text(policy.read_text().replace('"1"', '"2"').replace("min: 0.7", "min: 0.99"))
    alerts = eventually(lambda: alertmanager.get("/api/v2/alerts").json())
    assert "accuracy-floor" in [alert["labels"]["alertname"] for alert in alerts]
    config = mounted["fairgauge"].path(variables["FAIRGAUGE_CONFIG"])
    assert yaml.safe_load(config.read_text())["kafka"]["client"] == "librdkafka"
    assert samples(service.get("/metrics").text, "events_total", result="rejected") == [0]

    eventually(lambda: answer(prometheus, "query", query="fairgauge_verdict")["result"])
    assert [group["name"] for group in answer(prometheus, "rules")["groups"]] == ["fairgauge"]
    assert answer(prometheus, "alertmanagers")["activeAlertmanagers"] == [
        {"url": f"{alertmanager.url}/api/v2/alerts"}
    ]


def test_the_traffic_starts_within_limits_and_alerts_in_four_minutes(root, project):
    deploy = root / "deploy"
    project.configure(models=yaml.safe_load((deploy / "fairgauge.yaml").read_text())["models"])
    shutil.copy(deploy / "rules" / "hiring.yaml", project.rules)
    start = project.now
    seconds = runpy.run_path(str(deploy / "traffic.py"))["seconds"](start)

    def firing_at(second):
        events = []
        for at, decisions, labels in seconds:
            events += itertools.chain(decisions, labels)
            if at == start + second:
                break
        project.now = start + second
        project.send(*events)
        project.evaluate()
        return {(alert["rule"], alert["labels"]["group"]) for alert in project.alerts()}

    assert firing_at(59) == set()
    assert ("four-fifths", "Female") in firing_at(240)
