"""Published detectors give their known answers."""

import pytest
from harness import ROOT, iou, select, wait_for
from model_runs import (
    TO_FILE,
    config,
    infer,
    needs_onnx_runtime,  # noqa: F401
    on_each_device,
    preprocess,
    written,
)
from onnx_models import finder

# What ONNX Runtime gives after OpenCV's resize: by file and `seq`, label, score and box.
KNOWN = {
    "fastestdet-yolov8-layout.onnx": {
        ("models/astronaut.png", 0): [("person", 0.79, [31, 13, 391, 512])],
        ("models/chelsea.png", 0): [("cat", 0.82, [0, 0, 423, 290])],
        ("video/book.mkv", 30): [("person", 0.89, [193, 89, 415, 478])],
        ("video/bottle-detection.mp4", 0): [
            ("bottle", 0.82, [56, 109, 127, 311]),
            ("bottle", 0.82, [506, 99, 578, 320]),
        ],
    },
    "version-RFB-320.onnx": {
        ("models/astronaut.png", 0): [("face", 1.0, [179, 63, 269, 173])],
        ("video/book.mkv", 30): [("face", 1.0, [274, 97, 327, 173])],
    },
}


def is_third_bottle(found):
    """It scores 0.748 on the CPU, and a GPU's scores may be 0.01 from the CPU's."""
    is_there = iou(found["box"], [288, 111, 345, 315]) >= 0.9
    return found["label"] == "bottle" and is_there and found["score"] < 0.758


@on_each_device
@pytest.mark.parametrize("model", KNOWN)
def test_real_models_give_the_known_detections(penstock, data, model):
    if model.startswith("fastestdet"):
        picture = preprocess(width=352, height=352, color="bgr", scale=1 / 255)
        decoding = {"format": "yolov8", "labels": str(data / "models" / "coco.names")}
    else:
        picture = preprocess(width=320, height=240, mean=127, std=128)
        decoding = {"format": "ssd", "labels": ["background", "face"]}
    detect = {"type": "detect", "min_score": 0.75, "iou": 0.45, **decoding}
    known = {f"s{i}": (*key, each) for i, (key, each) in enumerate(KNOWN[model].items())}
    sources = {name: {"type": "video", "uri": str(data / each[0])} for name, each in known.items()}
    service = penstock.start(
        config(sources, [picture, infer(data / "models" / model), detect])
        + TO_FILE.replace("classify", "detect")
    )
    for name, (path, seq, expected) in known.items():

        def record(name=name, seq=seq):
            return select(written(penstock), source=name, seq=seq)

        got = sorted(wait_for(record)[0]["data"]["objects"], key=lambda each: each["box"])
        if penstock.device == "cuda":
            got = [each for each in got if not is_third_bottle(each)]
        assert [each["label"] for each in got] == [label for label, _, _ in expected], path
        for each, (label, score, box) in zip(got, expected, strict=True):
            print(
                f"{path}: {label} {each['score']:.3f} for {score}, IoU {iou(each['box'], box):.3f}"
            )
            assert each["score"] == pytest.approx(score, abs=0.05)
            assert iou(each["box"], box) >= 0.9
    service.stop().ok()


def test_the_example_rule_sees_a_hand_reach_for_bottles(penstock, data):
    example = ROOT / "examples" / "near"
    stages = [
        preprocess(width=352, height=352, color="bgr", scale=1 / 255),
        infer(data / "models" / "fastestdet-yolov8-layout.onnx"),
        {
            "type": "detect",
            "format": "yolov8",
            "labels": str(data / "models" / "coco.names"),
            "min_score": 0.5,
        },
        {"type": "track"},
        {"type": "python", "file": str(example / "near.py"), "params": {"what": "bottle"}},
    ]
    clip = {"type": "video", "uri": str(data / "video" / "bottle-detection.mp4"), "max_fps": 5}
    events = select(penstock.run(config({"s": clip}, stages)).ok().records, stage="python")
    assert 5 < events[0]["pts"] < 7  # The model first finds the arm at 6 s.
    assert {(r["data"]["event"], r["data"]["label"]) for r in events} == {("near", "person")}

    model = finder(penstock.folder / "m.onnx", (1, 3, 640, 640), white=1.0, names={0: "person"})
    penstock.env |= {"PENSTOCK_MODEL": model, "PENSTOCK_URI": clip["uri"]}
    penstock.call("validate", example / "near.toml").ok()
