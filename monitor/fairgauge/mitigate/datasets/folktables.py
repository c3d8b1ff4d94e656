"""FolkTables (Ding, Hardt, Miller and Schmidt, 2021): five tasks on the US Census's ACS."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairgauge.base.errors import InputError
from fairgauge.mitigate.datasets.base import DataSet, labels, read_columns
from fairgauge.mitigate.datasets.download import fetch
from fairgauge.mitigate.methods.inputs import check_choice
from fairgauge.mitigate.settings import check_seed
from fairgauge.mitigate.splitting import PARTS, random_parts
from fairgauge.read.tables.arguments import AnyPath, OneOrMany, many
from fairgauge.read.tables.table import Table

_CENSUS = "https://www2.census.gov/programs-surveys/acs/data/pums"
_FIRST_YEAR, _FILES_BY_CODE_SINCE = 2014, 2017
_YEAR_WITHOUT_SURVEY = 2020
_RACE = "RAC1P"
_QUANTITIES = frozenset({"AGEP", "SCHL", "WKHP", "PINCP", "JWMNP", "POVPIP"})
"""Every other column holds codes with no order."""
_RENAMED = {"RELP": "RELSHIPP", "JWTR": "JWTRNS", "ST": "STATE"}
"""What later surveys have in place of a column."""
# In the order of their FIPS codes, from 01. A dash is a code that no file has.
_FIPS = (
    "AL AK - AZ AR CA - CO CT DE DC FL GA - HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV "
    "NH NJ NM NY NC ND OH OK OR PA - RI SC SD TN TX UT VT VA - WA WV WI WY"
)
_STATES = {state: n for n, state in enumerate(_FIPS.split(), 1) if state != "-"} | {"PR": 72}


@dataclass(frozen=True)
class _Task:
    """One of FolkTables' tasks. `features` has the survey's names, with spaces between them."""

    features: str
    label: str
    is_positive: Callable[[pd.Series], pd.Series]
    among: str
    """Who is in the task, as a pandas query."""


_PERSON = "AGEP SCHL MAR SEX DIS ESP CIT MIL ANC NATIVITY DEAR DEYE DREM"
_TASKS = {
    "ACSIncome": _Task(
        "AGEP COW SCHL MAR OCCP POBP RELP WKHP SEX",
        "PINCP",
        lambda income: income > 50_000,
        "AGEP > 16 and PINCP > 100 and WKHP > 0 and PWGTP >= 1",
    ),
    "ACSEmployment": _Task(f"{_PERSON} RELP MIG", "ESR", lambda status: status == 1, "AGEP >= 0"),
    "ACSPublicCoverage": _Task(
        f"{_PERSON} MIG PINCP ESR ST FER",
        "PUBCOV",
        lambda cover: cover == 1,
        "AGEP < 65 and PINCP <= 30000",
    ),
    "ACSMobility": _Task(
        f"{_PERSON} RELP GCL COW ESR WKHP JWMNP PINCP",
        "MIG",
        lambda home: home == 1,
        "18 < AGEP < 35",
    ),
    "ACSTravelTime": _Task(
        "AGEP SCHL MAR SEX DIS ESP MIG RELP PUMA ST CIT OCCP JWTR POWPUMA POVPIP",
        "JWMNP",
        lambda minutes: minutes > 20,
        "AGEP > 16 and PWGTP >= 1 and ESR == 1",
    ),
}


def load_folktables(
    source: AnyPath,
    task: str = "ACSIncome",
    *,
    states: OneOrMany = None,
    year: int = 2018,
    seed: int = 0,
    download: bool = False,
    url: str = _CENSUS,
) -> DataSet:
    """Make a task from the Census's files for `states`, in the folder `source`.

    With `download`, files that are absent are fetched first. `source` may also be a prepared
    `NAME.train.parquet` or `.csv`, with its validation and test files beside it.
    """
    check_choice("the task", task, tuple(_TASKS))
    spec, path = _TASKS[task], Path(source)
    if ".train." in path.name and not path.is_dir():
        if states is not None:
            raise InputError(f"{path}: a prepared file is read whole; leave out states")
        frame = pd.concat([_prepared(path, part, spec) for part in PARTS], ignore_index=True)
    else:
        wanted = list(dict.fromkeys(str(state).strip().upper() for state in many(states)))
        if not wanted:
            raise InputError("name the states, as in states=['CA', 'TX']")
        for state in wanted:
            check_choice("a state", state, tuple(_STATES))
        if not isinstance(year, int) or year < _FIRST_YEAR:
            raise InputError(f"the year must be a whole number from {_FIRST_YEAR}")
        if year == _YEAR_WITHOUT_SURVEY:
            raise InputError(
                f"the Census released no 1-year survey for {year}; use {year - 1} or {year + 1}"
            )
        files = [_census_file(path, state, year, url if download else None) for state in wanted]
        frame = pd.concat([_people(file, spec) for file in files], ignore_index=True)
        groups = pd.factorize(frame[_RACE])[0]
        parts = random_parts(groups, frame[spec.label].to_numpy(), check_seed(seed))
        frame["split"] = np.array(PARTS)[parts]
    for name in {*frame} - {*_QUANTITIES, spec.label, "split"}:
        if not (frame[name].dropna() % 1).any():
            frame[name] = frame[name].astype("Int64").astype("category")
    return DataSet(frame, spec.label, _RACE, "positive")


def _prepared(train: Path, part: str, task: _Task) -> pd.DataFrame:
    """One part of a prepared task, from the file beside its training file."""
    path = train.with_name(f".{part}.".join(train.name.rsplit(".train.", 1)))
    needed = [task.label, _RACE]
    # The survey's names are in capitals, unlike an index that pandas saved with them.
    others = [name for name in Table(path, needed).columns if name.isupper()]
    frame = read_columns(path, needed, others)
    return frame.assign(**{task.label: labels(path, frame[task.label]), "split": part})


def _census_file(folder: Path, state: str, year: int, url: str | None) -> Path:
    """A state's file, fetched from `url` if it is absent.

    It lies where the folktables package keeps it, so that one download serves both.
    """
    name = f"ss{year % 100}p{state.lower()}.csv"
    if year >= _FILES_BY_CODE_SINCE:
        name = f"psam_p{_STATES[state]:02}.csv"
    path = folder / str(year) / "1-Year" / name
    if not path.exists():
        if url is None:
            raise InputError(f"{path}: no such file; put it there, or pass download=True")
        fetch(f"{url.rstrip('/')}/{year}/1-Year/csv_p{state.lower()}.zip", path, [_RACE])
    return path


def _people(path: Path, task: _Task) -> pd.DataFrame:
    """The people of one Census file who are in the task, with its features and label."""
    new_names = Table(path, [_RACE, *_RENAMED.values()]).found
    features = [_RENAMED[n] if _RENAMED.get(n) in new_names else n for n in task.features.split()]
    kept = [*features, _RACE, task.label]
    queried = [word for word in task.among.split() if word.isupper()]
    frame = read_columns(path, list(dict.fromkeys([*kept, *queried]))).query(task.among)[kept]
    return frame.assign(**{task.label: task.is_positive(frame[task.label]).astype(np.int64)})
