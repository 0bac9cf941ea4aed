"""Edits of lines, zones, thresholds and pipelines reach running sources, which keep their state."""

import contextlib
import json
import os
import threading

import numpy as np
import pytest
from changing import SERVICE, camera, reload, runs
from harness import LONG, parse_records, select, states, toml, wait_for


def line(x, name="gate"):
    return {"name": name, "from": [x, 0], "to": [x, 1]}


def zone(left, right, name="yard"):
    return {"name": name, "polygon": [[left, 0], [right, 0], [right, 1], [left, 1]]}


def summary(record):
    data = record["data"]
    keys = ("event", "line", "direction", "rule", "zone", "track", "reason")
    return " ".join(str(data[key]) for key in keys if key in data)


class Scene:
    """Objects of 100 pixels a side in a picture of 1,000, which a test moves item by item."""

    def __init__(self, penstock, stages, more):
        self.penstock = penstock
        os.mkfifo(penstock.folder / "scene")
        self.service = penstock.start(self.config(stages, more))
        self.pipe = (penstock.folder / "scene").open("w")
        self.seq = self.seen = 0

    @staticmethod
    def config(stages, more):
        return SERVICE + (
            'sources.a = {type = "records", uri = "scene"}\n'
            f"pipelines.main.stages = {toml([{'type': 'track'}, *stages])}\n"
            f'sinks.out = {{type = "jsonl", inputs = "main.*"}}\n{more}'
        )

    def edit(self, stages, more=""):
        assert "updated 1 source" in reload(self.penstock, self.service, self.config(stages, more))

    def show(self, *places):
        """Returns the events of three items with objects there, and any since the last call."""
        objects = [
            {"box": [x - 50, 150 * row, x + 50, 150 * row + 100], "label": "car", "score": 1}
            for row, x in enumerate(places)
        ]
        data = {"width": 1000, "height": 1000, "objects": objects}
        for _ in range(3):
            record = {"source": "a", "stage": "detect", "seq": self.seq, "pts": self.seq / 25}
            self.pipe.write(json.dumps({**record, "data": data}) + "\n")
            self.seq += 1
        self.pipe.flush()

        # An item is whole once the next has begun.
        def settled():
            records = parse_records(self.service.output)
            return select(records, stage="track", seq=self.seq - 2) and records

        events = [summary(r) for r in wait_for(settled) if "event" in r["data"]]
        new, self.seen = events[self.seen :], len(events)
        return new


@pytest.fixture
def scene(penstock):
    with contextlib.ExitStack() as stack:

        def start(stages, more=""):
            made = Scene(penstock, stages, more)
            stack.enter_context(made.pipe)
            return made

        yield start


def count(**keys):
    return {"type": "count", **keys}


def trigger(**keys):
    return {"type": "trigger", "rules": [{"name": "full", "field": "occupancy", **keys}]}


def test_an_edited_zone_speaks_only_of_those_whom_it_takes_in_or_leaves_out(scene):
    yard = scene([count(zones=[zone(0.1, 0.6)])])
    assert yard.show(200, 500, 800) == ["enter yard 1", "enter yard 2"]
    yard.edit([count(zones=[zone(0.101, 0.6)])])
    assert yard.show(200, 500, 800) == []
    yard.edit([count(zones=[zone(0, 0.3, "new"), zone(0.4, 0.9)])])
    assert yard.show(200, 500, 800) == ["enter new 1", "leave yard 1 left", "enter yard 3"]
    yard.edit([count(zones=[zone(0.4, 0.9)])])
    assert yard.show(200, 500, 800) == ["leave new 1 removed"]
    yard.edit([count()])
    assert yard.show(200, 500, 800) == ["leave yard 2 removed", "leave yard 3 removed"]


