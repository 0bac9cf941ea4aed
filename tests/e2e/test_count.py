import os

import pytest
from harness import ROOT, motion, parse_records, select, source, toml, write_clip
from tracks import frames, lines_of, replay, replay_config, thing

# Pictures are 1,000 pixels square, and a `thing` has a margin of 20.
DOOR = {"name": "door", "from": [0.3, 0.5], "to": [0.7, 0.5]}
YARD = {"name": "yard", "polygon": [[0.2, 0.2], [0.6, 0.2], [0.6, 0.6], [0.2, 0.6]]}
SHED = {"name": "shed", "polygon": [[0.7, 0.7], [1, 0.7], [1, 1], [0.7, 1]]}


def path(*places):
    """One track, by frame. None is a frame without it."""
    return [[thing(*place, track=1)] if place else [] for place in places]


def column(*ys, x=500):
    return path(*((x, y) for y in ys))


def events(result, *keys, stage="count"):
    given = select(result.ok().records, stage=stage)
    return [tuple({**record, **record["data"]}.get(key) for key in keys) for record in given]


def crossings(penstock, scene, line=DOOR, **params):
    result = replay(penstock, frames(scene), {"count": {"lines": [line], **params}})
    return events(result, "seq", "direction")


def visits(penstock, scene, zone=YARD, **params):
    result = replay(penstock, frames(scene), {"count": {"zones": [zone], **params}})
    return events(result, "seq", "event", "dwell_s", "occupancy", "reason")


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        (column(400, 490, 510, 600), [(2, "to_right")]),
        (column(600, 400, 600), [(1, "to_left"), (2, "to_right")]),
        (column(400, 500, 500, 600), [(3, "to_right")]),
        (column(400, 500, 400), []),
        (column(400, *[510, 490] * 50, 600), [(1, "to_right")]),
        (column(400, *[510, 490] * 50), [(1, "to_right")]),
        (column(400, 510, 490, 510, 490, 400), [(1, "to_right"), (5, "to_left")]),
        (column(*[510, 490] * 50), []),
        (column(490, 510, 530), [(2, "to_right")]),
        (column(400, 600, x=701), []),
        (column(400, 600, x=700), [(1, "to_right")]),
        (path((750, 400), (750, 600), (500, 600), (500, 400)), [(3, "to_left")]),
        (path((100, 400), (900, 600)), [(1, "to_right")]),
        (path((500, 400), *[None] * 10, (500, 600)), [(11, "to_right")]),
        (path((500, 400), *[None] * 20, (500, 600)), []),
    ],
    ids=[
        "down",
        "up and back",
        "stops on it",
        "touches it",
        "dithers and goes on",
        "dithers and stays",
        "dithers and goes back",
        "parked on it",
        "appears beside it",
        "past its end",
        "at its end",
        "round its end and back through",
        "in one long step",
        "while hidden",
        "after it was lost",
    ],
)
def test_crossings(penstock, scene, expected):
    assert crossings(penstock, scene) == expected


def test_left_and_right_are_as_seen_along_the_line(penstock):
    downwards = {"name": "door", "from": [0.5, 0], "to": [0.5, 1]}
    assert crossings(penstock, path((400, 500), (600, 500)), downwards) == [(1, "to_left")]


def test_anchor_and_margin(penstock):
    assert crossings(penstock, column(400, 470, 510), anchor="bottom") == [(1, "to_right")]
    assert len(crossings(penstock, column(400, 510, 490, 510), margin=0)) == 3


def test_an_event_has_the_label_that_its_track_mostly_had(penstock):
    labels = {300: "truck", 350: "car", 400: "car", 450: "car", 600: "bus"}
    scene = [[thing(500, y, label=label, track=9)] for y, label in labels.items()]
    result = replay(penstock, frames(scene), {"count": {"lines": [DOOR]}})
    crossing = {"event": "cross", "line": "door", "direction": "to_right", "track": 9}
    assert events(result, "data") == [({**crossing, **thing(500, 600, label="car")},)]


