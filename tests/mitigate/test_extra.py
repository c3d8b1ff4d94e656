"""The mitigate extra is optional, and its public names are few."""

import subprocess
import sys

import pytest

from fairgauge import mitigate
from support.project import run


def test_the_command_line_and_the_service_import_none_of_it():
    code = """
import sys, fairgauge.cli.main
assert not {"pandas", "sklearn"} & {*sys.modules}
import fairgauge.service.http.server
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fairgauge.service.http.api" in loaded
    assert not {"fairlearn", "imblearn", "lightgbm", "optuna", "shap"} & {*loaded}


@pytest.mark.parametrize("command", ["diagnose", "experiment --label y --output out"])
def test_without_it_a_command_says_what_to_install(monkeypatch, command):
    monkeypatch.setitem(sys.modules, "optuna", None)
    result = run(*command.split(), "log.csv", "--attribute", "sex")
    assert result.status == 2
    assert "pip install '.[mitigate]'" in result.err


def test_every_public_name_exists_and_is_in_the_manual(root):
    manual = "".join(page.read_text() for page in (root / "docs").glob("*.md"))
    for name in mitigate.__all__:
        assert getattr(mitigate, name).__name__ == name
        assert name in manual
