"""Reads the body of `POST /v1/counts`, as in docs/scale.md. One fault refuses all of it."""

from collections.abc import Mapping
from typing import Annotated, get_args

import msgspec
import numpy as np

from fairgauge.base.arrays import Ints
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.groups import MODEL_VERSION, OVERFLOW, Cell
from fairgauge.base.limits import MAX_SECONDS_AHEAD, MAX_VALUE_LENGTH
from fairgauge.base.times import format_duration, format_time, parse_time
from fairgauge.config.digest import definition_digest
from fairgauge.config.model import EXPOSURE, Fields, Model, Rank, value_number
from fairgauge.counts.counts import Counts
from fairgauge.counts.decisions import FIRST_CLASS, MISSING, split_pair
from fairgauge.counts.events import actual_part, attribute_part, value_part
from fairgauge.counts.families import COLUMNS, KEYS, SUMMED, Family
from fairgauge.counts.probabilities import LIKELIEST, PIECE_WORTH, PROBABILITIES, Term, split_terms
from fairgauge.counts.pushed import VERSION, Push, PushedBucket
from fairgauge.counts.score_bins import is_score_bin
from fairgauge.counts.statistics import OUTCOMES
from fairgauge.counts.value_sums import SCORE_NUMBER, Series, series_key
from fairgauge.read.columns import is_given
from fairgauge.read.counting import count_batch
from fairgauge.read.faults import Faults, MissingValueError, in_rows
from fairgauge.read.parts import PartReader
from fairgauge.read.raw import RawBatch, Record

_MOST_DECISIONS = 10**10
"""In one bucket of one source, which keeps every sum within 64 bits."""
Count = Annotated[int, msgspec.Meta(ge=0, le=_MOST_DECISIONS)]
Sum = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]
Text = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_VALUE_LENGTH, pattern=r"^[^\0]*$")]
Note = Annotated[str, msgspec.Meta(max_length=10_000, pattern=r"^[^\0]*$")]
Time = str | float
_LARGEST_SAMPLE = 64


