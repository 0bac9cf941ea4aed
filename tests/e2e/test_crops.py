"""A second model runs on each object that the first has found."""

import numpy as np
import onnx_models
import pytest
from harness import ROOT, select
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

TILE = 40
# Across and down, in frames of 320 by 240.
TILES = [(x, y) for y in range(6) for x in range(8)]
RAW = {"type": "classify", "activation": "none"}


def detector(path, boxes, labels=None):
    """Finds these boxes of a picture of 320 by 240, the first best, under the label a or b."""
    rows = []
    for index, (x1, y1, x2, y2) in enumerate(boxes):
        scores = [0, 0]
        scores[labels[index] if labels else 0] = 0.9 - index / 1000
        rows.append([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, *scores])
    shape = ("B", 3, 240, 320)
    model = onnx_models.constant(path, shape, names=["a", "b"], output0=np.transpose(rows))
    detect = {"type": "detect", "format": "yolov8", "iou": 1}
    return [preprocess(width=320, height=240), infer(model), detect]


def box_of(x, y):
    return [x * TILE, y * TILE, (x + 1) * TILE, (y + 1) * TILE]


def level_of(tile, frame, source):
    return 20 + (tile * 4 + frame * 9 + source * 31) % 200


def tiled(penstock, source, frames):
    pictures = [
        np.kron(
            np.reshape([level_of(tile, frame, source) for tile in range(48)], (6, 8)),
            np.ones((TILE, TILE)),
        )
        for frame in range(frames)
    ]
    return clip(penstock.folder / f"{source}.y4m", pictures)


def second(penstock, name="level", crop=None, last=RAW, shape=("B", 3, 16, 16), dtype="f4"):
    """Its one class scores a crop's mean level."""
    graph = onnx_models.Graph(shape, dtype)
    mean = graph.ReduceMean(graph.Flatten(graph.cast("x")), axes=[1])
    model = graph.save(penstock.folder / f"{name}.onnx", mean=mean)
    return [
        {"type": "crop", "name": f"{name}_crop", "width": 16, "height": 16, **(crop or {})},
        infer(model, name=f"{name}_model"),
        {"name": name, **last},
    ]


def data_of(penstock, sources, stages, stage, **pipeline):
    records = penstock.run(config(sources, stages, **pipeline)).ok().records
    return {s: [r["data"] for r in select(records, source=s, stage=stage)] for s in sources}


def levels(data, name="level"):
    return [each.get("attributes", {}).get(name, {}).get("score") for each in data["objects"]]


@on_each_device
@pytest.mark.parametrize("batch", [1, 3, 16])
def test_each_object_gets_its_own_result_at_any_batch_size(penstock, batch):
    sources = {str(n): {**tiled(penstock, n, 6), "ring_slots": 8} for n in range(3)}
    stages = detector(penstock.folder / "d.onnx", [box_of(*tile) for tile in TILES])
    found = data_of(penstock, sources, stages + second(penstock), "level", max_batch=batch)
    for name, frames in found.items():
        assert len(frames) == 6
        for frame, data in enumerate(frames):
            assert [each["box"] for each in data["objects"]] == [box_of(*tile) for tile in TILES]
            expected = [level_of(tile, frame, int(name)) for tile in range(48)]
            assert levels(data) == pytest.approx(expected, abs=1.5)
            assert "uncropped" not in data


@on_each_device
@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 16, 16, 3), "u1"), (("B", 16, 16, 3), "f4"), (("B", 3, 16, 16), "f2")]
)
def test_dtype_and_layout_follow_the_model(penstock, shape, dtype):
    stages = detector(penstock.folder / "d.onnx", [box_of(0, 0), box_of(3, 0)])
    stages += second(penstock, shape=shape, dtype=dtype)
    [data] = data_of(penstock, {"a": tiled(penstock, 0, 1)}, stages, "level")["a"]
    assert levels(data) == pytest.approx([20, 32], abs=1.5)


@on_each_device
def test_objects_are_chosen_and_those_past_the_capacity_are_counted(penstock):
    boxes = [box_of(0, 0), [40, 0, 48, 40], *(box_of(x, 0) for x in range(2, 8))]
    stages = detector(penstock.folder / "d.onnx", boxes, [1, 0, 0, 1, 0, 0, 0, 0])
    stages += second(penstock, crop={"classes": "a", "min_size": 10, "max_objects": 3})
    source = {**tiled(penstock, 0, 1), "loop": True, "realtime": True}
    service = penstock.start(config({"a": source}, stages))
    metrics = service.metrics(lambda m: m("uncropped_objects_total", stage="level_crop") > 0)
    assert metrics("uncropped_objects_total") % 2 == 0
    data = select(service.stop().records, stage="level")[0]["data"]
    assert levels(data) == pytest.approx([None, None, 28, None, 36, 40, None, None], abs=1.5)
    assert data["uncropped"] == 2


