"""`infer` and `detect` alone read what exporters write, and refuse what they cannot know."""

import json
from functools import partial

import made_up_exports as exports
import numpy as np
import pytest
from harness import iou, select
from made_up_exports import COLOR, FRAME, NAMES, OBJECTS
from model_runs import (
    analyse,
    clip,
    config,
    infer,
    needs_onnx_runtime,  # noqa: F401
    on_each_device,
    refusal,
    with_box,
)
from onnx_models import constant, finder

DETECT = {"type": "detect"}
YOLO_PICTURE = {
    "type": "preprocess",
    "width": 320,
    "height": 256,
    "fit": "letterbox",
    "dtype": "f32",
    "scale": 0.0039,
}
# What writes it, its family unless it says that, and whether it gives each object once.
EXPORTS = {
    "ultralytics": (exports.ultralytics, None, False),
    "ultralytics in halves": (partial(exports.ultralytics, dtype="f2"), None, False),
    "end to end": (partial(exports.ultralytics, rows=True), None, True),
    "suppression for 1": (partial(exports.ultralytics, rows=True, batch=1), None, True),
    "suppression for 3": (partial(exports.ultralytics, rows=True, batch=3), None, True),
    "rt-detr of scores": (partial(exports.ultralytics_rt_detr, rows=False), None, True),
    "rt-detr by another name": (
        partial(exports.ultralytics_rt_detr, rows=False, description="Ultralytics best model"),
        None,
        True,
    ),
    "rt-detr of rows": (
        partial(exports.ultralytics_rt_detr, rows=True, head="RTDETRDecoder", description="best"),
        None,
        True,
    ),
    "yolov5": (exports.yolov5, "yolov5", False),
    "yolox": (exports.yolox, "yolox", False),
    "yolox decoded": (partial(exports.yolox, is_decoded=True), "yolox", False),
    "yolo-nas": (exports.yolo_nas, "yolo-nas", True),
    "yolo-nas bare": (partial(exports.yolo_nas, is_whole=False), "yolo-nas", False),
    "rt-detr with sizes": (exports.with_sizes, "rt-detr", True),
    "rt-detr of logits": (exports.transformers_rt_detr, "rt-detr", True),
    "d-fine": (exports.with_sizes, "d-fine", True),
    "rf-detr": (exports.rf_detr, "rf-detr", True),
    "rf-detr that says": (partial(exports.rf_detr, says=True), None, True),
    "detr": (exports.detr, "detr", True),
    "detr with a fixed mask": (partial(exports.detr, mask=(64, 64)), "detr", True),
    "detr with a free mask": (partial(exports.detr, mask=("H", "W")), "detr", True),
}


