"""Finds the models in a log, and draws a sample of each one's own rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.limits import MAX_MODEL_VERSIONS, MAX_VALUE_LENGTH
from fairgauge.workspace.drafting.decisions import DECISION_NAMES, LOOSE_DECISION_NAMES
from fairgauge.workspace.drafting.draft import NO_COLUMN
from fairgauge.workspace.drafting.model import LABEL_NAMES
from fairgauge.workspace.drafting.sample import MOST_COMBINATIONS, Log, Sample, matching
from fairgauge.workspace.drafting.words import is_telling

MOST_MODELS = 50
"""A column with more values is taken for the models' names only if the user says so."""
NO_MODEL_COLUMN = "none"
_MODEL_NAMES = (r"model_?name", "model", r"model_(id|key|code|slug)|(ml|scoring)_model|scorecard")
_VERSION = re.compile(
    r"(?:^|[-_ :@/.]+|(?<=[a-z])(?=v\d))(?:(?:v|ver|version|r|rev|build)[-_ .]?)?"
    r"(?:\d[\d._-]*(?:rc\d*|[a-z]\d*)?|(?=[a-f]*\d)[\da-f]{7,64})$",
    re.IGNORECASE,
)
_MOST_TALLIED = 4
_FEW_ROWS = 30


@dataclass
class Split:
    """A log, by model."""

    samples: dict[str | None, Sample] = field(default_factory=dict)
    """By the name that the rows give. A log of one model that names none has only None."""
    sizes: Counter[str | None] = field(default_factory=Counter)
    fields: dict[str, str] = field(default_factory=dict)
    """The columns of the models' names and of their versions."""
    name: str | None = None
    """For rows that name only versions, such as credit-v3: the name that those share."""
    to_check: list[str] = field(default_factory=list)

    @property
    def column(self) -> str | None:
        """The column that names each row's model."""
        column = self.fields.get("model")
        return None if column == NO_COLUMN else column


def split_by_model(
    log: Log,
    head: Sample,
    model_column: str | None,
    names: Sequence[str],
    coded: Sequence[str | None],
) -> Split:
    """The user may have named the models' column, some models, and the `coded` columns.

    Those hold the decisions and the labels.
    """
    if model_column == NO_MODEL_COLUMN:
        candidates = []
    elif model_column:
        candidates = [model_column]
    else:
        candidates = matching(head.values, *_MODEL_NAMES)
    for column in candidates:
        if not log.can_tally(column):
            raise InputError(
                f"{column} may name each row's model, but is no column of its own. Select it with "
                f"--query, or say --model-column {NO_MODEL_COLUMN}"
            )
    others = filter(log.can_tally, _columns_to_tally(head, coded))
    columns = [*dict.fromkeys([*candidates, *others])]
    tally = log.tally(columns)
    sizes = {column: Counter[str | None]() for column in candidates}
    for cells, size in tally.items():
        for column, cell in zip(candidates, cells, strict=False):
            sizes[column][cell] += size

    split = Split()
    for column in candidates:
        _consider(split, column, sizes[column], names, is_chosen=model_column is not None)
    if len(tally) > MOST_COMBINATIONS and split.column:
        split.to_check.append("The rows are of so many kinds that a rare model may be missing.")
    if split.column is None and head.values.get("model"):
        split.fields["model"] = NO_COLUMN  # Or its values would be read as the models' names.
    split.sizes = sizes[split.column] if split.column else Counter({None: tally.total()})

    tallied = defaultdict[str | None, dict[str, set[str]]](dict)
    of_all = defaultdict[str, set[str]](set)
    for cells in tally:
        row = dict(zip(columns, cells, strict=True))
        of_model = tallied[row[split.column] if split.column else None]
        for column, cell in row.items():
            of_model.setdefault(column, set()).update(filter(None, [cell]))
            of_all[column].update(filter(None, [cell]))
    wanted = _wanted(split, names)
    rows = log.rows_by(split.column, {name: split.sizes[name] for name in wanted})
    split.samples = {name: Sample(rows[name], tallied[name], of_all) for name in wanted}
    return split


