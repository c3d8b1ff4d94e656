"""`audit --adjust-for`: whether a gap remains after a regression on other columns."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import fairgauge
from fairgauge.auditing import terms
from support.project import policy_text, run

TERMS = ["fico", "dti", "channel"]


def lender(harm=0.0, rows=3000, shape=lambda score: score, lower_by=0.8, seed=0):
    """Black applicants have lower scores. `harm` lowers their log odds and raises their price."""
    random = np.random.default_rng(seed)
    race = random.choice(["White", "Black", "Asian"], rows, p=[0.6, 0.25, 0.15])
    black = race == "Black"
    score, dti = random.normal(0, 1, (2, rows)) - np.outer([lower_by, 0], black)
    channel = random.choice(["branch", "broker", "web"], rows)
    merit = 1.5 * shape(score) - 0.4 * dti - 0.5 * (channel == "broker") - harm * black
    return pd.DataFrame(
        {
            "race": race,
            "sex": random.choice(["F", "M"], rows),
            "fico": (700 + 50 * score).round(),
            "dti": (35 + 8 * dti).round(),
            "channel": channel,
            "approved": (0.5 + merit > random.logistic(0, 1, rows)).astype(int),
            "apr": (7 - merit / 4 + random.normal(0, 0.2 + 0.2 * black)).round(2),
        }
    )


FAIR, UNFAIR = lender(), lender(harm=1.5)
PRICE = {"decision": None, "value": "apr", "favourable": "lower"}


def audited(data, attributes="race", **options):
    usual = {"decision": "approved", "favourable": "positive", "adjust_for": TERMS}
    return fairgauge.audit(data, attributes, **usual | options)


def verdicts(data, attributes="race", **options):
    return json.loads(audited(data, attributes, **options).render("json"))["verdicts"]


def black(data, metric=None, **options):
    found = (v for v in verdicts(data, **options) if v["group"] == {"race": "Black"})
    return next(v for v in found if metric in (None, v["metric"]))


def by_statsmodels(rows, outcome="approved", terms="fico + dti + channel"):
    """The fit, and the name of the Black applicants' coefficient."""
    formula = f"{outcome} ~ C(race, Treatment('White')) + {terms}"
    name = "C(race, Treatment('White'))[T.Black]"
    if outcome == "apr":
        return smf.ols(formula, rows).fit(cov_type="HC1"), name
    return smf.logit(formula, rows).fit(cov_type="HC0", disp=False), name


def saved(tmp_path, rows, **options):
    rows.to_csv(tmp_path / "loans.csv", index=False, **options)
    return tmp_path / "loans.csv"


def policy(tmp_path, *rules):
    usual = {"model": "*", "metric": "selection_rate", "by": ["race"], "evidence": "significant"}
    (tmp_path / "policy.yaml").write_text(policy_text(*(usual | rule for rule in rules)))
    return tmp_path / "policy.yaml"


MANY = "pirat,hirat,lvrat,chist,mhist,phist,insurance,selfemp"


@pytest.mark.parametrize(
    ("columns", "bins", "coefficient", "odds_ratio", "gap"),
    [
        ("pirat", None, 1.272782, 3.5708, 0.260677 - 0.094275),
        (MANY, None, 0.725586, 2.0659, 0.171715 - 0.107096),
        (MANY, {"lvrat": [0.8, 0.9500001]}, 0.688423, 1.9906, 0.060169),
    ],
)
def test_boston_has_its_published_figures(data, columns, bins, coefficient, odds_ratio, gap):
    options = {"decision": "deny", "favourable": "negative", "adjust_for": columns, "bins": bins}
    found = verdicts(data / "boston_hmda.csv", "afam", **options)[1]
    assert (found["group"], found["regression"]["rows"]) == ({"afam": "yes"}, 2380)
    assert found["regression"]["coefficient"] == approx(coefficient, abs=1e-6)
    assert found["regression"]["odds_ratio"] == approx(odds_ratio, abs=1e-4)
    assert found["value"] - found["reference_value"] == approx(gap, abs=2e-6)
    assert found["unadjusted"]["value"] == 96 / 339


