"""Labels that are sent to several models, of which only some decided their id."""

import itertools
import json
from types import SimpleNamespace

import pytest

from fairgauge.base.times import format_time
from fairgauge.config.service import Topic
from fairgauge.counts.ledger import Ledger
from fairgauge.read.events.topics import TopicReader
from fairgauge.workspace import repairing
from support.drops import Drops
from support.project import DAY, HIRING, HOUR, NOW, run

BOTH = ["loans", "cards"]
WHEN = format_time(NOW - 2 * HOUR)
SIZE = 80
ORDERS = [*itertools.permutations(range(3))]


@pytest.fixture
def lender(project):
    project.configure(models={name: HIRING | {"label_wait": "30d"} for name in BOTH})
    project.policy(
        {"model": "*"}, {"name": "recall", "model": "*", "metric": "tpr", "min_group_size": 10}
    )
    return project


def decided(model, prefix=None):
    return [
        {"model": model, "id": f"{prefix or model}{n}", "time": WHEN, "decision": n // 2 % 2}
        | {"sex": "FM"[n % 2]}
        for n in range(SIZE)
    ]


def outcomes(prefix, **more):
    return [{"model": BOTH, "id": f"{prefix}{n}", "label": 1} | more for n in range(SIZE)]


def ledgers(project):
    return dict(project.store.ledgers.by_model(project.now))


def statuses(project):
    project.evaluate()
    verdicts = project.workspace.status(None, project.now)["verdicts"]
    return {name: {v["status"] for v in verdicts if v["model"] == name} for name in BOTH}


def waiting(project):
    return {name: feed.waiting for name, feed in project.store.health.feeds().items()}


def as_csv(path, rows):
    names = [name for name in rows[0] if name != "model"]
    lines = [",".join(str(row[name]) for name in names) for row in rows]
    path.write_text("\n".join([",".join(names), *lines]))
    return path


@pytest.mark.each_store
@pytest.mark.parametrize("order", ["decisions first", "labels first", "together"])
def test_a_label_that_one_model_decided_is_no_loss_of_the_other(lender, order):
    # With a time, an attribute and an unread key, a label could be a decision that was renamed.
    labels = [row for name in BOTH for row in outcomes(name, time=WHEN, race="A", note="x")]
    steps = [decided("loans"), decided("cards"), labels]
    if order == "labels first":
        steps.reverse()
    for step in [[*itertools.chain(*steps)]] if order == "together" else steps:
        receipt = lender.send(*step)
        assert (receipt.accepted, receipt.duplicates, receipt.rejections) == (len(step), 0, [])
    expected = dict.fromkeys(BOTH, Ledger(3 * SIZE, 2 * SIZE, SIZE, 0, 0))
    assert ledgers(lender) == expected
    assert statuses(lender) == {name: {"ok"} for name in BOTH}
    assert waiting(lender) == dict.fromkeys(BOTH, 0)
    assert lender.send(*labels).duplicates == len(labels)
    lender.expire(after=32 * DAY)
    assert {(ledger.waiting, ledger.lost) for ledger in ledgers(lender).values()} == {(0, 0)}
    assert waiting(lender) == dict.fromkeys(BOTH, 0)
    with lender.store.read() as connection:
        for table in ("decisions", "shared_ids"):
            assert connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] == 0


@pytest.mark.each_store
def test_a_label_that_no_model_decided_waits_and_is_lost_in_each(lender):
    assert lender.send(*outcomes("nobody")).accepted == SIZE
    assert ledgers(lender) == dict.fromkeys(BOTH, Ledger(SIZE, waiting=SIZE))
    lender.expire(after=32 * DAY)
    assert ledgers(lender) == dict.fromkeys(BOTH, Ledger(SIZE, lost=SIZE))
    with lender.store.read() as connection:
        assert connection.execute("SELECT count(*) FROM shared_ids").fetchone()[0] == 0


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("label", [1, "garbled"])
def test_two_models_that_decide_one_id_both_get_its_label_or_both_lose_it(lender, order, label):
    steps = decided("loans", "x"), decided("cards", "x"), outcomes("x", label=label)
    for step in order:
        lender.send(*steps[step])
    for name, ledger in ledgers(lender).items():
        (everyone,) = lender.groups(model=name)
        assert everyone["tp"] + everyone["fn"] == (SIZE if label == 1 else 0)
        assert (ledger.waiting, ledger.lost) == (0, 0 if label == 1 else SIZE)


