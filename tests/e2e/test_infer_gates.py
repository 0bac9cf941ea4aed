"""Models behind a `when`."""

import pytest
from harness import select
from model_runs import (
    RAW,
    analyse,
    clip,
    config,
    infer,
    needs_onnx_runtime,  # noqa: F401
    on_each_device,
    preprocess,
    refusal,
    values,
    with_box,
)
from onnx_models import finder, means


def gated(penstock, at="infer", **keys):
    gate = {"preprocess": {}, "infer": {}, at: {"when": "motion", **keys}}
    return [
        preprocess(width=320, height=240, dtype="u8", color="gray", name="small"),
        {"type": "motion"},
        preprocess(width=320, height=240, inputs=["source"], **gate["preprocess"]),
        infer(finder(penstock.folder / "m.onnx"), **gate["infer"]),
        {"type": "detect"},
    ]


@on_each_device
@pytest.mark.parametrize(
    ("at", "lanes", "max_batch"), [("infer", 1, 1), ("infer", 3, 8), ("preprocess", 3, 8)]
)
def test_when_runs_the_model_on_motion_and_on_the_clock(penstock, at, lanes, max_batch):
    def scene(name, start, **keys):
        lefts = [None] * start + list(range(20, 120, 10)) + [None] * (50 - start)
        frames = [with_box(x, 50, x + 40, 90) if x else with_box(0, 0, 0, 0) for x in lefts]
        return lefts, {**clip(penstock.folder / f"{name}.y4m", frames), "ring_slots": 16, **keys}

    scenes = {
        "slow": scene("slow", 10),
        "quick": scene("quick", 30, stages={at: {"at_least_every_s": 0.4}}),
    }
    sources = {name: source for name, (_, source) in scenes.items()}
    text = config(
        sources, gated(penstock, at, at_least_every_s=2), lanes=lanes, max_batch=max_batch
    )
    text += '\nsinks.out = {type = "jsonl", inputs = ["main.motion", "main.detect"]}'
    records = penstock.run(text).ok().records
    for name, period in {"slow": 50, "quick": 10}.items():
        moving = {
            r["seq"] for r in select(records, source=name, stage="motion") if r["data"]["objects"]
        }
        assert 5 <= len(moving) <= 25
        found = [r["data"] for r in select(records, source=name, stage="detect")]
        assert len(found) == 60
        for seq, (data, x) in enumerate(zip(found, scenes[name][0], strict=True)):
            if seq in moving or seq % period == 0:
                assert "stale" not in data
                assert [o["box"] for o in data["objects"]] == ([[x, 50, x + 40, 90]] if x else [])
            else:
                assert data == {**found[seq - 1], "stale": True}


@on_each_device
def test_a_detector_gates_a_second_model(penstock):
    frames = [with_box(0, 0, side, side) for side in (0, 0, 100, 0)]
    second = means(penstock.folder / "second.onnx", ["B", 3, 100, 200], [1, 2, 3])
    stages = [
        preprocess(),
        infer(finder(penstock.folder / "first.onnx")),
        {"type": "detect"},
        infer(second, name="second", inputs=["preprocess"], when="detect"),
        RAW,
    ]
    got = analyse(penstock, {"a": clip(penstock.folder / "a.y4m", frames)}, stages)["a"]
    assert ["stale" in data for data in got] == [False, True, False, True]
    assert [values(data)[0] for data in got] == pytest.approx([40, 40, 68, 68], abs=1)
    stages[3]["when"] = "infer"
    assert "must name a stage that finds objects" in refusal(penstock, stages)