def test_a_line_that_moves_over_an_object_is_not_crossed(scene):
    gate = scene([count(lines=[line(0.5)])])
    assert gate.show(300) == []
    for x in (0.1, 0.29, 0.31, 0.9, 0.29, 0.1, 0.4):
        gate.edit([count(lines=[line(x)])])
        assert gate.show(300) == []
    assert [gate.show(x) for x in (330, 360, 390, 420)] == [[], [], [], ["cross gate to_left 1"]]


@pytest.mark.parametrize(("nudge_at", "to"), [(505, 0.51), (495, 0.49)], ids=["ahead", "behind"])
def test_a_nudge_neither_repeats_a_crossing_nor_loses_it(scene, nudge_at, to):
    gate = scene([count(lines=[line(0.5)])])
    events = []
    for x in (400, 430, 460, 480, nudge_at, 520, 550, 580):
        events += gate.show(x)
        if x == nudge_at:
            gate.edit([count(lines=[line(to)])])
    assert events == ["cross gate to_left 1"]


def test_an_alarm_lasts_through_edits_and_is_judged_by_its_new_limit(scene):
    zones = count(zones=[zone(0.1, 0.9)])
    yard = scene([zones, trigger(above=1)])
    assert yard.show(200, 500)[-1] == "start full yard above"
    yard.edit([zones, trigger(above=0)])
    assert yard.show(200, 500) == []
    yard.edit([zones, trigger(above=2)])
    assert yard.show(200, 500) == ["end full yard cleared"]
    yard.edit([zones, trigger(above=1)])
    assert yard.show(200, 500) == ["start full yard above"]
    yard.edit([zones, trigger(above=1), {**count(), "name": "other", "inputs": ["track"]}])
    assert yard.show(200, 500) == []
    yard.edit([zones, trigger(above=1, name="renamed")])
    assert yard.show(200, 500) == ["end full yard removed", "start renamed yard above"]
    yard.edit([zones])
    assert yard.show(200, 500) == ["end renamed yard ended"]


def test_an_alarm_ends_with_its_zone(scene):
    yard = scene([count(zones=[zone(0.1, 0.9)]), trigger(below=2)])
    assert yard.show(200) == ["enter yard 1", "start full yard below"]
    yard.edit([count(zones=[zone(0.5, 0.9, "other")]), trigger(below=2)])
    assert yard.show(200) == [
        "leave yard 1 removed",
        "end full yard removed",
        "start full other below",
    ]


def test_an_alarm_on_an_empty_zone_ends_with_it_too(scene):
    yard = scene([count(zones=[zone(0.1, 0.3)]), trigger(below=1)])
    assert yard.show(290) == ["enter yard 1"]
    assert yard.show(320) + yard.show(360) == ["leave yard 1 left", "start full yard below"]
    other = count(zones=[zone(0.8, 0.9, "other")])
    yard.edit([other, trigger(below=1)])
    assert yard.show(360) == ["start full other below", "end full yard removed"]
    yard.edit([other, trigger(below=1, name="renamed")])
    assert yard.show(360) == ["end full other removed", "start renamed other below"]


def test_a_new_rule_learns_who_is_in_a_zone_already(scene):
    zones = count(zones=[zone(0.1, 0.3), zone(0.4, 0.6, "shed")])
    yard = scene([zones])
    assert yard.show(200, 500) == ["enter yard 1", "enter shed 2"]
    yard.edit([zones, trigger(above=0, zone="yard")])
    assert yard.show(200, 500) == ["start full yard above"]
    yard.edit([zones, trigger(above=0, zone="shed")])
    assert yard.show(200, 500) == ["end full yard removed", "start full shed above"]
    yard.edit([zones, {**trigger(above=0, zone="shed"), "inputs": ["track", "count"]}])
    assert yard.show(200, 500) == []


