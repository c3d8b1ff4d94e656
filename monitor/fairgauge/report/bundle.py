"""A report's evidence as plain files, from which its findings can be computed again."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.config.definition import define, defined_model
from fairgauge.policy.evaluate.evaluator import Circumstances
from fairgauge.policy.spec.coverage import watching
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.report.bundle_counts import counts_as_files, read_counts
from fairgauge.report.old_formats import (
    OLD_CIRCUMSTANCES,
    OLD_REPORTS,
    drop_assumed_sides,
    read_old_model,
)
from fairgauge.report.period import PeriodReport, PolicyStage
from fairgauge.version import __version__

FORMAT = 4
SUMS = "SHA256SUMS"
# Sentences are not compared, since a later release may word the same finding differently.
_WORDING = ("summary", "reason")


class Verification(NamedTuple):
    """What `verify` found."""

    digest: str
    """The digest of the checksum file, which stands for the whole bundle."""
    report: PeriodReport | None
    """None if the files could not be read."""
    faults: list[str]
    """Whatever does not hold."""


def write_bundle(report: PeriodReport, page: str, folder: Path) -> str:
    """Write a report with its evidence, and return the bundle's digest."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty; evidence is never overwritten")
    files = {"report.html": page.encode(), "findings.json": _as_json(report.describe())}
    models = {}
    for number, (name, model) in enumerate(report.models.items(), 1):
        written, of_model = counts_as_files(report.counts[name], number)
        files |= of_model
        models[name] = {**written, "definition": define(model)}
    stages: list[dict[str, object]] = []
    for number, stage in enumerate(report.stages, 1):
        files[f"policy-{number}.yaml"] = stage.file.text.encode()
        times = {"start": stage.start, "end": stage.end, "recorded_from": stage.recorded_from}
        origin = {"file": f"policy-{number}.yaml", "extract_of": stage.extract_of}
        stages.append({**origin, **times, "earlier_delays": stage.earlier_delays})
        rules = stage.file.policy.rules
        if watched := {rule.name: rule.models(report.models) for rule in rules if rule.only_for}:
            stages[-1]["watched"] = watched
    about = {"format": FORMAT, "fairgauge": __version__, "period": report.period}
    files["bundle.json"] = _as_json({**about, "stages": stages, "models": models})
    sums = (f"{_checksum(content)}  {name}\n" for name, content in sorted(files.items()))
    files[SUMS] = "".join(sums).encode()
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return _checksum(files[SUMS])


def verify_bundle(folder: Path) -> Verification:
    """Check a bundle's files against their checksums, and its findings against its counts."""
    if not (folder / SUMS).is_file():
        raise InputError(f"{folder}: no {SUMS} here, so this is not a bundle")
    sums = (folder / SUMS).read_bytes()
    digest = _checksum(sums)
    listed = {line[66:]: line[:64] for line in sums.decode(errors="replace").splitlines()}
    present = {path.name: path for path in folder.iterdir() if path.is_file()}
    files = {name: present[name].read_bytes() for name in listed if name in present}
    if faults := [*_changed_files(listed, files)]:
        return Verification(digest, None, faults)
    try:
        stated = json.loads(files["findings.json"])
        report = _read_report(files, stated)
        computed = report.describe_computed()
        faults += _disagreements("groups", stated["groups"], computed["groups"])
        faults += _disagreements("verdicts", stated["verdicts"], computed["verdicts"])
        faults += _disagreements("cohorts", stated.get("cohorts", []), computed["cohorts"])
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        return Verification(digest, None, [f"its files are incomplete or malformed ({error!r})"])
    return Verification(digest, report, faults)


def _as_json(content: object) -> bytes:
    return json.dumps(content, indent=1, allow_nan=False).encode()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _changed_files(checksums: Mapping[str, str], files: Mapping[str, bytes]) -> Iterator[str]:
    for name, expected in checksums.items():
        if name not in files:
            yield f"{name} is missing"
        elif _checksum(files[name]) != expected:
            yield f"{name} has changed"


def _read_report(files: Mapping[str, bytes], stated: dict[str, Any]) -> PeriodReport:
    """The report as the bundle's own release made it. `stated` is its findings.json."""
    about = json.loads(files["bundle.json"])
    if (format_ := about["format"]) > FORMAT:
        raise InputError("this bundle was written by a newer fairgauge; upgrade to verify it")
    models, counts = {}, {}
    for name, written in about["models"].items():
        is_defined = format_ > 3
        models[name] = (
            defined_model(written["definition"]) if is_defined else read_old_model(written)
        )
        if not is_defined:
            # Its `attributes` are a setting of the model. They do not say what the cells keep.
            written = {key: written[key] for key in ("number", "cells")}
        counts[name] = read_counts(files, written, has_feed_health=format_ > 1)
    if format_ <= 3:
        drop_assumed_sides(stated["verdicts"], models)
    stages = []
    for stage in about["stages"]:
        name = stage.pop("file")
        file = watching(PolicyFile.parse(files[name].decode(), name), stage.pop("watched", {}))
        stages.append(PolicyStage(file, **stage))
    # The rest does not follow from the counts, so the checksums vouch for it.
    # Earlier formats lack some of it.
    return OLD_REPORTS.get(format_, PeriodReport)(
        period=tuple(about["period"]),
        made_at=0,
        models=models,
        counts=counts,
        stages=stages,
        policy_changes=stated.get("policy_changes", []),
        alerts=stated["alerts"],
        feed={"repairs": [], "arrived_later": []} | stated["feed"],
        unwatched=stated.get("unwatched", []),
        circumstances=OLD_CIRCUMSTANCES.get(format_, Circumstances()),
    )


def _disagreements(kind: str, stated: Sequence[object], computed: Sequence[object]) -> list[str]:
    faults = []
    if len(stated) != len(computed):
        faults.append(f"it states {len(stated)} {kind}, but the counts give {len(computed)}")
    for index, pair in enumerate(zip(stated, computed, strict=False)):
        if not _agrees(*pair):
            faults.append(f"{kind}[{index}] does not follow from the counts")
    return faults


def _agrees(stated: object, computed: object) -> bool:
    """Whether everything stated holds. A later release may compute more."""
    if isinstance(stated, dict) and isinstance(computed, dict):
        if stated.get("group") != computed.get("group"):
            return False
        return all(
            key in _WORDING or (key in computed and _agrees(value, computed[key]))
            for key, value in stated.items()
        )
    if isinstance(stated, list) and isinstance(computed, list | tuple):
        return len(stated) == len(computed) and all(map(_agrees, stated, computed))
    if isinstance(stated, float) and isinstance(computed, float):
        return math.isclose(stated, computed, rel_tol=1e-6, abs_tol=1e-9)
    return stated == computed
