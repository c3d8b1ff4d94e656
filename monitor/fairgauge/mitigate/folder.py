"""An experiment's folder. A trial is done once its record is there, so any stop can be resumed."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError
from fairgauge.mitigate.experiment_records import (
    ExperimentRecord,
    FinishedTrial,
    JudgedPart,
    TrialRecord,
)

RESULTS, REPORT, FRONTIER, CHOSEN = "results.json", "report.html", "frontier.svg", "chosen"
PREDICTIONS: dict[JudgedPart, str] = {"validation": "validation.csv", "test": "predictions.csv"}
MODEL, TRAINING = "model.joblib", "training.csv.gz"
_SETTINGS, _TRIALS, _RECORD = "experiment.json", "trials", "trial.json"


def _write(path: Path, content: Any) -> None:
    """Write bytes, or a record as JSON: whole or not at all, even if two runs overlap."""
    if not isinstance(content, bytes):
        content = (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    with unfinished.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


def _read(path: Path) -> Mapping[str, object] | None:
    """A JSON object, or None if the file is absent or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return content if isinstance(content, dict) else None


class Folder:
    """The folder that an experiment writes its settings, trials and results to."""

    def __init__(self, path: Path, settings: Mapping[str, object]) -> None:
        """Claim the folder, unless it holds an experiment with other settings."""
        self.path = path
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: is a file; --output names a folder")
        fix = "choose another --output"
        if (stored := _read(path / _SETTINGS)) is not None:
            wanted = json.loads(json.dumps(settings))
            if changed := [key for key in wanted if stored.get(key) != wanted[key]]:
                raise InputError(
                    f"{path}: holds an experiment that differs in its {' and '.join(changed)}; "
                    f"to resume it, run it as it was, or else {fix}"
                )
            return
        for name in (_SETTINGS, _TRIALS, CHOSEN, RESULTS, REPORT, FRONTIER):
            if (path / name).exists():
                raise InputError(f"{path / name}: would be overwritten; {fix}")
        _write(path / _SETTINGS, settings)

    def trial(self, name: str) -> Path:
        return self.path / _TRIALS / name

    def decisions(self, name: str, part: JudgedPart) -> Ints:
        """A finished trial's decisions on one part of the rows."""
        path = self.trial(name) / PREDICTIONS[part]
        return np.asarray(pd.read_csv(path, usecols=["decision"])["decision"])

    def finished(self, name: str) -> FinishedTrial | None:
        """A trial's record, or None if it must be run: it is new, failed or has lost a file."""
        folder = self.trial(name)
        if not all((folder / file).exists() for file in (*PREDICTIONS.values(), MODEL)):
            return None
        return cast(FinishedTrial | None, _read(folder / _RECORD))

    def save(self, record: TrialRecord, files: Mapping[str, bytes]) -> None:
        folder = self.trial(record["id"])
        for name, content in files.items():
            _write(folder / name, content)
        _write(folder / _RECORD, record)

    def finish(self, results: ExperimentRecord, report: str, frontier: str) -> None:
        """Write the results, and copy the chosen trial. Users' files beside them are left alone."""
        for name in (*PREDICTIONS.values(), MODEL, TRAINING, _RECORD):
            if results["chosen"] and (source := self.trial(results["chosen"]) / name).exists():
                _write(self.path / CHOSEN / name, source.read_bytes())
            else:
                (self.path / CHOSEN / name).unlink(missing_ok=True)
        _write(self.path / REPORT, report.encode())
        _write(self.path / FRONTIER, frontier.encode())
        _write(self.path / RESULTS, results)
