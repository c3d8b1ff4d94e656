import subprocess
import sys


def test_the_demo_shows_the_gap_open_and_the_alert_arrive(tmp_path):
    command = [sys.executable, "-m", "fairgauge", "demo", "--exit"]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=180, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    before, after = result.stdout.split("The applicants change")
    assert "/metrics" in before
    assert "breach" not in before
    assert "four-fifths is firing.\n  The Female group (sex) was selected at 0." in after
    assert list(tmp_path.iterdir()) == []


def test_the_lending_demo_shows_a_pricing_gap_and_an_estimated_one(tmp_path):
    command = [sys.executable, "-m", "fairgauge", "demo", "--exit", "--scenario", "lending"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    before, after = result.stdout.split("The applicants change")
    assert "breach" not in before
    assert "the mean apr of the Black group (race) was" in after
    assert "The estimated false discovery rate of the Black group" in after
