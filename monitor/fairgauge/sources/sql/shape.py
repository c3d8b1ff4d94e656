"""A source's table as it is at one poll: which columns are read, and whether they will do."""

from collections.abc import Mapping
from pathlib import Path

from fairgauge.base.errors import InputError, quote
from fairgauge.config.model import Model
from fairgauge.config.sources import SqlSource
from fairgauge.read.events.column_check import check_event_columns
from fairgauge.read.parts import paths_of_numbers
from fairgauge.read.raw import top_names
from fairgauge.read.sql.relation import Relation
from fairgauge.read.tables.column_names import ColumnNames
from fairgauge.read.tables.header import match_columns
from fairgauge.sources.sql.hashing import digest
from fairgauge.sources.sql.position import Layout
from fairgauge.sources.sql.versions import parts_read_by, settings_digest


class Shape:
    """A table's columns, matched to a source's settings."""

    def __init__(
        self, source: SqlSource, models: Mapping[str, Model], relation: Relation, place: str
    ) -> None:
        """`place` says which database it is."""
        self.relation, self._source, self._models = relation, source, models
        self._names = names = ColumnNames(relation.columns)
        specs = models.values()
        self.paths = [path for m in specs for path in (*m.fields.id, m.fields.model)]
        self.paths += [path for model in specs for _, path in parts_read_by(model)]
        self._wanted = top_names([*self.paths, source.cursor])
        found = match_columns(Path(source.table or "the query"), relation.columns, self._wanted)
        self.columns = {name: relation.columns[index] for name, index in found.items()}
        """The columns that are read: each one's name in the table, by the configuration's."""
        if source.cursor not in self.columns:
            raise InputError(names.lack(source.cursor, "the cursor"))
        self.cursor = self.columns[source.cursor]
        self.ids = self._in_table([path for model in specs for path in model.fields.id])
        subjects = self._in_table([model.fields.subject for model in specs])
        times = self._in_table([model.fields.time for model in specs])
        self.timed_ids = [
            path
            for path in {path for model in specs for path in model.fields.id} & self.columns.keys()
            if relation.holds_times(self.columns[path])
        ]
        """The parts of ids that are times to the database."""
        self.cursor_is_personal = self.cursor in {*self.ids, *subjects} - {*times}
        self.has_decisions = any(names.has(path) for m in specs for path in m.deciding_paths)
        names_models = any(names.has(model.fields.model) for model in specs)
        self.fed_models = [*models] if names_models or not source.model else [*source.model]
        """The models that its rows may be for."""
        self.time_paths = {path for m in specs for path in (m.fields.time, m.fields.label_time)}
        self.number_paths = {path for model in specs for path in paths_of_numbers(model)}
        self.layout = Layout(
            selection=digest(place, source.table, source.query, sorted(source.model)),
            cursor=digest(self.cursor, str(relation.type_codes[self.cursor])),
            reading=digest(
                {
                    n: (m.fields.model, parts_read_by(m), settings_digest(m))
                    for n, m in models.items()
                },
                source.date_format,
                source.decimal,
            ),
            id_paths={name: model.fields.id for name, model in models.items()},
            columns=tuple(sorted(self.columns)),
        )

    def _in_table(self, paths: list[str]) -> list[str]:
        return [*dict.fromkeys(self.columns[path] for path in paths if path in self.columns)]

    def require_columns_of(self, earlier: Layout) -> None:
        """Refuse a table that has lost a column. Its rows would all look as if they had changed."""
        if earlier.selection != self.layout.selection:
            return
        for name in earlier.columns:
            if name in self._wanted and name not in self.columns:
                raise InputError(
                    f"the column {quote(name)} is gone, and nothing is read until it is back. If "
                    "it was renamed, say so in `fields`; if it was dropped, use a new `query`"
                )

    def check(self) -> list[str]:
        """Refuse a table whose rows could not be counted. Returns remarks on what it lacks."""
        names, specs = self._names, self._models.values()
        has_outcomes = any(names.has(path) for model in specs for path in model.outcome_paths)
        has_subjects = any(names.has(model.fields.subject) for model in specs)
        if has_subjects and not (self.ids or self.has_decisions or has_outcomes):
            return []
        defaults = self._source.model or (tuple(self._models) if len(specs) == 1 else ())
        if defaults:
            return [*dict.fromkeys(r for name in defaults for r in self._check_model(name))]
        if not any(names.has(model.fields.model) for model in specs):
            raise InputError(f"no column names the model; set `model` to one of {[*self._models]}")
        if not any(all(map(names.has, model.fields.id)) for model in specs):
            raise InputError(names.lack(next(iter(specs)).fields.id[0], "the id"))
        return []

    def _check_model(self, name: str) -> list[str]:
        names, model = self._names, self._models[name]
        decides = any(map(names.has, model.deciding_paths))
        needed = [("id", path) for path in model.fields.id]
        if decides:
            needed.append(("time", model.fields.time))
        for key, path in needed:
            if not names.has(path):
                lack = _as_sentence(names.lack(path, f"the {key}"))
                raise InputError(f"{lack} Name its column in the source's `fields.{key}`.")
        check = check_event_columns(
            names, self._models, name, has_stated_time=False, is_of_subjects=False
        )
        if decides:
            return [_as_sentence(notice) for notice in check.notices]
        if any(map(names.has, model.outcome_paths)):
            return []
        # Attributes alone may be meant, but a table of them seldom has a decision's time.
        lack = names.lack(model.deciding_paths[0], "the decision")
        return [_as_sentence(f"There is {lack}")] if names.has(model.fields.time) else []


def _as_sentence(words: str) -> str:
    return words if words.endswith((".", "?")) else f"{words}."
