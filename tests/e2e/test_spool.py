"""What the mqtt sink keeps through crashes, reloads, full disks and new releases."""

import contextlib
import re
import resource
import signal
import sqlite3
from pathlib import Path

import cameras
import pytest
from changing import SERVICE, reload
from harness import parse_records, wait_for
from publishing import (
    file_source,
    live_source,
    spool_files,
    spool_path,
    spooled,
    wait_for_more,
    wait_for_up,
    written,
)

VERSION_1 = Path(__file__).with_name("spool_v1.sql").read_text(encoding="utf-8")
# A limit on the size of files, which stands for a full disk, would hit standard output too.
QUIET = live_source(500) + 'sinks.out.path = "/dev/null"\n'


def make_spool(penstock, sql):
    spool_path(penstock).parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(spool_path(penstock))) as database:
        database.executescript(sql)


def lost(result):
    found = re.search(r'sink "mqtt": lost (\d+) record', result.log)
    return int(found[1]) if found else 0


def test_all_arrive_after_the_broker_is_stopped_and_the_service_killed(penstock, broker):
    service = penstock.start(live_source() + broker.sink())
    wait_for(broker.records)
    # It takes these as it wakes, and its answers find nobody: they must come twice.
    broker.freeze()
    wait_for_more(service)
    service.stop(signal.SIGKILL)
    unanswered = spooled(penstock)
    broker.thaw()
    wait_for(lambda: any(record in unanswered for record in broker.records()))
    broker.stop()

    service = penstock.start(live_source() + broker.sink())
    taken = wait_for_more(service, 100)
    service.stop(signal.SIGKILL)
    waiting = spooled(penstock)
    assert waiting[: len(unanswered)] == unanswered
    assert len(waiting) >= len(unanswered) + taken

    broker.start()
    last = penstock.run(file_source(penstock, 3) + broker.sink()).ok().records
    arrived = broker.records_through(last[-1])
    assert arrived[-len(waiting + last) :] == waiting + last
    repeats = [m.body["id"] for m in broker.messages() if m.body in unanswered]
    assert len(repeats) > len(set(repeats))
    assert len({m.topic for m in broker.messages() if "id" not in m.body}) == 1


def test_a_full_spool_keeps_the_newest_live_records_and_counts_the_rest(penstock, broker):
    broker.stop()
    service = penstock.start(live_source(4000) + broker.sink(spool_mb=0.5))
    service.metrics(lambda m: m("sink_dropped_total", sink="mqtt") > 1000)
    result = service.stop().ok()
    kept = spooled(penstock)
    assert 500 < len(kept) == len(result.records) - lost(result)
    assert kept == result.records[-len(kept) :]
    assert f"for the next run: {len(kept)}" in result.log
    assert sum(map(len, spool_files(penstock).values())) <= 1 << 19


def test_a_file_waits_for_a_broker_that_answers(penstock, broker):
    result = penstock.run(file_source(penstock, 3000) + broker.sink(spool_mb=0.25)).ok()
    assert broker.records_through(result.records[-1]) == result.records


def test_a_reload_hands_the_spool_over(penstock, make_broker):
    old, new = make_broker(), make_broker()
    old.stop()
    service = penstock.start(live_source() + old.sink())
    for spool_mb in (1, 2, 3):
        wait_for_more(service)
        reload(penstock, service, live_source() + old.sink(spool_mb=spool_mb))
    unusable = new.sink(username="ann", password_file="none")
    assert "runs on" in reload(penstock, service, live_source() + unusable, expect=500)
    for topic in "abc":
        reload(penstock, service, live_source() + new.sink(topic=topic))
        wait_for(lambda topic=topic: any(m.topic == topic for m in new.messages()))
    result = service.stop().ok()
    left = spooled(penstock)
    delivered = result.records[: len(result.records) - len(left)]
    assert new.records_through(delivered[-1])[: len(delivered)] + left == result.records


@pytest.mark.parametrize("by_reload", [False, True])
def test_a_renamed_sink_takes_its_own_spool_along(penstock, broker, by_reload):
    broker.stop()
    before = live_source() + broker.sink("old") + broker.sink("gone", topic="gone")
    service = penstock.start(before)
    wait_for_more(service, sink="old")
    first = wait_for(lambda: cameras.written(service))[0]
    after = live_source() + broker.sink("new") + broker.sink("other", topic="other")
    if by_reload:
        reload(penstock, service, after)
    else:
        service.stop()
        service = penstock.start(after)
    service.wait_for_log("old.sqlite goes on as")
    broker.start()
    wait_for(lambda: first in broker.records() and "other" in {m.topic for m in broker.messages()})
    service.stop()
    assert broker.records().count(first) == 1
    assert spooled(penstock, sink="gone")[0] == first
    assert not spool_path(penstock, name="old").exists()


def test_a_sink_that_is_renamed_while_its_broker_hangs_keeps_its_spool(penstock, broker):
    service = penstock.start(live_source() + broker.sink("old"))
    wait_for(broker.records)
    broker.freeze()
    wait_for_more(service, sink="old")
    reload(penstock, service, live_source() + broker.sink("new"))
    service.wait_for_log("old.sqlite goes on as")
    before = cameras.written(service)
    broker.thaw()
    wait_for(lambda: {r["id"] for r in before} <= {r["id"] for r in broker.records()})