def test_the_sink_that_saw_an_alarm_start_sees_it_end(scene, penstock):
    zones = count(zones=[zone(0.1, 0.9)])
    alarms = 'sinks.alarms = {type = "jsonl", path = "alarms", inputs = "main.trigger"}'
    yard = scene([zones, trigger(above=0)], alarms)
    yard.show(200)
    yard.edit([zones])
    yard.show(200)
    wait_for(lambda: (penstock.folder / "alarms").read_text().count("\n") == 2)
    written = parse_records((penstock.folder / "alarms").read_text())
    assert list(map(summary, written)) == ["start full yard above", "end full yard ended"]


def test_gauges_go_with_their_zone_and_their_stage(scene):
    sink = 'sinks.m = {type = "prometheus", inputs = "main.*", fields = "occupancy"}'
    yard = scene([count(zones=[zone(0.1, 0.9)]), trigger(above=0)], sink)
    yard.show(200)
    yard.service.metrics(lambda m: m.labels("trigger_active"))
    yard.edit([count(zones=[zone(0.1, 0.9, "lot")])], sink)
    yard.show(200)
    metrics = yard.service.metrics(lambda m: m.labels("value"))
    assert [labels["channel"] for labels in metrics.labels("value")] == ["lot"]
    assert not metrics.labels("trigger_active")


def event_counts(service):
    return {
        " ".join(filter(None, map(labels.get, ("name", "event", "direction", "label")))): value
        for name, labels, value in service.metrics().series
        if name == "events_total"
    }


def test_what_is_configured_is_counted_from_0(scene):
    sink = 'sinks.m = {type = "prometheus", inputs = "main.*"}'
    gate = line(0.5) | {"classes": ["car", "bus"], "to_left": "in"}
    yard = scene([count(lines=[gate])], sink)
    crossings = [
        f"gate cross {way} {kind}" for way in ("in", "to_right") for kind in ("car", "bus")
    ]
    assert event_counts(yard.service) == dict.fromkeys(crossings, 0)

    yard.show(950)
    yard.edit([count(zones=[zone(0.1, 0.6)]), trigger(above=0)], sink)
    expected = dict.fromkeys(("yard enter", "yard leave", "full start", "full end"), 0)
    wait_for(lambda: yard.show(950) == [] and event_counts(yard.service) == expected)
    yard.show(950, 200)
    yard.show(950, 200)
    expected |= {"yard enter car": 1, "full start": 1}
    wait_for(lambda: event_counts(yard.service) == expected)


def test_a_0_is_only_for_what_a_sink_reads_and_hides_no_count(scene):
    sinks = """
sinks.a = {type = "prometheus", inputs = "main.count", where = {"data.event" = "leave"}}
sinks.b = {type = "prometheus", inputs = "main.count"}
"""
    yard = scene([count(zones=[zone(0.1, 0.6) | {"classes": ["car"]}]), trigger(above=0)], sinks)
    yard.show(200)
    wait_for(lambda: event_counts(yard.service) == {"yard enter car": 1, "yard leave car": 0})


def test_edits_of_a_filter_and_of_bands_raise_no_alarm_and_leave_none(penstock):
    def config(high_hz, band):
        bands = [{"name": band, "low_hz": 100, "high_hz": 140}]
        bands += [{"name": "hiss", "low_hz": 900, "high_hz": 1500}]
        rule = {"name": "loud", "field": "channels.*.bands.*", "above": 1e-3}
        stages = [
            {"type": "filter", "high_hz": high_hz, "taps": 101},
            {"type": "spectrum", "fft_size": 1024, "bands": bands},
            {"type": "trigger", "rules": [rule]},
        ]
        return SERVICE + (
            'sources.a = {type = "samples", uri = "tone", format = "f32le", rate_hz = 8000}\n'
            f"pipelines.main = {toml({'block': 256, 'stages': stages})}"
        )

    os.mkfifo(penstock.folder / "tone")
    service = penstock.start(config(2000, "hum"))
    tone = np.sin(2 * np.pi * 120 / 8000 * np.arange(4 * 17 * 256)).astype("<f4")
    edits = [(2001, "hum"), (2002, "hum"), (2002, "drone"), (2002, "drone")]
    with (penstock.folder / "tone").open("wb", buffering=0) as pipe:
        for parts, (part, edit) in enumerate(zip(np.split(tone, 4), edits, strict=True), 1):
            pipe.write(part.tobytes())
            service.metrics(lambda m, n=parts: m("items_processed_total") == 17 * n)
            reload(penstock, service, config(*edit))
    alarms = [r["data"] for r in select(service.wait().ok().records, stage="trigger")]
    assert [(each["field"].split(".")[-1], each["reason"]) for each in alarms] == [
        ("hum", "above"),
        ("drone", "above"),
        ("hum", "removed"),
        ("drone", "ended"),
    ]