def scene(penstock, frames=1):
    """Frames of one colour, in BT.601."""
    luma = COLOR @ [0.299, 0.587, 0.114]
    blue, red = (COLOR[2] - luma) / 1.772, (COLOR[0] - luma) / 1.402
    levels = [16 + luma * 219 / 255, 128 + blue * 224 / 255, 128 + red * 224 / 255]
    pixels = FRAME[0] * FRAME[1]
    planes = np.repeat(np.rint(levels).astype("u1"), [pixels, pixels // 4, pixels // 4])
    path = penstock.folder / "scene.y4m"
    head = f"YUV4MPEG2 W{FRAME[0]} H{FRAME[1]} F25:1 Ip A1:1 C420\n".encode()
    path.write_bytes(head + (b"FRAME\n" + planes.tobytes()) * frames)
    return {"type": "video", "uri": str(path), "ring_slots": 16}


def blank(shape, path):
    return constant(path, ("B", 3, 256, 320), out=np.zeros(shape))


def stages_for(penstock, write, family=None, **keys):
    model = write(penstock.folder / "model.onnx")
    if not family:
        return [infer(model), {**DETECT, **keys}]
    return [infer(model, family=family), {**DETECT, "labels": NAMES, **keys}]


def objects_of(penstock, stages):
    (data,) = analyse(penstock, {"a": scene(penstock)}, stages)["a"]
    return data["objects"]


def check(objects, expected=OBJECTS):
    assert [(each["box"], each["label"], each["score"]) for each in objects] == [
        (pytest.approx(box, abs=0.3), NAMES[label], pytest.approx(score, abs=0.002))
        for box, label, score in expected
    ]


@on_each_device
@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_its_objects_in_every_frame_of_a_batch(penstock, name):
    write, family, is_distinct = EXPORTS[name]
    stages = stages_for(penstock, write, family)
    found = analyse(penstock, {"a": scene(penstock, 12)}, stages, lanes=1, max_batch=8)["a"]
    assert len(found) == 12
    for data in found:
        check(data["objects"], OBJECTS if is_distinct else OBJECTS[:3])


def test_iou_still_suppresses_what_a_model_gives_once(penstock):
    stages = stages_for(penstock, EXPORTS["end to end"][0], iou=0.45)
    check(objects_of(penstock, stages), OBJECTS[:3])


@on_each_device
@pytest.mark.parametrize(("rows", "size"), [(False, 3), (True, 3), (False, 2)])
def test_keypoints_reach_the_tracks(penstock, rows, size):
    write = partial(exports.ultralytics, task="pose", rows=rows, keypoint_size=size)
    stages = [*stages_for(penstock, write, iou=0.45), {"type": "track"}]
    objects = analyse(penstock, {"a": scene(penstock, 8)}, stages)["a"][-1]["objects"]
    check(objects, OBJECTS[:3])
    for each, (box, _, _) in zip(objects, OBJECTS, strict=False):
        expected = [[*point, 1][:3] for point in exports.keypoints_of(box, size)]
        assert np.allclose(each["keypoints"], expected, atol=0.06)


@on_each_device
@pytest.mark.parametrize(
    ("write", "family"),
    [
        (partial(exports.ultralytics, task="segment"), None),
        (partial(exports.ultralytics, task="segment", rows=True), None),
        (partial(exports.yolov5, task="segment"), "yolov5"),
    ],
)
def test_a_mask_becomes_a_polygon_within_its_box(penstock, write, family):
    objects = objects_of(penstock, stages_for(penstock, write, family, iou=0.45))
    check(objects, OBJECTS[:3])
    cell = 4 * FRAME[0] / exports.Diet.width
    for each, (box, _, _) in zip(objects, OBJECTS, strict=False):
        apart = np.abs(np.array(each["polygon"])[:, None] - exports.mask_of(box)).max(axis=2)
        assert apart.min(axis=0).max() <= 1.5 * cell
        assert apart.min(axis=1).max() <= 1.5 * cell
        assert len(each["polygon"]) <= 8


@on_each_device
@pytest.mark.parametrize("rows", [False, True])
def test_turned_boxes_side_by_side_are_two(penstock, rows):
    slope = np.arctan2(3, 4)
    boxes = [[200, 130, 200, 20, slope, 2, 0.9], [215, 110, 200, 20, slope, 2, 0.8]]
    repeat = [] if rows else [[201, 130, 200, 20, slope, 2, 0.7]]
    write = partial(exports.turned, boxes=boxes + repeat, rows=rows)
    objects = objects_of(penstock, stages_for(penstock, write))
    check(objects, [([114, 62, 286, 198], 2, 0.9), ([129, 42, 301, 178], 2, 0.8)])
    corners = [[274, 198], [286, 182], [126, 62], [114, 78]]
    assert np.allclose(objects[0]["polygon"], corners, atol=0.11)


@pytest.mark.parametrize(
    ("rows", "said", "family"),
    [
        (False, {}, None),
        (True, {"head": "RTDETRDecoder", "version": "8.4.200"}, None),
        (False, {"description": "Ultralytics best model"}, "rt-detr"),
    ],
)
def test_six_columns_are_read_as_the_file_says(penstock, rows, said, family):
    write = partial(exports.ultralytics_rt_detr, rows=rows, names=NAMES[:2], **said)
    stages = stages_for(penstock, write, family, labels=NAMES[:2])
    check(objects_of(penstock, stages)[-3:], OBJECTS[1:])


@pytest.mark.parametrize("said", [{"version": "8.4.1"}, {"description": "Ultralytics best model"}])
def test_six_columns_that_may_be_either_are_refused(penstock, said):
    write = partial(exports.ultralytics_rt_detr, rows=False, names=NAMES[:2], **said)
    assert "cannot be read for certain" in refusal(penstock, stages_for(penstock, write))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"id2label": dict(enumerate(NAMES))}),
        "\ufeff" + json.dumps({"id2label": {3: "sign", 0: "van", 1: "deer"}}, indent=2) + "\r\n",
    ],
)
def test_labels_from_a_hugging_face_config(penstock, text):
    (penstock.folder / "config.json").write_text(text, "utf-8")
    check(objects_of(penstock, stages_for(penstock, exports.detr, "detr", labels="config.json")))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"id2label": {"0": "a"', "is not JSON"),
        ('{"id2label": ["a"]}', "not a table of names"),
        ('{"id2label": {"first": "a"}}', 'has no "id2label"'),
        ('["a", "b"]', 'has no "id2label"'),
    ],
)
def test_other_json_gives_no_labels(penstock, text, complaint):
    (penstock.folder / "config.json").write_text(text)
    stages = stages_for(penstock, exports.detr, "detr", labels="config.json")
    assert complaint in refusal(penstock, stages)


