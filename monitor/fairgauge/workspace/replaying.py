"""Reads a topic again with today's settings, without counting anyone twice."""

from collections.abc import Callable, Iterator

from fairgauge.config.service import Kafka, Topic
from fairgauge.counts.events import Receipt, Repair
from fairgauge.counts.file_plan import IdColumns, Intent
from fairgauge.kafka.replay import open_replay
from fairgauge.read.events.topics import TopicReader, topic_readers
from fairgauge.workspace import repairing
from fairgauge.workspace.changed_ids import OldIds, earlier_ids
from fairgauge.workspace.workspace import Workspace


def replay(
    workspace: Workspace,
    kafka: Kafka,
    topic: Topic,
    start: float,
    intent: Intent,
    repair: Repair,
    warn: Callable[[str], None],
) -> Iterator[Receipt]:
    """Count a topic's messages from a time on, in place of what they gave before.

    Raises OverlapError, before it changes anything, if the user must say what the rows are.
    """

    def reader_of(topic: Topic) -> TopicReader:
        only = kafka.model_copy(update={"topics": (topic,)})
        return topic_readers(only, workspace.config.models)[topic.name]

    def reader_with_id(columns: IdColumns) -> TopicReader:
        fields = topic.fields.model_copy(update={"id": columns})
        return reader_of(topic.model_copy(update={"fields": fields}))

    reader, old_ids = reader_of(topic), _old_ids(workspace, topic, start)
    with (
        open_replay(kafka, topic.name, start) as messages,
        workspace.store.repairs.making(repair) as still_going,
    ):
        for warning in messages.warnings:
            warn(warning)
        if old_ids:
            old_readers = map(reader_with_id, old_ids)
            readings = (
                (today, dict(zip(old_ids, earlier, strict=True)))
                for today, *earlier in messages.batches([reader, *old_readers])
            )
            stored = OldIds(workspace, repair, still_going)
            stored.settle(readings, intent)
            yield Receipt(taken_out=stored.taken_out)
        batches = (batch for (batch,) in messages.batches([reader]))
        yield from repairing.replace(workspace, batches, repair)


def _old_ids(workspace: Workspace, topic: Topic, start: float) -> list[IdColumns]:
    """The other ids that its messages may have been counted under, by its models or by itself."""
    ids = {columns for columns, until in earlier_ids(workspace).items() if until >= start}
    ids |= workspace.store.topic_ids.of(topic.name)
    if "id" in topic.fields.model_fields_set:
        ids |= {model.fields.id for model in workspace.config.models.values()}
        ids.discard(topic.fields.id)
    return sorted(ids)
