"""Plays a hiring model's server: decisions go to one topic, and their labels later to another."""

import argparse
import itertools
import json
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from fairgauge.demo.hiring import HiringModel, applicants
from kafka import KafkaAdminClient, KafkaProducer

Event = dict[str, Any]

TOPICS = ("decisions", "labels")
PER_SECOND = 40
LABEL_SECONDS = 10
# Fills the policy's window, so that there are verdicts from the start.
HISTORY_SECONDS = 270
# In each cycle many women return from a career break for a while, and the model marks them down.
CYCLE_SECONDS = 1200
SHIFTED = range(60, 480)


def create_topics(broker: str) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        if missing := set(TOPICS) - set(admin.list_topics()):
            admin.create_topics(
                {name: {"num_partitions": 3, "replication_factor": 1} for name in missing}
            )


def seconds(start: float) -> Iterator[tuple[float, list[Event], list[Event]]]:
    """Each second's time, its decisions, and the labels that have come due."""
    random = np.random.default_rng(7)
    model = HiringModel(random)
    labels: deque[list[Event]] = deque([[]] * LABEL_SECONDS)
    for second in itertools.count(-HISTORY_SECONDS):
        at = start + second
        people = applicants(random, PER_SECOND, second % CYCLE_SECONDS in SHIFTED)
        ids = [uuid.uuid4().hex for _ in range(PER_SECOND)]
        columns = ids, model.scores(people).tolist(), people.female, people.age.tolist()
        decisions = [
            {"id": id_, "time": at, "score": score, "sex": "F" if female else "M", "age": age}
            for id_, score, female, age in zip(*columns, strict=True)
        ]
        outcomes = zip(ids, people.suitable.tolist(), strict=True)
        labels.append([{"id": id_, "label": label} for id_, label in outcomes])
        yield at, decisions, labels.popleft()


def send(broker: str) -> None:
    with closing(KafkaProducer(bootstrap_servers=broker, linger_ms=100)) as producer:
        for at, *batches in seconds(time.time()):
            time.sleep(max(0, at - time.time()))
            for topic, events in zip(TOPICS, batches, strict=True):
                for event in events:
                    producer.send(topic, json.dumps(event).encode(), key=event["id"].encode())


if __name__ == "__main__":
    actions = {"create-topics": create_topics, "send": send}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("broker", help="host:port")
    arguments = parser.parse_args()
    actions[arguments.action](arguments.broker)
