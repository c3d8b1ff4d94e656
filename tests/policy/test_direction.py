"""Nobody is called worse off, and no `ok` rests on a guess, until `favourable` is stated."""

import pytest

from fairgauge.config.model import Model
from fairgauge.policy.evaluate.describing import findings_of
from fairgauge.policy.evaluate.evaluator import Circumstances, assess_once
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.report.old_formats import OLD_CIRCUMSTANCES
from support.project import HOUR, NOW, decisions, policy_text
from support.verdicts import counts_of, judge, row, statuses

RATIO = {"min_ratio": 0.8}
# As flags, F is cleared at 0.70 times the rate of M. As offers, M gets them at 0.83 times F's.
FLAGS = row(1440, 2000, sex="F"), row(1200, 2000, sex="M")
CLASSES = {"threshold": None, "classes": ["approve", "refer", "deny"]}


def verdicts_of(project):
    project.evaluate()
    return project.workspace.status(None, project.now)["verdicts"]


def send_classes(project, **shares):
    for sex, sizes in shares.items():
        classes = project.workspace.config.models["hiring"].classes
        for name, size in zip(classes, sizes, strict=True):
            events = decisions(0, size, sex=sex, time=NOW - HOUR)
            project.send(*(event | {"decision": name} for event in events))


def test_an_ok_that_only_one_reading_gives_is_unknown_and_names_the_line():
    assert statuses(RATIO, *FLAGS) == {"F": "ok", "M": "ok"}
    assert statuses(RATIO, *FLAGS, favourable="negative") == {"F": "breach", "M": "ok"}
    found = judge(RATIO, *FLAGS, favourable=None)
    assert (found["F"]["status"], found["M"]["status"]) == ("unknown", "ok")
    assert "`favourable: positive` or `favourable: negative`" in found["F"]["reason"]
    assert "models.hiring" in found["F"]["reason"]
    assert found["F"]["summary"].startswith("The selection rate of the F group")


def test_a_breach_stays_a_breach_and_says_only_who_is_higher():
    rows = row(300, 1000, sex="F"), row(600, 1000, sex="M")
    found = judge(RATIO | {"reference": {"sex": "F"}}, *rows, favourable=None)["M"]
    assert (found["status"], found["higher"], found["worse_off"]) == ("breach", {"sex": "M"}, None)
    assert not found["direction_known"]
    assert "worse" not in found["summary"]


@pytest.mark.parametrize(
    "rule",
    [
        {"metric": "selection_rate", "reference": "largest", "min_ratio": 0.8},
        {"metric": "selection_rate", "min_ratio": 0.8},
        {"metric": "favourable_rate", "max_difference": 0.15},
        {"metric": "favourable_rate", "min_ratio": 0.6},
    ],
)
def test_an_ok_that_both_readings_give_stays(rule):
    assert statuses(rule, *FLAGS, favourable=None) == {"F": "ok", "M": "ok"}


@pytest.mark.parametrize("evidence", ["observed", "significant"])
@pytest.mark.parametrize("direction", ["both", "adverse"])
@pytest.mark.parametrize("reference", ["best", "largest", "overall", {"sex": "M"}])
@pytest.mark.parametrize("metric", ["selection_rate", "favourable_rate", "tpr", "fpr"])
def test_unstated_is_ok_exactly_where_both_statements_are(metric, reference, direction, evidence):
    rule = RATIO | {"metric": metric, "reference": reference}
    rule |= {"direction": direction, "evidence": evidence}
    rows = [
        row(tp=tp, fp=fp, fn=500 - tp, tn=500 - fp, sex=sex)
        for sex, tp, fp in (("F", 450, 300), ("M", 400, 200), ("X", 250, 150), ("Y", 380, 230))
    ]
    unstated, positive, negative = (
        statuses(rule, *rows, favourable=side) for side in (None, "positive", "negative")
    )
    for group, status in unstated.items():
        is_doubtful = positive[group] == "ok" != negative[group]
        assert status == ("unknown" if is_doubtful else positive[group])


def test_a_value_has_its_own_direction(project):
    rule = {"metric": "mean", "of": "apr", "max_difference": 1, "reference": {"sex": "M"}}
    project.policy(rule | {"direction": "adverse"})
    project.configure({"values": ["apr"]})
    project.send(*decisions(20, 40, sex="F", apr=9), *decisions(20, 40, sex="M", apr=6))
    women = verdicts_of(project)[0]
    assert women["status"] == "unknown"
    assert "`favourable: lower` to models.hiring.values.apr" in women["reason"]
    for way, status in (("lower", "breach"), ("higher", "ok")):
        project.configure({"values": {"apr": {"favourable": way}}})
        assert verdicts_of(project)[0]["status"] == status


