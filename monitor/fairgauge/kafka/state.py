"""What the Kafka reader tells the rest of the service."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from fairgauge.counts.events import Checkpoint
from fairgauge.kafka.consumer import Partition
from fairgauge.kafka.cursor import SeenEnds


@dataclass
class ReaderState:
    """How the reading is going. The reader's thread writes it, and any thread may read it."""

    beat: float = field(default_factory=time.monotonic)
    """When the loop last came round, whether or not the broker answered."""
    connected: bool = False
    caught_up: tuple[float, dict[Partition, int]] | None = None
    """Everything that these partitions held at this time, up to these ends, has been stored."""
    started_at: dict[Partition, Checkpoint] = field(default_factory=dict)
    """Where this reader first started partitions, in case the store loses that."""
    lag: Mapping[Partition, int] = field(default_factory=dict)
    progress: Mapping[Partition, float] = field(default_factory=dict)
    """When each partition last advanced or had nothing to read. This outlasts a connection."""
    seen_ends: defaultdict[Partition, SeenEnds] = field(
        default_factory=lambda: defaultdict(SeenEnds)
    )
    readable: Mapping[str, bool] = field(default_factory=dict)
    """Whether each topic exists and this user may see it."""
    elsewhere: Mapping[Partition, float] = field(default_factory=dict)
    """The partitions that the group has given to other members, and since when by `monotonic`."""
