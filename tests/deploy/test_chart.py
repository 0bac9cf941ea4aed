"""The Helm chart against a real API server. `scripts/check-deploy` runs it."""

import contextlib
import json
import secrets
import tomllib

import pytest
from cluster import Cluster
from harness import ROOT, Penstock, ball, motion, source, wait_for

CHART = ROOT / "docker/helm/penstock"
NAMES = [f"camera-{index}" for index in range(60)]
CONFIG = motion(width=32, height=32) + "".join(
    source(name, launch=ball(live=True, fps=1)) for name in NAMES
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as started:
        started.start()
        yield started


class Release:
    """In a namespace of its own that enforces the restricted Pod Security Standard."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.namespace = cluster, folder, secrets.token_hex(4)
        levels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        metadata = {"name": self.namespace, "labels": levels}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        cluster.run("kubectl", "create", "-f", "-", text=json.dumps(namespace))
        wait_for(lambda: self.get("serviceaccounts")["items"])

    def command(self, config, name="penstock", **values):
        (self.folder / "given.toml").write_bytes(config.encode())
        (self.folder / "values.json").write_text(json.dumps(values))
        files = [f"--set-file=config={self.folder}/given.toml", f"-f={self.folder}/values.json"]
        return ["helm", "upgrade", "--install", name, CHART, "-n", self.namespace, *files]

    def apply(self, config, **values):
        self.cluster.run(*self.command(config, **values))

    def get(self, *what):
        return self.cluster.get(self.namespace, *what)

    def pods(self, count):
        return wait_for(lambda: len(pods := self.get("pods")["items"]) == count and pods)

    def config(self):
        return self.get("configmap", "penstock")["data"]["penstock.toml"]


@pytest.fixture
def release(cluster, tmp_path):
    return Release(cluster, tmp_path)


def sources_of(pod, config, folder):
    """Runs the real binary with the pod's arguments, as a kubelet would give them."""
    (container,) = pod["spec"]["containers"]
    label = container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1]
    variable, index = f"$({container['env'][0]['name']})", pod["metadata"]["labels"][label]
    assert container["args"][:3] == ["run", "/etc/penstock/penstock.toml", "--listen=0.0.0.0:9464"]
    options = [each.replace(variable, index) for each in container["args"][3:]]
    with contextlib.closing(Penstock(folder)) as penstock:
        service = penstock.start(config.replace("/var/lib/penstock", f"{folder}/state"), *options)
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert service.request(container[probe]["httpGet"]["path"])[0] == 200
        return [labels["source"] for labels in service.metrics().labels("source_up")]


def test_pods_share_the_sources_and_stay_when_shards_change(release, tmp_path):
    uids, revisions = [], set()
    for shards in (3, 4, 2):
        release.apply(CONFIG + f"# for {shards}", shards=shards)
        pods = release.pods(shards)
        taken = [name for pod in pods for name in sources_of(pod, release.config(), tmp_path)]
        assert sorted(taken) == sorted(NAMES)
        uids.append([pod["metadata"]["uid"] for pod in pods])
        revisions.add(release.get("statefulset", "penstock")["status"]["updateRevision"])
    assert uids[1][:3] == uids[0] and uids[2] == uids[0][:2]
    assert len(revisions) == 1
    assert pods[0]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert len(release.get("persistentvolumeclaims")["items"]) == 4


@pytest.fixture(scope="module")
def operator(cluster):
    """These stand in for the Prometheus Operator's definitions, and take any spec."""
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural = kind.lower() + "s"
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
        cluster.run("kubectl", "create", "-f", "-", text=json.dumps(definition))
    cluster.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")


SECRET = {"name": "yard", "key": "api"}


@pytest.mark.parametrize(
    ("key", "values", "given"),
    [
        ('token_file = "/run/secrets/yard/api"', {"secrets": ["yard", "other"]}, {}),
        ('token = "${T}"', {"env": [{"name": "T", "valueFrom": {"secretKeyRef": SECRET}}]}, {}),
        ('token = "${T}"', {"envFrom": [{"secretRef": {"name": "yard"}}]}, SECRET),
    ],
    ids=["file", "variable", "named"],
)
def test_the_scrape_gets_the_token(release, operator, key, values, given):
    monitoring = {"serviceMonitor": True, "tokenSecret": given}
    release.apply(f"[service]\n{key}\n{CONFIG}", monitoring=monitoring, **values)
    (endpoint,) = release.get("servicemonitor", "penstock")["spec"]["endpoints"]
    assert endpoint["authorization"] == {"credentials": SECRET}


