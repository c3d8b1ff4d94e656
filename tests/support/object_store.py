"""A real S3 server on loopback, and a folder in it."""

import json
import os
import uuid

import pytest

from support.ports import free_port
from support.servers import Process, program

KEY, SECRET, REGION = "tester", "S3CRET-of-the-tests", "us-east-1"
BUCKET = "lake"


class Seaweed(Process):
    """SeaweedFS. By default it would listen on every interface.

    Once it has a volume, its master takes no write until 15 seconds after its election. No flag
    shortens that, so the first test that writes has to wait.
    """

    def __init__(self, folder):
        s3fs, port = pytest.importorskip("s3fs"), free_port()
        user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        identities = folder / "identities.json"
        identities.write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
        command = [program("weed"), "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", f"-dir={folder}", "-master.volumeSizeLimitMB=256"]
        command += ["-master.electionTimeout=1s", "-volume.max=32", "-volume.minFreeSpace=0"]
        command += ["-s3", f"-s3.config={identities}", f"-s3.port={port}", "-s3.port.iceberg=0"]
        command += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
        command += [
            f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")
        ]
        super().__init__(command, folder / "seaweed.log", port)
        self.options = {"cwd": folder}
        self.client_options = {
            "endpoint_url": self.url,
            "key": KEY,
            "secret": SECRET,
            "client_kwargs": {"region_name": REGION},
        }
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self.client = s3fs.S3FileSystem(use_listings_cache=False, **self.client_options)

    def _answers(self):
        super()._answers()
        if not self.client.exists(BUCKET):
            self.client.call_s3("create_bucket", Bucket=BUCKET)
        self.client.pipe_file(f"{BUCKET}/ready", b"yes")
        return True


class Bucket:
    """A folder of the test's own. Its `url` has no slash at the end."""

    def __init__(self, server):
        self.server, self.client = server, server.client
        self.bucket, self.prefix = BUCKET, uuid.uuid4().hex
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def put(self, name, content):
        """Write text or bytes, and return the object's URL."""
        body = content.encode() if isinstance(content, str) else content
        self.client.call_s3("put_object", Bucket=BUCKET, Key=f"{self.prefix}/{name}", Body=body)
        return f"{self.url}/{name}"

    def remove(self, name):
        self.client.rm_file(f"{self.url}/{name}")
