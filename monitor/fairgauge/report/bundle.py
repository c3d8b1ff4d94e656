"""A report's evidence as plain files, from which its findings can be computed again."""

import hashlib
import io
import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError
from fairgauge.base.times import format_duration_or_never
from fairgauge.config.model import SCORE, Model
from fairgauge.counts.counts import Counts
from fairgauge.counts.families import COLUMNS, TABLES, Family
from fairgauge.counts.losses import LossBreakdown
from fairgauge.counts.signs import Signs, as_series
from fairgauge.counts.volumes import VOLUME_COLUMNS, AcceptedLevel, Volumes
from fairgauge.policy.evaluate.evaluator import Circumstances
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.report.old_formats import OLD_CIRCUMSTANCES
from fairgauge.report.period import PeriodReport, PolicyStage
from fairgauge.version import __version__

FORMAT = 4
SUMS = "SHA256SUMS"
# Sentences are left out, since a later release may word the same finding differently.
_WORDING = ("summary", "reason")
_KINDS = ("values", "classes", "rank")
_DURATIONS = ("bucket", "label_wait", "rescored_every")


class _ModelUpToFormat3(Model):
    """Its `favourable` is a side, even where a class has that name."""

    @property
    def favourable_classes(self) -> tuple[str, ...]:
        return ()


def _read_model(settings: dict[str, Any], format_: int) -> Model:
    if format_ > 3:
        return Model.model_validate(settings)
    values = settings.get("values", {})
    values = {name: {"favourable": "higher"} | value for name, value in values.items()}
    return _ModelUpToFormat3.model_validate(settings | {"values": values})


def _drop_assumed_sides(verdicts: list[dict[str, Any]], models: dict[str, Model]) -> None:
    """Up to format 3, every class was taken to be wanted. That is no finding of the counts."""
    for verdict in verdicts:
        if models[verdict["model"]].classes and verdict.get("of") in (None, SCORE):
            verdict.pop("worse_off", None)


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=1, allow_nan=False).encode()


def _csv(counts: Counts, family: Family) -> bytes:
    text = io.BytesIO()
    np.savetxt(text, counts.rows(family), "%d", ",", header=",".join(COLUMNS[family]), comments="")
    return text.getvalue()


def _read_csv(text: bytes, family: Family) -> Ints:
    """Format 1 has fewer columns, and the others are 0."""
    header, *lines = (line.split(",") for line in text.decode().split())
    rows = np.zeros((len(lines), len(COLUMNS[family])), np.int64)
    rows[:, [*map(COLUMNS[family].index, header)]] = np.array(lines, np.int64).reshape(
        -1, len(header)
    )
    return rows


def _signs_as_json(signs: Signs) -> bytes:
    return json.dumps(asdict(signs), default=np.ndarray.tolist).encode()


def _read_signs(text: bytes) -> Signs:
    stated = json.loads(text)
    stated["lost"] = {part: as_series(rows) for part, rows in stated["lost"].items()}
    if "loss_breakdown" in stated:
        stated["loss_breakdown"] = LossBreakdown.from_json(stated["loss_breakdown"])
    return Signs(
        **(stated | {key: as_series(v) for key, v in stated.items() if isinstance(v, list)})
    )


def _volumes_as_json(volumes: Volumes) -> bytes:
    stated = {
        "columns": VOLUME_COLUMNS,
        "cells": [dict(cell) for cell in volumes.cells],
        "by_cell": volumes.by_cell.tolist(),
        "sources": volumes.sources,
        "by_source": volumes.by_source.tolist(),
        "newest": volumes.newest if math.isfinite(volumes.newest) else None,
        "known_at": volumes.known_at,
        "accepted": volumes.accepted,
    }
    return json.dumps(stated).encode()


def _read_volumes(text: bytes) -> Volumes:
    stated = json.loads(text)
    by_cell, by_source = (
        np.array(stated[key], np.int64).reshape(-1, len(VOLUME_COLUMNS))
        for key in ("by_cell", "by_source")
    )
    return Volumes(
        [tuple(cell.items()) for cell in stated["cells"]],
        by_cell,
        stated["sources"],
        by_source,
        stated["newest"] or math.inf,
        stated["known_at"],
        [AcceptedLevel(at, tuple(attributes)) for at, attributes in stated["accepted"]],
    )