@pytest.mark.parametrize("labels_first", [False, True])
def test_an_unreadable_label_is_lost_only_to_the_model_that_decided_it(lender, labels_first):
    lender.send(*decided("cards"), *outcomes("cards"))
    steps = [decided("loans"), outcomes("loans", label="garbled")]
    receipts = [lender.send(*step) for step in (steps[::-1] if labels_first else steps)]
    assert sum(len(receipt.rejections) for receipt in receipts) == SIZE
    assert {name: ledger.lost for name, ledger in ledgers(lender).items()} == {
        "loans": SIZE,
        "cards": 0,
    }
    assert statuses(lender) == {"loans": {"ok", "unknown"}, "cards": {"ok"}}


@pytest.mark.parametrize("order", ORDERS)
def test_a_shared_label_hides_no_decision_that_a_model_has_lost(lender, order):
    damaged = [row | {"decision": None} for row in decided("cards", "x")[: SIZE // 2]]
    damaged += [row | {"decision": "garbled"} for row in decided("cards", "x")[SIZE // 2 :]]
    steps = decided("loans", "x"), damaged, outcomes("x")
    for step in order:
        lender.send(*steps[step])
    assert ledgers(lender)["cards"].lost >= SIZE


@pytest.mark.parametrize("removal", ["erase", "retract"])
def test_a_label_of_a_decision_that_was_taken_out_is_nobodys_loss(lender, removal):
    lender.send(*(row | {"subject": "Wilma"} for row in decided("loans")), *decided("cards"))
    labels = outcomes("loans", race="Rare", time=WHEN, note="x")
    lender.send(*labels[:40], labels[40] | {"label": "garbled"})
    period = "--from", "2026-03-01", "--to", "2026-03-03", "--model", "loans", "--reason", "r"
    how = ("--subject", "Wilma") if removal == "erase" else period
    assert lender.run(removal, *how, "--by", "me").status == 0
    receipt = lender.send(*labels)
    assert (receipt.erased + receipt.retracted, receipt.accepted) == (SIZE, 0)
    cards = ledgers(lender)["cards"]
    assert (cards.waiting, cards.lost, cards.arrived) == (0, 0, cards.counted + cards.repeats)
    if removal == "erase":
        lender.restart()
        stored = b"".join(file.read_bytes() for file in lender.folder.glob("fairgauge.db*"))
        assert b"cards7" in stored
        assert b"loans7" not in stored and b"Rare" not in stored


def test_a_topic_serves_models_with_their_own_columns_and_words(project):
    words = {"positive": ["fraud"], "negative": ["genuine"]}
    models = {
        "loans": HIRING,
        "cards": HIRING | {"label_values": words},
        "leases": HIRING | {"fields": {"id": "lease", "label": "returned"}},
    }
    project.configure(models=models)
    project.send(*decided("loans"), *decided("cards"))
    project.send({"model": "leases", "lease": "l1", "decision": 1})
    rows = [{"id": "loans0", "label": 1}, {"id": "cards0", "label": "fraud"}]
    rows += [{"lease": "l1", "returned": 0}]
    topic = Topic.model_validate({"name": "outcomes", "model": [*models]})
    messages = [
        SimpleNamespace(offset=n, timestamp=0, value=json.dumps(row).encode(), headers=[])
        for n, row in enumerate(rows)
    ]
    batch = TopicReader(topic, project.workspace.config.models, None).read(messages, "t", NOW)
    receipt = project.store.intake.commit(batch, NOW)
    assert (receipt.accepted, receipt.duplicates, receipt.rejections) == (3, 0, [])
    assert {(ledger.waiting, ledger.lost) for ledger in ledgers(project).values()} == {(0, 0)}
    assert [ledgers(project)[name].counted for name in models] == [SIZE + 1, SIZE + 1, 2]


def test_a_folder_of_outcomes_serves_several_models(project):
    drops = Drops(project)
    drops.configure(models=dict.fromkeys(BOTH, HIRING), model=BOTH)
    project.send(*decided("loans"))
    rows = [{"id": row["id"], "label": 1} for name in BOTH for row in outcomes(name)]
    drops.put("outcomes.csv", [*rows, {"id": "stray", "label": 0}])
    assert drops.settle().remarks == ()
    project.send(*decided("cards"))
    assert ledgers(project) == dict.fromkeys(BOTH, Ledger(3 * SIZE + 1, 2 * SIZE, SIZE, 1, 0))


def test_ingest_takes_one_file_of_outcomes_for_several_models(lender):
    lender.send(*decided("loans"), *decided("cards"))
    rows = [*outcomes("loans"), *outcomes("cards"), {"id": "stray", "label": 0}]
    file = as_csv(lender.folder / "outcomes.csv", rows)
    command = "ingest", file, "-c", lender.config, "--model", "loans", "--model", "cards"
    assert run(*command).out.startswith(f"{file}: 161 accepted, 0 duplicates, 0 rejected.")
    assert run(*command).out.startswith(f"{file}: 0 accepted, 161 duplicates, 0 rejected.")
    assert statuses(lender) == {name: {"ok"} for name in BOTH}
    assert waiting(lender) == dict.fromkeys(BOTH, 1)

    as_csv(file, [row | {"label": 0} for row in rows[:-1]])
    assert run(*command, "--replace", "--format", "json").json["replaced"] == 2 * SIZE
    assert [lender.groups(model=name)[0]["tp"] for name in BOTH] == [0, 0]
    assert waiting(lender) == dict.fromkeys(BOTH, 1)
    assert "did you mean 'cards'" in run(*command[:-1], "card").err


def test_a_file_must_suit_each_of_its_models(project):
    project.configure(models={"loans": HIRING, "cards": HIRING | {"fields": {"label": "fraud"}}})
    file = as_csv(project.folder / "outcomes.csv", outcomes("loans"))
    result = run("ingest", file, "-c", project.config, "--model", "loans", "--model", "cards")
    assert result.status == 2
    assert "for model cards, no column" in result.err


@pytest.mark.parametrize("configured", [True, False])
def test_send_takes_several_models(lender, service, configured, monkeypatch):
    monkeypatch.chdir(lender.rules)
    service.start()
    lender.send(*decided("loans"), *decided("cards"))
    rows = [*outcomes("loans"), *outcomes("cards"), {"id": "loans0", "label": "garbled"}]
    file = as_csv(lender.folder / "outcomes.csv", rows)
    command = ["send", file, "--url", service.url, "--model", "loans", "--model", "cards"]
    result = run(*command, *(["-c", lender.config] if configured else []))
    assert f"{file}: 160 accepted, 0 duplicates, 1 rejected." in result.out
    assert [lender.groups(model=name)[0]["tp"] for name in BOTH] == [SIZE // 2] * 2
    assert {(ledger.waiting, ledger.lost) for ledger in ledgers(lender).values()} == {(0, 0)}


def test_a_replacement_in_several_commits_answers_for_each_row_once(lender, monkeypatch):
    monkeypatch.setattr(repairing, "_EVENTS_AT_ONCE", 50)
    rows = [row | {"model": BOTH} for row in decided("loans")]
    lender.send(*rows)
    file = as_csv(lender.folder / "both.csv", [row | {"decision": 1} for row in rows])
    options = "--model", "loans", "--model", "cards", "--replace", "--format", "json"
    receipt = lender.run("ingest", file, *options).json
    assert (receipt["accepted"], receipt["duplicates"]) == (SIZE // 2, SIZE // 2)
    assert [lender.groups(model=name)[0]["selected"] for name in BOTH] == [SIZE, SIZE]
