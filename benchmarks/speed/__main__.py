"""fairgauge beside its peers. Run `make benchmark-speed` on Linux, with nothing else running."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))

import adjusting
import audits
import evaluation
import extras
import folders
import from_kafka
import lender
import loading
import many_groups
import on_spark
import pages
import polling
import repairs
import replicas
import searching
import soak

PARTS = {
    "kafka": from_kafka.beside_quix,
    "kafka-wide": from_kafka.six_attributes,
    "postgres": from_kafka.on_postgres,
    "replicas": replicas.side_by_side,
    "repairs": repairs.hold_up,
    "erasures": repairs.after_erasures,
    "spark": on_spark.counting,
    "large-store": from_kafka.large_store,
    "batches": loading.in_batches,
    "tables": polling.from_a_table,
    "folders": folders.from_a_folder,
    "extras": extras.cost,
    "single-events": loading.one_by_one,
    "audit-file": audits.of_a_file,
    "audit-frame": audits.of_a_frame,
    "adjust": adjusting.ten_terms,
    "help": audits.start_up,
    "evaluation": evaluation.steady,
    "backtest": evaluation.backtest,
    "lender": lender.beside_duckdb,
    "search": searching.added_to_an_evaluation,
    "many-segments": pages.many_segments,
    "many-buckets": pages.many_buckets,
    "many-groups": many_groups.memory,
    "latency": soak.latency,
    "soak": soak.memory,
}
GROUPS = {"sources": ["tables", "folders"]}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS | GROUPS)}; by default, all")
parser.add_argument("--scale", type=float, default=1, help="a factor on the sizes, for a trial")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - PARTS.keys() - GROUPS.keys():
    parser.error(f"no such part: {', '.join(unknown)}")
for name in arguments.parts or PARTS:
    for part in GROUPS.get(name, [name]):
        PARTS[part](arguments.scale)
