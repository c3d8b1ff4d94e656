"""A drafted model, and how drafting asks the person who runs it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ValidationError

from fairgauge.base.errors import InputError
from fairgauge.config.definition import Definition
from fairgauge.config.documents import explain
from fairgauge.config.model import Model

NO_COLUMN = "(none)"
"""For a field whose usual column is there, but holds something else."""

Ask = Callable[[str, Sequence[str]], str | None]
"""Given a question and the answers to choose from: the answer, or None if there is none.

An answer may be several of the choices, with commas between them.
"""


class Recommendation(NamedTuple):
    """A column of what a model advised, and the values in it."""

    column: str
    words: list[str]


class Segment(NamedTuple):
    """An attribute for searches to look inside, and its column."""

    name: str
    column: str
    has_blanks: bool


@dataclass
class Draft:
    """A model's settings as guessed, before a person has checked them."""

    name: str
    settings: Definition = field(default_factory=dict)
    to_check: list[str] = field(default_factory=list)
    """Guesses and gaps that a person must look at."""
    columns: dict[str, str] = field(default_factory=dict)
    """The column of each field that the sample has, but the id."""
    ids: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    """The columns that hold something, and that nothing reads."""
    decisions: list[str] = field(default_factory=list)
    """The values of the decision's column, unless they are a plain yes or no."""
    decision_tally: Mapping[str, int] = field(default_factory=dict)
    """How many of the sample's rows have each decision or, without those, each score."""
    labels: list[str] = field(default_factory=list)
    value_counts: dict[str, int] = field(default_factory=dict)
    """How many different values each attribute has in the sample."""
    grade: str | None = None
    """A column that a lending policy could control for."""
    segment: Segment | None = None
    recommendation: Recommendation | None = None
    """Set if the model only advises, and the decision is a person's."""
    sporadic: list[str] = field(default_factory=list)
    """The values that most rows lack, for no reason that the decision shows."""
    decides: bool = True
    """False for a model that gives only values."""
    size: int | None = None
    """How many rows it has. None without a sample."""

    @property
    def model(self) -> Model:
        try:
            return Model.model_validate(self.settings)
        except ValidationError as error:
            path, why = explain(error.errors()[0])
            key = ".".join(map(str, path))
            raise InputError(f"model {self.name} cannot be drafted: {key}: {why}") from None

    @property
    def is_outcomes(self) -> bool:
        """Whether the rows bring labels, and nothing that was decided."""
        gives = self.settings.keys() & {"rank", "values"} or self.columns.keys() & {
            "decision",
            "score",
        }
        return "label" in self.columns and not gives

    def summary(self) -> str:
        """What it was found to give, in a few words."""
        parts = [f"{self.size:,} {'row' if self.size == 1 else 'rows'}"]
        if column := self.columns.get("decision"):
            words = ", ".join(self.decisions[:6]) or "yes or no"
            parts.append(f"decision in {column} ({words})")
        parts += [self.columns[key] for key in ("score", "label") if key in self.columns]
        if "rank" in self.settings:
            parts.append(f"rank in {self.settings['rank']['field']}")
        for value, spec in self.settings.get("values", {}).items():
            among = spec.get("among")
            parts.append(f"{value} (on {among} decisions)" if among else value)
        return "; ".join([*parts, f"by {', '.join(self.settings['attributes'])}"])

    def set_field(self, key: str, column: str | list[str]) -> None:
        if column != key:
            self.settings.setdefault("fields", {})[key] = column
