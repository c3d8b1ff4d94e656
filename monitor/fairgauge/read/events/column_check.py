"""Whether a table has the columns that its events need."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Protocol

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.config.model import Model
from fairgauge.read.parts import attribute_paths
from fairgauge.read.tables.header import loose


class SettingError(InputError):
    """A file that could be loaded if its model's settings were different."""


class Columns(Protocol):
    columns: list[str]
    """As the table spells them."""

    def has(self, path: str) -> bool: ...


class ColumnCheck:
    """Making it raises if the table cannot be loaded as it is."""

    def __init__(
        self,
        table: Columns,
        models: Mapping[str, Model],
        model: str | None,
        time: float | None,
        subjects: bool,
    ) -> None:
        """`model` gets the rows that name none, and `time` is for those that have none."""
        self._table, self._models, self._model = table, models, model
        self._time, self._subjects = time, subjects
        self.notices: list[str] = []
        self.has_ids = self._check_columns()

    def _lacks(self, what: str, path: str) -> str:
        return f"no column {quote(path)} for {what}; {suggest(path, self._table.columns)}"

    def _check_columns(self) -> bool:
        """Refuse a file that lacks what it needs, and return whether it has ids."""
        has = self._table.has
        if self._subjects:
            paths = [spec.fields.subject for spec in self._models.values()]
            if not any(map(has, paths)):
                raise InputError(self._lacks("the subject", paths[0]))
            return True
        if self._model is None:
            if not any(has(spec.fields.model) for spec in self._models.values()):
                raise InputError(f"no column names the model; use --model: {[*self._models]}")
            return any(all(map(has, spec.fields.id)) for spec in self._models.values())
        model = self._models[self._model]
        fields, mapping = model.fields, f"\nColumns are mapped in models.{self._model}.fields."
        decides = any(map(has, model.deciding_paths))
        absent = [a for a in model.attributes if not any(map(has, attribute_paths(a, model)))]
        if any(map(has, model.probability_paths.values())):
            if (probable := model.probable_attribute) not in absent:
                self.notices.append(
                    f"Where a row has {probable} itself, that wins over its probabilities. If it "
                    f"is only a guess, point attributes.{probable}.field at another column."
                )
            absent = [name for name in absent if name != probable]
            for group, path in model.probability_paths.items():
                if not has(path):
                    raise SettingError(self._lacks(f"the probability of {group}", path))
        no_id = [path for path in fields.id if not has(path)]
        if not decides:
            lack = self._lacks("the decision", model.deciding_paths[0])
            for name, path in model.value_paths.items():
                lack = self._lacks(f"the value {name}", path)
            if no_id or not (
                any(map(has, model.outcome_paths)) or len(absent) < len(model.attributes)
            ):
                raise SettingError(f"{lack}{mapping}")
            self.notices.append("The file has no decisions: its rows join them by id.")
            return True
        if model.rank and not has(model.rank.field):
            raise SettingError(self._lacks("the rank", model.rank.field))
        valued = [name for name, path in model.value_paths.items() if has(path)]
        if model.classes and not (has(fields.decision) or valued):
            raise SettingError(self._lacks("the decision", fields.decision) + mapping)
        if not (has(fields.decision) or valued or model.rank) and model.threshold is None:
            raise SettingError(f"scores but no decisions; set models.{self._model}.threshold")
        if not has(fields.time) and self._time is None:
            lack = self._lacks("the time", fields.time)
            raise SettingError(f"{lack}{mapping} Or give every row one time with --time.")
        for path in no_id:
            # Loaded without their ids, decisions could never be joined or told from a second load.
            if get_close_matches(loose(path), map(loose, self._table.columns), cutoff=0.8):
                raise SettingError(self._lacks("the id", path) + mapping)
            self.notices.append(f"No column {quote(path)}: later labels cannot join these rows.")
        for name in () if has(fields.subject) else absent:
            lack = self._lacks(f"{name}, so it is (unknown)", attribute_paths(name, model)[-1])
            self.notices.append(f"There is {lack}")
        if not has(fields.label) and "label" in fields.model_fields_set:
            self.notices.append(f"There is {self._lacks('the label', fields.label)}")
        for name, path in model.value_paths.items():
            if name not in valued:
                self.notices.append(f"There is {self._lacks(f'the value {name}', path)}")
        return not no_id
