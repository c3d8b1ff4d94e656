"""Topics of a test's own on a real broker."""

import json
import uuid
from contextlib import closing, contextmanager

from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    NewPartitions,
    OffsetSpec,
    ResourcePattern,
    ResourceType,
)
from kafka.errors import KafkaConnectionError

from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from support.servers import eventually

QUICK = {"session_timeout_ms": 6000, "heartbeat_interval_ms": 1000, "metadata_max_age_ms": 1000}


class Cluster:
    def __init__(self, address, client="kafka-python"):
        self.address, self.client, self.prefix = address, client, uuid.uuid4().hex[:8]

    def name(self, topic):
        return f"{self.prefix}-{topic}"

    @contextmanager
    def admin(self):
        """A question may go to a broker that has just died. `eventually` then asks again."""
        try:
            with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
                yield admin
        except KafkaConnectionError as error:
            raise ConnectionError(error) from error

    def create(self, configs=None, **partitions):
        """Each topic has a number of partitions, or a list of each partition's brokers."""
        topics = {
            self.name(topic): {"configs": configs or {}}
            | (
                {"num_partitions": shape, "replication_factor": 1}
                if isinstance(shape, int)
                else {"assignments": dict(enumerate(shape))}
            )
            for topic, shape in partitions.items()
        }
        with self.admin() as admin:
            admin.create_topics(topics, wait_for_metadata=True)

    def describe(self, topic):
        """Its partitions, in order."""
        with self.admin() as admin:
            (found,) = admin.describe_topics([self.name(topic)])
        return sorted(found["partitions"], key=lambda each: each["partition_index"])

    def grow(self, topic, count, on=None):
        """Add one partition, on the brokers given or on any."""
        with self.admin() as admin:
            admin.create_partitions({self.name(topic): NewPartitions(count, on and [on])})
        eventually(lambda: len(self.describe(topic)) == count)

    def delete(self, topic):
        with self.admin() as admin:
            admin.delete_topics([self.name(topic)])
        eventually(lambda: not self.describe(topic))

    def end(self, topic, partition=0):
        asked = TopicPartition(self.name(topic), partition)
        with self.admin() as admin:
            return admin.list_partition_offsets({asked: OffsetSpec.LATEST})[asked].offset

    def expire(self, topic, before):
        """Delete the first partition's oldest messages, as retention does."""
        with self.admin() as admin:
            admin.delete_records({TopicPartition(self.name(topic), 0): before})

    @contextmanager
    def denied(self, topic, operation):
        """Users who log in may do anything with the topic, except this."""
        resource = ResourcePattern(ResourceType.TOPIC, self.name(topic))
        allow = ACL("User:*", "*", ACLOperation.ALL, ACLPermissionType.ALLOW, resource)
        deny = ACL("User:*", "*", ACLOperation[operation], ACLPermissionType.DENY, resource)
        with self.admin() as admin:
            assert not admin.create_acls([allow, deny])["failed"]
        yield
        with self.admin() as admin:
            admin.delete_acls([deny])

    def producer(self, **options):
        return closing(KafkaProducer(bootstrap_servers=self.address, linger_ms=5, **options))

    def write(self, producer, topic, messages, key=None, **record):
        sent = [
            producer.send(
                self.name(topic),
                json.dumps(message).encode() if isinstance(message, dict) else message,
                key=key or uuid.uuid4().bytes,
                **record,
            )
            for message in messages
        ]
        producer.flush()
        assert [future.exception for future in sent if not future.succeeded()] == []

    def send(
        self, topic, messages, timestamp_ms=None, headers=None, partition=None, key=None, **options
    ):
        record = {"timestamp_ms": timestamp_ms, "headers": headers, "partition": partition}
        with self.producer(**options) as producer:
            self.write(producer, topic, messages, key, **record)

    @contextmanager
    def transaction(self, *, commit=True):
        """Gives a function like `send`, whose messages all commit or abort together."""
        with self.producer(transactional_id=uuid.uuid4().hex) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            yield lambda *arguments, **record: self.write(producer, *arguments, **record)
            (producer.commit_transaction if commit else producer.abort_transaction)()

    def settings(self, *topics, options=None, **keys):
        return {
            "bootstrap_servers": self.address,
            "client": self.client,
            "group_id": self.prefix,
            "topics": [self.name(topic) if isinstance(topic, str) else topic for topic in topics],
            "options": QUICK | (options or {}),
            **keys,
        }
