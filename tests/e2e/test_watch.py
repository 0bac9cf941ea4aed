"""Drop folders, files that are still being written, and folders that cannot be read."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from batches import batch, by_source, contents, output, unbroken, write_input
from harness import BINARY, PATIENCE_S, select, states, wait_for

# It keeps a service up whose files are finished.
IDLE = ', idle = {type = "samples", uri = "none/*", format = "u8", rate_hz = 1, watch = true}}\n'


def wait_for_end(penstock, name, times=1):
    wait_for(lambda: states(output(penstock.folder), name).count("ended") == times)


def seqs_of(penstock, name):
    return [r["seq"] for r in select(output(penstock.folder), source=name, stage="signal_stats")]


def test_a_drop_folder_takes_each_file_once(penstock):
    config = batch("records", uri="in/**", watch=True, resume=True, settle_s=0.1)
    service = penstock.start(config)
    service.wait_for_log("no file matches .* yet")
    (penstock.folder / "in").mkdir()
    (penstock.folder / "in/bad").write_text("No records.\n")
    for name in ("a", "below/b"):
        write_input(penstock.folder / "in" / name, "records", 50)
        wait_for_end(penstock, f"all/{name}")
    assert service.stop().ok().log.count('source "all/bad": failed') == 1

    (penstock.folder / "in/bad").unlink()
    write_input(penstock.folder / "in/c", "records", 50)
    service = penstock.start(config)
    wait_for_end(penstock, "all/c")
    service.stop().ok()
    got = by_source(output(penstock.folder))
    assert sorted(got) == ["all/a", "all/bad", "all/below/b", "all/c"]
    assert got["all/a"] == got["all/below/b"] == got["all/c"]
    assert got["all/c"] == unbroken(penstock, "records")["all/c"]


def test_a_copy_that_is_under_way_is_waited_for(penstock):
    whole = contents("records", 100)
    path = write_input(penstock.folder / "in/a", "records", 0)
    with path.open("wb", buffering=0) as copy:
        copy.write(whole[:5001])
        service = penstock.start(batch("records", settle_s=3))
        service.wait_for_log("waiting for the file's writer")
        copy.write(whole[5001:])
    service.wait().ok()
    assert by_source(output(penstock.folder)) == unbroken(penstock, "records")


def test_a_file_that_is_being_written_holds_up_no_other(penstock):
    path = write_input(penstock.folder / "in/a", "samples", 5)
    write_input(penstock.folder / "in/b", "samples", 5)
    with path.open("ab", buffering=0) as copy:
        penstock.start(batch("samples", watch=True, max_open=1))

        def b_has_ended():
            copy.write(b"x")
            return "ended" in states(output(penstock.folder), "all/b")

        wait_for(b_has_ended)
        assert not select(output(penstock.folder), source="all/a")
    wait_for_end(penstock, "all/a")
    assert by_source(output(penstock.folder)) == unbroken(penstock, "samples")


def test_a_file_that_grows_while_it_is_read_is_read_whole(penstock):
    path = write_input(penstock.folder / "in/a", "records", 25)
    service = penstock.start(batch("records", realtime=True))
    wait_for(lambda: output(penstock.folder))
    service.process.send_signal(signal.SIGSTOP)
    with path.open("ab") as file:
        file.write(contents("records", 28)[path.stat().st_size :])
    service.process.send_signal(signal.SIGCONT)
    assert "done: 1 source, 0 failed; " in service.wait().ok().log
    assert by_source(output(penstock.folder)) == unbroken(penstock, "records")


@pytest.mark.parametrize(
    "keys", [{}, {"uri": "in/a"}, {"watch": True}, {"resume": True}], ids=lambda keys: str(*keys)
)
def test_a_finished_file_that_grows_gives_the_rest(penstock, keys):
    name = "all" if "uri" in keys else "all/a"
    path = write_input(penstock.folder / "in/a", "samples", 5)
    config = batch("samples", settle_s=0.1, **keys).replace(
        "}}\npipelines", "}" + IDLE + "pipelines"
    )
    service = penstock.start(config)
    for times, (items, seed) in enumerate([(9, 0), (4, 1)], 1):
        wait_for_end(penstock, name, times)
        write_input(penstock.folder / "next", "samples", items, seed).replace(path)
        if "watch" not in keys:
            service.process.send_signal(signal.SIGHUP)
    wait_for_end(penstock, name, 3)
    assert seqs_of(penstock, name) == [*range(9), *range(4)]
    assert "done: 1 source, 0 failed; " in service.stop().ok().log


def test_a_file_that_is_renamed_over_again_and_again_is_read_once(penstock):
    path = write_input(penstock.folder / "in/a", "samples", 5)
    service = penstock.start(batch("samples"))

    def has_ended():
        write_input(penstock.folder / "next", "samples", 5).replace(path)
        return service.process.poll() is not None

    wait_for(has_ended)
    assert (service.wait().status, seqs_of(penstock, "all/a")) == (0, list(range(5)))


def test_a_file_that_is_rewritten_while_it_is_read_ends_its_zones(penstock):
    path = write_input(penstock.folder / "in/a", "records", 30)
    service = penstock.start(batch("records", realtime=True))
    wait_for(lambda: select(output(penstock.folder), stage="count"))
    with path.open("r+b") as same:
        same.write(contents("records", 40, seed=1))
    service.wait()
    events = [each["data"]["event"] for each in select(output(penstock.folder), stage="count")]
    assert events.count("enter") == events.count("leave") >= 2


def test_a_stuck_sink_that_is_removed_holds_no_file_back(penstock):
    write_input(penstock.folder / "in/a", "samples", 100)
    os.mkfifo(penstock.folder / "pipe")
    sinks = {"out": {"path": "out/all.jsonl"}, "stuck": {"path": "pipe"}}
    penstock.start(batch("samples", sinks, resume=True, realtime=True))
    wait_for(lambda: seqs_of(penstock, "all/a"))
    penstock.write(batch("samples", resume=True))
    wait_for_end(penstock, "all/a")
    assert seqs_of(penstock, "all/a") == list(range(100))


@pytest.mark.parametrize(("uri", "status"), [("in/**", 0), ("in/*/*", 1)])
def test_a_folder_that_cannot_be_read_is_reported_and_left_out(penstock, uri, status):
    for name in ("a", "locked/b", "open/c"):
        write_input(penstock.folder / "in" / name, "samples", 2)
    locked = penstock.folder / "in/locked"
    locked.chmod(0)
    # Root reads every folder, unless it gives that up.
    without = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    config = penstock.write(batch("samples", uri=uri))
    command = [*(without if os.geteuid() == 0 else []), BINARY, "run", config, "--listen", ""]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    locked.chmod(0o700)
    assert done.returncode == status, done.stderr
    assert done.stderr.count(f"the folder {locked}, which cannot be read: Permission denied") == 1
    assert sorted(by_source(output(penstock.folder))) == [
        "all/locked" if status else "all/a",
        "all/open/c",
    ]


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4096, reason="few descriptors")
def test_each_open_source_keeps_its_jsonl_file_open(penstock):
    for index in range(300):
        write_input(penstock.folder / "in" / str(index), "samples", 3)
    sinks = {"out": {"path": "out/{source}.jsonl"}}
    service = penstock.start(batch("samples", sinks, loop=True, realtime=True, max_open=300))

    def open_outputs():
        links = Path(f"/proc/{service.process.pid}/fd").iterdir()
        return sum("/out/all/" in os.path.realpath(link) for link in links)

    wait_for(lambda: len(list(penstock.folder.glob("out/all/*"))) == 300)
    assert open_outputs() == 300
