"""Seals a state's buckets, and gives up the events that no open bucket needs."""

from fairgauge.config.model import Model
from fairgauge.spark.generations import IS_RECORD, Generations
from fairgauge.spark.state_record import Record


def expire(model: Model, generations: Generations, record: Record, now: float) -> None:
    """It changes the record. The events are deleted when that is committed."""
    horizon = now - model.label_wait
    quiet_since = {start: max(at, start + model.bucket) for start, at in record.arrivals.items()}
    record.seal([start for start, at in quiet_since.items() if at <= horizon], model.bucket)
    # The copy of a table that is no longer among the sources ages like any other events.
    for source, copy in [*record.tables.items()]:
        if copy.read_at + model.bucket <= horizon:
            record.generations[record.tables.pop(source).events] = copy.read_at
    old = [name for name, at in record.generations.items() if at + model.bucket <= horizon]
    if not old:
        return
    rows, kept = generations.read(*old), generations.read(*record.event_generations)
    # What an open bucket needs is looked at again when the next bucket can be sealed.
    # Subject records stay for good, as in the store.
    next_seal = min((quiet_since[start] for start in record.arrivals), default=now)
    for staying, at in (
        (generations.bearing_on(record.arrivals, rows, kept), next_seal - model.bucket),
        (rows.where(IS_RECORD), now),
    ):
        name, size = generations.write(staying)
        if size:
            record.generations[name] = at
    for name in old:
        del record.generations[name]
