"""What the `history` sink keeps through limits, crashes, bad disks and new releases."""

import resource
import shutil
import signal
from pathlib import Path

import pytest
from changing import SERVICE, TOKEN, reload
from harness import parse_records, select, wait_for
from history import (
    IDLE,
    answer,
    counting,
    get,
    pacing,
    replayed,
    sink,
    store,
    store_path,
    stored,
)
from web import fetch

VERSION_1 = Path(__file__).with_name("history_v1.sql").read_text(encoding="utf-8")
OUT = 'sinks.out.type = "jsonl"\n'


def live(penstock, **keys):
    """About a hundred events a second, for ten minutes."""
    pacing(penstock.folder / "in.jsonl", 15_000, fps=25)
    return replayed("gate", realtime=True, **keys) + counting()


def total(service):
    return sum(row["count"] for row in answer(service, "/v1/counts", {"by": ""})["counts"])


def grows(service):
    wait_for(lambda: get(service, "/v1/counts").status == 200)
    before = total(service)
    wait_for(lambda: total(service) > before)


def size_of(penstock):
    return sum(path.stat().st_size for path in store_path(penstock).parent.iterdir())


def test_a_file_of_version_1_opens(penstock):
    with store(penstock) as file:
        file.executescript(VERSION_1.replace("/srv/clips", str(penstock.folder)))
    (penstock.folder / "a.mp4").write_bytes(b"video")
    pacing(penstock.folder / "in.jsonl", 2, ["person"])
    penstock.run(replayed("gate") + counting(zones=()) + sink(keep_days=36500)).ok()
    service = penstock.start(sink(keep_days=36500) + IDLE)
    [event] = stored(service, {"labels.site": "a=b", "data.direction": "in"})
    assert (event["id"], event["data"]["track"]) == ("00000000000000a1-1", 7)
    assert fetch(service, f"/v1/events/{event['id']}/picture.jpg").body == b"\xff\xd8\xff\xd9"
    assert fetch(service, f"/v1/events/{event['id']}/clip").body == b"video"
    assert answer(service, "/v1/counts", {"by": "line"})["counts"] == [
        {"time": "2026-03-01T09:00:00Z", "line": "entry", "count": 2}
    ]


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        (VERSION_1 + "PRAGMA user_version = 2;", "is of version 2, and this Penstock knows only 1"),
        ("CREATE TABLE mine (a);", "is a database, but not a history"),
        (None, "file is not a database; restore it, or move it away"),
    ],
    ids=["newer", "foreign", "damaged"],
)
def test_another_file_is_refused_unchanged(penstock, sql, complaint):
    with store(penstock) as file:
        file.executescript(sql or "")
    if not sql:
        store_path(penstock).write_text("notes\n" * 1000)
    before = store_path(penstock).read_bytes()
    service = penstock.start(live(penstock) + sink())
    service.wait_for_log("sink past is down: .*" + complaint)
    reply = fetch(service, "/v1/events")
    assert (reply.status, complaint in reply.text) == (503, True)
    aside = store_path(penstock).rename(penstock.folder / "aside")
    grows(service)
    service.stop()
    assert aside.read_bytes() == before


def test_it_starts_without_its_folder_and_works_once_that_can_be_made(penstock):
    (penstock.folder / "past").write_text("in the way")
    service = penstock.start(live(penstock) + sink() + OUT)
    service.metrics(lambda m: m("sink_up", sink="past") == 0)
    wait_for(lambda: service.output)
    assert "cannot write in" in fetch(service, "/v1/counts").text
    (penstock.folder / "past").unlink()
    grows(service)
    service.metrics(lambda m: m("sink_up", sink="past") == 1)


def test_on_a_full_disk_it_can_be_read_and_later_goes_on(penstock):
    service = penstock.start(live(penstock) + sink())
    grows(service)
    usual = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (40_000, usual[1]))
    service.wait_for_log("sink past is down: cannot use the history")
    service.wait_for_log("its records are kept")
    assert total(service) > 0
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
    grows(service)
    assert service.metrics()("sink_dropped_total", sink="past") == 0
    service.stop()
    with store(penstock) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_deleted_folder_is_made_anew(penstock):
    service = penstock.start(live(penstock) + sink())
    grows(service)
    store_path(penstock).parent.rename(penstock.folder / "elsewhere")
    grows(service)


