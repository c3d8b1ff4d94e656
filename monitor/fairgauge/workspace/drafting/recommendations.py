"""Finds the column in which a model advises, beside the one in which people decide."""

from collections.abc import Sequence

from fairgauge.base.groups import fold, spell
from fairgauge.config.definition import Definition
from fairgauge.read.passing_words import recommendation_words
from fairgauge.workspace.drafting.draft import Draft, Recommendation
from fairgauge.workspace.drafting.sample import Sample, is_binary, matching
from fairgauge.workspace.drafting.words import distinct_words, read_as_decisions

_NAMES = (
    r"(.*_)?recommend(ation|ed)(_.*)?",
    r"(model|system|engine|auto|automated|algorithm|ai|aus|scorecard)_(decision|result|rec)",
)


def find_recommendation(sample: Sample, columns: Sequence[str]) -> Recommendation | None:
    """The first of some columns that is named like a model's advice, and holds decisions."""
    for column in matching([*columns], *_NAMES):
        values = sample.values[column]
        if len(values) > 1 and (is_binary(values) or read_as_decisions(values)):
            return Recommendation(column, distinct_words(values))
    return None


def recommendation_settings(draft: Draft, recommendation: Recommendation) -> Definition:
    """The attribute's settings, with an alias for each word whose meaning is plain."""
    words = [fold(spell(word)) for word in recommendation.words]
    meanings = recommendation_words(words, draft.model)
    settings: Definition = {"field": recommendation.column}
    if aliases := {word: meaning for word, meaning in meanings.items() if word != meaning}:
        settings["aliases"] = aliases
    return settings
