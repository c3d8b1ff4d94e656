"""The rendered CronJob's command counts on Spark, and posts to the rendered Deployment."""

import json
import os
import shlex
import subprocess
import sys
import zipfile

import pytest

from deploy.chart import render
from deploy.pod import Pod
from support.project import HIRING, NOW, decisions
from support.servers import program
from support.spark import QUICK_JAVA

SPARK = {"enabled": True, "image": "fairgauge-spark:1"}
PACKAGE = "example:settings:1"


def job_of(resources):
    return resources["CronJob", "fairgauge-spark"]["spec"]["jobTemplate"]["spec"]


def variables_of(resources):
    (container,) = job_of(resources)["template"]["spec"]["containers"]
    return [(variable["name"], variable.get("value")) for variable in container["env"]]


def run_job(pod, user):
    """As its user id, which this machine need not list, in namespaces of its own."""
    container = pod.container
    private_mounts = ["--mount", "--keep-caps", f"--map-user={user}", f"--map-group={user}"]
    with_users = 'mount --bind "$0" /etc/passwd && exec "$@"'
    command = [program("unshare"), *private_mounts, "sh", "-c", with_users]
    command += [container.path(pod.mounts["users"]), sys.executable, "-m", *pod.spec["command"]]
    return subprocess.run(
        command + [container.moved(argument) for argument in pod.spec["args"]],
        env=os.environ | {name: container.moved(value) for name, value in pod.variables.items()},
        cwd=container.path(pod.spec["workingDir"]),
        capture_output=True,
        text=True,
        check=False,
    )


def publish_package(home):
    """In the job's own Maven folder, where Spark looks first."""
    folder = home / ".m2/repository/example/settings/1"
    folder.mkdir(parents=True)
    (folder / "settings-1.pom").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId>"
        "<artifactId>settings</artifactId><version>1</version></project>"
    )
    with zipfile.ZipFile(folder / "settings-1.jar", "w") as jar:
        jar.writestr("settings.txt", "")


def test_the_job_runs_as_an_unlisted_user_with_its_packages_and_posts_over_tls(
    tmp_path, start, in_cluster
):
    pytest.importorskip("pyspark")
    spark = SPARK | {
        "args": ["--decisions=/logs/decisions.jsonl", "--state=/logs/state"],
        "packages": [PACKAGE],
        "conf": {"spark.eventLog.enabled": True, "spark.eventLog.dir": "$(HOME)/it's a log"},
        "volumes": [{"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}}],
        "volumeMounts": [{"name": "logs", "mountPath": "/logs"}],
    }
    spark["conf"] |= {"spark.eventLog.compress": False, "spark.eventLog.rolling.enabled": False}
    spark["conf"] |= QUICK_JAVA
    resources = render(
        spark=spark,
        tls={"existingSecret": "fairgauge-tls"},
        podSecurityContext={"runAsUser": 1000650000},
        env=[{"name": "THRESHOLD", "value": "0.5"}],
        config={"models": {"hiring": HIRING | {"threshold": "${THRESHOLD}"}}},
    )
    service, client = start(resources)
    address = {"fairgauge.fairness.svc:8470": f"127.0.0.1:{service.process.port}"}
    spec = job_of(resources)["template"]["spec"]
    pod = Pod(tmp_path / "job", spec, resources, in_cluster[0], address)
    events = decisions(2, 5, sex="F", race="A", time=NOW) + decisions(
        3, 4, sex="M", race="A", time=NOW
    )
    pod.container.write("/logs/decisions.jsonl", "\n".join(map(json.dumps, events)))
    home = pod.container.path("/tmp")
    publish_package(home)
    (log := home / "it's a log").mkdir()

    result = run_job(pod, spec["securityContext"]["runAsUser"])
    assert result.returncode == 0, result.stderr[-3000:]
    groups = client.get("/v1/groups", params={"by": "sex"}, headers=service.token("read")).json()
    assert {each["group"]["sex"]: each["size"] for each in groups["groups"]} == {"F": 5, "M": 4}
    (record,) = (path for path in log.iterdir() if not path.name.startswith("."))
    assert "example_settings-1.jar" in record.read_text()


def test_an_unset_variable_for_the_brokers_is_named_before_spark_starts(project, monkeypatch):
    pytest.importorskip("pyspark")
    monkeypatch.delenv("BROKERS", raising=False)
    project.configure(kafka={"bootstrap_servers": "${BROKERS}", "topics": ["decisions"]})
    result = project.run("spark", "--decisions", "kafka:decisions", "--state", project.folder / "s")
    assert result.status == 2
    assert "kafka.bootstrap_servers: the environment variable BROKERS is not set" in result.err


def test_the_job_has_the_variables_of_the_service_and_each_only_once():
    spark = {"env": [{"name": "KAFKA_PASSWORD", "value": "other"}, {"name": "HOME", "value": "/h"}]}
    variables = variables_of(render("postgresql", spark=spark))
    assert len(dict(variables)) == len(variables)
    wanted = {"BROKERS": "kafka.data.svc:9093", "KAFKA_PASSWORD": "other", "HOME": "/h"}
    assert wanted.items() <= dict(variables).items()
    words = shlex.split(dict(variables)["PYSPARK_SUBMIT_ARGS"])
    assert words[words.index("--packages") + 1].startswith("org.apache.hadoop:hadoop-aws:")


def test_the_versions_of_the_packages_in_the_values_are_those_of_the_pinned_spark(root):
    pyspark = pytest.importorskip("pyspark")
    (jar,) = (root / pyspark.__path__[0] / "jars").glob("hadoop-client-api-*.jar")
    aws = f"org.apache.hadoop:hadoop-aws:{jar.stem.rpartition('-')[2]}"
    values = (root / "helm/fairgauge/values.yaml").read_text()
    assert aws in values
    assert aws in (root / "helm/fairgauge/ci/postgresql-values.yaml").read_text()
    assert f"spark-sql-kafka-0-10_2.13:{pyspark.__version__}" in values


def test_the_network_policy_admits_the_job_and_the_service_does_not_select_it():
    resources = render("postgresql")
    labels = job_of(resources)["template"]["metadata"]["labels"]
    (rule,) = resources["NetworkPolicy", "fairgauge"]["spec"]["ingress"]
    assert {"podSelector": {"matchLabels": labels}} in rule["from"]
    assert not resources["Service", "fairgauge"]["spec"]["selector"].items() <= labels.items()
