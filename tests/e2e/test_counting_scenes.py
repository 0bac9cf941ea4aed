"""Ordinary scenes are counted right with the defaults, at any size, rate and direction."""

import itertools
from collections import Counter

import numpy as np
import pytest
from harness import select
from tracks import frames, replay, thing

# Scenes are drawn on a square of 1,000, with the line at y = 500 and the zone from 400 to 600.
LINE = [[0, 0.5], [1, 0.5]]
ZONE = [[0.02, 0.4], [0.98, 0.4], [0.98, 0.6], [0.02, 0.6]]
WALKER, CAR, BALL = (40, 100), (70, 120), (14, 14)


class Stage:
    """Draws paths as a detector would see them, scaled and perhaps turned on their side."""

    def __init__(self, penstock, fps, scale, is_turned, seed):
        self.penstock, self.fps, self.scale, self.is_turned = penstock, fps, scale, is_turned
        self.random = np.random.default_rng(seed)
        self.items = {}

    def put(self, index, x, y, size, label="person", **fields):
        box = np.array(thing(x, y, *size)["box"]) + self.random.normal(0, 0.015, 4) * np.tile(
            size, 2
        )
        box = self.scale * (box[[1, 0, 3, 2]] if self.is_turned else box)
        score = self.random.uniform(0.72, 0.93)
        given = {"box": box.tolist(), "label": label, "score": score, **fields}
        self.items.setdefault(index, []).append(given)

    def path(self, x, *stops):
        """The items and places of a straight walk from one time and y to the next."""
        times, ys = zip(*stops, strict=True)
        for index in range(int(np.ceil(times[0] * self.fps)), int(times[-1] * self.fps) + 1):
            yield index, x, np.interp(index / self.fps, times, ys)

    def walk(self, x, *stops, size=WALKER, label="person", hidden=()):
        for index, *place in self.path(x, *stops):
            if not any(begin < index / self.fps < end for begin, end in hidden):
                self.put(index, *place, size, label)

    def events(self, line=LINE, zone=ZONE, linger_s=2):
        def turned(points):
            return [point[::-1] for point in points] if self.is_turned else points

        # Turning mirrors the picture, so the line's ends change places to keep the directions.
        ends = turned(line)[:: -1 if self.is_turned else 1]
        count = {
            "lines": [{"name": "line", "from": ends[0], "to": ends[1]}],
            "zones": [{"name": "zone", "polygon": turned(zone)}],
        }
        length = max(self.items) + round(linger_s * self.fps)
        scene = [self.items.get(index, []) for index in range(length)]
        records = frames(scene, self.fps, size=(1000 * self.scale,) * 2)
        given = replay(self.penstock, records, {"track": {}, "count": count}).ok().records
        return [{"pts": r["pts"], **r["data"]} for r in select(given, stage="count")]

    def crossings(self, **keys):
        return Counter(e["direction"] for e in self.events(**keys) if e["event"] == "cross")

    def dwells(self, **keys):
        return sorted(e["dwell_s"] for e in self.events(**keys) if e["event"] == "leave")


@pytest.fixture(
    params=[(5, 0.5, False, 1), (12, 2, True, 2), (30, 1, False, 3)], ids=["5", "12", "30"]
)
def stage(request, penstock):
    return Stage(penstock, *request.param)


def test_those_who_wait_on_the_line_count_once_though_boxes_lose_their_legs(stage):
    for who in range(8):
        stops = (1 + who, 200), (4 + who, 500), (8 + who, 500), (11 + who, 800)
        for index, x, y in stage.path(100 + 110 * who, *stops):
            sway = 8 * np.sin(index / stage.fps * 3 + who)
            lost = 40 * (stage.random.random() < 0.15)
            stage.put(index, x, y + sway - lost / 2, (40, 100 - lost))
    assert stage.crossings() == {"to_right": 8}


def test_a_crossing_before_the_track_was_confirmed_counts(stage):
    for who in range(6):
        seen_before = 1 + who % 2
        step = min(250 / stage.fps, 40)
        for index in range(4 * stage.fps):
            y = 70 + step * (index - seen_before + 0.5)
            if y < 900:
                stage.put(index + stage.fps * (1 + who), 100 + 150 * who, y, CAR, "car")
    assert stage.crossings(line=[[0, 0.07], [1, 0.07]]) == {"to_right": 6}


