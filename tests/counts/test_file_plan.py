"""Whatever copies of a log come in whatever order, each row gets one id, or the user is asked."""

from dataclasses import replace

import numpy as np
import pytest

from fairgauge.counts.file_plan import NewFile, OverlapError, plan_load
from fairgauge.counts.file_rows import Span

SPAN = Span(0, 1000, 0, 1000)


def load_all(files):
    """The ids that were due, with what their rows hold, and the indexes of the refused files."""
    lineages, stored, refused = {}, {}, []
    for number, (name, prints) in enumerate(files):
        file = NewFile(str(hash(prints.tobytes())), name, ("m",), SPAN, (), prints, 0 * prints)
        try:
            plan = plan_load(file, [*lineages.values()], "load")
        except OverlapError:
            refused.append(number)
            continue
        due = plan.rows[plan.is_due]
        for id_, row in zip(due.ids(), due.prints.tolist(), strict=True):
            assert stored.setdefault(id_, row) == row
        key = plan.kept.id or number + 1
        lineages[key] = replace(plan.kept, id=key, unfinished=plan.kept.unfinished - plan.finishes)
    return stored, refused


@pytest.mark.parametrize("kinds", [4, 30, 10**12])
def test_copies_in_any_order_count_each_row_once(kinds):
    for seed in range(100):
        chance = np.random.default_rng(seed)
        log, sizes = chance.integers(kinds, size=200), chance.integers(20, 200, size=5)
        stored, refused = load_all([(f"copy {chance.integers(3)}", log[:size]) for size in sizes])
        assert (sorted(stored.values()), refused) == (sorted(log[: sizes.max()].tolist()), []), seed


@pytest.mark.parametrize("kinds", [4, 30, 10**12])
def test_other_people_are_never_taken_for_the_same(kinds):
    questions = 0
    for seed in range(200):
        chance = np.random.default_rng(seed)
        files = [chance.integers(kinds, size=size) for size in chance.integers(5, 200, size=3)]
        stored, refused = load_all([(f"branch {n}", rows) for n, rows in enumerate(files)])
        assert len(stored) == sum(len(rows) for n, rows in enumerate(files) if n not in refused)
        assert load_all([("log", rows) for rows in files])[1] == [1, 2], seed
        questions += len(refused)
    assert questions <= 4