@pytest.mark.parametrize(("outcome", "options"), [("approved", {}), ("apr", PRICE)])
def test_the_figures_are_those_of_statsmodels(outcome, options):
    found, (fit, name) = black(UNFAIR, **options), by_statsmodels(UNFAIR, outcome)
    assert (found["status"], found["adjust_for"]) == ("breach", TERMS)
    assert "control_for" not in found
    assert found["regression"]["coefficient"] == approx(fit.params[name], rel=1e-6)
    assert found["regression"]["standard_error"] == approx(fit.bse[name], rel=1e-6)
    averages = [fit.predict(UNFAIR.assign(race=race)).mean() for race in ("Black", "White")]
    assert [found["value"], found["reference_value"]] == approx(averages, rel=1e-6)
    assert found["unadjusted"]["value"] == approx(UNFAIR[UNFAIR.race == "Black"][outcome].mean())


def test_the_interval_is_that_of_the_delta_method(tmp_path):
    rows = UNFAIR[UNFAIR.race != "Asian"]
    margins = by_statsmodels(rows)[0].get_margeff(dummy=True)
    found = black(rows, rules=policy(tmp_path, {"max_difference": 0.05}))
    assert found["interval"] == approx(margins.conf_int()[0], abs=0.001)


def test_a_gap_that_the_terms_explain_is_ok_and_says_so():
    assert black(FAIR, adjust_for=None)["status"] == "breach"
    found = black(FAIR)
    assert (found["status"], found["explained_by_control"]) == ("ok", "ratio")
    assert "check that no term is a stand-in for the group" in found["summary"]


def test_a_surcharge_is_found_among_numbers_that_never_repeat():
    random = np.random.default_rng(3)
    rows = FAIR.assign(ltv=random.uniform(0.5, 1, len(FAIR)))
    price = 5 + rows.ltv + rows.dti / 100 + 0.255 * (rows.race == "Black")
    rows["apr"] = price + random.normal(0, 0.05, len(rows))
    found = black(rows, **PRICE, adjust_for=["ltv", "dti"])
    assert (found["status"], found["difference"]) == ("breach", approx(0.255, abs=0.005))
    assert found["regression"]["odds_ratio"] is None


@pytest.mark.parametrize(
    ("harm", "sign", "words"),
    [(0, -1, "past the limit, and with splines"), (1.3, 1, "within the limit, and with splines")],
)
def test_a_curve_can_neither_make_up_a_gap_nor_hide_one(harm, sign, words):
    rows = lender(harm, 8000, shape=lambda score: sign * (score - 0.3) ** 2, lower_by=1.3)
    found = black(rows, **PRICE)
    assert found["status"] == "unknown"
    assert words in found["reason"]


def test_a_second_fit_that_is_far_from_the_first_must_confirm_it_with_its_whole_range():
    rows = lender(0, 8000, shape=lambda score: -((score - 0.3) ** 2), lower_by=1.3)
    rows["apr"] += 0.22 * (rows.race == "Black")
    found = black(rows, **PRICE)
    assert found["status"] == "unknown"
    assert "too near it to confirm that" in found["reason"]


def test_a_breach_must_pass_its_test_in_the_second_fit_too_however_slight_the_curve():
    found = black(lender(0.6, 4000, shape=lambda score: np.minimum(score, 0.5), seed=5))
    assert (found["status"], found["ratio"]) == ("unknown", approx(0.705, abs=0.001))
    assert "too near it to confirm that" in found["reason"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: r.assign(approved=1 * (r.fico > 680)), "foretell all or nearly all"),
        (lambda r: r.assign(channel=np.where(r.approved, "yes", "no")), "foretell all or nearly"),
        (lambda r: r.assign(approved=r.approved * (r.race != "Black")), "is 0 of 7"),
        (lambda r: r.assign(approved=r.approved | (r.race == "White")), "rate of race White is"),
        (lambda r: r.assign(channel=r.race), "the groups hardly overlap: about 0%"),
        (lambda r: r.assign(dti=1 * (r.race == "Black")), "the groups hardly overlap: about 0%"),
        (lambda r: lender(lower_by=5), "the groups hardly overlap"),
        (lambda r: lender(lower_by=2.2), "(an `ok` takes 80%)"),
        (lambda r: r.assign(approved=1 * (r.index >= 20)), "too few rows with the rarer outcome"),
        (
            lambda r: r.assign(channel=r.channel.mask((r.approved == 0) & (r.index % 5 > 0), "no")),
            "above all channel, foretell 8",
        ),
    ],
)
def test_what_a_regression_cannot_tell_is_unknown(change, words):
    found = black(change(FAIR))
    assert found["status"] == "unknown"
    assert words in found["reason"]


