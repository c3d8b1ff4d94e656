"""Arrow reads the lines that share a form. It must give what reading them one by one gives."""

import json
import random

import pytest

from fairgauge.read.tables import text
from fairgauge.read.tables.named_file import NamedFile

PATHS = ["a", "b", "c", "c.x", "c.y.z", "c.0", "d.e", "absent"]
VALUES = [
    *('"F"', '""', '"Zo\u00eb"', '"2026-01-02"', r'"a\"b"', r'"\u00eb"', "null", "true", "false"),
    *("0", "7", "-3", "1.0", "0.7", "-0.0", "1e3", "2.5e-07", "0.10000000000000000555", "NaN"),
    *("9007199254740993", "123456789012345678901", "{}", "[]", "[1, 2]", '{"x": 1}', '{"x": null}'),
    *('{"x": "1", "y": {"z": 0.5}}', '{"x": null, "y": {"z": null}}', '{"x": 1, "x": 2}'),
]
ODD_LINES = ["", " ", "null", "{}", "{", '"a"', '{"a": 1} {"a": 2}', '{"b": 1, "a": 2}']


def lines(seed):
    chance = random.Random(seed)
    keys = chance.sample(["a", "B", "c", "d.e", "\u00e9", "a b", ""], chance.randint(1, 3))
    ways = {key: chance.sample(VALUES, chance.choice([1, 1, 2])) for key in keys}
    for _ in range(4):
        pairs = (f"{json.dumps(key)}: {chance.choice(ways[key])}" for key in keys)
        yield "{" + ", ".join(pairs) + "}" if chance.random() < 0.95 else chance.choice(ODD_LINES)


def read(path):
    file = text.JsonFile(NamedFile.of(path), PATHS, "utf-8")
    rows = [
        (line, str(record) if isinstance(record, Exception) else spelt(record))
        for batch in file.batches()
        for line, record in zip(batch.positions.tolist(), batch.records(), strict=True)
    ]
    return file.columns, rows


def spelt(record):
    return {key: repr(value) for key, value in record.items()}


def test_both_ways_give_the_same_records(tmp_path, monkeypatch):
    by_arrow = 0
    for seed in range(1500):
        content = "\n".join(lines(seed)) + "\n"
        if content.lstrip().startswith("{\n"):
            continue
        (path := tmp_path / "log.jsonl").write_text(content)
        by_arrow += text._read_alike(content)[1] is not None
        both = read(path)
        with monkeypatch.context() as patch:
            patch.setattr(text, "_holds", lambda *_: False)
            assert both == read(path), content
    assert by_arrow == pytest.approx(300, abs=200)