def test_a_written_preprocess_and_format_that_agree_are_taken(penstock):
    stages = [YOLO_PICTURE, *stages_for(penstock, exports.ultralytics, format="yolov8")]
    check(objects_of(penstock, stages), OBJECTS[:3])


@pytest.mark.parametrize(
    ("name", "keys", "advice"),
    [
        ("ultralytics", {"scale": 1}, "set scale = 0.00392157, mean = 0, std = 1;"),
        ("ultralytics", {"color": "bgr"}, 'set color = "rgb";'),
        ("ultralytics", {"fit": "stretch"}, 'set fit = "letterbox";'),
        ("yolox", {}, 'set color = "bgr", scale = 1, mean = 0, std = 1;'),
        ("rt-detr with sizes", {}, 'set fit = "stretch";'),
        ("rf-detr", {"fit": "stretch"}, "mean = [0.485, 0.456, 0.406], std = [0.229, 0.224,"),
    ],
)
def test_a_preprocess_that_contradicts_the_model_is_refused(penstock, name, keys, advice):
    stages = [{**YOLO_PICTURE, **keys}, *stages_for(penstock, *EXPORTS[name][:2])]
    assert advice in refusal(penstock, stages)


def test_so_is_a_source_with_such_a_fit(penstock):
    source = {**scene(penstock), "stages": {"infer_preprocess": {"fit": "stretch"}}}
    said = refusal(penstock, stages_for(penstock, exports.ultralytics), source)
    assert 'sources.a.stages.infer_preprocess.fit: does not suit "infer"' in said


@pytest.mark.parametrize(
    ("write", "family", "keys", "complaint"),
    [
        (exports.yolov5, None, {}, 'does not say what it is fed; set "family" to one of yolov5,'),
        (exports.yolov5, None, {"format": "yolov5"}, "does not say what it is fed"),
        (exports.ultralytics, "yolox", {}, "the file says that it is Ultralytics's"),
        (exports.yolox, "yolox", {"format": "yolov5"}, '"yolov5" would misread this model'),
        (EXPORTS["rt-detr of rows"][0], None, {"format": "boxes"}, '"boxes" would misread'),
        (exports.yolox, "yolov5", {}, 'cannot be read for certain as the family "yolov5"'),
        (exports.yolov5, "yolox", {}, "cannot be read for certain"),
        (exports.yolov5, "yolov8", {}, "cannot be read for certain"),
        (partial(blank, (5040, 6)), "yolov8", {}, "cannot be read for certain"),
        (partial(blank, (56, 1680)), "yolov8", {"labels": []}, "may also be the keypoints"),
        (exports.detr, "detr", {"labels": [*NAMES, "none"]}, "also names the last score"),
        (exports.rf_detr, "rf-detr", {"labels": NAMES[:2]}, "has 2 names, but"),
        (partial(exports.ultralytics, task="classify"), None, {}, "says that it is no detector"),
    ],
)
def test_what_cannot_be_known_is_refused_once(penstock, write, family, keys, complaint):
    said = refusal(penstock, stages_for(penstock, write, family, **keys))
    assert complaint in said
    assert said.count("pipelines.main.stages[") == 1


