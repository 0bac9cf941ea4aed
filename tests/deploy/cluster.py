"""A Kubernetes control plane on loopback. It has no node, so pods are made and never start."""

import json
import os
import secrets
import socket
import subprocess

from harness import PATIENCE_S, wait_for


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Cluster:
    """Its clients see only a kubeconfig of its own."""

    def __init__(self, folder):
        self._folder = folder
        self._processes = []
        self._env = {"PATH": os.environ["PATH"], "HOME": folder, "KUBECONFIG": folder / "config"}

    def start(self):
        client, peer, api = free_ports(3)
        etcd, token = f"http://127.0.0.1:{client}", secrets.token_hex()
        (self._folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        self.run("openssl", "genrsa", "-out", "accounts.key", "2048")
        self._serve(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
        )
        self._serve(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={api}",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        server = {"server": f"https://127.0.0.1:{api}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self._folder / "config").write_text(json.dumps(config))
        wait_for(self._is_ready)
        self._serve(
            "kube-controller-manager",
            "--kubeconfig=config",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=statefulset,serviceaccount",
        )

    def _serve(self, *command):
        with (self._folder / f"{command[0]}.log").open("wb") as log:
            process = subprocess.Popen(command, cwd=self._folder, env=self._env, stderr=log)
        self._processes.append(process)

    def _is_ready(self):
        assert all(each.poll() is None for each in self._processes), f"see {self._folder}/*.log"
        return self.attempt("kubectl", "get", "--raw=/readyz").returncode == 0

    def attempt(self, *command, text=""):
        return subprocess.run(
            command,
            cwd=self._folder,
            env=self._env,
            input=text,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    def run(self, *command, text=""):
        """The server only warns of an unknown field, or of a workload that breaks a policy."""
        done = self.attempt(*command, text=text)
        assert done.returncode == 0 and "warning" not in done.stderr.lower(), done.stderr
        return done.stdout

    def get(self, namespace, *what):
        return json.loads(self.run("kubectl", "get", "-n", namespace, "-o", "json", *what))

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