@on_each_device
@pytest.mark.parametrize(
    ("crop", "box", "share"),
    [
        ({}, [100, 100, 140, 140], 1),
        ({"pad": 0.5}, [100, 100, 140, 140], 1 / 4),
        ({"pad": 0.5, "region": [0, 0, 1, 0.25]}, [100, 100, 140, 140], 0),
        ({"pad": 10}, [100, 100, 140, 140], 1600 / 320 / 240),
        ({}, [120, 120, 120.2, 120.2], 1),
    ],
)
def test_the_part_that_is_cut_out(penstock, crop, box, share):
    source = clip(penstock.folder / "a.y4m", [with_box(100, 100, 140, 140)])
    stages = detector(penstock.folder / "d.onnx", [box])
    stages += second(penstock, crop={"interpolation": "area", **crop})
    [data] = data_of(penstock, {"a": source}, stages, "level")["a"]
    assert levels(data) == pytest.approx([40 + 215 * share], abs=1.5)


@on_each_device
def test_several_models_follow_one_detector_and_a_tracker_keeps_what_they_add(penstock):
    stages = detector(penstock.folder / "d.onnx", [box_of(0, 0), box_of(5, 0)], [0, 1])
    stages += second(penstock, "one", {"classes": "a"}) + second(penstock, "two", {"scale": 2})
    model = onnx_models.constant(penstock.folder / "e.onnx", ("B", 3, 16, 16), out=[3, 0, -4])
    stages += [infer(model, name="e", inputs=["two_crop"]), {"type": "embed", "in_json": True}]
    stages += [{"type": "track", "inputs": ["two"]}]
    records = penstock.run(config({"a": tiled(penstock, 0, 1)}, stages)).ok().records
    tracked, embedded = (select(records, stage=name)[0]["data"] for name in ("track", "embed"))
    assert [each["track"] for each in tracked["objects"]] == [1, 2]
    assert levels(tracked, "one") == pytest.approx([20, None], abs=1.5)
    assert levels(tracked, "two") == pytest.approx([40, 80], abs=3)
    for each in embedded["objects"]:
        assert each["embedding"] == pytest.approx([0.6, 0, -0.8], abs=1e-3)


def test_an_embedding_is_written_only_if_asked_for(penstock):
    model = onnx_models.constant(penstock.folder / "e.onnx", ("B", 3, 16, 16), out=[3, 4])
    stages = detector(penstock.folder / "d.onnx", [box_of(0, 0)])
    stages += [
        {"type": "crop", "width": 16, "height": 16},
        infer(model, name="e"),
        {"type": "embed"},
    ]
    [data] = analyse(penstock, {"a": tiled(penstock, 0, 1)}, stages)["a"]
    assert [list(each) for each in data["objects"]] == [["box", "label", "score"]]


@on_each_device
def test_what_moves_can_be_cropped_and_stale_objects_keep_their_attributes(penstock):
    frames = [with_box(0, 0, 0, 0)] * 3 + [with_box(100, 100, 140, 140)]
    source = clip(penstock.folder / "a.y4m", frames)
    moves = [
        {"type": "preprocess", "name": "small", "width": 320, "height": 240},
        {"type": "motion"},
    ]
    found = data_of(penstock, {"a": source}, moves + second(penstock), "level")["a"]
    assert [levels(data) for data in found] == [[], [], [], pytest.approx([255], abs=1.5)]

    picture, *rest = detector(penstock.folder / "d.onnx", [[100, 100, 140, 140]])
    gated = [*moves, {**picture, "inputs": ["source"], "when": "motion"}, *rest, *second(penstock)]
    found = data_of(penstock, {"a": source}, gated, "level")["a"]
    assert [data.get("stale") for data in found] == [None, True, True, None]
    assert [levels(data)[0] for data in found] == pytest.approx([40, 40, 40, 255], abs=1.5)