def write_bundle(record: PeriodReport, report: str, folder: Path) -> str:
    """Returns the digest of the checksum file, which stands for the whole bundle."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty; evidence is never overwritten")
    files = {"report.html": report.encode(), "findings.json": _json(record.describe())}
    models = {}
    for number, (name, model) in enumerate(record.models.items(), 1):
        counts = record.counts[name]
        for family, kind in TABLES.items():
            if family == "outcomes" or len(counts.rows(family)):
                files[f"{kind}-{number}.csv"] = _csv(counts, family)
        files[f"signs-{number}.json"] = _signs_as_json(counts.signs)
        if counts.volumes:
            files[f"volumes-{number}.json"] = _volumes_as_json(counts.volumes)
        pause = model.expect_decisions_every
        models[name] = {
            "number": number,
            "favourable": model.favourable,
            "bucket": model.bucket,
            "unlabelled": model.unlabelled and model.unlabelled.model_dump(),
            "attributes": {
                name: spec.model_dump(include={"probabilities"}, exclude_defaults=True)
                for name, spec in model.attributes.items()
            },
            "label_wait": model.label_wait,
            "rescored_every": model.rescored_every,
            "expect_decisions_every": None if pause is None else format_duration_or_never(pause),
            **model.model_dump(mode="json", include=set(_KINDS), exclude_defaults=True),
            "cells": [dict(cell) for cell in counts.cells],
        }
    stages = []
    for number, stage in enumerate(record.stages, 1):
        files[f"policy-{number}.yaml"] = stage.file.text.encode()
        times = {"start": stage.start, "end": stage.end, "recorded_from": stage.recorded_from}
        stages.append({"file": f"policy-{number}.yaml", "extract_of": stage.extract_of, **times})
    about = {"format": FORMAT, "fairgauge": __version__, "period": record.period}
    files["bundle.json"] = _json({**about, "stages": stages, "models": models})
    sums = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in sorted(files.items()))
    files[SUMS] = "".join(sums).encode()
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return hashlib.sha256(files[SUMS]).hexdigest()


def verify_bundle(folder: Path) -> tuple[str, PeriodReport | None, list[str]]:
    """The bundle's digest, its record, and whatever does not hold."""
    if not (folder / SUMS).is_file():
        raise InputError(f"{folder}: no {SUMS} here, so this is not a bundle")
    sums = (folder / SUMS).read_bytes()
    digest = hashlib.sha256(sums).hexdigest()
    listed = {line[66:]: line[:64] for line in sums.decode(errors="replace").splitlines()}
    present = {path.name: path for path in folder.iterdir() if path.is_file()}
    files = {name: present[name].read_bytes() for name in listed if name in present}
    faults = [
        f"{name} {'has changed' if name in files else 'is missing'}"
        for name, expected in listed.items()
        if name not in files or hashlib.sha256(files[name]).hexdigest() != expected
    ]
    if faults:
        return digest, None, faults
    try:
        stated = json.loads(files["findings.json"])
        record = _read(files, stated)
        for kind in ("groups", "verdicts"):
            old, new = stated[kind], getattr(record, kind)
            if len(old) != len(new):
                faults.append(f"it states {len(old)} {kind}, but the counts give {len(new)}")
            faults += [
                f"{kind}[{index}] does not follow from the counts"
                for index, pair in enumerate(zip(old, new, strict=False))
                if not _agrees(*pair)
            ]
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        return digest, None, [f"its files are incomplete or malformed ({error!r})"]
    return digest, record, faults


def _read(files: dict[str, bytes], stated: dict[str, Any]) -> PeriodReport:
    about = json.loads(files["bundle.json"])
    if about["format"] > FORMAT:
        raise InputError("this bundle was written by a newer fairgauge; upgrade to verify it")
    first_format = about["format"] == 1
    circumstances = OLD_CIRCUMSTANCES.get(about["format"], Circumstances())
    models, counts = {}, {}
    for name, model in about["models"].items():
        keys = "favourable", "attributes", "expect_decisions_every", *_KINDS
        settings = {key: model[key] for key in keys if model.get(key) is not None}
        if unlabelled := model.get("unlabelled"):
            settings["unlabelled"] = unlabelled | {"after": f"{unlabelled['after']}s"}
        settings |= {key: f"{model[key]}s" for key in _DURATIONS if model.get(key)}
        models[name] = _read_model(settings, about["format"])
        paths = {family: f"{kind}-{model['number']}.csv" for family, kind in TABLES.items()}
        rows = {f: _read_csv(files[path], f) for f, path in paths.items() if path in files}
        signs = Signs() if first_format else _read_signs(files[f"signs-{model['number']}.json"])
        cells = [tuple(cell.items()) for cell in model["cells"]]
        volumes = files.get(f"volumes-{model['number']}.json")
        seen = _read_volumes(volumes) if volumes else None
        counts[name] = Counts(cells, signs=signs, volumes=seen).with_rows(rows)
    if about["format"] <= 3:
        _drop_assumed_sides(stated["verdicts"], models)
    stages = [
        PolicyStage(PolicyFile.parse(files[name := stage.pop("file")].decode(), name), **stage)
        for stage in about["stages"]
    ]
    # The alerts and the feed's totals do not follow from the counts; the checksums vouch for them.
    alerts, feed = stated["alerts"], stated["feed"]
    period, twice = tuple(about["period"]), about["format"] < 3
    return PeriodReport(period, 0, models, counts, stages, alerts, feed, circumstances, twice)


def _agrees(old: Any, new: Any) -> bool:
    """Whether everything stated holds. A later release may compute more."""
    if isinstance(old, dict) and isinstance(new, dict):
        if old.get("group") != new.get("group"):
            return False
        return all(key in _WORDING or (key in new and _agrees(old[key], new[key])) for key in old)
    if isinstance(old, list) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_agrees, old, new))
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9)
    return bool(old == new)