def test_boxes_in_cells_are_not_read_as_pixels(penstock):
    stages = [YOLO_PICTURE, *stages_for(penstock, exports.yolox, format="yolov5")]
    assert 'gives [B, 1680, 9]; set "family"' in refusal(penstock, stages)


def test_a_problem_behind_an_implied_stage_has_its_written_place(penstock):
    rule = {"name": "r", "field": "objects.*.scor", "above": 1}
    stages = [*stages_for(penstock, exports.ultralytics), {"type": "trigger", "rules": [rule]}]
    assert "pipelines.main.stages[2].rules" in refusal(penstock, stages)


def test_a_pipeline_with_no_source_yet_takes_video(penstock):
    text = (
        config({}, stages_for(penstock, exports.ultralytics)) + '\nservice.listen = "127.0.0.1:0"'
    )
    assert "320×256 rgb f32 nchw" in penstock.call("graph", penstock.write(text)).ok().out


def test_a_source_tunes_the_implied_stage_and_its_gate(penstock):
    frames = [with_box(100, 60, 140, 120)] * 26
    own = {
        "plain": {},
        "often": {"infer": {"at_least_every_s": 0.2}},
        "part": {"infer_preprocess": {"region": [0.375, 0, 1, 1]}},
    }
    still = clip(penstock.folder / "still.y4m", frames)
    model = finder(penstock.folder / "finder.onnx", (1, 3, 320, 320), 1.0, {0: "box"})
    gated = infer(model, family="yolov8", inputs=["source"], when="motion", at_least_every_s=0.8)
    stages = [{"type": "preprocess", "color": "gray"}, {"type": "motion"}, gated, DETECT]
    got = analyse(penstock, {name: {**still, "stages": own[name]} for name in own}, stages)
    fresh = {name: [data for data in got[name] if not data.get("stale")] for name in own}
    assert {name: len(each) for name, each in fresh.items()} == {"plain": 2, "often": 6, "part": 2}
    assert fresh["plain"][0]["objects"][0]["box"] == pytest.approx([100, 60, 140, 120], abs=1)
    assert fresh["part"][0]["objects"][0]["box"] == pytest.approx([120, 60, 140, 120], abs=1)


@pytest.mark.parametrize(
    ("keys", "family", "is_averaged"),
    [
        ({}, None, True),
        ({"interpolation": "linear"}, None, False),
        ({}, "yolov8", False),
        ({}, "none", False),
        ({"fit": "stretch"}, "rt-detr", True),
        ({"interpolation": "area"}, "yolov8", True),
    ],
)
def test_frames_shrink_by_area_unless_told_or_trained_otherwise(
    penstock, keys, family, is_averaged
):
    stripes = np.tile([255, 0, 0], (96, 64))
    picture = {**YOLO_PICTURE, "width": 64, "height": 32, "scale": 1 / 255, **keys}
    stages = [picture, {"type": "image_stats"}]
    if family:
        model = constant(penstock.folder / "m.onnx", ("B", 3, 32, 64), out=np.zeros((5, 42)))
        stated = {} if family == "none" else {"family": family}
        stages.append(infer(model, inputs=["preprocess"], **stated))
    source = clip(penstock.folder / "stripes.y4m", [stripes])
    records = penstock.run(config({"a": source}, stages)).ok().records
    (record,) = select(records, stage="image_stats")
    assert record["data"]["mean"][0] == pytest.approx(1 / 3 if is_averaged else 0, abs=0.01)


@on_each_device
def test_the_real_yolox_nano_needs_only_its_family_and_labels(penstock, data):
    model = data.parent / "cases" / "models" / "yolox_nano_416x416.onnx"
    if not model.exists():
        pytest.skip(f"no {model}")
    known = {
        "astronaut": ("person", 0.926, [11, 20, 369, 507]),
        "chelsea": ("cat", 0.621, [0, 0, 449, 300]),
    }
    folder = data / "models"
    sources = {name: {"type": "video", "uri": str(folder / f"{name}.png")} for name in known}
    stages = [infer(model, family="yolox"), {**DETECT, "labels": str(folder / "coco.names")}]
    for name, (found,) in analyse(penstock, sources, stages).items():
        label, score, box = known[name]
        (each,) = found["objects"]
        assert (each["label"], each["score"]) == (label, pytest.approx(score, abs=0.005))
        assert iou(each["box"], box) > 0.99