@on_each_device
@pytest.mark.parametrize(
    ("ends_in_sigmoid", "keys", "expected"),
    [
        (False, {"multi_label": True}, {"2": 0.953, "0": 0.881}),
        (True, {"multi_label": True}, {"2": 0.953, "0": 0.881}),
        (True, {"multi_label": True, "min_score": 0.9}, {"2": 0.953}),
        (True, {}, {"2": 0.953}),
        (False, {}, {"2": 0.721}),
        (False, {"min_score": 0.8}, {}),
    ],
)
def test_a_multi_label_model_gets_no_softmax(penstock, ends_in_sigmoid, keys, expected):
    graph = onnx_models.Graph(("B", 3, 16, 16))
    zeros = graph.Mul(graph.ReduceMax(graph.Flatten("x"), axes=[1]), 0.0)
    logits = graph.Add(zeros, np.array([2, -1, 3], "f4"))
    scores = graph.Sigmoid(logits) if ends_in_sigmoid else logits
    model = graph.save(penstock.folder / "m.onnx", scores=scores)
    stages = detector(penstock.folder / "d.onnx", [box_of(0, 0)])
    stages += [{"type": "crop", "width": 16, "height": 16}, infer(model, name="m")]
    stages += [{"type": "classify", **keys}]
    [data] = analyse(penstock, {"a": tiled(penstock, 0, 1)}, stages)["a"]
    given = data["objects"][0]["attributes"].get("classify")
    listed = given if "multi_label" in keys else [given] if given else []
    assert [each["label"] for each in listed] == list(expected)
    assert [each["score"] for each in listed] == pytest.approx(list(expected.values()), abs=2e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s[3].update(classes="aa"), 'no class is named "aa"'),
        (lambda s: s[3].update(width=17), "on its crop stage, set width = 16"),
        (lambda s: s[3].update(dtype="u8"), 'on its crop stage, set dtype = "f32"'),
        (lambda s: s.insert(3, {"type": "track"}), 'host stage "track"; put it before that'),
        (lambda s: s[4].update(when="detect"), 'belongs on "level_crop"'),
        (lambda s: s.insert(4, {"type": "image_stats"}), "cannot run on the objects of"),
        (lambda s: s.append({"type": "embed", "inputs": ["infer"]}), "put a crop stage before"),
        (
            lambda s: s.append(preprocess(name="p", inputs=["source"], when="level")),
            "finds objects",
        ),
    ],
)
def test_what_cannot_work_is_refused(penstock, change, message):
    stages = detector(penstock.folder / "d.onnx", [box_of(0, 0)]) + second(penstock)
    change(stages)
    assert message in refusal(penstock, stages)


@on_each_device
def test_the_helmet_example_reports_the_bare_head(penstock):
    helmeted = with_box(100, 60, 160, 180)
    helmeted[60:100, 100:160] = 200
    frames = [with_box(100, 60, 160, 180)] * 2 + [helmeted] * 20
    finder = onnx_models.finder(penstock.folder / "f.onnx", white=1.0, names=["person"])
    graph = onnx_models.Graph(("B", 3, 128, 128))
    mean = graph.ReduceMean(graph.Flatten("x"), axes=[1])
    logits = graph.Concat(graph.Sub(mean, 2.0), graph.Sub(2.0, mean), axis=1)
    penstock.env |= {
        "PENSTOCK_URI": clip(penstock.folder / "a.y4m", frames)["uri"],
        "PENSTOCK_MODEL": finder,
        "PENSTOCK_CLASSIFIER": graph.save(penstock.folder / "c.onnx", logits=logits),
    }
    records = penstock.run((ROOT / "config/helmets.toml").read_text()).ok().records
    # The track's vote turns within a few frames.
    assert [record["seq"] for record in records] == list(range(len(records)))
    assert 2 <= len(records) <= 5


@on_each_device
@pytest.mark.parametrize("batch", [1, 2, 16])
def test_a_published_model_tells_who_is_who(penstock, data, batch):
    model = data.parent / "cases/models/person-reidentification-retail-0288.onnx"
    if not model.exists():
        pytest.skip("the test data has no re-identification model")

    def embeddings(picture, size, boxes):
        scaled = np.array(boxes) * np.tile(np.divide((320, 240), size), 2)
        stages = detector(penstock.folder / "d.onnx", scaled)
        stages += [{"type": "crop", "width": 128, "height": 256, "color": "bgr"}]
        stages += [infer(model, name="who"), {"type": "embed", "in_json": True}]
        sources = {name: {"type": "video", "uri": str(data / picture)} for name in "abc"}
        found = analyse(penstock, sources, stages, max_batch=batch)
        each = np.array([[o["embedding"] for o in found[name][0]["objects"]] for name in sources])
        assert np.allclose(each, each[0], atol=2e-3)
        return each[0]

    a, b = embeddings("models/astronaut.png", (512, 512), [[20, 14, 366, 512], [50, 30, 350, 480]])
    [c] = embeddings("models/chelsea.png", (451, 300), [[0, 0, 420, 300]])
    print(f"cosines: {a @ b:.4f} {a @ c:.4f} {b @ c:.4f}")
    assert [a @ a, a @ b, a @ c, b @ c] == pytest.approx([1, 0.962, 0.681, 0.760], abs=0.005)
