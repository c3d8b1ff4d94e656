"""Every `fields.id` that a topic has had of its own. The models' definitions do not show those."""

from collections.abc import Iterable

import msgspec

from fairgauge.config.service import Topic
from fairgauge.store.backends.database import Tables, to_json


class TopicIds(Tables):
    """The part of the store that remembers which columns have made up each topic's ids."""

    def record(self, topics: Iterable[Topic]) -> None:
        for topic in topics:
            if "id" in topic.fields.model_fields_set:
                insert = "INSERT INTO topic_ids VALUES (?, ?) ON CONFLICT DO NOTHING"
                self._database.change(insert, (topic.name, to_json(topic.fields.id)))

    def of(self, topic: str) -> set[tuple[str, ...]]:
        rows = self._database.rows("SELECT id_columns FROM topic_ids WHERE topic = ?", (topic,))
        return {msgspec.json.decode(text, type=tuple[str, ...]) for (text,) in rows}
