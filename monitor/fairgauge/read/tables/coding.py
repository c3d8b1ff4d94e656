"""Which of a column's values are positive, given `--positive` and `--negative`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import BinaryCoding
from fairgauge.read.tables.header import loose
from fairgauge.read.values import binary_reader, is_nothing

CodedColumns = Mapping[str, tuple[str, set[object]]]
"""For `decision` and any `label`: its column's name and distinct values."""


def other_coding(
    key: str, values: Iterable[object], coding: BinaryCoding | None = None
) -> str | None:
    """Describes a column that is coded in another way, as opposed to one with a few bad values.

    Row by row, labels 1/2 would lose every 2 and have every 1 taken as positive.
    """
    read = binary_reader(key, coding)
    classes, unread, spelt = set(), set(), set()
    for value in values:
        try:
            if (meaning := read(value)) is None:
                continue
            classes.add(meaning)
        except InputError:
            unread.add(spell(value))
        spelt.add(spell(value))
    coded = all(value.lstrip("-").isdecimal() for value in unread)
    # Beside P, F is a fail or a grade, and no "false".
    coded |= {fold(value) for value in spelt - unread} <= {"t", "f"}
    if unread and (not classes or (len(classes) == 1 and coded)):
        listed = ", ".join(map(quote, sorted(spelt)[:10])) + (", ..." if len(spelt) > 10 else "")
        return f"the {key}s are {listed}"
    return None


@dataclass(frozen=True)
class Coding:
    """The values given as positive and negative: each `V`, or `COLUMN=V` for one column alone."""

    positive: Sequence[str]
    negative: Sequence[str]
    configured: Mapping[str, BinaryCoding | None]
    """A configured model's values, for `decision` and `label`."""

    def readers(self, columns: CodedColumns) -> dict[str, Callable[[object], int | None]]:
        return {key: binary_reader(key, coding) for key, coding in self.values(columns).items()}

    def values(self, columns: CodedColumns) -> dict[str, BinaryCoding | None]:
        """What each column's values mean. None is the usual 1 and 0."""
        # `--positive 1` for labels 1/2 is about them, not about decisions that already read well.
        unusual = {key for key, (_, values) in columns.items() if other_coding(key, values)}
        codings, names = {}, [name for name, _ in columns.values()]
        for key, (column, values) in columns.items():
            positive, negative = (
                _for_column(texts, column, names, key in unusual or not unusual)
                for texts in (self.positive, self.negative)
            )
            codings[key] = self._values(
                key, column, values, positive, negative
            ) or self.configured.get(key)
            if problem := other_coding(key, values, codings[key]):
                fix = f"say which is positive with --positive (column {column})"
                raise InputError(f"{problem}; {fix}")
        return codings

    def _values(
        self, key: str, column: str, values: set[object], positive: set[str], negative: set[str]
    ) -> BinaryCoding | None:
        """One column's coding by the options, or None if they say nothing about it."""
        present = {fold(spell(v)): spell(v) for v in values if not is_nothing(v)}
        others = present.keys() - positive - negative
        if not positive or (not positive & present.keys() and len(others) > 1):
            return None
        if not positive & present.keys() and not other_coding(key, values):
            return None
        if len(others) > 1 or (others and negative & present.keys()):
            listed = ", ".join(quote(present[value]) for value in sorted(others)[:10])
            kept = [present[value] for value in sorted(present.keys() - others)]
            where = " ".join(f"--where {column}={value}" for value in kept)
            way_out = f"To leave out the rows that are neither, keep the others with {where}"
            if key == "label" or not negative & present.keys():
                way_out = "To leave out rows that are neither, keep the others with --where"
            raise InputError(
                f"column {column} also holds the {key}s {listed}; say what each is with "
                f"--positive or --negative. {way_out}, or give those values as --missing {column}=V"
            )
        return BinaryCoding.model_construct(positive=(*positive,), negative=(*negative, *others))


def _for_column(texts: Sequence[str], column: str, columns: list[str], unnamed: bool) -> set[str]:
    """The folded values that apply to a column. Those that name none do if `unnamed` is set."""
    values = set()
    for text in texts:
        name, is_scoped, value = text.partition("=")
        if is_scoped and loose(name) in map(loose, columns):
            if loose(name) == loose(column):
                values.add(value)
        elif unnamed:
            values.add(text)
    return {fold(spell(value)) for value in values}