def test_a_full_disk_loses_nothing_while_the_broker_keeps_up(penstock, broker):
    service = penstock.start(QUIET + broker.sink(spool_mb=16))
    wait_for(broker.records)
    size = max(path.stat().st_size for path in spool_path(penstock).parent.iterdir())
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, size))
    count = wait_for_more(service, 1000)
    wait_for(lambda: len(broker.records()) >= count)
    assert "error" not in service.stop().ok().log


def test_a_full_disk_loses_nothing_that_the_queue_can_hold(penstock, broker):
    broker.stop()
    service = penstock.start(QUIET + broker.sink())
    wait_for_more(service)
    usual = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (100_000, usual[1]))
    service.wait_for_log("sink mqtt is down: cannot use the spool")
    # For longer than a sink's patience with other errors.
    goal = written(service, "out") + 2000
    wait_for(lambda: written(service, "out") > goal)
    broker.start()
    wait_for(broker.records)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
    wait_for_up(service)
    wait_for_more(service)
    result = service.stop().ok()

    assert lost(result) == 0
    offered = int(re.search(r"(\d+) records written", result.log)[1]) // 2
    left = {record["id"] for record in spooled(penstock)}
    wait_for(lambda: len(left | {r["id"] for r in broker.records()}) == offered)
    order = [record["seq"] for record in broker.records() if record["stage"] != "health"]
    assert order == sorted(order)


def test_a_spool_of_version_1_is_delivered(penstock, broker):
    make_spool(penstock, VERSION_1)
    records = penstock.run(file_source(penstock, 1) + broker.sink()).ok().records
    assert broker.records_through(records[-1])[2:] == records
    assert [(message.topic, message.body) for message in broker.messages()[:3]] == [
        ("penstock/status/penstock0123456789abcd", {"state": "online"}),
        ("old/gate/count", {"id": "9f3c51d07be2a846-57", "data": {"event": "cross"}}),
        ("old/café/health", {"id": "0be2a8469f3c51d7-0", "data": {"state": "up"}}),
    ]


def test_a_spool_that_a_release_has_left_is_delivered(penstock, broker, data):
    released = data / "released-68edc0d"
    spool_path(penstock).parent.mkdir(parents=True)
    spool_path(penstock).write_bytes((released / "state/mqtt/broker.sqlite").read_bytes())
    records = penstock.run(file_source(penstock, 1) + broker.sink()).ok().records
    kept = parse_records((released / "spooled.jsonl").read_text("utf-8"))
    assert broker.records_through(records[-1]) == kept + records


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (VERSION_1 + "PRAGMA user_version = 999", "is of version 999, and this Penstock knows"),
        ("CREATE TABLE mine (a); INSERT INTO mine VALUES (1)", "is a database, but not a spool"),
    ],
    ids=["newer", "foreign"],
)
def test_what_it_does_not_know_is_refused_unharmed(penstock, broker, sql, message):
    make_spool(penstock, sql)
    before = spool_files(penstock)
    result = penstock.run(file_source(penstock, 1) + broker.sink())
    assert (result.status, result.records) == (1, [])
    assert message in result.log
    assert {name: content for name, content in spool_files(penstock).items() if content} == before


@pytest.mark.parametrize("in_header", [True, False])
def test_a_damaged_spool_is_set_aside(penstock, broker, in_header):
    broker.stop()
    first = penstock.run(file_source(penstock, 300) + broker.sink()).records
    with spool_path(penstock).open("r+b") as file:
        file.seek(0 if in_header else file.read().index(first[150]["id"].encode()))
        file.write(b"?" * 10_000)
    broker.start()
    service = penstock.start(live_source() + broker.sink())
    service.wait_for_log(r"is damaged .* it is kept as \S+mqtt.sqlite.damaged-1")
    wait_for(lambda: any(record["source"] == "live" for record in broker.records()))
    saved = [record for record in broker.records() if record["source"] == "file"]
    assert saved == [record for record in first if record in saved]
    assert b"?" * 10_000 in spool_files(penstock)["mqtt.sqlite.damaged-1"]
    if not in_header:
        assert saved
        service.wait_for_log("is losing records: the spool was damaged")
        result = service.stop()
        assert result.status == 1
        assert lost(result) >= len(first) - len(saved)


def test_garbled_and_missing_records_are_counted(penstock, broker):
    make_spool(penstock, VERSION_1.replace("cross", "crass").replace("(42,", "(45,"))
    result = penstock.run(file_source(penstock, 1) + broker.sink())
    first, *rest = broker.records_through(result.records[-1])
    assert (first["id"], rest, lost(result)) == ("0be2a8469f3c51d7-0", result.records, 4)
    assert "is losing records: damaged in the spool" in result.log


def test_a_second_process_is_kept_out(penstock, broker):
    service = penstock.start(live_source() + broker.sink())
    wait_for_more(service)
    # It has the same default state_dir. With no token, only the spool's own lock stops it.
    other = penstock.folder / "penstock.conf"
    other.write_text(live_source().replace(SERVICE, "") + broker.sink())
    result = penstock.call("run", other, "--listen", "")
    assert result.status == 1
    assert "is in use by another process; give each its own state_dir" in result.log
    wait_for_more(service)


def test_a_run_with_no_file_left_delivers_the_spool(penstock, broker):
    broker.stop()
    config = file_source(penstock, 50, resume=True) + broker.sink()
    penstock.run(config)
    assert spooled(penstock)
    broker.start()
    assert "skipping 1 file" in penstock.run(config).ok().log
    assert not spooled(penstock)
