"""`--recommendation`: the column of what a model advised, read for the rules on overrides."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.runs import Run
from fairgauge.base.errors import InputError, quote
from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Attribute
from fairgauge.measure.overrides import FAIL, PASS, RECOMMENDATION
from fairgauge.read.columns import distinct
from fairgauge.read.parts import attribute_paths
from fairgauge.read.passing_words import named_words, recommendation_words
from fairgauge.read.tables.header import loose, only_for_column
from fairgauge.read.tables.survey import Piece
from fairgauge.read.tables.table import Table
from fairgauge.read.values import attribute_reader, is_nothing

_MOST_WORDS = 20
_NOT_ESTABLISHED = (
    "Rates of overrides show who was overruled, and not why, nor whether the model's own advice "
    "was even. A group may be overruled more because it is nearer the cut-off."
)


def refuse_beside_overrides(options: AuditOptions, runs: Sequence[Run]) -> None:
    """Refuse `--recommendation` without a rule on overrides, and such a rule without its parts."""
    if not options.judges_overrides:
        if options.recommendation is not None:
            raise InputError("--recommendation has no effect without --rules overrides")
        return
    if not options.definition.has_direction:
        raise InputError(
            "to tell a refusal from an acceptance, overrides need --favourable: positive if a "
            "positive decision is an acceptance, and negative if it is a flag"
        )
    advice = {*map(loose, attribute_paths(RECOMMENDATION, options.definition))}
    for run in runs:
        if run.stages or run.decision is None or loose(run.decision) in advice:
            raise InputError(
                "overrides set the final decision against the model's recommendation; name their "
                "two columns with --decision and --recommendation"
            )


def read_recommendations(
    spec: Attribute, table: Table, options: AuditOptions
) -> tuple[Attribute, list[str]]:
    """The attribute with an alias for each of the column's words, and notices of what they mean."""
    column = table.require(*attribute_paths(RECOMMENDATION, options.definition))
    sizes = sum(table.each(partial(_count_words, column)), Counter[str]())
    read = attribute_reader(RECOMMENDATION, spec)
    words = sorted(word for word in sizes if not is_nothing(word) and read(word) is not None)
    configured = {fold(spell(alias)): fold(spell(to)) for alias, to in spec.aliases.items()}
    meanings = {word: configured[word] for word in words if word in configured}
    meanings = _meanings([w for w in words if w not in meanings], column, options) | meanings

    unknown = [word for word in words if word not in meanings]
    if unknown and not {PASS, FAIL} <= {*meanings.values()}:
        raise InputError(
            f"the recommendations in column {column} include {', '.join(map(quote, unknown[:10]))}"
            f"; say what each is with --positive {column}=V or --negative {column}=V"
        )
    readings = "; ".join(f"{quote(word)} is {meanings[word]}" for word in sorted(meanings))
    notices = [f"In {column}, the model's recommendation {readings}."] if meanings else []
    if missing := sum(size for word, size in sizes.items() if word not in meanings):
        notices.append(
            f"{missing:,} of the file's {sizes.total():,} rows have no recommendation that can be "
            "read, and are in no rate of overrides."
        )
    return spec.model_copy(update={"aliases": meanings}), [*notices, _NOT_ESTABLISHED]


def _meanings(words: Sequence[str], column: str, options: AuditOptions) -> dict[str, str]:
    """`pass`, `fail` or `refer` for each word that says one of them."""
    model = options.definition
    sides = []
    for keyword in ("positive", "negative"):
        texts = getattr(options, keyword)
        for text in texts:
            if only_for_column([text], column) and not named_words([text], column, words):
                raise InputError(f"--{keyword} {quote(text)} has no effect, since no row holds it")
        of_decisions = getattr(model.decision_values, keyword, ())
        sides.append(named_words([*texts, *of_decisions], column, words))
    return recommendation_words(words, model, *sides)


def _count_words(column: str, piece: Piece) -> Counter[str]:
    sizes = Counter[str]()
    for raw in piece.batches():
        readable = raw.take(np.delete(np.arange(len(raw)), [*raw.unread]))
        values, codes = distinct(readable[column])
        for value, size in zip(values, np.bincount(codes, readable.sizes), strict=False):
            if size:
                sizes["" if value is None else fold(spell(value))] += int(size)
        if len(sizes) > _MOST_WORDS:
            raise InputError(
                f"column {column} has over {_MOST_WORDS} different values. A recommendation is a "
                "pass or a fail, so cut a score where the model does, in a column of its own"
            )
    return sizes
