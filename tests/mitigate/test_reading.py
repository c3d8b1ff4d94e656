"""A file as people save it gives the features of a clean one, or a message that says why not."""

import pandas as pd
import pytest

from fairgauge import InputError
from fairgauge.mitigate.reading import read_people
from fairgauge.mitigate.settings import read_settings
from support.borrowers import borrowers

CLEAN = borrowers(80).drop(columns="score")


def read(data, **options):
    asked = read_settings(options)[1]
    return read_people(
        data, type(asked)(**vars(asked) | {"attributes": ["sex"], "roles": {"label": "label"}})
    )


def untidy(frame):
    frame = frame.assign(label=frame["label"].map({0: "No", 1: "YES"}))
    frame.loc[::7, ["sex", "colour"]] = frame.loc[::7, ["sex", "colour"]].map(
        lambda v: f" {v.swapcase()} "
    )
    header, rest = frame.rename(columns={"sex": "Sex"}).to_csv(index=False).split("\n", 1)
    return f"\ufeffLoans in March\n\n{header}\n,,,\n{rest}\n\n".replace("\n", "\r\n")


WRITERS = {
    "clean.csv": lambda path: CLEAN.to_csv(path, index=False),
    "with-index.csv": CLEAN.to_csv,
    "german.csv": lambda path: CLEAN.to_csv(path, index=False, sep=";", decimal=","),
    "untidy.csv": lambda path: path.write_bytes(untidy(CLEAN).encode()),
    "lines.jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    "book.xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2),
    "table.parquet": lambda path: CLEAN.to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_of_a_file_reads_as_the_frame_does(tmp_path, name):
    WRITERS[name](tmp_path / name)
    people, expected = read(tmp_path / name), read(CLEAN)
    pd.testing.assert_frame_equal(people.features, expected.features)
    assert people.groups["sex"].tolist() == CLEAN["sex"].tolist()
    assert people.labels.tolist() == CLEAN["label"].tolist()


def test_columns_that_cannot_hold_for_new_people_are_left_out_and_named():
    extra = {"id": 1, "case": range(80), "day": "2026-03-01", "name": [f"n{n}" for n in range(80)]}
    frame = CLEAN.assign(**extra, decision=CLEAN["label"])
    people = read(frame, keep="case")
    assert [*people.features] == [*CLEAN.columns[1:-1], "case"]
    assert "name (different in nearly every row)" in people.notes[-1]
    assert "case (an id)" in read(frame).notes[-1]


def test_codes_are_categories_when_the_file_the_frame_or_the_user_says_so():
    frame = CLEAN.assign(
        zip="0" + CLEAN["postcode"].astype(str), kind=pd.Categorical(CLEAN["postcode"])
    )
    features = read(frame, categorical="postcode").features
    assert [*features.select_dtypes("number")] == ["height", "left", "income"]


def test_a_word_among_numbers_is_refused_until_it_is_declared(tmp_path):
    CLEAN.assign(income=CLEAN["income"].astype(str).mask(CLEAN.index == 3, "refused")).to_csv(
        tmp_path / "a.csv"
    )
    with pytest.raises(InputError, match=r"'refused' \(column income, line 5\) is not a number"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", missing="refused").features["income"].isna().sum() == 1


def test_a_row_that_cannot_be_read_is_counted(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.to_csv(index=False) + "F,1\n")
    people = read(tmp_path / "a.csv")
    assert len(people.features) == 80
    assert people.notes[0].startswith("1 left out: the row has 2 values")
