"""A first pass over a funnel's columns, which settles how each is read or asks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.stage_results import A_CODE, A_DATE, NO_WORD, Result, Stage, words_in
from fairgauge.base.arrays import Bools, Ints
from fairgauge.base.arrays import combinations as distinct_rows
from fairgauge.base.errors import InputError, quote
from fairgauge.read.passing_words import is_undecided, named_words, passing_words
from fairgauge.read.raw import RawBatch

_MOST_WORDS = 50
_MOST_STRAYS = 0.01
_MOST_REVIVED = 0.2
"""The share of a stage's passes that may follow a failure, before the columns are no funnel."""

Paths = Counter[tuple[str, ...]]
"""How many people have each sequence of words, one for each stage."""


def count_paths(columns: Sequence[str], rows: Iterable[RawBatch]) -> Paths:
    paths = Paths()
    for raw in rows:
        readable = raw.take(np.delete(np.arange(len(raw)), [*raw.unread]))
        if not len(readable):
            continue
        words, codes = zip(*(words_in(readable, column) for column in columns), strict=True)
        for column, of_column in zip(columns, words, strict=True):
            if len(of_column) > _MOST_WORDS:
                raise InputError(
                    f"--stage {column} has over {_MOST_WORDS} different values, such as "
                    f"{quote(of_column[2])}. A stage holds words for passing and failing, or the "
                    "date of passing, written like 2026-03-31"
                )
        examples, index = distinct_rows([*codes], len(readable))
        sizes = np.bincount(index, readable.sizes).astype(np.int64).tolist()
        for row, size in zip(examples.tolist(), sizes, strict=True):
            paths[tuple(w[c[row]] for w, c in zip(words, codes, strict=True))] += size
    return paths


def settle_stages(paths: Paths, options: AuditOptions) -> list[Stage]:
    """How each stage is read. Raises `InputError` where the columns could be misread."""
    sizes = np.array([*paths.values()], np.int64)
    results = np.zeros((len(paths), len(options.stage)), np.int64)
    arrived, stopped = np.ones(len(paths), bool), np.zeros(len(paths), bool)
    stages = []
    for index, column in enumerate(options.stage):
        words = [path[index] for path in paths]
        if arrived.any() and {*words} == {NO_WORD}:
            raise InputError(f"--stage {column} is blank in every row; leave that stage out")
        stage = _stage(column, words, arrived, options)
        results[:, index] = stage.results(words)
        is_pass, is_failure = (results[:, index] == r for r in (Result.PASSED, Result.FAILED))
        proves_arrival = 2 * sizes[stopped & is_failure].sum() < sizes[stopped].sum()
        stages.append(replace(stage, failure_proves_arrival=bool(proves_arrival)))
        is_blank = results[:, index] == Result.BLANK
        stopped = (stopped | is_failure | (is_blank & stage.blank_fails)) & ~is_pass
        arrived = is_pass
    _refuse_unused_words(stages, options)
    _refuse_disorder(results, sizes, stages)
    return stages


def _stage(column: str, words: Sequence[str], arrived: Bools, options: AuditOptions) -> Stage:
    """Only the words of those who `arrived` need a meaning. Others may say "not reached"."""
    everyones = {*words} - {NO_WORD, A_CODE}
    in_use = {word for word, is_here in zip(words, arrived, strict=True) if is_here} & everyones
    positive = named_words(options.positive, column, everyones)
    negative = named_words(options.negative, column, everyones)
    passes: dict[str, bool] = {}
    for some_words in (everyones, in_use):
        passes |= passing_words(sorted(some_words - {A_DATE}), positive, negative)
    if A_DATE in everyones:
        passes[A_DATE] = True
    meanings = {passes[word] for word in in_use & passes.keys()}
    unknown = sorted(word for word in in_use - passes.keys() if not is_undecided(word))
    if unknown and len(meanings) < 2:
        raise InputError(
            f"--stage {column} holds {', '.join(map(quote, unknown[:10]))}; say what each is with "
            f"--positive {column}=V for a pass, --negative {column}=V, or --missing {column}=V"
        )
    # Beside dates, a 0 may only fill the cells of those who never got here.
    spells_failure = False in (meanings if A_DATE in passes else passes.values())
    return Stage(column, passes, blank_fails=True in passes.values() and not spells_failure)


def _refuse_unused_words(stages: Sequence[Stage], options: AuditOptions) -> None:
    for option, texts in (("--positive", options.positive), ("--negative", options.negative)):
        for text in texts:
            if not any(named_words([text], stage.column, stage.passes) for stage in stages):
                raise InputError(f"{option} {quote(text)} has no effect, since no stage holds it")


def _refuse_disorder(results: Ints, sizes: Ints, stages: Sequence[Stage]) -> None:
    """Some people may skip a stage. Many who pass a later one after failing are no funnel."""
    is_pass = results == Result.PASSED
    blank_fails = np.array([stage.blank_fails for stage in stages])
    is_stop = (results == Result.FAILED) | ((results == Result.BLANK) & blank_fails)
    for earlier, later in combinations(range(len(stages)), 2):
        first, second = stages[earlier].column, stages[later].column
        passes = sizes[is_pass[:, later]].sum()
        only_later = sizes[is_pass[:, later] & is_stop[:, earlier]].sum()
        only_earlier = sizes[is_pass[:, earlier] & ~is_pass[:, later]].sum()
        if only_later > _MOST_STRAYS * passes and only_earlier * 10 <= only_later:
            raise InputError(
                f"{only_later:,} rows pass {second} without {first}, and {only_earlier:,} pass "
                f"{first} without {second}, so the stages seem to be in the wrong order; give "
                f"--stage {second} before --stage {first}"
            )
        revived = sizes[is_pass[:, later] & (results[:, earlier] == Result.FAILED)].sum()
        if revived > _MOST_REVIVED * passes:
            raise InputError(
                f"{revived:,} of the {passes:,} rows that pass {second} have failed {first}, so "
                "one does not lead to the other. Check the order of --stage. Leave a stage blank "
                "for those who skipped it, and give tests that stand side by side as --decision"
            )


def reading_notices(stages: Sequence[Stage]) -> Iterator[str]:
    """How each stage was read, unless it holds only 1 and 0."""
    for stage in stages:
        sides = []
        for is_pass, verb in ((True, "passes"), (False, "fails")):
            words = [word for word in sorted(stage.passes) if stage.passes[word] == is_pass]
            if words:
                shown = ("a date" if word == A_DATE else quote(word) for word in words)
                sides.append(f"{' or '.join(shown)} {verb}")
        if stage.blank_fails:
            yield (
                f"In {stage.column}, {sides[0]} and nothing marks a failure, so a blank counts as "
                "one. Anyone who is still waiting there, or withdrew, cannot be told apart."
            )
        elif sides and any(stage.passes.get(word) != (word == "1") for word in "01"):
            yield f"In {stage.column}, {' and '.join(sides)}."
