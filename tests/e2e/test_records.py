import json
import os
import time

import pytest
from harness import select, states, wait_for
from tracks import frames, lines_of, replay, replay_config, thing

TRACK = {"track": {}}
EVERYWHERE = {"count": {"zones": [{"name": "all", "polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]}]}}


def scene(count=3, first=0, **fields):
    return [{**r, **fields} for r in frames([[thing(100, 100)]] * count, first=first)]


def health(state, source="gate"):
    return [{"source": source, "stage": "health", "pts": 0, "data": {"state": state}}]


def run(penstock, content, stages=TRACK, **keys):
    path = penstock.folder / "in.jsonl"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return penstock.run(replay_config(stages, **keys))


def seen(result):
    given = select(result.records, stage="track")
    return [(r["pts"], *(each["track"] for each in r["data"]["objects"])) for r in given]


def test_data_and_pts_come_through_unchanged(penstock):
    extra = {"none": None, "yes": True, "n": -3, "x": 0.1, "é": ['"\n', [], {"": {}}], "big": 1e30}
    saved = frames([[]] * 2, first=32, **extra)
    result = replay(penstock, health("up") + saved, TRACK, start_time="2026-03-01T09:30:00Z").ok()
    given = select(result.records, stage="track")
    assert json.dumps([r["data"] for r in given]) == json.dumps([r["data"] for r in saved])
    assert [(r["source"], r["seq"], r["pts"], r["time"]) for r in given] == [
        ("saved", 0, 3.2, "2026-03-01T09:30:03.200000Z"),
        ("saved", 1, 3.3, "2026-03-01T09:30:03.300000Z"),
    ]
    assert states(result.records, "saved") == ["up", "ended"]


@pytest.mark.parametrize(
    ("line", "times"),
    [
        ('{"pts": N, "data": {"objects": [{"box": [1, 1, 9, 9]}]}}', [1, 2, 3]),
        ('{"pts": N, "objects": [{"box": [1, 1, 9, 9]}]}', [1, 2, 3]),
        ('{"seq": N0, "data": {"objects": [{"box": [1, 1, 9, 9]}]}}', [0.4, 0.8, 1.2]),
        ('{"data": {"objects": [{"box": [1, 1, 9, 9]}]}}', [0, 0.04, 0.08]),
        ('{"objects": [{"box": [1, 1, 9, 9]}]}', [0, 0.04, 0.08]),
    ],
    ids=range(5),
)
def test_a_file_written_by_hand(penstock, line, times):
    result = run(penstock, "\n".join(line.replace("N", n) for n in "123")).ok()
    assert seen(result) == [(pts, 1) for pts in times]
    assert result.log.count("taken for 25 items a second") == ("pts" not in line)


def test_a_file_without_objects_is_pointed_out_once(penstock):
    (penstock.folder / "in.jsonl").write_text('{"data": {"boxes": [[1, 1, 9, 9]]}}')
    service = penstock.start(replay_config(TRACK, loop=True, realtime=True))
    service.metrics(lambda m: m("items_processed_total") >= 3)
    log = service.stop().ok().log
    assert log.count('has no "objects"') == log.count("has no pts") == 1


def test_a_file_as_an_editor_saves_it(penstock):
    text = "\ufeff\r\n" + lines_of(scene()).replace("\n", " \r\n\r\n").rstrip()
    assert seen(run(penstock, text).ok()) == [(0, 1), (0.1, 1), (0.2, 1)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id":"9f","time":"20', "is cut short"),
        ("hello", "is not JSON at byte 1"),
        ('{"pts":1}', "has no data"),
        ("[]", "has no data"),
        ('{"data":{}}', "has no pts"),
        ('{"pts":"1","data":{}}', "has a pts that is not a number"),
        ('{"pts":-1,"data":{}}', "has a pts outside"),
        ("[" * 100_000, "is nested more than 16 deep"),
        ('{"' + "k" * 70_000 + '":1}', "has a key of over"),
    ],
    ids=range(9),
)
def test_bad_lines_are_skipped_and_told_of(penstock, line, cause):
    result = run(penstock, f"{lines_of(scene(2))}{line}\n{lines_of(scene(1, first=2))}{line}")
    assert seen(result) == [(0, 1), (0.1, 1), (0.2, 1)]
    assert result.status == 1
    assert f"without 2 of its lines: line 3 {cause}" in result.log
    assert sum(r["data"].get("missing", 0) for r in result.records) == 2


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("", {}, "is empty"),
        ("\n\n", {}, "is empty"),
        (b"\x00\xff\n" * 1000, {}, "is not a JSON Lines file of records: line 1"),
        ("x" * (17 << 20), {}, "line 1 is over 16 MiB"),
        ('{"data":{}}\n{"pts":1,"data":{}}', {}, "line 2 has a pts, and the first record has none"),
        (lines_of(health("up")), {"loop": True}, "has only health records"),
        (lines_of(scene()), {"from_source": "gat"}, 'has no records of the source "gat"'),
        (lines_of(scene()), {"uri": "none.jsonl"}, "No such file"),
    ],
    ids=range(8),
)
def test_a_file_with_nothing_to_replay(penstock, content, keys, message):
    result = run(penstock, content, **keys)
    assert result.status == 1
    assert message in result.log


def test_several_sources_need_a_choice(penstock):
    gate, door = scene(), scene(first=50, source="door")
    mixed = [gate[0], door[0], gate[1], *health("ended"), door[1]]
    result = replay(penstock, mixed, TRACK)
    assert result.status == 1
    assert 'sources "gate" and "door"; choose one with from_source' in result.log
    assert seen(replay(penstock, mixed, TRACK, from_source="door").ok()) == [(5, 1), (5.1, 1)]


def test_several_stages_with_objects_need_a_choice(penstock):
    mixed = [
        r for pair in zip(frames([[]] * 2), scene(2, stage="motion"), strict=True) for r in pair
    ]
    result = replay(penstock, mixed, TRACK)
    assert result.status == 1
    assert 'stages "detect" and "motion"; choose one with from_stage' in result.log
    assert seen(replay(penstock, mixed, TRACK, from_stage="motion").ok()) == [(0, 1), (0.1, 1)]


def test_the_records_of_an_item_stay_together(penstock):
    stats = [{**r, "stage": "stats", "data": {"change": r["seq"]}} for r in scene()]
    mixed = [record for pair in zip(stats, scene(), strict=True) for record in pair]
    rule = {"name": "moves", "field": "change", "above": 1}
    result = replay(penstock, mixed, {**TRACK, "trigger": {"inputs": ["source"], "rules": [rule]}})
    assert [r["seq"] for r in select(result.ok().records, stage="track")] == [0, 1, 2]
    assert select(result.records, stage="trigger")[0]["seq"] == 2


@pytest.mark.parametrize(
    "second_run", [scene(2), health("unreachable") + health("up") + scene(2, first=2)]
)
def test_another_run_or_a_reconnect_starts_afresh(penstock, second_run):
    saved = scene(2) + second_run
    assert seen(replay(penstock, saved, TRACK).ok()) == [(0, 1), (0.1, 1), (0.2, 2), (0.3, 2)]
    given = select(replay(penstock, saved, TRACK | EVERYWHERE).ok().records, stage="count")
    assert [(r["data"].get("reason"), r["data"]["occupancy"]) for r in given] == [
        (None, 1),
        ("restarted", 0),
        (None, 1),
        ("ended", 0),
    ]


def test_a_spectrum_that_began_before_another_stages_record_is_of_the_same_run(penstock):
    saved = [
        {"source": "fan", "stage": stage, "seq": seq, "pts": seq - back, "data": {stage: seq}}
        for seq in range(1, 7)
        for stage, back in [("level", 0), ("spectrum", 0.5)]
    ]
    rules = {"trigger": {"rules": [{"name": "r", "field": "level", "above": 0, "for_s": 4}]}}
    given = select(replay(penstock, saved, rules).ok().records, stage="trigger")
    assert [(r["pts"], r["data"]["value"]) for r in given] == [(5, 5), (6, 6)]


def test_loop_and_realtime(penstock):
    (penstock.folder / "in.jsonl").write_text(lines_of(scene(2)))
    began = time.monotonic()
    service = penstock.start(replay_config(TRACK, loop=True, realtime=True))
    wait_for(lambda: '"track":3' in (penstock.folder / "stdout.jsonl").read_text())
    given = seen(service.stop().ok())
    assert given[:5] == [(0, 1), (0.1, 1), (0.2, 2), (0.3, 2), (0.4, 3)]
    # Load can only make it later.
    assert given[-1][0] <= time.monotonic() - began


def test_a_replay_does_not_read_its_own_output(penstock):
    (path := penstock.folder / "in.jsonl").write_text(lines_of(scene(3000)))
    with path.open("a") as file:
        penstock.run(replay_config(TRACK), stdout=file).ok()
    assert path.read_text().count('"stage":"track"') == 3000


def test_a_sink_may_not_write_to_the_input(penstock):
    (penstock.folder / "link").symlink_to("in.jsonl")
    sink = 'sinks.same = { type = "jsonl", path = "link", rotate_mb = 0.001, keep = 0 }'
    result = replay(penstock, scene(), TRACK, sink)
    assert result.status == 2
    assert "sinks.same.path: is the file that sources.saved reads" in result.log
    assert (penstock.folder / "in.jsonl").read_text() == lines_of(scene())


def test_standard_input_and_patterns(penstock):
    for name in ("a b.jsonl", "c.jsonl"):
        (path := penstock.folder / name).write_text(lines_of(scene()))
    with path.open() as file:
        assert len(seen(penstock.run(replay_config(TRACK, uri="-"), stdin=file).ok())) == 3
    result = penstock.run(replay_config(TRACK, uri="*.jsonl")).ok()
    names = sorted(record["source"] for record in select(result.records, stage="track"))
    assert names == ["saved/a b.jsonl"] * 3 + ["saved/c.jsonl"] * 3


def test_a_source_that_stalls_leaves_its_zones(penstock):
    os.mkfifo(pipe := penstock.folder / "in.jsonl")
    with os.fdopen(os.open(pipe, os.O_RDWR), "w") as writer:
        writer.write(lines_of(scene()))
        writer.flush()
        service = penstock.start(replay_config(TRACK | EVERYWHERE, stall_timeout_s=0.1))
        service.wait_for_log("stalled")
        given = select(service.stop().ok().records, stage="count")
    assert [record["data"].get("reason") for record in given] == [None, "stalled"]