def test_a_term_that_is_made_from_the_value_gives_no_ok():
    found = black(UNFAIR.assign(dti=UNFAIR.apr * 100), **PRICE)
    assert found["status"] == "unknown"
    assert "above all dti, give the value all but exactly" in found["reason"]


def test_one_group_without_an_answer_does_not_stop_the_others():
    rows = UNFAIR.assign(approved=UNFAIR.approved.mask(UNFAIR.race == "Asian", 1))
    fit, name = by_statsmodels(rows[rows.race != "Asian"])
    found = black(rows)
    assert found["status"] == "breach"
    assert found["regression"]["coefficient"] == approx(fit.params[name], abs=1e-5)


def test_a_rare_category_without_a_refusal_costs_nothing():
    is_staff = (UNFAIR.approved == 1) & (UNFAIR.index < 12)
    found = black(UNFAIR.assign(channel=UNFAIR.channel.mask(is_staff, "staff")))
    fit, name = by_statsmodels(UNFAIR[~is_staff])
    assert found["regression"]["coefficient"] == approx(fit.params[name], abs=1e-5)
    assert found["regression"]["standard_error"] == approx(fit.bse[name], abs=1e-5)
    assert (found["status"], found["regression"]["rows"]) == ("breach", len(UNFAIR))


def test_collinear_and_constant_terms_change_nothing():
    rows = UNFAIR.assign(both=UNFAIR.fico + UNFAIR.dti, copy=UNFAIR.channel, year=2026, bank="us")
    found = black(rows, adjust_for=[*TERMS, "both", "copy", "year", "bank"])
    assert found["interval"] == approx(black(UNFAIR)["interval"])


def test_numbers_as_spreadsheets_save_them_give_the_same_result(tmp_path):
    rows = UNFAIR.assign(
        fico=[f"${number * 100:,.2f}" for number in UNFAIR.fico],
        dti=[f"{number:.0f}%" for number in UNFAIR.dti],
        channel=UNFAIR.channel.mask(UNFAIR.index % 2 == 0, UNFAIR.channel.str.upper() + " "),
    )
    found = black(saved(tmp_path, rows.sample(frac=1, random_state=0), sep=";"))
    assert found["regression"] == approx(black(UNFAIR)["regression"])


def test_rows_that_are_spelt_alike_each_count(tmp_path):
    found = black(saved(tmp_path, UNFAIR), adjust_for="channel")
    fit, name = by_statsmodels(UNFAIR, terms="channel")
    assert found["regression"]["standard_error"] == approx(fit.bse[name])


@pytest.mark.parametrize(
    ("text", "missing", "words"),
    [
        ("", None, "no fico to adjust for"),
        ("NA", None, "no fico to adjust for"),
        ("Exempt", None, "fico 'Exempt' is not a finite number"),
        ("8888", "fico=8888", "no fico to adjust for"),
    ],
)
def test_rows_without_a_term_are_lost_and_prevent_an_ok(tmp_path, text, missing, words):
    is_blank = (FAIR.race == "Black") & (FAIR.index < 200)
    path = saved(tmp_path, FAIR.assign(fico=FAIR.fico.astype(str).mask(is_blank, text)))
    result = audited(path, missing=missing)
    assert not result.complete
    assert any(f"{is_blank.sum()} lost: {words}" in note for note in result.notes)
    found = black(path, missing=missing)
    assert (found["status"], found["regression"]["rows"]) == ("unknown", (~is_blank).sum())
    assert "of the 734 rows of race Black lack a term" in found["reason"]
    assert found["unadjusted"] == black(FAIR)["unadjusted"]


