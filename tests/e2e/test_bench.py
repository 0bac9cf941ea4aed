"""The benchmarks still run, and find their records right. Nothing here is about speed."""

import json
import subprocess

from harness import BINARY, PATIENCE_S


def test_benchmarks_give_their_figures_on_the_cpu(tmp_path):
    figures = {"spectrum": "p99_us", "latency": "p99_us"}
    options = ["--device", "cpu", "--repeats", "1", "--json", tmp_path / "out"]
    command = [BINARY.with_name("penstock-bench"), *figures, *options]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=2 * PATIENCE_S, check=False
    )
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "out").read_text())["results"]
    assert all(results[name][figure] > 0 for name, figure in figures.items())
