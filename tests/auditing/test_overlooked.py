"""A plain audit says so in its headline if the file looks like pairs, weights or a funnel."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairgauge

PAIRS, WEIGHTS, FUNNEL = "look like pairs", "are not weighted", "looks like a funnel"


def signs(data, **options):
    headline = repr(fairgauge.audit(data, "name", favourable="positive", charts=False, **options))
    return [sign for sign in (PAIRS, WEIGHTS, FUNNEL) if sign in headline]


def paired(names=("White", "Black"), cases=200):
    rows = [(f"cv{cv}", name, cv % 2) for name in names for cv in range(cases)]
    return pd.DataFrame(rows, columns=["cv", "name", "decision"])


@pytest.mark.parametrize(
    "frame",
    [
        paired(),
        paired(("White", "Black", "Asian")),
        paired(("White", "Black") * 3),
        paired().iloc[5:],
        paired().assign(name=["White"] * 200 + ["Black"] * 100 + ["Asian"] * 100),
        pa.table(paired().assign(reply=[{"tokens": [1, 2]}] * 400)),
    ],
)
def test_pairs_are_noticed(frame):
    assert signs(frame) == [PAIRS]


def test_the_notice_names_the_option_which_then_silences_it(tmp_path):
    paired().to_csv(file := tmp_path / "graded.csv", index=False)
    assert "--pair cv tests for it" in " ".join(fairgauge.audit(file, "name").notes)
    assert signs(file, pair="cv") == []


@pytest.mark.parametrize("rows_an_id", [1, 2, 4, 10])
def test_ids_that_groups_share_by_chance_are_no_pairs(rows_an_id):
    shuffled = np.random.default_rng(0).permutation(400) // rows_an_id
    assert signs(paired().assign(cv=shuffled)) == []


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        (["Sample Weight"], {}, [WEIGHTS]),
        (["weight"], {"weight": "weight"}, []),
        (["body_weight", "interview_score", "offer"], {}, []),
        (["screened", "offer"], {"decision": "screened"}, [FUNNEL]),
        (["screened", "offer"], {"stage": ["screened", "offer"]}, []),
        (["stage"], {}, [FUNNEL]),
        (["stage"], {"model_column": "stage"}, [FUNNEL]),
    ],
)
def test_weights_and_stages_are_noticed_by_their_names(columns, options, expected):
    frame = paired().drop(columns="cv").assign(**dict.fromkeys(columns, 1))
    assert signs(frame, **options) == expected
