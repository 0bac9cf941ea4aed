"""Signals, and sinks that are slow, stuck or broken."""

import os
import resource
import select
import signal
import subprocess
import time

import pytest
from harness import (
    BINARY,
    PATIENCE_S,
    Service,
    ball,
    motion,
    parse_records,
    seqs,
    source,
    states,
    wait_for,
)
from publishing import file_source

# The promise is 5 s. What is stuck in these tests would stay so for ten minutes.
STUCK_LIMIT_S = 15
# Records so long that a few fill a pipe.
BULKY = f'labels.padding = "{"x" * 8000}"'


def blocks(records):
    return [record["seq"] for record in records if record["stage"] == "signal_stats"]


def has_processed(count):
    return lambda metrics: metrics("items_processed_total") >= count


def test_a_file_of_records_reopens_whole_after_each_kill(penstock):
    path = penstock.folder / "out.jsonl"
    path.touch()
    sink = '[sinks.out]\ntype = "jsonl"\npath = "out.jsonl"\n'
    whole = b""
    for _ in range(3):
        service = penstock.start(source("cam", launch=ball()) + BULKY + motion() + sink)
        wait_for(lambda known=whole: path.stat().st_size > len(known) + 100_000)
        service.stop(signal.SIGKILL)
        assert path.read_bytes().startswith(whole)
        whole = path.read_bytes().rpartition(b"\n")[0]
    penstock.run(source("last", launch=ball(3)) + motion() + sink).ok()
    assert path.read_bytes().startswith(whole)
    assert seqs(parse_records(path.read_text()), source="last") == [0, 1, 2]


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_drains(penstock, device, sent):
    config = source("file", launch=ball()) + source("live", launch=ball(live=True)) + motion()
    service = penstock.start(config, device=device)
    before = service.metrics(until=lambda m: m("items_processed_total", source="live") >= 3)
    result = service.stop(sent).ok()
    order = seqs(result.records, source="file")
    assert order == list(range(len(order)))
    assert len(order) >= before("items_received_total", source="file")
    assert states(result.records, "file")[-1] == "stopped"
    assert states(result.records, "live")[-1] == "ended"
    assert f"; {len(result.records)} records written" in result.log


def test_sighup_ends_nothing(penstock):
    service = penstock.start(source("a", launch=ball(live=True)) + motion())
    service.metrics()
    service.process.send_signal(signal.SIGHUP)
    service.wait_for_log(r"reloaded \(SIGHUP\): nothing restarted")
    service.metrics(until=has_processed(service.metrics()("items_processed_total") + 2))
    service.stop().ok()


@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGTERM], ids=["SIGHUP", "SIGTERM"])
def test_a_signal_while_the_configuration_is_read(penstock, sent):
    os.mkfifo(pipe := penstock.folder / "pipe")
    command = [BINARY, "run", pipe, "--listen", "", "--device", "cpu"]
    penstock.services.append(service := Service(command, penstock.folder, penstock.env))
    with pipe.open("w") as writer:
        service.process.send_signal(sent)
        writer.write(source("a", launch=ball(3)) + motion())
    service.wait().ok()


def test_a_stuck_source_does_not_hold_up_the_exit(penstock):
    stuck = ball() + " ! identity sleep-time=600000000"
    config = source("stuck", launch=stuck) + source("good", launch=ball(live=True)) + motion()
    service = penstock.start(config)
    service.metrics(until=has_processed(10))
    result = service.stop(timeout_s=STUCK_LIMIT_S).ok()
    assert states(result.records, "good")[-1] == "ended"


def test_a_stuck_sink_does_not_hold_up_the_exit(penstock):
    config = source("a", launch=ball()) + BULKY + motion()
    service = penstock.start(config, stdout=subprocess.PIPE)
    service.metrics(until=has_processed(200))
    result = service.stop(timeout_s=STUCK_LIMIT_S)
    assert result.status == 1
    assert "the sinks did not take every record in time" in result.log


def test_a_stop_counts_each_record_that_a_slow_reader_has_not_taken(penstock):
    config = file_source(penstock, 20_000) + 'sinks.all = {type = "jsonl", path = "all.jsonl"}'
    service = penstock.start(config, stdout=subprocess.PIPE)
    service.metrics(until=has_processed(20_000))
    result = service.stop(timeout_s=STUCK_LIMIT_S)
    taken = parse_records(service.process.stdout.read().decode())
    every = parse_records((penstock.folder / "all.jsonl").read_text())
    assert (result.status, taken) == (1, every[: len(taken)])
    assert f'sink "out": lost {len(every) - len(taken)} records' in result.log


def test_a_record_reaches_a_pipe_while_its_source_waits_for_more(penstock):
    os.mkfifo(penstock.folder / "in.fifo")
    config = file_source(penstock, 0, uri="in.fifo", stall_timeout_s=3600)
    with open(os.open(penstock.folder / "in.fifo", os.O_RDWR), "wb", buffering=0) as pipe:
        service = penstock.start(config + 'sinks.out.inputs = "main.*"', stdout=subprocess.PIPE)
        for seq in range(3):
            pipe.write(bytes(4))
            assert select.select([service.process.stdout], [], [], PATIENCE_S)[0]
            assert blocks(parse_records(service.process.stdout.readline().decode())) == [seq]


