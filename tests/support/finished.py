"""Bodies of finished counts, sent to a project's store."""

import json

from fairgauge.read.pushed import read_push
from fairgauge.workspace import repairing
from support.project import HOUR, NOW

EARLIER = int(NOW // HOUR - 3) * HOUR
"""The start of a bucket that has ended."""


def rows(sex, selected, size, **parts):
    numbers = {1: selected, 0: size - selected}
    return [
        {"attributes": {"sex": sex}, "decision": d, "n": n, **parts} for d, n in numbers.items()
    ]


def bucket(*rows_of_groups, start=EARLIER, **keys):
    return {"start": start, "rows": [row for some in rows_of_groups for row in some], **keys}


def body(*buckets, **keys):
    head = {"version": 1, "model": "hiring", "source": "dw", "until": NOW}
    return head | {"buckets": buckets} | keys


def send_counts(project, *buckets, **keys):
    content = json.dumps(body(*buckets, **keys)).encode()
    push = read_push(content, project.workspace.config.models, NOW)
    return repairing.take_counts(project.workspace, push, "test")
