"""A device that faults or stops answering, by a stage in a plugin."""

import time
from pathlib import Path

import pytest
from building import NVCC, call, with_plugins
from harness import BUNDLE, LONG, ROOT, ball, parse_records, select, source, toml, wait_for

AT = 20
SILENT_AFTER_S = 30


@pytest.fixture(scope="session")
def plugins(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("plugins")
    if device == "cuda":
        assert NVCC, "the stage needs nvcc"
        compiler = [NVCC, "-arch=native", "-Xcompiler=-fPIC"]
    else:
        compiler = ["g++", "-fPIC", "-xc++"]
    headers = BUNDLE / "include/penstock" if BUNDLE else ROOT
    stage = Path(__file__).with_name("faulty_stage.cu")
    call(*compiler, "-std=c++20", "-shared", f"-I{headers}", stage, "-o", folder / "faulty.so")
    return folder


def config(plugins, **params):
    """With one job of one item at a time, all before the planted one are done when it starts."""
    stages = [{"type": "preprocess", "width": 32, "height": 32}, {"type": "faulty", "at": AT}]
    stages[1] |= params
    return (
        with_plugins(plugins)
        + f"[pipelines.main]\nlanes = 1\nmax_batch = 1\nstages = {toml(stages)}\n"
        + '[sinks.file]\ntype = "jsonl"\npath = "out.jsonl"\n'
        + source("a", launch=ball(live=True), overflow="block")
    )


def passed(penstock):
    records = parse_records((penstock.folder / "out.jsonl").read_text())
    return [record["seq"] for record in select(records, stage="faulty")]


def test_a_kernel_fault_ends_in_a_flushed_sink_a_message_and_status_1(penstock, plugins, device):
    result = penstock.run(config(plugins), device=device)
    assert result.status == 1, result.log
    cause = "cuda:0: CUDA failed while" if device == "cuda" else "cpu: a kernel failed on the CPU"
    assert result.log.count(f"the device has failed: {cause}") == 1, result.log
    assert passed(penstock) == list(range(AT)), result.log
    written = (penstock.folder / "out.jsonl").read_text().count("\n")
    assert f"; {written} records written" in result.log
    assert "in time" not in result.log


def test_a_silent_device_fails_the_probes_until_it_answers(penstock, plugins, device):
    if device == "cpu" and not LONG:
        pytest.skip("PENSTOCK_LONG_TESTS is not set")
    service = penstock.start(config(plugins, spin_s=SILENT_AFTER_S + 4), device=device)
    service.metrics(until=lambda metrics: metrics("items_processed_total") >= AT)
    began = time.monotonic()
    assert service.request("/healthz")[0] == 200

    _, text = wait_for(lambda: (reply := service.request("/healthz"))[0] == 503 and reply)
    print(f"/healthz failed after {time.monotonic() - began:.1f} s: {text}")
    assert f"has not answered for {SILENT_AFTER_S} s" in text
    assert service.request("/readyz")[0] == 503
    assert service.metrics()("items_processed_total") == AT

    wait_for(lambda: service.request("/healthz")[0] == 200)
    service.metrics(until=lambda metrics: metrics("items_processed_total") > AT + 5)
    service.stop().ok()
    assert passed(penstock)[: AT + 5] == list(range(AT + 5))
