"""Batches that are stopped or killed, and run again."""

import os
import random
import resource
import shutil
import signal
import sqlite3
from datetime import datetime

import pytest
from batches import batch, by_source, contents, output, output_bytes, unbroken, write_input
from harness import BINARY, ROOT, Penstock, Service, select, states, wait_for


def resuming(kind, sinks=None, service=None, **keys):
    return batch(kind, sinks, service, resume=True, settle_s=0, **keys)


def fill(penstock, kind, files, items):
    for index in range(files):
        write_input(penstock.folder / "in" / f"{index:03}", kind, items, index)


def interrupt(penstock, config, sent, after_bytes, *options):
    """Ends a run once it has added so much to the output, unless it is over by then."""
    goal = output_bytes(penstock.folder) + after_bytes
    service = penstock.start(config, *options, listen="")
    wait_for(lambda: output_bytes(penstock.folder) >= goal or service.process.poll() is not None)
    return service.stop(sent)


def test_a_file_that_comes_while_the_disk_is_full_waits(penstock):
    fill(penstock, "samples", 1, 3)
    service = penstock.start(resuming("samples", watch=True))
    wait_for(lambda: "ended" in states(output(penstock.folder), "all/000"))
    usual = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    # The log still has room, and the store has not.
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
    write_input(penstock.folder / "in" / "later", "samples", 3)
    service.wait_for_log('"all/later" waits: .*progress.db')
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
    wait_for(lambda: states(output(penstock.folder), "all/later") == ["up", "ended"])
    assert len(select(output(penstock.folder), source="all/later", stage="signal_stats")) == 3


def test_a_stopped_file_says_so_and_so_do_its_last_events(penstock):
    fill(penstock, "records", 3, 3000)
    service = penstock.start(batch("records", realtime=True, max_open=2))
    wait_for(lambda: len(select(output(penstock.folder), stage="count")) >= 2)
    result = service.stop().ok()
    records = output(penstock.folder)
    for name in ("all/000", "all/001"):
        assert states(records, name) == ["up", "stopped"]
        assert select(records, source=name, stage="count")[-1]["data"]["reason"] == "stopped"
    assert "done: 2 sources, 0 failed, 2 stopped part-way, 1 more not begun; " in result.log


def test_a_file_that_was_read_to_its_end_but_not_processed_is_stopped(penstock):
    fill(penstock, "samples", 1, 5)
    config = batch("samples", service={"token": "t"}, uri="in/later*", watch=True, settle_s=0)
    service = penstock.start(config)
    assert service.request("/v1/pipelines/main/pause", "POST", "t")[0] == 200
    (penstock.folder / "in/000").rename(penstock.folder / "in/later")
    service.metrics(lambda m: "ended" in {each["state"] for each in m.labels("source_state")})
    penstock.write(config.replace("later*", "other*"))
    wait_for(lambda: "stopped" in states(output(penstock.folder), "all/later"))
    assert "ended" not in states(output(penstock.folder), "all/later")


@pytest.mark.parametrize("kind", ["records", "samples", "video"])
@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_a_file_goes_on_where_it_was(penstock, kind, sent):
    fill(penstock, kind, 3, 300)
    expected = unbroken(penstock, kind)
    interrupt(penstock, resuming(kind, realtime=True, max_open=2), sent, 3000)
    if sent == signal.SIGTERM:
        assert states(output(penstock.folder), "all/000") == ["up", "stopped"]
    penstock.run(resuming(kind)).ok()
    records = output(penstock.folder)
    assert by_source(records) == expected
    assert len({record["id"] for record in records}) == len(records)
    own = select(records, source="all/000")
    starts = [datetime.fromisoformat(r["time"]).timestamp() - r["pts"] for r in own]
    assert max(starts) - min(starts) < 1e-4

    again = penstock.run(resuming(kind)).ok()
    assert "skipping 3 files that an earlier run finished" in again.log
    assert output(penstock.folder) == records