@pytest.mark.parametrize(
    ("scene", "leave"),
    [
        (column(100, 300, 400, 500, 700), (4, "leave", 0.2, 0, "left")),
        (column(100, *[210, 190] * 20, 100), (41, "leave", 3.8, 0, "left")),
        (column(100, 210, *[190] * 20), (12, "leave", 0, 0, "left")),
        (column(100, 300, 300) + [[]] * 30, (18, "leave", 0.1, 0, "lost")),
        (column(100, 300) + [[]] * 10 + column(300), (12, "leave", 1.1, 0, "ended")),
    ],
    ids=["through", "dithers on the edge", "waits just outside", "lost", "hidden, then the end"],
)
def test_visits(penstock, scene, leave):
    assert visits(penstock, scene) == [(1, "enter", 0, 1, None), leave]


def test_only_those_who_loiter_enter(penstock):
    scene = column(*[300] * 5, 700, *[300] * 15, 700)
    assert visits(penstock, scene, {**YARD, "min_dwell_s": 1}) == [
        (16, "enter", 1, 1, None),
        (21, "leave", 1.4, 0, "left"),
    ]


def test_a_zone_may_be_concave_and_reach_the_edge_of_the_picture(penstock):
    corners = [[0, 0], [0.3, 0], [0.3, 0.7], [0.7, 0.7], [0.7, 0], [1, 0], [1, 1], [0, 1]]
    scene = path((500, 300), (100, 660), (500, 300), (500, 990))
    given = visits(penstock, scene, {"name": "u", "polygon": corners}, anchor="bottom")
    assert [each[:2] for each in given] == [(1, "enter"), (2, "leave"), (3, "enter"), (3, "leave")]


def test_count_waits_for_a_track_as_long_as_track_does(penstock):
    scene = frames([[thing(300, 300)]] * 5 + [[]] * 30 + [[thing(300, 300)]] * 5)
    stages = {"track": {}, "count": {"zones": [YARD]}}
    assert events(replay(penstock, scene, stages), "track") == [(1,), (1,), (2,), (2,)]
    stages["track"] = {"max_age_s": 5}
    assert events(replay(penstock, scene, stages), "track") == [(1,), (1,)]


def test_someone_standing_behind_a_closed_gate_stays_in_the_zone(penstock):
    standing = [[thing(300, 300)]]
    scene = frames(standing) + frames(standing * 600, first=1, stale=True)
    result = replay(penstock, scene, {"track": {}, "count": {"zones": [YARD]}})
    assert events(result, "event", "dwell_s") == [("enter", 0), ("leave", 60)]


def test_sources_have_their_own_lines_and_tracks(penstock):
    own = {"count": {"lines": [{**DOOR, "name": "own", "from": [0.9, 0.5], "to": [0, 0.5]}]}}
    other = f"sources.other = {toml({'type': 'records', 'uri': 'in.jsonl', 'stages': own})}"
    scene = frames([[thing(500, y)] for y in range(400, 600, 10)])
    result = replay(penstock, scene, {"track": {}, "count": {"lines": [DOOR]}}, other)
    assert sorted(events(result, "source", "line", "direction", "track")) == [
        ("other", "own", "to_left", 1),
        ("saved", "door", "to_right", 1),
    ]


def busy_yard():
    """Two in the yard from 0.1 s to 3 s, with one in the shed from 1 s and one through the door."""
    places = {1: (300, 300, 0, 40), 2: (400, 300, 1, 30), 3: (800, 800, 10, 40)}
    scene = [
        [thing(x, y if i < end else 0, track=n) for n, (x, y, at, end) in places.items() if i >= at]
        for i in range(40)
    ]
    for i, objects in enumerate(scene):
        objects.append(thing(650, 305 + 10 * i, track=4, label='a "dog"'))
    return frames(scene), {"count": {"lines": [DOOR], "zones": [YARD, SHED]}}