def test_a_reader_holds_up_no_write(penstock):
    service = penstock.start(live(penstock) + sink())
    grows(service)
    with store(penstock) as file:
        file.execute("BEGIN")
        [(seen,)] = file.execute("SELECT count(*) FROM events")
        wait_for(lambda: total(service) > seen + 100)
        assert file.execute("SELECT count(*) FROM events").fetchall() == [(seen,)]
    assert "error" not in service.stop().ok().log


def test_a_reload_and_a_crash_lose_nothing_that_could_be_read(penstock):
    head = SERVICE + live(penstock)
    service = penstock.start(head + sink())
    service.metrics(lambda m: m("sink_records_total", sink="past") > 10)
    reload(penstock, service, head + sink(max_mb=100))

    def read():
        return get(service, "/v1/events", {"limit": 1000, "stage": "count"}, token=TOKEN).json

    count = len(read()["events"])
    wait_for(lambda: len(read()["events"]) > min(count, 999))
    before = read()["events"]
    service.stop(signal.SIGKILL)
    assert stored(penstock.start(sink() + IDLE), {"stage": "count"})[: len(before)] == before
    frames = sorted({event["seq"] for event in before})
    assert frames == list(range(1, len(frames) + 1))


def test_a_record_that_comes_twice_is_stored_once(penstock):
    tail = counting() + sink() + OUT
    pacing(penstock.folder / "in.jsonl", 300, fps=25)
    config = replayed("gate", resume=True, realtime=True) + tail
    service = penstock.start(config)
    wait_for(lambda: select(parse_records(service.output), stage="count"))
    records = service.stop().records
    state = penstock.folder / "penstock.state"
    shutil.copytree(state, penstock.folder / "saved")
    for _ in range(2):
        shutil.rmtree(state)
        shutil.copytree(penstock.folder / "saved", state)
        records += penstock.run(replayed("gate", resume=True) + tail).ok().records
    ids = [record["id"] for record in select(records, stage="count")]
    assert len(ids) > len(set(ids)) + 100
    service = penstock.start(sink() + IDLE)
    assert sorted(event["id"] for event in stored(service, {"stage": "count"})) == sorted(set(ids))
    assert total(service) == len(set(ids))


def test_keep_days_runs_from_when_an_event_was_stored(penstock):
    pacing(penstock.folder / "in.jsonl", 50)
    old = replayed("gate", start_time="2001-01-01T00:00:00Z")
    records = penstock.run(old + counting() + sink(keep_days=1) + OUT).ok().records
    with store(penstock) as file:
        file.execute("UPDATE events SET stored_us = stored_us - 86401000000 WHERE number <= 20")
    service = penstock.start(sink(keep_days=1) + IDLE)
    wait_for(lambda: stored(service) == records[20:])
    assert total(service) == len(select(records[20:], stage="count"))


def test_all_that_belongs_to_an_event_goes_with_it(penstock):
    with store(penstock) as file:
        file.executescript(VERSION_1)
    service = penstock.start(sink(keep_days=0.00001) + IDLE)
    wait_for(lambda: stored(service) == [])
    with store(penstock) as file:
        for table in ("kinds", "pictures", "clips", "links", "counts"):
            assert file.execute(f"SELECT * FROM {table}").fetchall() == []


def test_max_mb_holds_and_the_newest_stay(penstock):
    pacing(penstock.folder / "in.jsonl", 6000)
    config = replayed("gate") + counting() + sink(max_mb=8) + OUT + IDLE
    service = penstock.start(config)
    sizes = []

    def has_ended():
        ended = stored(service, {"data.state": "ended"})
        sizes.append(size_of(penstock))
        return ended

    wait_for(has_ended)
    assert 5 << 20 < max(sizes) <= 8 << 20
    events = stored(service, {"source": "gate"})
    assert total(service) == len(select(events, stage="count"))
    records = select(service.stop().ok().records, source="gate")
    assert 5000 < len(events) < len(records)
    assert events == records[-len(events) :]

    service = penstock.start(sink(max_mb=4) + IDLE)
    wait_for(lambda: store_path(penstock).stat().st_size <= 3 << 20)
    assert size_of(penstock) <= 4 << 20
    fewer = stored(service, {"source": "gate"})
    assert 2000 < len(fewer) < len(events)
    assert fewer == records[-len(fewer) :]
