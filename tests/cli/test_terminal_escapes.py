"""Users' text reaches a terminal as text, whichever command prints it."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.project import HOUR, decisions, run
from support.servers import eventually

NAME = "F\x1b]0;title\x07\x1b[2J\x9b1A\u202e\u2066\x08\u2028\x85\nFORGED"
OBEYED = re.compile("[\x1b\x07\x9b\u202e\u2066\x08\u2028\x85]|\r(?!\n)")
PERSIAN = "\u0645\u06cc\u200c\u0631\u0648\u062f\u200f"


def assert_inert(result, *, may_break_lines=False):
    text = result.out + result.err
    assert OBEYED.findall(text) == []
    assert may_break_lines or re.findall(r"(?m)^\s*FORGED.*", text) == []


@pytest.fixture
def log(tmp_path):
    with (path := tmp_path / "log.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [
            (name, int(n < 40 or name == "M")) for name in (NAME, "M", PERSIAN) for n in range(99)
        ]
        csv.writer(file).writerows([("sex", "decision", "race"), *((*row, "A") for row in rows)])
    return path


def audit(log, *options):
    return run("audit", log, "-a", "sex", "-a", "race", "--favourable", "positive", *options)


@pytest.mark.parametrize("format_", ["table", "json", "csv", "aequitas", "html", "ll144"])
def test_an_audit_prints_no_control_in_any_format(log, format_):
    result = audit(log, "--format", format_)
    assert result.status == 0
    assert "FORGED" in result.out
    assert_inert(result, may_break_lines=format_ in ("csv", "aequitas"))


def test_json_and_a_csv_file_hold_the_name_as_it_is(log, tmp_path):
    groups = audit(log, "--format", "json").json["groups"]
    assert {group["group"].get("sex") for group in groups} >= {NAME, "M", PERSIAN}
    audit(log, "--output", saved := tmp_path / "out.csv")
    with saved.open(newline="", encoding="utf-8") as file:
        assert {row["group"] for row in csv.DictReader(file)} >= {NAME, "M", PERSIAN}


def test_no_name_turns_the_figures_round_in_a_page_or_a_message(log, project, hook):
    audit(log, "--output", saved := project.folder / "audit.html")
    page = saved.read_text(encoding="utf-8")
    assert (OBEYED.findall(page), r"\u202e" in page, PERSIAN in page) == ([], True, True)
    project.configure(receivers=[{"name": "hook", "kind": "webhook", "url": hook.url}])
    project.policy({"min_ratio": 0.8})
    project.send(*decisions(5, 50, sex=NAME), *decisions(40, 50, sex="M"))
    project.evaluate()
    project.deliver()
    (alert,) = hook.alerts
    assert (alert["labels"]["group"], OBEYED.findall(alert["annotations"]["summary"])) == (NAME, [])


def test_piped_csv_changes_only_the_controls_and_says_so(log):
    result = audit(log, "--format", "csv")
    rows = csv.DictReader(io.StringIO(result.out, newline=""))
    escaped = r"F\x1b]0;title\x07\x1b[2J\x9b1A\u202e\u2066\x08\u2028\x85" + "\nFORGED"
    assert {row["group"] for row in rows if row["by"] == "sex"} == {escaped, "M", PERSIAN}
    assert "--output" in result.err


@pytest.mark.parametrize("format_", ["table", "csv"])
def test_a_real_terminal_gets_our_colours_and_nothing_of_the_users(log, format_):
    command = [sys.executable, "-m", "fairgauge", "audit", log, "-a", "sex", "--format", format_]
    screen, terminal = pty.openpty()
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"}
    environment |= {"TERM": "xterm", "COLUMNS": "400"}
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError):  # That is how a terminal says that the program has ended.
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    text, colours = re.subn(r"\x1b\[[\d;]*m", "", shown.decode().replace("\r\r", "\r"))
    assert (OBEYED.findall(text), re.findall("(?m)^FORGED", text)) == ([], [])
    assert r"\nFORGED" in text
    assert bool(colours) == (format_ == "table")


def test_no_command_prints_a_control_or_a_forged_line_from_the_store(project):
    project.now = time.time() - 60
    exception = {"group": {"sex": NAME}, "until": project.now + HOUR, "reason": NAME}
    project.policy({"min_ratio": 0.8, "exceptions": [exception]}, reason=NAME, approved_by=NAME)
    project.send(*decisions(5, 50, sex=NAME), *decisions(40, 50, sex="M"))
    project.send({"id": NAME, "decision": NAME}, {"id": 1, "model": NAME, "decision": 1})
    project.send(*decisions(1, 1, sex="M", time=project.now - 5 * HOUR))
    project.evaluate()
    project.restart()
    period = "--from", int(project.now - 9 * HOUR), "--to", int(project.now + HOUR)
    earlier = "--from", int(project.now - 9 * HOUR), "--to", int(project.now - 2 * HOUR)
    signed = "--by", NAME, "--reason", NAME
    for command in (
        ("alerts", "note", 1, f"a\rb{NAME}", "--by", NAME),
        ("alerts", "assign", 1, "--to", NAME, *signed),
        ("retract", "--model", "hiring", *earlier, *signed),
    ):
        result = project.run(*command)
        assert result.status == 0, result.err
        assert_inert(result)
    for command in (
        ("status",),
        ("alerts", "list"),
        ("alerts", "show", 1),
        ("alerts", "explain", 1),
        ("rejected",),
        ("repairs",),
        ("rules", "history"),
        ("rules", "backtest", *period),
        ("report", *period),
        ("ingest", NAME),
        ("status", f"--{NAME}".replace("\n", "")),
    ):
        result = project.run(*command)
        assert "title" in result.out + result.err, command
        assert_inert(result)


def test_the_log_is_one_line_of_json_for_each_entry(project, service):
    project.policy({"min_ratio": 0.8})
    service.start().post(decisions(5, 50, sex=NAME) + decisions(40, 50, sex="M"))
    eventually(lambda: "alert firing" in service.log.read_text())
    lines = service.log.read_bytes().decode().split("\n")[:-1]
    assert OBEYED.findall("".join(lines)) == []
    assert NAME in {json.loads(line).get("labels", {}).get("group") for line in lines}
