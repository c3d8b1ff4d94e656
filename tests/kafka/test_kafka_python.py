"""A fault of the default client that a dying broker brings out only now and then."""

from contextlib import closing

from fairgauge.config.service import Kafka
from fairgauge.kafka.options import connector
from support.cluster import Cluster
from support.servers import eventually


def test_metadata_is_still_refreshed_after_a_connection_was_reset(kafka):
    cluster = Cluster(kafka.address())
    with closing(connector(Kafka.model_validate(cluster.settings("events")))()) as client:
        metadata, resets = client._admin._manager.cluster, [ConnectionResetError()]
        ask = metadata.metadata_request

        def reset_once():
            if resets:
                raise resets.pop()
            return ask()

        metadata.metadata_request = reset_once
        eventually(lambda: not resets)
        eventually(metadata.request_update().succeeded, 10)
