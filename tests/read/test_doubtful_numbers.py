"""Numbers and times that could be misread: codes, mixed notations and dates in digits."""

import numpy as np
import pandas as pd
import pytest

import fairgauge
from fairgauge.base.times import format_time, parse_time
from fairgauge.read.tables.far_numbers import Extremes
from support.project import NOW, run

RANDOM = np.random.default_rng(8)
AGES = RANDOM.integers(18, 91, 3000)
RATES = RANDOM.normal(6.5, 0.7, 3000).round(3)
INCOMES = RANDOM.lognormal(10.5, 1.3, 3000).round(-3)


def far_numbers(*parts):
    numbers, whole = RANDOM.permutation(np.concatenate(parts).astype(float)), Extremes()
    for half in np.array_split(numbers, 2):
        piece = Extremes()
        for batch in np.array_split(half, 3):
            piece.see(batch, np.ones(len(batch), int))
        whole.add(piece)
    return {far.number: far.rows for far in whole.far_numbers()}


@pytest.mark.parametrize(
    ("numbers", "codes"),
    [
        (AGES, {999: 2}),
        (AGES, {-1: 40}),
        (AGES, {-99: 5, 997: 4, 999: 60}),
        (RATES, {1111: 9000, 8888: 30}),
        (RATES, {99.99: 12}),
        (RATES, {5000: 12}),
        (RATES / 10, {-1: 7}),
        (AGES // 10, {99: 30}),
        (INCOMES, {-9: 3}),
    ],
)
def test_codes_are_found(numbers, codes):
    assert far_numbers(numbers, np.repeat([*codes], [*codes.values()])) == codes


@pytest.mark.parametrize(
    "parts",
    [
        (INCOMES,),
        (np.zeros(9000), INCOMES + 500_000),
        (np.zeros(500), RATES),
        (np.minimum(INCOMES, 99_999),),
        (np.minimum(INCOMES, 40_000), [99_999] * 50),
        (np.repeat([500, 1000, 2500, 5000, 10_000, 100_000], 200),),
        (np.repeat([9.99, 19.99, 49.99, 99.99], 200),),
        (np.repeat([-1, 0, 1, 2, 3, 4, 5], 200),),
        (np.repeat([0, 1], 200),),
        (np.repeat([0, 250], 200),),
        (RATES / 1000, np.ones(40)),
        (RATES - 6.5, [-1] * 40),
        (RATES, [9999]),
        (RANDOM.pareto(0.8, 50_000).round(),),
    ],
)
def test_ordinary_columns_have_none(parts):
    assert far_numbers(*parts) == {}


def test_real_columns_have_none(data):
    for file in sorted(data.glob("*.*")):
        if file.suffix != ".md":
            frame = pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file)
            for name, column in frame.select_dtypes("number").items():
                assert far_numbers(column.to_numpy(float)) == {}, (file.name, name)


def mean_of(cells, rows, **options):
    frame = pd.DataFrame({"g": "a", "fee": cells * rows})
    result = fairgauge.audit(frame, "g", value="fee", **options)
    return result._report.groups[0].summary.values["fee"]["mean"]


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    "cells", [["2.400", "600"], ["2.400", 600], ["€2.400", "€600"], ["£1.200", "£1.800"]]
)
def test_a_point_that_may_group_thousands_is_asked_about(cells, rows):
    with pytest.raises(fairgauge.InputError, match="--decimal"):
        mean_of(cells, rows)
    assert mean_of(cells, rows, decimal=",") == 1500


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["4.5%", "5.5"], "in every row of the column, or in none"),
        (["4%", "5"], "in every row of the column, or in none"),
        (["$40", "50 €"], "two currencies"),
        (["$1.200", "$800.50"], "--decimal"),
    ],
)
def test_two_notations_in_one_column_are_refused(cells, words, rows):
    with pytest.raises(fairgauge.InputError, match=words):
        mean_of(cells, rows)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    ("cells", "mean"),
    [
        (["6.125", "6.875", "8"], 7),
        (["4.500", "0"], 2.25),
        (["1.125", "800.875", "0.25"], 267.41667),
        (["40%", "0.6"], 0.5),
        (["$1,200.50", "799.5"], 1000),
    ],
)
def test_numbers_that_can_mean_only_one_thing_are_read(cells, mean, rows):
    assert mean_of(cells, rows) == pytest.approx(mean)


@pytest.mark.parametrize(
    ("written", "time"),
    [
        ("202601051430", "2026-01-05T14:30:00Z"),
        (202601051430, "2026-01-05T14:30:00Z"),
        (20260105143015.0, "2026-01-05T14:30:15Z"),
        (20260105, "2026-01-05T00:00:00Z"),
        (1767623400, "2026-01-05T14:30:00Z"),
        ("1767623400000", "2026-01-05T14:30:00Z"),
    ],
)
def test_a_time_in_digits_is_read_as_what_it_looks_like(written, time):
    assert format_time(parse_time(written)) == time


