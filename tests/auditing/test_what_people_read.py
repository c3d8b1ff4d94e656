"""What people read of an audit: what leads, what counts as a check, and figures that add up."""

import html
import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fairgauge
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.report.block_table import block_table
from fairgauge.report.blocks import blocks, interval_in_words
from support import verdicts
from support.project import policy_text, run


@pytest.fixture
def audit(tmp_path):
    def audit(frame, *options):
        frame.to_csv(tmp_path / "log.csv", index=False)
        return run("audit", tmp_path / "log.csv", *options)

    return audit


def decisions(**selected_of):
    """For each race, how many are selected and of how many."""
    rows = [
        (race, int(person < selected))
        for race, (selected, size) in selected_of.items()
        for person in range(size)
    ]
    return pd.DataFrame(rows, columns=["race", "decision"])


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.partition("<main>")[2])).split())


def chart_words(chart):
    (axes,) = chart.figure.axes
    texts = [*axes.texts, *axes.get_yticklabels(), axes.xaxis.label]
    return "\n".join(text.get_text() for text in texts)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reference": "best"},
        {"reference": "lowest"},
        {"reference": "overall"},
        {"reference": {"race": "Caucasian"}},
        {"attributes": ["race", "sex", "age_cat"], "evidence": "observed"},
    ],
    ids=str,
)
def test_compas_leads_with_its_false_positives_against_the_largest_other_group(data, options):
    options = {"attributes": "race", "favourable": "negative", **options}
    leads = fairgauge.audit(data / "compas_aequitas.csv", **options).disadvantages
    first = next(lead for lead in leads[:2] if "(race)" in lead)
    assert first.startswith("The African-American group (race) is at a disadvantage")
    assert re.search(r"false positive rate is 44\.8%, against .*23\.5%", first)
    assert "Caucasian" in first


def test_a_gap_to_a_small_best_group_is_also_given_against_the_largest(audit, tmp_path):
    frame = decisions(A=(300, 1000), B=(1000, 2000), C=(45, 50))
    (tmp_path / "rules.yaml").write_text(policy_text({"by": ["race"], "min_ratio": 0.8}))
    options = "--rules", tmp_path / "rules.yaml", "--favourable", "positive", "--format", "json"
    of_b, of_a = audit(frame, *options).json["disadvantages"]
    assert (of_b["group"], of_b["people"], of_a["group"]) == ({"race": "B"}, 800, {"race": "A"})
    assert "30.0%, against 90.0% for the C group" in of_a["summary"]
    assert re.search(r"B group, the largest of the others, .* is 50\.0%", of_a["summary"])
    assert "largest" not in of_b["summary"]  # A is the largest of the others, and fares worse.


def test_the_summary_chart_shows_the_gap_that_concerns_most_people():
    frame = decisions(A=(1000, 2000), B=(300, 1000), C=(2, 60))
    result = fairgauge.audit(frame, "race", favourable="positive")
    assert "breach  0.60\N{MULTIPLICATION SIGN}  (1 more)\nB vs A" in chart_words(
        result.plot_summary()
    )


def test_a_reference_is_no_check_and_parities_are_shown_only_when_asked_for(audit):
    frame, options = decisions(A=(500, 1000), B=(300, 600)), ("-a", "race")
    text = audit(frame, *options).out
    assert re.search(r"race A +reference", text)
    assert text.endswith("The check found no breach.\n")
    assert "0 breach, 0 watch, 0 unknown, 1 ok" in text
    assert "parities" not in text + audit(frame, *options, "--format", "html").out
    assert audit(frame, *options, "--format", "json").json["parities"][1]["statistical"] == "breach"

    assert re.search(
        r"Named parities.*race B +breach", audit(frame, *options, "--parities").out, re.S
    )
    page = audit(frame, *options, "--parities", "--format", "html").out
    assert re.search(r"Named parities.*race B breach", words_of(page))
    assert "no effect" in audit(frame, *options, "--parities", "--format", "csv").err


def priced():
    """Three groups in different mixes of bands. Only C pays more within a band."""
    random = np.random.default_rng(0)
    mixes = {"A": (400, 400, 700), "B": (420, 120, 60), "C": (250, 150, 50)}
    rows = [
        (race, band, base + (0.7 if race == "C" else 0) + random.normal(0, 0.5))
        for race, sizes in mixes.items()
        for band, base, size in zip("xyz", (10, 8, 6), sizes, strict=True)
        for _ in range(size)
    ]
    return pd.DataFrame(rows, columns=["race", "band", "apr"])