def test_a_few_blanks_that_are_many_of_the_refusals_prevent_an_ok():
    rows = FAIR.assign(approved=1 * (FAIR.index % 41 > 0))
    refused = rows.index[(rows.race == "Black") & (rows.approved == 0)][:5]
    approved = rows.index[(rows.race == "Black") & (rows.approved == 1)][:5]
    assert black(rows.assign(fico=rows.fico.drop(approved)))["status"] == "ok"
    found = black(rows.assign(fico=rows.fico.drop(refused)))
    assert found["status"] == "unknown"
    assert "of race Black with the rarer outcome lack a term" in found["reason"]


@pytest.mark.parametrize("race", ["Black", "White"])
def test_a_group_that_has_no_terms_is_named(race):
    found = black(FAIR.assign(channel=FAIR.channel.mask(FAIR.race == race)))
    assert found["status"] == "unknown"
    assert f"rows of race {race} have every term" in found["reason"]


def test_a_gap_among_the_group_s_own_people_is_not_thinned_out_by_everyone_else():
    rows = lender(harm=1.2, rows=6000, shape=lambda score: score + 2, lower_by=1.5)
    found, own = black(rows), rows[rows.race == "Black"]
    alike = by_statsmodels(rows)[0].predict(own.assign(race="White")).mean()
    assert found["ratio"] > 0.8 > own.approved.mean() / alike
    assert found["status"] == "unknown"
    assert f"own people it is {own.approved.mean():.3f} against {alike:.3f}" in found["reason"]


def test_the_people_who_would_have_fared_better_are_counted_on_their_own_terms():
    own = UNFAIR[UNFAIR.race == "Black"]
    expected = by_statsmodels(UNFAIR)[0].predict(own.assign(race="White")).sum()
    assert black(UNFAIR)["worse_off"]["people"] == round(expected - own.approved.sum())


def test_a_significant_gap_within_the_limit_is_named():
    note = "statistically significant at 5%: race Black."
    assert note in audited(UNFAIR, min_ratio=0.3).render("html")
    assert note not in audited(FAIR).render("html")


def test_a_few_numbers_among_ranges_are_categories_as_in_hmda():
    dti = UNFAIR.dti.astype(int).astype(str).mask(UNFAIR.dti < 36, "30%-<36%")
    rows = UNFAIR.assign(dti=dti.mask(UNFAIR.dti > 45, "50%-60%").mask(UNFAIR.index < 50, "Exempt"))
    assert any("dti as 13 categories" in note for note in audited(rows).notes)
    fit, name = by_statsmodels(rows)
    assert black(rows)["regression"]["coefficient"] == approx(fit.params[name])


def test_error_rates_are_fitted_among_the_rows_that_they_are_of():
    rows = UNFAIR.assign(repaid=FAIR.approved.sample(frac=1, random_state=0).to_numpy())
    fit, name = by_statsmodels(rows[rows.repaid == 1])
    found = black(rows, "tpr", label="repaid")["regression"]
    assert (found["coefficient"], found["rows"]) == (approx(fit.params[name]), rows.repaid.sum())


def test_a_class_is_fitted_against_the_rest():
    rows = UNFAIR.assign(approved=np.where(UNFAIR.approved, "yes", UNFAIR.sex))
    found = verdicts(rows, classes="yes,F,M", favourable="yes")
    found = next(v for v in found if v["class"] == "yes" and v["group"] == {"race": "Black"})
    assert found["regression"] == approx(black(UNFAIR)["regression"])


def test_each_segment_has_a_fit_of_its_own_and_other_rules_stay_plain(tmp_path):
    by_sex = {"name": "gap", "each": ["sex"], "min_ratio": 0.8, "reference": "best"}
    rules = policy(tmp_path, by_sex, {"name": "floor", "min": 0.01})
    found = [v for v in verdicts(UNFAIR, rules=rules) if v["group"] == {"race": "Black"}]
    rows = [v.get("regression", {}).get("rows") for v in found]
    assert rows == [(UNFAIR.sex == "F").sum(), (UNFAIR.sex == "M").sum(), None]
    assert [v["status"] for v in found] == ["breach", "breach", "ok"]
    notes = audited(UNFAIR, rules=rules).notes
    assert any(note.startswith("Rule floor is judged without --adjust-for") for note in notes)