def test_a_slow_reader_loses_nothing(penstock):
    config = source("a", launch=ball(200)) + BULKY + motion()
    service = penstock.start(config, stdout=subprocess.PIPE)
    service.metrics(until=has_processed(200))
    time.sleep(5)  # Longer than any time limit of a shutdown.
    assert seqs(parse_records(service.process.stdout.read().decode())) == list(range(200))
    service.wait().ok()


def test_a_named_pipe_waits_for_its_reader_and_loses_nothing(penstock):
    os.mkfifo(pipe := penstock.folder / "pipe")
    sink = '[sinks.out]\ntype = "jsonl"\npath = "pipe"'
    service = penstock.start(source("a", launch=ball(20)) + motion() + sink)
    service.metrics(until=has_processed(20))
    service.wait_for_log("pipe: waiting for a reader")
    assert seqs(parse_records(pipe.read_text())) == list(range(20))
    service.wait().ok()


def test_a_named_pipe_that_nobody_reads_holds_up_no_reload(penstock):
    os.mkfifo(penstock.folder / "pipe")
    config = source("a", launch=ball(live=True)) + motion() + '[sinks.out]\ntype = "jsonl"\n'
    service = penstock.start(config)
    service.metrics()
    for count, more in enumerate(['[sinks.more]\ntype = "jsonl"\npath = "pipe"', ""], 1):
        penstock.write(config + more)
        service.process.send_signal(signal.SIGHUP)
        service.metrics(until=lambda now, count=count: now("reloads_total") >= count)
    result = service.stop(timeout_s=STUCK_LIMIT_S)
    assert states(result.records, "a")[-1] == "ended"
    # The pipe's sink had some records, unless no frame came between the reloads.
    assert result.status == ("replaced or removed: lost" in result.log)


def test_a_closed_pipe_ends_the_run(penstock):
    service = penstock.start(source("a", launch=ball()) + motion(), stdout=subprocess.PIPE)
    assert service.process.stdout.readline()
    service.process.stdout.close()
    result = service.wait()
    assert result.status == 1
    assert "Broken pipe" in result.log
    assert "every sink is closed" in result.log


FULL = '[sinks.full]\ntype = "jsonl"\npath = "/dev/full"\n[sinks.out]\ntype = "jsonl"'


def test_a_full_disk_is_waited_for_and_a_stop_counts_its_records(penstock):
    service = penstock.start(source("a", launch=ball(20)) + motion() + FULL)
    service.wait_for_log("No space left on device; its records are kept, and files wait")
    wait_for(lambda: "ended" in states(parse_records(service.output), "a"))
    result = service.stop()
    assert result.status == 1
    assert "error done: " in result.log
    assert f'sink "full": lost {len(result.records)} records' in result.log
    assert seqs(result.records) == list(range(20))


def test_a_file_loses_nothing_to_a_disk_that_is_full_for_long(penstock):
    os.mkfifo(pipe := penstock.folder / "in.fifo")
    config = file_source(penstock, 0, uri="in.fifo") + 'sinks.out.path = "out.jsonl"'
    service = penstock.start(config)
    service.metrics()
    usual = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, usual[1]))
    pipe.write_bytes(bytes(4 * 3000))
    service.wait_for_log("files wait")
    time.sleep(4)  # Longer than a sink's patience with other errors.
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
    service.wait().ok()
    assert blocks(parse_records((penstock.folder / "out.jsonl").read_text())) == list(range(3000))


def test_a_reload_gives_what_waits_for_a_full_disk_to_the_new_path(penstock):
    config = source("a", launch=ball(20)) + motion()
    service = penstock.start(config + FULL)
    service.wait_for_log("files wait")
    penstock.write(config + FULL.replace("/dev/full", "room.jsonl"))
    result = service.wait().ok()
    assert parse_records((penstock.folder / "room.jsonl").read_text()) == result.records


def test_a_trigger_does_not_hide_its_input_from_the_default_sink(penstock):
    rule = '{type = "trigger", rules = [{name = "quiet", field = "channels.*.rms", below = 1e9}]}'
    config = file_source(penstock, 5).replace('sinks.out.type = "jsonl"', "")
    records = (
        penstock.run(config.replace('"signal_stats"}', f'"signal_stats"}}, {rule}')).ok().records
    )
    assert blocks(records) == list(range(5))
    assert "trigger" in {record["stage"] for record in records}


def test_a_sink_that_cannot_open_fails_the_start(penstock):
    sink = '[sinks.out]\ntype = "jsonl"\npath = "penstock.toml/records.jsonl"'
    result = penstock.run(source("a", launch=ball()) + motion() + sink)
    assert result.status == 1
    assert 'sink "out": cannot ' in result.log
