"""The CPU image, run by buildah. `scripts/check-deploy image` builds it and runs this."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE_S, ROOT, Service, parse_records, select, wait_for, write_clip
from onnx_models import constant


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True, timeout=PATIENCE_S).strip()


@pytest.fixture(scope="module")
def image():
    return json.loads(buildah("inspect", "--type=image", "penstock:cpu"))["Docker"]["config"]


@pytest.fixture(scope="module")
def container():
    """Its root is writable, unlike Compose's, so see afterwards that nothing wrote to it."""
    name = buildah("from", "--pull-never", "penstock:cpu")
    try:
        root = Path(buildah("mount", name))
        buildah("run", name, "true")
        (root / "etc/penstock").mkdir()
        (root / "tmp/start").touch()
        yield name
        spared = ["-path", root / "tmp", "-o", "-path", root / "var/lib/penstock"]
        newer = ["-uid", "10001", "-newer", root / "tmp/start", "-print"]
        assert not subprocess.check_output(
            ["find", root, "(", *spared, ")", "-prune", "-o", *newer]
        )
    finally:
        buildah("rm", name)


def test_it_is_not_root_and_has_no_compiler(container):
    assert buildah("run", container, "sh", "-c", "id -u; command -v c++ cmake || true") == "10001"


def test_it_has_every_decoder_and_the_runtime_for_models(container, image):
    report = buildah("run", container, *image["Entrypoint"], "doctor")
    missing = re.findall(r"^ +missing +([^:]+)", report, re.MULTILINE)
    assert missing == ["CUDA build", "GPU", "NVDEC", "nvJPEG", "cuDNN provider", "CUDA provider"], (
        report
    )
    assert re.search(r"^ +ok +ONNX Runtime: .*/usr/lib/penstock/", report, re.MULTILINE), report


def test_the_package_brings_what_tls_needs(container):
    """The base image has certificates for its own reasons, so their being there proves nothing."""
    needs = buildah("run", container, "dpkg-query", "-Wf", "${Depends}", "penstock").split(", ")
    assert {"ca-certificates", "glib-networking"} <= set(needs)


def test_it_runs_the_demo(container, image):
    demo = ["run", "/usr/share/penstock/config/demo.toml"]
    records = parse_records(buildah("run", container, *image["Entrypoint"], *demo))
    motion = select(records, stage="motion")
    assert [record["seq"] for record in motion] == list(range(300))
    assert sum(bool(record["data"]["objects"]) for record in motion) > 250
    assert select(records, stage="trigger")


def test_it_runs_a_detector_and_a_rule_in_python(container, image, tmp_path):
    write_clip(tmp_path / "a.y4m")
    constant(tmp_path / "m.onnx", names=["cat"], out=[[20, 10, 60, 50, 0.9, 0]])
    (tmp_path / "rule.py").write_text(
        "class Stage:\n"
        "    def process(self, item):\n"
        "        return {'saw': item.data['objects'][0]['label'], 'rows': len(item.frame)}\n"
    )
    (tmp_path / "a.toml").write_text("""
sources.a = { type = "video", uri = "a.y4m" }
pipelines.main.stages = [
  { type = "preprocess", width = 200, height = 100, dtype = "f32" },
  { type = "infer", model = "m.onnx" },
  { type = "detect", format = "boxes" },
  { type = "python", file = "rule.py", frames = true },
]""")
    tmp_path.chmod(0o755)
    volume = ["--volume", f"{tmp_path}:/etc/penstock:ro"]
    out = buildah("run", *volume, container, *image["Entrypoint"], "run", "/etc/penstock/a.toml")
    found = [record["data"] for record in select(parse_records(out), stage="python")]
    assert found == [{"saw": "cat", "rows": 120}] * 10


def test_as_under_compose_it_gets_healthy_and_stops_cleanly(container, image, tmp_path):
    def is_healthy():
        check = ["buildah", "run", container, *image["Healthcheck"]["Test"][1:]]
        return subprocess.run(check, capture_output=True).returncode == 0

    assert not is_healthy()
    options = [
        f"--volume={ROOT}/docker/config:/etc/penstock:ro",
        "--env=PENSTOCK_TOKEN=a-test-token",
    ]
    # With exec, the shell's number becomes the service's.
    shell = ["sh", "-c", 'echo "pid $$" >&2; exec "$@"', "sh"]
    command = ["buildah", "run", *options, container, *shell, *image["Entrypoint"], *image["Cmd"]]
    service = Service(command, tmp_path, os.environ)
    pid = int(service.wait_for_log(r"pid (\d+)")[1])
    try:
        wait_for(is_healthy)
        wait_for(lambda: '"event":"cross"' in (tmp_path / "stdout.jsonl").read_text())
    finally:
        os.kill(pid, signal.SIGTERM)
    assert "warning" not in service.wait().ok().log.lower()