def test_trigger_keeps_an_alarm_for_each_zone(penstock):
    scene, stages = busy_yard()
    rules = [
        {"name": "crowd", "field": "occupancy", "above": 1, "for_s": 2},
        {"name": "used", "field": "occupancy", "above": 0, "zone": "shed"},
        {"name": "typo", "field": "occupancy", "above": 0, "zone": "shad"},
    ]
    # A source that is added over HTTP might have that zone, so it can only be logged.
    token = 'service.token = "open-sesame"'
    result = replay(penstock, scene, {**stages, "trigger": {"rules": rules}}, token)
    assert events(result, "pts", "rule", "zone", "event", "value", stage="trigger") == [
        (1.0, "used", "shed", "start", 1),
        (2.1, "crowd", "yard", "start", 2),
        (3.0, "crowd", "yard", "end", 1),
        (3.9, "used", "shed", "end", 0),
    ]
    assert 'rule "typo" finds no number at occupancy in the zone "shad"' in result.log


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ((400, 400), [("long", "start", "above"), ("long", "end", "ended")]),
        ((900, 100), [("empty", "start", "below"), ("long", "start", "above")]),
    ],
    ids=["stays", "leaves"],
)
def test_the_end_of_a_source_is_no_empty_zone(penstock, last, expected):
    rules = [
        {"name": "empty", "field": "occupancy", "below": 1},
        {"name": "long", "field": "dwell_s", "above": 0.2},
    ]
    stages = {"count": {"zones": [YARD]}, "trigger": {"rules": rules}}
    result = replay(penstock, frames(path(*[(400, 400)] * 5, last)), stages)
    assert events(result, "rule", "event", "reason", stage="trigger")[:2] == expected


def test_a_zone_that_is_empty_from_the_start_raises_its_alarm(penstock):
    rules = [{"name": "empty", "field": "occupancy", "below": 1, "for_s": 0.1}]
    stages = {"count": {"zones": [YARD]}, "trigger": {"rules": rules}}
    result = replay(penstock, frames([[]] * 10), stages)
    assert events(result, "event", "reason", stage="trigger") == [
        ("start", "below"),
        ("end", "ended"),
    ]


def test_events_and_occupancy_reach_prometheus(penstock):
    scene, stages = busy_yard()
    scene[-1]["data"]["objects"].append(thing(900, 900, track=5))
    scene += frames([[]], first=40)
    stages["trigger"] = {"rules": [{"name": "used", "field": "occupancy", "above": 0}]}
    sink = {"type": "prometheus", "inputs": ["main.*"], "fields": "occupancy"}
    os.mkfifo(pipe := penstock.folder / "in.jsonl")
    config = replay_config(stages, stall_timeout_s=3600) + f"sinks.metrics = {toml(sink)}"
    service = penstock.start(config)
    with os.fdopen(os.open(pipe, os.O_RDWR), "w") as writer:
        writer.write(lines_of(scene))
        writer.flush()
        metrics = service.metrics(lambda m: m.labels("value") and m("events_total") == 8)
    assert metrics("value", field="occupancy", channel="shed") == 2
    assert metrics("value", field="occupancy", channel="yard") == 1
    assert metrics("events_total", name="yard", event="enter", label="person") == 2
    assert metrics("events_total", name="yard", event="leave") == 1
    assert metrics("events_total", name="door", direction="to_right", label='a "dog"') == 1
    assert metrics("events_total", name="used", event="start") == 2
    assert metrics("trigger_active", name="used") == 1


