import numpy as np
import pytest
from harness import select
from scipy.optimize import linear_sum_assignment
from tracks import clear_mot, crowd, frames, overlap, read_mot, replay, thing, tracked


def numbers(found):
    return [list(frame) for frame in found]


def test_a_record_is_its_input_with_tracks(penstock):
    objects = [thing(100, 100, colour="red", track=77), thing(500, 500)]
    result = replay(penstock, frames([objects], fraction=0.25), {"track": {}}).ok()
    assert [record["data"] for record in select(result.records, stage="track")] == [
        {
            "width": 1000,
            "height": 1000,
            "objects": [{**objects[0], "track": 1}, {**objects[1], "track": 2}],
            "fraction": 0.25,
        }
    ]


def test_a_newcomer_needs_min_hits_and_flickers_get_no_number(penstock):
    flicker, walker = thing(800, 800), thing(100, 100)
    scene = frames([[], [flicker], [flicker], [walker], [walker], [walker, flicker], [walker]])
    assert numbers(tracked(penstock, scene)) == [[], [], [], [], [], [1], [1]]
    assert numbers(tracked(penstock, scene, min_hits=1))[1:4] == [[1], [1], [2]]


@pytest.mark.parametrize("fps", [4, 60])
@pytest.mark.parametrize(("hidden_s", "last"), [(1, 1), (2, 2)])
def test_a_hidden_object_is_awaited_by_time(penstock, fps, hidden_s, last):
    times = np.arange(5 * fps) / fps
    scene = [[] if 1.5 < time < 1.5 + hidden_s else [thing(100 * time, 500)] for time in times]
    assert numbers(tracked(penstock, frames(scene, fps)))[-1] == [last]
    # Likewise if the frames between were dropped.
    kept = [record for record in frames(scene, fps) if record["data"]["objects"]]
    assert numbers(tracked(penstock, kept))[-1] == [last]


def test_weak_detections_continue_tracks_but_start_none(penstock):
    clutter = thing(800, 800, score=0.3)
    blob = thing(400, 800, score=0.3, label="motion")
    scene = [[thing(5 * i, 100, score=0.9 if i < 3 else 0.2), clutter, blob] for i in range(40)]
    assert numbers(tracked(penstock, frames(scene))) == [[1, 2]] * 40
    assert numbers(tracked(penstock, frames(scene), start_score=0.3)) == [[1, 2, 3]] * 40


def test_objects_that_pass_through_each_other_keep_their_tracks(penstock):
    scene = [[thing(300 + 10 * i, 500), thing(700 - 10 * i, 505)] for i in range(40)]
    assert numbers(tracked(penstock, frames(scene))) == [[1, 2]] * 40


def test_boxes_too_fast_to_overlap_are_followed(penstock):
    scene = [[]] + [[thing(70 * i, 300), thing(1000 - 70 * i, 700)] for i in range(14)]
    assert numbers(tracked(penstock, frames(scene, fps=5)))[3:] == [[1, 2]] * 12


def test_a_label_may_change_but_a_neighbour_of_another_kind_is_not_taken(penstock):
    car = [[thing(100 + i, 100, label="truck" if i % 3 else "car")] for i in range(9)]
    dog = [[thing(125, 110, label="dog")]] * 3
    assert numbers(tracked(penstock, frames(car + dog))) == [[1]] * 9 + [[], [], [2]]


def test_a_steady_box_is_kept_as_given(penstock):
    scene = [[thing(100 + 4 * i, 500)] for i in range(50)]
    assert tracked(penstock, frames(scene, fps=25)) == [{1: each["box"]} for (each,) in scene]


@pytest.mark.parametrize("odd", [thing(500, 480, height=40), thing(510, 500, width=70)])
def test_a_box_that_jumps_gives_way_to_the_estimate_until_it_lasts(penstock, odd):
    usual = thing(500, 500)
    found = tracked(penstock, frames([[usual]] * 10 + [[odd]] * 100, fps=25))
    assert overlap(odd["box"], usual["box"]) < 0.6 < 0.7 < overlap(found[10][1], usual["box"])
    assert found[-1][1] == odd["box"]


def test_stale_records_hold_a_track_where_it_stopped(penstock):
    walk = [[thing(30 * i, 500)] for i in range(10)]
    scene = frames(walk) + frames([walk[-1]] * 10, fps=1, first=1, stale=True)
    scene += frames([walk[-1]], first=101)
    result = replay(penstock, scene, {"track": {}}).ok()
    given = [record["data"] for record in select(result.records, stage="track")]
    assert [[o["track"] for o in data["objects"]] for data in given] == [[1]] * 21
    assert [data.get("stale") for data in given] == [None] * 10 + [True] * 10 + [None]


