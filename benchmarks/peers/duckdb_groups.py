"""The right answers for the lender: each group's counts and AUC in a period, by DuckDB.

Usage: duckdb_groups.py LOGS THRESHOLD FROM TO ATTRIBUTE... The times are in seconds.
"""

import json
import sys

import duckdb

logs, threshold, start, end, *by = sys.argv[1:]
group = ", ".join(by)
duckdb.read_parquet(logs).to_view("log")
figures = duckdb.sql(f"""
    WITH by_score AS (
        SELECT {group}, score, score >= {threshold} AS positive,
            sum(label) AS ones, sum(1 - label) AS zeros
        FROM log WHERE epoch(time) >= {start} AND epoch(time) < {end} GROUP BY ALL
    ), ranked AS (
        SELECT *, sum(zeros) OVER (PARTITION BY {group} ORDER BY score) - zeros / 2 AS outscored
        FROM by_score
    )
    SELECT {group},
        sum(if(positive, ones, 0)) AS tp, sum(if(positive, zeros, 0)) AS fp,
        sum(if(positive, 0, zeros)) AS tn, sum(if(positive, 0, ones)) AS fn,
        sum(ones * outscored) / (sum(ones) * sum(zeros)) AS auc
    FROM ranked GROUP BY ALL
""")
rows = [dict(zip(figures.columns, row, strict=True)) for row in figures.fetchall()]
print(json.dumps({"groups": rows}))
