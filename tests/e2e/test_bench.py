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
    figures = {"spectrum": "p99_us", "latency": "p99_us", "bearing": "items_per_s"}
    results, _ = bench(*figures, "--repeats", "1")
    assert all(results[name][figure] > 0 for name, figure in figures.items())
    spectrum = results["spectrum"]
    assert spectrum["overlap_items_per_s"] > 0
    assert spectrum["json_ratio"] == pytest.approx(
        spectrum["json_items_per_s"] / spectrum["items_per_s"]
    )


def test_crops_finds_each_objects_answer_right_and_compares_with_the_parts(bench):
    results, _ = bench("crops", "--repeats", "1")
    figures = results["crops"]
    allowed = 1 / (1 / figures["detector_frames_per_s"] + 20 / figures["classifier_items_per_s"])
    assert figures["crops_per_s"] == pytest.approx(20 * figures["frames_per_s"])
    assert figures["vs_parts"] == pytest.approx(figures["frames_per_s"] / allowed)


def test_crowd_costs_its_neighbour_no_item(bench):
    results, _ = bench("crowd", "--repeats", "1")
    figures = results["crowd"]
    assert figures["p99_ratio"] == pytest.approx(figures["beside_p99_us"] / figures["alone_p99_us"])
    assert figures["crowd_ms_per_item"] > 0
    assert 0 < figures["crowd_dropped"] < figures["crowd_offered"]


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


def test_archive_gives_both_ratios(bench):
    results, _ = bench("archive", "--videos", "1", "--jpegs", "24")
    figures = results["archive"]
    for ratio, name in [("decode_ratio", "video"), ("jpeg_ratio", "jpeg")]:
        rate = figures[f"{name}.frames_per_s"]
        assert figures[ratio] == pytest.approx(rate / figures[f"{name}.bare_per_s"])
        assert figures[f"{name}.processed_ratio"] == 1
        assert 0 < figures[f"{name}.first_record_s"] < figures[f"{name}.last_record_s"]


def test_archive_gives_no_ratio_when_a_file_is_left_out(bench, tmp_path):
    wrapper = tmp_path / "penstock"
    wrapper.write_text(
        f'#!/bin/sh\nrm "$(dirname "$2")/jpeg/000003.jpg"\nexec {shlex.quote(str(BINARY))} "$@"\n'
    )
    wrapper.chmod(0o755)
    counts = ["--videos", "0", "--jpegs", "24"]
    results, errors = bench("archive", *counts, "--penstock", wrapper, status=1)
    assert "1 of 24 files do not have one record for each frame" in errors
    assert "000003.jpg" in errors
    assert "jpeg_ratio" not in results["archive"]