def test_sinks_filter_events_and_tracks(penstock):
    sinks = {
        "entries": {"type": "jsonl", "where": {'"data.event"': "enter"}, "skip_empty": True},
        "seen": {"type": "jsonl", "path": "seen", "inputs": ["main.track"], "skip_empty": True},
    }
    scene = frames([[]] + [[thing(300, 300)]] * 4)
    stages = {"track": {}, "count": {"zones": [YARD]}}
    result = replay(penstock, scene, stages, f"sinks = {toml(sinks)}").ok()
    assert [(r["seq"], r["data"]["event"]) for r in result.records] == [(3, "enter")]
    assert [r["seq"] for r in parse_records((penstock.folder / "seen").read_text())] == [3, 4]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"lines": [{**DOOR, "to": DOOR["from"]}]}, "from and to must differ"),
        ({"lines": [{**DOOR, "to": [640, 0]}]}, "lines[0].to[0]"),
        ({"lines": [{**DOOR, "to": [1]}]}, "lines[0].to"),
        ({"lines": [{"to": [1, 1]}]}, "lines[0].name"),
        ({"lines": [DOOR, DOOR]}, 'two lines are named "door"'),
        ({"zones": [{**YARD, "name": ""}]}, "a zone's name is empty"),
        ({"zones": [{**YARD, "polygon": [[0, 0], [0.5, 0.5], [1, 1]]}]}, "has no area"),
        ({"zones": [{**YARD, "polygon": [[0, 0], [1, "a"], 7]}]}, "zones[0].polygon[2]"),
        ({"zones": [{**YARD, "polygon": []}]}, "zones[0].polygon"),
    ],
)
def test_bad_lines_and_zones(penstock, params, message):
    result = penstock.call("validate", penstock.write(replay_config({"count": params})))
    assert result.status == 2
    assert message in result.log


def test_untracked_objects_are_refused(penstock):
    result = replay(penstock, frames([[thing(1, 1)]]), {"count": {"lines": [DOOR]}})
    assert "put a track stage before count" in result.log
    config = source("a", uri="a.mp4") + motion() + '[[pipelines.main.stages]]\ntype = "count"'
    result = penstock.call("validate", penstock.write(config))
    assert result.status == 2
    assert "put a track stage before" in result.log


def test_a_replay_gives_the_events_of_the_video(penstock, device):
    write_clip(penstock.folder / "clip.y4m", frames=60)
    count = {
        "lines": [{"name": "post", "from": [0.5, 0], "to": [0.5, 1]}],
        "zones": [{"name": "east", "polygon": [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]}],
    }
    stages = (
        '[[pipelines.main.stages]]\ntype = "track"\n[[pipelines.main.stages]]\ntype = "count"\n'
    )
    stages += "".join(f"{key} = {toml(value)}\n" for key, value in count.items())
    sink = '[sinks.all]\ntype = "jsonl"\ninputs = ["main.*", "health"]'
    live = penstock.run(source("a", uri="clip.y4m") + motion() + stages + sink, device=device)
    expected = events(live, "seq", "pts", "data")
    assert {data["event"] for _, _, data in expected} == {"cross", "enter", "leave"}
    for name, later in [("motion", {"track": {}, "count": count}), ("track", {"count": count})]:
        again = replay(penstock, live.records, later, from_stage=name)
        assert events(again, "seq", "pts", "data") == expected


def test_the_examples_count_the_cars(penstock, data, device):
    def run(name, uri):
        penstock.env["PENSTOCK_URI"] = str(uri)
        return penstock.run((ROOT / "config" / name).read_text(), device=device)

    video = data / "video" / "car-detection.mp4"
    counted = events(run("vehicles.toml", video), "direction", "pts")
    assert [direction for direction, _ in sorted(counted)] == ["to_left"] * 2 + ["to_right"] * 2
    assert [pts for _, pts in sorted(counted)] == pytest.approx([6, 16.5, 16.5, 26.5], abs=1)

    (saved := penstock.folder / "road.jsonl").write_text(run("video.toml", video).ok().out)
    again = events(run("replay.toml", saved), "line", "direction", "pts")
    assert [each[1:] for each in again if each[0] == "middle"] == counted