@pytest.mark.parametrize("rows", [3, 300])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_parts_in_two_notations_are_asked_about_in_either_order(tmp_path, names, rows):
    for name, cells in zip(names, (["1200.5", "800"], ["1200,5", "2.000"]), strict=True):
        lines = [f"{sex};{cell}" for sex in "FM" for cell in cells] * rows
        (tmp_path / f"{name}.csv").write_text("\n".join(["sex;premium", *lines, ""]))
    result = run("audit", tmp_path, "-a", "sex", "--value", "premium")
    assert result.status == 2 and "'2.000'" in result.err and "--decimal" in result.err


def test_a_wrong_time_in_digits_is_no_epoch_time():
    with pytest.raises(fairgauge.InputError, match="not a time"):
        parse_time("202613051430")


def ingest(project, frame, *options, name="log.csv"):
    frame = (
        pd.DataFrame({"time": "2026-03-01", "sex": "F", **frame}).rename_axis("id").reset_index()
    )
    path = project.folder / name
    frame.to_parquet(path) if name.endswith("parquet") else frame.to_csv(path, index=False)
    return project.run("ingest", path, *options)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
@pytest.mark.parametrize(
    ("times", "date_format"),
    [
        ([50120261400, 130120261400], "%d%m%Y%H%M"),
        ([260105140000, 260113140000], "%y%m%d%H%M%S"),
        ([2026010514, 2026011314], "%Y%m%d%H"),
    ],
)
def test_other_dates_in_digits_are_asked_about(project, times, date_format, name):
    rows = {"time": [*times, 7], "decision": 1}
    assert date_format in ingest(project, rows, name=name).err
    assert ingest(project, rows, "--date-format", date_format, name=name).status == 0
    buckets = project.full_counts().buckets.tolist()
    assert [*map(format_time, buckets)] == ["2026-01-05T14:00:00Z", "2026-01-13T14:00:00Z"]


def test_a_file_with_a_code_is_loaded_once_a_setting_says_what_it_is(project):
    rows = {"decision": 1, "fee": [*range(10, 30), 7777, 7777, "Waived"]}
    project.configure({"values": ["fee"]})
    refused = ingest(project, rows)
    assert "list it in models.hiring.values.fee.missing" in refused.err
    assert project.groups("sex") == []
    project.configure({"values": {"fee": {"missing": [7777, "waived"], "among": "some"}}})
    assert ingest(project, rows, "--format", "json").json["parts_rejected"] == 0
    project.send({"id": "live", "time": NOW, "sex": "F", "decision": 1, "fee": 7777})
    (women,) = project.groups("sex")
    assert (women["size"], women["values"]["fee"]["mean"]) == (24, 19.5)


def test_a_far_score_is_loaded_once_it_is_said_to_be_real_or_missing(project):
    rows = {"score": [*np.linspace(0.1, 0.9, 20), -1, -1]}
    assert "models.hiring.missing_scores" in ingest(project, rows).err
    project.configure({"missing_scores": [-1]})
    assert "20 accepted, 0 duplicates, 2 rejected" in ingest(project, rows).out
    project.configure()
    assert "2 accepted, 20 duplicates" in ingest(project, rows, "--real", "score=-1").out


def test_ranks_from_zero_are_loaded_once_the_model_says_so(project):
    rows = {"rank": [0, 1, 2, 3]}
    project.configure({"threshold": None, "rank": {"top": 1}})
    assert "set models.hiring.rank.first: 0" in ingest(project, rows).err
    project.configure({"threshold": None, "rank": {"top": 1, "first": 0}})
    assert ingest(project, rows).status == 0
    assert [(group["size"], group["selected"]) for group in project.groups("sex")] == [(4, 1)]


def test_the_service_says_how_to_get_an_auc_from_scores_that_share_bins(project):
    scores = np.arange(400) % 40 + 680
    labels = (np.arange(400) // 40 < (scores - 680) / 4).astype(int)
    project.policy({"metric": "auc", "min": 0.5})
    ingest(project, {"score": scores, "label": labels})
    (verdict,) = project.run("status", "--at", "2026-03-02", "--format", "json").json["verdicts"]
    assert "log (score - 680) / 40" in verdict["reason"]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"apr": [*range(10, 30), 7777, 7777]}, "list it in values.apr.missing"),
        ({"position": [0, 1, 2, 3]}, "set rank.first: 0"),
        ({"score": [0.2], "race": "A", "p_white": 0.5, "p_black": 0.5}, "only a guess"),
    ],
)
def test_init_says_what_to_check(tmp_path, columns, words):
    pd.DataFrame({"sex": "F", **columns}).to_csv(tmp_path / "sample.csv", index=False)
    assert words in run("init", tmp_path / "sample.csv", "--output", tmp_path).out


@pytest.mark.parametrize("seed", range(5))
def test_no_cell_makes_the_survey_of_a_column_fail(seed):
    random = np.random.default_rng(seed)
    pieces = [*"0159.,-+e% $\u00b2\u0663", "1" * 12, "9" * 400, "inf"]
    for _ in range(40):
        cells = ["".join(random.choice(pieces, random.integers(1, 5))) for _ in range(3)]
        frame = pd.DataFrame({"g": "a", "decision": 1, "cell": [*cells, float("inf"), 5]})
        for options in ({"value": "cell"}, {"time": "cell"}):
            try:
                result = fairgauge.audit(frame, "g", **options, charts=False)
            except fairgauge.InputError as error:
                assert "column cell" in str(error)
            else:
                assert not result.complete
