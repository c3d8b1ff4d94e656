"""A command loads only the large libraries that it uses, since each delays its answer."""

import subprocess
import sys

import pytest

LARGE = {"fastapi", "httpx", "jinja2", "kafka", "matplotlib", "pandas", "rich", "scipy", "sklearn"}
PERIOD = ["--from", "2026-01-01", "--to", "2026-01-02"]
SCRIPT = (
    "import atexit, sys; from fairgauge.cli.main import main; "
    "atexit.register(lambda: print(*sys.modules)); main(sys.argv[1:])"
)


@pytest.mark.parametrize(
    "arguments",
    [
        ["audit", "log.csv", "--attribute", "sex"],
        ["status"],
        ["report", *PERIOD],
        ["rules", "backtest", *PERIOD],
    ],
    ids=lambda arguments: arguments[0],
)
def test_an_answer_in_json_needs_no_large_library(project, arguments):
    project.policy({"by": ["sex"], "min_ratio": 0.8})
    (project.folder / "log.csv").write_text("sex,decision\nF,1\nM,0\n")
    command = [sys.executable, "-c", SCRIPT, *arguments, "--format", "json"]
    output = subprocess.check_output(command, text=True, cwd=project.folder)
    loaded = set(output.splitlines()[-1].split())
    assert "numpy" in loaded
    assert not loaded & LARGE
