"""The lender's yardstick: DuckDB recounts a Parquet log by sex, race, day, score and label.

Usage: duckdb_recount.py LOG. It prints how many decisions those counts hold.
"""

import json
import sys

import duckdb

duckdb.read_parquet(sys.argv[1]).to_view("log")
# The counts stay in DuckDB, since handing them to Python would only make the yardstick slower.
duckdb.execute(
    "CREATE TABLE counts AS SELECT sex, race, epoch_ms(time) // 86400000 AS day, score, label, "
    "count(*) AS n FROM log GROUP BY ALL"
)
((decisions,),) = duckdb.sql("SELECT sum(n) FROM counts").fetchall()
print(json.dumps({"decisions": decisions}))
