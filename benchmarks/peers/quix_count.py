"""The join and the count in Quix Streams: `quix_count.py BROKER EVENTS STATE_FOLDER`.

Decisions wait in its state store under their key, with its default changelog and checkpoints. The
counts are only a dict in memory. Durable ones would need `group_by`, which sends every event
through the broker a second time, so this is the faster way to set it up.
"""

import json
import sys
import time
from collections import Counter
from datetime import datetime

from quixstreams import Application, State

broker, total, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
counts, events_read, edges = Counter(), 0, []


def join(event: dict, state: State) -> None:
    global events_read
    if (events_read := events_read + 1) in (1, total):
        edges.append(time.perf_counter())
    if events_read == total:
        app.stop()
    row = state.get("row")
    if "label" in event:
        counts[tuple(row)] -= 1
        row[-1] = event["label"]
    elif row is None:
        hour = int(datetime.fromisoformat(event["time"]).timestamp()) // 3600
        row = [hour, *event["attributes"].values(), int(event["score"] >= 0.5), None]
    else:
        return
    state.set("row", row)
    counts[tuple(row)] += 1


app = Application(
    broker_address=broker,
    consumer_group=f"quix-{time.time_ns()}",
    auto_offset_reset="earliest",
    state_dir=folder,
    loglevel="WARNING",
    consumer_extra_config={"session.timeout.ms": 6000, "heartbeat.interval.ms": 1000},
)
app.dataframe(app.topic("events", value_deserializer="json")).update(join, stateful=True)
app.run()
seconds = edges[1] - edges[0]
print(
    json.dumps({"rate": events_read / seconds, "counts": [[*k[1:], n] for k, n in counts.items()]})
)
