"""The benchmarks still run, and find their records right. Nothing here is about speed."""

import json
import shlex
import subprocess

import pytest
from harness import BINARY, PATIENCE_S

TINY_FLEET = ["fleet", "--cameras", "2", "--seconds", "2"]


@pytest.fixture
def bench(tmp_path, tmp_path_factory):
    """Runs penstock-bench on the CPU, and gives its figures and its standard error."""

    def run(*arguments, status=0):
        clips = tmp_path_factory.getbasetemp() / "bench-clips"
        options = ["--device", "cpu", "--clips", clips, "--json", tmp_path / "out"]
        command = [BINARY.with_name("penstock-bench"), *arguments, *options]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=2 * PATIENCE_S, check=False
        )
        assert done.returncode == status, done.stderr
        return json.loads((tmp_path / "out").read_text())["results"], done.stderr

    return run


def test_benchmarks_give_their_figures_on_the_cpu(bench):
    figures = {"spectrum": "p99_us", "latency": "p99_us"}
    results, _ = bench(*figures, "--repeats", "1")
    assert all(results[name][figure] > 0 for name, figure in figures.items())


def test_fleet_matches_the_services_records_to_the_frames_that_were_sent(bench):
    results, _ = bench(*TINY_FLEET, "--cases", "small")
    figures = results["fleet"]
    assert 0 < figures["small.processed_ratio"] <= 1
    assert 0 < figures["small.p50_ms"] <= figures["small.p99_ms"]
    assert figures["small.kbit_per_s"] == pytest.approx(400, rel=0.05)
    assert {"small.cores", "small.threads", "small.all_up_s", "small.gpu_mib"} <= figures.keys()


def test_fleet_measures_overload_and_churn(bench):
    results, _ = bench(*TINY_FLEET, "--cases", "overload,churn")
    figures = results["fleet"]
    for name in ["decode_ratio", "bare_per_s", "high_processed_ratio", "high_p99_ms"]:
        assert figures[f"overload.{name}"] > 0
    assert "overload.least_share" in figures
    assert figures["churn.processed_ratio"] > 0


def test_fleet_shows_the_log_of_a_service_that_does_not_start(bench):
    _, errors = bench(*TINY_FLEET, "--cases", "small", "--service", "no_such_key=1", status=1)
    assert "no_such_key" in errors
    assert "the service ended by itself, with status 2" in errors


def test_fleet_keeps_its_figures_when_the_service_stops_badly(bench, tmp_path):
    wrapper = tmp_path / "penstock"
    wrapper.write_text(
        f'#!/bin/sh\n{shlex.quote(str(BINARY))} "$@" &\ntrap "kill $!; wait; exit 3" TERM\nwait\n'
    )
    wrapper.chmod(0o755)
    results, errors = bench(*TINY_FLEET, "--cases", "small", "--penstock", wrapper, status=1)
    assert "the service stopped with status 3" in errors
    assert results["fleet"]["small.processed_ratio"] > 0