def _columns_to_tally(head: Sample, coded: Sequence[str | None]) -> list[str]:
    """The columns that may hold decisions or labels, of which no value must be missed."""
    few = head.with_few_values(head.values)
    worded = [name for name in few if any(map(is_telling, head.values[name]))]
    named = matching(few, *DECISION_NAMES, *LABEL_NAMES)
    likely = [*filter(None, coded), *named, *worded, *matching(few, *LOOSE_DECISION_NAMES)]
    return [*dict.fromkeys(likely)][:_MOST_TALLIED]


def _consider(
    split: Split, column: str, sizes: Counter[str | None], names: Sequence[str], is_chosen: bool
) -> None:
    """Take a column as that of the models, or of the versions, or pass over it."""
    values = [value for value in sizes if value is not None]
    if not values:
        return
    stems = {_VERSION.sub("", value) for value in values}
    all_versioned = all(map(_VERSION.search, values)) and not matching([column], _MODEL_NAMES[-1])
    # A single name such as credit-v3 is a version too: the next one must not be rejected.
    if all_versioned and not is_chosen and (len(stems) == 1 or split.column):
        split.fields.setdefault("model_version", column)
        if not split.column:
            split.name = stems.pop() or None
            split.to_check += _of_versions(column, values)
    elif split.column:
        return
    elif len(values) == 1 and len(names) == 1 and names[0] not in values and not is_chosen:
        split.to_check.append(f"Column {column} says {quote(values[0])}, and is not read.")
    elif len(values) > MOST_MODELS and not (is_chosen or {*names} & {*values}):
        raise InputError(
            f"column {column} holds {'over ' if len(sizes) > MOST_COMBINATIONS else ''}"
            f"{len(values):,} different values, such as {_some(values)}. If each is a model, say "
            f"--model-column {column}, or pick some with --model. If they are not, say "
            f"--model-column {NO_MODEL_COLUMN}, or name the right column"
        )
    else:
        split.fields["model"], split.name = column, None
        if all_versioned and not is_chosen:
            split.to_check.append(
                f"The names in {column} end in what may be versions. Each is drafted as a model, "
                "so the rows of a new version will be rejected until it is added. A query that "
                "gives the name and the version as model and model_version avoids that."
            )


def _of_versions(column: str, values: Collection[str]) -> list[str]:
    lines = [
        f"Column {column} holds {_some(values)}, which are taken for versions of one model. "
        f"If they are different models, say --model-column {column}."
    ]
    if len(values) > MAX_MODEL_VERSIONS:
        lines.append(f"Only the first {MAX_MODEL_VERSIONS} versions are told apart.")
    return lines


def _wanted(split: Split, names: Sequence[str]) -> list[str | None]:
    """The models to draft, the largest first."""
    if split.column is None:
        return [None]
    found = [name for name in split.sizes if name is not None]
    found.sort(key=lambda name: (-split.sizes[name], name))
    if unfit := [name for name in found if not _could_be_a_name(name)]:
        found = [name for name in found if name not in unfit]
        why = f"{_some(unfit)} in {split.column} cannot be a model's name"
        if not found:
            raise InputError(f"{why}; name another column with --model-column, or none")
        split.to_check.append(f"{why}, so those rows will be rejected.")
    if len(found) > 1 and (rare := [name for name in found if split.sizes[name] < _FEW_ROWS]):
        split.to_check.append(
            f"Fewer than {_FEW_ROWS} rows say {_some(rare)}, so such a model's draft rests on "
            "little. If a name is a slip, draft again with --model for each real one."
        )
    for name in names:
        if name not in found:
            fix = suggest(name, found)
            raise InputError(f"--model {quote(name)}: no row has that in {split.column}; {fix}")
    if split.sizes[None] and len(found) > 1:
        split.to_check.append(
            f"Column {split.column} is empty in {split.sizes[None]:,} of the rows. Those will be "
            "rejected, and may count as lost for every model."
        )
    return [*(dict.fromkeys(names) or found)]


def _could_be_a_name(value: str) -> bool:
    return value.isprintable() and value != "*" and len(value) <= MAX_VALUE_LENGTH


def _some(values: Collection[str]) -> str:
    return ", ".join(map(quote, sorted(values)[:3])) + (", ..." if len(values) > 3 else "")
