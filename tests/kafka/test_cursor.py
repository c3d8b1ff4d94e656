"""What a cut log is known to have lost. On real brokers, a race decides which case comes up."""

from types import SimpleNamespace

import pytest

from fairgauge.counts.events import Checkpoint
from fairgauge.kafka.consumer import Extent
from fairgauge.kafka.cursor import Cursor, SeenEnds

TOPIC = 7


def log(*sizes):
    """So many messages from each leader in turn."""
    epochs = [epoch for epoch, size in enumerate(sizes) for _ in range(size)]
    return [
        SimpleNamespace(offset=n, timestamp=1, value=b"%d" % epoch, leader_epoch=epoch)
        for n, epoch in enumerate(epochs)
    ]


def first_step(messages, stored, seen):
    cursor, end = (
        Cursor(stored, TOPIC, Extent(0, len(messages), len(messages)), seen),
        len(messages),
    )
    while True:
        start, cursor.seek = cursor.seek, None
        if step := cursor.advance(messages[start:], end):
            return step


@pytest.mark.parametrize(
    ("seen", "lost"),
    [
        (SeenEnds(170, 150), 0),  # The end was seen after the cut.
        (SeenEnds(170, 160), 10),
        (SeenEnds(190, 150), 40),  # Only the old log can have been that long.
    ],
)
def test_only_what_the_old_log_held_is_lost_in_a_cut(seen, lost):
    stored = first_step(log(150), Checkpoint(0), SeenEnds()).after
    step = first_step(log(100, 70), stored, seen)
    assert (step.broken.offset, step.broken.lost, len(step.messages)) == (100, lost, 70)