def test_every_value_reaches_its_place(release, operator):
    of_pod = {
        "imagePullSecrets": [{"name": "pull"}],
        "runtimeClassName": "nvidia",
        "priorityClassName": "high",
        "nodeSelector": {"site": "north"},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
    }
    rules = (ROOT / "docker/prometheus/alerts.yml").read_text()
    release.apply(
        CONFIG,
        gpus=0,
        image={"repository": "team/penstock", "tag": "cpu"},
        secrets=["cameras.north"],
        env=[{"name": "SITE", "value": "a: {{ b }}"}],
        envFrom=[{"secretRef": {"name": "token"}}],
        state={"size": "1Gi", "storageClass": "fast"},
        volumes=[{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
        volumeMounts=[{"name": "models", "mountPath": "/models"}],
        listenHost="[::]",
        podAnnotations={"team": "yard"},
        monitoring={"serviceMonitor": True, "rules": rules, "labels": {"release": "watch"}},
        **of_pod,
    )
    spec = release.get("statefulset", "penstock")["spec"]
    pod = spec["template"]["spec"]
    (container,) = pod["containers"]
    assert of_pod.items() <= pod.items()
    assert spec["template"]["metadata"]["annotations"] == {"team": "yard"}
    assert spec["volumeClaimTemplates"][0]["spec"]["storageClassName"] == "fast"
    assert container["image"] == "team/penstock:cpu" and "--listen=[::]:9464" in container["args"]
    assert container["env"][-1]["value"] == "a: {{ b }}" and container["envFrom"]
    assert "limits" not in container["resources"]
    assert tomllib.loads(release.config())["service"]["device"] == "cpu"
    mounts = {mount["mountPath"] for mount in container["volumeMounts"]}
    assert {"/run/secrets/cameras.north", "/models"} <= mounts

    service, monitor = release.get("service", "penstock"), release.get("servicemonitor", "penstock")
    assert service["spec"]["selector"].items() <= spec["template"]["metadata"]["labels"].items()
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert service["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "penstock"
    assert monitor["metadata"]["labels"]["release"] == "watch"
    assert "authorization" not in monitor["spec"]["endpoints"][0]
    groups = release.get("prometheusrule", "penstock")["spec"]["groups"]
    assert sum(len(group["rules"]) for group in groups) == rules.count("- alert:")


@pytest.mark.parametrize(
    "text",
    [
        '[pipelines.a]\n[sources."Tür {{ 1 }}"]\nuri = "${CAMERA}/$1"',
        '\ufeff[service]\r\ntoken = "${TOKEN}"\r\n\r\n[pipelines.a]\r\n',
        '[pipelines.a]\n  [ service ]  # ours\ndevice = "cuda:1"\nstate_dir = "/data"',
        "# [service]\n[pipelines.a]\n[service]",
        (ROOT / "docker/config/penstock.toml").read_text(),
    ],
    ids=["no service", "BOM and CRLF", "own values", "last line", "example"],
)
def test_a_file_only_gains_the_charts_keys(release, text):
    release.apply(text, shards=2)
    expected = tomllib.loads(text.removeprefix("\ufeff"))
    added = {"shards": 2, "device": "cuda", "state_dir": "/var/lib/penstock"}
    expected["service"] = added | expected.get("service", {})
    assert tomllib.loads(release.config()) == expected


def test_the_longest_release_name_gets_its_pod(release):
    release.apply(CONFIG, name="n" * 53)
    assert release.pods(1)


@pytest.mark.parametrize(
    ("text", "values", "complaint"),
    [
        ("", {}, "--set-file config=FILE"),
        ("\n[sources", {}, "config: toml: line 2"),
        ("[service]\nshards = 2", {}, "leave out service.shards"),
        ('service.device = "cpu"', {}, "under a line [service]"),
        (CONFIG, {"replicas": 3}, "replicas"),
        (CONFIG, {"shards": 0}, "shards"),
        ('[service]\ntoken = "${T}"', {"monitoring": {"serviceMonitor": True}}, "tokenSecret"),
    ],
    ids=["empty", "syntax", "shards", "dotted", "unknown value", "no shards", "token"],
)
def test_a_mistake_stops_the_install(release, cluster, text, values, complaint):
    done = cluster.attempt(*release.command(text, **values))
    assert done.returncode != 0 and complaint in done.stderr
    assert release.get("statefulsets")["items"] == []