class Bucket(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """One bucket of a body, as it is sent."""

    start: Time
    rows: list[Record] = []
    cells: list[dict[str, Text]] = []
    sums: dict[Family, list[list[Sum]]] = {}
    rejected: dict[str, Count] = {}
    rejected_in: list[tuple[str, dict[str, Text], Count]] = []
    """The part, cell and number of the losses in `rejected` whose attributes are known."""
    withdrawn: Count = 0
    undated: Count = 0
    partial: bool | None = None
    """By default, as the body says."""
    sample: Annotated[list[Count], msgspec.Meta(max_length=_LARGEST_SAMPLE)] = []


class Body(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A body of finished counts, as it is sent."""

    version: int
    model: str
    source: Text
    until: Time
    buckets: list[Bucket]
    definition: str | None = None
    counted_at: Time | None = None
    adds: bool = False
    partial: bool = False
    replace: bool = False
    reason: Note | None = None
    by: Text | None = None
    revises: bool = False


def read_push(content: bytes, models: Mapping[str, Model], now: float) -> Push:
    try:
        stated = msgspec.json.decode(content, type=dict[str, msgspec.Raw]).get("version")
        if stated is None or bytes(stated) != b"%d" % VERSION:
            raise InputError(f"version: must be {VERSION}, which is what this fairgauge reads")
        body = msgspec.json.decode(content, type=Body)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"not a body of counts: {str(error)[:200]}") from None
    if (model := models.get(body.model)) is None:
        raise InputError(f"model: {quote(body.model)} is not one; {suggest(body.model, models)}")
    if body.definition not in (None, definition_digest(model)):
        raise InputError(
            f"definition: these were counted with other settings of {body.model}; give the job "
            "the service's configuration, and its version of fairgauge"
        )
    until = None if body.until == "done" else _time("until", body.until, now)
    buckets = []
    for index, bucket in enumerate(body.buckets):
        try:
            buckets.append(_read_bucket(bucket, model, body.partial, now))
        except InputError as error:
            raise InputError(f"buckets[{index}].{error}") from None
    if len({bucket.start for bucket in buckets}) < len(buckets):
        raise InputError("buckets: two have the same start")
    if (body.reason or body.by) and not body.replace:
        raise InputError('reason and by: go with "replace": true')
    counted_at = None if body.counted_at is None else _time("counted_at", body.counted_at, now)
    how = body.adds, body.replace, body.reason and body.reason.strip(), body.by, body.revises
    return Push(body.model, body.source, until, buckets, counted_at, *how)


def _time(key: str, value: Time, now: float) -> float:
    try:
        time = parse_time(value)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    if time > now + MAX_SECONDS_AHEAD:
        raise InputError(f"{key}: {format_time(time)} is more than 1 hour ahead")
    return time


def _read_bucket(bucket: Bucket, model: Model, partial: bool, now: float) -> PushedBucket:
    if (start := _time("start", bucket.start, now)) % model.bucket:
        length = format_duration(model.bucket)
        raise InputError(f"start: {format_time(start)} does not start a bucket of {length}")
    parts = ["decision", "label", "score", PROBABILITIES, *map(attribute_part, model.attributes)]
    parts += [part(name) for name in model.values for part in (value_part, actual_part)]
    if strangers := bucket.rejected.keys() - {*parts}:
        part = min(strangers)
        raise InputError(f"rejected: {quote(part)} is not a part; {suggest(part, parts)}")
    counts = _from_rows(bucket.rows, model, int(start)) + _from_sums(bucket, model, int(start))
    if counts.statistics.total().sum() > _MOST_DECISIONS:
        raise InputError(f"rows: a bucket may hold {_MOST_DECISIONS:,} decisions from one source")
    by_cell = tuple((part, _cell(cell, model), n) for part, cell, n in bucket.rejected_in)
    for part in {part for part, _, _ in by_cell}:
        if sum(n for name, _, n in by_cell if name == part) > bucket.rejected.get(part, -1):
            raise InputError(f"rejected_in: has more of {quote(part)} than `rejected` has")
    lost = {part: n for part, n in bucket.rejected.items() if n}
    if bucket.partial is not None:
        partial = bucket.partial
    sample = tuple(sorted(set(bucket.sample)))
    withdrawn, undated = bucket.withdrawn, min(bucket.undated, lost.get("decision", 0))
    return PushedBucket(int(start), counts, lost, by_cell, withdrawn, partial, sample, undated)


def _in_standard_form(model: Model) -> tuple[Model, dict[str, set[str]]]:
    """The model with every part under its standard name, and the names inside a row's objects."""
    groups = {group: f"probabilities.{n}" for n, group in enumerate(model.probability_paths)}
    attributes = {
        name: spec.model_copy(
            update={"field": f"attributes.{name}", "probabilities": spec.probabilities and groups}
        )
        for name, spec in model.attributes.items()
    }
    values = {
        name: spec.model_copy(
            update={"field": value_part(name), "actual": spec.actual and actual_part(name)}
        )
        for name, spec in model.values.items()
    }
    rank = model.rank and model.rank.model_copy(update={"field": Rank().field})
    standard = {"fields": Fields(), "attributes": attributes, "values": values, "rank": rank}
    inner = {"attributes": {*attributes}, "values": {*values}, "actuals": {*model.actual_paths}}
    return model.model_copy(update=standard), inner | {PROBABILITIES: {*groups}}


def _from_rows(rows: list[Record], model: Model, start: int) -> Counts:
    """The counts of a bucket's `rows`. Each is an event that `n` decisions have in common."""
    if not rows:
        return Counts()
    model, inner = _in_standard_form(model)
    records = _flattened(rows, model, inner)
    reader, faults = PartReader("", model, configured=False), Faults(len(rows))
    parts = reader.read(RawBatch.from_records(records, range(len(rows)), reader.paths), faults)
    faults.reject(
        "decision", in_rows(~is_given(parts["decision"]), MissingValueError("no decision"))
    )
    # A missing value is no fault of the body's. The guard on missing values sees it in the counts.
    dropped = {
        row: fault
        for row, of_row in faults.dropped.items()
        for fault in of_row
        if not isinstance(fault.error, MissingValueError)
    }
    if faulty := dropped | faults.rejected:
        first = min(faulty)
        raise InputError(f"rows[{first}]: {faulty[first].error}")
    everything, n = np.ones(len(rows), bool), np.array([row["n"] for row in rows], np.int64)
    numbers = ["score", *(part for part in parts if part.startswith(("values.", "actuals.")))]
    return count_batch(parts, everything, np.full(len(rows), start), numbers, n)


def _flattened(rows: list[Record], model: Model, inner: Mapping[str, set[str]]) -> list[Record]:
    """The rows with dotted keys in place of their objects. A key that is not known is refused."""
    plain = {"n", "decision", "score", "label", MODEL_VERSION}
    if model.rank:
        plain.add("rank")
    places = {group: str(n) for n, group in enumerate(model.probability_paths)}
    records = []
    for index, row in enumerate(rows):
        if type(n := row.get("n")) is not int or not 0 <= n <= _MOST_DECISIONS:
            raise InputError(f"rows[{index}].n: must be a whole number of decisions")
        record = {key: row[key] for key in row.keys() & plain}
        for key in row.keys() - plain:
            if key not in inner or not isinstance(members := row[key] or {}, dict):
                fix = "it must be an object" if key in inner else suggest(key, [*plain, *inner])
                raise InputError(f"rows[{index}]: {quote(key)} cannot be read; {fix}")
            for name, value in members.items():
                if name not in inner[key]:
                    fix = suggest(name, inner[key])
                    raise InputError(f"rows[{index}].{key}: the model has no {quote(name)}; {fix}")
                record[f"{key}.{places[name] if key == PROBABILITIES else name}"] = value
        records.append(record)
    return records


def _from_sums(bucket: Bucket, model: Model, start: int) -> Counts:
    """The counts of a bucket's `sums`, which are rows as in a bundle, without their bucket."""
    cells, by_family = [_cell(cell, model) for cell in bucket.cells], {}
    for family, listed in bucket.sums.items():
        width = len(COLUMNS[family]) - 1
        if any(len(row) != width for row in listed):
            raise InputError(f"sums.{family}: each row must be {', '.join(COLUMNS[family][1:])}")
        rows = np.insert(np.array(listed, np.int64).reshape(-1, width), 0, start, axis=1)
        if not _fits(family, rows, len(cells), model):
            raise InputError(f"sums.{family}: these cannot be sums of this model's decisions")
        by_family[family] = rows
    return Counts(cells).with_rows(by_family)


def _cell(stated: Mapping[str, str], model: Model) -> Cell:
    for name, value in stated.items():
        if name == LIKELIEST:
            allowed = [*map(str, range(len(model.probability_paths)))] or [""]
        elif name not in model.dimensions:
            raise InputError(
                f"cells: no attribute {quote(name)}; {suggest(name, model.dimensions)}"
            )
        else:
            allowed = model.attributes[name].bin_names if name in model.attributes else []
        if allowed and (value not in allowed and (value != OVERFLOW or name == LIKELIEST)):
            raise InputError(f"cells: {name} cannot be {quote(value)}; {suggest(value, allowed)}")
    return tuple(sorted(stated.items()))


def _fits(family: Family, rows: Ints, cells: int, model: Model) -> bool:
    """Whether rows of one family, in so many cells, could be sums of the model's decisions."""
    keys, sums = rows[:, 2], dict(zip(SUMMED[family], rows[:, len(KEYS[family]) :].T, strict=True))
    counted = [n for name, n in sums.items() if not name.startswith(("sum_", "squares_", "group_"))]
    holds = [
        rows[:, 1] >= 0,
        rows[:, 1] < cells,
        *((n >= 0) & (n <= _MOST_DECISIONS) for n in counted),
    ]
    if family == "scores":
        holds += [is_score_bin(keys), sums["label_0"] + sums["label_1"] <= sums["n"]]
        holds += [
            sums["positive_0"] + sums["positive_1"] <= sums["positive"],
            sums["positive"] <= sums["n"],
        ]
    elif family == "classes":
        codes = range(FIRST_CLASS, FIRST_CLASS + len(model.classes))
        pairs = map(split_pair, keys.tolist())
        holds.append(np.array([a in codes and b in (*codes, MISSING) for a, b in pairs], bool))
    elif family == "values":
        numbers = [SCORE_NUMBER, *map(value_number, [*model.values, EXPOSURE])]
        holds.append(np.isin(keys, [series_key(n, s) for n in numbers for s in get_args(Series)]))
    elif family == "probabilities":
        kinds, _, places = split_terms(keys)
        holds += [kinds <= max(Term), np.full(len(rows), bool(model.probable_attribute))]
        holds.append((places < len(OUTCOMES)) | np.isin(kinds, [Term.PROBABILITY, Term.PIECE]))
        holds.append((places < len(PIECE_WORTH)) | (kinds != Term.PIECE))
    return bool(np.all(holds))
