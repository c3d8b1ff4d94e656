"""`audit --search`, and what an audit says of the subgroups that it did not look into."""

import json

import pytest

import fairgauge
from fairgauge.base.errors import InputError
from support.hidden_subgroup import HARMED, applications
from support.project import run

BY = ["race", "sex", "age"]
USUAL = {"bins": {"age": [40, 62]}, "charts": False}
DECIDED = {"decision": "approved", "favourable": "positive"}


def audited(kind="approved", by=BY, **keywords):
    return fairgauge.audit(applications(kind), by, **USUAL, **keywords)


def finds(audit):
    verdicts = json.loads(audit.render("json"))["verdicts"]
    return [(v["metric"], v["segment"] | v["group"]) for v in verdicts if v.get("found")]


def test_an_audit_that_passes_says_where_it_has_not_looked(tmp_path):
    applications("approved").to_csv(tmp_path / "loans.csv", index=False)
    command = ["audit", tmp_path / "loans.csv", "--decision", "approved", "--bins", "age=40,62"]
    command += ["--favourable", "positive", *(f"--attribute={name}" for name in BY)]
    plain = run(*command).out
    assert "0 breach, 0 watch, 0 unknown" in plain
    assert plain.endswith("an intersection of these groups may still be harmed.\n")
    assert "To look for it, add --search --within channel." in plain
    assert "To look for it, add --within channel." in run(*command, "--search").out
    searched = run(*command, "--search", "--within", "channel").out
    assert "outside the limit: channel broker, age >=62, sex F." in searched
    assert "To look for" not in searched


@pytest.mark.parametrize("by", [["sex"], [["sex", "race"]]])
def test_nothing_is_said_of_intersections_where_none_was_left_out(by):
    audit = fairgauge.audit(applications("approved"), by, charts=False, **DECIDED)
    assert "intersection" not in repr(audit)


@pytest.mark.parametrize(
    ("kind", "keywords", "metrics"),
    [
        ("approved", DECIDED, ["selection_rate"]),
        ("apr", {"value": "apr", "favourable": "lower"}, ["mean"]),
        (
            "action",
            {"decision": "action", "classes": "approve,refer,deny", "favourable": "approve"},
            ["favourable_rate"],
        ),
        ("rank", {"rank": "rank", "top_k": 10}, ["exposure", "selection_rate"]),
    ],
)
def test_each_kind_of_model_is_searched(kind, keywords, metrics):
    audit = audited(kind, search=True, within="channel", **keywords)
    assert sorted(finds(audit)) == [(metric, HARMED | {"age": ">=62"}) for metric in metrics]


def test_a_ready_made_policy_searches_inside_the_segments_given():
    audit = audited(rules="lending", within="channel", **DECIDED)
    assert finds(audit) == [("favourable_rate", HARMED | {"age": ">=62"})]


def test_blank_segments_give_one_reason():
    rows = applications("approved")
    rows.loc[::10, "channel"] = None
    audit = fairgauge.audit(rows, BY, search=True, within="channel", **USUAL, **DECIDED)
    (reason,) = audit.verdicts.query("status == 'unknown'")["reason"]
    assert reason.count("their channel is blank") == 1


def test_the_page_has_a_sentence_a_table_and_a_chart():
    rows = applications("approved")
    audit = fairgauge.audit(rows, BY, bins=USUAL["bins"], search=True, within="channel", **DECIDED)
    section = audit.render("html").partition("in subgroups of race, sex and age within channel")[2]
    for part in ("<img", "channel broker, age &gt;=62, sex F", "where a gap is, and not why"):
        assert part in section


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"within": "channel"}, "add --search"),
        ({"search": True, "within": "sex"}, "also compared"),
        ({"search": True, "rules": "lending"}, "does not go with --rules"),
        ({"within": "channel", "rules": "nyc-ll144"}, "a ready-made policy's search"),
        ({"search": True, "evidence": "observed"}, "chance alone"),
        ({"search": True, "weight": "age"}, "every row as one person"),
    ],
)
def test_what_has_no_sound_meaning_is_refused(keywords, words):
    with pytest.raises(InputError, match=words):
        audited(**DECIDED, **keywords)


def test_too_many_subgroups_are_refused():
    rows = applications("approved")
    for number in range(15):
        rows[f"a{number}"] = rows.index % 2
    with pytest.raises(InputError, match=r"--search: .*500"):
        fairgauge.audit(rows, [f"a{n}" for n in range(15)], search=True, **DECIDED)


def test_a_segment_for_each_number_is_refused_with_a_fix_that_a_search_takes():
    rows = applications("approved")
    rows["income"] = rows.index + 0.5
    keywords = {"search": True, "within": "income", **DECIDED}
    with pytest.raises(InputError, match=r"^--within income holds .* --bins income=EDGE,EDGE$"):
        fairgauge.audit(rows, BY, **USUAL, **keywords)
    bins = USUAL["bins"] | {"income": [len(rows) // 2]}
    verdicts = fairgauge.audit(rows, BY, bins=bins, charts=False, **keywords).verdicts
    assert verdicts["search_subgroups"].max() > 0
