import os
import pty
import re
import subprocess

import pytest
from harness import BINARY, PATIENCE_S, ROOT, ball, motion, parse_records, seqs, source


def test_version(penstock):
    assert re.fullmatch(r"penstock \d+\.\d+\.\d+\n", penstock.call("--version").ok().out)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Usage: penstock"),
        (["start"], "start"),
        (["run"], "CONFIG is required"),
        (["run", "a.toml", "--device", "gpu"], "must be auto, cpu, cuda or cuda:N"),
        (["run", "a.toml", "--listen", "9464"], "must be HOST:PORT"),
        (["run", "a.toml", "--shard-index", ""], "--shard-index: must not be empty"),
        (["types", "moton"], 'unknown type "moton"; did you mean "motion"?'),
    ],
)
def test_bad_command_line(penstock, arguments, complaint):
    result = penstock.call(*arguments)
    assert (result.status, result.out) == (2, "")
    assert complaint in result.log


def test_types(penstock):
    one = penstock.call("types", "preprocess").ok().out
    assert one.startswith("Stage preprocess\n")
    assert "  width: whole number, 1 to 8192; default 640\n" in one
    everything = penstock.call("types").ok().out
    assert one in everything
    assert {"Source video", "Stage motion", "Sink jsonl"} <= set(everything.splitlines())


def test_the_reference_is_current(penstock):
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert page == penstock.call("types", "--markdown").ok().out, (
        "run: build/penstock types --markdown > docs/reference.md"
    )


def test_the_manuals_example_is_valid(penstock):
    page = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    penstock.env["PENSTOCK_TOKEN"] = "secret"
    example = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    penstock.call("validate", penstock.write(example)).ok()


def test_graph_shows_shapes_and_keeps_names_as_text(penstock):
    config = source('"]<b>é', uri="rtsp://viewer:secret@gate.example/") + motion("end")
    assert penstock.call("graph", penstock.write(config)).ok().out.splitlines() == [
        "flowchart LR",
        '  source0(["#34;#93;#60;b#62;é (video)"])',
        '  sink0[("stdout (jsonl)")]',
        '  subgraph p0["end"]',
        "    p0in((source))",
        '    p0s0["preprocess"]',
        '    p0in -->|"video"| p0s0',
        '    p0s1["motion"]',
        '    p0s0 -->|"96×64 gray u8 nchw"| p0s1',
        "  end",
        "  source0 --> p0in",
        '  p0s1 -->|"objects"| sink0',
        "  p0in -.->|health| sink0",
    ]


def test_doctor_says_how_to_get_what_is_missing(penstock):
    penstock.env["CUDA_VISIBLE_DEVICES"] = ""
    report = penstock.call("doctor").ok().out
    assert "\nSource video\n" in report
    missing = [line for line in report.splitlines() if line.startswith("  missing ")]
    assert any(line.startswith("  missing  GPU: ") for line in missing)
    assert all(line.partition(": ")[2] for line in missing)


def test_auto_says_which_device_it_took(penstock, has_gpu):
    result = penstock.run(source("a", launch=ball(2)) + motion(), device="auto").ok()
    assert f"device auto: took {'cuda:0' if has_gpu else 'cpu'}" in result.log
    assert seqs(result.records) == [0, 1]


def test_a_gpu_that_cannot_load_the_kernels_gets_the_cause_and_the_remedy(penstock, gpu):
    # The driver then ignores the machine code, and may neither compile the PTX nor recall it.
    penstock.env |= dict.fromkeys(
        ["CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_CACHE_DISABLE"], "1"
    )
    why = r".* \(compute capability [\d.]+\) cannot run Penstock's kernels: "
    why += ".*; unset CUDA_DISABLE_PTX_JIT"
    config = source("a", launch=ball(2)) + motion()
    assert re.search(f"missing  cuda:0: {why}", penstock.call("doctor").ok().out)

    refused = penstock.run(config, device=gpu)
    assert (refused.status, refused.out) == (1, "")
    assert re.search(f"cuda:0 is not available: {why}", refused.log)

    result = penstock.run(config, device="auto").ok()
    assert re.search(f"warning device auto: took cpu: cuda:0 is not available: {why}", result.log)
    assert seqs(result.records) == [0, 1]


def test_cuda_never_falls_back_but_the_command_line_overrides_it(penstock):
    config = source("a", launch=ball(2)) + motion(keys='device = "cuda:99"')
    refused = penstock.call("run", penstock.write(config), "--listen", "")
    assert (refused.status, refused.out) == (1, "")
    assert "cuda" in refused.log.lower()
    assert 'pipeline "main": on cpu' in penstock.run(config, device="cpu").ok().log


def test_pipelines_on_two_devices(penstock, gpu):
    config = "".join(
        source(name, launch=ball(20), pipeline=name) + motion(name, f'device = "{name}"')
        for name in ("cpu", gpu)
    )
    result = penstock.call("run", penstock.write(config), "--listen", "").ok()
    assert 'pipeline "cpu": on cpu' in result.log
    assert 'pipeline "cuda": on cuda:0' in result.log
    assert seqs(result.records, source="cpu") == seqs(result.records, source=gpu) == list(range(20))


@pytest.mark.parametrize(("closed", "status"), [("2>&-", 0), (">&-", 1)])
def test_no_file_takes_the_place_of_a_closed_stream(penstock, closed, status):
    sinks = '[sinks]\nfile = { type = "jsonl", path = "out" }\nstdout = { type = "jsonl" }'
    path = penstock.write(source("a", launch=ball(3)) + motion() + sinks)
    command = [BINARY, "run", path, "--listen", "", "--device", "cpu"]
    shell = ["sh", "-c", f'exec "$@" {closed}', "sh", *command]
    done = subprocess.run(shell, capture_output=True, timeout=PATIENCE_S, check=False)
    assert done.returncode == status
    assert seqs(parse_records((penstock.folder / "out").read_text())) == [0, 1, 2]


def test_progress_is_for_terminals_and_the_summary_for_all(penstock):
    config = source("a", launch=ball(5)) + motion()
    summary = r"done: 1 source, 0 failed; 5 items in [\d.]+ s \([\d.]+/s\), 0 dropped; \d+ records"
    log = penstock.run(config).ok().log
    assert re.search(summary, log)
    assert "\x1b" not in log

    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(theirs, "wb") as terminal:
        path = penstock.write(source("a", launch=ball(25), realtime=True) + motion())
        command = [BINARY, "run", path, "--listen", "", "--device", "cpu"]
        subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=terminal, timeout=PATIENCE_S, check=True
        )
        assert re.search(rb"0 of 1 source done, \d+ items? in .*\r", screen.read(1 << 16))