HEADER = b"YUV4MPEG2 W192 H64 F25:1 Ip A1:1 C420\n"


def road(index):
    """A square swings to and fro."""
    luma = np.full((64, 192), 60, np.uint8)
    if index > 0:
        left = round(88 - 80 * np.cos(index * np.pi / 50))
        luma[24:40, left : left + 16] = 220
    return b"FRAME\n" + luma.tobytes() + bytes([128]) * (192 * 32)


def road_config(uri, edit=0, others=""):
    nudge = edit % 3 / 192
    stages = [
        {"type": "preprocess", "width": 192, "height": 64, "color": "gray"},
        {"type": "motion", "threshold": 30 + edit % 4, "history_s": 600},
        {"type": "track", "max_age_s": 1.5 + edit % 2},
        count(lines=[line(0.5 + nudge)], zones=[zone(0.7 - nudge, 1)]),
        trigger(above=0.1 + edit % 5 / 10),
    ]
    # Every tenth edit builds the pipeline anew.
    pipeline = {"max_batch": 2 + edit // 10 % 2, "stages": stages}
    return SERVICE + (
        f'sources.road = {{type = "video", uri = "{uri}"}}\n'
        f"pipelines.main = {toml(pipeline)}\n"
        f'sinks.out = {{type = "jsonl", inputs = ["main.*", "health"]}}\n{others}'
    )


def test_many_edits_under_load_leave_the_events_of_a_run_with_none(penstock, device):
    edits, cameras = 200, [f"camera{n}" for n in range(16 if LONG else 4)]
    others = "".join(map(camera, cameras))
    os.mkfifo(penstock.folder / "road")
    service = penstock.start(road_config("road", others=others), device=device)
    written, due = [], threading.Semaphore(100)

    def write():
        with (penstock.folder / "road").open("wb", buffering=0) as pipe:
            pipe.write(HEADER)
            while len(written) < 100 + 13 * edits:
                due.acquire()
                written.append(road(len(written)))
                pipe.write(written[-1])

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    for edit in range(1, edits + 1):
        due.release(13)
        reload(penstock, service, road_config("road", edit, others))
    writer.join()
    service.metrics(lambda m: m("items_processed_total", source="road") == len(written))
    metrics = service.metrics()
    assert metrics("items_dropped_total") == metrics("source_reconnects_total") == 0
    result = service.stop().ok()
    assert "restarts" not in result.log
    records = result.records
    for name in ["road", *cameras]:
        assert runs(records, name) == 1
        assert [state for state in states(records, name) if state != "connecting"] == [
            "up",
            "ended",
        ]

    def story(records):
        own = select(records, source="road")
        tracks = {o["track"] for r in select(own, stage="track") for o in r["data"]["objects"]}
        return tracks, [summary(r) for r in own if "event" in r["data"]]

    (penstock.folder / "road.y4m").write_bytes(HEADER + b"".join(written))
    unedited = story(penstock.run(road_config("road.y4m"), device=device).ok().records)
    assert unedited[0] == {1}
    assert len(unedited[1]) > edits / 2
    assert story(records) == unedited
