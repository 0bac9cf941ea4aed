"""`detect`: its formats, labels and geometry, on models whose outputs are known."""

from math import e, inf, nan

import numpy as np
import pytest
from harness import ROOT, ball, select
from model_runs import (
    analyse,
    clip,
    config,
    infer,
    needs_onnx_runtime,  # noqa: F401
    on_each_device,
    preprocess,
    refusal,
    with_box,
)
from onnx_models import constant, finder

# In a picture of 200 by 100: corners, class and score. The second is a duplicate of the first, and
# the third is of another class in the same place.
CANDIDATES = [
    ([20, 10, 60, 50], 0, 0.9),
    ([22, 10, 62, 50], 0, 0.8),
    ([20, 10, 60, 50], 1, 0.7),
    ([180, 80, 220, 120], 1, 0.6),
    ([100, 10, 120, 30], 0, 0.1),
]
# In the source, which is twice as wide and three times as high.
OBJECTS = [
    ([40, 30, 120, 150], "cat", 0.9),
    ([40, 30, 120, 150], "big dog", 0.7),
    ([360, 240, 400, 300], "big dog", 0.6),
]
LABELS = ["cat", "big dog"]
CORNERS = np.array([box for box, _, _ in CANDIDATES], float)
CENTRED = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
SCORES = np.array(
    [[score if label == i else 1e-6 for i in (0, 1)] for _, label, score in CANDIDATES]
)
REST = 1 - SCORES.sum(axis=1, keepdims=True)
SIZE = [200, 100, 200, 100]
YOLOV8 = np.hstack([CENTRED, SCORES]).T
BOXES = [[*box, score, label] for box, label, score in CANDIDATES]
FORMATS = {
    "yolov8": {"out": YOLOV8},
    "yolov5": {"out": np.hstack([CENTRED, np.full((5, 1), 0.95), SCORES / 0.95])},
    "boxes": {"out": BOXES},
    "ssd": {"a": np.hstack([REST, SCORES]), "b": CORNERS / SIZE},
    "ssd, boxes first": {"a": CORNERS / SIZE, "b": np.hstack([REST, SCORES])},
    "detr, softmax": {"a": np.log(np.hstack([SCORES, REST])) + 500, "b": CENTRED / SIZE},
    "detr, sigmoid": {"a": np.log(SCORES / (1 - SCORES)), "b": CENTRED / SIZE},
    "detr, joined": {"out": np.hstack([CENTRED / SIZE, SCORES])},
}


def stages(penstock, outputs, names=None, **keys):
    model = constant(penstock.folder / "model.onnx", names=names, **outputs)
    return [preprocess(), infer(model), {"type": "detect", **keys}]


def blank(penstock):
    return clip(penstock.folder / "blank.y4m", [np.zeros((300, 400))])


def objects(data):
    return [(each["box"], each["label"], round(each["score"], 3)) for each in data["objects"]]


def detect(penstock, outputs, **keys):
    (data,) = analyse(penstock, {"a": blank(penstock)}, stages(penstock, outputs, **keys))["a"]
    assert (data["width"], data["height"]) == (400, 300)
    return data


@on_each_device
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_objects(penstock, name):
    data = detect(penstock, FORMATS[name], format=name.split(",")[0], labels=LABELS)
    assert objects(data) == OBJECTS


def test_ssd_with_a_name_for_the_background_and_four_columns_of_logits(penstock):
    outputs = {"boxes": [[0, 0, 0.5, 0.5]], "logits": [[0, -inf, -inf, 1]]}
    labels = ["background", "a", "b", "c"]
    data = detect(penstock, outputs, format="ssd", labels=labels, activation="softmax")
    assert objects(data) == [([0, 0, 200, 150], "c", round(e / (1 + e), 3))]


@on_each_device
def test_nonsense_is_no_object_and_suppresses_none(penstock):
    good = [0, 0, 50, 50, 0.5, 0]
    rows = [good]
    for column in range(6):
        for value in (nan, inf, -inf):
            rows.append([0, 0, 50, 50, 0.9, 0])
            rows[-1][column] = value
    rows += [
        [50, 50, 0, 0, 0.9, 0],
        [10, 10, 10, 50, 0.9, 0],
        [-3e38, -3e38, 3e38, 3e38, 0.9, 0],
        [300, 0, 350, 50, 0.9, 0],
        [0, 0, 50, 50, 0.9, -1],
        [0, 0, 50, 50, 0.9, 1e30],
        [0, 0, 50, 50, 0, 1],
    ]
    data = detect(penstock, {"out": rows}, format="boxes", min_score=0)
    assert objects(data) == [([0, 0, 100, 150], "0", 0.5)]


