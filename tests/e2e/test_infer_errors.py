"""Models that do not fit, fail or change."""

import signal

import numpy as np
import pytest
from harness import ball, select, wait_for
from model_runs import (
    RAW,
    TO_FILE,
    analyse,
    config,
    infer,
    levels,
    needs_onnx_runtime,  # noqa: F401
    on_each_device,
    preprocess,
    refusal,
    samples,
    values,
    written,
)
from onnx_models import Graph, constant, echo, onnx


@pytest.mark.parametrize(
    ("shape", "dtype", "advice"),
    [
        ([1, 3, 480, 640], "f4", "width = 640, height = 480"),
        (["B", "H", "W", 3], "u1", 'dtype = "u8", layout = "nhwc"'),
        (["B", 28, "W", 1], "f2", 'height = 28, color = "gray", dtype = "f16"'),
    ],
)
def test_a_mismatch_says_what_would_fit(penstock, shape, dtype, advice):
    model = constant(penstock.folder / "m.onnx", shape, dtype, out=[1])
    said = refusal(penstock, [preprocess(), infer(model), RAW])
    assert f"but gets 200×100 rgb f32 nchw; on its preprocess stage, set {advice}\n" in said
    advised = {key: value.strip('"') for key, value in (p.split(" = ") for p in advice.split(", "))}
    advised = {key: int(value) if value.isdigit() else value for key, value in advised.items()}
    stages = [preprocess(**advised), infer(model), RAW]
    assert len(analyse(penstock, {"a": levels(penstock, "a", [0])}, stages)["a"]) == 1


def test_models_that_cannot_be_used(penstock):
    path = penstock.folder / "m.onnx"

    def said(**keys):
        return refusal(penstock, [preprocess(), infer(path, **keys), RAW])

    assert "m.onnx cannot be read: No such file" in said()
    path.write_text("version https://git-lfs.example/spec/v1\n")
    assert "m.onnx cannot be used: " in said()
    constant(path, out=[1])
    assert 'which the provider "cuda" cannot do' in said(provider="cuda", precision="f16")
    echo(path, ["B", 512])
    assert "takes f32 [?, 512], but pictures are [batch, channels, height, width]" in said()
    assert "set block = 512" in refusal(penstock, [infer(path), RAW], samples(penstock, "a", [[0]]))
    assert 'at_least_every_s: needs "when"' in said(at_least_every_s=1)
    graph = Graph(["B", 3, "H", "W"])
    graph.save(path, out=graph.Reshape("x", [-1, 32, 32]))
    assert "it fails on [1, 3, 100, 200]: " in said()
    graph = Graph(["B", 3, "H", "W"])
    graph.save(path, out=graph.NonZero("x"))
    assert "export it with outputs of a fixed size" in said()
    graph = Graph(["B", 3, "H", "W"])
    graph.add_input("mask", [1])
    graph.save(path, out=graph.Mul("x", "mask"))
    assert "it has 2 inputs (x, mask)" in said()


def test_an_item_that_breaks_the_model_spoils_no_other(penstock):
    graph = Graph(["B", 1])
    looked_up = graph.Gather(np.arange(10, dtype="f4") + 100, graph.cast("x", "i8"))
    model = graph.save(penstock.folder / "m.onnx", out=looked_up)
    sources = {
        "good": samples(penstock, "good", [[1, 2, 3] * 100]),
        "bad": samples(penstock, "bad", [[4, 99, 5] * 100]),
    }
    result = penstock.run(config(sources, [infer(model), RAW], block=1))
    assert result.status == 1
    assert "stage main.infer: failed for 100 items" in result.log
    assert "stage main.infer failed on source bad: the model failed: " in result.log
    for name, expected in {"good": [101, 102, 103], "bad": [104, 105]}.items():
        records = select(result.records, source=name, stage="classify")
        assert [values(r["data"])[0] for r in records] == expected * 100


@on_each_device
def test_a_reload_takes_up_a_new_model_and_keeps_the_old_for_a_broken_one(penstock):
    path = penstock.folder / "m.onnx"
    constant(path, out=[1])
    sources = {"a": {"type": "video", "launch": ball(live=True, fps=10)}}
    service = penstock.start(config(sources, [preprocess(), infer(path), RAW]) + TO_FILE)

    def wait_for_more(score):
        seen = len(written(penstock))
        wait_for(lambda: [score] in [values(r["data"]) for r in written(penstock)[seen:]])

    wait_for_more(1)
    constant(path, out=[2])
    service.process.send_signal(signal.SIGHUP)
    wait_for_more(2)
    path.write_bytes(path.read_bytes()[:100])
    service.process.send_signal(signal.SIGHUP)
    service.wait_for_log("m.onnx cannot be used")
    wait_for_more(2)
    service.stop().ok()


def save_with_external_data(path, value):
    """The model's own file is the same for any value."""
    constant(path, out=[value] * 4096)
    model = onnx.load(path)
    path.with_name("weights.bin").unlink(missing_ok=True)
    onnx.save(model, str(path), save_as_external_data=True, location="weights.bin")


@on_each_device
def test_external_data_may_be_overwritten_and_a_reload_takes_it_up(penstock):
    path, weights = penstock.folder / "m.onnx", penstock.folder / "weights.bin"
    save_with_external_data(path, 2)
    second = weights.read_bytes()
    save_with_external_data(path, 1)
    sources = {"a": {"type": "video", "launch": ball(live=True, fps=10)}}
    service = penstock.start(
        config(sources, [preprocess(), infer(path), {**RAW, "top": 1}]) + TO_FILE
    )

    def wait_for_more(score):
        seen = len(written(penstock)) + 2
        wait_for(lambda: [score] in [values(r["data"]) for r in written(penstock)[seen:]])

    wait_for_more(1)
    weights.write_bytes(b"")
    wait_for_more(1)
    service.process.send_signal(signal.SIGHUP)
    service.wait_for_log("weights.bin is cut short")
    wait_for_more(1)
    weights.write_bytes(second)
    service.process.send_signal(signal.SIGHUP)
    wait_for_more(2)
    service.stop().ok()


def test_external_data_needs_no_lengths_and_may_be_empty(penstock):
    path = penstock.folder / "m.onnx"
    graph = Graph(["B", 3, 100, 200])
    means = graph.Resize(graph.GlobalAveragePool("x"), np.zeros(0, "f4"), np.ones(4, "f4"))
    graph.save(path, out=graph.Add(graph.Mul(graph.Flatten(means), 0.0), np.arange(3, dtype="f4")))
    model = onnx.load(path)
    data = b""
    for tensor in model.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, "all.bin", offset=len(data))
        data += tensor.raw_data
        tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    (penstock.folder / "all.bin").write_bytes(data + bytes(64))
    [record] = analyse(
        penstock, {"a": levels(penstock, "a", [0])}, [preprocess(), infer(path), RAW]
    )["a"]
    assert values(record) == [0, 1, 2]


def test_external_data_must_lie_beside_its_model(penstock):
    path = penstock.folder / "m.onnx"
    save_with_external_data(path, 1)
    (penstock.folder / "weights.bin").unlink()
    stages = [preprocess(), infer(path), RAW]
    assert "weights.bin cannot be read: No such file" in refusal(penstock, stages)
    path.write_bytes(path.read_bytes().replace(b"weights.bin", b"../some.bin"))
    assert "is outside its folder" in refusal(penstock, stages)