def test_ranks_have_a_known_direction(project):
    project.configure({"threshold": None, "favourable": None, "rank": {"top": 1}})
    project.policy(RATIO, RATIO | {"name": "seen", "metric": "exposure"})
    ranked = [("F", 1)] * 30 + [("F", 9)] * 170 + [("M", 1)] * 170 + [("M", 9)] * 30
    project.send(*({"id": n, "sex": sex, "rank": rank} for n, (sex, rank) in enumerate(ranked)))
    found = verdicts_of(project)
    assert [v["status"] for v in found] == ["breach", "breach", "ok", "ok"]
    assert [v["worse_off"]["group"] for v in found[:2]] == [{"sex": "F"}] * 2


@pytest.mark.parametrize("favourable", [None, "positive"])
def test_classes_without_a_favourable_one_name_nobody(project, favourable):
    project.configure(CLASSES | {"favourable": favourable})
    project.policy(RATIO)
    send_classes(project, F=(30, 30, 140), M=(120, 30, 50))
    found = verdicts_of(project)
    assert not any(v["worse_off"] for v in found)
    by_class = {(v["class"], v["group"]["sex"]): v for v in found}
    assert by_class["approve", "F"]["status"] == "breach"
    assert by_class["refer", "F"]["status"] == "ok"
    assert "`favourable: CLASS`" in by_class["deny", "F"]["reason"]
    assert "approve, refer, deny" in by_class["deny", "F"]["reason"]


@pytest.mark.parametrize(
    ("favourable", "counted"), [("Approve", "approve"), (["approve", "refer"],) * 2]
)
def test_the_favourable_rate_is_that_of_the_favourable_classes(project, favourable, counted):
    project.configure(CLASSES | {"favourable": favourable})
    project.policy(RATIO)
    send_classes(project, F=(30, 30, 140), M=(120, 30, 50))
    women, men = verdicts_of(project)
    assert (women["class"], women["status"], men["status"]) == (counted, "breach", "ok")
    assert women["worse_off"]["group"] == {"sex": "F"}


def test_a_class_that_nobody_wants_is_never_held_against_those_who_get_it_least(project):
    project.configure(CLASSES | {"favourable": "approve"})
    project.policy(RATIO | {"metric": "selection_rate", "direction": "adverse"})
    # Men are referred more often, but only because they are seldom denied.
    send_classes(project, F=(50, 10, 140), M=(120, 60, 20))
    found = {(v["class"], v["group"]["sex"]): v for v in verdicts_of(project)}
    assert [found["deny", sex]["status"] for sex in "FM"] == ["breach", "ok"]
    named = [v["worse_off"]["group"] for v in found.values() if v["worse_off"]]
    assert named == [{"sex": "F"}]


@pytest.mark.parametrize("metric", ["tpr", "fnr", "npv", "for"])
def test_the_group_whose_flags_are_missed_more_is_not_the_one_worse_off(metric):
    rows = [row(sex="F", tn=100, fn=100, tp=100), row(sex="M", tn=100, fn=10, tp=100)]
    rule = {"metric": metric, "min_ratio": 0.8, "reference": {"sex": "M"}}
    policy = PolicyFile.parse(policy_text(rule), "p").policy

    def worse_off(circumstances):
        judged = policy, policy.rules[0], "m", Model(favourable="negative"), counts_of(rows)
        return findings_of(assess_once(*judged, circumstances=circumstances), False)[0].worse_off

    assert worse_off(Circumstances()).group == {"sex": "M"}
    in_old_bundles = "F" if metric in ("npv", "for") else "M"
    assert worse_off(OLD_CIRCUMSTANCES[3]).group == {"sex": in_old_bundles}


def test_all_the_other_classes_together_say_who_is_worse_off():
    rule = {"metric": "selection_rate", "class": ["deny", "refer"]}
    (parsed,) = PolicyFile.parse(policy_text(rule), "p").policy.rules
    (metric,) = Measurement.bind(
        parsed, Model(classes=CLASSES["classes"], favourable="approve")
    ).metrics
    assert (metric.lower_is_better, metric.says_who_is_worse_off) == (True, True)


@pytest.mark.parametrize(
    ("favourable", "rule", "words"),
    [
        ("approve", {"class": "deny"}, "is not favourable in model hiring"),
        ("negative", {"class": "deny"}, "the classes that people want instead of negative"),
        (None, {"direction": "adverse"}, "give the model `favourable`"),
        ("approve", {"metric": "fpr", "class": ["approve", "deny"], "direction": "adverse"}, "mix"),
    ],
)
def test_a_rule_that_takes_a_class_the_wrong_way_is_refused(project, favourable, rule, words):
    project.configure(CLASSES | {"favourable": favourable})
    project.policy(RATIO | rule)
    assert words in project.run("rules", "check").err


def test_a_model_cannot_call_every_class_favourable():
    with pytest.raises(ValueError, match="names every class"):
        Model(classes=["a", "b"], favourable=["a", "b"])
