"""A real Kubernetes API server and its etcd, on loopback. No controller or kubelet runs."""

import json
import ssl
import subprocess

import httpx
import trustme

from support.ports import free_port
from support.servers import Process, eventually, program

_TOKEN = "administrator-of-the-tests"


class Kubernetes:
    def __init__(self, folder):
        authority, trust = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(trust)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        keys = folder / "server.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(keys)
        (folder / "tokens.csv").write_text(f"{_TOKEN},admin,1,system:masters\n")

        store_port, port = free_port(), free_port()
        store, peer = (f"http://127.0.0.1:{each}" for each in (store_port, free_port()))
        etcd = [program("etcd"), f"--data-dir={folder / 'etcd'}", "--unsafe-no-fsync"]
        etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
        etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        etcd += [f"--initial-cluster=default={peer}"]
        server = [program("kube-apiserver"), f"--etcd-servers={store}", f"--secure-port={port}"]
        server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"]
        server += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"]
        server += [f"--tls-cert-file={keys}", f"--tls-private-key-file={keys}"]
        server += [f"--token-auth-file={folder / 'tokens.csv'}", "--authorization-mode=RBAC"]
        server += [f"--service-account-{key}-file={keys}" for key in ("key", "signing-key")]
        server += ["--service-account-issuer=tests", f"--cert-dir={folder}"]
        self._processes = [
            Process(etcd, folder / "etcd.log", store_port),
            Process(server, folder / "kube-apiserver.log", port),
        ]

        url, self._config = f"https://127.0.0.1:{port}", folder / "kubeconfig"
        headers = {"authorization": f"Bearer {_TOKEN}"}
        self.api = httpx.Client(base_url=url, headers=headers, verify=trust, trust_env=False)
        cluster = {"server": url, "certificate-authority": str(folder / "ca.pem")}
        config = {
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": "tests", "user": {"token": _TOKEN}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        self._config.touch(0o600)
        self._config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))

    def start(self):
        for process in self._processes:
            process.start()
        eventually(lambda: self.api.get("/readyz").is_success, 120)
        return self

    def kill(self):
        self.api.close()
        for process in reversed(self._processes):
            process.kill()

    def create(self, path, **resource):
        self.api.post(path, json=resource).raise_for_status()

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def define(self, group, kind):
        """A custom kind that takes any fields."""
        plural, anything = f"{kind.lower()}s", {"x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        version["schema"] = {"openAPIV3Schema": {"type": "object"} | anything}
        spec = {"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind}}
        self.create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            metadata={"name": f"{plural}.{group}"},
            spec=spec | {"versions": [version]},
        )
        eventually(lambda: self.api.get(f"/apis/{group}/v1/{plural}").is_success)

    def helm(self, *arguments):
        command = [program("helm"), f"--kubeconfig={self._config}", *arguments]
        command += [f"--repository-cache={self._config.parent}"]
        return subprocess.run(command, capture_output=True, text=True, check=False)
