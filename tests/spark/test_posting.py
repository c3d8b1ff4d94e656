"""Counts reach the service through nginx as it comes, however large a bucket is."""

from contextlib import closing

import pytest

from fairgauge.base.errors import InputError
from fairgauge.spark import count, publish
from fairgauge.spark.posting import ServiceClient
from support import logs
from support.nginx import nginx
from support.project import NOW

MODEL = {"threshold": 0.5, "attributes": ["region", "job"]}


def test_many_buckets_and_one_of_more_than_a_mebibyte(spark, project, service, owned):
    project.configure(models={"posted": MODEL, "stored": MODEL})
    upstream = f"location / {{ proxy_pass {service.start().url}; }}"
    proxy = owned(nginx(project.folder, upstream)).start()
    frame = spark.range(120_000, numPartitions=2).selectExpr(
        "id",
        f"timestamp_seconds({NOW} - 3600 * if(id < 60000, 2, 3 + id % 3)) AS time",
        "id % 50 AS region",
        "id div 50 % 50 AS job",
        "double(id div 2500 / 50) AS score",
    )
    counts = count(frame, config=project.config, model="posted").cache()
    totals = publish(counts, config=project.config, model="posted", url=proxy.url)
    assert totals == {"buckets": 4, "decisions": 120_000, "rejected": 0}
    publish(counts, config=project.config, model="stored")
    counts.unpersist()
    assert logs.stored_sums(project, "posted") == logs.stored_sums(project, "stored")
    sizes = project.store.database.rows("SELECT length(body) FROM pushed")
    assert max(sizes)[0] > 2**20


def test_a_refusal_says_who_refused_and_what_to_do(project, service, owned):
    project.configure(access={"read_token": "r" * 32, "write_token": "w" * 32})
    upstream = f"client_max_body_size 1k; location / {{ proxy_pass {service.start().url}; }}"
    proxy = owned(nginx(project.folder, upstream)).start()
    with closing(ServiceClient(proxy.url, "r" * 32)) as posting:
        for size, message in (
            (2000, "a proxy before the service refuses a request of 2,000 bytes.*client_max_body"),
            (2**24 + 1, "count by fewer attributes"),
            (10, "may write.*FAIRGAUGE_TOKEN"),
        ):
            with pytest.raises(InputError, match=message):
                posting.post_counts("hiring", b" " * size)