def test_the_assignment_has_the_greatest_total_overlap(penstock):
    """Heaps of boxes, twice at one time, so that each track expects its first box."""
    random = np.random.default_rng(1)
    first, second = (
        [thing(200 * (i // 9) + random.uniform(0, 50), random.uniform(0, 50)) for i in range(450)]
        for _ in range(2)
    )
    scene = frames([first, second])
    scene[1]["pts"] = 0
    for index, each in enumerate(second):
        each["index"] = index
    after = select(replay(penstock, scene, {"track": {}}).ok().records, stage="track")[1]
    fit = np.array([[overlap(a["box"], b["box"]) for b in second] for a in first])
    fit[fit < 0.3] = 0
    best = fit[linear_sum_assignment(fit, maximize=True)].sum()
    got = sum(fit[each["track"] - 1, each["index"]] for each in after["data"]["objects"])
    assert got == pytest.approx(best)


def test_objects_past_the_limit_are_counted(penstock):
    grid = [thing(20 * (i % 40), 20 * (i // 40), 10, 10) for i in range(1200)]
    result = replay(penstock, frames([grid] * 2, omitted=5), {"track": {}}).ok()
    data = select(result.records, stage="track")[-1]["data"]
    assert [each["track"] for each in data["objects"]] == list(range(1, 1001))
    assert data["omitted"] == 205


def test_tracks_past_the_limit_are_counted_until_there_is_room(penstock):
    rows = [
        [thing(20 * i, 100 * row, 10, 10, label=str(row)) for i in range(1000)] for row in range(5)
    ]
    scene = frames(rows) + frames(rows[-1:], first=50)
    given = select(replay(penstock, scene, {"track": {"min_hits": 1}}).ok().records, stage="track")
    assert [record["data"].get("omitted") for record in given] == [None] * 4 + [1000, None]


@pytest.mark.parametrize("box", [None, [1, 2, 3], [5, 5, 1, 9], [0, 0, 1e300, 1], [0, 0, "9", 9]])
def test_a_bad_box_spoils_one_item(penstock, box):
    good = [thing(100, 100)]
    result = replay(penstock, frames([good, [{"box": box}], good]), {"track": {}})
    assert "box must be [x1, y1, x2, y2]" in result.log
    given = select(result.records, stage="track")
    assert [(r["seq"], r["data"]["objects"][0]["track"]) for r in given] == [(0, 1), (2, 1)]


@pytest.mark.parametrize("fps", [0.5, 0.1, 1 / 600])
def test_a_slow_source_keeps_its_tracks_and_counts_once(penstock, fps):
    scene = frames([[thing(100 + 2 * seq, 100)] for seq in range(30)], fps=fps)
    assert numbers(tracked(penstock, scene)) == [[1]] * 30
    zones = [{"name": "all", "polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]}]
    events = select(
        replay(penstock, scene, {"track": {}, "count": {"zones": zones}}).records, stage="count"
    )
    assert [each["data"]["event"] for each in events] == ["enter", "leave"]


@pytest.mark.parametrize(
    ("fps", "size", "speed", "in_view"),
    [(60, 50, 1.5, 8), (15, 8, 1.5, 25), (25, 200, 8, 8), (5, 50, 1.5, 15), (2, 50, 1.5, 6)],
)
def test_crowds(penstock, fps, size, speed, in_view):
    truth, scene = crowd(fps, size, speed, in_view, seconds=150 / fps)
    score = clear_mot(truth, tracked(penstock, scene))
    print(f"MOTA {score.mota:.1f}: {score}")
    assert score.mota > 78, score
    assert score.switches + score.false_positives < 0.015 * score.truths, score


def test_the_scorer():
    a, b, far = (thing(x, 0)["box"] for x in (0, 100, 900))
    truth = [{"a": a, "b": b}] * 3
    score = clear_mot(truth, [{1: a, 2: b}, {1: a, 3: far}, {1: a, 4: b}])
    assert (score.misses, score.false_positives, score.switches, score.mota) == (1, 1, 1, 50)


def test_tud_campus_scores_better_than_sort(penstock, data):
    folder = data / "tracking" / "TUD-Campus"
    seen = [
        [{"box": box, "label": "person", "score": score} for _, box, score in rows]
        for rows in read_mot(folder / "det.txt")
    ]
    truth = [{who: box for who, box, _ in rows} for rows in read_mot(folder / "gt.txt")]
    score = clear_mot(truth, tracked(penstock, frames(seen, 25, size=(640, 480))))
    print(f"MOTA {score.mota:.2f}: {score}")
    assert score.mota >= 64
