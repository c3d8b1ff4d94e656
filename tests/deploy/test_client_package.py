"""fairgauge-client installs from a git URL, brings little, and works alone or beside fairgauge."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fairgauge import client
from fairgauge.base import limits

SENDING = """
import sys
from fairgauge_client import Client
try:
    Client("no URL")
except ValueError:
    with Client(sys.argv[1]) as client:
        client.decision(sys.argv[2], decision=1, attributes={"sex": "F"})
    print(client.sent, "fairgauge" in sys.modules)
"""
HTTPX = {"httpx", "httpcore", "h11", "anyio", "idna", "certifi", "typing_extensions"}


def output(*command, **options):
    return subprocess.check_output([*map(str, command)], text=True, **options)


def test_the_client_knows_the_service_s_limit():
    assert client.MAX_EVENT_BYTES == limits.MAX_EVENT_BYTES


@pytest.mark.skipif(not os.environ.get("CI"), reason="it downloads packages; set CI=true")
def test_it_installs_from_git_and_sends(root, tmp_path, project, service, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    repository, environment = tmp_path / "repository", tmp_path / "environment"
    shutil.copytree(root / "monitor", repository / "monitor", ignore=lambda *_: ["__pycache__"])
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for step in (["init"], ["add", "."], [*author, "commit", "--message", "Test"]):
        output("git", *step, cwd=repository)
    output(sys.executable, "-m", "venv", "--without-pip", environment)
    python = environment / "bin" / "python"
    pip = sys.executable, "-m", "pip", "--python", python
    url = f"git+{repository.as_uri()}#subdirectory=monitor/client"
    output(*pip, "install", "--constraint", root / "requirements" / "pins.txt", url)
    installed = {each["name"] for each in json.loads(output(*pip, "list", "--format", "json"))}
    assert installed - HTTPX == {"fairgauge-client", "msgspec"}

    service.start()
    assert output(python, "-c", SENDING, service.url, "alone") == "1 False\n"
    (packages,) = environment.glob("lib/*/site-packages")
    assert not (packages / "fairgauge").exists()
    beside = os.environ | {"PYTHONPATH": str(Path(client.__file__).parents[1])}
    assert output(python, "-c", SENDING, service.url, "beside", env=beside) == "1 False\n"
    assert project.sizes("sex") == {"F": 2}
