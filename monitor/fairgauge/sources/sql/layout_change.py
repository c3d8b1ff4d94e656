"""Prepares a poller's marks for new settings, or for a table whose columns have changed."""

from collections.abc import Callable, Iterator

from fairgauge.base.errors import InputError
from fairgauge.sources.sql.marks import Marks
from fairgauge.sources.sql.position import Layout
from fairgauge.sources.sql.spelling import Conventions


def follow_layout(
    new: Layout, marks: Marks, knows_ids: Callable[[str], bool], clock: Callable[[], float]
) -> Iterator[None]:
    """Move the position to a layout, yielding after each commit.

    `knows_ids` says whether a model's rows were taken under the ids that they have now.
    """
    position = marks.position
    old, has_rows = position.layout, len(marks.seen) > 0
    for model, paths in new.id_paths.items():
        old_paths = old.id_paths.get(model, paths)
        if old_paths != paths and not knows_ids(model):
            raise InputError(
                f"`fields.id` of {model} was {[*old_paths]}, and under the new ids its rows would "
                "count twice. Put it back, or retract those decisions and rename the source"
            )
    position.needs_rereading, position.edges = has_rows, []
    if (old.cursor, old.selection) != (new.cursor, new.selection):
        position.trail, position.highest = [], None
    if old.selection != new.selection:
        position.conventions = Conventions()
    if old.cursor != new.cursor:
        marks.seen.forget_cursors()
        yield from marks.save_runs(clock)
    loses_models = not old.id_paths.keys() <= new.id_paths.keys()
    position.has_other_rows |= has_rows and (old.selection != new.selection or loses_models)
    position.layout = new