def test_a_nan_does_not_hide_the_other_classes(penstock):
    data = detect(penstock, {"out": np.transpose([[25, 25, 50, 50, nan, 0.5, nan]])})
    assert objects(data) == [([0, 0, 100, 150], "1", 0.5)]


@on_each_device
def test_objects_past_the_limit_are_counted(penstock):
    rows = [[i % 200, i // 200, i % 200 + 1, i // 200 + 1, 0.3 + i / 1e5, 0] for i in range(20000)]
    data = detect(penstock, {"out": rows}, format="boxes")
    assert data["omitted"] == 19700
    scores = [each["score"] for each in data["objects"]]
    assert scores == pytest.approx([row[4] for row in rows[:-301:-1]])


@on_each_device
def test_each_source_has_its_own_thresholds_and_classes(penstock):
    own = {
        "plain": {},
        "dogs": {"classes": ["big dog"]},
        "sure": {"min_score": 0.75},
        "crowd": {"iou": 1, "classes": "cat"},
    }
    sources = {name: {**blank(penstock), "stages": {"detect": own[name]}} for name in own}
    got = analyse(penstock, sources, stages(penstock, {"out": YOLOV8}, labels=LABELS))
    assert {name: objects(data) for name, (data,) in got.items()} == {
        "plain": OBJECTS,
        "dogs": OBJECTS[1:],
        "sure": OBJECTS[:1],
        "crowd": [OBJECTS[0], ([44, 30, 124, 150], "cat", 0.8)],
    }


def test_a_source_with_an_unknown_class_is_refused(penstock):
    source = {**blank(penstock), "stages": {"detect": {"classes": ["cta"]}}}
    said = refusal(penstock, stages(penstock, {"out": YOLOV8}, labels=LABELS), source)
    assert 'sources.a.stages.detect.classes: no class is named "cta"; did you mean "cat"?' in said


@pytest.mark.parametrize(
    "text",
    [b"cat\nbig dog", b"\xef\xbb\xbfcat\r\nbig dog\r\n", b"\n  cat \t\n\n \nbig dog\n\n"],
    ids=["no last newline", "from Windows", "blanks"],
)
def test_labels_from_a_file_beside_the_configuration(penstock, text):
    (penstock.folder / "my names.txt").write_bytes(text)
    assert objects(detect(penstock, {"out": YOLOV8}, labels="my names.txt")) == OBJECTS


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ({0: "it's, {a}: cat", 1: "\"ä\" \\ 'b'"}, "it's, {a}: cat", "\"ä\" \\ 'b'"),
        (LABELS, *LABELS),
        ({1: "cat", 0: "dog"}, "0", "1"),
        ("{0: 'cat', 1: 'do", "0", "1"),
    ],
)
def test_labels_from_the_model(penstock, names, first, second):
    data = detect(penstock, {"out": YOLOV8}, names=names)
    assert [each["label"] for each in data["objects"]] == [first, second, second]