@pytest.mark.parametrize(
    "sinks",
    [
        {"out": {"path": "out/all.jsonl"}},
        {"out": {"path": "out/{source}.jsonl"}},
        {"out": {"path": "out/all.jsonl", "rotate_mb": 0.2}},
        {
            "results": {"path": "out/all.jsonl", "inputs": ["main.track", "health"]},
            "events": {"path": "out/all.jsonl", "inputs": ["main.count"]},
        },
    ],
    ids=["one-file", "per-source", "rotated", "shared-file"],
)
def test_any_number_of_breaks_leaves_each_record_once(penstock, sinks):
    fill(penstock, "records", 40, 400)
    expected = unbroken(penstock, "records")
    chance = random.Random(1)
    config = resuming("records", sinks)
    sent = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM] * 4
    ends = [interrupt(penstock, config, each, chance.randrange(1, 300_000)) for each in sent]
    assert ends[0].status == -signal.SIGKILL
    penstock.run(config).ok()
    got = by_source(output(penstock.folder))
    if len(sinks) > 1:
        for records in (*got.values(), *expected.values()):
            records.sort(key=repr)
    assert got == expected


def test_a_resumed_file_replays_as_an_unbroken_one(penstock):
    fill(penstock, "records", 1, 300)
    expected = unbroken(penstock, "records")
    sinks = {"out": {"path": "out/all.jsonl", "inputs": ["main.track", "health"]}}
    interrupt(penstock, resuming("records", sinks, realtime=True), signal.SIGTERM, 3000)
    penstock.run(resuming("records", sinks)).ok()
    (penstock.folder / "out/all.jsonl").replace(penstock.folder / "in/000")

    def events(records):
        return [data["event"] for stage, _, _, data in records["all/000"] if stage == "count"]

    assert events(unbroken(penstock, "records")) == events(expected)


def test_a_record_that_a_crash_tore_is_written_again(penstock):
    fill(penstock, "samples", 1, 600)
    interrupt(penstock, resuming("samples", realtime=True), signal.SIGKILL, 1000)
    os.truncate(penstock.folder / "out/all.jsonl", output_bytes(penstock.folder) - 20)
    penstock.run(resuming("samples")).ok()
    assert by_source(output(penstock.folder)) == unbroken(penstock, "samples")


def test_standard_output_goes_on_after_sigterm(penstock):
    fill(penstock, "records", 2, 600)
    sinks = {"out": {"path": "-"}}
    service = penstock.start(resuming("records", sinks, realtime=True))
    wait_for(lambda: service.output.count("\n") > 10)
    records = service.stop().ok().records + penstock.run(resuming("records", sinks)).ok().records
    assert by_source(records) == unbroken(penstock, "records")


def test_what_a_sink_lost_comes_with_the_next_run(penstock):
    fill(penstock, "samples", 3, 20)
    obstacle = penstock.folder / "out/all/001.jsonl"
    obstacle.mkdir(parents=True)
    config = resuming("samples", {"out": {"path": "out/{source}.jsonl"}})
    assert penstock.run(config).status == 1
    obstacle.rmdir()
    penstock.run(config).ok()
    assert by_source(output(penstock.folder)) == unbroken(penstock, "samples")


def test_a_reload_that_restarts_a_file_repeats_nothing(penstock):
    fill(penstock, "records", 2, 600)
    expected = unbroken(penstock, "records")
    service = penstock.start(resuming("records", realtime=True))
    wait_for(lambda: output_bytes(penstock.folder) > 3000)
    penstock.write(resuming("records"))
    service.wait().ok()
    assert by_source(output(penstock.folder)) == expected


def test_shards_share_their_progress(penstock):
    fill(penstock, "samples", 12, 300)
    expected = unbroken(penstock, "samples")

    def sharded(shards, **keys):
        return resuming("samples", service={"shards": shards}, **keys)

    penstock.run(sharded(3), "--shard-index", "2").ok()
    interrupt(penstock, sharded(3, realtime=True), signal.SIGKILL, 3000, "--shard-index", "1")
    assert 0 < len(by_source(output(penstock.folder))) < 12
    for shard in [penstock.start(sharded(2), "--shard-index", index) for index in "01"]:
        assert shard.process.wait() == 0
    assert by_source(output(penstock.folder)) == expected


def test_two_processes_take_turns_at_a_file(penstock):
    fill(penstock, "samples", 1, 3000)
    first = penstock.start(resuming("samples", realtime=True))
    wait_for(lambda: output_bytes(penstock.folder))
    config = penstock.folder / "other.toml"
    config.write_text(resuming("samples", service={"state_dir": "penstock.state"}))
    (penstock.folder / "logs").mkdir()
    command = [BINARY, "run", config, "--listen", "", "--device", penstock.device]
    second = Service(command, penstock.folder / "logs", penstock.env)
    penstock.services.append(second)
    second.wait_for_log("waiting for another reading of the file to end")
    first.stop(signal.SIGKILL)
    second.wait().ok()
    assert by_source(output(penstock.folder)) == unbroken(penstock, "samples")


