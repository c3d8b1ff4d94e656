"""Turns a raw batch into the typed columns that are counted, for the service and audits alike.

A new kind of column is a few lines in `PartReader.read`, and its path in `PartReader.paths`.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgauge.base.arrays import Bools, Ints, combinations
from fairgauge.base.arrow import from_codes, from_numpy, from_texts, to_codes
from fairgauge.base.groups import MODEL_VERSION, Cell
from fairgauge.config.model import EXPOSURE, Attribute, Model, Rank
from fairgauge.counts.decisions import MISSING, UNDECIDED
from fairgauge.counts.events import attribute_of, attribute_part, value_part
from fairgauge.counts.probabilities import LIKELIEST, PROBABILITIES, pack
from fairgauge.read.columns import Column, read_each, standard_numbers, take
from fairgauge.read.faults import Errors, Faults, MissingValueError, OverLimitError, in_rows
from fairgauge.read.missing import without_codes
from fairgauge.read.numbers import read_probabilities, read_ranks, read_scores
from fairgauge.read.raw import RawBatch
from fairgauge.read.value_parts import ValueParts
from fairgauge.read.values import VERSION, attribute_reader, binary_reader, class_reader

Parts = dict[str, pa.Array]
"""Typed columns, named as in `Loss`. Null is "not known"."""


def attribute_paths(name: str, model: Model) -> list[str]:
    """The paths at which an attribute is looked for, in order."""
    if field := model.attributes.get(name, Attribute()).field:
        return [field]
    return [model.fields.model_version] if name == MODEL_VERSION else [f"attributes.{name}", name]


def paths_of_numbers(model: Model) -> list[str]:
    """The paths at which a model reads numbers, with those of its binned attributes."""
    binned = [name for name, attribute in model.attributes.items() if attribute.bins]
    return [*model.number_paths, *(path for n in binned for path in attribute_paths(n, model))]


class GroupReader:
    """Reads one attribute."""

    def __init__(self, name: str, model: Model) -> None:
        spec = model.attributes.get(name, VERSION)
        self.paths, self._read = attribute_paths(name, model), attribute_reader(name, spec)
        self._edges, self._bin_names = spec.bins, spec.bin_names
        self._missing_numbers = []
        for text in spec.missing_values:
            with suppress(ValueError):
                self._missing_numbers.append(float(text))

    def read(self, raw: RawBatch) -> tuple[pa.DictionaryArray, Errors]:
        column = raw.first_of(self.paths)
        if not self._edges:
            groups, codes, errors = read_each(column, self._read)
            return from_codes(groups, codes), errors
        numbers = standard_numbers(column)
        codes = np.searchsorted(self._edges, numbers, side="right")
        rest = np.flatnonzero(~np.isfinite(numbers) | np.isin(numbers, self._missing_numbers))
        groups, rest_codes, errors = read_each(take(column, rest), self._read)
        codes[rest] = len(self._bin_names) + rest_codes
        errors = {rest.item(index): error for index, error in errors.items()}
        return from_codes([*self._bin_names, *groups], codes), errors


class PartReader:
    """Reads one model's parts: its decision, score, label, values and attributes."""

    def __init__(self, name: str, model: Model, *, configured: bool = True) -> None:
        """`configured` is whether the model has settings, which errors can then point to."""
        self._model, self._fields = model, model.fields
        can_have_threshold = configured and not model.classes
        self._fix = f"; set a threshold for model {name}" if can_have_threshold else ""
        self._read_decision, self._read_label = (
            class_reader(key, model.classes)
            if model.classes
            else binary_reader(key, values, f"; list it in {key}_values" if configured else "")
            for key, values in (("decision", model.decision_values), ("label", model.label_values))
        )
        self._version = GroupReader(MODEL_VERSION, model)
        names = sorted(model.attributes.keys() - {MODEL_VERSION})
        self._attributes = {attribute_part(name): GroupReader(name, model) for name in names}
        self.paths = [*dict.fromkeys([*model.deciding_paths, model.fields.score])]
        self.paths += [*model.outcome_paths, *model.probability_paths.values()]
        for reader in (self._version, *self._attributes.values()):
            self.paths += reader.paths

    def read(self, raw: RawBatch, faults: Faults) -> Parts:
        """A value for every row, even for those that `faults` then rejects."""
        model, ranked = self._model, Parts()
        if model.rank:
            decisions, ranked = _read_rank(raw, model.rank, faults)
        else:
            decisions, errors = _read_codes(raw[self._fields.decision], self._read_decision)
            faults.reject("decision", errors)
        values = ValueParts(raw, model, faults)

        scores, errors = read_scores(without_codes(raw[self._fields.score], model.missing_scores))
        # Where there is a threshold, a row whose score is unreadable has lost its decision.
        needed = (decisions == MISSING) & ~(values.offered & (model.threshold is None))
        _drop_or_reject(faults, "score", errors, needed)
        scored = np.isfinite(scores)
        if model.threshold is None:
            reason = f"a score but no {'rank' if model.rank else f'decision{self._fix}'}"
            faults.reject("threshold", in_rows(scored & needed, MissingValueError(reason)))
        else:
            decisions = np.where(scored & needed, scores >= model.threshold, decisions)

        attributes = self.attributes(raw, faults)
        labels, errors = _read_codes(raw[self._fields.label], self._read_label)
        faults.drop("label", errors)
        if model.values:
            decisions = values.complete(decisions, labels != MISSING, attributes.values())
        decided = decisions != MISSING
        versions, errors = self._version.read(raw)
        faults.reject(MODEL_VERSION, {row: e for row, e in errors.items() if decided[row]})
        return {
            "decision": from_numpy(decisions, decided),
            "score": from_numpy(scores, scored),
            "label": from_numpy(labels, labels != MISSING),
            MODEL_VERSION: versions,
            **attributes,
            **ranked,
            **values.parts,
        }

    def attributes(self, raw: RawBatch, faults: Faults) -> Parts:
        parts = {}
        for part, reader in self._attributes.items():
            parts[part], errors = reader.read(raw)
            _drop_or_reject(faults, part, errors)
        if name := self._model.probable_attribute:
            parts |= _read_probabilities(raw, name, self._model, faults)
        return parts


