"""The Dockerfile, as far as it can be run without an engine, and the wheel that it installs."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from deploy import dockerfile
from deploy.container import Container
from support.ports import free_port
from support.project import policy_text
from support.servers import program

STORE = "/var/lib/fairgauge"
CONFIG = """\
listen: 0.0.0.0:{port}
access: {{allow_unauthenticated: true}}
store: sqlite:///{store}/fairgauge.db
rules: policy.yaml
models: {{hiring: {{attributes: [sex]}}}}
"""


def test_the_dockerfiles_pass_hadolint(root):
    hadolint = program(f"{sysconfig.get_path('scripts')}/hadolint", "hadolint")
    files = dockerfile.DOCKERFILE, root / "deploy/spark.Dockerfile"
    result = subprocess.run([hadolint, *files], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "")


def build(root, image):
    """Follow the first stage, and keep only what the second copies from it."""
    building, final = dockerfile.stages()
    ignore = (root / ".dockerignore").read_text().splitlines()
    work = image.path(dict(building)["WORKDIR"])
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    arguments = {}
    for instruction, argument in building:
        if instruction == "COPY":
            *sources, target = argument.split()
            (work / target).mkdir(parents=True, exist_ok=True)
            for source in sources:
                assert f"!{source}" in ignore
                if (root / source).is_dir():
                    shutil.copytree(root / source, work / target, dirs_exist_ok=True)
                else:
                    shutil.copy(root / source, work / target)
        elif instruction == "ARG":
            arguments.update([argument.split("=")])
        elif instruction == "RUN":
            command = ["sh", "-c", image.moved(argument)]
            own = {"PATH": path, "PIP_COMPILE": "false"}  # Compiling is most of pip's time.
            subprocess.run(command, cwd=work, env=os.environ | arguments | own, check=True)
        else:
            assert instruction in ("FROM", "WORKDIR")
    shutil.rmtree(work)
    assert dict(final)["COPY"] == "--from=build /opt/fairgauge /opt/fairgauge"


def read_only_part(image):
    writable = image.path("/tmp"), image.path(STORE)
    return {
        path: path.lstat().st_mtime_ns
        for top in image.folder.iterdir()
        for path in top.rglob("*")
        if not any(map(path.is_relative_to, writable))
    }


@pytest.mark.skipif(not os.environ.get("CI"), reason="it downloads every dependency; set CI=true")
def test_the_install_and_start_commands_run(root, data, tmp_path, owned, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    exposed, port = dockerfile.setting("EXPOSE"), free_port()
    mounts = ["/opt/fairgauge", "/etc/fairgauge", "/tmp", STORE]
    image = Container(tmp_path / "image", mounts, {f"0.0.0.0:{exposed}": f"127.0.0.1:{port}"})
    build(root, image)

    variables = dockerfile.variables()
    variables["PATH"] = variables["PATH"].replace(":$PATH", "")
    config = variables["FAIRGAUGE_CONFIG"]
    image.write(config, CONFIG.format(port=exposed, store=STORE))
    image.write(str(Path(config).with_name("policy.yaml")), policy_text({"min_ratio": 0.8}))
    for folder in ("/tmp", STORE):
        image.path(folder).mkdir(parents=True)
    before = read_only_part(image)

    command = dockerfile.setting("ENTRYPOINT") + dockerfile.setting("CMD")
    service = owned(image.process(command, port, variables))
    service.options["cwd"] = image.path(dockerfile.setting("WORKDIR"))
    event = {"id": 1, "decision": 1, "sex": "F"}
    answer = httpx.post(f"{service.start().url}/v1/events", json=event, trust_env=False, timeout=30)
    assert answer.json()["accepted"] == 1
    assert [service.get(path).status_code for path in ("/readyz", "/?model=hiring")] == [200, 200]
    service.process.terminate()
    assert service.process.wait(30) == 0
    assert read_only_part(image) == before

    def run(name, *arguments):
        command = [image.path("/opt/fairgauge/bin") / name, *arguments]
        return subprocess.run(command, cwd=image.path("/tmp"), check=False).returncode

    assert run("python", "-c", "import psycopg, pymysql, s3fs, confluent_kafka") == 0
    assert run("pip", "show", "--quiet", "lightgbm") == 1

    # Without the extras, the wheel has only the dependencies that it declares, and must work so.
    extras = "psycopg", "psycopg-binary", "pymysql", "s3fs", "confluent-kafka"
    assert run("pip", "uninstall", "--yes", *extras) == 0
    assert run("fairgauge", "init", "--policy", "four-fifths") == 0
    assert run("fairgauge", "rules", "test") == 0
    assert run("fairgauge", "audit", data / "compas_aequitas.csv", "--output", "audit.html") == 0
    assert run("fairgauge", "demo", "--exit", "--port", "0") == 0
    shutil.rmtree(image.folder)
