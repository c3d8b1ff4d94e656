"""`--favourable` reaches the model as it was given, and nothing stands in for it."""

import pandas as pd
import pytest

import fairgauge

OFFERS = pd.DataFrame(
    {
        "sex": ["F", "M"] * 3,
        "decision": [1, 0, 1, 1, 0, 0],
        "band": ["Accept", "review", "reject"] * 2,
        "fee": [10, 12, 11, 13, 9, 8],
        "limit": [500, 700, 600, 400, 800, 900],
    }
)
BANDS = {"decision": "band", "classes": "Accept,review,reject"}
BOTH = {"value": ["fee", "limit"]}


@pytest.mark.parametrize(
    ("options", "of_decision", "of_values"),
    [
        ({}, None, []),
        (BANDS | BOTH, None, [None, None]),
        ({"favourable": "Negative"}, "negative", []),
        (BANDS | {"favourable": "accept"}, "Accept", []),
        (BANDS | {"favourable": "accept,review"}, ("Accept", "review"), []),
        (BANDS | BOTH | {"favourable": ["review", "lower"]}, "review", ["lower", "lower"]),
        (BOTH | {"favourable": ["lower", "positive", "higher"]}, "positive", ["lower", "higher"]),
        (BOTH | {"favourable": "limit=higher"}, None, [None, "higher"]),
        (BOTH | {"favourable": ["higher", "fee=lower"]}, None, ["lower", "higher"]),
    ],
)
def test_the_model_has_the_directions_that_were_given(options, of_decision, of_values):
    model = fairgauge.audit(OFFERS, "sex", **options)._report.definition
    assert model.favourable == of_decision
    assert [value.favourable for value in model.values.values()] == of_values


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (BANDS | {"favourable": "positive"}, "'positive' is not one of the classes"),
        (BANDS | {"favourable": "acept"}, "did you mean 'Accept'"),
        (BANDS | {"favourable": "accept,review,reject"}, "every class"),
        ({"favourable": "accept"}, "with --classes a class"),
        ({"favourable": ["positive", "negative"]}, "not both"),
        ({"favourable": "lower"}, "goes with a --value"),
        (BOTH | {"favourable": ["lower"] * 3}, "one for each"),
        (BOTH | {"favourable": "fees=lower"}, "did you mean 'fee'"),
        (BOTH | {"favourable": ["fee=lower", "fee=higher"]}, "both higher and lower"),
    ],
)
def test_a_direction_that_fits_nothing_is_refused(options, words):
    with pytest.raises(fairgauge.InputError, match=words):
        fairgauge.audit(OFFERS, "sex", **options)


@pytest.mark.parametrize(
    ("favourable", "worse_off"), [(None, None), ("positive", "M"), ("negative", "F")]
)
def test_the_highest_scores_of_each_ranking_are_not_assumed_to_be_wanted(favourable, worse_off):
    queue = pd.DataFrame(
        {"day": day, "sex": sex, "risk": risk + day / 1000}
        for day in range(200)
        for sex, risk in zip("FFMM", (0.7, 0.5, 0.3, 0.1), strict=True)
    )
    result = fairgauge.audit(queue, "sex", score="risk", per="day", top_k=2, favourable=favourable)
    assert {sentence.split()[1] for sentence in result.disadvantages} == {worse_off} - {None}
    assert bool(result.differences) == (worse_off is None)
