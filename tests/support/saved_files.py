"""Files as people save them, and events as they spell them, for every reader to be tried on."""

import csv
import json
import random
from collections import Counter

import pandas as pd

MODEL = {"bucket": "1d", "attributes": {"sex": {}, "income": {"bins": [1500]}}}
CLEAN = (
    "id,time,score,sex,income,label\n"
    "1,2026-01-02,0.75,Zoë,1200.5,1\n"
    "2,2026-01-13,0.25,M,2000,0\n"
    "3,2026-02-01,0.5,M,900,\n"
)


def dated(*dates):
    text = CLEAN
    for old, new in zip(("2026-01-02", "2026-01-13", "2026-02-01"), dates, strict=True):
        text = text.replace(old, new)
    return text


LIKE_A_CLEAN_ONE = [
    (CLEAN, []),
    ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
    (CLEAN.replace("\n", "\r"), []),
    (CLEAN.replace(",", "\t"), []),
    (CLEAN.replace(",", " , "), []),
    ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"), []),
    ("Decisions, by sex\nExported today\n\n" + CLEAN.replace("\n", "\n\n,,,,,\n"), []),
    (CLEAN.replace("id,time,score,sex", "ID,Time, SCORE ,Sex"), []),
    (CLEAN + CLEAN.splitlines()[0], []),
    (CLEAN.replace("900,", "900").replace("1200.5", '"$1,200.50"').replace("0.75", "75%"), []),
    (dated("02/01/2026", "13/01/2026", "01/02/2026"), []),
    (dated("1/2/26 3:04 PM", "1/13/26 9:00 AM", "2/1/26 0:00"), []),
    (dated("02.01.2026", "13.01.2026", "01.02.2026"), []),
    (dated("2026/01/02", "13-Jan-2026", '"February 1, 2026"'), []),
    (dated("20260102", "2026-01-13 00:00:00 UTC", "2026-01-31T23:30:00-01:00"), []),
    (dated("01/02/2026", "2026-01-13", "02/01/2026"), ["--date-format", "%m/%d/%Y"]),
    (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
    (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
]
"""Each with the options of `ingest` that it needs."""
MISREAD = [
    ("", "the file is empty"),
    (CLEAN.splitlines()[0], "there are no rows"),
    (
        dated("03/04/2026", "04/05/2026", "01/01/2026"),
        "'03/04/2026' (column time, line 2) could",
    ),
    (dated("13/04/2026", "04/15/2026", "01/01/2026"), "--date-format"),
    (CLEAN.replace("1200.5", '"1,200"'), "--decimal"),
    (CLEAN.encode("utf-16"), "--encoding"),
    (CLEAN.replace("time", "tim"), "no column 'time' for the time; did you mean 'tim'?"),
    (CLEAN.replace("id,", "ids,"), "no column 'id' for the id; did you mean 'ids'?"),
    (CLEAN.replace("income", "sex"), "2 columns are named 'sex'"),
    (CLEAN.replace(",0\n", ",2\n"), "the labels are '1', '2'; say what they mean in"),
    (CLEAN.replace(",0\n", ",-1\n"), "models.hiring.label_values"),
    ("id,time,decision\n1,2026-01-01,approve\n2,2026-01-01,deny\n", "'approve', 'deny'"),
    (CLEAN.replace("Zoë", '"Zoë'), "line 2: a quote opens here"),
    (dated("46024", "46035", "46054.5"), "a spreadsheet's day number"),
    ("a,b\n1,2\n", "no column 'decision'"),
]
"""Each with some words of its refusal."""

SPELT_MODEL = {
    "threshold": 0.7,
    "attributes": {"sex": {"aliases": {"f": "Female"}}, "age": {"bins": [40]}, "band": {}},
}
BY = ("age", "band", "model_version", "sex")
ABSENT = object()
# For each key: what a value means, and the ways in which it may be written.
SPELLINGS = {
    "sex": {
        "female": ["Female", " FEMALE ", "f"],
        "zo\u00eb": ["Zo\u00eb", "zoe\u0308"],
        "(unknown)": [None, ABSENT, "", "Unknown", "(null)", "Sex Not Available", float("nan")],
    },
    "age": {
        "<40": [39, 39.5, "39", " 18 ", "3.9e1"],
        ">=40": [40, 40.0, "40.0"],
        "(unknown)": [None, ABSENT, "NA", "old"],
    },
    "band": {"1": [1, 1.0, "1", "1.0"], "true": [True, "TRUE"]},
    "model_version": {"1": [1, "1"], "1.0": [1.0, "1.0"], "(unknown)": [None, ABSENT, "NA"]},
    "label": {1: [1, 1.0, True, "Yes"], 0: [0, "0.0", False, "n"], None: [None, ABSENT, "NA", "?"]},
}
DECISIONS = {
    1: [{"decision": 1}, {"decision": "Y", "score": 0.1}, {"decision": True, "score": "bad"},
        {"score": 0.7}, {"score": "0.70"}, {"score": 1, "decision": None}],
    0: [{"decision": "0"}, {"decision": False, "score": 0.9}, {"score": 0.69}, {"score": "-1e-3"}],
    None: [{"decision": "perhaps"}, {"score": "NaN"}, {"decision": 1, "band": "x" * 257}],
}  # fmt: skip
TIMES = ["2026-03-01T09:30:00Z", "2026-03-01 09:30", "2026-03-01", 1772357400, "1772357400000"]


def spelt_events(seed):
    """Some events, and the right counts. Each seed uses only some spellings, so that some columns
    have one type and others are mixed."""
    chance, events, right = random.Random(seed), [], Counter()

    def some(ways):
        return {k: chance.sample(v, chance.choice([1, len(v)])) for k, v in ways.items()}

    spellings, decisions = {key: some(ways) for key, ways in SPELLINGS.items()}, some(DECISIONS)
    for number in range(300):
        meant = {key: chance.choice(list(ways)) for key, ways in spellings.items()}
        decision = chance.choice([0, 0, 1, 1, None])
        event = {"id": chance.choice([number, str(number)]), "time": chance.choice(TIMES)}
        event |= {key: chance.choice(spellings[key][meant[key]]) for key in meant}
        event |= chance.choice(decisions[decision])
        event = {key: value for key, value in event.items() if value is not ABSENT}
        if chance.random() < 0.5:
            event["attributes"] = {key: event.pop(key) for key in ("sex", "age") if key in event}
        events.append(event)
        if decision is not None:
            right[*(meant[name] for name in BY), decision, meant["label"]] += 1
    return events, right


def save(events, folder):
    """As JSON Lines, and flattened as CSV and as Parquet of texts."""
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    flat = [event | event.get("attributes", {}) for event in events]
    with (folder / "log.csv").open("w", encoding="utf-8", newline="") as file:
        names = ["id", "time", "decision", "score", *SPELLINGS]
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(flat)
    texts = pd.read_csv(folder / "log.csv", dtype=str, keep_default_na=False)
    texts.to_parquet(folder / "log.parquet")


FILES = ("log.jsonl", "log.csv", "log.parquet")
