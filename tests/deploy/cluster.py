"""A real control plane on loopback: etcd, the API server and the controllers. It has no nodes."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.deploy.tools import own_network, run, running
from tests.support import wait_until

_SERVER = "https://127.0.0.1:6443"
_CONTROLLERS = "deployment,replicaset,job,serviceaccount,horizontalpodautoscaling,disruption"


@dataclass
class Cluster:
    config: Path

    def command(self, *arguments):
        options = ("--kubeconfig", self.config, "--cache-dir", self.config.with_name("cache"))
        return list(map(str, ("kubectl", *options, "--namespace", "protolens", *arguments)))

    def kubectl(self, *arguments, **options):
        return run(*self.command(*arguments), **options)

    def attempt(self, *arguments, **options):
        command = self.command(*arguments)
        return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output", "json"))


@contextmanager
def control_plane(folder):
    token, key, certificates = secrets.token_hex(), folder / "accounts.key", folder / "tls"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key, 2048)
    server = {"server": _SERVER, "certificate-authority": str(certificates / "apiserver.crt")}
    config = {
        "clusters": [{"name": "local", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        "current-context": "local",
    }
    cluster = Cluster(folder / "config")
    cluster.config.write_text(json.dumps(config))
    with own_network(), ExitStack() as processes:

        def start(program, *arguments):
            processes.enter_context(running(folder / f"{program}.log", program, *arguments))

        start("etcd", "--data-dir", folder / "etcd", "--unsafe-no-fsync")
        start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=RBAC",
            f"--cert-dir={certificates}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            f"--service-account-issuer={_SERVER}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        wait_until(lambda: cluster.attempt("get", "--raw", "/readyz").returncode == 0, 180)
        start(
            "kube-controller-manager",
            f"--kubeconfig={cluster.config}",
            f"--controllers={_CONTROLLERS},garbagecollector",
            "--leader-elect=false",
            "--secure-port=0",
        )
        yield cluster
