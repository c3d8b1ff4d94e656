"""Evidence that still stands after the store has moved on."""

import hashlib
import json
import shutil

import pytest

from support.project import DAY, NOW, decisions, run

pytestmark = pytest.mark.each_store
MARCH = ("--from", "2026-03-01", "--to", "2026-04-01")


@pytest.fixture
def bundle(project):
    drift = {"name": "scores", "metric": "score_distribution", "baseline": "40d", "max_change": 0.1}
    project.policy({"metric": "tpr", "max_difference": 0.1, "evidence": None}, drift)
    project.evaluate()
    project.now = NOW + 27 * DAY
    project.send(*decisions(0, 60, sex="F", score=0.2, time="2026-02-20"))
    project.send(
        *decisions(20, 100, sex="F", label=1, score=0.7), *decisions(80, 100, sex="M", label=1)
    )
    folder = project.folder / "march"
    result = project.run("report", *MARCH, "--bundle", folder)
    assert (result.status, result.out) == (0, "")
    return folder, result.err.split()[-1]


def reseal(folder):
    names = sorted(path.name for path in folder.iterdir() if path.name != "SHA256SUMS")
    lines = (f"{hashlib.sha256((folder / n).read_bytes()).hexdigest()}  {n}\n" for n in names)
    (folder / "SHA256SUMS").write_text("".join(lines))


def test_a_bundle_verifies_offline_after_late_events_change_the_report(
    project, bundle, tmp_path_factory
):
    folder, digest = bundle
    stated = json.loads((folder / "findings.json").read_text())
    assert [v["status"] for v in stated["verdicts"]] == ["breach", "ok", "breach", "unknown"]
    project.send(*decisions(900, 900, sex="F", label=1))
    assert project.run("report", *MARCH, "--format", "json").json["verdicts"][0]["status"] == "ok"
    assert "never overwritten" in project.run("report", *MARCH, "--bundle", folder).err

    elsewhere = shutil.move(folder, tmp_path_factory.mktemp("auditor"))
    project.restart()
    shutil.rmtree(project.folder)
    result = run("verify", elsewhere, "--digest", digest)
    assert (result.status, "2 of 3 checks found a group outside" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("counts-1.csv", ",80,", ",79,"),
        ("policy-1.yaml", "max_difference: 0.1", "max_difference: 0.9"),
        ("findings.json", '"breach"', '"ok"'),
        ("bundle.json", '"stages"', '"stage"'),
    ],
)
def test_an_edit_is_caught_even_if_the_checksums_are_redone(bundle, name, old, new):
    folder, digest = bundle
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    assert f"{name} has changed" in run("verify", folder).out
    reseal(folder)
    assert run("verify", folder).status == 1
    assert "digest is not the one given" in run("verify", folder, "--digest", digest).out


def test_a_report_shows_what_was_in_force_not_what_is_on_disk(project, bundle):
    project.now = NOW + 60 * DAY
    project.policy({"min_ratio": 0.1}, version="2")
    project.evaluate()
    stages = project.run(
        "report", "--from", "2026-03-03", "--to", "2026-06-01", "--format", "json"
    ).json["policies"]
    assert [(s["version"], s["from"][:10], s["to"][:10]) for s in stages] == [
        ("1", "2026-03-03", "2026-05-01"),
        ("2", "2026-05-01", "2026-06-01"),
    ]
