"""The first pass over a table of events, which refuses what would be misread row by row."""

from collections.abc import Iterable, Mapping, Sequence

from fairgauge.base.errors import InputError
from fairgauge.config.model import Model
from fairgauge.read.events.column_check import SettingError
from fairgauge.read.parts import paths_of_numbers
from fairgauge.read.raw import RawBatch
from fairgauge.read.tables.coding import other_coding
from fairgauge.read.tables.model_numbers import checked_paths, refuse_doubtful_numbers, shared_codes
from fairgauge.read.tables.number_survey import NumberSurvey, survey_numbers
from fairgauge.read.tables.survey import Piece, Spellings, gather_values
from fairgauge.read.tables.table import FileOptions
from fairgauge.read.values import binary_reader, class_reader


class EventSurvey:
    """How part of a table spells its times, numbers, decisions and labels. Parts can be added."""

    def __init__(
        self,
        table: Piece,
        models: Mapping[str, Model],
        defaults: Sequence[str],
        options: FileOptions,
    ) -> None:
        """`models` are those that the rows may be for, and `defaults` get those that name none."""
        self._path, self._models, self._real = table.path, models, options.real
        self._defaults, specs = defaults, models.values()
        self.times = {name for spec in specs for name in (spec.fields.time, spec.fields.label_time)}
        self.numbers = {path for spec in specs for path in paths_of_numbers(spec)}
        self._spellings = Spellings(table, self.times, self.numbers, options, shared_codes(specs))
        self.coded = {
            (name, key): path
            for name in defaults
            for key, path in _yes_or_no_paths(models[name]).items()
        }
        """The paths of each model's `decision` and `label`, where they are yes or no."""
        self._values = {path: set[object]() for path in self.coded.values()}

    def see(self, batch: RawBatch) -> None:
        self._spellings.see(batch)
        for path, values in self._values.items():
            gather_values(values, batch[path])

    def add(self, other: "EventSurvey") -> None:
        self._spellings.add(other._spellings)
        for path, values in self._values.items():
            values |= other._values[path]

    def settle(self) -> Spellings:
        """What writes the table's rows the standard way. All of them must have been seen."""
        self._spellings.settle()
        for name, key in self.coded:
            coding = getattr(self._models[name], f"{key}_values")
            if problem := other_coding(key, self._values_for(name, key), coding):
                raise SettingError(
                    f"{self._path}: {problem}; say what they mean in "
                    f"models.{name}.{key}_values, such as {{positive: [a], negative: [b]}}"
                )
        return self._spellings

    def _values_for(self, name: str, key: str) -> set[object]:
        """A column's values, less the labels that only another of the `defaults` can read."""
        path = self.coded[name, key]
        others = [self._models[n] for n in self._defaults if n != name and key == "label"]
        others = [other for other in others if other.fields.label == path]
        return {
            value
            for value in self._values[path]
            if not any(_reads(other, value) for other in others)
            or _reads(self._models[name], value)
        }

    def survey_numbers(self, rows: Iterable[RawBatch]) -> NumberSurvey:
        """Survey some rows' numbers. Before `settle`, only those in standard spelling count."""
        return survey_numbers(checked_paths(self._models), map(self._spellings.standardize, rows))

    def check_numbers(self, numbers: NumberSurvey) -> None:
        try:
            refuse_doubtful_numbers(self._models, numbers, self._real)
        except InputError as error:
            raise SettingError(f"{self._path}: {error}") from None


def _reads(model: Model, label: object) -> bool:
    try:
        if model.classes:
            class_reader("label", model.classes)(label)
        else:
            binary_reader("label", model.label_values)(label)
    except InputError:
        return False
    return True


def _yes_or_no_paths(model: Model) -> dict[str, str]:
    if model.classes:
        return {}
    if model.rank:
        return {"label": model.fields.label}
    return {"decision": model.fields.decision, "label": model.fields.label}
