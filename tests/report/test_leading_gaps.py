"""What an audit says first is true, and says which model it is about."""

import numpy as np
import pandas as pd

import fairgauge
from support.project import run


def terminal(frame, tmp_path, *options):
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    return run("audit", path, "--attribute", "sex", *options).out


def test_a_gap_names_its_model_even_if_the_other_has_none(tmp_path):
    frame = pd.DataFrame({"sex": np.repeat([*"FM"], 400), "fair": [0, 1] * 400})
    frame["skewed"] = [0, 0, 0, 1] * 100 + [0, 1] * 200
    result = fairgauge.audit(frame, "sex", decision=["fair", "skewed"], favourable="positive")
    (sentence,) = result.disadvantages
    assert sentence.startswith("skewed: The F group")
    assert "<b>skewed:</b> The F group (sex) is at a disadvantage" in result.render("html")
    options = "--decision", "fair", "--decision", "skewed", "--favourable", "positive"
    assert sentence in terminal(frame, tmp_path, *options)


def test_a_breach_that_is_against_nobody_is_said_before_the_tables(tmp_path):
    women, men = ["approve", "approve", "deny", "deny"], ["approve", "approve", "refer", "deny"]
    frame = pd.DataFrame({"sex": np.repeat([*"FM"], 800), "decision": women * 200 + men * 200})
    out = terminal(frame, tmp_path, "--classes", "approve,refer,deny", "--favourable", "approve")
    opening = out.partition("The share of each class")[0]
    assert "rate of class refer" in opening
    assert "rate of class deny" in opening


def test_people_who_were_wrongly_approved_would_not_have_fared_better():
    # Each group has half approved. Of the women, 100 more are approved with the label 0.
    women = [(1, 1)] * 100 + [(1, 0)] * 200 + [(0, 0)] * 200 + [(0, 1)] * 100
    men = [(1, 1)] * 200 + [(1, 0)] * 100 + [(0, 0)] * 100 + [(0, 1)] * 200
    frame = pd.DataFrame(women + men, columns=["decision", "label"])
    frame["sex"] = np.repeat([*"FM"], 600)
    sentences = fairgauge.audit(frame, "sex", favourable="positive").disadvantages
    assert len(sentences) == 2
    assert all("about 100 fewer of its decisions would have been wrong" in s for s in sentences)