def test_under_a_control_each_row_s_figures_subtract_to_its_gap():
    frame = priced()
    result = fairgauge.audit(frame, "race", value="apr", favourable="lower", control_for="band")
    (block,) = blocks(result._report.findings)
    table = block_table(block)
    headings = [column.heading for column in table.columns]
    reference, *others = (dict(zip(headings, row.cells, strict=True)) for row in table.rows)
    plain_mean = frame.apr[frame.race == "A"].mean()
    assert (reference["Like for like"], reference["Unadjusted"]) == ("-", f"{plain_mean:.3f}")
    assert len(others) == 2
    assert "race B" in chart_words(result.plot_disparity())  # Its verdict is of another limit.
    for row in others:
        for pair, gap in (("Like for like", "Gap"), ("Unadjusted", "Unadjusted gap")):
            value, against = map(Decimal, row[pair].split(" vs "))
            assert value - against == Decimal(row[gap])
        assert float(row["Unadjusted"].split(" vs ")[1]) == pytest.approx(plain_mean, abs=1e-3)


@pytest.mark.parametrize("shown", ["table", "html"])
def test_a_gap_that_the_control_explains_is_said_before_any_table(audit, shown):
    options = "-a", "race", "--value", "apr", "--favourable", "lower", "--control-for", "band"
    text = audit(priced(), *options, "--format", shown).out
    first_screen = words_of(text.partition("<img")[0]) if shown == "html" else text.split("──")[0]
    assert re.search(r"B group \(race\).*past the limit.*control explains the gap", first_screen)
    assert "1 gap was within the limit only like for like" in text


def audit_by_probability(size, *selected):
    """The audit of `size` people who are likely of race A, and as many who are likely of B."""
    likely = np.repeat([0.9, 0.1], size)
    decisions = np.concatenate([np.arange(size) < count for count in selected]).astype(int)
    frame = pd.DataFrame({"p_a": likely, "p_b": 1 - likely, "decision": decisions})
    probability = {"race": {"A": "p_a", "B": "p_b"}}
    return fairgauge.audit(frame, probability=probability, favourable="positive")


def test_groups_by_probability_are_marked_as_estimates_everywhere():
    result = audit_by_probability(2000, 500, 1200)
    assert "By estimate, the check found a group outside its limit." in repr(result)
    assert "is estimated to be at a disadvantage" in result.disadvantages[0]
    assert "breach  est. " in chart_words(result.plot_summary())
    assert "estimated ratio" in chart_words(result.plot_disparity())
    table = block_table(blocks(result._report.findings)[0])
    assert "Estimate" in [column.heading for column in table.columns]
    assert all("about 2,000" in row.cells for row in table.rows)


def test_the_range_of_an_estimated_rate_stops_at_what_a_rate_can_be():
    result = audit_by_probability(200, 16, 120)
    lowest = result.groups.iloc[0]
    assert lowest["selection_rate_low"] < 0 < lowest["selection_rate"]
    assert f"0.00 to {lowest['selection_rate_high']:.2f}" in words_of(result.render("html"))
    assert not re.search(r"-\d\.\d\d to ", words_of(result.render("html")))
    finding = next(f for f in result._report.findings if f.group == {"race": "A"})
    rate = replace(finding, compared="value", interval=(-0.04, 0.07))
    assert interval_in_words(rate) == "0.00 to 0.07"
    assert interval_in_words(replace(rate, value=-0.01)) == "-0.04 to 0.07"
    gap = replace(finding, compared="difference", interval=(-1.2, -0.1))
    assert interval_in_words(gap) == "-1.00 to -0.10"


def test_a_table_marks_the_groups_that_are_excepted():
    exception = {"group": {"sex": "a"}, "until": "2100-01-01", "reason": "known"}
    rows = [verdicts.row(n, 1000, sex=sex) for sex, n in (("a", 10), ("b", 20), ("c", 500))]
    found = findings_of(verdicts.assessments({"min_ratio": 0.8, "exceptions": [exception]}, *rows))
    names = {str(shown.cells[0]) for shown in block_table(blocks(found)[0]).rows}
    assert names == {"sex a (excepted)", "sex b", "sex c"}


def test_estimated_labels_are_not_called_labelled_or_stated_as_facts(audit, tmp_path):
    def scored(size, seed):
        random = np.random.default_rng(seed)
        race = random.choice(["A", "B"], size)
        score = random.beta(np.where(race == "A", 2, 4), 3).round(2)
        return pd.DataFrame({"race": race, "score": score, "label": random.random(size) < score})

    scored(6000, 1).to_csv(tmp_path / "labelled.csv", index=False)
    options = "--threshold", "0.5", "--estimate-labels", tmp_path / "labelled.csv"
    text = audit(scored(4000, 2).drop(columns="label"), "-a", "race", *options).out
    assert not re.search(r"\d labelled", text)
    assert re.search(r"8 checks were estimated from scores.*, including \d in breach", text)
