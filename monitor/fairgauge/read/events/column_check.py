"""Whether a table has the columns that its events need."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from fairgauge.base.errors import InputError, quote
from fairgauge.config.model import Model
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.column_names import ColumnNames
from fairgauge.read.tables.header import loose


class SettingError(InputError):
    """A file that could be loaded if its model's settings were different."""


class EventColumns(NamedTuple):
    """What a table that can be loaded has, and a notice for each thing that it is without."""

    has_ids: bool
    notices: list[str]


def check_event_columns(
    table: ColumnNames,
    models: Mapping[str, Model],
    model: str | None,
    *,
    has_stated_time: bool,
    is_of_subjects: bool,
) -> EventColumns:
    """Refuse a table that cannot be loaded as it is. `model` gets the rows that name none."""
    if is_of_subjects:
        paths = [spec.fields.subject for spec in models.values()]
        if not any(map(table.has, paths)):
            raise InputError(table.lack(paths[0], "the subject"))
        return EventColumns(has_ids=True, notices=[])
    if model is None:
        if not any(table.has(spec.fields.model) for spec in models.values()):
            raise InputError(f"no column names the model; use --model: {[*models]}")
        has_ids = any(all(map(table.has, spec.fields.id)) for spec in models.values())
        return EventColumns(has_ids, notices=[])
    return _ModelColumns(table, model, models[model]).check(has_stated_time)


def require_whole_decisions(table: ColumnNames, model: Model) -> None:
    """Refuse a table of decisions that lacks their times or attributes, where none can follow."""
    table.require(*model.deciding_paths[::-1], purpose="the decision or score")
    table.require(model.fields.time, purpose="the time")
    if table.has(model.fields.subject):
        return
    for name in model.attributes:
        probabilities = model.probability_paths.values() if name == model.probable_attribute else ()
        table.require(*probabilities, *attribute_paths(name, model), purpose=name)


def require_labels(table: ColumnNames, model: Model) -> None:
    """Refuse a table of labels that has none, or cannot join them to their decisions."""
    table.require(*model.outcome_paths[::-1], purpose="the labels")
    for path in model.fields.id:
        table.require(path, purpose="the labels' id")


class _ModelColumns:
    """A table whose rows are all for one model."""

    def __init__(self, table: ColumnNames, name: str, model: Model) -> None:
        self._table, self._name, self._model = table, name, model
        self._where_to_map = f"\nColumns are mapped in models.{name}.fields."
        self._has_probabilities = any(map(table.has, model.probability_paths.values()))
        self._absent_ids = [path for path in model.fields.id if not table.has(path)]

    def check(self, has_stated_time: bool) -> EventColumns:
        notices = self._check_probabilities()
        if not any(map(self._table.has, self._model.deciding_paths)):
            self._require_something_to_join()
            notices.append("The file has no decisions: its rows join them by id.")
            return EventColumns(has_ids=True, notices=notices)
        self._require_decisions()
        time = self._model.fields.time
        if not (self._table.has(time) or has_stated_time):
            lack = self._table.lack(time, "the time")
            raise SettingError(
                f"{lack}{self._where_to_map} Or give every row one time with --time."
            )
        notices += [*self._check_ids(), *self._notices_of_absent_parts()]
        return EventColumns(not self._absent_ids, notices)

    def _has_recorded(self, attribute: str) -> bool:
        return any(map(self._table.has, attribute_paths(attribute, self._model)))

    @property
    def _absent_attributes(self) -> list[str]:
        by_probability = self._model.probable_attribute if self._has_probabilities else None
        return [
            name
            for name in self._model.attributes
            if name != by_probability and not self._has_recorded(name)
        ]

    def _check_probabilities(self) -> list[str]:
        """A table must have every group's probability or none. Returns the notices."""
        attribute = self._model.probable_attribute
        if attribute is None or not self._has_probabilities:
            return []
        for group, path in self._model.probability_paths.items():
            if not self._table.has(path):
                raise SettingError(self._table.lack(path, f"the probability of {group}"))
        if not self._has_recorded(attribute):
            return []
        return [
            f"Where a row has {attribute} itself, that wins over its probabilities. If it "
            f"is only a guess, point attributes.{attribute}.field at another column."
        ]

    def _require_something_to_join(self) -> None:
        """A table without decisions needs ids, and labels or attributes to add to them."""
        table, model = self._table, self._model
        has_attributes = len(self._absent_attributes) < len(model.attributes)
        if not self._absent_ids and (any(map(table.has, model.outcome_paths)) or has_attributes):
            return
        lack = table.lack(model.deciding_paths[0], "the decision")
        if model.value_paths:
            name, path = [*model.value_paths.items()][-1]
            lack = table.lack(path, f"the value {name}")
        raise SettingError(lack + self._where_to_map)

    def _require_decisions(self) -> None:
        table, model = self._table, self._model
        if model.rank and not table.has(model.rank.field):
            raise SettingError(table.lack(model.rank.field, "the rank"))
        if any(map(table.has, [model.fields.decision, *model.value_paths.values()])):
            return
        if model.classes:
            raise SettingError(
                table.lack(model.fields.decision, "the decision") + self._where_to_map
            )
        if model.rank is None and model.threshold is None:
            raise SettingError(f"scores but no decisions; set models.{self._name}.threshold")

    def _check_ids(self) -> Iterator[str]:
        """Refuse an id that seems to be misnamed, and give a notice of one that is absent."""
        for path in self._absent_ids:
            # Loaded without their ids, decisions could never be joined or told from a second load.
            if get_close_matches(loose(path), map(loose, self._table.columns), cutoff=0.8):
                raise SettingError(self._table.lack(path, "the id") + self._where_to_map)
            yield f"No column {quote(path)}: later labels cannot join these rows."

    def _notices_of_absent_parts(self) -> Iterator[str]:
        table, model, fields = self._table, self._model, self._model.fields
        if not table.has(fields.subject):  # With subjects, the attributes can come separately.
            for name in self._absent_attributes:
                path = attribute_paths(name, model)[-1]
                yield f"There is {table.lack(path, f'{name}, so it is (unknown)')}"
        if not table.has(fields.label) and "label" in fields.model_fields_set:
            yield f"There is {table.lack(fields.label, 'the label')}"
        for name, path in model.value_paths.items():
            if not table.has(path):
                yield f"There is {table.lack(path, f'the value {name}')}"