def test_a_label_that_is_not_utf8_spoils_no_scrape(penstock):
    names = "{0: 'chat', 1: '?ne'}"
    chain = stages(penstock, {"out": YOLOV8}, names=names)
    model = penstock.folder / "model.onnx"
    model.write_bytes(model.read_bytes().replace(b"?ne", b"\xe2ne"))
    zone = {"name": "all", "polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    chain += [{"type": "track"}, {"type": "count", "zones": [zone]}]
    camera = {"type": "video", "launch": ball(live=True, fps=10)}
    service = penstock.start(config({"a": camera}, chain) + '\nsinks.graphs.type = "prometheus"')
    metrics = service.metrics(until=lambda now: 'label="chat"' in now.text)
    entries = [each for each in metrics.labels("events_total") if each["event"] == "enter"]
    assert {each["label"] for each in entries} == {"", "chat", "\ufffdne"}
    assert metrics("events_total", label="") == 0


def test_masks_after_the_named_classes_are_not_scores(penstock):
    outputs = {"out": np.vstack([YOLOV8, np.full((32, 5), 3)]), "masks": np.zeros((32, 4, 4))}
    assert objects(detect(penstock, outputs, names=dict(enumerate(LABELS)))) == OBJECTS


def test_a_class_with_no_name_goes_by_its_number(penstock):
    data = detect(penstock, {"out": BOXES}, format="boxes", labels=["cat"], classes=["1"])
    assert [each["label"] for each in data["objects"]] == ["1", "1"]


@pytest.mark.parametrize(
    ("shape", "keys", "complaint"),
    [
        ((6, 5), {"labels": ["a"]}, 'has 1 names, but [B, 6, 5] as format "yolov8" has 2 classes'),
        ((6, 5), {"labels": 7}, "labels: must be a list or a path"),
        ((6, 5), {"labels": "none.txt"}, "none.txt cannot be read: No such file"),
        ((6, 5), {"labels": "/dev/null"}, "/dev/null is not a regular file"),
        ((6, 5), {"labels": "model.onnx"}, "model.onnx is not UTF-8 text"),
        ((6, 5), {"labels": LABELS, "classes": ["cats"]}, 'did you mean "cat"?'),
        ((6, 5), {"classes": ["cat"]}, 'the model has no names, so set "labels"'),
        ((25200, 85), {}, 'but it gives [B, 25200, 85]; set "family" on its infer stage, or'),
        ((300, 6), {}, 'but it gives [B, 300, 6]; set "family"'),
        ((300, 84), {}, 'but it gives [B, 300, 84]; set "family"'),
        ((300, 104), {}, 'but it gives [B, 300, 104]; set "family"'),
        ((84, 8400), {"format": "yolov5"}, 'the model gives [B, 84, 8400]; set "family"'),
        ((1000,), {"format": "ssd"}, "reads [B, N, classes] and [B, N, 4], but the model gives"),
    ],
)
def test_refusals(penstock, shape, keys, complaint):
    assert complaint in refusal(penstock, stages(penstock, {"out": np.zeros(shape)}, **keys))


@on_each_device
def test_boxes_come_back_to_the_source_whatever_preprocess_did(penstock):
    upright = with_box(120, 80, 180, 160)
    whole = [120, 80, 180, 160]
    cases = {
        "stretch": (0, {}, whole),
        "letterbox": (0, {"fit": "letterbox"}, whole),
        "crop": (0, {"fit": "crop"}, whole),
        "region": (0, {"fit": "letterbox", "region": [0.25, 0.25, 1, 0.75]}, whole),
        "cut": (0, {"fit": "letterbox", "region": [0.5, 0, 1, 0.5]}, [160, 80, 180, 120]),
        **{
            f"by{t}": (t, {"fit": "crop", "region": [0.2, 0, 1, 0.9]}, whole)
            for t in (90, 180, 270)
        },
    }
    sources = {
        name: {
            **clip(penstock.folder / f"{name}.y4m", [np.rot90(upright, turn // 90)]),
            "rotate": turn,
            "stages": {"preprocess": own},
        }
        for name, (turn, own, _) in cases.items()
    }
    model = finder(penstock.folder / "finder.onnx")
    got = analyse(
        penstock, sources, [preprocess(width=512, height=256), infer(model), {"type": "detect"}]
    )
    for name, (_, _, box) in cases.items():
        (data,) = got[name]
        assert (data["width"], data["height"]) == (320, 240)
        assert [each["box"] for each in data["objects"]] == [pytest.approx(box, abs=1)], name


def test_a_box_in_the_padding_is_no_object(penstock):
    rows = [[0, 0, 30, 100, 0.9, 0], [20, 0, 100, 50, 0.8, 1]]
    letterboxed = stages(penstock, {"out": rows}, format="boxes")
    letterboxed[0]["fit"] = "letterbox"
    (data,) = analyse(penstock, {"a": blank(penstock)}, letterboxed)["a"]
    assert objects(data) == [([0, 0, pytest.approx(200, abs=2), 150], "1", 0.8)]


@on_each_device
def test_the_example_counts_someone_who_stops_on_the_way(penstock):
    tops = [0] * 3 + list(range(0, 48, 4)) + [48] * 75 + list(range(48, 176, 4))
    frames = [with_box(140, top, 180, top + 60) for top in tops]
    penstock.env["PENSTOCK_URI"] = clip(penstock.folder / "walk.y4m", frames)["uri"]
    penstock.env["PENSTOCK_MODEL"] = finder(
        penstock.folder / "yolo.onnx", (1, 3, 640, 640), white=1.0, names={0: "person"}
    )
    records = penstock.run((ROOT / "config" / "people.toml").read_text("utf-8")).ok().records
    events = [r["data"] for r in select(records, stage="count")]
    assert [(each["event"], each["label"]) for each in events] == [
        ("cross", "person"),
    ]