def test_what_flies_by_several_of_its_widths_a_frame_is_followed(stage):
    for who, widths in enumerate(np.linspace(1.3, 3, 6)):
        for index in range(int(900 / (14 * widths))):
            y = 50 + 14 * widths * index
            stage.put(5 + 70 * who + index, 300 + 0.2 * y, y, BALL, "ball")
    assert stage.crossings() == {"to_right": 6}


def test_fast_neighbours_are_not_taken_for_each_other(stage):
    """Each is a frame behind the one in the next lane, which is nearer than its own last place."""
    for who, lane in enumerate([0, 1, 3, 2, 1, 0, 2, 3]):
        for index in range(7):
            stage.put(
                3 + 4 * (who // 2) + who % 2 + index, 300 + 100 * lane, 80 + 130 * index, CAR, "car"
            )
    assert stage.crossings() == {"to_right": 8}


def test_a_label_that_flickers_is_one_object_with_the_label_that_it_mostly_has(stage):
    for who in range(6):
        for index, x, y in stage.path(100 + 150 * who, (1 + who, 50), (5 + who, 950)):
            is_truck = index % 3 == 0
            stage.put(
                index, x, y, np.multiply(CAR, 1 + is_truck / 8), "truck" if is_truck else "car"
            )
    assert Counter((e["event"], e["label"]) for e in stage.events()) == {
        (event, "car"): 6 for event in ("enter", "cross", "leave")
    }


def test_two_labels_at_once_are_one_object(stage):
    for who in range(6):
        for index, x, y in stage.path(100 + 150 * who, (1 + who, 50), (5 + who, 950)):
            stage.put(index, x, y, CAR, "car")
            if stage.random.random() < 0.8:
                stage.put(index, x + 2, y, np.multiply(CAR, 1.04), "bus", score=0.6)
    assert stage.crossings() == {"to_right": 6}


def test_neighbours_and_riders_stay_apart(stage):
    walk = (1, 100), (8, 900)
    for x, label in [(100, "person"), (125, "person"), (300, "car"), (325, "truck")]:
        stage.walk(x, *walk, label=label)
    stage.walk(600, *walk, size=(40, 100))
    stage.walk(600, (1, 135), (8, 935), size=(46, 80), label="bicycle")
    labels = Counter(e["label"] for e in stage.events() if e["event"] == "cross")
    assert labels == {"person": 3, "car": 1, "truck": 1, "bicycle": 1}


def test_a_parked_car_is_remembered_while_it_is_hidden(stage):
    stops = (1, 100), (4, 450), (40, 450), (43, 100)
    stage.walk(500, *stops, size=CAR, label="car", hidden=[(10, 13), (18, 25), (30, 35)])
    assert stage.dwells() == pytest.approx([36.9], abs=1)


def test_another_car_in_the_same_bay_is_another_visit(stage):
    stage.walk(500, (1, 100), (4, 450), (12, 450), (15, 900), size=CAR, label="car")
    stage.walk(500, (13, 100), (16, 450), (20, 450), (23, 900), size=CAR, label="car")
    assert stage.dwells() == pytest.approx([5.4, 9.4], abs=1)


def test_someone_who_is_never_seen_again_leaves_within_a_minute(stage):
    stage.walk(500, (1, 100), (4, 450), (16, 450))
    _, leave = stage.events(linger_s=70)
    assert (leave["reason"], leave["dwell_s"]) == ("lost", pytest.approx(12.4, abs=1))
    assert leave["pts"] < 16 + 60


def test_one_who_walks_out_of_view_is_not_the_next_who_walks_in(stage):
    stage.walk(500, (1, 300), (4, 0))
    stage.walk(500, (7, 0), (10, 300))
    assert len(stage.dwells(zone=[[0, 0], [1, 0], [1, 0.2], [0, 0.2]])) == 2


def test_nor_is_one_who_waited_at_the_edge(stage):
    for stops in [((1, 200), (2.5, 28), (10, 28), (10.5, -14)), ((13.5, -14), (16, 200))]:
        for index, y, x in stage.path(500, *stops):
            stage.put(index, (max(x - 20, 0) + x + 20) / 2, y, (min(x + 20, 40), 100))
    assert len(stage.dwells(zone=[[0, 0], [0.15, 0], [0.15, 1], [0, 1]])) == 2


def test_leaning_out_of_a_zone_is_no_leaving_but_stepping_out_is(stage):
    stage.walk(
        200, (1, 200), (3, 410), (6, 410), (7, 398), (10, 398), (11, 410), (14, 410), (16, 200)
    )
    stage.walk(
        700, (1, 200), (3, 430), (6, 430), (7, 300), (9, 300), (10, 430), (14, 430), (16, 200)
    )
    assert stage.dwells() == pytest.approx([3.5, 4.5, 11.2], abs=1)


def test_those_who_cross_and_return_count_each_way(stage):
    for who in range(4):
        stage.walk(150 + 200 * who, (1 + who, 300), (4 + who, 650), (7 + who, 300))
    assert stage.crossings() == {"to_right": 4, "to_left": 4}


def test_parked_cars_and_brief_false_boxes_cross_nothing(stage):
    stage.walk(100, (0, 500), (30, 500), size=CAR, label="car")
    for index, step in zip(range(5, 25 * stage.fps, stage.fps), itertools.cycle([30, 90, 200])):
        x = stage.random.uniform(300, 900)
        stage.put(index, x, 500 - step / 2, WALKER)
        stage.put(index + 1, x, 500 + step / 2, WALKER)
    assert stage.crossings() == {}


def tracks_of(penstock, scene, **params):
    given = select(replay(penstock, scene, {"track": params}).ok().records, stage="track")
    return [record["data"]["objects"] for record in given]


def test_a_stale_repeat_confirms_nothing_and_loses_nothing(penstock):
    def looks(*seen):
        """The model looks every 2 s."""
        scene = frames([[]])
        for index, objects in enumerate(seen):
            scene += frames([objects], first=1 + 20 * index)
            scene += frames([objects] * 19, first=2 + 20 * index, stale=True)
        return [len(objects) for objects in tracks_of(penstock, scene)]

    assert not any(looks([thing(300, 300)], []))
    assert looks(*[[thing(300, 300)]] * 3) == [0] * 41 + [1] * 20


def test_a_camera_that_swings_keeps_its_tracks(penstock):
    swing = [0] * 10 + [45, 100, 130, 110, 50] + [0] * 5
    scene = [[thing(150 * who + by, 300 + 40 * who) for who in range(1, 6)] for by in swing]
    for objects in tracks_of(penstock, frames(scene)):
        assert [each["track"] for each in objects] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("fps", [5, 25])
def test_two_who_meet_and_turn_back_keep_their_numbers_by_their_looks(penstock, fps):
    random = np.random.default_rng(fps)
    # As a real model's: the cosine is 0.7 between the two, and 0.95 between sightings of one.
    looks = np.sqrt(0.7) * random.normal(size=128) + np.sqrt(0.3) * random.normal(size=(2, 128))
    scene = []
    for index in range(6 * fps):
        apart = 80 * abs(index / fps - 3)
        seen = (looks + random.normal(0, 0.22, (2, 128))).tolist()
        scene.append([thing(500 + side * apart, 500, embedding=seen[side > 0]) for side in (-1, 1)])
    assert [each["track"] for each in tracks_of(penstock, frames(scene, fps))[-1]] == [1, 2]
    for each in itertools.chain(*scene):
        del each["embedding"]
    assert [each["track"] for each in tracks_of(penstock, frames(scene, fps))[-1]] != [1, 2]


def test_attributes_are_voted_and_outlast_a_frame_without_them(penstock):
    def seen(hat, *extras):
        also = [{"label": label, "score": 0.75} for label in extras]
        return [
            thing(500, 500, attributes={"hat": {"label": hat, "score": 0.5}, "has": also, "n": 1})
        ]

    scene = [seen("on", "bag")] * 10 + [seen("off", "dog"), [thing(500, 500)]] + [seen("off")] * 20
    given = [objects[0]["attributes"] for objects in tracks_of(penstock, frames(scene))]
    voted = {"hat": {"label": "on", "score": 0.5}, "has": [{"label": "bag", "score": 0.75}]}
    assert given[10:12] == [{**voted, "n": 1}, voted]
    assert given[-1] == {"hat": {"label": "off", "score": 0.5}, "has": [], "n": 1}


def test_classes_and_named_directions(penstock):
    line = {"name": "door", "from": LINE[0], "to": LINE[1], "to_right": "in", "classes": "person"}
    count = {"lines": [line], "zones": [{"name": "lot", "polygon": ZONE, "classes": ["car"]}]}
    hat = {"hat": {"label": "on", "score": 0.5}}
    scene = [
        [thing(200, y, attributes=hat), thing(400, 1000 - y), thing(700, y, label="car")]
        for y in range(305, 700, 10)
    ]
    result = replay(penstock, frames(scene), {"track": {}, "count": count}).ok()
    given = [record["data"] for record in select(result.records, stage="count")]
    assert [(e["label"], e.get("direction", e["event"])) for e in given] == [
        ("car", "enter"),
        ("person", "in"),
        ("person", "to_left"),
        ("car", "leave"),
    ]
    assert thing(200, 505, attributes=hat).items() <= given[1].items()


def on_road(x_m, y_m):
    """Where a camera 8 m up, which looks along the road, sees a place on it."""
    depth = 10 + y_m
    return [0.5 + 0.9 * x_m / depth, 0.05 + 9 / depth]


ROAD_M = [[-4, 2], [4, 2], [4, 40], [-4, 40]]
GROUND = {"points": [on_road(*place) for place in ROAD_M], "metres": ROAD_M}


@pytest.mark.parametrize(("fps", "speed"), [(30, 25), (10, 14), (5, 8)])
def test_speed_on_a_drawn_road(penstock, fps, speed):
    random = np.random.default_rng(fps)
    scene = []
    for y_m in np.arange(45, 1, -speed / fps):
        (x, y), side = np.multiply(on_road(2, y_m), 1000), 1800 / (10 + y_m)
        box = np.array([x - side / 2, y - side * 0.8, x + side / 2, y]) + random.normal(0, 0.7, 4)
        scene.append([{"box": box.tolist(), "label": "car"}])
    across = on_road(0, 12)[1]
    count = {
        "lines": [{"name": "trap", "from": [0, across], "to": [1, across]}],
        "anchor": "bottom",
    }
    stages = {"track": {"ground": GROUND}, "count": count}
    sink = 'sinks.out = {type = "jsonl", inputs = "main.*"}'
    records = replay(penstock, frames(scene, fps), stages, sink).ok().records
    [crossing] = select(records, stage="count")
    print(f"{crossing['data']['speed_m_s']:.2f} m/s for {speed}")
    assert crossing["data"]["speed_m_s"] == pytest.approx(speed, rel=0.03)
    [car] = select(records, stage="track", seq=crossing["seq"])[0]["data"]["objects"]
    assert car["position_m"] == pytest.approx([2, 45 - speed * crossing["pts"]], abs=0.5)


def test_what_stops_at_the_edge_keeps_no_old_speed(penstock):
    scene = [[thing(500, min(600 + 20 * index, 960))] for index in range(60)]
    speeds = [
        objects[0].get("speed_m_s") for objects in tracks_of(penstock, frames(scene), ground=GROUND)
    ]
    assert speeds[15] > 1
    assert speeds[-1] == 0


@pytest.mark.parametrize(
    ("metres", "message"),
    [
        ([ROAD_M[k] for k in (0, 1, 3, 2)], "in the same order"),
        ([[0, 0], [1, 1], [2, 2], [0, 5]], "on one line"),
        (ROAD_M[:3], "ground.metres"),
    ],
)
def test_ground_that_no_camera_sees_so_is_refused(penstock, metres, message):
    result = replay(penstock, [], {"track": {"ground": {**GROUND, "metres": metres}}})
    assert result.status == 2
    assert message in result.log
