"""A rendered pod's container as a plain process, with its own arguments, variables and mounts."""

import base64
import re
import ssl

import trustme

from deploy.container import Container
from support.project import policy_text


def cluster_objects():
    """The Secrets and ConfigMaps that the examples name, and a context that trusts their TLS."""
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    certificate = authority.issue_cert("127.0.0.1")
    existing = {
        "fairgauge-access": {"writer": "write-0123456789abcdef", "reader": "read-0123456789abcdef"},
        "fairgauge-kafka": {"password": "kafka-0123456789"},
        "fairgauge-sources": {
            "WAREHOUSE": "postgresql+psycopg://reader:warehouse-0123@warehouse.data.svc:5432/lender",
            # In place of workload identity, so that nothing outside this machine is asked.
            "AWS_ENDPOINT_URL": "http://s3.data.svc:9000",
            "AWS_ACCESS_KEY_ID": "reader",
            "AWS_SECRET_ACCESS_KEY": "s3-0123456789",
            "AWS_EC2_METADATA_DISABLED": "true",
        },
        "fairgauge-tls": {
            "tls.crt": certificate.cert_chain_pems[0].bytes().decode(),
            "tls.key": certificate.private_key_pem.bytes().decode(),
            "ca.crt": authority.cert_pem.bytes().decode(),
        },
        "fairness-policies": {"policy.yaml": policy_text({"model": "*", "min_ratio": 0.8})},
        "fraud": {"token": "fraud-0123456789abcdef"},
    }
    return existing, trust


class Pod:
    """`existing` holds the Secrets and ConfigMaps that the chart names but does not make."""

    def __init__(self, folder, spec, resources, existing, addresses):
        self.resources, self._existing = resources, existing
        (self.spec,) = spec["containers"]
        self._volumes = {volume["name"]: volume for volume in spec["volumes"]}
        self.mounts = {mount["name"]: mount["mountPath"] for mount in self.spec["volumeMounts"]}
        self.variables = {}
        for source in self.spec.get("envFrom", ()):
            self.variables |= self.data("Secret", source["secretRef"]["name"])
        for variable in self.spec["env"]:
            self.variables[variable["name"]] = self._value(variable)
        self.container = Container(folder, self.mounts.values(), addresses)
        for mount in self.spec["volumeMounts"]:
            path, files = mount["mountPath"], self._files(mount["name"])
            if "subPath" in mount:
                self.container.write(path, files[mount["subPath"]])
            else:
                self.container.path(path).mkdir(parents=True)
                self.update(mount["name"])

    def update(self, volume):
        """As the kubelet does, some time after a change to `resources`."""
        if files := self._files(volume):
            self.container.project(self.mounts[volume], files)

    def data(self, kind, name):
        if (kind, name) not in self.resources:
            return self._existing[name]
        data = self.resources[kind, name]["data"]
        if kind == "Secret":
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        return data

    def _value(self, variable):
        if source := variable.get("valueFrom", {}).get("secretKeyRef"):
            return self.data("Secret", source["name"])[source["key"]]
        return re.sub(r"\$\((\w+)\)", lambda name: self.variables[name[1]], variable["value"])

    def _files(self, name):
        volume = self._volumes[name]
        if "configMap" in volume:
            return self.data("ConfigMap", volume["configMap"]["name"])
        if secret := volume.get("secret"):
            data = self.data("Secret", secret["secretName"])
            return {item["path"]: data[item["key"]] for item in secret.get("items", ())} or data
        return None
