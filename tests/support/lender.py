"""A lender's seeded data: five models in one table, their outcomes, and a sixth in files."""

import random
from datetime import UTC, datetime, timedelta

SHARES = {"loans": 8, "cards": 5, "fraud": 4, "pricing": 2, "limits": 1}
DECISIONS = (
    "CREATE TABLE decisions (decision_id varchar(20) PRIMARY KEY, model_name varchar(20), "
    "model_version varchar(9), customer_id varchar(20), action varchar(9), score float, "
    "apr float, credit_limit float, grade varchar(1), sex varchar(9), race varchar(9), "
    "age integer, created_at {time}, updated_at {time})"
)
OUTCOMES = (
    "CREATE TABLE outcomes (id integer PRIMARY KEY, decision_id varchar(20), outcome varchar(9), "
    "created_at {time})"
)


def _person(chance):
    return {
        "sex": chance.choice(["Female", "Male"]),
        "race": chance.choice(["White", "White", "Black", "Asian"]),
        "age": chance.randint(18, 80),
    }


def _result(model, chance, person):
    """Loans are approved far less often for Black applicants. The other models treat all alike."""
    luck = chance.random() - (0.3 if model == "loans" and person["race"] == "Black" else 0)
    apr, grade = round(chance.uniform(5, 20), 2), chance.choice("ABC")
    if model == "loans":
        result = {"action": "approve", "apr": apr} if luck > 0.4 else {"action": "decline"}
        return result | {"score": round(465 + 380 * luck), "grade": grade}
    if model == "cards":
        return {"action": ("deny", "refer", "approve", "approve")[int(luck * 4)], "score": luck}
    if model == "fraud":
        return {"action": "decline" if luck > 0.9 else "approve", "score": round(100 * luck)}
    if model == "pricing":
        return {"apr": apr, "grade": grade}
    return {"action": "approve" if luck > 0.5 else "decline", "score": luck}


def decision_rows(size, now=None, days=20):
    chance, now, rows = random.Random(1), now or datetime.now(UTC), []
    for number in range(size):
        (model,) = chance.choices([*SHARES], [*SHARES.values()])
        time = f"{now - timedelta(days=days * (1 - number / size), minutes=1):%Y-%m-%d %H:%M:%S}"
        row = {"decision_id": f"d{number}", "model_name": model, "model_version": "v1"}
        row["customer_id"] = f"c{chance.randrange(10 * size)}"
        row |= dict.fromkeys(["action", "score", "apr", "credit_limit", "grade"])
        person = _person(chance)
        row |= _result(model, chance, person) | person
        rows.append(row | {"created_at": time, "updated_at": time})
    return rows


def outcome_rows(decisions):
    """Whether the approved loans and limits were repaid."""
    chance = random.Random(2)
    return [
        {
            "id": number,
            "decision_id": row["decision_id"],
            "outcome": "repaid" if chance.random() < 0.9 else "defaulted",
            "created_at": row["created_at"],
        }
        for number, row in enumerate(decisions)
        if row["model_name"] in ("loans", "limits") and row["action"] == "approve"
    ]


def fill(database, size):
    """Create the tables `decisions` and `outcomes`, and return the rows of the first."""
    for statement in (DECISIONS, OUTCOMES):
        database.execute(statement.format(time=database.time_type))
    rows = decision_rows(size)
    database.insert("decisions", rows)
    database.insert("outcomes", outcome_rows(rows))
    return rows


def write_drops(folder, nights, size):
    """The nightly Parquet files of a model that flags accounts for collection."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    chance = random.Random(3)
    folder.mkdir()
    for night in range(nights):
        time = datetime.now(UTC) - timedelta(days=nights - 1 - night, hours=2)
        rows = [
            {"id": f"n{night}-{n}", "scored_at": time, "flagged": chance.random() < 0.2}
            | _person(chance)
            for n in range(size)
        ]
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{time:%Y-%m-%d}.parquet")