@pytest.mark.parametrize("items", [10, 5000], ids=["small", "large"])
def test_a_file_that_has_changed(penstock, items):
    folder = penstock.folder / "in"
    for name in ("touched", "grown", "replaced", "shortened"):
        write_input(folder / name, "samples", items)
    penstock.run(resuming("samples")).ok()
    before = len(output(penstock.folder))
    os.utime(folder / "touched", (1, 1))
    write_input(folder / "grown", "samples", items + 2)
    write_input(folder / "replaced", "samples", items, seed=1)
    write_input(folder / "shortened", "samples", 3)
    penstock.run(resuming("samples")).ok()
    new = by_source(select(output(penstock.folder)[before:], stage="signal_stats"))
    assert {name: [record[1] for record in records] for name, records in new.items()} == {
        "all/grown": [items, items + 1],
        "all/replaced": list(range(items)),
        "all/shortened": [0, 1, 2],
    }


def test_a_file_that_failed_fails_again_and_repeats_nothing(penstock):
    path = write_input(penstock.folder / "in/torn", "records", 20)
    path.write_bytes(contents("records", 20) + b"{\n")
    assert penstock.run(resuming("records")).status == 1
    records = output(penstock.folder)
    again = penstock.run(resuming("records"))
    assert again.status == 1
    assert "was replayed without 1 of its lines" in again.log
    assert output(penstock.folder) == records


def test_the_folder_may_be_moved(penstock):
    first = Penstock(penstock.folder / "first")
    fill(first, "samples", 2, 3)
    first.run(resuming("samples")).ok()
    shutil.copytree(first.folder, penstock.folder / "second", copy_function=shutil.copy)
    second = Penstock(penstock.folder / "second")
    second.run(resuming("samples")).ok()
    assert output(second.folder) == output(first.folder)


def restore_store(penstock, more=""):
    (penstock.folder / "penstock.state").mkdir()
    path = penstock.folder / "penstock.state/progress.db"
    database = sqlite3.connect(path)
    database.executescript((ROOT / "tests/e2e/progress_v1.sql").read_text() + more)
    database.close()
    return path


def test_a_store_of_version_1_opens(penstock):
    restore_store(penstock)
    (penstock.folder / "in").mkdir()
    for name in ("done", "half"):
        (penstock.folder / "in" / name).write_bytes(bytes(range(256)))
    records = penstock.run(resuming("samples", {"out": {"path": "-"}})).ok().records
    assert [(r["source"], r["id"], r["time"]) for r in records] == [
        ("all/half", "0000000000000002-33685504", "2026-03-01T09:30:00.200000Z"),
        ("all/half", "0000000000000002-50462720", "2026-03-01T09:30:00.300000Z"),
        ("all/half", "0000000000000002-67174400", "2026-03-01T09:30:00.300000Z"),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 2;", "is of version 2, and this Penstock knows only 1"),
        ("PRAGMA application_id = 7;", "is a database, but not Penstock's progress"),
        (None, "file is not a database; restore it, or move it away"),
    ],
    ids=["newer", "foreign", "damaged"],
)
def test_a_store_that_cannot_be_used_is_left_alone(penstock, change, cause):
    fill(penstock, "samples", 1, 3)
    path = restore_store(penstock, change or "")
    if not change:
        path.write_text("Something else.\n" * 100)
    before = path.read_bytes()
    result = penstock.run(resuming("samples"))
    assert result.status == 1
    assert cause in result.log
    assert (path.read_bytes(), output(penstock.folder)) == (before, [])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resume": True, "uri": "-"}, "resume: needs a uri that is a path or a glob"),
        ({"resume": True, "uri": "rtsp://gate.example/"}, "resume: needs a uri that is a path"),
        ({"resume": True, "loop": True}, "resume: cannot go with loop"),
        ({"resume": True, "overflow": "drop_oldest"}, 'resume: needs overflow = "block"'),
        ({"watch": True, "uri": "in/a.mp4"}, "watch: needs a uri that is a glob"),
        ({"watch": True, "live": True}, "watch: cannot go with live"),
    ],
)
def test_keys_that_cannot_work(penstock, keys, message):
    result = penstock.call("validate", penstock.write(batch("video", **keys)))
    assert result.status == 2
    assert f"sources.all.{message}" in result.log
