"""Apache Kafka on loopback, from the jars that `make test` puts in the environment."""

import base64
import json
import shutil
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from kafka import KafkaAdminClient
from support.ports import free_port
from support.servers import QUICK_START, Process, eventually, program

JARS = Path(sys.prefix) / "kafka"
USER, PASSWORD = "reader", "PASSW0RD-of-kafka"
QUICK_JVM = "-Xmx256m", *QUICK_START
_SECURITY = "org.apache.kafka.common.security"
_SETTINGS = {
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,TLS:SSL,MUTUAL:SSL"
    ),
    "auto.create.topics.enable": "false",
    "auto.leader.rebalance.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
    "metadata.max.idle.interval.ms": 0,  # An idle broker would write twice a second.
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 2**22,
    "log.index.size.max.bytes": 2**20,
    # Tests stamp records with old times, and with times in the wrong unit.
    "log.retention.ms": -1,
    "log.message.timestamp.after.max.ms": 2**63 - 1,
    "num.network.threads": 1,
    "num.io.threads": 2,
}


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Credentials:
    """A certificate authority and a signer of OAuth tokens, both of which the brokers trust."""

    def __init__(self, folder):
        self.ca, self.client = folder / "ca.pem", folder / "client.pem"
        self._server, self.keys = folder / "server.pem", folder / "jwks.json"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        for path, name in ((self._server, "127.0.0.1"), (self.client, USER)):
            issued = authority.issue_cert(name)
            # Kafka reads only PKCS #8 keys.
            key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
            form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
            pem = key.private_bytes(*form, serialization.NoEncryption())
            path.write_bytes(pem + issued.cert_chain_pems[0].bytes())
        self._signer = rsa.generate_private_key(65537, 2048)
        modulus = _base64(self._signer.public_key().public_numbers().n.to_bytes(256))
        key = {"kty": "RSA", "kid": "test", "alg": "RS256", "e": "AQAB", "n": modulus}
        self.keys.write_text(json.dumps({"keys": [key]}))

    def token(self, seconds=600):
        now = int(time.time())
        claims = {"sub": USER, "aud": "kafka", "iat": now, "exp": now + seconds}
        parts = {"alg": "RS256", "kid": "test"}, claims
        signed = ".".join(_base64(json.dumps(part).encode()) for part in parts)
        signature = self._signer.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{_base64(signature)}"

    def broker_settings(self):
        sasl = "listener.name.sasl_ssl"
        scram = f"{_SECURITY}.scram.ScramLoginModule required;"
        oauth = f"{_SECURITY}.oauthbearer.OAuthBearer"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._server,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca,
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            f"{sasl}.plain.sasl.jaas.config": (
                f'{_SECURITY}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            f"{sasl}.scram-sha-256.sasl.jaas.config": scram,
            f"{sasl}.scram-sha-512.sasl.jaas.config": scram,
            f"{sasl}.oauthbearer.sasl.jaas.config": f"{oauth}LoginModule required;",
            f"{sasl}.oauthbearer.sasl.server.callback.handler.class": (
                f"{oauth}ValidatorCallbackHandler"
            ),
            # With this, the broker closes a connection once its token has expired.
            f"{sasl}.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "sasl.oauthbearer.jwks.endpoint.url": self.keys.as_uri(),
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
        }


class Broker(Process):
    """One node. `port` takes plain text, and `ports` has one for each listener."""

    seconds_to_start = 180

    def __init__(self, folder, *, number=1, controller=None, size=1, trusts=None, jvm=QUICK_JVM):
        self.number, self.folder, self._jvm = number, folder / f"kafka-{number}", [*jvm]
        self.folder.mkdir()
        names = ("PLAINTEXT", "SASL_SSL", "TLS", "MUTUAL") if trusts else ("PLAINTEXT",)
        self.ports = {name: free_port() for name in names}
        if controller is None:
            self.ports["CONTROLLER"] = free_port()
        self._cluster_id = (
            controller._cluster_id if controller else "c" + uuid.uuid4().hex[:20] + "A"
        )
        settings = _SETTINGS | {
            "node.id": number,
            "process.roles": "broker" if controller else "broker,controller",
            "controller.quorum.voters": f"1@127.0.0.1:{(controller or self).ports['CONTROLLER']}",
            "listeners": ",".join(f"{name}://127.0.0.1:{p}" for name, p in self.ports.items()),
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": size,
            "transaction.state.log.replication.factor": size,
        }
        if trusts:
            settings |= trusts.broker_settings()
            allowed = "org.apache.kafka.sasl.oauthbearer.allowed.urls"
            self._jvm.append(f"-D{allowed}={trusts.keys.as_uri()}")
        self._settings = self.folder / "server.properties"
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        super().__init__([], self.folder / "log", self.ports["PLAINTEXT"])

    def start(self):
        if not any(JARS.glob("kafka_*.jar")):
            pytest.skip("Apache Kafka is not installed; with Java and Maven, `make test` does it")
        java = [program("java"), *self._jvm, "-cp", f"{JARS}/*"]
        java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        if not (self.folder / "data").exists():
            create = ["kafka.tools.StorageTool", "format", "-t", self._cluster_id]
            subprocess.run([*java, *create, "-c", self._settings], check=True, capture_output=True)
        self.command = [*java, "kafka.Kafka", str(self._settings)]
        return super().start()

    def wipe(self):
        shutil.rmtree(self.folder / "data")


class Brokers:
    """A cluster that takes plain text, SASL over TLS, TLS alone and mutual TLS.

    The first node is also the only controller, so tests can kill all the others.
    """

    def __init__(self, folder, size):
        self.credentials = Credentials(folder)
        first = Broker(folder, size=size, trusts=self.credentials)
        self.nodes = {1: first} | {
            n: Broker(folder, number=n, controller=first, size=size, trusts=self.credentials)
            for n in range(2, size + 1)
        }

    def address(self, listener="PLAINTEXT"):
        return ",".join(f"127.0.0.1:{node.ports[listener]}" for node in self.nodes.values())

    def start(self):
        """Start the nodes that are not running."""
        down = [n for n in self.nodes.values() if not n.process or n.process.poll() is not None]
        with ThreadPoolExecutor() as pool:
            list(pool.map(Broker.start, down))
        first = f"127.0.0.1:{self.nodes[1].port}"
        with closing(KafkaAdminClient(bootstrap_servers=first)) as admin:
            eventually(lambda: len(admin.describe_cluster()["brokers"]) == len(self.nodes))
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                user = UserScramCredentialUpsertion(USER, mechanism, PASSWORD)
                admin.alter_user_scram_credentials([user])
        return self

    def kill(self):
        for node in self.nodes.values():
            node.kill()

    def login(self, mechanism="SCRAM-SHA-512", **options):
        """Keys of the `kafka` section, for SASL over TLS."""
        usual = {"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism}
        usual["ssl_cafile"] = str(self.credentials.ca)
        if mechanism != "OAUTHBEARER":
            usual |= {"sasl_plain_username": USER, "sasl_plain_password": PASSWORD}
        return {"bootstrap_servers": self.address("SASL_SSL"), "options": usual | options}

    def tls(self, listener, **options):
        """Keys of the `kafka` section, for TLS without SASL."""
        usual = {"security_protocol": "SSL", "ssl_cafile": str(self.credentials.ca)}
        return {"bootstrap_servers": self.address(listener), "options": usual | options}
