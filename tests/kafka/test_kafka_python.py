"""A fault of the default client that a dying broker brings out only now and then."""

from contextlib import closing

from fairgauge.config.service import Kafka
from fairgauge.kafka.options import connector
from fairgauge.send.targets import TopicTarget
from support.cluster import Cluster
from support.servers import eventually


def assert_refreshed_after_a_reset(metadata):
    ask, resets = metadata.metadata_request, [ConnectionResetError()]

    def reset_once():
        if resets:
            raise resets.pop()
        return ask()

    metadata.metadata_request = reset_once
    metadata.request_update()
    eventually(lambda: not resets)
    eventually(metadata.request_update().succeeded, 10)


def test_a_sender_still_refreshes_metadata_after_a_connection_was_reset(kafka):
    cluster = Cluster(kafka.address())
    cluster.create(events=1)
    settings = Kafka.model_validate(cluster.settings("events"))
    with closing(TopicTarget(cluster.name("events"), settings, 10)) as target:
        assert_refreshed_after_a_reset(target._producer._metadata)


def test_a_reader_still_refreshes_metadata_after_a_connection_was_reset(kafka):
    cluster = Cluster(kafka.address())
    with closing(connector(Kafka.model_validate(cluster.settings("events")))()) as client:
        assert_refreshed_after_a_reset(client._admin._manager.cluster)
