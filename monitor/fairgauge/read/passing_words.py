"""Which words of a column say that someone passed: a funnel's stage, or a model's screening."""

from collections.abc import Collection, Iterable, Sequence

from fairgauge.base.groups import fold, spell
from fairgauge.config.model import Model
from fairgauge.measure.overrides import FAIL, PASS, REFER
from fairgauge.read.decision_words import sense_of
from fairgauge.read.tables.header import for_column, loose
from fairgauge.read.values import USUAL_WORDS, binary_reader

_UNDECIDED = ("pending", "withdrawn", "withdrew", "in_progress", "scheduled", "open", "tbd")


def is_undecided(word: str) -> bool:
    """Whether a word says that there is no result, or none yet."""
    return loose(word) in _UNDECIDED or sense_of(word) == "defers"


def named_words(option: Sequence[str], column: str, words: Iterable[str]) -> set[str]:
    """Those of a column's folded words that `--positive` or `--negative` names."""
    return {fold(spell(text)) for text in for_column(option, column)}.intersection(words)


def passing_words(
    words: Collection[str],
    positive: Collection[str] = (),
    negative: Collection[str] = (),
    *,
    positive_passes: bool = True,
) -> dict[str, bool]:
    """Whether each of some folded words is a pass. A word that says neither is left out.

    `positive` and `negative` are the words that the user has explained. With one other word
    beside the positive ones, that word is negative.

    >>> passing_words(["hired", "0", "withdrawn"])
    {'hired': True, '0': False}
    >>> passing_words(["1", "2"], positive=["2"])
    {'2': True, '1': False}
    """
    passes = dict.fromkeys(positive, positive_passes) | dict.fromkeys(negative, not positive_passes)
    others = [word for word in words if word not in passes and not is_undecided(word)]
    if positive and not negative and len(others) == 1:
        return passes | {others[0]: not positive_passes}
    for word in others:
        if sense := sense_of(word):
            passes[word] = sense in ("grants", "clears")
        elif word in USUAL_WORDS:
            is_positive = binary_reader("", None)(word) == 1
            # Where another word is the positive one, what 1 means is anyone's guess.
            if not (positive and is_positive):
                passes[word] = is_positive == positive_passes
    return passes


def recommendation_words(
    words: Collection[str],
    model: Model,
    positive: Collection[str] = (),
    negative: Collection[str] = (),
) -> dict[str, str]:
    """`pass`, `fail` or `refer` for each of some folded words that says one of them."""
    positive_passes = model.favourable_side == "positive"
    passes = passing_words(words, positive, negative, positive_passes=positive_passes)
    referrals = {word: REFER for word in words if sense_of(word) == "defers"}
    return referrals | {word: PASS if is_pass else FAIL for word, is_pass in passes.items()}
