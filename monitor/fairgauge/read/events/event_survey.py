"""The first pass over a table of events, which refuses what would be misread row by row."""

from collections.abc import Iterable, Mapping

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.read.events.column_check import SettingError
from fairgauge.read.parts import attribute_paths
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.coding import other_coding
from fairgauge.read.tables.model_numbers import checked_paths, refuse_doubtful_numbers, shared_codes
from fairgauge.read.tables.number_survey import NumberSurvey, survey_numbers
from fairgauge.read.tables.survey import Piece, Spellings, gather_values
from fairgauge.read.tables.table import FileOptions


class EventSurvey:
    """How part of a table spells its times, numbers, decisions and labels. Parts can be added."""

    def __init__(
        self, table: Piece, models: Mapping[str, Model], model: str | None, options: FileOptions
    ) -> None:
        """`models` are those that the rows may be for, and `model` gets those that name none."""
        self._path, self._models, self._model, self._real = table.path, models, model, options.real
        specs = models.values()
        self.times = {name for spec in specs for name in (spec.fields.time, spec.fields.label_time)}
        self.numbers = {path for spec in specs for path in spec.number_paths}
        for spec in specs:
            binned = [name for name, attribute in spec.attributes.items() if attribute.bins]
            self.numbers |= {path for name in binned for path in attribute_paths(name, spec)}
        self._spellings = Spellings(table, self.times, self.numbers, options, shared_codes(specs))
        self.coded = _yes_or_no_paths(models[model]) if model else {}
        """The paths of the `decision` and the `label`, where they are yes or no."""
        self._values = {key: set[object]() for key in self.coded}

    def see(self, batch: RawBatch) -> None:
        self._spellings.see(batch)
        for key, values in self._values.items():
            gather_values(values, batch[self.coded[key]])

    def add(self, other: "EventSurvey") -> None:
        self._spellings.add(other._spellings)
        for key, values in self._values.items():
            values |= other._values[key]

    def settle(self) -> Spellings:
        """What writes the table's rows the standard way. All of them must have been seen."""
        self._spellings.settle()
        for key, values in self._values.items():
            coding = getattr(self._models[self._model or ""], f"{key}_values")
            if problem := other_coding(key, values, coding):
                raise SettingError(
                    f"{self._path}: {problem}; say what they mean in "
                    f"models.{self._model}.{key}_values, such as {{positive: [a], negative: [b]}}"
                )
        return self._spellings

    def survey_numbers(self, rows: Iterable[RawBatch]) -> NumberSurvey:
        """Survey some rows' numbers. Before `settle`, only those in standard spelling count."""
        return survey_numbers(checked_paths(self._models), map(self._spellings.standardize, rows))

    def check_numbers(self, numbers: NumberSurvey) -> None:
        try:
            refuse_doubtful_numbers(self._models, numbers, self._real)
        except InputError as error:
            raise SettingError(f"{self._path}: {error}") from None


def _yes_or_no_paths(model: Model) -> dict[str, str]:
    if model.classes:
        return {}
    if model.rank:
        return {"label": model.fields.label}
    return {"decision": model.fields.decision, "label": model.fields.label}