def _read_probabilities(raw: RawBatch, name: str, model: Model, faults: Faults) -> Parts:
    columns = {path: raw[path] for path in model.probability_paths.values()}
    numbers, errors = read_probabilities(name, columns)
    faults.drop(PROBABILITIES, errors)
    rows = np.flatnonzero(np.isfinite(numbers[:, 0]))
    texts, likeliest = np.full(len(raw), None), np.full(len(raw), len(columns))
    texts[rows] = packed = pack(numbers[rows])
    likeliest[rows] = [int(text[0]) for text in packed]
    return {
        PROBABILITIES: from_texts(texts.tolist()),
        attribute_part(LIKELIEST): from_codes([*map(str, range(len(columns))), None], likeliest),
    }


def _read_rank(raw: RawBatch, rank: Rank, faults: Faults) -> tuple[NDArray[np.int8], Parts]:
    """The decisions that the ranks stand for, and their exposure."""
    ranks, errors = read_ranks(rank.field, raw[rank.field], rank.first)
    faults.reject("decision", errors)
    ranked = np.isfinite(ranks)
    decisions = np.where(ranked, UNDECIDED if rank.top is None else ranks <= rank.top, MISSING)
    exposure = from_numpy(1 / np.log2(1 + ranks), ranked)
    return decisions.astype(np.int8), {value_part(EXPOSURE): exposure}


def _read_codes(
    column: Column, read: Callable[[Any], int | None]
) -> tuple[NDArray[np.int8], Errors]:
    meanings, codes, errors = read_each(column, read)
    return np.array([MISSING if m is None else m for m in meanings], np.int8).take(codes), errors


def _drop_or_reject(faults: Faults, part: str, errors: Errors, needed: Bools | None = None) -> None:
    """Drop an unreadable part from its row. If it is `needed` or past a limit, reject the row."""
    for row, error in errors.items():
        is_fatal = isinstance(error, OverLimitError) or (needed is not None and needed[row])
        (faults.reject if is_fatal else faults.drop)(part, {row: error})


def cells_of(parts: Mapping[str, pa.Array], size: int) -> tuple[list[Cell], Ints]:
    """The distinct cells of a typed batch, and each row's index among them."""
    columns = sorted((name, *to_codes(parts[p])) for p in parts if (name := attribute_of(p)))
    examples, index = combinations([codes for _, _, codes in columns], size)
    pairs = [
        [(name, groups[c]) for c in codes[examples].tolist()] for name, groups, codes in columns
    ]
    cells = [tuple(pair for pair in row if pair[1]) for row in zip(*pairs, strict=True)]
    return cells if columns else [()], index
