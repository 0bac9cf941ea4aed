"""What `mqtt`, `webhook` and `kafka` all promise."""

import random
import resource
import signal

import pytest
from changing import reload
from harness import wait_for
from publishing import file_source, live_source, spooled, wait_for_more
from receivers import receiver  # noqa: F401

# ruff: noqa: F811


def left(penstock, receiver):
    return spooled(penstock, receiver.type, "remote")


def test_a_file_arrives_whole_and_in_order(penstock, receiver):
    records = penstock.run(file_source(penstock, 3000) + receiver.sink()).ok().records
    wait_for(lambda: len(receiver.records()) == 3002)
    assert receiver.arrivals() == records


@pytest.mark.parametrize("trouble", ["set_down", "set_refusing"])
def test_a_run_that_leaves_records_in_the_spool_fails_and_the_next_delivers_them(
    penstock, receiver, trouble
):
    getattr(receiver, trouble)(True)
    first = penstock.run(file_source(penstock, 200) + receiver.sink())
    assert first.status == 1
    assert 'sink "remote": has not delivered 202 records' in first.log
    assert left(penstock, receiver) == first.records
    getattr(receiver, trouble)(False)
    second = penstock.run(file_source(penstock, 1) + receiver.sink()).ok()
    wait_for(lambda: receiver.records() == first.records + second.records)


@pytest.mark.parametrize("trouble", ["set_down", "set_refusing"])
def test_a_file_waits_for_room_in_the_spool(penstock, receiver, trouble):
    getattr(receiver, trouble)(True)
    service = penstock.start(file_source(penstock, 3000) + receiver.sink(spool_mb=0.25))
    service.wait_for_log("remote.sqlite is full; its records are kept, and files wait")
    getattr(receiver, trouble)(False)
    result = service.wait().ok()
    wait_for(lambda: receiver.records() == result.records)


def test_a_reload_mends_a_wrong_address_while_a_file_waits(penstock, receiver):
    key, right = next(iter(receiver.keys.items()))
    wrong = right.replace("127.0.0.1", "127.0.0.2")
    config = file_source(penstock, 3000)
    service = penstock.start(config + receiver.sink(spool_mb=0.25, **{key: wrong}))
    service.wait_for_log("files wait")
    penstock.write(config + receiver.sink(spool_mb=0.25))
    result = service.wait().ok()
    wait_for(lambda: receiver.records() == result.records)


def test_a_stop_counts_what_found_no_room(penstock, receiver):
    receiver.set_down(True)
    service = penstock.start(file_source(penstock, 3000) + receiver.sink(spool_mb=0.25))
    service.wait_for_log("files wait")
    result = service.stop()
    kept = left(penstock, receiver)
    assert (result.status, kept) == (1, result.records[: len(kept)])
    assert f'sink "remote": lost {len(result.records) - len(kept)} records' in result.log


def test_it_starts_on_a_disk_that_takes_nothing(penstock, receiver):
    config = live_source() + 'sinks.out.path = "/dev/null"\n' + receiver.sink()
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The service inherits the limit, which leaves room for its log.
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, usual[1]))
    try:
        service = penstock.start(config)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    service.wait_for_log("sink remote is down: cannot use the spool")
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
    wait_for(lambda: len(receiver.records()) > 20)
    seqs = [record["seq"] for record in receiver.records() if record["stage"] != "health"]
    assert seqs == list(range(len(seqs)))


@pytest.mark.parametrize("seed", [1, 2])
def test_no_spooled_record_is_lost_whatever_happens(penstock, receiver, seed):
    """Each run's records are spooled in order, so those that arrive must have no hole."""
    choose = random.Random(seed)
    quiet = live_source(400, overflow="block") + 'sinks.out.path = "/dev/null"\n'
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    service = penstock.start(quiet + receiver.sink())
    at_least = 0

    def work():
        return wait_for_more(service, choose.randint(10, 120), "remote")

    events = ["reload", "kill", "disk"] * 2
    troubles = [None, receiver.set_down, receiver.set_refusing] * 2
    choose.shuffle(troubles)
    choose.shuffle(events)
    for turn, (trouble, event) in enumerate(zip(troubles, events, strict=True)):
        work()
        if trouble:
            trouble(True)
        taken = work()
        if event == "reload":
            at_least += taken
            reload(penstock, service, quiet + receiver.sink(spool_mb=100 + turn))
        elif event == "kill":
            at_least += taken
            service.stop(signal.SIGKILL)
            service = penstock.start(quiet + receiver.sink())
        else:
            resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
            service.metrics(lambda metrics: metrics("sink_up", sink="remote") == 0)
            resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
        work()
        if trouble:
            trouble(False)
    at_least += work()
    service.stop(signal.SIGKILL)
    last = penstock.run(file_source(penstock, 1) + receiver.sink()).ok().records[-1]
    wait_for(lambda: last in receiver.records())

    by_run = {}
    for record in receiver.records():
        if record["source"] == "live" and record["stage"] != "health":
            by_run.setdefault(record["id"].split("-")[0], []).append(record["seq"])
    assert len(by_run) == 3
    assert all(sorted(seqs) == list(range(len(seqs))) for seqs in by_run.values())
    assert len(receiver.records()) >= at_least