def test_intersections_are_groups_and_small_ones_are_unknown():
    rows = UNFAIR.assign(sex=UNFAIR.sex.mask(UNFAIR.index < 20, "X"))
    found = [v for v in verdicts(rows, "race,sex") if v["metric"] == "selection_rate"]
    statuses = {"".join(v["group"].values()): v["status"] for v in found}
    assert [statuses[name] for name in ("BlackF", "BlackM", "BlackX")] == [
        "breach",
        "breach",
        "unknown",
    ]
    assert {v["regression"]["rows"] for v in found if "regression" in v} == {len(rows)}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"adjust_for": "Race"}, "Race: it is an attribute"),
        ({"adjust_for": "approved"}, "it is the decision"),
        (PRICE | {"adjust_for": "apr"}, "it is a value that is compared"),
        ({"decision": None, "score": "fico", "threshold": 680}, "the score that makes the"),
        ({"label": "flag", "adjust_for": "flag"}, "it is the label"),
        ({"adjust_for": "loan"}, "different texts, such as 'l0', as an id"),
        ({"adjust_for": "row"}, "it numbers the rows"),
        ({"adjust_for": "coded"}, "holds 9999 in 30 rows"),
        ({"adjust_for": "blank"}, "blank or unreadable in every row"),
        ({"adjust_for": "ficco"}, "fico"),
        ({"adjust_for": ""}, "needs the name of a column"),
        ({"adjust_for": ["dti", "DTI"]}, "names dti twice"),
        ({"adjust_for": [f"x{n}" for n in range(31)]}, "at most 30 columns"),
        ({"adjust_for": ["branch", "agent"]}, "too large: it needs 379 columns"),
        ({"control_for": "sex"}, "does not go with --control-for"),
        ({"weight": "apr"}, "does not go with --weight"),
        ({"pair": "loan"}, "does not go with --pair"),
        ({"search": True}, "does not go with --adjust-for"),
        ({"decision": None, "stage": ["flag", "approved"]}, "does not go with --stage"),
        ({"champion": "flag", "max_change": 0.1}, "does not go with --champion"),
        ({"per": "channel", "top_k": 3}, "does not go with --per"),
        ({"reference": "overall"}, "does not go with --reference overall"),
        ({"probability": ["race:A=flag", "race:B=apr"]}, "does not go with groups by probability"),
    ],
)
def test_what_has_no_sound_meaning_is_refused(options, words):
    row = FAIR.index
    rows = FAIR.assign(row=row, loan=row.map("L{}".format), flag=row % 2, blank=np.nan)
    rows = rows.assign(branch=(row % 190).map("b{}".format), agent=(row % 189).map("a{}".format))
    with pytest.raises(fairgauge.InputError, match=words):
        audited(rows.assign(coded=rows.dti.mask(row < 30, 9999)), **options)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(terms, "MAX_REGRESSION_ROWS", 2999)
    with pytest.raises(fairgauge.InputError, match="at most 2,999 rows"):
        audited(FAIR)


def test_every_format_shows_the_regression_or_refuses(tmp_path):
    result, odds_ratio = audited(UNFAIR), black(UNFAIR)["regression"]["odds_ratio"]
    options = ["-a", "race", "--decision", "approved", "--favourable", "positive"]
    printed = run("audit", saved(tmp_path, UNFAIR), *options, "--adjust-for", ",".join(TERMS))
    for text in (" ".join(printed.out.split()), result.render("html")):
        assert "After adjusting for fico, dti and channel, the Black group (race) is at a" in text
        assert "A regression does not show a cause" in text
        assert f"{odds_ratio:.2f}" in text.partition("Odds ratio")[2]
    groups = pd.read_csv(io.StringIO(result.render("csv"))).set_index("group")
    assert groups.selection_rate_adjusted_odds_ratio["Black"] == approx(odds_ratio)
    assert result.verdicts.regression_odds_ratio.min() == approx(odds_ratio)
    assert "without the control" in result.plot_disparity()._repr_svg_()
    with pytest.raises(fairgauge.InputError, match="adjust for nothing"):
        result.render("ll144")
